//! Rejects what the built-in renderer would render differently from the installer.

use super::credentials::build_secret_data;
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::{Field, Location};
use crate::model::install_config::resolved::{AwsPlatform, GcpPlatform, Platform};
use crate::model::install_config::{InstallConfig, ResolvedConfig};
use crate::model::release::Release;
use crate::render::manifests::CloudInputs;

rules! {
    UNSUPPORTED = "builtin-unsupported": "The built-in renderer does not implement this release, platform or field; the release's installer does.";
    PUBLIC_ZONE = "public-zone-missing": "A public AWS or GCP cluster needs the public DNS zone of its base domain, which the built-in renderer cannot look up.";
    CREDENTIALS = "cloud-credentials-unusable": "The cloud credentials are not an AWS credentials file with long-lived keys, or a GCP service account key.";
}

const USE_INSTALLER: &str =
    "render with the release's installer: pass `--installer PATH`, or get it with `oc-upi fetch`";

/// The paths of unimplemented fields, each with its purpose.
const UNIMPLEMENTED_FIELDS: [(&str, &str); 3] = [
    ("pki", "key algorithms of signer certificates"),
    ("platform.vsphere.hosts", "static addresses for the Machine API"),
    ("platform.gcp.serviceEndpoints", "custom GCP API endpoints"),
];

/// Reports each reason why the built-in renderer cannot render `config`, and adds a note for each
/// value that it assumes where the installer would query the cloud.
pub(crate) fn check_builtin_support(
    config: &InstallConfig,
    cloud: &CloudInputs,
    report: &mut Report,
) {
    let file = Location::from_file(&config.raw.source.name);
    if !config.release.has_builtin_renderer() {
        let message = format!(
            "the built-in renderer does not support release {}, only {}",
            config.release,
            Release::format_builtin_versions()
        );
        return report.add_error(&UNSUPPORTED, file, message, USE_INSTALLER);
    }
    let resolved = match config.resolve() {
        Ok(resolved) => resolved,
        Err(error) => {
            return report.add_error(&UNSUPPORTED, file, error.to_string(), USE_INSTALLER);
        }
    };
    match &resolved.platform {
        Platform::None | Platform::Vsphere(_) => {}
        Platform::Aws(aws) => check_aws_support(config, aws, report),
        Platform::Gcp(gcp) => {
            check_gcp_support(config, gcp, report);
            note_gcp_assumptions(config, gcp, report);
        }
        Platform::Other(name) => {
            let message = format!("the built-in renderer does not support the platform `{name}`");
            let field = config.get_field("platform").get_child(name);
            return report.add_error(&UNSUPPORTED, field, message, USE_INSTALLER);
        }
    }
    check_fips(config, &resolved, report);
    check_unimplemented_fields(config, &resolved, report);
    check_public_zone(config, &resolved, cloud, report);
    if let Err(error) = build_secret_data(&resolved, cloud) {
        let help = "specify an AWS credentials file with an IAM user's keys or a GCP service \
                    account's JSON key, or use `credentialsMode: Manual`";
        report.add_error(&CREDENTIALS, file, error.to_string(), help);
    }
}

fn reject_field(field: &Field, purpose: &str, fix: &str, report: &mut Report) {
    let message = format!("the built-in renderer does not implement `{}` ({purpose})", field.path);
    let help = format!("{fix}, or {USE_INSTALLER}");
    report.add_error(&UNSUPPORTED, field.location().with_key_focus(), message, help);
}

fn check_fips(config: &InstallConfig, resolved: &ResolvedConfig, report: &mut Report) {
    if !resolved.fips {
        return;
    }
    let suffix = if config.release.has_fips_installer() { "-fips" } else { "" };
    let message = "the built-in renderer cannot generate the keys of a cluster with `fips: true`";
    let help = format!(
        "render with the release's `openshift-install{suffix}` on a host in FIPS mode; `oc-upi \
         build --fetch` downloads it"
    );
    report.add_error(&UNSUPPORTED, config.get_field("fips"), message, help);
}

fn check_unimplemented_fields(
    config: &InstallConfig,
    resolved: &ResolvedConfig,
    report: &mut Report,
) {
    let mut fields =
        Vec::from(UNIMPLEMENTED_FIELDS.map(|(path, purpose)| (config.get_field(path), purpose)));
    for pool in config.get_field("compute").iter_items().chain([config.get_field("controlPlane")]) {
        fields.push((pool.get_child("diskSetup"), "additional disks"));
    }
    if !(config.release.has_agnostic_arbiter() && matches!(resolved.platform, Platform::None)) {
        fields.push((config.get_field("arbiter"), "an arbiter node on this platform and release"));
    }
    for (field, purpose) in fields {
        if field.is_set() && !field.value.as_array().is_some_and(Vec::is_empty) {
            reject_field(&field, purpose, "remove it", report);
        }
    }
}

fn check_aws_support(config: &InstallConfig, aws: &AwsPlatform, report: &mut Report) {
    if aws.pools.edge.is_some() {
        return;
    }
    for (subnet, field) in
        aws.subnets.iter().zip(config.get_field("platform.aws.vpc.subnets").iter_items())
    {
        if subnet.has_role("EdgeNode") {
            let fix = "add a compute pool named `edge`";
            reject_field(&field, "an implicit pool for edge subnets", fix, report);
        }
    }
}

fn check_gcp_support(config: &InstallConfig, gcp: &GcpPlatform, report: &mut Report) {
    if gcp.endpoint.as_ref().is_some_and(|endpoint| endpoint.cluster_use_only.is_none()) {
        let field = config.get_field("platform.gcp.endpoint");
        let purpose = "querying GCP for the default of `clusterUseOnly`";
        reject_field(&field, purpose, "set `clusterUseOnly` in it", report);
    }
    if gcp.is_sovereign_cloud() {
        let message = format!(
            "the built-in renderer does not support the sovereign cloud region {}",
            gcp.region
        );
        report.add_error(
            &UNSUPPORTED,
            config.get_field("platform.gcp.region"),
            message,
            USE_INSTALLER,
        );
    }
}

fn note_gcp_assumptions(config: &InstallConfig, gcp: &GcpPlatform, report: &mut Report) {
    if !gcp.has_shared_vpc() {
        return;
    }
    if !gcp.user_provisioned_dns && gcp.dns.private_zone.name.is_none() {
        report.add_note(
            "GCP was not queried for an existing private DNS zone: the cluster will use the one \
             named after its infra ID, INFRAID-private-zone",
        );
    }
    let is_specified = config.get_field("platform.gcp.firewallRulesManagement").as_str().is_some();
    if config.release.has_gcp_firewall_management() && !is_specified {
        report.add_note(
            "GCP was not queried for firewall permissions on the shared VPC: if the cluster has \
             none, set platform.gcp.firewallRulesManagement to Unmanaged",
        );
    }
}

fn check_public_zone(
    config: &InstallConfig,
    resolved: &ResolvedConfig,
    cloud: &CloudInputs,
    report: &mut Report,
) {
    let lookup = match resolved.platform {
        Platform::Aws(_) => "its ID, from `aws route53 list-hosted-zones`",
        Platform::Gcp(_) => "its name, from `gcloud dns managed-zones list`",
        Platform::None | Platform::Vsphere(_) | Platform::Other(_) => return,
    };
    let has_zone = cloud.public_zone.as_ref().is_some_and(|zone| !zone.trim().is_empty());
    if has_zone || resolved.is_private() || !resolved.uses_cloud_dns_zones() {
        return;
    }
    let message = format!(
        "the built-in renderer cannot look up the public DNS zone of {}",
        resolved.base_domain
    );
    let help = format!(
        "specify {lookup}, as `{}.publicZone` in cluster.yaml or with `manifests --public-zone`",
        resolved.platform.name()
    );
    report.add_error(&PUBLIC_ZONE, config.get_field("baseDomain"), message, help);
}

//! `platform.gcp`: the checks that require no GCP account.

use super::constraints::{
    check_enum, check_format, check_max_entries, check_range, filter_supported, get_inherited,
    is_lowercase_token, is_specified, reject_field, require_dependency, require_enum,
    require_field, require_fields,
};
use super::pools::{check_zones_in_region, get_pool_name, list_pools};
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::install_config::InstallConfig;
use crate::model::release::Release;

const MAX_NAME_LENGTH: usize = 63;

pub(crate) fn check_gcp(config: &InstallConfig, report: &mut Report) {
    let gcp = config.get_field("platform.gcp");
    require_fields(&gcp, &["projectID", "region"], report);
    check_network(config, &gcp, report);
    check_firewall_management(config, &gcp, report);
    check_user_labels(&gcp.get_child("userLabels"), report);
    let defaults = gcp.get_child("defaultMachinePlatform");
    check_pool_settings(config, &defaults, report);
    check_disk_type(config, &defaults, "master", report);
    for pool in list_pools(config) {
        let settings = pool.get_field("platform.gcp");
        check_pool_settings(config, &settings, report);
        check_disk_type(config, &settings, get_pool_name(&pool), report);
        check_service_account(config, &pool, report);
        check_confidential_compute(&settings, &defaults, report);
        if config.release.needs_gcp_sovereign_image() && is_sovereign_cloud(&gcp) {
            for path in ["osImage.name", "osImage.project"] {
                let help = "specify an RHCOS image; a sovereign cloud has no public one";
                require_field(&get_inherited(&settings, &defaults, path), help, report);
            }
        }
    }
}

fn is_sovereign_cloud(gcp: &Field) -> bool {
    gcp.get_child("projectID").as_text().contains(':')
        && gcp.get_child("region").as_text().starts_with("u-")
}

fn has_user_provisioned_dns(gcp: &Field) -> bool {
    gcp.get_child("userProvisionedDNS").as_text() == "Enabled"
}

fn check_network(config: &InstallConfig, gcp: &Field, report: &mut Report) {
    for (path, dependency_path) in [
        ("network", "controlPlaneSubnet"),
        ("network", "computeSubnet"),
        ("controlPlaneSubnet", "network"),
        ("computeSubnet", "network"),
        ("networkProjectID", "network"),
        ("dns.privateZone", "networkProjectID"),
        ("dns.privateZone", "dns.privateZone.name"),
        ("endpoint", "network"),
        ("endpoint", "endpoint.name"),
    ] {
        require_dependency(&gcp.get_field(path), &gcp.get_field(dependency_path), report);
    }
    if is_specified(&gcp.get_child("networkProjectID")) {
        require_enum(
            config,
            &config.get_field("credentialsMode"),
            &["Passthrough", "Manual"],
            report,
        );
    }
    if has_user_provisioned_dns(gcp) {
        reject_field(
            &gcp.get_child("endpoint"),
            "with `userProvisionedDNS`",
            "remove one of them",
            report,
        );
    }
}

fn check_firewall_management(config: &InstallConfig, gcp: &Field, report: &mut Report) {
    let field = gcp.get_child("firewallRulesManagement");
    check_enum(config, &field, &["Managed", "Unmanaged"], report);
    if field.as_text() == "Unmanaged" && !has_user_provisioned_dns(gcp) {
        let help =
            "specify an existing network, which `firewallRulesManagement: Unmanaged` requires";
        require_field(&gcp.get_child("network"), help, report);
    }
}

fn is_resource_name(text: &str, punctuation: &str) -> bool {
    text.len() <= MAX_NAME_LENGTH
        && is_lowercase_token(text, punctuation)
        && text.starts_with(char::is_alphabetic)
}

fn is_label_key(key: &str) -> bool {
    is_resource_name(key, "_-")
        && !key.starts_with("kubernetes-io")
        && !key.starts_with("openshift-io")
}

fn is_label_value(value: &str) -> bool {
    value.len() <= MAX_NAME_LENGTH && is_lowercase_token(value, "_-")
}

fn is_network_tag(tag: &str) -> bool {
    is_resource_name(tag, "-") && !tag.ends_with('-')
}

fn check_user_labels(labels: &Field, report: &mut Report) {
    check_max_entries(labels, 32, report);
    let characters = "up to 63 lower-case letters, digits, `_` and `-`";
    for label in labels.iter_items() {
        require_fields(&label, &["key", "value"], report);
        let expected_key = format!(
            "{characters}, beginning with a letter but not with `kubernetes-io` or `openshift-io`"
        );
        check_format(&label.get_child("key"), is_label_key, expected_key, report);
        check_format(&label.get_child("value"), is_label_value, characters, report);
    }
}

fn check_pool_settings(config: &InstallConfig, settings: &Field, report: &mut Report) {
    check_zones_in_region(config, settings, report);
    let disk_size = settings.get_field("osDisk.DiskSizeGB");
    if disk_size.as_i64() != Some(0) {
        check_range(&disk_size, 16..=65536, report);
    }
    for tag in settings.get_child("tags").iter_items() {
        let expected = "up to 63 lower-case letters, digits and hyphens, beginning with a letter \
                        and not ending with a hyphen";
        check_format(&tag, is_network_tag, expected, report);
    }
}

fn check_disk_type(config: &InstallConfig, settings: &Field, pool_name: &str, report: &mut Report) {
    let is_compute = pool_name != "master";
    let supports_balanced = is_compute || config.release.has_gcp_balanced_masters();
    let disk_types = filter_supported(&[
        ("pd-ssd", true),
        ("pd-balanced", supports_balanced),
        ("hyperdisk-balanced", supports_balanced && config.release.has_gcp_hyperdisks()),
        ("pd-standard", is_compute),
    ]);
    check_enum(config, &settings.get_field("osDisk.diskType"), &disk_types, report);
}

fn check_service_account(config: &InstallConfig, pool: &Field, report: &mut Report) {
    let is_shared_vpc_master = get_pool_name(pool) == "master"
        && is_specified(&config.get_field("platform.gcp.networkProjectID"));
    if config.release.limits_gcp_service_accounts() && !is_shared_vpc_master {
        let version = Release::find_first_version(|release| !release.limits_gcp_service_accounts());
        let condition = format!("before release {version}, except for masters in a shared VPC");
        reject_field(
            &pool.get_field("platform.gcp.serviceAccount"),
            condition,
            "remove it",
            report,
        );
    }
}

/// Confidential VMs do not support live migration.
fn check_confidential_compute(settings: &Field, defaults: &Field, report: &mut Report) {
    let mode = get_inherited(settings, defaults, "confidentialCompute");
    let maintenance = get_inherited(settings, defaults, "onHostMaintenance");
    if mode.as_text() != "Disabled" && maintenance.as_text() != "Terminate" {
        reject_field(
            &mode,
            "without `onHostMaintenance: Terminate`",
            "add that to the pool",
            report,
        );
    }
}

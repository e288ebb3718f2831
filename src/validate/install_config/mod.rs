//! Rules on an install-config: what the release's installer rejects, and what it fails to detect.
//!
//! To add a rule, declare it with `rules!` in the file of its topic, and report it from a function
//! that the file's `check_*` entry point calls.

mod aws;
mod capabilities;
mod constraints;
mod feature_gates;
mod features;
mod gcp;
mod identity;
mod mirrors;
pub(super) mod networking;
mod pki;
mod platform;
mod pools;
mod proxy;
mod pull_secret;
mod ssh_key;
#[cfg(test)]
mod tests;
mod trust_bundle;
mod two_node;
mod vsphere;

use std::collections::HashSet;

use time::OffsetDateTime;

use crate::base::diagnostics::{Report, Rule};
use crate::base::yaml::KeyPath;
use crate::model::install_config::{InstallConfig, fields};

/// The rules whose errors leave the meaning of a file unclear, so that it cannot be imported.
pub(crate) static AMBIGUITY_RULES: [&Rule; 6] = [
    &identity::API_VERSION,
    &identity::CLUSTER_NAME,
    &platform::PLATFORM_CHOICE,
    &ssh_key::PRIVATE_KEY,
    &fields::DUPLICATE_KEY,
    &fields::WRONG_TYPE,
];

/// Checks `config` against the rules of its release. Fields for which `report` already has an
/// error are skipped.
pub(crate) fn validate_install_config(
    config: &InstallConfig,
    now: OffsetDateTime,
    report: &mut Report,
) {
    let mut config_report = Report::default();
    identity::check_api_version(config, &mut config_report);
    if !identity::is_kubernetes_manifest(config) {
        check_common_fields(config, now, &mut config_report);
        check_platform_fields(config, &mut config_report);
    }
    if config.release.is_newer_than_known() {
        config_report.add_note(format!(
            "release {} is newer than this version of oc-upi; its installer may reject more",
            config.release.minor_version()
        ));
    }
    remove_cascading_findings(&mut config_report, report);
    remove_duplicate_findings(&mut config_report);
    report.append_report(config_report);
}

fn check_common_fields(config: &InstallConfig, now: OffsetDateTime, report: &mut Report) {
    identity::check_identity(config, report);
    platform::check_platform(config, report);
    pull_secret::check_pull_secret(config, report);
    ssh_key::check_ssh_key(config, report);
    trust_bundle::check_trust_bundle(config, now, report);
    networking::check_networking(config, report);
    proxy::check_proxy(config, report);
    mirrors::check_mirrors(config, report);
    pools::check_pools(config, report);
    two_node::check_two_node_topology(config, report);
    capabilities::check_capabilities(config, report);
    features::check_features(config, report);
    pki::check_pki(config, report);
}

fn check_platform_fields(config: &InstallConfig, report: &mut Report) {
    match config.platform_name() {
        "aws" => aws::check_aws(config, report),
        "gcp" => gcp::check_gcp(config, report),
        "vsphere" => vsphere::check_vsphere(config, report),
        "none" | "" => {}
        other => report.add_note(format!("the settings of platform `{other}` are not checked")),
    }
}

/// A value that failed to parse is absent from the config, which is not a second error.
fn remove_cascading_findings(report: &mut Report, parse_report: &Report) {
    let invalid_paths: HashSet<_> =
        parse_report.iter_errors().map(|finding| finding.location.path.to_string()).collect();
    report.findings.retain(|finding| {
        let segments = &finding.location.path.0;
        let mut ancestors = (1..=segments.len()).map(|end| KeyPath(segments[..end].to_vec()));
        !ancestors.any(|ancestor| invalid_paths.contains(&ancestor.to_string()))
    });
}

/// A default value is checked once for each pool or node that inherits it.
pub(super) fn remove_duplicate_findings(report: &mut Report) {
    let mut seen = HashSet::new();
    report.findings.retain(|finding| {
        seen.insert((finding.location.path.to_string(), finding.message.clone()))
    });
}

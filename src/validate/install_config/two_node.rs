//! Clusters with two masters, which require an arbiter or fencing.

use super::constraints::{
    check_enum, check_format, check_range, check_unique, is_specified, reject_field, require_field,
    require_fields, select_fields,
};
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::install_config::InstallConfig;
use crate::model::release::Release;

rules! {
    TWO_MASTERS = "two-masters": "Two masters require either an arbiter node or fencing credentials for both. An arbiter requires at least two masters, and fencing exactly two.";
}

pub(crate) fn check_two_node_topology(config: &InstallConfig, report: &mut Report) {
    check_supported_platform(config, report);
    for fencing in select_fields(&config.get_field("compute"), "[].fencing") {
        reject_field(&fencing, "outside the control plane", "remove it", report);
    }
    check_range(&config.get_field("arbiter.replicas"), 1..=i64::MAX, report);
    if config.release.has_two_node_topologies() {
        check_counts(config, report);
    }
    let credentials = config.get_field("controlPlane.fencing.credentials");
    for entry in credentials.iter_items() {
        check_fencing_credentials(config, &entry, report);
    }
    for pattern in ["[].hostName", "[].macAddress", "[].address"] {
        check_unique(&credentials, pattern, report);
    }
}

fn check_supported_platform(config: &InstallConfig, report: &mut Report) {
    let arbiter = config.get_field("arbiter");
    let platform = config.platform_name();
    let condition = format!("on platform `{platform}`");
    if !matches!(platform, "none" | "external" | "baremetal") {
        reject_field(&arbiter, &condition, "remove it", report);
        reject_field(&config.get_field("controlPlane.fencing"), &condition, "remove it", report);
    } else if platform != "baremetal" && !config.release.has_agnostic_arbiter() {
        let condition = format!("{condition} in release {}", config.release.minor_version());
        let first_version = Release::find_first_version(Release::has_agnostic_arbiter);
        let help = format!("use 3 masters, or release {first_version} or later");
        reject_field(&arbiter, condition, &help, report);
    }
}

fn check_counts(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("controlPlane.replicas");
    let master_count = config.master_replicas();
    let credential_count =
        config.get_field("controlPlane.fencing.credentials").iter_items().count();
    if config.get_field("arbiter").is_set() {
        if master_count < 2 {
            let message = format!(
                "an arbiter requires at least 2 masters, but the cluster has {master_count}"
            );
            report.add_error(&TWO_MASTERS, field, message, "remove the arbiter, or use 2 masters");
        }
    } else if master_count == 2 && credential_count != 2 {
        let message = format!(
            "2 masters require an arbiter or exactly 2 fencing credentials; found {credential_count}"
        );
        let help = "use 3 masters, add an arbiter (`role: arbiter` in cluster.yaml), or list both \
                    BMCs under install-config's `controlPlane.fencing.credentials`";
        report.add_error(&TWO_MASTERS, field, message, help);
    } else if master_count != 2 && credential_count > 0 {
        let message =
            format!("fencing requires exactly 2 masters, but the cluster has {master_count}");
        report.add_error(&TWO_MASTERS, field, message, "remove `controlPlane.fencing`");
    }
}

fn check_fencing_credentials(config: &InstallConfig, entry: &Field, report: &mut Report) {
    let mac_address = entry.get_child("macAddress");
    if !config.release.accepts_fencing_mac_address() {
        require_fields(entry, &["hostName"], report);
    } else if !is_specified(&mac_address) {
        require_field(&entry.get_child("hostName"), "add `hostName` or `macAddress`", report);
    }
    let expected = "a unicast MAC address such as 52:54:00:00:00:01";
    check_format(&mac_address, is_unicast_mac_address, expected, report);
    require_fields(entry, &["username", "password", "address"], report);
    check_enum(
        config,
        &entry.get_child("certificateVerification"),
        &["Enabled", "Disabled"],
        report,
    );
    let expected = "a Redfish URL such as redfish+https://192.0.2.7/redfish/v1/Systems/1";
    check_format(&entry.get_child("address"), is_redfish_url, expected, report);
}

fn is_redfish_url(address: &str) -> bool {
    address.contains("redfish") && address.contains("://")
}

/// Accepts the 48-bit notations of Go's `net.ParseMAC`.
fn is_unicast_mac_address(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, group_length)| {
        text.split(separator).all(|group| group.len() == group_length)
            && hex::decode(text.replace(separator, ""))
                .is_ok_and(|bytes| bytes.len() == 6 && bytes[0] & 1 == 0)
    })
}

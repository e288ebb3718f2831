//! Rules on the regions, zones and networks of both AWS and GCP.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::common::{
    IDENTIFIER, ZONE, check_node_zones, find_node_settings, has_finding_at, warn_unused_field,
};
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::cluster::{Cluster, Role};
use crate::model::install_config::InstallConfig;
use crate::model::install_config::platform::list_pool_zones;

rules! {
    NETWORK = "cloud-network": "The machine network does not match the cloud's network.";
}

/// On both clouds a region's name ends in a digit, and a zone's in a letter.
pub(super) fn check_region(field: &Field, example: &str, report: &mut Report) {
    let lowercase = field.as_text().to_lowercase();
    let region = lowercase.trim_end_matches(|character: char| !character.is_ascii_digit());
    let is_code = !region.is_empty() && !region.contains(' ');
    if field.as_str().is_some() && (region != field.as_text() || !is_code) {
        let help = if is_code {
            format!("use {region}")
        } else {
            format!("use its code, such as {example}")
        };
        if !has_finding_at(report, field) {
            let message = format!("`{}` is not the name of a region", field.as_text());
            report.add_error(&IDENTIFIER, field, message, help);
        }
    }
}

/// The zones of all machine pools, sorted.
pub(super) fn list_cluster_zones(config: &InstallConfig) -> Vec<&str> {
    let zones = [Role::Master, Role::Worker].map(|role| list_pool_zones(config, role));
    Vec::from_iter(BTreeSet::from_iter(zones.concat()))
}

/// A node's zone must be a listed one or, if none is listed, in `region`.
pub(super) fn check_cloud_zones(
    cluster: &Cluster,
    zones: &[&str],
    region: &str,
    report: &mut Report,
) {
    if !zones.is_empty() {
        return check_node_zones(cluster, zones, "zones", report);
    }
    for zone in find_node_settings(cluster, "zone") {
        if !zone.as_text().starts_with(region) {
            let message = format!("the zone `{}` is not in the region {region}", zone.as_text());
            report.add_error(
                &ZONE,
                zone,
                message,
                format!("use a zone that starts with `{region}`"),
            );
        }
    }
}

/// The module divides the first IPv4 machine network into subnets, whose size the cloud limits.
pub(super) fn check_new_network(
    config: &InstallConfig,
    prefix_lengths: RangeInclusive<u8>,
    report: &mut Report,
) {
    let networks = config.machine_networks();
    let help = format!(
        "set `network.machine` to an IPv4 CIDR from /{} to /{}",
        prefix_lengths.start(),
        prefix_lengths.end()
    );
    match networks.iter().find(|(cidr, _)| cidr.addr().is_ipv4()) {
        Some((cidr, _)) if prefix_lengths.contains(&cidr.prefix_len()) => {}
        Some((cidr, field)) => {
            let message = format!("the Terraform module can't divide {cidr} into subnets");
            report.add_error(&NETWORK, field, message, help);
        }
        None => {
            let field = config.get_field("networking.machineNetwork");
            report.add_error(&NETWORK, field, "the machine network has no IPv4 CIDR", help);
        }
    }
}

/// `network_field` is the field of cluster.yaml that specifies the existing network.
pub(super) fn check_existing_network(
    config: &InstallConfig,
    network_field: &Field,
    report: &mut Report,
) {
    if config.has_default_machine_network() {
        let message = "`network.machine` is not set, so the existing network is assumed to be \
                       10.0.0.0/16";
        let help = "set it to the network's CIDR, which the firewall rules and noProxy use";
        report.add_warning(&NETWORK, network_field, message, help);
    }
}

pub(super) fn check_node_network_settings(cluster: &Cluster, report: &mut Report) {
    for key in ["ip", "mac", "interface", "bond", "vlan", "mtu", "dhcp"] {
        if let Some(field) = find_node_settings(cluster, key).next() {
            let help = "remove it: the cloud configures the nodes' network";
            warn_unused_field(cluster, &field, help, report);
        }
    }
}

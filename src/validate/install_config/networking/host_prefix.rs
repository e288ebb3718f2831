//! The division of the cluster network into one pod subnet per node.

use ipnet::IpNet;

use super::cidrs::{OVN, SDN};
use super::ip_family::IpFamily;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::yaml::Field;
use crate::model::install_config::{InstallConfig, fields};

rules! {
    HOST_PREFIX = "host-prefix": "`hostPrefix`, the prefix length of each node's pod subnet, does not fit the cluster network or leaves a node too few addresses.";
    POD_SUBNET_CAPACITY = "pod-range-capacity": "The cluster network has fewer pod subnets than there are nodes, so some nodes never become Ready.";
}

struct ClusterNetworkEntry<'a> {
    cidr: IpNet,
    /// 0 if it is not specified.
    host_prefix: i64,
    host_prefix_field: Field<'a>,
}

/// Omits the entries without `hostPrefix` if the plugin is a third-party one, which may not use it.
fn list_entries(config: &InstallConfig) -> impl Iterator<Item = ClusterNetworkEntry<'_>> {
    let is_required = matches!(config.get_field("networking.networkType").as_text(), OVN | SDN);
    config.get_field("networking.clusterNetwork").iter_items().filter_map(move |entry| {
        let cidr = entry.get_child("cidr").as_text().parse().ok()?;
        let host_prefix_field = entry.get_child("hostPrefix");
        let host_prefix = host_prefix_field.as_i64().unwrap_or_default();
        (is_required || host_prefix != 0).then_some(ClusterNetworkEntry {
            cidr,
            host_prefix,
            host_prefix_field,
        })
    })
}

pub(crate) fn check_host_prefixes(config: &InstallConfig, report: &mut Report) {
    let mut first_ipv4_prefix = None;
    for ClusterNetworkEntry { cidr, host_prefix, host_prefix_field } in list_entries(config) {
        let is_ipv4 = cidr.addr().is_ipv4();
        let expected = if is_ipv4 { *first_ipv4_prefix.get_or_insert(host_prefix) } else { 64 };
        let (severity, problem) = match host_prefix {
            0 => (Severity::Error, "is missing".to_owned()),
            _ if host_prefix < cidr.prefix_len().into() => {
                (Severity::Error, format!("is {host_prefix}, a larger subnet than {cidr} itself"))
            }
            _ if host_prefix != expected && !is_ipv4 => {
                (Severity::Error, format!("is {host_prefix}, but must be 64 for IPv6"))
            }
            _ if host_prefix != expected => (
                Severity::error_if(config.release.needs_equal_host_prefixes()),
                format!("is {host_prefix}, but the first IPv4 entry has {expected}"),
            ),
            26.. if is_ipv4 => (
                Severity::error_if(host_prefix > 29),
                format!("is {host_prefix}, which leaves each node too few pod addresses"),
            ),
            _ => continue,
        };
        let message = format!("`{}` {problem}", host_prefix_field.path);
        let help = "use 23 for IPv4 (510 pod addresses per node) and 64 for IPv6";
        report.add_finding(severity, &HOST_PREFIX, host_prefix_field, message, help);
    }
    // For a cluster.yaml, the cluster rules check this with the inventory's node count.
    if !fields::is_from_cluster_file(&config.raw) {
        let pools = config.normalized.get_field("compute").iter_items();
        let worker_counts = pools.filter_map(|pool| pool.get_child("replicas").as_i64());
        let node_count = worker_counts.fold(config.master_replicas(), i64::saturating_add);
        check_node_capacity(config, node_count.try_into().unwrap_or_default(), report);
    }
}

/// The number of pod subnets in the cluster network's `family` CIDRs, if it can be determined.
pub(crate) fn count_node_subnets(config: &InstallConfig, family: IpFamily) -> Option<u64> {
    let entries = list_entries(config).filter(|entry| IpFamily::from(entry.cidr) == family);
    let counts = entries.map(|entry| {
        let bits = entry.host_prefix - i64::from(entry.cidr.prefix_len());
        Some(2_u64.saturating_pow(bits.try_into().ok()?))
    });
    counts.reduce(|total, count| Some(total?.saturating_add(count?)))?
}

pub(crate) fn check_node_capacity(config: &InstallConfig, node_count: usize, report: &mut Report) {
    let counts = [IpFamily::V4, IpFamily::V6].map(|family| count_node_subnets(config, family));
    let subnet_count = counts.into_iter().flatten().min();
    if let Some(subnet_count) = subnet_count.filter(|count| *count < node_count as u64) {
        let message = format!(
            "the cluster network has pod subnets for {subnet_count} of the {node_count} nodes"
        );
        let help = "enlarge `networking.clusterNetwork`, or increase its `hostPrefix`";
        report.add_error(
            &POD_SUBNET_CAPACITY,
            config.get_field("networking.clusterNetwork"),
            message,
            help,
        );
    }
}

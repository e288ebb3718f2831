//! `networking`: the network plugin, and the machine, cluster and service networks.

mod cidrs;
mod dual_stack;
mod host_prefix;
mod ip_family;
mod reserved;

use self::cidrs::{OVN, SDN};
pub(crate) use self::host_prefix::check_node_capacity;
pub(crate) use self::ip_family::IpFamily;
pub(crate) use self::reserved::ReservedCidrs;
use super::constraints::{check_range, quote_value, reject_field, require_enum};
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::format::find_closest_match;
use crate::model::install_config::InstallConfig;

rules! {
    NETWORK_TYPE = "network-type": "The release cannot install this network plugin, or its name appears to be misspelled.";
    NO_MACHINE_NETWORK = "no-machine-network": "The machine network is not set and defaults to 10.0.0.0/16. Nodes with several interfaces may then select the wrong address, and traffic between nodes may be sent to the proxy.";
}

/// EC2's MTU of 9001, minus the encapsulation header.
const MAX_AWS_CLUSTER_MTU: i64 = 8901;

pub(crate) fn check_networking(config: &InstallConfig, report: &mut Report) {
    check_network_type(config, report);
    cidrs::check_cidr_formats(config, report);
    cidrs::check_overlaps(config, report);
    check_machine_network(config, report);
    check_cluster_mtu(config, report);
    dual_stack::check_ip_families(config, report);
    host_prefix::check_host_prefixes(config, report);
    reserved::check_reserved_cidrs(config, report);
    let observability = config.get_field("networking.networkObservability");
    if observability.is_set() {
        let policy = observability.get_child("installationPolicy");
        require_enum(config, &policy, &["InstallAndEnable", "NoAction"], report);
    }
}

fn check_network_type(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("networking.networkType");
    let name = field.as_text();
    let help = "use `OVNKubernetes`";
    let is_legacy = name == SDN || name.eq_ignore_ascii_case("Kuryr");
    if is_legacy && !config.release.has_legacy_network_plugins() {
        let version = config.release.minor_version();
        let message = format!("release {version} cannot install the network plugin {name}");
        report.add_error(&NETWORK_TYPE, field, message, help);
    } else if name == SDN && config.is_bootstrap_in_place() {
        let is_explicit = config.normalized.get_field("networking.networkType").is_set();
        let message = "a single-node cluster cannot use OpenShiftSDN";
        report.add_finding(Severity::error_if(is_explicit), &NETWORK_TYPE, field, message, help);
    } else if let Some(suggestion) = find_closest_match(name, [OVN, SDN])
        && suggestion != name
    {
        let message = format!(
            "the installer treats `networkType`{} as a third-party plugin, and installs no network",
            quote_value(&field)
        );
        report.add_warning(&NETWORK_TYPE, field, message, format!("did you mean `{suggestion}`?"));
    }
}

fn check_machine_network(config: &InstallConfig, report: &mut Report) {
    if config.has_default_machine_network() && matches!(config.platform_name(), "none" | "vsphere")
    {
        let field = config.normalized.get_field("networking.machineNetwork");
        let message = "the machine network is not set, so it defaults to 10.0.0.0/16";
        let help = "set the nodes' subnet: `network.machine` in cluster.yaml, or \
                    `networking.machineNetwork` in install-config.yaml";
        report.add_warning(&NO_MACHINE_NETWORK, field, message, help);
    }
}

fn check_cluster_mtu(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("networking.clusterNetworkMTU");
    if field.as_i64().unwrap_or_default() == 0 {
        return;
    }
    if config.platform_name() != "aws" {
        let help = "remove it; the cluster derives its MTU from the nodes' interfaces";
        reject_field(&field, "on platforms other than AWS", help, report);
    } else if config.get_field("networking.networkType").as_text() != OVN {
        reject_field(&field, "without OVNKubernetes", "remove it", report);
    } else {
        check_range(&field, 1000..=MAX_AWS_CLUSTER_MTU, report);
    }
}

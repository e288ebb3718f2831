//! A node's additional `networks`: their devices, subnets, addresses and routes.

mod addresses;
mod devices;
mod routes;
mod subnets;

use std::fmt::Display;

use super::node_fields::{NodeField, locate_entry};
use crate::base::diagnostics::{Report, Rule, Severity, rules};
use crate::model::cluster::interfaces::AdditionalNetwork;
use crate::model::cluster::{Cluster, Node};
use crate::model::ignition::config::IgnitionConfig;
use crate::model::install_config::InstallConfig;
use crate::model::kubernetes::names::is_dns_label;
use crate::model::release::Release;

rules! {
    NETWORK_NAME = "network-name": "A key of `networks` is not a DNS label, or is `machine`.";
    NETWORK_RELEASE = "network-release": "`networks` requires NetworkManager keyfiles, which this release's nodes don't read.";
    NETWORK_COUNT = "network-count": "A node has more than 128 entries in `networks`.";
}

/// Several checks compare each pair of a node's networks.
const MAX_NETWORK_COUNT: usize = 128;

/// One entry of a node's `networks`, merged with `nodeDefaults`.
#[derive(Clone, Copy)]
struct NetworkEntry<'a> {
    cluster: &'a Cluster,
    node: &'a Node,
    name: &'a str,
    settings: &'a AdditionalNetwork,
}

pub(super) fn check_networks(cluster: &Cluster, config: &InstallConfig, report: &mut Report) {
    if !cluster.spec.platform.is_on_premises() {
        return;
    }
    let nodes = &cluster.inventory.nodes;
    let entries: Vec<_> = nodes.iter().flat_map(|node| list_entries(cluster, node)).collect();
    if entries.is_empty() || !check_supported(&entries, &config.release, report) {
        return;
    }
    devices::check_devices(cluster, config, report);
    subnets::check_subnets(&entries, config, report);
    addresses::check_addresses(cluster, &entries, report);
    routes::check_routes(&entries, config, report);
}

fn list_entries<'a>(cluster: &'a Cluster, node: &'a Node) -> Vec<NetworkEntry<'a>> {
    (node.settings.interfaces.networks.iter())
        .filter(|(_, settings)| settings.is_enabled())
        .map(|(name, settings)| NetworkEntry { cluster, node, name, settings })
        .collect()
}

/// Whether the other checks can run.
fn check_supported(entries: &[NetworkEntry], release: &Release, report: &mut Report) -> bool {
    let reads_keyfiles = |release: &Release| !IgnitionConfig::new(release).is_spec_2();
    if let Some(entry) = entries.first().filter(|_| !reads_keyfiles(release)) {
        let help = format!("install {} or later", Release::find_first_version(reads_keyfiles));
        let problem = format!("release {release} can't configure additional networks");
        entry.report_error(&NETWORK_RELEASE, "", problem, help, report);
        return false;
    }
    for entry in entries {
        let network_count = entry.node.settings.interfaces.networks.len();
        if network_count > MAX_NETWORK_COUNT {
            let message = format!("node {} has {network_count} `networks`", entry.node.name);
            let help = format!("use at most {MAX_NETWORK_COUNT}");
            let field = entry.cluster.get_node_field(entry.node, "networks");
            report.add_error(&NETWORK_COUNT, field, message, help);
            return false;
        }
        if !is_dns_label(entry.name) || entry.name == "machine" {
            let help =
                "use lower-case letters, digits and hyphens, and a name other than `machine`";
            entry.report_error(&NETWORK_NAME, "", "the name is not valid", help, report);
        }
    }
    true
}

impl<'a> NetworkEntry<'a> {
    fn locate_field(&self, path: &str) -> NodeField<'a> {
        locate_entry(self.cluster, self.node, ["networks", self.name], path)
    }

    fn report_error(
        &self,
        rule: &'static Rule,
        path: &str,
        problem: impl Display,
        help: impl Into<String>,
        report: &mut Report,
    ) {
        self.report_finding(Severity::Error, rule, path, problem, help, report);
    }

    /// Reports `problem` at the entry's field `path`.
    fn report_finding(
        &self,
        severity: Severity,
        rule: &'static Rule,
        path: &str,
        problem: impl Display,
        help: impl Into<String>,
        report: &mut Report,
    ) {
        let NodeField { field, owner } = self.locate_field(path);
        let message = format!("network `{}` of {owner}: {problem}", self.name.escape_debug());
        report.add_finding(severity, rule, field, message, help.into());
    }
}

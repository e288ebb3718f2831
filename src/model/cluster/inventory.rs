//! The one list of nodes that scheduling, DNS, DHCP, load balancing and booting all follow.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};

use super::bmc::{BmcSpec, BootMethod};
use super::interfaces::AdditionalNetwork;
use super::vsphere::DataDiskSpec;
use super::{ClusterSpec, MacAddress, NodeSettings, NodeSpec, Platform, Role};
use crate::base::format::find_closest_match;

/// A Kubernetes label value, which the node's name becomes, is at most this long.
pub(crate) const MAX_HOST_NAME_LENGTH: usize = 63;

/// The label of the nodes that run the ingress routers, if any node has it.
pub(crate) const INFRA_LABEL: &str = "node-role.kubernetes.io/infra";

#[derive(Clone, Serialize)]
pub(crate) struct Node {
    /// The name without the cluster's domain. Like `fqdn`, it contains only `a-z0-9.-`.
    pub name: String,
    pub fqdn: String,
    pub role: Role,
    pub addresses: Vec<IpAddr>,
    pub mac: Option<MacAddress>,
    /// Its explicit settings, merged with `nodeDefaults`.
    pub settings: NodeSettings,
    /// Its index in `nodes`, unless it was generated from a count.
    pub index: Option<usize>,
}

impl Node {
    fn new(node: NodeSpec, index: Option<usize>, spec: &ClusterSpec) -> Self {
        let suffix = format!(".{}", spec.domain());
        let name = node.name.strip_suffix(&suffix).unwrap_or(&node.name).to_owned();
        Self {
            fqdn: format!("{name}{suffix}"),
            name,
            role: node.role,
            addresses: node.ip,
            mac: node.mac,
            settings: node.settings.with_defaults(&spec.node_defaults),
            index,
        }
    }

    /// The node's host name, which is also its name in the cluster.
    pub(crate) fn host_name(&self) -> &str {
        if self.fqdn.len() <= MAX_HOST_NAME_LENGTH { &self.fqdn } else { &self.name }
    }

    pub(crate) fn uses_dhcp(&self) -> bool {
        self.settings.dhcp.unwrap_or(self.addresses.is_empty())
    }

    /// Whether its BMC boots it from its ISO.
    pub(crate) fn boots_from_virtual_media(&self) -> bool {
        self.settings.bmc.as_ref().and_then(BmcSpec::find_boot_method) == Some(BootMethod::Iso)
    }

    /// The additional networks that the node is attached to, with their names.
    pub(crate) fn iter_networks(&self) -> impl Iterator<Item = (&str, &AdditionalNetwork)> {
        (self.settings.interfaces.networks.iter())
            .filter(|(_, network)| network.is_enabled() && !network.lacks_address())
            .map(|(name, network)| (name.as_str(), network))
    }

    /// The bootstrap node is temporary, and has none.
    pub(crate) fn data_disks(&self) -> &[DataDiskSpec] {
        let disks = self.settings.interfaces.data_disks.as_deref();
        disks.filter(|_| self.role != Role::Bootstrap).unwrap_or_default()
    }

    /// The labels to set through the API, since a kubelet may not give itself a role. The bootstrap
    /// node has no Node object.
    pub(crate) fn list_labels(&self) -> BTreeMap<&str, &str> {
        (self.settings.interfaces.labels.iter())
            .filter(|_| self.role != Role::Bootstrap)
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .collect()
    }

    /// The value of [`INFRA_LABEL`], on a node that can run a router.
    pub(crate) fn get_infra_label(&self) -> Option<&str> {
        let value = self.settings.interfaces.labels.get(INFRA_LABEL)?;
        matches!(self.role, Role::Master | Role::Worker).then_some(value)
    }
}

#[derive(Clone)]
pub(crate) struct Inventory {
    pub nodes: Vec<Node>,
    explicit_schedulable: Option<bool>,
    /// Workers that the cluster creates from retained MachineSets.
    pub machine_set_workers: usize,
    /// The cluster was installed with a bootstrap node, even if the file no longer lists one.
    pub had_bootstrap_node: bool,
}

impl Inventory {
    pub(super) fn new(spec: &ClusterSpec) -> Self {
        let worker_count = usize::from(spec.workers.unwrap_or(0));
        let machine_set_workers = if spec.keep_machine_sets { worker_count } else { 0 };
        let nodes = if spec.nodes.is_empty() {
            let generated = generate_nodes_from_counts(spec, worker_count - machine_set_workers);
            generated.map(|node| Node::new(node, None, spec)).collect()
        } else {
            let listed = spec.nodes.iter().cloned().enumerate();
            listed.map(|(index, node)| Node::new(node, Some(index), spec)).collect()
        };
        Self {
            nodes,
            explicit_schedulable: spec.masters_schedulable,
            machine_set_workers,
            had_bootstrap_node: false,
        }
    }

    pub(crate) fn iter_role(&self, role: Role) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.role == role)
    }

    /// The node with this short name or FQDN, as a user typed it.
    pub(crate) fn find_node_by_name(&self, name: &str) -> Result<&Node> {
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        self.nodes.iter().find(|node| node.name == name || node.fqdn == name).with_context(|| {
            match find_closest_match(&name, self.nodes.iter().map(|node| node.name.as_str())) {
                Some(suggestion) => {
                    format!("the cluster has no node {name}; did you mean {suggestion}?")
                }
                None => format!("the cluster has no node {name}; specify one from cluster.yaml"),
            }
        })
    }

    pub(crate) fn bootstrap_node(&self) -> Option<&Node> {
        self.iter_role(Role::Bootstrap).next()
    }

    pub(crate) fn iter_infra_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.get_infra_label().is_some())
    }

    /// The part of the default IngressController's `spec` that runs one router on each infra node.
    pub(crate) fn build_router_placement(&self) -> Option<Value> {
        let label_value = self.nodes.iter().find_map(Node::get_infra_label)?;
        // Infra nodes are commonly tainted after the install.
        let mut taint_keys = vec![INFRA_LABEL];
        if self.iter_infra_nodes().any(|node| node.role == Role::Master) {
            taint_keys.push("node-role.kubernetes.io/master");
        }
        let tolerations: Vec<_> =
            taint_keys.iter().map(|key| json!({"key": key, "operator": "Exists"})).collect();
        Some(json!({
            "replicas": self.iter_infra_nodes().count(),
            "nodePlacement": {
                "nodeSelector": {"matchLabels": {INFRA_LABEL: label_value}},
                "tolerations": tolerations,
            },
        }))
    }

    pub(crate) fn master_count(&self) -> usize {
        self.iter_role(Role::Master).count()
    }

    pub(crate) fn worker_count(&self) -> usize {
        self.iter_role(Role::Worker).count() + self.machine_set_workers
    }

    /// One master and no bootstrap node: the master bootstraps itself.
    pub(crate) fn bootstraps_in_place(&self) -> bool {
        self.master_count() == 1 && self.bootstrap_node().is_none() && !self.had_bootstrap_node
    }

    /// The two routers need a node each, so with fewer than two workers they need the masters.
    pub(crate) fn masters_schedulable(&self) -> bool {
        self.explicit_schedulable.unwrap_or(self.worker_count() < 2)
    }

    /// The reason for the value of [`Self::masters_schedulable`].
    pub(crate) fn describe_scheduling_reason(&self) -> String {
        match (self.explicit_schedulable, self.worker_count()) {
            (Some(_), _) => "set by mastersSchedulable".to_owned(),
            (None, 0) => "there are no workers".to_owned(),
            (None, 1) => "the two ingress router pods need more than one worker".to_owned(),
            (None, _) if self.iter_infra_nodes().next().is_some() => {
                "the ingress router pods run on the infra nodes".to_owned()
            }
            (None, worker_count) => {
                format!("the ingress router pods run on the {worker_count} workers")
            }
        }
    }
}

/// The nodes of a cluster file that specifies only `masters` and `workers`.
fn generate_nodes_from_counts(
    spec: &ClusterSpec,
    worker_count: usize,
) -> impl Iterator<Item = NodeSpec> {
    let master_count = usize::from(spec.masters.unwrap_or(3));
    let bootstraps_in_place = master_count == 1 && spec.platform == Platform::BareMetal;
    let bootstrap =
        (!bootstraps_in_place).then(|| generate_node("bootstrap".to_owned(), Role::Bootstrap));
    let masters = generate_numbered_nodes(Role::Master, master_count);
    bootstrap.into_iter().chain(masters).chain(generate_numbered_nodes(Role::Worker, worker_count))
}

fn generate_numbered_nodes(role: Role, count: usize) -> impl Iterator<Item = NodeSpec> {
    (0..count).map(move |number| generate_node(format!("{}-{number}", role.name()), role))
}

fn generate_node(name: String, role: Role) -> NodeSpec {
    NodeSpec { name, role, ip: Vec::new(), mac: None, settings: NodeSettings::default() }
}

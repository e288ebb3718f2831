//! The canonical description of a cluster that the build record stores, and its comparison.
//!
//! Keys are field paths of install-config or cluster.yaml, or file paths. They are a stored format,
//! and never message text.

mod canonical;
mod classify;
mod digest;
mod manifest;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

pub(crate) use classify::{
    ChangeClass, IdentityChange, InventoryChanges, MasterChange, classify_changes,
};
pub(crate) use digest::SettingDigest;
pub(crate) use manifest::compute_manifest_digest;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::model::cluster::{Cluster, Node, Role};
use crate::model::install_config::InstallConfig;
use crate::model::release::Release;

pub(crate) const RELEASE_KEY: &str = "release";
pub(crate) const MASTERS_SCHEDULABLE_KEY: &str = "mastersSchedulable";
pub(crate) const NO_PROXY_KEY: &str = "proxy.noProxy";
pub(crate) const CLOUD_CREDENTIALS_KEY: &str = "cloudCredentials";
pub(crate) const PUBLIC_ZONE_KEY: &str = "publicZone";
pub(crate) const KEEP_MACHINE_SETS_KEY: &str = "keepMachineSets";
pub(crate) const PATCHES_KEY: &str = "patches";

pub(crate) type SettingDigests = BTreeMap<String, SettingDigest>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ClusterSnapshot {
    /// What can't change during a cluster's life.
    pub identity: BTreeMap<String, String>,
    /// The other fields of install-config, except `proxy.noProxy`.
    pub install_config: SettingDigests,
    pub no_proxy: BTreeSet<String>,
    /// The host that was added to `no_proxy` for `bootServer`. The cluster never contacts it.
    pub boot_server_host: Option<String>,
    /// The inputs of the manifests that are not part of install-config.
    pub manifest_inputs: SettingDigests,
    pub release: Option<Release>,
    /// `None` accepts either value.
    pub masters_schedulable: Option<bool>,
    /// The boot server and the addresses of the gateways, DNS servers and load balancers.
    pub network_services: Option<SettingDigest>,
    /// In the order of the generated files.
    pub nodes: Vec<NodeRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct NodeRecord {
    pub name: String,
    pub role: Role,
    pub addresses: BTreeSet<IpAddr>,
    pub mac: Option<String>,
    /// The zone or failure domain.
    pub placement: Option<String>,
}

impl NodeRecord {
    pub(crate) fn is_etcd_member(&self) -> bool {
        matches!(self.role, Role::Master | Role::Arbiter)
    }
}

impl ClusterSnapshot {
    pub(crate) fn from_install_config(config: &InstallConfig) -> Self {
        let mut snapshot = Self::default();
        snapshot.set_install_config(config);
        snapshot
    }

    /// Replaces everything that derives from install-config.
    pub(crate) fn set_install_config(&mut self, config: &InstallConfig) {
        let canonical = canonical::canonicalize_install_config(config);
        self.identity = canonical.identity;
        self.no_proxy = canonical.no_proxy;
        let settings = canonical.settings.into_iter();
        self.install_config =
            settings.map(|(key, value)| (key, SettingDigest::new(&value))).collect();
        self.release = Some(config.release.clone());
    }

    /// Replaces everything that may change on a running cluster.
    pub(crate) fn set_inventory(
        &mut self,
        cluster: &Cluster,
        placements: &BTreeMap<String, String>,
    ) {
        let to_record = |node: &Node| NodeRecord {
            name: node.name.clone(),
            role: node.role,
            // A cloud assigns the addresses itself.
            addresses: node
                .addresses
                .iter()
                .copied()
                .filter(|_| cluster.spec.platform.is_on_premises())
                .collect(),
            mac: node.mac.map(|mac| mac.format_with_separator(":")),
            placement: placements.get(&node.name).cloned(),
        };
        self.nodes = cluster.inventory.nodes.iter().map(to_record).collect();
        let network = &cluster.spec.network;
        self.network_services = Some(SettingDigest::new(&json!({
            "bootServer": cluster.spec.boot_server,
            "gateway": BTreeSet::from_iter(&network.gateway),
            "dns": network.dns,
            "loadBalancer": BTreeSet::from_iter(&network.load_balancer),
            "ingressLoadBalancer": BTreeSet::from_iter(&network.ingress_load_balancer),
        })));
    }

    /// Each node's zone or failure domain, by node name.
    pub(crate) fn collect_placements(&self) -> BTreeMap<String, String> {
        let placed = self.nodes.iter().filter_map(|node| Some((node, node.placement.clone()?)));
        placed.map(|(node, placement)| (node.name.clone(), placement)).collect()
    }

    /// Puts known nodes in their recorded order and new ones last, so that reordering the cluster
    /// file changes no generated file.
    pub(crate) fn sort_nodes(&self, nodes: &mut [Node]) {
        let indexes: BTreeMap<_, _> = self.nodes.iter().map(|node| &node.name).zip(0..).collect();
        nodes.sort_by_key(|node| indexes.get(&node.name).copied().unwrap_or(usize::MAX));
    }
}

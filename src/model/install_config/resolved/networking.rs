//! `networking` and `proxy`.

use std::net::IpAddr;

use anyhow::Result;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decode::deserialize_field;

#[derive(Clone, Debug)]
pub(crate) struct Networking {
    pub network_type: String,
    /// From `machineNetwork`, or from `machineCIDR` on releases without it.
    pub machine_networks: Vec<IpNet>,
    /// Whether `machine_networks` is the installer's default, because the user specified none.
    pub has_default_machine_network: bool,
    pub cluster_networks: Vec<ClusterNetwork>,
    pub service_networks: Vec<IpNet>,
    pub cluster_network_mtu: Option<u32>,
    /// `ovnKubernetesConfig.ipv4.internalJoinSubnet`.
    pub ovn_join_subnet: Option<IpNet>,
    /// `networkObservability.installationPolicy`.
    pub observability_policy: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterNetwork {
    pub cidr: IpNet,
    pub host_prefix: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NetworkingFields {
    network_type: String,
    machine_network: Vec<MachineNetworkEntry>,
    #[serde(rename = "machineCIDR")]
    machine_cidr: Option<IpNet>,
    cluster_network: Vec<ClusterNetwork>,
    service_network: Vec<IpNet>,
    #[serde(rename = "clusterNetworkMTU")]
    cluster_network_mtu: Option<u32>,
    ovn_kubernetes_config: OvnKubernetesConfig,
    network_observability: NetworkObservability,
}

#[derive(Deserialize)]
struct MachineNetworkEntry {
    cidr: IpNet,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OvnKubernetesConfig {
    ipv4: OvnIpv4Config,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OvnIpv4Config {
    internal_join_subnet: Option<IpNet>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NetworkObservability {
    installation_policy: Option<String>,
}

impl Networking {
    pub(super) fn from_config(config: &Value, has_default_machine_network: bool) -> Result<Self> {
        let fields: NetworkingFields = deserialize_field(config, "networking")?;
        let mut machine_networks: Vec<_> =
            fields.machine_network.iter().map(|entry| entry.cidr).collect();
        if machine_networks.is_empty() {
            machine_networks.extend(fields.machine_cidr);
        }
        Ok(Self {
            network_type: fields.network_type,
            machine_networks,
            has_default_machine_network,
            cluster_networks: fields.cluster_network,
            service_networks: fields.service_network,
            cluster_network_mtu: fields.cluster_network_mtu,
            ovn_join_subnet: fields.ovn_kubernetes_config.ipv4.internal_join_subnet,
            observability_policy: fields.network_observability.installation_policy,
        })
    }

    /// The machine, cluster and service networks.
    pub(crate) fn list_cidrs(&self) -> impl Iterator<Item = IpNet> {
        let cluster_cidrs = self.cluster_networks.iter().map(|network| &network.cidr);
        self.machine_networks.iter().chain(cluster_cidrs).chain(&self.service_networks).copied()
    }
}

/// The URLs may contain credentials, so this has no `Debug`.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Proxy {
    pub http_proxy: Option<String>,
    pub https_proxy: Option<String>,
    /// Comma-separated, as the user wrote it.
    pub no_proxy: Option<String>,
}

impl Proxy {
    pub(crate) fn no_proxy_entries(&self) -> impl Iterator<Item = &str> {
        split_no_proxy(self.no_proxy.as_deref().unwrap_or_default())
    }
}

pub(crate) fn split_no_proxy(no_proxy: &str) -> impl Iterator<Item = &str> {
    no_proxy.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// Whether nodes reach `host` directly: by the user's `no_proxy_entries`, or by those that the
/// installer adds for the cluster's own API and networks.
pub(crate) fn is_proxy_exempt<'a>(
    host: &str,
    no_proxy_entries: impl Iterator<Item = &'a str>,
    cluster_domain: &str,
    cluster_cidrs: impl Iterator<Item = IpNet>,
) -> bool {
    let host = host.trim_matches(['[', ']']).to_lowercase();
    let internal_api = format!("api-int.{cluster_domain}");
    no_proxy_entries
        .map(str::to_lowercase)
        .chain(["localhost".to_owned(), "127.0.0.1".to_owned(), internal_api])
        .chain(cluster_cidrs.map(|cidr| cidr.to_string()))
        .any(|entry| matches_no_proxy_entry(&entry, &host))
}

/// Whether a noProxy `entry` exempts `host`, a lower-case name or an IP address.
pub(crate) fn matches_no_proxy_entry(entry: &str, host: &str) -> bool {
    if let (Ok(cidr), Ok(address)) = (entry.parse::<IpNet>(), host.parse::<IpAddr>()) {
        return cidr.contains(&address);
    }
    if entry.starts_with('.') {
        return host.ends_with(entry);
    }
    entry == "*" || entry == host || host.ends_with(&format!(".{entry}"))
}

//! The DNS records that a cluster needs: what the configs define and `preflight` looks for.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use serde::Serialize;

use super::servers::ExternalServer;
use crate::model::cluster::{Cluster, Node, Role};

/// The port of the SRV records through which etcd members discover each other up to 4.3.
pub(crate) const ETCD_PEER_PORT: u16 = 2380;

/// The longest host name that also fits a Kubernetes label.
pub(crate) const MAX_HOST_NAME_LENGTH: usize = 63;

/// The addresses that the cluster's API and routes are reached at. Empty if the file has none.
pub(crate) struct FrontendAddresses<'a> {
    pub api: &'a [IpAddr],
    pub ingress: &'a [IpAddr],
    /// False for a single node that is reached at its own address.
    pub is_balanced: bool,
}

impl<'a> FrontendAddresses<'a> {
    pub(crate) fn from_cluster(cluster: &'a Cluster) -> Self {
        let network = &cluster.spec.network;
        let single_node = cluster.inventory.iter_role(Role::Master).next().filter(|master| {
            cluster.inventory.bootstraps_in_place()
                && network.load_balancer.iter().all(|address| master.addresses.contains(address))
        });
        let api = single_node.map_or(&network.load_balancer, |master| &master.addresses);
        let ingress = match network.ingress_load_balancer.as_slice() {
            [] => api,
            addresses => addresses,
        };
        Self { api, ingress, is_balanced: single_node.is_none() || ingress != api }
    }

    pub(crate) fn get_addresses(&self, purpose: RecordPurpose) -> &'a [IpAddr] {
        if purpose == RecordPurpose::Ingress { self.ingress } else { self.api }
    }

    /// The field of cluster.yaml that gives the addresses for this purpose.
    pub(crate) fn get_field_path(cluster: &Cluster, purpose: RecordPurpose) -> &'static str {
        match (purpose, &cluster.spec.network.ingress_load_balancer[..]) {
            (RecordPurpose::Ingress, [_, ..]) => "network.ingressLoadBalancer",
            _ => "network.loadBalancer",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum RecordPurpose {
    Api,
    InternalApi,
    Ingress,
    Node,
    Etcd,
}

/// A name and its A and AAAA records.
#[derive(Serialize)]
pub(crate) struct HostRecord<'a> {
    pub name: String,
    pub purpose: RecordPurpose,
    /// Empty if cluster.yaml has none.
    pub addresses: &'a [IpAddr],
    #[serde(skip)]
    pub node: Option<&'a Node>,
}

impl<'a> HostRecord<'a> {
    fn from_node(name: String, purpose: RecordPurpose, node: &'a Node) -> Self {
        Self { name, purpose, addresses: &node.addresses, node: Some(node) }
    }
}

/// A PTR record.
#[derive(Serialize)]
pub(crate) struct PtrRecord {
    pub address: IpAddr,
    /// The address as a name under `arpa`.
    pub owner: String,
    pub target: String,
}

#[derive(Serialize)]
pub(crate) struct DnsRecords<'a> {
    pub domain: String,
    pub hosts: Vec<HostRecord<'a>>,
    pub ptr_records: Vec<PtrRecord>,
    /// The name of etcd's SRV records, which have each host of that purpose as a target.
    pub etcd_service: String,
    etcd_port: u16,
}

impl<'a> DnsRecords<'a> {
    pub(crate) fn from_cluster(cluster: &'a Cluster) -> Self {
        let domain = cluster.domain();
        let frontends = FrontendAddresses::from_cluster(cluster);
        let mut hosts = Vec::new();
        for (label, purpose) in [
            ("api", RecordPurpose::Api),
            ("api-int", RecordPurpose::InternalApi),
            ("*.apps", RecordPurpose::Ingress),
        ] {
            let addresses = frontends.get_addresses(purpose);
            hosts.push(HostRecord {
                name: format!("{label}.{domain}"),
                purpose,
                addresses,
                node: None,
            });
        }
        for node in &cluster.inventory.nodes {
            hosts.push(HostRecord::from_node(node.fqdn.clone(), RecordPurpose::Node, node));
        }
        if cluster.spec.release.needs_etcd_records() {
            for (index, node) in cluster.inventory.iter_role(Role::Master).enumerate() {
                hosts.push(HostRecord::from_node(
                    format!("etcd-{index}.{domain}"),
                    RecordPurpose::Etcd,
                    node,
                ));
            }
        }
        let etcd_service = format!("_etcd-server-ssl._tcp.{domain}");
        Self {
            ptr_records: build_ptr_records(&hosts),
            hosts,
            domain,
            etcd_service,
            etcd_port: ETCD_PEER_PORT,
        }
    }

    /// The names of `servers` that are inside the cluster's domain and have no record here.
    pub(crate) fn list_external_names<'s>(
        &self,
        servers: &'s [ExternalServer],
    ) -> BTreeSet<&'s str> {
        let suffix = format!(".{}", self.domain);
        (servers.iter().map(|server| server.host.as_str()))
            .filter(|name| name.ends_with(&suffix))
            .filter(|name| self.hosts.iter().all(|host| host.name != *name))
            .collect()
    }

    pub(crate) fn filter_by_purpose(
        &self,
        purpose: RecordPurpose,
    ) -> impl Iterator<Item = &HostRecord<'a>> {
        self.hosts.iter().filter(move |host| host.purpose == purpose)
    }
}

/// A node may derive its host name from a reverse lookup, so its address has no other PTR record.
fn build_ptr_records(hosts: &[HostRecord]) -> Vec<PtrRecord> {
    let nodes = hosts.iter().filter(|host| host.purpose == RecordPurpose::Node);
    let node_addresses: HashSet<_> = nodes.flat_map(|host| host.addresses).collect();
    let pairs =
        hosts.iter().flat_map(|host| host.addresses.iter().map(move |address| (host, address)));
    pairs
        .filter(|(host, address)| match host.purpose {
            RecordPurpose::Node => true,
            RecordPurpose::Api | RecordPurpose::InternalApi => !node_addresses.contains(address),
            RecordPurpose::Ingress | RecordPurpose::Etcd => false,
        })
        .map(|(host, &address)| PtrRecord {
            address,
            owner: format_reverse_name(address, u8::MAX),
            target: host.name.clone(),
        })
        .collect()
}

/// The shortest name under `arpa` that covers the first `prefix_length` bits of `address`.
pub(crate) fn format_reverse_name(address: IpAddr, prefix_length: u8) -> String {
    let mut labels: Vec<_> = match address {
        IpAddr::V4(address) => address.octets().map(|byte| byte.to_string()).into(),
        IpAddr::V6(address) => hex::encode(address.octets()).chars().map(String::from).collect(),
    };
    let bits_per_label = if address.is_ipv4() { 8 } else { 4 };
    labels.truncate(prefix_length.div_ceil(bits_per_label).into());
    labels.reverse();
    let suffix = if address.is_ipv4() { "in-addr.arpa" } else { "ip6.arpa" };
    format!("{}.{suffix}", labels.join("."))
}

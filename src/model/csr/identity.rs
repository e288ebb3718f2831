//! The host names and addresses that each inventory node may claim.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::build_context::BuildContext;
use crate::model::cluster::{Node, Platform, Role};

/// The domains in which AWS and GCP name their machines end with this.
const CLOUD_DOMAIN_SUFFIX: &str = ".internal";

/// Maps what a kubelet claims to inventory nodes, which are identified by their names.
pub(crate) struct NodeIdentities {
    node_by_host_name: HashMap<String, String>,
    /// Only in a cloud, where `node_by_host_name` has the first label of each name.
    has_cloud_domain: bool,
    /// Each node's addresses in the machine network.
    primary_addresses: HashMap<String, Vec<IpAddr>>,
    /// Every address that the inventory assigns, with its node. `None` for a server's address.
    owner_by_address: HashMap<IpAddr, Option<String>>,
    /// Empty if the cluster file specifies none.
    machine_networks: Vec<IpNet>,
    service_networks: Vec<IpNet>,
}

impl NodeIdentities {
    /// `cloud_addresses` has the addresses that a cloud assigned, by node name.
    pub(crate) fn new(context: &BuildContext, cloud_addresses: &BTreeMap<String, IpAddr>) -> Self {
        let spec = &context.cluster.spec;
        let networking = &context.resolved.networking;
        let network = &spec.network;
        let servers = [
            &network.gateway,
            &network.dns,
            &network.load_balancer,
            &network.ingress_load_balancer,
        ];
        let mut identities = Self {
            node_by_host_name: HashMap::new(),
            has_cloud_domain: !spec.platform.is_on_premises(),
            primary_addresses: HashMap::new(),
            owner_by_address: servers.into_iter().flatten().map(|&ip| (ip, None)).collect(),
            machine_networks: if networking.has_default_machine_network {
                Vec::new()
            } else {
                networking.machine_networks.clone()
            },
            service_networks: networking.service_networks.clone(),
        };
        for node in &context.cluster.inventory.nodes {
            let addresses: Vec<_> =
                node.addresses.iter().chain(cloud_addresses.get(&node.name)).copied().collect();
            let additional = node.iter_networks().flat_map(|(_, network)| &network.ip);
            for &address in addresses.iter().chain(additional) {
                identities.owner_by_address.insert(address, Some(node.name.clone()));
            }
            // The bootstrap node never joins the cluster.
            if node.role != Role::Bootstrap {
                for host_name in list_host_names(context, node, &addresses) {
                    identities.node_by_host_name.insert(host_name, node.name.clone());
                }
            }
            identities.primary_addresses.insert(node.name.clone(), addresses);
        }
        identities
    }

    /// The name of the inventory node that has `host_name`.
    pub(crate) fn find_node_name(&self, host_name: &str) -> Option<&str> {
        let is_cloud_name = self.has_cloud_domain && host_name.ends_with(CLOUD_DOMAIN_SUFFIX);
        let key = if is_cloud_name { host_name.split('.').next()? } else { host_name };
        self.node_by_host_name.get(key).map(String::as_str)
    }

    pub(crate) fn has_known_address(&self, node_name: &str) -> bool {
        self.primary_addresses.get(node_name).is_some_and(|addresses| !addresses.is_empty())
    }

    /// Whether `address` belongs to the node. Where the inventory has no address of that family,
    /// DHCP assigned one, and it must be among the `reported` addresses of its Node object.
    pub(super) fn owns_address(
        &self,
        node_name: &str,
        address: IpAddr,
        reported: &[IpAddr],
    ) -> bool {
        if let Some(owner) = self.owner_by_address.get(&address) {
            return owner.as_deref() == Some(node_name);
        }
        let listed = self.primary_addresses.get(node_name).map_or(&[][..], Vec::as_slice);
        let is_in_any = |cidrs: &[IpNet]| cidrs.iter().any(|cidr| cidr.contains(&address));
        let is_in_node_network = if self.machine_networks.is_empty() {
            listed.is_empty() && !address.is_loopback() && !is_in_any(&self.service_networks)
        } else {
            is_in_any(&self.machine_networks)
        };
        is_in_node_network
            && reported.contains(&address)
            && listed.iter().all(|listed| listed.is_ipv4() != address.is_ipv4())
    }
}

fn list_host_names(context: &BuildContext, node: &Node, addresses: &[IpAddr]) -> Vec<String> {
    match context.cluster.spec.platform {
        Platform::BareMetal | Platform::Vsphere => vec![node.name.clone(), node.fqdn.clone()],
        Platform::Gcp => vec![format!("{}-{}", context.identity.infra_id, node.name)],
        Platform::Aws => {
            addresses.iter().map(|address| format!("ip-{address}").replace('.', "-")).collect()
        }
        Platform::Aro => Vec::new(),
    }
}

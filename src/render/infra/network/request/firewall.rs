//! The connections that firewalls must allow. Each flow's source opens the connection.

use std::fmt::Display;
use std::net::IpAddr;

use indexmap::IndexSet;

use super::dhcp::boots_with_pxe;
use super::dns::list_virtual_addresses;
use super::proxy::list_public_hosts;
use super::table::{Table, join_or_unknown};
use crate::model::cluster::bmc::BmcProtocol;
use crate::model::cluster::{Node, Role};
use crate::model::topology::load_balancer::LOAD_BALANCER_PORTS;
use crate::model::topology::records::{FrontendAddresses, RecordPurpose};
use crate::model::topology::servers::{ExternalServer, ExternalService};
use crate::model::topology::subnets::MachineSubnets;
use crate::render::infra::network::NetworkInputs;
use crate::render::infra::network::listeners::Listener;

/// A larger group of nodes is given as the machine network.
const MAX_LISTED_NODES: usize = 4;

/// Protocol, ports and purpose. Source: openshift/openshift-docs 0040049c1f,
/// `modules/installation-network-user-infra.adoc`.
const NODE_TO_NODE_PORTS: [(&str, &str, &str); 9] = [
    ("ICMP", "", "reachability tests"),
    ("TCP", "1936", "router metrics"),
    ("TCP", "9000-9999", "host services"),
    ("UDP", "9000-9999", "host services"),
    ("TCP", "10250-10259", "Kubernetes"),
    ("UDP", "4789", "VXLAN"),
    ("UDP", "6081", "Geneve"),
    ("TCP", "30000-32767", "node ports"),
    ("UDP", "30000-32767", "node ports"),
];
const IPSEC_PORTS: [(&str, &str); 3] = [("UDP", "500"), ("UDP", "4500"), ("ESP", "")];

/// The source or destination of a flow.
#[derive(Clone)]
struct Endpoint {
    name: String,
    address: String,
}

#[derive(Clone, Copy)]
enum Necessity {
    Always,
    /// While a node is being installed.
    Install,
    Optional,
}

struct FlowCollector<'a> {
    inputs: &'a NetworkInputs<'a>,
    nodes: Endpoint,
    /// The host that runs `oc-upi` and `oc`.
    workstation: Endpoint,
    rows: IndexSet<[String; 8]>,
}

pub(super) fn build_tables(inputs: &NetworkInputs, listeners: &[Listener]) -> Vec<Table> {
    let subnets = MachineSubnets::new(inputs.cluster, inputs.config);
    let mut flows = FlowCollector {
        inputs,
        nodes: Endpoint::new("nodes", &subnets.all),
        workstation: Endpoint::without_address("workstation"),
        rows: IndexSet::new(),
    };
    flows.add_frontend_flows(listeners);
    flows.add_server_flows();
    flows.add_boot_flows();
    flows.add_public_flows();
    flows.add_cluster_flows();
    let heading = [
        "SOURCE",
        "SOURCE ADDRESS",
        "DESTINATION",
        "DESTINATION ADDRESS",
        "PROTOCOL",
        "PORT",
        "NEEDED",
        "PURPOSE",
    ];
    let title = "Firewall. The source opens each connection. The workstation runs oc-upi and oc.";
    vec![build_server_table(inputs.servers), Table::new("firewall", title, heading, flows.rows)]
}

fn build_server_table(servers: &[ExternalServer]) -> Table {
    let rows = servers.iter().map(|server| {
        let port = format!("{} {}", server.service.list_protocols().join(" and "), server.port);
        [server.service.display_name().to_owned(), server.host.clone(), port]
    });
    Table::new("servers", "Servers that the nodes use", ["SERVICE", "HOST", "PORT"], rows)
}

impl Endpoint {
    fn new(name: impl Into<String>, addresses: impl IntoIterator<Item = impl Display>) -> Self {
        Self { name: name.into(), address: join_or_unknown(addresses) }
    }

    fn without_address(name: &str) -> Self {
        Self::new(name, [""; 0])
    }

    fn from_server(server: &ExternalServer) -> Self {
        Self::new(server.service.display_name(), [&server.host])
    }
}

impl Necessity {
    fn name(self) -> &'static str {
        match self {
            Self::Always => "always",
            Self::Install => "install",
            Self::Optional => "optional",
        }
    }
}

impl FlowCollector<'_> {
    fn add_flow(
        &mut self,
        [source, destination]: [&Endpoint; 2],
        (protocol, port): (&str, impl Display),
        necessity: Necessity,
        purpose: &str,
    ) {
        let port = port.to_string();
        let cells = [
            &source.name,
            &source.address,
            &destination.name,
            &destination.address,
            protocol,
            &port,
            necessity.name(),
            purpose,
        ];
        self.rows.insert(cells.map(str::to_owned));
    }

    fn group_nodes(&self, name: &str, nodes: &[&Node]) -> Endpoint {
        if nodes.len() > MAX_LISTED_NODES || nodes.iter().any(|node| node.addresses.is_empty()) {
            return Endpoint { name: name.to_owned(), ..self.nodes.clone() };
        }
        Endpoint::new(name, nodes.iter().flat_map(|node| &node.addresses))
    }

    /// Clients connect to the load balancer, or to the cluster itself if `listeners` is empty.
    fn add_frontend_flows(&mut self, listeners: &[Listener]) {
        let (nodes, users) = (self.nodes.clone(), Endpoint::without_address("users, workstation"));
        let frontends = FrontendAddresses::from_cluster(self.inputs.cluster);
        let name = if listeners.is_empty() { "cluster" } else { "load balancer" };
        for port in &LOAD_BALANCER_PORTS {
            let frontend = match frontends.get_addresses(port.host) {
                [] => Endpoint::new(name, list_virtual_addresses(self.inputs.config, port.host)),
                addresses => Endpoint::new(name, addresses),
            };
            let service = ("TCP", port.number);
            if port.host != RecordPurpose::InternalApi {
                self.add_flow([&users, &frontend], service, Necessity::Always, port.name);
            }
            self.add_flow([&nodes, &frontend], service, Necessity::Always, port.name);
        }
        for Listener { port, addresses, backends, .. } in listeners {
            let members: Vec<_> = backends.iter().map(|backend| backend.node).collect();
            let is_ingress = port.host == RecordPurpose::Ingress;
            let name = if is_ingress { "ingress nodes" } else { "control plane" };
            let members = self.group_nodes(name, &members);
            let balancer = Endpoint::new("load balancer", *addresses);
            self.add_flow(
                [&balancer, &members],
                ("TCP", port.number),
                Necessity::Always,
                port.name,
            );
        }
    }

    fn add_server_flows(&mut self) {
        let NetworkInputs { cluster, config, servers, .. } = *self.inputs;
        let workstation = self.workstation.clone();
        for server in servers {
            let sources = match server.select_proxy(cluster, config) {
                Some(_) => self.list_proxies(),
                None => self.list_node_sources(server),
            };
            let destination = Endpoint::from_server(server);
            let (necessity, purpose) = describe_service(server.service);
            for source in &sources {
                for protocol in server.service.list_protocols() {
                    self.add_flow(
                        [source, &destination],
                        (protocol, server.port),
                        necessity,
                        purpose,
                    );
                }
            }
            let workstation_purpose = match server.service {
                ExternalService::Vcenter => "creating machines",
                ExternalService::Mirror => "mirroring images",
                _ => continue,
            };
            let service = ("TCP", server.port);
            self.add_flow(
                [&workstation, &destination],
                service,
                Necessity::Install,
                workstation_purpose,
            );
        }
    }

    fn list_proxies(&self) -> Vec<Endpoint> {
        let servers = self.inputs.servers.iter();
        servers
            .filter(|server| server.service == ExternalService::Proxy)
            .map(Endpoint::from_server)
            .collect()
    }

    /// The machine network, and each additional network with a route to `server`. Some nodes may not
    /// be attached to those.
    fn list_node_sources(&self, server: &ExternalServer) -> Vec<Endpoint> {
        let address = server.host.parse::<IpAddr>().ok();
        let routed = (self.inputs.cluster.inventory.nodes.iter().flat_map(Node::iter_networks))
            .filter(|(_, network)| address.is_some_and(|address| network.has_route_to(address)))
            .map(|(name, network)| Endpoint::new(format!("nodes on {name}"), &network.subnet));
        [self.nodes.clone()].into_iter().chain(routed).collect()
    }

    fn add_boot_flows(&mut self) {
        let NetworkInputs { cluster, servers, .. } = *self.inputs;
        let inventory = &cluster.inventory;
        let (nodes, workstation) = (self.nodes.clone(), self.workstation.clone());
        let boot_server = servers.iter().find(|server| server.service == ExternalService::Boot);
        let uses_pxe = inventory.nodes.iter().any(|node| boots_with_pxe(cluster, node));
        if uses_pxe || inventory.nodes.iter().any(Node::uses_dhcp) {
            let dhcp_server = Endpoint::without_address("DHCP server");
            let is_permanent = inventory.nodes.iter().any(Node::uses_dhcp);
            let necessity = if is_permanent { Necessity::Always } else { Necessity::Install };
            for subnet in &MachineSubnets::new(cluster, self.inputs.config).all {
                let port = if subnet.addr().is_ipv6() { 547 } else { 67 };
                self.add_flow([&nodes, &dhcp_server], ("UDP", port), necessity, "DHCP");
            }
        }
        if let Some(server) = boot_server.filter(|_| uses_pxe) {
            let tftp_server = Endpoint::from_server(server);
            self.add_flow([&nodes, &tftp_server], ("UDP", 69), Necessity::Install, "TFTP");
        }
        for node in &inventory.nodes {
            self.add_bmc_flows(node, boot_server);
        }
        self.add_flow([&workstation, &nodes], ("TCP", 22), Necessity::Optional, "SSH");
    }

    fn add_bmc_flows(&mut self, node: &Node, boot_server: Option<&ExternalServer>) {
        let bmc = node.settings.bmc.as_ref();
        let Some(address) = bmc.and_then(|bmc| bmc.parse_address().ok().flatten()) else { return };
        let bmc = Endpoint::new(format!("BMC of {}", node.name), [address.get_host()]);
        let protocol = if address.protocol == BmcProtocol::Ipmi { "UDP" } else { "TCP" };
        let service = (protocol, address.get_port());
        let workstation = self.workstation.clone();
        self.add_flow([&workstation, &bmc], service, Necessity::Install, "power control");
        if let Some(server) = boot_server.filter(|_| node.boots_from_virtual_media()) {
            let destination = Endpoint::from_server(server);
            self.add_flow(
                [&bmc, &destination],
                ("TCP", server.port),
                Necessity::Install,
                "ISO stream",
            );
        }
        let inventory = &self.inputs.cluster.inventory;
        let is_fenced = !self.inputs.config.control_plane.fencing.credentials.is_empty();
        if is_fenced && node.role == Role::Master {
            let masters: Vec<_> = inventory.iter_role(Role::Master).collect();
            let masters = self.group_nodes("masters", &masters);
            self.add_flow([&masters, &bmc], service, Necessity::Always, "fencing");
        }
    }

    /// The public hosts that nodes reach without a proxy.
    fn add_public_flows(&mut self) {
        let nodes = self.nodes.clone();
        for host in list_public_hosts(self.inputs) {
            if self.inputs.config.select_proxy("https", &host.host).is_none() {
                let destination = Endpoint::new("internet", [&host.host]);
                let necessity =
                    if host.is_required { Necessity::Always } else { Necessity::Optional };
                self.add_flow([&nodes, &destination], ("TCP", host.port), necessity, host.purpose);
            }
        }
        if self.inputs.cluster.spec.network.ntp.is_empty() {
            let pool = Endpoint::new("internet", ["*.pool.ntp.org"]);
            let purpose = "NTP, unless DHCP or a MachineConfig sets a server";
            self.add_flow([&nodes, &pool], ("UDP", 123), Necessity::Optional, purpose);
        }
    }

    fn add_cluster_flows(&mut self) {
        let inventory = &self.inputs.cluster.inventory;
        if inventory.nodes.len() + inventory.machine_set_workers == 1 {
            return;
        }
        let nodes = self.nodes.clone();
        for (protocol, ports, purpose) in NODE_TO_NODE_PORTS {
            self.add_flow([&nodes, &nodes], (protocol, ports), Necessity::Always, purpose);
        }
        for service in IPSEC_PORTS {
            self.add_flow([&nodes, &nodes], service, Necessity::Optional, "IPsec");
        }
        let members: Vec<_> =
            inventory.nodes.iter().filter(|node| node.role != Role::Worker).collect();
        let members = self.group_nodes("control plane", &members);
        self.add_flow([&nodes, &members], ("TCP", 6443), Necessity::Always, "api");
        self.add_flow([&members, &members], ("TCP", "2379-2380"), Necessity::Always, "etcd");
    }
}

fn describe_service(service: ExternalService) -> (Necessity, &'static str) {
    match service {
        ExternalService::Dns => (Necessity::Always, "DNS"),
        ExternalService::Ntp => (Necessity::Always, "NTP"),
        ExternalService::Boot => (Necessity::Install, "boot files and Ignition configs"),
        ExternalService::Proxy => (Necessity::Always, "HTTP proxy"),
        ExternalService::Mirror => (Necessity::Always, "images"),
        ExternalService::Vcenter => (Necessity::Always, "vSphere API"),
        ExternalService::Tang => (Necessity::Always, "disk unlocking at every boot"),
    }
}

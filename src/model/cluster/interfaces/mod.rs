//! A node's additional networks, labels and virtual data disks.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MacAddress;
use super::node::Bond;
use super::schema::format;
use super::vsphere::DataDiskSpec;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InterfaceSettings {
    /// Networks in addition to the machine network, by name. A node's keys merge with those in
    /// `nodeDefaults`. Bare metal and vSphere only.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub networks: BTreeMap<String, AdditionalNetwork>,
    /// Labels of the Kubernetes Node, merged with those in `nodeDefaults`. If any node has
    /// `node-role.kubernetes.io/infra`, only such nodes run the routers and are ingress backends.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Empty virtual disks in addition to the install disk. A node's list replaces that of
    /// `nodeDefaults`, and the bootstrap node gets none. vSphere only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_disks: Option<Vec<DataDiskSpec>>,
}

impl InterfaceSettings {
    pub(super) fn with_defaults(mut self, defaults: Self) -> Self {
        for (name, inherited) in defaults.networks {
            let explicit = self.networks.remove(&name).unwrap_or_default();
            self.networks.insert(name, explicit.with_defaults(inherited));
        }
        let mut labels = defaults.labels;
        labels.extend(self.labels);
        Self {
            networks: self.networks,
            labels,
            data_disks: self.data_disks.or(defaults.data_disks),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AdditionalNetwork {
    /// `false` excludes a node from a network of `nodeDefaults`. Default: `true`.
    pub enabled: Option<bool>,
    /// The interface, or the name of a bond that another network defines. Default with `vlan`: the
    /// interface or bond of the machine network.
    #[schemars(with = "Option<format::Interface>")]
    pub interface: Option<String>,
    /// The interface's MAC address, which identifies it if `interface` is omitted.
    #[schemars(with = "Option<format::Mac>")]
    pub mac: Option<MacAddress>,
    /// Bond several interfaces, instead of `interface`. Its default name is the first unused one
    /// from `bond1` on.
    pub bond: Option<Bond>,
    /// The VLAN ID, on top of the interface or bond.
    #[schemars(range(min = 1, max = 4094))]
    pub vlan: Option<u16>,
    /// The MTU. Default: that of an untagged network or the machine network on the same interface,
    /// or 1500.
    #[schemars(range(min = 576))]
    pub mtu: Option<u16>,
    /// The network's subnet, or one for each address family.
    #[serde(default)]
    #[schemars(with = "Vec<format::Cidr>")]
    pub subnet: Vec<IpNet>,
    /// The node's address in each `subnet`.
    #[serde(default)]
    pub ip: Vec<IpAddr>,
    /// Get the address from DHCP, without its default route and DNS servers. Default: only without
    /// `subnet` and `ip`. With `false` and no `subnet`, the link is up and has no address.
    pub dhcp: Option<bool>,
    /// Static routes through this network. A node's list replaces that of `nodeDefaults`.
    pub routes: Option<Vec<Route>>,
    /// The port group for which the virtual machine gets another adapter. vSphere only.
    pub port_group: Option<String>,
}

impl AdditionalNetwork {
    fn with_defaults(self, defaults: Self) -> Self {
        // `interface` and `bond` are alternatives, so a node's choice replaces the default.
        let inherits_device = self.interface.is_none() && self.bond.is_none();
        let (interface, bond) = if inherits_device {
            (defaults.interface, defaults.bond)
        } else {
            (self.interface, self.bond)
        };
        Self {
            enabled: self.enabled.or(defaults.enabled),
            interface,
            mac: self.mac.or(defaults.mac),
            bond,
            vlan: self.vlan.or(defaults.vlan),
            mtu: self.mtu.or(defaults.mtu),
            subnet: if self.subnet.is_empty() { defaults.subnet } else { self.subnet },
            ip: if self.ip.is_empty() { defaults.ip } else { self.ip },
            dhcp: self.dhcp.or(defaults.dhcp),
            routes: self.routes.or(defaults.routes),
            port_group: self.port_group.or(defaults.port_group),
        }
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    pub(crate) fn uses_dhcp(&self) -> bool {
        self.dhcp.unwrap_or(self.subnet.is_empty() && self.ip.is_empty())
    }

    /// Whether the network has static addresses, and this node has none of them.
    pub(crate) fn lacks_address(&self) -> bool {
        !self.uses_dhcp() && !self.subnet.is_empty() && self.ip.is_empty()
    }

    /// Whether the node has an address of that family. DHCP without `subnet` is for IPv4.
    pub(crate) fn has_family(&self, is_ipv6: bool) -> bool {
        match (self.uses_dhcp(), &self.subnet[..]) {
            (true, []) => !is_ipv6,
            (true, subnets) => subnets.iter().any(|subnet| subnet.addr().is_ipv6() == is_ipv6),
            (false, _) => self.ip.iter().any(|address| address.is_ipv6() == is_ipv6),
        }
    }

    pub(crate) fn routes(&self) -> &[Route] {
        self.routes.as_deref().unwrap_or_default()
    }

    pub(crate) fn find_subnet(&self, address: IpAddr) -> Option<IpNet> {
        self.subnet.iter().copied().find(|subnet| subnet.contains(&address))
    }

    /// Whether traffic to `address` leaves through this network.
    pub(crate) fn has_route_to(&self, address: IpAddr) -> bool {
        self.find_subnet(address).is_some()
            || self.routes().iter().any(|route| route.destination.contains(&address))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Route {
    /// The subnet that the route leads to.
    #[schemars(with = "format::Cidr")]
    pub destination: IpNet,
    /// The next hop, in the network's `subnet`. Default: none; the destination is on the link.
    pub gateway: Option<IpAddr>,
    /// Of two routes to one destination, that with the lower metric is used.
    pub metric: Option<u32>,
}

//! A node as cluster.yaml describes it.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MacAddress;
use super::bmc::BmcSpec;
use super::interfaces::InterfaceSettings;
use super::schema::format;
use super::storage::StorageSettings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Bootstrap,
    Master,
    Arbiter,
    Worker,
}

impl Role {
    /// The minimum number of vCPUs that OpenShift requires.
    pub(crate) fn min_cpu_count(self) -> u16 {
        match self {
            Self::Bootstrap | Self::Master => 4,
            Self::Arbiter | Self::Worker => 2,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Bootstrap => "bootstrap",
            Self::Master => "master",
            Self::Arbiter => "arbiter",
            Self::Worker => "worker",
        }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct NodeSpec {
    /// The host name, with or without the cluster's domain.
    #[schemars(with = "format::Name")]
    pub name: String,
    /// The node's role. An `arbiter` runs only etcd, and gives two masters a quorum.
    pub role: Role,
    /// The node's address, or one for each address family.
    #[serde(default)]
    pub ip: Vec<IpAddr>,
    /// The MAC address of the interface that it boots from.
    #[schemars(with = "Option<format::Mac>")]
    pub mac: Option<MacAddress>,
    #[serde(flatten)]
    pub settings: NodeSettings,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeSettings {
    #[serde(flatten)]
    pub storage: StorageSettings,
    /// The network interface, such as `ens3`.
    #[schemars(with = "Option<format::Interface>")]
    pub interface: Option<String>,
    /// Get the address from DHCP; `ip` is then its reservation. Default: only without `ip`.
    pub dhcp: Option<bool>,
    /// Bond several interfaces, instead of `interface`.
    pub bond: Option<Bond>,
    /// The VLAN ID, on top of the interface or bond.
    #[schemars(range(min = 1, max = 4094))]
    pub vlan: Option<u16>,
    /// The interface's MTU.
    #[schemars(range(min = 576))]
    pub mtu: Option<u16>,
    #[serde(flatten)]
    pub interfaces: InterfaceSettings,
    /// Virtual processors. Sizes vSphere machines, and is checked against the minimum.
    pub cpus: Option<u16>,
    /// Memory in GiB. Sizes vSphere machines, and is checked against the minimum.
    #[serde(rename = "memoryGiB")]
    pub memory_gib: Option<u32>,
    /// Disk size in GiB, on vSphere, AWS and GCP.
    #[serde(rename = "diskGiB")]
    pub disk_gib: Option<u32>,
    /// The instance or machine type on AWS and GCP.
    pub instance_type: Option<String>,
    /// The cloud zone or vSphere failure domain. Default: assigned round-robin.
    pub zone: Option<String>,
    /// The baseboard management controller, through which `power` and `deploy` control the
    /// machine, and two masters without an arbiter fence each other. Its keys merge with those in `nodeDefaults`.
    #[serde(skip_serializing)]
    pub bmc: Option<BmcSpec>,
}

impl NodeSettings {
    /// These settings, with `defaults` for the missing ones.
    pub(super) fn with_defaults(self, defaults: &Self) -> Self {
        let defaults = defaults.clone();
        // A node with an explicit `interface` does not inherit a bond.
        let bond = self.bond.or(defaults.bond.filter(|_| self.interface.is_none()));
        Self {
            storage: self.storage.with_defaults(defaults.storage),
            interfaces: self.interfaces.with_defaults(defaults.interfaces),
            interface: self.interface.or(defaults.interface),
            dhcp: self.dhcp.or(defaults.dhcp),
            bond,
            vlan: self.vlan.or(defaults.vlan),
            mtu: self.mtu.or(defaults.mtu),
            cpus: self.cpus.or(defaults.cpus),
            memory_gib: self.memory_gib.or(defaults.memory_gib),
            disk_gib: self.disk_gib.or(defaults.disk_gib),
            instance_type: self.instance_type.or(defaults.instance_type),
            zone: self.zone.or(defaults.zone),
            bmc: match (self.bmc, defaults.bmc) {
                (Some(explicit), Some(inherited)) => Some(explicit.with_defaults(inherited)),
                (explicit, inherited) => explicit.or(inherited),
            },
        }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Bond {
    /// The bond's name. Default: `bond0`.
    #[schemars(with = "Option<format::Interface>")]
    pub name: Option<String>,
    /// The interfaces to bond.
    #[schemars(with = "Vec<format::Interface>")]
    pub interfaces: Vec<String>,
    /// Options of the bonding driver. Default: `mode=active-backup,miimon=100`.
    #[schemars(with = "Option<format::BondOptions>")]
    pub options: Option<String>,
}

impl Bond {
    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("bond0")
    }
}

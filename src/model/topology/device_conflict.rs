//! Why a node's networks can't be mapped to devices.

use std::fmt;

#[derive(Debug)]
pub(crate) struct DeviceConflict {
    /// The key under `networks`, or `None` for the machine network.
    pub network: Option<String>,
    pub cause: ConflictCause,
}

#[derive(Debug)]
pub(crate) enum ConflictCause {
    NoDevice,
    UnidentifiedMachineInterface,
    PortGroupOnMachineInterface,
    BondWithInterfaceKeys,
    EmptyBond,
    DuplicateName(String),
    UndefinedDevice(String),
    UnnamedVlanParent(u16),
    BondPort { interface: String, bond: String },
    DeviceInUse { device: String, network: String },
    MtuAboveParent { vlan: String, vlan_mtu: u16, parent_network: String, parent_mtu: u16 },
}

impl DeviceConflict {
    pub(super) fn in_network(name: &str, cause: ConflictCause) -> Self {
        Self { network: Some(name.to_owned()), cause }
    }
}

impl ConflictCause {
    /// The keys of the network that may have caused it, the most specific first.
    pub(crate) fn list_keys(&self) -> &'static [&'static str] {
        match self {
            Self::NoDevice | Self::UnidentifiedMachineInterface => &[],
            Self::BondWithInterfaceKeys | Self::EmptyBond | Self::DuplicateName(_) => &["bond"],
            Self::PortGroupOnMachineInterface
            | Self::UndefinedDevice(_)
            | Self::BondPort { .. } => &["interface", "mac"],
            Self::UnnamedVlanParent(_) => &["vlan"],
            Self::DeviceInUse { .. } => &["vlan", "interface", "bond", "mac"],
            Self::MtuAboveParent { .. } => &["mtu"],
        }
    }

    pub(crate) fn suggest_fix(&self) -> String {
        match self {
            Self::NoDevice => {
                "add `interface`, `mac`, `bond` or `vlan`; on vSphere, `portGroup`".into()
            }
            Self::UnidentifiedMachineInterface => "set the node's own `interface` or `mac`".into(),
            Self::PortGroupOnMachineInterface => {
                "remove `portGroup` for a VLAN on that interface; otherwise remove `interface` and \
                 `mac`, or name the additional adapter"
                    .into()
            }
            Self::BondWithInterfaceKeys => "keep either `bond` or those keys".into(),
            Self::EmptyBond => "list them under `bond.interfaces`".into(),
            Self::DuplicateName(_) => {
                "use each interface and bond name once; to share a bond, name it in `interface` \
                 and add `vlan`"
                    .into()
            }
            Self::UndefinedDevice(_) => {
                "define a bond with `bond`, and a VLAN with `vlan` and its parent in `interface`"
                    .into()
            }
            Self::UnnamedVlanParent(_) => "set `interface` or `bond`".into(),
            Self::BondPort { bond, .. } => {
                format!("use another interface, or `interface: {bond}` with a `vlan`")
            }
            Self::DeviceInUse { .. } => "use another interface, or another `vlan`".into(),
            Self::MtuAboveParent { vlan_mtu, parent_network, .. } => format!(
                "set `mtu` of the {parent_network} network to at least {vlan_mtu}, or lower the \
                 VLAN's"
            ),
        }
    }
}

impl fmt::Display for ConflictCause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDevice => write!(formatter, "no interface is specified"),
            Self::UnidentifiedMachineInterface => write!(
                formatter,
                "the machine network's interface is not specified, so its profile would match any \
                 interface"
            ),
            Self::PortGroupOnMachineInterface => write!(
                formatter,
                "`portGroup` adds an adapter, but the interface is that of the machine network"
            ),
            Self::BondWithInterfaceKeys => {
                write!(formatter, "`bond` is combined with `interface`, `mac` or `portGroup`")
            }
            Self::EmptyBond => write!(formatter, "the bond has no members"),
            Self::DuplicateName(name) => write!(formatter, "the device name {name} is used twice"),
            Self::UndefinedDevice(name) => {
                write!(formatter, "{name} is neither a physical interface nor a defined bond")
            }
            Self::UnnamedVlanParent(id) => {
                write!(formatter, "VLAN {id} has no named parent interface")
            }
            Self::BondPort { interface, bond } => {
                write!(formatter, "interface {interface} is already a member of {bond}")
            }
            Self::DeviceInUse { device, network } => {
                write!(formatter, "{device} is already used by the {network} network")
            }
            Self::MtuAboveParent { vlan, vlan_mtu, parent_mtu, .. } => write!(
                formatter,
                "MTU {vlan_mtu} of VLAN {vlan} exceeds MTU {parent_mtu} of its parent"
            ),
        }
    }
}

impl fmt::Display for DeviceConflict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let network = self.network.as_deref().unwrap_or("machine");
        write!(formatter, "{network} network: {}; {}", self.cause, self.cause.suggest_fix())
    }
}

impl std::error::Error for DeviceConflict {}

//! A node's interfaces, bonds and VLANs, and the network on each.
//!
//! Profiles, kernel arguments, rules and the switch port request all follow this one description.

use std::collections::BTreeSet;

use serde::Serialize;

use super::device_conflict::{ConflictCause, DeviceConflict};
use super::virtual_adapters::derive_vmware_mac;
use crate::model::cluster::interfaces::AdditionalNetwork;
use crate::model::cluster::{Bond, MacAddress, Node};

pub(crate) const DEFAULT_MTU: u16 = 1500;
const MAX_INTERFACE_NAME_LENGTH: usize = 15;
const DEFAULT_BOND_OPTIONS: &str = "mode=active-backup,miimon=100";

#[derive(Serialize)]
pub(crate) struct NetworkDevice {
    /// An interface without a name is matched by `mac`, or is the machine's only interface.
    pub name: Option<String>,
    /// The address that identifies an interface, or that is assigned to a bond.
    pub mac: Option<MacAddress>,
    pub mtu: Option<u16>,
    #[serde(flatten)]
    pub kind: DeviceKind,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum DeviceKind {
    Ethernet { bond: Option<String> },
    Bond { interfaces: Vec<String>, options: Vec<String> },
    Vlan { id: u16, parent: String },
}

/// Where a network is attached. Both fields are indexes into [`NodeDevices::devices`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Attachment {
    /// The interface or bond.
    pub link: usize,
    /// The device that has the addresses: `link`, or a VLAN on it.
    pub top: usize,
}

pub(crate) struct AttachedNetwork<'a> {
    pub name: &'a str,
    pub settings: &'a AdditionalNetwork,
    pub attachment: Attachment,
}

#[derive(Default)]
pub(crate) struct NodeDevices<'a> {
    /// Each device follows those that it is built on.
    pub devices: Vec<NetworkDevice>,
    pub machine: Attachment,
    pub additional: Vec<AttachedNetwork<'a>>,
}

type DeviceResult<T> = Result<T, ConflictCause>;

impl<'a> NodeDevices<'a> {
    /// `machine_mac` is the MAC address of the interface on the machine network, if it is known.
    pub(crate) fn new(
        node: &'a Node,
        machine_mac: Option<MacAddress>,
    ) -> Result<Self, DeviceConflict> {
        let mut devices = Self::default();
        devices
            .attach_machine_network(node, machine_mac)
            .map_err(|cause| DeviceConflict { network: None, cause })?;

        // Bonds come first, since `interface` may name the bond of another network.
        let mut networks: Vec<_> = node.iter_networks().collect();
        networks.sort_by_key(|(_, network)| network.bond.is_none());
        for (name, settings) in networks {
            let attachment = devices
                .attach_network(node, name, settings)
                .map_err(|cause| DeviceConflict::in_network(name, cause))?;
            devices.additional.push(AttachedNetwork { name, settings, attachment });
        }
        devices.assign_mtus(node.settings.mtu)?;
        Ok(devices)
    }

    /// The name of the network whose addresses are on the device at `index`.
    pub(crate) fn find_network_name(&self, index: usize) -> Option<&'a str> {
        let additional = self.additional.iter().find(|network| network.attachment.top == index);
        additional.map(|network| network.name).or((self.machine.top == index).then_some("machine"))
    }

    /// The port group of the virtual adapter at `index`, which one of its networks specifies.
    pub(crate) fn find_port_group(&self, index: usize) -> Option<&'a str> {
        let mut networks =
            self.additional.iter().filter(|network| network.attachment.link == index);
        networks.find_map(|network| network.settings.port_group.as_deref())
    }

    fn find_by_name(&self, name: &str) -> Option<usize> {
        self.devices.iter().position(|device| device.name.as_deref() == Some(name))
    }

    fn attach_machine_network(&mut self, node: &Node, mac: Option<MacAddress>) -> DeviceResult<()> {
        let settings = &node.settings;
        let link = match &settings.bond {
            // By default a bond has the address of its first active port, which DHCP may not know.
            Some(bond) => self.add_bond(bond.name(), bond, mac.filter(|_| node.uses_dhcp()))?,
            None => self.add_interface(settings.interface.as_deref(), mac)?,
        };
        let top = settings.vlan.map_or(Ok(link), |id| self.add_vlan(link, id))?;
        self.machine = Attachment { link, top };
        Ok(())
    }

    fn attach_network(
        &mut self,
        node: &Node,
        name: &str,
        network: &AdditionalNetwork,
    ) -> DeviceResult<Attachment> {
        let machine_link = &self.devices[self.machine.link];
        if machine_link.name.is_none() && machine_link.mac.is_none() {
            return Err(ConflictCause::UnidentifiedMachineInterface);
        }
        let link = self.select_link(node, name, network)?;
        if network.port_group.is_some() && link == self.machine.link {
            return Err(ConflictCause::PortGroupOnMachineInterface);
        }
        let existing = match network.vlan {
            Some(id) => self.find_vlan(link, id),
            None => Some(link),
        };
        if let Some(index) = existing
            && let Some(other_network) = self.find_network_name(index)
        {
            let device = self.devices[index].format_name();
            return Err(ConflictCause::DeviceInUse { device, network: other_network.to_owned() });
        }
        let top = network.vlan.map_or(Ok(link), |id| self.add_vlan(link, id))?;
        Ok(Attachment { link, top })
    }

    /// The interface or bond that `network` specifies. It is added unless the node has it already.
    fn select_link(
        &mut self,
        node: &Node,
        name: &str,
        network: &AdditionalNetwork,
    ) -> DeviceResult<usize> {
        match (&network.bond, &network.interface, network.mac) {
            (Some(bond), None, None) if network.port_group.is_none() => {
                self.select_bond(node, bond)
            }
            (Some(_), ..) => Err(ConflictCause::BondWithInterfaceKeys),
            (None, Some(interface), _) => self.select_named_link(interface),
            (None, None, Some(mac)) if node.mac == Some(mac) => Ok(self.machine.link),
            (None, None, Some(mac)) => self.select_interface_by_mac(mac),
            (None, None, None) if network.port_group.is_some() => {
                self.add_interface(None, Some(derive_vmware_mac(node, name)))
            }
            (None, None, None) if network.vlan.is_some() => Ok(self.machine.link),
            (None, None, None) => Err(ConflictCause::NoDevice),
        }
    }

    fn select_named_link(&mut self, name: &str) -> DeviceResult<usize> {
        let Some(index) = self.find_by_name(name) else {
            if name.starts_with("bond") || name.contains('.') {
                return Err(ConflictCause::UndefinedDevice(name.to_owned()));
            }
            return self.add_interface(Some(name), None);
        };
        match &self.devices[index].kind {
            DeviceKind::Ethernet { bond: Some(bond) } => {
                Err(ConflictCause::BondPort { interface: name.to_owned(), bond: bond.clone() })
            }
            DeviceKind::Vlan { .. } => Err(ConflictCause::UndefinedDevice(name.to_owned())),
            DeviceKind::Ethernet { bond: None } | DeviceKind::Bond { .. } => Ok(index),
        }
    }

    fn select_interface_by_mac(&mut self, mac: MacAddress) -> DeviceResult<usize> {
        match self.additional.iter().find(|network| network.settings.mac == Some(mac)) {
            Some(network) => Ok(network.attachment.link),
            None => self.add_interface(None, Some(mac)),
        }
    }

    /// Networks that repeat one definition of a bond share it.
    fn select_bond(&mut self, node: &Node, bond: &Bond) -> DeviceResult<usize> {
        let is_same_bond = |device: &NetworkDevice| {
            matches!(&device.kind, DeviceKind::Bond { interfaces, options }
                if has_same_items(interfaces, &bond.interfaces)
                    && has_same_items(options, &split_bond_options(bond))
                    && (bond.name.is_none() || bond.name == device.name))
        };
        match (self.devices.iter().position(is_same_bond), &bond.name) {
            (Some(index), _) => Ok(index),
            (None, Some(name)) => self.add_bond(name, bond, None),
            (None, None) => self.add_bond(&self.select_unused_bond_name(node), bond, None),
        }
    }

    fn select_unused_bond_name(&self, node: &Node) -> String {
        let bonds = node.iter_networks().filter_map(|(_, network)| network.bond.as_ref());
        let explicit_names: Vec<_> = bonds.filter_map(|bond| bond.name.as_ref()).collect();
        let is_unused =
            |name: &String| self.find_by_name(name).is_none() && !explicit_names.contains(&name);
        (1..u32::MAX).map(|number| format!("bond{number}")).find(is_unused).unwrap_or_default()
    }

    fn find_vlan(&self, link: usize, vlan_id: u16) -> Option<usize> {
        self.devices.iter().position(|device| {
            matches!(&device.kind, DeviceKind::Vlan { id, parent }
                if *id == vlan_id && self.devices[link].name.as_ref() == Some(parent))
        })
    }

    fn add_interface(
        &mut self,
        name: Option<&str>,
        mac: Option<MacAddress>,
    ) -> DeviceResult<usize> {
        self.add_device(name, mac.filter(|_| name.is_none()), DeviceKind::Ethernet { bond: None })
    }

    fn add_bond(
        &mut self,
        name: &str,
        bond: &Bond,
        mac: Option<MacAddress>,
    ) -> DeviceResult<usize> {
        if bond.interfaces.is_empty() {
            return Err(ConflictCause::EmptyBond);
        }
        for interface in &bond.interfaces {
            let kind = DeviceKind::Ethernet { bond: Some(name.to_owned()) };
            self.add_device(Some(interface), None, kind)?;
        }
        let kind = DeviceKind::Bond {
            interfaces: bond.interfaces.clone(),
            options: split_bond_options(bond),
        };
        self.add_device(Some(name), mac, kind)
    }

    fn add_vlan(&mut self, link: usize, id: u16) -> DeviceResult<usize> {
        let parent = self.devices[link].name.clone().ok_or(ConflictCause::UnnamedVlanParent(id))?;
        let mut name = format!("{parent}.{id}");
        if name.len() > MAX_INTERFACE_NAME_LENGTH {
            name = format!("vlan{id}");
            if self.find_by_name(&name).is_some() {
                name = format!("vlan{id}-{link}");
            }
        }
        self.add_device(Some(&name), None, DeviceKind::Vlan { id, parent })
    }

    fn add_device(
        &mut self,
        name: Option<&str>,
        mac: Option<MacAddress>,
        kind: DeviceKind,
    ) -> DeviceResult<usize> {
        if let Some(name) = name.filter(|name| self.find_by_name(name).is_some()) {
            return Err(ConflictCause::DuplicateName(name.to_owned()));
        }
        self.devices.push(NetworkDevice { name: name.map(str::to_owned), mac, mtu: None, kind });
        Ok(self.devices.len() - 1)
    }

    /// A link with an untagged network has that network's MTU. Any other link gets the largest MTU
    /// of its VLANs.
    fn assign_mtus(&mut self, machine_mtu: Option<u16>) -> Result<(), DeviceConflict> {
        self.devices[self.machine.link].mtu = machine_mtu;
        self.devices[self.machine.top].mtu = machine_mtu;
        // Untagged networks come first, since a VLAN's default is the MTU of its link.
        let (untagged, tagged): (Vec<_>, Vec<_>) =
            self.additional.iter().partition(|network| network.settings.vlan.is_none());
        for network in untagged.into_iter().chain(tagged) {
            let Attachment { link, top } = network.attachment;
            self.devices[top].mtu = network.settings.mtu.or(self.devices[link].mtu);
        }
        let additional = self.additional.iter().map(|network| network.attachment);
        let attachments: Vec<_> = additional.chain([self.machine]).collect();
        for &attachment in &attachments {
            self.raise_link_mtu(attachment)?;
        }
        for Attachment { link, top } in attachments {
            let link_mtu = self.devices[link].mtu;
            // Without an MTU of its own, a VLAN would inherit the raised one.
            if link_mtu.is_some() {
                self.devices[top].mtu.get_or_insert(DEFAULT_MTU);
            }
            let link_name = self.devices[link].name.clone();
            for port in &mut self.devices {
                if port.is_member_of(link_name.as_deref()) {
                    port.mtu = link_mtu;
                }
            }
        }
        Ok(())
    }

    fn raise_link_mtu(&mut self, attachment: Attachment) -> Result<(), DeviceConflict> {
        let Attachment { link, top } = attachment;
        let [link_mtu, vlan_mtu] = [link, top].map(|index| self.devices[index].get_effective_mtu());
        if vlan_mtu <= link_mtu {
            return Ok(());
        }
        let Some(link_network) = self.find_network_name(link) else {
            self.devices[link].mtu = Some(vlan_mtu);
            return Ok(());
        };
        let vlan_network = self.find_network_name(top).filter(|_| top != self.machine.top);
        let cause = ConflictCause::MtuAboveParent {
            vlan: self.devices[top].format_name(),
            vlan_mtu,
            parent_network: link_network.to_owned(),
            parent_mtu: link_mtu,
        };
        Err(DeviceConflict::in_network(vlan_network.unwrap_or(link_network), cause))
    }
}

impl NetworkDevice {
    /// The device's name, else its MAC address in the notation of kernel arguments, else an empty
    /// string, which there matches any device.
    pub(crate) fn format_name(&self) -> String {
        let format_mac = || self.mac.map(|mac| mac.format_with_separator("-"));
        self.name.clone().or_else(format_mac).unwrap_or_default()
    }

    pub(crate) fn is_member_of(&self, bond_name: Option<&str>) -> bool {
        matches!(&self.kind, DeviceKind::Ethernet { bond: Some(bond) } if Some(bond.as_str()) == bond_name)
    }

    pub(crate) fn get_effective_mtu(&self) -> u16 {
        self.mtu.unwrap_or(DEFAULT_MTU)
    }
}

fn split_bond_options(bond: &Bond) -> Vec<String> {
    bond.options.as_deref().unwrap_or(DEFAULT_BOND_OPTIONS).split(',').map(str::to_owned).collect()
}

fn has_same_items(left: &[String], right: &[String]) -> bool {
    BTreeSet::from_iter(left) == BTreeSet::from_iter(right)
}

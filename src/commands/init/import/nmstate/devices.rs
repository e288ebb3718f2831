//! The Ethernet interfaces, bonds and VLANs of a host.

use serde_json::{Map, Value, json};

use crate::base::yaml::Field;
use crate::commands::init::import::draft::{ClusterDraft, to_mapping};
use crate::commands::init::import::tracker::FieldTracker;
use crate::model::cluster::schema::format::normalize_text;

const INTERFACE_NAME_STEP: &str = "check the names under `interface` and `bond.interfaces` with `ip link` on RHCOS: \
     unlike the agent-based installer, oc-upi doesn't treat them as aliases of MAC addresses";

pub(super) struct Interface<'a> {
    pub(super) name: &'a str,
    pub(super) field: Field<'a>,
}

impl<'a> Interface<'a> {
    fn type_name(&self) -> &'a str {
        self.field.get_child("type").as_str().unwrap_or("ethernet")
    }

    /// The name of the interface below a VLAN.
    fn find_parent_name(&self) -> Option<&'a str> {
        self.field.get_field("vlan.base-iface").as_str().filter(|_| self.type_name() == "vlan")
    }

    /// A bond's members, under any of the keys that NMState has had for them.
    fn find_ports(&self) -> Option<Field<'a>> {
        let aggregation = self.field.get_child("link-aggregation");
        ["port", "ports", "slaves"]
            .map(|key| aggregation.get_child(key))
            .into_iter()
            .find(Field::is_set)
    }
}

pub(super) struct HostDevices<'a> {
    host: Field<'a>,
    /// The interfaces of `networkConfig` that are up.
    pub(super) interfaces: Vec<Interface<'a>>,
}

impl<'a> HostDevices<'a> {
    pub(super) fn new(host: &Field<'a>, tracker: &mut FieldTracker) -> Self {
        let mut interfaces = Vec::new();
        for field in host.get_field("networkConfig.interfaces").iter_items() {
            let name = field.get_child("name");
            if field.get_child("state").as_str().is_some_and(|state| state != "up") {
                tracker.mark_omitted(&field, "the interface is not up");
            } else if tracker.parse_text(&name, "interface").is_some() {
                interfaces.push(Interface { name: name.as_text(), field });
            }
        }
        for field in [host.get_child("interfaces"), host.get_child("bootMACAddress")] {
            tracker.mark_omitted(
                &field,
                "a node's `mac` is that of its first machine network interface",
            );
        }
        Self { host: host.clone(), interfaces }
    }

    fn find_interface(&self, name: &str) -> Option<&Interface<'a>> {
        self.interfaces.iter().find(|interface| interface.name == name)
    }

    /// The name of the Ethernet interface below `interface`; for a bond, of its first member.
    fn find_physical_name(&self, interface: &Interface<'a>) -> &'a str {
        let name = interface.find_parent_name().unwrap_or(interface.name);
        let ports = self.find_interface(name).and_then(Interface::find_ports);
        ports.and_then(|ports| ports.iter_items().next()?.as_str()).unwrap_or(name)
    }

    /// Every field of the host with a MAC address, and the field with its interface's name.
    fn list_mac_fields(&self) -> Vec<(Field<'a>, Option<Field<'a>>)> {
        let listed = self.host.get_child("interfaces").iter_items();
        let listed =
            listed.map(|entry| (entry.get_child("macAddress"), Some(entry.get_child("name"))));
        let configured = self.interfaces.iter().map(|Interface { field, .. }| {
            (field.get_child("mac-address"), Some(field.get_child("name")))
        });
        let fields = [(self.host.get_child("bootMACAddress"), None)]
            .into_iter()
            .chain(listed)
            .chain(configured);
        fields.filter(|(mac, _)| mac.is_set()).collect()
    }

    fn find_mac(&self, interface_name: &str) -> Option<String> {
        let mut fields = self.list_mac_fields().into_iter();
        let (mac, _) = fields
            .find(|(_, name)| name.as_ref().is_some_and(|name| name.as_text() == interface_name))?;
        parse_mac(&mac)
    }

    fn mark_mac_imported(&self, address: &str, tracker: &mut FieldTracker) {
        for (mac, name) in self.list_mac_fields() {
            if parse_mac(&mac).as_deref() == Some(address) {
                tracker.mark_imported(&mac);
                name.iter().for_each(|name| tracker.mark_imported(name));
            }
        }
    }

    /// The MAC address of the machine network's interface, or else the host's first.
    pub(super) fn import_boot_mac(
        &self,
        primary: Option<&Interface<'a>>,
        tracker: &mut FieldTracker,
    ) -> Option<String> {
        let address =
            primary.and_then(|interface| self.find_mac(self.find_physical_name(interface)));
        let address =
            address.or_else(|| tracker.parse_text(&self.list_mac_fields().first()?.0, "mac"))?;
        self.mark_mac_imported(&address, tracker);
        Some(address)
    }

    /// The fields `mac`, `interface` or `bond`, `vlan` and `mtu`. `None` for an unsupported type.
    pub(super) fn import_device(
        &self,
        interface: &Interface<'a>,
        draft: &mut ClusterDraft,
    ) -> Option<Map<String, Value>> {
        let base_name = interface.find_parent_name().unwrap_or(interface.name);
        let base = self.find_interface(base_name);
        let mut device = match base.map_or("ethernet", Interface::type_name) {
            "ethernet" => self.import_ethernet(base_name, draft),
            "bond" => base.and_then(|bond| import_bond(bond, &mut draft.tracker)),
            _ => None,
        }
        .or_else(|| {
            let reason = "only Ethernet interfaces, bonds, and VLANs on them are supported";
            draft.tracker.mark_omitted(&interface.field, reason);
            None
        })?;
        if !device.contains_key("mac") && self.host.get_child("interfaces").is_set() {
            draft.add_step(INTERFACE_NAME_STEP);
        }
        let tracker = &mut draft.tracker;
        if interface.find_parent_name().is_some() {
            let id = tracker.import_integer(&interface.field.get_field("vlan.id"), 1..=4094)?;
            tracker.mark_imported(&interface.field.get_field("vlan.base-iface"));
            device.insert("vlan".to_owned(), id.into());
        }
        let ports = base.and_then(Interface::find_ports);
        let ports = ports
            .iter()
            .flat_map(Field::iter_items)
            .filter_map(|port| self.find_interface(port.as_text()));
        let stack: Vec<_> = [interface].into_iter().chain(base).chain(ports).collect();
        stack.iter().for_each(|layer| mark_link_imported(layer, tracker));
        device.extend(import_mtu(&stack, tracker).map(|mtu| ("mtu".to_owned(), mtu.into())));
        Some(device)
    }

    /// The agent-based installer finds an interface by its MAC address, whatever name the file gives
    /// it, so the name is used only if a VLAN needs it.
    fn import_ethernet(&self, name: &str, draft: &mut ClusterDraft) -> Option<Map<String, Value>> {
        let has_vlan = self.interfaces.iter().any(|other| other.find_parent_name() == Some(name));
        match self.find_mac(name).filter(|_| !has_vlan) {
            Some(address) => {
                self.mark_mac_imported(&address, &mut draft.tracker);
                Some(to_mapping(json!({"mac": address})))
            }
            None => Some(to_mapping(json!({"interface": normalize_text("interface", name).ok()?}))),
        }
    }
}

fn parse_mac(field: &Field) -> Option<String> {
    normalize_text("mac", &field.get_raw_text()?).ok()
}

fn mark_link_imported(interface: &Interface, tracker: &mut FieldTracker) {
    for key in ["name", "type", "state"] {
        tracker.mark_imported(&interface.field.get_child(key));
    }
    for family in ["ipv4", "ipv6"].map(|key| interface.field.get_child(key)) {
        if family.value["enabled"] == false && !family.get_child("address").is_set() {
            tracker.mark_imported(&family);
        }
    }
}

/// The MTU of the topmost interface of `stack` that has one. It applies to all of them.
fn import_mtu(stack: &[&Interface], tracker: &mut FieldTracker) -> Option<u32> {
    let mut fields = stack.iter().map(|layer| layer.field.get_child("mtu")).filter(Field::is_set);
    let topmost = fields.next()?;
    for field in fields {
        if field.value == topmost.value {
            tracker.mark_imported(&field);
        } else {
            tracker.mark_omitted(&field, "a lower interface gets the `mtu` of the one above it");
        }
    }
    tracker.import_integer(&topmost, 576..=u16::MAX.into())
}

fn import_bond(bond: &Interface, tracker: &mut FieldTracker) -> Option<Map<String, Value>> {
    let ports = bond.find_ports()?.iter_items();
    let members: Vec<_> =
        ports.filter_map(|port| tracker.import_text(&port, "interface")).collect();
    let aggregation = bond.field.get_child("link-aggregation");
    let entries = [("mode", aggregation.get_child("mode"))].into_iter();
    let mut options = Vec::new();
    for (key, field) in entries.chain(aggregation.get_child("options").iter_entries()) {
        // The bonding driver takes numbers where NMState takes booleans.
        let value = field.value.as_bool().map(|flag| u8::from(flag).to_string());
        let Some(value) = value.or_else(|| field.get_raw_text()) else { continue };
        match normalize_text("bond-options", &format!("{key}={value}")) {
            Ok(option) => {
                tracker.mark_imported(&field);
                options.push(option);
            }
            Err(expected) => tracker.mark_omitted(&field, expected),
        }
    }
    let options = (!options.is_empty()).then(|| options.join(","));
    Some(to_mapping(
        json!({"bond": {"name": bond.name, "interfaces": members, "options": options}}),
    ))
}

//! Converts a host's NMState `networkConfig` and its MAC addresses to node fields.

mod devices;

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Map, Value, json};

use self::devices::{HostDevices, Interface};
use super::draft::{ClusterDraft, to_mapping};
use crate::base::yaml::{Field, as_list, as_text};

/// The ID of Linux's main routing table.
const MAIN_TABLE_ID: i64 = 254;

/// A static address with the length of its subnet's prefix.
struct Address<'a> {
    cidr: IpNet,
    field: Field<'a>,
}

/// The node fields for the machine network, and `networks` for each other interface with an address.
pub(super) fn import_host_network(host: &Field, draft: &mut ClusterDraft) -> Map<String, Value> {
    let config = host.get_child("networkConfig");
    let devices = HostDevices::new(host, &mut draft.tracker);
    let routes: Vec<_> = config.get_field("routes.config").iter_items().collect();
    let configured: Vec<_> = devices.interfaces.iter().filter(|next| has_ip_config(next)).collect();
    let Some(primary) = select_primary_interface(&configured, &routes, draft) else {
        import_dns_servers(&config, draft);
        return to_mapping(json!({"mac": devices.import_boot_mac(None, &mut draft.tracker)}));
    };
    let addresses = import_machine_addresses(primary, draft);
    let mut node = to_mapping(json!({
        "ip": to_scalar_or_list(addresses),
        "mac": devices.import_boot_mac(Some(primary), &mut draft.tracker),
    }));
    let mut device = devices.import_device(primary, draft).unwrap_or_default();
    device.shift_remove("mac");
    node.extend(device);
    for route in routes.iter().filter(|route| is_default_route(route)) {
        import_default_route(route, primary, draft);
    }
    import_dns_servers(&config, draft);
    let mut networks = Map::new();
    for interface in configured.into_iter().filter(|interface| interface.name != primary.name) {
        let name = generate_network_name(interface.name);
        if !networks.contains_key(&name)
            && let Some(mut network) = devices.import_device(interface, draft)
        {
            remove_machine_device(&mut network, &node);
            network.extend(import_additional_network(interface, &routes, draft));
            networks.insert(name, network.into());
        }
    }
    for route in routes.iter().filter(|route| !is_default_route(route)) {
        draft.tracker.mark_omitted(route, "only `networks` have static routes, in the main table");
    }
    if !networks.is_empty() {
        node.insert("networks".to_owned(), networks.into());
    }
    node
}

fn to_scalar_or_list(mut items: Vec<String>) -> Value {
    if items.len() > 1 { items.into() } else { items.pop().into() }
}

fn iter_enabled_families<'a>(interface: &Interface<'a>) -> impl Iterator<Item = Field<'a>> {
    let families = ["ipv4", "ipv6"].map(|key| interface.field.get_child(key));
    families.into_iter().filter(|family| family.is_set() && family.value["enabled"] != false)
}

fn is_dynamic(family: &Field) -> bool {
    family.get_child("dhcp").is_true() || family.get_child("autoconf").is_true()
}

/// The first valid static address of each family.
fn list_addresses<'a>(interface: &Interface<'a>) -> Vec<Address<'a>> {
    let parse_address = |field: Field<'a>| {
        let address = field.get_child("ip").as_text();
        let cidr = match field.get_child("prefix-length").get_raw_text() {
            Some(length) => format!("{address}/{length}").parse(),
            None => address.parse(),
        };
        Some(Address { cidr: cidr.ok()?, field })
    };
    iter_enabled_families(interface)
        .filter_map(|family| family.get_child("address").iter_items().find_map(parse_address))
        .collect()
}

fn has_ip_config(interface: &Interface) -> bool {
    !list_addresses(interface).is_empty()
        || iter_enabled_families(interface).any(|next| is_dynamic(&next))
}

fn is_default_route(route: &Field) -> bool {
    route.get_child("destination").as_text().parse().is_ok_and(|cidr: IpNet| cidr.prefix_len() == 0)
}

/// Whether `route` is present, in the main table, and leaves through `interface`.
fn is_main_route_of(route: &Field, interface: &Interface) -> bool {
    route.get_child("next-hop-interface").as_text() == interface.name
        && route.get_child("table-id").as_i64().is_none_or(|id| [0, MAIN_TABLE_ID].contains(&id))
        && route.value["state"] != "absent"
}

/// The interface in the machine network, or else with the default route, or else with DHCP.
fn select_primary_interface<'a, 'b>(
    interfaces: &[&'b Interface<'a>],
    routes: &[Field],
    draft: &ClusterDraft,
) -> Option<&'b Interface<'a>> {
    interfaces.iter().copied().min_by_key(|interface| {
        let addresses = list_addresses(interface);
        let is_in_machine_network = addresses
            .iter()
            .any(|address| draft.find_machine_network(address.cidr.addr()).is_some());
        let has_default_route = routes
            .iter()
            .any(|route| is_default_route(route) && is_main_route_of(route, interface));
        (!is_in_machine_network, !has_default_route, !addresses.is_empty())
    })
}

/// Marks the switches of each family as imported, except for DHCP beside a static address.
fn import_address_mode(interface: &Interface, is_static: bool, draft: &mut ClusterDraft) {
    for family in iter_enabled_families(interface) {
        draft.tracker.mark_imported(&family.get_child("enabled"));
        let reason = "an interface has one valid static address for each family";
        draft.tracker.mark_omitted(&family.get_child("address"), reason);
        for field in ["dhcp", "autoconf"].map(|key| family.get_child(key)) {
            if field.is_true() && is_static {
                draft.tracker.mark_omitted(&field, "an interface is either static or uses DHCP");
            } else {
                draft.tracker.mark_imported(&field);
            }
        }
    }
}

fn import_machine_addresses(interface: &Interface, draft: &mut ClusterDraft) -> Vec<String> {
    let addresses = list_addresses(interface);
    import_address_mode(interface, !addresses.is_empty(), draft);
    for Address { cidr, field } in &addresses {
        draft.tracker.mark_imported(&field.get_child("ip"));
        let prefix_length = field.get_child("prefix-length");
        match draft.find_machine_network(cidr.addr()) {
            Some(network) if network != cidr.trunc() => draft.tracker.mark_omitted(
                &prefix_length,
                format!("the node gets that of {network} in `network.machine`"),
            ),
            _ => {
                draft.add_network_item("machine", cidr.trunc().to_string());
                draft.tracker.mark_imported(&prefix_length);
            }
        }
    }
    addresses.iter().map(|address| address.cidr.addr().to_string()).collect()
}

fn mark_route_imported(route: &Field, draft: &mut ClusterDraft) {
    for key in ["destination", "next-hop-address", "next-hop-interface", "table-id"] {
        draft.tracker.mark_imported(&route.get_child(key));
    }
}

fn import_default_route(route: &Field, primary: &Interface, draft: &mut ClusterDraft) {
    let gateway = route.get_child("next-hop-address").as_text().parse::<IpAddr>().ok();
    let Some(gateway) = gateway.filter(|_| is_main_route_of(route, primary)) else {
        let reason = "only the machine network has a default route, in the main table";
        return draft.tracker.mark_omitted(route, reason);
    };
    let subnet = draft.find_machine_network(gateway);
    let known_gateways = as_list(draft.get_value("network.gateway")).iter();
    let mut known_gateways =
        known_gateways.filter_map(|known| as_text(known).parse::<IpAddr>().ok());
    let is_conflict = |known: IpAddr| {
        known != gateway
            && known.is_ipv4() == gateway.is_ipv4()
            && draft.find_machine_network(known) == subnet
    };
    if known_gateways.any(is_conflict) {
        return draft
            .tracker
            .mark_omitted(route, "`network.gateway` has another one for this subnet");
    }
    draft.add_network_item("gateway", gateway.to_string());
    mark_route_imported(route, draft);
}

fn import_dns_servers(config: &Field, draft: &mut ClusterDraft) {
    let field = config.get_field("dns-resolver.config.server");
    let items: Vec<_> = field.iter_items().collect();
    let servers: Vec<_> =
        items.iter().filter_map(|item| draft.tracker.parse_text(item, "ip")).collect();
    if !servers.is_empty() && servers.len() == items.len() {
        draft.import_value("network.dns", servers, &field);
    }
}

fn import_additional_network(
    interface: &Interface,
    routes: &[Field],
    draft: &mut ClusterDraft,
) -> Map<String, Value> {
    let addresses = list_addresses(interface);
    import_address_mode(interface, !addresses.is_empty(), draft);
    addresses.iter().for_each(|address| draft.tracker.mark_imported(&address.field));
    let own_routes = routes
        .iter()
        .filter(|route| is_main_route_of(route, interface) && !is_default_route(route));
    let routes: Vec<_> = own_routes.filter_map(|route| import_static_route(route, draft)).collect();
    let cidrs = || addresses.iter().map(|address| address.cidr);
    to_mapping(json!({
        "subnet": to_scalar_or_list(cidrs().map(|cidr| cidr.trunc().to_string()).collect()),
        "ip": to_scalar_or_list(cidrs().map(|cidr| cidr.addr().to_string()).collect()),
        "dhcp": addresses.is_empty().then_some(true),
        "routes": (!routes.is_empty()).then_some(routes),
    }))
}

fn import_static_route(route: &Field, draft: &mut ClusterDraft) -> Option<Value> {
    let destination = draft.tracker.parse_text(&route.get_child("destination"), "cidr")?;
    let gateway = match route.get_child("next-hop-address").as_str() {
        Some(text) => {
            Some(text.parse::<IpAddr>().ok()?).filter(|address| !address.is_unspecified())
        }
        None => None,
    };
    mark_route_imported(route, draft);
    let metric = draft.tracker.import_integer(&route.get_child("metric"), 0..=u32::MAX);
    Some(json!({"destination": destination, "gateway": gateway, "metric": metric}))
}

/// A VLAN without an interface or bond of its own is on that of the machine network.
fn remove_machine_device(network: &mut Map<String, Value>, node: &Map<String, Value>) {
    if network.contains_key("vlan") {
        network.retain(|key, value| {
            !matches!(key.as_str(), "interface" | "bond") || node.get(key) != Some(value)
        });
    }
}

/// A network's name is a DNS label.
fn generate_network_name(interface_name: &str) -> String {
    let name = interface_name.replace(|next: char| !next.is_ascii_alphanumeric(), "-");
    name.trim_matches('-').to_lowercase()
}

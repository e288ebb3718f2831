//! Bond options. NetworkManager ignores an invalid option, and rejects the entire connection
//! profile if options contradict each other.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::hardware::describe_owner;
use super::node_fields::NodeField;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::format::find_closest_match;
use crate::model::cluster::{Cluster, Node};

rules! {
    BOND_OPTION = "bond-option": "A bond option is unknown, has an invalid value, or contradicts another option. NetworkManager then ignores the option or does not activate the bond.";
}

enum OptionType {
    /// One of these names, or its index.
    Enum(&'static [&'static str]),
    /// An inclusive range.
    Integer(u32, u32),
    Ipv4Address,
    Ipv6Address,
    /// An interface name or a MAC address.
    Unchecked,
}

const MAX_INT: u32 = i32::MAX.unsigned_abs();
const MODES: [&str; 7] = [
    "balance-rr",
    "active-backup",
    "balance-xor",
    "broadcast",
    "802.3ad",
    "balance-tlb",
    "balance-alb",
];
const HASH_POLICIES: [&str; 6] =
    ["layer2", "layer3+4", "layer2+3", "encap2+3", "encap3+4", "vlan+srcmac"];
const ARP_VALIDATIONS: [&str; 7] =
    ["none", "active", "backup", "all", "filter", "filter_active", "filter_backup"];

/// Source: NetworkManager/NetworkManager 3f17e8ad6a, `src/libnm-core-impl/nm-setting-bond.c`. The
/// enum values equal those of torvalds/linux 03a58514d4, `drivers/net/bonding/bond_options.c`.
const OPTIONS: [(&str, OptionType); 32] = {
    use OptionType::{Enum, Integer, Ipv4Address, Ipv6Address, Unchecked};
    [
        ("active_slave", Unchecked),
        ("ad_actor_sys_prio", Integer(1, 65535)),
        ("ad_actor_system", Unchecked),
        ("ad_select", Enum(&["stable", "bandwidth", "count"])),
        ("ad_user_port_key", Integer(0, 1023)),
        ("all_slaves_active", Integer(0, 1)),
        ("arp_all_targets", Enum(&["any", "all"])),
        ("arp_interval", Integer(0, MAX_INT)),
        ("arp_ip_target", Ipv4Address),
        ("arp_missed_max", Integer(0, 255)),
        ("arp_validate", Enum(&ARP_VALIDATIONS)),
        ("balance-slb", Integer(0, 1)),
        ("downdelay", Integer(0, MAX_INT)),
        ("fail_over_mac", Enum(&["none", "active", "follow"])),
        ("lacp_active", Enum(&["off", "on"])),
        ("lacp_rate", Enum(&["slow", "fast"])),
        ("lp_interval", Integer(1, MAX_INT)),
        ("miimon", Integer(0, MAX_INT)),
        ("min_links", Integer(0, MAX_INT)),
        ("mode", Enum(&MODES)),
        ("ns_ip6_target", Ipv6Address),
        ("num_grat_arp", Integer(0, 255)),
        ("num_unsol_na", Integer(0, 255)),
        ("packets_per_slave", Integer(0, 65535)),
        ("peer_notif_delay", Integer(0, MAX_INT)),
        ("primary", Unchecked),
        ("primary_reselect", Enum(&["always", "better", "failure"])),
        ("resend_igmp", Integer(0, 255)),
        ("tlb_dynamic_lb", Integer(0, 1)),
        ("updelay", Integer(0, MAX_INT)),
        ("use_carrier", Integer(0, 1)),
        ("xmit_hash_policy", Enum(&HASH_POLICIES)),
    ]
};

impl OptionType {
    /// `value` with an enum index replaced by its name, or else a description of the valid values.
    fn normalize_value<'a>(&self, value: &'a str) -> Result<&'a str, String> {
        match *self {
            Self::Enum(names) if names.contains(&value) => Ok(value),
            Self::Enum(names) => {
                let name = value.parse().ok().and_then(|index: usize| names.get(index).copied());
                name.ok_or_else(|| format!("one of: {}", names.join(", ")))
            }
            Self::Integer(min, max) if !value.parse().is_ok_and(|n| (min..=max).contains(&n)) => {
                Err(format!("an integer from {min} to {max}"))
            }
            Self::Ipv4Address if value.parse::<Ipv4Addr>().is_err() => {
                Err("an IPv4 address".into())
            }
            Self::Ipv6Address if value.parse::<Ipv6Addr>().is_err() => {
                Err("an IPv6 address".into())
            }
            _ => Ok(value),
        }
    }
}

pub(super) fn check_machine_bond(cluster: &Cluster, node: &Node, report: &mut Report) {
    if let Some(text) = node.settings.bond.as_ref().and_then(|bond| bond.options.as_ref()) {
        let field = cluster.get_node_field(node, "bond.options");
        let owner = describe_owner(cluster, node, "bond.options");
        check_bond_options(text, &NodeField { field, owner }, report);
    }
}

pub(super) fn check_bond_options(text: &str, source: &NodeField, report: &mut Report) {
    let NodeField { field, owner } = source;
    let mut options = HashMap::new();
    let mut is_every_option_valid = true;
    for (key, value) in text.split(',').filter_map(|option| option.split_once('=')) {
        let Some((_, option_type)) = OPTIONS.iter().find(|(name, _)| *name == key) else {
            let message = format!("bond option `{key}` of {owner} is unknown to NetworkManager");
            let help = match find_closest_match(key, OPTIONS.iter().map(|(name, _)| *name)) {
                Some(suggestion) => format!("did you mean `{suggestion}`?"),
                None => "remove it".to_owned(),
            };
            report.add_warning(&BOND_OPTION, field, message, help);
            is_every_option_valid = false;
            continue;
        };
        match option_type.normalize_value(value) {
            Ok(value) => drop(options.insert(key, value)),
            Err(expected) => {
                // Without `mode` the bond uses round robin, which the switch does not expect.
                let is_mode = key == "mode";
                let message =
                    format!("bond option `{key}={value}` of {owner} has an invalid value");
                let help =
                    format!("use {expected}{}", if is_mode { "; LACP is 802.3ad" } else { "" });
                report.add_finding(Severity::error_if(is_mode), &BOND_OPTION, field, message, help);
                is_every_option_valid = false;
            }
        }
    }
    if is_every_option_valid {
        for (key, requirement) in list_unmet_requirements(&options) {
            let message = format!("bond option `{key}` of {owner} requires {requirement}");
            let help =
                format!("set that, or remove `{key}`; NetworkManager rejects the bond otherwise");
            report.add_error(&BOND_OPTION, field, message, help);
        }
    }
}

/// Each option that NetworkManager's `verify` rejects in this combination, with what it requires.
fn list_unmet_requirements(options: &HashMap<&str, &str>) -> Vec<(&'static str, &'static str)> {
    let mode = options.get("mode").copied().unwrap_or(MODES[0]);
    let is_lacp = mode == "802.3ad";
    let is_adaptive = matches!(mode, "balance-tlb" | "balance-alb");
    let has_arp_monitor = is_positive(options, "arp_interval");
    let has_link_monitor = !options.contains_key("miimon") || is_positive(options, "miimon");
    let has_target = options.contains_key("arp_ip_target") || options.contains_key("ns_ip6_target");
    let has_primary_mode = is_adaptive || mode == "active-backup";
    let link_monitor = "`miimon` greater than 0";
    let requirements = [
        ("lacp_rate", "`mode=802.3ad`", options.get("lacp_rate") == Some(&"fast") && !is_lacp),
        ("lacp_active", "`mode=802.3ad`", !is_lacp),
        ("primary", "mode active-backup, balance-tlb or balance-alb", !has_primary_mode),
        (
            "arp_interval",
            "a mode other than balance-tlb and balance-alb",
            has_arp_monitor && is_adaptive,
        ),
        ("arp_interval", "`arp_ip_target`", has_arp_monitor && !has_target),
        ("arp_ip_target", "`arp_interval` greater than 0", !has_arp_monitor),
        ("updelay", link_monitor, is_positive(options, "updelay") && !has_link_monitor),
        ("downdelay", link_monitor, is_positive(options, "downdelay") && !has_link_monitor),
    ];
    requirements
        .into_iter()
        .filter(|(key, _, is_unmet)| *is_unmet && options.contains_key(key))
        .map(|(key, requirement, _)| (key, requirement))
        .collect()
}

fn is_positive(options: &HashMap<&str, &str>, key: &str) -> bool {
    options.get(key).is_some_and(|value| value.parse::<u32>().is_ok_and(|number| number > 0))
}

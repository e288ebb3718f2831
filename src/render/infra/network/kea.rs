//! Kea's DHCPv4 and DHCPv6 configs. Kea has no TFTP server, so they refer to the boot server's host.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use ipnet::IpNet;
use serde_json::{Map, Value, json};
use url::Host;

use super::additions::{Additions, AdditionsFile, additions_file};
use super::dhcp::{DhcpConfig, DhcpScope, LEASE_SECONDS};
use crate::base::file_set::{FileMode, FileSet};
use crate::base::yaml;
use crate::model::boot_paths::DhcpBootOptions;
use crate::model::cluster::Cluster;

const ADDITIONS_FILE: AdditionsFile = additions_file!("kea-subnets.yaml");

/// The user's parameters for each subnet.
type SubnetAdditions = IndexMap<IpNet, Map<String, Value>>;

pub(super) fn render_kea_files(
    cluster: &Cluster,
    dhcp: &DhcpConfig,
    additions: &mut Additions,
) -> Result<FileSet> {
    let mut files = FileSet::default();
    if dhcp.scopes.is_empty() {
        return Ok(files);
    }
    let subnet_additions = parse_additions(additions.read_text(&ADDITIONS_FILE)?, dhcp)?;
    let tftp_host = cluster.spec.boot_server.as_ref().and_then(|server| server.host());
    for (version, is_ipv6) in [(4, false), (6, true)] {
        let scopes = dhcp.scopes.iter().filter(|scope| scope.is_ipv6 == is_ipv6);
        let subnets: Vec<_> =
            scopes.zip(1..).map(|(scope, id)| build_subnet(scope, id, &subnet_additions)).collect();
        if subnets.is_empty() {
            continue;
        }
        let mut server = json!({
            "comment": format!(
                "Written by oc-upi for {}. Put additions in {}.",
                cluster.domain(),
                ADDITIONS_FILE.format_path()
            ),
            "interfaces-config": {"interfaces": ["*"]},
            "lease-database": {"type": "memfile"},
            "valid-lifetime": LEASE_SECONDS,
        });
        if !is_ipv6 {
            // Firmware, the live system and the installed system send different client IDs.
            server["match-client-id"] = json!(false);
            server["option-data"] = json!([build_option("domain-name", &cluster.domain())]);
        }
        if let Some((boot, tftp_host)) = dhcp.boot.as_ref().zip(tftp_host.as_ref()) {
            let build_classes = if is_ipv6 { build_ipv6_classes } else { build_ipv4_classes };
            server["client-classes"] = build_classes(boot, tftp_host).into();
        }
        server[format!("subnet{version}")] = subnets.into();
        let config = json!({format!("Dhcp{version}"): server});
        files.add_json(format!("infra/kea-dhcp{version}.conf"), FileMode::Public, &config);
    }
    Ok(files)
}

fn parse_additions(text: &str, dhcp: &DhcpConfig) -> Result<SubnetAdditions> {
    let path = ADDITIONS_FILE.format_path();
    let value = yaml::from_bytes(&path, text.as_bytes())?;
    let additions = serde_json::from_value::<Option<SubnetAdditions>>(value)
        .with_context(|| {
            format!("{path} must map each subnet's CIDR to a mapping of Kea parameters")
        })?
        .unwrap_or_default();
    for subnet in additions.keys() {
        ensure!(
            dhcp.scopes.iter().any(|scope| scope.subnet == *subnet),
            "{path}: Kea has no subnet {subnet}; use a CIDR from network.machine that has a node \
             with a mac, or remove the entry"
        );
    }
    Ok(additions)
}

fn build_option(name: &str, data: &str) -> Value {
    json!({"name": name, "data": data})
}

fn build_subnet(scope: &DhcpScope, id: u32, additions: &SubnetAdditions) -> Value {
    let address_options: &[(_, &[IpAddr])] = if scope.is_ipv6 {
        &[("dns-servers", &scope.dns), ("sntp-servers", &scope.ntp)]
    } else {
        &[
            ("routers", scope.gateway.as_slice()),
            ("domain-name-servers", &scope.dns),
            ("ntp-servers", &scope.ntp),
        ]
    };
    let mut options = Vec::new();
    for (name, addresses) in address_options.iter().filter(|(_, addresses)| !addresses.is_empty()) {
        let addresses: Vec<_> = addresses.iter().map(IpAddr::to_string).collect();
        options.push(build_option(name, &addresses.join(", ")));
    }
    let reservations = scope.reservations.iter().map(|reservation| {
        let mut entry = json!({"hw-address": reservation.mac, "hostname": reservation.fqdn});
        match reservation.address {
            Some(IpAddr::V4(address)) => entry["ip-address"] = json!(address),
            Some(IpAddr::V6(address)) => entry["ip-addresses"] = json!([address]),
            None => entry["comment"] = json!("No ip in the cluster file: the subnet needs pools."),
        }
        entry
    });
    let mut subnet = json!({"id": id, "subnet": scope.subnet});
    if scope.is_ipv6 {
        subnet["comment"] = json!("Without a DHCP relay, the subnet needs an interface parameter.");
    }
    subnet["option-data"] = options.into();
    subnet["reservations"] = reservations.collect();
    for (key, added) in additions.get(&scope.subnet).into_iter().flatten() {
        match (&mut subnet[key], added) {
            (Value::Array(items), Value::Array(added_items)) => {
                items.extend_from_slice(added_items)
            }
            (value, _) => *value = added.clone(),
        }
    }
    subnet
}

fn format_architecture_test(option_code: u8, architectures: &[u16]) -> String {
    let tests =
        architectures.iter().map(|code| format!("option[{option_code}].hex == 0x{code:04x}"));
    tests.collect::<Vec<_>>().join(" or ")
}

/// The first class that matches a client selects its boot file.
fn build_ipv4_classes(boot: &DhcpBootOptions, tftp_host: &Host<&str>) -> Vec<Value> {
    // The BOOTP header's file field has 127 bytes; iPXE also reads the option, which fits a URL.
    let mut classes = vec![json!({
        "name": "ipxe",
        "test": "option[77].hex == 'iPXE'",
        "option-data": [build_option("boot-file-name", &boot.ipxe_url)],
    })];
    let is_not_ipxe = "not member('ipxe')";
    if let Some(uefi) = &boot.uefi {
        let test =
            format!("{is_not_ipxe} and ({})", format_architecture_test(93, uefi.architectures));
        classes.push(json!({"name": "uefi", "test": test, "boot-file-name": uefi.program}));
    }
    if let Some(program) = boot.program {
        classes.push(json!({"name": "other", "test": is_not_ipxe, "boot-file-name": program}));
    }
    for class in &mut classes {
        match tftp_host {
            Host::Ipv4(address) => class["next-server"] = json!(address),
            Host::Domain(name) => class["server-hostname"] = json!(name),
            Host::Ipv6(_) => {}
        }
    }
    classes
}

fn build_ipv6_classes(boot: &DhcpBootOptions, tftp_host: &Host<&str>) -> Vec<Value> {
    let ipxe_test = "substring(option[15].hex, 2, 4) == 'iPXE'";
    let mut classes = vec![build_ipv6_class("ipxe", ipxe_test, &boot.ipxe_url)];
    // UEFI firmware accepts no host name in the URL.
    if let (Some(uefi), Host::Ipv6(_)) = (&boot.uefi, tftp_host) {
        let url = format!("tftp://{tftp_host}/{}", uefi.program);
        classes.push(build_ipv6_class(
            "uefi",
            &format_architecture_test(61, uefi.architectures),
            &url,
        ));
    }
    classes
}

fn build_ipv6_class(name: &str, test: &str, url: &str) -> Value {
    json!({"name": name, "test": test, "option-data": [build_option("bootfile-url", url)]})
}

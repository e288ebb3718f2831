//! The keyfiles and kernel arguments of additional networks.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::{create_cluster, run_build};
use crate::sandbox::{CommandResult, Sandbox};
use crate::support::encoding::decode_data_url;

/// The machine network on a bond's VLAN, with networks on that bond, on another and on interfaces.
const BONDED_NODE: &str = r#"
bond: {interfaces: [eno1, eno2], options: "mode=802.3ad,miimon=100"}
vlan: 20
networks:
  backup: {vlan: 50, mtu: 9000, subnet: 203.0.113.0/26, ip: 203.0.113.21}
  migration: {interface: bond1, vlan: 40}
  storage:
    bond: {interfaces: [ens4f0, ens4f1]}
    mtu: 9000
    subnet: [198.51.100.0/25, "2001:db8:30::/64"]
    ip: [198.51.100.21, "2001:db8:30::21"]
    routes:
      - {destination: 198.51.100.128/26, gateway: 198.51.100.1}
      - {destination: 198.51.100.192/26, metric: 50}
      - {destination: "2001:db8:31::/64", gateway: "fe80::1", metric: 70}
  tenant: {mac: "52:54:00:00:01:15", dhcp: false}
"#;

/// Only the routed Tang server makes the initramfs need the storage network.
const TANG_NODE: &str = r#"
encryption: {tang: [{url: "http://198.51.100.130:7500", thumbprint: k7N2mQ0xVbYtR4sLpE9cWzAoHdJfU6gTiX3nB8vM1aQ}]}
networks:
  backup: {portGroup: backup, subnet: 203.0.113.0/26, ip: 203.0.113.21}
  storage:
    portGroup: storage
    subnet: [198.51.100.0/25, "2001:db8:30::/64"]
    ip: [198.51.100.21, "2001:db8:30::21"]
    routes:
      - {destination: 198.51.100.128/25, gateway: 198.51.100.1}
      - {destination: "2001:db8:31::/64", gateway: "2001:db8:30::1"}
"#;

/// By file name.
fn list_keyfiles(config: &Value) -> BTreeMap<String, String> {
    let files = config["storage"]["files"].as_array().unwrap().iter();
    let keyfiles = files.filter_map(|file| {
        let name =
            file["path"].as_str()?.strip_prefix("/etc/NetworkManager/system-connections/")?;
        let bytes = decode_data_url(file["contents"]["source"].as_str()?);
        Some((name.to_owned(), String::from_utf8(bytes).unwrap()))
    });
    keyfiles.collect()
}

fn read_keyfiles(sandbox: &Sandbox, node: &str) -> BTreeMap<String, String> {
    list_keyfiles(&sandbox.parse_file(&format!("out/boot/nodes/{node}.ign")))
}

fn read_guestinfo_keyfiles(sandbox: &Sandbox, node: &str) -> BTreeMap<String, String> {
    let encoded = sandbox.read_file(&format!("out/infra/guestinfo/{node}.b64"));
    list_keyfiles(&serde_json::from_slice(&BASE64_STANDARD.decode(encoded).unwrap()).unwrap())
}

fn read_guestinfo_arguments(sandbox: &Sandbox, node: &str) -> String {
    let variables = sandbox.parse_file("out/infra/terraform.tfvars.json");
    let settings = &variables["nodes"][node]["guestinfo"];
    settings["guestinfo.afterburn.initrd.network-kargs"].as_str().unwrap().to_owned()
}

fn build_worker(example: &str, patch: &str) -> Sandbox {
    let sandbox = create_cluster(example, "{}", &[("app1", patch)]);
    run_build(&sandbox);
    sandbox
}

#[test]
fn each_device_gets_one_keyfile() {
    let keyfiles = read_keyfiles(&build_worker("bare-metal", BONDED_NODE), "app1");
    let sections = keyfiles.iter().map(|(name, text)| format!("==> {name}\n{text}\n"));
    insta::assert_snapshot!(sections.collect::<String>());
}

#[test]
fn node_keys_merge_with_defaults() {
    let sandbox = create_cluster(
        "bare-metal",
        "networks: {storage: {interface: ens4, vlan: 30, mtu: 9000, subnet: 198.51.100.0/24}}",
        &[
            ("cp1", "networks: {storage: {ip: 198.51.100.11}}"),
            ("cp2", "networks: {storage: {ip: 198.51.100.12, bond: {interfaces: [a, b]}}}"),
            ("cp3", "networks: {storage: {ip: 198.51.100.13, enabled: false}}"),
        ],
    );
    run_build(&sandbox);
    for (node, expected_devices) in [
        ("cp1", "enp1s0 ens4.30 ens4"),
        ("cp2", "a b bond1.30 bond1 enp1s0"),
        ("cp3", "enp1s0"),
        ("app1", "enp1s0"),
        ("bootstrap", "enp1s0"),
    ] {
        let file_names: Vec<_> = read_keyfiles(&sandbox, node).into_keys().collect();
        assert_eq!(file_names.join(" ").replace(".nmconnection", ""), expected_devices, "{node}");
    }
    assert!(read_keyfiles(&sandbox, "cp1")["ens4.nmconnection"].contains("mtu=9000\n"));
}

#[test]
fn kernel_arguments_have_only_the_networks_needed_at_boot() {
    let arguments = read_guestinfo_arguments(&build_worker("vsphere", TANG_NODE), "app1");
    assert!(arguments.contains(" ip=198.51.100.21:") && !arguments.contains("203.0.113."));
    assert!(arguments.contains(" rd.route=198.51.100.128/25:198.51.100.1:"), "{arguments}");
}

#[test]
fn unnamed_virtual_adapters_are_matched_by_their_mac_addresses() {
    let defaults = "{interface: null, networks: {storage: {portGroup: storage}}}";
    let sandbox = create_cluster("vsphere", defaults, &[]);
    run_build(&sandbox);
    let machine = &sandbox.parse_file("out/infra/terraform.tfvars.json")["nodes"]["cp1"];
    let keyfiles = read_guestinfo_keyfiles(&sandbox, "cp1");
    assert_ne!(machine["mac"], machine["adapters"][0]["mac"]);
    for (file_name, mac) in [
        ("primary.nmconnection", &machine["mac"]),
        ("network-storage.nmconnection", &machine["adapters"][0]["mac"]),
    ] {
        let mac = mac.as_str().unwrap();
        assert!(("00:50:56:00".."00:50:56:40").contains(&mac), "{mac}");
        assert!(keyfiles[file_name].contains(&format!("\nmac-address={mac}\n")), "{file_name}");
    }
}

#[test]
#[ignore = "needs nmcli"]
fn nmcli_accepts_every_keyfile_line() {
    let sandbox = build_worker("bare-metal", BONDED_NODE);
    let virtual_keyfiles = read_guestinfo_keyfiles(&build_worker("vsphere", TANG_NODE), "app1");
    for keyfile in read_keyfiles(&sandbox, "app1").values().chain(virtual_keyfiles.values()) {
        sandbox.write_file("keyfile", keyfile);
        let mut nmcli = Command::new("nmcli");
        nmcli.args(["--offline", "connection", "modify", "connection.autoconnect", "yes"]);
        nmcli.stdin(File::open(sandbox.get_path("keyfile")).unwrap());
        let output = CommandResult::from_command(&mut nmcli).assert_success().stdout.to_lowercase();
        // nmcli drops what it doesn't understand, and prints a gateway as part of the address.
        for line in keyfile.lines().map(|line| line.trim_start_matches("gateway=")) {
            assert!(output.contains(&line.to_lowercase()), "{line}\n{output}");
        }
    }
}

#[test]
#[ignore = "needs nm-initrd-generator"]
fn initrd_generator_derives_the_addresses_and_routes_of_the_keyfile() {
    let generators = ["/usr/lib/NetworkManager", "/usr/libexec"]
        .map(|directory| Path::new(directory).join("nm-initrd-generator"));
    let sandbox = build_worker("vsphere", TANG_NODE);
    let mut generator = Command::new(generators.iter().find(|path| path.exists()).unwrap());
    generator.args(["--stdout", "--"]).args(read_guestinfo_arguments(&sandbox, "app1").split(' '));
    let result = CommandResult::from_command(&mut generator);
    let output = result.assert_success().assert_output_lacks("<warn>").stdout.to_lowercase();

    let keyfile = &read_guestinfo_keyfiles(&sandbox, "app1")["network-storage.nmconnection"];
    let keys = ["mac-address=", "address1=", "route1="];
    let lines: Vec<_> =
        keyfile.lines().filter(|line| keys.iter().any(|key| line.starts_with(key))).collect();
    assert_eq!(lines.len(), 5);
    let profile =
        output.split("*** connection").find(|profile| profile.contains(lines[0])).unwrap();
    for line in lines {
        assert!(profile.contains(line), "{line}\n{profile}");
    }
}

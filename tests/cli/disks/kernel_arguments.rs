//! The kernel arguments that persist after the first boot.

use serde_json::{Value, json};

use super::{INSTALLER_CONFIG_PATH, add_worker_config, format_defaults_patch, parse_embedded_file};
use crate::boot::{build_bare_metal, build_sealed, read_node_config};
use crate::sandbox::Sandbox;
use crate::support::encoding::compute_ignition_hash;

const APP1_NETWORK: [&str; 3] = [
    "rd.neednet=1",
    "ip=192.0.2.21::192.0.2.1:255.255.255.0:app1.demo.example.com:enp1s0:none",
    "nameserver=192.0.2.2",
];
const APP1_ENTRY_PATH: &str = "out/boot/tftp/ipxe/52-54-00-c0-02-15.ipxe";
const MULTIPATH_ROOT: [&str; 3] =
    ["rd.multipath=default", "root=/dev/disk/by-label/dm-mpath-root", "rw"];
const TANG_ROOT: &str = "config: {storage: {\
    luks: [{name: root, device: /dev/disk/by-partlabel/root, clevis: {tang: TANG}}], \
    filesystems: [{device: /dev/mapper/root, format: xfs, label: root, wipeFilesystem: true}]}}";

/// The node's persistent arguments, which its script and its network boot must agree on.
#[track_caller]
fn list_persistent_arguments(sandbox: &Sandbox, node: &str) -> Vec<String> {
    let script = sandbox.read_file(&format!("out/boot/install/{node}.sh"));
    let options = script.lines().filter_map(|line| line.strip_prefix("    --append-karg "));
    let arguments: Vec<_> =
        options.map(|rest| rest.trim_matches([' ', '\\', '\'']).to_owned()).collect();
    let live_config_path = format!("out/boot/install/{node}.ign");
    let mut live_arguments = Value::Null;
    if sandbox.exists(&live_config_path) {
        live_arguments =
            parse_embedded_file(sandbox, &live_config_path, INSTALLER_CONFIG_PATH)["append-karg"]
                .take();
    }
    assert_eq!(live_arguments, json!(Some(&arguments).filter(|arguments| !arguments.is_empty())));
    arguments
}

#[test]
fn arguments_follow_the_node_settings() {
    for (settings, expected) in [
        ("", &[][..]),
        ("encryption: {tpm2: true}", &[]),
        ("encryption: {tang: TANG}", &APP1_NETWORK),
        ("encryption: {tang: TANG}, dhcp: true", &[]),
        (
            "encryption: {tang: TANG}, dhcp: true, vlan: 7",
            &["rd.neednet=1", "ip=enp1s0.7:dhcp", "vlan=enp1s0.7:enp1s0"],
        ),
        ("kernelArguments: [rd.neednet=1]", &APP1_NETWORK),
        ("kernelArguments: [nosmt, 'memmap=4G!12G']", &["nosmt", "memmap=4G!12G"]),
        ("disk: /dev/mapper/mpatha", &MULTIPATH_ROOT),
        ("multipath: true", &MULTIPATH_ROOT),
        ("multipath: true, encryption: {tpm2: true}", &["rd.multipath=default"]),
    ] {
        let sandbox = build_bare_metal(&format_defaults_patch(settings));
        assert_eq!(list_persistent_arguments(&sandbox, "app1"), expected, "{settings}");
    }
}

#[test]
fn repeated_arguments_keep_their_order() {
    let arguments = ["hugepagesz=1G", "hugepages=16", "hugepagesz=2M", "hugepages=16"];
    let patch = format_defaults_patch(&format!("kernelArguments: {}", json!(arguments)));
    assert_eq!(list_persistent_arguments(&build_bare_metal(&patch), "app1"), arguments);
}

#[test]
fn network_persists_for_the_pool_whose_machine_config_needs_it() {
    let custom_pin = "config: {storage: {luks: [{name: a, device: /dev/vdb, \
                      clevis: {custom: {pin: sss, config: '{}', needsNetwork: true}}}]}}";
    for spec in [TANG_ROOT, custom_pin, "kernelArguments: ['quiet rd.neednet=1']"] {
        let sandbox = Sandbox::from_example("bare-metal");
        add_worker_config(&sandbox, spec);
        sandbox.run_command("build --dir out").assert_success();
        assert_eq!(list_persistent_arguments(&sandbox, "app1"), APP1_NETWORK, "{spec}");
        assert!(list_persistent_arguments(&sandbox, "cp1").is_empty());
    }
}

#[test]
fn network_persists_for_a_worker_added_to_a_sealed_directory() {
    let sandbox = Sandbox::from_example("bare-metal");
    add_worker_config(&sandbox, TANG_ROOT);
    sandbox.add_installer("4.20.0");
    sandbox.run_command("build --dir out").assert_success();
    sandbox.replace_text("cluster.yaml", "app2", "app3");
    sandbox.run_command("build --dir out").assert_success();
    assert!(list_persistent_arguments(&sandbox, "app3")[1].starts_with("ip=192.0.2.22:"));
}

#[test]
fn tang_server_of_a_machine_config_is_requested_from_the_network_team() {
    // Without an installer, 4.17 gets no manifests.
    for release in ["4.20.0", "4.17.0"] {
        let sandbox = Sandbox::from_example("bare-metal");
        add_worker_config(&sandbox, TANG_ROOT);
        sandbox.patch_cluster_file(&format!("release: {release}"));
        sandbox.run_command("build --dir out");
        assert!(sandbox.read_file("out/infra/network.txt").contains("7500"), "{release}");
    }
}

#[test]
fn multipath_omits_root_if_a_machine_config_encrypts_it() {
    let sandbox = Sandbox::from_example("bare-metal");
    add_worker_config(&sandbox, TANG_ROOT);
    sandbox.patch_cluster_file(&format_defaults_patch("multipath: true, dhcp: true"));
    sandbox.run_command("build --dir out").assert_success();
    assert_eq!(list_persistent_arguments(&sandbox, "app1"), ["rd.multipath=default"]);
    assert_eq!(list_persistent_arguments(&sandbox, "cp1"), MULTIPATH_ROOT);
}

#[test]
fn vsphere_gets_the_arguments_through_ignition() {
    let patch = format_defaults_patch("encryption: {tang: TANG}, kernelArguments: [nosmt]");
    let config = read_node_config(&build_sealed("vsphere", &patch), "app1");
    assert_eq!(config["ignition"]["version"], "3.3.0");
    let expected = APP1_NETWORK.map(|argument| argument.replace("enp1s0", "ens192"));
    assert_eq!(
        config["kernelArguments"]["shouldExist"],
        json!([&expected[..], &["nosmt".into()]].concat())
    );
}

#[test]
fn network_boot_loads_the_node_live_config_and_the_shared_guard() {
    let settings = "disk: {model: SSD}, kernelArguments: [console=ttyS0, nosmt]";
    let sandbox = build_bare_metal(&format_defaults_patch(settings));
    let entry = sandbox.read_file(APP1_ENTRY_PATH);
    assert!(
        entry.contains(" ignition.config.url=http://192.0.2.2:8080/install/app1.ign "),
        "{entry}"
    );
    assert!(
        entry.contains(" console=ttyS0 ")
            && !entry.contains("nosmt")
            && !entry.contains("coreos.inst")
    );
    let live_config = sandbox.parse_file("out/boot/install/app1.ign");
    let shared_config = &live_config["ignition"]["config"]["merge"][0]["source"];
    assert_eq!(shared_config, "http://192.0.2.2:8080/live.ign?node=app1");
    assert_eq!(
        parse_embedded_file(&sandbox, "out/boot/install/app1.ign", INSTALLER_CONFIG_PATH),
        json!({
            "ignition-url": "http://192.0.2.2:8080/nodes/app1.ign",
            "ignition-hash": compute_ignition_hash(sandbox.read_file("out/boot/nodes/app1.ign")),
            "dest-device": "/dev/disk/by-id/oc-upi-install-disk",
            "append-karg": ["console=ttyS0", "nosmt"],
        })
    );
}

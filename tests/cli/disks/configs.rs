//! The mirror, LUKS volumes, partitions and mount units in a node's Ignition config.

use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};

use super::{IN_PLACE_MANIFEST_PATH, format_defaults_patch, parse_embedded_file, patch_node};
use crate::boot::{build_bare_metal, build_sealed, read_node_config};
use crate::sandbox::{CommandResult, Sandbox};
use crate::support::yaml;

const ENCRYPTED_PARTITIONS: &str = "encryption: {tpm2: true, tang: TANG, threshold: 2}, \
    disk: {minSizeGiB: 400}, partitions: [{mountPath: /var/lib/containers/, sizeGiB: 200}, \
    {mountPath: /var/lib/my-data, format: ext4, disk: /dev/vdc}]";
const ENCRYPTED_MIRROR: &str = "encryption: {tpm2: true}, mirrorDisks: /dev/vdb, \
    rootSizeGiB: 50, partitions: [{mountPath: /var}]";

fn build_worker_config(settings: &str) -> Value {
    read_node_config(&build_bare_metal(&format_defaults_patch(settings)), "app1")
}

/// The disks and units of `config`, without the part of each label that depends on the cluster ID.
fn format_storage(mut config: Value) -> String {
    config["storage"].as_object_mut().unwrap().remove("files");
    let text =
        yaml::to_string(&json!({"storage": config["storage"], "systemd": config["systemd"]}));
    let label_suffix = Regex::new(r"(containers|data|var)(-|\\x2d)[0-9a-f]{6}\b").unwrap();
    label_suffix.replace_all(&text, "$1${2}ID").into_owned()
}

#[test]
fn encryption_covers_the_root_file_system_and_each_partition() {
    insta::assert_snapshot!(format_storage(build_worker_config(ENCRYPTED_PARTITIONS)));
}

#[test]
fn mirror_covers_the_boot_and_root_file_systems_and_each_partition() {
    insta::assert_snapshot!(format_storage(build_worker_config(ENCRYPTED_MIRROR)));
}

#[test]
fn mirror_has_the_firmware_partitions_of_the_architecture() {
    for (architecture, expected) in [
        ("amd64", ["bios-2", "esp-2"]),
        ("arm64", ["reserved-2", "esp-2"]),
        ("ppc64le", ["prep-2", "reserved-2"]),
    ] {
        let patch = format_defaults_patch("mirrorDisks: [/dev/vdb]");
        let sandbox = build_bare_metal(&format!("{patch}architecture: {architecture}"));
        let partitions = &read_node_config(&sandbox, "app1")["storage"]["disks"][1]["partitions"];
        assert_eq!([&partitions[0]["label"], &partitions[1]["label"]], expected);
    }
}

#[test]
fn root_file_system_gets_what_the_partitions_leave() {
    for (settings, expected_gib) in [
        ("partitions: [{mountPath: /var, sizeGiB: 50}]", 100),
        ("partitions: [{mountPath: /var, sizeGiB: 50}], disk: {minSizeGiB: 400}", 349),
        ("partitions: [{mountPath: /var}], disk: {minSizeGiB: 400}", 100),
        ("partitions: [{mountPath: /var}], diskGiB: 121", 60),
        ("partitions: [{mountPath: /var}], disk: {minSizeGiB: 400}, rootSizeGiB: 30", 30),
    ] {
        let root = &build_worker_config(settings)["storage"]["disks"][0]["partitions"][0];
        assert_eq!(root["sizeMiB"], expected_gib * 1024 - 513, "{settings}");
    }
}

#[test]
fn node_encryption_merges_with_the_default_and_can_disable_it() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file(&format_defaults_patch("encryption: {tang: TANG}"));
    patch_node(&sandbox, 4, "encryption: {tpm2: true}");
    patch_node(&sandbox, 5, "encryption: {tang: []}");
    sandbox.run_command("build --dir out").assert_success();
    let clevis = &read_node_config(&sandbox, "app1")["storage"]["luks"][0]["clevis"];
    assert_eq!(
        (&clevis["tpm2"], &clevis["tang"][0]["url"]),
        (&json!(true), &json!("http://192.0.2.5:7500"))
    );
    assert_eq!(read_node_config(&sandbox, "app2")["storage"].get("luks"), None);
}

#[test]
fn single_node_gets_its_settings_through_a_machine_config() {
    let settings = "encryption: {tang: TANG}, multipath: true, partitions: [{mountPath: /var}], \
                    files: [{path: /etc/motd, contents: text}]";
    let sandbox = build_sealed("single-node", &format_defaults_patch(settings));
    let live_storage = &read_node_config(&sandbox, "node")["storage"];
    assert_eq!((live_storage.get("disks"), live_storage.get("luks")), (None, None));
    let spec =
        &parse_embedded_file(&sandbox, "out/boot/nodes/node.ign", IN_PLACE_MANIFEST_PATH)["spec"];
    let storage = &spec["config"]["storage"];
    assert_eq!(storage["luks"][1].get("clevis"), None);
    assert_eq!(storage["files"][2]["path"], "/etc/motd");
    assert_eq!(spec["kernelArguments"][2], "nameserver=192.0.2.2");
    assert_eq!(
        sandbox.parse_file("out/rendered/install-config.yaml")["bootstrapInPlace"]["installationDisk"],
        "--append-karg rd.multipath=default /dev/disk/by-id/oc-upi-install-disk"
    );
}

#[test]
fn worker_with_storage_settings_is_an_inventory_change() {
    let sandbox = build_sealed("bare-metal", "{}");
    let manifests = sandbox.read_tree("out/rendered");
    patch_node(
        &sandbox,
        5,
        "{name: app3, disk: {model: SSD}, encryption: {tang: TANG}, files: [{path: /etc/a, contents: a}]}",
    );
    sandbox.run_command("build --dir out").assert_success();
    assert_eq!(sandbox.read_tree("out/rendered"), manifests);
    assert_eq!(read_node_config(&sandbox, "app3")["storage"]["luks"][0]["name"], "root");
}

#[test]
#[ignore = "needs ignition-validate"]
fn ignition_validate_accepts_every_storage_setting() {
    let arguments_and_files = "kernelArguments: [quiet], files: [{path: /etc/a, contents: a}]";
    let on_vsphere = "encryption: {tang: TANG}, diskGiB: 200, partitions: [{mountPath: /var}]";
    for (example, settings) in [
        ("bare-metal", ENCRYPTED_PARTITIONS),
        ("bare-metal", ENCRYPTED_MIRROR),
        ("bare-metal", "disk: {rotational: false}, mirrorDisks: [/dev/vdb, /dev/vdc]"),
        ("single-node", ENCRYPTED_MIRROR),
        ("vsphere", on_vsphere),
    ] {
        let patch = format_defaults_patch(&format!("{settings}, {arguments_and_files}"));
        let sandbox = build_sealed(example, &patch);
        if example == "single-node" {
            let manifest =
                parse_embedded_file(&sandbox, "out/boot/nodes/node.ign", IN_PLACE_MANIFEST_PATH);
            sandbox.write_file("out/boot/installed.ign", manifest["spec"]["config"].to_string());
        }
        let paths = sandbox.read_tree("out/boot").into_keys().filter(|path| path.ends_with(".ign"));
        for path in paths {
            let mut validate = Command::new("ignition-validate");
            validate.arg(sandbox.get_path("out/boot").join(&path));
            let result = CommandResult::from_command(&mut validate).assert_success();
            assert_eq!(result.combined_output(), "", "{path} of {example} with {settings}");
        }
    }
}

//! An ISO that is booted on the wrong machine, or a second time.

use serde_json::json;

use super::{INSTALLER_CONFIG_PATH, format_defaults_patch, patch_node};
use crate::boot::build_sealed;
use crate::boot::live_machine::{CP1_MAC, DiskSpec, LiveMachine};
use crate::iso::base_image::BaseImage;
use crate::iso::{decode_config_files, parse_live_config};
use crate::sandbox::{CommandResult, Sandbox};
use crate::support::yaml;

const OTHER_MAC: &str = "52:54:00:00:00:99";
/// What the units make of the guard and `installer.d`.
const BOOT_ISO: &str = "sh guard check; \
    coreos-installer install $(sed -n 's/^dest-device: //p' installer.yaml); sh guard mark";

fn write_iso(sandbox: &Sandbox) -> CommandResult {
    sandbox.write_file("base.iso", BaseImage::default().build());
    sandbox.run_command("iso --dir out --node cp1 --base base.iso --output isos")
}

/// Writes the guard and the installer's config from cp1's ISO to `guard` and `installer.yaml`.
fn extract_iso_files(sandbox: &Sandbox) {
    write_iso(sandbox).assert_success();
    let iso = std::fs::read(sandbox.get_path("isos/cp1.iso")).unwrap();
    let files = decode_config_files(&parse_live_config(&iso));
    sandbox.write_file("guard", &files["/usr/local/bin/oc-upi-disk-guard"]);
    sandbox.write_file("installer.yaml", &files[INSTALLER_CONFIG_PATH]);
    sandbox.write_file("cmdline", "ignition.firstboot\n");
}

#[test]
fn iso_has_the_disk_and_arguments_of_the_install_script() {
    let sandbox = build_sealed("bare-metal", &format_defaults_patch("encryption: {tang: TANG}"));
    extract_iso_files(&sandbox);
    assert_eq!(
        yaml::parse(&sandbox.read_file("installer.yaml")),
        json!({
            "ignition-file": "/etc/coreos/dest.ign",
            "copy-network": true,
            "dest-device": "/dev/vda",
            "append-karg": [
                "rd.neednet=1",
                "ip=192.0.2.11::192.0.2.1:255.255.255.0:cp1.demo.example.com:enp1s0:none",
                "nameserver=192.0.2.2",
            ],
        })
    );
}

#[test]
fn iso_requires_something_that_identifies_the_machine() {
    let sandbox = build_sealed("bare-metal", &format_defaults_patch("disk: {serialNumber: S1}"));
    for (settings, expected_code) in
        [("mac: null", 1), ("disk: {model: SSD}", 1), ("disk: {serialNumber: S2}", 0)]
    {
        patch_node(&sandbox, 1, settings);
        sandbox.run_command("build --dir out").assert_success();
        assert_eq!(write_iso(&sandbox).code, Some(expected_code), "{settings}");
    }
}

#[test]
#[ignore = "needs root and loop devices"]
fn iso_installs_once_and_only_on_the_machine_with_its_mac() {
    let machine = LiveMachine::new("bare-metal", "nodeDefaults: {disk: DISK0}");
    extract_iso_files(&machine.sandbox);
    assert!(!machine.try_install(OTHER_MAC, BOOT_ISO));
    assert!(!machine.sandbox.exists("curl.log"), "the wrong machine contacted the boot server");
    assert!(machine.try_install(CP1_MAC, BOOT_ISO));
    let checksums = machine.compute_checksums();
    assert!(!machine.try_install(CP1_MAC, BOOT_ISO));
    assert_eq!(machine.compute_checksums(), checksums);

    machine.sandbox.write_file("cmdline", "oc-upi.reinstall=yes\n");
    assert!(!machine.try_install(OTHER_MAC, BOOT_ISO));
    assert!(machine.try_install(CP1_MAC, BOOT_ISO));
}

#[test]
#[ignore = "needs root and loop devices"]
fn iso_without_mac_installs_once_and_only_on_the_machine_with_its_disk() {
    let machine = LiveMachine::with_disks(
        "bare-metal",
        "{}",
        &[DiskSpec { size_gib: 1, identity: "0,0,,S1," }],
    );
    for (serial_number, expected) in [("S2", false), ("S1", true), ("S1", false)] {
        patch_node(
            &machine.sandbox,
            1,
            &format!("{{mac: null, disk: {{serialNumber: {serial_number}}}}}"),
        );
        machine.rebuild_with_patch("{}");
        extract_iso_files(&machine.sandbox);
        assert_eq!(machine.try_install(OTHER_MAC, BOOT_ISO), expected, "{serial_number}");
    }
}

#[test]
#[ignore = "needs root and loop devices"]
fn outdated_iso_does_not_erase_the_cluster_that_replaced_its_own() {
    let machine = LiveMachine::new("bare-metal", "nodeDefaults: {disk: DISK0}");
    extract_iso_files(&machine.sandbox);
    let year_2100 = 4_102_444_800_u64;
    for (domain, creation_time, expected) in [
        ("demo.example.com", year_2100, false),
        ("demo.example.com", 1, true),
        ("other.example.com", year_2100, true),
    ] {
        machine.sandbox.write_file("other/oc-upi-cluster-id", "another-id\n");
        machine
            .sandbox
            .write_file("other/oc-upi-cluster-created", format!("{domain} {creation_time}\n"));
        let script = format!("mkfs.ext4 -qF -L boot -d other ${{DISK0}}p1; {BOOT_ISO}");
        assert_eq!(machine.try_install(CP1_MAC, &script), expected, "{domain} {creation_time}");
    }
    let script = "debugfs -R 'cat oc-upi-cluster-created' ${DISK0}p1";
    assert!(machine.run_script(CP1_MAC, script).stdout.starts_with("demo.example.com "));
}

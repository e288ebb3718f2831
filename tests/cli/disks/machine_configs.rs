//! The known mistakes in the disks of the user's own MachineConfigs.

use super::{add_worker_config, format_defaults_patch, list_findings};
use crate::sandbox::Sandbox;

const FILE_SYSTEM: &str =
    "filesystems: [{device: /dev/disk/by-partlabel/a, format: xfs, path: /var/lib/containers}]";
const MOUNT_UNIT: &str = r#"name: var-lib-containers.mount, contents: "[Mount]\nWhat=/dev/disk/by-partlabel/a\nWhere=/var/lib/containers\n[Install]\nRequiredBy=local-fs.target\n""#;

/// The severity and rule of each finding for `config` in the workers' pool.
fn list_config_findings(patch: &str, config: &str) -> Vec<String> {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file(patch);
    add_worker_config(&sandbox, &format!("config: {{{config}}}"));
    let findings = list_findings(&sandbox).into_iter();
    findings.map(|finding| finding.rsplit_once(' ').unwrap().0.to_owned()).collect()
}

#[test]
fn small_root_partition_is_reported() {
    let boot_disk = "device: /dev/disk/by-id/coreos-boot-disk";
    for (disk, partitions, is_reported) in [
        (boot_disk, "{label: a, startMiB: 5000}", true),
        (boot_disk, "{label: a, startMiB: 25000}, {label: b}", false),
        (boot_disk, "{label: a, sizeMiB: 50000}", true),
        (boot_disk, "{number: 4, sizeMiB: 10000, resize: true}, {label: a}", true),
        (boot_disk, "{number: 4, label: root, sizeMiB: 30000, resize: true}, {label: a}", false),
        ("device: /dev/vda", "{label: a}", true),
        ("device: /dev/sda", "{label: a, startMiB: 5000}", true),
        ("device: /dev/vdb", "{label: a}", false),
        ("device: /dev/vdb", "{label: a, sizeMiB: 4000}, {label: b, startMiB: 5000}", false),
        ("device: /dev/vdb, wipeTable: true", "{label: a, startMiB: 5000}", false),
        ("device: /dev/vda, wipeTable: true", "{label: root-1, sizeMiB: 8192}, {label: a}", true),
    ] {
        let config = format!("storage: {{disks: [{{{disk}, partitions: [{partitions}]}}]}}");
        let expected = Vec::from_iter(is_reported.then_some("warning root-partition-size"));
        assert_eq!(list_config_findings("{}", &config), expected, "{config}");
    }
}

#[test]
fn file_system_without_an_enabled_mount_unit_is_reported() {
    for (units, is_reported) in [
        (String::new(), true),
        (format!("{{{MOUNT_UNIT}}}"), true),
        (format!("{{{MOUNT_UNIT}, enabled: true}}"), false),
        (format!("{{{}, enabled: true}}", MOUNT_UNIT.replace("containers", "etcd")), true),
        (format!("{{{}, enabled: true}}", MOUNT_UNIT.replace("RequiredBy", "Also")), true),
    ] {
        let config = format!("storage: {{{FILE_SYSTEM}}}, systemd: {{units: [{units}]}}");
        let expected = Vec::from_iter(is_reported.then_some("warning unmounted-file-system"));
        assert_eq!(list_config_findings("{}", &config), expected, "{config}");
    }
}

#[test]
fn lint_reports_the_mistakes_without_a_cluster_file() {
    let sandbox = Sandbox::from_example("bare-metal");
    let disks = "disks: [{device: /dev/sda, partitions: [{label: a, startMiB: 5000}]}]";
    add_worker_config(&sandbox, &format!("config: {{storage: {{{disks}, {FILE_SYSTEM}}}}}"));
    let mut rules = sandbox.run_command("lint disks.yaml --format json").list_rule_names();
    rules.sort();
    assert_eq!(rules, ["root-partition-size", "unmounted-file-system"]);
}

#[test]
fn wwn_in_the_config_of_several_nodes_is_reported() {
    let config = "storage: {disks: [{device: /dev/disk/by-id/wwn-0x5000c500a1b2c3d4}]}";
    assert_eq!(list_config_findings("{}", config), ["warning shared-disk-id"]);
}

#[test]
fn config_that_overrides_a_node_setting_is_an_error() {
    let root = "filesystems: [{device: /dev/mapper/root, format: xfs, label: root}]";
    let disks = "disks: [{device: /dev/vda, partitions: [{label: a, startMiB: 50000}]}]";
    for (settings, storage) in [
        ("encryption: {tpm2: true}", root),
        ("mirrorDisks: [/dev/vdb]", root),
        ("partitions: [{mountPath: /var}]", disks),
        (
            "files: [{path: /etc/a, contents: a}]",
            "files: [{path: /etc/a, contents: {source: 'data:,b'}}]",
        ),
    ] {
        let findings = list_config_findings(
            &format_defaults_patch(settings),
            &format!("storage: {{{storage}}}"),
        );
        assert_eq!(findings, ["error node-setting-conflict"], "{settings}");
    }
}

#[test]
fn tang_with_static_addresses_is_reported_before_4_10() {
    let config = "storage: {luks: [{name: a, device: /dev/vdb, clevis: {tang: TANG}}]}";
    assert_eq!(list_config_findings("release: 4.9.0", config), ["warning initramfs-network"]);
    assert!(list_config_findings("release: 4.10.0", config).is_empty());
}

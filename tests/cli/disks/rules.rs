//! The findings on the storage settings of a cluster file.

use super::{format_defaults_patch, list_findings, patch_node};
use crate::sandbox::Sandbox;

/// Each case has the settings of `nodeDefaults`, and its findings without that prefix.
#[track_caller]
fn assert_findings(example: &str, patch: &str, cases: &[(&str, &[&str])]) {
    for (settings, expected) in cases {
        let sandbox = Sandbox::from_example(example);
        sandbox.patch_cluster_file(&format!("{}{patch}", format_defaults_patch(settings)));
        let findings = list_findings(&sandbox).into_iter();
        let findings: Vec<_> =
            findings.map(|finding| finding.replace("nodeDefaults.", "")).collect();
        assert_eq!(findings, *expected, "{settings}");
    }
}

#[test]
fn disk_mistakes_are_reported() {
    assert_findings(
        "bare-metal",
        "",
        &[
            ("disk: {model: PERC H730, minSizeGiB: 400, rotational: true}", &[]),
            ("disk: {}", &["error install-disk disk"]),
            ("disk: {wwn: 5.00E+15}", &["error install-disk disk.wwn"]),
            ("disk: {model: ' '}", &["error install-disk disk.model"]),
            (r"disk: {model: 'a\b'}", &["error install-disk disk.model"]),
            ("disk: {minSizeGB: 400}", &["error unknown-key disk.minSizeGB"]),
            ("disk: /dev/sda1", &["error install-disk disk"]),
            ("disk: /dev/disk/by-id/wwn-0x5000c500a1b2c3d4", &["warning shared-disk-id disk"]),
            ("disk: {wwn: '0x5000c500a1b2c3d4'}", &["error shared-disk-id disk"]),
            ("disk: {serialNumber: S1}", &["warning shared-disk-id disk"]),
            ("disk: /dev/mapper/mpatha, multipath: false", &["error install-disk multipath"]),
            ("multipath: true, mirrorDisks: [/dev/vdb]", &["error install-disk mirrorDisks"]),
            ("mirrorDisks: [/dev/vda]", &["error install-disk mirrorDisks[0]"]),
            ("mirrorDisks: [/dev/vdb2]", &["error install-disk mirrorDisks[0]"]),
            ("mirrorDisks: [/dev/sdb]", &["warning unstable-disk-name mirrorDisks[0]"]),
            (
                "partitions: [{mountPath: /var, disk: /dev/vda}]",
                &["error install-disk partitions[0].disk"],
            ),
        ],
    );
}

#[test]
fn one_wwn_is_recognized_in_every_notation() {
    for disk in [
        "{wwn: '5000C500A1B2C3D4'}",
        "{wwn: 'naa.5000c500a1b2c3d4'}",
        "{wwn: '50:00:c5:00:a1:b2:c3:d4'}",
        "/dev/disk/by-id/wwn-0x5000c500a1b2c3d4",
        "/dev/disk/by-id/scsi-35000c500a1b2c3d4",
        "/dev/mapper/35000c500a1b2c3d4",
    ] {
        let sandbox = Sandbox::from_example("bare-metal");
        patch_node(&sandbox, 1, &format!("disk: {disk}"));
        // YAML reads this value as a number.
        sandbox.replace_text(
            "cluster.yaml",
            "name: cp2\n",
            "name: cp2\n  disk: {wwn: 0x5000c500a1b2c3d4}\n",
        );
        assert_eq!(list_findings(&sandbox), ["error shared-disk-id nodes[2].disk"], "{disk}");
    }
}

#[test]
fn encryption_mistakes_are_reported() {
    assert_findings(
        "bare-metal",
        "",
        &[
            ("encryption: {tpm2: true, tang: TANG, threshold: 2}", &[]),
            ("encryption: {tpm2: false}", &[]),
            ("encryption: {}", &["error disk-encryption encryption"]),
            (
                "encryption: {tang: TANG, threshold: 2}",
                &["error disk-encryption encryption.threshold"],
            ),
            (
                "encryption: {tang: [{url: 'http://a.example.net', thumbprint: short}]}",
                &["error disk-encryption encryption.tang[0].thumbprint"],
            ),
            (
                "encryption: {tang: [{url: 'http://a.example.net'}]}",
                &["error missing-key encryption.tang[0].thumbprint"],
            ),
        ],
    );
}

#[test]
fn partition_mistakes_are_reported() {
    assert_findings(
        "bare-metal",
        "",
        &[
            ("partitions: [{mountPath: /var/a, sizeGiB: 9}, {mountPath: /var/b}]", &[]),
            ("partitions: [{mountPath: /var/a}, {mountPath: /var/b, disk: /dev/vdb}]", &[]),
            (
                "partitions: [{mountPath: /var/a}, {mountPath: /var/b}]",
                &["error partition-layout partitions[0]"],
            ),
            (
                "partitions: [{mountPath: /data}]",
                &["error partition-layout partitions[0].mountPath"],
            ),
            (
                "partitions: [{mountPath: /var/../etc}]",
                &["error partition-layout partitions[0].mountPath"],
            ),
            (
                "partitions: [{mountPath: /var/a b}]",
                &["error partition-layout partitions[0].mountPath"],
            ),
            (
                "partitions: [{mountPath: /var, sizeGiB: 9}, {mountPath: /var/}]",
                &["error partition-layout partitions[1].mountPath"],
            ),
            ("rootSizeGiB: 50", &["error partition-layout rootSizeGiB"]),
            (
                "rootSizeGiB: 24, partitions: [{mountPath: /var}]",
                &["warning root-partition-size rootSizeGiB"],
            ),
            (
                "rootSizeGiB: 5, partitions: [{mountPath: /var}]",
                &["error root-partition-size rootSizeGiB"],
            ),
            (
                "disk: {minSizeGiB: 200}, partitions: [{mountPath: /var, sizeGiB: 200}]",
                &["error root-partition-size partitions"],
            ),
        ],
    );
}

#[test]
fn unsafe_kernel_arguments_are_reported() {
    for argument in ["a b", "a;b", "${mac}", r#"a=\"b\""#, "--insecure", "", "oc-upi.reinstall=yes"]
    {
        let settings = format!(r#"kernelArguments: [quiet, "{argument}"]"#);
        assert_findings(
            "bare-metal",
            "",
            &[(&settings, &["error node-kernel-argument kernelArguments[1]"])],
        );
    }
    let settings = format!("kernelArguments: [{}]", "a".repeat(1024));
    assert_findings(
        "bare-metal",
        "",
        &[(&settings, &["error node-kernel-argument kernelArguments"])],
    );
}

#[test]
fn unwritable_file_paths_are_reported() {
    for path in [
        "etc/b",
        "/usr/bin/b",
        "/etc/../usr/b",
        "/etc/hostname",
        "/etc/a",
        "/etc/a/b",
        "/etc/kubernetes/kubelet.conf",
    ] {
        let settings =
            format!("files: [{{path: /etc/a, contents: a}}, {{path: {path}, contents: b}}]");
        assert_findings("bare-metal", "", &[(&settings, &["error node-file files[1].path"])]);
    }
}

#[test]
fn settings_that_cannot_be_applied_are_errors() {
    assert_findings(
        "vsphere",
        "",
        &[
            (
                "encryption: {tang: TANG}, kernelArguments: [quiet], files: [{path: /etc/a, contents: a}]",
                &[],
            ),
            ("disk: /dev/sda", &["warning unsupported-storage-setting disk"]),
            ("disk: {minSizeGiB: 100}", &["error unsupported-storage-setting disk"]),
            ("multipath: true", &["error unsupported-storage-setting multipath"]),
            ("mirrorDisks: [/dev/sdb]", &["error unsupported-storage-setting mirrorDisks"]),
            ("encryption: {tpm2: true}", &["error unsupported-storage-setting encryption.tpm2"]),
            ("partitions: [{mountPath: /var}]", &["error partition-layout partitions"]),
            (
                "partitions: [{mountPath: /var, sizeGiB: 120}], diskGiB: 120",
                &["error partition-layout partitions"],
            ),
        ],
    );
    assert_findings(
        "aws",
        "",
        &[
            ("encryption: {tang: TANG}", &["error unsupported-storage-setting encryption.tang"]),
            ("partitions: [{mountPath: /var}]", &["error unsupported-storage-setting partitions"]),
            ("kernelArguments: [quiet]", &["error unsupported-storage-setting kernelArguments"]),
            ("files: [{path: /etc/a, contents: a}]", &["error unsupported-storage-setting files"]),
        ],
    );
    assert_findings(
        "bare-metal",
        "release: 4.9.0",
        &[
            ("files: [{path: /etc/a, contents: a}]", &[]),
            ("disk: /dev/mapper/mpatha", &["error unsupported-storage-setting disk"]),
        ],
    );
    assert_findings(
        "bare-metal",
        "release: 4.16.0",
        &[(
            "multipath: true, encryption: {tpm2: true}",
            &["warning unsupported-storage-setting multipath"],
        )],
    );
    assert_findings(
        "bare-metal",
        "architecture: s390x",
        &[("mirrorDisks: [/dev/vdb]", &["error unsupported-storage-setting mirrorDisks"])],
    );
}

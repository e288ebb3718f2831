//! The files that `helper install` writes, keeps and removes.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use walkdir::WalkDir;

use super::{
    DEBIAN_OS_RELEASE, DNSMASQ_FRAGMENT, HAPROXY_FRAGMENT, RHEL_OS_RELEASE, build_second_cluster,
    create_sandbox, run_helper,
};
use crate::sandbox::{CommandResult, Sandbox};

const CP1_ENTRY: &str = "pxelinux.cfg/01-52-54-00-c0-02-0b";

/// Every file and directory under `root`, with a file's content.
fn read_host_state(sandbox: &Sandbox) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths =
        WalkDir::new(sandbox.get_path("root")).into_iter().map(|entry| entry.unwrap().into_path());
    paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

/// The files under /etc, without the values that depend on the test's host.
fn format_etc_files(sandbox: &Sandbox) -> String {
    let files = sandbox.read_tree("root/etc").into_iter();
    let text: String = files
        .map(|(path, bytes)| format!("==> /etc/{path}\n{}\n", String::from_utf8(bytes).unwrap()))
        .collect();
    let host_values = regex::Regex::new(
        r#"(?m)^(User|Group)=\d+$|^(ExecStart)="/.*oc-upi" serve --dir "/.*/out"$"#,
    )
    .unwrap();
    host_values.replace_all(&text, "$1$2=[host]").into_owned()
}

fn write_rhel_defaults(sandbox: &Sandbox) {
    sandbox.write_file(
        "root/etc/dnsmasq.conf",
        "interface=lo\nbind-interfaces\nconf-dir=/etc/dnsmasq.d,.rpmnew\n",
    );
    sandbox.write_file("root/etc/chrony.conf", "makestep 1.0 3\nrtcsync");
}

#[test]
fn debian_layout_matches_snapshot() {
    let sandbox = create_sandbox(DEBIAN_OS_RELEASE);
    run_helper(&sandbox, "install --dir out").assert_success();
    insta::assert_snapshot!(format_etc_files(&sandbox));
}

#[test]
fn rhel_layout_matches_snapshot() {
    let sandbox = create_sandbox(RHEL_OS_RELEASE);
    write_rhel_defaults(&sandbox);
    run_helper(&sandbox, "install --dir out").assert_success();
    insta::assert_snapshot!(format_etc_files(&sandbox));
}

#[test]
fn tftp_root_gets_the_entries_and_the_distributions_loaders() {
    for (os_release, pxelinux_path, grub_path) in [
        (
            DEBIAN_OS_RELEASE,
            "usr/lib/PXELINUX/lpxelinux.0",
            "usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed",
        ),
        (RHEL_OS_RELEASE, "usr/share/syslinux/lpxelinux.0", "boot/efi/EFI/rocky/grubx64.efi"),
    ] {
        let sandbox = create_sandbox(os_release);
        sandbox.write_file(&format!("root/{pxelinux_path}"), "pxelinux");
        sandbox.write_file(&format!("root/{grub_path}"), "grub");
        run_helper(&sandbox, "install --dir out").assert_success();
        let served = sandbox.read_tree("root/var/lib/tftpboot");
        assert_eq!(served["lpxelinux.0"], b"pxelinux");
        assert_eq!(served["grub/grubx64.efi"], b"grub");
        for (path, bytes) in sandbox.read_tree("out/boot/tftp") {
            assert_eq!(served[&path], bytes, "{path}");
        }
    }
}

#[test]
fn uninstalling_both_clusters_restores_the_host() {
    for os_release in [DEBIAN_OS_RELEASE, RHEL_OS_RELEASE] {
        let sandbox = create_sandbox(os_release);
        build_second_cluster(&sandbox, &[]);
        sandbox.write_file("root/etc/dnsmasq.conf", "tftp-root=/srv/tftp\n");
        sandbox.write_file("root/etc/chrony.conf", "rtcsync");
        sandbox.write_file("root/srv/tftp/pxelinux.cfg/default", "the user's menu");
        sandbox.write_file(&format!("root/srv/tftp/{CP1_ENTRY}"), "the user's entry");
        let original_state = read_host_state(&sandbox);

        run_helper(&sandbox, "install --dir second").assert_success();
        let second_files = sandbox
            .read_tree("root/etc")
            .into_iter()
            .chain(sandbox.read_tree("root/srv"))
            .collect::<Vec<_>>();
        run_helper(&sandbox, "install --dir out").assert_success();
        assert_eq!(sandbox.read_file("root/srv/tftp/pxelinux.cfg/default"), "the user's menu");
        assert_eq!(
            sandbox.read_file(&format!("root/srv/tftp/{CP1_ENTRY}")),
            sandbox.read_file(&format!("out/boot/tftp/{CP1_ENTRY}"))
        );
        assert!(!sandbox.read_file(DNSMASQ_FRAGMENT).contains("tftp-root"));

        run_helper(&sandbox, "uninstall --dir out").assert_success();
        assert!(
            sandbox
                .read_tree("root/etc")
                .into_iter()
                .chain(sandbox.read_tree("root/srv"))
                .eq(second_files)
        );
        fs::remove_dir_all(sandbox.get_path("second")).unwrap();
        run_helper(&sandbox, "uninstall --dir second/").assert_success();
        assert_eq!(read_host_state(&sandbox), original_state);
    }
}

#[test]
fn dry_run_lists_the_files_and_changes_nothing() {
    let sandbox = create_sandbox(DEBIAN_OS_RELEASE);
    let original_state = read_host_state(&sandbox);
    run_helper(&sandbox, "install --dir out --dry-run")
        .assert_success()
        .assert_output_contains(DNSMASQ_FRAGMENT)
        .assert_output_contains("+local=/demo.example.com/");
    assert_eq!(read_host_state(&sandbox), original_state);
}

/// So that a nightly `deploy` needs no root.
#[test]
fn fresh_build_changes_no_file() {
    let sandbox = create_sandbox(DEBIAN_OS_RELEASE);
    run_helper(&sandbox, "install --dir out").assert_success();
    let installed_state = read_host_state(&sandbox);
    sandbox.run_command("build --dir out --fresh").assert_success();
    run_helper(&sandbox, "install --dir out").assert_success();
    assert!(read_host_state(&sandbox) == installed_state);
}

#[test]
fn reinstall_removes_what_the_cluster_no_longer_has() {
    let sandbox = create_sandbox(DEBIAN_OS_RELEASE);
    run_helper(&sandbox, "install --dir out").assert_success();
    sandbox.replace_text("cluster.yaml", "52:54:00:c0:02:16", "52:54:00:c0:02:17");
    sandbox.patch_cluster_file("name: renamed");
    sandbox.run_command("build --dir out --fresh").assert_success();
    run_helper(&sandbox, "install --dir out --skip chrony,serve").assert_success();
    let paths: Vec<_> = sandbox.read_tree("root").into_keys().collect();
    for (part, expected_count) in [("demo", 0), ("renamed", 2), ("c0-02-16", 0), ("c0-02-17", 3)] {
        assert_eq!(
            paths.iter().filter(|path| path.contains(part)).count(),
            expected_count,
            "{part} in {paths:#?}"
        );
    }
}

#[test]
fn dnsmasq_keeps_listening_where_the_user_expects() {
    let sandbox = create_sandbox(DEBIAN_OS_RELEASE);
    for (user_config, expected) in [
        ("# nothing\n", "bind-dynamic listen-address=192.0.2.2 listen-address=127.0.0.1"),
        ("address=/nas.home/10.0.0.9\n", ""),
        ("interface = eth1\n", "bind-dynamic listen-address=192.0.2.2"),
        (
            "bind-interfaces\nexcept-interface=virbr0\n",
            "listen-address=192.0.2.2 listen-address=127.0.0.1",
        ),
    ] {
        sandbox.write_file("root/etc/dnsmasq.d/user", user_config);
        run_helper(&sandbox, "install --dir out").assert_success();
        let fragment = sandbox.read_file(DNSMASQ_FRAGMENT);
        let lines: Vec<_> = fragment
            .lines()
            .filter(|line| line.starts_with("bind") || line.starts_with("listen"))
            .collect();
        assert_eq!(lines.join(" "), expected, "{user_config}");
    }
}

#[test]
fn additions_apply_only_to_their_cluster() {
    let sandbox = create_sandbox(DEBIAN_OS_RELEASE);
    sandbox.write_file(
        "out/infra/additions/dnsmasq.conf",
        "dhcp-range=set:subnet1,192.0.2.200,192.0.2.250\ndhcp-option=tag:!ipxe,tag:mine,26,9000\n",
    );
    sandbox.write_file("out/infra/additions/haproxy.cfg", "listen api\n  maxconn 77\n");
    run_helper(&sandbox, "install --dir out").assert_success();
    let expected_lines = "dhcp-range=tag:demo.example.com-subnet1,192.0.2.200,192.0.2.250\ndhcp-option=tag:!demo.example.com-ipxe,tag:mine,26,9000\n";
    assert!(sandbox.read_file(DNSMASQ_FRAGMENT).ends_with(expected_lines));
    let fragment = sandbox.read_file(HAPROXY_FRAGMENT);
    assert!(
        fragment.split("\nlisten ").any(|section| section.starts_with("demo.example.com-api\n")
            && section.contains("maxconn 77"))
    );
}

#[test]
fn unit_quotes_the_install_directory() {
    let sandbox = create_sandbox(DEBIAN_OS_RELEASE);
    let name = "a \"b\" %n $HOME\nUser=0";
    fs::rename(sandbox.get_path("out"), sandbox.get_path(name)).unwrap();
    let status = sandbox
        .build_command("helper install --root root --dir")
        .arg(name)
        .output()
        .unwrap()
        .status;
    assert!(status.success());
    let unit = sandbox.read_file("root/etc/systemd/system/oc-upi-serve-demo.example.com.service");
    assert!(unit.contains("/a \\\"b\\\" %%n $$HOME\\x0aUser=0\"\n"), "{unit}");
}

#[test]
fn unknown_distribution_and_cloud_platform_are_rejected() {
    let sandbox = create_sandbox("ID=alpine\n");
    run_helper(&sandbox, "install --dir out")
        .assert_failure()
        .assert_output_contains("/etc/os-release");

    let sandbox = Sandbox::from_example("aws");
    sandbox.write_file("root/etc/os-release", DEBIAN_OS_RELEASE);
    sandbox.run_command("build --dir out").assert_success();
    run_helper(&sandbox, "install --dir out").assert_failure().assert_output_contains("aws");
}

#[test]
#[ignore = "needs systemd-analyze and Debian's haproxy"]
fn systemd_accepts_the_unit_and_the_drop_in() {
    let sandbox = create_sandbox(DEBIAN_OS_RELEASE);
    run_helper(&sandbox, "install --dir out").assert_success();
    let mut command = Command::new("systemd-analyze");
    command.args([
        "verify",
        "--man=no",
        "oc-upi-serve-demo.example.com.service",
        "haproxy.service",
    ]);
    // The trailing colon appends the usual directories.
    command.env("SYSTEMD_UNIT_PATH", sandbox.get_path("root/etc/systemd/system:"));
    CommandResult::from_command(&mut command).assert_success().assert_output_lacks("oc-upi");
}

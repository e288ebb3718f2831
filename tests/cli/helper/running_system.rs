//! `helper` without `--root`, with the real checkers and a stub for systemctl.

use std::fs;
use std::path::Path;

use super::{DEBIAN_OS_RELEASE, RHEL_OS_RELEASE, build_second_cluster};
use crate::infra::{NETWORK_VARIANTS, build_network_configs};
use crate::preflight::namespace::{run_in_namespace, run_script};
use crate::sandbox::Sandbox;

const FRAGMENT_PATH: &str = "/etc/dnsmasq.d/oc-upi-demo.example.com.conf";

/// Keeps each unit's state in files, logs every change, and fails the command in `failing`.
const SYSTEMCTL_STUB: &str = r#"#!/bin/sh
PATH=/usr/bin:/bin
cd /run/units
case $1 in
cat) exit ;;
is-active | is-enabled) exec test -e "$2.$1" ;;
esac
echo "$*" >>log
[ "$*" != "$(cat failing)" ] || exit 1
case $1 in
start | restart) touch "$2.is-active" ;;
enable) touch "$2.is-enabled" ;;
disable) rm "$3.is-active" "$3.is-enabled" ;;
esac
"#;

/// Replaces this namespace's /etc. dnsmasq is running, and the other services are disabled.
fn prepare_host(sandbox: &Sandbox, os_release: &str) {
    sandbox.write_file("bin/systemctl", SYSTEMCTL_STUB);
    sandbox.write_file("os-release", os_release);
    run_script(&format!(
        "cd {}
         chmod +x bin/systemctl
         ln -s \"$(command -v chronyd)\" bin/chronyd
         rm -rf /run/units /var/lib/oc-upi /var/lib/tftpboot
         etc=$(mktemp -d -p /run) && chmod 755 $etc
         cp -L os-release /etc/passwd /etc/group /etc/hosts /etc/ld.so.cache $etc
         echo nameserver 127.0.0.1 >$etc/resolv.conf
         mount --bind $etc /etc
         mkdir /run/units && cd /run/units
         touch log failing dnsmasq.service.is-active dnsmasq.service.is-enabled",
        sandbox.get_path("").display()
    ));
}

/// Runs `helper ARGUMENTS`, and returns the systemctl commands.
#[track_caller]
fn record_commands(sandbox: &Sandbox, arguments: &str, expected_code: i32) -> String {
    fs::write("/run/units/log", "").unwrap();
    let result = sandbox.run_command(&format!("helper {arguments}"));
    assert_eq!(result.code, Some(expected_code), "{result:?}");
    format!("$ helper {arguments}\n{}", fs::read_to_string("/run/units/log").unwrap())
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq, haproxy and chronyd"]
fn services_follow_installs_updates_and_uninstalls() {
    run_in_namespace(|| {
        let sandbox = build_network_configs("{}");
        build_second_cluster(&sandbox, &[]);
        prepare_host(&sandbox, DEBIAN_OS_RELEASE);
        let mut transcript = String::new();
        for arguments in ["install --dir out", "install --dir out", "install --dir second"] {
            transcript += &record_commands(&sandbox, arguments, 0);
        }
        sandbox.write_file("out/infra/additions/haproxy.cfg", "listen api\n  maxconn 77\n");
        for arguments in ["install --dir out", "uninstall --dir out", "uninstall --dir second"] {
            transcript += &record_commands(&sandbox, arguments, 0);
        }
        insta::assert_snapshot!(transcript);
        assert!(!Path::new("/var/lib/oc-upi").exists());
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq, haproxy and chronyd"]
fn rejected_configuration_is_restored_before_any_reload() {
    run_in_namespace(|| {
        let sandbox = build_network_configs("{}");
        prepare_host(&sandbox, DEBIAN_OS_RELEASE);
        fs::create_dir("/etc/chrony").unwrap();
        for (path, content) in [
            (sandbox.get_path("out/infra/additions/dnsmasq.conf"), "no-such-option\n"),
            (sandbox.get_path("out/infra/additions/haproxy.cfg"), "listen api\n  no-such-option\n"),
            ("/etc/chrony/chrony.conf".into(), "no-such-option\n"),
        ] {
            fs::write(&path, content).unwrap();
            assert_eq!(
                record_commands(&sandbox, "install --dir out", 1),
                "$ helper install --dir out\n"
            );
            for created_path in ["/etc/dnsmasq.d", "/var/lib/oc-upi", "/var/lib/tftpboot"] {
                assert!(!Path::new(created_path).exists(), "{created_path} after {path:?}");
            }
            assert_eq!(fs::read_to_string(&path).unwrap(), content);
            fs::remove_file(path).unwrap();
        }
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq, haproxy and chronyd"]
fn failed_start_restores_the_files_and_restarts_the_users_service() {
    run_in_namespace(|| {
        let sandbox = build_network_configs("{}");
        prepare_host(&sandbox, RHEL_OS_RELEASE);
        fs::write("/run/units/failing", "start chronyd.service").unwrap();
        insta::assert_snapshot!(record_commands(&sandbox, "install --dir out", 1));
        assert!(!Path::new(FRAGMENT_PATH).exists() && !Path::new("/etc/chrony.conf").exists());
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq, haproxy and chronyd"]
fn checkers_accept_every_network_variant() {
    run_in_namespace(|| {
        let sandboxes = NETWORK_VARIANTS
            .iter()
            .filter(|(_, patch)| !patch.contains("release"))
            .map(|(_, patch)| build_network_configs(patch));
        for sandbox in sandboxes.collect::<Vec<_>>() {
            prepare_host(&sandbox, RHEL_OS_RELEASE);
            record_commands(&sandbox, "install --dir out", 0);
            assert!(fs::read_dir("/etc/dnsmasq.d").unwrap().next().is_some());
        }
    });
}

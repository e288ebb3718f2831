//! Each server's own check of its config.

use std::process::Command;

use super::additions::build_with_additions;
use super::{NETWORK_VARIANTS, build_network_configs};
use crate::sandbox::CommandResult;

#[test]
#[ignore = "needs root, bind9-utils, dnsmasq, haproxy, kea-dhcp4 and kea-dhcp6"]
fn real_servers_accept_every_variant() {
    let variants =
        NETWORK_VARIANTS.iter().map(|(name, patch)| (*name, build_network_configs(patch)));
    for (name, sandbox) in variants.chain([("additions", build_with_additions())]) {
        let assert_accepted = |directory: &str, command: &str| {
            let mut isolated = Command::new("unshare");
            isolated.arg("--net").args(command.split(' ')).current_dir(sandbox.get_path(directory));
            let run = CommandResult::from_command(&mut isolated);
            let output = run.combined_output();
            // With no network, HAProxy warns that it has no route to a DNS server.
            let mut lines = output.lines().filter(|line| !line.contains("can't connect socket"));
            let is_clean = !lines.any(|line| line.contains("WARN") || line.contains("ignoring"));
            assert!(run.code == Some(0) && is_clean, "{name}: {command}: {output}");
        };
        assert_accepted("out/infra/bind", "named-checkconf -z named.conf");
        for entry in sandbox.get_path("out/infra/bind").read_dir().unwrap() {
            if let Some(zone) = entry.unwrap().file_name().to_str().unwrap().strip_suffix(".zone") {
                assert_accepted(
                    "out/infra/bind",
                    &format!("named-checkzone -i local -k fail {zone} {zone}.zone"),
                );
            }
        }
        assert_accepted("out/infra", "dnsmasq --test -C dnsmasq.conf");
        for (file, check) in [
            ("haproxy.cfg", "haproxy -c -f"),
            ("kea-dhcp4.conf", "kea-dhcp4 -t"),
            ("kea-dhcp6.conf", "kea-dhcp6 -t"),
        ] {
            if sandbox.get_path("out/infra").join(file).exists() {
                assert_accepted("out/infra", &format!("{check} {file}"));
            }
        }
    }
}

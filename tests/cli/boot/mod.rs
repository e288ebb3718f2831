//! What `build` writes in `boot/`.

mod configs;
mod disk_guard;
mod entries;
mod install_scripts;
pub(crate) mod live_machine;
mod real_programs;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::encoding::decode_data_url;
use serde_json::Value;

use crate::sandbox::{CommandResult, Sandbox};

/// The bare-metal example with `patch` merged in, built in `out` with no installer.
pub(crate) fn build_bare_metal(patch: &str) -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file(patch);
    sandbox.run_command("build --dir out").assert_success();
    sandbox
}

/// An example with `patch` merged in, built in `out` with its bootstrap.ign.
pub(crate) fn build_sealed(example: &str, patch: &str) -> Sandbox {
    let sandbox = Sandbox::from_example(example);
    sandbox.patch_cluster_file(patch);
    let mut file = sandbox.parse_file("cluster.yaml");
    while file["release"].is_null() {
        file = sandbox.parse_file(file["extends"].as_str().unwrap());
    }
    sandbox.add_installer(file["release"].as_str().unwrap());
    sandbox.run_command("build --dir out").assert_success();
    sandbox
}

pub(crate) fn read_node_config(sandbox: &Sandbox, node: &str) -> Value {
    sandbox.parse_file(&format!("out/boot/nodes/{node}.ign"))
}

/// The text of each file that a config writes.
pub(crate) fn decode_files(config: &Value) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for file in config["storage"]["files"].as_array().into_iter().flatten() {
        let bytes = decode_data_url(file["contents"]["source"].as_str().unwrap());
        files.insert(file["path"].as_str().unwrap().to_owned(), String::from_utf8(bytes).unwrap());
    }
    files
}

/// The kernel arguments in a node's install command.
fn read_network_arguments(sandbox: &Sandbox, node: &str) -> String {
    let script = sandbox.read_file(&format!("out/boot/install/{node}.sh"));
    let value = script.lines().find_map(|line| line.strip_prefix("network_arguments="));
    value.unwrap().trim_matches('\'').to_owned()
}

/// Writes the shell script `stubs/NAME`.
pub(crate) fn write_stub(sandbox: &Sandbox, name: &str, body: &str) {
    let path = format!("stubs/{name}");
    sandbox.write_file(&path, format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(sandbox.get_path(&path), Permissions::from_mode(0o755)).unwrap();
}

fn run_install_script(sandbox: &Sandbox, node: &str, arguments: &[&str]) -> CommandResult {
    let mut shell = Command::new("/bin/sh");
    shell.arg(format!("out/boot/install/{node}.sh")).args(arguments);
    shell.env("PATH", format!("{}:/usr/bin:/bin", sandbox.get_path("stubs").display()));
    CommandResult::from_command(shell.current_dir(sandbox.get_path("")))
}

/// One node for each kind of network configuration, with IPv4.
const NETWORKS: &str = r#"
nodeDefaults: {interface: null}
nodes:
  - {name: bootstrap, role: bootstrap, ip: 192.0.2.10, interface: ens3}
  - {name: by-mac, role: master, ip: 192.0.2.11, mac: "52:54:00:00:00:11"}
  - {name: any, role: master, ip: 192.0.2.12}
  - {name: reserved, role: master, ip: 192.0.2.13, mac: "52:54:00:00:00:13", dhcp: true}
  - {name: jumbo, role: worker, mtu: 9000}
  - {name: long, role: worker, ip: 192.0.2.22, interface: enp175s0f1np1, vlan: 4000}
  - {name: bonded, role: worker, mac: "52:54:00:00:00:23", bond: {interfaces: [a, b]}, vlan: 7, mtu: 9000}
"#;

const IPV6_ONLY: &str = r#"
network:
  machine: "2001:db8::/64"
  gateway: "fe80::1"
  dns: "2001:db8::2"
  ntp: null
  loadBalancer: "2001:db8::2"
bootServer: "http://[2001:db8::2]:8080"
nodes:
  - {name: bootstrap, role: bootstrap, ip: "2001:db8::10"}
  - {name: cp1, role: master, ip: "2001:db8::11", mac: "52:54:00:00:00:11"}
  - {name: cp2, role: master, ip: "2001:db8::12", mac: "52:54:00:00:00:12", dhcp: true}
  - {name: cp3, role: master, ip: "2001:db8::13"}
"#;

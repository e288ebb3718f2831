//! `helper`. It runs under `--root`, or in a mount namespace with a private /etc and /var/lib.

mod conflicts;
mod files;
mod running_system;
pub(crate) mod services;
mod shared_helper;

use crate::infra::build_network_configs;
use crate::sandbox::{CommandResult, Sandbox};

const DEBIAN_OS_RELEASE: &str = "ID=ubuntu\nID_LIKE=debian\n";
const RHEL_OS_RELEASE: &str = "ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\n";
const DNSMASQ_FRAGMENT: &str = "root/etc/dnsmasq.d/oc-upi-demo.example.com.conf";
const HAPROXY_FRAGMENT: &str = "root/etc/haproxy/oc-upi.d/zz-oc-upi-demo.example.com.cfg";

/// In the example's subnet, with its node names, and with another load balancer and gateway.
const SECOND_CLUSTER: &str = "
name: other
network: {gateway: 192.0.2.254, loadBalancer: 192.0.2.3}
bootServer: http://192.0.2.2:8081
nodes:
  - {name: bootstrap, role: bootstrap, ip: 192.0.2.110, mac: '52:54:00:c0:03:0a'}
  - {name: cp1, role: master, ip: 192.0.2.111, mac: '52:54:00:c0:03:0b'}
  - {name: cp2, role: master, ip: 192.0.2.112, mac: '52:54:00:c0:03:0c'}
  - {name: cp3, role: master, ip: 192.0.2.113, mac: '52:54:00:c0:03:0d'}
";

/// The bare-metal example built in `out`, and a host with `os_release` in `root`.
fn create_sandbox(os_release: &str) -> Sandbox {
    let sandbox = build_network_configs("{}");
    sandbox.write_file("root/etc/os-release", os_release);
    sandbox
}

/// Builds [`SECOND_CLUSTER`] in `second`, after replacing each pair's first text with its second.
fn build_second_cluster(sandbox: &Sandbox, replacements: &[(&str, &str)]) {
    let original = sandbox.read_file("cluster.yaml");
    let patch = replacements
        .iter()
        .fold(SECOND_CLUSTER.to_owned(), |patch, (old, new)| patch.replace(old, new));
    sandbox.patch_cluster_file(&patch);
    sandbox.run_command("build --dir second --fresh").assert_success();
    sandbox.write_file("cluster.yaml", original);
}

/// Runs `helper ARGUMENTS` under `root`.
fn run_helper(sandbox: &Sandbox, arguments: &str) -> CommandResult {
    sandbox.run_command(&format!("helper {arguments} --root root"))
}

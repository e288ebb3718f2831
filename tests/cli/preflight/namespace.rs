//! A private network for one test, and simulated nodes on it.

use std::process::Command;
use std::thread;

use crate::sandbox::{CommandResult, Sandbox};

const IS_INSIDE_VARIABLE: &str = "OC_UPI_TEST_INSIDE";

/// The host gets 192.0.2.2, 192.0.2.3 and fd00::2 on the bridge `br0`, and no default route. It
/// resolves the example cluster's names from its own /etc/hosts.
const SETUP_SCRIPT: &str = "
mount -t tmpfs none /run && mount -t tmpfs none /var/lib && mkdir /var/lib/misc
for address in 192.0.2.2 fd00::2; do
    for name in api console-openshift-console.apps; do echo $address $name.demo.example.com; done
done >/run/hosts
echo 127.0.0.1 localhost >>/run/hosts
mount --bind /run/hosts /etc/hosts
ip link set lo up
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
ip link add name br0 address 02:00:00:00:00:02 type bridge && ip link set br0 up
ip link add name port type veth peer name plug
ip link set port master br0 up && ip link set plug up
for address in 192.0.2.2/24 192.0.2.3/24 fd00::2/64; do ip address add $address dev br0; done";

/// Runs the calling test again as the first process of new network, mount and PID namespaces.
/// However it ends, the kernel then kills every server and removes every interface and mount.
pub(crate) fn run_in_namespace(test: impl FnOnce()) {
    if std::env::var_os(IS_INSIDE_VARIABLE).is_some() {
        run_script(SETUP_SCRIPT);
        return test();
    }
    let temporary_directory = Sandbox::new();
    let mut command = Command::new("unshare");
    command.args(["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    command.arg(std::env::current_exe().unwrap()).args(["--ignored", "--exact"]);
    command.arg(thread::current().name().unwrap());
    command.env(IS_INSIDE_VARIABLE, "1").env("TMPDIR", temporary_directory.get_path(""));
    CommandResult::from_command(&mut command).assert_success().assert_output_contains("1 passed");
}

#[track_caller]
pub(crate) fn run_script(script: &str) {
    CommandResult::from_command(Command::new("sh").args(["-ec", script])).assert_success();
}

/// A network namespace on the bridge, initially without an IP address.
pub(crate) struct SimulatedNode {
    name: &'static str,
}

impl SimulatedNode {
    pub(crate) fn new(name: &'static str, mac: &str) -> Self {
        run_script(&format!(
            "ip netns add {name}
             ip link add name {name} type veth peer name eth0 address {mac} netns {name}
             ip link set {name} master br0 up && ip -n {name} link set eth0 up"
        ));
        Self { name }
    }

    pub(crate) fn run_program(&self, command_line: &str) -> CommandResult {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", self.name]).args(command_line.split_whitespace());
        CommandResult::from_command(&mut command)
    }

    /// Runs udhcpc with `options`. The output has the lease's fields as `name=value` lines.
    pub(crate) fn request_lease(&self, sandbox: &Sandbox, options: &str) -> CommandResult {
        let body = "[ $1 = bound ] || exit 0\nip address replace $ip/$mask dev eth0\nenv\n";
        sandbox.write_file("lease.sh", format!("#!/bin/sh\n{body}"));
        let script = sandbox.get_path("lease.sh").display().to_string();
        run_script(&format!("chmod +x {script}"));
        self.run_program(&format!(
            "busybox udhcpc -f -q -n -t 4 -T 1 -i eth0 -O bootfile -s {script} {options}"
        ))
    }

    /// Asserts that each type of firmware gets its boot file and the lease of the example's cp1.
    pub(crate) fn assert_leases_of_cp1(&self, sandbox: &Sandbox) {
        for (options, boot_file) in [
            ("-x 0x5d:0000", "lpxelinux.0"),
            ("-x 0x5d:0007 -x 0x3d:ff0102", "grub/grubx64.efi"),
            ("-x 0x5d:0007 -x 0x4d:69505845", "http://192.0.2.2:8080/tftp/boot.ipxe"),
        ] {
            let lease = self.request_lease(sandbox, options).assert_success();
            for field in ["ip=192.0.2.11", "router=192.0.2.1", "dns=192.0.2.2", "siaddr=192.0.2.2"]
            {
                assert!(lease.stdout.lines().any(|line| line == field), "no {field} in {lease:?}");
            }
            lease
                .assert_output_contains(&format!("file={boot_file}\n"))
                .assert_output_contains("hostname=cp1")
                .assert_output_contains("ntpsrv=192.0.2.2");
        }
    }
}

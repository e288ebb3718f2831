//! The install script and the live system's guard, on a loop device.

use super::live_machine::{CP1_MAC, LiveMachine};
use super::{build_sealed, read_node_config, write_stub};
use crate::support::encoding::compute_ignition_hash;

const INSTALL_CP1: &str = "sh out/boot/install/cp1.sh";
/// What the drop-in makes of coreos-installer.service.
const NETWORK_INSTALL: &str = "sh guard check; coreos-installer install $DISK0; sh guard mark";

#[test]
#[ignore = "needs root and loop devices"]
fn script_installs_once_for_each_cluster() {
    let machine = LiveMachine::new("bare-metal", "nodeDefaults: {disk: DISK0}");
    let sandbox = &machine.sandbox;
    assert!(machine.try_install(CP1_MAC, INSTALL_CP1));
    let expected_arguments = [
        "install",
        &machine.disks[0],
        "--ignition-url",
        "http://192.0.2.2:8080/nodes/cp1.ign",
        "--ignition-hash",
        &compute_ignition_hash(sandbox.read_file("out/boot/nodes/cp1.ign")),
        "--firstboot-args",
        "rd.neednet=1 ip=192.0.2.11::192.0.2.1:255.255.255.0:cp1.demo.example.com:enp1s0:none \
         nameserver=192.0.2.2",
    ];
    assert_eq!(
        Vec::from_iter(sandbox.read_file("installer-arguments").lines()),
        expected_arguments
    );
    let cluster_id = sandbox.parse_file("out/metadata.json")["clusterID"].clone();
    let report_path = format!("/installed/{}/cp1\n", cluster_id.as_str().unwrap());
    assert!(sandbox.read_file("curl.log").ends_with(&report_path));

    let checksum = machine.compute_checksums();
    assert!(!machine.try_install(CP1_MAC, INSTALL_CP1));
    assert!(!machine.try_install("52:54:00:c0:02:0c", "sh out/boot/install/cp2.sh"));
    assert_eq!(machine.compute_checksums(), checksum);
    assert!(machine.try_install(CP1_MAC, &format!("{INSTALL_CP1} --reinstall")));
    machine.build_new_cluster();
    assert!(machine.try_install(CP1_MAC, INSTALL_CP1));
}

#[test]
#[ignore = "needs root and loop devices"]
fn script_installs_only_the_intended_machine() {
    let patch = "
bootServer: null
nodeDefaults: {disk: null}
nodes:
  - {name: bootstrap, role: bootstrap, ip: 192.0.2.10}
  - {name: cp1, role: master, ip: 192.0.2.11, mac: '52:54:00:c0:02:0b'}
  - {name: cp2, role: master, ip: 192.0.2.12}
  - {name: cp3, role: master, ip: 192.0.2.13}";
    let machine = LiveMachine::new("bare-metal", patch);
    for (setup, node_and_options, expected) in [
        (":", "cp1.sh", false),
        (":", "cp1.sh --confirm-node cp1", false),
        (":", "cp2.sh", false),
        ("ip address add 192.0.2.120/24 dev eth0", "cp2.sh", false),
        ("ip address add 192.0.2.12/24 dev eth0", "cp2.sh", true),
        (":", "cp2.sh --confirm-node cp2", true),
    ] {
        let script = format!("{setup}; sh out/boot/install/{node_and_options} --reinstall $DISK0");
        assert_eq!(machine.try_install("52:54:00:00:00:99", &script), expected, "{script}");
    }
    let arguments = machine.sandbox.read_file("installer-arguments");
    assert!(arguments.contains("--ignition-file\nout/boot/install/../nodes/cp2.ign\n"));
}

#[test]
#[ignore = "needs root and loop devices"]
fn network_boot_installs_once_for_each_cluster() {
    let machine = LiveMachine::new("bare-metal", "nodeDefaults: {disk: DISK0}");
    machine.extract_guard("out/boot/live.ign");
    assert!(machine.try_install(CP1_MAC, NETWORK_INSTALL));
    machine.sandbox.write_file("curl.log", "");
    assert!(!machine.try_install(CP1_MAC, NETWORK_INSTALL));
    assert!(machine.sandbox.read_file("curl.log").ends_with("/cp1\n"));
    assert_eq!(machine.sandbox.read_file("systemctl.log"), "--no-block reboot\n");
    assert!(!machine.try_install(CP1_MAC, INSTALL_CP1));

    machine.build_new_cluster();
    machine.extract_guard("out/boot/live.ign");
    assert!(machine.try_install(CP1_MAC, NETWORK_INSTALL));
    machine.sandbox.replace_text("cmdline", "\n", " oc-upi.reinstall=yes\n");
    assert!(machine.try_install(CP1_MAC, NETWORK_INSTALL));
}

#[test]
#[ignore = "needs root and loop devices"]
fn unmarked_coreos_is_erased_only_if_it_is_known_to_be_unrelated() {
    let machine = LiveMachine::new("bare-metal", "nodeDefaults: {disk: DISK0}");
    let format_root = "mkfs.ext4 -qF -L root -d root ${DISK0}p2";
    for (boot_directory, host_name, root_command, expected) in [
        ("ostree", "cp1.demo.example.com", format_root, false),
        ("ostree", "cp1.other.example.com", format_root, true),
        // As with an encrypted root file system.
        ("ostree", "cp1.other.example.com", "wipefs -aq ${DISK0}p2", false),
        ("grub2", "workstation", ":", true),
    ] {
        machine.sandbox.write_file("root/ostree/deploy/rhcos/deploy/a.0/etc/hostname", host_name);
        let script = format!(
            "rm -rf old; mkdir -p old/{boot_directory}; mkfs.ext4 -qF -L boot -d old ${{DISK0}}p1; \
             {root_command}; {INSTALL_CP1}"
        );
        assert_eq!(machine.try_install(CP1_MAC, &script), expected, "{host_name}: {root_command}");
    }
}

#[test]
#[ignore = "needs root and loop devices"]
fn single_node_installs_once_and_only_on_its_machine() {
    let node = "name: node, role: master, ip: 192.0.2.11, disk: DISK0";
    let machine =
        LiveMachine::new("single-node", &format!("nodes: [{{{node}, mac: '{CP1_MAC}'}}]"));
    machine.extract_guard("out/boot/nodes/node.ign");
    let script = "sh guard check; coreos-installer install $DISK0; mount -t tmpfs tmpfs /opt; \
                  mkdir /opt/openshift; touch /opt/openshift/coreos-installer.done; sh guard mark";
    assert!(!machine.try_install("52:54:00:00:00:99", script));
    assert!(machine.try_install(CP1_MAC, script));
    assert!(!machine.try_install(CP1_MAC, script));
    machine.build_new_cluster();
    machine.extract_guard("out/boot/nodes/node.ign");
    assert!(machine.try_install(CP1_MAC, script));
}

#[test]
fn installer_units_require_the_guard() {
    let multi_node = build_sealed("bare-metal", "{}").parse_file("out/boot/live.ign");
    let single_node = read_node_config(&build_sealed("single-node", "{}"), "node");
    insta::assert_json_snapshot!([&multi_node["systemd"], &single_node["systemd"]]);
}

#[test]
#[ignore = "needs root and loop devices"]
fn guard_reinstalls_only_if_the_boot_server_answers_with_the_cluster_id() {
    let machine = LiveMachine::new("bare-metal", "nodeDefaults: {disk: DISK0}");
    machine.extract_guard("out/boot/live.ign");
    assert!(machine.try_install(CP1_MAC, NETWORK_INSTALL));
    let metadata = machine.sandbox.parse_file("out/metadata.json");
    let cluster_id = metadata["clusterID"].as_str().unwrap();
    let grant = format!("case $* in *reinstall/{cluster_id}/cp1) echo {cluster_id} ;; esac");
    for (curl, expected) in [("exit 22", false), ("echo '<html>'", false), (&grant, true)] {
        write_stub(&machine.sandbox, "curl", curl);
        assert_eq!(machine.try_install(CP1_MAC, NETWORK_INSTALL), expected, "{curl}");
    }
}

//! The selection of the install disk, on loop devices.

use super::format_defaults_patch;
use crate::boot::decode_files;
use crate::boot::live_machine::{CP1_MAC, DiskSpec, LiveMachine};

const INSTALL_CP1: &str = "sh out/boot/install/cp1.sh --reinstall";
/// What the units make of the guard and `installer.d`.
const UNATTENDED_INSTALL: &str =
    "sh guard check; coreos-installer install /dev/disk/by-id/oc-upi-install-disk; sh guard mark";

const SERVER_DISKS: [DiskSpec; 4] = [
    DiskSpec { size_gib: 240, identity: r"0,0,0x5000c500a1b2c3d4,S1,DELLBOSS\x20VD\x20\x20" },
    DiskSpec { size_gib: 900, identity: "0,0,eui.0025385a11b1c2d3,S12,Samsung_SSD_980" },
    DiskSpec {
        size_gib: 900,
        identity: r"0,1,0x600508b1001c0011aabbccdd00112233,,LOGICAL\x20VOLUME",
    },
    DiskSpec { size_gib: 1000, identity: r"1,0,,USB1,Virtual\x20Media" },
];

/// Rebuilds with `settings` for cp1 only.
fn set_node_settings(machine: &LiveMachine, settings: &str) {
    let mut nodes = machine.sandbox.parse_file("cluster.yaml")["nodes"].take();
    let identity = format!("name: cp1, role: master, ip: 192.0.2.11, mac: '{CP1_MAC}'");
    nodes[1] = crate::support::yaml::parse(&format!("{{{identity}, {settings}}}"));
    machine.rebuild_with_patch(&format!("nodes: {nodes}"));
}

/// The index of the disk that cp1's script installs on. If there is none, no disk may change.
#[track_caller]
fn find_installed_disk(machine: &LiveMachine) -> Option<usize> {
    let checksums = machine.compute_checksums();
    if !machine.try_install(CP1_MAC, INSTALL_CP1) {
        assert_eq!(machine.compute_checksums(), checksums);
        return None;
    }
    let arguments = machine.sandbox.read_file("installer-arguments");
    let device = arguments.lines().nth(1).unwrap();
    Some(machine.disks.iter().position(|disk| disk == device).unwrap())
}

#[test]
#[ignore = "needs root and loop devices"]
fn hints_select_exactly_one_disk_or_erase_nothing() {
    let machine = LiveMachine::with_disks("bare-metal", "{}", &SERVER_DISKS);
    for (hints, expected) in [
        ("wwn: '5000C500A1B2C3D4'", Some(0)),
        ("wwn: eui.0025385a11b1c2d3", Some(1)),
        ("wwn: '0x600508b1001c0011'", Some(2)),
        ("wwn: '3600508b1001c0011aabbccdd00112233'", Some(2)),
        ("wwn: '0x600508b1001c0011aabbccdd00112234'", None),
        ("serialNumber: S1", Some(0)),
        ("serialNumber: USB1", Some(3)),
        ("model: dellboss vd", Some(0)),
        ("model: SSD 980", Some(1)),
        ("model: \"$(touch called)'.*\"", None),
        ("rotational: true", Some(2)),
        ("rotational: false", None),
        ("rotational: false, minSizeGiB: 241", Some(1)),
        ("minSizeGiB: 900", None),
        ("minSizeGiB: 901", None),
        ("serialNumber: S1, rotational: true", None),
    ] {
        set_node_settings(&machine, &format!("disk: {{{hints}}}"));
        assert_eq!(find_installed_disk(&machine), expected, "{hints}");
    }
    assert!(!machine.sandbox.exists("called"));
    let with_disk_argument = machine.run_script(CP1_MAC, &format!("{INSTALL_CP1} $DISK0"));
    assert_eq!(with_disk_argument.code, Some(2));
}

#[test]
#[ignore = "needs root and loop devices"]
fn machine_that_lacks_a_requirement_is_not_erased() {
    let machine =
        LiveMachine::with_disks("bare-metal", "nodeDefaults: {disk: DISK0}", &SERVER_DISKS);
    for (settings, expected) in [
        ("partitions: [{mountPath: /var, sizeGiB: 139}]", Some(0)),
        ("partitions: [{mountPath: /var, sizeGiB: 140}]", None),
        ("partitions: [{mountPath: /var, sizeGiB: 899, disk: DISK1}]", Some(0)),
        ("partitions: [{mountPath: /var, sizeGiB: 900, disk: DISK1}]", None),
        ("mirrorDisks: [/dev/disk/by-path/missing]", None),
        ("mirrorDisks: [DISK1p1]", None),
        ("mirrorDisks: [DISK0], disk: {serialNumber: S1}", None),
        ("mirrorDisks: [DISK0], disk: DISK1, partitions: [{mountPath: /var, sizeGiB: 500}]", None),
        ("encryption: {tpm2: true}", None),
        ("multipath: true", None),
    ] {
        set_node_settings(&machine, settings);
        assert_eq!(find_installed_disk(&machine), expected, "{settings}");
    }
}

#[test]
#[ignore = "needs root and loop devices"]
fn install_removes_old_signatures_from_mirror_disks_only() {
    let patch = format_defaults_patch("disk: DISK0, mirrorDisks: [DISK1]");
    let machine = LiveMachine::with_disks("bare-metal", &patch, &SERVER_DISKS[..3]);
    let script = format!(
        "mkfs.ext4 -qF -L old ${{DISK1}}p1; mkfs.ext4 -qF -L data ${{DISK2}}p1; {INSTALL_CP1} >&2; \
         for disk in $DISKS; do blkid -p -o value -s LABEL ${{disk}}p1 || echo none; done"
    );
    assert_eq!(machine.run_script(CP1_MAC, &script).assert_success().stdout, "boot\nnone\ndata\n");
}

#[test]
#[ignore = "needs root and loop devices"]
fn multipath_combines_the_paths_of_one_disk() {
    let create_path = || DiskSpec { size_gib: 200, identity: "0,1,0x5000c500a1b2c3d4,,LUN" };
    let multipath_device = DiskSpec { size_gib: 200, identity: "0,1,,," };
    let disks = [create_path(), create_path(), multipath_device];
    let machine = LiveMachine::with_disks("bare-metal", "{}", &disks);
    for path in &machine.disks[..2] {
        machine
            .sandbox
            .write_file(&path.replace("/dev", "multipath"), format!("{}\n", machine.disks[2]));
    }
    for (settings, expected) in [
        ("disk: {model: LUN}", None),
        ("disk: {model: LUN}, multipath: true", Some(2)),
        ("disk: DISK1, multipath: true", Some(2)),
        // multipathd is running by now.
        ("disk: {model: LUN}", None),
    ] {
        set_node_settings(&machine, settings);
        assert_eq!(find_installed_disk(&machine), expected, "{settings}");
    }
    assert!(machine.sandbox.read_file("systemctl.log").contains("start multipathd.service"));
}

#[test]
#[ignore = "needs root and loop devices"]
fn network_boot_installs_once_on_the_hinted_disk_of_its_machine() {
    let patch = format_defaults_patch("disk: {model: Samsung}");
    let machine = LiveMachine::with_disks("bare-metal", &patch, &SERVER_DISKS[..2]);
    let sandbox = &machine.sandbox;
    machine.extract_guard("out/boot/live.ign");
    let plan_path = "/etc/oc-upi-install-plan";
    sandbox.write_file(
        "plan",
        &decode_files(&sandbox.parse_file("out/boot/install/cp1.ign"))[plan_path],
    );
    sandbox.replace_text("guard", plan_path, "./plan");
    sandbox.write_file("cmdline", "ignition.firstboot\n");

    assert!(!machine.try_install("52:54:00:00:00:99", UNATTENDED_INSTALL));
    assert!(machine.try_install(CP1_MAC, UNATTENDED_INSTALL));
    let marker =
        machine.run_script(CP1_MAC, "debugfs -R 'cat oc-upi-cluster-id' ${DISK1}p1").stdout;
    assert_eq!(marker.trim(), sandbox.parse_file("out/metadata.json")["clusterID"]);
    assert!(!machine.try_install(CP1_MAC, UNATTENDED_INSTALL));
}

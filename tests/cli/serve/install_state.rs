//! Each machine is offered the installer once for each cluster.

use std::net::TcpListener;

use super::{
    BOOTSTRAP, CP1, LOOPBACK_CLUSTER, ServeProcess, UNLISTED_CLIENT, build_loopback_cluster,
};
use crate::boot::build_sealed;
use crate::sandbox::Sandbox;

const REINSTALL_FLAG: &str = r#""path":"/etc/oc-upi-reinstall""#;

pub(super) fn read_cluster_id(sandbox: &Sandbox) -> String {
    sandbox.parse_file("out/metadata.json")["clusterID"].as_str().unwrap().to_owned()
}

pub(super) fn get_state_path(sandbox: &Sandbox, file_name: &str) -> String {
    format!("out/.oc-upi/installed-v1/{}/{file_name}", read_cluster_id(sandbox))
}

fn get_report_path(sandbox: &Sandbox, node: &str) -> String {
    format!("installed/{}/{node}", read_cluster_id(sandbox))
}

impl ServeProcess<'_> {
    /// Whether each loader, and a copied entry, would install the machine with this last byte.
    #[track_caller]
    pub(super) fn is_installer_offered(&self, last_byte: u8) -> bool {
        let (client, mac) = (self.create_client(200), format!("52-54-00-00-00-{last_byte}"));
        let paths = [
            format!("ipxe/{mac}.ipxe"),
            format!("pxelinux.cfg/01-{mac}"),
            format!("grub/grub.cfg-01-{mac}"),
        ];
        let entries =
            paths.map(|path| client.get(&format!("tftp/{path}")).into_text().contains("kernels/"));
        let kernel =
            client.request_with_header("HEAD", &format!("kernels/{mac}"), "").status == 200;
        assert_eq!(entries, [kernel; 3]);
        kernel
    }
}

#[test]
fn install_state_persists_until_fresh_build() {
    let sandbox = build_loopback_cluster("{}");
    let server = ServeProcess::start(&sandbox, "");
    assert!(server.is_installer_offered(11) && server.is_installer_offered(11));
    server.create_client(CP1).get("nodes/cp1.ign").into_text();
    assert!(!server.is_installer_offered(11) && server.is_installer_offered(12));
    drop(server);

    let server = ServeProcess::start(&sandbox, "");
    assert!(!server.is_installer_offered(11) && !server.is_installer_offered(21));
    sandbox.patch_cluster_file(&format!(
        "{LOOPBACK_CLUSTER}  - {{name: app1, role: worker, mac: '52:54:00:00:00:21'}}"
    ));
    sandbox.run_command("build --dir out").assert_success();
    assert!(!server.is_installer_offered(11) && server.is_installer_offered(21));

    let old = server.create_client(BOOTSTRAP).get("bootstrap.ign").into_text();
    sandbox.run_command("build --dir out --fresh").assert_success();
    assert!(server.is_installer_offered(11));
    assert!(server.create_client(BOOTSTRAP).get("bootstrap.ign").into_text() != old);
    server.stop().assert_output_contains("a new cluster");
}

#[test]
fn unlisted_clients_and_partial_requests_mark_nothing() {
    let sandbox = build_loopback_cluster("{}");
    let server = ServeProcess::start(&sandbox, "");
    let (node, unlisted_client) =
        (server.create_client(CP1), server.create_client(UNLISTED_CLIENT));
    node.get("kernels/52-54-00-00-00-11").into_text();
    node.request_with_header("HEAD", "nodes/cp1.ign", "");
    node.request_with_header("GET", "nodes/cp1.ign", "User-Agent: oc-upi/1");
    for path in [
        "kernels/52-54-00-00-00-11",
        "images/rootfs.img",
        "live.ign?node=cp1",
        "nodes/cp1.ign",
        "nodes/cp3.ign",
    ] {
        unlisted_client.get(path).into_text();
    }
    assert_eq!(unlisted_client.get(&get_report_path(&sandbox, "cp1")).status, 404);
    assert!(server.is_installer_offered(11) && server.is_installer_offered(13));
}

#[test]
fn node_without_ip_is_identified_by_its_kernel_download() {
    let sandbox = build_loopback_cluster("{}");
    // The boot loader and the live system may lease different addresses.
    for live_address in [50, 51] {
        let server = ServeProcess::start(&sandbox, "--reinstall cp3");
        assert!(server.is_installer_offered(13));
        server.create_client(50).get("kernels/52-54-00-00-00-13").into_text();
        server.create_client(live_address).get("images/rootfs.img").into_text();
        server.create_client(live_address).get("nodes/cp3.ign").into_text();
        assert!(!server.is_installer_offered(13));
    }
    sandbox
        .run_command("serve --dir out --reinstall cp4")
        .assert_failure()
        .assert_output_contains("cp4");
}

#[test]
fn release_4_2_is_installed_after_disk_image_download() {
    let sandbox = build_sealed("bare-metal", &format!("{LOOPBACK_CLUSTER}release: 4.2.0"));
    for name in ["installer-kernel", "metal-bios.raw.gz"] {
        sandbox.write_file(&format!("custom/rhcos-4.2.0-x86_64-{name}"), name);
    }
    sandbox.write_file("custom/rhcos-metal-uefi.raw.gz", vec![0; 32 << 20]);
    let server = ServeProcess::start(&sandbox, "--images custom");
    server.create_client(CP1).get("nodes/cp1.ign").into_text();
    assert!(server.is_installer_offered(11));
    let client = server.create_client(CP1);
    let aborted_download = client.send_request("GET", "images/metal-uefi.raw.gz", "");
    aborted_download.peek(&mut [0]).unwrap();
    drop(aborted_download);
    client.request_with_header("GET", "images/metal-bios.raw.gz", "Range: bytes=0-3");
    assert!(server.is_installer_offered(11));
    client.get("images/metal-bios.raw.gz").into_text();
    assert!(!server.is_installer_offered(11));
}

#[test]
fn single_node_is_installed_after_bootstrap_config_download() {
    let node = "{name: node, role: master, ip: 127.0.9.11, mac: '52:54:00:00:00:11'}";
    let sandbox = build_loopback_cluster(&format!(
        "{{nodes: [{node}], network: {{loadBalancer: 127.0.9.11}}}}"
    ));
    let server = ServeProcess::start(&sandbox, "");
    server.create_client(CP1).get("nodes/node.ign").into_text();
    assert!(server.is_installer_offered(11));
    server.create_client(CP1).get("bootstrap.ign").into_text();
    assert!(!server.is_installer_offered(11));
    drop(server);

    let (server, proxy) = (ServeProcess::start(&sandbox, "--reinstall node --allow 127.0.9.3"), 3);
    server.create_client(proxy).get("bootstrap.ign").into_text();
    assert!(server.is_installer_offered(11));
    server.create_client(CP1).get("nodes/node.ign").into_text();
    server.create_client(proxy).get("bootstrap.ign").into_text();
    assert!(!server.is_installer_offered(11));
}

#[test]
fn requests_get_503_during_a_commit() {
    let sandbox = build_loopback_cluster("{}");
    let server = ServeProcess::start(&sandbox, "");
    sandbox.write_file("out/.oc-upi/journal.json", "{}");
    assert_eq!(server.create_client(BOOTSTRAP).get("bootstrap.ign").status, 503);
    std::fs::remove_file(sandbox.get_path("out/.oc-upi/journal.json")).unwrap();
    assert_eq!(server.create_client(BOOTSTRAP).get("bootstrap.ign").status, 200);
}

#[test]
fn removed_bootstrap_node_is_not_served() {
    let sandbox = build_loopback_cluster("{}");
    let remaining_lines: Vec<_> =
        LOOPBACK_CLUSTER.lines().filter(|line| !line.contains("role: bootstrap")).collect();
    sandbox.patch_cluster_file(&remaining_lines.join("\n"));
    sandbox.run_command("build --dir out").assert_success();
    let server = ServeProcess::start(&sandbox, "");
    assert!(!server.is_installer_offered(10) && server.is_installer_offered(11));
    assert_ne!(server.create_client(BOOTSTRAP).get("bootstrap.ign").status, 200);
}

#[test]
fn live_system_report_marks_a_node_behind_nat() {
    let sandbox = build_loopback_cluster("{}");
    let server = ServeProcess::start(&sandbox, "");
    let client = server.create_client(UNLISTED_CLIENT);
    assert_ne!(client.request_with_header("POST", "installed/other-cluster/cp1", "").status, 200);
    assert!(server.is_installer_offered(11));
    client.request_with_header("POST", &get_report_path(&sandbox, "cp1"), "").into_text();
    assert!(!server.is_installer_offered(11) && server.is_installer_offered(12));
}

#[test]
fn reinstall_disables_the_guard_for_one_node_once() {
    let sandbox = build_loopback_cluster("{}");
    let server = ServeProcess::start(&sandbox, "--reinstall cp1");
    let client = server.create_client(CP1);
    assert!(client.get("live.ign?node=cp1").into_text().contains(REINSTALL_FLAG));
    assert!(!client.get("live.ign?node=cp2").into_text().contains(REINSTALL_FLAG));
    assert!(!client.get("nodes/cp1.ign").into_text().contains(REINSTALL_FLAG));
    assert!(!client.get("live.ign?node=cp1").into_text().contains(REINSTALL_FLAG));
}

#[test]
fn version_0_1_0_state_and_entries_survive_a_replaced_nic() {
    let sandbox = build_loopback_cluster("{}");
    sandbox.write_file(&get_state_path(&sandbox, "mac-52-54-00-00-00-11"), "");
    let server = ServeProcess::start(&sandbox, "");
    let client = server.create_client(UNLISTED_CLIENT);
    assert_eq!(client.get("images/kernel?mac=52-54-00-00-00-11").status, 410);
    assert_eq!(client.get("images/kernel?mac=52-54-00-00-00-12").status, 200);
    sandbox.replace_text("cluster.yaml", "00:00:11", "00:00:31");
    sandbox.run_command("build --dir out").assert_success();
    assert!(!server.is_installer_offered(31) && server.is_installer_offered(12));
}

#[test]
fn unwritable_state_directory_falls_back_to_the_home_directory() {
    let sandbox = build_loopback_cluster("{}");
    // Unlike permissions, a file in place of the directory also stops root.
    sandbox.write_file("out/.oc-upi/installed-v1", "");
    ServeProcess::start(&sandbox, "").create_client(CP1).get("nodes/cp1.ign").into_text();
    let server = ServeProcess::start(&sandbox, "");
    assert!(!server.is_installer_offered(11) && server.is_installer_offered(12));
    drop(server);

    std::fs::remove_dir_all(sandbox.get_path("home/.local")).unwrap();
    sandbox.write_file("home/.local", "");
    let server = ServeProcess::start(&sandbox, "");
    assert!(!server.is_installer_offered(11) && !server.is_installer_offered(12));
}

#[test]
fn worker_is_installed_after_the_bootstrap_certificates_expire() {
    let sandbox = build_loopback_cluster("{}");
    sandbox.age_installer(time::Duration::days(365));
    sandbox.run_command("build --dir out --fresh").assert_success();
    for path in ["out/bootstrap.ign", "out/boot/bootstrap.ign"] {
        std::fs::remove_file(sandbox.get_path(path)).unwrap();
    }
    let worker = "  - {name: app1, role: worker, ip: 127.0.9.21, mac: '52:54:00:00:00:21'}";
    sandbox.patch_cluster_file(&format!("{LOOPBACK_CLUSTER}{worker}"));
    sandbox.run_command("build --dir out").assert_success();
    let server = ServeProcess::start(&sandbox, "");
    assert!(server.is_installer_offered(21));
    server.create_client(21).get("live.ign?node=app1").into_text();
    assert!(server.create_client(21).get("nodes/app1.ign").into_text().contains("/config/worker"));
    assert!(!server.is_installer_offered(21));
}

#[test]
fn reinstall_request_reaches_only_a_running_server_of_the_same_directory() {
    let address = TcpListener::bind("127.0.9.2:0").unwrap().local_addr().unwrap();
    let [sandbox, other_cluster] =
        [(); 2].map(|()| build_loopback_cluster(&format!("bootServer: http://{address}")));
    let server = ServeProcess::start_on_default_address(&sandbox, "");
    server.create_client(CP1).get("nodes/cp1.ign").into_text();
    other_cluster.run_command("serve --dir out --reinstall cp1").assert_failure();
    sandbox.run_command("serve --dir out --reinstall cp1 --allow 127.0.9.3").assert_failure();
    assert!(!server.is_installer_offered(11));
    sandbox.run_command("serve --dir out --reinstall cp1").assert_success();
    assert!(server.is_installer_offered(11));
}

#[test]
fn preflight_accepts_the_boot_entry_of_an_installed_node() {
    let address = TcpListener::bind("127.0.9.2:0").unwrap().local_addr().unwrap();
    let sandbox = build_loopback_cluster(&format!("bootServer: http://{address}"));
    let server = ServeProcess::start_on_default_address(&sandbox, "");
    server.create_client(CP1).get("nodes/cp1.ign").into_text();
    assert!(!server.is_installer_offered(11));
    let result = sandbox.run_command("preflight --dir out --format json");
    assert!(
        !result.list_rule_names().iter().any(|rule| rule.starts_with("boot-file-")),
        "{}",
        result.stdout
    );
    server.wait_for_log("fetched tftp/ipxe/52-54-00-00-00-12.ipxe");
}

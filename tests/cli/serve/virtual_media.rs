//! The nodes' ISOs, as a BMC reads them.

use std::fs;
use std::net::TcpListener;

use super::install_state::{get_state_path, read_cluster_id};
use super::{CP1, ServeProcess, build_loopback_cluster};
use crate::iso::base_image::BaseImage;
use crate::iso::{add_cached_iso, decode_config_files, parse_live_config};
use crate::sandbox::Sandbox;
use crate::support::encoding::compute_ignition_hash;

/// The last byte of an address that belongs to no node.
const BMC: u8 = 150;
const BOOT_SERVER: &str = "http://127.0.9.2:8080/";

pub(super) fn build_cluster_with_base(patch: &str) -> Sandbox {
    let sandbox = build_loopback_cluster(patch);
    sandbox.write_file("base.iso", BaseImage::default().build());
    sandbox
}

pub(super) fn get_iso_path(sandbox: &Sandbox, node: &str) -> String {
    let result = sandbox.run_command(&format!("iso --dir out --print-urls --node {node}"));
    result.assert_success().stdout.trim().split_once(BOOT_SERVER).unwrap().1.to_owned()
}

fn write_iso(sandbox: &Sandbox, node: &str) -> Vec<u8> {
    sandbox
        .run_command(&format!("iso --dir out --base base.iso --node {node} --output isos"))
        .assert_success();
    fs::read(sandbox.get_path(&format!("isos/{node}.iso"))).unwrap()
}

#[test]
fn stream_equals_the_written_iso_in_every_range() {
    let sandbox = build_cluster_with_base("{}");
    let server = ServeProcess::start(&sandbox, "--base base.iso");
    let bmc = server.create_client(BMC);
    for node in ["bootstrap", "cp1"] {
        let (path, expected_iso) = (get_iso_path(&sandbox, node), write_iso(&sandbox, node));
        assert!(bmc.get(&path).body == expected_iso);
        let head = bmc.request_with_header("HEAD", &path, "");
        assert!(head.body.is_empty() && head.head.contains("accept-ranges: bytes"));
        assert!(head.head.contains(&format!("content-length: {}\r", expected_iso.len())));
        // An odd size puts range boundaries inside the embed areas.
        for (index, expected_part) in expected_iso.chunks(2999).enumerate() {
            let range = format!("Range: bytes={}-{}", index * 2999, index * 2999 + 2998);
            let response = bmc.request_with_header("GET", &path, &range);
            assert!(response.status == 206 && response.body == expected_part, "{range}");
        }
        server.wait_for_log(&format!("{BOOT_SERVER}{path}"));
    }
    assert_eq!(sandbox.read_file("serve.log").matches("127.0.9.150").count(), 2);
}

#[test]
fn url_is_secret_and_stable_until_a_fresh_build() {
    let sandbox = build_cluster_with_base("{}");
    drop(ServeProcess::start(&sandbox, "--base base.iso"));
    let path = get_iso_path(&sandbox, "cp1");
    assert!(sandbox.read_file("serve.log").contains(&path));
    assert!(path.ends_with("/cp1.iso") && path.len() < 40);

    let server = ServeProcess::start(&sandbox, "--base base.iso");
    let get_status = |path: &str| server.create_client(CP1).get(path).status;
    assert_eq!(get_status(&path), 200);
    let token = path.split('/').nth(1).unwrap();
    for wrong_path in [
        path.replace("cp1", "bootstrap"),
        path.replace(token, &token[1..]),
        path.replace(token, ""),
        "iso/cp1.iso".to_owned(),
    ] {
        assert_eq!(get_status(&wrong_path), 404, "{wrong_path}");
    }
    assert!(
        sandbox
            .read_tree("out/boot")
            .values()
            .all(|file| !String::from_utf8_lossy(file).contains(token))
    );

    sandbox.run_command("build --dir out --fresh").assert_success();
    assert_eq!((get_status(&path), get_status(&get_iso_path(&sandbox, "cp1"))), (404, 200));
}

#[test]
fn stream_follows_a_rebuild_and_continues_during_it() {
    let sandbox = build_cluster_with_base("{}");
    let server = ServeProcess::start(&sandbox, "--base base.iso");
    let (bmc, path) = (server.create_client(BMC), get_iso_path(&sandbox, "cp1"));
    let old_iso = bmc.get(&path).body;
    sandbox.write_file("out/.oc-upi/journal.json", "{}");
    assert!(bmc.get(&path).body == old_iso);
    fs::remove_file(sandbox.get_path("out/.oc-upi/journal.json")).unwrap();

    sandbox.patch_cluster_file("nodeDefaults: {disk: /dev/sdb}");
    sandbox.run_command("build --dir out").assert_success();
    let new_iso = bmc.get(&path).body;
    assert!(new_iso != old_iso && new_iso == write_iso(&sandbox, "cp1"));
}

#[test]
fn oversized_config_is_served_with_a_pinned_hash() {
    let sandbox = build_cluster_with_base("{}");
    let expected_config = parse_live_config(&write_iso(&sandbox, "cp1"));
    sandbox.write_file("base.iso", BaseImage::with_area_sizes(1500, 1139).build());
    let pointer = parse_live_config(&write_iso(&sandbox, "cp1"));
    assert!(decode_config_files(&pointer).is_empty());

    // The config does not depend on the base image, so this server needs none.
    let server = ServeProcess::start(&sandbox, "");
    let source = &pointer["ignition"]["config"]["replace"];
    let path = source["source"].as_str().unwrap().strip_prefix(BOOT_SERVER).unwrap();
    let config = server.create_client(CP1).get(path).into_text();
    assert_eq!(source["verification"]["hash"], compute_ignition_hash(&config));
    assert!(serde_json::from_str::<serde_json::Value>(&config).unwrap() == expected_config);
    assert!(server.is_installer_offered(11));
}

#[test]
fn base_comes_from_the_cache_or_the_image_directory() {
    let sandbox = build_cluster_with_base("{}");
    let (path, expected_iso) = (get_iso_path(&sandbox, "cp1"), write_iso(&sandbox, "cp1"));
    let mut base_iso = BaseImage::default().build();
    sandbox.write_file("custom/any-name.iso", &base_iso);
    assert!(
        ServeProcess::start(&sandbox, "--images custom").create_client(BMC).get(&path).body
            == expected_iso
    );

    let cache_path = add_cached_iso(&sandbox, &base_iso);
    let server = ServeProcess::start(&sandbox, "");
    assert!(server.create_client(BMC).get(&path).body == expected_iso);
    assert!(server.create_client(BMC).get("images/live.iso").body == base_iso);
    base_iso[0] ^= 1;
    sandbox.write_file(&cache_path, base_iso);
    assert_eq!(server.create_client(BMC).get(&path).status, 404);
    assert!(sandbox.read_file(&get_state_path(&sandbox, "event-rejection-cp1")).contains("404"));

    let result = sandbox.run_command("serve --dir out --listen 127.0.0.1:0 --base cluster.yaml");
    result.assert_failure().assert_output_contains("cluster.yaml");
}

#[test]
fn bootstrap_node_gets_no_iso_without_a_valid_bootstrap_config() {
    let sandbox = build_cluster_with_base("{}");
    let paths = ["bootstrap", "cp1"].map(|node| get_iso_path(&sandbox, node));
    for path in ["out/bootstrap.ign", "out/boot/bootstrap.ign"] {
        fs::remove_file(sandbox.get_path(path)).unwrap();
    }
    let server = ServeProcess::start(&sandbox, "--base base.iso");
    assert!(!sandbox.read_file("serve.log").contains(&paths[0]));
    assert_eq!(paths.map(|path| server.create_client(BMC).get(&path).status), [410, 200]);
}

#[test]
fn events_are_stored_for_other_processes() {
    let sandbox = build_cluster_with_base("{}");
    let server = ServeProcess::start(&sandbox, "--base base.iso");
    let (bmc, path) = (server.create_client(BMC), get_iso_path(&sandbox, "cp1"));
    let list_events = || {
        let names = sandbox.read_tree(&get_state_path(&sandbox, "")).into_keys();
        names.filter_map(|name| Some(name.strip_prefix("event-")?.to_owned())).collect::<Vec<_>>()
    };
    bmc.request_with_header("HEAD", &path, "");
    bmc.request_with_header("GET", &path, "User-Agent: oc-upi/1");
    bmc.get("nodes/cp1.ign").into_text();
    assert!(list_events().is_empty());

    bmc.request_with_header("GET", &path, "Range: bytes=0-9");
    assert_eq!(list_events(), ["media-cp1"]);
    assert!(server.is_installer_offered(11));
    bmc.request_with_header("POST", &format!("installed/{}/cp1", read_cluster_id(&sandbox)), "")
        .into_text();
    assert_eq!(bmc.get("bootstrap.ign").status, 403);
    server.create_client(12).get("nodes/cp2.ign").into_text();
    assert_eq!(list_events(), ["config-cp2", "media-cp1", "rejection-bootstrap", "report-cp1"]);
    // The live system reads its ISO until it reboots.
    assert!(!server.is_installer_offered(11) && bmc.get(&path).status == 200);
}

#[test]
fn reinstall_is_granted_once_and_never_embedded() {
    let single_node = "{nodes: [{name: cp1, role: master, ip: 127.0.9.11, mac: '52:54:00:00:00:11'}], \
                       network: {loadBalancer: 127.0.9.11}}";
    for patch in ["{}", single_node] {
        let sandbox = build_cluster_with_base(patch);
        let (expected_iso, cluster_id) = (write_iso(&sandbox, "cp1"), read_cluster_id(&sandbox));
        let query_path = format!("reinstall/{cluster_id}/cp1");
        assert_eq!(
            ServeProcess::start(&sandbox, "").create_client(CP1).get(&query_path).status,
            404
        );

        let server = ServeProcess::start(&sandbox, "--base base.iso --reinstall cp1");
        assert!(server.create_client(BMC).get(&get_iso_path(&sandbox, "cp1")).body == expected_iso);
        let node = server.create_client(CP1);
        // A single node's Ignition runs before its guard.
        node.get("bootstrap.ign");
        assert_eq!(node.get("reinstall/other-cluster/cp1").status, 404);
        assert_eq!(node.get(&query_path).into_text(), cluster_id);
        assert_eq!(node.get(&query_path).status, 404);
    }
}

#[test]
fn preflight_requires_only_the_images_that_nodes_boot() {
    let address = TcpListener::bind("127.0.9.2:0").unwrap().local_addr().unwrap();
    let sandbox = build_cluster_with_base(&format!("bootServer: http://{address}"));
    fs::remove_dir_all(sandbox.get_path("home/.cache/oc-upi/v1/images")).unwrap();
    let count_missing_files = |options: &str| {
        let _server = ServeProcess::start_on_default_address(&sandbox, options);
        let rules = sandbox.run_command("preflight --dir out --format json").list_rule_names();
        rules.iter().filter(|rule| *rule == "boot-file-missing").count()
    };
    assert_eq!(["", "--base base.iso"].map(count_missing_files), [3, 0]);

    let mut cluster = sandbox.parse_file("cluster.yaml");
    for (index, node) in cluster["nodes"].as_array_mut().unwrap().iter_mut().enumerate() {
        let address = format!("redfish-virtualmedia://127.0.9.{}:9", 150 + index);
        node["bmc"] = serde_json::json!({"address": address, "username": "admin", "password": {"file": "bmc-password"}});
    }
    sandbox.write_file("bmc-password", "planted-password");
    sandbox.write_file("cluster.yaml", cluster.to_string());
    sandbox.run_command("build --dir out").assert_success();
    assert_eq!(["", "--base base.iso"].map(count_missing_files), [1, 0]);
}

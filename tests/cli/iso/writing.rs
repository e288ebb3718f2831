//! The files that `iso` writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use time::Duration;

use super::base_image::{BaseImage, DEFAULT_KERNEL_ARGUMENTS};
use super::*;
use crate::support::encoding::compute_ignition_hash;

fn list_output_files(sandbox: &Sandbox) -> Vec<String> {
    sandbox.read_tree("isos").into_keys().collect()
}

#[test]
fn each_node_gets_its_config_network_and_kernel_arguments() {
    let sandbox = build_cluster("{}");
    let result = run_iso(&sandbox, "").assert_success();
    assert_eq!(result.stdout.lines().count(), 6);
    for (node, address) in
        [("bootstrap", "192.0.2.10"), ("cp2", "192.0.2.12"), ("app1", "192.0.2.21")]
    {
        let iso = read_iso(&sandbox, node);
        assert_eq!(iso.len(), BaseImage::default().build().len());
        let live_files = decode_config_files(&parse_live_config(&iso));
        assert!(live_files["/etc/coreos/dest.ign"] == read_node_config(&sandbox, node));
        let keyfiles = select_directory(read_embedded_files(&iso), KEYFILE_PREFIX);
        assert!(!keyfiles.is_empty() && keyfiles == read_node_keyfiles(&sandbox, node));
        let text = String::from_utf8_lossy(&iso);
        for command in ["linux", "append"] {
            let line =
                text.split(&format!("{command} {DEFAULT_KERNEL_ARGUMENTS} ")).nth(1).unwrap();
            assert!(line.lines().next().unwrap().contains(&format!("ip={address}:")), "{command}");
        }
    }
}

#[test]
fn bootstrap_and_single_node_pin_the_hash_of_bootstrap_config() {
    for (patch, node) in [("{}", "bootstrap"), (SINGLE_NODE, "cp1")] {
        let sandbox = build_cluster(patch);
        let result = run_iso(&sandbox, &format!("--node {node}")).assert_success();
        assert!(result.stderr.contains("oc-upi serve"));
        let mut config = parse_live_config(&read_iso(&sandbox, node));
        if let Some(destination_config) = decode_config_files(&config).get("/etc/coreos/dest.ign") {
            config = serde_json::from_slice(destination_config).unwrap();
        }
        let source = &config["ignition"]["config"]["merge"][0];
        assert_eq!(source["source"], "http://192.0.2.2:8080/bootstrap.ign");
        let expected_hash = compute_ignition_hash(sandbox.read_file("out/boot/bootstrap.ign"));
        assert_eq!(source["verification"]["hash"], expected_hash);
    }
}

#[test]
fn isos_need_no_server_without_boot_server() {
    for patch in ["", SINGLE_NODE] {
        let sandbox = build_cluster(&format!("{patch}bootServer: null"));
        run_iso(&sandbox, "").assert_success().assert_output_lacks("oc-upi serve");
        assert!(sandbox.exists("isos/cp1.iso"));
        sandbox
            .run_command("iso --dir out --print-urls")
            .assert_failure()
            .assert_output_contains("bootServer");
    }
}

#[test]
fn node_option_selects_by_short_or_qualified_name() {
    let sandbox = build_cluster("{}");
    run_iso(&sandbox, "--node app2 --node CP1.demo.example.com,app2").assert_success();
    assert_eq!(list_output_files(&sandbox), ["app2.iso", "cp1.iso"]);
}

#[test]
fn output_is_private_reproducible_and_replaces_leftovers() {
    let sandbox = build_cluster("{}");
    run_iso(&sandbox, "--node cp1").assert_success();
    let first_iso = read_iso(&sandbox, "cp1");
    sandbox.write_file("isos/cp1.iso", "an old ISO");
    sandbox.write_file("isos/.cp1.iso.partial-abcdef", "from a killed run");
    run_iso(&sandbox, "--node cp1").assert_success();
    assert!(read_iso(&sandbox, "cp1") == first_iso);
    assert_eq!(list_output_files(&sandbox), ["cp1.iso"]);
    let get_mode =
        |path| fs::metadata(sandbox.get_path(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!((get_mode("isos"), get_mode("isos/cp1.iso")), (0o700, 0o600));
    assert!(fs::read(sandbox.get_path("base.iso")).unwrap() == BaseImage::default().build());
}

#[test]
fn default_base_is_the_verified_iso_in_the_cache() {
    let sandbox = build_cluster("{}");
    let run_without_base = || sandbox.run_command("iso --dir out --node cp1 --output isos");
    run_without_base().assert_failure().assert_output_contains("--boot-images iso");

    let mut iso = BaseImage::default().build();
    let cache_path = add_cached_iso(&sandbox, &iso);
    run_without_base().assert_success();
    let expected_iso = read_iso(&sandbox, "cp1");
    run_iso(&sandbox, "--node cp1").assert_success();
    assert!(read_iso(&sandbox, "cp1") == expected_iso);

    iso[0] ^= 1;
    sandbox.write_file(&cache_path, iso);
    run_without_base().assert_failure().assert_output_contains(RELEASE_ISO_NAME);
    assert!(sandbox.read_tree("isos") == [("cp1.iso".to_owned(), expected_iso)].into());
}

#[test]
fn expired_bootstrap_node_is_skipped_unless_named() {
    let sandbox = build_cluster("{}");
    sandbox.age_installer(Duration::days(2));
    sandbox.run_command("build --dir out --fresh").assert_success();
    run_iso(&sandbox, "--node bootstrap,app1").assert_failure();
    run_iso(&sandbox, "").assert_success();
    assert!(sandbox.exists("isos/app1.iso") && !sandbox.exists("isos/bootstrap.iso"));
}

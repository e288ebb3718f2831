//! `deploy NODE`.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{ALL_NODE_NAMES, MockSite, list_erased_names};
use crate::iso::base_image::BaseImage;
use crate::iso::{decode_config_files, parse_live_config};
use crate::servers::Server;
use crate::wait::csr::TestCsr;
use crate::wait::format_host_name;
use crate::wait::objects::{NODES_PATH, build_boot_images, build_worker_user_data};

const CURRENT_CONFIG_SOURCE: &str = "https://api-int.demo.example.com:22623/config/upgraded";
const UPGRADED_ISO_SUFFIX: &[u8] = &[7; 2048];

/// A running cluster without workers, which names a newer ISO. The server has that ISO.
fn start_upgraded_cluster() -> (MockSite, Server) {
    let site = MockSite::new();
    site.api.complete_bootstrap();
    site.api.register_ready_nodes(&["cp1", "cp2", "cp3"]);
    let merge = json!({"merge": [{"source": CURRENT_CONFIG_SOURCE}]});
    let config = json!({"ignition": {"version": "3.2.0", "config": merge}});
    site.api.put_object(build_worker_user_data(&config));
    let iso = [&BaseImage::default().build(), UPGRADED_ISO_SUFFIX].concat();
    let sha256 = hex::encode(Sha256::digest(&iso));
    let image_site = Server::serve_files([("/upgraded.iso".to_owned(), iso)].into());
    let disk = json!({"location": format!("{}/upgraded.iso", image_site.url()), "sha256": sha256});
    let artifacts = json!({"metal": {"formats": {"iso": {"disk": disk}}}});
    site.api.put_object(build_boot_images(
        &json!({"architectures": {"x86_64": {"artifacts": artifacts}}}),
    ));
    (site, image_site)
}

fn get_config_source(iso: &[u8]) -> Value {
    let files = decode_config_files(&parse_live_config(iso));
    let mut config: Value = serde_json::from_slice(&files["/etc/coreos/dest.ign"]).unwrap();
    config["ignition"]["config"]["merge"][0]["source"].take()
}

#[test]
fn worker_boots_the_config_and_image_that_the_cluster_names() {
    let (site, _image_site) = start_upgraded_cluster();
    let mut deploy = site.start_deploy("app2");
    let iso = site.send_boot_request("GET", &site.wait_for_iso_boot("app2", 1));
    assert!(iso.ends_with(UPGRADED_ISO_SUFFIX));
    assert_eq!(get_config_source(&iso), CURRENT_CONFIG_SOURCE);
    site.report_install("app2");

    for name in ["app1", "app2"] {
        site.api.put_object(TestCsr::for_client(&format_host_name(name)).to_object(name));
    }
    deploy.wait_for_event(&json!({"event": "csr-approved", "csr": "app2"}));
    site.api.register_ready_nodes(&["app2"]);
    site.api.put_object(
        TestCsr::for_serving(&format_host_name("app2"), "192.0.2.22").to_object("serving"),
    );
    assert_eq!(list_erased_names(&deploy.wait_for_exit(0)), ["app2"]);
    assert!(site.api.is_approved("serving") && !site.api.is_approved("app1"));
    site.assert_machines_unchanged(&ALL_NODE_NAMES[..5]);
}

#[test]
fn keep_boot_images_downloads_nothing() {
    let (site, image_site) = start_upgraded_cluster();
    let _deploy = site.start_deploy("app2 --keep-boot-images");
    let iso = site.send_boot_request("GET", &site.wait_for_iso_boot("app2", 1));
    assert_eq!(get_config_source(&iso), CURRENT_CONFIG_SOURCE);
    assert!(!iso.ends_with(UPGRADED_ISO_SUFFIX) && image_site.take_requests().is_empty());
}

#[test]
fn replaced_worker_is_erased_only_after_its_node_is_deleted() {
    let (site, _image_site) = start_upgraded_cluster();
    site.api.register_ready_nodes(&["app1"]);
    site.sandbox.run_command("build --dir out --replace-node app1").assert_success();
    let host_name = format_host_name("app1");
    site.run_deploy("app1").assert_failure().assert_output_contains(&host_name);
    site.assert_machines_unchanged(&ALL_NODE_NAMES);

    site.api.remove_object(&format!("{NODES_PATH}/{host_name}"));
    let _deploy = site.start_deploy("app1");
    site.wait_for_iso_boot("app1", 1);
}

#[test]
fn only_workers_of_a_running_cluster_can_be_named() {
    let site = MockSite::new();
    for name in ["cp1", "bootstrap", "app9", "app1"] {
        assert_eq!(site.run_deploy(name).assert_failure().stdout, "", "{name}");
    }
    site.assert_machines_unchanged(&ALL_NODE_NAMES);
}

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::{CONFIG_PATH, load_fixture, render_fixture, run_manifests};
use crate::sandbox::Sandbox;

const IGNITION: &str = "ignition --dir dir";

fn render_pointer_configs(fixture: &str) -> Sandbox {
    let sandbox = render_fixture(fixture, "4.22.0");
    sandbox.run_command(IGNITION).assert_success();
    sandbox
}

#[test]
fn pointer_configs_use_the_api_vip_and_are_idempotent() {
    let sandbox = render_pointer_configs("vsphere-zones");
    let pointer = sandbox.parse_file("dir/worker.ign");
    let source = &pointer["ignition"]["config"]["merge"][0]["source"];
    assert_eq!(source, "https://[fd00:40::5]:22623/config/worker");
    let metadata = sandbox.parse_file("dir/metadata.json");
    let infrastructure = sandbox.parse_file("dir/manifests/cluster-infrastructure-02-config.yml");
    assert_eq!(metadata["infraID"], infrastructure["status"]["infrastructureName"]);
    assert!(!sandbox.exists("dir/arbiter.ign"));

    let first_tree = sandbox.read_tree("dir");
    sandbox.run_command(IGNITION).assert_success();
    assert!(sandbox.read_tree("dir") == first_tree);
}

#[test]
fn edited_pointer_config_is_recorded_in_the_installer_state() {
    let sandbox = render_pointer_configs("none-single-node");
    let mut pointer = sandbox.parse_file("dir/master.ign");
    pointer["ignition"]["timeouts"] = json!({"httpTotal": 600});
    sandbox.write_file("dir/master.ign", pointer.to_string());
    sandbox.run_command(IGNITION).assert_success();
    let state = sandbox.parse_file("dir/.openshift_install_state.json");
    assert_eq!(
        state["*machine.Master"]["File"]["Data"],
        BASE64_STANDARD.encode(pointer.to_string())
    );
}

#[test]
fn pointer_config_of_another_cluster_is_rejected() {
    let [sandbox, other] = ["none-single-node"; 2].map(render_pointer_configs);
    sandbox.write_file("dir/worker.ign", other.read_file("dir/worker.ign"));
    sandbox.run_command(IGNITION).assert_failure().assert_output_contains("worker.ign");
}

#[test]
fn arbiter_gets_its_own_pointer_config() {
    let sandbox = load_fixture("vsphere-flat");
    let mut config = sandbox.parse_file(CONFIG_PATH);
    config["platform"] = json!({"none": {}});
    config["controlPlane"] = json!({"name": "master", "replicas": 2});
    config["arbiter"] = json!({"name": "arbiter", "replicas": 1});
    sandbox.write_file(CONFIG_PATH, config.to_string());
    run_manifests(&sandbox, "5.0.0", "").assert_success();
    sandbox.run_command(IGNITION).assert_success();
    let expected = sandbox.read_file("dir/master.ign").replace("/config/master", "/config/arbiter");
    assert_eq!(sandbox.read_file("dir/arbiter.ign"), expected);
}

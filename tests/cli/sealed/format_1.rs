//! Directories with build record 1 and install state `installed-v1`.

use serde_json::json;

use super::*;

fn open_fixture(name: &str) -> Sandbox {
    Sandbox::from_directory(&format!("fixtures/format-1/{name}"))
}

#[test]
fn worker_is_added_and_installed_nodes_stay_installed() {
    let sandbox = open_fixture("bare-metal");
    let rendered = sandbox.read_tree("out/rendered");
    sandbox.run_command("output --dir out").assert_success();
    edit_nodes(&sandbox, |nodes| {
        find_node(nodes, "cp1")["mac"] = "52:54:00:c0:03:0b".into();
        nodes.push(json!({"name": "app3", "role": "worker", "ip": "192.0.2.23"}));
    });
    sandbox.run_command(BUILD).assert_success();

    assert!(sandbox.exists("out/boot/nodes/app3.ign"));
    assert!(rendered == sandbox.read_tree("out/rendered"));
    let is_installed = |name| sandbox.exists(&get_marker_path(&sandbox, name));
    assert_eq!(["cp1", "cp2", "app1", "app3"].map(is_installed), [true, false, true, false]);
    assert_eq!(sandbox.parse_file("out/.oc-upi/record.json")["version"], 2);
    sandbox.run_command("plan --dir out --detailed-exitcode").assert_success();
}

#[test]
fn first_build_after_the_upgrade_still_detects_changes() {
    let sandbox = open_fixture("bare-metal");
    sandbox.write_file("agent.conf", "token=rotated\n");
    assert_rejected(&sandbox, BUILD).assert_output_contains("agent");

    let sandbox = open_fixture("bare-metal");
    edit_nodes(&sandbox, |nodes| find_node(nodes, "cp3")["name"] = "cp9".into());
    assert_rejected(&sandbox, BUILD).assert_output_contains("--replace-node");

    let sandbox = open_fixture("aws");
    sandbox.write_file(
        "fake-aws-credentials",
        "[default]\naws_access_key_id = NEW\naws_secret_access_key = rotated-key\n",
    );
    assert_rejected(&sandbox, BUILD).assert_output_contains("cloudCredentials");

    let sandbox = open_fixture("aro");
    write_terraform_state(
        &sandbox,
        "out/infra/terraform.tfstate",
        "azurerm_redhat_openshift_cluster",
    );
    sandbox.run_command("plan --dir out").assert_success().assert_output_lacks("--fresh");
    sandbox.patch_cluster_file("aro: {region: westus2}");
    assert_rejected(&sandbox, BUILD).assert_output_contains("westus2");
}

#[test]
fn cloud_nodes_keep_their_zones() {
    let sandbox = open_fixture("aws");
    let before = sandbox.parse_file(TERRAFORM_VARIABLES)["nodes"].clone();
    sandbox.append_text(
        "fake-aws-credentials",
        "[unused]\naws_access_key_id = A\naws_secret_access_key = unused-key\n",
    );
    let names = ["worker-2", "worker-1", "master-2", "master-1", "master-0"];
    let nodes = names.map(|name| json!({"name": name, "role": name.split('-').next()}));
    sandbox.patch_cluster_file(&json!({"workers": null, "nodes": nodes}).to_string());
    sandbox.patch_cluster_file("aws: {image: ami-0123456789abcdef1}");
    sandbox.run_command(BUILD).assert_success();
    let after = sandbox.parse_file(TERRAFORM_VARIABLES)["nodes"].clone();
    for name in names {
        assert!(before[name]["zone"].is_string());
        assert_eq!(after[name]["zone"], before[name]["zone"], "{name}");
    }
}

//! Changes to a sealed directory, by their class.

mod aro;
mod format_1;
mod fresh;
mod masters;
mod properties;
mod settings;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::build::BUILD;
use crate::sandbox::{CommandResult, Sandbox};

const TERRAFORM_VARIABLES: &str = "out/infra/terraform.tfvars.json";

/// Two failure domains on two vCenters, as a patch to the vSphere example.
const TWO_VCENTERS: &str = "vsphere: {cluster: null, datastore: null, failureDomains: [
    {name: east, region: r1, cluster: east, datastore: ds1},
    {name: west, region: r2, cluster: west, datastore: ds2, datacenter: dc2,
     vcenter: {server: vc2.example.com, user: u@vsphere.example, password: {file: fake-vcenter-password}}}]}";

/// An example with `patch` applied, built with an installer.
fn seal_example(name: &str, patch: &str) -> Sandbox {
    let sandbox = Sandbox::from_example(name);
    sandbox.add_installer("4.20.0");
    sandbox.patch_cluster_file(patch);
    sandbox.run_command(BUILD).assert_success();
    sandbox
}

/// The install directory without `.oc-upi/`.
fn read_visible_files(sandbox: &Sandbox) -> BTreeMap<String, Vec<u8>> {
    let mut files = sandbox.read_tree("out");
    files.retain(|path, _| !path.starts_with(".oc-upi/"));
    files
}

/// Runs a command that must fail and change nothing.
#[track_caller]
fn assert_rejected(sandbox: &Sandbox, arguments: &str) -> CommandResult {
    let read_state = || (read_visible_files(sandbox), sandbox.read_file("out/.oc-upi/record.json"));
    let before = read_state();
    let result = sandbox.run_command(arguments).assert_failure();
    assert!(before == read_state(), "`{arguments}` changed the directory");
    result
}

fn edit_nodes(sandbox: &Sandbox, edit: impl FnOnce(&mut Vec<Value>)) {
    let mut nodes = sandbox.parse_file("cluster.yaml")["nodes"].as_array().unwrap().clone();
    edit(&mut nodes);
    sandbox.patch_cluster_file(&serde_json::json!({"nodes": nodes}).to_string());
}

fn find_node<'a>(nodes: &'a mut [Value], name: &str) -> &'a mut Value {
    nodes.iter_mut().find(|node| node["name"] == name).unwrap()
}

/// The path of the install state's marker for the node `name`.
fn get_marker_path(sandbox: &Sandbox, name: &str) -> String {
    let metadata = sandbox.parse_file("out/metadata.json");
    format!("out/.oc-upi/installed-v1/{}/node-{name}", metadata["clusterID"].as_str().unwrap())
}

fn mark_installed(sandbox: &Sandbox, names: &[&str]) {
    for name in names {
        sandbox.write_file(&get_marker_path(sandbox, name), "");
    }
}

fn write_terraform_state(sandbox: &Sandbox, path: &str, resource_type: &str) {
    let instances = serde_json::json!([{"index_key": "master-0"}]);
    let resource = serde_json::json!({"mode": "managed", "type": resource_type, "name": "node", "instances": instances});
    sandbox
        .write_file(path, serde_json::json!({"version": 4, "resources": [resource]}).to_string());
}

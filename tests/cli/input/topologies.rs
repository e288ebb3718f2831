//! Arbiters, fencing, OS image streams and OKD, from cluster.yaml to install-config.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const BMC_DEFAULTS: &str = "nodeDefaults: {bmc: {username: admin, password: {file: bmc-password}}}";

fn create_sandbox(patch: &str) -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.write_file("bmc-password", "fake-bmc-password\n");
    sandbox.patch_cluster_file("release: 5.0.0");
    sandbox.patch_cluster_file(patch);
    sandbox
}

fn lower_to_install_config(sandbox: &Sandbox) -> Value {
    sandbox.run_command("install-config --dir lowered").assert_success();
    sandbox.parse_file("lowered/install-config.yaml")
}

/// Two masters with the given `bmc` values.
fn format_two_masters(first_bmc: &str, second_bmc: &str) -> String {
    format!(
        "{BMC_DEFAULTS}
nodes:
- {{name: bootstrap, role: bootstrap, ip: 192.0.2.10, mac: '52:54:00:c0:02:0a'}}
- {{name: cp1, role: master, ip: 192.0.2.11, mac: '52:54:00:c0:02:0b', bmc: {first_bmc}}}
- {{name: cp2, role: master, ip: 192.0.2.12, mac: '52:54:00:c0:02:0c', bmc: {second_bmc}}}"
    )
}

fn list_finding_paths(sandbox: &Sandbox, rule: &str) -> Vec<Value> {
    let report = sandbox.run_command("check --format json").parse_json();
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .filter(|finding| finding["rule"] == rule)
        .map(|finding| finding["path"].clone())
        .collect()
}

#[test]
fn arbiter_node_becomes_the_arbiter_pool() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.replace_text("cluster.yaml", "name: cp3, role: master", "name: cp3, role: arbiter");
    sandbox.patch_cluster_file("release: 5.0.0");
    let config = lower_to_install_config(&sandbox);
    assert_eq!(config["arbiter"], json!({"name": "arbiter", "replicas": 1}));
    assert_eq!(config["controlPlane"], json!({"name": "master", "replicas": 2}));
    sandbox.patch_cluster_file("release: 4.18.0");
    assert_eq!(list_finding_paths(&sandbox, "too-new-for-release"), ["nodes"]);
}

#[test]
fn bmcs_of_two_masters_become_fencing_credentials() {
    let sandbox = create_sandbox(&format_two_masters(
        "{address: 'redfish+https://bmc1.test/redfish/v1/Systems/1'}",
        "{address: 'redfish+https://bmc2.test/redfish/v1/Systems/1', username: root, verifyCertificate: false}",
    ));
    let expected = json!([
        {
            "hostName": "cp1.demo.example.com",
            "address": "redfish+https://bmc1.test/redfish/v1/Systems/1",
            "username": "admin",
            "password": "fake-bmc-password",
        },
        {
            "hostName": "cp2.demo.example.com",
            "address": "redfish+https://bmc2.test/redfish/v1/Systems/1",
            "username": "root",
            "password": "fake-bmc-password",
            "certificateVerification": "Disabled",
        },
    ]);
    assert_eq!(
        lower_to_install_config(&sandbox)["controlPlane"]["fencing"]["credentials"],
        expected
    );
}

#[test]
fn invalid_bmc_is_reported_at_its_node() {
    let sandbox = create_sandbox(&format_two_masters("{address: 'ipmi://bmc1.test'}", "null"));
    let report = sandbox.run_command("check --format json").assert_failure().parse_json();
    let mut paths: Vec<_> =
        report["findings"].as_array().unwrap().iter().map(|finding| &finding["path"]).collect();
    paths.dedup();
    assert_eq!(paths, ["nodes[2].bmc.address", "nodes[1].bmc.address"]);
}

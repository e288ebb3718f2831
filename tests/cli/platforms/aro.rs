//! Azure Red Hat OpenShift.

use std::os::unix::fs::PermissionsExt;

use super::{VARIABLES, assert_findings, create_sandbox, list_findings};

#[test]
fn check_enforces_aro_constraints() {
    let vnet = "aro: {vnet: {name: v, resourceGroup: g, masterSubnet: one, workerSubnet: One}}";
    let app_id = "aro: {resourceProviderObjectId: f1dd0a37-89c6-4e07-bcd1-ffd3d43d8875}";
    assert_findings(
        "aro",
        &[
            ("aro: null", "error platform-section platform"),
            ("release: stable-4.20", "error aro-release release"),
            ("aro: {domain: 1demo}", "error aro-domain aro.domain"),
            ("{name: d, aro: {domain: null}}", "error aro-domain name"),
            ("aro: {domain: demo.westus.aroapp.io}", "error aro-domain aro.domain"),
            ("aro: {podCidr: 10.128.0.0/19}", "error aro-range aro.podCidr"),
            ("aro: {podCidr: 100.64.0.0/14}", "error aro-range aro.podCidr"),
            ("aro: {podCidr: 172.28.0.0/14}", "error aro-range aro.podCidr"),
            ("aro: {serviceCidr: 172.30.0.0/23}", "error aro-range aro.serviceCidr"),
            ("aro: {serviceCidr: 'fd00::/16'}", "error aro-range aro.serviceCidr"),
            ("network: {machine: 10.0.0.0/27}", "error aro-range network.machine[0]"),
            ("network: {machine: 10.128.4.0/22}", "error aro-range network.machine[0]"),
            (vnet, "error aro-network aro.vnet.workerSubnet"),
            ("aro: {userDefinedRouting: true}", "error aro-network aro.userDefinedRouting"),
            ("workers: 2", "error aro-machines workers"),
            ("workers: 51", "error aro-machines workers"),
            ("masters: 5", "error aro-machines masters"),
            ("aro: {workerDiskGiB: 127}", "error aro-machines aro.workerDiskGiB"),
            ("aro: {masterSize: Standard_D4s_v5}", "error aro-machines aro.masterSize"),
            ("aro: {workerSize: Standard_D2s_v3}", "error aro-machines aro.workerSize"),
            (
                "{release: 4.18.1, aro: {workerSize: Standard_D4s_v6}}",
                "error aro-machines aro.workerSize",
            ),
            ("aro: {subscription: production}", "error aro-account aro.subscription"),
            (app_id, "error aro-account aro.resourceProviderObjectId"),
            ("aro: {managedResourceGroup: demo-rg}", "error aro-account aro.managedResourceGroup"),
            ("aro: {resourceGroup: ARO-demo}", "error aro-account aro.resourceGroup"),
            ("aro: {tags: {note: \"a\\nb\"}}", "error cloud-identifier aro.tags.note"),
            ("osImageStream: rhel-9", "error aro-unsupported osImageStream"),
            ("pullSecret: {file: fake-client-secret}", "error aro-account pullSecret"),
            ("proxy: {http: 'http://proxy.example.com'}", "error aro-unsupported proxy"),
        ],
    );
}

#[test]
fn check_accepts_boundary_values() {
    let patch = "{workers: 50, pullSecret: null, network: {machine: 10.0.0.0/26}, aro: {domain: ab,
        podCidr: 10.128.0.0/18, serviceCidr: 172.30.0.0/22, workerSize: Standard_D4s_v6,
        masterSize: Standard_D48s_v5}}";
    assert_eq!(list_findings(&create_sandbox("aro", patch)), [""; 0]);
}

#[test]
fn build_writes_only_terraform_with_private_variables() {
    let sandbox = create_sandbox("aro", "{}");
    let secret = "not-a-real-client-secret";
    sandbox.run_command("build --dir out").assert_success().assert_output_lacks(secret);
    assert!(
        !sandbox.get_path("out/manifests").exists() && !sandbox.get_path("out/master.ign").exists()
    );
    assert_eq!(sandbox.parse_file(VARIABLES)["client_secret"], secret);
    assert_eq!(sandbox.get_path(VARIABLES).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let output = sandbox
        .run_command("output --dir out")
        .assert_success()
        .assert_output_lacks(secret)
        .parse_json();
    assert_eq!(output["api_url"], "https://api.demo.eastus.aroapp.io:6443");
}

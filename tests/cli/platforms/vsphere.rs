//! vSphere's guestinfo values and placements.

use std::collections::BTreeSet;
use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{VARIABLES, assert_findings, create_sandbox, create_sealed_sandbox, run_build};
use crate::sandbox::Sandbox;

/// The config as Ignition would decode it.
fn decode_guestinfo(sandbox: &Sandbox, node: &str) -> Value {
    let encoded = sandbox.read_file(&format!("out/infra/guestinfo/{node}.b64"));
    let mut bytes = BASE64_STANDARD.decode(encoded).unwrap();
    let settings = &sandbox.parse_file(VARIABLES)["nodes"][node]["guestinfo"];
    if settings["guestinfo.ignition.config.data.encoding"] == "gzip+base64" {
        let compressed = std::mem::take(&mut bytes);
        flate2::read::GzDecoder::new(&compressed[..]).read_to_end(&mut bytes).unwrap();
    }
    serde_json::from_slice(&bytes).unwrap()
}

fn read_bootstrap_source(sandbox: &Sandbox) -> String {
    let config = decode_guestinfo(sandbox, "bootstrap");
    config["ignition"]["config"]["merge"][0]["source"].as_str().unwrap().to_owned()
}

#[test]
fn guestinfo_contains_node_config_and_network() {
    let sandbox = create_sealed_sandbox("vsphere", "{}");
    assert_eq!(decode_guestinfo(&sandbox, "cp1"), sandbox.parse_file("out/boot/nodes/cp1.ign"));
    let settings = &sandbox.parse_file(VARIABLES)["nodes"]["app1"]["guestinfo"];
    let arguments = settings["guestinfo.afterburn.initrd.network-kargs"].as_str().unwrap();
    let address = "ip=192.0.2.21::192.0.2.1:255.255.255.0:app1.demo.example.com:ens192:none";
    assert!(arguments.contains(address), "{arguments}");
}

#[test]
fn bootstrap_ign_is_embedded_only_without_a_boot_server() {
    let sandbox = create_sealed_sandbox("vsphere", "{}");
    let source = read_bootstrap_source(&sandbox);
    let embedded = BASE64_STANDARD.decode(source.split_once(',').unwrap().1).unwrap();
    assert_eq!(embedded, sandbox.read_file("out/bootstrap.ign").as_bytes());

    let sandbox = create_sealed_sandbox("vsphere", "bootServer: http://192.0.2.2:8080");
    assert_eq!(read_bootstrap_source(&sandbox), "http://192.0.2.2:8080/bootstrap.ign");
}

fn render_first_placement(patch: &str) -> Value {
    let sandbox = create_sandbox("vsphere", patch);
    run_build(&sandbox);
    sandbox.parse_file(VARIABLES)["placements"]
        .as_object()
        .unwrap()
        .values()
        .next()
        .unwrap()
        .clone()
}

#[test]
fn flat_and_zonal_releases_resolve_same_inventory() {
    for release in ["4.2", "4.20"] {
        let patch = format!(
            "{{release: {release}.0,
               vsphere: {{cluster: /dc1/host/hall/c1, datastore: pod/ds, resourcePool: ocp}}}}"
        );
        let expected = json!({
            "vcenter": "vcenter.example.com",
            "datacenter": "dc1",
            "resource_pool": "/dc1/host/hall/c1/Resources/ocp",
            "datastore": "/dc1/datastore/pod/ds",
            "compute_cluster": "/dc1/host/hall/c1",
            "networks": ["VM Network"],
            "tag_ids": [],
            "host_group": null,
            "folder": "/dc1/vm/demo",
            "new_folder": true,
            "template": format!("/dc1/vm/demo-rhcos-{release}"),
        });
        assert_eq!(render_first_placement(&patch), expected);
    }
}

#[test]
fn specified_folder_is_not_created() {
    let inventory = render_first_placement("vsphere: {folder: teams/ocp, port: 8443}");
    assert_eq!(inventory["new_folder"], false);
    assert_eq!(inventory["template"], "/dc1/vm/teams/ocp/demo-rhcos-4.20");
    assert_eq!(inventory["vcenter"], "vcenter.example.com:8443");
}

#[test]
fn nodes_get_failure_domains_round_robin() {
    let patch =
        "vsphere: {failureDomains: [{name: a, region: r}, {name: b, region: r, cluster: c2}]}";
    let sandbox = create_sandbox("vsphere", patch);
    run_build(&sandbox);
    let nodes = &sandbox.parse_file(VARIABLES)["nodes"];
    assert_eq!(
        ["cp1", "cp2", "cp3", "app1"].map(|name| &nodes[name]["placement"]),
        ["a", "b", "a", "a"]
    );
}

#[test]
fn imported_platform_without_compute_cluster_builds() {
    let inventory = render_first_placement(
        "{vsphere: null, installConfig: {platform: {vsphere: {vCenter: vc.example.com, username: u,
            password: not-a-real-password, datacenter: dc, defaultDatastore: ds}}}}",
    );
    assert_eq!([&inventory["resource_pool"], &inventory["networks"]], [&Value::Null, &json!([])]);
    assert_eq!(inventory["datastore"], "/dc/datastore/ds");
    // The infra ID, which is what the cluster then looks for.
    assert!(inventory["folder"].as_str().unwrap().starts_with("/dc/vm/demo-"), "{inventory}");
}

#[test]
fn findings_point_at_cluster_file_fields() {
    assert_findings(
        "vsphere",
        &[
            ("nodeDefaults: {zone: east}", "error node-zone nodeDefaults.zone"),
            ("architecture: arm64", "error platform-architecture architecture"),
            ("vsphere: {server: 'vc.example.com:443'}", "error invalid-value vsphere.server"),
            ("release: 4.2.0", "warning vsphere-static-address nodes[0].ip"),
        ],
    );
}

#[test]
fn long_vm_names_are_truncated_and_stay_unique() {
    let domain = format!("{}.{}.example.com", "a".repeat(40), "b".repeat(40));
    let sandbox = create_sandbox("vsphere", &format!("baseDomain: {domain}"));
    run_build(&sandbox);
    let variables = sandbox.parse_file(VARIABLES);
    let nodes = variables["nodes"].as_object().unwrap();
    let names: BTreeSet<_> = nodes.values().map(|node| node["vm_name"].as_str().unwrap()).collect();
    assert_eq!(names.len(), nodes.len());
    assert!(names.iter().all(|name| name.len() == 80), "{names:?}");
}

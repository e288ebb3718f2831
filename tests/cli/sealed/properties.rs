//! Seeded properties of the change classifier, through `build`.

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::*;
use crate::build::generate_ca_certificate;
use crate::support::yaml;

/// Patches that each write out one documented default.
const COMMON_DEFAULTS: [&str; 19] = [
    "architecture: amd64",
    "fips: false",
    "mastersSchedulable: false",
    "keepMachineSets: false",
    "patches: []",
    "manifests: []",
    "variables: {}",
    "allow: []",
    "proxy: {through: []}",
    "operators: [{package: a-operator, approval: Automatic, namespace: openshift-operators, catalog: redhat-operators}, {package: b-operator}]",
    "machineConfigs: [{name: motd, roles: [master, worker], files: [{path: /etc/motd, contents: hi, mode: '0644'}, {path: /etc/issue, contents: hi}]}]",
    "installConfig: {publish: External}",
    "installConfig: {cpuPartitioningMode: None}",
    "installConfig: {featureSet: ''}",
    "installConfig: {capabilities: {baselineCapabilitySet: vCurrent}}",
    "installConfig: {controlPlane: {hyperthreading: Enabled}}",
    "installConfig: {networking: {networkType: OVNKubernetes}}",
    "installConfig: {networking: {serviceNetwork: [172.30.0.0/16]}}",
    "installConfig: {networking: {clusterNetwork: [{cidr: 10.128.0.0/14, hostPrefix: 23}]}}",
];

/// Gives an example several members in each set.
const SETS: &str = "{trustBundle: {file: cas.pem}, sshKey: {file: keys.pub},
    proxy: {http: 'http://proxy.test:3128', https: 'http://proxy.test:3128', noProxy: [a.test, b.test, c.test]},
    operators: [{package: a-operator}, {package: b-operator}],
    machineConfigs: [{name: motd, files: [{path: /etc/motd, contents: hi}, {path: /etc/issue, contents: hi}]}]}";

const SET_POINTERS: [&str; 8] = [
    "/nodes",
    "/operators",
    "/proxy/noProxy",
    "/machineConfigs/0/roles",
    "/machineConfigs/0/files",
    "/aws/zones",
    "/gcp/zones",
    "/vsphere/failureDomains",
];

const EQUIVALENCE_CASE_COUNT: usize = 6;
const EDIT_COUNT: usize = 30;

fn shuffle_keys(value: &mut Value, rng: &mut StdRng) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| shuffle_keys(item, rng)),
        Value::Object(entries) => {
            let mut pairs: Vec<_> = std::mem::take(entries).into_iter().collect();
            pairs.shuffle(rng);
            entries.extend(pairs);
            entries.values_mut().for_each(|entry| shuffle_keys(entry, rng));
        }
        _ => {}
    }
}

fn generate_ssh_key(seed: u8) -> String {
    let key = ssh_key::public::Ed25519PublicKey([seed; 32]);
    ssh_key::PublicKey::new(key.into(), "").to_openssh().unwrap()
}

fn write_shuffled_inputs(sandbox: &Sandbox, certificates: &mut [String], rng: &mut StdRng) {
    certificates.shuffle(rng);
    sandbox.write_file("cas.pem", certificates.concat());
    let mut keys = [1, 2, 3]
        .map(|seed| format!("{} user{}\n", generate_ssh_key(seed), rng.random_range(0..9)));
    keys.shuffle(rng);
    sandbox.write_file("keys.pub", keys.concat());
    let mut pull_secret =
        json!({"auths": {"quay.io": {"auth": "YTpi"}, "registry.redhat.io": {"auth": "Yzpk"}}});
    shuffle_keys(&mut pull_secret, rng);
    sandbox.write_file("fake-pull-secret.json", format!("{pull_secret:#}"));
}

fn assert_equivalent_edits_change_nothing(example: &str, patch: &str, platform_defaults: &[&str]) {
    let mut rng = StdRng::seed_from_u64(1);
    let sandbox = Sandbox::from_example(example);
    let mut certificates = [(); 3].map(|()| generate_ca_certificate());
    write_shuffled_inputs(&sandbox, &mut certificates, &mut rng);
    sandbox.add_installer("4.20.0");
    sandbox.patch_cluster_file(SETS);
    sandbox.patch_cluster_file(patch);
    sandbox.run_command(BUILD).assert_success();
    let original = sandbox.parse_file("cluster.yaml");
    let expected_files = read_visible_files(&sandbox);

    for case_index in 0..EQUIVALENCE_CASE_COUNT {
        let mut cluster = original.clone();
        for default in COMMON_DEFAULTS.iter().chain(platform_defaults) {
            // The first case writes out every default.
            if case_index == 0 || rng.random_bool(0.5) {
                yaml::merge(&mut cluster, &yaml::parse(default));
            }
        }
        for pointer in SET_POINTERS {
            if let Some(Value::Array(items)) = cluster.pointer_mut(pointer) {
                items.shuffle(&mut rng);
            }
        }
        shuffle_keys(&mut cluster, &mut rng);
        sandbox.write_file("cluster.yaml", yaml::to_string(&cluster));
        write_shuffled_inputs(&sandbox, &mut certificates, &mut rng);
        sandbox.run_command(BUILD).assert_success();
        let actual_files = read_visible_files(&sandbox);
        let changed: Vec<_> = actual_files
            .iter()
            .filter(|(path, bytes)| expected_files.get(*path) != Some(bytes))
            .map(|(path, _)| path)
            .collect();
        assert!(actual_files == expected_files, "{changed:?} changed for {cluster}");
    }
}

#[test]
fn defaults_and_order_are_equivalent_on_bare_metal() {
    assert_equivalent_edits_change_nothing("bare-metal", "{}", &["nodeDefaults: {dhcp: false}"]);
}

#[test]
fn defaults_and_order_are_equivalent_on_vsphere() {
    let defaults = [
        "vsphere: {port: 443}",
        "vsphere: {folder: demo}",
        "nodeDefaults: {cpus: 4, diskGiB: 120}",
    ];
    assert_equivalent_edits_change_nothing("vsphere", TWO_VCENTERS, &defaults);
}

#[test]
fn defaults_and_order_are_equivalent_on_aws() {
    let defaults = [
        "masters: 3",
        "network: {machine: 10.0.0.0/16}",
        "aws: {private: false, tags: {}, subnets: []}",
        "installConfig: {platform: {aws: {lbType: Classic}}}",
        "installConfig: {controlPlane: {platform: {aws: {rootVolume: {type: gp3, size: 120}}}}}",
    ];
    assert_equivalent_edits_change_nothing(
        "aws",
        "aws: {zones: [us-east-2a, us-east-2b, us-east-2c]}",
        &defaults,
    );
}

#[test]
fn defaults_and_order_are_equivalent_on_gcp() {
    let defaults = [
        "gcp: {private: false, labels: {}}",
        "installConfig: {controlPlane: {platform: {gcp: {secureBoot: Disabled, onHostMaintenance: Migrate}}}}",
    ];
    assert_equivalent_edits_change_nothing(
        "gcp",
        "gcp: {zones: [us-central1-a, us-central1-b]}",
        &defaults,
    );
}

/// Applies one random edit, and returns the name of the node that it targets.
fn edit_random_node(
    nodes: &mut Vec<Value>,
    zones: [&str; 2],
    serial: usize,
    rng: &mut StdRng,
) -> Value {
    let index = rng.random_range(0..nodes.len());
    let target = nodes[index]["name"].clone();
    match rng.random_range(0..7) {
        0 | 1 => nodes.insert(index, json!({"name": format!("new{serial}"), "role": "worker"})),
        2 => return nodes.remove(index)["name"].clone(),
        3 => nodes[index]["name"] = format!("renamed{serial}").into(),
        4 => {
            nodes[index]["zone"] = zones[rng.random_range(0..2)].into();
            return target;
        }
        5 => {
            let other_index = rng.random_range(0..nodes.len());
            let other_role = nodes[other_index]["role"].clone();
            nodes[other_index]["role"] = std::mem::replace(&mut nodes[index]["role"], other_role);
        }
        _ => nodes.shuffle(rng),
    }
    Value::Null
}

fn assert_accepted_edits_move_no_machine(example: &str, patch: &str, zones: [&str; 2]) {
    let mut rng = StdRng::seed_from_u64(2);
    let roles = ["bootstrap", "master", "master", "master", "worker", "worker", "worker", "worker"];
    let nodes = roles
        .iter()
        .enumerate()
        .map(|(index, role)| json!({"name": format!("node{index}"), "role": role}));
    let mut accepted_nodes: Vec<_> = nodes.collect();
    let mut initial = yaml::parse(patch);
    initial["nodes"] = json!(accepted_nodes);
    initial["workers"] = Value::Null;
    let sandbox = seal_example(example, &initial.to_string());
    let read_machines =
        || sandbox.parse_file(TERRAFORM_VARIABLES)["nodes"].as_object().unwrap().clone();
    let get_placement =
        |machine: &Value| ["zone", "zone_index", "placement"].map(|key| machine[key].clone());
    let mut accepted_count = 0;

    for serial in 0..EDIT_COUNT {
        let before = read_machines();
        let mut nodes = accepted_nodes.clone();
        let target = edit_random_node(&mut nodes, zones, serial, &mut rng);
        sandbox.patch_cluster_file(&json!({"nodes": nodes}).to_string());
        if sandbox.run_command(BUILD).code == Some(0) {
            accepted_nodes = nodes;
            accepted_count += 1;
        }
        let after = read_machines();
        for (name, machine) in &before {
            if machine["role"] == "master" {
                assert_eq!(
                    after.get(name).map(|machine| &machine["role"]),
                    Some(&json!("master")),
                    "{name}"
                );
            }
            if let Some(current) = after.get(name)
                && (machine["role"] == "master" || target != **name)
            {
                assert_eq!(
                    get_placement(current),
                    get_placement(machine),
                    "{name} in edit {serial}"
                );
            }
        }
    }
    assert!(
        (EDIT_COUNT / 3..EDIT_COUNT).contains(&accepted_count),
        "{accepted_count} edits were accepted"
    );
}

#[test]
fn accepted_edits_keep_master_keys_and_placements_on_vsphere() {
    assert_accepted_edits_move_no_machine("vsphere", TWO_VCENTERS, ["east", "west"]);
}

#[test]
fn accepted_edits_keep_master_keys_and_placements_on_aws() {
    let zones = ["us-east-2a", "us-east-2b"];
    assert_accepted_edits_move_no_machine("aws", "aws: {zones: [us-east-2a, us-east-2b]}", zones);
}

//! Cluster settings and identity, and adding a worker long after the install.

use serde_json::json;
use time::Duration;

use super::*;

const NODES_ONLY: &str = "build --dir out --nodes-only";

fn add_worker(sandbox: &Sandbox, address: &str) {
    edit_nodes(sandbox, |nodes| {
        nodes.push(json!({"name": "app3", "role": "worker", "ip": address}))
    });
}

/// The files that define the cluster, as opposed to its inventory.
fn read_cluster_files(sandbox: &Sandbox) -> BTreeMap<String, Vec<u8>> {
    let mut files = read_visible_files(sandbox);
    files.retain(|path, _| !path.starts_with("boot/") && !path.starts_with("infra/"));
    files
}

#[test]
fn changed_setting_is_rejected_by_key() {
    let sandbox = seal_example("bare-metal", "{}");
    let original = sandbox.read_file("cluster.yaml");
    for (patch, key) in [
        ("release: 4.21.0", "release"),
        ("mastersSchedulable: true", "mastersSchedulable"),
        ("network: {ntp: [192.0.2.3]}", "chrony"),
        ("proxy: {http: 'http://proxy.test:3128'}", "proxy.httpProxy"),
        ("network: {machine: [192.0.2.0/24, 198.51.100.0/24]}", "networking.machineNetwork"),
        ("operators: [{package: web-terminal}]", "web-terminal"),
        ("patches: [{kind: Scheduler, merge: {spec: {profile: NoScoring}}}]", "patches"),
    ] {
        sandbox.write_file("cluster.yaml", &original);
        sandbox.patch_cluster_file(patch);
        assert_rejected(&sandbox, BUILD)
            .assert_output_contains(key)
            .assert_output_contains("--nodes-only");
    }
}

#[test]
fn changed_identity_is_rejected_even_with_nodes_only() {
    let sandbox = seal_example("aws", "{}");
    let original = sandbox.read_file("cluster.yaml");
    for (patch, value) in [
        ("name: other", "other"),
        ("baseDomain: example.org", "example.org"),
        ("aws: {region: us-east-1}", "us-east-1"),
        ("installConfig: {networking: {serviceNetwork: [172.31.0.0/16]}}", "172.31.0.0/16"),
        (
            "installConfig: {networking: {clusterNetwork: [{cidr: 10.132.0.0/14, hostPrefix: 23}]}}",
            "10.132.0.0/14",
        ),
    ] {
        sandbox.write_file("cluster.yaml", &original);
        sandbox.patch_cluster_file(patch);
        assert_rejected(&sandbox, NODES_ONLY)
            .assert_output_contains(value)
            .assert_output_contains("--fresh");
    }
}

#[test]
fn worker_joins_a_year_later_after_rotation_and_upgrade() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    sandbox.age_installer(Duration::days(365));
    sandbox.run_command(BUILD).assert_success();
    sandbox.hide_installer();
    let before = read_cluster_files(&sandbox);

    sandbox.write_file(
        "fake-pull-secret.json",
        r#"{"auths":{"quay.io":{"auth":"bmV3OnJvdGF0ZWQ="}}}"#,
    );
    sandbox.patch_cluster_file("{release: 4.22.3, network: {machine: [192.0.2.0/24, 198.51.100.0/24], gateway: [192.0.2.1, 198.51.100.1]}}");
    edit_nodes(&sandbox, |nodes| nodes.retain(|node| node["role"] != "bootstrap"));
    add_worker(&sandbox, "198.51.100.23");
    sandbox
        .run_command(NODES_ONLY)
        .assert_success()
        .assert_output_contains("secret/pull-secret")
        .assert_output_contains("oc-upi deploy --dir out app3")
        .assert_output_lacks("--fresh")
        .assert_output_lacks("wait-for");

    assert!(before == read_cluster_files(&sandbox));
    assert!(sandbox.exists("out/boot/nodes/app3.ign"));
    assert!(sandbox.read_file("out/infra/haproxy.cfg").contains("198.51.100.23"));
    assert_eq!(sandbox.run_command("output --dir out").parse_json()["release"], "4.20.0");
    // The settings still differ, and a step command keeps what was applied.
    assert_rejected(&sandbox, BUILD);
    let applied = read_visible_files(&sandbox);
    for command in [NODES_ONLY, "ignition --dir out"] {
        sandbox.run_command(command).assert_success();
        assert!(applied == read_visible_files(&sandbox), "{command}");
    }
}

#[test]
fn nodes_only_keeps_settings_that_would_replace_machines() {
    let sandbox = seal_example("aws", "aws: {zones: [us-east-2a, us-east-2b]}");
    let mut expected = sandbox.parse_file(TERRAFORM_VARIABLES);
    sandbox.patch_cluster_file(
        "{workers: 4, aws: {zones: [us-east-2c]}, network: {machine: 10.1.0.0/16},
          installConfig: {platform: {aws: {defaultMachinePlatform: {rootVolume: {type: gp2, size: 200}}}}}}",
    );
    sandbox.run_command(NODES_ONLY).assert_success();
    let actual = sandbox.parse_file(TERRAFORM_VARIABLES);
    assert_eq!(actual["nodes"]["worker-3"]["zone"], "us-east-2b");
    expected["nodes"]["worker-3"] = actual["nodes"]["worker-3"].clone();
    assert_eq!(actual, expected);
}

#[test]
fn nodes_only_places_a_worker_in_a_new_failure_domain() {
    let sandbox = seal_example("vsphere", TWO_VCENTERS);
    let before = sandbox.parse_file(TERRAFORM_VARIABLES);
    let mut domains = sandbox.parse_file("cluster.yaml")["vsphere"]["failureDomains"].clone();
    domains
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "north", "region": "r1", "cluster": "north", "datastore": "ds3"}));
    sandbox.patch_cluster_file(&json!({"vsphere": {"failureDomains": domains}}).to_string());
    sandbox.write_file("fake-vcenter-password", "rotated-password");
    add_worker(&sandbox, "192.0.2.23");
    edit_nodes(&sandbox, |nodes| find_node(nodes, "app3")["zone"] = "north".into());
    sandbox.run_command(NODES_ONLY).assert_success();
    let after = sandbox.parse_file(TERRAFORM_VARIABLES);
    assert_eq!(after["nodes"]["app3"]["placement"], "north");
    assert_eq!(after["nodes"]["cp3"], before["nodes"]["cp3"]);

    // From now on that failure domain is protected like those of the install.
    sandbox.replace_text("cluster.yaml", "ds3", "ds4");
    edit_nodes(&sandbox, |nodes| find_node(nodes, "app3")["zone"] = Value::Null);
    sandbox.run_command(NODES_ONLY).assert_success();
    assert_eq!(sandbox.parse_file(TERRAFORM_VARIABLES), after);
}

#[test]
fn moved_boot_server_bypasses_the_proxy_without_being_a_setting() {
    let sandbox = seal_example(
        "bare-metal",
        "{bootServer: 'http://boot1.test:8080', proxy: {http: 'http://proxy.test:3128'}}",
    );
    sandbox.patch_cluster_file("bootServer: 'http://boot2.test:8080'");
    sandbox.run_command(BUILD).assert_success();
    let pointer = sandbox.read_file("out/boot/nodes/bootstrap.ign");
    assert!(pointer.contains("boot2.test") && !pointer.contains("boot1.test"));
    sandbox.patch_cluster_file("bootServer: null");
    sandbox.run_command(BUILD).assert_success();
    sandbox.patch_cluster_file("proxy: {noProxy: [other.test]}");
    assert_rejected(&sandbox, BUILD).assert_output_contains("proxy.noProxy");
}

#[test]
fn order_of_ntp_servers_is_no_setting() {
    let sandbox = seal_example("bare-metal", "network: {ntp: [192.0.2.2, 192.0.2.3]}");
    let before = read_cluster_files(&sandbox);
    sandbox.patch_cluster_file("network: {ntp: [192.0.2.3, 192.0.2.2]}");
    sandbox.run_command(BUILD).assert_success();
    assert!(before == read_cluster_files(&sandbox));
}

#[test]
fn manifest_added_after_sealing_is_rejected() {
    let sandbox = seal_example("bare-metal", "{}");
    sandbox.write_file(
        "out/openshift/late.yaml",
        "{apiVersion: v1, kind: Namespace, metadata: {name: late}}",
    );
    for command in [BUILD, "plan --dir out", "ignition --dir out"] {
        assert_rejected(&sandbox, command).assert_reports_rule("manifest-not-in-bootstrap");
    }
}

#[test]
fn deleted_kubeconfig_is_reported() {
    let sandbox = seal_example("bare-metal", "{}");
    std::fs::remove_file(sandbox.get_path("out/auth/kubeconfig")).unwrap();
    sandbox.run_command(BUILD).assert_success().assert_reports_rule("admin-credentials-missing");
}

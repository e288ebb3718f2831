//! A master changes only when `--replace-node` names it.

use serde_json::json;

use super::*;

#[test]
fn master_edit_is_rejected_until_replace_node_names_it() {
    let sandbox = seal_example("bare-metal", "{}");
    let original = sandbox.read_file("cluster.yaml");
    for (key, value) in [("name", "cp9"), ("ip", "192.0.2.19")] {
        sandbox.write_file("cluster.yaml", &original);
        edit_nodes(&sandbox, |nodes| find_node(nodes, "cp2")[key] = value.into());
        for options in ["", "--nodes-only", "--replace-node cp1"] {
            assert_rejected(&sandbox, &format!("{BUILD} {options}"))
                .assert_output_contains(value)
                .assert_output_contains("--replace-node");
        }
        assert_rejected(&sandbox, "install-config --dir out");
        sandbox
            .run_command("plan --dir out")
            .assert_success()
            .assert_output_contains("--replace-node");
    }
    sandbox.run_command("build --dir out --replace-node cp2").assert_success();
    assert!(sandbox.read_file("out/infra/haproxy.cfg").contains("192.0.2.19"));
    sandbox.run_command("plan --dir out --detailed-exitcode").assert_success();
}

#[test]
fn swapping_roles_replaces_a_master() {
    let sandbox = seal_example("bare-metal", "{}");
    mark_installed(&sandbox, &["cp1", "cp2", "cp3", "app1", "app2"]);
    edit_nodes(&sandbox, |nodes| {
        find_node(nodes, "cp3")["role"] = "worker".into();
        find_node(nodes, "app1")["role"] = "master".into();
    });
    assert_rejected(&sandbox, BUILD).assert_output_contains("cp3");
    sandbox.run_command("build --dir out --replace-node cp3").assert_success();
    let is_installed = |name| sandbox.exists(&get_marker_path(&sandbox, name));
    assert_eq!(
        ["cp1", "cp2", "cp3", "app1", "app2"].map(is_installed),
        [true, true, false, false, true]
    );
}

#[test]
fn installed_cluster_replaces_one_master_at_a_time() {
    let sandbox = seal_example("aws", "{}");
    let node = |name: &str, role: &str| json!({"name": name, "role": role});
    let nodes = [
        node("bootstrap", "bootstrap"),
        node("cp1", "master"),
        node("cp2", "master"),
        node("master-2", "master"),
    ];
    let workers = ["worker-0", "worker-1", "worker-2"].map(|name| node(name, "worker"));
    sandbox.patch_cluster_file(
        &json!({"workers": null, "nodes": ([&nodes[..], &workers].concat())}).to_string(),
    );
    let replace_both = "build --dir out --replace-node master-0 --replace-node master-1";
    assert_rejected(&sandbox, "build --dir out --replace-node master-0")
        .assert_output_contains("master-1");
    write_terraform_state(&sandbox, "out/infra/terraform.tfstate", "aws_instance");
    assert_rejected(&sandbox, replace_both).assert_output_contains("quorum");

    std::fs::remove_file(sandbox.get_path("out/infra/terraform.tfstate")).unwrap();
    sandbox.run_command(replace_both).assert_success();
    assert_eq!(sandbox.parse_file(TERRAFORM_VARIABLES)["nodes"]["cp1"]["role"], "master");
}

#[test]
fn moving_a_master_to_another_zone_is_a_master_change() {
    let sandbox = seal_example("vsphere", TWO_VCENTERS);
    edit_nodes(&sandbox, |nodes| find_node(nodes, "cp1")["zone"] = "east".into());
    sandbox.run_command(BUILD).assert_success();
    edit_nodes(&sandbox, |nodes| find_node(nodes, "cp1")["zone"] = "west".into());
    assert_rejected(&sandbox, BUILD).assert_output_contains("--replace-node");
}

#[test]
fn only_master_of_an_installed_cluster_is_never_replaced() {
    let sandbox = seal_example("single-node", "release: 4.20.0");
    let name = sandbox.parse_file("cluster.yaml")["nodes"][0]["name"].as_str().unwrap().to_owned();
    mark_installed(&sandbox, &[&name]);
    assert_rejected(&sandbox, &format!("{BUILD} --replace-node {name}"));
}

#[test]
fn replace_node_requires_a_known_node_and_a_sealed_directory() {
    assert_rejected(&seal_example("bare-metal", "{}"), "build --dir out --replace-node cp7")
        .assert_output_contains("cp7");
    let unsealed = Sandbox::from_example("bare-metal");
    unsealed.run_command(BUILD).assert_success();
    assert_rejected(&unsealed, "build --dir out --replace-node cp1");
}

#[test]
fn new_mac_or_worker_name_keeps_a_node_installed() {
    let sandbox = seal_example("bare-metal", "{}");
    mark_installed(&sandbox, &["cp1", "app1"]);
    edit_nodes(&sandbox, |nodes| {
        find_node(nodes, "cp1")["mac"] = "52:54:00:c0:03:0b".into();
        find_node(nodes, "app1")["name"] = "app9".into();
    });
    sandbox.run_command(BUILD).assert_success();
    assert!(["cp1", "app9"].iter().all(|name| sandbox.exists(&get_marker_path(&sandbox, name))));
}

#[test]
fn next_master_is_rejected_until_the_replaced_one_is_installed() {
    let sandbox = seal_example("bare-metal", "{}");
    mark_installed(&sandbox, &["cp1", "cp2", "cp3"]);
    sandbox.run_command("build --dir out --replace-node cp1.demo.example.com").assert_success();
    assert_rejected(&sandbox, "build --dir out --replace-node cp2").assert_output_contains("cp1");
    sandbox.run_command("build --dir out --keep-node cp1").assert_success();
    assert!(sandbox.exists(&get_marker_path(&sandbox, "cp1")));
    sandbox.run_command("build --dir out --replace-node cp2").assert_success();
}

#[test]
fn worker_cannot_take_over_the_machine_of_a_master() {
    let sandbox = seal_example("bare-metal", "{}");
    edit_nodes(&sandbox, |nodes| {
        let master_mac = find_node(nodes, "cp1")["mac"].take();
        find_node(nodes, "cp1")["mac"] =
            std::mem::replace(&mut find_node(nodes, "app1")["mac"], master_mac);
    });
    assert_rejected(&sandbox, "build --dir out --replace-node app1").assert_output_contains("cp1");
}

#[test]
fn installed_worker_moves_only_with_replace_node() {
    let sandbox = seal_example("vsphere", TWO_VCENTERS);
    write_terraform_state(&sandbox, "out/infra/terraform.tfstate", "vsphere_virtual_machine");
    edit_nodes(&sandbox, |nodes| find_node(nodes, "app1")["zone"] = "west".into());
    assert_rejected(&sandbox, BUILD).assert_output_contains("app1");
    sandbox.run_command("build --dir out --replace-node app1").assert_success();
    assert_eq!(sandbox.parse_file(TERRAFORM_VARIABLES)["nodes"]["app1"]["placement"], "west");
}

#[test]
fn reused_bootstrap_machine_is_reported_as_installed() {
    let sandbox = seal_example("bare-metal", "{}");
    mark_installed(&sandbox, &["bootstrap"]);
    edit_nodes(&sandbox, |nodes| {
        find_node(nodes, "bootstrap")["role"] = "worker".into();
        find_node(nodes, "bootstrap")["name"] = "app3".into();
    });
    sandbox.run_command(BUILD).assert_success().assert_output_contains("--replace-node app3");
}

#[test]
fn changed_install_setting_names_the_installed_nodes_that_lack_it() {
    let sandbox = seal_example("bare-metal", "{}");
    sandbox.run_command("build --dir out --keep-node cp2").assert_success();
    sandbox.patch_cluster_file("nodeDefaults: {labels: {rack: r1}}");
    sandbox.run_command(BUILD).assert_success().assert_output_lacks("--replace-node");
    sandbox.patch_cluster_file("nodeDefaults: {vlan: 20, labels: null}");
    let result = sandbox.run_command(BUILD).assert_success();
    result
        .assert_output_contains("`vlan`")
        .assert_output_contains("cp2")
        .assert_output_lacks("cp3");
}

//! `plan`.

use crate::build::{BUILD, THIRD_WORKER, seal_bare_metal_example};
use crate::sandbox::Sandbox;

const PLAN: &str = "plan --dir out --detailed-exitcode";

#[test]
fn first_plan_lists_the_files_and_writes_none() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox
        .run_command("plan --dir out")
        .assert_success()
        .assert_output_contains("+ install-config.yaml");
    assert!(!sandbox.exists("out"));
}

#[test]
fn added_worker_is_planned_without_a_new_cluster() {
    let sandbox = seal_bare_metal_example();
    let before = sandbox.read_tree("out");
    sandbox.run_command(PLAN).assert_success();
    sandbox.append_text("cluster.yaml", THIRD_WORKER);
    assert_eq!(
        sandbox
            .run_command(PLAN)
            .assert_output_contains("+ boot/nodes/app3.ign")
            .assert_output_lacks("--fresh")
            .code,
        Some(3)
    );
    assert!(before == sandbox.read_tree("out"));
}

#[test]
fn diff_shows_changed_settings_and_omits_random_values() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.run_command(BUILD).assert_success();
    let infra_id = sandbox.parse_file("out/metadata.json")["infraID"].take();
    sandbox.patch_cluster_file("installConfig: {networking: {serviceNetwork: [172.31.0.0/16]}}");
    sandbox
        .run_command(PLAN)
        .assert_output_contains("~ manifests/cluster-network-02-config.yml")
        .assert_output_contains("+   - 172.31.0.0/16")
        .assert_output_lacks(infra_id.as_str().unwrap())
        .assert_output_lacks("root-ca")
        .assert_output_lacks("BEGIN");
}

#[test]
fn diff_shows_inline_units_and_hides_those_from_a_source() {
    let sandbox = Sandbox::from_example("bare-metal");
    for generation in ["old", "new"] {
        sandbox.write_file("token.conf", format!("[Service]\nEnvironment=KEY={generation}key\n"));
        sandbox.patch_cluster_file(&format!(
            r#"machineConfigs: [{{name: crio, units: [{{name: crio.service, dropins: [
                {{name: a.conf, contents: {{file: token.conf}}}},
                {{name: b.conf, contents: "[Service]\nSlice={generation}.slice\n"}}]}}]}}]"#
        ));
        if generation == "old" {
            sandbox.run_command(BUILD).assert_success();
        }
    }
    sandbox
        .run_command(PLAN)
        .assert_output_contains("Slice=old.slice")
        .assert_output_contains("Slice=new.slice")
        .assert_output_lacks("oldkey")
        .assert_output_lacks("newkey");
}

#[test]
fn diff_hides_the_host_of_a_proxy_url_from_a_source() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file("proxy: {https: {file: proxy-url}}");
    sandbox.write_file("proxy-url", "http://old-proxy.test:3128");
    sandbox.run_command(BUILD).assert_success();
    sandbox.write_file("proxy-url", "http://new-proxy.test:8080");
    let result =
        sandbox.run_command(PLAN).assert_output_lacks("old-proxy").assert_output_lacks("new-proxy");
    assert_eq!(result.code, Some(3));
}

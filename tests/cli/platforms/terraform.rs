//! The modules under real Terraform, with no network. The scenarios in `terraform/` apply them with
//! mock providers, which keep the real providers' schemas and validation.
//!
//! A mock provider does not know which attributes force a replacement, so the snapshots of the plans
//! also list each attribute that would be updated.

use std::process::Command;

use serde_json::{Value, json};

use super::module_support::{AWS_POOLS_PATCH, GCP_POOLS_PATCH};
use super::placement::list_nodes;
use super::{METACHARACTERS, VARIABLES, create_sandbox, create_sealed_sandbox, run_build};
use crate::sandbox::{BINARY, CommandResult, Sandbox, get_project_path};
use crate::support::yaml;

const PROXY_PASSWORD: &str = "ProxyPassword-2299";

fn run_terraform(sandbox: &Sandbox, directory: &str, arguments: &[&str]) -> CommandResult {
    let mut command = Command::new("unshare");
    command.args(["-n", "terraform"]).args(arguments).current_dir(sandbox.get_path(directory));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", sandbox.get_path("")).env("TF_CLI_ARGS", "-no-color");
    CommandResult::from_command(&mut command)
}

fn init_module(sandbox: &Sandbox, directory: &str) {
    let plugins = std::env::var("OC_UPI_TEST_TERRAFORM_PLUGINS").expect("the plugin directory");
    run_terraform(sandbox, directory, &["init", &format!("-plugin-dir={plugins}")])
        .assert_success();
}

fn copy_recursively(from: &std::path::Path, to: &std::path::Path) {
    CommandResult::from_command(Command::new("cp").arg("-R").arg(from).arg(to)).assert_success();
}

fn copy_fixture(sandbox: &Sandbox, name: &str, destination: &str) {
    let fixture = get_project_path("tests/cli/platforms/terraform").join(name);
    copy_recursively(&fixture, &sandbox.get_path(destination));
}

/// Runs `terraform/NAME.tftest.hcl` on the generated module, and returns its plans and states.
fn run_scenario(sandbox: &Sandbox, name: &str) -> String {
    copy_fixture(sandbox, &format!("{name}.tftest.hcl"), "out/infra");
    copy_fixture(sandbox, "mocks", "out/infra");
    init_module(sandbox, "out/infra");
    let result = run_terraform(sandbox, "out/infra", &["test", "-verbose"]);
    let progress: Vec<_> =
        result.stdout.lines().filter(|line| line.starts_with("  run ")).collect();
    let has_passed = result.code == Some(0) && !progress.is_empty();
    assert!(has_passed, "{}\n{}", progress.join("\n"), result.stderr);
    result.stdout
}

/// For each run named `plan_*`: the resources that would change, and the updated attributes.
fn summarize_plans(output: &str) -> String {
    let mut summary = Vec::new();
    for run in output.split("  run \"").filter(|run| run.starts_with("plan_")) {
        summary.push(run.split('"').next().unwrap().to_owned());
        let mut is_update = false;
        for line in run.lines().take_while(|line| !line.starts_with("Plan:")) {
            if let Some(change) =
                line.strip_prefix("  # ").filter(|change| !change.starts_with('('))
            {
                is_update = change.ends_with("in-place");
                summary.push(format!("  {change}"));
            } else if is_update
                && let Some(attribute) = line.strip_prefix("      ")
                && attribute.starts_with(['~', '+', '-'])
            {
                let words: Vec<_> = attribute.split_whitespace().take(2).collect();
                summary.push(format!("    {}", words.join(" ")));
            }
        }
    }
    summary.dedup();
    summary.join("\n")
}

/// A cluster behind a proxy. `added-worker.json` has its variables after `w0` was added.
fn create_lifecycle_sandbox(platform: &str) -> Sandbox {
    let patch = json!({
        "workers": null,
        "nodes": list_nodes("bootstrap m0 m1 m2 w1 w2"),
        "proxy": {"https": format!("http://user:{PROXY_PASSWORD}@proxy.example.com:3128")},
    });
    let sandbox = create_sealed_sandbox(platform, &patch.to_string());
    let initial_variables = sandbox.read_file(VARIABLES);
    let nodes = list_nodes("bootstrap m0 m1 m2 w0 w1 w2");
    sandbox.patch_cluster_file(&json!({"nodes": nodes}).to_string());
    run_build(&sandbox);
    sandbox.write_file("out/infra/added-worker.json", sandbox.read_file(VARIABLES));
    sandbox.write_file(VARIABLES, initial_variables);
    sandbox
}

fn assert_lifecycle(platform: &str) {
    let output = run_scenario(&create_lifecycle_sandbox(platform), &format!("{platform}-new"));
    assert!(!output.contains(PROXY_PASSWORD));
    let summary = summarize_plans(&output);
    for line in
        summary.lines().filter(|line| line.contains("destroyed") || line.contains("replaced"))
    {
        assert!(line.contains("bootstrap") || line.contains("tcp/8091"), "{line}");
    }
    insta::assert_snapshot!(format!("{platform}_lifecycle_plans"), summary);
}

/// Plans the current module on a state that the previous module created, ignoring `patch`.
fn assert_upgrade(platform: &str, patch: &str) {
    let sandbox = create_sealed_sandbox(platform, patch);
    sandbox.patch_cluster_file("workers: 1");
    run_build(&sandbox);
    copy_fixture(&sandbox, &format!("previous/{platform}"), "out/previous");
    copy_recursively(&sandbox.get_path("out/infra/user-data"), &sandbox.get_path("out/previous"));
    let mut nodes = sandbox.parse_file(VARIABLES)["nodes"].take();
    for node in nodes.as_object_mut().unwrap().values_mut() {
        node["turn"] = node["zone_index"].take();
    }
    sandbox.write_file("out/infra/previous-nodes.json", nodes.to_string());
    let summary = summarize_plans(&run_scenario(&sandbox, &format!("{platform}-upgrade")));
    for line in
        summary.lines().filter(|line| line.contains("destroyed") || line.contains("replaced"))
    {
        assert!(line.contains("aws_iam_"), "{line}");
    }
    insta::assert_snapshot!(format!("{platform}_upgrade_plan"), summary);
}

fn merge_patches(base: &str, patch: &Value) -> String {
    let mut merged = yaml::parse(base);
    yaml::merge(&mut merged, patch);
    merged.to_string()
}

#[test]
#[ignore = "needs terraform and its providers"]
fn modules_are_formatted_and_valid() {
    for platform in ["aws", "gcp", "aro", "vsphere"] {
        let sandbox = create_sandbox(platform, "{}");
        run_build(&sandbox);
        run_terraform(&sandbox, "out/infra", &["fmt", "-check", "-diff"]).assert_success();
        // No package has the vSphere provider.
        if platform != "vsphere" {
            init_module(&sandbox, "out/infra");
            let report = run_terraform(&sandbox, "out/infra", &["validate", "-json"]).parse_json();
            assert_eq!(report["diagnostics"], json!([]), "{platform}");
        }
    }
}

/// Plans only `cluster.tf`, which needs no provider.
fn plan_guard(sandbox: &Sandbox, arguments: &[&str]) -> CommandResult {
    sandbox.write_file("out/guard/cluster.tf", sandbox.read_file("out/infra/cluster.tf"));
    let stubs =
        "variable \"nodes\" {}\nlocals { node_sizes = { for name, _ in var.nodes : name => 1 } }";
    sandbox.write_file("out/guard/nodes.tf", stubs);
    let plan = ["plan", "-input=false", "-var-file=../infra/terraform.tfvars.json"];
    run_terraform(sandbox, "out/guard", &[&plan, arguments].concat())
}

#[test]
#[ignore = "needs terraform and its providers"]
fn plan_requires_matching_unexpired_bootstrap_ign() {
    let sandbox = create_sandbox("gcp", "{}");
    run_build(&sandbox);
    plan_guard(&sandbox, &[]).assert_failure().assert_output_contains("var.bootstrap_ign");

    let sandbox = create_sealed_sandbox("gcp", "{}");
    plan_guard(&sandbox, &[]).assert_success();
    let mut variables = sandbox.parse_file(VARIABLES);
    variables["bootstrap_ign"]["expires"] = "2020-01-01T00:00:00Z".into();
    sandbox.write_file(VARIABLES, variables.to_string());
    plan_guard(&sandbox, &[]).assert_failure().assert_output_contains("bootstrap_ign.expires");
    sandbox.append_text("out/bootstrap.ign", " ");
    plan_guard(&sandbox, &[]).assert_failure().assert_output_contains("bootstrap_ign.sha256");
    plan_guard(&sandbox, &["-var=bootstrap=false"]).assert_success();
}

#[test]
#[ignore = "needs terraform and its providers"]
fn aws_lifecycle_destroys_only_bootstrap_resources() {
    assert_lifecycle("aws");
}

#[test]
#[ignore = "needs terraform and its providers"]
fn gcp_lifecycle_destroys_only_bootstrap_resources() {
    assert_lifecycle("gcp");
}

#[test]
#[ignore = "needs terraform and its providers"]
fn aws_upgrade_from_previous_module_replaces_nothing() {
    assert_upgrade("aws", AWS_POOLS_PATCH);
}

#[test]
#[ignore = "needs terraform and its providers"]
fn gcp_upgrade_from_previous_module_replaces_nothing() {
    assert_upgrade("gcp", GCP_POOLS_PATCH);
}

#[test]
#[ignore = "needs terraform and its providers"]
fn aws_existing_vpc_applies_pool_and_network_settings() {
    let patch = json!({
        "aws": {
            "private": true,
            "subnets": ["subnet-0000000000000000a", "subnet-0000000000000000b"],
            "privateZone": "Z0PRIVATE",
        },
        "network": {"machine": "10.8.0.0/16"},
        "proxy": {"https": "http://proxy.example.com:3128"},
        "installConfig": {
            "platform": {"aws": {"defaultMachinePlatform": {"additionalSecurityGroupIDs": ["sg-0extra"]}}},
        },
    });
    let sandbox = create_sealed_sandbox("aws", &merge_patches(AWS_POOLS_PATCH, &patch));
    let output = run_scenario(&sandbox, "aws-existing");
    assert!(output.contains("data.external.presigned_url[0]"));
}

#[test]
#[ignore = "needs terraform and its providers"]
fn gcp_shared_vpc_applies_pool_and_network_settings() {
    let network = json!({
        "name": "net", "project": "host-project", "controlPlaneSubnet": "cp", "computeSubnet": "apps",
    });
    let patch = json!({
        "network": {"machine": "10.8.0.0/16"},
        "gcp": {"private": true, "network": network},
        "installConfig": {"platform": {"gcp": {"dns": {"privateZone": {"name": "corp", "projectID": "dns-project"}}}}},
    });
    let sandbox = create_sealed_sandbox("gcp", &merge_patches(GCP_POOLS_PATCH, &patch));
    let output = run_scenario(&sandbox, "gcp-shared");
    assert!(output.contains("data.google_dns_managed_zones.private[0]"));
}

#[test]
#[ignore = "needs terraform and its providers"]
fn aro_module_applies_in_new_and_existing_networks() {
    let patch = json!({"aro": {"tags": {"note": METACHARACTERS}}});
    let sandbox = create_sandbox("aro", &patch.to_string());
    run_build(&sandbox);
    sandbox.write_file("out/infra/metacharacters.txt", METACHARACTERS);
    assert!(!run_scenario(&sandbox, "aro-new").contains("not-a-real-client-secret"));

    let patch = "aro: {private: true, userDefinedRouting: true, resourceGroup: mine,
        vnet: {name: net, resourceGroup: shared, masterSubnet: cp, workerSubnet: apps}}";
    let sandbox = create_sandbox("aro", patch);
    run_build(&sandbox);
    run_scenario(&sandbox, "aro-existing");
}

#[test]
#[ignore = "needs terraform and its providers"]
fn output_command_works_as_external_data_source() {
    let patch = json!({"vsphere": {"network": METACHARACTERS}});
    let sandbox = create_sealed_sandbox("vsphere", &patch.to_string());
    let source = json!({"program": [BINARY, "output", "--dir", "../out"]});
    let module = json!({
        "data": {"external": {"cluster": source}},
        "output": {"network": {"value": "${data.external.cluster.result.network}"}},
    });
    sandbox.write_file("consumer/main.tf.json", module.to_string());
    init_module(&sandbox, "consumer");
    run_terraform(&sandbox, "consumer", &["apply", "-auto-approve"]).assert_success();
    let output = run_terraform(&sandbox, "consumer", &["output", "-raw", "network"]);
    assert_eq!(output.stdout, METACHARACTERS);
}

/// Evaluates the variables and locals of the vSphere module, which need no provider.
#[test]
#[ignore = "needs terraform"]
fn vsphere_module_selects_port_groups_and_anti_affinity_rules() {
    let sandbox = create_sandbox("vsphere", "nodeDefaults: {networks: {a: {portGroup: storage}}}");
    run_build(&sandbox);
    let module = sandbox.read_file("out/infra/main.tf");
    let [start, end] = ["variable \"vcenter\"", "data \""].map(|text| module.find(text).unwrap());
    sandbox.write_file("out/locals/main.tf", &module[start..end]);
    sandbox.write_file("out/locals/cluster.tf", sandbox.read_file("out/infra/cluster.tf"));
    let mut variables = sandbox.parse_file(VARIABLES);
    variables["bootstrap"] = false.into();
    sandbox.write_file("out/locals/terraform.tfvars.json", variables.to_string());
    let output = json!({"value": "${[keys(local.port_groups), local.anti_affinity_rules]}"});
    sandbox
        .write_file("out/locals/output.tf.json", json!({"output": {"result": output}}).to_string());
    run_terraform(&sandbox, "out/locals", &["apply", "-auto-approve"]).assert_success();
    assert_eq!(
        run_terraform(&sandbox, "out/locals", &["output", "-json", "result"]).parse_json(),
        json!([["generated-failure-domain/storage"], {"generated-failure-domain": ["cp1", "cp2", "cp3"]}])
    );
}

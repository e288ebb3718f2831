//! `oc-upi explain`.

use serde_json::Value;

use crate::check::build_config;
use crate::sandbox::{Sandbox, get_project_path};
use crate::support::yaml;

/// The unindented lines of the output for `name`.
fn list_headings(name: &str) -> Vec<String> {
    let result = Sandbox::new().run_command(&format!("explain {name}")).assert_success();
    let lines = result.stdout.lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with(' ')).map(str::to_owned).collect()
}

#[test]
fn resolves_rules_and_fields() {
    for (name, expected) in [
        ("network-overlap", &["network-overlap (rule, install-config)"][..]),
        ("[node-mac]", &["node-mac (rule, cluster.yaml)"]),
        ("baseDomain", &["baseDomain (cluster.yaml field)"]),
        ("Nodes[2].IP", &["nodes[].ip (cluster.yaml field)"]),
        ("loadBalancer", &["network.loadBalancer (cluster.yaml field)"]),
        ("installConfig.baseDomain", &["baseDomain (install-config field)"]),
        ("featureSet", &["featureSet (install-config field)"]),
        ("gateway", &["gateway (rule, cluster.yaml)", "network.gateway (cluster.yaml field)"]),
    ] {
        assert_eq!(list_headings(name), expected, "{name}");
    }
}

#[test]
fn install_config_field_shows_releases_and_keys() {
    let result = Sandbox::new().run_command("explain controlPlane.fencing.credentials");
    let result = result.assert_success().assert_output_contains("4.19 and later");
    result.assert_output_contains("hostName, macAddress, username");
}

#[test]
fn misspelled_name_fails_with_suggestion() {
    for (name, suggestion) in [
        ("netwrok-overlap", "`network-overlap`"),
        ("bootSever", "`bootServer`"),
        ("network.gatway", "`network.gateway`"),
        ("zzzzzzzz", "`oc-upi explain`"),
    ] {
        let result = Sandbox::new().run_command(&format!("explain {name}")).assert_failure();
        assert!(
            result.stdout.is_empty() && result.stderr.contains(suggestion),
            "{}",
            result.stderr
        );
    }
}

#[test]
fn without_argument_lists_rules_and_fields() {
    let result = Sandbox::new().run_command("explain").assert_success();
    let names: Vec<_> = result.stdout.lines().map(str::trim).collect();
    assert!(names.contains(&"unknown-field") && names.contains(&"pullSecret"), "{}", result.stdout);
}

/// The sandbox and the arguments that check a rule's example, if that is a YAML patch.
fn prepare_rule_example(example: &Value) -> Option<(Sandbox, String)> {
    let platform = example["platform"].as_str();
    if let Some(patch) = example["cluster"].as_str() {
        let sandbox = Sandbox::from_example(platform.unwrap_or("bare-metal"));
        sandbox.patch_cluster_file(patch);
        return Some((sandbox, "cluster.yaml".to_owned()));
    }
    let config = build_config(platform.unwrap_or("none"), example["installConfig"].as_str()?);
    let sandbox = Sandbox::new();
    sandbox.write_file("install-config.yaml", yaml::to_string(&config));
    let release = example["release"].as_str().unwrap_or("4.22");
    Some((sandbox, format!("install-config.yaml --release {release}")))
}

#[test]
fn yaml_examples_trigger_their_rules() {
    let mut example_count = 0;
    for entry in get_project_path("src/commands/explain/rule_examples").read_dir().unwrap() {
        let examples = yaml::parse(&std::fs::read_to_string(entry.unwrap().path()).unwrap());
        for (rule_name, example) in examples.as_object().unwrap() {
            let Some((sandbox, arguments)) = prepare_rule_example(example) else { continue };
            let result = sandbox.run_command(&format!("check {arguments} --format json"));
            result.assert_reports_rule(rule_name);
            example_count += 1;
        }
    }
    assert!(example_count > 100);
}

#[test]
fn rule_shows_example_and_fix() {
    let result = Sandbox::new().run_command("explain install-disk").assert_success();
    result.assert_output_contains("/dev/sda1").assert_output_contains("Fix:");
}

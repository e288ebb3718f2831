//! `env`, and the node list of `output`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::build_example;
use crate::sandbox::{CommandResult, Sandbox};

#[test]
fn exports_survive_special_characters_in_the_path() {
    let sandbox = build_example("4.20.0", "");
    let directory = "it's $(a) lab";
    fs::rename(sandbox.get_path("out"), sandbox.get_path(directory)).unwrap();
    let script = CommandResult::from_command(sandbox.build_command("env --dir").arg(directory))
        .assert_success()
        .stdout;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("{script}printenv KUBECONFIG")]);
    let expected = sandbox.get_path(directory).canonicalize().unwrap().join("auth/kubeconfig");
    assert_eq!(CommandResult::from_command(&mut shell).stdout, format!("{}\n", expected.display()));
}

#[test]
fn directory_without_kubeconfig_exports_nothing() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.run_command("build --dir out").assert_success();
    assert_eq!(sandbox.run_command("env --dir out").assert_failure().stdout, "");
}

#[test]
fn output_lists_the_nodes() {
    let outputs = build_example("4.20.0", "").run_command("output --dir out").parse_json();
    assert_eq!(outputs["node_names"], "bootstrap,cp1,cp2,cp3,app1,app2");
    let nodes: Value = serde_json::from_str(outputs["nodes"].as_str().unwrap()).unwrap();
    let expected = json!({
        "name": "app1",
        "fqdn": "app1.demo.example.com",
        "role": "worker",
        "addresses": ["192.0.2.21"],
        "mac": "52:54:00:c0:02:15",
    });
    assert_eq!(nodes[4], expected);
}

//! Add-ons, through `build` and `check`.

mod api_server;
mod manifests;
mod mirror_sets;
mod nodes;
mod operators;
mod patches;
mod registry_access;
mod scalars;
mod secret_variables;
mod templates;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::sandbox::{CommandResult, Sandbox};

const BUILD: &str = "build --dir out --renderer builtin";
const CHECK: &str = "check cluster.yaml --format json";
const NO_FINDINGS: [&str; 0] = [];

/// The bare-metal example with `patch` merged into its cluster.yaml.
fn create_cluster(patch: &str) -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file(patch);
    sandbox
}

fn run_build(sandbox: &Sandbox) -> CommandResult {
    sandbox.run_command(BUILD)
}

/// The objects that a build wrote to `out/DIRECTORY`, in order of file name.
fn read_objects(sandbox: &Sandbox, directory: &str) -> Vec<Value> {
    let directory = format!("out/{directory}");
    if !sandbox.exists(&directory) {
        return Vec::new();
    }
    let file_names = sandbox.read_tree(&directory).into_keys();
    file_names.map(|name| sandbox.parse_file(&format!("{directory}/{name}"))).collect()
}

fn list_objects(sandbox: &Sandbox, kind: &str) -> Vec<Value> {
    read_objects(sandbox, "openshift").into_iter().filter(|object| object["kind"] == kind).collect()
}

#[track_caller]
fn find_object(sandbox: &Sandbox, kind: &str, name: &str) -> Value {
    let mut objects = list_objects(sandbox, kind).into_iter();
    let object = objects.find(|object| object["metadata"]["name"] == name);
    object.unwrap_or_else(|| panic!("no {kind} {name}"))
}

fn list_post_install_names(sandbox: &Sandbox) -> Vec<String> {
    let objects = read_objects(sandbox, "post-install");
    objects
        .iter()
        .filter_map(|object| object["metadata"]["name"].as_str())
        .map(String::from)
        .collect()
}

/// `RULE FILE:LINE` for each finding of `check`.
fn list_findings(sandbox: &Sandbox) -> Vec<String> {
    let report = sandbox.run_command(CHECK).parse_json();
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|finding| format!("{} {}:{}", finding["rule"], finding["file"], finding["line"]))
        .map(|summary| summary.replace('"', ""))
        .collect()
}

/// Puts a shell script on the sandbox's PATH.
fn install_stub_program(sandbox: &Sandbox, name: &str, script: &str) {
    let path = format!("bin/{name}");
    sandbox.write_file(&path, format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"));
    fs::set_permissions(sandbox.get_path(&path), fs::Permissions::from_mode(0o755)).unwrap();
}

fn format_config_map(name: &str, namespace: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  namespace: {namespace}\n"
    )
}

#[test]
fn examples_build_and_lint_without_findings() {
    for example in ["nginx-operator", "air-gapped"] {
        let sandbox = Sandbox::from_example(example);
        sandbox.run_command(&format!("{BUILD} --strict")).assert_success();
        sandbox.run_command("lint out --release 4.20").assert_success();
    }
}

//! Cluster files that include others, and files of the wrong kind.

mod csv;
mod extends;
mod file_kinds;

use serde_json::Value;

use crate::sandbox::{CommandResult, Sandbox};

/// The rule, file and line of each finding of `check`.
fn list_finding_locations(sandbox: &Sandbox, path: &str) -> Vec<String> {
    let report = sandbox.run_command(&format!("check {path} --format json")).parse_json();
    let format_finding = |finding: &Value| {
        let [rule, file] = ["rule", "file"].map(|key| finding[key].as_str().unwrap());
        format!("{rule} {file}:{}", finding["line"])
    };
    report["findings"].as_array().unwrap().iter().map(format_finding).collect()
}

/// The merged cluster file that an install directory stores.
#[track_caller]
fn merge_cluster_file(sandbox: &Sandbox, path: &str) -> Value {
    sandbox.run_command(&format!("install-config -f {path} --dir merged")).assert_success();
    let merged = sandbox.parse_file("merged/.oc-upi/cluster.yaml");
    std::fs::remove_dir_all(sandbox.get_path("merged")).unwrap();
    merged
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_datacenter_example_builds() {
    let sandbox = Sandbox::new();
    let path = crate::sandbox::get_project_path("../shared/examples/datacenter/cluster.yaml");
    let mut build = sandbox.build_command("build --dir out -f");
    CommandResult::from_command(build.arg(path).env("BMC_PASSWORD", "fake-password"))
        .assert_success();
    assert!(sandbox.exists("out/boot/nodes/app2.ign"));
}

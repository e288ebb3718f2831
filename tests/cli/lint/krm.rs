//! `lint --krm`, the Kustomize function.

use std::fs::File;
use std::process::Command;

use super::list_check_names;
use crate::sandbox::{BINARY, CommandResult, Sandbox};

const POD: &str = "\
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
    - name: web
      image: nginx:1.27
      securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true}
";
const RESOURCES: &str = "      resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}\n";

fn run_function(input: &str) -> CommandResult {
    let sandbox = Sandbox::new();
    sandbox.write_file("input", input);
    CommandResult::from_command(
        sandbox.build_command("lint --krm").stdin(File::open(sandbox.get_path("input")).unwrap()),
    )
}

#[test]
fn function_passes_items_through_and_reports_on_stderr() {
    let list = |pod: &str| {
        let pod = pod.replace("web}", "web, annotations: {config.kubernetes.io/path: pod.yaml}}");
        let header = "apiVersion: config.kubernetes.io/v1\nkind: ResourceList # kept\nitems:";
        format!("{header}\n- {}\n", pod.trim_end().replace('\n', "\n  "))
    };
    let failed = run_function(&list(POD)).assert_failure();
    assert_eq!(failed.stdout, list(POD));
    assert!(failed.stderr.starts_with("pod.yaml: (object: <no namespace>/web /v1, Kind=Pod)"));
    assert_eq!(list_check_names(&failed), ["unset-cpu-requirements", "unset-memory-requirements"]);

    let valid_list = list(&format!("{POD}{RESOURCES}"));
    let passed = run_function(&valid_list).assert_success();
    assert_eq!((passed.stdout, passed.stderr), (valid_list, String::new()));
    assert_eq!(
        run_function(POD).assert_failure().assert_output_contains("ResourceList").stdout,
        ""
    );
}

#[test]
#[ignore = "needs kustomize"]
fn real_kustomize_build_fails_until_resources_are_set() {
    let sandbox = Sandbox::new();
    let function = format!("exec: {{path: {BINARY:?}, args: [lint, --krm]}}");
    let config = serde_json::json!({
        "apiVersion": "oc-upi/v1",
        "kind": "Lint",
        "metadata": {"name": "lint", "annotations": {"config.kubernetes.io/function": function}},
    });
    sandbox.write_file("lint.yaml", config.to_string());
    // Under `validators`, Kustomize fails on its internal annotations, even with `cat`.
    sandbox.write_file("kustomization.yaml", "resources: [pod.yaml]\ntransformers: [lint.yaml]");
    sandbox.write_file("pod.yaml", POD);
    let mut build = Command::new("kustomize");
    build.args(["build", "--enable-alpha-plugins", "--enable-exec"]).arg(sandbox.get_path(""));
    CommandResult::from_command(&mut build)
        .assert_failure()
        .assert_output_contains("check: unset-cpu-requirements");
    sandbox.append_text("pod.yaml", RESOURCES);
    CommandResult::from_command(&mut build)
        .assert_success()
        .assert_output_contains("kind: Pod")
        .assert_output_contains("memory: 1Gi")
        .assert_output_lacks("annotations");
}

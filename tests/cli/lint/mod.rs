//! `oc-upi lint`.

mod bootstrap;
mod ignition_differential;
mod krm;
mod machine_configs;
mod practice;
mod systemd_units;

use crate::sandbox::{CommandResult, Sandbox, get_project_path};

/// A sandbox with `app.yaml`, which passes every check.
fn create_valid_application() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "app.yaml",
        std::fs::read(get_project_path("fixtures/lint/sound.yaml")).unwrap(),
    );
    sandbox
}

/// The check name of each finding in the text output.
fn list_check_names(result: &CommandResult) -> Vec<String> {
    let check = |line: &str| Some(line.split_once("(check: ")?.1.split_once(',')?.0.to_owned());
    result.combined_output().lines().filter_map(check).collect()
}

fn format_object(api_version: &str, kind: &str, namespace: &str, other_fields: &str) -> String {
    let metadata = format!("{{name: a, namespace: '{namespace}'}}");
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {metadata}\n{other_fields}\n")
}

#[test]
fn text_output_uses_kube_linter_format() {
    let sandbox = create_valid_application();
    assert_eq!(
        sandbox.run_command("lint app.yaml").assert_success().stdout,
        "No lint errors found!\n"
    );
    sandbox.write_file("app.yaml", "apiVersion: v1\nkind: Service\nmetadata: {name: web}\n");
    let result = sandbox.run_command("lint app.yaml").assert_failure();
    assert_eq!(
        result.stdout,
        "app.yaml: (object: <no namespace>/web /v1, Kind=Service) the Service has no selector \
         (check: dangling-service, remediation: select the labels of a workload's pod template)\n\n"
    );
    assert_eq!(result.stderr, "Error: found 1 lint errors\n");
}

#[test]
fn json_findings_have_line_numbers_in_any_encoding() {
    let sandbox = create_valid_application();
    let text = format!("\u{feff}{}", sandbox.read_file("app.yaml").replace("web:1.2", "web"));
    let utf16 = text.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), utf16] {
        sandbox.write_file("app.yaml", bytes);
        let finding = &sandbox
            .run_command("lint app.yaml --format json")
            .assert_failure()
            .parse_json()["findings"][0];
        assert_eq!((&finding["rule"], &finding["line"]), (&"latest-tag".into(), &21.into()));
        assert_eq!(finding["path"], "spec.template.spec.containers[0].image");
    }
}

#[test]
fn annotations_and_options_suppress_checks() {
    let sandbox = Sandbox::new();
    let pod = |annotation: &str| {
        let metadata = format!("metadata: {{name: p, annotations: {{{annotation}: why}}}}");
        let spec = "spec: {hostPID: true, hostIPC: true}";
        sandbox.write_file("pod.yaml", format!("apiVersion: v1\nkind: Pod\n{metadata}\n{spec}\n"));
    };
    pod("ignore-check.kube-linter.io/host-pid");
    assert_eq!(list_check_names(&sandbox.run_command("lint pod.yaml")), ["host-ipc"]);
    pod("kube-linter.io/ignore-all");
    sandbox.run_command("lint pod.yaml").assert_success();
    pod("other");
    assert_eq!(
        list_check_names(&sandbox.run_command("lint pod.yaml --exclude host-ipc")),
        ["host-pid"]
    );
    assert_eq!(
        list_check_names(&sandbox.run_command("lint pod.yaml --only host-ipc,ssh-port")),
        ["host-ipc"]
    );
    assert_eq!(
        sandbox
            .run_command("lint pod.yaml --only host-icp")
            .assert_output_contains("host-ipc?")
            .code,
        Some(2)
    );
}

#[test]
fn directories_are_separate_sets_and_lists_are_flattened() {
    let sandbox = create_valid_application();
    let service = r#"{"apiVersion": "v1", "kind": "Service",
        "metadata": {"name": "b", "namespace": "shop"}, "spec": {"selector": {"app": "web"}}}"#;
    let list = format!("apiVersion: v1\nkind: List\nitems: [{service}]\n");
    sandbox.write_file("sibling.yml", &list);
    sandbox.write_file("values.yaml", "replicas: 3\n");
    sandbox.write_file("chart/Chart.yaml", "name: chart\n");
    sandbox.write_file("chart/templates/a.yaml", "{{- if }}\n");
    std::os::unix::fs::symlink("..", sandbox.get_path("chart/up")).unwrap();
    sandbox.run_command("lint .").assert_success().assert_output_contains("helm template");
    sandbox.write_file("separate/list.yaml", &list);
    std::os::unix::fs::symlink("..", sandbox.get_path("separate/up")).unwrap();
    assert_eq!(
        list_check_names(
            &sandbox.run_command("lint .").assert_output_contains("./separate/list.yaml")
        ),
        ["dangling-service"]
    );
}

#[test]
fn invalid_input_fails_with_its_location() {
    let sandbox = Sandbox::new();
    sandbox
        .run_command("lint missing.yaml")
        .assert_failure()
        .assert_output_contains("missing.yaml");
    sandbox.write_file("bad.yaml", "kind: Secret\nstringData:\n  key: \"planted-secret\n");
    let result = sandbox
        .run_command("lint bad.yaml --only ssh-port")
        .assert_failure()
        .assert_output_lacks("planted-secret");
    assert_eq!(
        list_check_names(
            &result.assert_output_contains("bad.yaml").assert_output_contains("line ")
        ),
        ["yaml-syntax"]
    );
    sandbox.write_file("deep.yaml", "[".repeat(100_000));
    sandbox
        .run_command("lint deep.yaml deep.yaml bad.yaml")
        .assert_failure()
        .assert_output_contains("found 2 lint errors");
    sandbox
        .write_file("odd.yaml", "apiVersion: apps/v1\nkind: Deployment\nmetadata: 3\nspec: [a]\n");
    sandbox
        .run_command("lint odd.yaml --bootstrap")
        .assert_failure()
        .assert_output_contains("metadata.name");
    sandbox.write_file("empty/README", "");
    sandbox
        .run_command("lint empty")
        .assert_success()
        .assert_output_contains("no Kubernetes objects");
}

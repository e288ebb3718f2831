//! Files, directories and Kustomize directories under `manifests:`.

use std::process::Command;

use serde_json::json;

use super::{
    BUILD, NO_FINDINGS, create_cluster, find_object, format_config_map, install_stub_program,
    list_findings, list_objects, list_post_install_names, run_build,
};
use crate::sandbox::{CommandResult, Sandbox};

const WIDGET: &str =
    "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w, namespace: default}\n";
const DEFINITION: &str = "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec: {group: example.com, names: {kind: Widget}, versions: [{name: v1, served: true}]}
";

#[test]
fn each_object_gets_a_separate_file() {
    let sandbox = create_cluster("manifests: [{path: extra, namespace: shop}]");
    let namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\n";
    let listed = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}});
    let first =
        format!("\u{feff}---\n{}---\n# nothing\n---\n{namespace}", format_config_map("a", ""));
    sandbox.write_file("extra/cvo-overrides.yaml", first.replace('\n', "\r\n"));
    sandbox.write_file(
        "extra/more/b.YML",
        format!("{}---\n{namespace}", format_config_map("b", "default")),
    );
    sandbox.write_file("extra/list.json", json!({"kind": "List", "items": [listed]}).to_string());
    for skipped in ["README.md", "a.yaml~", ".hidden.yaml", "nginx.conf.j2", "_part.yaml.j2"] {
        sandbox.write_file(&format!("extra/{skipped}"), "{{ broken");
    }
    run_build(&sandbox).assert_success();
    for (name, namespace) in [("a", "shop"), ("b", "default"), ("c", "shop")] {
        assert_eq!(find_object(&sandbox, "ConfigMap", name)["metadata"]["namespace"], namespace);
    }
    assert_eq!(list_objects(&sandbox, "Namespace").len(), 1);
    assert_eq!(find_object(&sandbox, "Namespace", "shop")["metadata"], json!({"name": "shop"}));
    assert_eq!(sandbox.parse_file("out/manifests/cvo-overrides.yaml")["kind"], "ClusterVersion");
    sandbox.run_command("lint out").assert_success();
}

#[test]
fn conflicts_are_reported_at_the_source_line() {
    let sandbox = create_cluster("manifests: extra");
    sandbox.write_file("extra/a.yaml", format_config_map("a", "default"));
    sandbox.write_file(
        "extra/b.yaml",
        format!("\n{}data: {{x: y1}}", format_config_map("a", "default")),
    );
    assert_eq!(list_findings(&sandbox), ["duplicate-object extra/b.yaml:5"]);
    run_build(&sandbox).assert_failure().assert_output_contains("extra/a.yaml:4");

    let scheduler = "kind: Scheduler\nmetadata: {name: cluster, namespace: stray}";
    sandbox.write_file("extra/b.yaml", format!("apiVersion: config.openshift.io/v1\n{scheduler}"));
    let result = run_build(&sandbox)
        .assert_failure()
        .assert_reports_rule("manifest-clash")
        .assert_output_contains("extra/b.yaml:3");
    result
        .assert_output_contains("cluster-scheduler-02-config.yml")
        .assert_output_contains("patches:");
    assert!(!sandbox.get_path("out/openshift").exists());
}

#[test]
fn best_practice_findings_warn_and_api_errors_fail() {
    let sandbox = Sandbox::from_example("nginx-operator");
    sandbox.replace_text("operator/manager.yaml", ":0.1.0", ":latest");
    assert_eq!(list_findings(&sandbox), ["latest-tag operator/manager.yaml:16"]);
    sandbox
        .run_command(&format!("{BUILD} --strict"))
        .assert_failure()
        .assert_reports_rule("latest-tag");
    run_build(&sandbox).assert_success().assert_reports_rule("latest-tag");

    let ignored = "metadata: {annotations: {kube-linter.io/ignore-all: why}, name";
    sandbox.replace_text("operator/manager.yaml", "metadata: {name", ignored);
    assert_eq!(list_findings(&sandbox), NO_FINDINGS);
    sandbox.replace_text("operator/manager.yaml", "matchLabels: {app: ", "matchLabels: {other: ");
    sandbox
        .run_command("check cluster.yaml")
        .assert_failure()
        .assert_reports_rule("mismatching-selector");
}

#[test]
fn custom_resources_are_deferred_only_if_they_will_be_defined() {
    let sandbox = create_cluster("manifests: extra");
    sandbox.write_file("extra/widget.yaml", WIDGET);
    assert_eq!(list_findings(&sandbox), ["missing-definition extra/widget.yaml:2"]);

    sandbox.write_file("extra/crd.yaml", DEFINITION);
    run_build(&sandbox).assert_success();
    assert_eq!(list_objects(&sandbox, "Widget").len(), 1);
    assert_eq!(list_post_install_names(&sandbox).len(), 0);

    sandbox.replace_text("extra/crd.yaml", "spec: {", "spec: {conversion: {strategy: Webhook}, ");
    run_build(&sandbox).assert_success().assert_output_contains("oc apply -k");
    assert_eq!(list_objects(&sandbox, "Widget").len(), 0);
    assert_eq!(list_post_install_names(&sandbox), ["w"]);

    sandbox.patch_cluster_file("manifests: [{path: extra/widget.yaml, postInstall: true}]");
    run_build(&sandbox).assert_success();
    assert_eq!(list_post_install_names(&sandbox), ["w"]);
}

#[test]
fn single_node_defers_objects_that_need_pods() {
    let route =
        "apiVersion: route.openshift.io/v1\nkind: Route\nmetadata: {name: r, namespace: default}";
    let node = "nodes: [{name: solo, role: master, ip: 192.0.2.11, mac: '52:54:00:c0:02:0b'}]";
    for (nodes, expected) in [("", 0), (node, 1)] {
        let sandbox = create_cluster(&format!("manifests: route.yaml\n{nodes}"));
        sandbox.write_file("route.yaml", route);
        run_build(&sandbox).assert_success();
        assert_eq!(list_post_install_names(&sandbox).len(), expected);
    }
}

#[test]
fn unreadable_paths_are_reported() {
    let sandbox = create_cluster("manifests: [missing, empty, binary.yaml]");
    sandbox.write_file("empty/notes.txt", "");
    sandbox.write_file("binary.yaml", [0xff, 0x00, 0xc3]);
    let result = sandbox.run_command("check cluster.yaml").assert_failure();
    assert_eq!(result.list_rule_names(), ["unreadable-manifests"; 3]);
    result.assert_output_contains("/missing").assert_output_contains("binary.yaml");
}

#[test]
fn findings_omit_secret_values() {
    let secret = r#""apiVersion": "v1", "kind": "Secret", "metadata": {"name": "Bad"}"#;
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: c";
    for text in [
        format!(r#"{{"stringData": {{"a": "planted"}}, {secret}, "data": {{"b": "planted!"}}}}"#),
        format!("{pod}, args: [--key=planted], env: [{{value: planted, name: SECRET}}]}}]}}"),
        "kind: Secret\nstringData:\n  a: planted: 1\n".to_owned(),
        "kind: Secret\nstringData:\n  a: *planted\n".to_owned(),
        "kind: Secret\nstringData:\n  a: !!int planted\n".to_owned(),
        "kind: Secret\nstringData:\n  a: !planted\n".to_owned(),
        "kind: Secret\nstringData:\n  a: \"\\planted\"\n".to_owned(),
        "login: planted\n".to_owned(),
        "planted\n".to_owned(),
    ] {
        let sandbox = create_cluster("manifests: a.yaml");
        sandbox.write_file("a.yaml", text);
        for command in [BUILD, "check cluster.yaml --format json", "lint a.yaml --bootstrap"] {
            sandbox.run_command(command).assert_failure().assert_output_lacks("planted");
        }
    }
}

#[test]
fn kustomize_failures_are_reported_without_quoted_input() {
    let sandbox =
        create_cluster("manifests: [{path: config, kustomizeArguments: [--enable-helm]}]");
    sandbox.write_file("config/kustomization.yaml", "resources: []");
    run_build(&sandbox).assert_failure().assert_reports_rule("manifest-tool");
    install_stub_program(
        &sandbox,
        "kustomize",
        "echo \"Error: $1 $2: in {planted: value}\" >&2; exit 1",
    );
    let result = run_build(&sandbox)
        .assert_failure()
        .assert_output_contains("Error: build --enable-helm: in ...");
    result.assert_output_contains("config/kustomization.yaml").assert_output_lacks("planted");
}

fn run_with_host_path(sandbox: &Sandbox, arguments: &str) -> CommandResult {
    let search_path = std::env::var_os("PATH").unwrap();
    CommandResult::from_command(sandbox.build_command(arguments).env("PATH", search_path))
}

#[test]
fn kustomize_runs_once_in_a_build() {
    let sandbox = create_cluster("{manifests: [config], patches: [{kind: DNS, merge: {a: b}}]}");
    sandbox.write_file("config/kustomization.yaml", "resources: []");
    let script = format!("echo run >>runs.log; echo '{}'", format_config_map("a", "default"));
    install_stub_program(&sandbox, "kustomize", &script);
    run_build(&sandbox).assert_success();
    assert_eq!(sandbox.read_file("runs.log"), "run\n");
}

#[test]
#[ignore = "needs kustomize"]
fn real_kustomize_builds_an_operator_project() {
    let sandbox = Sandbox::from_example("nginx-operator");
    sandbox.patch_cluster_file("manifests: [config/default]");
    let base = "resources: [crd.yaml, rbac.yaml, manager.yaml]";
    let overlay = "resources: [../../operator]\nnamespace: web\nnamePrefix: my-\n";
    sandbox.write_file("operator/kustomization.yaml", base);
    sandbox.write_file("config/default/kustomization.yaml", overlay);
    run_with_host_path(&sandbox, &format!("{BUILD} --strict")).assert_success();
    let deployment = find_object(&sandbox, "Deployment", "my-nginx-operator");
    assert_eq!(deployment["metadata"]["namespace"], "web");
    run_with_host_path(&sandbox, "lint config").assert_success();

    let generator = "secretGenerator: [{name: s, literals: [planted]}]";
    sandbox.append_text("config/default/kustomization.yaml", generator);
    run_with_host_path(&sandbox, BUILD)
        .assert_failure()
        .assert_reports_rule("manifest-tool")
        .assert_output_lacks("planted");
}

#[test]
#[ignore = "needs kustomize"]
fn real_kustomize_accepts_post_install() {
    let sandbox = Sandbox::from_example("air-gapped");
    run_build(&sandbox).assert_success();
    let result = CommandResult::from_command(
        Command::new("kustomize").arg("build").arg(sandbox.get_path("out/post-install")),
    );
    result.assert_success().assert_output_contains("kind: LocalVolume");
}

#[test]
#[ignore = "needs openshift-install"]
fn real_installer_embeds_the_extra_manifests() {
    let installer = std::env::var("OC_UPI_TEST_INSTALLER").unwrap();
    let version = CommandResult::from_command(Command::new(&installer).arg("version"))
        .assert_success()
        .stdout;
    let version = version.split_whitespace().nth(1).unwrap();
    let sandbox = Sandbox::from_example("air-gapped");
    sandbox.replace_text("cluster.yaml", "4.20.0", version);
    sandbox.append_text(
        "cluster.yaml",
        "patches: [{kind: Ingress, merge: {spec: {appsDomain: a.b}}}]",
    );
    sandbox.run_command(&format!("build --dir out --installer {installer}")).assert_success();
    let bootstrap = sandbox.read_file("out/bootstrap.ign");
    for name in ["local-storage-operator.yaml", "99-master-chrony.yaml", "_oc-upi.yaml"] {
        assert!(bootstrap.contains(name), "{name}");
    }
    sandbox.run_command(&format!("lint out/rendered --release {version}")).assert_success();
}

//! The bootstrap node's rules.

use super::{format_object, list_check_names};
use crate::sandbox::Sandbox;

fn create_install_directory() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "dir/manifests/cluster-config.yaml",
        format_object("v1", "ConfigMap", "kube-system", ""),
    );
    sandbox
}

#[test]
fn files_that_the_bootstrap_node_skips_are_reported() {
    let (secret, account) = (
        format_object("v1", "Secret", "default", ""),
        format_object("v1", "ServiceAccount", "default", ""),
    );
    let list = format!("kind: List\nitems:\n- {}", secret.replace('\n', "\n  "));
    for (file, text, expected) in [
        ("openshift/a.yaml", secret.clone(), &[][..]),
        ("openshift/a.yaml", format!("{secret}---\n{account}"), &["one-object-per-file"]),
        ("openshift/a.yaml", "# nothing\n".to_owned(), &["one-object-per-file"]),
        ("openshift/a.yaml", list, &["one-object-per-file"]),
        ("openshift/cluster-config.yaml", secret.clone(), &["manifest-overwritten"]),
        ("openshift/more/a.yaml", secret.clone(), &["manifest-not-read"]),
        ("manifests/a.yaml.bak", secret.clone(), &["manifest-not-read"]),
        (
            "openshift/a.yaml",
            format_object("v1", "ConfigMap", "kube-system", ""),
            &["duplicate-object"],
        ),
        ("elsewhere/a.yaml", format!("{secret}---\n{account}"), &[]),
    ] {
        let sandbox = create_install_directory();
        sandbox.write_file(&format!("dir/{file}"), &text);
        assert_eq!(list_check_names(&sandbox.run_command("lint dir")), expected, "{file}:\n{text}");
    }
}

#[test]
fn objects_that_cannot_be_created_are_reported() {
    let subscription = "operators.coreos.com/v1alpha1";
    for (api_version, kind, namespace, other_fields, expected) in [
        ("example.com/v1", "Widget", "default", "", &["missing-definition"][..]),
        ("operator.openshift.io/v1", "KubeDescheduler", "default", "", &["missing-definition"]),
        ("operator.openshift.io/v1", "Network", "", "", &[]),
        ("v1", "Secret", "shop", "", &["missing-namespace"]),
        ("v1", "Secret", "", "", &["missing-namespace"]),
        ("v1", "Secret", "openshift-config", "data: {a: YQ==}", &[]),
        ("v1", "Secret", "default", "data: {a: planted-secret}", &["invalid-manifest"]),
        ("v1", "ConfigMap", "default", "data: {port: 80}", &["invalid-manifest"]),
        ("v1", "Configmap", "default", "", &["unserved-api"]),
        ("v1", "Deployment", "default", "", &["unserved-api"]),
        ("policy/v1beta1", "PodDisruptionBudget", "default", "", &["unserved-api"]),
        (subscription, "Subscription", "openshift-operators", "", &[]),
        (
            subscription,
            "Subscription",
            "openshift-cnv",
            "",
            &["missing-namespace", "operator-group"],
        ),
    ] {
        let sandbox = create_install_directory();
        sandbox.write_file(
            "dir/manifests/a.yaml",
            format_object(api_version, kind, namespace, other_fields),
        );
        let result =
            sandbox.run_command("lint dir --release 4.20").assert_output_lacks("planted-secret");
        assert_eq!(list_check_names(&result), expected, "{api_version} {kind} in {namespace:?}");
    }
}

#[test]
fn served_apis_and_file_layout_depend_on_the_release() {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "a.yaml",
        format_object("rbac.authorization.k8s.io/v1beta1", "Role", "default", ""),
    );
    sandbox.run_command("lint a.yaml --bootstrap --release 4.8").assert_success();
    let result = sandbox.run_command("lint a.yaml --bootstrap --release 4.9").assert_failure();
    result.assert_output_contains("use rbac.authorization.k8s.io/v1)");

    let documents =
        ["Secret", "ConfigMap"].map(|kind| format_object("v1", kind, "default", "")).join("---\n");
    sandbox.write_file("openshift/documents.yaml", documents);
    sandbox.run_command("lint openshift --bootstrap --release 4.2").assert_success();
    sandbox
        .run_command("lint openshift --bootstrap --release 4.3")
        .assert_failure()
        .assert_output_contains("one-object-per-file");
}

#[test]
fn removed_apis_are_rejected_with_a_served_replacement() {
    let flow = |version| format!("flowcontrol.apiserver.k8s.io/{version}");
    for (api_version, kind, last, first, help) in [
        ("storage.k8s.io/v1beta1", "StorageClass", "4.8", "4.9", "use storage.k8s.io/v1)"),
        ("scheduling.k8s.io/v1beta1", "PriorityClass", "4.8", "4.9", "use scheduling.k8s.io/v1)"),
        ("node.k8s.io/v1beta1", "RuntimeClass", "4.11", "4.12", "use node.k8s.io/v1)"),
        (
            "admissionregistration.k8s.io/v1beta1",
            "ValidatingAdmissionPolicy",
            "4.20",
            "4.21",
            "k8s.io/v1)",
        ),
        ("storage.k8s.io/v1beta1", "VolumeAttributesClass", "5.0", "5.1", "k8s.io/v1)"),
        ("policy/v1beta1", "PodSecurityPolicy", "4.11", "4.12", "remove it"),
        (&flow("v1beta1"), "FlowSchema", "4.12", "4.13", "k8s.io/v1beta3)"),
        (&flow("v1beta1"), "FlowSchema", "4.12", "4.19", "k8s.io/v1)"),
        (&flow("v1beta3"), "FlowSchema", "4.18", "5.0", "k8s.io/v1)"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write_file("a.yaml", format_object(api_version, kind, "", ""));
        let lint =
            |release| sandbox.run_command(&format!("lint a.yaml --bootstrap --release {release}"));
        lint(last).assert_success();
        lint(first)
            .assert_failure()
            .assert_output_contains("unserved-api")
            .assert_output_contains(help);
    }
}

#[test]
fn built_in_namespaces_depend_on_the_release() {
    for (namespace, release_with, release_without) in
        [("openshift-sdn", "4.14", "4.18"), ("openshift-catalogd", "4.18", "4.16")]
    {
        let sandbox = Sandbox::new();
        sandbox.write_file("a.yaml", format_object("v1", "ConfigMap", namespace, ""));
        let lint =
            |release| sandbox.run_command(&format!("lint a.yaml --bootstrap --release {release}"));
        lint(release_with).assert_success();
        assert_eq!(list_check_names(&lint(release_without)), ["missing-namespace"]);
    }
}

//! `operators:`.

use serde_json::{Value, json};

use super::{
    BUILD, CHECK, NO_FINDINGS, create_cluster, find_object, list_objects, list_post_install_names,
    run_build,
};
use crate::sandbox::Sandbox;

fn read_subscription_spec(sandbox: &Sandbox, package: &str) -> Value {
    find_object(sandbox, "Subscription", package)["spec"].take()
}

/// The image of the generated CatalogSource that `package` subscribes to.
fn read_catalog_image(sandbox: &Sandbox, package: &str) -> Value {
    let spec = read_subscription_spec(sandbox, package);
    find_object(sandbox, "CatalogSource", spec["source"].as_str().unwrap())["spec"]["image"].take()
}

#[test]
fn connected_cluster_subscribes_to_its_default_catalogs() {
    let sandbox = create_cluster(
        "operators:
          - {package: web-terminal}
          - {package: a, namespace: ops, catalog: certified-operators, channel: '4.20',
             startingCSV: a.v1.2.3, approval: manual}
          - {package: b, namespace: ops, source: ops/mine, approval: Manual}
          - {package: c, namespace: all, targetNamespaces: [], catalog: 'example.com/x/index:1.0'}",
    );
    sandbox.run_command(&format!("{BUILD} --strict")).assert_success();
    assert_eq!(
        read_subscription_spec(&sandbox, "a"),
        json!({"name": "a", "channel": "4.20", "source": "certified-operators",
            "sourceNamespace": "openshift-marketplace", "startingCSV": "a.v1.2.3",
            "installPlanApproval": "Manual"})
    );
    assert_eq!(read_subscription_spec(&sandbox, "web-terminal")["source"], "redhat-operators");
    let spec = read_subscription_spec(&sandbox, "b");
    assert_eq!([&spec["sourceNamespace"], &spec["source"]], ["ops", "mine"]);
    assert_eq!(read_catalog_image(&sandbox, "c"), "example.com/x/index:1.0");
    let groups = list_objects(&sandbox, "OperatorGroup");
    let group_specs: Vec<_> = groups.iter().map(|group| group["spec"].clone()).collect();
    assert_eq!(group_specs, [json!({}), json!({"targetNamespaces": ["ops"]})]);
    assert_eq!(list_objects(&sandbox, "Namespace").len(), 2);
    assert!(list_objects(&sandbox, "OperatorHub").is_empty());
}

#[test]
fn existing_namespace_and_operator_group_are_reused() {
    let sandbox = create_cluster("{manifests: a.yaml, operators: [{package: a, namespace: ops}]}");
    sandbox.write_file(
        "a.yaml",
        "apiVersion: v1\nkind: Namespace\nmetadata: {name: ops, labels: {a: b}}\n---\n\
         apiVersion: operators.coreos.com/v1\nkind: OperatorGroup\nmetadata: {name: g, namespace: ops}",
    );
    sandbox.run_command(&format!("{BUILD} --strict")).assert_success();
    assert_eq!(find_object(&sandbox, "Namespace", "ops")["metadata"]["labels"]["a"], "b");
    assert_eq!(list_objects(&sandbox, "OperatorGroup").len(), 1);
}

#[test]
fn contradictory_operator_settings_are_rejected() {
    for (operators, rule, path) in [
        ("{package: a, startingCSV: 1.2.3}", "operator-settings", "operators[0].startingCSV"),
        ("{package: a, catalog: redhat}", "operator-settings", "operators[0].catalog"),
        (
            "{package: a, catalog: redhat-operators, source: b}",
            "operator-settings",
            "operators[0].source",
        ),
        (
            "{package: a, targetNamespaces: [b]}",
            "operator-settings",
            "operators[0].targetNamespaces",
        ),
        (
            "{package: a, channel: one}, {package: a}",
            "duplicate-object",
            "operators[1].metadata.name",
        ),
        (
            "{package: a, namespace: o}, {package: b, namespace: o, targetNamespaces: []}",
            "operator-settings",
            "operators[1].targetNamespaces",
        ),
    ] {
        let sandbox = create_cluster(&format!("operators: [{operators}]"));
        let finding = &sandbox.run_command(CHECK).assert_failure().parse_json()["findings"][0];
        assert_eq!([&finding["rule"], &finding["path"]], [rule, path]);
    }
}

#[test]
fn mirrored_operators_require_a_mirror_registry() {
    let mirror = "{sources: [{source: quay.io, mirrors: [m.example.com]}]}";
    create_cluster(&format!("{{operators: [{{package: a}}], mirror: {mirror}}}"))
        .run_command(CHECK)
        .assert_reports_rule("operator-settings")
        .assert_output_contains("`mirror.registry`");
}

#[test]
fn disabled_lifecycle_manager_is_detected_in_any_key_case() {
    for capabilities in [
        "capabilities: {baselineCapabilitySet: None}",
        "Capabilities: {BaselineCapabilitySet: None}",
    ] {
        let settings =
            format!("{{operators: [{{package: a}}], installConfig: {{{capabilities}}}}}");
        create_cluster(&settings).run_command(CHECK).assert_reports_rule("unserved-api");
    }
}

#[test]
fn catalogs_and_capabilities_depend_on_the_release() {
    let marketplace = "operators: [{package: a, catalog: redhat-marketplace}]";
    let old_baseline =
        "operators: [{package: a}], installConfig: {capabilities: {baselineCapabilitySet: v4.14}}";
    for (settings, last_release, next_release, rule) in [
        (marketplace, "4.21", "4.22", "operator-settings"),
        (old_baseline, "4.14", "4.15", "unserved-api"),
    ] {
        let sandbox = create_cluster(&format!("{{{settings}}}"));
        sandbox.run_command(&format!("{CHECK} --release {last_release}")).assert_success();
        sandbox.run_command(&format!("{CHECK} --release {next_release}")).assert_reports_rule(rule);
    }
}

#[test]
fn mirrored_cluster_gets_a_cluster_specific_catalog() {
    let sandbox = Sandbox::from_example("air-gapped");
    assert_eq!(run_build(&sandbox).assert_success().list_rule_names(), NO_FINDINGS);
    assert_eq!(
        read_catalog_image(&sandbox, "local-storage-operator"),
        "mirror.example.com:8443/ocp/redhat/redhat-operator-index:v4.20-vault.example.com"
    );
    let hub = find_object(&sandbox, "OperatorHub", "cluster");
    assert_eq!(hub["spec"], json!({"disableAllDefaultSources": true}));
    assert_eq!(list_post_install_names(&sandbox), ["data"]);
}

#[test]
fn okd_uses_the_community_catalog_that_needs_no_credentials() {
    // Without the marketplace capability, the catalog's image is in a generated CatalogSource.
    let sandbox = create_cluster(
        "release: 5.0.0-okd-scos.0
operators: [{package: a}]
installConfig:
  capabilities:
    baselineCapabilitySet: None
    additionalEnabledCapabilities: [OperatorLifecycleManager, Ingress]",
    );
    run_build(&sandbox).assert_success();
    let expected = "registry.access.redhat.com/redhat/community-operator-index:v5.0";
    assert_eq!(read_catalog_image(&sandbox, "a"), expected);
}

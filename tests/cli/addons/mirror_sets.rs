//! Generated mirror sets, and the resources of oc-mirror.

use serde_json::{Value, json};

use super::{
    BUILD, find_object, list_findings, list_objects, list_post_install_names, read_objects,
    run_build,
};
use crate::sandbox::Sandbox;
use crate::support::yaml;

const MIRROR: &str = "mirror.example.com:8443/ocp";
const DIGEST_RULES: &str = "imageDigestMirrors";
const TAG_RULES: &str = "imageTagMirrors";

fn list_rules(sandbox: &Sandbox, key: &str) -> Vec<Value> {
    let objects = [read_objects(sandbox, "manifests"), read_objects(sandbox, "openshift")].concat();
    objects.iter().filter_map(|object| object["spec"][key].as_array()).flatten().cloned().collect()
}

/// The mirror repository that a node pulls `repository` from. It selects the longest matching
/// source of any rule, and then that source's rule of the type `key`.
fn resolve_mirror(sandbox: &Sandbox, repository: &str, key: &str) -> Option<String> {
    let all_rules = [list_rules(sandbox, DIGEST_RULES), list_rules(sandbox, TAG_RULES)].concat();
    let source = all_rules
        .iter()
        .filter_map(|rule| rule["source"].as_str())
        .filter(|source| format!("{repository}/").starts_with(&format!("{source}/")))
        .max_by_key(|source| source.len())?;
    let rule = list_rules(sandbox, key).into_iter().find(|rule| rule["source"] == source)?;
    Some(format!("{}{}", rule["mirrors"][0].as_str()?, &repository[source.len()..]))
}

#[test]
fn nodes_pull_each_referenced_image_from_the_mirror() {
    let sandbox = Sandbox::from_example("air-gapped");
    let operand = format!("example.com/a/operand@sha256:{}", "0".repeat(64));
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j", "namespace": "default"},
        "spec": {"template": {"spec": {
            "containers": [{"image": "nginx:1.27", "env": [{"name": "RELATED_IMAGE_A", "value": operand}]}],
            "initContainers": [{"image": "quay.io/a/tool:1"}, {"image": format!("{MIRROR}/there:1")}],
            "volumes": [{"rbd": {"image": "disks/one"}}],
        }}},
    });
    sandbox.write_file("local-volumes.yaml", job.to_string());
    run_build(&sandbox).assert_success();
    for (repository, key, mirror_path) in [
        ("docker.io/library/nginx", TAG_RULES, Some("library/nginx")),
        ("example.com/a/operand", DIGEST_RULES, Some("a/operand")),
        ("quay.io/a/tool", TAG_RULES, Some("a/tool")),
        ("quay.io/a/tool", DIGEST_RULES, Some("a/tool")),
        ("registry.redhat.io/rhel9/support-tools", TAG_RULES, Some("rhel9/support-tools")),
        ("registry.redhat.io/rhel9/support-tools", DIGEST_RULES, Some("rhel9/support-tools")),
        ("registry.redhat.io/openshift4/related", DIGEST_RULES, Some("openshift4/related")),
        ("quay.io/openshift-release-dev/ocp-v4.0-art-dev", DIGEST_RULES, Some("openshift/release")),
        ("quay.io/other/app", TAG_RULES, None),
        ("docker.io/disks/one", TAG_RULES, None),
        (&format!("{MIRROR}/there"), TAG_RULES, None),
    ] {
        let expected = mirror_path.map(|path| format!("{MIRROR}/{path}"));
        assert_eq!(resolve_mirror(&sandbox, repository, key), expected, "{repository} in {key}");
    }
}

#[test]
fn never_contact_source_blocks_every_source_but_the_release_and_the_mirror() {
    let sandbox = Sandbox::from_example("air-gapped");
    for (registry, expected_unblocked) in [(MIRROR, &[][..]), ("quay.io/team", &["quay.io"])] {
        sandbox.patch_cluster_file(&format!(
            "mirror: {{registry: '{registry}', sourcePolicy: NeverContactSource}}"
        ));
        run_build(&sandbox).assert_success();
        let rules = [list_rules(&sandbox, DIGEST_RULES), list_rules(&sandbox, TAG_RULES)].concat();
        let unblocked: Vec<_> = rules
            .iter()
            .filter(|rule| rule["mirrorSourcePolicy"] != "NeverContactSource")
            .filter_map(|rule| rule["source"].as_str())
            .filter(|source| !source.starts_with("quay.io/openshift-release-dev/"))
            .collect();
        assert_eq!(unblocked, expected_unblocked);
    }
}

#[test]
fn tagged_images_warn_on_releases_that_redirect_only_digests() {
    let sandbox = Sandbox::from_example("air-gapped");
    sandbox.patch_cluster_file("release: 4.13.0");
    assert!(
        list_findings(&sandbox).iter().any(|finding| finding.starts_with("image-not-redirected"))
    );
}

fn write_oc_mirror_resources(sandbox: &Sandbox) {
    let rules = "[{source: registry.redhat.io/rhel9, mirrors: [m.example.com/rhel9]}]";
    let digest_spec = format!("{{{DIGEST_RULES}: {rules}}}");
    let tag_spec = format!("{{{TAG_RULES}: {rules}}}");
    let catalog_spec = "{image: 'm.example.com/redhat/redhat-operator-index:v4.20'}";
    let signatures = "mirrored-release-signatures, namespace: openshift-config-managed";
    let objects = [
        ("config.openshift.io/v1", "ImageDigestMirrorSet", "idms-release-0", digest_spec.as_str()),
        ("config.openshift.io/v1", "ImageDigestMirrorSet", "idms-operator-0", &digest_spec),
        ("config.openshift.io/v1", "ImageTagMirrorSet", "itms-generic-0", &tag_spec),
        (
            "operators.coreos.com/v1alpha1",
            "CatalogSource",
            "cs-copy, namespace: openshift-marketplace",
            catalog_spec,
        ),
        ("olm.operatorframework.io/v1", "ClusterCatalog", "cc-copy", "{}"),
        ("updateservice.operator.openshift.io/v1", "UpdateService", "update", "{}"),
        // oc-mirror writes this one twice, as JSON and as YAML.
        ("v1", "ConfigMap", signatures, "null"),
        ("v1", "ConfigMap", signatures, "null"),
    ];
    for (index, (api_version, kind, name, spec)) in objects.iter().enumerate() {
        let text = format!(
            "apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {spec}\n"
        );
        sandbox.write_file(&format!("resources/{index}.yaml"), text);
    }
}

#[test]
fn oc_mirror_resources_replace_the_generated_ones() {
    let sandbox = Sandbox::from_example("air-gapped");
    sandbox.patch_cluster_file("ocMirrorResources: resources");
    write_oc_mirror_resources(&sandbox);
    sandbox.run_command(&format!("{BUILD} --strict")).assert_success();
    let subscription = find_object(&sandbox, "Subscription", "local-storage-operator");
    assert_eq!(subscription["spec"]["source"], "cs-copy");
    for (kind, count) in [
        ("ImageDigestMirrorSet", 2),
        ("ImageTagMirrorSet", 1),
        ("CatalogSource", 1),
        ("ClusterCatalog", 1),
        ("OperatorHub", 1),
    ] {
        assert_eq!(list_objects(&sandbox, kind).len(), count, "{kind}");
    }
    let signatures = find_object(&sandbox, "ConfigMap", "mirrored-release-signatures");
    assert_eq!(signatures["metadata"]["namespace"], "openshift-config-managed");
    assert_eq!(list_post_install_names(&sandbox), ["data", "update"]);

    sandbox.patch_cluster_file("operators: [{package: a, catalog: community-operators}]");
    run_build(&sandbox).assert_reports_rule("operator-settings").assert_output_contains("cs-copy");
}

#[test]
fn mirror_must_match_the_release_location_of_oc_mirror() {
    let sandbox = Sandbox::from_example("air-gapped");
    let rule = json!({
        "source": "quay.io/openshift-release-dev/ocp-release",
        "mirrors": ["m.example.com/x/openshift/release-images"],
    });
    let mirror_set = json!({
        "apiVersion": "config.openshift.io/v1", "kind": "ImageDigestMirrorSet",
        "metadata": {"name": "a"}, "spec": {DIGEST_RULES: [rule]},
    });
    sandbox.write_file("resources/idms-oc-mirror.yaml", yaml::to_string(&mirror_set));
    sandbox.patch_cluster_file("{ocMirrorResources: resources, operators: null, manifests: null}");
    run_build(&sandbox).assert_success().assert_reports_rule("oc-mirror-release");

    // An image that no rule covers is where oc-mirror would put it.
    sandbox.run_command("mirror configure --from resources").assert_success();
    let rule_names = run_build(&sandbox).assert_success().list_rule_names();
    assert!(!rule_names.contains(&"oc-mirror-release".to_owned()));
    let mirror = resolve_mirror(&sandbox, "registry.redhat.io/rhel9/support-tools", TAG_RULES);
    assert_eq!(mirror.as_deref(), Some("m.example.com/x/rhel9/support-tools"));

    sandbox.patch_cluster_file("ocMirrorResources: null");
    run_build(&sandbox).assert_success().assert_reports_rule("image-not-redirected");
    sandbox.patch_cluster_file("{ocMirrorResources: resources, mirror: null}");
    run_build(&sandbox).assert_failure().assert_reports_rule("oc-mirror-release");
}

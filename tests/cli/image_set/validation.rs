//! Each unsupported field and invalid value is an error that names it.

use super::ImageSetLab;

#[track_caller]
fn assert_rejected(lab: &ImageSetLab, rule: &str, field: &str) {
    lab.run_copy("").assert_failure().assert_reports_rule(rule).assert_output_contains(field);
    assert!(lab.source.take_requests().is_empty() && lab.proxy.take_requests().is_empty());
}

#[test]
fn unsupported_fields_are_rejected_by_name() {
    let lab = ImageSetLab::new();
    let catalog = |fields: &str| format!("operators: [{{catalog: 'SOURCE/a:1', {fields}}}]");
    for (mirror, field) in [
        ("samples: [{name: a}]".to_owned(), "mirror.samples"),
        ("platform: {platforms: [{os: linux}]}".to_owned(), "platform.platforms"),
        ("platform: {targetImageRepo: a}".to_owned(), "platform.targetImageRepo"),
        ("platform: {targetComponentRepo: a}".to_owned(), "platform.targetComponentRepo"),
        ("operators: [{catalog: 'oci:///catalog'}]".to_owned(), "operators[0].catalog"),
        (catalog("targetCatalogSourceTemplate: a"), "[0].targetCatalogSourceTemplate"),
        (catalog("targetName: a"), "operators[0].targetName"),
        (catalog("packages: [{name: a, bundles: [{name: b}]}]"), "packages[0].bundles"),
        (catalog("packages: [{name: a, channels: [{name: b, minBundle: c}]}]"), "[0].minBundle"),
        ("additionalImages: [{name: 'SOURCE/a:1', platforms: []}]".to_owned(), "[0].platforms"),
        (
            "helm: {local: [{name: a, path: a, imagePaths: ['{.a[1:2]}']}]}".to_owned(),
            "imagePaths[0]",
        ),
        (
            "helm: {repositories: [{name: a, url: 'oci://SOURCE'}]}".to_owned(),
            "repositories[0].url",
        ),
    ] {
        lab.write_image_set(&mirror);
        assert_rejected(&lab, "image-set-unsupported", field);
    }
}

#[test]
fn invalid_values_are_rejected_by_name() {
    let lab = ImageSetLab::new();
    let catalog = |fields: &str| format!("operators: [{{catalog: 'SOURCE/a:1', {fields}}}]");
    let channel =
        |fields: &str| format!("platform: {{channels: [{{name: stable-4.20, {fields}}}]}}");
    for (mirror, rule, field) in [
        (channel("minVersion: 4.20"), "image-set", "channels[0].minVersion"),
        (channel("minVersion: 4.20.2, maxVersion: 4.20.1"), "image-set", "channels[0].minVersion"),
        (channel("versions: [4.20.1]"), "unknown-key", "versions"),
        (channel("type: rosa"), "invalid-value", "channels[0].type"),
        (
            "platform: {channels: [{name: a}, {name: a}]}".to_owned(),
            "image-set",
            "channels[1].name",
        ),
        (
            "platform: {release: 'SOURCE/a:1', channels: [{name: a}]}".to_owned(),
            "image-set",
            "platform.release",
        ),
        (catalog("targetCatalog: 'a:1'"), "image-set", "targetCatalog"),
        (catalog("targetTag: a/b"), "image-set", "targetTag"),
        (
            catalog("full: true, packages: [{name: a, minVersion: 1.0.0}]"),
            "image-set",
            "packages[0]",
        ),
        (
            catalog("packages: [{name: a, defaultChannel: b, channels: [{name: c}]}]"),
            "image-set",
            "defaultChannel",
        ),
        (
            "operators: [{catalog: 'SOURCE/a:1'}, {catalog: 'SOURCE/a:1'}]".to_owned(),
            "image-set",
            "operators[1]",
        ),
        ("operators: [{full: true}]".to_owned(), "missing-key", "operators[0].catalog"),
        ("additionalImages: [{name: 'Not An Image'}]".to_owned(), "image-set", "[0].name"),
        ("blockedImages: [{name: '('}]".to_owned(), "image-set", "blockedImages[0]"),
    ] {
        lab.write_image_set(&mirror);
        assert_rejected(&lab, rule, field);
    }
}

#[test]
fn v1alpha2_is_accepted_without_its_storage_config() {
    let lab = ImageSetLab::new();
    lab.publish_image("team/app");
    lab.write_image_set("additionalImages: [{name: 'SOURCE/team/app:1'}], helm: {}");
    lab.sandbox.replace_text("set.yaml", "v2alpha1", "v1alpha2");
    lab.run_copy("").assert_success();
    lab.source.take_requests();

    lab.sandbox.append_text("set.yaml", "storageConfig: {local: {path: metadata}}\n");
    assert_rejected(&lab, "image-set-unsupported", "storageConfig");
    lab.sandbox.replace_text("set.yaml", "v1alpha2", "v1alpha1");
    assert_rejected(&lab, "image-set-unsupported", "apiVersion");
}

#[test]
fn other_files_are_rejected() {
    let lab = ImageSetLab::new();
    for text in ["", "mirror: {}", "[]"] {
        lab.sandbox.write_file("set.yaml", text);
        lab.run_copy("").assert_failure().assert_reports_rule("image-set");
    }
    lab.write_image_set("");
    lab.run_copy("").assert_failure();
    assert!(!lab.sandbox.exists("mirror-resources"));
}

#[test]
fn check_reports_the_errors_of_the_clusters_image_set() {
    let lab = ImageSetLab::with_cluster();
    lab.sandbox.run_command("check").assert_failure().assert_reports_rule("image-set");
    lab.write_image_set("samples: [{name: a}]");
    lab.sandbox.run_command("check").assert_failure().assert_reports_rule("image-set-unsupported");
}

//! Related images that are missing at their source, or are not image references.

use serde_json::json;

use super::{OperatorLab, set_operators};
use crate::servers::{Digest, Fault, Reply};
use crate::support::yaml;

#[test]
fn error_names_the_operator_and_the_blocked_images_that_skip_the_images() {
    let lab = OperatorLab::new(|_| {});
    let missing = format!("{}/gone/image@{}", lab.source.address, Digest::from_content(b""));
    let denied = format!("{}/private/image:1", lab.source.address);
    lab.source.fail_requests(
        "GET",
        "/private/",
        usize::MAX,
        Fault::Answer(Reply::from_status(403)),
    );
    lab.publish_catalog(|catalog| {
        catalog.add_channel("app", "stable", "1.0.0");
        catalog.related = vec![missing, denied, "oci://example.com/it's/wasm-shim:v1".to_owned()];
    });
    set_operators(&lab.sandbox, &lab.source.address, &["package: app"]);
    lab.run_mirror("copy").assert_failure().assert_output_contains("app.v1.0.0");
    assert!(lab.mirror.images().manifests.is_empty());
    let result = lab.run_mirror("save --to bundle").assert_failure().assert_output_lacks("repeat");
    assert!(!lab.sandbox.exists("bundle/blobs"));

    let suggestion = &result.stderr[result.stderr.find("  blockedImages:").unwrap()..];
    lab.sandbox.patch_cluster_file(&json!({"mirror": yaml::parse(suggestion)}).to_string());
    for command in
        ["save --to bundle", "verify -f cluster.yaml --from bundle", "load --from bundle", "verify"]
    {
        lab.run_mirror(command).assert_success();
    }
    assert_eq!(lab.read_catalog().list_bundles(), ["app.v1.0.0"]);
}

#[test]
fn check_rejects_unusable_blocked_images() {
    let lab = OperatorLab::new(|_| {});
    for pattern in ["'('", "'.*'", "{name: ''}"] {
        lab.sandbox.patch_cluster_file(&format!("mirror: {{blockedImages: [{pattern}]}}"));
        lab.sandbox.run_command("check").assert_failure().assert_reports_rule("image-set");
    }
}

//! The source, destination, credentials and content that cluster.yaml sets.

use std::collections::BTreeMap;

use serde_json::json;

use super::credentials::{build_challenge, encode_basic};
use super::{MirrorLab, TAG};
use crate::servers::{Server, build_layer};

/// Adds an image to the source, and returns its name by digest.
fn publish_labeled_image(
    lab: &MirrorLab,
    path: &str,
    labels: serde_json::Value,
    file: (&str, &[u8]),
) -> String {
    let mut images = lab.source.images();
    let digest = images.add_image(path, "amd64", labels, &[build_layer(&[file])]);
    images.add_tag(path, "v1", digest);
    format!("{}/{path}@{digest}", lab.source.address)
}

#[test]
fn pushes_with_push_auth_and_verifies_with_auth() {
    let lab = MirrorLab::new();
    lab.configure_cluster();
    lab.sandbox.write_file("push", "writer:planted-push\n");
    lab.sandbox.write_file("pull", "reader:planted-pull\n");
    lab.mirror.inject_faults(|request| {
        let has_credentials =
            |credentials| request.headers.get("authorization") == Some(&encode_basic(credentials));
        let is_read = ["GET", "HEAD"].contains(&&*request.method);
        let is_allowed = has_credentials("writer:planted-push")
            || (is_read && has_credentials("reader:planted-pull"));
        (!is_allowed).then(|| build_challenge("Basic realm=\"test\""))
    });
    lab.sandbox.patch_cluster_file("mirror: {auth: {file: pull}}");
    lab.run_unsigned("copy").assert_failure().assert_output_lacks("planted");
    lab.sandbox.patch_cluster_file("mirror: {pushAuth: {file: push}}");
    lab.run_unsigned("copy").assert_success();
    lab.assert_complete();
    lab.run_unsigned("verify").assert_success();
    lab.sandbox.patch_cluster_file("mirror: {auth: null}");
    lab.run_unsigned("verify").assert_failure().assert_output_contains("`mirror.auth`");
}

#[test]
fn mirrors_listed_manifest_and_operator_images_through_a_bundle() {
    let lab = MirrorLab::new();
    let host = &lab.source.address;
    lab.configure_cluster();
    let image = |path: &str| publish_labeled_image(&lab, path, json!({}), (path, b"x"));
    let [listed, app, bundle, operand] =
        ["a/listed", "a/app", "op/bundle", "op/operand"].map(image);
    let configs = [
        json!({"schema": "olm.package", "name": "demo", "defaultChannel": "stable"}),
        json!({"schema": "olm.channel", "package": "demo", "name": "stable", "entries": [{"name": "demo.v1"}]}),
        json!({
            "schema": "olm.bundle", "package": "demo", "name": "demo.v1", "image": bundle,
            "properties": [{"type": "olm.package", "value": {"packageName": "demo", "version": "1.0.0"}}],
            "relatedImages": [{"name": "operand", "image": operand}],
        }),
    ];
    let labels = json!({"operators.operatorframework.io.index.configs.v1": "/configs"});
    let configs: String = configs.iter().map(|object| format!("{object}\n")).collect();
    publish_labeled_image(
        &lab,
        "op/index",
        labels.clone(),
        ("configs/demo/catalog.json", configs.as_bytes()),
    );
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app", "namespace": "default"},
        "spec": {"containers": [{"name": "app", "image": app}]},
    });
    lab.sandbox.write_file("pod.yaml", pod.to_string());
    let content = json!({
        "mirror": {"images": [format!("{host}/a/listed:v1")]},
        "manifests": ["pod.yaml"],
        "operators": [{"package": "demo", "catalog": format!("{host}/op/index:v1")}],
    });
    lab.sandbox.patch_cluster_file(&content.to_string());

    lab.run_unsigned("save --to bundle").assert_success();
    lab.source.take_requests();
    lab.run_unsigned("verify --from bundle -f cluster.yaml")
        .assert_success()
        .assert_output_contains("9 images");
    lab.sandbox.write_file(
        "more.yaml",
        lab.sandbox.read_file("cluster.yaml").replace("a/listed", "a/forgotten"),
    );
    lab.run_unsigned("verify --from bundle -f more.yaml")
        .assert_failure()
        .assert_output_contains("a/forgotten:v1");
    lab.run_unsigned("load --from bundle").assert_success();
    lab.run_unsigned("verify").assert_success().assert_output_contains("9 images");
    assert!(lab.source.take_requests().is_empty());
    let digest = |name: &str| name.split_once('@').unwrap().1.to_owned();
    assert_eq!(
        lab.find_mirrored("ocp/a/listed", "v1").unwrap().digest.to_string(),
        digest(&listed)
    );
    for (path, name) in
        [("ocp/a/app", &app), ("ocp/op/bundle", &bundle), ("ocp/op/operand", &operand)]
    {
        assert!(lab.find_mirrored(path, &digest(name).replace(':', "-")).is_some(), "{path}");
    }
    assert!(lab.find_mirrored("ocp/op/index", "v1-demo.example.com").is_some());
    lab.run_unsigned("copy").assert_success();
    publish_labeled_image(
        &lab,
        "op/index",
        labels,
        ("configs/demo/moved.json", configs.as_bytes()),
    );
    lab.run_unsigned("copy").assert_failure().assert_output_contains("--update-catalogs");
    lab.run_unsigned("copy --update-catalogs").assert_success();

    lab.mirror.images().manifests.retain(|(path, _), _| path != "ocp/op/operand");
    lab.run_unsigned("verify").assert_failure().assert_output_contains("op/operand");
}

#[test]
fn follows_mirror_sources() {
    let lab = MirrorLab::new();
    lab.configure_cluster();
    let rule = json!({"source": "quay.io/openshift-release-dev", "mirrors": [format!("{}/own", lab.mirror.address)]});
    lab.sandbox.patch_cluster_file(&json!({"mirror": {"sources": [rule]}}).to_string());
    lab.run_unsigned("copy").assert_success();
    assert!(lab.find_mirrored("own/ocp-release", TAG).is_some());
    assert!(lab.find_mirrored("own/ocp-v4.0-art-dev", &format!("{TAG}-etcd")).is_some());
    lab.source.take_requests();
    lab.run_unsigned("verify").assert_success();
    assert!(lab.source.take_requests().is_empty());
}

#[test]
fn mirrors_only_the_clusters_release_and_resolves_its_channel() {
    let lab = MirrorLab::new();
    lab.configure_cluster();
    lab.sandbox.patch_cluster_file("release: 4.20.1");
    lab.run_unsigned("copy").assert_failure().assert_output_contains("4.20.1");
    lab.sandbox.patch_cluster_file("{release: stable-4.20, architecture: arm64}");
    lab.run_unsigned("copy").assert_failure().assert_output_contains("arm64");

    lab.sandbox.patch_cluster_file("{architecture: null, mirror: {from: null}}");
    let notes = b"Client tools\n---\nName:      4.20.7\n".to_vec();
    let path = "/x86_64/clients/ocp/stable-4.20/release.txt".to_owned();
    let site = Server::serve_files(BTreeMap::from([(path, notes)]));
    let result = lab.run_unsigned(&format!("copy --download-site {}", site.url()));
    result.assert_failure().assert_output_contains("ocp-release:4.20.7-x86_64");
}

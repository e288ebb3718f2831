//! Differences between releases: repositories and boot images.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{MIRRORED_COMPONENTS, MIRRORED_RELEASES, MirrorLab};
use crate::servers::{Digest, Server, build_layer};

const PUBLIC_NAMESPACE: &str = "quay.io/openshift-release-dev";
const V5_COMPONENTS: [(&str, &str); 2] = [
    ("etcd", "quay.io/openshift-release-dev/ocp-v5.0-art-dev"),
    ("rhel-coreos-10", "quay.io/openshift-release-dev/ocp-v4.0-art-dev"),
];

/// A lab whose source is a mirror of a published release, with each repository under its original
/// name in `staging/`. `components` has the name and public repository of each.
fn create_published_lab(
    version: &str,
    components: &[(&str, &str)],
    boot_images: &Value,
) -> MirrorLab {
    let mut lab = MirrorLab::new();
    let mut tags = Vec::new();
    for (name, repository) in components {
        let digest =
            lab.publish_image(&format!("staging/{}", repository.rsplit('/').next().unwrap()), name);
        tags.push(json!({"name": name, "from": {"name": format!("{repository}@{digest}")}}));
    }
    let references = json!({"metadata": {"name": version}, "spec": {"tags": tags}}).to_string();
    let boot_images = json!({"data": boot_images}).to_string();
    let manifests = build_layer(&[
        ("release-manifests/image-references", references.as_bytes()),
        ("release-manifests/0000_50_installer_coreos-bootimages.yaml", boot_images.as_bytes()),
    ]);
    let digest = lab.source.images().add_image("staging/release", "amd64", json!({}), &[manifests]);
    lab.release = format!("{}/staging/release@{digest}", lab.source.address);
    lab.sandbox.patch_cluster_file(&format!("release: {version}"));
    lab.configure_cluster();
    lab
}

fn create_v5_lab() -> MirrorLab {
    create_published_lab("5.0.1", &V5_COMPONENTS, &json!({"stream": r#"{"architectures": {}}"#}))
}

/// The first mirror of each source, without the mirror's host.
fn map_rules(lab: &MirrorLab, rules: &Value) -> BTreeMap<String, String> {
    let prefix = format!("{}/", lab.mirror.address);
    let rules = rules.as_array().unwrap().iter();
    rules
        .map(|rule| {
            let mirror = rule["mirrors"][0].as_str().unwrap().replace(&prefix, "");
            (rule["source"].as_str().unwrap().to_owned(), mirror)
        })
        .collect()
}

/// Asserts that install-config and mirror-resources/ both have exactly the `expected` rules.
#[track_caller]
fn assert_rules(lab: &MirrorLab, expected: &[(&str, &str)]) {
    let expected =
        expected.iter().map(|&(source, mirror)| (source.to_owned(), mirror.to_owned())).collect();
    let mirror_set = lab.sandbox.parse_file("mirror-resources/idms-oc-upi.yaml");
    assert_eq!(map_rules(lab, &mirror_set["spec"]["imageDigestMirrors"]), expected);
    lab.sandbox.run_command("build --dir install").assert_success();
    let config = lab.sandbox.parse_file("install/rendered/install-config.yaml");
    assert_eq!(map_rules(lab, &config["imageDigestSources"]), expected);
}

#[test]
fn both_component_repositories_of_5_0_cross_the_gap_and_are_redirected() {
    let lab = create_v5_lab();
    lab.run_unsigned("save --to bundle --boot-images none").assert_success();
    lab.run_unsigned("load --from bundle").assert_success();
    lab.run_unsigned("verify").assert_success();
    assert!(lab.find_mirrored(MIRRORED_COMPONENTS, "5.0.1-x86_64-rhel-coreos-10").is_some());
    assert!(lab.proxy.take_requests().is_empty());
    assert_rules(
        &lab,
        &[
            (&format!("{PUBLIC_NAMESPACE}/ocp-release"), MIRRORED_RELEASES),
            (V5_COMPONENTS[0].1, MIRRORED_COMPONENTS),
            (V5_COMPONENTS[1].1, MIRRORED_COMPONENTS),
        ],
    );
}

#[test]
fn each_component_repository_follows_its_own_rule() {
    let lab = create_v5_lab();
    let mut sources: Vec<_> = ["ocp-release", "ocp-v5.0-art-dev", "ocp-v4.0-art-dev"]
        .iter()
        .map(|name| {
            let mirror = format!("{}/own/{name}", lab.mirror.address);
            json!({"source": format!("{PUBLIC_NAMESPACE}/{name}"), "mirrors": [mirror]})
        })
        .collect();
    lab.sandbox.patch_cluster_file(&json!({"mirror": {"sources": sources}}).to_string());
    lab.run_unsigned("copy").assert_success();
    assert!(lab.find_mirrored("own/ocp-v5.0-art-dev", "5.0.1-x86_64-etcd").is_some());
    assert!(lab.find_mirrored("own/ocp-v4.0-art-dev", "5.0.1-x86_64-rhel-coreos-10").is_some());
    lab.run_unsigned("verify").assert_success();

    sources.pop();
    lab.sandbox.patch_cluster_file(&json!({"mirror": {"sources": sources}}).to_string());
    for command in ["copy", "verify"] {
        lab.run_unsigned(command).assert_failure().assert_output_contains(V5_COMPONENTS[1].1);
    }
}

#[test]
fn okd_release_is_redirected_by_its_public_name() {
    let components = [("etcd", "quay.io/okd/scos-content")];
    let lab = create_published_lab("4.20.0-okd-scos.1", &components, &json!({}));
    lab.run_unsigned("copy").assert_success();
    lab.run_unsigned("verify").assert_success();
    assert_rules(
        &lab,
        &[("quay.io/okd/scos-release", MIRRORED_RELEASES), (components[0].1, MIRRORED_COMPONENTS)],
    );
}

#[test]
fn bundle_has_the_boot_images_of_the_os_image_stream() {
    let names = ["rhel-9", "rhel-10"];
    let site = Server::serve_files(names.map(|name| (format!("/{name}.iso"), name.into())).into());
    let [rhel_9, rhel_10] = names.map(|name| {
        let sha256 = Digest::from_content(name.as_bytes()).to_hex();
        let disk = json!({"location": format!("{}/{name}.iso", site.url()), "sha256": sha256});
        json!({"architectures": {"x86_64": {"artifacts": {"metal": {"formats": {"iso": {"disk": disk}}}}}}})
    });
    let streams = json!({"rhel-9": rhel_9, "rhel-10": rhel_10}).to_string();
    let data = json!({"stream": rhel_9.to_string(), "streams": streams});
    for (patch, expected) in [("{}", "rhel-10.iso"), ("osImageStream: rhel-9", "rhel-9.iso")] {
        let lab = create_published_lab("5.0.1", &V5_COMPONENTS, &data);
        lab.sandbox.patch_cluster_file(patch);
        lab.run_unsigned("save --to bundle --boot-images iso").assert_success();
        let record = lab.sandbox.parse_file("bundle/oc-upi.json");
        assert_eq!(Vec::from_iter(record["files"].as_object().unwrap().keys()), [expected]);
    }
}

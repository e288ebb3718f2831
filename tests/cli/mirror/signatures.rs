//! OpenPGP and sigstore signatures.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{MIRRORED_COMPONENTS, MIRRORED_RELEASES, MirrorLab, SIGNATURE_OPTIONS, count_requests};
use crate::fetch::signer::Signer;
use crate::servers::{COMPONENTS, FakeRegistry, RELEASES, SyntheticRelease};

#[test]
fn requires_the_sigstore_signatures_that_nodes_verify() {
    let release = SyntheticRelease { version: "4.22.0", has_sigstore: true, ..Default::default() };
    let lab = MirrorLab::with_release(&release);
    lab.sign_release();
    let copy =
        format!("copy --from {} {} {SIGNATURE_OPTIONS}", lab.release, lab.format_destination());
    let verify = format!("verify {} {SIGNATURE_OPTIONS}", lab.format_destination());
    lab.run_mirror(&copy).assert_success();
    lab.run_mirror(&verify).assert_success();

    for (registry, repository) in [(&lab.source, COMPONENTS), (&lab.mirror, MIRRORED_COMPONENTS)] {
        registry
            .images()
            .manifests
            .retain(|(path, tag), _| path != repository || !tag.ends_with(".sig"));
    }
    for command in [copy, verify] {
        let result = lab.run_mirror(&command).assert_failure();
        result
            .assert_output_contains("4.22.0-x86_64-etcd")
            .assert_output_contains("--allow-unsigned");
    }
}

#[test]
fn verifies_the_release_signature_and_writes_its_config_map() {
    let lab = MirrorLab::new();
    let signer = Signer::generate();
    lab.sandbox.write_file("key.asc", signer.export_public_key());
    let copy = format!("copy --from {} {}", lab.release, lab.format_destination());
    let without_signature = lab.run_mirror(&format!("{copy} --plain-http --trust-key key.asc"));
    without_signature.assert_failure().assert_output_contains("--allow-unsigned");
    let other_digest = lab.find_largest_blob().to_string();
    lab.sandbox.write_file("signature", signer.sign_image(&lab.release, &other_digest));
    lab.run_mirror(&format!("{copy} {SIGNATURE_OPTIONS}")).assert_failure();
    assert!(lab.mirror.take_requests().is_empty());

    let signature = lab.sign_release();
    lab.run_mirror(&format!("{copy} {SIGNATURE_OPTIONS}")).assert_success();
    let hex = lab.get_release_digest().to_hex();
    let object =
        lab.sandbox.parse_file(&format!("mirror-resources/signature-sha256-{hex:.16}.json"));
    assert_eq!(object["metadata"]["namespace"], "openshift-config-managed");
    assert_eq!(object["binaryData"][format!("sha256-{hex}-1")], BASE64_STANDARD.encode(signature));
}

/// Replaces the signature manifest at `tag` by one with a layer for each of `signers`.
fn set_signers(registry: &FakeRegistry, repository: &str, tag: &str, signers: &[&str]) {
    let mut images = registry.images();
    let mut manifest: Value =
        serde_json::from_slice(&images.find_manifest(repository, tag).unwrap().bytes).unwrap();
    let mut layer = manifest["layers"][0].take();
    manifest["layers"] = signers
        .iter()
        .map(|signer| {
            layer["annotations"] = json!({"signature": signer});
            layer.clone()
        })
        .collect();
    let digest = images.add_manifest(repository, manifest.to_string().into());
    images.add_tag(repository, tag, digest);
}

#[test]
fn signatures_of_the_source_and_the_mirror_are_merged() {
    for (in_source, in_mirror, options, expected) in [
        (&["publisher"][..], &["owner"][..], "", &["owner", "publisher"][..]),
        (&["publisher"], &["publisher", "owner"], "", &["publisher", "owner"]),
        (&["new", "old"], &["old"], "", &["new", "old"]),
        (&["publisher"], &["publisher", "owner"], "--move-tags", &["publisher"]),
    ] {
        let lab =
            MirrorLab::with_release(&SyntheticRelease { has_sigstore: true, ..Default::default() });
        lab.run_copy("").assert_success();
        let tag = lab.get_release_digest().to_signature_tag();
        set_signers(&lab.source, RELEASES, &tag, in_source);
        set_signers(&lab.mirror, MIRRORED_RELEASES, &tag, in_mirror);

        lab.run_copy(options).assert_success();
        let bytes = lab.find_mirrored(MIRRORED_RELEASES, &tag).unwrap().bytes;
        let manifest: Value = serde_json::from_slice(&bytes).unwrap();
        let layers = manifest["layers"].as_array().unwrap().iter();
        let signers: Vec<_> = layers.map(|layer| &layer["annotations"]["signature"]).collect();
        assert_eq!(signers, expected);

        lab.mirror.take_requests();
        lab.run_copy(options).assert_success();
        assert_eq!(count_requests(&lab.mirror, "PUT", ""), 0);
    }
}

//! Bundles that are split into volumes, and bundles of several releases.

use std::collections::BTreeMap;
use std::fs;

use serde_json::json;

use crate::mirror::{MirrorLab, count_requests};
use crate::servers::{SyntheticRelease, build_layer, generate_random_bytes};

const VOLUME_OPTION: &str = "--volume-size 400kB";

/// The bytes in each entry of the bundle's directory.
fn measure_volumes(lab: &MirrorLab) -> BTreeMap<String, usize> {
    let mut sizes = BTreeMap::new();
    for (path, content) in lab.sandbox.read_tree("bundle") {
        *sizes.entry(path.split('/').next().unwrap().to_owned()).or_default() += content.len();
    }
    sizes
}

#[track_caller]
fn assert_split(lab: &MirrorLab) {
    let sizes = measure_volumes(lab);
    let is_valid =
        |(name, size): (&String, &usize)| name.starts_with("volume-") && *size <= 400_000;
    assert!(sizes.len() > 1 && sizes.iter().all(is_valid), "{sizes:?}");
}

fn publish_next_release(lab: &MirrorLab) -> String {
    let mut next = SyntheticRelease { version: "4.20.1", ..Default::default() };
    next.components[2].1 = build_layer(&[("pod", &generate_random_bytes("new", 250_000))]);
    next.add_to(&mut lab.source.images(), &lab.source.address)
}

#[test]
fn volumes_verify_and_load_side_by_side_or_merged() {
    let lab = MirrorLab::new();
    lab.run_save(VOLUME_OPTION).assert_success();
    assert_split(&lab);
    lab.run_unsigned("verify --from bundle").assert_success();
    for (path, content) in lab.sandbox.read_tree("bundle") {
        lab.sandbox.write_file(&format!("merged/{}", path.split_once('/').unwrap().1), content);
    }
    lab.run_unsigned("verify --from merged").assert_success();
    lab.run_load().assert_success();
    lab.assert_complete();
}

#[test]
fn missing_volume_is_named_and_saved_again() {
    let lab = MirrorLab::new();
    lab.run_save(VOLUME_OPTION).assert_success();
    let original = lab.sandbox.read_tree("bundle");
    fs::remove_dir_all(lab.sandbox.get_path("bundle/volume-002")).unwrap();
    lab.run_load().assert_failure().assert_output_contains("volume-002");
    assert_eq!(count_requests(&lab.mirror, "POST", ""), 0);
    lab.run_save("").assert_success();
    assert!(lab.sandbox.read_tree("bundle") == original);
}

#[test]
fn second_save_adds_a_release_within_the_recorded_volume_size() {
    let lab = MirrorLab::new();
    lab.run_save(VOLUME_OPTION).assert_success();
    let next = publish_next_release(&lab);
    lab.source.take_requests();
    lab.run_unsigned(&format!("save --from {next} --to bundle")).assert_success();
    assert_eq!(count_requests(&lab.source, "GET", &lab.find_largest_blob().to_hex()), 0);
    assert_split(&lab);
    let record = lab.sandbox.parse_file("bundle/volume-001/oc-upi.json");
    assert_eq!(record["releases"], json!([lab.release, next]));
    lab.run_load().assert_success();
    lab.assert_complete();
}

#[test]
fn split_bundle_is_a_base_for_since() {
    let lab = MirrorLab::new();
    lab.run_save(VOLUME_OPTION).assert_success();
    let next = publish_next_release(&lab);
    lab.run_unsigned(&format!("save --from {next} --to next --since bundle")).assert_success();
    assert!(
        !lab.sandbox.exists(&format!("next/blobs/sha256/{}", lab.find_largest_blob().to_hex()))
    );
    lab.run_load().assert_success();
    lab.run_unsigned(&format!("load --from next {}", lab.format_destination())).assert_success();
    lab.assert_complete();
}

#[test]
fn oversized_blob_gets_its_own_volume() {
    let lab = MirrorLab::new();
    let digest = lab.find_largest_blob();
    lab.run_save("--volume-size 250kB").assert_success().assert_output_contains(&digest.to_hex());
    let oversized: Vec<_> =
        measure_volumes(&lab).into_iter().filter(|(_, size)| *size > 250_000).collect();
    assert_eq!(oversized.len(), 1);
    assert_eq!(lab.sandbox.read_tree(&format!("bundle/{}", oversized[0].0)).len(), 1);
    lab.run_load().assert_success();
}

#[test]
fn existing_bundle_is_not_split() {
    let lab = MirrorLab::new();
    lab.run_save("").assert_success();
    let original = lab.sandbox.read_tree("bundle");
    lab.run_save(VOLUME_OPTION).assert_failure();
    assert!(lab.sandbox.read_tree("bundle") == original);
}

#[test]
fn signature_of_one_release_does_not_affect_another() {
    let lab = MirrorLab::new();
    lab.sign_release();
    lab.run_save("--trust-key key.asc --signature-store signature").assert_success();
    let next = publish_next_release(&lab);
    lab.run_unsigned(&format!("save --from {next} --to bundle")).assert_success();
    lab.run_unsigned("verify --from bundle --trust-key key.asc").assert_success();
    let next_digest = next.split_once('@').unwrap().1;
    lab.run_mirror("verify --from bundle --trust-key key.asc")
        .assert_failure()
        .assert_output_contains(next_digest);
}

#[test]
fn archive_size_sets_the_volume_size_in_gibibytes() {
    let lab = MirrorLab::new();
    let config = json!({
        "apiVersion": "mirror.openshift.io/v2alpha1",
        "kind": "ImageSetConfiguration",
        "archiveSize": 2,
        "mirror": {"platform": {"release": publish_next_release(&lab)}},
    });
    lab.sandbox.write_file("imageset.yaml", config.to_string());
    lab.run_unsigned("save --config imageset.yaml --to bundle").assert_success();
    let record = lab.sandbox.parse_file("bundle/volume-001/oc-upi.json");
    assert!(record.to_string().contains(&(2_u64 << 30).to_string()), "{record}");
    lab.run_load().assert_success();
}

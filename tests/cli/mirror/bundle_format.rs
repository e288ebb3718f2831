//! Compatibility with `bundle-format-1/`, a bundle whose record has no checksum.

use std::fs;
use std::path::Path;

use super::serve::RunningServer;
use super::{MIRRORED_COMPONENTS, MIRRORED_RELEASES, MirrorLab, TAG};
use crate::sandbox::{Sandbox, get_project_path};
use crate::servers::SyntheticRelease;

fn create_lab_with_stored_bundle() -> MirrorLab {
    let lab = MirrorLab::new();
    let fixture = get_project_path("tests/cli/mirror/bundle-format-1");
    copy_tree(&fixture, &lab.sandbox, "bundle");
    lab
}

fn copy_tree(directory: &Path, sandbox: &Sandbox, destination: &str) {
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let destination = format!("{destination}/{}", entry.file_name().display());
        if entry.path().is_dir() {
            copy_tree(&entry.path(), sandbox, &destination);
        } else {
            sandbox.write_file(&destination, fs::read(entry.path()).unwrap());
        }
    }
}

#[test]
fn stored_bundle_verifies_loads_and_serves() {
    let lab = create_lab_with_stored_bundle();
    lab.run_unsigned("verify --from bundle").assert_success();
    lab.run_load().assert_success();
    assert!(lab.find_mirrored(MIRRORED_RELEASES, TAG).is_some());
    assert!(lab.find_mirrored("ocp/team/app", "1").is_some());

    let server = RunningServer::start(&lab, "");
    let verify =
        format!("verify --from bundle --to {} --ca mirror-certs/ca.crt", server.get_host());
    lab.run_unsigned(&verify).assert_success();
}

#[test]
fn stored_bundle_is_a_base_for_since() {
    let lab = create_lab_with_stored_bundle();
    lab.run_load().assert_success();
    let etcd = lab.find_mirrored(MIRRORED_COMPONENTS, &format!("{TAG}-etcd")).unwrap();
    let shared_digest = etcd.layers[0].digest;
    let components =
        vec![("etcd".to_owned(), fs::read(lab.get_bundled_path(shared_digest)).unwrap())];
    let next = SyntheticRelease { version: "4.20.1", components, ..Default::default() };
    let next = next.add_to(&mut lab.source.images(), &lab.source.address);

    lab.run_unsigned(&format!("save --from {next} --to next --since bundle")).assert_success();
    assert!(!lab.sandbox.exists(&format!("next/blobs/sha256/{}", shared_digest.to_hex())));
    lab.run_unsigned(&format!("load --from next {}", lab.format_destination())).assert_success();
    lab.run_verify("--from 4.20.1").assert_success();
}

#[test]
fn changed_name_in_a_record_without_checksum_is_detected() {
    for (original, changed) in [
        (r#""path": "team/app""#, r#""path": "team/aqp""#),
        (r#""tag": "1""#, r#""tag": "3""#),
        ("5000/team/app:1", "5000/team/aqp:1"),
    ] {
        let lab = create_lab_with_stored_bundle();
        lab.sandbox.replace_text("bundle/oc-upi.json", original, changed);
        for result in [lab.run_unsigned("verify --from bundle"), lab.run_load()] {
            result.assert_failure().assert_output_contains("oc-upi.json");
        }
        assert!(lab.mirror.images().manifests.is_empty());
    }
}

#[test]
fn blobs_that_are_present_need_no_base_bundle() {
    let lab = create_lab_with_stored_bundle();
    let mut record = lab.sandbox.parse_file("bundle/oc-upi.json");
    record["earlier"] = record["blobs"].clone();
    lab.sandbox.write_file("bundle/oc-upi.json", record.to_string());
    lab.run_load().assert_success();
    lab.run_verify("--from bundle").assert_success();
}

//! Every fault ends in a complete mirror, at once or on a rerun, or in an error that names the image.

use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use super::{MIRRORED_RELEASES, MirrorLab, TAG, count_requests};
use crate::servers::{Fault, Reply, Server};

fn build_status_fault(code: u16) -> Fault {
    Fault::Answer(Reply::from_status(code))
}

fn take_range_headers(server: &Server) -> Vec<String> {
    server
        .take_requests()
        .iter()
        .filter_map(|request| request.headers.get("range").cloned())
        .collect()
}

#[test]
fn interrupted_download_resumes_within_the_same_upload() {
    for fault in [Fault::Cut(100_000), Fault::Stall(100_000)] {
        let lab = MirrorLab::new();
        let blob = lab.find_largest_blob().to_hex();
        lab.source.fail_requests("GET", &blob, 2, fault);
        lab.run_copy("--retries 1 --stall-timeout 1").assert_success();
        lab.assert_complete();
        assert_eq!(take_range_headers(&lab.source), ["bytes=100000-", "bytes=200000-"]);
        assert_eq!(count_requests(&lab.mirror, "PUT", &blob), 1);
    }
}

#[test]
fn download_resumes_from_a_source_that_ignores_ranges() {
    let lab = MirrorLab::new();
    let digest = lab.find_largest_blob();
    let content =
        lab.source.images().blobs.iter().find(|(key, _)| key.1 == digest).unwrap().1.clone();
    lab.source.inject_faults(move |request| {
        request.matches_route("GET", &digest.to_hex()).then(|| {
            if request.headers.contains_key("range") {
                Fault::Answer(Reply::from_body(content.clone()))
            } else {
                Fault::Cut(100_000)
            }
        })
    });
    lab.run_copy("--retries 1").assert_success();
    lab.assert_complete();
}

#[test]
fn failed_writes_are_retried() {
    for (method, path, fault) in [
        ("POST", "/blobs/uploads/", build_status_fault(500)),
        ("PUT", "/blobs/uploads/", Fault::Drop),
        ("PUT", "/blobs/uploads/", build_status_fault(404)),
        ("PUT", "/manifests/", build_status_fault(503)),
        ("PUT", "/manifests/", build_status_fault(400)),
    ] {
        let lab = MirrorLab::new();
        lab.mirror.fail_requests(method, path, 2, fault);
        lab.run_copy("--retries 2").assert_success();
        lab.assert_complete();
    }
}

#[test]
fn honors_retry_after() {
    let lab = MirrorLab::new();
    let mut first_request_at: Option<Instant> = None;
    lab.source.inject_faults(move |_| {
        let is_early =
            first_request_at.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(1);
        is_early.then(|| Fault::Answer(Reply::from_status(429).with_header("Retry-After", 1)))
    });
    lab.run_copy("--retries 1").assert_success();
    lab.assert_complete();
}

#[test]
fn permanently_failing_blob_blocks_only_its_image_and_the_release() {
    for (fault, cause) in [(Fault::Corrupt, "corrupt"), (build_status_fault(500), "HTTP 500")] {
        let lab = MirrorLab::new();
        lab.source.fail_requests("GET", &lab.find_largest_blob().to_hex(), usize::MAX, fault);
        lab.run_copy("--retries 1")
            .assert_failure()
            .assert_output_contains(&format!("{TAG}-etcd"))
            .assert_output_contains(cause)
            .assert_output_lacks("-pod");
        assert!(lab.find_mirrored(MIRRORED_RELEASES, TAG).is_none());
        assert_eq!(
            count_requests(&lab.mirror, "PUT", &lab.find_largest_blob().to_hex()),
            0,
            "never sent in full"
        );

        lab.source.inject_faults(|_| None);
        lab.run_copy("").assert_success();
        assert_eq!(count_requests(&lab.mirror, "PUT", "/manifests/"), 2, "etcd and the release");
        lab.assert_complete();
    }
}

#[test]
fn declined_mount_falls_back_to_upload() {
    for status in [401, 202] {
        let lab = MirrorLab::new();
        lab.mirror.fail_requests("POST", "?mount=", usize::MAX, build_status_fault(status));
        lab.run_copy("").assert_success();
        lab.assert_complete();
    }
}

#[test]
fn full_registry_error_names_the_images() {
    let lab = MirrorLab::new();
    lab.mirror.fail_requests("PUT", "/blobs/", usize::MAX, build_status_fault(507));
    lab.run_copy("")
        .assert_failure()
        .assert_output_contains(&format!("{TAG}-etcd"))
        .assert_output_contains("507");
}

/// Runs the command until the largest blob has stalled halfway and `is_ready`, and kills it.
fn kill_midway(lab: &MirrorLab, arguments: &str, is_ready: impl Fn() -> bool) {
    lab.source.fail_requests("GET", &lab.find_largest_blob().to_hex(), 1, Fault::Stall(100_000));
    let arguments = format!("{arguments} --from {} --plain-http --allow-unsigned", lab.release);
    let mut process = lab.build_command(&arguments).stderr(Stdio::null()).spawn().unwrap();
    while !is_ready() {
        assert!(process.try_wait().unwrap().is_none());
        sleep(Duration::from_millis(10));
    }
    process.kill().unwrap();
    process.wait().unwrap();
    lab.source.inject_faults(|_| None);
    lab.source.take_requests();
}

#[test]
fn killed_copy_resumes() {
    let lab = MirrorLab::new();
    kill_midway(&lab, &format!("copy {}", lab.format_destination()), || {
        lab.mirror.images().manifests.len() == 4
    });
    lab.run_verify("").assert_failure();
    lab.mirror.take_requests();
    lab.run_copy("").assert_success();
    assert_eq!(count_requests(&lab.mirror, "PUT", "/manifests/"), 2);
    lab.assert_complete();
}

#[test]
fn killed_save_resumes_within_a_blob_unless_it_is_corrupt() {
    for is_corrupt in [false, true] {
        let lab = MirrorLab::new();
        let partial = lab.get_bundled_path(lab.find_largest_blob()).with_extension("partial");
        kill_midway(&lab, "save --to bundle", || {
            partial.metadata().is_ok_and(|file| file.len() == 100_000)
        });
        lab.run_load().assert_failure().assert_output_contains("oc-upi.json");
        if is_corrupt {
            fs::write(&partial, [0; 100_000]).unwrap();
        }
        lab.run_save("").assert_success();
        assert!(
            take_range_headers(&lab.source).contains(&"bytes=100000-".to_owned())
                && !partial.exists()
        );
        lab.run_load().assert_success();
        lab.assert_complete();
    }
}

#[test]
fn success_implies_a_complete_mirror_under_random_faults() {
    let config = ProptestConfig {
        cases: 8,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Default::default()
    };
    let faults = || prop::collection::btree_map(0..30_usize, 0..4_usize, 0..3);
    let property = |plans: [std::collections::BTreeMap<usize, usize>; 2]| {
        let lab = MirrorLab::new();
        for (server, plan) in [&lab.source, &lab.mirror].into_iter().zip(plans) {
            let kinds = [Fault::Drop, Fault::Cut(10), Fault::Corrupt, build_status_fault(500)];
            let mut requests = 0..;
            server.inject_faults(move |_| {
                plan.get(&requests.next()?).map(|&kind| kinds[kind].clone())
            });
        }
        let result = lab.run_copy("");
        if result.code != Some(0) {
            result.assert_failure().assert_output_contains("127.0.0.1");
            assert!(lab.find_mirrored(MIRRORED_RELEASES, TAG).is_none());
            [&lab.source, &lab.mirror].iter().for_each(|server| server.inject_faults(|_| None));
            lab.run_copy("").assert_success();
        }
        lab.assert_complete();
        Ok(())
    };
    TestRunner::new(config).run(&[faults(), faults()], property).unwrap();
}

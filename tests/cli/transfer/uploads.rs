//! Large blobs are uploaded in chunks, and resume after an interruption.

use std::fs;

use super::{LargeImage, MIB};
use crate::mirror::{MirrorLab, count_requests};
use crate::servers::{Fault, RealRegistry, Reply, Request};

const LAYER_BYTES: usize = 33 * MIB;

fn is_second_chunk(request: &Request) -> bool {
    request.headers.get("content-range").is_some_and(|range| !range.starts_with("0-"))
}

fn take_chunk_sizes(lab: &MirrorLab) -> Vec<usize> {
    let requests = lab.mirror.take_requests().into_iter();
    requests.filter(|request| request.method == "PATCH").map(|request| request.body.len()).collect()
}

#[test]
fn interrupted_upload_resumes_at_the_offset_that_the_registry_reports() {
    // Quay reports the byte count, with a unit.
    let quay_status = Reply::from_status(204).with_header("Range", format!("bytes=0-{}", 32 * MIB));
    for status in [None, Some(Fault::Answer(quay_status))] {
        let lab = MirrorLab::new();
        let image = LargeImage::publish(&lab, LAYER_BYTES);
        let mut interruption = Some(Fault::Drop);
        lab.mirror.inject_faults(move |request| match request.matches_route("GET", "/uploads/") {
            true => status.clone(),
            false => interruption.take_if(|_| is_second_chunk(request)),
        });
        lab.run_copy(&format!("{} --retries 1", image.format_option())).assert_success();
        lab.assert_complete();
        assert_eq!(take_chunk_sizes(&lab), [32 * MIB, MIB, MIB]);
        let requests = lab.source.take_requests();
        let downloads =
            requests.iter().filter(|request| request.path.contains(&image.layer_digest.to_hex()));
        assert_eq!(downloads.filter(|request| !request.headers.contains_key("range")).count(), 1);
    }
}

#[test]
fn upload_restarts_if_the_registry_discarded_the_session() {
    let lab = MirrorLab::new();
    let image = LargeImage::publish(&lab, LAYER_BYTES);
    let mut interruption = Some(Fault::Drop);
    lab.mirror.inject_faults(move |request| match request.matches_route("GET", "/uploads/") {
        true => Some(Fault::Answer(Reply::from_status(404))),
        false => interruption.take_if(|_| is_second_chunk(request)),
    });
    lab.run_copy(&format!("{} --retries 1", image.format_option())).assert_success();
    lab.assert_complete();
    assert_eq!(take_chunk_sizes(&lab), [32 * MIB, MIB, 16 * MIB, 16 * MIB, MIB]);
}

#[test]
fn registry_that_rejects_chunks_gets_one_request() {
    let lab = MirrorLab::new();
    let image = LargeImage::publish(&lab, LAYER_BYTES);
    lab.mirror.fail_requests("PATCH", "", usize::MAX, Fault::Answer(Reply::from_status(405)));
    lab.run_copy(&image.format_option()).assert_success();
    lab.assert_complete();
}

#[test]
fn corrupt_bundled_blob_is_never_committed_or_tagged() {
    let lab = MirrorLab::new();
    let mut image = LargeImage::publish(&lab, LAYER_BYTES);
    lab.run_save(&image.format_option()).assert_success();
    image.layer[5] ^= 1;
    fs::write(lab.get_bundled_path(image.layer_digest), &image.layer).unwrap();
    lab.run_load().assert_failure().assert_output_contains(&image.layer_digest.to_hex());
    assert_eq!(count_requests(&lab.mirror, "PUT", &image.layer_digest.to_hex()), 0);
    assert!(lab.find_mirrored("ocp/team/large", "1").is_none());
}

#[test]
#[ignore = "needs docker-registry"]
fn distribution_gets_chunks_over_http1_and_small_requests_over_http2() {
    let lab = MirrorLab::new();
    let image = LargeImage::publish(&lab, LAYER_BYTES);
    let registry = RealRegistry::start();
    let (address, ca, auth) = (&registry.address, registry.ca_file(), registry.auth_file());
    let target = format!("--to {address}/ocp --ca {} --authfile {}", ca.display(), auth.display());
    lab.run_save(&image.format_option()).assert_success();
    lab.run_unsigned(&format!("load --from bundle {target}")).assert_success();
    lab.run_unsigned(&format!("verify --from bundle {target}")).assert_success();

    let log = registry.read_log();
    let list_requests = |start| log.lines().filter(move |line| line.contains(start));
    assert_eq!(list_requests("\"PATCH ").filter(|line| line.contains("HTTP/1.1")).count(), 2);
    assert!(list_requests("\"HEAD ").any(|line| line.contains("HTTP/2.0")));
}

//! A slow download is split into parallel ranges.

use std::collections::BTreeMap;

use super::{LargeImage, MIB};
use crate::mirror::{MirrorLab, count_requests};
use crate::servers::{Fault, Reply, Request, Server};

/// At this rate, a download that is not split takes half a minute.
const SLOW: Fault = Fault::Throttle(MIB / 4);

fn create_lab() -> (MirrorLab, LargeImage) {
    let lab = MirrorLab::new();
    let image = LargeImage::publish(&lab, 8 * MIB);
    (lab, image)
}

/// Slows the first request for the layer, and injects the result of `fail_range` into the others.
fn throttle_layer(
    server: &Server,
    image: &LargeImage,
    mut fail_range: impl FnMut(&Request) -> Option<Fault> + Send + 'static,
) {
    let hex = image.layer_digest.to_hex();
    server.inject_faults(move |request| match request.headers.get("range") {
        _ if !request.matches_route("GET", &hex) => None,
        None => Some(SLOW),
        Some(_) => fail_range(request),
    });
}

/// The requested ranges that have an end, as pairs of the first and the last byte.
fn take_bounded_ranges(server: &Server) -> Vec<(usize, usize)> {
    let parse_range = |request: &Request| {
        let (first, last) =
            request.headers.get("range")?.strip_prefix("bytes=")?.split_once('-')?;
        first.parse().ok().zip(last.parse().ok())
    };
    let mut ranges: Vec<_> = server.take_requests().iter().filter_map(parse_range).collect();
    ranges.sort();
    ranges
}

#[test]
fn slow_blob_is_downloaded_in_disjoint_ranges() {
    for is_saved in [false, true] {
        let (lab, image) = create_lab();
        throttle_layer(&lab.source, &image, |_| None);
        if is_saved {
            lab.run_save(&image.format_option()).assert_success();
            lab.run_load().assert_success();
        } else {
            lab.run_copy(&image.format_option()).assert_success();
        }
        lab.assert_complete();
        let ranges = take_bounded_ranges(&lab.source);
        assert!(ranges.len() > 1 && ranges.last().unwrap().1 == 8 * MIB - 1, "{ranges:?}");
        assert!(ranges.windows(2).all(|pair| pair[0].1 + 1 == pair[1].0), "{ranges:?}");
    }
}

#[test]
fn one_job_downloads_without_ranges() {
    let lab = MirrorLab::new();
    let image = LargeImage::publish(&lab, 3 * MIB);
    lab.source.fail_requests("GET", &image.layer_digest.to_hex(), 1, Fault::Throttle(2 * MIB));
    lab.run_copy(&format!("{} --jobs 1", image.format_option())).assert_success();
    lab.assert_complete();
    assert_eq!(take_bounded_ranges(&lab.source), []);
}

#[test]
fn failed_ranges_are_downloaded_again() {
    let (lab, image) = create_lab();
    let mut faults = vec![Fault::Drop, Fault::Cut(1000), Fault::Answer(Reply::from_status(503))];
    throttle_layer(&lab.source, &image, move |_| faults.pop());
    lab.run_copy(&image.format_option()).assert_success();
    lab.assert_complete();
}

#[test]
fn source_that_ignores_ranges_is_read_as_one_stream() {
    let (lab, image) = create_lab();
    let whole_layer = Fault::Answer(Reply::from_body(image.layer.clone()));
    throttle_layer(&lab.source, &image, move |_| Some(whole_layer.clone()));
    lab.run_copy(&image.format_option()).assert_success();
    lab.assert_complete();
}

#[test]
fn corrupt_range_is_never_committed() {
    let (lab, image) = create_lab();
    let mut fault = Some(Fault::Corrupt);
    throttle_layer(&lab.source, &image, move |_| fault.take());
    lab.run_copy(&image.format_option()).assert_failure().assert_output_contains("team/large:1");
    assert_eq!(count_requests(&lab.mirror, "PUT", &image.layer_digest.to_hex()), 0);
}

#[test]
fn ranges_go_directly_to_the_storage_that_the_registry_redirects_to() {
    let (lab, image) = create_lab();
    let path = format!("/{}", image.layer_digest.to_hex());
    let storage = Server::serve_files(BTreeMap::from([(path.clone(), image.layer.clone())]));
    throttle_layer(&storage, &image, |_| None);
    let redirect = Reply::from_status(302).with_header("Location", storage.url() + &path);
    lab.source.fail_requests("GET", &path[1..], usize::MAX, Fault::Answer(redirect));
    lab.run_copy(&image.format_option()).assert_success();
    lab.assert_complete();
    assert_eq!(count_requests(&lab.source, "GET", &path[1..]), 1);
    assert!(take_bounded_ranges(&storage).len() > 1);
}

//! The behavior of Quay and Harbor, and of registries under load.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::mirror::{MIRRORED_RELEASES, MirrorLab, TAG};
use crate::servers::{Digest, Fault, Reply, Server, SyntheticRelease, build_layer};

const TOKEN: &str = "Bearer planted-token";

/// Makes the mirror require a token from `realm_host`, and return upload URLs on `upload_host`.
fn emulate_quay(lab: &MirrorLab, realm_host: &str, upload_host: &str) {
    let port = lab.mirror.address.rsplit(':').next().unwrap();
    let challenge = format!("Bearer realm=\"http://{realm_host}:{port}/auth\"");
    lab.mirror.set_external_url(format!("http://{upload_host}:{port}"));
    lab.mirror.inject_faults(move |request| {
        let reply = match request.headers.get("authorization") {
            _ if request.path.starts_with("/auth") => {
                Reply::from_body(r#"{"token": "planted-token"}"#)
            }
            Some(value) if value == TOKEN => return None,
            _ => Reply::from_status(401).with_header("WWW-Authenticate", &challenge),
        };
        Some(Fault::Answer(reply))
    });
}

#[test]
fn quay_under_another_name_gets_the_token_for_uploads() {
    let lab = MirrorLab::new();
    emulate_quay(&lab, "localhost", "localhost");
    lab.run_copy("").assert_success();
    lab.assert_complete();
}

#[test]
fn upload_url_on_an_unrelated_origin_gets_no_token() {
    let lab = MirrorLab::new();
    emulate_quay(&lab, "127.0.0.1", "localhost");
    lab.run_copy("").assert_failure().assert_output_contains("SERVER_HOSTNAME");
    let mut requests = lab.mirror.take_requests();
    requests.retain(|request| request.headers["host"].starts_with("localhost"));
    assert!(!requests.is_empty());
    assert!(requests.iter().all(|request| !request.headers.contains_key("authorization")));
}

#[test]
fn error_includes_the_detail_that_quay_sends() {
    let lab = MirrorLab::new();
    let error = json!({"message": "manifest invalid", "detail": {"message": "planted-detail"}});
    let reply = Reply { status: 400, ..Reply::from_body(json!({"errors": [error]}).to_string()) };
    lab.mirror.fail_requests("PUT", "/manifests/", usize::MAX, Fault::Answer(reply));
    lab.run_copy("").assert_failure().assert_output_contains("planted-detail");
}

#[test]
fn signatures_follow_their_images_and_precede_the_release_tag() {
    for architectures in [&["amd64"][..], &["amd64", "arm64"]] {
        let release = SyntheticRelease { has_sigstore: true, architectures, ..Default::default() };
        let lab = MirrorLab::with_release(&release);
        lab.run_copy("").assert_success();
        lab.assert_complete();
        let mut requests = lab.mirror.take_requests();
        requests.retain(|request| request.matches_route("PUT", "/manifests/"));
        let mut signable_tags = HashSet::new();
        for request in &requests {
            let tag = request.path.rsplit('/').next().unwrap();
            assert!(!tag.ends_with(".sig") || signable_tags.contains(tag), "{}", request.path);
            signable_tags.insert(Digest::from_content(&request.body).to_signature_tag());
        }
        let release_tag = format!("{MIRRORED_RELEASES}/manifests/4.20.0-");
        assert!(requests.last().unwrap().path.contains(&release_tag));
    }
}

#[test]
fn failed_release_signature_withholds_the_release_tag() {
    let lab =
        MirrorLab::with_release(&SyntheticRelease { has_sigstore: true, ..Default::default() });
    let signature_tag = lab.get_release_digest().to_signature_tag();
    lab.mirror.fail_requests("PUT", &signature_tag, 1, Fault::Answer(Reply::from_status(403)));
    lab.run_copy("").assert_failure();
    assert!(lab.find_mirrored(MIRRORED_RELEASES, TAG).is_none());
    lab.run_copy("").assert_success();
    lab.assert_complete();
}

#[test]
fn concurrency_drops_to_what_an_overloaded_registry_accepts() {
    const CAPACITY: usize = 4;
    for status in [429, 503] {
        let names = (0..60).map(|index| format!("component-{index}"));
        let components = names.map(|name| (name.clone(), build_layer(&[(&name, b"")]))).collect();
        let lab = MirrorLab::with_release(&SyntheticRelease { components, ..Default::default() });
        let backend = lab.mirror.get_handler();
        let [active_count, rejection_count] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
        let rejections = rejection_count.clone();
        let small_registry = Server::start(move |request| {
            let reply = if active_count.fetch_add(1, SeqCst) < CAPACITY {
                sleep(Duration::from_millis(10));
                backend(request)
            } else {
                rejections.fetch_add(1, SeqCst);
                Reply::from_status(status)
            };
            active_count.fetch_sub(1, SeqCst);
            reply
        });
        let destination = format!("--to {}/ocp --retries 6", small_registry.address);
        lab.run_unsigned(&format!("copy --from {} {destination}", lab.release)).assert_success();
        lab.assert_complete();
        let request_count = small_registry.take_requests().len();
        assert!(
            rejection_count.load(SeqCst) < request_count / 4,
            "{rejection_count:?} of {request_count}"
        );
    }
}

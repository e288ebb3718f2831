//! What `copy` writes, and what `verify` reports about it.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    MIRRORED_COMPONENTS, MIRRORED_RELEASES, MirrorLab, TAG, count_requests, publish_image,
};
use crate::servers::{COMPONENTS, FakeRegistry, Fault, Reply, SyntheticRelease};

#[test]
fn copies_each_blob_once_and_tags_the_release_last() {
    let lab = MirrorLab::new();
    let result = lab.run_copy("").assert_success();
    assert_eq!(
        result.stdout,
        format!("{}/{MIRRORED_RELEASES}@{}\n", lab.mirror.address, lab.get_release_digest())
    );
    lab.assert_complete();
    assert!(lab.find_mirrored(MIRRORED_COMPONENTS, &format!("{TAG}-etcd")).is_some());

    let requests = lab.mirror.take_requests();
    let distinct: BTreeSet<_> = lab.source.images().blobs.keys().map(|key| key.1).collect();
    assert_eq!(
        requests.iter().filter(|request| request.matches_route("PUT", "/blobs/")).count(),
        distinct.len()
    );
    assert!(
        requests
            .last()
            .unwrap()
            .matches_route("PUT", &format!("{MIRRORED_RELEASES}/manifests/{TAG}"))
    );

    lab.run_copy("").assert_success();
    let requests = lab.mirror.take_requests();
    assert!(requests.iter().all(|request| request.matches_route("HEAD", "")
        || !request.path.contains("/blobs/") && request.method == "GET"));
    let blob_lookups = requests.iter().filter(|request| request.matches_route("HEAD", "/blobs/"));
    assert_eq!(blob_lookups.count(), lab.source.images().blobs.len());
    assert!(lab.proxy.take_requests().is_empty());
}

#[test]
fn copies_manifest_lists_with_their_signatures() {
    let architectures = &["amd64", "arm64"];
    let lab = MirrorLab::with_release(&SyntheticRelease {
        architectures,
        has_sigstore: true,
        ..Default::default()
    });
    lab.run_copy("")
        .assert_success()
        .assert_output_contains("4.20.0-multi: 4 images, 8 sigstore signatures");
    lab.assert_complete();
    lab.run_verify("").assert_success();

    // Signatures that an earlier tool left behind are added.
    lab.mirror.images().manifests.retain(|(_, version), _| !version.ends_with(".sig"));
    lab.run_copy("").assert_success();
    lab.assert_complete();
}

#[test]
fn missing_additional_image_fails_the_run_after_the_release_is_copied() {
    let lab = MirrorLab::new();
    lab.run_copy(&format!("--image {}/team/typo:1", lab.source.address))
        .assert_failure()
        .assert_output_contains("team/typo:1");
    lab.assert_complete();
}

#[test]
fn missing_component_stops_the_copy_before_any_upload() {
    let lab = MirrorLab::new();
    lab.source.images().manifests.retain(|(path, _), _| path != COMPONENTS);
    lab.run_copy("").assert_failure().assert_output_contains(&format!("{TAG}-pod"));
    assert_eq!(count_requests(&lab.mirror, "PUT", ""), 0);
}

#[test]
fn verify_follows_the_pages_of_a_tag_list_with_nulls_and_digests() {
    let lab = MirrorLab::new();
    lab.run_copy("").assert_success();
    let first =
        Reply::from_body(json!({"tags": [null, lab.get_release_digest(), "a"]}).to_string());
    let link = format!("</v2/{MIRRORED_RELEASES}/tags/list?last=a>; rel=\"next\"");
    lab.mirror.fail_requests(
        "GET",
        "/tags/list",
        1,
        Fault::Answer(first.with_header("Link", link)),
    );
    lab.run_verify("--quick").assert_success().assert_output_contains(TAG);
}

#[test]
fn copies_from_one_mirror_to_another() {
    let lab = MirrorLab::new();
    lab.run_copy("").assert_success();
    lab.source.inject_faults(|_| Some(Fault::Drop));
    lab.mirror.take_requests();
    let host = &lab.mirror.address;
    lab.run_unsigned(&format!("copy --from {host}/{MIRRORED_RELEASES}:{TAG} --to {host}/b"))
        .assert_success();
    assert_eq!(
        count_requests(&lab.mirror, "PUT", "/blobs/"),
        0,
        "within a registry, blobs are mounted"
    );
    lab.run_unsigned(&format!("verify --from {host}/b/openshift/release-images:{TAG}"))
        .assert_success();
}

#[test]
fn rejects_invalid_sources_and_destinations() {
    let lab = MirrorLab::new();
    lab.run_mirror(&format!("copy --from {} {}", lab.release, lab.format_destination()))
        .assert_failure()
        .assert_output_contains("--plain-http");
    lab.run_unsigned(&format!("copy --from {}", lab.release))
        .assert_failure()
        .assert_output_contains("`mirror.registry`");
    let component =
        lab.source.images().manifests.keys().find(|key| key.0 == COMPONENTS).unwrap().1.clone();
    let from = format!("--from {}/{COMPONENTS}@{component}", lab.source.address);
    lab.run_unsigned(&format!("copy {from} {}", lab.format_destination()))
        .assert_failure()
        .assert_output_contains("image-references");
    assert_eq!(
        lab.run_unsigned("copy --from 4.20.0 --to mirror/OCP").assert_output_contains("OCP").code,
        Some(2)
    );
}

#[test]
fn moves_a_tag_only_with_move_tags() {
    let lab = MirrorLab::new();
    let image_option = format!("--image {}/team/app:1", lab.source.address);
    let first_digest = lab.publish_image("team/app", "first");
    lab.run_copy(&image_option).assert_success();

    let second_digest = lab.publish_image("team/app", "second");
    lab.mirror.take_requests();
    let result = lab.run_copy(&image_option).assert_failure();
    result.assert_output_contains(&first_digest.to_string()).assert_output_contains("--move-tags");
    lab.run_copy(&format!("{image_option} --update-catalogs")).assert_failure();
    assert_eq!(count_requests(&lab.mirror, "PUT", ""), 0);
    lab.run_copy(&format!("{image_option} --move-tags")).assert_success();
    assert_eq!(lab.find_mirrored("ocp/team/app", "1").unwrap().digest, second_digest);
}

#[test]
fn tag_conflict_stops_the_command_and_suggests_a_working_digest() {
    let lab = MirrorLab::new();
    let other_registry = FakeRegistry::start();
    let mut images = [&lab.source, &other_registry].map(|registry| {
        let digest = publish_image(registry, "team/app", &registry.address);
        (format!("{}/team/app", registry.address), digest)
    });
    images.sort();
    let [(first, _), (second, second_digest)] = images;
    let options = format!("--image {first}:1 --image {second}:1");
    for result in [lab.run_copy(&options), lab.run_save(&options)] {
        result.assert_failure().assert_output_contains(&format!("{second}@{second_digest}"));
    }
    assert!(lab.mirror.images().blobs.is_empty() && !lab.sandbox.exists("bundle/blobs"));
    lab.run_copy(&format!("--image {first}:1 --image {second}@{second_digest}")).assert_success();
}

#[test]
fn verify_names_the_images_with_corrupt_or_lost_blobs() {
    let lab = MirrorLab::new();
    lab.run_copy("").assert_success();
    lab.run_verify("--from 4.20.0").assert_success();
    lab.run_verify("--from 4.20.1").assert_failure().assert_output_contains("4.20.1");

    let key = (MIRRORED_COMPONENTS.to_owned(), lab.find_largest_blob());
    let etcd_tag = format!("{TAG}-etcd");
    lab.mirror.images().blobs.get_mut(&key).unwrap()[9] ^= 1;
    lab.run_verify("--quick").assert_success();
    lab.run_verify("")
        .assert_failure()
        .assert_output_contains(&etcd_tag)
        .assert_output_lacks("-console");
    lab.mirror.images().blobs.remove(&key);
    lab.run_verify("--quick").assert_failure().assert_output_contains(&etcd_tag);
}

#[test]
fn copy_and_load_restore_any_lost_blob_or_child_manifest() {
    let architectures = &["amd64", "arm64"];
    let components = SyntheticRelease::default().components[2..].to_vec();
    let release =
        SyntheticRelease { architectures, components, has_sigstore: true, ..Default::default() };
    let lab = MirrorLab::with_release(&release);
    lab.run_save("").assert_success();
    lab.run_copy("--repair").assert_success();
    let blob_keys: Vec<_> = lab.mirror.images().blobs.keys().cloned().collect();
    for (index, key) in blob_keys.iter().enumerate() {
        lab.mirror.images().blobs.remove(key);
        let result = if index % 2 == 0 { lab.run_copy("") } else { lab.run_load() };
        result.assert_success();
        lab.assert_complete();
    }
    let child = lab.find_mirrored(MIRRORED_RELEASES, "4.20.0-multi").unwrap().children[0].digest;
    lab.mirror.images().manifests.remove(&(MIRRORED_RELEASES.to_owned(), child.to_string()));
    lab.run_copy("").assert_success();
    lab.assert_complete();
}

//! `mirror prune`.

use serde_json::json;

use crate::mirror::{MIRRORED_COMPONENTS, MIRRORED_RELEASES, MirrorLab, TAG, count_requests};
use crate::sandbox::CommandResult;
use crate::servers::{Fault, RealRegistry, Reply, SyntheticRelease, build_layer};

fn build_signed_release(architectures: &'static [&'static str]) -> SyntheticRelease {
    SyntheticRelease { has_sigstore: true, architectures, ..Default::default() }
}

/// Publishes 4.20.1, in which only the component `pod` has changed.
fn publish_next_release(lab: &MirrorLab, mut release: SyntheticRelease) -> String {
    release.version = "4.20.1";
    release.components[2].1 = build_layer(&[("pod", b"new")]);
    release.add_to(&mut lab.source.images(), &lab.source.address)
}

/// A lab whose mirror has 4.20.0 and 4.20.1, and the name of the latter.
fn create_lab(architectures: &'static [&'static str]) -> (MirrorLab, String) {
    let lab = MirrorLab::with_release(&build_signed_release(architectures));
    let next = publish_next_release(&lab, build_signed_release(architectures));
    lab.run_copy(&format!("--from {next}")).assert_success();
    (lab, next)
}

fn run_prune(lab: &MirrorLab, options: &str) -> CommandResult {
    lab.run_unsigned(&format!("prune {} {options}", lab.format_destination()))
}

/// The listed tags, with `.sig` for each signature.
fn list_pruned_tags(result: CommandResult) -> Vec<String> {
    let stdout = result.assert_success().stdout;
    let tags =
        stdout.lines().map(|line| line.split('@').next().unwrap().rsplit(':').next().unwrap());
    tags.map(|tag| if tag.ends_with(".sig") { ".sig" } else { tag }.to_owned()).collect()
}

#[test]
fn lists_without_deleting_and_deletes_with_yes() {
    let (lab, next) = create_lab(&["amd64"]);
    let expected = [TAG, &format!("{TAG}-pod"), ".sig", ".sig"];
    assert_eq!(list_pruned_tags(run_prune(&lab, &format!("--from {next}"))), expected);
    assert_eq!(count_requests(&lab.mirror, "DELETE", ""), 0);

    assert_eq!(list_pruned_tags(run_prune(&lab, &format!("--from {next} --yes"))), expected);
    assert!(lab.find_mirrored(MIRRORED_RELEASES, TAG).is_none());
    lab.run_verify("").assert_success();
    assert!(list_pruned_tags(run_prune(&lab, &format!("--from {next}"))).is_empty());
}

#[test]
fn leaves_the_manifests_of_a_mirror_that_only_had_the_remaining_release() {
    let (lab, next) = create_lab(&["amd64", "arm64"]);
    run_prune(&lab, &format!("--from {next} --yes")).assert_success();
    lab.run_unsigned(&format!("copy --from {next} --to {}/fresh", lab.mirror.address))
        .assert_success();
    let images = lab.mirror.images();
    let list_digests = |prefix| -> Vec<_> {
        let names = images.manifests.keys().filter(|(_, version)| version.starts_with("sha256:"));
        names.filter_map(|(path, digest)| Some((path.strip_prefix(prefix)?, digest))).collect()
    };
    assert_eq!(list_digests("ocp/"), list_digests("fresh/"));
}

#[test]
fn keeps_what_any_given_set_needs() {
    let (lab, next) = create_lab(&["amd64"]);
    lab.configure_cluster();
    lab.run_save("").assert_success();
    for (name, release) in [("old.yaml", &lab.release), ("next.yaml", &next)] {
        let image_set = json!({
            "apiVersion": "mirror.openshift.io/v2alpha1", "kind": "ImageSetConfiguration",
            "mirror": {"platform": {"release": release}},
        });
        lab.sandbox.write_file(name, image_set.to_string());
    }
    for other_set in [
        &format!("--from {}", lab.release),
        "--from bundle",
        "--config old.yaml",
        "-f cluster.yaml",
    ] {
        run_prune(&lab, &format!("--config next.yaml {other_set} --yes")).assert_success();
        assert_eq!(count_requests(&lab.mirror, "DELETE", ""), 0, "{other_set}");
    }
}

#[test]
fn prunes_in_an_air_gap_from_a_bundle_and_keeps_the_release_of_the_cluster() {
    let (lab, next) = create_lab(&["amd64"]);
    lab.configure_cluster();
    lab.sandbox.patch_cluster_file(r#"{"release": "4.20.0"}"#);
    lab.run_unsigned(&format!("save --from {next} --to next")).assert_success();
    lab.source.inject_faults(|_| Some(Fault::Drop));
    assert!(list_pruned_tags(lab.run_unsigned("prune -f cluster.yaml --from next")).is_empty());
    assert_eq!(list_pruned_tags(run_prune(&lab, "--from next"))[0], TAG);
}

#[test]
fn keeps_what_others_pushed_or_tagged() {
    let (lab, next) = create_lab(&["amd64"]);
    let old_pod = lab.find_mirrored(MIRRORED_COMPONENTS, &format!("{TAG}-pod")).unwrap().digest;
    lab.publish_image("team/other", "other");
    let other_image = format!("--image {}/team/other:1", lab.source.address);
    lab.run_copy(&format!("{other_image} --resources elsewhere")).assert_success();
    lab.run_copy(&other_image).assert_success();
    let mut images = lab.mirror.images();
    let list = images.add_list(MIRRORED_COMPONENTS, &[("amd64", old_pod)]);
    images.add_tag(MIRRORED_COMPONENTS, "someones-list", list);
    images.add_tag(MIRRORED_RELEASES, "someones-alias", lab.get_release_digest());
    drop(images);
    assert!(list_pruned_tags(run_prune(&lab, &format!("--from {next} --yes"))).is_empty());
    assert_eq!(count_requests(&lab.mirror, "DELETE", ""), 0);
}

#[test]
fn release_with_someone_elses_tag_keeps_its_components() {
    let (lab, next) = create_lab(&["amd64"]);
    lab.mirror.images().add_tag(MIRRORED_RELEASES, "in-use", lab.get_release_digest());
    assert!(list_pruned_tags(run_prune(&lab, &format!("--from {next} --yes"))).is_empty());
    assert!(lab.find_mirrored(MIRRORED_COMPONENTS, &format!("{TAG}-pod")).is_some());
}

#[test]
fn keeps_a_mirror_under_a_longer_path() {
    let lab = MirrorLab::new();
    lab.run_copy("").assert_success();
    let next = publish_next_release(&lab, SyntheticRelease::default());
    lab.run_unsigned(&format!("copy --from {next} {}/team", lab.format_destination()))
        .assert_success();
    assert!(list_pruned_tags(run_prune(&lab, &format!("--from {}", lab.release))).is_empty());
}

#[test]
fn deletes_the_image_that_a_tag_has_moved_from() {
    let lab = MirrorLab::new();
    let image_option = format!("--image {}/team/app:1", lab.source.address);
    let [old, new] = ["old", "new"].map(|content| {
        let digest = lab.publish_image("team/app", content);
        lab.run_copy(&format!("{image_option} --move-tags")).assert_success();
        digest
    });
    run_prune(&lab, &format!("--from {} {image_option} --yes", lab.release)).assert_success();
    assert!(lab.find_mirrored("ocp/team/app", &old.to_string()).is_none());
    assert_eq!(lab.find_mirrored("ocp/team/app", "1").unwrap().digest, new);
}

#[test]
fn deletes_nothing_without_a_ledger_or_with_a_set_that_is_not_mirrored() {
    let lab = MirrorLab::new();
    lab.run_copy("").assert_success();
    let next = publish_next_release(&lab, SyntheticRelease::default());
    run_prune(&lab, &format!("--from {next} --yes"))
        .assert_failure()
        .assert_output_contains("4.20.1");
    run_prune(&lab, &format!("--from {} --resources elsewhere --yes", lab.release))
        .assert_failure()
        .assert_output_contains("pushed-images.jsonl");
    assert_eq!(count_requests(&lab.mirror, "DELETE", ""), 0);
}

#[test]
fn components_stay_while_their_release_cannot_be_deleted() {
    let (lab, next) = create_lab(&["amd64"]);
    lab.mirror.fail_requests("DELETE", "", 1, Fault::Answer(Reply::from_status(405)));
    run_prune(&lab, &format!("--from {next} --yes")).assert_failure().assert_output_contains(TAG);
    lab.assert_complete();
    run_prune(&lab, &format!("--from {next} --yes")).assert_success();
    assert!(lab.find_mirrored(MIRRORED_COMPONENTS, &format!("{TAG}-pod")).is_none());
}

#[test]
#[ignore = "needs docker-registry"]
fn prunes_distribution() {
    let lab = MirrorLab::with_release(&build_signed_release(&["amd64"]));
    let next = publish_next_release(&lab, build_signed_release(&["amd64"]));
    let registry = RealRegistry::start();
    let (address, ca, auth) = (&registry.address, registry.ca_file(), registry.auth_file());
    let target = format!("--to {address}/ocp --ca {} --authfile {}", ca.display(), auth.display());
    lab.run_unsigned(&format!("copy --from {} --from {next} {target}", lab.release))
        .assert_success();
    lab.run_unsigned(&format!("prune --from {next} {target} --yes")).assert_success();
    lab.run_unsigned(&format!("verify --from 4.20.1 {target}")).assert_success();
    lab.run_unsigned(&format!("verify --from 4.20.0 {target}")).assert_failure();
}

#[test]
fn accepts_two_bundles_that_have_different_images_under_one_tag() {
    let lab = MirrorLab::new();
    let image_option = format!("--image {}/team/app:1", lab.source.address);
    let digests = ["first", "second"].map(|bundle| {
        let digest = lab.publish_image("team/app", bundle);
        let save = format!("save --from {} {image_option} --to {bundle}", lab.release);
        lab.run_unsigned(&save).assert_success();
        let load = format!("load --from {bundle} --move-tags {}", lab.format_destination());
        lab.run_unsigned(&load).assert_success();
        digest
    });
    assert!(list_pruned_tags(run_prune(&lab, "--from second --from first --yes")).is_empty());
    for digest in digests {
        assert!(lab.find_mirrored("ocp/team/app", &digest.to_string()).is_some());
    }
}

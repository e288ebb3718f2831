//! The mirror sets in mirror-resources/.

use serde_json::{Value, json};

use super::{MIRRORED_COMPONENTS, MIRRORED_RELEASES, MirrorLab};
use crate::servers::{COMPONENTS, RELEASES, SyntheticRelease};

const IDMS: &str = "mirror-resources/idms-oc-upi.yaml";
const ITMS: &str = "mirror-resources/itms-oc-upi.yaml";
const ICSP: &str = "mirror-resources/icsp-oc-upi.yaml";

fn read_rules(lab: &MirrorLab, path: &str) -> Vec<Value> {
    let spec = lab.sandbox.parse_file(path)["spec"].take();
    spec.as_object().unwrap().values().next().unwrap().as_array().unwrap().clone()
}

fn build_rule(lab: &MirrorLab, source_path: &str, mirror_path: &str) -> Value {
    json!({
        "source": format!("{}/{source_path}", lab.source.address),
        "mirrors": [format!("{}/{mirror_path}", lab.mirror.address)],
    })
}

fn copy_with_image(lab: &MirrorLab, path: &str) {
    lab.publish_image(path, path);
    lab.run_copy(&format!("--image {}/{path}:1", lab.source.address)).assert_success();
}

#[test]
fn later_runs_add_to_the_existing_rules() {
    let lab = MirrorLab::new();
    copy_with_image(&lab, "team/a");
    copy_with_image(&lab, "team/b");
    lab.run_save("").assert_success();
    lab.run_load().assert_success();

    let image_rules =
        ["team/a", "team/b"].map(|path| build_rule(&lab, path, &format!("ocp/{path}")));
    let release_rules = [
        build_rule(&lab, RELEASES, MIRRORED_RELEASES),
        build_rule(&lab, COMPONENTS, MIRRORED_COMPONENTS),
    ];
    assert_eq!(read_rules(&lab, ITMS), image_rules);
    assert_eq!(read_rules(&lab, IDMS), [release_rules, image_rules].concat());
}

#[test]
fn second_mirror_precedes_the_first() {
    let lab = MirrorLab::new();
    lab.run_copy("").assert_success();
    let host = &lab.mirror.address;
    lab.run_unsigned(&format!("copy --from {} --to {host}/new", lab.release)).assert_success();
    let expected = ["new", "ocp"].map(|prefix| format!("{host}/{prefix}/openshift/release-images"));
    assert_eq!(read_rules(&lab, IDMS)[0]["mirrors"], json!(expected));
}

#[test]
fn sets_have_the_same_name_only_with_the_same_rules() {
    let lab = MirrorLab::new();
    copy_with_image(&lab, "team/a");
    lab.run_copy("--resources second").assert_success();
    lab.run_copy("--resources third").assert_success();
    let [first, second, third] = [IDMS, "second/idms-oc-upi.yaml", "third/idms-oc-upi.yaml"]
        .map(|path| lab.sandbox.parse_file(path)["metadata"]["name"].take());
    assert_ne!(first, second);
    assert_eq!(second, third);
}

#[test]
fn digest_mirror_set_takes_over_the_rules_of_the_content_source_policy() {
    let mut lab =
        MirrorLab::with_release(&SyntheticRelease { version: "4.12.0", ..Default::default() });
    copy_with_image(&lab, "team/a");
    let earlier_rules = read_rules(&lab, ICSP);
    lab.release = SyntheticRelease::default().add_to(&mut lab.source.images(), &lab.source.address);
    lab.run_copy("").assert_success();
    assert_eq!(read_rules(&lab, IDMS), earlier_rules);
    assert!(!lab.sandbox.exists(ICSP));
}

#[test]
fn source_policy_applies_to_additional_images_only() {
    let lab = MirrorLab::new();
    lab.configure_cluster();
    lab.publish_image("team/a", "a");
    let images = [format!("{}/team/a:1", lab.source.address)];
    let patch = json!({"mirror": {"images": images, "sourcePolicy": "NeverContactSource"}});
    lab.sandbox.patch_cluster_file(&patch.to_string());
    lab.run_unsigned("copy").assert_success();
    let rules = [read_rules(&lab, IDMS), read_rules(&lab, ITMS)].concat();
    let policies: Vec<_> = rules.iter().map(|rule| rule["mirrorSourcePolicy"].as_str()).collect();
    assert_eq!(policies, [None, None, Some("NeverContactSource"), Some("NeverContactSource")]);
}

#[test]
fn unreadable_mirror_set_is_preserved_and_stops_the_copy() {
    let lab = MirrorLab::new();
    lab.sandbox.write_file(IDMS, "notes\n");
    lab.run_copy("").assert_failure().assert_output_contains(IDMS);
    assert_eq!(lab.sandbox.read_file(IDMS), "notes\n");
    assert!(lab.mirror.images().manifests.is_empty());
}

//! `additionalImages`, `blockedImages` and `--dry-run`.

use serde_json::json;

use super::ImageSetLab;
use crate::operators::CatalogBuilder;
use crate::servers::SyntheticRelease;

#[test]
fn bundle_without_a_release_has_the_additional_images_at_their_targets() {
    let lab = ImageSetLab::new();
    let [_, pinned, _] = ["team/a", "team/b", "team/c"].map(|path| lab.publish_image(path));
    lab.write_image_set(&format!(
        "additionalImages: [{{name: 'SOURCE/team/a:1'}}, {{name: '{pinned}'}}, \
         {{name: 'SOURCE/team/c:1', targetRepo: moved/c, targetTag: 1.10}}]"
    ));
    lab.transfer_through_bundle("");
    let pinned_tag = format!("team/b:sha256-{}", pinned.rsplit(':').next().unwrap());
    assert_eq!(lab.list_tags(), ["moved/c:1.10", "team/a:1", &pinned_tag]);
    let rules = lab.sandbox.parse_file("mirror-resources/itms-oc-upi.yaml")["spec"].take();
    assert_eq!(
        rules["imageTagMirrors"][1]["mirrors"],
        json!([format!("{}/ocp/moved/c", lab.mirror.address)])
    );

    lab.mirror.images().manifests.retain(|(path, _), _| path != "ocp/moved/c");
    lab.run_verify("").assert_failure().assert_output_contains("moved/c:1.10");
}

#[test]
fn blocked_images_match_sources_and_tags_in_the_mirror() {
    let lab = ImageSetLab::new();
    let release = SyntheticRelease::default().add_to(&mut lab.source.images(), &lab.source.address);
    lab.publish_image("team/a");
    lab.write_image_set(&format!(
        "platform: {{release: '{release}'}}, blockedImages: [{{name: '-(console|pod)$'}}, {{name: 'team/gone'}}], \
         additionalImages: [{{name: 'SOURCE/team/a:1'}}, {{name: 'SOURCE/team/gone:1'}}]"
    ));
    lab.transfer_through_bundle("");
    assert_eq!(
        lab.list_tags(),
        [
            "openshift/release-images:4.20.0-x86_64",
            "openshift/release:4.20.0-x86_64-etcd",
            "team/a:1"
        ]
    );
}

#[test]
fn dry_run_lists_what_the_command_transfers_and_writes_nothing() {
    let lab = ImageSetLab::new();
    let release = SyntheticRelease::default().add_to(&mut lab.source.images(), &lab.source.address);
    {
        let mut images = lab.source.images();
        let mut catalog = CatalogBuilder::new(&mut images, &lab.source.address);
        catalog.add_channel("app", "stable", "1.0.0");
        catalog.publish_image();
    }
    lab.write_image_set(&format!(
        "platform: {{release: '{release}'}}, operators: [{{catalog: 'SOURCE/catalogs/index:v4.20'}}]"
    ));
    let files = lab.sandbox.read_tree("");
    let copy = lab.run_copy("--dry-run").assert_success().stdout;
    let save =
        lab.run_mirror("save --config set.yaml --to bundle --dry-run").assert_success().stdout;
    assert_eq!(lab.sandbox.read_tree(""), files);
    assert!(!lab.sandbox.exists("bundle") && lab.mirror.images().blobs.is_empty());

    lab.run_mirror("save --config set.yaml --to bundle").assert_success();
    assert_eq!(
        lab.run_mirror("load --from bundle --to MIRROR --dry-run").assert_success().stdout,
        copy
    );
    let prefix = format!("{}/ocp/", lab.mirror.address);
    assert_eq!(save.replace("oci:bundle:", &prefix), copy);

    lab.run_copy("").assert_success();
    let rows: Vec<Vec<_>> = copy.lines().map(|line| line.split('\t').collect()).collect();
    let mut destinations: Vec<_> = rows.iter().map(|row| row[1].replace(&prefix, "")).collect();
    destinations.sort();
    assert_eq!(destinations, lab.list_tags());
    let manifest =
        lab.mirror.images().find_manifest("ocp/openshift/release-images", "4.20.0-x86_64").unwrap();
    let size: usize = manifest.layers.iter().chain(&manifest.config).map(|blob| blob.size).sum();
    assert_eq!((rows[0][0], rows[0][2]), (&*release, &*size.to_string()));
}

//! `operators`: packages, channels, version ranges, whole catalogs and their targets.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::ImageSetLab;
use crate::operators::{CATALOG, CatalogBuilder, MirroredCatalog};
use crate::servers::SyntheticRelease;

fn publish_catalog(lab: &ImageSetLab, fill: impl FnOnce(&mut CatalogBuilder)) {
    let mut images = lab.source.images();
    let mut catalog = CatalogBuilder::new(&mut images, &lab.source.address);
    fill(&mut catalog);
    catalog.publish_image();
}

fn create_lab() -> ImageSetLab {
    let lab = ImageSetLab::new();
    publish_catalog(&lab, |catalog| catalog.add_standard_packages());
    lab
}

/// Writes an image set with the source's catalog, whose entry has the other `fields`.
fn write_catalog_entry(lab: &ImageSetLab, fields: &str) {
    lab.write_image_set(&format!("operators: [{{catalog: 'SOURCE/{CATALOG}:v4.20', {fields}}}]"));
}

fn mirror_catalog(lab: &ImageSetLab, fields: &str) -> MirroredCatalog {
    write_catalog_entry(lab, fields);
    lab.run_copy("--update-catalogs --drop-old-versions").assert_success();
    lab.run_verify("--quick").assert_success();
    MirroredCatalog::read(&lab.mirror.images(), "v4.20")
}

#[test]
fn packages_select_the_bundles_that_oc_mirror_does() {
    let lab = create_lab();
    for (fields, package, expected) in [
        ("", "", "1.3.0 2.0.0"),
        ("full: true,", "channels: [{name: stable}]", "1.0.0 1.1.0 1.1.1 1.2.0 1.3.0"),
        ("", "channels: [{name: fast}]", "2.0.0"),
        ("", "minVersion: 1.2", "1.2.0 1.3.0 2.0.0"),
        ("", "maxVersion: 1.1.0", "1.0.0 1.1.0"),
        ("", "minVersion: 1.1.1, maxVersion: 1.1.1", "1.1.1"),
        // The bundle that skips 1.1.1 connects it to 1.1.0.
        ("", "minVersion: 1.1.0, maxVersion: 1.1.1", "1.1.0 1.1.1 1.2.0"),
        (
            "",
            "channels: [{name: stable, minVersion: 1.0.0, maxVersion: 1.0.0}, {name: fast, minVersion: 1.3.0}]",
            "1.0.0 1.3.0 2.0.0",
        ),
    ] {
        let entry =
            format!("{fields} skipDependencies: true, packages: [{{name: shop, {package}}}]");
        let bundles = mirror_catalog(&lab, &entry).list_bundles().join(" ");
        assert_eq!(bundles.replace("shop.v", ""), expected, "{entry}");
    }
}

#[test]
fn every_version_of_a_range_stays_installable_despite_a_skip_range() {
    let lab = create_lab();
    let catalog = mirror_catalog(
        &lab,
        "packages: [{name: shop, channels: [{name: fast, minVersion: 1.2.0}]}]",
    );
    let channel = catalog.iter_objects("olm.channel").find(|channel| channel["package"] == "shop");
    assert_eq!(
        catalog.list_installable(channel.unwrap()),
        ["shop.v2.0.0", "shop.v1.3.0", "shop.v1.2.0"]
    );
}

#[test]
fn dependencies_are_included_and_unsatisfied_ones_only_reported() {
    let lab = ImageSetLab::new();
    publish_catalog(&lab, |catalog| {
        catalog.add_standard_packages();
        let range = json!({"packageName": "elsewhere", "versionRange": ">=1.0.0"});
        catalog.add_property("shop.v1.3.0", "olm.package.required", range);
    });
    let catalog = mirror_catalog(&lab, "packages: [{name: shop, channels: [{name: stable}]}]");
    assert_eq!(catalog.list_bundles(), ["db.v2.0.0", "shop.v1.3.0", "storage.v4.20.0-202502"]);
    lab.run_copy("").assert_success().assert_output_contains("elsewhere");
}

#[test]
fn default_channel_is_the_requested_one() {
    let catalog = mirror_catalog(&create_lab(), "packages: [{name: db, defaultChannel: alpha}]");
    assert_eq!(catalog.iter_objects("olm.package").next().unwrap()["defaultChannel"], "alpha");
}

#[test]
fn selection_without_bundles_is_an_error() {
    let lab = create_lab();
    for (package, expected) in [
        ("name: shopp", "shopp"),
        ("name: shop, channels: [{name: beta}]", "beta"),
        ("name: shop, minVersion: 9.0.0", "2.0.0, 1.3.0"),
        ("name: shop, channels: [{name: fast}, {name: stable, minVersion: 2.0.0}]", "1.3.0, 1.2.0"),
        ("name: shop, minVersion: 2.0.0, defaultChannel: stable", "defaultChannel"),
    ] {
        write_catalog_entry(&lab, &format!("packages: [{{{package}}}]"));
        lab.run_copy("").assert_failure().assert_output_contains(expected);
    }
    assert!(lab.mirror.images().manifests.is_empty());
}

#[test]
fn catalog_without_packages_has_the_head_of_every_channel_for_every_architecture() {
    let lab = create_lab();
    let catalog = mirror_catalog(&lab, "skipDependencies: true");
    assert_eq!(
        catalog.list_bundles().join(" "),
        "archive.v2.0.0 db.v2.0.0 db.v3.0.0-rc.1 shop.v1.3.0 shop.v2.0.0 storage.v4.20.0-202502 unrelated.v1.0.0"
    );
    let list = lab.mirror.images().find_manifest(&format!("ocp/{CATALOG}"), "v4.20").unwrap();
    let list: Value = serde_json::from_slice(&list.bytes).unwrap();
    let children = list["manifests"].as_array().unwrap().iter();
    let architectures: Vec<_> = children.map(|child| &child["platform"]["architecture"]).collect();
    assert_eq!(architectures, ["amd64", "s390x"]);
}

#[test]
fn full_catalog_is_copied_unchanged_with_every_image() {
    let lab = create_lab();
    write_catalog_entry(&lab, "full: true");
    lab.transfer_through_bundle("");
    let (source, mirror) = (lab.source.images(), lab.mirror.images());
    let original = source.find_manifest(CATALOG, "v4.20").unwrap();
    assert_eq!(
        mirror.find_manifest(&format!("ocp/{CATALOG}"), "v4.20").unwrap().digest,
        original.digest
    );
    for (path, digest) in source.manifests.keys().filter(|(path, _)| path != CATALOG) {
        assert!(mirror.find_manifest(&format!("ocp/{path}"), digest).is_some(), "{path}");
    }
}

#[test]
fn target_catalog_and_tag_name_the_image_and_its_catalog_source() {
    let lab = create_lab();
    write_catalog_entry(
        &lab,
        "targetCatalog: team/own, targetTag: 2026.10, packages: [{name: unrelated}]",
    );
    lab.transfer_through_bundle("");
    let catalog = MirroredCatalog::read_at_path(&lab.mirror.images(), "team/own", "2026.10");
    assert_eq!(catalog.list_bundles(), ["unrelated.v1.0.0"]);
    let image = format!("{}/ocp/team/own:2026.10", lab.mirror.address);
    assert_eq!(
        lab.sandbox.parse_file("mirror-resources/cs-own-2026-10.yaml")["spec"]["image"],
        image
    );
    assert_eq!(
        lab.sandbox.parse_file("mirror-resources/cc-own-2026-10.yaml")["kind"],
        "ClusterCatalog"
    );

    lab.sandbox.replace_text("set.yaml", "unrelated", "archive");
    lab.run_verify("").assert_failure().assert_output_contains("archive");
}

#[test]
fn since_keeps_the_path_to_a_pinned_version() {
    let lab = create_lab();
    let mut since = "";
    for (bundle, version) in [("first", "1.0.0"), ("second", "2.0.0")] {
        let package = format!("name: db, minVersion: {version}, maxVersion: {version}");
        write_catalog_entry(&lab, &format!("packages: [{{{package}}}]"));
        lab.run_mirror(&format!("save --config set.yaml --to {bundle} {since}")).assert_success();
        lab.run_mirror(&format!("verify --config set.yaml --from {bundle}")).assert_success();
        lab.run_mirror(&format!("load --from {bundle} --to MIRROR --update-catalogs"))
            .assert_success();
        since = "--since first";
    }
    let catalog = MirroredCatalog::read(&lab.mirror.images(), "v4.20");
    assert_eq!(catalog.assert_upgradable("db.v1.0.0", "stable"), "db.v2.0.0");
}

#[test]
fn clusters_image_set_is_mirrored_and_built_without_subscriptions() {
    let lab = ImageSetLab::with_cluster();
    publish_catalog(&lab, |catalog| catalog.add_standard_packages());
    lab.publish_image("team/app");
    let release = SyntheticRelease::default().add_to(&mut lab.source.images(), &lab.source.address);
    let catalog = format!("{}/{CATALOG}:v4.20", lab.source.address);
    let patch = json!({"mirror": {"from": release}, "operators": [{"package": "unrelated", "catalog": catalog}]});
    lab.sandbox.patch_cluster_file(&patch.to_string());
    lab.write_image_set(&format!(
        "additionalImages: [{{name: 'SOURCE/team/app:1', targetRepo: moved/app}}], operators: [\
         {{catalog: '{catalog}', packages: [{{name: archive}}]}}, \
         {{catalog: '{catalog}', targetTag: extra, packages: [{{name: archive}}]}}]"
    ));
    lab.run_mirror("copy").assert_success();
    lab.run_mirror("verify").assert_success();
    let list_bundles =
        |tag| MirroredCatalog::read(&lab.mirror.images(), tag).list_bundles().join(" ");
    assert_eq!(list_bundles("v4.20"), "archive.v2.0.0");
    assert_eq!(list_bundles("v4.20-demo.example.com"), "archive.v2.0.0 unrelated.v1.0.0");

    lab.sandbox.run_command("build --dir install").assert_success();
    let paths = lab.sandbox.read_tree("install").into_keys().filter(|path| path.ends_with(".yaml"));
    let paths = paths.filter(|path| path.contains("99_extra") || path.contains("post-install"));
    let objects: HashSet<_> =
        paths.map(|path| lab.sandbox.parse_file(&format!("install/{path}"))).collect();
    let iter_objects =
        |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    assert_eq!(
        Vec::from_iter(iter_objects("Subscription").map(|object| &object["spec"]["name"])),
        ["unrelated"]
    );
    assert_eq!(iter_objects("CatalogSource").count(), 2);
    for built in iter_objects("CatalogSource") {
        let name = built["metadata"]["name"].as_str().unwrap();
        assert_eq!(
            lab.sandbox.parse_file(&format!("mirror-resources/{name}.yaml"))["spec"],
            built["spec"]
        );
    }
    let rule = json!({
        "source": format!("{}/team/app", lab.source.address),
        "mirrors": [format!("{}/ocp/moved/app", lab.mirror.address)],
    });
    let tag_set = iter_objects("ImageTagMirrorSet").next().unwrap();
    assert!(tag_set["spec"]["imageTagMirrors"].as_array().unwrap().contains(&rule));
}

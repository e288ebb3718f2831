//! Later bundles and copies keep an upgrade path from every version that was mirrored before.

use std::fs;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::catalog::build_package_range;
use super::{CATALOG, CLUSTER_TAG, CatalogBuilder, MirroredCatalog, OperatorLab, set_operators};

/// The catalog of `month`, from 0. Each month adds two versions of `app` and of its dependency.
fn add_month(catalog: &mut CatalogBuilder, month: u32) {
    let upgrades = (1..=2 * month).map(|minor| format!("; 1.{minor}.0 replaces=1.{}.0", minor - 1));
    let entries = format!("1.0.0{}", upgrades.collect::<String>());
    catalog.add_channel("app", "stable", &entries).add_channel("lib", "stable", &entries);
    for version in (0..=2 * month).map(|minor| format!("1.{minor}.0")) {
        let range = build_package_range("lib", &version);
        catalog.add_property(&format!("app.v{version}"), "olm.package.required", range);
    }
}

fn create_lab() -> OperatorLab {
    let lab = OperatorLab::new(|catalog| add_month(catalog, 0));
    set_operators(&lab.sandbox, &lab.source.address, &["package: app"]);
    lab
}

#[track_caller]
fn assert_paths_to_head(catalog: &MirroredCatalog, month: u32) {
    for package in ["app", "lib"] {
        for minor in 0..=2 * month {
            let head = catalog.assert_upgradable(&format!("{package}.v1.{minor}.0"), "stable");
            assert_eq!(head, format!("{package}.v1.{}.0", 2 * month));
        }
    }
}

#[test]
fn three_monthly_bundles_keep_a_path_from_every_version_to_the_head() {
    let lab = create_lab();
    let mut since = "";
    for month in 0..3 {
        lab.publish_catalog(|catalog| add_month(catalog, month));
        lab.run_mirror(&format!("save --to bundle {since}")).assert_success();
        lab.run_mirror("verify -f cluster.yaml --from bundle").assert_success();
        lab.run_mirror("load --from bundle --update-catalogs").assert_success();
        lab.run_mirror("verify").assert_success();
        assert_paths_to_head(&lab.read_catalog(), month);

        // Only the record stays outside.
        lab.sandbox.write_file("last.json", lab.sandbox.read_file("bundle/oc-upi.json"));
        fs::remove_dir_all(lab.sandbox.get_path("bundle")).unwrap();
        since = "--since last.json";
    }
}

#[test]
fn monthly_copies_keep_the_paths_until_old_versions_are_dropped() {
    let lab = create_lab();
    for month in 0..3 {
        lab.publish_catalog(|catalog| add_month(catalog, month));
        lab.run_mirror("copy --update-catalogs").assert_success();
        assert_paths_to_head(&lab.read_catalog(), month);
    }
    // The same catalog again, so its tag need not move.
    fs::remove_dir_all(lab.sandbox.get_path("home")).unwrap();
    lab.run_mirror("copy").assert_success();

    lab.run_mirror("copy --update-catalogs --drop-old-versions").assert_success();
    assert_eq!(lab.read_catalog().list_bundles(), ["app.v1.4.0", "lib.v1.4.0"]);
}

#[test]
fn second_save_to_one_directory_keeps_the_paths() {
    let lab = create_lab();
    lab.run_mirror("save --to bundle").assert_success();
    lab.publish_catalog(|catalog| add_month(catalog, 1));
    lab.run_mirror("save --to bundle").assert_success();
    lab.run_mirror("load --from bundle").assert_success();
    assert_paths_to_head(&lab.read_catalog(), 1);
}

#[test]
fn since_reads_the_cluster_file_even_with_from() {
    let lab = create_lab();
    lab.run_mirror("save --to first").assert_success();
    lab.publish_catalog(|catalog| add_month(catalog, 1));
    let release = lab.sandbox.parse_file("cluster.yaml")["mirror"]["from"].take();
    let save = format!("save --from {} --to second --since first", release.as_str().unwrap());
    lab.run_mirror(&save).assert_success();
    for bundle in ["first", "second"] {
        lab.run_mirror(&format!("load --from {bundle} --update-catalogs")).assert_success();
    }
    assert_paths_to_head(&lab.read_catalog(), 1);
}

#[test]
fn bundle_without_operators_is_reported_and_passes_their_versions_on() {
    let lab = create_lab();
    lab.run_mirror("save --to first").assert_success();
    set_operators(&lab.sandbox, &lab.source.address, &[]);
    lab.run_mirror("save --to second --since first")
        .assert_success()
        .assert_output_contains(CATALOG);

    set_operators(&lab.sandbox, &lab.source.address, &["package: app"]);
    lab.publish_catalog(|catalog| add_month(catalog, 2));
    lab.run_mirror("save --to third --since second").assert_success();
    for bundle in ["first", "second", "third"] {
        lab.run_mirror(&format!("load --from {bundle} --update-catalogs")).assert_success();
    }
    assert_paths_to_head(&lab.read_catalog(), 2);
}

#[test]
fn load_reports_the_versions_that_a_bundle_without_since_lacks() {
    let lab = create_lab();
    lab.run_mirror("copy").assert_success();
    lab.publish_catalog(|catalog| add_month(catalog, 1));
    lab.run_mirror("save --to bundle").assert_success();
    lab.run_mirror("load --from bundle").assert_failure().assert_output_contains("app.v1.0.0");
}

#[test]
fn record_of_format_1_gives_its_versions_and_loads_for_another_cluster() {
    let lab = create_lab();
    lab.run_mirror("save --to first").assert_success();
    let mut record = lab.sandbox.parse_file("first/oc-upi.json");
    record["format"] = json!(1);
    record["release"] = record["releases"][0].take();
    let new_keys = ["releases", "content", "checksum"];
    record.as_object_mut().unwrap().retain(|key, _| !new_keys.contains(&key.as_str()));
    lab.sandbox.write_file("first/oc-upi.json", record.to_string());

    lab.sandbox.patch_cluster_file("name: other");
    lab.run_mirror("load --from first").assert_success();
    lab.run_mirror("verify").assert_success();
    lab.publish_catalog(|catalog| add_month(catalog, 1));
    lab.run_mirror("save --to second --since first/oc-upi.json").assert_success();
    lab.run_mirror("load --from second --update-catalogs").assert_success();
    assert_paths_to_head(
        &MirroredCatalog::read(&lab.mirror.images(), "v4.20-other.example.com"),
        1,
    );
}

#[test]
fn bundle_loads_for_another_cluster_without_updating_the_first() {
    let lab = create_lab();
    lab.sandbox.write_file(
        "other.yaml",
        lab.sandbox.read_file("cluster.yaml").replace("name: demo", "name: other"),
    );
    let mut since = "";
    for (month, bundle) in [(0, "first"), (1, "second")] {
        lab.publish_catalog(|catalog| add_month(catalog, month));
        lab.run_mirror(&format!("save --to {bundle} {since}")).assert_success();
        lab.run_mirror(&format!("verify -f other.yaml --from {bundle}")).assert_success();
        lab.run_mirror(&format!("load -f other.yaml --from {bundle} --update-catalogs"))
            .assert_success();
        lab.run_mirror("verify -f other.yaml").assert_success();
        since = "--since first";
    }
    let images = lab.mirror.images();
    assert_paths_to_head(&MirroredCatalog::read(&images, "v4.20-other.example.com"), 1);
    assert_paths_to_head(&MirroredCatalog::read(&images, CLUSTER_TAG), 0);

    let image = format!("{}/ocp/{CATALOG}:v4.20-other.example.com", lab.mirror.address);
    let source = lab.sandbox.parse_file("mirror-resources/cs-index-v4-20.yaml");
    assert_eq!(source["spec"]["image"], image);
    let catalog = lab.sandbox.parse_file("mirror-resources/cc-index-v4-20.yaml");
    assert_eq!(catalog["spec"]["source"]["image"]["ref"], image);
}

#[test]
fn version_that_the_publisher_removed_keeps_its_upgrade_or_is_reported() {
    let lab = OperatorLab::new(|catalog| _ = catalog.add_channel("app", "stable", "1.0.0"));
    lab.run_copy(&["package: app"]).assert_success();
    lab.run_mirror("save --to first").assert_success();
    lab.publish_catalog(|catalog| {
        catalog.add_channel(
            "app",
            "stable",
            "1.1.0 below=1.1.0; 1.2.0 replaces=1.1.0; 1.3.0 replaces=1.2.0",
        );
    });
    lab.run_mirror("copy --update-catalogs").assert_success();
    assert_eq!(lab.read_catalog().assert_upgradable("app.v1.0.0", "stable"), "app.v1.3.0");

    lab.publish_catalog(|catalog| _ = catalog.add_channel("app", "stable", "2.0.0"));
    lab.run_mirror("save --to second --since first")
        .assert_success()
        .assert_output_contains("app.v1.0.0");
}

#[test]
fn change_of_channel_keeps_a_path_through_the_former_one() {
    let lab = OperatorLab::new(|catalog| _ = catalog.add_channel("app", "v1", "1.0.0"));
    lab.run_copy(&["package: app"]).assert_success();
    lab.publish_catalog(|catalog| {
        catalog.add_channel("app", "v1", "1.0.0; 1.1.0 replaces=1.0.0").add_channel(
            "app",
            "v2",
            "2.0.0 replaces=1.1.0; 2.1.0 replaces=2.0.0",
        );
    });
    set_operators(&lab.sandbox, &lab.source.address, &["package: app, channel: v2"]);
    lab.run_mirror("copy --update-catalogs").assert_success();
    let catalog = lab.read_catalog();
    assert_eq!(catalog.assert_upgradable("app.v1.0.0", "v1"), "app.v1.1.0");
    assert_eq!(catalog.assert_upgradable("app.v1.1.0", "v2"), "app.v2.1.0");
    assert_eq!(catalog.iter_objects("olm.package").next().unwrap()["defaultChannel"], "v2");
}

/// Seeded channels with every kind of edge, which grow by a few versions each month.
#[test]
fn every_mirrored_version_of_any_valid_channel_stays_upgradable() {
    let mut random = StdRng::seed_from_u64(2);
    let packages: Vec<_> = (0..12).map(|number| format!("p{number}")).collect();
    let mut channels = vec![vec!["0.0.0".to_owned()]; packages.len()];
    let lab = OperatorLab::new(|_| {});
    let operators: Vec<_> = packages.iter().map(|name| format!("package: {name}")).collect();
    set_operators(
        &lab.sandbox,
        &lab.source.address,
        &Vec::from_iter(operators.iter().map(String::as_str)),
    );
    let mut installed = Vec::<String>::new();
    for _ in 0..4 {
        for entries in &mut channels {
            let (first, mut tail) = (entries.len(), entries.len() - 1);
            let last = first + random.random_range(0..4);
            for version in first..=last {
                let mut entry = format!("{version}.0.0");
                if version == last || random.random_bool(0.7) {
                    entry += &format!(" replaces={tail}.0.0");
                    entry
                        .extend((tail + 1..version).map(|skipped| format!(" skips={skipped}.0.0")));
                    tail = version;
                }
                if random.random_bool(0.15) {
                    entry += &format!(" below={version}.0.0");
                }
                entries.push(entry);
            }
        }
        lab.publish_catalog(|catalog| {
            for (package, entries) in packages.iter().zip(&channels) {
                catalog.add_channel(package, "stable", &entries.join(";"));
            }
        });
        lab.run_mirror("copy --update-catalogs").assert_success();
        let catalog = lab.read_catalog();
        installed.extend(catalog.list_bundles().into_iter().map(str::to_owned));
        for bundle in &installed {
            let index =
                packages.iter().position(|name| bundle.starts_with(&format!("{name}."))).unwrap();
            let head = format!("{}.v{}.0.0", packages[index], channels[index].len() - 1);
            assert_eq!(catalog.assert_upgradable(bundle, "stable"), head);
        }
    }
}

#[test]
fn prune_keeps_the_upgrade_paths_until_old_versions_are_dropped() {
    let lab = create_lab();
    for month in 0..2 {
        lab.publish_catalog(|catalog| add_month(catalog, month));
        lab.run_mirror("copy --update-catalogs").assert_success();
    }
    let prune = || lab.run_mirror("prune --yes").assert_success().stdout;
    assert!(prune().lines().all(|line| line.contains(CATALOG)));
    assert_paths_to_head(&lab.read_catalog(), 1);

    lab.run_mirror("copy --update-catalogs --drop-old-versions").assert_success();
    assert!(prune().lines().any(|line| !line.contains(CATALOG)));
    assert_eq!(lab.read_catalog().list_bundles(), ["app.v1.2.0", "lib.v1.2.0"]);
    lab.run_mirror("verify").assert_success();
}

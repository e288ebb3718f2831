//! Which versions are mirrored.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::OperatorLab;
use super::catalog::{build_gvk, build_package_range};

#[test]
fn selects_the_head_with_its_package_and_api_dependencies() {
    let lab = OperatorLab::new(|catalog| catalog.add_standard_packages());
    let mirrored = lab.mirror_catalog(&["package: shop"]);
    assert_eq!(mirrored.list_bundles(), ["db.v2.0.0", "shop.v1.3.0", "storage.v4.20.0-202502"]);
    let images = lab.mirror.images();
    let copied = images.manifests.keys().filter(|(_, version)| version.starts_with("sha256:"));
    assert_eq!(copied.filter(|(path, _)| path.ends_with("/operand")).count(), 3);
}

#[test]
fn selected_channel_becomes_the_default() {
    let mirrored = OperatorLab::new(|catalog| catalog.add_standard_packages())
        .mirror_catalog(&["package: shop, channel: fast"]);
    assert_eq!(mirrored.list_bundles(), ["shop.v2.0.0"]);
    assert_eq!(mirrored.iter_objects("olm.package").next().unwrap()["defaultChannel"], "fast");
}

#[test]
fn starting_csv_includes_its_upgrade_path() {
    let lab = OperatorLab::new(|catalog| catalog.add_standard_packages());
    let fast = "package: shop, startingCSV: shop.v1.2.0, channel: fast";
    for (operators, shop, db) in [
        (
            &["package: shop, startingCSV: shop.v1.1.0"][..],
            &["1.3.0", "1.2.0", "1.1.0"][..],
            &["1.5.0"][..],
        ),
        (&["package: shop, startingCSV: shop.v1.1.1"], &["1.3.0", "1.2.0", "1.1.1"], &["1.5.0"]),
        (&[fast], &["2.0.0", "1.2.0"], &["1.5.0"]),
        (&[fast, "package: db"], &["2.0.0", "1.2.0"], &["2.0.0", "1.9.0", "1.5.0"]),
    ] {
        let mirrored = lab.mirror_catalog(operators);
        for (package, versions) in [("shop", shop), ("db", db)] {
            let channel = mirrored
                .iter_objects("olm.channel")
                .find(|channel| channel["package"] == package)
                .unwrap();
            let expected: Vec<_> =
                versions.iter().map(|version| format!("{package}.v{version}")).collect();
            assert_eq!(mirrored.list_installable(channel), expected, "{operators:?}");
        }
    }
}

#[test]
fn skip_range_does_not_skip_required_bundles() {
    let lab = OperatorLab::new(|catalog| {
        catalog
            .add_channel(
                "lib",
                "stable",
                "1.0.0; 1.1.0 replaces=1.0.0; 1.2.0 replaces=1.1.0 below=1.2.0",
            )
            .add_channel("wide", "stable", "1.0.0")
            .add_channel("narrow", "stable", "1.0.0")
            .add_property(
                "wide.v1.0.0",
                "olm.package.required",
                build_package_range("lib", "<1.2.0"),
            )
            .add_property(
                "narrow.v1.0.0",
                "olm.package.required",
                build_package_range("lib", "<1.1.0"),
            );
    });
    let mirrored = lab.mirror_catalog(&["package: wide", "package: narrow"]);
    let channel =
        mirrored.iter_objects("olm.channel").find(|channel| channel["package"] == "lib").unwrap();
    assert_eq!(mirrored.list_installable(channel), ["lib.v1.2.0", "lib.v1.1.0", "lib.v1.0.0"]);
}

#[test]
fn head_need_not_have_the_highest_version() {
    let lab = OperatorLab::new(|catalog| {
        _ = catalog.add_channel("a", "stable", "2.0.0; 1.9.1 replaces=2.0.0")
    });
    assert_eq!(lab.mirror_catalog(&["package: a"]).list_bundles(), ["a.v1.9.1"]);
}

#[test]
fn constraints_are_followed_or_reported() {
    let lab = OperatorLab::new(|catalog| {
        catalog.add_standard_packages();
        let not_newest =
            json!({"not": {"constraints": [{"package": build_package_range("db", ">=1.9.0")}]}});
        let db = json!({"all": {"constraints": [{"package": build_package_range("db", "1.x")}, not_newest]}});
        let either =
            json!({"failureMessage": "", "any": {"constraints": [{"gvk": build_gvk("None")}, db]}});
        catalog.add_property("unrelated.v1.0.0", "olm.constraint", either);
        catalog.add_property(
            "unrelated.v1.0.0",
            "olm.constraint",
            json!({"cel": {"rule": "true"}}),
        );
    });
    assert_eq!(
        lab.mirror_catalog(&["package: unrelated"]).list_bundles(),
        ["db.v1.5.0", "unrelated.v1.0.0"]
    );
    lab.run_copy(&["package: unrelated"]).assert_output_contains(r#"{"cel":{"rule":"true"}}"#);
}

#[test]
fn keeps_deprecations_and_unknown_objects_of_selected_packages() {
    let deprecated =
        |schema, name| json!({"reference": {"schema": schema, "name": name}, "message": "old"});
    let kept = deprecated("olm.bundle", "shop.v2.0.0");
    let lab = OperatorLab::new(|catalog| {
        catalog.add_standard_packages();
        let entries = [
            deprecated("olm.bundle", "shop.v1.0.0"),
            deprecated("olm.channel", "stable"),
            kept.clone(),
        ];
        catalog.objects.get_mut("shop").unwrap().extend([
            json!({"schema": "olm.deprecations", "package": "shop", "entries": entries}),
            json!({"schema": "note", "package": "shop", "name": "own"}),
            json!({"schema": "note", "package": "db", "name": "other"}),
            json!({"schema": "note", "name": "general"}),
        ]);
    });
    let mirrored = lab.mirror_catalog(&["package: shop, channel: fast"]);
    assert_eq!(mirrored.iter_objects("olm.deprecations").next().unwrap()["entries"], json!([kept]));
    assert_eq!(
        mirrored.iter_objects("note").map(|note| &note["name"]).collect::<Vec<_>>(),
        ["general", "own"]
    );
}

#[test]
fn unresolvable_operator_stops_the_copy_before_any_upload() {
    let lab = OperatorLab::new(|catalog| {
        catalog.add_standard_packages();
        catalog.add_channel("forked", "stable", "1.0.0; 2.0.0");
        catalog.add_property(
            "unrelated.v1.0.0",
            "olm.package.required",
            build_package_range("queue", ">=1.0.0"),
        );
        catalog.add_property("archive.v2.0.0", "olm.gvk.required", build_gvk("Queue"));
    });
    for (operator, expected) in [
        ("package: shopp", "archive, db, forked, shop"),
        ("package: shop, channel: beta", "fast, stable"),
        ("package: shop, startingCSV: shop.v2.0.0", "shop.v2.0.0"),
        ("package: forked", "2 heads"),
        ("package: unrelated", "queue >=1.0.0"),
        ("package: archive", "example.com/v1 Queue"),
    ] {
        lab.run_copy(&[operator])
            .assert_failure()
            .assert_output_contains("catalogs/index:v4.20")
            .assert_output_contains(expected);
        assert!(lab.mirror.images().manifests.is_empty());
    }
    let queue = "package: queue, source: other";
    lab.run_copy(&["package: unrelated", queue]).assert_success().assert_output_lacks("queue");
    lab.run_copy(&["package: archive", queue]).assert_success().assert_output_contains("queue");
}

/// Seeded graphs with every kind of edge, subscribed to at one version and needed at two more.
#[test]
fn any_selection_from_a_valid_channel_is_valid() {
    let mut random = StdRng::seed_from_u64(1);
    let mut operators = Vec::new();
    let lab = OperatorLab::new(|catalog| {
        for package in (0..25).map(|number| format!("p{number}")) {
            let count = random.random_range(2..9);
            let (mut entries, mut tail) = (vec!["0.0.0".to_owned()], 0);
            for version in 1..count {
                let mut entry = format!("{version}.0.0");
                if version == count - 1 || random.random_bool(0.7) {
                    entry += &format!(" replaces={tail}.0.0");
                    entry
                        .extend((tail + 1..version).map(|skipped| format!(" skips={skipped}.0.0")));
                    tail = version;
                }
                if random.random_bool(0.25) {
                    entry += &format!(" below={version}.0.0");
                }
                entries.push(entry);
            }
            catalog.add_channel(&package, "stable", &entries.join(";"));
            let [start, first, second] =
                [(); 3].map(|()| format!("{}.0.0", random.random_range(0..count)));
            let start = format!("{package}.v{start}");
            for needed in [first, second] {
                catalog.add_property(
                    &start,
                    "olm.package.required",
                    build_package_range(&package, &needed),
                );
            }
            operators.push((format!("package: {package}, startingCSV: {start}"), start));
        }
    });
    let mirrored =
        lab.mirror_catalog(&operators.iter().map(|(fields, _)| &**fields).collect::<Vec<_>>());
    let installable: Vec<_> = mirrored
        .iter_objects("olm.channel")
        .flat_map(|channel| mirrored.list_installable(channel))
        .collect();
    for (_, start) in &operators {
        assert!(installable.contains(&start.as_str()), "{start}");
    }
}

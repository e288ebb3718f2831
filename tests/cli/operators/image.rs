//! The filtered image, and its transfer to the mirror.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::{CATALOG, CLUSTER_TAG, MirroredCatalog, OperatorLab, create_cluster, set_operators};
use crate::sandbox::CommandResult;
use crate::servers::{RealRegistry, RegistryContent, build_layer, generate_random_bytes};

#[test]
fn removes_the_prebuilt_cache_and_its_option() {
    let mirrored = OperatorLab::new(|catalog| catalog.add_standard_packages())
        .mirror_catalog(&["package: unrelated"]);
    assert_eq!(
        Vec::from_iter(mirrored.files.keys()),
        ["bin/opm", "configs/unrelated/catalog.json"]
    );
    assert_eq!(mirrored.config["config"]["Cmd"], json!(["serve", "/configs"]));
    assert_eq!(mirrored.config["history"].as_array().unwrap().len(), 4);
}

#[test]
fn rerun_pushes_nothing_even_without_the_cache() {
    let lab = OperatorLab::new(|catalog| catalog.add_standard_packages());
    lab.run_copy(&["package: shop"]).assert_success();
    lab.source.take_requests();
    lab.mirror.take_requests();
    lab.run_copy(&["package: shop"]).assert_success();
    assert!(
        !lab.source
            .take_requests()
            .iter()
            .any(|request| request.matches_route("GET", &format!("{CATALOG}/blobs")))
    );

    fs::remove_dir_all(lab.sandbox.get_path("home")).unwrap();
    lab.run_copy(&["package: shop"]).assert_success();
    assert!(
        lab.mirror
            .take_requests()
            .iter()
            .all(|request| ["GET", "HEAD"].contains(&&*request.method))
    );
}

#[test]
fn clusters_that_share_a_mirror_keep_their_own_catalogs() {
    let lab = OperatorLab::new(|catalog| catalog.add_standard_packages());
    lab.mirror_catalog(&["package: archive"]);
    assert_eq!(lab.mirror_catalog(&["package: unrelated"]).list_bundles(), ["unrelated.v1.0.0"]);
    lab.sandbox.patch_cluster_file("name: other");
    lab.run_copy(&["package: archive"]).assert_success();
    let images = lab.mirror.images();
    assert_eq!(MirroredCatalog::read(&images, CLUSTER_TAG).list_bundles(), ["unrelated.v1.0.0"]);
    assert_eq!(
        MirroredCatalog::read(&images, "v4.20-other.example.com").list_bundles(),
        ["archive.v2.0.0"]
    );
}

#[test]
fn save_and_copy_produce_the_same_catalog() {
    let lab = OperatorLab::new(|catalog| catalog.add_standard_packages());
    lab.run_copy(&["package: shop"]).assert_success();
    let copied = std::mem::take(&mut *lab.mirror.images());
    let run = |command: &str| {
        lab.sandbox.run_command(&format!("mirror {command} --plain-http --allow-unsigned"))
    };
    run("save -f cluster.yaml --to bundle").assert_success();
    *lab.source.images() = RegistryContent::default();
    run("load --from bundle").assert_success();
    assert!(lab.mirror.images().manifests == copied.manifests);
}

#[test]
fn skips_deleted_and_ignored_files() {
    let lab = OperatorLab::new(|catalog| {
        catalog.add_standard_packages();
        catalog.related.push(String::new());
        catalog.layers.push(build_layer(&[
            ("configs/.wh.archive", b""),
            ("configs/README.md", b"[not: yaml"),
            ("configs/.indexignore", b"*.md\n"),
        ]));
    });
    lab.run_copy(&["package: unrelated"]).assert_success();
    lab.run_copy(&["package: archive"]).assert_failure().assert_output_contains("archive");
}

#[test]
fn rejects_unusable_catalogs() {
    let assert_rejected = |change: fn(&mut super::CatalogBuilder), expected| {
        let lab = OperatorLab::new(|catalog| {
            catalog.add_standard_packages();
            change(catalog);
        });
        lab.run_copy(&["package: shop"]).assert_failure().assert_output_contains(expected);
    };
    assert_rejected(
        |catalog| catalog.label = "operators.operatorframework.io.index.database.v1",
        "opm migrate",
    );
    assert_rejected(
        |catalog| catalog.layers.push(build_layer(&[("configs/cut.json", b"{\"schema\": ")])),
        "cut.json",
    );
    assert_rejected(
        |catalog| catalog.related.push("images.invalid/a:1".into()),
        "`registries: [images.invalid]`",
    );
}

#[test]
#[ignore = "needs docker-registry, crane and oc"]
fn real_tools_read_the_catalog_from_a_real_registry() {
    let (registry, mut images) = (RealRegistry::start(), RegistryContent::default());
    let host = &registry.address;
    let sandbox =
        create_cluster(&mut images, host, host, |catalog| catalog.add_standard_packages());
    registry.push_images(&images);
    set_operators(&sandbox, host, &["package: shop, startingCSV: shop.v1.1.1", "package: db"]);
    let (ca, auth_file) = (registry.ca_file(), registry.auth_file());
    let access =
        format!("--ca {} --authfile {} --allow-unsigned", ca.display(), auth_file.display());
    sandbox.run_command(&format!("mirror copy {access}")).assert_success();
    sandbox.run_command(&format!("mirror copy {access}")).assert_success();
    sandbox.run_command(&format!("mirror verify -f cluster.yaml {access}")).assert_success();

    sandbox.write_file("docker/config.json", fs::read(auth_file).unwrap());
    let tool = |line: String| {
        let mut tokens = line.split(' ');
        let mut command = Command::new(tokens.next().unwrap());
        command.args(tokens).current_dir(sandbox.get_path("")).env("SSL_CERT_FILE", &ca);
        CommandResult::from_command(command.env("DOCKER_CONFIG", sandbox.get_path("docker")))
            .assert_success()
    };
    let image = format!("{host}/ocp/{CATALOG}:{CLUSTER_TAG}");
    tool(format!("crane validate --remote {image}"));
    fs::create_dir(sandbox.get_path("root")).unwrap();
    tool(format!("oc image extract {image} -a docker/config.json --path /:root --confirm"));
    let listing = tool("find root -type f".to_owned()).stdout;
    let mut files: Vec<_> = listing.lines().map(|path| &path["root/".len()..]).collect();
    files.sort_unstable();
    let configs =
        ["db", "shop", "storage"].map(|package| format!("configs/{package}/catalog.json"));
    assert_eq!(files, [&["bin/opm".to_owned()][..], &configs].concat());
    let objects: String =
        configs.iter().map(|path| sandbox.read_file(&format!("root/{path}"))).collect();
    let objects = objects.lines().map(|line| line.parse::<serde_json::Value>().unwrap());
    let operands: Vec<_> = objects
        .filter_map(|bundle| Some(bundle["relatedImages"][0]["image"].as_str()?.to_owned()))
        .collect();
    assert_eq!(operands.len(), 7);
    for operand in operands {
        tool(format!("crane validate --remote {}", operand.replace(host, &format!("{host}/ocp"))));
    }
}

#[test]
fn layer_that_is_spooled_to_disk_is_mirrored_and_rebuilt_if_its_cached_copy_is_corrupt() {
    let data = hex::encode(generate_random_bytes("manifest", 2_200_000));
    let lab = OperatorLab::new(|catalog| {
        catalog.add_channel("app", "stable", "1.0.0").add_channel("other", "stable", "1.0.0");
        catalog.add_property("app.v1.0.0", "olm.bundle.object", json!({"data": data}));
    });
    let mirrored = lab.mirror_catalog(&["package: app"]);
    let bundle = mirrored.iter_objects("olm.bundle").next().unwrap();
    assert!(
        bundle["properties"].as_array().unwrap().iter().any(|item| item["value"]["data"] == data)
    );

    let cached_files = lab.sandbox.read_tree("home");
    let blob_paths: Vec<_> = cached_files.keys().filter(|path| path.ends_with(".blob")).collect();
    assert!(!blob_paths.is_empty());
    for path in blob_paths {
        lab.sandbox.write_file(&format!("home/{path}"), "corrupt");
    }
    lab.run_mirror("save --to bundle").assert_success();
    lab.run_mirror("verify -f cluster.yaml --from bundle").assert_success();
}

//! `save` and `load`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::{MIRRORED_RELEASES, MirrorLab, TAG, count_requests};

use crate::sandbox::{BINARY, CommandResult};
use crate::servers::{Digest, Fault, Server, SyntheticRelease, build_layer, generate_random_bytes};

fn list_files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { list_files(&path) } else { vec![path] }).collect()
}

#[test]
fn bundle_contains_images_signatures_binaries_and_boot_images() {
    let iso = generate_random_bytes("iso", 300_000);
    let site = Server::serve_files(BTreeMap::from([("/live.iso".to_owned(), iso.clone())]));
    let disk = json!({"location": format!("{}/live.iso", site.url()), "sha256": Digest::from_content(&iso).to_hex()});
    let stream = json!({"architectures": {"x86_64": {"artifacts": {"metal": {"formats": {"iso": {"disk": disk}}}}}}});
    let list = json!({"data": {"stream": stream.to_string()}}).to_string().into();
    let binary = format!("\0_RELEASE_IMAGE_LOCATION_\0{}\0", "X".repeat(300));
    let component = |name: &str, path| (name.to_owned(), build_layer(&[(path, binary.as_bytes())]));
    let lab = MirrorLab::with_release(&SyntheticRelease {
        components: vec![
            component("installer", "usr/bin/openshift-install"),
            component("cli", "usr/bin/oc"),
        ],
        files: vec![("release-manifests/0000_50_installer_coreos-bootimages.yaml", list)],
        has_sigstore: true,
        ..Default::default()
    });
    lab.sign_release();
    let trust = "--plain-http --trust-key key.asc";
    let options = "--signature-store signature --boot-images iso";
    lab.run_mirror(&format!("save --from {} --to bundle {trust} {options}", lab.release))
        .assert_success();

    for file in list_files(&lab.sandbox.get_path("bundle")) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let is_fat_compatible =
            name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c));
        assert!(is_fat_compatible && !file.is_symlink() && !name.contains("partial"), "{name}");
    }

    fs::remove_dir_all(lab.sandbox.get_path("cache")).unwrap();
    let external_servers = [&*lab.source, &site, &lab.proxy];
    external_servers.iter().for_each(|server| drop(server.take_requests()));
    lab.run_mirror("verify --from bundle").assert_failure();
    lab.run_mirror(&format!("verify --from bundle {trust}"))
        .assert_success()
        .assert_output_contains("3 sigstore signatures");
    lab.run_mirror(&format!("load --from bundle {} {trust}", lab.format_destination()))
        .assert_success();
    lab.run_mirror(&format!("verify --from bundle {} {trust}", lab.format_destination()))
        .assert_success();
    lab.assert_complete();
    assert!(external_servers.iter().all(|server| server.take_requests().is_empty()));
    let cached = list_files(&lab.sandbox.get_path("cache"));
    let read =
        |name| fs::read(cached.iter().find(|path| path.ends_with(name)).expect(name)).unwrap();
    assert!(read("openshift-install").starts_with(lab.release.as_bytes()));
    assert!(read("live.iso") == iso && !read("oc").is_empty());

    // The registry must have the signatures that the bundle had, though nodes of 4.20 do without.
    lab.mirror.images().manifests.retain(|(_, version), _| !version.ends_with(".sig"));
    lab.run_mirror(&format!("verify --from bundle {} {trust}", lab.format_destination()))
        .assert_failure()
        .assert_output_contains(".sig");
    lab.run_save("--boot-images none").assert_success();
    let record = lab.sandbox.parse_file("bundle/oc-upi.json");
    assert!(record["files"]["live.iso"].is_object() && record["signatures"][0].is_object());
    fs::write(
        lab.get_bundled_path(Digest::from_content(&iso)),
        generate_random_bytes("other", 300_000),
    )
    .unwrap();
    lab.run_mirror(&format!("verify --from bundle {trust}"))
        .assert_failure()
        .assert_output_contains("live.iso");
}

#[test]
fn corrupt_files_stop_load_and_save_repairs_them() {
    let lab =
        MirrorLab::with_release(&SyntheticRelease { has_sigstore: true, ..Default::default() });
    lab.run_save("").assert_success();
    let record = lab.sandbox.parse_file("bundle/oc-upi.json");
    let images = record["images"].as_array().unwrap();
    let manifest = |matches_tag: &dyn Fn(&str) -> bool| -> Digest {
        let image =
            images.iter().find(|image| matches_tag(image["tag"].as_str().unwrap())).unwrap();
        image["digest"].as_str().unwrap().parse().unwrap()
    };
    let etcd = manifest(&|tag| tag.ends_with("etcd"));
    let signature = manifest(&|tag| tag == etcd.to_signature_tag());
    let corruptions: [fn(Vec<u8>) -> _; 3] =
        [|_| None, |bytes| Some(bytes[..50].to_vec()), |bytes| Some([&bytes[1..], b" "].concat())];
    for digest in [lab.find_largest_blob(), etcd, signature] {
        for corrupt in corruptions {
            let path = lab.get_bundled_path(digest);
            match corrupt(fs::read(&path).unwrap()) {
                Some(bytes) => fs::write(&path, bytes).unwrap(),
                None => fs::remove_file(&path).unwrap(),
            }
            for result in [lab.run_unsigned("verify --from bundle"), lab.run_load()] {
                result
                    .assert_failure()
                    .assert_output_contains(&format!("{TAG}-etcd"))
                    .assert_output_lacks("-console");
            }
            lab.run_save("").assert_success();
        }
    }
    assert_eq!(count_requests(&lab.mirror, "PUT", &lab.find_largest_blob().to_hex()), 0);
    assert!(lab.find_mirrored(MIRRORED_RELEASES, TAG).is_none());
    lab.sandbox.write_file("bundle/index.json", "{");
    lab.run_unsigned("verify --from bundle").assert_failure().assert_output_contains("index.json");
    lab.run_load().assert_success();
    lab.assert_complete();
}

#[test]
fn incremental_bundle_omits_the_blobs_of_its_base() {
    let lab = MirrorLab::new();
    lab.run_save("").assert_success();
    let mut next = SyntheticRelease { version: "4.20.1", ..Default::default() };
    next.components[2].1 = build_layer(&[("pod", b"new")]);
    let next = next.add_to(&mut lab.source.images(), &lab.source.address);
    lab.run_unsigned(&format!("save --from {next} --to next --since bundle/oc-upi.json"))
        .assert_success();
    let size = |file: &PathBuf| file.metadata().unwrap().len();
    assert!(list_files(&lab.sandbox.get_path("next")).iter().map(size).sum::<u64>() < 20_000);
    lab.run_unsigned("verify --from next").assert_success();

    let load_next = || lab.run_unsigned(&format!("load --from next {}", lab.format_destination()));
    load_next()
        .assert_failure()
        .assert_output_contains("4.20.1-x86_64-etcd")
        .assert_output_contains("--since");
    lab.run_mirror("serve --from next --listen 127.0.0.1:0")
        .assert_failure()
        .assert_output_contains("--from");
    lab.run_load().assert_success();
    load_next().assert_success();
    lab.assert_complete();
    lab.run_verify("")
        .assert_success()
        .assert_output_contains("4.20.0")
        .assert_output_contains("4.20.1");
}

#[test]
fn corrupt_source_blob_is_not_saved() {
    let lab = MirrorLab::new();
    lab.source.fail_requests("GET", &lab.find_largest_blob().to_hex(), 1, Fault::Corrupt);
    lab.run_save("").assert_failure().assert_output_contains(&format!("{TAG}-etcd"));
    assert!(!lab.get_bundled_path(lab.find_largest_blob()).exists());
    lab.run_save("").assert_success();
    lab.run_unsigned("verify --from bundle").assert_success();
}

/// Runs a script in which `save` saves the lab's release to `bundle`.
fn run_in_shell(lab: &MirrorLab, shell: &[&str], script: &str) -> CommandResult {
    let options = "--to bundle --plain-http --allow-unsigned";
    let script =
        format!("save() {{ \"$0\" mirror save --from {} {options}; }}; {script}", lab.release);
    let mut command = Command::new(shell[0]);
    command.args(&shell[1..]).args(["-c", &script, BINARY]).current_dir(lab.sandbox.get_path(""));
    CommandResult::from_command(command.env("OC_UPI_CACHE", "cache").env("NO_PROXY", "127.0.0.1"))
}

#[test]
fn file_size_limit_error_names_the_image() {
    let lab = MirrorLab::new();
    let result = run_in_shell(&lab, &["sh"], "trap '' XFSZ; ulimit -f 250; save");
    result
        .assert_failure()
        .assert_output_contains(&format!("{TAG}-etcd"))
        .assert_output_contains("exFAT");
    lab.run_save("").assert_success();
    lab.run_load().assert_success();
    lab.assert_complete();
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn save_fails_on_a_full_disk_and_resumes_on_a_larger_one() {
    let script = "mkdir bundle && mount -t tmpfs -o size=400k tmpfs bundle && ! save && \
                  mount -o remount,size=4m bundle && save";
    let result = run_in_shell(&MirrorLab::new(), &["unshare", "--mount", "sh"], script);
    result.assert_success().assert_output_contains(TAG);
}

#[test]
fn save_does_not_overwrite_foreign_files() {
    for (name, content) in [
        ("index.json", "{}"),
        ("oci-layout", "notes"),
        ("oc-upi.json", "notes"),
        ("oc-upi.json", r#"{"format": 1}"#),
        ("oc-upi.json", r#"{"format": 2}"#),
    ] {
        let lab = MirrorLab::new();
        lab.sandbox.write_file(&format!("bundle/{name}"), content);
        lab.run_save("").assert_failure();
        lab.run_load().assert_failure();
        assert_eq!(lab.sandbox.read_tree("bundle"), [(name.to_owned(), content.into())].into());
        assert!(!lab.sandbox.exists("bundle/blobs"));
    }
}

#[test]
fn verify_detects_corrupt_metadata_and_save_repairs_it() {
    let lab = MirrorLab::new();
    lab.run_save("").assert_success();
    let original = lab.sandbox.read_tree("bundle");
    for (name, old, new) in [
        ("oci-layout", "1.0.0", "1.0.1"),
        ("oci-layout", "{", "z"),
        ("index.json", "-etcd", "-etce"),
        ("index.json", r#""size": "#, r#""size": 1"#),
        ("oc-upi.json", "127.0.0.1", "127.0.0.3"),
        ("oc-upi.json", "-etcd", "-etce"),
        ("oc-upi.json", "checksum", "checksul"),
        ("oc-upi.json", "{", "z"),
    ] {
        lab.sandbox.replace_text(&format!("bundle/{name}"), old, new);
        lab.run_unsigned("verify --from bundle").assert_failure().assert_output_contains(name);
        lab.run_save("").assert_success();
        assert!(lab.sandbox.read_tree("bundle") == original, "{name} {new}");
    }
}

#[test]
fn second_save_keeps_and_repairs_the_images_of_the_first() {
    let lab = MirrorLab::new();
    let host = &lab.source.address;
    let first_digest = lab.publish_image("team/a", "a");
    lab.publish_image("team/b", "b");
    lab.run_save(&format!("--image {host}/team/a:1")).assert_success();
    lab.source.take_requests();
    lab.run_save(&format!("--image {host}/team/b:1")).assert_success();
    assert_eq!(count_requests(&lab.source, "GET", "team/a"), 0);

    let layer_digest = lab.source.images().find_manifest("team/a", "1").unwrap().layers[0].digest;
    for digest in [first_digest, layer_digest] {
        fs::write(lab.get_bundled_path(digest), "corrupt").unwrap();
    }
    lab.run_save("").assert_success();
    lab.run_load().assert_success();
    lab.assert_complete();
}

#[test]
fn second_save_updates_a_moved_tag_and_keeps_a_pinned_digest() {
    let lab = MirrorLab::new();
    let host = &lab.source.address;
    lab.publish_image("team/a", "old");
    let pinned = lab.publish_image("team/b", "old");
    lab.run_save(&format!("--image {host}/team/a:1 --image {host}/team/b:1@{pinned}"))
        .assert_success();
    let expected = ["team/a", "team/b"].map(|path| lab.publish_image(path, "new"));
    lab.run_save(&format!("--image {host}/team/a:1 --image {host}/team/b:1")).assert_success();
    lab.run_load().assert_success();
    assert_eq!(
        ["ocp/team/a", "ocp/team/b"].map(|path| lab.find_mirrored(path, "1").unwrap().digest),
        expected
    );
    assert!(lab.find_mirrored("ocp/team/b", &pinned.to_string()).is_some());
}

#[test]
fn save_over_a_corrupt_record_drops_no_image() {
    let lab = MirrorLab::new();
    lab.publish_image("team/a", "a");
    let image_option = format!("--image {}/team/a:1", lab.source.address);
    lab.run_save(&image_option).assert_success();
    lab.sandbox.write_file("bundle/oc-upi.json", "");
    lab.run_save("").assert_failure().assert_output_contains("team/a:1");
    lab.run_save(&image_option).assert_success();
}

#[test]
fn bundle_is_never_its_own_base() {
    let lab = MirrorLab::new();
    lab.run_save("").assert_success();
    let original = lab.sandbox.read_tree("bundle");
    std::os::unix::fs::symlink("bundle", lab.sandbox.get_path("link")).unwrap();
    for base in ["bundle", "./bundle/oc-upi.json", "link"] {
        lab.run_save(&format!("--since {base}")).assert_failure().assert_output_contains("--since");
    }
    lab.sandbox.write_file("copy.json", &original["oc-upi.json"]);
    lab.run_save("--since copy.json").assert_success();
    assert!(lab.sandbox.read_tree("bundle") == original);
}

//! Inputs for which `iso` writes nothing.

use std::fs;

use super::base_image::BaseImage;
use super::{build_cluster, read_iso, run_iso};
use crate::boot::build_sealed;
use crate::sandbox::Sandbox;

#[track_caller]
fn assert_rejected(sandbox: &Sandbox, options: &str, expected_value: &str) {
    run_iso(sandbox, options).assert_failure().assert_output_contains(expected_value);
    assert!(!sandbox.exists("isos"));
}

fn build_without_file(path: &str) -> Vec<u8> {
    let mut image = BaseImage::default();
    image.files.remove(path).unwrap();
    image.build()
}

#[test]
fn unusable_base_is_rejected() {
    let sandbox = build_cluster("{}");
    let complete_iso = BaseImage::default().build();
    let mut installing_image = BaseImage::default();
    for path in ["EFI/REDHAT/GRUB.CFG", "ISOLINUX/ISOLINUX.CFG"] {
        let text = String::from_utf8(installing_image.files[path].clone()).unwrap();
        installing_image.files.insert(path.to_owned(), text.replace("liveiso", "inst.ab").into());
    }
    for (iso, expected_value) in [
        (Vec::new(), "ISO 9660"),
        (complete_iso[..complete_iso.len() - 1].to_vec(), &*complete_iso.len().to_string()),
        (build_without_file("ISOLINUX/ISOLINUX.BIN"), "aarch64"),
        (build_without_file("COREOS/FEATURES.JSO"), "4.10"),
        (build_without_file("IMAGES/IGNITION.IMG"), "images/ignition.img"),
        (build_without_file("COREOS/KARGS.JSO"), "--base"),
        (installing_image.build(), "coreos.inst."),
    ] {
        sandbox.write_file("base.iso", iso);
        assert_rejected(&sandbox, "", expected_value);
    }
    fs::remove_file(sandbox.get_path("base.iso")).unwrap();
    assert_rejected(&sandbox, "", "base.iso");
    fs::create_dir(sandbox.get_path("base.iso")).unwrap();
    assert_rejected(&sandbox, "", "base.iso");
}

#[test]
fn customized_iso_is_not_a_base() {
    let sandbox = build_cluster("{}");
    run_iso(&sandbox, "--node cp1").assert_success();
    sandbox.write_file("base.iso", read_iso(&sandbox, "cp1"));
    fs::remove_dir_all(sandbox.get_path("isos")).unwrap();
    assert_rejected(&sandbox, "--node cp2", "base.iso");
}

#[test]
fn base_is_never_replaced() {
    let sandbox = build_cluster("{}");
    sandbox.write_file("isos/cp1.iso", BaseImage::default().build());
    sandbox
        .run_command("iso --dir out --node cp1 --base isos/cp1.iso --output isos")
        .assert_failure();
    assert!(read_iso(&sandbox, "cp1") == BaseImage::default().build());
}

#[test]
fn oversized_content_is_reported_with_both_sizes() {
    let sandbox = build_cluster("bootServer: null");
    let byte_count = regex::Regex::new(r"(\d+) bytes").unwrap();
    for (initrd_bytes, argument_bytes, capacity) in [(1500, 1139, 1500), (256 << 10, 70, 70)] {
        sandbox.write_file(
            "base.iso",
            BaseImage::with_area_sizes(initrd_bytes, argument_bytes).build(),
        );
        let stderr = run_iso(&sandbox, "").assert_failure().stderr;
        let sizes: Vec<usize> =
            byte_count.captures_iter(&stderr).map(|found| found[1].parse().unwrap()).collect();
        assert!(sizes.len() == 2 && sizes[0] > capacity && sizes[1] == capacity, "{stderr}");
        assert!(!sandbox.exists("isos"));
    }
}

#[test]
fn one_unsuitable_node_prevents_all_files() {
    let sandbox = build_cluster("{}");
    assert_rejected(&sandbox, "--node cp1 --node app3", "app3");
    let mut cluster = sandbox.parse_file("cluster.yaml");
    cluster["nodes"][5].as_object_mut().unwrap().remove("mac");
    sandbox.write_file("cluster.yaml", cluster.to_string());
    sandbox.run_command("build --dir out").assert_success();
    assert_rejected(&sandbox, "", "app2");
    run_iso(&sandbox, "--node app1").assert_success();
}

#[test]
fn iso_requires_a_sealed_bare_metal_build() {
    let unsealed = Sandbox::from_example("bare-metal");
    unsealed.run_command("build --dir out").assert_success();
    for (sandbox, expected_value) in
        [(unsealed, "oc-upi ignition"), (build_sealed("aws", "{}"), "aws")]
    {
        sandbox.write_file("base.iso", BaseImage::default().build());
        assert_rejected(&sandbox, "", expected_value);
    }
}

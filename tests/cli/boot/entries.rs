//! Network boot entries.

use std::process::Command;

use serde_json::json;

use super::{IPV6_ONLY, build_bare_metal, build_sealed};
use crate::sandbox::{CommandResult, Sandbox};

const CP1_MAC: &str = "52-54-00-c0-02-0b";

/// The iPXE, PXELINUX and GRUB entries of a MAC address.
fn read_entries(sandbox: &Sandbox, mac: &str) -> [String; 3] {
    [
        format!("ipxe/{mac}.ipxe"),
        format!("pxelinux.cfg/01-{mac}"),
        format!("grub/grub.cfg-01-{mac}"),
    ]
    .map(|path| sandbox.read_file(&format!("out/boot/tftp/{path}")))
}

#[test]
fn entries_load_the_gated_kernel_and_the_guard() {
    insta::assert_snapshot!(read_entries(&build_bare_metal("{}"), CP1_MAC).join("-----\n"));
}

#[test]
fn release_4_2_selects_the_disk_image_by_firmware() {
    let sandbox = build_bare_metal("release: 4.2.0");
    let [ipxe, pxelinux, grub] = read_entries(&sandbox, CP1_MAC);
    let instructions = sandbox.read_file("out/boot/install/cp1.txt");
    for text in [&ipxe, &pxelinux, &grub, &instructions] {
        assert!(text.contains("coreos.inst=yes coreos.inst.install_dev=vda "), "{text}");
        assert!(text.contains("image_url=http://192.0.2.2:8080/images/metal-bios.raw.gz"));
        assert_eq!(text.contains("metal-uefi.raw.gz"), *text != pxelinux);
    }
}

#[test]
fn loader_that_cannot_reach_the_boot_server_defaults_to_disk() {
    let [ipxe, pxelinux, grub] = read_entries(&build_bare_metal(IPV6_ONLY), "52-54-00-00-00-11");
    assert!(ipxe.contains("\nkernel http://[2001:db8::2]:8080/kernels/52-54-00-00-00-11 "));
    assert!(pxelinux.contains("\nDEFAULT disk\n") && pxelinux.contains("KERNEL images/kernel\n"));
    assert!(grub.contains("\nboot_installer '(http,[2001:db8::2]:8080)/kernels/"));

    let [_, pxelinux, grub] =
        read_entries(&build_bare_metal("bootServer: https://boot.example.net"), CP1_MAC);
    assert!(pxelinux.contains("\nDEFAULT disk\n"));
    assert!(
        !grub.contains("\nboot_installer") && grub.contains("{ boot_installer /images/kernel; }")
    );
}

#[test]
fn node_without_disk_is_not_installed() {
    for entry in read_entries(&build_bare_metal("nodeDefaults: {disk: null}"), CP1_MAC) {
        assert!(!entry.contains("kernel") && !entry.contains("images/"), "{entry}");
    }
}

#[test]
fn tftp_files_are_public_and_contain_no_secret() {
    let proxy = "{http: 'http://me:planted-password@proxy.example.com', through: [bootServer]}";
    let sandbox = build_sealed(
        "bare-metal",
        &format!("{{bootServer: 'http://boot.example.net', proxy: {proxy}}}"),
    );
    for (command, expected) in [
        ("grep -rl planted-password nodes tftp install live.ign", "nodes/bootstrap.ign"),
        ("find tftp -type f -perm 644 | wc -l", "21"),
        ("find nodes bootstrap.ign -type f ! -perm 600", ""),
    ] {
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).current_dir(sandbox.get_path("out/boot"));
        assert_eq!(CommandResult::from_command(&mut shell).stdout.trim(), expected);
    }
}

#[test]
fn values_with_shell_syntax_are_rejected() {
    let sandbox = Sandbox::from_example("bare-metal");
    let original = sandbox.read_file("cluster.yaml");
    for value in ["a b", "a\nboot", "$(id)", "${mac}", "a;b", "a'b", "a\"b", "a||b", "a#b", "a\\"] {
        for patch in [
            json!({"nodes": [{"name": value, "role": "master"}]}),
            json!({"name": value}),
            json!({"bootServer": format!("http://192.0.2.2/{value}")}),
            json!({"nodeDefaults": {"disk": format!("/dev/{value}")}}),
            json!({"nodeDefaults": {"interface": value}}),
            json!({"nodeDefaults": {"bond": {"interfaces": ["a"], "name": value}}}),
            json!({"nodeDefaults": {"bond": {"interfaces": [value]}}}),
            json!({"nodeDefaults": {"bond": {"interfaces": ["a"], "options": format!("mode={value}")}}}),
        ] {
            sandbox.write_file("cluster.yaml", &original);
            sandbox.patch_cluster_file(&patch.to_string());
            sandbox
                .run_command("check --format json")
                .assert_failure()
                .assert_reports_rule("invalid-value");
        }
    }
}

#[test]
fn url_with_special_characters_stays_one_argument() {
    let url = "http://[2001:db8::2]:8080/~a/%20[b]/nodes/cp1.ign";
    let sandbox = build_bare_metal("bootServer: 'http://[2001:db8::2]:8080/~a/%20[b]/'");
    assert!(
        sandbox
            .read_file("out/boot/install/cp1.sh")
            .contains(&format!("\nconfig_source='{url}'\n"))
    );
    let [_, _, grub] = read_entries(&sandbox, CP1_MAC);
    assert!(grub.contains(&format!(" 'coreos.inst.ignition_url={url}' ")), "{grub}");
}

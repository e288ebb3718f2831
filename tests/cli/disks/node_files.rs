//! A node's `files`.

use serde_json::Value;

use super::{format_defaults_patch, list_findings, patch_node};
use crate::boot::{decode_files, read_node_config};
use crate::sandbox::Sandbox;
use crate::support::encoding::encode_data_url;

const SECRET: &str = "planted-initiator-secret";

fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.write_file("chap.txt", format!("{SECRET}\r\n"));
    sandbox
        .patch_cluster_file(&format_defaults_patch("files: [{path: /etc/motd, contents: shared}]"));
    patch_node(&sandbox, 4, "files: [{path: /etc/chap, contents: {file: chap.txt}}]");
    sandbox
}

fn find_file_mode(config: &Value, path: &str) -> Option<u64> {
    let mut files = config["storage"]["files"].as_array().unwrap().iter();
    files.find(|file| file["path"] == path)?["mode"].as_u64()
}

#[test]
fn node_files_replace_the_defaults_and_keep_their_bytes() {
    let sandbox = create_sandbox();
    sandbox.run_command("build --dir out").assert_success();
    let [app1, app2] = ["app1", "app2"].map(|node| read_node_config(&sandbox, node));
    assert_eq!(decode_files(&app1)["/etc/chap"], format!("{SECRET}\r\n"));
    assert_eq!(
        [&app1, &app2].map(|config| find_file_mode(config, "/etc/chap")),
        [Some(0o600), None]
    );
    assert_eq!(
        [&app1, &app2].map(|config| find_file_mode(config, "/etc/motd")),
        [None, Some(0o644)]
    );
}

#[test]
fn changed_contents_reach_a_sealed_directory_but_not_the_plan_output() {
    let sandbox = create_sandbox();
    sandbox.add_installer("4.20.0");
    sandbox.run_command("build --dir out").assert_success();
    sandbox.write_file("chap.txt", "rotated-initiator-secret");
    let encoded_secret = encode_data_url("rotated-initiator-secret");
    sandbox
        .run_command("plan --dir out")
        .assert_output_contains("boot/nodes/app1.ign")
        .assert_output_lacks("initiator-secret")
        .assert_output_lacks(encoded_secret.rsplit(',').next().unwrap());
    sandbox.run_command("build --dir out").assert_success();
    assert_eq!(
        decode_files(&read_node_config(&sandbox, "app1"))["/etc/chap"],
        "rotated-initiator-secret"
    );
}

#[test]
fn unreadable_and_oversized_files_are_errors() {
    let sandbox = create_sandbox();
    sandbox.write_file("chap.txt", vec![0xff; (512 << 10) + 1]);
    assert_eq!(list_findings(&sandbox), ["error node-file nodes[4].files"]);
    std::fs::remove_file(sandbox.get_path("chap.txt")).unwrap();
    assert_eq!(list_findings(&sandbox), ["error node-file nodes[4].files[0].contents"]);
}

#[test]
fn file_that_replaces_a_generated_keyfile_fails_the_build() {
    let sandbox = create_sandbox();
    let path = "/etc/NetworkManager/system-connections/enp1s0.nmconnection";
    patch_node(&sandbox, 4, &format!("files: [{{path: {path}, contents: text}}]"));
    sandbox.run_command("build --dir out").assert_failure().assert_output_contains(path);
}

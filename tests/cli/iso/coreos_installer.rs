//! The real `coreos-installer` reads back what `iso` has embedded.

use std::fs;
use std::process::Command;

use super::*;
use crate::sandbox::get_project_path;

const BONDED_NODE: &str = r#"
nodeDefaults: {interface: null, bond: {interfaces: [eno1, eno2]}, vlan: 7, mtu: 9000}
"#;

fn run_program(sandbox: &Sandbox, command_line: &str) -> String {
    let mut words = command_line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(sandbox.get_path(""));
    CommandResult::from_command(&mut command).assert_success().stdout
}

/// Writes the ISO of `node` from `base.iso`, and compares what `coreos-installer` reads from it
/// with the node's files in `boot/`.
fn assert_read_back(sandbox: &Sandbox, node: &str, address: &str) {
    run_iso(sandbox, &format!("--node {node}")).assert_success();
    let run_on_iso = |arguments: &str| {
        run_program(sandbox, &format!("coreos-installer iso {arguments} isos/{node}.iso"))
    };

    let live_config = run_on_iso("ignition show");
    assert!(live_config.as_bytes() == read_embedded_files(&read_iso(sandbox, node))["config.ign"]);
    sandbox.write_file("live.ign", &live_config);
    run_program(sandbox, "ignition-validate live.ign");
    let live_files = decode_config_files(&serde_json::from_str(&live_config).unwrap());
    // A single node's config is that of its live system.
    let node_config =
        live_files.get("/etc/coreos/dest.ign").cloned().unwrap_or(live_config.into_bytes());
    let parse_files = |bytes: &[u8]| decode_config_files(&serde_json::from_slice(bytes).unwrap());
    assert!(parse_files(&node_config) == parse_files(&read_node_config(sandbox, node)));

    let directory = format!("keyfiles-{node}");
    fs::create_dir(sandbox.get_path(&directory)).unwrap();
    run_on_iso(&format!("network extract --directory {directory}"));
    assert!(sandbox.read_tree(&directory) == read_node_keyfiles(sandbox, node));

    let arguments = run_on_iso("kargs show");
    let added_arguments =
        arguments.strip_prefix(run_on_iso("kargs show --default").trim()).unwrap();
    assert!(added_arguments.contains(&format!(" ip={address}:")), "{arguments}");

    // Nothing outside the embed areas has changed.
    run_on_iso("reset");
    assert!(read_iso(sandbox, node) == fs::read(sandbox.get_path("base.iso")).unwrap());
}

#[test]
#[ignore = "needs coreos-installer and ignition-validate"]
fn coreos_installer_reads_isos_from_the_generated_base() {
    assert_read_back(&build_cluster(BONDED_NODE), "app1", "192.0.2.21");
    assert_read_back(&build_cluster(SINGLE_NODE), "cp1", "192.0.2.11");
}

#[test]
#[ignore = "needs ../shared, coreos-installer, ignition-validate and xz"]
fn needs_shared_coreos_installer_reads_isos_of_each_layout() {
    let entries = fs::read_dir(get_project_path("../shared/iso-fixtures")).unwrap();
    let paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let is_s390x = path.to_string_lossy().contains("s390x");
        let sandbox = build_cluster(&format!(
            "{BONDED_NODE}architecture: {}",
            if is_s390x { "s390x" } else { "amd64" }
        ));
        fs::copy(&path, sandbox.get_path("base.iso.xz")).unwrap();
        run_program(&sandbox, "xz --decompress --force base.iso.xz");
        for (node, address) in
            [("bootstrap", "192.0.2.10"), ("cp1", "192.0.2.11"), ("app1", "192.0.2.21")]
        {
            assert_read_back(&sandbox, node, address);
        }
    }
}

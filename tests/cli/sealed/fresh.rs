//! `--fresh` states its consequences and archives what it retires.

use std::process::Command;

use super::*;
use crate::sandbox::BINARY;

const FRESH: &str = "build --dir out --fresh";

/// The archived files, by their original paths.
fn read_archive(sandbox: &Sandbox) -> BTreeMap<String, Vec<u8>> {
    let files = sandbox.read_tree("out/previous").into_iter();
    files.map(|(path, bytes)| (path.split_once('/').unwrap().1.to_owned(), bytes)).collect()
}

#[test]
fn fresh_lists_installed_nodes_and_continues_in_a_script() {
    let sandbox = seal_example("bare-metal", "{}");
    mark_installed(&sandbox, &["cp2", "app1"]);
    let result = sandbox.run_command("build --dir out --fresh --strict").assert_success();
    let listed = ["cp1", "cp2", "app1", "app2"].map(|name| result.stderr.contains(name));
    assert_eq!(listed, [false, true, true, false]);
}

#[test]
fn fresh_lists_terraform_resources_and_archives_every_retired_file() {
    let sandbox = seal_example("aws", "{}");
    let mut retired = read_visible_files(&sandbox);
    retired.remove(".gitignore");
    write_terraform_state(&sandbox, "out/infra/terraform.tfstate", "aws_instance");
    let state = sandbox.read_file("out/infra/terraform.tfstate");
    sandbox
        .run_command(FRESH)
        .assert_success()
        .assert_output_contains(r#"aws_instance.node["master-0"]"#);

    let mut archive = read_archive(&sandbox);
    archive.retain(|path, _| !path.starts_with(".oc-upi/"));
    assert_eq!(Vec::from_iter(archive.keys()), Vec::from_iter(retired.keys()));
    assert!(archive == retired);
    assert_eq!(sandbox.read_file("out/infra/terraform.tfstate"), state);
    assert_ne!(sandbox.read_file("out/auth/kubeconfig").as_bytes(), retired["auth/kubeconfig"]);
    sandbox.run_command("plan --dir out --detailed-exitcode").assert_success();
}

#[test]
fn fresh_archives_the_state_of_an_install_made_by_hand() {
    let sandbox = crate::steps::create_plain_directory();
    sandbox.add_installer("4.20.0");
    for target in ["manifests", "ignition-configs"] {
        sandbox.run_installer(target, "out").assert_success();
    }
    let retired = sandbox.read_tree("out");
    sandbox.run_command(BUILD).assert_failure().assert_output_contains("--fresh");
    sandbox.run_command(FRESH).assert_success();
    assert!(read_archive(&sandbox) == retired);
}

#[test]
#[ignore = "needs `script` from util-linux for a terminal"]
fn fresh_asks_on_a_terminal_unless_yes_is_passed() {
    let sandbox = seal_example("bare-metal", "{}");
    for (response, options, is_replaced) in
        [("n", "", false), ("", "", false), ("y", "", true), ("n", "--yes", true)]
    {
        let metadata = sandbox.read_file("out/metadata.json");
        let script = format!(
            "echo {response} | script -qec '{BINARY} {FRESH} {options} --installer bin/openshift-install' /dev/null"
        );
        let mut command = Command::new("sh");
        command
            .args(["-c", &script])
            .current_dir(sandbox.get_path(""))
            .env("HOME", sandbox.get_path("home"));
        assert_eq!(CommandResult::from_command(&mut command).code, Some(i32::from(!is_replaced)));
        assert_eq!(
            metadata != sandbox.read_file("out/metadata.json"),
            is_replaced,
            "{response:?} {options}"
        );
    }
}

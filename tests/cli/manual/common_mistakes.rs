//! Common mistakes of new users: each error names the offending value or the next command.

use std::net::TcpListener;

use crate::sandbox::{CommandResult, Sandbox};

fn build_sealed_directory() -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file("release: 4.20.0");
    sandbox.add_installer("4.20.0");
    let result = sandbox.run_command("build --dir lab").assert_success();
    result.assert_output_contains("oc-upi deploy --dir lab");
    sandbox
}

#[test]
fn download_options_require_fetch_but_environment_variables_do_not() {
    let sandbox = Sandbox::from_example("bare-metal");
    for option in ["--refresh", "--from bundle", "--allow-unsigned", "--retries 1"] {
        let result = sandbox.run_command(&format!("build --dir lab {option}"));
        assert_eq!(result.code, Some(2), "{option}");
        assert!(result.stderr.contains("--fetch"), "{}", result.stderr);
    }
    assert!(!sandbox.exists("lab"));
    let mut command = sandbox.build_command("build --dir lab");
    command.env("OC_UPI_DOWNLOAD_SITE", "http://127.0.0.1:1");
    CommandResult::from_command(&mut command).assert_success();
}

#[test]
fn suggested_fetch_command_matches_cluster_release_and_architecture() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file("{release: 4.20.0, architecture: arm64}");
    sandbox.write_file("arm.yaml", sandbox.read_file("cluster.yaml"));
    let result = sandbox.run_command("build -f arm.yaml --dir lab").assert_success();
    result.assert_output_contains("oc-upi build -f arm.yaml --dir lab --fetch");
    let result = sandbox.run_command("ignition --dir lab").assert_success();
    result.assert_output_contains(
        "oc-upi fetch --release 4.20.0 --architecture arm64 --boot-images none",
    );
}

#[test]
fn invalid_paths_fail_and_are_named() {
    let sandbox = build_sealed_directory();
    for command in ["serve", "output", "manifests", "scheduler", "ignition"] {
        let result = sandbox.run_command(&format!("{command} --dir lbb")).assert_failure();
        result.assert_output_contains("lbb");
        assert!(!sandbox.exists("lbb"), "{command}");
    }
    for (arguments, expected_value) in [
        ("serve --dir lab/boot", "lab/boot"),
        ("output --dir cluster.yaml", "cluster.yaml"),
        ("build -f lab --dir lab", "-f"),
    ] {
        sandbox.run_command(arguments).assert_failure().assert_output_contains(expected_value);
    }
}

#[test]
fn check_accepts_dir_and_file_options() {
    let sandbox = build_sealed_directory();
    sandbox.run_command("check --dir lab").assert_success().assert_output_contains("bootstrap.ign");
    let result = sandbox.run_command("check -f other.yaml").assert_failure();
    result
        .assert_reports_rule("unreadable-input")
        .assert_output_contains("other.yaml")
        .assert_output_contains("oc-upi init");
    sandbox.run_command("help check").assert_success().assert_output_contains("--strict");
}

#[test]
fn serve_reports_unusable_listen_address() {
    let sandbox = build_sealed_directory();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let result = sandbox.run_command(&format!("serve --dir lab --listen {address}"));
    result
        .assert_failure()
        .assert_output_contains(&address)
        .assert_output_contains("`oc-upi serve`");
    sandbox.run_command("serve --dir lab --listen 8080").assert_output_contains("0.0.0.0:8080");
}

#[test]
fn init_lists_only_missing_prerequisites() {
    let sandbox = Sandbox::new();
    let result = sandbox.run_command("init").assert_success();
    result.assert_output_contains("pull secret").assert_output_contains("ssh-keygen");
    sandbox.write_file("pull-secret.json", "{}");
    let result = sandbox.run_command("init -f second.yaml --ssh-key key.pub").assert_success();
    result.assert_output_lacks("pull secret").assert_output_lacks("ssh-keygen");
}

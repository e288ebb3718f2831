//! The step commands, alone and in a script, on directories of oc-upi and of the installer.

use std::process::Command;

use crate::build::{BUILD, SCHEDULER, remove_nodes, seal_bare_metal_example};
use crate::sandbox::{CommandResult, Sandbox};
use crate::support::encoding::encode_data_url;

/// A directory with only an install-config.yaml, as a user's own script would make it.
pub(crate) fn create_plain_directory() -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.run_command("install-config --dir first").assert_success();
    sandbox.write_file(
        "out/install-config.yaml",
        format!("# my comment\n{}", sandbox.read_file("first/install-config.yaml")),
    );
    sandbox
}

#[test]
fn steps_produce_the_same_directory_as_build() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    // Twice, as a script that is run again would.
    for step in ["install-config", "manifests", "scheduler", "ignition"].repeat(2) {
        sandbox.run_command(&format!("{step} --dir out")).assert_success();
    }
    sandbox.run_command("plan --dir out --detailed-exitcode").assert_success();
    assert!(!sandbox.exists("out/previous"));
}

#[test]
fn step_out_of_order_names_its_predecessor() {
    let sandbox = Sandbox::from_example("bare-metal");
    for (step, first) in [
        ("manifests", "install-config"),
        ("proxy --http http://proxy.test", "install-config"),
        ("scheduler", "manifests"),
        ("ignition", "manifests"),
        ("output", "build"),
    ] {
        sandbox
            .run_command(&format!("{step} --dir out"))
            .assert_failure()
            .assert_output_contains(&format!("oc-upi {first} --dir out"));
    }
    assert!(!sandbox.exists("out"));
    sandbox.run_command("install-config --dir out").assert_success();
    sandbox
        .run_command("ignition --dir out")
        .assert_failure()
        .assert_output_contains("oc-upi manifests --dir out");
    sandbox.run_command("manifests --dir out").assert_success();
    sandbox
        .run_command("output --dir out")
        .assert_failure()
        .assert_output_contains("oc-upi ignition --dir out");
}

#[test]
fn plain_install_config_is_rendered_unchanged_and_retained() {
    let sandbox = create_plain_directory();
    let original = sandbox.read_file("out/install-config.yaml");
    sandbox.run_command("manifests --dir out").assert_failure().assert_output_contains("--release");
    sandbox.run_command("manifests --dir out --release 4.20.0").assert_success();
    assert_eq!(sandbox.read_file("out/rendered/install-config.yaml"), original);
    assert!(!sandbox.exists("out/install-config.yaml"));

    let path = SCHEDULER.replace("rendered/", "");
    let before = sandbox.read_file(&path);
    sandbox.run_command("scheduler --dir out").assert_success();
    assert_eq!(sandbox.read_file(&path), before.replace("Schedulable: true", "Schedulable: false"));
    assert_ne!(sandbox.read_file(&path), before);

    sandbox.write_file("out/install-config.yaml", &original);
    sandbox
        .run_command("ignition --dir out")
        .assert_failure()
        .assert_output_contains("out/install-config.yaml");
}

#[test]
fn scheduler_and_ignition_accept_installer_output() {
    let sandbox = create_plain_directory();
    sandbox.add_installer("4.20.3");
    sandbox.run_installer("manifests", "out").assert_success();
    sandbox.run_command("scheduler --dir out").assert_success();
    sandbox.run_command("ignition --dir out").assert_success();
    let rendered = sandbox.read_tree("out/rendered/openshift");
    assert_eq!(
        ["99_first-master.yaml", "99_masters.yaml", "99_workers.yaml"]
            .map(|name| rendered.contains_key(name)),
        [false, false, true]
    );
    assert_eq!(sandbox.parse_file(SCHEDULER)["spec"]["mastersSchedulable"], false);
    assert_eq!(
        sandbox.run_command("output --dir out").assert_success().parse_json()["release"],
        "4.20.3"
    );
}

#[test]
fn cluster_file_edits_apply_to_installer_output() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    sandbox.run_command("install-config --dir out").assert_success();
    sandbox.run_installer("manifests", "out").assert_success();
    sandbox.run_command("ignition --dir out").assert_success();
    assert_eq!(sandbox.parse_file(SCHEDULER)["spec"]["mastersSchedulable"], false);
    assert!(sandbox.read_tree("out/rendered").keys().any(|path| path.contains("chrony")));
    sandbox.run_command("plan --dir out --detailed-exitcode").assert_success();
}

#[test]
fn scheduler_rejects_workerless_and_sealed_clusters() {
    let compact = Sandbox::from_example("bare-metal");
    remove_nodes(&compact, &["app1", "app2"]);
    compact.run_command(BUILD).assert_success();
    compact
        .run_command("scheduler --dir out")
        .assert_failure()
        .assert_output_contains("--masters-schedulable true");

    let sandbox = seal_bare_metal_example();
    sandbox.run_command("scheduler --dir out").assert_success();
    sandbox
        .run_command("scheduler --dir out --masters-schedulable true")
        .assert_failure()
        .assert_output_contains("--fresh");
}

#[test]
fn usage_errors_exit_with_2() {
    for arguments in ["build", "frobnicate", "manifests --dir out --release three", "proxy"] {
        assert_eq!(Sandbox::new().run_command(arguments).code, Some(2), "{arguments}");
    }
}

#[test]
fn manifests_preserves_installer_output() {
    let sandbox = create_plain_directory();
    sandbox.add_installer("4.20.3");
    sandbox.run_installer("manifests", "out").assert_success();
    sandbox.run_command("scheduler --dir out").assert_success();
    sandbox.run_command("manifests --dir out").assert_success();
    assert_eq!(sandbox.parse_file(SCHEDULER)["spec"]["mastersSchedulable"], false);
}

#[test]
fn each_step_verifies_and_pins_a_new_bootstrap_ign() {
    for step in ["install-config", "manifests", "scheduler"] {
        let sandbox = Sandbox::from_example("bare-metal");
        sandbox.run_command(BUILD).assert_success();
        sandbox.add_installer("4.20.1");
        sandbox.hide_installer();
        CommandResult::from_command(
            Command::new("cp").arg("-a").args(["out", "wrong"].map(|dir| sandbox.get_path(dir))),
        )
        .assert_success();
        sandbox.run_installer("ignition-configs", "wrong").assert_success();
        sandbox
            .run_command(&format!("{step} --dir wrong"))
            .assert_failure()
            .assert_reports_rule("wrong-release");
        sandbox.write_file("hidden/stub.version", "4.20.0");
        sandbox.run_installer("ignition-configs", "out").assert_success();
        sandbox.run_command(&format!("{step} --dir out")).assert_success();
        assert!(sandbox.read_file("out/boot/nodes/bootstrap.ign").contains("sha512-"), "{step}");
    }
}

#[test]
fn scheduler_reads_the_setting_from_bootstrap_ign() {
    let sandbox = create_plain_directory();
    sandbox.add_installer("4.20.3");
    for target in ["manifests", "ignition-configs"] {
        sandbox.run_installer(target, "out").assert_success();
    }
    sandbox.run_command("scheduler --dir out").assert_failure();
    sandbox.run_command("scheduler --dir out --masters-schedulable true").assert_success();
}

#[test]
fn edited_install_config_is_recovered_from_installer_state() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    sandbox.run_command("install-config --dir out").assert_success();
    sandbox.append_text("out/install-config.yaml", "proxy: {httpProxy: 'http://by-hand.test'}\n");
    sandbox.run_installer("manifests", "out").assert_success();
    sandbox.run_command("ignition --dir out").assert_success();
    assert!(sandbox.read_file("out/rendered/install-config.yaml").contains("by-hand.test"));
    sandbox.run_command(BUILD).assert_failure().assert_output_contains("proxy.httpProxy");
}

#[test]
fn ignition_rejects_a_cluster_file_that_changed_after_rendering() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.run_command(BUILD).assert_success();
    sandbox.add_installer("4.20.0");
    for (path, old, new) in [
        (
            "cluster.yaml",
            "platform:",
            "proxy: {http: 'http://proxy.test'}
platform:",
        ),
        ("cluster.yaml", "192.0.2.22", "192.0.2.29"),
        ("cluster.yaml", "/dev/vda", "/dev/vdb"),
        ("cluster.yaml", "platform:", "platform: ["),
        ("fake-pull-secret.json", "quay.io", "registry.test"),
    ] {
        let original = sandbox.read_file(path);
        sandbox.replace_text(path, old, new);
        sandbox
            .run_command("ignition --dir out")
            .assert_failure()
            .assert_output_contains("cluster.yaml");
        sandbox.write_file(path, original);
    }
    sandbox.append_text(
        "cluster.yaml",
        "# A comment and a default.
architecture: amd64
",
    );
    sandbox.run_command("ignition --dir out").assert_success();
    assert!(sandbox.exists("out/bootstrap.ign"));
}

#[test]
fn ignition_accepts_settings_that_step_commands_made() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    for step in [
        "install-config",
        "proxy --http http://proxy.test",
        "manifests",
        "scheduler --masters-schedulable true",
        "ignition",
    ] {
        sandbox.run_command(&format!("{step} --dir out")).assert_success();
    }
    assert!(sandbox.read_file("out/rendered/install-config.yaml").contains("proxy.test"));
}

#[test]
fn ignition_lints_manifests_that_the_user_sealed() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.run_command(BUILD).assert_success();
    let valid = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}}";
    sandbox.write_file("out/openshift/a.yaml", valid);
    sandbox.add_installer("4.20.0");
    sandbox.run_installer("ignition-configs", "out").assert_success();
    // Unlike the real installer, the stub would not embed an invalid manifest.
    let invalid = valid.replace("default", "undefined");
    sandbox.replace_text("out/bootstrap.ign", &encode_data_url(valid), &encode_data_url(invalid));
    sandbox
        .run_command("ignition --dir out")
        .assert_failure()
        .assert_reports_rule("missing-namespace");
}

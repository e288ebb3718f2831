//! Selecting, running and verifying the release's installer.

use std::process::Command;

use serde_json::json;

use crate::sandbox::{BINARY, CommandResult, Sandbox};
use crate::stub_installer::get_real_installer;

const BUILD: &str = "build --dir out";

fn create_sandbox_with_installer(release: &str) -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file(&format!("release: {release}"));
    sandbox.add_installer(release);
    sandbox
}

fn list_machine_files(sandbox: &Sandbox) -> Vec<String> {
    let mut files = sandbox.read_tree("out/rendered/openshift");
    files.retain(|_, bytes| String::from_utf8_lossy(bytes).contains("machine.openshift.io/"));
    files.into_keys().collect()
}

#[track_caller]
fn assert_build_changes_nothing(sandbox: &Sandbox) {
    let tree = sandbox.read_tree("out");
    sandbox.run_command(BUILD).assert_success();
    assert!(sandbox.read_tree("out") == tree);
}

fn get_output_value(sandbox: &Sandbox, key: &str) -> String {
    sandbox.run_command("output --dir out").parse_json()[key].as_str().unwrap().to_owned()
}

#[test]
fn releases_without_a_builtin_renderer_use_their_installer() {
    for release in ["4.17.3", "5.1.0", "4.19.0-okd-scos.2"] {
        let sandbox = create_sandbox_with_installer(release);
        sandbox
            .run_command("build --dir out --renderer builtin")
            .assert_failure()
            .assert_reports_rule("builtin-unsupported");
        sandbox.run_command(BUILD).assert_success();
        assert_eq!(get_output_value(&sandbox, "release"), release);
        assert_eq!(list_machine_files(&sandbox), [""; 0]);
        let scheduler =
            sandbox.parse_file("out/rendered/manifests/cluster-scheduler-02-config.yml");
        assert_eq!(scheduler["spec"]["mastersSchedulable"], false);
        let hash = get_output_value(&sandbox, "bootstrap_ignition_hash");
        assert!(sandbox.read_file("out/boot/nodes/bootstrap.ign").contains(&hash));
    }
}

#[test]
fn cluster_api_machine_sets_are_removed() {
    let sandbox = create_sandbox_with_installer("5.0.0");
    let machine_set =
        "{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet, metadata: {name: w}}";
    let hook = format!(r#"[ "$2" != manifests ] || echo '{machine_set}' >openshift/99_capi.yaml"#);
    sandbox.set_installer_hook("after", &hook);
    sandbox.run_command(BUILD).assert_success();
    assert!(!sandbox.exists("out/rendered/openshift/99_capi.yaml"));
}

#[test]
fn worker_machine_sets_can_be_retained() {
    let sandbox = Sandbox::from_example("aws");
    sandbox.patch_cluster_file("{keepMachineSets: true, workers: 3, aws: {zones: [us-east-2a]}}");
    sandbox.run_command(BUILD).assert_failure().assert_output_contains("keepMachineSets");
    sandbox.add_installer("4.20.0");
    sandbox.run_command(BUILD).assert_success();
    assert_eq!(list_machine_files(&sandbox), ["99_workers.yaml"]);
    assert_eq!(sandbox.parse_file("out/rendered/install-config.yaml")["compute"][0]["replicas"], 3);
}

#[test]
fn installer_of_another_version_is_never_used() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.1");
    sandbox
        .run_command("build --dir out --installer bin/openshift-install")
        .assert_failure()
        .assert_output_contains("4.20.1");
    sandbox.run_command("build --dir out --renderer installer").assert_failure();
    sandbox.run_command(BUILD).assert_success();
    assert!(!sandbox.exists("out/bootstrap.ign"));
    sandbox.run_installer("ignition-configs", "out").assert_success();
    sandbox.run_command(BUILD).assert_failure().assert_reports_rule("wrong-release");
}

#[test]
fn channel_accepts_any_of_its_versions_and_records_the_first() {
    for channel in ["stable-4.20", "eus-4.20"] {
        let sandbox = create_sandbox_with_installer("4.20.7");
        sandbox.patch_cluster_file(&format!("release: {channel}"));
        sandbox.run_command(BUILD).assert_success();
        sandbox.add_installer("4.20.8");
        assert_build_changes_nothing(&sandbox);
        assert_eq!(get_output_value(&sandbox, "release"), "4.20.7");
    }
}

#[test]
fn boot_images_follow_the_os_image_stream() {
    for (release, stream, expected_name) in [
        ("5.0.0", "rhel-9", "selected-live-kernel"),
        ("4.23.0", "rhel-10", "selected-live-kernel"),
        ("5.0.0", "rhel-10", "rhcos-live-kernel"),
    ] {
        let sandbox = create_sandbox_with_installer(release);
        let metadata = sandbox.read_file("bin/stub.stream").replace("rhcos-", "selected-");
        sandbox.write_file(&format!("bin/stub.stream-{stream}"), metadata);
        sandbox.patch_cluster_file(&format!("osImageStream: {stream}"));
        sandbox.run_command(BUILD).assert_success();
        let stored_metadata = sandbox.read_file("out/.oc-upi/stream.json");
        assert!(stored_metadata.contains(expected_name), "{release} with {stream}");
    }
}

#[test]
fn manually_created_bootstrap_ign_is_adopted_and_pinned() {
    let sandbox = create_sandbox_with_installer("4.20.0");
    sandbox.hide_installer();
    sandbox.run_command(BUILD).assert_success();
    assert!(!sandbox.read_file("out/boot/nodes/bootstrap.ign").contains("sha512-"));
    sandbox.run_installer("ignition-configs", "out").assert_success();
    sandbox.run_command("output --dir out").assert_failure();
    sandbox.run_command("ignition --dir out").assert_success();
    assert!(sandbox.read_file("out/boot/nodes/bootstrap.ign").contains("sha512-"));
    assert!(!sandbox.exists("out/previous"));
    assert_build_changes_nothing(&sandbox);
}

#[test]
fn incorrect_installer_output_fails_the_build_and_nothing_is_written() {
    for (stage, script, expected_value) in [
        ("before", "rm -f openshift/*chrony*", "[manifest-not-in-bootstrap]"),
        ("before", "sed -i s/false/true/ manifests/*scheduler*", "[manifest-not-in-bootstrap]"),
        ("before", "echo 'level=warning msg=Discarding the Manifests' >&2", "Discarding"),
        ("before", "OPENSHIFT_INSTALL_RELEASE_IMAGE_OVERRIDE=other@sha256:0", "[wrong-release]"),
        ("after", "echo '{}' >master.ign", "[mixed-runs]"),
        ("after", "echo '{}' >auth/kubeconfig", "[mixed-runs]"),
        ("before", "echo 'level=error msg=planted-failure' >&2; exit 3", "planted-failure"),
    ] {
        let sandbox = create_sandbox_with_installer("4.20.0");
        let hook = format!(r#"if [ "$2" = ignition-configs ]; then {script}; fi"#);
        sandbox.set_installer_hook(stage, &hook);
        sandbox
            .run_command("build --dir out --renderer builtin")
            .assert_failure()
            .assert_output_contains(expected_value);
        assert!(!sandbox.exists("out/bootstrap.ign") && !sandbox.exists("out/master.ign"));
    }
}

#[test]
fn single_node_bootstraps_in_place() {
    let sandbox = create_sandbox_with_installer("4.20.0");
    let master = sandbox.parse_file("cluster.yaml")["nodes"][1].take();
    sandbox.patch_cluster_file(&json!({"nodes": [master]}).to_string());
    sandbox.run_command(BUILD).assert_success();
    let config = sandbox.parse_file("out/rendered/install-config.yaml");
    assert_eq!(config["bootstrapInPlace"]["installationDisk"], "/dev/vda");
    assert!(sandbox.exists("out/bootstrap-in-place-for-live-iso.ign"));
    assert!(!sandbox.exists("out/bootstrap.ign"));
    assert_build_changes_nothing(&sandbox);
}

#[test]
fn fips_is_rejected_before_4_3() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file("{release: 4.2.0, fips: true}");
    sandbox.run_command("check").assert_failure().assert_output_contains("fips");
}

#[test]
fn fips_cluster_uses_only_the_fips_installer() {
    let sandbox = create_sandbox_with_installer("4.20.0");
    sandbox.patch_cluster_file("{fips: true, sshKey: null}");
    sandbox.run_command(BUILD).assert_failure().assert_output_contains("openshift-install-fips");
    let [old_path, new_path] =
        ["bin/openshift-install", "bin/openshift-install-fips"].map(|path| sandbox.get_path(path));
    std::fs::rename(old_path, new_path).unwrap();
    sandbox.set_installer_hook("before", "sed -i /^fips/d install-config.yaml || true");
    sandbox.run_command(BUILD).assert_success();
    assert!(sandbox.exists("out/bootstrap.ign"));
}

#[test]
fn host_cloud_credentials_are_not_embedded() {
    let sandbox = Sandbox::from_example("aws");
    sandbox.add_installer("4.20.0");
    sandbox.run_command("install-config --dir first").assert_success();
    sandbox.write_file("out/install-config.yaml", sandbox.read_file("first/install-config.yaml"));
    sandbox
        .set_installer_hook("after", "echo 'kind: Secret' >openshift/99_cloud-creds-secret.yaml");
    sandbox.run_command("manifests --dir out").assert_success();
    assert!(!sandbox.exists("out/openshift/99_cloud-creds-secret.yaml"));
}

#[test]
#[ignore = "needs root, and a real openshift-install in $OC_UPI_TEST_INSTALLER"]
fn real_installer_renders_and_seals() {
    let installer = get_real_installer();
    for example in ["bare-metal", "single-node", "dual-stack", "vsphere"] {
        let sandbox = Sandbox::from_example(example);
        sandbox.patch_cluster_file(&format!("release: {}", installer.version));
        let mut command = Command::new("unshare");
        command.args(["-n", BINARY, "build", "--dir", "out", "--installer", &installer.path]);
        CommandResult::from_command(command.current_dir(sandbox.get_path(""))).assert_success();
        assert!(sandbox.exists("out/auth/kubeconfig"));
        assert_eq!(list_machine_files(&sandbox), [""; 0]);
        sandbox.run_command("check out --strict").assert_success();
    }
}

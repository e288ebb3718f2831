//! Sealing built-in manifests with an installer that renders them differently.

use serde_json::Value;

use crate::sandbox::{CommandResult, Sandbox};
use crate::support::{encoding, yaml};

const CLUSTER_VERSION: &str = "manifests/cvo-overrides.yaml";
const NEW_MANIFEST: &str = "manifests/new-in-patch-release.yaml";
const DROPPED_MANIFEST: &str = "manifests/kube-cloud-config.yaml";

/// Changes the channel, drops one manifest, and adds one that has the stub's own infra ID.
const PATCH_RELEASE_HOOK: &str = r#"
if [ "$2" = manifests ]; then
    sed -i 's/channel: .*/channel: eus-4.20/' manifests/cvo-overrides.yaml
    rm manifests/kube-cloud-config.yaml
    id=$(sed -n 's/.*infrastructureName: //p' manifests/cluster-infrastructure-02-config.yml)
    echo "{apiVersion: v1, kind: ConfigMap, metadata: {name: new, namespace: kube-system}, data: {id: $id}}" \
        >manifests/new-in-patch-release.yaml
fi"#;

/// Builds `example` without an installer, and then adds a stub that runs `hook` after each command.
fn build_unsealed(example: &str, hook: &str) -> Sandbox {
    let sandbox = Sandbox::from_example(example);
    sandbox.patch_cluster_file("release: 4.20.0");
    sandbox.run_command("build --dir out").assert_success();
    sandbox.add_installer("4.20.0");
    sandbox.set_installer_hook("after", hook);
    sandbox
}

fn seal_directory(sandbox: &Sandbox) -> CommandResult {
    let result = sandbox.run_command("ignition --dir out").assert_success();
    assert!(sandbox.exists("out/bootstrap.ign"));
    result
}

/// The manifest at `path` inside bootstrap.ign.
fn find_sealed_manifest(sandbox: &Sandbox, path: &str) -> Option<Value> {
    let config: Value = serde_json::from_str(&sandbox.read_file("out/bootstrap.ign")).unwrap();
    let mut files = config["storage"]["files"].as_array().unwrap().iter();
    let file = files.find(|file| file["path"] == format!("/opt/openshift/{path}"))?;
    let bytes = encoding::decode_data_url(file["contents"]["source"].as_str().unwrap());
    Some(yaml::parse(&String::from_utf8(bytes).unwrap()))
}

fn get_sealed_channel(sandbox: &Sandbox) -> Value {
    find_sealed_manifest(sandbox, CLUSTER_VERSION).unwrap()["spec"]["channel"].take()
}

#[test]
fn installer_content_is_used_with_identity_edits_and_add_ons_retained() {
    let sandbox = build_unsealed("bare-metal", PATCH_RELEASE_HOOK);
    let metadata = sandbox.parse_file("out/metadata.json");
    let pointer = sandbox.read_file("out/master.ign");
    let upstream = "  upstream: https://updates.test\n  channel:";
    sandbox.replace_text(&format!("out/{CLUSTER_VERSION}"), "  channel:", upstream);

    let mut result = seal_directory(&sandbox);
    for path in [CLUSTER_VERSION, NEW_MANIFEST, DROPPED_MANIFEST] {
        result = result.assert_output_contains(path);
    }
    let spec = &find_sealed_manifest(&sandbox, CLUSTER_VERSION).unwrap()["spec"];
    assert_eq!(spec["channel"], "eus-4.20");
    assert_eq!(spec["upstream"], "https://updates.test");
    assert_eq!(spec["clusterID"], metadata["clusterID"]);
    let new_manifest = find_sealed_manifest(&sandbox, NEW_MANIFEST).unwrap();
    assert_eq!(new_manifest["data"]["id"], metadata["infraID"]);
    assert_eq!(find_sealed_manifest(&sandbox, DROPPED_MANIFEST), None);

    let scheduler = find_sealed_manifest(&sandbox, "manifests/cluster-scheduler-02-config.yml");
    assert_eq!(scheduler.unwrap()["spec"]["mastersSchedulable"], false);
    assert!(sandbox.read_file("out/bootstrap.ign").contains("chrony"));
    assert_eq!(find_sealed_manifest(&sandbox, "openshift/99_first-master.yaml"), None);
    assert_eq!(sandbox.read_file("out/master.ign"), pointer);
    sandbox.run_command("check out --strict").assert_success();
}

#[test]
fn user_edit_takes_precedence_over_the_installer() {
    let sandbox = build_unsealed("bare-metal", PATCH_RELEASE_HOOK);
    sandbox.replace_text(&format!("out/{CLUSTER_VERSION}"), "stable-4.20", "fast-4.20");
    seal_directory(&sandbox).assert_output_contains(CLUSTER_VERSION);
    assert_eq!(get_sealed_channel(&sandbox), "fast-4.20");
}

#[test]
fn equal_renderings_are_not_reported() {
    let sandbox = build_unsealed("bare-metal", "");
    let manifests = sandbox.read_tree("out/manifests");
    seal_directory(&sandbox).assert_output_lacks("note:");
    assert!(sandbox.read_tree("out/rendered/manifests") == manifests);
}

#[test]
fn installer_version_replaces_the_minor_version_without_a_note() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file("release: stable-4.20");
    sandbox.add_installer("4.20.7");
    let result = sandbox.run_command("build --dir out --renderer builtin").assert_success();
    let path = "openshift/openshift-install-manifests.yaml";
    result.assert_output_lacks(path);
    assert_eq!(find_sealed_manifest(&sandbox, path).unwrap()["data"]["version"], "v4.20.7");
}

#[test]
fn built_in_manifests_are_sealed_if_the_installer_fails_to_render() {
    let hook = r#"[ "$2" != manifests ] || { echo planted-failure >&2; exit 1; }"#;
    let sandbox = build_unsealed("bare-metal", hook);
    seal_directory(&sandbox).assert_output_contains("planted-failure");
    assert_eq!(get_sealed_channel(&sandbox), "stable-4.20");
}

/// The sandbox's `PATH` has no `unshare`.
#[test]
fn installer_does_not_render_where_it_could_contact_the_platform() {
    for example in ["aws", "gcp", "vsphere"] {
        let sandbox = build_unsealed(example, r#"echo "$2" >>"${0%/*}/targets""#);
        seal_directory(&sandbox);
        assert_eq!(sandbox.read_file("bin/targets"), "ignition-configs\n", "{example}");
    }
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn vsphere_is_compared_in_a_network_namespace() {
    let record_namespace = r#"readlink /proc/self/ns/net >"${0%/*}/namespace-$2""#;
    let sandbox = build_unsealed("vsphere", &format!("{PATCH_RELEASE_HOOK}\n{record_namespace}"));
    std::os::unix::fs::symlink("/usr/bin/unshare", sandbox.get_path("bin/unshare")).unwrap();
    seal_directory(&sandbox);
    assert_eq!(get_sealed_channel(&sandbox), "eus-4.20");
    assert_ne!(
        sandbox.read_file("bin/namespace-manifests"),
        sandbox.read_file("bin/namespace-ignition-configs")
    );
}

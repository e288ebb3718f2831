use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{CONFIG_PATH, list_files, load_fixture, render_fixture, run_manifests};
use crate::sandbox::Sandbox;

fn parse_manifest(sandbox: &Sandbox, name: &str) -> Value {
    sandbox.parse_file(&format!("dir/manifests/{name}"))
}

fn decode_secret_value(sandbox: &Sandbox, path: &str, key: &str) -> String {
    let encoded = &sandbox.parse_file(&format!("dir/{path}"))["data"][key];
    String::from_utf8(BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap()
}

#[test]
fn scheduler_command_changes_one_line_of_a_4_2_directory() {
    let sandbox = render_fixture("first-release", "4.2.0");
    assert!(sandbox.exists("dir/manifests/etcd-signer-secret.yaml"));
    let path = "dir/manifests/cluster-scheduler-02-config.yml";
    let before = sandbox.read_file(path);
    assert!(before.contains("mastersSchedulable: true"));
    sandbox.run_command("scheduler --dir dir").assert_success();
    assert_eq!(sandbox.read_file(path), before.replace("Schedulable: true", "Schedulable: false"));
}

#[test]
fn kubeadmin_password_matches_its_hash() {
    let sandbox = render_fixture("vsphere-flat", "4.20.0");
    let path = "openshift/99_kubeadmin-password-secret.yaml";
    let hash = decode_secret_value(&sandbox, path, "kubeadmin");
    assert!(hash.starts_with("$2a$10$"));
    assert!(bcrypt::verify(sandbox.read_file("dir/auth/kubeadmin-password"), &hash).unwrap());
}

#[test]
fn cluster_config_map_has_no_pull_secret_or_vcenter_password() {
    for (fixture, password) in [("vsphere-flat", "pass"), ("vsphere-zones", "fake-")] {
        let text = render_fixture(fixture, "4.22.0").read_file("dir/manifests/cluster-config.yaml");
        assert!(text.contains("failureDomains"));
        assert!(!text.contains(password) && !text.contains("ZmFrZTpmYWtl"), "{text}");
    }
}

#[test]
fn channel_as_release_renders_its_minor_version() {
    let sandbox = render_fixture("none-single-node", "eus-4.16");
    assert_eq!(parse_manifest(&sandbox, "cvo-overrides.yaml")["spec"]["channel"], "eus-4.16");
}

#[test]
fn optional_fields_reach_their_objects() {
    let sandbox = render_fixture("none-tuned", "stable-4.22");
    let network = &parse_manifest(&sandbox, "cluster-network-03-config.yml")["spec"];
    assert_eq!(network["clusterNetwork"][1]["cidr"], "fd01::/48");
    assert_eq!(parse_manifest(&sandbox, "cluster-proxy-01-config.yaml")["status"]["noProxy"], "*");
    let mut paths = list_files(&sandbox, "openshift");
    paths.retain(|path| path.contains("hyperthreading"));
    assert_eq!(
        paths,
        ["openshift/99_openshift-machineconfig_99-worker-disable-hyperthreading.yaml"]
    );
}

#[test]
fn specified_os_image_stream_reaches_its_manifest_and_the_installer_state() {
    for (release, stream) in [("5.0.0", "rhel-9"), ("4.23.0", "rhel-10")] {
        let sandbox = load_fixture("none-single-node");
        sandbox.append_text(CONFIG_PATH, &format!("osImageStream: {stream}\n"));
        run_manifests(&sandbox, release, "").assert_success();
        let manifest = sandbox.parse_file("dir/openshift/99_osimagestream.yaml");
        assert_eq!(manifest["spec"]["defaultStream"], stream);
        let state = sandbox.parse_file("dir/.openshift_install_state.json");
        assert_eq!(state["*installconfig.InstallConfig"]["config"]["osImageStream"], stream);
    }
}

#[test]
fn fencing_secret_of_a_mac_address_is_named_by_its_hash() {
    let sandbox = load_fixture("vsphere-flat");
    let mut config = sandbox.parse_file(CONFIG_PATH);
    let credentials = [1, 2].map(|index| {
        json!({
            "macAddress": format!("52:54:00:AB:CD:0{index}"),
            "address": format!("redfish+https://bmc{index}.example.org/redfish/v1/Systems/1"),
            "username": "admin",
            "password": "fake-bmc-password",
        })
    });
    config["platform"] = json!({"none": {}});
    config["controlPlane"] =
        json!({"name": "master", "replicas": 2, "fencing": {"credentials": credentials}});
    sandbox.write_file(CONFIG_PATH, config.to_string());
    run_manifests(&sandbox, "5.0.0", "").assert_success();
    let secret =
        sandbox.parse_file("dir/openshift/99_openshift-etcd_fencing-credentials-secrets-1.yaml");
    let expected = format!("fencing-credentials-{}", hex::encode(Sha256::digest("525400abcd02")));
    assert_eq!(secret["metadata"]["name"], expected);
    assert_eq!(
        secret["metadata"]["annotations"]["openshift.io/fencing-credentials"],
        "mac-address"
    );
}

#[test]
fn cloud_credentials_are_embedded_only_when_specified() {
    let secret_path = "openshift/99_cloud-creds-secret.yaml";
    let [with_option, without_option] = ["aws-private"; 2].map(load_fixture);
    for sandbox in [&with_option, &without_option] {
        sandbox.replace_text(CONFIG_PATH, "Mode: Manual", "Mode: Passthrough");
        let profile = "[default]\naws_access_key_id = FAKEID\naws_secret_access_key = fake/key=\n";
        sandbox.write_file("home/.aws/credentials", profile);
    }
    run_manifests(&with_option, "4.22.0", "--cloud-credentials home/.aws/credentials")
        .assert_success();
    assert_eq!(
        decode_secret_value(&with_option, secret_path, "aws_secret_access_key"),
        "fake/key="
    );
    run_manifests(&without_option, "4.22.0", "").assert_success();
    assert!(!without_option.exists(&format!("dir/{secret_path}")));
}

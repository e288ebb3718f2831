//! Which entries of `mirror.auth` are added to the cluster's pull secret.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use crate::sandbox::Sandbox;

/// Each key gets the credentials `KEY_INDEX:planted`.
fn create_cluster(auth_keys: &[&str], mirror: &Value) -> Sandbox {
    let auths: Map<_, _> = auth_keys
        .iter()
        .enumerate()
        .map(|(index, key)| ((*key).to_owned(), json!({"auth": encode_credentials(index)})))
        .collect();
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.write_file("auth.json", json!({"auths": auths}).to_string());
    sandbox.patch_cluster_file(&json!({"mirror": mirror}).to_string());
    sandbox.patch_cluster_file("mirror: {auth: {file: auth.json}}");
    sandbox
}

fn encode_credentials(key_index: usize) -> String {
    BASE64_STANDARD.encode(format!("{key_index}:planted"))
}

/// The pull secret's keys on `.test` hosts, each with its credentials.
fn build_mirror_entries(sandbox: &Sandbox) -> Value {
    sandbox.run_command("build --dir install").assert_success();
    let config = sandbox.parse_file("install/rendered/install-config.yaml");
    let pull_secret: Value = config["pullSecret"].as_str().unwrap().parse().unwrap();
    let entries = pull_secret["auths"].as_object().unwrap().iter();
    entries
        .filter(|(key, _)| key.contains(".test"))
        .map(|(key, entry)| (key, entry["auth"].clone()))
        .collect()
}

#[test]
fn auth_file_without_a_covering_key_is_rejected() {
    for key in
        ["m.test/other", "m.test/team-2", "https://m.test/other/", "m.test:5000", "other.test"]
    {
        let sandbox = create_cluster(&[key], &json!({"registry": "m.test/team"}));
        sandbox
            .run_command("check")
            .assert_failure()
            .assert_output_contains("m.test/team/openshift");
    }
}

#[test]
fn only_the_most_specific_covering_entry_is_added() {
    let keys = ["m.test", "m.test/other/longer/path", "m.test/team", "other.test"];
    let sandbox = create_cluster(&keys, &json!({"registry": "m.test/team"}));
    assert_eq!(build_mirror_entries(&sandbox), json!({"m.test": encode_credentials(2)}));
}

#[test]
fn each_mirror_repository_gets_its_own_credentials() {
    let sources = json!([
        {"source": "quay.io/openshift-release-dev/ocp-release", "mirrors": ["m.test/a/release"]},
        {"source": "quay.io/openshift-release-dev/ocp-v4.0-art-dev", "mirrors": ["m.test/b/art", "n.test/a"]},
    ]);
    let sandbox =
        create_cluster(&["m.test/a", "m.test/b", "n.test/other"], &json!({"sources": sources}));
    let expected = json!({"m.test": encode_credentials(0), "m.test/b/art": encode_credentials(1)});
    assert_eq!(build_mirror_entries(&sandbox), expected);
}

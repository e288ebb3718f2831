//! The built-in renderer against the installer at `$OC_UPI_TEST_INSTALLER`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{list_files, load_fixture, run_manifests};
use crate::sandbox::{CommandResult, Sandbox};
use crate::stub_installer::get_real_installer;
use crate::support::{encoding, yaml};

const CLUSTER_CONFIG: &str = "manifests/cluster-config.yaml";

/// Normalized objects by their path.
type Manifests = BTreeMap<String, Value>;

/// Runs `create ignition-configs` with no network and an empty home directory, and returns the
/// manifests in bootstrap.ign whose path starts with one of `prefixes`.
fn create_ignition(
    sandbox: &Sandbox,
    variables: &[(&str, PathBuf)],
    prefixes: &[&str],
) -> Manifests {
    let mut command = Command::new("unshare");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", sandbox.get_path("home")).envs(variables.iter().cloned());
    command.arg("--net").arg(get_real_installer().path);
    command.args(["create", "ignition-configs", "--dir"]).arg(sandbox.get_path("dir"));
    CommandResult::from_command(&mut command).assert_success().assert_output_lacks("Discarding");

    let config: Value = serde_json::from_str(&sandbox.read_file("dir/bootstrap.ign")).unwrap();
    let mut manifests = Manifests::new();
    for file in config["storage"]["files"].as_array().unwrap() {
        let Some(path) = file["path"].as_str().unwrap().strip_prefix("/opt/openshift/") else {
            continue;
        };
        if prefixes.iter().any(|prefix| path.starts_with(prefix)) {
            let bytes = encoding::decode_data_url(file["contents"]["source"].as_str().unwrap());
            manifests.insert(path.to_owned(), normalize_text(&String::from_utf8(bytes).unwrap()));
        }
    }
    manifests
}

fn read_manifests(sandbox: &Sandbox, directories: &[&str]) -> Manifests {
    let paths = directories.iter().flat_map(|directory| list_files(sandbox, directory));
    paths.map(|path| (path.clone(), normalize_file(sandbox, &path))).collect()
}

fn normalize_file(sandbox: &Sandbox, path: &str) -> Value {
    normalize_text(&sandbox.read_file(&format!("dir/{path}")))
}

/// The documents in `text` without empty values, descriptions and the layout of embedded files.
fn normalize_text(text: &str) -> Value {
    let documents = text.trim_start_matches("---\n").split("\n---\n");
    let mut documents = documents.map(yaml::parse).collect();
    prune_value("", &mut documents);
    documents
}

/// Returns whether `value` is to be retained.
fn prune_value(key: &str, value: &mut Value) -> bool {
    match value {
        Value::Object(entries) => entries.retain(|key, value| prune_value(key, value)),
        Value::Array(items) => items.retain_mut(|item| prune_value(key, item)),
        Value::String(text) if key == "install-config" || text.starts_with("global:") => {
            *value = normalize_text(text);
        }
        Value::String(text) => *text = text.split_whitespace().collect(),
        _ => {}
    }
    let is_empty = [Value::Null, json!(""), json!({}), json!([])].contains(value);
    !is_empty && !key.ends_with("/description") && key != "overrides"
}

fn assert_same_manifests(expected: &Manifests, actual: &Manifests) {
    assert_eq!(Vec::from_iter(expected.keys()), Vec::from_iter(actual.keys()));
    for (path, object) in expected {
        assert_eq!(object, &actual[path], "{path}");
    }
}

#[test]
#[ignore = "needs root, and a real openshift-install in $OC_UPI_TEST_INSTALLER"]
fn real_installer_retains_each_platforms_directory() {
    for example in ["bare-metal", "vsphere", "aws", "gcp"] {
        let sandbox = Sandbox::from_example(example);
        sandbox.patch_cluster_file(&format!("release: '{}'", get_real_installer().version));
        sandbox.run_command("build --dir dir --renderer builtin").assert_success();
        let directories = ["manifests", "openshift"];
        let builtin_manifests = read_manifests(&sandbox, &directories);
        let paths = ["master.ign", "worker.ign", "metadata.json", "auth/kubeadmin-password"];
        let files_before = paths.map(|path| normalize_file(&sandbox, path));

        assert_same_manifests(&builtin_manifests, &create_ignition(&sandbox, &[], &directories));
        assert_eq!(paths.map(|path| normalize_file(&sandbox, path)), files_before, "{example}");
        sandbox.run_command("check dir --strict").assert_success();
    }
}

/// The fixtures that `version` has all fields of.
fn list_applicable_fixtures(version: &str) -> Vec<&'static str> {
    let version = semver::Version::parse(version).unwrap();
    let minor_version = (version.major, version.minor);
    if minor_version == (4, 2) {
        return vec!["first-release"];
    }
    let mut fixtures = vec!["none-single-node", "vsphere-flat"];
    if minor_version >= (4, 22) {
        fixtures.extend(["none-tuned", "vsphere-zones", "aws-private", "gcp-private"]);
    }
    fixtures
}

/// Without manifests/, the installer renders that directory itself from the same identity. The
/// fixtures' cloud clusters are private, so it has nothing to look up.
#[test]
#[ignore = "needs root, and a real openshift-install in $OC_UPI_TEST_INSTALLER"]
fn real_installer_renders_each_fixture_identically() {
    let version = get_real_installer().version;
    for name in list_applicable_fixtures(&version) {
        let sandbox = load_fixture(name);
        run_manifests(&sandbox, &version, "").assert_success();
        let builtin_manifests = read_manifests(&sandbox, &["manifests"]);
        fs::remove_dir_all(sandbox.get_path("dir/manifests")).unwrap();
        sandbox.write_file("key.json", r#"{"type": "service_account", "private_key": "fake"}"#);
        let variables = [("GOOGLE_APPLICATION_CREDENTIALS", sandbox.get_path("key.json"))];
        let installer_manifests = create_ignition(&sandbox, &variables, &["manifests"]);
        assert_same_manifests(&builtin_manifests, &installer_manifests);

        // That run started from our conversions and defaults. Without a cloud, the installer can
        // apply its own.
        if !name.starts_with("aws") && !name.starts_with("gcp") {
            let from_raw_config = create_ignition(&load_fixture(name), &[], &[CLUSTER_CONFIG]);
            assert_eq!(
                builtin_manifests[CLUSTER_CONFIG], from_raw_config[CLUSTER_CONFIG],
                "{name}"
            );
        }
    }
}

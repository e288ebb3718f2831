use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use super::*;
use crate::base::file_set::FileMode;
use crate::base::pki::CertifiedKey;
use crate::base::{paths, yaml};
use crate::model::install_config::parse_test_config;
use crate::model::installer_state::InstallerState;
use crate::render::ignition::pointers::add_pointer_configs;
use crate::render::manifests::builtin::generate_identity;

const CONFIG: &str = "
    metadata: {name: lab}
    baseDomain: example.org
    pullSecret: '{\"auths\":{}}'
    platform: {vsphere: {vCenter: vc, username: u, password: p, datacenter: dc, cluster: c,
                         network: n, defaultDatastore: d}}";

/// Two renderings of the same config with different identities: the directory's, and one that
/// represents the installer's.
fn render_twice() -> (ResolvedConfig, FileSet, FileSet) {
    let config = parse_test_config(CONFIG, "5.0.0").resolve().unwrap();
    let [files, installer_files] = [Duration::DAY, Duration::ZERO].map(|age| {
        let identity = generate_identity(&config, OffsetDateTime::now_utc() - age).unwrap();
        render_builtin_manifests(&config, &CloudInputs::default(), &identity).unwrap()
    });
    (config, files, installer_files)
}

fn patch_file(files: &mut FileSet, path: &str, patch: Value) {
    let mut object = files.parse_value(path).unwrap();
    yaml::apply_merge_patch(&mut object, &patch);
    files.add_manifest(path, &object);
}

#[test]
fn keys_ids_and_serialization_are_not_differences() {
    let (config, files, mut installer_files) = render_twice();
    let mut cluster_config = installer_files.parse_value(paths::CLUSTER_CONFIG).unwrap();
    let embedded =
        format!("fips: false\n{}", yaml::as_text(&cluster_config["data"]["install-config"]));
    cluster_config["data"]["install-config"] = embedded.into();
    cluster_config["metadata"]["creationTimestamp"] = Value::Null;
    cluster_config["metadata"]["annotations"] = json!({"kubernetes.io/description": "prose"});
    cluster_config["status"] = json!({"conditions": [], "message": ""});
    installer_files.add_manifest(paths::CLUSTER_CONFIG, &cluster_config);

    let (merged, summary) = merge_installer_output(&config, installer_files, &files).unwrap();
    assert_eq!(summary, MergeSummary::default());
    assert!(merged == files);
}

#[test]
fn installer_changes_are_merged_with_user_edits() {
    let (config, mut files, mut installer_files) = render_twice();
    let installer_infra_id = ClusterIdentity::from_files(&installer_files).unwrap().infra_id;
    let spec = json!({"channel": "eus-5.0", "upstream": "installer", "name": installer_infra_id});
    patch_file(&mut installer_files, paths::CLUSTER_VERSION, json!({"spec": spec}));
    patch_file(&mut files, paths::CLUSTER_VERSION, json!({"spec": {"upstream": "user", "own": 1}}));
    let removed_by_installer = "manifests/kube-cloud-config.yaml";
    installer_files.remove(removed_by_installer);
    files.remove(paths::KUBEADMIN_SECRET);
    let object = json!({"kind": "ConfigMap", "metadata": {"name": "shared"}});
    installer_files.add_manifest("manifests/new.yaml", &object);
    files.add_manifest("openshift/add-on.yaml", &object);

    let (merged, summary) = merge_installer_output(&config, installer_files, &files).unwrap();
    let identity = ClusterIdentity::from_files(&files).unwrap();
    let expected = json!({
        "channel": "eus-5.0",
        "clusterID": identity.cluster_id,
        "upstream": "user",
        "own": 1,
        "name": identity.infra_id,
    });
    assert_eq!(merged.parse_value(paths::CLUSTER_VERSION).unwrap()["spec"], expected);
    for path in [removed_by_installer, paths::KUBEADMIN_SECRET, "manifests/new.yaml"] {
        assert!(!merged.contains(path), "{path}");
    }
    assert_eq!(summary.updated_paths, [paths::CLUSTER_VERSION, removed_by_installer]);
    assert_eq!(summary.conflicting_paths, [paths::CLUSTER_VERSION, "manifests/new.yaml"]);
}

#[test]
fn pointer_configs_follow_the_installer_and_foreign_keys_are_skipped() {
    let (config, mut files, mut installer_files) = render_twice();
    add_pointer_configs(&mut files).unwrap();
    let mut state = InstallerState::from_files(&installer_files).unwrap();
    let pointer = String::from_utf8(state.get_file_data("*machine.Master").unwrap()).unwrap();
    let pointer = pointer.replace("3.2.0", "3.5.0");
    state.set_pointer_config("*machine.Master", "master.ign", pointer.as_bytes()).unwrap();
    let pair = CertifiedKey { certificate: "new certificate".into(), key: "new key".into() };
    state.set_certified_key("*tls.New", "new", &pair);
    state.write_to_files(&mut installer_files);
    installer_files.add("manifests/new.yaml", FileMode::Private, "data: {tls.key: bmV3IGtleQ==}");

    let (merged, summary) = merge_installer_output(&config, installer_files, &files).unwrap();
    let mut expected = files.parse_value(paths::MASTER_IGN).unwrap();
    expected["ignition"]["version"] = "3.5.0".into();
    assert_eq!(merged.parse_value(paths::MASTER_IGN).unwrap(), expected);
    let recorded = InstallerState::from_files(&merged).unwrap().get_file_data("*machine.Master");
    assert_eq!(recorded.as_deref(), merged.get(paths::MASTER_IGN));
    assert_eq!(summary.foreign_key_paths, ["manifests/new.yaml"]);
    assert!(!merged.contains("manifests/new.yaml"));
}

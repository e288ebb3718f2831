//! Snapshots of the built-in renderer's output for each file in `fixtures/render/`.
//!
//! A snapshot has the complete output of one release and then, for every other built-in release,
//! a diff against the adjacent one. A new built-in release therefore changes every snapshot.

use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use similar::TextDiff;

use super::{check_builtin_support, render_builtin_manifests};
use crate::base::diagnostics::Report;
use crate::base::file_set::FileSet;
use crate::base::paths;
use crate::base::pki::CertifiedKey;
use crate::base::secret::Secret;
use crate::base::yaml::{self, SourceFile};
use crate::model::install_config::parse_test_config;
use crate::model::installer_state::{self, ClusterIdentity, InstallerState};
use crate::model::release::{Release, ReleaseRange};
use crate::render::ignition::pointers::add_pointer_configs;
use crate::render::manifests::CloudInputs;

const CA_CERTIFICATE: &str = include_str!("../../../../fixtures/render/ca.crt");
const LEAF_CERTIFICATE: &str = include_str!("../../../../fixtures/render/leaf.crt");

fn create_fixed_identity() -> ClusterIdentity {
    let assets = [
        (installer_state::ROOT_CA, CA_CERTIFICATE),
        (installer_state::MACHINE_CONFIG_SERVER, LEAF_CERTIFICATE),
        ("*tls.EtcdSignerCertKey", CA_CERTIFICATE),
        ("*tls.EtcdSignerClientCertKey", LEAF_CERTIFICATE),
        ("*tls.EtcdMetricSignerCertKey", CA_CERTIFICATE),
        ("*tls.EtcdMetricSignerClientCertKey", LEAF_CERTIFICATE),
    ];
    let certified_keys = assets.map(|(asset, certificate)| {
        let key = format!("<key of {asset}>");
        (asset.to_owned(), CertifiedKey { certificate: certificate.to_owned(), key })
    });
    ClusterIdentity {
        cluster_id: "00000000-0000-4000-8000-000000000000".to_owned(),
        infra_id: "snap-bcdfg".to_owned(),
        kubeadmin_password: Secret::new("fixed-kubeadmin-password"),
        kubeadmin_password_hash: "<bcrypt hash>".to_owned(),
        certified_keys: certified_keys.into(),
    }
}

fn render_fixture(name: &str, release: &str) -> FileSet {
    let path = format!("{}/fixtures/render/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let bundle = Value::from(format!("{CA_CERTIFICATE}{LEAF_CERTIFICATE}")).to_string();
    let config = parse_test_config(&text.replace("TRUST_BUNDLE", &bundle), release);
    let credentials = match config.platform_name() {
        "aws" => "aws_access_key_id = FAKEKEYID\naws_secret_access_key = fake-secret-key",
        _ => r#"{"type": "service_account", "private_key": "fake-private-key"}"#,
    };
    let cloud = CloudInputs {
        public_zone: Some("public-zone".to_owned()),
        credentials: Some(Secret::new(credentials)),
    };
    let mut report = Report::default();
    check_builtin_support(&config, &cloud, &mut report);
    assert!(!report.has_errors(), "{name} on {release}: {report:?}");
    let resolved = config.resolve().unwrap();
    let mut files = render_builtin_manifests(&resolved, &cloud, &create_fixed_identity()).unwrap();
    add_pointer_configs(&mut files).unwrap();
    files
}

/// Every file as YAML, with Secrets decoded and certificates abbreviated. Of the state file it has
/// only the asset names.
fn format_files(files: &FileSet) -> String {
    let mut text = String::new();
    for (path, file) in files.iter() {
        let source = SourceFile::new(path, String::from_utf8(file.bytes.to_vec()).unwrap());
        for document in source.parse_documents().unwrap() {
            let mut value = document.value;
            if path == paths::INSTALLER_STATE {
                value = value.as_object().unwrap().keys().cloned().collect();
            }
            abbreviate_value(&mut value);
            write!(text, "## {path}\n{}", yaml::to_string(&value)).unwrap();
        }
    }
    text
}

fn abbreviate_value(value: &mut Value) {
    if value.get("kind").is_some_and(|kind| kind == "Secret") {
        for data in value["data"].as_object_mut().unwrap().values_mut() {
            let bytes = BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap();
            *data = String::from_utf8(bytes).unwrap().into();
        }
    }
    if let Some(config) = value.pointer_mut("/data/install-config") {
        *config = yaml::from_bytes("install-config", yaml::as_text(config).as_bytes()).unwrap();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(abbreviate_value),
        Value::Object(entries) => entries.values_mut().for_each(abbreviate_value),
        Value::String(text) => {
            *text = text
                .replace(CA_CERTIFICATE, "<ca.crt>")
                .replace(LEAF_CERTIFICATE, "<leaf.crt>")
                .replace(&BASE64_STANDARD.encode(CA_CERTIFICATE), "<ca.crt>");
        }
        _ => {}
    }
}

/// The changed lines, each group under the path of its file.
fn format_diff(old: &str, new: &str) -> String {
    let mut text = String::new();
    let mut pending_header = None;
    for change in TextDiff::from_lines(old, new).iter_all_changes() {
        let line = change.value();
        let is_header = line.starts_with("## ");
        if change.tag() == similar::ChangeTag::Equal {
            pending_header = if is_header { Some(line) } else { pending_header };
            continue;
        }
        if let Some(header) = pending_header.take().filter(|_| !is_header) {
            write!(text, " {header}").unwrap();
        }
        write!(text, "{}{line}", change.tag()).unwrap();
    }
    text
}

/// The fixture `PLATFORM-VARIANT` starts as a diff against the fixture `PLATFORM`.
fn assert_fixture_snapshot(name: &str, range: ReleaseRange) {
    let mut releases = Release::list_builtin_releases();
    releases.retain(|release| release.parse::<Release>().unwrap().is_in(range));
    releases.reverse();
    let mut previous = name.split_once('-').map(|(platform, _)| {
        (format!("{platform}.yaml"), format_files(&render_fixture(platform, &releases[0])))
    });
    let mut snapshot = String::new();
    for release in releases {
        let output = format_files(&render_fixture(name, &release));
        snapshot += &match &previous {
            None => format!("# {release}\n{output}\n"),
            Some((label, previous_output)) => {
                let diff = format_diff(previous_output, &output);
                format!("# {release}, compared with {label}\n{diff}\n")
            }
        };
        previous = Some((release, output));
    }
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, snapshot);
    });
}

#[test]
fn snapshots_cover_the_newest_known_release() {
    let newest = format!("{}.0", Release::newest_known());
    assert!(Release::list_builtin_releases().contains(&newest), "{newest} is not built in");
}

#[test]
fn bare_metal_output_matches_snapshot() {
    assert_fixture_snapshot("none", ReleaseRange::ALL);
}

#[test]
fn vsphere_output_matches_snapshots() {
    assert_fixture_snapshot("vsphere", ReleaseRange::ALL);
    assert_fixture_snapshot("vsphere-zones", ReleaseRange::since(4, 14));
}

#[test]
fn aws_output_matches_snapshots() {
    assert_fixture_snapshot("aws", ReleaseRange::ALL);
    assert_fixture_snapshot("aws-private", ReleaseRange::since(4, 14));
}

#[test]
fn gcp_output_matches_snapshots() {
    assert_fixture_snapshot("gcp", ReleaseRange::ALL);
    assert_fixture_snapshot("gcp-private", ReleaseRange::since(4, 14));
}

#[test]
fn two_node_output_matches_snapshots() {
    assert_fixture_snapshot("none-arbiter", ReleaseRange::since(4, 22));
    assert_fixture_snapshot("none-fencing", ReleaseRange::since(4, 19));
}

#[test]
fn same_inputs_render_the_same_bytes() {
    assert!(render_fixture("vsphere-zones", "5.0.0") == render_fixture("vsphere-zones", "5.0.0"));
}

#[test]
fn state_has_the_unredacted_config_and_the_identity() {
    let files = render_fixture("vsphere-zones", "5.0.0");
    let state = InstallerState::from_files(&files).unwrap();
    let config = &state.get(installer_state::INSTALL_CONFIG)["config"];
    assert_eq!(config["osImageStream"], "rhel-10");
    assert_eq!(config["platform"]["vsphere"]["vcenters"][1]["password"], "fake-west");
    let identity = ClusterIdentity::from_files(&files).unwrap();
    assert_eq!(identity.kubeadmin_password_hash, "<bcrypt hash>");
    assert_eq!(identity.certified_keys[installer_state::ROOT_CA].certificate, CA_CERTIFICATE);
}

//! Versions, image references, certificates and the JSON formats that other programs write.

use std::str::FromStr;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{create_config, generate_mutation};
use crate::base::auth_file::AuthFile;
use crate::base::file_set::{FileMode, FileSet};
use crate::base::image_ref::{Digest, ImageReference, Repository};
use crate::base::yaml::KeyPath;
use crate::base::{paths, pki};
use crate::commands::preflight::TlsEndpoint;
use crate::model::bootstrap_ign::BootstrapIgn;
use crate::model::cluster::schema::format;
use crate::model::ignition::data_url;
use crate::model::release::Release;
use crate::net::registry::Manifest;
use crate::store::install_dir::BuildRecord;
use crate::validate::directory::verify::parse_logged_version;

const DIGEST: &str = "sha256:311a4fc75bda43f592fc845391d1ed955b7c8d3e1914a5bf841cf475f6125d41";
const FORMAT_NAMES: [&str; 11] = [
    "dns-name",
    "host",
    "cidr",
    "ip",
    "url",
    "mac",
    "release",
    "registry",
    "disk",
    "interface",
    "bond-options",
];

static CERTIFICATE: LazyLock<String> =
    LazyLock::new(|| rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap().cert.pem());

/// If `text` parses, its printed form parses and prints the same.
fn assert_printing_is_stable<T: FromStr + ToString>(text: &str) {
    if let Ok(printed) = text.parse::<T>().map(|value| value.to_string()) {
        assert_eq!(printed.parse::<T>().ok().map(|reparsed| reparsed.to_string()), Some(printed));
    }
}

fn build_bootstrap_ign(release_image: &str) -> Value {
    let script = format!("set -e\nRELEASE_IMAGE=\"{release_image}\"\n");
    let files = [
        ("/opt/openshift/tls/a.crt", CERTIFICATE.as_str()),
        ("/usr/local/bin/release-image-download.sh", &script),
    ];
    let files = files
        .map(|(path, text)| json!({"path": path, "contents": {"source": data_url::encode(text)}}));
    json!({"ignition": {"version": "3.2.0"}, "storage": {"files": files}})
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn releases_print_as_they_parse(
        text in generate_mutation(&["4.20", "v4.20.0-rc.1", "stable-4.18", "5.0.0-okd-scos.3"]),
    ) {
        assert_printing_is_stable::<Release>(&text);
    }

    #[test]
    fn image_references_print_as_they_parse(
        text in generate_mutation(&[
            "docker://[fd00::1]:5000/a/b:v1", "busybox", DIGEST, &format!("a.test/b:c@{DIGEST}"),
        ]),
    ) {
        assert_printing_is_stable::<ImageReference>(&text);
        assert_printing_is_stable::<Repository>(&text);
        assert_printing_is_stable::<Digest>(&text);
        assert_printing_is_stable::<TlsEndpoint>(&text);
    }

    #[test]
    fn key_paths_print_as_they_parse(text in generate_mutation(&["a.b[0].c", "[1][2]"])) {
        let path = KeyPath::from(text.as_str());
        prop_assert_eq!(KeyPath::from(path.to_string().as_str()), path);
    }

    #[test]
    fn normalized_fields_need_no_quoting(text in generate_mutation(&[
        "A.test.", "fd00::/64", "10.0.0.1", "http://[::1]:80/a", "52-54-00-AA-00-01",
        "m.test:1/a", "sda", "a=1 b=2",
    ])) {
        for name in FORMAT_NAMES {
            if let Ok(normalized) = format::normalize_text(name, &text) {
                let is_safe = |next: char| next.is_ascii_graphic() && !"\"'`$\\;&|<>#".contains(next);
                prop_assert!(normalized.chars().all(is_safe), "{}", name);
                prop_assert_eq!(format::normalize_text(name, &normalized), Ok(normalized), "{}", name);
            }
        }
    }

    #[test]
    fn certificates_round_trip(
        text in generate_mutation(&[format!("text\n{0}{0}", *CERTIFICATE)]),
    ) {
        for certificate in pki::parse_certificates(&text).unwrap_or_default() {
            prop_assert_eq!(pki::parse_certificates(&certificate.to_pem()).unwrap(), [certificate]);
        }
    }

    #[test]
    fn data_urls_decode_to_their_bytes(bytes: Vec<u8>) {
        let percent_encoded: String = bytes.iter().map(|byte| format!("%{byte:02X}")).collect();
        prop_assert_eq!(data_url::decode(&format!("data:,{percent_encoded}")), Some(bytes.clone()));
        prop_assert_eq!(data_url::decode(&data_url::encode(&bytes)), Some(bytes));
    }

    #[test]
    fn bootstrap_ign_yields_its_release_image_and_validity(image in "[a-z0-9./:@-]{1,40}") {
        let parsed = BootstrapIgn::parse(build_bootstrap_ign(&image).to_string().as_bytes()).unwrap();
        let certificate = &pki::parse_certificates(&CERTIFICATE).unwrap()[0];
        prop_assert_eq!(parsed.release_image(), Some(image));
        prop_assert_eq!(
            parsed.find_shortest_validity(),
            Some((certificate.not_before, certificate.not_after))
        );
    }

    #[test]
    fn mutated_bootstrap_ign_parses_only_if_it_is_ignition_json(
        text in generate_mutation(&[build_bootstrap_ign("a.test/b")]),
    ) {
        let tree: Value = serde_json::from_str(&text).unwrap_or_default();
        let parsed = BootstrapIgn::parse(text.as_bytes());
        prop_assert_eq!(parsed.is_ok(), tree["ignition"]["version"].is_string());
        if let Ok(parsed) = parsed {
            prop_assert!(parsed.find_shortest_validity().is_none() || text.contains(".crt"));
        }
    }

    #[test]
    fn image_manifest_keeps_the_digest_of_its_exact_bytes(text in generate_mutation(&[json!({
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": {"mediaType": "a", "digest": DIGEST, "size": 1},
        "layers": [],
    })])) {
        if let Ok(manifest) = Manifest::parse(text.clone()) {
            let expected = hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes()));
            prop_assert_eq!(manifest.to_descriptor().digest.to_hex(), expected);
        }
    }

    #[test]
    fn build_record_accepts_only_paths_inside_the_directory(path in "[a./]{1,8}") {
        let text = json!({"version": 1, "stage": "sealed", "inputs": {}, "files": {&path: "0"}});
        let escapes = path.starts_with('/') || path.split('/').any(|segment| segment == "..");
        match BuildRecord::parse(text.to_string().as_bytes()) {
            Ok(record) => {
                prop_assert!(!escapes);
                prop_assert!(BuildRecord::parse(&record.to_bytes().unwrap()).unwrap() == record);
            }
            Err(_) => prop_assert!(escapes || path.starts_with('.')),
        }
    }

    #[test]
    fn installer_log_yields_the_version_that_generated_bootstrap_ign(
        patches in prop::collection::vec(0..50_u8, 1..5),
        generating_run: prop::sample::Index,
    ) {
        let generating_run = generating_run.index(patches.len());
        let mut log = String::new();
        for (run, patch) in patches.iter().enumerate() {
            log += &format!("level=debug msg=\"OpenShift Installer 4.20.{patch}\"\n");
            if run == generating_run {
                log += "level=debug msg=\"Generating Bootstrap Ignition Config...\"\n";
            }
        }
        let mut files = FileSet::default();
        files.add(paths::INSTALLER_LOG, FileMode::Private, log);
        let version = parse_logged_version(&files).map(|release| release.to_string());
        prop_assert_eq!(version, Some(format!("4.20.{}", patches[generating_run])));
    }

    #[test]
    fn auth_file_yields_the_longest_key_that_covers_the_repository(
        keys in prop::collection::btree_set("m\\.test(/[ab]{1,2}){0,2}", 0..5),
        repository in "m\\.test(/[ab]{1,2}){1,3}",
    ) {
        let encode = |key: &String| BASE64_STANDARD.encode(format!("user:{key}"));
        let auths: Value = keys.iter().map(|key| (key, json!({"auth": encode(key)}))).collect();
        let file = AuthFile::parse(&json!({"auths": auths}).to_string()).unwrap();
        let covering = keys.iter().filter(|key| format!("{repository}/").starts_with(&format!("{key}/")));
        let expected = covering.max_by_key(|key| key.len()).map(encode);
        let actual = file.find_entry(&repository).and_then(|entry| entry.get_encoded_password());
        prop_assert_eq!(actual, expected.as_deref());
    }
}

//! cluster.yaml and install-config.yaml.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::{create_config, generate_ambiguous_text, generate_mutation};
use crate::base::diagnostics::Report;
use crate::base::environment::Environment;
use crate::base::yaml::{self, SourceFile};
use crate::commands::build::{check_cluster_file, check_install_config_document};
use crate::commands::configure::{ConfigureTarget, MirrorSetting, Setting, configure_setting};
use crate::model::cluster::Cluster;
use crate::model::install_config::lower_cluster;
use crate::model::release::Release;
use crate::store::cluster_file::parse_cluster;

const EXAMPLES: [&str; 7] =
    ["bare-metal", "dual-stack", "vsphere", "aws", "gcp", "aro", "air-gapped"];
const INSTALL_CONFIG: &str = "# top\napiVersion: v1\nbaseDomain: a.test\nmetadata: {name: é}\n\
    compute:\n- name: worker  # why\n  replicas: 0\nplatform:\n  none: {}\nsshKey: |\n  ssh-rsa AA\n\
    proxy:\n  noProxy: \"a.test\"\nlist: [a, {b: c}]\n";
const OC_OUTPUT: &str =
    "Add:\n\nimageContentSources:\n- mirrors:\n  - m.test/r\n  source: r.test/r\n\nOr";

fn get_example_directory(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name)
}

fn read_example(name: &str) -> String {
    fs::read_to_string(get_example_directory(name).join("cluster.yaml")).unwrap()
}

fn parse_example_variant(name: &str, text: String) -> Result<Cluster, Report> {
    let source = SourceFile::new("cluster.yaml", text);
    parse_cluster(&source, get_example_directory(name), &Environment::default())
}

fn generate_mutated_example() -> impl Strategy<Value = (&'static str, String)> {
    select(&EXAMPLES[..])
        .prop_flat_map(|name| (Just(name), generate_mutation(&[read_example(name)])))
}

/// Every finding renders, and one in `source` points at one of its lines.
fn assert_findings_are_located(report: &Report, source: &Arc<SourceFile>) {
    let rendered = format!("{report:?}");
    for finding in &report.findings {
        assert!(rendered.contains(finding.rule.name));
        if let Some(line) = finding.location.get_line_number()
            && finding.location.source.name == source.name
        {
            assert!(
                (1..=source.text.split(['\n', '\r']).count() + 1).contains(&line),
                "{rendered}"
            );
        }
    }
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn any_string_reaches_install_config_unchanged(text in generate_ambiguous_text()) {
        let mut tree = yaml::from_bytes("example", read_example("bare-metal").as_bytes()).unwrap();
        let extra = json!({"list": [text], "map": {&text: text}});
        tree["installConfig"] = json!({"extra": extra});
        let cluster = parse_example_variant("bare-metal", yaml::to_string(&tree)).unwrap();
        let lowered = yaml::to_string(&lower_cluster(&cluster, &mut Report::default()).value);
        prop_assert_eq!(&yaml::from_bytes("lowered", lowered.as_bytes()).unwrap()["extra"], &extra);
    }

    #[test]
    fn mutated_cluster_file_gives_located_findings((name, text) in generate_mutated_example()) {
        let source = SourceFile::new("cluster.yaml", text.clone());
        let mut report = Report::default();
        match parse_example_variant(name, text) {
            Ok(cluster) => {
                check_cluster_file(&cluster, &Environment::default(), OffsetDateTime::UNIX_EPOCH, &mut report);
            }
            Err(violations) => {
                prop_assert!(violations.has_errors());
                report = violations;
            }
        }
        assert_findings_are_located(&report, &source);
    }

    #[test]
    fn mutated_install_config_gives_located_findings(text in generate_mutation(&[INSTALL_CONFIG])) {
        let source = SourceFile::new("install-config.yaml", text);
        let mut report = Report::default();
        match source.parse_first_document() {
            Ok(document) => {
                let release = Release::newest_known();
                check_install_config_document(document, &release, OffsetDateTime::UNIX_EPOCH, &mut report);
            }
            Err(error) => report = error.into(),
        }
        // The sample has no pull secret.
        prop_assert!(report.has_errors());
        assert_findings_are_located(&report, &source);
    }

    #[test]
    fn parsing_with_spans_agrees_with_parsing_without(text in generate_mutation(&[INSTALL_CONFIG])) {
        let source = SourceFile::new("file", text);
        if let Ok(expected) = source.parse_documents() {
            let actual = source.parse_documents_with_spans().unwrap();
            prop_assert!(actual.iter().map(|document| &document.value).eq(expected.iter().map(|document| &document.value)));
        }
    }

    #[test]
    fn edit_sets_any_string_and_preserves_comments(value in generate_ambiguous_text()) {
        let mut desired = yaml::from_bytes("file", INSTALL_CONFIG.as_bytes()).unwrap();
        let patch = json!({"proxy": {"noProxy": value}, "list": ["a", {"b": value}, value], "sshKey": null});
        yaml::apply_merge_patch(&mut desired, &patch);
        let edited = yaml::edit_text("file", INSTALL_CONFIG, &desired);
        // The editor may reject unusual text, but never printable ASCII.
        prop_assume!(edited.is_ok() || value.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        let edited = edited.unwrap().unwrap();
        prop_assert!(edited.starts_with("# top\n") && edited.contains("worker  # why"), "{}", edited);
        prop_assert_eq!(yaml::from_bytes("file", edited.as_bytes()).unwrap(), desired);
    }

    #[test]
    fn mutated_oc_output_adds_rules_or_changes_nothing(text in generate_mutation(&[OC_OUTPUT])) {
        const ORIGINAL: &str = "# comment\nbaseDomain: a.test\n";
        let directory = tempfile::tempdir().unwrap();
        let config_path = directory.path().join("install-config.yaml");
        let from = directory.path().join("oc.txt");
        fs::write(&config_path, ORIGINAL).unwrap();
        fs::write(&from, text).unwrap();
        let target = ConfigureTarget::InstallDirectory { directory: directory.path().into(), release: None };
        let setting = Setting::Mirror(MirrorSetting { registry: None, from: Some(from), ca: None, auth: None });
        let result = configure_setting(&target, &setting, &Environment::default(), OffsetDateTime::UNIX_EPOCH);
        let edited = fs::read_to_string(config_path).unwrap();
        if result.is_ok() {
            let config: Value = yaml::from_bytes("edited", edited.as_bytes()).unwrap();
            prop_assert!(edited.starts_with(ORIGINAL) && config["imageDigestSources"][0]["source"].is_string());
        } else {
            prop_assert_eq!(edited, ORIGINAL);
        }
    }
}

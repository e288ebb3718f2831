//! A misspelled path reads as null and silently disables its rule. These tests compare the paths
//! in the rules with the key table, as the debug assertion in `is_specified` does at run time.

use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

use super::feature_gates::GATED_FIELDS;
use crate::base::yaml::KeyPath;
use crate::model::install_config::fields::{is_known_path, list_install_config_fields};

/// The first capture group of every match of `pattern` below `directory`, with its file.
fn find_literals(directory: &str, pattern: &str) -> Vec<(String, String)> {
    let pattern = Regex::new(pattern).unwrap();
    let mut literals = Vec::new();
    for entry in WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(directory)) {
        let path = entry.unwrap().into_path();
        let source = std::fs::read_to_string(&path).unwrap_or_default();
        let matches = pattern.captures_iter(&source);
        literals
            .extend(matches.map(|captures| (captures[1].to_owned(), path.display().to_string())));
    }
    assert!(!literals.is_empty(), "{pattern} matches nothing");
    literals
}

fn is_known_pattern(pattern: &str) -> bool {
    is_known_path(&KeyPath::from(pattern.replace("[]", "[0]").as_str()))
}

#[test]
fn absolute_path_literals_exist_in_key_table() {
    let pattern = r#"\bconfig\s*\.(?:at|(?:normalized|effective)\s*\.get_field)\(\s*"([^"]+)""#;
    for (path, file) in find_literals("src/validate", pattern) {
        assert!(is_known_pattern(&path), "{file}: {path}");
    }
}

#[test]
fn relative_path_literals_exist_in_key_table() {
    let list_index = Regex::new(r"\[\d*\]").unwrap();
    let fields = list_install_config_fields();
    let known_paths: Vec<_> = fields
        .iter()
        .map(|field| format!(".{}", list_index.replace_all(&field.path, "")))
        .collect();
    let pattern = r#"(?:\.get_child\(|\.get_field\(|select_fields\(&?\w+,)\s*"([^"]+)""#;
    for (path, file) in find_literals("src/validate/install_config", pattern) {
        let suffix = format!(".{}", list_index.replace_all(&path, "").trim_start_matches('.'));
        assert!(known_paths.iter().any(|known| known.ends_with(&suffix)), "{file}: {path}");
    }
}

#[test]
fn gated_field_paths_exist_in_key_table() {
    for gated_field in GATED_FIELDS {
        assert!(is_known_pattern(gated_field.pattern), "{}", gated_field.pattern);
    }
}

#[test]
fn misspelled_paths_are_unknown() {
    for path in ["networking.machineNetworks", "compute.name", "platform.gcp.projectId"] {
        assert!(!is_known_pattern(path), "{path}");
    }
}

//! Enforces the layers of `docs/architecture.md` on the source text.

use std::fs;

use regex::Regex;
use walkdir::WalkDir;

use crate::sandbox::get_project_path;

/// Each layer with the layers that it may import.
const ALLOWED_IMPORTS: [(&str, &[&str]); 8] = [
    ("cli", &["commands", "render", "validate", "store", "model", "net", "base"]),
    ("commands", &["render", "validate", "store", "model", "net", "base"]),
    ("render", &["model", "base"]),
    ("validate", &["model", "base"]),
    ("store", &["model", "net", "base"]),
    ("model", &["base"]),
    ("net", &["base"]),
    ("base", &[]),
];

/// Each pattern with the layers in which it may appear.
const RESTRICTED_PATTERNS: [(&str, &[&str]); 4] = [
    (r"\bclap\b", &["cli"]),
    (r"\benv::(vars?(_os)?|home_dir|temp_dir|args)\b|\b(stdout|stderr)\(\)|println!", &["cli"]),
    (r"\b(now_utc|SystemTime::now)\b", &["cli", "commands", "store", "net"]),
    (
        r"\bstd::(fs|process)\b|\.(exists|is_file|is_dir|read_dir)\(\)",
        &["cli", "commands", "store", "net", "base"],
    ),
];

/// The lines of a layer as `(PATH:LINE, code)`, without comments and unit tests.
fn list_code_lines(layer: &str) -> Vec<(String, String)> {
    let mut lines = Vec::new();
    for entry in WalkDir::new(get_project_path(&format!("src/{layer}"))) {
        let path = entry.unwrap().into_path();
        let is_test_file = path
            .iter()
            .any(|name| name.to_string_lossy().trim_end_matches(".rs").ends_with("tests"));
        if path.extension().is_none_or(|extension| extension != "rs") || is_test_file {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let numbered =
            code.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with("//"));
        lines.extend(
            numbered
                .map(|(line, number)| (format!("{}:{number}", path.display()), line.to_owned())),
        );
    }
    assert!(!lines.is_empty(), "src/{layer} has no code");
    lines
}

#[test]
fn imports_go_down_the_layers() {
    let import = Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    let mut violations = Vec::new();
    for (layer, allowed) in ALLOWED_IMPORTS {
        for (location, line) in list_code_lines(layer) {
            let mut imported = import.captures_iter(&line).map(|found| found[1].to_owned());
            if imported.any(|name| name != layer && !allowed.contains(&name.as_str())) {
                violations.push(format!("{location}: {line}"));
            }
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn side_effects_stay_in_their_layers() {
    let mut violations = Vec::new();
    for (layer, _) in ALLOWED_IMPORTS {
        let lines = list_code_lines(layer);
        for (pattern, _) in
            RESTRICTED_PATTERNS.iter().filter(|(_, layers)| !layers.contains(&layer))
        {
            let pattern = Regex::new(pattern).unwrap();
            violations.extend(lines.iter().filter(|(_, line)| pattern.is_match(line)).cloned());
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}

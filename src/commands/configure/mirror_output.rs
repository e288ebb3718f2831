//! Reads mirror rules from the output of oc-mirror or `oc adm release mirror`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;

use crate::base::yaml::SourceFile;
use crate::base::{text_file, yaml};
use crate::model::cluster::mirror::MirrorRule;
use crate::model::file_kind::{FileKind, ensure_file_kind};

/// The keys that list rules by digest: in mirror sets, in their predecessors, and in install-config.
const RULE_LIST_KEYS: [&str; 4] = [
    "imageDigestMirrors:",
    "repositoryDigestMirrors:",
    "imageDigestSources:",
    "imageContentSources:",
];

/// oc-mirror v2's `cluster-resources` directory, if `path` is it or its workspace.
pub(super) fn find_cluster_resources(path: &Path) -> Option<PathBuf> {
    let candidates = ["working-dir/cluster-resources", "cluster-resources"]
        .map(|directory| path.join(directory));
    let itself = path.join("idms-oc-mirror.yaml").exists().then(|| path.to_owned());
    candidates.into_iter().find(|directory| directory.is_dir()).or(itself)
}

pub(super) fn read_mirror_rules(path: &Path) -> Result<Vec<MirrorRule>> {
    let mut merged = IndexMap::<String, IndexSet<String>>::new();
    for file in list_rule_files(path)? {
        let name = file.display().to_string();
        for list in extract_rule_lists(&text_file::read_text_file(&file)?) {
            let parsed = Vec::<MirrorRule>::deserialize(yaml::from_bytes(&name, list.as_bytes())?);
            for rule in parsed.with_context(|| format!("reading the mirror rules in {name}"))? {
                merged.entry(rule.source).or_default().extend(rule.mirrors);
            }
        }
    }
    if merged.is_empty()
        && let Ok(source) = SourceFile::from_path(path)
        && let Ok(document) = source.parse_first_document()
    {
        ensure_file_kind(&document, &[FileKind::InstallConfig], "a file with mirror rules")?;
    }
    ensure!(
        !merged.is_empty(),
        "{} contains no mirror rules; specify oc-mirror's cluster-resources directory, a mirror \
         set, or the saved output of `oc adm release mirror`",
        path.display()
    );
    let rules = merged.into_iter();
    Ok(rules
        .map(|(source, mirrors)| MirrorRule { source, mirrors: Vec::from_iter(mirrors) })
        .collect())
}

/// `path` if it is a file, else the YAML files in it or in its `cluster-resources`, sorted.
fn list_rule_files(path: &Path) -> Result<Vec<PathBuf>> {
    let path = find_cluster_resources(path).unwrap_or(path.to_owned());
    if !path.is_dir() {
        return Ok(vec![path]);
    }
    let entries = fs::read_dir(&path).with_context(|| format!("reading {}", path.display()))?;
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| {
        file.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
    });
    files.sort();
    Ok(files)
}

/// Extracts each list of rules. `oc` prints YAML between lines of prose, which does not parse.
fn extract_rule_lists(text: &str) -> Vec<String> {
    let lines: Vec<_> = text
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#'))
        .collect();
    let mut lists = Vec::new();
    for (index, key_line) in lines.iter().enumerate() {
        if RULE_LIST_KEYS.contains(&key_line.trim()) {
            let body = lines[index + 1..].iter().take_while(|line| is_nested_under(line, key_line));
            lists.push(body.copied().collect::<Vec<_>>().join("\n"));
        }
    }
    lists.retain(|list| !list.is_empty());
    lists
}

fn is_nested_under(line: &str, key_line: &str) -> bool {
    let get_indent = |line: &str| line.len() - line.trim_start().len();
    get_indent(line) > get_indent(key_line)
        || (get_indent(line) == get_indent(key_line) && line.trim().starts_with("- "))
}

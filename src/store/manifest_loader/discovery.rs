//! Finds the manifest files, Kustomize directories and Helm charts under a path.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

const KUSTOMIZATION_FILE_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InputKind {
    File,
    /// The kustomization file of a directory.
    Kustomization,
    /// The directory of a Helm chart.
    Chart,
}

pub(super) struct ManifestInput {
    pub(super) path: PathBuf,
    pub(super) kind: InputKind,
}

/// Returns `root` if it is a file, or else the inputs under it in order of name. Hidden entries
/// are skipped, and a directory that several links lead to is visited once.
pub(super) fn find_manifest_inputs(root: &Path) -> Result<Vec<ManifestInput>> {
    let metadata = fs::metadata(root).with_context(|| format!("reading {}", root.display()))?;
    if !metadata.is_dir() {
        let is_kustomization = KUSTOMIZATION_FILE_NAMES.contains(&get_file_name(root));
        let kind = if is_kustomization { InputKind::Kustomization } else { InputKind::File };
        return Ok(vec![ManifestInput { path: root.to_owned(), kind }]);
    }
    let mut inputs = Vec::new();
    let mut visited_directories = HashSet::new();
    let mut entries =
        WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(
            |entry| entry.depth() == 0 || !get_file_name(entry.path()).starts_with('.'),
        );
    while let Some(entry) = entries.next() {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {
                let directory = entry.path();
                if !visited_directories.insert(directory.canonicalize()?) {
                    entries.skip_current_dir();
                } else if let Some(input) = detect_tool_directory(directory) {
                    inputs.push(input);
                    entries.skip_current_dir();
                }
            }
            Ok(entry) => {
                inputs.push(ManifestInput { path: entry.into_path(), kind: InputKind::File });
            }
            Err(error) if error.loop_ancestor().is_some() => {}
            // A dangling link is an error only if its name makes it a manifest.
            Err(ref error) if let Some(path) = error.path().filter(|path| !path.exists()) => {
                if !get_file_name(path).starts_with('.') {
                    inputs.push(ManifestInput { path: path.to_owned(), kind: InputKind::File });
                }
            }
            Err(error) => return Err(error).with_context(|| format!("reading {}", root.display())),
        }
    }
    Ok(inputs)
}

fn detect_tool_directory(directory: &Path) -> Option<ManifestInput> {
    if let Some(path) = find_kustomization(directory) {
        return Some(ManifestInput { path, kind: InputKind::Kustomization });
    }
    let is_chart = directory.join("Chart.yaml").is_file();
    is_chart.then(|| ManifestInput { path: directory.to_owned(), kind: InputKind::Chart })
}

pub(super) fn find_kustomization(directory: &Path) -> Option<PathBuf> {
    KUSTOMIZATION_FILE_NAMES.iter().map(|name| directory.join(name)).find(|path| path.is_file())
}

pub(super) fn get_file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(super) fn get_parent_directory(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let actual = path.extension().unwrap_or_default();
    extensions.iter().any(|expected| actual.eq_ignore_ascii_case(expected))
}

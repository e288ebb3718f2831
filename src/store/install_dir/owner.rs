//! Determines which program has used a directory.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::base::paths;

/// Entries that an otherwise empty directory may have.
const IGNORED_NAMES: [&str; 5] =
    [paths::STATE_DIRECTORY, ".gitignore", ".gitkeep", ".DS_Store", "lost+found"];

#[derive(PartialEq, Eq)]
pub(crate) enum DirectoryOwner {
    /// The directory is empty or doesn't exist.
    None,
    OcUpi,
    /// It contains files of `openshift-install`, and no build record.
    Installer,
    /// It contains only unrelated files, such as the one named.
    Foreign(String),
}

pub(crate) fn detect_owner(root: &Path) -> Result<DirectoryOwner> {
    if !root.exists() {
        return Ok(DirectoryOwner::None);
    }
    ensure!(root.is_dir(), "{} is a file, but --dir requires a directory", root.display());
    if [paths::RECORD, paths::JOURNAL].iter().any(|path| root.join(path).exists()) {
        return Ok(DirectoryOwner::OcUpi);
    }
    let names = list_entry_names(root)?;
    if names.iter().any(|name| paths::INSTALLER_FILES.contains(&name.as_str())) {
        return Ok(DirectoryOwner::Installer);
    }
    Ok(names.into_iter().min().map_or(DirectoryOwner::None, DirectoryOwner::Foreign))
}

/// Whether `root` contains only what belongs to an install, unlike a project directory.
pub(super) fn is_dedicated_directory(root: &Path) -> Result<bool> {
    let is_install_entry = |name: &str| {
        paths::INSTALLER_FILES.contains(&name)
            || paths::INSTALLER_DIRECTORIES.contains(&name)
            || paths::OUTPUT_DIRECTORIES.contains(&name)
    };
    Ok(list_entry_names(root)?.iter().all(|name| is_install_entry(name)))
}

fn list_entry_names(root: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(root).with_context(|| format!("reading {}", root.display()))?;
    let names = entries.flatten().map(|entry| entry.file_name().display().to_string());
    Ok(names.filter(|name| !IGNORED_NAMES.contains(&name.as_str())).collect())
}

//! Replays a committed journal. Every step is idempotent, so the next run completes a killed one.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::FileChanges;
use super::target::resolve_target;
use crate::base::atomic_file::{sync_directory, write_atomically};
use crate::base::parallel::run_disk_operations;
use crate::base::paths;

/// Contains the new content of each written file, named by its index in the journal.
pub(super) const STAGING_DIRECTORY: &str = ".oc-upi/staging";

/// Without these neither a node nor the installer can use the directory, so they are removed first
/// and written last.
pub(super) const COMMIT_MARKERS: [&str; 5] = [
    paths::CLUSTER_CONFIG,
    paths::INSTALLER_STATE,
    paths::IN_PLACE_IGN,
    paths::BOOTSTRAP_IGN,
    paths::SERVED_BOOTSTRAP_IGN,
];

/// Applies the journal, if there is one, and removes the staging directory.
pub(super) fn replay_journal(root: &Path) -> Result<()> {
    replay_and_remove(root).with_context(|| {
        format!("updating {}; the next run will complete the update", root.display())
    })
}

fn replay_and_remove(root: &Path) -> Result<()> {
    let journal_path = root.join(paths::JOURNAL);
    if let Some(bytes) = ignore_not_found(fs::read(&journal_path))? {
        let changes: FileChanges = serde_json::from_slice(&bytes)?;
        apply_changes(root, &changes)?;
        sync_changed_directories(root, &changes)?;
        // A journal that reappears after a power loss finds no staged file and changes nothing.
        fs::remove_file(journal_path)?;
    }
    ignore_not_found(fs::remove_dir_all(root.join(STAGING_DIRECTORY)))?;
    Ok(())
}

fn apply_changes(root: &Path, changes: &FileChanges) -> Result<()> {
    let staged_paths =
        (0..).map(|index: usize| root.join(STAGING_DIRECTORY).join(index.to_string()));
    let pending: Vec<_> =
        staged_paths.zip(&changes.written).filter(|(staged, _)| staged.exists()).collect();
    // The record is written last, so with nothing pending every step has been applied.
    if pending.is_empty() {
        return Ok(());
    }
    let archive_directory = root.join(&changes.archive_directory);
    for marker in COMMIT_MARKERS.into_iter().rev() {
        let mut replaced = pending.iter().map(|(_, path)| *path).chain(&changes.removed);
        if replaced.any(|path| path == marker) {
            if changes.archived.iter().any(|path| path == marker) {
                archive_file(root, marker, &archive_directory)?;
            }
            // A symlink that is written through must remain.
            let is_written = pending.iter().any(|(_, path)| *path == marker);
            if !is_written || resolve_target(root, marker) == root.join(marker) {
                ignore_not_found(fs::remove_file(root.join(marker)))?;
            }
        }
    }
    for path in &changes.archived {
        archive_file(root, path, &archive_directory)?;
    }
    for path in &changes.removed {
        remove_file_and_empty_parents(root, path).with_context(|| format!("removing {path}"))?;
    }
    for (staged, path) in pending {
        move_file(&staged, &resolve_target(root, path))
            .with_context(|| format!("writing {path}"))?;
    }
    Ok(())
}

/// Archives the content of `path`. A symlink stays, since it would dangle in the archive.
fn archive_file(root: &Path, path: &str, archive_directory: &Path) -> Result<()> {
    let source = root.join(path);
    let destination = archive_directory.join(path);
    if destination.exists() || !source.exists() {
        return Ok(());
    }
    let parent = destination.parent().unwrap_or(archive_directory);
    let result = DirBuilder::new().mode(0o700).recursive(true).create(parent).and_then(|()| {
        if source.is_symlink() {
            copy_file(&source, &destination)
        } else {
            move_file(&source, &destination)
        }
    });
    result.with_context(|| format!("archiving {path}"))
}

fn move_file(source: &Path, destination: &Path) -> io::Result<()> {
    let mut result = fs::rename(source, destination);
    if result.is_err()
        && let Some(parent) = destination.parent().filter(|parent| !parent.exists())
    {
        fs::create_dir_all(parent)?;
        result = fs::rename(source, destination);
    }
    match result {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            copy_file(source, destination)?;
            fs::remove_file(source)
        }
        result => result,
    }
}

fn copy_file(source: &Path, destination: &Path) -> io::Result<()> {
    write_atomically(destination, &fs::read(source)?, fs::metadata(source)?.permissions())
}

fn remove_file_and_empty_parents(root: &Path, path: &str) -> io::Result<()> {
    ignore_not_found(fs::remove_file(root.join(path)))?;
    // Stops at the first directory that has content, is a symlink or is a mount point.
    let _ = iter_parents(path).map(|parent| root.join(parent)).try_for_each(fs::remove_dir);
    Ok(())
}

/// The directories between `path` and the root, innermost first.
fn iter_parents(path: &str) -> impl Iterator<Item = &Path> {
    Path::new(path).ancestors().skip(1).filter(|parent| parent.parent().is_some())
}

fn sync_changed_directories(root: &Path, changes: &FileChanges) -> io::Result<()> {
    let archive_paths: Vec<_> = changes
        .archived
        .iter()
        .map(|path| format!("{}/{path}", changes.archive_directory))
        .collect();
    let changed_paths = changes.written.iter().chain(&changes.removed).chain(&archive_paths);
    let directories: BTreeSet<_> = changed_paths.flat_map(|path| iter_parents(path)).collect();
    let directories: Vec<_> = directories.into_iter().chain([Path::new("")]).collect();
    run_disk_operations(&directories, |directory| {
        ignore_not_found(sync_directory(&root.join(directory))).map(drop)
    })
}

pub(super) fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

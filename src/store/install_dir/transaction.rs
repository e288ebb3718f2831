//! Changes a directory so that a failed or killed run never leaves a usable mix of two builds.
//!
//! Targets are checked and new files staged first; a run that ends there has changed nothing.
//! Writing the journal commits.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use time::OffsetDateTime;
use time::macros::format_description;

use super::changes::{FileChanges, compute_generated_fingerprints};
use super::contents::DirectoryContents;
use super::gitignore::update_gitignore;
use super::journal::{COMMIT_MARKERS, STAGING_DIRECTORY, replay_journal};
use super::owner::is_dedicated_directory;
use super::record::{BuildRecord, is_relative_descendant};
use super::target::check_targets;
use crate::base::atomic_file::sync_directory;
use crate::base::file_set::FileMode;
use crate::base::parallel::{map_small_items, run_disk_operations};
use crate::base::paths;

/// For more files, one sync of the file system is faster, although it includes others' writes.
#[cfg(target_os = "linux")]
const MAX_SEPARATE_SYNCS: usize = 256;

pub(super) fn commit_changes(
    root: &Path,
    before: &DirectoryContents,
    after: &DirectoryContents,
) -> Result<FileChanges> {
    let files = compute_generated_fingerprints(before, after);
    let record = BuildRecord { files, ..after.record.clone() };
    let mut changes = FileChanges::between(before, after);
    if changes.written.is_empty() && changes.removed.is_empty() && record == before.record {
        return Ok(changes);
    }
    // Such as the user's own infra/main.tf, which is not in the record and so was never read.
    let is_unread_file = |path: &&String| !before.files.contains(path) && root.join(path).exists();
    changes.archived.extend(changes.written.iter().filter(is_unread_file).cloned());
    changes.archive_directory = choose_archive_directory(root)?;

    let result = prepare_journal(root, &changes, after, &record);
    if result.is_err() {
        // Frees the space. If that fails too, the next run does it.
        let _ = fs::remove_dir_all(root.join(STAGING_DIRECTORY));
    }
    result.with_context(|| format!("writing to {}, which is unchanged", root.display()))?;
    replay_journal(root)?;
    Ok(changes)
}

fn choose_archive_directory(root: &Path) -> Result<String> {
    let format = format_description!("[year]-[month]-[day]T[hour][minute][second]Z");
    let timestamp = OffsetDateTime::now_utc().format(format)?;
    let mut directory = format!("{}/{timestamp}", paths::PREVIOUS);
    while root.join(&directory).exists() {
        directory.push('+');
    }
    Ok(directory)
}

fn prepare_journal(
    root: &Path,
    changes: &FileChanges,
    after: &DirectoryContents,
    record: &BuildRecord,
) -> Result<()> {
    let mut journal = changes.clone();
    if changes.iter_visible_paths().any(paths::is_installer_path) {
        journal.written.retain(|path| !COMMIT_MARKERS.contains(&path.as_str()));
        let markers = COMMIT_MARKERS.into_iter().filter(|path| after.files.contains(path));
        journal.written.extend(markers.map(str::to_owned));
    }
    check_targets(root, &journal, after)?;

    let staging = root.join(STAGING_DIRECTORY);
    fs::create_dir_all(&staging)?;
    let mut staged_files = Vec::new();
    for (index, path) in journal.written.iter().enumerate() {
        ensure!(is_relative_descendant(path), "{path} is not a path inside the directory");
        let file = after.files.get_entry(path).with_context(|| format!("{path} has no content"))?;
        staged_files.push((staging.join(index.to_string()), file.bytes.as_slice(), file.mode));
    }
    let record_bytes = record.to_bytes()?;
    let record_path = staging.join(journal.written.len().to_string());
    staged_files.push((record_path, &record_bytes, FileMode::Private));
    journal.written.push(paths::RECORD.to_owned());
    let journal_bytes = serde_json::to_vec(&journal)?;
    staged_files.push((staging.join("journal"), &journal_bytes, FileMode::Private));
    let created_paths = map_small_items(&staged_files, |(path, bytes, mode)| {
        create_file(path, bytes, *mode).map(|()| path.as_path())
    });
    sync_files(&created_paths.into_iter().collect::<io::Result<Vec<_>>>()?)?;
    sync_directory(&staging)?;

    protect_directory(root, record)?;
    fs::rename(staging.join("journal"), root.join(paths::JOURNAL))?;
    Ok(sync_directory(&root.join(paths::STATE_DIRECTORY))?)
}

/// A project directory keeps its mode; the files with secrets have mode 0600 in any case.
fn protect_directory(root: &Path, record: &BuildRecord) -> Result<()> {
    let is_dedicated = is_dedicated_directory(root)?;
    if is_dedicated && !root.join(paths::RECORD).exists() {
        fs::set_permissions(root, Permissions::from_mode(0o700))?;
    }
    update_gitignore(root, is_dedicated, record.files.keys().map(String::as_str))
        .context("writing .gitignore")
}

fn sync_files(file_paths: &[&Path]) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if file_paths.len() > MAX_SEPARATE_SYNCS {
        return Ok(rustix::fs::syncfs(File::open(file_paths[0])?)?);
    }
    run_disk_operations(file_paths, |path| File::open(path)?.sync_data())
}

/// Creates a file that is never more permissive than `mode`, whatever the umask.
pub(super) fn create_file(path: &Path, bytes: &[u8], mode: FileMode) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    if mode != FileMode::Private {
        file.set_permissions(Permissions::from_mode(mode.permission_bits()))?;
    }
    file.write_all(bytes)
}

//! Resolves and checks the paths that a transaction changes, before anything is committed.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Access, access, statvfs};

use super::FileChanges;
use super::contents::DirectoryContents;
use crate::base::paths;

/// Where the content of `path` is written.
///
/// A symlink under `boot/`, `infra/` or `post-install/` is followed, so that a live configuration
/// file stays current. Any other is replaced: `auth/kubeconfig` may point at `~/.kube/config`.
pub(super) fn resolve_target(root: &Path, path: &str) -> PathBuf {
    let target = root.join(path);
    if paths::is_inventory_output(path) && target.is_symlink() {
        return fs::canonicalize(&target).unwrap_or(target);
    }
    target
}

/// Fails if a change could not be applied, so that no journal is written that can't be replayed.
pub(super) fn check_targets(
    root: &Path,
    changes: &FileChanges,
    after: &DirectoryContents,
) -> Result<()> {
    let mut required_bytes_by_directory = BTreeMap::<PathBuf, u64>::new();
    let archive_paths =
        changes.archived.iter().map(|path| format!("{}/{path}", changes.archive_directory));
    let changed_paths = changes.written.iter().chain(&changes.removed).cloned();
    for path in changed_paths.chain(archive_paths) {
        let is_written = after.files.contains(&path);
        let target = if is_written { resolve_target(root, &path) } else { root.join(&path) };
        check_replaceable(&target)?;
        let size = after.files.get(&path).map_or(0, <[u8]>::len);
        let directory = target.parent().unwrap_or(root).to_owned();
        *required_bytes_by_directory.entry(directory).or_default() += size as u64;
    }
    let staging_device = fs::metadata(root.join(paths::STATE_DIRECTORY))?.dev();
    for (directory, required_bytes) in required_bytes_by_directory {
        let existing = find_writable_ancestor(&directory)?;
        if fs::metadata(existing)?.dev() != staging_device {
            check_free_space(existing, required_bytes)?;
        }
    }
    Ok(())
}

fn check_replaceable(target: &Path) -> Result<()> {
    let Ok(metadata) = fs::symlink_metadata(target) else { return Ok(()) };
    let name = target.display();
    if metadata.is_symlink() {
        ensure!(
            target.is_file(),
            "{name} is a symlink that doesn't point to a regular file; repair or remove it"
        );
        return Ok(());
    }
    ensure!(metadata.is_file(), "{name} must be a regular file; move it elsewhere");
    ensure!(
        !is_mount_point(target),
        "{name} is a mount point, which can't be replaced; mount its directory instead"
    );
    Ok(())
}

#[cfg(target_os = "linux")]
fn is_mount_point(path: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    let status = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    status.is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Only Linux can mount a single file.
#[cfg(not(target_os = "linux"))]
fn is_mount_point(_path: &Path) -> bool {
    false
}

/// `directory` or its nearest existing ancestor, which must be a writable directory.
fn find_writable_ancestor(directory: &Path) -> Result<&Path> {
    let existing = directory.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok());
    let existing = existing.unwrap_or(directory);
    let name = existing.display();
    if existing.is_symlink() && !existing.exists() {
        bail!("{name} is a symlink whose target doesn't exist; repair or remove it");
    }
    ensure!(existing.is_dir(), "{name} must be a directory; move that file elsewhere");
    access(existing, Access::WRITE_OK | Access::EXEC_OK)
        .with_context(|| format!("directory {name} is not writable"))?;
    Ok(existing)
}

fn check_free_space(directory: &Path, required_bytes: u64) -> Result<()> {
    let status = statvfs(directory)?;
    let available_bytes = status.f_bavail.saturating_mul(status.f_frsize);
    ensure!(
        // Some network file systems report no size at all.
        status.f_blocks == 0 || available_bytes >= required_bytes,
        "the file system of {} has {available_bytes} bytes free, but {required_bytes} are required",
        directory.display()
    );
    Ok(())
}

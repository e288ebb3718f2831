//! Exclusive access to an install directory. A run that commits nothing leaves no trace.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{DirectoryContents, FileChanges, journal, transaction};
use crate::base::paths;

const LOCK_FILE: &str = ".oc-upi/lock";

/// A directory that no other run can write to.
pub(crate) struct LockedDirectory {
    root: PathBuf,
    /// The directories that locking created, innermost first.
    created_directories: Vec<PathBuf>,
    _lock_file: File,
}

impl LockedDirectory {
    /// Creates the directory if necessary, locks it, and completes or discards an interrupted run.
    pub(crate) fn lock(root: &Path) -> Result<Self> {
        let describe_action = || format!("locking {}", root.display());
        let state_directory = root.join(paths::STATE_DIRECTORY);
        let created_directories = (state_directory.ancestors())
            .take_while(|directory| !directory.as_os_str().is_empty() && !directory.exists())
            .map(Path::to_owned)
            .collect();
        fs::create_dir_all(root).with_context(describe_action)?;
        let mut builder = DirBuilder::new();
        builder
            .mode(0o700)
            .recursive(true)
            .create(&state_directory)
            .with_context(describe_action)?;
        let lock_path = root.join(LOCK_FILE);
        let lock_file = File::create(&lock_path).with_context(describe_action)?;
        let is_locked = match lock_file.try_lock() {
            // A run that failed may have unlinked the file between its creation and the lock.
            Ok(()) => lock_file.metadata().with_context(describe_action)?.nlink() > 0,
            Err(TryLockError::WouldBlock) => false,
            Err(TryLockError::Error(error)) => return Err(error).with_context(describe_action),
        };
        if !is_locked {
            bail!("another oc-upi process has locked {}; wait until it exits", root.display());
        }
        journal::replay_journal(root)?;
        Ok(Self { root: root.to_owned(), created_directories, _lock_file: lock_file })
    }

    /// The parent of the installer's working directory. The next run clears it after a kill.
    pub(crate) fn get_scratch_parent(&self) -> PathBuf {
        self.root.join(journal::STAGING_DIRECTORY)
    }

    /// Changes the directory from `before`, as it was read under this lock, to `after`.
    pub(crate) fn commit(
        &self,
        before: &DirectoryContents,
        after: &DirectoryContents,
    ) -> Result<FileChanges> {
        transaction::commit_changes(&self.root, before, after)
    }
}

impl Drop for LockedDirectory {
    // `remove_dir` fails on a directory that has content, which must then stay.
    fn drop(&mut self) {
        let _ = fs::remove_dir(self.get_scratch_parent());
        if [paths::RECORD, paths::JOURNAL].iter().all(|path| !self.root.join(path).exists()) {
            let _ = fs::remove_file(self.root.join(LOCK_FILE));
            let _ = self.created_directories.iter().try_for_each(fs::remove_dir);
        }
    }
}

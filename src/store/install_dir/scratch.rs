//! A private temporary directory in which the installer runs, apart from the install directory.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::contents::read_installer_files;
use super::transaction::create_file;
use crate::base::file_set::{FileMode, FileSet};
use crate::base::paths;
use crate::base::signals::DeferredTermination;

/// Contains secrets, so it is removed even if the process is interrupted.
pub(crate) struct ScratchDirectory {
    directory: TempDir,
    /// Declared last, so that it is dropped after the directory is removed.
    _termination: DeferredTermination,
}

impl ScratchDirectory {
    /// Creates a directory in `parent` that contains the installer's files among `files`.
    pub(crate) fn with_files(parent: &Path, files: &FileSet) -> Result<Self> {
        let describe_action = || format!("writing to {}", parent.display());
        let scratch = Self::create_in(parent).with_context(describe_action)?;
        for (path, file) in files.iter().filter(|(path, _)| paths::is_installer_path(path)) {
            scratch.write_file(path, &file.bytes).with_context(describe_action)?;
        }
        Ok(scratch)
    }

    fn create_in(parent: &Path) -> Result<Self> {
        let termination = DeferredTermination::begin()?;
        fs::create_dir_all(parent)?;
        let mut builder = tempfile::Builder::new();
        builder.permissions(Permissions::from_mode(0o700));
        let directory = builder.tempdir_in(std::path::absolute(parent)?)?;
        Ok(Self { directory, _termination: termination })
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    pub(crate) fn write_file(&self, path: &str, bytes: &[u8]) -> Result<PathBuf> {
        let full_path = self.path().join(path);
        fs::create_dir_all(full_path.parent().unwrap_or(self.path()))?;
        create_file(&full_path, bytes, FileMode::Private)?;
        Ok(full_path)
    }

    /// The installer's files as they are now.
    pub(crate) fn read_files(&self) -> Result<FileSet> {
        let mut files = read_installer_files(self.path())?;
        files.make_private(|_| true);
        Ok(files)
    }
}

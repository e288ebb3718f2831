//! An install directory that a command edits in memory.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::BuildOptions;
use super::installer_search::InstallerSearch;
use crate::base::diagnostics::{Report, Severity};
use crate::base::paths;
use crate::store::install_dir::{DirectoryContents, FileChanges, LockedDirectory, Stage};

pub(super) struct Workspace<'a> {
    pub root: &'a Path,
    pub options: &'a BuildOptions,
    pub installer_search: InstallerSearch<'a>,
    /// The directory as it was read.
    pub before: DirectoryContents,
    pub contents: DirectoryContents,
    /// Warnings and notes. An error ends the run.
    pub report: Report,
    /// The names of the rules whose warnings the cluster file suppresses.
    pub allowed_rules: Vec<String>,
    /// `None` in a dry run.
    lock: Option<LockedDirectory>,
}

impl<'a> Workspace<'a> {
    pub(crate) fn open(root: &'a Path, options: &'a BuildOptions) -> Result<Self> {
        let lock = LockedDirectory::lock(root)?;
        Ok(Self { lock: Some(lock), ..Self::open_for_dry_run(root, options)? })
    }

    pub(crate) fn open_for_dry_run(root: &'a Path, options: &'a BuildOptions) -> Result<Self> {
        let before = DirectoryContents::read(root)?;
        let mut contents = before.clone();
        // The installer leaves its files readable by the group.
        contents.files.make_private(|path| !paths::is_inventory_output(path));
        Ok(Self {
            root,
            options,
            installer_search: InstallerSearch::new(options),
            before,
            contents,
            report: Report::default(),
            allowed_rules: Vec::new(),
            lock: None,
        })
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.lock.is_none()
    }

    pub(crate) fn detect_stage(&self) -> Stage {
        self.contents.detect_stage()
    }

    /// The directory in which the installer's working directories are created.
    pub(crate) fn get_scratch_parent(&self) -> PathBuf {
        match &self.lock {
            Some(lock) => lock.get_scratch_parent(),
            None => self.options.environment.get_temporary_directory(),
        }
    }

    /// Fails on errors, and with `--strict` on warnings that are not allowed.
    pub(crate) fn fail_on_findings(&mut self) -> Result<(), Report> {
        self.report.suppress_warnings(&self.allowed_rules);
        if self.options.is_strict && self.report.count_findings(Severity::Warning) > 0 {
            self.report.add_note("with --strict, warnings fail the build");
            return Err(std::mem::take(&mut self.report));
        }
        self.report.fail_on_errors()
    }

    /// Writes all edits in one transaction. A dry run only lists them.
    pub(crate) fn commit(&mut self) -> Result<FileChanges> {
        self.fail_on_findings()?;
        self.contents.record.stage = self.detect_stage();
        match &self.lock {
            Some(lock) => lock.commit(&self.before, &self.contents),
            None => Ok(FileChanges::between(&self.before, &self.contents)),
        }
    }
}

//! The inputs and helpers that all directory rules share.

use std::path::Path;

use time::OffsetDateTime;

use crate::base::diagnostics::{Report, rules};
use crate::base::file_set::FileSet;
use crate::base::yaml::Location;
use crate::model::installer_state::{self, InstallerState};
use crate::model::release::Release;

rules! {
    CORRUPT_FILE = "file-damaged": "An Ignition config or the installer's state file cannot be parsed, for example after a truncated copy or a change of encoding.";
}

/// The last resort of several findings, with its consequence.
pub(crate) const NEW_CLUSTER_HELP: &str = "run `oc-upi build --fresh`, which creates a new cluster and \
                                erases the disks of installed nodes at their next network boot";

pub(crate) struct DirectoryContext<'a> {
    pub root: &'a Path,
    pub files: &'a FileSet,
    pub state: Option<InstallerState>,
    /// The requested release, or else the one that the manifests specify.
    pub release: Option<Release>,
    pub now: OffsetDateTime,
}

impl DirectoryContext<'_> {
    pub(crate) fn locate_file(&self, path: &str) -> Location {
        locate_file(self.root, path)
    }

    pub(crate) fn has_file(&self, path: &str) -> bool {
        self.files.contains(path)
    }

    pub(crate) fn report_corrupt_file(
        &self,
        path: &str,
        expected_format: &str,
        report: &mut Report,
    ) {
        let message = format!("{path} is corrupt: expected {expected_format}");
        let help = "restore it from a backup, byte for byte";
        report.add_error(&CORRUPT_FILE, self.locate_file(path), message, help);
    }
}

pub(crate) fn locate_file(root: &Path, path: &str) -> Location {
    Location::from_file(root.join(path).display().to_string())
}

pub(crate) fn detect_manifest_release(files: &FileSet) -> Option<Release> {
    installer_state::detect_release(|path| files.get(path).map(<[u8]>::to_vec)).ok()
}

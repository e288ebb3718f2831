//! Runs the lint of `oc-upi check DIR` when a directory is sealed, which makes its manifests final.

use std::path::Path;

use anyhow::Result;

use super::workspace::Workspace;
use crate::base::diagnostics::Report;
use crate::base::file_set::{self, FileMode, FileSet};
use crate::base::paths;
use crate::model::kubernetes::machines::detect_machine_kind;
use crate::model::release::Release;
use crate::store::install_dir::read_unmanaged_manifests;
use crate::validate::directory::lint_manifest_files;

pub(super) fn lint_before_sealing(workspace: &mut Workspace, release: &Release) -> Result<()> {
    let mut files = read_unmanaged_manifests(workspace.root)?;
    if files.iter().next().is_some() || has_unlinted_manifests(workspace) {
        files.merge(workspace.contents.files.filter_paths(paths::is_installer_path));
        lint_files(workspace, workspace.root, files, release);
    }
    Ok(workspace.fail_on_findings()?)
}

/// Lints the manifests inside a bootstrap.ign that the user generated from oc-upi's manifests.
/// The cluster of any other directory may have been running for years.
pub(super) fn lint_imported_manifests(workspace: &mut Workspace, release: &Release) -> Result<()> {
    let bootstrap = workspace.contents.parse_bootstrap_ign()?;
    if let Some(bootstrap) = bootstrap.filter(|_| workspace.contents.record.renderer.is_some()) {
        let mut files = FileSet::default();
        for path in bootstrap.asset_paths().filter(|path| file_set::is_manifest(path)) {
            files.add(path, FileMode::Private, bootstrap.read_asset(path).unwrap_or_default());
        }
        lint_files(workspace, &workspace.root.join(paths::BOOTSTRAP_IGN), files, release);
    }
    Ok(workspace.fail_on_findings()?)
}

/// Findings show each file's path below `label`.
fn lint_files(workspace: &mut Workspace, label: &Path, mut files: FileSet, release: &Release) {
    files.retain(|path, file| !is_installer_machine_set(workspace, path, &file.bytes));
    let mut report = Report::default();
    lint_manifest_files(label, &files, Some(release), &mut report);
    // The cluster file's add-ons have been reported at their sources.
    let reported = &workspace.report.findings;
    report.findings.retain(|finding| {
        !reported
            .iter()
            .any(|earlier| earlier.rule == finding.rule && earlier.message == finding.message)
    });
    workspace.report.append_report(report);
}

/// False if all manifests are generated ones or add-ons, which were linted at their sources.
fn has_unlinted_manifests(workspace: &Workspace) -> bool {
    let Workspace { before, contents, .. } = workspace;
    let is_edited = |path: &str, bytes: &[u8]| {
        before.files.get(path) == Some(bytes) && !before.is_generated(path)
    };
    let is_deleted = |path: &String| file_set::is_manifest(path) && !contents.files.contains(path);
    // Add-ons are in openshift/, and the output of ccoctl is in manifests/.
    let mut input_keys =
        contents.record.snapshot.iter().flat_map(|snapshot| snapshot.manifest_inputs.keys());
    contents.record.renderer.is_none()
        || input_keys.any(|key| key.starts_with("manifests/"))
        || contents.record.files.keys().any(is_deleted)
        || contents.files.iter_manifests().any(|(path, file)| is_edited(path, &file.bytes))
}

/// The installer's MachineSets remain only if the user has chosen to keep them.
fn is_installer_machine_set(workspace: &Workspace, path: &str, bytes: &[u8]) -> bool {
    let before = &workspace.before;
    let is_added_by_user = || {
        before.record.renderer.is_some()
            && before.files.contains(path)
            && !before.is_generated(path)
    };
    detect_machine_kind(path, bytes) == Some("MachineSet") && !is_added_by_user()
}

//! Rules on an install directory, whether `oc-upi` or `openshift-install` created it.

mod certificates;
mod context;
mod discarded_edits;
mod ignition_specs;
mod manifests;
mod mixed_runs;
pub(crate) mod verify;

use std::path::Path;

use time::OffsetDateTime;

use self::context::{DirectoryContext, detect_manifest_release};
pub(crate) use self::manifests::lint_manifest_files;
use self::verify::BootstrapVerifier;
use crate::base::diagnostics::{Report, Severity};
use crate::base::file_set::FileSet;
use crate::base::paths;
use crate::model::bootstrap_ign::BootstrapIgn;
use crate::model::installer_state::{self, InstallerState};
use crate::model::release::Release;

/// Checks `files`, the installer's files and `rendered/` of a directory. `root` only labels findings.
pub(crate) fn validate_directory(
    root: &Path,
    files: &FileSet,
    requested_release: Option<&Release>,
    now: OffsetDateTime,
    report: &mut Report,
) {
    let state = InstallerState::from_files(files).ok();
    let release = requested_release.cloned().or_else(|| detect_manifest_release(files));
    let mut directory = DirectoryContext { root, files, state, release, now };
    if directory.has_file(paths::INSTALLER_STATE) && directory.state.is_none() {
        directory.report_corrupt_file(paths::INSTALLER_STATE, "a JSON object", report);
    }
    let mut candidates = [paths::BOOTSTRAP_IGN, paths::IN_PLACE_IGN].into_iter();
    match candidates.find_map(|path| Some((path, BootstrapIgn::parse(files.get(path)?)))) {
        None => check_unsealed_directory(&directory, report),
        Some((path, Ok(bootstrap))) if bootstrap.read_asset(paths::CLUSTER_CONFIG).is_none() => {
            report.add_note(format!(
                "{path} does not contain {}, so no file was compared with it",
                paths::CLUSTER_CONFIG
            ));
        }
        Some((path, Ok(bootstrap))) => {
            let embedded_release =
                installer_state::detect_release(|path| bootstrap.read_asset(path)).ok();
            directory.release = requested_release.cloned().or(embedded_release);
            let verifier = BootstrapVerifier { root, files, bootstrap: &bootstrap };
            if let Some(release) = requested_release {
                verifier.verify_embedded_release(release, None, report);
            }
            check_sealed_directory(&directory, path, &verifier, report);
        }
        // `check_ignition_specs` reports it.
        Some((_, Err(_))) => {}
    }
    ignition_specs::check_ignition_specs(&directory, report);
}

fn check_unsealed_directory(directory: &DirectoryContext, report: &mut Report) {
    certificates::check_state_certificates(directory, report);
    discarded_edits::check_discarded_manifests(directory, report);
    mixed_runs::compare_with_manifests(directory, report);
    lint_manifest_files(directory.root, directory.files, directory.release.as_ref(), report);
}

fn check_sealed_directory(
    directory: &DirectoryContext,
    bootstrap_path: &str,
    verifier: &BootstrapVerifier,
    report: &mut Report,
) {
    let bootstrap = verifier.bootstrap;
    certificates::check_bootstrap_certificates(directory, bootstrap_path, bootstrap, report);
    verifier.verify_cluster_identity(report);
    mixed_runs::compare_with_bootstrap(directory, bootstrap_path, bootstrap, report);
    // The installer deletes the manifests that it reads, so any that remain were added afterwards.
    verifier.verify_manifests("", Severity::Error, report);
    verifier.verify_manifests(paths::RENDERED, Severity::Warning, report);
    manifests::lint_embedded_manifests(directory, bootstrap_path, bootstrap, report);
}

//! Directory states in which `create ignition-configs` discards manifests, with at most a warning.

use super::context::DirectoryContext;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::paths;
use crate::model::installer_state::{self, InstallerState};

rules! {
    EDITS_DISCARDED = "edits-discarded": "The installer would regenerate manifests instead of reading them, and discard every edit.";
}

pub(super) fn check_discarded_manifests(directory: &DirectoryContext, report: &mut Report) {
    if !directory.has_file(paths::CLUSTER_CONFIG) && !directory.has_file(paths::SCHEDULER) {
        return check_premature_manifests(directory, report);
    }
    check_required_files(directory, report);
    if let Some(state) = &directory.state {
        check_restored_install_config(directory, state, report);
        check_version_file(directory, state, report);
        check_pointer_configs(directory, state, report);
    }
}

fn check_required_files(directory: &DirectoryContext, report: &mut Report) {
    for (path, consequence, help) in [
        (paths::CLUSTER_CONFIG, "all of manifests/", "restore it, or render the manifests again"),
        (
            paths::INSTALLER_STATE,
            "the cluster's ID and certificates",
            "copy this hidden file together with the manifests",
        ),
    ] {
        if !directory.has_file(path) {
            let message = format!("{path} is missing, so the installer regenerates {consequence}");
            report.add_error(&EDITS_DISCARDED, directory.locate_file(path), message, help);
        }
    }
}

fn check_restored_install_config(
    directory: &DirectoryContext,
    state: &InstallerState,
    report: &mut Report,
) {
    if !directory.has_file(paths::INSTALL_CONFIG) {
        return;
    }
    // Some releases accept a copy that is identical to the file recorded in the state.
    let is_file_recorded = state.get(installer_state::INSTALL_CONFIG)["file"].is_object();
    report.add_finding(
        Severity::error_if(!is_file_recorded),
        &EDITS_DISCARDED,
        directory.locate_file(paths::INSTALL_CONFIG),
        "the installer treats install-config.yaml as a new input and discards the manifests",
        "move install-config.yaml out of the directory",
    );
}

fn check_version_file(directory: &DirectoryContext, state: &InstallerState, report: &mut Report) {
    let path = installer_state::VERSION_FILE;
    if is_modified(directory, state, path, installer_state::VERSION) {
        let message = format!("{path} was modified, so the installer discards openshift/");
        let help = "revert the edit, or delete the file";
        report.add_error(&EDITS_DISCARDED, directory.locate_file(path), message, help);
    }
}

fn check_pointer_configs(
    directory: &DirectoryContext,
    state: &InstallerState,
    report: &mut Report,
) {
    for (role, asset) in state.list_pointer_assets() {
        let consequence =
            format!("the installer regenerates the {role} Machines and MachineConfigs");
        let pointer_path = format!("{role}.ign");
        if is_modified(directory, state, &pointer_path, asset) {
            let message = format!("{pointer_path} was modified, so {consequence}");
            let help = "run `oc-upi ignition`, which preserves the edit, or edit the file after \
                        bootstrap.ign is generated";
            report.add_error(&EDITS_DISCARDED, directory.locate_file(&pointer_path), message, help);
        }
        let secret_path = paths::get_user_data_secret_path(role);
        if !directory.has_file(&secret_path) {
            let message = format!("{secret_path} is missing, so {consequence}");
            let help = "restore it; delete only the Machine and MachineSet files";
            report.add_warning(
                &EDITS_DISCARDED,
                directory.locate_file(&secret_path),
                message,
                help,
            );
        }
    }
}

/// Whether the file at `path` differs from the copy that the state file stores for `asset`.
fn is_modified(
    directory: &DirectoryContext,
    state: &InstallerState,
    path: &str,
    asset: &str,
) -> bool {
    directory
        .files
        .get(path)
        .is_some_and(|bytes| state.get_file_data(asset).as_deref() != Some(bytes))
}

/// While install-config.yaml exists, only `create manifests` reads additional manifests.
fn check_premature_manifests(directory: &DirectoryContext, report: &mut Report) {
    if directory.has_file(paths::INSTALL_CONFIG)
        && let Some((path, _)) = directory.files.iter_manifests().next()
    {
        let message = format!(
            "`create ignition-configs` ignores {path} until the installer's manifests are generated"
        );
        let help = "run `oc-upi manifests` or `openshift-install create manifests` first";
        report.add_warning(&EDITS_DISCARDED, directory.locate_file(path), message, help);
    }
}

//! Brings built-in manifests in line with the installer that is about to seal them.
//!
//! Patch releases change what the installer renders. This is a three-way merge: the base is the
//! built-in output, rendered again from the directory's identity; one side is the installer's
//! output, converted to that identity; the other is the directory with its edits and add-ons.

mod equivalence;
mod identity_map;
mod merge;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::Result;
use identity_map::IdentityMap;
use merge::{MergeSummary, merge_renderings};

use crate::base::diagnostics::Report;
use crate::base::file_set::FileSet;
use crate::model::install_config::resolved::Platform;
use crate::model::install_config::{InstallConfig, ResolvedConfig};
use crate::model::installer_state::ClusterIdentity;
use crate::render::manifests::CloudInputs;
use crate::render::manifests::builtin::render_builtin_manifests;
use crate::render::manifests::edits::{MachineSetPolicy, remove_machines};
use crate::store::installer::Installer;
use crate::store::installer::manifests::{create_manifests, create_manifests_without_network};

/// Applies to `files`, which the built-in renderer rendered from `config`, whatever `installer`
/// renders differently, and adds notes to `report`. It contacts no host, and so leaves `files`
/// unchanged on a platform that the installer cannot render offline.
pub(crate) fn reconcile_with_installer(
    installer: &Installer,
    config: &InstallConfig,
    files: &mut FileSet,
    scratch_parent: &Path,
    report: &mut Report,
) -> Result<()> {
    let resolved = config.resolve()?;
    let installer_files = match resolved.platform {
        Platform::None => create_manifests(installer, config, None, scratch_parent, report),
        // The installer tries to log in to each vCenter, and renders without it if that fails.
        Platform::Vsphere(_) => create_manifests_without_network(installer, config, scratch_parent),
        Platform::Aws(_) | Platform::Gcp(_) | Platform::Other(_) => return Ok(()),
    };
    match installer_files.and_then(|output| merge_installer_output(&resolved, output, files)) {
        Ok((merged_files, summary)) => {
            *files = merged_files;
            report_summary(&summary, installer, report);
        }
        Err(error) => report.add_note(format!(
            "the built-in manifests were not compared with those of the {} installer: {error:#}",
            installer.version
        )),
    }
    Ok(())
}

fn merge_installer_output(
    config: &ResolvedConfig,
    mut installer_files: FileSet,
    files: &FileSet,
) -> Result<(FileSet, MergeSummary)> {
    remove_machines(&mut installer_files, MachineSetPolicy::Remove);
    let identity = ClusterIdentity::from_files(files)?;
    let identity_map =
        IdentityMap::new(&ClusterIdentity::from_files(&installer_files)?, &identity)?;
    let base_files = render_builtin_manifests(config, &CloudInputs::default(), &identity)?;
    merge_renderings(&base_files, &installer_files, &identity_map, files)
}

fn report_summary(summary: &MergeSummary, installer: &Installer, report: &mut Report) {
    let version = &installer.version;
    if !summary.updated_paths.is_empty() {
        report.add_note(format!(
            "the {version} installer's output differs from the built-in renderer's; used the \
             installer's content for {}",
            summary.updated_paths.join(", ")
        ));
    }
    if !summary.conflicting_paths.is_empty() {
        report.add_note(format!(
            "the {version} installer renders other values where you made edits or additions; kept \
             yours for {}",
            summary.conflicting_paths.join(", ")
        ));
    }
    if !summary.foreign_key_paths.is_empty() {
        report.add_note(format!(
            "did not use the {version} installer's {}, because its keys belong to another root CA; \
             if the cluster needs them, build a new directory with `--renderer installer`",
            summary.foreign_key_paths.join(", ")
        ));
    }
}

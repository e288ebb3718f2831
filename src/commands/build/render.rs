//! The stages from install-config to the edited manifests.

use anyhow::{Context, Result, bail, ensure};

use super::inputs::ManifestInputs;
use super::installer_search::FETCH_HELP;
use super::workspace::Workspace;
use super::{RendererChoice, update};
use crate::base::diagnostics::{Report, rules};
use crate::base::file_set::{self, FileEntry, FileMode, FileSet};
use crate::base::{paths, yaml};
use crate::commands::lint::addons::apply_addons;
use crate::model::install_config::resolved::Platform;
use crate::render::manifests::builtin;
use crate::render::manifests::edits::{self, MachineSetPolicy};
use crate::store::install_dir::Renderer;
use crate::store::installer::Installer;
use crate::store::installer::manifests::create_manifests;

rules! {
    NO_RENDERER = "no-renderer": "The release has no built-in renderer and its installer is not available, so only install-config.yaml and the DNS, DHCP, load balancer and request files are written.";
}

pub(super) fn write_install_config(workspace: &mut Workspace, inputs: &ManifestInputs) {
    let text = yaml::to_string(&inputs.config.raw.value);
    // The copy remains if the user runs the installer, which deletes its input.
    for path in [paths::INSTALL_CONFIG.to_owned(), paths::to_rendered_path(paths::INSTALL_CONFIG)] {
        workspace.contents.files.add(path, FileMode::Private, text.as_str());
    }
    workspace.contents.record.release = Some(inputs.config.release.clone());
}

/// False, with a warning, if the network files must be written without manifests: other teams need
/// them weeks before anyone has the installer.
pub(super) fn can_render_manifests(
    workspace: &mut Workspace,
    inputs: &ManifestInputs,
) -> Result<bool> {
    let release = &inputs.config.release;
    let Some(cluster) =
        inputs.cluster.as_ref().filter(|cluster| cluster.spec.platform.is_on_premises())
    else {
        return Ok(true);
    };
    if release.has_builtin_renderer()
        || workspace.options.renderer != RendererChoice::Auto
        || select_installer(workspace, inputs)?.is_some()
    {
        return Ok(true);
    }
    workspace.report.add_warning(
        &NO_RENDERER,
        cluster.get_field("release"),
        format!("no manifests or Ignition configs were written: release {release} has no built-in renderer, and its installer was not found"),
        FETCH_HELP,
    );
    Ok(false)
}

/// Renders the base manifests and edits them. install-config.yaml moves to `rendered/`, since
/// beside the manifests it would make the installer discard them.
pub(super) fn render_edited_manifests(
    workspace: &mut Workspace,
    inputs: &ManifestInputs,
) -> Result<()> {
    let mut manifests = match select_installer(workspace, inputs)? {
        Some(installer) => render_installer_manifests(workspace, inputs, &installer)?,
        None => render_builtin_manifests(workspace, inputs)?,
    };
    edits::remove_machines(&mut manifests, inputs.get_machine_set_policy());
    let files = &mut workspace.contents.files;
    if let Some(original) = files.remove(paths::INSTALL_CONFIG) {
        let entry = FileEntry { mode: FileMode::Private, ..original };
        files.add_entry(paths::to_rendered_path(paths::INSTALL_CONFIG), entry);
    }
    files.merge(manifests);
    apply_cluster_edits(workspace, inputs)
}

fn select_installer(
    workspace: &mut Workspace,
    inputs: &ManifestInputs,
) -> Result<Option<Installer>> {
    if workspace.options.renderer == RendererChoice::Builtin {
        return Ok(None);
    }
    let installer =
        workspace.installer_search.find_installer(&inputs.resolved, &mut workspace.report)?;
    workspace.fail_on_findings()?;
    if workspace.options.renderer == RendererChoice::Installer {
        let release = &inputs.config.release;
        return installer
            .with_context(|| format!("the installer of {release} was not found; {FETCH_HELP}"))
            .map(Some);
    }
    Ok(installer)
}

fn render_installer_manifests(
    workspace: &mut Workspace,
    inputs: &ManifestInputs,
    installer: &Installer,
) -> Result<FileSet> {
    workspace.contents.record.renderer = Some(Renderer::Installer);
    workspace.contents.record.release = Some(installer.version.clone());
    let cloud = &inputs.content.cloud;
    let scratch_parent = workspace.get_scratch_parent();
    let result = create_manifests(
        installer,
        &inputs.config,
        cloud.credentials.as_ref(),
        &scratch_parent,
        &mut workspace.report,
    );
    if let Err(error) = &result
        && !matches!(inputs.resolved.platform, Platform::None)
    {
        let mut unsupported = Report::default();
        builtin::check_builtin_support(&inputs.config, cloud, &mut unsupported);
        if !unsupported.has_errors() {
            bail!("{error:#}\nhelp: `--renderer builtin` needs no access to the platform's API");
        }
    }
    let mut files = result?;
    builtin::replace_cloud_credentials(&mut files, &inputs.resolved, cloud)?;
    Ok(files)
}

fn render_builtin_manifests(workspace: &mut Workspace, inputs: &ManifestInputs) -> Result<FileSet> {
    let release = &inputs.config.release;
    workspace.contents.record.renderer = Some(Renderer::Builtin);
    workspace.contents.record.release = Some(release.clone());
    builtin::check_builtin_support(&inputs.config, &inputs.content.cloud, &mut workspace.report);
    workspace.fail_on_findings()?;
    ensure!(
        inputs.get_machine_set_policy() == MachineSetPolicy::Remove,
        "keepMachineSets requires the installer of {release} as the renderer; {FETCH_HELP}"
    );
    let identity = builtin::generate_identity(&inputs.resolved, workspace.options.now)?;
    builtin::render_builtin_manifests(&inputs.resolved, &inputs.content.cloud, &identity)
}

/// Applies the cluster file to the base manifests of any renderer, and records the inputs.
pub(super) fn apply_cluster_edits(
    workspace: &mut Workspace,
    inputs: &ManifestInputs,
) -> Result<()> {
    workspace.contents.record.snapshot = Some(inputs.create_snapshot());
    workspace.contents.record.format_1_inputs.clear();
    if let Some(cluster) = &inputs.cluster {
        let files = &mut workspace.contents.files;
        if inputs.config.release.has_masters_schedulable() {
            edits::set_masters_schedulable(files, cluster.inventory.masters_schedulable())?;
        }
        apply_addons(
            cluster,
            &inputs.content.addons,
            inputs.content.ccoctl_files.clone(),
            files,
            &mut workspace.report,
        );
        workspace.fail_on_findings()?;
        update::record_inventory(workspace, cluster, &inputs.config)?;
    }
    update_rendered_copies(&mut workspace.contents.files);
    Ok(())
}

/// Copies the manifests to `rendered/`, including the user's edits.
pub(super) fn update_rendered_copies(files: &mut FileSet) {
    let mut copies = FileSet::default();
    for (path, file) in files.iter_manifests() {
        let entry = FileEntry { mode: FileMode::Private, ..file.clone() };
        copies.add_entry(paths::to_rendered_path(path), entry);
    }
    files.retain(|path, _| !path.strip_prefix(paths::RENDERED).is_some_and(file_set::is_manifest));
    files.merge(copies);
}

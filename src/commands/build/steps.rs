//! The commands that run one stage each.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::action::Rejection;
use super::cluster_build::{BuildGoal, BuildHooks, run_build};
use super::comparison::compare_with_directory;
use super::inputs::{ClusterContent, ManifestInputs};
use super::rejection::describe_rejection;
use super::summary::{BuildResult, summarize_run};
use super::workspace::Workspace;
use super::{
    BuildOptions, BuildSummary, adopt, checks, inventory_files, render, require_install_directory,
    seal, staleness, stored, update,
};
use crate::base::file_set::FileMode;
use crate::base::format::format_count;
use crate::base::paths;
use crate::model::cluster::{Cluster, Platform};
use crate::model::release::Release;
use crate::model::snapshot::MASTERS_SCHEDULABLE_KEY;
use crate::render::manifests::CloudInputs;
use crate::render::manifests::edits::{self, MachineSetPolicy};
use crate::store::install_dir::{RetentionPolicy, Stage};
use crate::validate;

/// The `install-config` command.
pub(crate) fn write_install_config(
    root: &Path,
    cluster: &Cluster,
    options: &BuildOptions,
) -> Result<BuildSummary> {
    ensure!(
        cluster.spec.platform != Platform::Aro,
        "`platform: aro` has no install-config, since Azure runs the installer; use `oc-upi build`"
    );
    run_build(root, cluster, options, &BuildHooks::default(), BuildGoal::InstallConfig)
}

/// The `manifests` command. `cloud` overrides the values of a stored cluster file.
pub(crate) fn render_manifests(
    root: &Path,
    release: Option<&Release>,
    cloud: CloudInputs,
    options: &BuildOptions,
) -> Result<BuildSummary> {
    run_step(root, "install-config", options, |workspace| {
        render_stored_config(workspace, release, cloud)
    })
}

/// The `scheduler` command.
pub(crate) fn set_scheduler(
    root: &Path,
    masters_schedulable: bool,
    options: &BuildOptions,
) -> Result<BuildSummary> {
    run_step(root, "manifests", options, |workspace| {
        edit_scheduler_manifest(workspace, masters_schedulable)
    })
}

/// The `ignition` command.
pub(crate) fn generate_ignition(
    root: &Path,
    release: Option<&Release>,
    options: &BuildOptions,
) -> Result<BuildSummary> {
    run_step(root, "manifests", options, |workspace| complete_ignition(workspace, release))
}

fn run_step(
    root: &Path,
    previous_command: &str,
    options: &BuildOptions,
    edit_workspace: impl FnOnce(&mut Workspace) -> Result<()>,
) -> Result<BuildSummary> {
    require_install_directory(root, previous_command)?;
    let mut workspace = Workspace::open(root, options)?;
    edit_workspace(&mut workspace)?;
    let changes = workspace.commit()?;
    let contents = &workspace.contents;
    let has_ignition = contents.files.contains(paths::METADATA);
    let result = BuildResult {
        cluster: stored::load_cluster(contents, &options.environment)?,
        config: has_ignition
            .then(|| stored::load_applied_config(root, contents).ok())
            .flatten()
            .map(Rc::new),
        ..BuildResult::default()
    };
    summarize_run(workspace, &changes, &result)
}

fn render_stored_config(
    workspace: &mut Workspace,
    release: Option<&Release>,
    cloud: CloudInputs,
) -> Result<()> {
    if !workspace.contents.files.contains(paths::INSTALL_CONFIG) {
        adopt::adopt_installer_output(workspace)?;
    }
    let mut config_path = paths::INSTALL_CONFIG.to_owned();
    if !workspace.contents.files.contains(&config_path) {
        config_path = paths::to_rendered_path(paths::INSTALL_CONFIG);
    }
    let original_bytes = workspace.contents.files.get(&config_path).unwrap_or_default().to_vec();
    let inputs = load_stored_inputs(workspace, &config_path, release, cloud)?;
    if let Some(comparison) = compare_with_directory(workspace, &inputs)?
        && update::resolve_action(workspace, &comparison.action)?.is_some()
    {
        workspace.contents.files.remove(paths::INSTALL_CONFIG);
        return import_new_bootstrap_ign(workspace);
    }
    workspace.contents.files.add(paths::INSTALL_CONFIG, FileMode::Private, original_bytes);
    render::render_edited_manifests(workspace, &inputs)
}

fn load_stored_inputs(
    workspace: &mut Workspace,
    config_path: &str,
    release: Option<&Release>,
    cloud: CloudInputs,
) -> Result<ManifestInputs> {
    let document = stored::load_config_document(workspace.root, &workspace.contents, config_path)?;
    let document = document.with_context(|| {
        let root = workspace.root.display();
        format!("{root} has no install-config.yaml; put one there, or run `oc-upi install-config --dir {root}` first")
    })?;
    let release = match release.or(workspace.contents.record.release.as_ref()) {
        Some(release) => release.clone(),
        None => workspace.installer_search.find_any_installer()?.version,
    };
    let report = &mut workspace.report;
    let config =
        checks::check_install_config_document(document, &release, workspace.options.now, report);
    let cluster = stored::load_cluster(&workspace.contents, &workspace.options.environment)?;
    let mut content = ClusterContent::default();
    if let Some(cluster) = &cluster {
        workspace.allowed_rules.clone_from(&cluster.spec.allow);
        content = ClusterContent::load(cluster, report);
        if cloud.credentials.is_none() && !cluster.spec.platform.is_on_premises() {
            validate::platform::check_cloud_credentials(cluster, &config, report);
        }
    }
    content.cloud.public_zone = cloud.public_zone.or(content.cloud.public_zone);
    content.cloud.credentials = cloud.credentials.or(content.cloud.credentials);
    workspace.fail_on_findings()?;
    ManifestInputs::new(config, cluster, content)
}

fn edit_scheduler_manifest(workspace: &mut Workspace, masters_schedulable: bool) -> Result<()> {
    require_manifests(workspace)?;
    let contents = &mut workspace.contents;
    if contents.detect_stage() == Stage::Sealed {
        if edits::get_masters_schedulable(&contents.files) != Some(masters_schedulable) {
            let rejection = Rejection::Settings(vec![MASTERS_SCHEDULABLE_KEY.to_owned()]);
            bail!(describe_rejection(&rejection, workspace.root));
        }
        return import_new_bootstrap_ign(workspace);
    }
    let has_no_workers = match stored::load_cluster(contents, &workspace.options.environment)? {
        Some(cluster) => cluster.inventory.worker_count() == 0,
        None => contents.files.parse_value(&paths::to_rendered_path(paths::INSTALL_CONFIG))?["bootstrapInPlace"].is_object(),
    };
    ensure!(
        masters_schedulable || !has_no_workers,
        "this cluster has no workers, so with unschedulable masters its routers and console would \
         never start\nhelp: add workers, or pass --masters-schedulable true"
    );
    edits::set_masters_schedulable(&mut contents.files, masters_schedulable)?;
    for path in [paths::SCHEDULER.to_owned(), paths::to_rendered_path(paths::SCHEDULER)] {
        contents.set_retention(path, RetentionPolicy::Continue);
    }
    render::update_rendered_copies(&mut contents.files);
    // The ingress backends depend on this setting.
    if contents.files.contains(paths::METADATA) {
        inventory_files::rewrite_stored_inventory(workspace)?;
    }
    Ok(())
}

fn complete_ignition(workspace: &mut Workspace, requested_release: Option<&Release>) -> Result<()> {
    require_manifests(workspace)?;
    let recorded_release = workspace.contents.record.release.as_ref();
    if let Some((recorded, requested)) = recorded_release.zip(requested_release) {
        ensure!(
            recorded.overlaps_with(requested),
            "the manifests are for release {recorded}, not {requested}"
        );
    }
    let release =
        recorded_release.filter(|release| release.exact_version().is_some()).or(requested_release);
    let config = stored::load_rendered_config(workspace.root, &workspace.contents, release)?;
    workspace.contents.record.release = Some(config.release.clone());
    staleness::check_cluster_file_unchanged(workspace)?;
    if workspace.detect_stage() == Stage::Rendered {
        ensure!(
            !workspace.contents.files.contains(paths::INSTALL_CONFIG),
            "{0}/install-config.yaml is beside the manifests again, so the installer would discard \
             them; move it elsewhere, or render it with `oc-upi manifests --dir {0}`",
            workspace.root.display()
        );
        // Remaining MachineSets may have been kept on purpose. Master Machines never are.
        let removed_count =
            edits::remove_machines(&mut workspace.contents.files, MachineSetPolicy::Keep);
        if removed_count > 0 {
            workspace.report.add_note(format!(
                "removed {} with which the cluster would provision its own masters",
                format_count(removed_count, "manifest")
            ));
        }
    }
    seal::run_ignition_stage(workspace, &config.resolve()?)?;
    inventory_files::rewrite_stored_inventory(workspace)
}

/// No step may record a directory as sealed before its bootstrap.ign is verified and pinned.
fn import_new_bootstrap_ign(workspace: &mut Workspace) -> Result<()> {
    if workspace.detect_stage() == Stage::Sealed && workspace.contents.record.stage < Stage::Sealed
    {
        complete_ignition(workspace, None)?;
    }
    Ok(())
}

fn require_manifests(workspace: &mut Workspace) -> Result<()> {
    ensure!(
        workspace.detect_stage() >= Stage::Rendered,
        "{0} has no manifests yet; run `oc-upi manifests --dir {0}` first",
        workspace.root.display()
    );
    adopt::adopt_installer_output(workspace)
}

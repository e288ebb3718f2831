//! The `build` command: every stage, from a cluster file.

use std::path::Path;

use anyhow::{Result, ensure};

use super::action::{BuildAction, ClusterState};
use super::comparison::compare_with_directory;
use super::inputs::{ClusterContent, ManifestInputs};
use super::ownership::{ensure_directory_usable, ensure_inputs_unchanged, exclude_inputs};
use super::summary::{BuildResult, summarize_run};
use super::workspace::Workspace;
use super::{
    BuildOptions, BuildSummary, FreshImpact, adopt, aro, checks, fresh, installation,
    inventory_files, render, seal, stored, update,
};
use crate::commands::fetch::{FetchOptions, fetch_for_cluster};
use crate::model::cluster::{Cluster, Inventory, Platform};
use crate::store::install_dir::Stage;
use crate::validate::cluster::BootstrapNodePolicy;

/// The stage up to which a cluster file is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BuildGoal {
    InstallConfig,
    Ignition,
}

type ConfirmFresh<'a> = dyn Fn(&FreshImpact) -> Result<()> + 'a;

/// The steps of `build` that involve the outside, between validation and rendering.
#[derive(Default)]
pub(crate) struct BuildHooks<'a> {
    /// Download the installer, `oc` and the boot images.
    pub fetch: Option<&'a FetchOptions>,
    /// Called before `--fresh` replaces a cluster that may exist. An error cancels the build.
    pub confirm_fresh: Option<&'a ConfirmFresh<'a>>,
}

/// The state of a workspace to which a cluster file has been applied.
pub(super) struct AppliedBuild {
    /// `None` if the directory had no cluster, or with `--fresh`.
    pub action: Option<BuildAction>,
    pub result: BuildResult,
    pub previous_inventory: Option<Inventory>,
}

pub(crate) fn build_cluster(
    root: &Path,
    cluster: &Cluster,
    options: &BuildOptions,
    hooks: &BuildHooks,
) -> Result<BuildSummary> {
    run_build(root, cluster, options, hooks, BuildGoal::Ignition)
}

pub(super) fn run_build(
    root: &Path,
    cluster: &Cluster,
    options: &BuildOptions,
    hooks: &BuildHooks,
    goal: BuildGoal,
) -> Result<BuildSummary> {
    ensure_directory_usable(root, &options.policy)?;
    let mut workspace = Workspace::open(root, options)?;
    let mut build = apply_cluster_file(&mut workspace, cluster, hooks, goal)?;
    workspace.fail_on_findings()?;

    let kept_cluster = build.result.cluster.as_ref().filter(|_| build.result.update.is_some());
    if let Some(cluster) = kept_cluster {
        installation::preserve_installed_nodes(
            &workspace,
            build.previous_inventory.as_ref(),
            &cluster.inventory,
        )?;
    }
    let changes = workspace.commit()?;
    if let Some((cluster, update)) = kept_cluster.zip(build.result.update.as_ref()) {
        if let Some(previous) = &build.previous_inventory {
            installation::note_unapplied_settings(
                &mut workspace,
                previous,
                &cluster.inventory,
                update,
            );
        }
        build.result.already_installed_nodes =
            installation::request_reinstalls(&workspace, &cluster.inventory, update)?;
    }
    build.result.cluster_file =
        (goal == BuildGoal::Ignition).then(|| cluster.document.source.name.clone());
    summarize_run(workspace, &changes, &build.result)
}

pub(super) fn apply_cluster_file(
    workspace: &mut Workspace,
    cluster: &Cluster,
    hooks: &BuildHooks,
    goal: BuildGoal,
) -> Result<AppliedBuild> {
    workspace.allowed_rules.clone_from(&cluster.spec.allow);
    exclude_inputs(workspace, cluster)?;
    let build = match cluster.spec.platform {
        Platform::Aro => aro::apply_aro_cluster(workspace, cluster, hooks)?,
        Platform::BareMetal | Platform::Vsphere | Platform::Aws | Platform::Gcp => {
            apply_installed_cluster(workspace, cluster.clone(), hooks, goal)?
        }
    };
    // Loading the manifests has revealed further inputs, such as included templates.
    ensure_inputs_unchanged(workspace, cluster)?;
    Ok(build)
}

fn apply_installed_cluster(
    workspace: &mut Workspace,
    mut cluster: Cluster,
    hooks: &BuildHooks,
    goal: BuildGoal,
) -> Result<AppliedBuild> {
    let is_fresh = workspace.options.policy.is_fresh;
    if !is_fresh {
        adopt::adopt_installer_output(workspace)?;
        stored::apply_recorded_inventory(&mut cluster, &workspace.contents);
    }
    let inputs = load_validated_inputs(workspace, &cluster, goal)?;
    let comparison = if is_fresh { None } else { compare_with_directory(workspace, &inputs)? };
    let mut result = BuildResult::default();
    if let Some(comparison) = &comparison {
        result.update = update::resolve_action(workspace, &comparison.action)?;
        result.is_installed = matches!(comparison.state, ClusterState::Installed { .. });
    }
    ensure_replacement_possible(
        workspace,
        comparison.as_ref().map(|comparison| &comparison.state),
    )?;
    if is_fresh {
        retire_cluster(workspace, hooks)?;
    }

    let (applied_cluster, applied_config) = match comparison.as_ref().zip(result.update.as_ref()) {
        Some((comparison, update)) => {
            update::apply_update(workspace, &cluster, comparison, update)?
        }
        None => (cluster, inputs.config.clone()),
    };
    if let Some(update) = &mut result.update {
        // `--nodes-only` may have skipped `keepMachineSets`, which decides whether workers are nodes.
        let is_node =
            |name: &String| applied_cluster.inventory.nodes.iter().any(|node| node.name == *name);
        update.inventory.added.retain(is_node);
        update.inventory.removed_workers.retain(|name| !is_node(name));
    }
    if let Some(options) = hooks.fetch {
        fetch_for_cluster(&applied_cluster, options)?;
    }
    if result.update.is_none() {
        render::write_install_config(workspace, &inputs);
        stored::store_cluster(&mut workspace.contents, &applied_cluster);
        if goal == BuildGoal::Ignition && render::can_render_manifests(workspace, &inputs)? {
            render::render_edited_manifests(workspace, &inputs)?;
        }
    }
    let stage = workspace.detect_stage();
    if stage == Stage::Sealed || (stage == Stage::Rendered && goal == BuildGoal::Ignition) {
        let resolved = seal::resolve_for_directory(workspace, &applied_config)?;
        seal::run_ignition_stage(workspace, &resolved)?;
    }
    if goal == BuildGoal::Ignition || stage == Stage::Sealed {
        inventory_files::write_inventory_files(
            workspace,
            &applied_cluster,
            &applied_config,
            Some(inputs.content.addons.files.clone()),
        )?;
    }
    let (action, previous_cluster) =
        comparison.map(|comparison| (comparison.action, comparison.previous_cluster)).unzip();
    result.cluster = Some(applied_cluster);
    result.config = Some(applied_config);
    Ok(AppliedBuild {
        action,
        result,
        previous_inventory: previous_cluster.flatten().map(|cluster| cluster.inventory),
    })
}

fn load_validated_inputs(
    workspace: &mut Workspace,
    cluster: &Cluster,
    goal: BuildGoal,
) -> Result<ManifestInputs> {
    let is_sealed = workspace.detect_stage() == Stage::Sealed && !workspace.options.policy.is_fresh;
    let scope = checks::CheckScope {
        // The file alone can't tell whether the cluster is already installed.
        bootstrap_node: match goal {
            _ if is_sealed => BootstrapNodePolicy::Optional,
            BuildGoal::InstallConfig => BootstrapNodePolicy::Expected,
            BuildGoal::Ignition => BootstrapNodePolicy::Required,
        },
        creates_machines: goal == BuildGoal::Ignition,
        is_sealed,
    };
    let config = checks::lower_and_check(cluster, scope, workspace.options, &mut workspace.report);
    let content = ClusterContent::load(cluster, &mut workspace.report);
    workspace.fail_on_findings()?;
    ManifestInputs::new(config, Some(cluster.clone()), content)
}

pub(super) fn ensure_replacement_possible(
    workspace: &Workspace,
    state: Option<&ClusterState>,
) -> Result<()> {
    let policy = &workspace.options.policy;
    let has_named_nodes = !policy.replaced_nodes.is_empty() || !policy.kept_nodes.is_empty();
    ensure!(
        !has_named_nodes || state.is_some_and(|state| *state != ClusterState::Unsealed),
        "--replace-node and --keep-node apply only to the nodes of a directory with bootstrap.ign, \
         which {} is not; omit them",
        workspace.root.display()
    );
    Ok(())
}

/// Archives the directory's cluster for `--fresh`, once the user has confirmed the consequences.
pub(super) fn retire_cluster(workspace: &mut Workspace, hooks: &BuildHooks) -> Result<()> {
    if let Some((impact, confirm)) = fresh::assess_fresh_impact(workspace).zip(hooks.confirm_fresh)
    {
        confirm(&impact)?;
    }
    workspace.contents.archive_all();
    Ok(())
}

//! Compares a cluster file with the cluster that a directory describes.

use std::rc::Rc;

use anyhow::Result;

use super::action::{BuildAction, ClusterState, decide_action};
use super::inputs::ManifestInputs;
use super::workspace::Workspace;
use super::{RendererChoice, applied, aro, installation, migration, stored};
use crate::base::diagnostics::Report;
use crate::base::paths;
use crate::commands::plan::redact::register_previous_secrets;
use crate::model::cluster::Cluster;
use crate::model::install_config::{InstallConfig, lower_cluster};
use crate::model::placement::assign_placements;
use crate::model::snapshot::{ChangeClass, ClusterSnapshot, classify_changes};
use crate::render::manifests::edits;
use crate::store::install_dir::{Renderer, Stage};

/// Represents `--renderer` among the keys of changed settings.
const RENDERER_KEY: &str = "--renderer";

pub(super) struct Comparison {
    pub action: BuildAction,
    pub state: ClusterState,
    /// The cluster file of the last build, if that had one and it has changed since.
    pub previous_cluster: Option<Cluster>,
    /// The requested install-config, as the release of the directory would have it.
    pub requested_config: Rc<InstallConfig>,
    /// The install-config that the manifests were rendered from.
    pub rendered_config: Rc<InstallConfig>,
    /// `rendered_config` with the requested access settings, if any of them differs.
    pub merged_config: Option<Rc<InstallConfig>>,
}

/// `None` if the directory has no manifests yet.
pub(super) fn compare_with_directory(
    workspace: &mut Workspace,
    inputs: &ManifestInputs,
) -> Result<Option<Comparison>> {
    if let Some(recorded) = aro::load_recorded_snapshot(workspace)? {
        return Ok(Some(compare_with_aro(workspace, &recorded, inputs)));
    }
    if workspace.detect_stage() < Stage::Rendered {
        return Ok(None);
    }
    let mut recorded = load_recorded_snapshot(workspace, inputs)?;
    let mut requested = inputs.create_snapshot();
    let release = recorded.release.as_ref().unwrap_or(&inputs.config.release);
    let rendered_config =
        Rc::new(stored::load_rendered_config(workspace.root, &workspace.contents, Some(release))?);
    let is_sealed = workspace.detect_stage() == Stage::Sealed;
    let mut state = if is_sealed { ClusterState::Sealed } else { ClusterState::Unsealed };
    if is_sealed {
        // Deriving both sides with today's defaults keeps a newer oc-upi from seeing a change.
        recorded.set_install_config(&rendered_config);
    }
    let mut requested_config = inputs.config.clone();
    let mut previous_cluster = None;
    let mut merged_config = None;
    requested.nodes.clone_from(&recorded.nodes);
    if let Some(cluster) = &inputs.cluster {
        if !stored::is_stored_cluster(&workspace.contents, cluster) {
            previous_cluster =
                stored::load_cluster(&workspace.contents, &workspace.options.environment)?;
        }
        if is_sealed {
            state = installation::detect_sealed_state(
                workspace,
                previous_cluster.as_ref().unwrap_or(cluster),
            );
            requested_config =
                adapt_request_to_sealed_cluster(&mut requested, cluster, &rendered_config)
                    .map_or(requested_config, Rc::new);
        }
        if recorded.identity == requested.identity {
            merged_config =
                merge_requested_config(workspace, cluster, &rendered_config, &requested_config)?
                    .map(Rc::new);
            let config = merged_config.as_ref().unwrap_or(&rendered_config);
            add_requested_inventory(&mut requested, &mut recorded, cluster, config)?;
        }
    }
    let mut class = classify_changes(&recorded, &requested);
    if !is_sealed && is_other_renderer_requested(workspace) {
        let settings = [class.list_manifest_keys(), vec![RENDERER_KEY.to_owned()]].concat();
        class = ChangeClass::ClusterSetting { settings, inventory: Default::default() };
    }
    if !class.list_manifest_keys().is_empty() {
        // A key may be the path of an object whose name came from a secret that has been rotated.
        register_previous_secrets(&workspace.before.files, &inputs.content.addons.files);
    }
    let action = decide_action(class, &state, &workspace.options.policy, &requested.nodes);
    Ok(Some(Comparison {
        action,
        state,
        previous_cluster,
        requested_config,
        rendered_config,
        merged_config,
    }))
}

/// The platform differs, so the result is never an update.
fn compare_with_aro(
    workspace: &Workspace,
    recorded: &ClusterSnapshot,
    inputs: &ManifestInputs,
) -> Comparison {
    let class = classify_changes(recorded, &inputs.create_snapshot());
    let state = aro::detect_state(workspace);
    Comparison {
        action: decide_action(class, &state, &workspace.options.policy, &[]),
        state,
        previous_cluster: None,
        requested_config: inputs.config.clone(),
        rendered_config: inputs.config.clone(),
        merged_config: None,
    }
}

/// Removes from `requested` what differs only because the cluster has been scaled or upgraded.
/// After an upgrade, returns the requested install-config for the installed release.
fn adapt_request_to_sealed_cluster(
    requested: &mut ClusterSnapshot,
    cluster: &Cluster,
    rendered_config: &InstallConfig,
) -> Option<InstallConfig> {
    // Workers are added and removed on a running cluster without changing this setting.
    let needs_masters = cluster.inventory.worker_count() == 0;
    requested.masters_schedulable =
        cluster.spec.masters_schedulable.or(needs_masters.then_some(true));
    if rendered_config.release.overlaps_with(&cluster.spec.release) {
        return None;
    }
    let config = lower_for_release(cluster, rendered_config);
    requested.set_install_config(&config);
    requested.release = Some(cluster.spec.release.clone());
    Some(config)
}

fn merge_requested_config(
    workspace: &Workspace,
    cluster: &Cluster,
    rendered_config: &InstallConfig,
    requested_config: &InstallConfig,
) -> Result<Option<InstallConfig>> {
    let has_applied_config = workspace.contents.files.contains(paths::APPLIED_INSTALL_CONFIG);
    let applied_config = has_applied_config
        .then(|| stored::load_applied_config(workspace.root, &workspace.contents))
        .transpose()?;
    let previous_config = applied_config.as_ref().unwrap_or(rendered_config);
    Ok(applied::merge_access_settings(
        rendered_config,
        previous_config,
        requested_config,
        cluster.spec.platform.is_on_premises(),
    ))
}

fn add_requested_inventory(
    requested: &mut ClusterSnapshot,
    recorded: &mut ClusterSnapshot,
    cluster: &Cluster,
    config: &InstallConfig,
) -> Result<()> {
    let placements = assign_placements(cluster, config, &recorded.collect_placements())?;
    requested.set_inventory(cluster, &placements);
    // A directory that was rendered from a plain install-config has no inventory to protect.
    if recorded.nodes.is_empty() {
        recorded.set_inventory(cluster, &placements);
    }
    Ok(())
}

/// The record's snapshot, with the release and scheduling that the manifests have now.
pub(super) fn load_recorded_snapshot(
    workspace: &mut Workspace,
    inputs: &ManifestInputs,
) -> Result<ClusterSnapshot> {
    let mut snapshot = match workspace.contents.record.snapshot.clone() {
        Some(snapshot) => snapshot,
        None => migration::migrate_format_1(workspace, inputs)?,
    };
    let record = &mut workspace.contents.record;
    record.snapshot = Some(snapshot.clone());
    record.format_1_inputs.clear();
    snapshot.release = record.release.clone();
    snapshot.masters_schedulable = edits::get_masters_schedulable(&workspace.contents.files);
    Ok(snapshot)
}

/// Releases spell the same settings differently, which after an upgrade is no change.
fn lower_for_release(cluster: &Cluster, installed_config: &InstallConfig) -> InstallConfig {
    let mut cluster = cluster.clone();
    cluster.spec.release = installed_config.release.clone();
    // The findings for the requested release have been reported.
    let mut ignored_findings = Report::default();
    let document = lower_cluster(&cluster, &mut ignored_findings);
    InstallConfig::from_document(document, &installed_config.release, &mut ignored_findings)
}

fn is_other_renderer_requested(workspace: &Workspace) -> bool {
    let is_builtin = workspace.contents.record.renderer == Some(Renderer::Builtin);
    match workspace.options.renderer {
        RendererChoice::Auto => false,
        RendererChoice::Builtin => !is_builtin,
        RendererChoice::Installer => is_builtin,
    }
}

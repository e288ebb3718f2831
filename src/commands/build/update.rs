//! Carries out the action that was decided for an existing cluster.

use std::rc::Rc;

use anyhow::{Result, bail};

use super::action::{BuildAction, ClusterState, ClusterUpdate, Rejection};
use super::comparison::Comparison;
use super::rejection::{describe_rejection, describe_skipped_settings};
use super::workspace::Workspace;
use super::{applied, stored};
use crate::base::file_set::FileMode;
use crate::base::format::format_truncated_list;
use crate::base::{paths, yaml};
use crate::model::cluster::Cluster;
use crate::model::install_config::InstallConfig;
use crate::model::placement::assign_placements;

/// Fails on a rejection, and removes the manifests if they must be regenerated. Returns the
/// update if the cluster is kept. A dry run goes on, to show what a rejected change would do.
pub(super) fn resolve_action(
    workspace: &mut Workspace,
    action: &BuildAction,
) -> Result<Option<ClusterUpdate>> {
    match action {
        BuildAction::Update(update) => return Ok(Some(update.clone())),
        BuildAction::Reject(rejection @ Rejection::UnknownNode(_)) => {
            bail!(describe_rejection(rejection, workspace.root))
        }
        BuildAction::Reject(rejection) if !workspace.is_dry_run() => {
            bail!(describe_rejection(rejection, workspace.root))
        }
        BuildAction::Reject(
            Rejection::Masters(_)
            | Rejection::SeveralMasters(_)
            | Rejection::OnlyMaster(_)
            | Rejection::PendingMasters(_)
            | Rejection::MovedWorkers(_),
        ) => {
            return Ok(Some(ClusterUpdate::default()));
        }
        BuildAction::Reject(Rejection::Identity(_) | Rejection::Settings(_)) => {}
        BuildAction::Regenerate(changed_keys) => {
            workspace.report.add_note(describe_regeneration(changed_keys))
        }
    }
    workspace.contents.clear();
    Ok(None)
}

fn describe_regeneration(changed_keys: &[String]) -> String {
    format!(
        "regenerating the manifests, with a new infra ID, CA and kubeadmin password, because of \
         changes to {}",
        format_truncated_list(changed_keys)
    )
}

/// Records the inventory of `cluster` in a directory that keeps its manifests. Returns the cluster
/// and install-config that `boot/` and `infra/` follow.
pub(super) fn apply_update(
    workspace: &mut Workspace,
    cluster: &Cluster,
    comparison: &Comparison,
    update: &ClusterUpdate,
) -> Result<(Cluster, Rc<InstallConfig>)> {
    let requested_config = &comparison.requested_config;
    let files = &mut workspace.contents.files;
    files.remove(paths::APPLIED_INSTALL_CONFIG);
    if let Some(config) = &comparison.merged_config {
        files.add(
            paths::APPLIED_INSTALL_CONFIG,
            FileMode::Private,
            yaml::to_string(&config.raw.value),
        );
    }
    let config = comparison.merged_config.as_ref().unwrap_or(&comparison.rendered_config).clone();

    let mut cluster = cluster.clone();
    if update.skipped_settings.is_empty() {
        files.remove(paths::SEALED_CLUSTER);
    } else {
        if let Some(sealed) = files
            .get(paths::SEALED_CLUSTER)
            .or(files.get(paths::STORED_CLUSTER))
            .map(<[u8]>::to_vec)
        {
            files.add(paths::SEALED_CLUSTER, FileMode::Private, sealed);
        }
        if let Some(previous) = &comparison.previous_cluster {
            cluster =
                applied::revert_skipped_settings(&cluster, previous, requested_config, &config)?;
        }
        workspace.report.add_note(describe_skipped_settings(&update.skipped_settings));
    }
    if let Some(previous) = &comparison.previous_cluster {
        let is_sealed = comparison.state != ClusterState::Unsealed;
        cluster =
            applied::stabilize_vsphere_section(&cluster, previous, is_sealed)?.unwrap_or(cluster);
    }
    stored::apply_recorded_inventory(&mut cluster, &workspace.contents);
    record_inventory(workspace, &cluster, &config)?;
    Ok((cluster, config))
}

/// Stores `cluster`, and gives each of its nodes a placement that later builds keep.
pub(super) fn record_inventory(
    workspace: &mut Workspace,
    cluster: &Cluster,
    config: &InstallConfig,
) -> Result<()> {
    stored::store_cluster(&mut workspace.contents, cluster);
    if let Some(snapshot) = &mut workspace.contents.record.snapshot {
        let placements = assign_placements(cluster, config, &snapshot.collect_placements())?;
        snapshot.set_inventory(cluster, &placements);
    }
    Ok(())
}

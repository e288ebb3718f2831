//! The `plan` command: builds in memory and reports what would change.

use std::path::Path;

use anyhow::Result;

use super::BuildOptions;
use super::action::BuildAction;
use super::cluster_build::{BuildGoal, BuildHooks, apply_cluster_file};
use super::ownership::ensure_directory_usable;
use super::rejection::describe_rejection;
use super::workspace::Workspace;
use crate::base::diagnostics::Report;
use crate::commands::plan::diff::DirectoryDiff;
use crate::model::cluster::Cluster;
use crate::store::install_dir::Stage;

pub(crate) struct BuildPlan {
    pub diff: DirectoryDiff,
    /// Whether `build` would also run the installer, which a dry run doesn't.
    pub generates_bootstrap_ign: bool,
    /// The error with which `build` would fail.
    pub rejection: Option<String>,
    /// The nodes whose disks `--replace-node` would have erased.
    pub reinstalled_nodes: Vec<String>,
    pub report: Report,
}

pub(crate) fn plan_build(
    root: &Path,
    cluster: &Cluster,
    options: &BuildOptions,
) -> Result<BuildPlan> {
    ensure_directory_usable(root, &options.policy)?;
    let mut workspace = Workspace::open_for_dry_run(root, options)?;
    let build =
        apply_cluster_file(&mut workspace, cluster, &BuildHooks::default(), BuildGoal::Ignition)?;
    workspace.fail_on_findings()?;
    let rejection = match &build.action {
        Some(BuildAction::Reject(rejection)) => Some(describe_rejection(rejection, root)),
        Some(BuildAction::Regenerate(_) | BuildAction::Update(_)) | None => None,
    };
    Ok(BuildPlan {
        diff: DirectoryDiff::between(&workspace.before.files, &workspace.contents.files),
        generates_bootstrap_ign: workspace.detect_stage() == Stage::Rendered
            && workspace.installer_search.has_found_installer(),
        rejection,
        reinstalled_nodes: build
            .result
            .update
            .map(|update| update.reinstalled_nodes)
            .unwrap_or_default(),
        report: workspace.report,
    })
}

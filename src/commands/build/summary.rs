//! The result of a run: which files changed, what was decided, and what to do next.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use indexmap::IndexSet;

use super::action::ClusterUpdate;
use super::next_steps::list_next_steps;
use super::stored;
use super::workspace::Workspace;
use crate::base::diagnostics::Report;
use crate::base::format::{format_timestamp, format_truncated_list};
use crate::model::cluster::Cluster;
use crate::model::install_config::InstallConfig;
use crate::render::manifests::edits;
use crate::store::install_dir::{FileChanges, Renderer, Stage};

/// What a run knows about the directory's cluster at its end.
#[derive(Default)]
pub(super) struct BuildResult {
    pub cluster: Option<Cluster>,
    pub config: Option<Rc<InstallConfig>>,
    /// Set if the directory has kept its manifests.
    pub update: Option<ClusterUpdate>,
    pub is_installed: bool,
    /// The added nodes whose name or MAC address is recorded as installed.
    pub already_installed_nodes: Vec<String>,
    /// The `-f` argument, if the run was a complete build.
    pub cluster_file: Option<String>,
}

impl BuildResult {
    /// The nodes that now have to be installed into the existing cluster.
    pub(crate) fn list_joining_nodes(&self) -> Vec<&str> {
        let names = self
            .update
            .iter()
            .flat_map(|update| update.inventory.added.iter().chain(&update.reinstalled_nodes));
        let names: IndexSet<_> =
            names.filter(|name| !self.already_installed_nodes.contains(name)).collect();
        names.into_iter().map(String::as_str).collect()
    }
}

pub(crate) struct BuildSummary {
    pub root: PathBuf,
    pub has_changes: bool,
    /// Each label with its text, which may have several lines.
    pub rows: Vec<(&'static str, String)>,
    /// Warnings and notes.
    pub report: Report,
}

pub(super) fn summarize_run(
    workspace: Workspace,
    changes: &FileChanges,
    result: &BuildResult,
) -> Result<BuildSummary> {
    let mut rows =
        vec![("wrote", group_paths(&changes.written)), ("removed", group_paths(&changes.removed))];
    if !changes.archived.is_empty() {
        rows.push((
            "archived",
            format!("{} in {}/", group_paths(&changes.archived), changes.archive_directory),
        ));
    }
    rows.push(("nodes", result.update.as_ref().map(describe_node_changes).unwrap_or_default()));
    for name in &result.already_installed_nodes {
        let text = format!(
            "{name} is recorded as installed and boots from its disk; to erase it, pass --replace-node {name}"
        );
        rows.push(("", text));
    }
    let record = &workspace.contents.record;
    if let Some((renderer, release)) = record.renderer.zip(record.release.as_ref()) {
        rows.push((
            "renderer",
            match renderer {
                Renderer::Builtin => format!("builtin, for {release}"),
                Renderer::Installer => format!("installer {release}"),
            },
        ));
    }
    if let Some(is_schedulable) = edits::get_masters_schedulable(&workspace.contents.files) {
        rows.push(("masters", describe_scheduling(is_schedulable, result.cluster.as_ref())));
    }
    rows.push(("deadline", describe_boot_deadline(&workspace, result)?));
    rows.push(("next", list_next_steps(&workspace, result)?.join("\n")));
    rows.retain(|(_, text)| !text.is_empty());
    Ok(BuildSummary {
        root: workspace.root.to_owned(),
        has_changes: changes.iter_visible_paths().next().is_some()
            || !result.list_joining_nodes().is_empty(),
        rows,
        report: workspace.report,
    })
}

/// `boot/ (33), master.ign`, without hidden files.
fn group_paths(paths: &[String]) -> String {
    let mut paths_by_directory = BTreeMap::<&str, Vec<&str>>::new();
    for path in paths.iter().filter(|path| !path.starts_with('.')) {
        paths_by_directory.entry(path.split('/').next().unwrap_or(path)).or_default().push(path);
    }
    let groups = paths_by_directory.into_iter().map(|(directory, paths)| match paths[..] {
        [only_path] => only_path.to_owned(),
        _ => format!("{directory}/ ({})", paths.len()),
    });
    groups.collect::<Vec<_>>().join(", ")
}

fn describe_node_changes(update: &ClusterUpdate) -> String {
    let lists = [
        ("added", &update.inventory.added),
        ("removed", &update.inventory.removed_workers),
        ("changed", &update.inventory.modified),
        ("to be erased and reinstalled:", &update.reinstalled_nodes),
    ];
    let lines = lists.into_iter().filter(|(_, names)| !names.is_empty());
    lines.map(|(label, names)| format!("{label} {}\n", format_truncated_list(names))).collect()
}

fn describe_scheduling(is_schedulable: bool, cluster: Option<&Cluster>) -> String {
    let state = if is_schedulable { "schedulable" } else { "not schedulable" };
    match cluster.map(|cluster| &cluster.inventory) {
        Some(inventory) if inventory.masters_schedulable() == is_schedulable => {
            format!("{state}: {}", inventory.describe_scheduling_reason())
        }
        Some(_) => {
            format!("{state}, as in the Scheduler manifest, which the ingress backends follow")
        }
        None if is_schedulable => {
            format!("{state}; with two or more workers, run `oc-upi scheduler` to change that")
        }
        None => state.to_owned(),
    }
}

/// The deadline applies only to the install, not to nodes that join a running cluster.
fn describe_boot_deadline(workspace: &Workspace, result: &BuildResult) -> Result<String> {
    let Some(bootstrap) = stored::load_bootstrap_config(&workspace.contents)? else {
        let is_pending = workspace.detect_stage() == Stage::Rendered;
        let text = "boot the nodes within 12 hours after bootstrap.ign is generated";
        return Ok(if is_pending { text.to_owned() } else { String::new() });
    };
    let deadline = bootstrap.get_boot_deadline();
    let timestamp = format_timestamp(deadline);
    if workspace.options.now <= deadline {
        if result.is_installed {
            return Ok(String::new());
        }
        return Ok(format!("boot the bootstrap node and the masters by {timestamp}"));
    }
    if !result.list_joining_nodes().is_empty() {
        return Ok(String::new());
    }
    Ok(format!(
        "passed at {timestamp}; a running cluster and its new workers are not affected\n\
         if this cluster was never installed, `oc-upi build --fresh` creates a new one, and erases any installed node"
    ))
}

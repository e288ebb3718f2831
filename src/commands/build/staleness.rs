//! Detects that the cluster file has changed since the last build.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::comparison::load_recorded_snapshot;
use super::inputs::{ClusterContent, ManifestInputs};
use super::stored;
use super::workspace::Workspace;
use crate::base::diagnostics::Report;
use crate::base::format::format_truncated_list;
use crate::base::paths;
use crate::base::yaml::SourceFile;
use crate::commands::plan::redact::register_previous_secrets;
use crate::model::cluster::{Cluster, Node};
use crate::model::install_config::{InstallConfig, lower_cluster};
use crate::model::placement::assign_placements;
use crate::model::snapshot::{
    CLOUD_CREDENTIALS_KEY, ChangeClass, ClusterSnapshot, PUBLIC_ZONE_KEY, classify_changes,
};
use crate::store::install_dir::{RetentionPolicy, Stage};

/// Stands for changes to the nodes among the keys of changed settings.
const INVENTORY_KEY: &str = "the nodes or their network";

/// Fails before sealing if the cluster file or its inputs describe another cluster now. Once
/// bootstrap.ign exists, it only adds a note.
pub(super) fn check_cluster_file_unchanged(workspace: &mut Workspace) -> Result<()> {
    let environment = &workspace.options.environment;
    let Some(stored_cluster) = stored::load_cluster(&workspace.contents, environment)? else {
        return Ok(());
    };
    workspace.allowed_rules.clone_from(&stored_cluster.spec.allow);
    // The directory may have been moved to a host that doesn't have the cluster file.
    let Some(path) = workspace.contents.record.cluster_file.clone().filter(|path| path.is_file())
    else {
        return Ok(());
    };
    let is_sealed = workspace.detect_stage() == Stage::Sealed;
    let changes = match load_current_cluster(&path, &stored_cluster) {
        Ok(cluster) => list_changes(workspace, cluster, &stored_cluster)?,
        Err(_) => vec!["its syntax".to_owned()],
    };
    if changes.is_empty() {
        return Ok(());
    }
    let message = format!(
        "{} has changed since the manifests were rendered, in {}",
        path.display(),
        format_truncated_list(&changes)
    );
    let help = format!(
        "run `oc-upi build -f {} --dir {}` to apply the changes or list them",
        path.display(),
        workspace.root.display()
    );
    if !is_sealed {
        bail!("{message}\nhelp: {help}, or undo the edit");
    }
    workspace.report.add_note(format!("{message}; {help}"));
    Ok(())
}

/// Fails if the cluster file now describes a node of `stored_cluster` differently, since a command
/// that erases disks would otherwise erase one that the user has deselected.
pub(crate) fn ensure_nodes_current(root: &Path, stored_cluster: &Cluster) -> Result<()> {
    let path = &stored_cluster.path;
    // The directory may have been moved to a host that doesn't have the cluster file.
    if !path.is_file() {
        return Ok(());
    }
    let help = format!("run `oc-upi build -f {} --dir {}`", path.display(), root.display());
    let Ok(cluster) = load_current_cluster(path, stored_cluster) else {
        bail!(
            "{} has changed since the last build, and is not valid\nhelp: {help}",
            path.display()
        );
    };
    let describe_machine = |node: &Node| json!([node.mac, node.settings.storage]);
    let machines: BTreeMap<_, _> =
        cluster.inventory.nodes.iter().map(|node| (&node.name, describe_machine(node))).collect();
    let stored_nodes = stored_cluster.inventory.nodes.iter();
    let changed_names: Vec<_> = stored_nodes
        .filter(|node| machines.get(&node.name) != Some(&describe_machine(node)))
        .map(|node| &node.name)
        .collect();
    ensure!(
        changed_names.is_empty(),
        "since the last build, {} has removed {}, or changed their MAC addresses or disks\n\
         help: {help}, or undo the edit",
        path.display(),
        format_truncated_list(&changed_names)
    );
    Ok(())
}

/// Parses the cluster file only if it is not the stored text, which never includes other files.
fn load_current_cluster(path: &Path, stored_cluster: &Cluster) -> Result<Cluster> {
    let source = SourceFile::from_path(path)?;
    if source.text == stored_cluster.document.source.text {
        return Ok(stored_cluster.clone());
    }
    Ok(Cluster::from_source(&source, stored_cluster.inputs.clone())?)
}

fn list_changes(
    workspace: &mut Workspace,
    mut cluster: Cluster,
    stored_cluster: &Cluster,
) -> Result<Vec<String>> {
    stored::apply_recorded_inventory(&mut cluster, &workspace.contents);
    let is_file_unchanged = cluster.document.value == stored_cluster.document.value;
    let mut report = Report::default();
    let config = lower_config(&cluster, &mut report);
    let content = ClusterContent::load(&cluster, &mut report);
    // This step needs no `{file:}` or `{env:}` input, so a script may not provide them.
    if report.has_errors() {
        return Ok(if is_file_unchanged { Vec::new() } else { vec!["its content".to_owned()] });
    }
    let Ok(inputs) = ManifestInputs::new(config, Some(cluster.clone()), content) else {
        return Ok(vec!["its content".to_owned()]);
    };
    let mut recorded = load_recorded_snapshot(workspace, &inputs)?;
    let mut requested = inputs.create_snapshot();
    let placements = assign_placements(&cluster, &inputs.config, &BTreeMap::new())?;
    requested.set_inventory(
        &cluster,
        &(placements.into_iter().chain(recorded.collect_placements()).collect()),
    );
    ignore_step_overrides(workspace, &mut recorded, &requested, stored_cluster);
    let class = classify_changes(&recorded, &requested);
    let mut changes = class.list_manifest_keys();
    if !changes.is_empty() {
        register_previous_secrets(&workspace.before.files, &inputs.content.addons.files);
    }
    let has_other_nodes = matches!(class, ChangeClass::Inventory(_) | ChangeClass::Master { .. })
        || !have_equal_node_settings(&cluster, stored_cluster);
    if has_other_nodes {
        changes.push(INVENTORY_KEY.to_owned());
    }
    Ok(changes)
}

/// What a step command or the user has set in the directory is no change of the cluster file.
fn ignore_step_overrides(
    workspace: &Workspace,
    recorded: &mut ClusterSnapshot,
    requested: &ClusterSnapshot,
    stored_cluster: &Cluster,
) {
    let contents = &workspace.contents;
    let config_path = paths::to_rendered_path(paths::INSTALL_CONFIG);
    let is_edited_now =
        contents.retention_policies.get(&config_path) == Some(&RetentionPolicy::UserEdit);
    if is_edited_now || !contents.is_generated(&config_path) {
        recorded.set_install_config(&lower_config(stored_cluster, &mut Report::default()));
    }
    recorded.release = Some(stored_cluster.spec.release.clone());
    recorded.masters_schedulable = Some(stored_cluster.inventory.masters_schedulable());
    for key in [PUBLIC_ZONE_KEY, CLOUD_CREDENTIALS_KEY] {
        if !requested.manifest_inputs.contains_key(key) {
            recorded.manifest_inputs.remove(key);
        }
    }
}

fn lower_config(cluster: &Cluster, report: &mut Report) -> InstallConfig {
    let document = lower_cluster(cluster, report);
    InstallConfig::from_document(document, &cluster.spec.release, report)
}

/// Compares what the snapshot omits, such as install disks.
fn have_equal_node_settings(left: &Cluster, right: &Cluster) -> bool {
    if left.document.value == right.document.value {
        return true;
    }
    let [left, right] = [left, right].map(|cluster| {
        let settings = cluster.inventory.nodes.iter().map(|node| {
            // The serialized settings omit `files`, which may be secret.
            (serde_json::to_value(&node.settings).ok(), cluster.get_node_field(node, "files").value)
        });
        settings.collect::<Vec<_>>()
    });
    left == right
}

//! Builds Azure Red Hat OpenShift, where Azure runs the installer.
//!
//! There is no bootstrap.ign, so the directory is sealed once the Terraform state has resources,
//! and the module's variables are the canonical values.

use anyhow::Result;
use serde_json::Value;

use super::action::{ClusterState, decide_action};
use super::cluster_build::{AppliedBuild, BuildHooks, ensure_replacement_possible, retire_cluster};
use super::rejection::describe_skipped_settings;
use super::summary::BuildResult;
use super::workspace::Workspace;
use super::{checks, stored, update};
use crate::base::file_set::{FileMode, FileSet};
use crate::base::paths;
use crate::model::cluster::{Cluster, Platform};
use crate::model::snapshot::{ClusterSnapshot, SettingDigest, classify_changes};
use crate::render::infra::platform::aro::render_aro_module;
use crate::store::install_dir::Stage;
use crate::store::terraform_state::TerraformState;

/// The variables whose change makes Terraform replace the cluster or its network.
const IDENTITY_VARIABLES: [&str; 14] = [
    "domain",
    "fips",
    "machine_cidr",
    "managed_resource_group",
    "name",
    "new_resource_group",
    "pod_cidr",
    "private",
    "region",
    "resource_group",
    "service_cidr",
    "subscription",
    "user_defined_routing",
    "vnet",
];

/// The variables that apply only when the cluster is created, each with its key.
const SETTING_VARIABLES: [(&str, &str); 6] = [
    ("master_size", "aro.masterSize"),
    ("pull_secret", "pullSecret"),
    ("release", "release"),
    ("worker_disk_gib", "aro.workerDiskGiB"),
    ("worker_size", "aro.workerSize"),
    ("workers", "workers"),
];

pub(super) fn apply_aro_cluster(
    workspace: &mut Workspace,
    cluster: &Cluster,
    hooks: &BuildHooks,
) -> Result<AppliedBuild> {
    let post_install = checks::check_aro_cluster(cluster, &mut workspace.report);
    workspace.fail_on_findings()?;
    let mut files = render_aro_module(cluster)?;
    let mut variables = files.parse_value(paths::TERRAFORM_VARIABLES)?;
    let mut result = BuildResult::default();
    let mut action = None;
    ensure_replacement_possible(workspace, None)?;
    if workspace.options.policy.is_fresh {
        retire_cluster(workspace, hooks)?;
    } else if let Some((recorded, state)) = load_sealed_snapshot(workspace)? {
        let class = classify_changes(&recorded, &create_snapshot(&variables));
        let decided = decide_action(class, &state, &workspace.options.policy, &[]);
        result.update = update::resolve_action(workspace, &decided)?;
        action = Some(decided);
    }
    if let Some(update) =
        result.update.as_ref().filter(|update| !update.skipped_settings.is_empty())
    {
        keep_recorded_settings(&mut variables, &workspace.contents.files)?;
        files.add_json(paths::TERRAFORM_VARIABLES, FileMode::Private, &variables);
        workspace.report.add_note(describe_skipped_settings(&update.skipped_settings));
    }
    let contents = &mut workspace.contents;
    if !workspace.options.policy.is_fresh {
        contents.clear();
    }
    contents.files.merge(files);
    contents.files.merge(post_install);
    contents.record.release = Some(cluster.spec.release.clone());
    contents.record.snapshot = Some(create_snapshot(&variables));
    stored::store_cluster(contents, cluster);
    result.cluster = Some(cluster.clone());
    Ok(AppliedBuild { action, result, previous_inventory: None })
}

/// The snapshot of the directory's cluster, if that is an ARO cluster.
pub(super) fn load_recorded_snapshot(workspace: &Workspace) -> Result<Option<ClusterSnapshot>> {
    let contents = &workspace.contents;
    if let Some(snapshot) = &contents.record.snapshot {
        let is_aro =
            snapshot.identity.get("platform").is_some_and(|name| name == Platform::Aro.name());
        return Ok(is_aro.then(|| snapshot.clone()));
    }
    // In a record of format 1, only ARO has Terraform variables without manifests.
    if contents.record.stage != Stage::Empty || !contents.files.contains(paths::TERRAFORM_VARIABLES)
    {
        return Ok(None);
    }
    Ok(Some(create_snapshot(&contents.files.parse_value(paths::TERRAFORM_VARIABLES)?)))
}

pub(super) fn detect_state(workspace: &Workspace) -> ClusterState {
    if TerraformState::read(workspace.root).may_have_resources() {
        ClusterState::Installed { pending_masters: Vec::new() }
    } else {
        ClusterState::Unsealed
    }
}

/// The directory's cluster, of any platform, if it must be protected.
fn load_sealed_snapshot(workspace: &Workspace) -> Result<Option<(ClusterSnapshot, ClusterState)>> {
    if workspace.detect_stage() == Stage::Sealed {
        let config = stored::load_rendered_config(workspace.root, &workspace.contents, None)?;
        return Ok(Some((ClusterSnapshot::from_install_config(&config), ClusterState::Sealed)));
    }
    let state = detect_state(workspace);
    let recorded = load_recorded_snapshot(workspace)?.filter(|_| state != ClusterState::Unsealed);
    Ok(recorded.map(|snapshot| (snapshot, state)))
}

fn create_snapshot(variables: &Value) -> ClusterSnapshot {
    let mut snapshot = ClusterSnapshot::default();
    snapshot.identity.insert("platform".to_owned(), Platform::Aro.name().to_owned());
    for name in IDENTITY_VARIABLES.into_iter().filter(|name| !variables[name].is_null()) {
        let mut value = variables[name].clone();
        if let Some(network) = value.as_object_mut() {
            // Terraform updates these in place.
            network.remove("nat_gateways");
        }
        value.sort_all_objects();
        snapshot.identity.insert(
            name.to_owned(),
            value.as_str().map_or_else(|| value.to_string(), str::to_owned),
        );
    }
    for (name, key) in SETTING_VARIABLES {
        // The pull secret is JSON inside a string.
        let embedded = variables[name].as_str().and_then(|text| serde_json::from_str(text).ok());
        let value = embedded.filter(Value::is_object).unwrap_or_else(|| variables[name].clone());
        snapshot.manifest_inputs.insert(key.to_owned(), SettingDigest::new(&value));
    }
    snapshot
}

fn keep_recorded_settings(variables: &mut Value, existing_files: &FileSet) -> Result<()> {
    let recorded = existing_files.parse_value(paths::TERRAFORM_VARIABLES)?;
    for (name, _) in SETTING_VARIABLES {
        variables[name] = recorded[name].clone();
    }
    Ok(())
}

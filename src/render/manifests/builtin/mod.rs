//! The built-in renderer: what `openshift-install create manifests` writes, except Machine API
//! objects, without the installer, a network or a cloud API.
//!
//! The modules render the current format, and `legacy` converts it to that of 4.2.

mod certificates;
mod cluster;
mod context;
mod credentials;
mod identity;
mod legacy;
mod machine_pools;
mod mirrors;
mod network;
mod objects;
mod operators;
mod platform;
#[cfg(test)]
mod snapshot_tests;
mod support;

use anyhow::Result;
pub(crate) use context::serialize_documents;
use context::{ManifestSet, RenderContext};
pub(crate) use credentials::replace_cloud_credentials;
pub(crate) use identity::generate_identity;
use serde_json::json;
pub(crate) use support::check_builtin_support;

use super::CloudInputs;
use crate::base::file_set::{FileMode, FileSet};
use crate::base::paths;
use crate::model::install_config::ResolvedConfig;
use crate::model::installer_state::{self, ClusterIdentity, InstallerState};

/// Renders `manifests/`, `openshift/`, `auth/kubeadmin-password` and the installer's state file.
/// `config` must have passed validation and [`check_builtin_support`].
pub(crate) fn render_builtin_manifests(
    config: &ResolvedConfig,
    cloud: &CloudInputs,
    identity: &ClusterIdentity,
) -> Result<FileSet> {
    let context = &RenderContext { config, release: &config.release, cloud, identity };
    let mut manifests = ManifestSet::default();
    let mut state = build_initial_state(context);
    let platform_settings = platform::render_platform(context, &mut manifests)?;
    cluster::render_cluster_config(context, &platform_settings, &mut manifests);
    operators::render_operator_configs(context, &platform_settings, &mut manifests);
    network::render_network(config, &mut manifests);
    mirrors::render_mirror_rules(config, &mut manifests);
    credentials::render_credentials(config, cloud, &mut manifests)?;
    certificates::render_certificates(context, &mut manifests, &mut state)?;
    machine_pools::render_machine_pools(context, &mut manifests, &mut state)?;
    if config.release.has_early_manifests() {
        legacy::convert_manifests(context, &mut manifests, &mut state)?;
    }

    let mut files = manifests.into_files();
    files.add(paths::KUBEADMIN_PASSWORD, FileMode::Private, identity.kubeadmin_password.expose());
    if let Some(bytes) = files.get(installer_state::VERSION_FILE) {
        state.set_file(installer_state::VERSION, installer_state::VERSION_FILE, bytes);
    }
    state.write_to_files(&mut files);
    Ok(files)
}

/// With these assets the installer prompts for nothing, needs no cloud credentials and keeps the
/// cluster's IDs and password.
fn build_initial_state(RenderContext { config, identity, .. }: &RenderContext) -> InstallerState {
    let mut state = InstallerState::default();
    let ids = json!({"UUID": identity.cluster_id, "InfraID": identity.infra_id});
    state.set_asset(installer_state::INSTALL_CONFIG, json!({"config": config.recorded.complete}));
    state.set_asset(installer_state::CLUSTER_ID, ids);
    state.set_asset(installer_state::PLATFORM_CREDENTIALS_CHECK, json!({}));
    let password = identity.kubeadmin_password.expose().as_bytes();
    state.set_file(installer_state::PASSWORD, paths::KUBEADMIN_PASSWORD, password);
    state
}

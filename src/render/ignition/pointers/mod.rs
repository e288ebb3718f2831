//! The pointer configs and metadata.json of a rendered directory.

mod metadata;

use anyhow::{Context, Result, ensure};

use crate::base::file_set::{FileMode, FileSet};
use crate::base::paths;
use crate::model::ignition::config::list_certificate_authorities;
use crate::model::installer_state::{self, InstallerState};

/// Adds each role's pointer config, metadata.json and the kubeadmin password from the installer's
/// state. Existing files are retained.
pub(crate) fn add_pointer_configs(files: &mut FileSet) -> Result<()> {
    let mut state = InstallerState::from_files(files)?;
    for (role, asset) in state.list_pointer_assets() {
        let path = format!("{role}.ign");
        let recorded = state.get_file_data(asset);
        let Some(existing) = files.get(&path) else {
            let bytes = recorded.with_context(|| installer_state::format_missing_asset(&path))?;
            files.add(path, FileMode::Private, bytes);
            continue;
        };
        if recorded.as_deref() != Some(existing) {
            // The installer discards the manifests if a pointer config differs from its state.
            state.set_pointer_config(asset, &path, existing)?;
            ensure_trusts_root_ca(&state, asset, &path)?;
            state.write_to_files(files);
        }
    }
    if !files.contains(paths::KUBEADMIN_PASSWORD)
        && let Some(password) = state.get_file_data(installer_state::PASSWORD)
    {
        files.add(paths::KUBEADMIN_PASSWORD, FileMode::Private, password);
    }
    if !files.contains(paths::METADATA) {
        let release = installer_state::detect_release(|path| files.get(path).map(<[u8]>::to_vec))?;
        let metadata = metadata::render_metadata(&state, &release)?;
        files.add(paths::METADATA, FileMode::Private, metadata.to_string());
    }
    Ok(())
}

fn ensure_trusts_root_ca(state: &InstallerState, asset: &str, path: &str) -> Result<()> {
    let root_ca = state.get_certificate(installer_state::ROOT_CA).unwrap_or_default();
    let mut authorities = list_certificate_authorities(&state.get(asset)["Config"]);
    ensure!(
        authorities.any(|pem| pem.trim_ascii() == root_ca.trim().as_bytes()),
        "{path} belongs to another cluster: it does not trust the root CA of the manifests; delete \
         it to have it regenerated"
    );
    Ok(())
}

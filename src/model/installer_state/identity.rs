//! The values that differ between two renderings of the same install-config.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::assets::PASSWORD;
use super::state_file::{InstallerState, format_missing_asset};
use crate::base::file_set::FileSet;
use crate::base::paths;
use crate::base::pki::CertifiedKey;
use crate::base::secret::Secret;

/// A cluster's IDs, password and keys. The same config and identity render the same bytes.
pub(crate) struct ClusterIdentity {
    /// A UUID.
    pub cluster_id: String,
    pub infra_id: String,
    pub kubeadmin_password: Secret,
    /// bcrypt.
    pub kubeadmin_password_hash: String,
    /// By their asset in the installer's state.
    pub certified_keys: BTreeMap<String, CertifiedKey>,
}

impl ClusterIdentity {
    /// Reads the identity of rendered `files`. The password and its hash are empty if the user has
    /// removed them.
    pub(crate) fn from_files(files: &FileSet) -> Result<Self> {
        let state = InstallerState::from_files(files)?;
        let (cluster_id, infra_id) = state.get_cluster_ids()?;
        let password = state.get_file_data(PASSWORD).unwrap_or_default();
        let certified_keys = state.iter_certified_keys();
        Ok(Self {
            cluster_id: cluster_id.to_owned(),
            infra_id: infra_id.to_owned(),
            kubeadmin_password: Secret::new(String::from_utf8_lossy(&password)),
            kubeadmin_password_hash: read_password_hash(files).unwrap_or_default(),
            certified_keys: certified_keys.map(|(asset, pair)| (asset.to_owned(), pair)).collect(),
        })
    }

    pub(crate) fn get_certified_key(&self, asset: &str) -> Result<&CertifiedKey> {
        self.certified_keys.get(asset).with_context(|| format_missing_asset(asset))
    }
}

fn read_password_hash(files: &FileSet) -> Option<String> {
    let secret = files.parse_value(paths::KUBEADMIN_SECRET).ok()?;
    String::from_utf8(BASE64_STANDARD.decode(secret["data"]["kubeadmin"].as_str()?).ok()?).ok()
}

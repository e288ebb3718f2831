//! What a running cluster names for new workers. After upgrades it differs from the build's.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::InstallState;
use crate::base::atomic_file::write_atomically;
use crate::base::file_set::FileMode;
use crate::model::build_context::BuildContext;
use crate::model::ignition::config::IgnitionConfig;
use crate::model::release::stream::StreamMetadata;

const FILE_NAME: &str = "running-cluster.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunningClusterInputs {
    /// Replaces worker.ign.
    pub worker_ign: String,
    /// Replaces the release's boot images. Clusters before 4.8 list none.
    pub stream: Option<StreamMetadata>,
}

impl RunningClusterInputs {
    pub(crate) fn apply_to_context(self, context: &mut BuildContext) {
        context.identity.worker_ign = self.worker_ign.into_bytes();
        context.stream = self.stream.or(context.stream.take());
    }
}

impl InstallState {
    /// From now on, `serve` and `iso` install nodes with `inputs`.
    pub(crate) fn set_running_cluster_inputs(&self, inputs: &RunningClusterInputs) -> Result<()> {
        IgnitionConfig::parse(inputs.worker_ign.as_bytes())
            .context("parsing the cluster's Ignition config for workers")?;
        let path = self.prepare_writable_directory()?.join(FILE_NAME);
        let permissions = Permissions::from_mode(FileMode::Private.permission_bits());
        write_atomically(&path, &serde_json::to_vec(inputs)?, permissions)
            .with_context(|| format!("writing {}", path.display()))
    }

    pub(crate) fn read_running_cluster_inputs(&self) -> Result<Option<RunningClusterInputs>> {
        let Some(path) = self.find_running_cluster_file() else { return Ok(None) };
        let name = path.display();
        let bytes = fs::read(&path).with_context(|| format!("reading {name}"))?;
        serde_json::from_slice(&bytes).map(Some).with_context(|| {
            format!("{name} is corrupt; delete it, and `oc-upi deploy NODE` writes it again")
        })
    }

    pub(crate) fn find_running_cluster_file(&self) -> Option<PathBuf> {
        self.find_newest_file(FILE_NAME).map(|(_, path)| path)
    }
}

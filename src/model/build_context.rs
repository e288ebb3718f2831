//! What the renderers of `boot/` and `infra/` work from.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use time::{Duration, OffsetDateTime};

use crate::base::file_set::FileSet;
use crate::base::paths;
use crate::model::bootstrap_ign::BootstrapIgn;
use crate::model::cluster::Cluster;
use crate::model::install_config::ResolvedConfig;
use crate::model::install_plan::node_files::NodeFiles;
use crate::model::install_plan::pools::RequirementsByPool;
use crate::model::release::stream::StreamMetadata;

pub(crate) struct BuildContext {
    pub cluster: Cluster,
    /// Its `release` is the exact version, once an installer has run.
    pub resolved: ResolvedConfig,
    pub identity: BuildIdentity,
    /// Each node's zone or failure domain, by node name.
    pub placements: BTreeMap<String, String>,
    /// The release's boot images, once an installer has listed them.
    pub stream: Option<StreamMetadata>,
    pub pools: RequirementsByPool,
    pub node_files: NodeFiles,
}

impl BuildContext {
    /// `files` and `bootstrap` are those of the install directory.
    pub(crate) fn new(
        cluster: Cluster,
        resolved: ResolvedConfig,
        identity: BuildIdentity,
        placements: BTreeMap<String, String>,
        files: &FileSet,
        bootstrap: Option<&BootstrapIgn>,
    ) -> Result<Self> {
        let stream = files.get(paths::STORED_STREAM).map(serde_json::from_slice).transpose();
        let stream = stream.with_context(|| format!("parsing {}", paths::STORED_STREAM))?;
        let node_files = NodeFiles::from_stored_files(files)?;
        let pools = RequirementsByPool::from_manifests(files, bootstrap);
        Ok(Self { cluster, resolved, identity, placements, stream, pools, node_files })
    }
}

/// What distinguishes this cluster from another one built from the same file.
pub(crate) struct BuildIdentity {
    pub infra_id: String,
    pub cluster_id: String,
    pub master_ign: Vec<u8>,
    pub worker_ign: Vec<u8>,
    pub arbiter_ign: Option<Vec<u8>>,
    /// `None` until the release's installer has run, and after the user has deleted the file.
    pub bootstrap: Option<BootstrapConfig>,
    /// Whether the master bootstraps itself. `bootstrap` is then the config of its live system.
    pub bootstraps_in_place: bool,
    /// Whether routers may run on masters. Workers added to a sealed directory don't change it.
    pub masters_schedulable: bool,
}

/// bootstrap.ign, which contains the cluster's keys. Nodes fetch the copy `boot/bootstrap.ign`.
pub(crate) struct BootstrapConfig {
    pub bytes: Vec<u8>,
    /// When its shortest-lived certificate was issued.
    pub issued: OffsetDateTime,
    /// When its shortest-lived certificate expires.
    pub expires: OffsetDateTime,
}

impl BootstrapConfig {
    /// Its certificates last 24 hours and are rotated from the 16th on, which an unfinished install
    /// can't survive.
    pub(crate) const BOOT_WITHIN: Duration = Duration::hours(12);

    /// The time by which the bootstrap node and the masters should have booted.
    pub(crate) fn get_boot_deadline(&self) -> OffsetDateTime {
        (self.issued + Self::BOOT_WITHIN).min(self.expires)
    }
}

//! Everything that the manifests are rendered from, and its snapshot.

use std::rc::Rc;

use anyhow::Result;
use serde_json::Value;

use crate::base::diagnostics::Report;
use crate::base::file_set::{self, FileSet};
use crate::base::parallel::map_small_items;
use crate::base::secret::Secret;
use crate::base::yaml;
use crate::commands::lint::addons::prepare_addons;
use crate::model::cloud_credentials::CloudCredentials;
use crate::model::cluster::Cluster;
use crate::model::install_config::resolved::CredentialsMode;
use crate::model::install_config::{InstallConfig, ResolvedConfig};
use crate::model::kubernetes::addons::{AddonDefaults, RenderedAddons};
use crate::model::snapshot::{
    CLOUD_CREDENTIALS_KEY, ClusterSnapshot, KEEP_MACHINE_SETS_KEY, PATCHES_KEY, PUBLIC_ZONE_KEY,
    SettingDigest, SettingDigests, compute_manifest_digest,
};
use crate::render::manifests::CloudInputs;
use crate::render::manifests::edits::MachineSetPolicy;
use crate::store::cloud_files::load_cloud_files;

/// What a cluster file contributes besides install-config.
#[derive(Default)]
pub(super) struct ClusterContent {
    pub cloud: CloudInputs,
    pub addons: RenderedAddons,
    pub ccoctl_files: FileSet,
}

impl ClusterContent {
    pub(crate) fn load(cluster: &Cluster, report: &mut Report) -> Self {
        let cloud_files = load_cloud_files(cluster, report);
        let addons = prepare_addons(cluster, AddonDefaults::Current, report);
        let cloud = CloudInputs {
            public_zone: cloud_files.public_zone,
            credentials: cloud_files.credentials,
        };
        Self { cloud, addons, ccoctl_files: cloud_files.ccoctl }
    }
}

pub(super) struct ManifestInputs {
    pub config: Rc<InstallConfig>,
    pub resolved: ResolvedConfig,
    /// `None` if the user provided a plain install-config.yaml.
    pub cluster: Option<Cluster>,
    pub content: ClusterContent,
}

impl ManifestInputs {
    /// `config` must have passed validation.
    pub(crate) fn new(
        config: InstallConfig,
        cluster: Option<Cluster>,
        content: ClusterContent,
    ) -> Result<Self> {
        Ok(Self { resolved: config.resolve()?, config: Rc::new(config), cluster, content })
    }

    pub(crate) fn get_machine_set_policy(&self) -> MachineSetPolicy {
        match &self.cluster {
            Some(cluster) if cluster.spec.keep_machine_sets => MachineSetPolicy::Keep,
            _ => MachineSetPolicy::Remove,
        }
    }

    /// The snapshot of these inputs, without an inventory.
    pub(crate) fn create_snapshot(&self) -> ClusterSnapshot {
        let mut snapshot = ClusterSnapshot::from_install_config(&self.config);
        let digests = &mut snapshot.manifest_inputs;
        add_cloud_digests(digests, &self.resolved, &self.content.cloud);
        let addon_digests = map_small_items(&self.content.addons.addons, |(path, addon)| {
            let compute_digest =
                || compute_manifest_digest(addon.object.value(), addon.source_value.as_ref());
            (!addon.is_post_install()).then(|| (path.clone(), compute_digest()))
        });
        digests.extend(addon_digests.into_iter().flatten());
        for (path, file) in self.content.ccoctl_files.iter() {
            digests.insert(
                path.to_owned(),
                compute_manifest_digest(&parse_input_file(path, &file.bytes), None),
            );
        }
        if let Some(cluster) = &self.cluster {
            add_cluster_settings(&mut snapshot, cluster);
        }
        snapshot
    }
}

/// Adds what `cluster` specifies without reference to any other file.
pub(super) fn add_cluster_settings(snapshot: &mut ClusterSnapshot, cluster: &Cluster) {
    let boot_server_host = cluster.spec.boot_server.as_ref().and_then(|url| url.host_str());
    snapshot.boot_server_host =
        boot_server_host.map(|host| host.trim_matches(['[', ']']).to_owned());
    snapshot.masters_schedulable = Some(cluster.inventory.masters_schedulable());
    let digests = &mut snapshot.manifest_inputs;
    if cluster.spec.keep_machine_sets {
        digests.insert(KEEP_MACHINE_SETS_KEY.to_owned(), SettingDigest::new(&true.into()));
    }
    if !cluster.spec.content.patches.is_empty() {
        digests
            .insert(PATCHES_KEY.to_owned(), SettingDigest::new(cluster.get_field("patches").value));
    }
}

pub(super) fn add_cloud_digests(
    digests: &mut SettingDigests,
    config: &ResolvedConfig,
    cloud: &CloudInputs,
) {
    if let Some(zone) = &cloud.public_zone {
        digests.insert(PUBLIC_ZONE_KEY.to_owned(), SettingDigest::new(&zone.as_str().into()));
    }
    // In manual mode the cluster gets no credentials.
    let credentials = cloud
        .credentials
        .as_ref()
        .filter(|_| config.credentials_mode != Some(CredentialsMode::Manual));
    if let Some(credentials) = credentials {
        let canonical = canonicalize_credentials(config, credentials);
        digests.insert(CLOUD_CREDENTIALS_KEY.to_owned(), SettingDigest::new(&canonical));
    }
}

fn canonicalize_credentials(config: &ResolvedConfig, file: &Secret) -> Value {
    let parsed = match config.platform.as_aws() {
        Some(_) => CloudCredentials::parse_aws(file),
        None => CloudCredentials::parse_gcp(file),
    };
    parsed.map_or_else(
        |_| file.expose().trim().into(),
        |credentials| credentials.to_canonical_value(),
    )
}

/// A manifest's object, or the text of another file such as a signing key.
pub(super) fn parse_input_file(path: &str, bytes: &[u8]) -> Value {
    let object = file_set::is_manifest(path).then(|| yaml::from_bytes(path, bytes).ok()).flatten();
    object.unwrap_or_else(|| String::from_utf8_lossy(bytes).trim().into())
}

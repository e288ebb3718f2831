//! The state that every mirror command starts from: the cluster file and access to registries.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tokio::sync::SetOnce;

pub(super) use super::options::DEFAULT_CLUSTER_FILE;
use super::options::MirrorOptions;
use super::planner::MirrorPlanner;
use crate::base::diagnostics::Report;
use crate::base::environment::Environment;
use crate::base::secret::Secret;
use crate::base::yaml::SourceFile;
use crate::commands::fetch::{DownloadOptions, Fetcher};
use crate::model::cluster::{Cluster, SecretSource};
use crate::model::image_set::ImageSet;
use crate::model::release::Architecture;
use crate::net::registry::RegistryAccess;
use crate::store::cache::Cache;
use crate::store::cluster_file::{get_parent_directory, load_cluster};
use crate::store::image_store::ImageSource;

pub(crate) struct MirrorSession<'a> {
    pub options: &'a MirrorOptions,
    pub cluster: Option<Cluster>,
    /// Access for pulling.
    pub access: RegistryAccess,
}

impl<'a> MirrorSession<'a> {
    /// `missing_option` is an omitted option whose value must come from the cluster file.
    pub(crate) fn open(options: &'a MirrorOptions, missing_option: Option<&str>) -> Result<Self> {
        let environment = &options.connection.environment;
        let cluster = find_cluster(options.cluster_file.as_deref(), missing_option, environment)?;
        let mut access = options.connection.build_registry_access(cluster.as_ref())?;
        access.max_connections = options.jobs;
        Ok(Self { options, cluster, access })
    }

    /// Loads the ImageSetConfiguration `file`, or else the cluster's.
    pub(crate) fn load_image_set(&self, file: Option<&Path>) -> Result<Option<ImageSet>> {
        Ok(match (file, &self.cluster) {
            (Some(file), _) => {
                let source = SourceFile::from_path(file).context("reading --config")?;
                Some(ImageSet::from_source(&source, &get_parent_directory(file)?)?)
            }
            (None, Some(cluster)) => ImageSet::from_cluster(cluster)?,
            (None, None) => None,
        })
    }

    pub(crate) fn get_architecture(&self) -> Option<Architecture> {
        self.cluster.as_ref().map(|cluster| cluster.spec.architecture)
    }

    pub(crate) fn open_cache(&self) -> Result<Cache> {
        let cache = Cache::from_environment(&self.options.connection.environment)?;
        Ok(cache.for_cluster(self.cluster.as_ref()))
    }

    pub(crate) fn get_temporary_directory(&self) -> PathBuf {
        self.options.connection.environment.get_temporary_directory()
    }

    pub(crate) fn create_fetcher(&self, downloads: &DownloadOptions) -> Result<Fetcher> {
        let policy = &self.options.signatures;
        Fetcher::with_cache(self.open_cache()?, downloads, policy, self.access.clone())
    }

    pub(crate) fn create_planner<'b>(&self, source: &'b ImageSource) -> MirrorPlanner<'b> {
        MirrorPlanner {
            source,
            target: None,
            source_layout: None,
            allow_unsigned: self.options.signatures.allow_unsigned,
            jobs: self.options.jobs,
            target_probed: SetOnce::new(),
        }
    }
}

/// Loads `cluster_file`, or else ./cluster.yaml if `missing_option` needs it.
pub(crate) fn find_cluster(
    cluster_file: Option<&Path>,
    missing_option: Option<&str>,
    environment: &Environment,
) -> Result<Option<Cluster>> {
    let default_file = Path::new(DEFAULT_CLUSTER_FILE);
    match (cluster_file, missing_option) {
        (Some(file), _) => load_cluster(file, environment).map(Some),
        (None, Some(_)) if default_file.exists() => {
            load_cluster(default_file, environment).map(Some)
        }
        (None, Some(option)) => bail!("pass {option}, or name a cluster file with -f"),
        (None, None) => Ok(None),
    }
}

/// Reads `source`, which is the field `field_path` of the cluster file, if it is set.
pub(crate) fn read_secret(
    cluster: &Cluster,
    source: Option<&SecretSource>,
    field_path: &str,
) -> Result<Option<Secret>> {
    let mut report = Report::default();
    let secret = source.and_then(|source| cluster.read_secret(source, field_path, &mut report));
    report.fail_on_errors()?;
    Ok(secret)
}

pub(crate) fn read_mirror_auth(cluster: &Cluster) -> Result<Option<Secret>> {
    let source = cluster.spec.mirror.as_ref().and_then(|mirror| mirror.auth.as_ref());
    read_secret(cluster, source, "mirror.auth")
}

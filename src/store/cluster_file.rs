//! Loads cluster.yaml, and reads the files and environment variables that it refers to.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::base::diagnostics::Report;
use crate::base::environment::Environment;
use crate::base::text_file;
use crate::base::yaml::SourceFile;
use crate::model::cluster::{Cluster, ClusterInputs, InputReader};
use crate::model::file_kind::{FileKind, ensure_not_csv};

/// Reads and parses the cluster file at `path`. Its inputs are read on first use.
pub(crate) fn load_cluster(path: &Path, environment: &Environment) -> Result<Cluster> {
    let source = read_cluster_source(path)?;
    Ok(parse_cluster(&source, get_parent_directory(path)?, environment)?)
}

pub(crate) fn read_cluster_source(path: &Path) -> Result<Arc<SourceFile>> {
    ensure!(
        path.exists(),
        "cluster file {} does not exist; specify one with -f, or create one with `oc-upi init`",
        path.display()
    );
    ensure_not_csv(&path.to_string_lossy(), FileKind::Cluster.describe_kind())?;
    SourceFile::from_path(path)
}

/// Parses a cluster file whose relative paths start at `directory`.
pub(crate) fn parse_cluster(
    source: &Arc<SourceFile>,
    directory: PathBuf,
    environment: &Environment,
) -> Result<Cluster, Report> {
    Cluster::from_source(source, create_cluster_inputs(directory, environment))
}

/// The inputs of a cluster file in `directory`.
pub(crate) fn create_cluster_inputs(
    directory: PathBuf,
    environment: &Environment,
) -> Arc<ClusterInputs> {
    ClusterInputs::new(directory, SystemReader(environment.clone()))
}

/// The absolute path of the directory that contains `file`.
pub(crate) fn get_parent_directory(file: &Path) -> Result<PathBuf> {
    let absolute =
        std::path::absolute(file).with_context(|| format!("resolving {}", file.display()))?;
    Ok(absolute.parent().map(Path::to_owned).unwrap_or_default())
}

/// Reads from the file system and from the process's environment.
struct SystemReader(Environment);

impl InputReader for SystemReader {
    fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        text_file::read_file_bytes(path)
    }

    fn read_variable(&self, name: &str) -> Result<String> {
        match self.0.get_variable(name) {
            Some(value) => Ok(value.to_owned()),
            None if self.0.get_path(name).is_some() => {
                bail!("environment variable {name} is not valid UTF-8")
            }
            None => bail!("environment variable {name} is not set"),
        }
    }

    fn get_home_directory(&self) -> Option<PathBuf> {
        self.0.get_home_directory()
    }

    fn canonicalize_path(&self, path: PathBuf) -> PathBuf {
        path.canonicalize().unwrap_or(path)
    }
}

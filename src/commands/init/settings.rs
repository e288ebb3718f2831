//! The settings that every new cluster file needs, unless an install-config has them.

use std::path::Path;

use anyhow::{Result, ensure};

use super::InitDestination;
use crate::base::environment::Environment;
use crate::model::cluster::Platform;
use crate::model::release::Release;

const PULL_SECRET_URL: &str = "console.redhat.com/openshift/install/pull-secret";

/// Paths are relative to the working directory.
pub(crate) struct BasicSettings {
    pub release: Release,
    pub name: String,
    pub base_domain: String,
    /// OKD needs none.
    pub pull_secret_path: Option<String>,
    /// Default: the user's key in `~/.ssh`.
    pub ssh_key_path: Option<String>,
}

/// Paths in the form for the cluster file.
pub(super) struct InputPaths {
    pub(super) pull_secret: Option<String>,
    pub(super) ssh_key: Option<String>,
}

impl BasicSettings {
    pub(super) fn resolve_input_paths(
        &self,
        destination: &InitDestination,
        environment: &Environment,
    ) -> Result<InputPaths> {
        let to_relative = |path: &str| {
            let is_file_content = path.contains(['{', '\n']) || path.contains(" AAAA");
            ensure!(
                !is_file_content,
                "--pull-secret and --ssh-key take a file's path, not its content"
            );
            to_cluster_relative_path(path, &destination.directory)
        };
        let ssh_key = self.ssh_key_path.as_deref().map(to_relative).transpose()?;
        Ok(InputPaths {
            pull_secret: self.pull_secret_path.as_deref().map(to_relative).transpose()?,
            ssh_key: ssh_key.or_else(|| find_default_ssh_key(environment)),
        })
    }
}

impl InputPaths {
    /// Instructions for the inputs that the user must still provide.
    pub(super) fn list_missing_inputs(
        &self,
        destination: &InitDestination,
        platform: Platform,
    ) -> Vec<String> {
        let mut steps = Vec::new();
        let pull_secret = self.pull_secret.as_ref().filter(|path| !path.starts_with("~/"));
        let pull_secret = pull_secret.map(|path| destination.directory.join(path));
        if let Some(path) = pull_secret.filter(|path| !path.exists()) {
            steps.push(format!(
                "save your pull secret from {PULL_SECRET_URL} as {}",
                path.display()
            ));
        }
        if self.ssh_key.is_none() && platform != Platform::Aro {
            steps.push("set `sshKey` to a public SSH key; `ssh-keygen` generates one".to_owned());
        }
        steps
    }
}

/// The newest known minor version. ARO accepts only exact versions.
pub(crate) fn get_default_release(platform: Platform) -> String {
    let minor_version = Release::newest_known().minor_version();
    if platform == Platform::Aro { format!("{minor_version}.0") } else { minor_version }
}

fn find_default_ssh_key(environment: &Environment) -> Option<String> {
    let home = environment.get_home_directory()?;
    let paths = ["ed25519", "ecdsa", "rsa"].map(|algorithm| format!(".ssh/id_{algorithm}.pub"));
    paths.into_iter().find(|path| home.join(path).is_file()).map(|path| format!("~/{path}"))
}

/// Converts `path` from the working directory to the form for a cluster file in `directory`.
pub(super) fn to_cluster_relative_path(path: &str, directory: &Path) -> Result<String> {
    if path.starts_with("~/") {
        return Ok(path.to_owned());
    }
    let absolute = std::path::absolute(path)?;
    let base = std::path::absolute(directory.join("."))?;
    Ok(absolute.strip_prefix(base).unwrap_or(&absolute).to_string_lossy().into_owned())
}

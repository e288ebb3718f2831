//! `env`: where a cluster's kubeconfig and command-line tools are.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::base::environment::Environment;
use crate::base::paths;
use crate::commands::build::output::find_tool_directory;
use crate::commands::build::require_install_directory;

/// Both paths are absolute.
pub(crate) struct ShellEnvironment {
    pub kubeconfig: PathBuf,
    /// The cache directory with the release's installer and `oc`, if they were fetched.
    pub tool_directory: Option<PathBuf>,
}

pub(crate) fn resolve_shell_environment(
    root: &Path,
    environment: &Environment,
) -> Result<ShellEnvironment> {
    require_install_directory(root, "build")?;
    let kubeconfig = std::path::absolute(root.join(paths::KUBECONFIG))?;
    ensure!(
        kubeconfig.is_file(),
        "{} does not exist; the installer writes it with bootstrap.ign, so run `oc-upi build --dir \
         {} --fetch`. On ARO, run `az aro get-admin-kubeconfig`",
        kubeconfig.display(),
        root.display()
    );
    Ok(ShellEnvironment { kubeconfig, tool_directory: find_tool_directory(root, environment)? })
}

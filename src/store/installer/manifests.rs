//! Runs `openshift-install create manifests` in a scratch directory.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Installer, run_with_spinner};
use crate::base::diagnostics::Report;
use crate::base::file_set::{FileMode, FileSet};
use crate::base::secret::Secret;
use crate::base::{paths, yaml};
use crate::model::install_config::InstallConfig;
use crate::store::install_dir::ScratchDirectory;

/// Each of these takes precedence over a credentials file in the installer's search.
const AMBIENT_CREDENTIAL_VARIABLES: [&str; 7] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_PROFILE",
    "GOOGLE_CREDENTIALS",
    "GOOGLE_CLOUD_KEYFILE_JSON",
    "GCLOUD_KEYFILE_JSON",
];

/// Renders `config`, which may query the platform's API with `cloud_credentials` or else the host's
/// own. The installer's warnings become notes in `report`.
pub(crate) fn create_manifests(
    installer: &Installer,
    config: &InstallConfig,
    cloud_credentials: Option<&Secret>,
    scratch_parent: &Path,
    report: &mut Report,
) -> Result<FileSet> {
    let scratch = create_input_directory(config, scratch_parent)?;
    let mut command = installer.build_create_command("manifests", scratch.path());
    if let Some(credentials) = cloud_credentials {
        let path = scratch.write_file("credentials", credentials.expose().as_bytes())?;
        for variable in AMBIENT_CREDENTIAL_VARIABLES {
            command.env_remove(variable);
        }
        command.env("AWS_SHARED_CREDENTIALS_FILE", &path).env("GOOGLE_CREDENTIALS", &path);
    }
    if config.platform_name() != "none" {
        // If the API is unreachable, the installer retries for minutes without any output.
        log::info!("Running the installer, which may query the {} API", config.platform_name());
    }
    let warnings = run_with_spinner(&mut command)?;
    // The inventory decides `mastersSchedulable`, so the installer's warning about it is obsolete.
    // With an arbiter it also reports discarding its own output, although nothing was provided.
    let is_obsolete = |warning: &str| {
        warning.contains("MastersSchedulable") || warning.contains("Discarding the")
    };
    for warning in warnings.iter().filter(|warning| !is_obsolete(warning)) {
        report.add_note(format!("the installer warns: {warning}"));
    }
    read_manifests(installer, &scratch)
}

/// Renders `config` in a new network namespace, in which the installer can reach no host. It fails
/// on a system without `unshare` or user namespaces.
pub(crate) fn create_manifests_without_network(
    installer: &Installer,
    config: &InstallConfig,
    scratch_parent: &Path,
) -> Result<FileSet> {
    let scratch = create_input_directory(config, scratch_parent)?;
    let inner_command = installer.build_create_command("manifests", scratch.path());
    let mut command = Command::new("unshare");
    command.arg("-rn").arg(inner_command.get_program()).args(inner_command.get_args());
    run_with_spinner(&mut command)?;
    read_manifests(installer, &scratch)
}

fn create_input_directory(config: &InstallConfig, parent: &Path) -> Result<ScratchDirectory> {
    let mut input = FileSet::default();
    input.add(paths::INSTALL_CONFIG, FileMode::Private, yaml::to_string(&config.raw.value));
    ScratchDirectory::with_files(parent, &input)
}

fn read_manifests(installer: &Installer, scratch: &ScratchDirectory) -> Result<FileSet> {
    let files = scratch.read_files()?;
    ensure!(
        files.contains(paths::CLUSTER_CONFIG),
        "`{} create manifests` succeeded but wrote no {}",
        installer.path.display(),
        paths::CLUSTER_CONFIG
    );
    Ok(files)
}

//! Reads the files that an AWS or GCP cluster needs in addition to its install-config.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::base::diagnostics::{Report, rules};
use crate::base::file_set::{FileMode, FileSet};
use crate::base::secret::Secret;
use crate::base::{paths, text_file};
use crate::model::cluster::Cluster;
use crate::model::install_config::platform::get_public_zone;

rules! {
    CCOCTL = "ccoctl-output": "The `ccoctl` output directory is missing the manifests or the signing key that the cluster needs.";
}

/// The installer adopts this key, whose public key `ccoctl` registered with the cloud.
const SIGNING_KEY_PATH: &str = "tls/bound-service-account-signing-key.key";

/// The manifest in which `ccoctl` configures the cluster's token issuer.
const ISSUER_MANIFEST_PATH: &str = "manifests/cluster-authentication-02-config.yaml";

#[derive(Default)]
pub(crate) struct CloudFiles {
    /// The ID (AWS) or name (GCP) of the base domain's public zone.
    pub public_zone: Option<String>,
    /// The text of an AWS credentials file or a GCP service account key.
    pub credentials: Option<Secret>,
    /// ccoctl's manifests under `manifests/`, and its signing key under `tls/`.
    pub ccoctl: FileSet,
}

/// Reads the files that the platform's section refers to. Empty on other platforms.
pub(crate) fn load_cloud_files(cluster: &Cluster, report: &mut Report) -> CloudFiles {
    let Some(settings) = cluster.spec.cloud_settings() else { return CloudFiles::default() };
    let section = cluster.spec.platform.name();
    let mut files = CloudFiles {
        public_zone: get_public_zone(cluster).map(str::to_owned),
        ..CloudFiles::default()
    };
    if let Some(source) = &settings.credentials {
        files.credentials = cluster.read_secret(source, &format!("{section}.credentials"), report);
    }
    if let Some(directory) = &settings.ccoctl {
        match read_ccoctl_output(&cluster.inputs.register_path(directory)) {
            Ok(ccoctl) => files.ccoctl = ccoctl,
            Err(error) => {
                let field = cluster.get_field(section).get_child("ccoctl");
                let help = format!("specify the `--output-dir` of `ccoctl {section} create-all`");
                report.add_error(&CCOCTL, field, format!("{error:#}"), help);
            }
        }
    }
    files
}

fn read_ccoctl_output(directory: &Path) -> Result<FileSet> {
    let mut files = FileSet::default();
    let manifests = directory.join("manifests");
    let entries = manifests.read_dir().with_context(|| format!("reading {}", manifests.display()));
    for entry in entries? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && paths::has_manifest_extension(&name) {
            let manifest = text_file::read_text_file(&manifests.join(&name))?;
            files.add(format!("manifests/{name}"), FileMode::Private, manifest);
        }
    }
    let has_manifests = files.iter_manifests().next().is_some();
    ensure!(has_manifests, "{} contains no manifests", manifests.display());
    // Manually created Secrets with long-lived keys have no issuer and need no signing key.
    if files.contains(ISSUER_MANIFEST_PATH) || directory.join(SIGNING_KEY_PATH).exists() {
        let key = Secret::new(text_file::read_text_file(&directory.join(SIGNING_KEY_PATH))?);
        files.add(SIGNING_KEY_PATH, FileMode::Private, key.expose());
    }
    Ok(files)
}

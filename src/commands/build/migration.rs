//! Derives a snapshot for a directory whose build record has format 1.
//!
//! That format has only fingerprints of serialized inputs, so the values are recovered from the
//! stored cluster file and from `rendered/`.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::inputs::{ManifestInputs, add_cloud_digests, add_cluster_settings, parse_input_file};
use super::stored;
use super::workspace::Workspace;
use crate::base::diagnostics::Report;
use crate::base::file_set::FileSet;
use crate::base::paths;
use crate::base::secret::Secret;
use crate::commands::lint::addons::prepare_addons;
use crate::model::install_config::platform::get_public_zone;
use crate::model::kubernetes::addons::AddonDefaults;
use crate::model::placement::assign_placements;
use crate::model::snapshot::{ClusterSnapshot, compute_manifest_digest};
use crate::render::manifests::CloudInputs;
use crate::store::install_dir::compute_fingerprint;

/// Keys of `inputs` in format 1. The keys of files are their paths.
const FORMAT_1_PUBLIC_ZONE: &str = "the public zone";
const FORMAT_1_CREDENTIALS: &str = "the cloud credentials";

const CREDENTIALS_SECRET: &str = "rendered/openshift/99_cloud-creds-secret.yaml";
const DNS_CONFIG: &str = "rendered/manifests/cluster-dns-02-config.yml";

/// `current` provides the digest of each add-on whose source is unchanged. Its copy in `rendered/`
/// may have been edited, and has the file modes and line endings of oc-upi 0.1.
pub(super) fn migrate_format_1(
    workspace: &Workspace,
    current: &ManifestInputs,
) -> Result<ClusterSnapshot> {
    let contents = &workspace.contents;
    let fingerprints = &contents.record.format_1_inputs;
    let release = contents.record.release.as_ref().unwrap_or(&current.config.release);
    let config = stored::load_rendered_config(workspace.root, contents, Some(release))?;
    let cluster = stored::load_cluster(contents, &workspace.options.environment)?;

    let mut snapshot = ClusterSnapshot::from_install_config(&config);
    let mut cloud = CloudInputs::default();
    if fingerprints.contains_key(FORMAT_1_PUBLIC_ZONE) {
        let specified = cluster.as_ref().and_then(get_public_zone).map(str::to_owned);
        cloud.public_zone = specified.or_else(|| recover_public_zone(&contents.files));
    }
    if fingerprints.contains_key(FORMAT_1_CREDENTIALS) {
        cloud.credentials = recover_credentials(&contents.files);
    }
    add_cloud_digests(&mut snapshot.manifest_inputs, &config.resolve()?, &cloud);

    let current_digests = current.create_snapshot().manifest_inputs;
    let mut format_1_files = current.content.ccoctl_files.clone();
    if let Some(cluster) = &current.cluster {
        // The findings have been reported for the current defaults.
        format_1_files.merge(
            prepare_addons(cluster, AddonDefaults::Version0_1, &mut Report::default()).files,
        );
    }
    for (path, fingerprint) in fingerprints.iter().filter(|(key, _)| paths::is_installer_path(key))
    {
        let rendered =
            contents.files.get(&paths::to_rendered_path(path)).or(contents.files.get(path));
        let recorded_value =
            rendered.map(|bytes| parse_input_file(path, bytes)).unwrap_or_default();
        let is_unchanged = format_1_files.get(path).is_some_and(|bytes| {
            compute_fingerprint(bytes) == *fingerprint
                || parse_input_file(path, bytes) == recorded_value
        });
        let digest = current_digests.get(path).filter(|_| is_unchanged).cloned();
        snapshot.manifest_inputs.insert(
            path.clone(),
            digest.unwrap_or_else(|| compute_manifest_digest(&recorded_value, None)),
        );
    }
    if let Some(cluster) = &cluster {
        add_cluster_settings(&mut snapshot, cluster);
        // Without recorded placements, the assignment is the one that format 1 implied.
        snapshot.set_inventory(cluster, &assign_placements(cluster, &config, &BTreeMap::new())?);
    }
    Ok(snapshot)
}

fn recover_public_zone(files: &FileSet) -> Option<String> {
    let dns = files.parse_value(DNS_CONFIG).ok()?;
    Some(dns["spec"]["publicZone"]["id"].as_str()?.rsplit('/').next()?.to_owned())
}

/// A credentials file that is equivalent to the one that the Secret was rendered from.
fn recover_credentials(files: &FileSet) -> Option<Secret> {
    let secret = files.parse_value(CREDENTIALS_SECRET).ok()?;
    let read_entry = |key: &str| decode_base64_text(&secret["data"][key]);
    let text = match read_entry("service_account.json") {
        Some(gcp_key) => gcp_key,
        None => format!(
            "[default]\naws_access_key_id = {}\naws_secret_access_key = {}\n",
            read_entry("aws_access_key_id")?,
            read_entry("aws_secret_access_key")?
        ),
    };
    Some(Secret::new(text))
}

fn decode_base64_text(value: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok()
}

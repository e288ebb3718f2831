//! The build record: what later runs need to know about a directory.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::release::Release;
use crate::model::snapshot::ClusterSnapshot;

const FORMAT_VERSION: u64 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stage {
    #[default]
    Empty,
    /// install-config.yaml is there.
    Configured,
    /// The manifests are there.
    Rendered,
    /// bootstrap.ign has been made, so the CA and infra ID may belong to a running cluster.
    Sealed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Renderer {
    Builtin,
    Installer,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BuildRecord {
    pub stage: Stage,
    /// The exact version, once an installer has run.
    pub release: Option<Release>,
    /// Missing if the user ran `openshift-install create manifests`.
    pub renderer: Option<Renderer>,
    /// Where the cluster file was. Its text, and so the inventory, is stored beside the record.
    pub cluster_file: Option<PathBuf>,
    /// The cluster that the manifests were rendered for, with the current inventory.
    #[serde(default)]
    pub snapshot: Option<ClusterSnapshot>,
    /// In place of `snapshot`, format 1 has a fingerprint of each input. The next build migrates it.
    #[serde(default, rename = "inputs", skip_serializing_if = "BTreeMap::is_empty")]
    pub format_1_inputs: BTreeMap<String, String>,
    /// The fingerprint of each file as oc-upi wrote it. Any other content is the user's.
    pub files: BTreeMap<String, String>,
}

pub(crate) fn compute_fingerprint(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl BuildRecord {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let corrupt = "the build record is corrupt; restore it from a backup";
        let Header { version } = serde_json::from_slice(bytes).context(corrupt)?;
        ensure!(
            version <= FORMAT_VERSION,
            "the build record has format {version}, but this oc-upi reads formats up to \
             {FORMAT_VERSION}; upgrade oc-upi"
        );
        let record: Self = serde_json::from_slice(bytes).context(corrupt)?;
        ensure!(record.files.keys().all(|path| is_relative_descendant(path)), corrupt);
        Ok(record)
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        #[derive(Serialize)]
        struct Versioned<'a> {
            version: u64,
            #[serde(flatten)]
            record: &'a BuildRecord,
        }
        Ok(serde_json::to_vec_pretty(&Versioned { version: FORMAT_VERSION, record: self })?)
    }
}

pub(super) fn is_relative_descendant(path: &str) -> bool {
    Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}

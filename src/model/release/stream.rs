//! CoreOS stream metadata: a release's boot images, as `coreos print-stream-json` lists them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Architecture, Release};

/// The OS image stream under the `stream` key of a `coreos-bootimages` ConfigMap that has several,
/// whatever the installer's default (openshift/installer ca2b0eb131, hack/build-coreos-manifest.go).
pub(crate) const UNNAMED_KEY_STREAM: &str = "rhel-9";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct StreamMetadata(Value);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct BootArtifact {
    pub location: String,
    /// Of the file as downloaded.
    pub sha256: String,
}

/// The metadata of all OS image streams of one release image.
pub(crate) struct ReleaseStreams {
    /// For a cluster that sets no `osImageStream`.
    pub default: StreamMetadata,
    /// Empty if the release has no selectable streams.
    pub by_name: BTreeMap<String, StreamMetadata>,
}

impl BootArtifact {
    pub(crate) fn file_name(&self) -> &str {
        self.location.rsplit('/').next().unwrap_or_default()
    }

    /// Whether `sha256` is a SHA-256 in hex, and `location` ends in a file name.
    pub(crate) fn is_well_formed(&self) -> bool {
        hex::decode(&self.sha256).is_ok_and(|checksum| checksum.len() == 32)
            && !["", ".", ".."].contains(&self.file_name())
    }
}

impl StreamMetadata {
    /// A file by platform, format and part, such as `["metal", "pxe", "kernel"]`.
    pub(crate) fn find_artifact(
        &self,
        architecture: Architecture,
        key: [&str; 3],
    ) -> Option<BootArtifact> {
        let [platform, format, part] = key;
        let artifacts = &self.0["architectures"][architecture.linux_name()]["artifacts"];
        BootArtifact::deserialize(&artifacts[platform]["formats"][format][part]).ok()
    }

    /// The images that are published in a cloud, such as `aws`'s AMIs by region.
    pub(crate) fn get_cloud_images(&self, architecture: Architecture, cloud: &str) -> &Value {
        &self.0["architectures"][architecture.linux_name()]["images"][cloud]
    }
}

impl ReleaseStreams {
    /// Parses the `data` of the `coreos-bootimages` ConfigMap in the release image of `version`.
    pub(crate) fn from_config_map(data: &Value, version: &Release) -> Result<Self> {
        let unnamed: StreamMetadata =
            serde_json::from_str(data["stream"].as_str().unwrap_or_default())
                .context("parsing data.stream")?;
        let Some(default_name) = version.default_os_image_stream() else {
            return Ok(Self { default: unnamed, by_name: BTreeMap::new() });
        };
        let mut by_name: BTreeMap<String, StreamMetadata> =
            serde_json::from_str(data["streams"].as_str().unwrap_or("{}"))
                .context("parsing data.streams")?;
        // OKD lists its only stream under an empty name.
        by_name.retain(|name, _| is_stream_name(name));
        let default = by_name.entry(default_name.to_owned()).or_insert(unnamed).clone();
        Ok(Self { default, by_name })
    }

    /// The metadata for a cluster's `osImageStream`.
    pub(crate) fn select_stream(&self, os_image_stream: Option<&str>) -> Result<&StreamMetadata> {
        let Some(name) = os_image_stream else { return Ok(&self.default) };
        self.by_name.get(name).with_context(|| {
            let names: Vec<_> = self.by_name.keys().map(String::as_str).collect();
            let fix = match names[..] {
                [] => "it has no selectable streams, so remove the setting".to_owned(),
                _ => format!("use {}", names.join(" or ")),
            };
            format!("the release has no boot images for osImageStream {name:?}; {fix}")
        })
    }
}

/// Whether `name` has the form of an OS image stream's name, and so is safe in a file name.
pub(crate) fn is_stream_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

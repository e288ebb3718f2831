//! Boot images, authenticated by the checksums in the release's stream metadata.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use futures_util::future::try_join_all;
use url::Url;

use super::options::{BootMedia, list_artifact_keys};
use super::transfer::VerifiedDownload;
use crate::model::release::Architecture;
use crate::model::release::stream::{BootArtifact, StreamMetadata};
use crate::net::http::HttpClient;
use crate::store::cache::Cache;
use crate::store::cache::staged::{Provenance, read_verified_provenance};

/// A boot image is stored under its checksum, so it is as trusted as the metadata that lists it.
pub(crate) const CHECKSUM_PROVENANCE: Provenance =
    Provenance { is_signed: true, image: None, is_for_rhel8: false };

pub(crate) struct BootImageDownloader<'a> {
    pub cache: &'a Cache,
    pub client: &'a HttpClient,
    /// Replaces the origin of each image's URL.
    pub site_url: Option<&'a str>,
    /// Whether the command has --boot-images, which can skip the download.
    pub is_optional: bool,
}

impl BootImageDownloader<'_> {
    /// Downloads the images that are not cached, and returns the paths of all.
    pub(crate) async fn download_images(&self, artifacts: &[BootArtifact]) -> Result<Vec<PathBuf>> {
        try_join_all(artifacts.iter().map(|artifact| self.download_image(artifact))).await
    }

    async fn download_image(&self, artifact: &BootArtifact) -> Result<PathBuf> {
        let path = get_cache_path(self.cache, artifact)?;
        if read_verified_provenance(&path).is_some() {
            return Ok(path);
        }
        let location = &artifact.location;
        let url = match self.site_url {
            Some(site_url) => {
                let url = Url::parse(location).with_context(|| format!("parsing {location}"))?;
                format!("{site_url}{}", url.path())
            }
            None => location.clone(),
        };
        let download = VerifiedDownload::new(self.client, &url, &artifact.sha256);
        download.save_file(&path, &CHECKSUM_PROVENANCE).await.map_err(|error| {
            let alternative = if self.is_optional { ", or pass --boot-images none" } else { "" };
            let help = format!("pass another site with --boot-image-site{alternative}");
            anyhow!("fetching {}: {error:#}\nhelp: {help}", artifact.file_name())
        })?;
        Ok(path)
    }
}

pub(crate) fn get_cache_path(cache: &Cache, artifact: &BootArtifact) -> Result<PathBuf> {
    cache.get_boot_image_path(artifact).with_context(|| {
        format!("the stream metadata has an invalid file name or SHA-256 for {}", artifact.location)
    })
}

/// The files of `media`. Releases before 4.8 have no `metadata`.
pub(crate) fn select_artifacts(
    metadata: Option<&StreamMetadata>,
    media: &[BootMedia],
    architecture: Architecture,
) -> Result<Vec<BootArtifact>> {
    let keys = list_artifact_keys(media);
    let Some(metadata) = metadata else {
        if !keys.is_empty() {
            log::info!("This release has no stream metadata, so no boot images are fetched");
        }
        return Ok(Vec::new());
    };
    keys.into_iter()
        .map(|key| {
            metadata.find_artifact(architecture, key).with_context(|| {
                format!(
                    "the release has no boot image {} for {}; select others with --boot-images",
                    key.join("/"),
                    architecture.linux_name()
                )
            })
        })
        .collect()
}

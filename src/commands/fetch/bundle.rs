//! Selects a release of a bundle, and copies its boot images into the cache.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;

use super::boot_images::{CHECKSUM_PROVENANCE, get_cache_path};
use super::options::{BootMedia, FetchRequest, list_artifact_keys};
use crate::base::file_set::FileMode;
use crate::base::format::format_truncated_list;
use crate::model::release::Architecture;
use crate::model::release::stream::{BootArtifact, StreamMetadata};
use crate::net::registry::{Descriptor, ImageReference};
use crate::store::bundle::Bundle;
use crate::store::cache::Cache;
use crate::store::cache::staged::{StagedFile, read_verified_provenance};
use crate::store::image_store::ImageSource;
use crate::store::release_image::ReleaseImage;

/// A boot image that a bundle contains.
pub(crate) struct BundledImage<'a> {
    artifact: BootArtifact,
    blob: &'a Descriptor,
}

/// The bundle's only release, or else its newest one that matches `request`.
pub(crate) async fn select_bundled_release(
    bundle: &Arc<Bundle>,
    request: FetchRequest<'_>,
) -> Result<ImageReference> {
    if let [reference] = &bundle.record.releases[..] {
        return Ok(reference.clone());
    }
    let source = ImageSource::Bundle(bundle.clone());
    let architecture = request.architecture.unwrap_or_default();
    let mut images = Vec::new();
    for reference in &bundle.record.releases {
        images.push(ReleaseImage::read(&source, reference, architecture).await?);
    }
    let name = bundle.directory.display();
    ensure!(!images.is_empty(), "bundle {name} has no release, so it has no installer");
    let matching_images = images.iter().filter(|image| {
        request.architecture.is_none_or(|expected| image.architecture == expected)
            && request.release.is_none_or(|expected| image.matches_release(expected))
    });
    let newest = matching_images.max_by_key(|image| {
        (image.architecture == architecture, semver::Version::parse(&image.version).ok())
    });
    newest.map(ReleaseImage::to_reference).with_context(|| {
        format!(
            "bundle {name} has no release{} for {}; it has {}",
            request.release.map(|release| format!(" {release}")).unwrap_or_default(),
            architecture.go_name(),
            format_truncated_list(images.iter().map(ReleaseImage::format_tag))
        )
    })
}

/// The files of `media` that both `metadata` lists and `bundle` contains.
pub(crate) fn list_bundled_images<'a>(
    bundle: &'a Bundle,
    metadata: &StreamMetadata,
    media: &[BootMedia],
    architecture: Architecture,
) -> Vec<BundledImage<'a>> {
    list_artifact_keys(media)
        .into_iter()
        .filter_map(|key| metadata.find_artifact(architecture, key))
        .filter_map(|artifact| Some(BundledImage { blob: find_blob(bundle, &artifact)?, artifact }))
        .collect()
}

/// Matches by the release's checksum, as the bundle's file names are not authenticated.
fn find_blob<'a>(bundle: &'a Bundle, artifact: &BootArtifact) -> Option<&'a Descriptor> {
    let mut blobs = bundle.record.files.values();
    let blob = blobs.find(|blob| blob.digest.to_hex().eq_ignore_ascii_case(&artifact.sha256));
    blob.filter(|blob| !bundle.record.earlier.contains_key(&blob.digest))
}

/// Copies the images that are not cached, and returns the paths of all.
pub(crate) async fn copy_bundled_images(
    bundle: &Bundle,
    images: &[BundledImage<'_>],
    cache: &Cache,
) -> Result<Vec<PathBuf>> {
    try_join_all(images.iter().map(async |BundledImage { artifact, blob }| {
        let path = get_cache_path(cache, artifact)?;
        if read_verified_provenance(&path).is_none() {
            copy_blob(bundle, blob, &path)
                .await
                .with_context(|| format!("copying {} from the bundle", artifact.file_name()))?;
        }
        Ok(path)
    }))
    .await
}

async fn copy_blob(bundle: &Bundle, blob: &Descriptor, destination: &Path) -> Result<()> {
    let mut file = StagedFile::create(destination)?;
    let mut chunks = bundle.stream_blob(blob);
    while let Some(chunk) = chunks.try_next().await? {
        file.write_all(&chunk)?;
    }
    tokio::task::block_in_place(|| file.commit_file(FileMode::Public, &CHECKSUM_PROVENANCE))
}

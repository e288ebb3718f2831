//! Verifies the blobs that a plan's manifests reference, and a bundle's other files.

use std::collections::BTreeMap;
use std::future;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::errors::ImageErrors;
use super::plan::{MirrorPlan, PlannedImage};
use super::progress::{TransferProgress, TransferTotals};
use crate::net::registry::Descriptor;
use crate::store::bundle::{
    Bundle, INDEX_FILE, LAYOUT_FILE, OciIndex, has_valid_layout_file, verify_file,
};
use crate::store::image_store::ImageSource;

/// More readers only make a disk seek.
const MAX_CONCURRENT_FILES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum VerificationDepth {
    /// Each blob exists with the right size.
    Size,
    /// Each blob is read, and has the right digest.
    Digest,
}

/// Verifies the plan's blobs in its source, except those that an incremental bundle omits.
pub(crate) async fn verify_blobs(
    plan: &MirrorPlan,
    depth: VerificationDepth,
) -> (TransferTotals, ImageErrors) {
    let mut groups = plan.group_blobs();
    groups.retain(|(blob, _)| plan.get_base_bundle_path(blob).is_none());
    let progress =
        TransferProgress::new("Verifying", groups.iter().map(|(blob, _)| blob.size).sum());
    let concurrency = match plan.source {
        ImageSource::Bundle(_) => plan.jobs.min(MAX_CONCURRENT_FILES),
        ImageSource::Registries(_) => plan.jobs,
    };
    let mut results = stream::iter(groups)
        .map(|(blob, images)| verify_shared_blob(plan, blob, images, depth, &progress))
        .buffer_unordered(concurrency);
    let mut errors = ImageErrors::default();
    while let Some(blob_errors) = results.next().await {
        errors.merge_errors(blob_errors);
    }
    (progress.finish_transfer(), errors)
}

/// A registry links a blob into each repository but stores it once, so it is hashed once.
async fn verify_shared_blob(
    plan: &MirrorPlan,
    blob: &Descriptor,
    images: Vec<&PlannedImage>,
    mut depth: VerificationDepth,
    progress: &TransferProgress,
) -> ImageErrors {
    let is_registry = matches!(plan.source, ImageSource::Registries(_));
    let mut images_by_repository = BTreeMap::<_, Vec<_>>::new();
    for planned in images {
        let repository = is_registry.then_some(&planned.source_repository);
        images_by_repository.entry(repository).or_default().push(planned);
    }
    let mut errors = ImageErrors::default();
    for images in images_by_repository.values() {
        match verify_blob(plan, images[0], blob, depth, progress).await {
            Ok(()) => depth = VerificationDepth::Size,
            Err(error) => images.iter().for_each(|planned| errors.add_error(&planned.name, &error)),
        }
    }
    progress.count_blob(blob.size);
    errors
}

async fn verify_blob(
    plan: &MirrorPlan,
    planned: &PlannedImage,
    blob: &Descriptor,
    depth: VerificationDepth,
    progress: &TransferProgress,
) -> Result<()> {
    match (&plan.source, depth) {
        (ImageSource::Bundle(bundle), _) => {
            let result = verify_bundle_blob(bundle, blob, depth).await;
            progress.add_transferred_bytes(blob.size);
            result
        }
        (ImageSource::Registries(registries), VerificationDepth::Size) => {
            let repository = &planned.source_repository;
            ensure!(
                registries
                    .get(&repository.host)?
                    .has_blob(repository, blob.digest, blob.size)
                    .await?,
                "blob {} is missing from {repository}, or doesn't have {} bytes",
                blob.digest,
                blob.size
            );
            Ok(())
        }
        (ImageSource::Registries(_), VerificationDepth::Digest) => {
            let chunks = progress.track_stream(plan.stream_blob(planned, blob));
            tokio::spawn(chunks.try_for_each(|_| future::ready(Ok(())))).await?
        }
    }
}

async fn verify_bundle_blob(
    bundle: &Bundle,
    blob: &Descriptor,
    depth: VerificationDepth,
) -> Result<()> {
    let path = bundle.get_blob_path(blob.digest);
    if depth == VerificationDepth::Size {
        ensure!(
            path.metadata().is_ok_and(|file| file.len() == blob.size),
            "{} is missing, or doesn't have {} bytes",
            path.display(),
            blob.size
        );
        return Ok(());
    }
    let blob = blob.clone();
    tokio::task::spawn_blocking(move || verify_file(&path, &blob)).await?
}

/// Verifies a bundle's boot images and OpenPGP signatures.
pub(crate) async fn verify_bundled_files(bundle: &Bundle, depth: VerificationDepth) -> ImageErrors {
    let boot_images = bundle.record.files.iter().map(|(name, blob)| (name.as_str(), blob));
    let signatures = bundle.record.signatures.iter().map(|blob| ("a release's signature", blob));
    let mut errors = ImageErrors::default();
    for (name, blob) in boot_images.chain(signatures) {
        if !bundle.record.earlier.contains_key(&blob.digest)
            && let Err(error) = verify_bundle_blob(bundle, blob, depth).await
        {
            errors.add_error(name, error);
        }
    }
    errors
}

/// Verifies the files that other tools read instead of the record. `plan` is that of the bundle.
pub(crate) fn verify_oci_layout(bundle: &Bundle, plan: &MirrorPlan) -> ImageErrors {
    let mut errors = ImageErrors::default();
    if !has_valid_layout_file(&bundle.layout_directory) {
        errors.add_error(LAYOUT_FILE, "the file is missing or corrupt");
    }
    if let Err(error) = verify_index(bundle, plan) {
        errors.add_error(INDEX_FILE, error);
    }
    errors
}

fn verify_index(bundle: &Bundle, plan: &MirrorPlan) -> Result<()> {
    let index = OciIndex::read(&bundle.layout_directory)?;
    for planned in
        plan.images.iter().filter(|planned| bundle.record.images.contains(&planned.image))
    {
        let name = planned.image.format_name();
        let expected = planned.manifests.last().map(|manifest| manifest.to_descriptor());
        ensure!(
            index.manifests.get(&name) == expected.as_ref(),
            "the entry for {name} is missing or wrong"
        );
    }
    Ok(())
}

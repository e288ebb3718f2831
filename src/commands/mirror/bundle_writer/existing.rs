//! Keeps what an earlier `save` wrote to the same directory.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use crate::base::format::format_truncated_list;
use crate::commands::mirror::plan::{MirrorPlan, PlannedImage};
use crate::commands::mirror::request::{ImageRequest, format_digest_tag};
use crate::net::registry::{ImageReference, Manifest};
use crate::store::bundle::{
    Bundle, CorruptRecord, INDEX_FILE, ImageRole, LAYOUT_FILE, MirroredImage, OciIndex,
    RECORD_FILE, find_layout_directory, has_valid_layout_file,
};
use crate::store::image_store::ImageSource;

/// `None` if there is no record, or a corrupt one. Fails if a file that `save` would replace is
/// not part of a bundle.
pub(super) fn open_existing_bundle(directory: &Path) -> Result<Option<Bundle>> {
    let layout_directory = find_layout_directory(directory);
    if layout_directory.join(RECORD_FILE).exists() {
        match Bundle::open_incomplete(directory) {
            Err(error) if error.is::<CorruptRecord>() => {}
            result => return result.map(Some),
        }
    }
    if OciIndex::is_generated(&layout_directory) {
        return Ok(None);
    }
    for name in [RECORD_FILE, INDEX_FILE, LAYOUT_FILE] {
        let path = layout_directory.join(name);
        let is_replaceable = name == LAYOUT_FILE && has_valid_layout_file(&layout_directory);
        if path.symlink_metadata().is_ok() && !is_replaceable {
            bail!(
                "{} exists and is not part of a bundle; save to another directory",
                path.display()
            );
        }
    }
    Ok(None)
}

/// Adds the images of `bundle` to `plan`, so that they are kept, verified and repaired.
pub(super) async fn add_existing_images(bundle: &Arc<Bundle>, plan: &mut MirrorPlan) {
    for image in &bundle.record.images {
        let Some(image) = select_retained_image(image, plan) else { continue };
        let name = ImageRequest::from_record(&image).format_name();
        match read_retained_manifests(bundle, &plan.source, &image).await {
            Ok(manifests) => plan.add_image(PlannedImage {
                name,
                subject_role: image.role,
                source_repository: image.source.repository.clone(),
                manifests,
                existing_tag: None,
                image,
            }),
            Err(error) => plan.add_failure(image.role, name, &error),
        }
    }
}

/// Without a usable record, an image that only index.json lists can't be kept.
pub(super) fn ensure_index_is_covered(layout_directory: &Path, plan: &MirrorPlan) -> Result<()> {
    let mut names = OciIndex::read(layout_directory).unwrap_or_default().manifests;
    for image in plan.iter_images() {
        names.remove(&image.format_name());
    }
    ensure!(
        names.is_empty() || !plan.errors.is_empty(),
        "{RECORD_FILE} in {} is missing or corrupt, and this command doesn't include {}, which \
         the bundle has; repeat the original command with all its images, or save to a new \
         directory",
        layout_directory.display(),
        format_truncated_list(names.keys())
    );
    Ok(())
}

/// `None` if `plan` has the image, or a newer one that the same reference now resolves to.
fn select_retained_image(image: &MirroredImage, plan: &MirrorPlan) -> Option<MirroredImage> {
    let Some(planned) = plan.find_by_name(image) else { return Some(image.clone()) };
    let is_identified_by_name = matches!(
        image.role,
        ImageRole::Release | ImageRole::Component | ImageRole::Catalog | ImageRole::Graph
    );
    if is_identified_by_name || planned.source == image.source {
        return None;
    }
    if planned.digest != image.digest && image.source.digest.is_some() {
        return Some(MirroredImage { tag: format_digest_tag(&image.source), ..image.clone() });
    }
    let is_duplicate =
        planned.digest == image.digest && plan.iter_images().any(|other| other == image);
    (!is_duplicate).then(|| image.clone())
}

/// Reads from the bundle, and from `source` only if the bundle's manifests are corrupt.
async fn read_retained_manifests(
    bundle: &Arc<Bundle>,
    source: &ImageSource,
    image: &MirroredImage,
) -> Result<Vec<Manifest>> {
    let reference = image.source.repository.with_digest(image.digest);
    match read_manifests(&ImageSource::Bundle(bundle.clone()), &reference).await {
        Ok(manifests) => Ok(manifests),
        Err(_) => read_manifests(source, &reference).await,
    }
}

async fn read_manifests(source: &ImageSource, image: &ImageReference) -> Result<Vec<Manifest>> {
    source.collect_manifests(&image.repository, source.get_manifest(image).await?).await
}

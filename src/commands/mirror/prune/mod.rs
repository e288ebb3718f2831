//! `oc-upi mirror prune`: deletes the images that oc-upi pushed and none of the given sets needs.

mod ledger;
mod required;
mod selection;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
pub(super) use ledger::{PushedImage, record_pushed_tags};

use self::ledger::Ledger;
use self::required::RequiredImages;
use self::selection::select_obsolete_images;
use super::errors::ImageErrors;
use super::options::{MirrorOptions, SourceOptions};
use super::target::MirrorTarget;
use crate::base::format::format_truncated_list;
use crate::commands::fetch::DownloadOptions;
use crate::net::registry::{Digest, ImageReference, Repository};
use crate::store::bundle::ImageRole;

const MAX_CONCURRENT_REPOSITORIES: usize = 8;

pub(crate) struct PruneOptions {
    pub cluster_files: Vec<PathBuf>,
    pub image_set_files: Vec<PathBuf>,
    /// Each is a bundle's directory, a release image, a version or a channel.
    pub subjects: Vec<String>,
    /// The additional images to keep, and the settings for resolving each set.
    pub source: SourceOptions,
    pub downloads: DownloadOptions,
    /// The registry and path. The default is the clusters' mirror.
    pub prefix: Option<Repository>,
    /// The directory of the ledger that `copy` and `load` wrote.
    pub resources_directory: PathBuf,
}

/// What [`PrunePlan::delete_images`] deletes.
pub(crate) struct PrunePlan {
    target: MirrorTarget,
    ledger: Ledger,
    /// In the order of deletion.
    images: Vec<ObsoleteImage>,
}

struct ObsoleteImage {
    role: ImageRole,
    repository: Repository,
    digest: Digest,
    /// Empty if its tag has moved to another image.
    tags: Vec<String>,
    /// The manifests that it lists and no remaining image does.
    children: Vec<Digest>,
}

/// Finds the obsolete images, without changing the mirror.
pub(crate) async fn plan_prune(
    options: &MirrorOptions,
    prune_options: &PruneOptions,
) -> Result<PrunePlan> {
    let ledger = Ledger::read(&prune_options.resources_directory)?;
    let (target, required) = RequiredImages::resolve_sets(options, prune_options).await?;
    let mut candidates = BTreeMap::<_, Vec<_>>::new();
    for pushed in ledger.list_images(&target)? {
        if !required.includes_pushed_image(pushed) {
            candidates.entry(&pushed.image.repository).or_default().push(pushed);
        }
    }
    let selections: Vec<_> = stream::iter(candidates)
        .map(async |(repository, candidates)| {
            select_obsolete_images(&target, repository, &candidates, &required)
                .await
                .with_context(|| format!("reading the images in {repository}"))
        })
        .buffered(MAX_CONCURRENT_REPOSITORIES)
        .try_collect()
        .await?;
    let mut images = Vec::new();
    let mut retained_releases = Vec::new();
    for selection in selections {
        images.extend(selection.obsolete_images);
        retained_releases.extend(selection.retained_releases);
    }
    // The ledger doesn't record which release a component belongs to.
    if !retained_releases.is_empty() {
        images.retain(|image| !matches!(image.role, ImageRole::Component | ImageRole::Signature));
        log::warn!(
            "no release components are deleted, because another tag points to {}; remove that tag, \
             or keep the release with --from",
            format_truncated_list(&retained_releases)
        );
    }
    images.sort_by_key(ObsoleteImage::get_deletion_phase);
    Ok(PrunePlan { target, ledger, images })
}

impl ObsoleteImage {
    /// The reverse of a push, so that no remaining release or catalog references a deleted image.
    fn get_deletion_phase(&self) -> u8 {
        match self.role {
            ImageRole::Release | ImageRole::Catalog => 0,
            ImageRole::Component | ImageRole::Operator | ImageRole::Extra | ImageRole::Graph => 1,
            ImageRole::Signature => 2,
        }
    }

    fn to_reference(&self) -> ImageReference {
        ImageReference {
            tag: self.tags.first().cloned(),
            ..self.repository.with_digest(self.digest)
        }
    }
}

impl PrunePlan {
    pub(crate) fn list_images(&self) -> Vec<ImageReference> {
        self.images.iter().map(ObsoleteImage::to_reference).collect()
    }

    pub(crate) async fn delete_images(&self) -> Result<()> {
        let mut deleted = HashSet::new();
        let mut errors = ImageErrors::default();
        let phases = self.images.chunk_by(|a, b| a.get_deletion_phase() == b.get_deletion_phase());
        for images in phases {
            // One at a time: distribution reads every tag of a repository to delete a manifest, and
            // fails if another request removes one meanwhile.
            for image in images {
                match self.delete_image(image).await {
                    Ok(()) => deleted.extend([(&image.repository, image.digest)]),
                    Err(error) => errors.add_error(image.to_reference(), error),
                }
            }
            if !errors.is_empty() {
                break;
            }
        }
        self.ledger
            .remove_images(|pushed| deleted.contains(&(&pushed.image.repository, pushed.digest)))?;
        errors.ensure_empty(format_args!(
            "deleted {} of {} images. Fix the errors below and repeat the command",
            deleted.len(),
            self.images.len()
        ))
    }

    async fn delete_image(&self, image: &ObsoleteImage) -> Result<()> {
        let registry = self.target.get_registry(&image.repository)?;
        for &digest in [&image.digest].into_iter().chain(&image.children) {
            registry.delete_manifest(&image.repository, digest).await?;
        }
        Ok(())
    }
}

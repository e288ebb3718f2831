//! Pushes a plan to a registry, in an order that never leaves a reference to missing content.
//!
//! A release is tagged after its components and all their signatures, and a catalog after its
//! operators, so such a tag means that everything is present. A signature follows its image,
//! which Harbor 2.5 to 2.7 require.

mod blobs;
mod tag_policy;

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::Result;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};

use self::blobs::BlobPusher;
use self::tag_policy::{ensure_tags_writable, find_merge_base};
use super::errors::ImageErrors;
use super::plan::{MirrorPlan, PlannedImage};
use super::progress::TransferTotals;
use super::prune::PushedImage;
use super::sigstore::merge_signatures;
use super::target::MirrorTarget;
use super::transfer::{IMAGES_PER_CONNECTION, MAX_CONSECUTIVE_FAILURES};
use crate::base::format::format_count;
use crate::net::registry::{ImageReference, Manifest, RegistryClient};
use crate::store::bundle::ImageRole;

/// The part of an image to push.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PushStep {
    Complete,
    WithoutTag,
    TagOnly,
}

struct PushFailures {
    errors: ImageErrors,
    roles: HashSet<ImageRole>,
    /// The signature tags of the images that failed.
    signature_tags: HashSet<String>,
    is_aborted: bool,
}

struct ImagePusher<'a> {
    target: &'a MirrorTarget,
    blobs: BlobPusher<'a>,
    concurrency: usize,
}

/// Pushes the images that the target lacks. Returns the plan's errors too.
pub(crate) async fn push_plan(
    plan: &MirrorPlan,
    target: &MirrorTarget,
) -> Result<(TransferTotals, ImageErrors)> {
    let mut images: Vec<_> = plan.images.iter().filter(|planned| !planned.is_complete()).collect();
    ensure_tags_writable(&images, target.overwrite_policy)?;
    // Starting the largest blobs first leaves none to run alone at the end.
    images.sort_by_cached_key(|planned| Reverse(list_sizes_descending(planned)));
    let pusher = ImagePusher {
        target,
        blobs: BlobPusher::new(plan, target, &images),
        concurrency: IMAGES_PER_CONNECTION * plan.jobs,
    };
    let mut failures = PushFailures {
        errors: plan.errors.clone(),
        roles: plan.failed_roles.clone(),
        signature_tags: HashSet::new(),
        is_aborted: false,
    };
    let [(images, signatures), (dependents, dependent_signatures)] =
        [false, true].map(|is_dependent| select_images_and_signatures(&images, is_dependent));
    pusher.push_images(&images, PushStep::Complete, &mut failures).await;
    pusher.push_images(&signatures, PushStep::Complete, &mut failures).await;
    if dependent_signatures.is_empty() {
        pusher.push_images(&dependents, PushStep::Complete, &mut failures).await;
    } else {
        pusher.push_images(&dependents, PushStep::WithoutTag, &mut failures).await;
        pusher.push_images(&dependent_signatures, PushStep::Complete, &mut failures).await;
        pusher.push_images(&dependents, PushStep::TagOnly, &mut failures).await;
    }
    Ok((pusher.blobs.progress.finish_transfer(), failures.errors))
}

/// Images often share their largest layer, so the next ones decide their order.
fn list_sizes_descending(planned: &PlannedImage) -> Vec<u64> {
    let mut sizes: Vec<_> = planned.iter_blobs().map(|blob| blob.size).collect();
    sizes.sort_by_key(|&size| Reverse(size));
    sizes
}

/// The images that have prerequisites, or those that have none, and their signatures.
fn select_images_and_signatures<'a>(
    images: &[&'a PlannedImage],
    is_dependent: bool,
) -> (Vec<&'a PlannedImage>, Vec<&'a PlannedImage>) {
    images
        .iter()
        .filter(|planned| get_prerequisite_role(planned).is_some() == is_dependent)
        .partition(|planned| planned.image.role != ImageRole::Signature)
}

/// The role of the images that must all be in the target before this one, or its subject.
fn get_prerequisite_role(planned: &PlannedImage) -> Option<ImageRole> {
    match planned.subject_role {
        ImageRole::Release => Some(ImageRole::Component),
        ImageRole::Catalog => Some(ImageRole::Operator),
        _ => None,
    }
}

impl PushFailures {
    fn add_failure(&mut self, planned: &PlannedImage, error: &anyhow::Error) {
        self.errors.add_error(&planned.name, error);
        self.roles.insert(planned.subject_role);
        let digests = planned.manifests.iter().map(|manifest| manifest.digest);
        self.signature_tags.extend(digests.map(|digest| digest.to_signature_tag()));
    }

    /// Whether an earlier failure rules out pushing `planned`.
    fn blocks_image(&self, planned: &PlannedImage) -> bool {
        let lacks_prerequisite = get_prerequisite_role(planned).is_some_and(|role| {
            self.roles.contains(&role) || self.roles.contains(&planned.subject_role)
        });
        self.is_aborted || lacks_prerequisite || self.signature_tags.contains(&planned.image.tag)
    }
}

impl ImagePusher<'_> {
    async fn push_images(
        &self,
        images: &[&PlannedImage],
        step: PushStep,
        failures: &mut PushFailures,
    ) {
        let images: Vec<_> =
            images.iter().filter(|planned| !failures.blocks_image(planned)).collect();
        let mut remaining_count = images.len();
        let mut results = stream::iter(images)
            .map(|planned| async move { (planned, self.push_image(planned, step).await) })
            .buffer_unordered(self.concurrency);
        let mut consecutive_failures = 0;
        while let Some((planned, result)) = results.next().await {
            remaining_count -= 1;
            let Err(error) = result else {
                consecutive_failures = 0;
                continue;
            };
            failures.add_failure(planned, &error);
            consecutive_failures += 1;
            if consecutive_failures >= MAX_CONSECUTIVE_FAILURES && remaining_count > 0 {
                let cause = format!("skipped after {consecutive_failures} consecutive failures");
                failures.errors.add_error(format_count(remaining_count, "more image"), cause);
                failures.is_aborted = true;
                return;
            }
        }
    }

    async fn push_image(&self, planned: &PlannedImage, step: PushStep) -> Result<()> {
        let Some((root, children)) = planned.manifests.split_last() else { return Ok(()) };
        let (registry, destination) = self.target.locate_image(&planned.image)?;
        let push_untagged = |manifest| push_by_digest(&registry, &destination, planned, manifest);
        if step != PushStep::TagOnly {
            self.blobs.push_blobs(&registry, &destination.repository, planned).await?;
            let (lists, images): (Vec<_>, Vec<_>) =
                children.iter().partition(|child| child.is_list());
            try_join_all(images.into_iter().map(push_untagged)).await?;
            for list in lists {
                push_untagged(list).await?;
            }
        }
        match step {
            PushStep::WithoutTag => push_untagged(root).await,
            _ => self.push_tag(&registry, destination.clone(), planned, root).await,
        }
    }

    async fn push_tag(
        &self,
        registry: &RegistryClient,
        destination: ImageReference,
        planned: &PlannedImage,
        manifest: &Manifest,
    ) -> Result<()> {
        let merged = match find_merge_base(planned, self.target.overwrite_policy) {
            Some(existing) => merge_signatures(existing, manifest)?,
            None => manifest.clone(),
        };
        // A registry with immutable tags rejects even the manifest that the tag has.
        if planned.existing_tag.as_ref().is_some_and(|tag| tag.digest == merged.digest) {
            return Ok(());
        }
        registry.put_manifest(&destination, &merged).await?;
        // Otherwise the manifest has signatures that someone else pushed.
        if merged.digest == manifest.digest {
            let role = planned.image.role;
            self.target.add_pushed_image(PushedImage {
                role,
                image: destination,
                digest: merged.digest,
            });
        }
        Ok(())
    }
}

/// Skips a manifest that an existing tag covers, since a registry with immutable tags rejects it.
async fn push_by_digest(
    registry: &RegistryClient,
    destination: &ImageReference,
    planned: &PlannedImage,
    manifest: &Manifest,
) -> Result<()> {
    let image = destination.repository.with_digest(manifest.digest);
    if planned.is_tagged() && registry.head_manifest(&image).await?.is_some() {
        return Ok(());
    }
    registry.put_manifest(&image, manifest).await
}

//! Resolves every image and its sigstore signatures before anything is written.

use std::fmt;

use anyhow::{Context, Error, Result, bail};
use futures_util::future::{OptionFuture, try_join_all};
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::SetOnce;

use super::content::MirrorContent;
use super::layout::MirrorLayout;
use super::options::TagOverwritePolicy;
use super::plan::{MirrorPlan, PlannedImage, UnavailableImage};
use super::request::{ImageRequest, deduplicate_requests};
use super::sigstore::includes_signatures;
use super::target::{ExistingTag, MirrorTarget};
use super::transfer::IMAGES_PER_CONNECTION;
use crate::model::release::Release;
use crate::net::http::RequestError;
use crate::net::registry::{Digest, Manifest};
use crate::store::bundle::{ImageRole, MirroredImage};
use crate::store::image_store::ImageSource;

pub(crate) struct MirrorPlanner<'a> {
    pub source: &'a ImageSource,
    /// The registry to push to. What it already has is not read from the source.
    pub target: Option<&'a MirrorTarget>,
    /// If set, each image is read from its location in this mirror.
    pub source_layout: Option<&'a MirrorLayout>,
    pub allow_unsigned: bool,
    pub jobs: usize,
    /// Set once the target has accepted a request. The source is read in the meantime.
    pub target_probed: SetOnce<()>,
}

/// The source lacks or denies a manifest, so repeating the request can't help.
#[derive(Debug)]
struct UnusableSource(String);

struct ResolvedImage {
    planned: PlannedImage,
    /// The image's manifests, even if the target has them all.
    manifests: Vec<Manifest>,
}

impl<'a> MirrorPlanner<'a> {
    pub(crate) fn with_target(self, target: &'a MirrorTarget) -> Self {
        Self { target: Some(target), ..self }
    }

    pub(crate) fn with_source_layout(self, source_layout: Option<&'a MirrorLayout>) -> Self {
        Self { source_layout, ..self }
    }

    pub(crate) async fn build_plan(&self, content: &MirrorContent) -> Result<MirrorPlan> {
        let requests = self.relocate_requests(deduplicate_requests(content.requests.clone()))?;
        let resolve_all = self.resolve_requests(&requests, content).map(Ok);
        let ((), plan) = tokio::try_join!(self.probe_target(requests.first()), resolve_all)?;
        Ok(plan)
    }

    async fn resolve_requests(
        &self,
        requests: &[ImageRequest],
        content: &MirrorContent,
    ) -> MirrorPlan {
        let mut results = stream::iter(requests)
            .map(|request| async move { (request, self.resolve_with_signatures(request).await) })
            .buffer_unordered(IMAGES_PER_CONNECTION * self.jobs);
        let mut plan =
            MirrorPlan::new(self.source.clone(), content.generated_blobs.clone(), self.jobs);
        content.invalid_images.iter().for_each(|image| plan.add_unavailable_image(image.clone()));
        let mut images = Vec::new();
        while let Some((request, result)) = results.next().await {
            match result {
                Ok(resolved) => images.extend(resolved),
                Err(error) => match &request.owner {
                    Some(owner) if error.is::<UnusableSource>() => {
                        plan.add_unavailable_image(UnavailableImage {
                            name: request.source.to_string(),
                            owner: owner.clone(),
                            cause: format!("{error:#}"),
                        });
                    }
                    _ => plan.add_failure(request.role, request.format_name(), &error),
                },
            }
        }
        images.sort_by_cached_key(|planned| (planned.image.role, planned.name.clone()));
        images.into_iter().for_each(|planned| plan.add_image(planned));
        plan
    }

    fn relocate_requests(&self, requests: Vec<ImageRequest>) -> Result<Vec<ImageRequest>> {
        let requests = requests.into_iter();
        match (self.source_layout, self.source) {
            (Some(layout), _) => {
                requests.map(|request| request.relocate_to_mirror(layout)).collect()
            }
            (None, ImageSource::Bundle(_)) => {
                Ok(requests.map(ImageRequest::relocate_to_bundle).collect())
            }
            (None, ImageSource::Registries(_)) => Ok(requests.collect()),
        }
    }

    /// Sends a single request first: a wrong password, sent for every image, can lock the account.
    async fn probe_target(&self, request: Option<&ImageRequest>) -> Result<()> {
        let (Some(target), Some(request)) = (self.target, request) else { return Ok(()) };
        // The location of an image doesn't depend on its digest.
        let image = request.to_mirrored_image(Digest([0; 32]));
        let (registry, destination) = target.locate_image(&image)?;
        registry
            .head_manifest(&destination)
            .await
            .with_context(|| format!("looking up {destination}"))?;
        let _ = self.target_probed.set(());
        Ok(())
    }

    /// The image, and the signatures of those of its manifests that are signed.
    async fn resolve_with_signatures(&self, request: &ImageRequest) -> Result<Vec<PlannedImage>> {
        if request.role == ImageRole::Signature {
            return Ok(vec![self.resolve_image(request).await?.planned]);
        }
        // The signature of a known digest is requested without waiting for the image.
        let known_digest = request.get_known_digest();
        let early_lookup =
            OptionFuture::from(known_digest.map(|digest| self.find_signature(request, digest)));
        let (image, early_signature) = tokio::join!(self.resolve_image(request), early_lookup);
        let ResolvedImage { planned, manifests } = image?;
        let early_signature = &early_signature.transpose()?;
        let lookups = manifests.iter().map(|manifest| async move {
            let signature = match early_signature {
                Some(signature) if Some(manifest.digest) == known_digest => signature.clone(),
                _ => self.find_signature(request, manifest.digest).await?,
            };
            self.resolve_signature(request, manifest, signature).await
        });
        Ok(try_join_all(lookups).await?.into_iter().flatten().chain([planned]).collect())
    }

    /// The request for the signature of `signed_digest`, with a manifest if the source has one.
    async fn find_signature(
        &self,
        request: &ImageRequest,
        signed_digest: Digest,
    ) -> Result<ImageRequest> {
        let signature = request.to_signature_request(signed_digest);
        let manifest = self.source.find_manifest(&signature.read_from).await?;
        Ok(ImageRequest { manifest, ..signature })
    }

    async fn resolve_signature(
        &self,
        request: &ImageRequest,
        signed: &Manifest,
        signature: ImageRequest,
    ) -> Result<Option<PlannedImage>> {
        if signature.manifest.is_none() {
            // Red Hat signs the images in a list, but not the list.
            if let Some(release) = self.find_release_needing_signature(request)
                && !signed.is_list()
            {
                bail!(
                    "the image has no sigstore signature (tag sha256-DIGEST.sig), which nodes of \
                     {release} require; use a source that has the signatures, or pass --allow-unsigned"
                );
            }
            return Ok(None);
        }
        let planned = self.resolve_image(&signature).await?.planned;
        Ok(Some(PlannedImage { subject_role: request.role, ..planned }))
    }

    fn find_release_needing_signature<'r>(&self, request: &'r ImageRequest) -> Option<&'r Release> {
        let release = request.release.as_ref().filter(|_| !self.allow_unsigned);
        release.filter(|release| match request.role {
            ImageRole::Release => release.needs_release_sigstore(),
            _ => release.needs_component_sigstore(),
        })
    }

    async fn resolve_image(&self, request: &ImageRequest) -> Result<ResolvedImage> {
        let mut root = request.manifest.clone();
        let digest = match request.get_known_digest() {
            Some(digest) => digest,
            None => root.insert(self.get_manifest(request).await?).digest,
        };
        let mut planned = PlannedImage {
            image: request.to_mirrored_image(digest),
            name: request.format_name(),
            subject_role: request.role,
            source_repository: request.read_from.repository.clone(),
            manifests: Vec::new(),
            existing_tag: None,
        };
        if let Some(target) = self.target {
            self.target_probed.wait().await;
            planned.existing_tag = target.find_existing_tag(&planned.image).await?;
            if let Some(tag) = &planned.existing_tag
                && let Some(existing) =
                    find_equivalent_manifest(target, tag, &planned.image, root.as_ref())
                && let Some(manifests) =
                    target.find_complete_manifests(&planned.image, existing).await?
            {
                return Ok(ResolvedImage { planned, manifests });
            }
        }
        let root = match root {
            Some(root) => root,
            None => self.get_manifest(request).await?,
        };
        planned.manifests = if request.generated_children.is_empty() {
            let manifests = self.source.collect_manifests(&planned.source_repository, root).await;
            manifests.map_err(UnusableSource::mark_if_permanent)?
        } else {
            request.generated_children.iter().cloned().chain([root]).collect()
        };
        Ok(ResolvedImage { manifests: planned.manifests.clone(), planned })
    }

    async fn get_manifest(&self, request: &ImageRequest) -> Result<Manifest> {
        let manifest = self.source.find_manifest(&request.read_from).await;
        let location = match self.source {
            ImageSource::Registries(_) => request.read_from.repository.to_string(),
            ImageSource::Bundle(_) => "the bundle".to_owned(),
        };
        let manifest = manifest.map_err(UnusableSource::mark_if_permanent)?;
        manifest.ok_or_else(|| UnusableSource(format!("manifest not found in {location}")).into())
    }
}

impl UnusableSource {
    /// Quay and Docker Hub respond with HTTP 401 for a repository that doesn't exist.
    fn mark_if_permanent(error: Error) -> Error {
        let is_permanent = RequestError::find_in(&error).is_none_or(|cause| {
            !cause.is_transient && cause.status.is_some_and(|status| status.is_client_error())
        });
        if is_permanent { Self(format!("{error:#}")).into() } else { error }
    }
}

impl fmt::Display for UnusableSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for UnusableSource {}

/// The manifest of `tag`, if it is that of `image` or includes all of its signatures.
fn find_equivalent_manifest<'a>(
    target: &MirrorTarget,
    tag: &'a ExistingTag,
    image: &MirroredImage,
    source_manifest: Option<&Manifest>,
) -> Option<&'a Manifest> {
    let existing = tag.manifest.as_ref()?;
    let has_all_signatures = image.role == ImageRole::Signature
        && target.overwrite_policy != TagOverwritePolicy::All
        && source_manifest.is_some_and(|manifest| includes_signatures(existing, manifest));
    (tag.digest == image.digest || has_all_signatures).then_some(existing)
}

//! The registry that images are pushed to, and what it already contains.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::sync::OnceCell;

use super::layout::MirrorLayout;
use super::options::TagOverwritePolicy;
use super::prune::PushedImage;
use crate::net::http::RequestError;
use crate::net::registry::{
    Descriptor, Digest, ImageReference, Manifest, RegistryClient, RegistryPool, Repository,
};
use crate::store::bundle::MirroredImage;
use crate::store::image_store::ImageSource;

/// Whether a repository has a blob, once the registry has responded.
type BlobLookup = Arc<OnceCell<bool>>;

pub(crate) struct MirrorTarget {
    registries: RegistryPool,
    pub layout: MirrorLayout,
    pub overwrite_policy: TagOverwritePolicy,
    /// Images share most of their layers, so each blob is looked up once.
    blob_lookups: Mutex<HashMap<(Repository, Digest), BlobLookup>>,
    pushed_images: Mutex<Vec<PushedImage>>,
}

/// What a tag in the target points to.
pub(crate) struct ExistingTag {
    pub digest: Digest,
    /// `None` if the manifest has an unsupported format.
    pub manifest: Option<Manifest>,
}

impl MirrorTarget {
    pub(crate) fn new(
        registries: RegistryPool,
        layout: MirrorLayout,
        overwrite_policy: TagOverwritePolicy,
    ) -> Self {
        Self {
            registries,
            layout,
            overwrite_policy,
            blob_lookups: Mutex::default(),
            pushed_images: Mutex::default(),
        }
    }

    pub(super) fn add_pushed_image(&self, image: PushedImage) {
        self.pushed_images.lock().unwrap_or_else(PoisonError::into_inner).push(image);
    }

    /// The tags that were written since the last call.
    pub(super) fn take_pushed_images(&self) -> Vec<PushedImage> {
        std::mem::take(&mut self.pushed_images.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// For reading what the target contains.
    pub(crate) fn as_source(&self) -> ImageSource {
        ImageSource::Registries(self.registries.clone())
    }

    pub(super) fn get_registry(&self, repository: &Repository) -> Result<RegistryClient> {
        self.registries.get(&repository.host)
    }

    pub(crate) fn locate_image(
        &self,
        image: &MirroredImage,
    ) -> Result<(RegistryClient, ImageReference)> {
        let destination = self.layout.resolve_destination(image)?;
        Ok((self.get_registry(&destination.repository)?, destination))
    }

    pub(crate) async fn find_existing_tag(
        &self,
        image: &MirroredImage,
    ) -> Result<Option<ExistingTag>> {
        let (registry, destination) = self.locate_image(image)?;
        match registry.get_manifest(&destination).await {
            Ok(manifest) => Ok(manifest
                .map(|manifest| ExistingTag { digest: manifest.digest, manifest: Some(manifest) })),
            Err(error) if RequestError::find_in(&error).is_some() => Err(error),
            Err(_) => {
                let head = registry.head_manifest(&destination).await?;
                Ok(head.map(|head| ExistingTag { digest: head.digest, manifest: None }))
            }
        }
    }

    /// `root` and the manifests that it lists, if the target has all of them and all their blobs.
    /// A tag alone proves nothing, since a faulty garbage collection can delete blobs.
    pub(crate) async fn find_complete_manifests(
        &self,
        image: &MirroredImage,
        root: &Manifest,
    ) -> Result<Option<Vec<Manifest>>> {
        let (registry, destination) = self.locate_image(image)?;
        let repository = &destination.repository;
        let Ok(manifests) = self.as_source().collect_manifests(repository, root.clone()).await
        else {
            return Ok(None);
        };
        let blobs = manifests.iter().flat_map(Manifest::iter_blobs);
        let lookups = blobs.map(|blob| self.has_blob(&registry, repository, blob));
        let has_all_blobs = !try_join_all(lookups).await?.contains(&false);
        Ok(has_all_blobs.then_some(manifests))
    }

    /// Whether `repository` had `blob` when it was first looked up in this run.
    pub(super) async fn has_blob(
        &self,
        registry: &RegistryClient,
        repository: &Repository,
        blob: &Descriptor,
    ) -> Result<bool> {
        let lookup = {
            let mut lookups = self.blob_lookups.lock().unwrap_or_else(PoisonError::into_inner);
            lookups.entry((repository.clone(), blob.digest)).or_default().clone()
        };
        let result =
            lookup.get_or_try_init(|| registry.has_blob(repository, blob.digest, blob.size));
        result.await.copied()
    }
}

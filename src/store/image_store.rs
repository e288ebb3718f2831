//! Reads images from registries or a bundle, and verifies them against their digests.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::bundle::{Bundle, stream_file};
use crate::model::release::Architecture;
use crate::net::http::ByteStream;
use crate::net::registry::{
    BlobVerifier, Descriptor, ImageReference, Manifest, RegistryPool, Repository,
};

/// The largest blob that is read into memory: a config, or a signature.
const MAX_SMALL_BLOB_BYTES: u64 = 16 << 20;
const MAX_LIST_DEPTH: usize = 4;
const MAX_CONCURRENT_MANIFESTS: usize = 16;

#[derive(Clone)]
pub(crate) enum ImageSource {
    Registries(RegistryPool),
    Bundle(Arc<Bundle>),
}

impl ImageSource {
    /// `None` if the source doesn't have the image.
    pub(crate) async fn find_manifest(&self, image: &ImageReference) -> Result<Option<Manifest>> {
        match self {
            Self::Registries(registries) => {
                registries.get(&image.repository.host)?.get_manifest(image).await
            }
            Self::Bundle(bundle) => bundle.find_manifest(image),
        }
    }

    pub(crate) async fn get_manifest(&self, image: &ImageReference) -> Result<Manifest> {
        let found = self.find_manifest(image).await.with_context(|| format!("reading {image}"))?;
        found.with_context(|| match self {
            Self::Registries(_) => format!("{image} is not in the registry"),
            Self::Bundle(bundle) => format!("{image} is not in {}", bundle.directory.display()),
        })
    }

    /// `root` and every manifest that it lists, each after its children.
    pub(crate) async fn collect_manifests(
        &self,
        repository: &Repository,
        root: Manifest,
    ) -> Result<Vec<Manifest>> {
        let mut manifests = Vec::new();
        let mut level = vec![root];
        for _ in 0..MAX_LIST_DEPTH {
            let mut seen_digests = HashSet::new();
            let children: Vec<_> = level
                .iter()
                .flat_map(|list| &list.children)
                .filter(|child| seen_digests.insert(child.digest))
                .map(|child| repository.with_digest(child.digest))
                .collect();
            manifests.append(&mut level);
            for batch in children.chunks(MAX_CONCURRENT_MANIFESTS) {
                level.extend(
                    try_join_all(batch.iter().map(|child| self.get_manifest(child))).await?,
                );
            }
        }
        ensure!(
            level.is_empty(),
            "the manifest lists are nested more than {MAX_LIST_DEPTH} levels deep"
        );
        manifests.reverse();
        Ok(manifests)
    }

    /// `manifest` itself or, if it is a list, its Linux image for `architecture`.
    pub(crate) async fn select_architecture(
        &self,
        repository: &Repository,
        manifest: Manifest,
        architecture: Architecture,
    ) -> Result<Manifest> {
        if !manifest.is_list() {
            return Ok(manifest);
        }
        let name = architecture.go_name();
        let child = manifest.children.iter().find(|child| child.is_for_linux(name));
        let list = repository.with_digest(manifest.digest);
        let child = child.with_context(|| format!("{list} has no image for linux/{name}"))?;
        self.get_manifest(&repository.with_digest(child.digest)).await
    }

    /// Streams a blob. If it is corrupt, an error replaces its last chunk.
    pub(crate) fn stream_blob(&self, repository: &Repository, blob: &Descriptor) -> ByteStream {
        match self {
            Self::Registries(_) => BlobVerifier::new(blob)
                .verify_stream(self.stream_unverified_blob(repository, blob, 0)),
            Self::Bundle(bundle) => bundle.stream_blob(blob),
        }
    }

    /// Streams a blob from `offset`, for a consumer that verifies it.
    pub(crate) fn stream_unverified_blob(
        &self,
        repository: &Repository,
        blob: &Descriptor,
        offset: u64,
    ) -> ByteStream {
        match self {
            Self::Registries(registries) => match registries.get(&repository.host) {
                Ok(registry) => {
                    registry.download_blob(repository, blob).with_offset(offset).into_stream()
                }
                Err(error) => stream::iter([Err(error)]).boxed(),
            },
            Self::Bundle(bundle) => stream_file(bundle.get_blob_path(blob.digest), offset),
        }
    }

    pub(crate) async fn read_small_blob(
        &self,
        repository: &Repository,
        blob: &Descriptor,
    ) -> Result<Vec<u8>> {
        ensure!(
            blob.size <= MAX_SMALL_BLOB_BYTES,
            "blob {} has {} bytes, which exceeds the limit of {MAX_SMALL_BLOB_BYTES}",
            blob.digest,
            blob.size
        );
        Ok(self.stream_blob(repository, blob).try_collect::<Vec<_>>().await?.concat())
    }

    /// An image's configuration, with its `architecture` and its `config.Labels`.
    pub(crate) async fn read_image_config(
        &self,
        repository: &Repository,
        image: &Manifest,
    ) -> Result<Value> {
        let config = image.config.as_ref().context("a manifest list has no image config")?;
        let bytes = self.read_small_blob(repository, config).await?;
        serde_json::from_slice(&bytes)
            .with_context(|| format!("parsing the image config {}", config.digest))
    }
}

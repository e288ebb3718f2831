//! Stores filtered catalogs, so that a repeated run need not download the original.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{CatalogContents, CatalogRequest, OperatorHistory};
use crate::base::text_file;
use crate::commands::mirror::derived_image::DerivedImage;
use crate::commands::mirror::generated_blob::GeneratedBlob;
use crate::net::registry::{Digest, Manifest};
use crate::store::cache::staged;

const BLOB_EXTENSION: &str = "blob";

/// The result of applying a request to a catalog.
pub(super) struct FilterResult {
    /// Empty if the catalog is not changed.
    pub image: DerivedImage,
    pub contents: CatalogContents,
    pub warnings: Vec<String>,
}

/// A [`FilterResult`] whose blobs are files beside it.
#[derive(Serialize, Deserialize)]
struct CacheEntry<Contents> {
    manifests: Vec<String>,
    blob_digests: Vec<Digest>,
    contents: Contents,
    warnings: Vec<String>,
}

/// The cached results for the catalog whose manifest is `original`.
pub(super) struct CatalogCache<'a> {
    pub directory: &'a Path,
    pub original: Digest,
}

impl CatalogCache<'_> {
    /// `None` if the entry or one of its blobs is missing or corrupt.
    pub(super) fn read_result(&self, request: &CatalogRequest) -> Option<FilterResult> {
        let bytes = fs::read(self.get_entry_path(request).ok()?).ok()?;
        let entry: CacheEntry<CatalogContents> = serde_json::from_slice(&bytes).ok()?;
        let open_blob = |digest| {
            let blob = File::open(self.get_blob_path(digest)).and_then(GeneratedBlob::new).ok()?;
            (blob.digest == digest).then_some(blob)
        };
        let image = DerivedImage {
            manifests: entry
                .manifests
                .into_iter()
                .map(Manifest::parse)
                .collect::<Result<_>>()
                .ok()?,
            blobs: entry.blob_digests.into_iter().map(open_blob).collect::<Option<_>>()?,
        };
        Some(FilterResult { image, contents: entry.contents, warnings: entry.warnings })
    }

    pub(super) fn write_result(
        &self,
        request: &CatalogRequest,
        result: &FilterResult,
    ) -> Result<()> {
        let DerivedImage { manifests, blobs } = &result.image;
        for blob in blobs {
            staged::write_cache_file_with(&self.get_blob_path(blob.digest), |file| {
                blob.copy_to(file)
            })?;
        }
        let manifests = manifests.iter().map(|manifest| text_file::decode_text(&manifest.bytes));
        let bytes = serde_json::to_vec(&CacheEntry {
            manifests: manifests.collect::<Result<_>>()?,
            blob_digests: blobs.iter().map(|blob| blob.digest).collect(),
            contents: &result.contents,
            warnings: result.warnings.clone(),
        })?;
        // A repeated run has this run's result as its history.
        let versions = result.contents.versions.clone();
        let history = OperatorHistory { versions, ..OperatorHistory::default() };
        for request in [request, &CatalogRequest { history, ..request.clone() }] {
            staged::write_cache_file(&self.get_entry_path(request)?, &bytes)?;
        }
        Ok(())
    }

    fn get_entry_path(&self, request: &CatalogRequest) -> Result<PathBuf> {
        let key = serde_json::to_vec(&(env!("CARGO_PKG_VERSION"), self.original, request))?;
        Ok(self.directory.join(Digest::from_content(&key).to_hex()))
    }

    fn get_blob_path(&self, digest: Digest) -> PathBuf {
        self.directory.join(digest.to_hex()).with_extension(BLOB_EXTENSION)
    }
}

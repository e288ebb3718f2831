//! Finds the releases and operator versions that earlier runs mirrored, which clusters may be running.

use std::collections::BTreeSet;

use anyhow::Result;

use super::catalog::{CatalogReader, CatalogRequest, OperatorHistory};
use super::request::ImageRequest;
use super::target::MirrorTarget;
use crate::model::image_set::{CatalogRecord, OperatorVersions};
use crate::net::http::RequestError;
use crate::store::bundle::{BundleRecord, ImageRole};

pub(crate) enum HistorySource<'a> {
    /// The records of earlier bundles.
    Bundles(&'a [BundleRecord]),
    /// The catalogs that are in a mirror.
    Mirror(&'a MirrorTarget),
}

impl HistorySource<'_> {
    /// The tags of the releases that clusters may be running. None for a mirror, whose oldest
    /// releases may be from years ago.
    pub(crate) fn list_release_tags(&self) -> BTreeSet<String> {
        let Self::Bundles(records) = self else { return BTreeSet::new() };
        let images = records.iter().flat_map(|record| &record.images);
        let releases = images.filter(|image| image.role == ImageRole::Release);
        let earlier_tags = records.iter().flat_map(|record| &record.content.earlier_releases);
        releases.map(|image| &image.tag).chain(earlier_tags).cloned().collect()
    }

    /// The history of the catalog that `catalog` replaces.
    pub(crate) async fn read_history(
        &self,
        catalog: &CatalogRecord,
        reader: &mut CatalogReader,
    ) -> Result<OperatorHistory> {
        match self {
            Self::Bundles(records) => Ok(collect_recorded_history(records, catalog)),
            Self::Mirror(target) => Ok(OperatorHistory {
                versions: read_mirrored_versions(target, catalog, reader).await?,
                ..OperatorHistory::default()
            }),
        }
    }
}

/// The versions in the catalog that `target` has at the location of `catalog`, if it has one.
pub(crate) async fn read_mirrored_versions(
    target: &MirrorTarget,
    catalog: &CatalogRecord,
    reader: &mut CatalogReader,
) -> Result<OperatorVersions> {
    let image = ImageRequest::for_catalog(catalog).relocate_to_mirror(&target.layout)?.read_from;
    let mirror = target.as_source();
    let root = match mirror.find_manifest(&image).await {
        Err(error) if RequestError::find_in(&error).is_some() => {
            return Err(error.context(format!("looking up {image}")));
        }
        Ok(Some(root)) => root,
        // A manifest of an unsupported format is not that of a file-based catalog.
        Ok(None) | Err(_) => return Ok(OperatorVersions::default()),
    };
    let request = CatalogRequest::default();
    match reader.inspect_catalog(&mirror, &image.repository, root, request).await {
        Ok(contents) => Ok(contents.map(|contents| contents.versions).unwrap_or_default()),
        // The registry may have lost a layer, which this run restores.
        Err(error) => {
            log::warn!("the upgrade paths of the operators in {image} are unknown: {error:#}");
            Ok(OperatorVersions::default())
        }
    }
}

fn collect_recorded_history(records: &[BundleRecord], catalog: &CatalogRecord) -> OperatorHistory {
    let repository = &catalog.source.repository;
    let candidates = records.iter().flat_map(|record| &record.content.catalogs);
    let candidates = candidates.filter(|earlier| earlier.source.repository == *repository);
    // After a cluster is renamed or updated to another minor version, its catalog has another tag.
    let get_similarity = |earlier: &CatalogRecord| {
        let has_same_location = earlier.has_same_location(catalog);
        (has_same_location, has_same_location || earlier.source == catalog.source)
    };
    let best_similarity = candidates.clone().map(get_similarity).max();
    let mut history = OperatorHistory::default();
    for earlier in candidates.filter(|earlier| Some(get_similarity(earlier)) == best_similarity) {
        history.versions.merge_versions(&earlier.versions);
    }
    for record in records {
        let iter_images = |role| record.images.iter().filter(move |image| image.role == role);
        let has_unrecorded_catalog = iter_images(ImageRole::Catalog).any(|image| {
            image.source.repository == *repository
                && record.content.find_catalog(&image.path, &image.tag).is_none()
        });
        if has_unrecorded_catalog {
            history
                .images
                .extend(iter_images(ImageRole::Operator).map(|image| image.source.clone()));
        }
    }
    history
}

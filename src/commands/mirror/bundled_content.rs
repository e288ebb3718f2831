//! The content of a bundle, as `load` and `verify` see it.

use anyhow::Result;

use super::content::MirrorContent;
use super::request::ImageRequest;
use super::session::MirrorSession;
use crate::model::cluster::content::{OperatorCatalog, list_catalogs_to_mirror};
use crate::model::cluster::mirror::derive_mirror_tag;
use crate::model::image_set::{CatalogRecord, OperatorVersions};
use crate::net::registry::ImageReference;
use crate::store::bundle::{BundleRecord, ImageRole, MirroredImage};

/// A catalog in a bundle, and its image there.
type BundledCatalog<'a> = (CatalogRecord, &'a MirroredImage);

impl MirrorContent {
    /// Adds the images of `record` that are not part of its releases, and removes the components
    /// that `save` blocked. Each catalog of the session's cluster gets that cluster's tag too.
    ///
    /// Returns the catalogs that were saved for another cluster, and now have both tags.
    pub(crate) fn add_recorded_images<'a>(
        &mut self,
        session: &MirrorSession<'_>,
        record: &'a BundleRecord,
    ) -> Result<Vec<&'a MirroredImage>> {
        self.requests.retain(|request| {
            let location = request.format_location();
            !record.content.blocked_components.contains(&location)
                || record.images.iter().any(|image| image.format_name() == location)
        });
        let roles = [ImageRole::Catalog, ImageRole::Operator, ImageRole::Extra, ImageRole::Graph];
        let images = record.images.iter().filter(|image| roles.contains(&image.role));
        self.requests.extend(images.map(ImageRequest::from_record));

        let cluster_catalogs = match &session.cluster {
            Some(cluster) => list_catalogs_to_mirror(&cluster.spec)?,
            None => Vec::new(),
        };
        let bundled = list_bundled_catalogs(record, &cluster_catalogs);
        self.catalogs.extend(bundled.iter().map(|(catalog, _)| catalog.clone()));
        let mut retagged = Vec::new();
        for catalog in &cluster_catalogs {
            let copies = bundled.iter().filter(|(copy, _)| copy.source == catalog.image);
            let best_copy = copies.max_by_key(|(copy, _)| {
                let has_all_packages = copy.list_missing_packages(catalog).is_empty();
                (copy.tag == catalog.mirrored_tag, has_all_packages, copy.is_for_cluster)
            });
            let Some((copy, image)) = best_copy else { continue };
            let own = CatalogRecord::for_cluster(catalog, copy.versions.clone());
            if !own.has_same_location(copy) {
                let read_from = ImageRequest::from_record(image).read_from;
                self.requests.push(ImageRequest { read_from, ..ImageRequest::for_catalog(&own) });
                retagged.extend(copy.is_for_cluster.then_some(*image));
            }
            self.catalogs.retain(|other| !other.has_same_location(&own));
            self.catalogs.push(own);
        }
        Ok(retagged)
    }

    /// Requires all of the bundle's sigstore signatures, not only those that nodes verify.
    pub(crate) fn add_recorded_signatures(&mut self, record: &BundleRecord) {
        let images = record.images.iter().filter(|image| image.role == ImageRole::Signature);
        self.requests.extend(images.map(ImageRequest::from_record));
    }

    pub(crate) fn remove_catalog(&mut self, image: &MirroredImage) {
        self.requests.retain(|request| request.format_location() != image.format_name());
        self.catalogs.retain(|catalog| !catalog.is_at_location(&image.path, &image.tag));
    }
}

fn list_bundled_catalogs<'a>(
    record: &'a BundleRecord,
    cluster_catalogs: &[OperatorCatalog],
) -> Vec<BundledCatalog<'a>> {
    let images = record.images.iter().filter(|image| image.role == ImageRole::Catalog);
    let describe_catalog = |image: &MirroredImage| {
        let recorded = record.content.find_catalog(&image.path, &image.tag).cloned();
        recorded.unwrap_or_else(|| CatalogRecord {
            source: infer_original_catalog(image, cluster_catalogs),
            path: image.path.clone(),
            tag: image.tag.clone(),
            is_for_cluster: true,
            versions: OperatorVersions::default(),
        })
    };
    images.map(|image| (describe_catalog(image), image)).collect()
}

/// Format 1 records only the tag of a filtered catalog: the original's, `-` and a domain.
fn infer_original_catalog(
    image: &MirroredImage,
    cluster_catalogs: &[OperatorCatalog],
) -> ImageReference {
    let repository = &image.source.repository;
    let known = cluster_catalogs.iter().map(|catalog| &catalog.image).find(|original| {
        let prefix = format!("{}-", derive_mirror_tag(original));
        original.repository == *repository && image.tag.starts_with(&prefix)
    });
    known
        .cloned()
        .unwrap_or_else(|| repository.with_tag(image.tag.split('-').next().unwrap_or_default()))
}

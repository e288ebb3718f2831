//! Adds the catalogs of a cluster and an ImageSetConfiguration, with their operators' images.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::catalog::{CatalogReader, CatalogRequest, OperatorImage};
use super::content::MirrorContent;
use super::history::HistorySource;
use super::layout::MirrorLayout;
use super::request::ImageRequest;
use crate::model::cluster::Cluster;
use crate::model::cluster::content::{OperatorCatalog, list_catalogs_to_mirror};
use crate::model::cluster::mirror::derive_mirror_tag;
use crate::model::image_set::{CatalogRecord, ImageSet, OperatorVersions};
use crate::net::registry::ImageReference;
use crate::store::image_store::ImageSource;

/// One catalog image to put in a mirror.
pub(crate) struct CatalogTask<'a> {
    /// Its `versions` are empty.
    record: CatalogRecord,
    request: CatalogRequest,
    /// `None` for a catalog of the ImageSetConfiguration.
    cluster_catalog: Option<OperatorCatalog<'a>>,
}

/// The catalogs of `image_set` and of `cluster`. If both have one, the cluster's copy gets the
/// packages of both, because a cluster has one CatalogSource for it.
pub(crate) fn list_catalog_tasks<'a>(
    cluster: Option<&'a Cluster>,
    image_set: Option<&ImageSet>,
) -> Result<Vec<CatalogTask<'a>>> {
    let entries: Vec<_> = image_set.iter().flat_map(|set| set.mirror.iter_catalogs()).collect();
    let mut tasks = Vec::new();
    for (image, entry) in &entries {
        let target = image.to_target_reference();
        let record = CatalogRecord {
            source: image.source.clone(),
            tag: derive_mirror_tag(&target),
            path: target.repository.path,
            is_for_cluster: false,
            versions: OperatorVersions::default(),
        };
        let request = CatalogRequest::default().with_entry(entry);
        tasks.push(CatalogTask { record, request, cluster_catalog: None });
    }
    let Some(cluster) = cluster else { return Ok(tasks) };
    for catalog in list_catalogs_to_mirror(&cluster.spec)? {
        let mut request = CatalogRequest::for_cluster(cluster, &catalog);
        let is_same = |image: &ImageReference| *image == catalog.image;
        let shared = entries.iter().find(|(image, _)| is_same(&image.to_target_reference()));
        if let Some((_, entry)) = shared {
            request = request.with_entry(entry);
        }
        let record = CatalogRecord::for_cluster(&catalog, OperatorVersions::default());
        tasks.push(CatalogTask { record, request, cluster_catalog: Some(catalog) });
    }
    Ok(tasks)
}

impl CatalogTask<'_> {
    /// Filters the original catalog in `source`.
    pub(crate) async fn add_filtered_catalog(
        mut self,
        content: &mut MirrorContent,
        reader: &mut CatalogReader,
        source: &ImageSource,
        history: &HistorySource<'_>,
    ) -> Result<()> {
        let image = self.record.source.clone();
        if !self.request.is_whole_catalog() {
            self.request.history = history.read_history(&self.record, reader).await?;
        }
        let filtered = reader
            .filter_catalog(source, &image, &self.request)
            .await
            .with_context(|| format!("filtering the catalog {image}"))?;
        let request = ImageRequest::for_catalog(&self.record);
        match filtered.image {
            Some(derived) => content.add_derived_image(request, derived),
            None => {
                content.add_request(ImageRequest { manifest: Some(filtered.original), ..request })
            }
        }
        let images = content.add_operator_images(&filtered.contents.images);
        if let Some(catalog) = &self.cluster_catalog {
            ensure_redirected(catalog, &images)?;
        }
        // A version that the publisher has removed may still be running.
        let mut versions = filtered.contents.versions;
        for (names @ [package, ..], version) in self.request.history.versions.iter_bundles() {
            if versions.has_package(package) {
                versions.add_bundle(names, version);
            }
        }
        content.catalogs.push(CatalogRecord { versions, ..self.record });
        Ok(())
    }

    /// Requires the catalog's copy in `source`, which is a bundle or else a mirror with `layout`.
    pub(crate) async fn add_mirrored_catalog(
        self,
        content: &mut MirrorContent,
        reader: &mut CatalogReader,
        source: &ImageSource,
        layout: Option<&MirrorLayout>,
    ) -> Result<()> {
        let expected = ImageRequest::for_catalog(&self.record);
        // A bundle may have the catalog under the tag of another cluster.
        let mut requests = content.requests.iter();
        let bundled = requests.find(|other| other.format_location() == expected.format_location());
        let request = bundled.cloned().unwrap_or(expected);
        let image = match layout {
            Some(layout) => request.clone().relocate_to_mirror(layout)?.read_from,
            None => request.clone().relocate_to_bundle().read_from,
        };
        let contents = async {
            let root = source.get_manifest(&image).await?;
            reader.inspect_catalog(source, &image.repository, root, self.request).await
        };
        let contents = contents.await.with_context(|| {
            format!(
                "checking the operators in the mirrored copy of {}, which `oc-upi mirror copy` or \
                 `save` creates",
                self.record.source
            )
        })?;
        content.add_request(request);
        if let Some(contents) = contents {
            content.add_operator_images(&contents.images);
        }
        Ok(())
    }
}

/// Fails if the mirror sets of `build` don't redirect an image of an installed operator.
fn ensure_redirected(
    catalog: &OperatorCatalog,
    images: &[(&OperatorImage, ImageReference)],
) -> Result<()> {
    let mut unredirected_hosts = BTreeSet::new();
    for (_, image) in images.iter().filter(|(image, _)| image.is_installed) {
        let scopes =
            if image.digest.is_some() { &catalog.registries } else { &catalog.tag_registries };
        if !scopes.iter().any(|scope| image.repository.is_in_scope(scope)) {
            unredirected_hosts.insert(image.repository.host.as_str());
        }
    }
    let hosts = Vec::from_iter(unredirected_hosts).join(", ");
    ensure!(
        hosts.is_empty(),
        "the operators in {} have images on {hosts}, which no mirror set redirects; add \
         `registries: [{hosts}]` to one of this catalog's operators",
        catalog.image
    );
    Ok(())
}

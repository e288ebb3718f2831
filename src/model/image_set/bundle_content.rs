//! What a bundle's record says about its images, for `load` and for later bundles.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::base::image_ref::{Digest, ImageReference, Repository};
use crate::model::cluster::content::OperatorCatalog;
use crate::model::cluster::mirror::derive_mirror_tag;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct BundleContent {
    /// The catalogs of this bundle, and those of its base bundles that it doesn't replace.
    pub catalogs: Vec<CatalogRecord>,
    /// The `PATH:TAG` of each release component that `blockedImages` excluded.
    pub blocked_components: BTreeSet<String>,
    /// The releases that only an ImageSetConfiguration selected. They are for updates, so `load`
    /// doesn't extract their binaries.
    pub update_releases: BTreeSet<Digest>,
    /// If the bundle has no release, the tags of those in the last bundle that had any.
    pub earlier_releases: BTreeSet<String>,
}

/// A catalog in a mirror.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CatalogRecord {
    /// The original catalog.
    pub source: ImageReference,
    /// The repository under the mirror's prefix.
    pub path: String,
    pub tag: String,
    /// Whether it has the operators of a cluster file, under a tag for that cluster.
    pub is_for_cluster: bool,
    /// The versions that it has, or had in an earlier bundle.
    pub versions: OperatorVersions,
}

/// The version of each operator bundle, by package, channel and bundle name.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OperatorVersions(BTreeMap<String, BTreeMap<String, BundleVersions>>);

/// By bundle name. A version is empty if the bundle has no valid one.
type BundleVersions = BTreeMap<String, String>;

impl BundleContent {
    pub(crate) fn find_catalog(&self, path: &str, tag: &str) -> Option<&CatalogRecord> {
        self.catalogs.iter().find(|catalog| catalog.is_at_location(path, tag))
    }
}

impl CatalogRecord {
    pub(crate) fn for_cluster(catalog: &OperatorCatalog, versions: OperatorVersions) -> Self {
        Self {
            source: catalog.image.clone(),
            path: catalog.image.repository.path.clone(),
            tag: catalog.mirrored_tag.clone(),
            is_for_cluster: true,
            versions,
        }
    }

    /// The reference that the catalog's CatalogSource is named after.
    pub(crate) fn to_public_reference(&self) -> ImageReference {
        let repository =
            Repository { host: self.source.repository.host.clone(), path: self.path.clone() };
        if self.is_for_cluster || self.tag == derive_mirror_tag(&self.source) {
            return ImageReference { repository, ..self.source.clone() };
        }
        repository.with_tag(&self.tag)
    }

    /// The packages of `catalog` that this copy of it lacks. None if its versions are unknown.
    pub(crate) fn list_missing_packages<'a>(&self, catalog: &OperatorCatalog<'a>) -> Vec<&'a str> {
        let packages = catalog.operators.iter().map(|operator| operator.package.as_str());
        packages
            .filter(|name| !self.versions.is_empty() && !self.versions.has_package(name))
            .collect()
    }

    pub(crate) fn has_same_location(&self, other: &Self) -> bool {
        self.is_at_location(&other.path, &other.tag)
    }

    pub(crate) fn is_at_location(&self, path: &str, tag: &str) -> bool {
        self.path == path && self.tag == tag
    }
}

impl OperatorVersions {
    pub(crate) fn add_bundle(&mut self, [package, channel, bundle]: [&str; 3], version: &str) {
        let channels = self.0.entry(package.to_owned()).or_default();
        channels.entry(channel.to_owned()).or_default().insert(bundle.into(), version.into());
    }

    /// Each bundle's package, channel and name, with its version.
    pub(crate) fn iter_bundles(&self) -> impl Iterator<Item = ([&str; 3], &str)> {
        self.0.iter().flat_map(|(package, channels)| {
            channels.iter().flat_map(move |(channel, bundles)| {
                bundles.iter().map(move |(bundle, version)| {
                    ([package.as_str(), channel, bundle], version.as_str())
                })
            })
        })
    }

    pub(crate) fn merge_versions(&mut self, other: &Self) {
        other.iter_bundles().for_each(|(names, version)| self.add_bundle(names, version));
    }

    pub(crate) fn iter_packages(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(crate) fn has_package(&self, package: &str) -> bool {
        self.0.contains_key(package)
    }

    /// Whether any channel of `package` has the bundle.
    pub(crate) fn has_bundle(&self, package: &str, bundle: &str) -> bool {
        let mut channels = self.0.get(package).into_iter().flat_map(BTreeMap::values);
        channels.any(|bundles| bundles.contains_key(bundle))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

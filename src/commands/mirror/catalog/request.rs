//! What is needed from one catalog.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model::cluster::Cluster;
use crate::model::cluster::content::OperatorCatalog;
use crate::model::image_set::{CatalogEntry, OperatorVersions, PackageEntry};
use crate::model::release::Architecture;
use crate::net::registry::ImageReference;

/// Together with the catalog's digest, this determines the filtered catalog.
#[derive(Clone, Default, Serialize)]
pub(crate) struct CatalogRequest {
    pub subscriptions: Vec<SubscriptionRequest>,
    /// The cluster's packages from other catalogs, which may satisfy a dependency.
    pub external_packages: Vec<String>,
    /// The packages that are mirrored without a Subscription.
    pub filter: Option<PackageFilter>,
    /// `None` for every architecture that the catalog image has.
    pub architecture: Option<Architecture>,
    pub history: OperatorHistory,
}

#[derive(Clone, Serialize)]
pub(crate) struct SubscriptionRequest {
    pub package: String,
    pub channel: Option<String>,
    pub starting_csv: Option<String>,
}

/// The selection in a catalog's entry of an ImageSetConfiguration.
#[derive(Clone, Serialize)]
pub(crate) struct PackageFilter {
    /// Empty for every package.
    pub packages: Vec<PackageEntry>,
    pub is_full: bool,
    pub skips_dependencies: bool,
}

/// The operator versions that were mirrored before, any of which a cluster may be running.
#[derive(Clone, Default, Serialize)]
pub(crate) struct OperatorHistory {
    pub versions: OperatorVersions,
    /// The operator images of bundles in format 1, whose records list no versions.
    pub images: BTreeSet<ImageReference>,
}

impl CatalogRequest {
    pub(crate) fn for_cluster(cluster: &Cluster, catalog: &OperatorCatalog) -> Self {
        let subscriptions = catalog.operators.iter().map(|operator| SubscriptionRequest {
            package: operator.package.clone(),
            channel: operator.channel.clone(),
            starting_csv: operator.starting_csv.clone(),
        });
        let packages =
            cluster.spec.content.operators.iter().map(|operator| operator.package.clone());
        let external_packages = packages.filter(|package| {
            catalog.operators.iter().all(|operator| operator.package != *package)
        });
        Self {
            subscriptions: subscriptions.collect(),
            external_packages: external_packages.collect(),
            architecture: Some(cluster.spec.architecture),
            ..Self::default()
        }
    }

    pub(super) fn for_whole_catalog() -> Self {
        let filter =
            PackageFilter { packages: Vec::new(), is_full: true, skips_dependencies: true };
        Self { filter: Some(filter), ..Self::default() }
    }

    pub(crate) fn with_entry(self, entry: &CatalogEntry) -> Self {
        let filter = PackageFilter {
            packages: entry.packages.clone(),
            is_full: entry.full,
            // A whole catalog has all the dependencies that it can satisfy.
            skips_dependencies: entry.skip_dependencies
                || (entry.full && entry.packages.is_empty()),
        };
        Self { filter: Some(filter), ..self }
    }

    /// Whether every bundle is selected, so that the catalog image is copied unchanged.
    pub(crate) fn is_whole_catalog(&self) -> bool {
        self.filter.as_ref().is_some_and(|filter| filter.is_full && filter.packages.is_empty())
    }
}

//! `fetch`: downloads a release's installer, `oc` and boot images into the cache, verified.

mod binary_patch;
mod boot_images;
mod bundle;
mod channel;
mod cluster_mirror;
mod connection;
mod download_site;
mod fetcher;
mod options;
mod progress;
mod release_image;
pub(crate) mod signature;
mod transfer;

use anyhow::Result;

use self::boot_images::BootImageDownloader;
pub(crate) use self::cluster_mirror::list_release_tags;
pub(crate) use self::connection::ConnectionOptions;
pub(crate) use self::fetcher::{FetchedRelease, Fetcher};
pub(crate) use self::options::{BootMedia, DownloadOptions, FetchOptions, FetchRequest};
pub(crate) use self::release_image::parse_release_streams;
use crate::model::cluster::Cluster;
use crate::model::release::stream::BootArtifact;
use crate::net::http::{self, HttpClient};
use crate::store::cache::Cache;

/// Fetches what `request` needs and the cache does not have.
pub(crate) fn fetch_release(
    request: FetchRequest,
    options: &FetchOptions,
) -> Result<FetchedRelease> {
    let cluster = request.cluster;
    let mut signature_policy = options.signatures.clone();
    signature_policy.oc_mirror_resources = cluster.and_then(|cluster| {
        Some(cluster.resolve_path(cluster.spec.content.oc_mirror_resources.as_ref()?))
    });
    let cache = Cache::from_environment(&options.connection.environment)?.for_cluster(cluster);
    let access = options.connection.build_registry_access(cluster)?;
    let fetcher = Fetcher::with_cache(cache, &options.downloads, &signature_policy, access)?;
    http::block_on(fetcher.fetch_release(request, options.from.as_deref(), options.refresh))
}

/// Fetches all that `cluster` needs. [`Cache`] then finds it by the cluster's release.
pub(crate) fn fetch_for_cluster(
    cluster: &Cluster,
    options: &FetchOptions,
) -> Result<FetchedRelease> {
    fetch_release(FetchRequest::from_cluster(cluster), options)
}

/// Caches `artifacts`, which a running cluster's stream metadata lists, unless they are cached.
pub(crate) fn fetch_boot_artifacts(
    artifacts: &[BootArtifact],
    connection: &ConnectionOptions,
    boot_image_site: Option<&str>,
) -> Result<()> {
    let cache = Cache::from_environment(&connection.environment)?;
    let client = HttpClient::new(&connection.build_registry_access(None)?.http)?;
    let _lock = cache.acquire_lock()?;
    let downloader = BootImageDownloader {
        cache: &cache,
        client: &client,
        site_url: boot_image_site,
        is_optional: false,
    };
    http::block_on(downloader.download_images(artifacts)).map(drop)
}

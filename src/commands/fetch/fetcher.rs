//! Decides what is missing from the cache, and which source provides it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;

use super::boot_images::{BootImageDownloader, select_artifacts};
use super::bundle::{copy_bundled_images, list_bundled_images, select_bundled_release};
use super::channel::ChannelResolver;
use super::cluster_mirror;
use super::download_site::DownloadSite;
use super::options::{BootMedia, DownloadOptions, FetchRequest};
use super::release_image::{VerifiedRelease, parse_release_streams};
use super::signature::{SignaturePolicy, SignatureVerifier, verify_image_signature};
use crate::model::cluster::Cluster;
use crate::model::release::stream::{BootArtifact, ReleaseStreams, StreamMetadata};
use crate::model::release::{Architecture, Release};
use crate::net::http::HttpClient;
use crate::net::registry::{ImageReference, RegistryAccess, RegistryPool, Repository};
use crate::store::bundle::Bundle;
use crate::store::cache::Cache;
use crate::store::cache::staged::read_verified_provenance;
use crate::store::cache::tool::{HostPlatform, Tool};
use crate::store::image_store::ImageSource;
use crate::store::installer::Installer;
use crate::store::release_image::ReleaseImage;

pub(crate) struct Fetcher {
    cache: Cache,
    options: DownloadOptions,
    client: HttpClient,
    registries: RegistryPool,
    site: DownloadSite,
    verifier: SignatureVerifier,
}

/// The files of a release that are now in the cache.
pub(crate) struct FetchedRelease {
    pub version: Release,
    /// The installer, `oc` and the boot images.
    pub paths: Vec<PathBuf>,
}

/// The binaries in the cache, and the boot images of the requested OS image stream.
struct FetchedTools {
    version: Release,
    architecture: Architecture,
    paths: Vec<PathBuf>,
    stream_metadata: Option<StreamMetadata>,
}

impl Fetcher {
    pub(crate) fn with_cache(
        cache: Cache,
        options: &DownloadOptions,
        signature_policy: &SignaturePolicy,
        access: RegistryAccess,
    ) -> Result<Self> {
        let client = HttpClient::new(&access.http)?;
        Ok(Self {
            site: DownloadSite::new(client.clone(), options.download_site.clone()),
            verifier: SignatureVerifier::new(signature_policy, client.clone(), cache.clone())?,
            registries: RegistryPool::new(access),
            options: options.clone(),
            client,
            cache,
        })
    }

    /// The exact version of `release`: its channel's pinned version, or else its newest.
    pub(crate) async fn resolve_version(
        &self,
        release: &Release,
        architecture: Architecture,
        refresh: bool,
    ) -> Result<Release> {
        let Some(channel) = release.update_channel() else { return Ok(release.clone()) };
        if !refresh && let Some(version) = self.cache.resolve_version(release, architecture) {
            return Ok(version);
        }
        let resolver = ChannelResolver {
            client: &self.client,
            site: &self.site,
            update_service: self.options.update_service.as_deref(),
        };
        resolver.query_version(release, &channel, architecture).await.with_context(|| {
            format!("resolving the channel {channel} (an exact version needs no lookup)")
        })
    }

    /// Pins the channel of `release`, if it has one, to `version`.
    pub(crate) fn record_channel_version(
        &self,
        release: &Release,
        version: &Release,
        architecture: Architecture,
    ) -> Result<()> {
        if self.cache.pin_channel(release, version, architecture)? {
            let channel = release.update_channel().unwrap_or_default();
            log::info!("Pinned {channel} to {version} until `oc-upi fetch --refresh`");
        }
        Ok(())
    }

    /// The verified OpenPGP signature of `image`. `None` only with `--allow-unsigned`.
    pub(crate) async fn verify_release_signature(
        &self,
        source: &ImageSource,
        image: &ReleaseImage,
    ) -> Result<Option<Vec<u8>>> {
        let signature = verify_image_signature(&self.verifier, source, image).await?;
        Ok(signature.map(|signature| signature.bytes))
    }

    /// The selected boot images that `image` lists.
    pub(crate) fn list_release_boot_images(
        &self,
        image: &ReleaseImage,
        cluster: Option<&Cluster>,
    ) -> Result<Vec<BootArtifact>> {
        let metadata = self.select_stream(parse_release_streams(image)?.as_ref(), cluster)?;
        let media = self.options.select_boot_media(cluster);
        select_artifacts(metadata.as_ref(), &media, image.architecture)
    }

    /// Caches the boot images of [`Self::list_release_boot_images`], for `mirror save`.
    pub(crate) async fn fetch_release_boot_images(
        &self,
        image: &ReleaseImage,
        cluster: Option<&Cluster>,
    ) -> Result<Vec<(BootArtifact, PathBuf)>> {
        let artifacts = self.list_release_boot_images(image, cluster)?;
        let _lock = self.cache.acquire_lock()?;
        let paths = self.download_boot_images(&artifacts).await?;
        Ok(artifacts.into_iter().zip(paths).collect())
    }

    /// Caches the signature, binaries and boot images of a release in `bundle`, without network
    /// access.
    pub(crate) async fn unpack_bundle_release(
        &self,
        bundle: Arc<Bundle>,
        reference: &ImageReference,
        request: FetchRequest<'_>,
    ) -> Result<FetchedRelease> {
        let _lock = self.cache.acquire_lock()?;
        let source = ImageSource::Bundle(Arc::clone(&bundle));
        let release =
            VerifiedRelease::read_and_verify(source, reference, request, &self.verifier).await?;
        let architecture = release.image.architecture;

        let is_incremental = !bundle.record.earlier.is_empty();
        let mut paths = match release.extract_tools(&self.cache, request.fips).await {
            Ok(paths) => paths,
            Err(error)
                if is_incremental || HostPlatform::detect_current()?.needs_code_signature() =>
            {
                let cause = error.root_cause();
                log::info!("Skipped the installer and oc; run `oc-upi fetch` for them ({cause})");
                Vec::new()
            }
            Err(error) => return Err(error),
        };
        if let Some(streams) = release.cache_stream_metadata(&self.cache)? {
            let images = self.unpack_boot_images(&bundle, &streams, architecture, request.cluster);
            paths.extend(images.await?);
        }

        // In an air gap, the bundle may be the only way to resolve the minor version.
        let version = release.version;
        let minor_version = version.minor_version().parse().map_err(anyhow::Error::msg)?;
        let is_unpinned =
            !version.is_okd() && self.cache.resolve_version(&minor_version, architecture).is_none();
        if let Some(channel) = request.release {
            self.record_channel_version(channel, &version, architecture)?;
        } else if is_unpinned {
            self.cache.pin_channel(&minor_version, &version, architecture)?;
        }
        Ok(FetchedRelease { version, paths })
    }

    /// Copies the images of the requested stream or, if none is requested, of any stream.
    async fn unpack_boot_images(
        &self,
        bundle: &Bundle,
        streams: &ReleaseStreams,
        architecture: Architecture,
        cluster: Option<&Cluster>,
    ) -> Result<Vec<PathBuf>> {
        let all_media = [BootMedia::Pxe, BootMedia::Iso, BootMedia::Ova];
        let media = self.options.boot_images.as_deref().unwrap_or(&all_media);
        let stream_name = self.options.select_os_image_stream(cluster);
        let metadata = streams.select_stream(stream_name)?;
        let mut images = list_bundled_images(bundle, metadata, media, architecture);
        for (other_name, other_metadata) in &streams.by_name {
            let other_images = list_bundled_images(bundle, other_metadata, media, architecture);
            if !images.is_empty() || other_images.is_empty() {
                continue;
            }
            if cluster.is_none() && stream_name.is_none() {
                images = other_images;
            } else {
                log::warn!(
                    "skipped the bundle's boot images: they are for osImageStream {other_name}, \
                     not {}; run `oc-upi mirror save` with this cluster file",
                    stream_name.unwrap_or("the release's default")
                );
            }
        }
        copy_bundled_images(bundle, &images, &self.cache).await
    }

    pub(super) async fn fetch_release(
        &self,
        request: FetchRequest<'_>,
        from: Option<&str>,
        refresh: bool,
    ) -> Result<FetchedRelease> {
        if let Some(directory) = from.map(Path::new).filter(|path| path.is_dir()) {
            let bundle = Arc::new(Bundle::open(directory)?);
            let reference = select_bundled_release(&bundle, request).await?;
            return self.unpack_bundle_release(bundle, &reference, request).await;
        }
        let image = from.map(parse_release_reference).transpose()?;
        let _lock = self.cache.acquire_lock()?;
        let FetchedTools { version, architecture, mut paths, stream_metadata } = match image {
            Some(image) => self.extract_tools_from_registry(&image, request).await?,
            None => self.fetch_tools(request, refresh).await?,
        };
        // Pinned only now, so that a failed refresh leaves the previous version in use.
        if let Some(release) = request.release {
            self.record_channel_version(release, &version, architecture)?;
        }
        let media = self.options.select_boot_media(request.cluster);
        let artifacts = select_artifacts(stream_metadata.as_ref(), &media, architecture)?;
        paths.extend(self.download_boot_images(&artifacts).await?);
        Ok(FetchedRelease { version, paths })
    }

    /// Gets the binaries from the cache, the cluster's mirror or the publisher, in that order.
    async fn fetch_tools(&self, request: FetchRequest<'_>, refresh: bool) -> Result<FetchedTools> {
        let release = request.release.context("specify a release with --release or -f")?;
        let architecture = request.architecture.unwrap_or_default();
        let pinned_version = self
            .cache
            .resolve_version(release, architecture)
            .filter(|version| !refresh || version == release);
        let missing_tools = pinned_version
            .as_ref()
            .map(|version| self.list_missing_tools(version, architecture, request.fips));

        if let Some(cluster) = request.cluster.filter(|_| !self.site.is_custom()) {
            // A custom image may have the same version as the cached binaries of another image.
            let custom_image = cluster_mirror::find_custom_release_image(cluster);
            let is_cached = missing_tools.as_ref().is_some_and(Vec::is_empty);
            if custom_image.is_some() || !is_cached {
                let version = pinned_version.as_ref().unwrap_or(release);
                let mirrored_image = self.find_mirrored_image(cluster, version, architecture).await;
                if let Some(image) = mirrored_image.or(custom_image) {
                    return self.extract_tools_from_registry(&image, request).await;
                }
            }
        }
        let version = self.resolve_version(release, architecture, refresh).await?;
        let missing_tools = missing_tools
            .unwrap_or_else(|| self.list_missing_tools(&version, architecture, request.fips));
        if !missing_tools.is_empty() && self.needs_release_image(&version) {
            let repository: Repository = version.release_repository().parse()?;
            let image = repository.with_tag(version.to_string());
            return self.extract_tools_from_registry(&image, request).await;
        }
        self.download_tools(version, architecture, request, &missing_tools).await
    }

    async fn find_mirrored_image(
        &self,
        cluster: &Cluster,
        release: &Release,
        architecture: Architecture,
    ) -> Option<ImageReference> {
        let repository = cluster_mirror::find_release_repository(cluster)?;
        cluster_mirror::find_release_image(&self.registries, &repository, release, architecture)
            .await
            .inspect_err(|error| log::info!("Not using the mirror: {error:#}"))
            .ok()
    }

    /// OKD publishes no current key for its checksum files, but does for its release images.
    fn needs_release_image(&self, version: &Release) -> bool {
        let policy = self.verifier.policy();
        let accepts_checksum_file = !policy.trust_key.is_empty() || policy.allow_unsigned;
        version.is_okd() && !self.site.is_custom() && !accepts_checksum_file
    }

    /// The binaries that are absent, corrupt, unsigned without `--allow-unsigned`, or unusable here.
    fn list_missing_tools(
        &self,
        version: &Release,
        architecture: Architecture,
        fips: bool,
    ) -> Vec<Tool> {
        let host = HostPlatform::detect_current().ok();
        let mut tools = Tool::list_required(version, fips).to_vec();
        tools.retain(|&tool| {
            let path = self.cache.get_tool_path(version, architecture, tool);
            let Some(provenance) = read_verified_provenance(&path) else { return true };
            let is_untrusted = !provenance.is_signed && !self.verifier.policy().allow_unsigned;
            let is_wrong_build = provenance.image.is_some()
                && !provenance.is_for_rhel8
                && host.is_some_and(|host| tool.needs_rhel8_build(host, version));
            is_untrusted || is_wrong_build
        });
        tools
    }

    async fn download_tools(
        &self,
        version: Release,
        architecture: Architecture,
        request: FetchRequest<'_>,
        missing_tools: &[Tool],
    ) -> Result<FetchedTools> {
        let get_path = |tool| self.cache.get_tool_path(&version, architecture, tool);
        let [installer, client] = Tool::list_required(&version, request.fips);
        if !missing_tools.is_empty() {
            let directory =
                self.site.read_release_directory(&version, architecture, &self.verifier).await?;
            if missing_tools.contains(&installer) {
                self.cache.remove_stream_metadata(&version, architecture)?;
            }
            let downloads = missing_tools
                .iter()
                .map(async |&tool| directory.download_tool(tool, &get_path(tool)).await);
            try_join_all(downloads).await?;
            Cache::link_kubectl(&get_path(client))?;
        }
        let paths = vec![get_path(installer), get_path(client)];
        let stream_name = self.options.select_os_image_stream(request.cluster);
        let stream_metadata = self.load_stream(&paths[0], &version, architecture, stream_name)?;
        Ok(FetchedTools { version, architecture, paths, stream_metadata })
    }

    /// Reads stream metadata from the cache, or else from the installer.
    fn load_stream(
        &self,
        installer_path: &Path,
        version: &Release,
        architecture: Architecture,
        stream_name: Option<&str>,
    ) -> Result<Option<StreamMetadata>> {
        if let Some(cached) = self.cache.read_stream_metadata(version, architecture, stream_name) {
            return Ok(Some(cached));
        }
        if let Some(name) = stream_name {
            ensure!(
                version.default_os_image_stream().is_some(),
                "release {version} has no OS image streams, so osImageStream {name:?} can't be selected"
            );
        }
        let installer = Installer::from_path(installer_path)?;
        installer.ensure_release_matches(version, architecture)?;
        let metadata = installer.read_boot_images(stream_name)?;
        if let Some(metadata) = &metadata {
            self.cache.write_stream_metadata(version, architecture, stream_name, metadata)?;
        }
        Ok(metadata)
    }

    async fn extract_tools_from_registry(
        &self,
        reference: &ImageReference,
        request: FetchRequest<'_>,
    ) -> Result<FetchedTools> {
        let source = ImageSource::Registries(self.registries.clone());
        let release =
            VerifiedRelease::read_and_verify(source, reference, request, &self.verifier).await?;
        let paths = release.extract_tools(&self.cache, request.fips).await?;
        let streams = release.cache_stream_metadata(&self.cache)?;
        Ok(FetchedTools {
            stream_metadata: self.select_stream(streams.as_ref(), request.cluster)?,
            architecture: release.image.architecture,
            version: release.version,
            paths,
        })
    }

    fn select_stream(
        &self,
        streams: Option<&ReleaseStreams>,
        cluster: Option<&Cluster>,
    ) -> Result<Option<StreamMetadata>> {
        let stream_name = self.options.select_os_image_stream(cluster);
        streams.map(|streams| streams.select_stream(stream_name).cloned()).transpose()
    }

    async fn download_boot_images(&self, artifacts: &[BootArtifact]) -> Result<Vec<PathBuf>> {
        let downloader = BootImageDownloader {
            cache: &self.cache,
            client: &self.client,
            site_url: self.options.boot_image_site.as_deref(),
            is_optional: true,
        };
        downloader.download_images(artifacts).await
    }
}

/// Requires a registry host, so that a mistyped directory is not looked up on Docker Hub.
fn parse_release_reference(from: &str) -> Result<ImageReference> {
    let has_registry_host = from.split_once('/').is_some_and(|(host, _)| {
        host == "localhost" || (host.contains(['.', ':']) && !host.starts_with('.'))
    });
    ensure!(
        has_registry_host,
        "--from {from} is neither a bundle directory nor a release image with a registry host; \
         for a version, use --release"
    );
    from.parse()
}

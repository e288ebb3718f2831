//! Binaries from a release image in a registry or a bundle. The signature authenticates the
//! image's digest, and the image lists the digest of each component.

use std::io::{BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;

use super::binary_patch::{BinaryPatch, Marker, copy_with_patches};
use super::cluster_mirror;
use super::options::FetchRequest;
use super::progress::start_spinner;
use super::signature::{SignatureVerifier, verify_image_signature};
use crate::base::file_set::FileMode;
use crate::base::yaml;
use crate::model::release::Release;
use crate::model::release::stream::ReleaseStreams;
use crate::net::registry::{ImageReference, Repository};
use crate::store::cache::Cache;
use crate::store::cache::staged::{BUFFER_BYTES, Provenance, StagedFile, read_verified_provenance};
use crate::store::cache::tool::{BinaryLocation, HostPlatform, Tool};
use crate::store::image_layers;
use crate::store::image_store::ImageSource;
use crate::store::release_image::ReleaseImage;

/// OKD's releases are signed under their name in this registry, and then published on quay.io
/// (openshift/release-controller, cmd/release-controller/audit.go). It prunes old images.
const CI_REGISTRY: &str = "registry.ci.openshift.org";

/// A release image that has passed the signature policy.
pub(crate) struct VerifiedRelease {
    source: ImageSource,
    pub image: ReleaseImage,
    pub version: Release,
    /// Its `image` is the pull spec to embed in the installer.
    provenance: Provenance,
}

impl VerifiedRelease {
    pub(crate) async fn read_and_verify(
        source: ImageSource,
        reference: &ImageReference,
        request: FetchRequest<'_>,
        verifier: &SignatureVerifier,
    ) -> Result<Self> {
        let architecture = request.architecture.unwrap_or_default();
        let mut image = ReleaseImage::read(&source, reference, architecture).await?;
        if let Some(cluster) = request.cluster
            && cluster_mirror::find_release_repository(cluster).as_ref() == Some(&image.repository)
        {
            image.set_component_mirrors(|source| {
                cluster_mirror::find_component_repository(cluster, source)
            });
        }
        let version = parse_release_version(&image)?;
        ensure_request_matches(request, &image, &version)?;
        let signature = verify_image_signature(verifier, &source, &image).await?;

        let has_mirror = request.cluster.is_some_and(|cluster| cluster.spec.mirror.is_some());
        let signed_repository = signature.as_ref().map(|signature| &signature.identity.repository);
        let source_repository =
            matches!(source, ImageSource::Registries(_)).then_some(&image.repository);
        // All clusters share the cache, so no mirror's name is embedded, and mirror rules cover
        // only the public repository.
        let repository = match select_pull_repository(signed_repository, source_repository) {
            Some(repository) if !has_mirror => repository.clone(),
            _ => version.release_repository().parse()?,
        };
        let provenance = Provenance {
            is_signed: signature.is_some(),
            image: Some(repository.with_digest(image.manifest.digest).to_string()),
            is_for_rhel8: false,
        };
        Ok(Self { source, image, version, provenance })
    }

    /// Stores the metadata of each OS image stream.
    pub(crate) fn cache_stream_metadata(&self, cache: &Cache) -> Result<Option<ReleaseStreams>> {
        let Some(streams) = parse_release_streams(&self.image)? else { return Ok(None) };
        let architecture = self.image.architecture;
        cache.write_stream_metadata(&self.version, architecture, None, &streams.default)?;
        for (name, metadata) in &streams.by_name {
            cache.write_stream_metadata(&self.version, architecture, Some(name), metadata)?;
        }
        Ok(Some(streams))
    }

    /// Stores the installer and, if the release has it, `oc`. Returns their paths.
    pub(crate) async fn extract_tools(&self, cache: &Cache, fips: bool) -> Result<Vec<PathBuf>> {
        let host = HostPlatform::detect_current()?;
        let has_client = self.image.components.contains_key("cli");
        let tools = Tool::list_required(&self.version, fips).into_iter();
        let extractions =
            tools.filter(|tool| *tool != Tool::Client || has_client).map(async |tool| {
                let path = cache.get_tool_path(&self.version, self.image.architecture, tool);
                let provenance = Provenance {
                    is_for_rhel8: tool.needs_rhel8_build(host, &self.version),
                    ..self.provenance.clone()
                };
                if read_verified_provenance(&path).as_ref() != Some(&provenance) {
                    let file = self.extract_tool(tool, host, &path).await?;
                    tokio::task::block_in_place(|| {
                        file.commit_file(FileMode::Executable, &provenance)
                    })?;
                }
                if tool == Tool::Client {
                    Cache::link_kubectl(&path)?;
                }
                Ok(path)
            });
        try_join_all(extractions).await
    }

    async fn extract_tool(
        &self,
        tool: Tool,
        host: HostPlatform,
        destination: &Path,
    ) -> Result<StagedFile> {
        let (name, version) = (tool.file_name(), &self.version);
        ensure!(
            !host.needs_code_signature(),
            "cannot extract {name} from a release image on macOS arm64: embedding the version \
             invalidates its code signature; download it with --release, or run on Linux"
        );
        let _spinner = start_spinner(name);
        if tool.needs_rhel8_build(host, version) {
            let location = Tool::locate_rhel8_client(host);
            if self.image.components.contains_key(&location.component)
                && let Some(file) = self.extract_binary(tool, &location, destination).await?
            {
                return Ok(file);
            }
            log::warn!(
                "release {version} has no RHEL 8 build of oc; the default build may not run"
            );
        }
        let location = tool.locate_in_release(host, self.image.architecture)?;
        self.extract_binary(tool, &location, destination).await?.with_context(|| {
            let BinaryLocation { component, path } = &location;
            format!("the {component} image of release {version} does not contain /{path}")
        })
    }

    /// `None` if the component does not contain the file.
    async fn extract_binary(
        &self,
        tool: Tool,
        location: &BinaryLocation,
        destination: &Path,
    ) -> Result<Option<StagedFile>> {
        let component = self.image.get_component(&location.component)?;
        let file = StagedFile::create(destination)?;
        self.copy_patched_binary(&component, location.path.clone(), self.list_patches(tool), file)
            .await
            .with_context(|| format!("extracting {} from {component}", tool.file_name()))
    }

    fn list_patches(&self, tool: Tool) -> Vec<BinaryPatch> {
        let mut values = vec![(Marker::Version, self.image.version.clone())];
        if tool != Tool::Client {
            let mut platform = format!("linux/{}", self.image.architecture.go_name());
            if self.image.manifest.is_list() {
                platform = format!("multi ({platform})");
            }
            values.push((Marker::Architecture, platform));
            values.extend(self.provenance.image.clone().map(|image| (Marker::ReleaseImage, image)));
        }
        values.into_iter().map(|(marker, value)| BinaryPatch { marker, value }).collect()
    }

    async fn copy_patched_binary(
        &self,
        component: &ImageReference,
        binary_path: String,
        patches: Vec<BinaryPatch>,
        file: StagedFile,
    ) -> Result<Option<StagedFile>> {
        let repository = &component.repository;
        let manifest = self.source.get_manifest(component).await?;
        let manifest =
            self.source.select_architecture(repository, manifest, self.image.architecture).await?;
        let walk = image_layers::walk_files(
            &self.source,
            repository,
            &manifest,
            (file, false),
            move |(file, is_found), entry_path, content| {
                if entry_path != binary_path {
                    return Ok(ControlFlow::Continue(()));
                }
                ensure!(!*is_found, "a layer contains /{binary_path} twice");
                let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
                let missing_markers = copy_with_patches(content, &mut writer, &patches)?;
                writer.flush()?;
                // Older binaries have no version or architecture marker, and need none.
                ensure!(
                    !missing_markers.contains(&Marker::ReleaseImage),
                    "/{binary_path} has no _RELEASE_IMAGE_LOCATION_ marker, so it cannot be pinned \
                     to this release image"
                );
                *is_found = true;
                Ok(ControlFlow::Break(()))
            },
        );
        let (file, is_found) = walk.await?;
        Ok(is_found.then_some(file))
    }
}

/// The repository for nodes to pull the release from. `None` means the public one.
fn select_pull_repository<'a>(
    signed: Option<&'a Repository>,
    source: Option<&'a Repository>,
) -> Option<&'a Repository> {
    match signed {
        Some(signed) if signed.host == CI_REGISTRY && source != Some(signed) => None,
        _ => signed.or(source),
    }
}

fn ensure_request_matches(
    request: FetchRequest,
    image: &ReleaseImage,
    version: &Release,
) -> Result<()> {
    let name = image.to_reference();
    if let Some(release) = request.release {
        ensure!(release.includes_version(version), "{name} is release {version}, not {release}");
    }
    if let Some(architecture) = request.architecture {
        ensure!(
            image.architecture == architecture,
            "{name} is a release for {}, not {}",
            image.architecture.go_name(),
            architecture.go_name()
        );
    }
    Ok(())
}

fn parse_release_version(image: &ReleaseImage) -> Result<Release> {
    image.parse_version().filter(|version| version.exact_version().is_some()).with_context(|| {
        format!("{} has the invalid release version {:?}", image.to_reference(), image.version)
    })
}

/// `None` before 4.8, when release images had no stream metadata.
pub(crate) fn parse_release_streams(image: &ReleaseImage) -> Result<Option<ReleaseStreams>> {
    let Some(manifest) = &image.boot_images else { return Ok(None) };
    let config_map = yaml::from_bytes("coreos-bootimages.yaml", manifest)?;
    ReleaseStreams::from_config_map(&config_map["data"], &parse_release_version(image)?)
        .map(Some)
        .with_context(|| format!("reading coreos-bootimages.yaml in {}", image.to_reference()))
}

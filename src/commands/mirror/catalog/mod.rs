//! Filters an operator catalog down to the requested operators and their dependencies.

mod cache;
mod files;
mod graph;
mod ignore_rules;
mod image;
mod index;
mod request;
mod requirement;
mod resolver;
mod version_range;

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use self::cache::{CatalogCache, FilterResult};
use self::files::CatalogFiles;
use self::image::{build_filtered_image, get_configs_directory, has_command};
use self::index::CatalogIndex;
pub(crate) use self::request::{CatalogRequest, OperatorHistory};
pub(crate) use self::resolver::OperatorImage;
use self::resolver::{BundleResolver, MAX_LISTED_NAMES};
use super::derived_image::{BaseImage, DerivedImage, ImageVariant, LayerBuilder};
use super::options::RunMode;
use super::session::MirrorSession;
use crate::base::format::format_count;
use crate::model::image_set::OperatorVersions;
use crate::net::registry::{Digest, ImageReference, Manifest, Repository};
use crate::store::image_layers;
use crate::store::image_store::ImageSource;

/// What a catalog has.
#[derive(Serialize, Deserialize)]
pub(crate) struct CatalogContents {
    pub versions: OperatorVersions,
    pub images: Vec<OperatorImage>,
}

pub(crate) struct FilteredCatalog {
    /// The original's manifest.
    pub original: Manifest,
    /// The image with only the selected operators. `None` if the original is that image.
    pub image: Option<DerivedImage>,
    pub contents: CatalogContents,
}

pub(crate) struct CatalogReader {
    cache_directory: PathBuf,
    temporary_directory: PathBuf,
    mode: RunMode,
    /// The configs of the catalogs that were read, by the digest of their image.
    files_by_image: HashMap<Digest, Arc<CatalogFiles>>,
}

impl CatalogReader {
    pub(crate) fn new(session: &MirrorSession<'_>, mode: RunMode) -> Result<Self> {
        Ok(Self {
            cache_directory: session.open_cache()?.get_catalogs_path(),
            temporary_directory: session.get_temporary_directory(),
            mode,
            files_by_image: HashMap::new(),
        })
    }

    /// The same image and request give the same digest.
    pub(crate) async fn filter_catalog(
        &mut self,
        source: &ImageSource,
        image: &ImageReference,
        request: &CatalogRequest,
    ) -> Result<FilteredCatalog> {
        let original = source.get_manifest(image).await?;
        let directory = self.cache_directory.clone();
        let cache = CatalogCache { directory: &directory, original: original.digest };
        let result = match cache.read_result(request) {
            Some(result) => result,
            None => {
                let result =
                    self.apply_request(source, &image.repository, &original, request).await?;
                if self.mode == RunMode::Write {
                    cache.write_result(request, &result)?;
                }
                result
            }
        };
        log::info!("Operators in {image}: {}", format_bundles(&result.contents.versions));
        for warning in &result.warnings {
            log::warn!("{warning}");
        }
        let image = Some(result.image).filter(|image| !image.manifests.is_empty());
        Ok(FilteredCatalog { original, image, contents: result.contents })
    }

    /// All that a mirrored catalog has. Fails unless that satisfies `request`. `None` if its
    /// configs are in the base bundle of `source`.
    pub(crate) async fn inspect_catalog(
        &mut self,
        source: &ImageSource,
        repository: &Repository,
        root: Manifest,
        request: CatalogRequest,
    ) -> Result<Option<CatalogContents>> {
        let manifests = source.collect_manifests(repository, root.clone()).await?;
        let mut configs = manifests.iter().filter_map(|manifest| manifest.config.as_ref());
        if configs.any(|config| is_in_base_bundle(source, config.digest)) {
            return Ok(None);
        }
        let base = BaseImage::read(source, repository, root, request.architecture).await?;
        let layers = select_config_layers(base.get_primary()).layers;
        if layers.iter().any(|layer| is_in_base_bundle(source, layer.digest)) {
            return Ok(None);
        }
        let files = self.read_files(source, repository, base.get_primary()).await?;
        spawn_blocking(move || {
            let index = CatalogIndex::read(&files)?;
            BundleResolver::resolve_request(&index, &files, &request)?;
            let request = CatalogRequest::for_whole_catalog();
            let resolver = BundleResolver::resolve_request(&index, &files, &request)?;
            Ok(Some(list_contents(&resolver)))
        })
        .await?
    }

    async fn apply_request(
        &mut self,
        source: &ImageSource,
        repository: &Repository,
        original: &Manifest,
        request: &CatalogRequest,
    ) -> Result<FilterResult> {
        let base =
            BaseImage::read(source, repository, original.clone(), request.architecture).await?;
        let files = self.read_files(source, repository, base.get_primary()).await?;
        let request = request.clone();
        let spool_directory = self.create_spool_directory()?;
        spawn_blocking(move || build_filtered_catalog(base, &files, &request, &spool_directory))
            .await?
    }

    async fn read_files(
        &mut self,
        source: &ImageSource,
        repository: &Repository,
        image: &ImageVariant,
    ) -> Result<Arc<CatalogFiles>> {
        if let Some(files) = self.files_by_image.get(&image.manifest.digest) {
            return Ok(files.clone());
        }
        let prefix = format!("{}/", get_configs_directory(&image.config)?);
        let directory = self.create_spool_directory()?;
        let spool = tempfile::tempfile_in(&directory)
            .with_context(|| format!("creating a temporary file in {}", directory.display()))?;
        let files = CatalogFiles::new(spool);
        let manifest = select_config_layers(image);
        let files = image_layers::walk_files(
            source,
            repository,
            &manifest,
            files,
            move |files, path, content| {
                if let Some(relative_path) = path.strip_prefix(&prefix) {
                    files.add_file(relative_path, content)?;
                }
                Ok(ControlFlow::Continue(()))
            },
        )
        .await?;
        Ok(self.files_by_image.entry(manifest.digest).or_insert(Arc::new(files)).clone())
    }

    /// The directory for large temporary files: the cache if possible, because /tmp may be a tmpfs.
    fn create_spool_directory(&self) -> Result<PathBuf> {
        let directory = &self.cache_directory;
        if self.mode == RunMode::DryRun && !directory.exists() {
            return Ok(self.temporary_directory.clone());
        }
        fs::create_dir_all(directory)
            .with_context(|| format!("creating {}", directory.display()))?;
        Ok(directory.clone())
    }
}

/// The manifest with only the layers that may have configs: of a filtered catalog, the last one.
fn select_config_layers(image: &ImageVariant) -> Manifest {
    let mut manifest = image.manifest.clone();
    if image.is_derived() {
        manifest.layers = Vec::from_iter(manifest.layers.pop());
    }
    manifest
}

fn is_in_base_bundle(source: &ImageSource, blob: Digest) -> bool {
    matches!(source, ImageSource::Bundle(bundle) if bundle.record.earlier.contains_key(&blob))
}

fn list_contents(resolver: &BundleResolver<'_>) -> CatalogContents {
    CatalogContents { versions: resolver.list_versions(), images: resolver.list_images() }
}

fn build_filtered_catalog(
    base: BaseImage,
    files: &CatalogFiles,
    request: &CatalogRequest,
    spool_directory: &Path,
) -> Result<FilterResult> {
    let index = CatalogIndex::read(files)?;
    let mut resolver = BundleResolver::resolve_request(&index, files, request)?;
    let config = &base.get_primary().config;
    let directory = get_configs_directory(config)?;
    let mut image = DerivedImage::default();
    if !request.is_whole_catalog() {
        if !has_command(config) {
            resolver.warnings.insert(format!(
                "the catalog image has no entrypoint, so it works only from 4.20, with a patch that \
                 sets its CatalogSource's `spec.grpcPodConfig.extractContent.catalogDir` to \
                 /{directory}"
            ));
        }
        let context = || format!("writing the filtered catalog in {}", spool_directory.display());
        let layer =
            build_configs_layer(&resolver, &directory, spool_directory).with_context(context)?;
        image = build_filtered_image(base, layer, spool_directory).with_context(context)?;
    }
    let contents = list_contents(&resolver);
    Ok(FilterResult { image, contents, warnings: resolver.warnings.into_iter().collect() })
}

fn build_configs_layer(
    resolver: &BundleResolver<'_>,
    configs_directory: &str,
    spool_directory: &Path,
) -> Result<LayerBuilder> {
    let mut layer = LayerBuilder::new(spool_directory);
    layer.add_directory(configs_directory)?;
    resolver.for_each_file(|path, objects| {
        layer.add_file_with(&format!("{configs_directory}/{path}"), |writer| {
            for object in objects {
                writer.write_all((object?.to_string() + "\n").as_bytes())?;
            }
            Ok(())
        })
    })?;
    Ok(layer)
}

/// The bundles' names or, if there are many, their number.
fn format_bundles(versions: &OperatorVersions) -> String {
    let names: BTreeSet<_> = versions.iter_bundles().map(|([_, _, name], _)| name).collect();
    if names.len() <= MAX_LISTED_NAMES {
        return Vec::from_iter(names).join(", ");
    }
    let packages = format_count(versions.iter_packages().count(), "package");
    format!("{} of {packages}", format_count(names.len(), "version"))
}

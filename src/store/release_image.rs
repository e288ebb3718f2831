//! Reads a release image: its version, its components and the manifests that other commands need.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::base::text_file;
use crate::model::cluster::mirror::{COMPONENT_PATH, RELEASE_PATH};
use crate::model::release::{Architecture, Release};
use crate::net::registry::{ImageReference, Manifest, Repository};
use crate::store::image_layers;
use crate::store::image_store::ImageSource;

const IMAGE_REFERENCES_FILE: &str = "image-references";
const RELEASE_METADATA_FILE: &str = "release-metadata";
// These two are matched by suffix, because the run levels in their names differ between releases.
const BOOT_IMAGES_SUFFIX: &str = "installer_coreos-bootimages.yaml";
const UPDATE_KEYS_SUFFIX: &str = "cluster-update-keys_configmap.yaml";

pub(crate) struct ReleaseImage {
    /// The repository that the image was read from.
    pub repository: Repository,
    /// For a multi-architecture release, the manifest list.
    pub manifest: Manifest,
    pub version: String,
    /// For a multi-architecture release, the requested architecture.
    pub architecture: Architecture,
    /// The components by name, with the references that the release has: always by digest.
    pub components: BTreeMap<String, ImageReference>,
    /// The `coreos-bootimages` ConfigMap.
    pub boot_images: Option<Vec<u8>>,
    /// The ConfigMap that names the keys and stores of the release's signatures.
    pub update_keys: Option<Vec<u8>>,
    /// If the release was read from a mirror, the mirror of each component repository.
    component_mirrors: BTreeMap<Repository, Repository>,
}

/// The files that are read from `release-manifests/`.
#[derive(Default)]
struct ReleaseFiles {
    image_references: Option<Vec<u8>>,
    release_metadata: Option<Vec<u8>>,
    boot_images: Option<Vec<u8>>,
    update_keys: Option<Vec<u8>>,
}

impl ReleaseImage {
    /// `preferred` selects the image to read from a multi-architecture release.
    pub(crate) async fn read(
        source: &ImageSource,
        image: &ImageReference,
        preferred: Architecture,
    ) -> Result<Self> {
        let manifest = source.get_manifest(image).await?;
        Self::read_from_manifest(source, image.repository.clone(), manifest, preferred)
            .await
            .with_context(|| format!("reading the release {image}"))
    }

    async fn read_from_manifest(
        source: &ImageSource,
        repository: Repository,
        manifest: Manifest,
        preferred: Architecture,
    ) -> Result<Self> {
        let image = source.select_architecture(&repository, manifest.clone(), preferred).await?;
        let (config, files) = tokio::try_join!(
            source.read_image_config(&repository, &image),
            image_layers::walk_files(
                source,
                &repository,
                &image,
                ReleaseFiles::default(),
                ReleaseFiles::collect_file
            )
        )?;
        let references =
            parse_json(IMAGE_REFERENCES_FILE, files.image_references)?.with_context(|| {
                format!("not a release image: release-manifests/{IMAGE_REFERENCES_FILE} is missing")
            })?;
        let metadata =
            parse_json(RELEASE_METADATA_FILE, files.release_metadata)?.unwrap_or_default();
        let version = metadata["version"].as_str().or(references["metadata"]["name"].as_str());
        let mut release = Self {
            version: version.context("the release metadata has no version")?.to_owned(),
            architecture: serde_json::from_value(config["architecture"].clone())
                .context("reading the image's architecture")?,
            components: parse_components(&references)?,
            boot_images: files.boot_images,
            update_keys: files.update_keys,
            component_mirrors: BTreeMap::new(),

            repository,
            manifest,
        };
        release.component_mirrors = release.discover_component_mirrors(source).await;
        Ok(release)
    }

    async fn discover_component_mirrors(
        &self,
        source: &ImageSource,
    ) -> BTreeMap<Repository, Repository> {
        let one_per_repository: BTreeMap<_, _> =
            self.components.values().map(|component| (&component.repository, component)).collect();
        let mut mirrors = BTreeMap::new();
        for (repository, component) in one_per_repository {
            if let Some(mirror) = self.find_component_mirror(source, component).await {
                mirrors.insert(repository.clone(), mirror);
            }
        }
        mirrors
    }

    /// oc-mirror stores components in a sibling of the release's repository, up to 4.17 under
    /// their original name. `oc adm release mirror` stores them in the same repository.
    async fn find_component_mirror(
        &self,
        source: &ImageSource,
        component: &ImageReference,
    ) -> Option<Repository> {
        if let Some(prefix) = self.repository.strip_suffix(RELEASE_PATH) {
            return Some(prefix.join(COMPONENT_PATH));
        }
        if component.repository.host == self.repository.host {
            return None;
        }
        let namespace = self.repository.strip_suffix(self.repository.path.rsplit('/').next()?)?;
        let sibling = namespace.join(component.repository.path.rsplit('/').next()?);
        for candidate in [self.repository.clone(), sibling] {
            let image = candidate.with_digest(component.digest?);
            if matches!(source.find_manifest(&image).await, Ok(Some(_))) {
                return Some(candidate);
            }
        }
        None
    }

    /// Reads the components of each repository from the mirror that `find_mirror` returns, if any.
    pub(crate) fn set_component_mirrors(
        &mut self,
        find_mirror: impl Fn(&Repository) -> Option<Repository>,
    ) {
        let repositories: BTreeSet<_> =
            self.components.values().map(|component| &component.repository).collect();
        for repository in repositories {
            if let Some(mirror) = find_mirror(repository) {
                self.component_mirrors.insert(repository.clone(), mirror);
            }
        }
    }

    /// A component repository on another registry for which no mirror was found.
    pub(crate) fn find_unmirrored_repository(&self) -> Option<&Repository> {
        self.components.values().map(|component| &component.repository).find(|repository| {
            repository.host != self.repository.host
                && !self.component_mirrors.contains_key(repository)
        })
    }

    /// The release image by digest.
    pub(crate) fn to_reference(&self) -> ImageReference {
        self.repository.with_digest(self.manifest.digest)
    }

    /// `4.20.2-x86_64` or `4.20.2-multi`.
    pub(crate) fn format_tag(&self) -> String {
        let suffix = if self.manifest.is_list() { "multi" } else { self.architecture.linux_name() };
        format!("{}-{suffix}", self.version)
    }

    /// `None` for a custom release whose version is no OpenShift version.
    pub(crate) fn parse_version(&self) -> Option<Release> {
        self.version.parse().ok()
    }

    /// Whether the image has this version, or belongs to this minor version or channel.
    pub(crate) fn matches_release(&self, release: &Release) -> bool {
        self.parse_version().is_some_and(|version| release.includes_version(&version))
    }

    /// The reference to read a component by: in the release's mirror, or else at its origin.
    pub(crate) fn get_component(&self, name: &str) -> Result<ImageReference> {
        let image = self.components.get(name);
        let image =
            image.with_context(|| format!("release {} has no {name} image", self.version))?;
        let mirror = self.component_mirrors.get(&image.repository);
        Ok(ImageReference {
            repository: mirror.unwrap_or(&image.repository).clone(),
            ..image.clone()
        })
    }
}

impl ReleaseFiles {
    /// Stops after the layer with `image-references`, which has the other files too.
    fn collect_file(&mut self, path: &str, content: &mut dyn Read) -> Result<ControlFlow<()>> {
        let name = path.strip_prefix("release-manifests/").unwrap_or_default();
        let slot = match name {
            IMAGE_REFERENCES_FILE => &mut self.image_references,
            RELEASE_METADATA_FILE => &mut self.release_metadata,
            _ if name.ends_with(BOOT_IMAGES_SUFFIX) => &mut self.boot_images,
            _ if name.ends_with(UPDATE_KEYS_SUFFIX) => &mut self.update_keys,
            _ => return Ok(ControlFlow::Continue(())),
        };
        *slot = Some(text_file::read_limited_bytes(content)?);
        Ok(match name {
            IMAGE_REFERENCES_FILE => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        })
    }
}

fn parse_json(file_name: &str, bytes: Option<Vec<u8>>) -> Result<Option<Value>> {
    let document = bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose();
    document.with_context(|| format!("parsing release-manifests/{file_name}"))
}

fn parse_components(references: &Value) -> Result<BTreeMap<String, ImageReference>> {
    let tags = references["spec"]["tags"].as_array();
    let tags = tags.with_context(|| format!("{IMAGE_REFERENCES_FILE} has no spec.tags"))?;
    tags.iter().map(parse_component).collect()
}

fn parse_component(tag: &Value) -> Result<(String, ImageReference)> {
    let name = tag["name"].as_str().context("a component has no name")?;
    let image = tag["from"]["name"].as_str().unwrap_or_default().parse::<ImageReference>();
    let image = image.with_context(|| format!("parsing the reference of component {name}"))?;
    ensure!(image.digest.is_some(), "the reference of component {name}, {image}, has no digest");
    Ok((name.to_owned(), image))
}

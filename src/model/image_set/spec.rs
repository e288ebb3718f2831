//! The fields of an ImageSetConfiguration. An [`Unsupported`] one is only named in its error.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::VersionBounds;
use crate::base::image_ref::{ImageReference, Repository};
use crate::model::cluster::mirror::BlockedImage;
use crate::model::release::Architecture;

type Unsupported = Option<Value>;

/// The unsupported fields that one mapping has, each with its key and its replacement.
pub(super) type UnsupportedFields<'a> = Vec<(&'static str, &'a Unsupported, &'static str)>;

const REMOVE_PLATFORMS: &str = "remove it; manifest lists are copied with all their images";
const USE_VERSIONS: &str = "select the bundles with `minVersion` and `maxVersion`";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ImageSetSpec {
    /// `mirror.openshift.io/v2alpha1`.
    pub api_version: Option<String>,
    #[expect(dead_code, reason = "checked before the schema applies")]
    kind: String,
    /// The content to mirror.
    pub mirror: MirrorSpec,
    /// In GiB.
    #[serde(default)]
    pub archive_size: u32,
    storage_config: Unsupported,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct MirrorSpec {
    pub platform: PlatformSpec,
    pub operators: Vec<CatalogEntry>,
    pub additional_images: Vec<AdditionalImage>,
    pub helm: HelmSpec,
    pub blocked_images: Vec<BlockedImage>,
    samples: Unsupported,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct PlatformSpec {
    pub channels: Vec<ReleaseChannel>,
    pub(super) architectures: Vec<ReleaseArchitecture>,
    /// A release image, instead of `channels`.
    pub release: Option<String>,
    pub graph: bool,
    pub kube_virt_container: bool,
    platforms: Unsupported,
    target_image_repo: Unsupported,
    target_component_repo: Unsupported,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ReleaseArchitecture {
    Amd64,
    Arm64,
    Ppc64le,
    S390x,
    Multi,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReleaseChannel {
    /// An update channel, such as `stable-4.20`.
    pub name: String,
    #[serde(default, rename = "type")]
    pub platform_type: PlatformType,
    #[serde(flatten)]
    pub bounds: VersionBounds,
    #[serde(default)]
    pub shortest_path: bool,
    #[serde(default)]
    pub full: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PlatformType {
    #[default]
    Ocp,
    Okd,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CatalogEntry {
    /// A catalog image, such as `registry.redhat.io/redhat/redhat-operator-index:v4.20`.
    pub catalog: String,
    /// Empty for every package.
    #[serde(default)]
    pub packages: Vec<PackageEntry>,
    /// Every bundle of each channel, instead of its head.
    #[serde(default)]
    pub full: bool,
    #[serde(default)]
    pub skip_dependencies: bool,
    pub(super) target_catalog: Option<String>,
    pub(super) target_tag: Option<String>,
    target_catalog_source_template: Unsupported,
    target_name: Unsupported,
    original_ref: Unsupported,
    platforms: Unsupported,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PackageEntry {
    /// The package's name in the catalog.
    pub name: String,
    /// Empty for every channel.
    #[serde(default)]
    pub channels: Vec<PackageChannel>,
    pub default_channel: Option<String>,
    #[serde(flatten)]
    pub bounds: VersionBounds,
    min_bundle: Unsupported,
    bundles: Unsupported,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PackageChannel {
    /// The channel's name in the package.
    pub name: String,
    #[serde(flatten)]
    pub bounds: VersionBounds,
    min_bundle: Unsupported,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AdditionalImage {
    /// An image, such as `registry.redhat.io/ubi9/ubi:latest`.
    pub name: String,
    pub(super) target_repo: Option<String>,
    pub(super) target_tag: Option<String>,
    platforms: Unsupported,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct HelmSpec {
    pub repositories: Vec<ChartRepository>,
    pub local: Vec<ChartEntry>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ChartRepository {
    /// Any name, for messages.
    pub name: String,
    /// The URL of the directory that has the repository's index.yaml.
    pub url: String,
    /// Empty for every version of every chart.
    #[serde(default)]
    pub charts: Vec<ChartEntry>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ChartEntry {
    /// The chart's name.
    pub name: String,
    pub version: Option<String>,
    /// A local chart's directory or archive.
    pub path: Option<PathBuf>,
    #[serde(default)]
    pub image_paths: Vec<String>,
    platforms: Unsupported,
}

/// An image, and the path and tag that replace its own in the mirror.
pub(crate) struct RelocatedImage<'a> {
    pub source: ImageReference,
    pub path: Option<&'a str>,
    pub tag: Option<&'a str>,
}

impl<'a> RelocatedImage<'a> {
    fn parse(name: &str, path: &'a Option<String>, tag: &'a Option<String>) -> Option<Self> {
        let source = ImageReference::parse_with_default_tag(name)?;
        Some(Self { source, path: path.as_deref(), tag: tag.as_deref() })
    }

    /// The reference whose mirror is this image's location: `source`, with the new path and tag.
    pub(crate) fn to_target_reference(&self) -> ImageReference {
        let ImageReference { repository, tag, digest } = self.source.clone();
        let path = self.path.map_or(repository.path, str::to_owned);
        let repository = Repository { host: repository.host, path };
        match self.tag {
            Some(tag) => repository.with_tag(tag),
            None => ImageReference { repository, tag, digest },
        }
    }
}

impl ImageSetSpec {
    pub(super) fn list_unsupported(&self) -> UnsupportedFields<'_> {
        let fix = "remove it, as for oc-mirror v2; `mirror save --since` makes incremental bundles";
        vec![("storageConfig", &self.storage_config, fix)]
    }
}

impl MirrorSpec {
    /// Each entry of `operators`, with its catalog image.
    pub(crate) fn iter_catalogs(
        &self,
    ) -> impl Iterator<Item = (RelocatedImage<'_>, &CatalogEntry)> {
        self.operators.iter().filter_map(|entry| Some((entry.parse_image()?, entry)))
    }

    pub(crate) fn iter_additional_images(&self) -> impl Iterator<Item = RelocatedImage<'_>> {
        self.additional_images.iter().filter_map(|image| {
            RelocatedImage::parse(&image.name, &image.target_repo, &image.target_tag)
        })
    }

    pub(super) fn list_unsupported(&self) -> UnsupportedFields<'_> {
        vec![("samples", &self.samples, "list the images under `additionalImages`")]
    }
}

impl PlatformSpec {
    /// `architectures`, whose default is amd64.
    pub(crate) fn list_architectures(&self) -> &[ReleaseArchitecture] {
        if self.architectures.is_empty() {
            return &[ReleaseArchitecture::Amd64];
        }
        &self.architectures
    }

    pub(super) fn list_unsupported(&self) -> UnsupportedFields<'_> {
        let use_sources = "set the repository in `mirror.sources` of a cluster file";
        vec![
            ("platforms", &self.platforms, "use `architectures`, such as `[amd64]` or `[multi]`"),
            ("targetImageRepo", &self.target_image_repo, use_sources),
            ("targetComponentRepo", &self.target_component_repo, use_sources),
        ]
    }
}

impl ReleaseArchitecture {
    /// `None` for a release whose images are manifest lists.
    pub(crate) fn to_single(self) -> Option<Architecture> {
        match self {
            Self::Amd64 => Some(Architecture::Amd64),
            Self::Arm64 => Some(Architecture::Arm64),
            Self::Ppc64le => Some(Architecture::Ppc64le),
            Self::S390x => Some(Architecture::S390x),
            Self::Multi => None,
        }
    }

    /// The name in an update service's queries.
    pub(crate) fn go_name(self) -> &'static str {
        self.to_single().map_or("multi", Architecture::go_name)
    }

    /// The end of a release image's tag.
    pub(crate) fn linux_name(self) -> &'static str {
        self.to_single().map_or("multi", Architecture::linux_name)
    }
}

impl CatalogEntry {
    pub(super) fn parse_image(&self) -> Option<RelocatedImage<'_>> {
        RelocatedImage::parse(&self.catalog, &self.target_catalog, &self.target_tag)
    }

    pub(super) fn list_unsupported(&self) -> UnsupportedFields<'_> {
        vec![
            (
                "targetCatalogSourceTemplate",
                &self.target_catalog_source_template,
                "remove it, and patch the CatalogSource in mirror-resources/ when you apply it",
            ),
            ("targetName", &self.target_name, "use `targetCatalog`, with the whole path"),
            ("originalRef", &self.original_ref, "remove it, and name the image in `catalog`"),
            ("platforms", &self.platforms, REMOVE_PLATFORMS),
        ]
    }
}

impl PackageEntry {
    pub(super) fn list_unsupported(&self) -> UnsupportedFields<'_> {
        vec![
            ("minBundle", &self.min_bundle, USE_VERSIONS),
            ("bundles", &self.bundles, USE_VERSIONS),
        ]
    }
}

impl PackageChannel {
    pub(super) fn list_unsupported(&self) -> UnsupportedFields<'_> {
        vec![("minBundle", &self.min_bundle, USE_VERSIONS)]
    }
}

impl AdditionalImage {
    pub(super) fn list_unsupported(&self) -> UnsupportedFields<'_> {
        vec![("platforms", &self.platforms, REMOVE_PLATFORMS)]
    }
}

impl ChartEntry {
    pub(super) fn list_unsupported(&self) -> UnsupportedFields<'_> {
        vec![("platforms", &self.platforms, REMOVE_PLATFORMS)]
    }
}

//! Options that several mirror commands share.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Error, Result, ensure};

use crate::commands::fetch::ConnectionOptions;
use crate::commands::fetch::signature::SignaturePolicy;
use crate::model::release::{Architecture, Release};
use crate::net::registry::{ImageReference, Repository};

pub(crate) const DEFAULT_CLUSTER_FILE: &str = "cluster.yaml";

#[derive(Clone)]
pub(crate) struct MirrorOptions {
    pub cluster_file: Option<PathBuf>,
    /// The most connections to each registry.
    pub jobs: usize,
    pub connection: ConnectionOptions,
    pub signatures: SignaturePolicy,
}

/// What `copy` and `save` read. The cluster file provides the defaults.
#[derive(Clone, Default)]
pub(crate) struct SourceOptions {
    /// They replace the cluster's release.
    pub releases: Vec<ReleaseSelector>,
    /// An ImageSetConfiguration, which replaces the cluster's.
    pub image_set_file: Option<PathBuf>,
    pub architecture: Option<Architecture>,
    pub additional_images: Vec<ImageReference>,
    /// Whether to leave out the operator versions that are selected only for being mirrored before.
    pub drops_old_versions: bool,
    pub graph: GraphOptions,
}

/// The inputs of the graph data image. `None` means Red Hat's.
#[derive(Clone, Default)]
pub(crate) struct GraphOptions {
    pub data_url: Option<String>,
    pub base_image: Option<ImageReference>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunMode {
    Write,
    /// Nothing is written, not even to the cache.
    DryRun,
}

/// Where `copy` and `load` write.
pub(crate) struct DestinationOptions {
    /// The registry and path. The default is the cluster's mirror.
    pub prefix: Option<Repository>,
    pub overwrite_policy: TagOverwritePolicy,
    pub resources_directory: PathBuf,
}

/// Which existing tags may be pointed to another image.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TagOverwritePolicy {
    None,
    /// Those of catalogs.
    Catalogs,
    All,
}

#[derive(Clone)]
pub(crate) enum ReleaseSelector {
    Image(ImageReference),
    /// A version, a minor version or a channel.
    Release(Release),
}

impl SourceOptions {
    /// The omitted option that a cluster file must replace. `--image` alone needs none.
    pub(crate) fn find_missing_option(&self) -> Option<&'static str> {
        let has_only_images =
            !self.additional_images.is_empty() && !Path::new(DEFAULT_CLUSTER_FILE).exists();
        let has_content =
            !self.releases.is_empty() || self.image_set_file.is_some() || has_only_images;
        (!has_content).then_some("--from or --config")
    }
}

impl DestinationOptions {
    /// The omitted option that a cluster file must replace.
    pub(crate) fn find_missing_option(&self) -> Option<&'static str> {
        self.prefix.is_none().then_some("--to")
    }
}

impl FromStr for ReleaseSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Ok(release) = text.parse() {
            return Ok(Self::Release(release));
        }
        ensure!(
            text.contains('/') && !text.starts_with(['.', '/']),
            "expected a release image, a version such as 4.20.2 or a channel such as stable-4.20"
        );
        let image: ImageReference = text.parse()?;
        ensure!(
            image.tag.is_some() || image.digest.is_some(),
            "the release image {image} needs a tag or a digest"
        );
        Ok(Self::Image(image))
    }
}

//! Everything that a command mirrors, as requests for the planner.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::catalog::OperatorImage;
use super::derived_image::DerivedImage;
use super::generated_blob::GeneratedBlob;
use super::plan::UnavailableImage;
use super::request::ImageRequest;
use super::session::MirrorSession;
use crate::commands::fetch::{Fetcher, parse_release_streams};
use crate::commands::lint::addons::list_manifest_images;
use crate::model::cluster::Cluster;
use crate::model::cluster::mirror::COMPONENT_PATH;
use crate::model::image_set::{BlockedImages, CatalogRecord, ImageSet, RelocatedImage};
use crate::model::release::Architecture;
use crate::net::registry::{Digest, ImageReference};
use crate::store::bundle::ImageRole;
use crate::store::image_store::ImageSource;
use crate::store::release_image::ReleaseImage;

pub(super) const MAX_CONCURRENT_RELEASES: usize = 4;

#[derive(Default)]
pub(crate) struct MirrorContent {
    pub releases: Vec<ReleaseImage>,
    /// The verified OpenPGP signatures, by the digest of their release.
    pub signatures: HashMap<Digest, Vec<u8>>,
    pub catalogs: Vec<CatalogRecord>,
    pub requests: Vec<ImageRequest>,
    /// The new blobs of filtered catalogs and the graph image, which are in no registry.
    pub generated_blobs: HashMap<Digest, GeneratedBlob>,
    /// The related images whose names are not image references.
    pub invalid_images: Vec<UnavailableImage>,
    /// The names of the images that `blocked` has excluded.
    pub blocked_names: BTreeSet<String>,
    /// The `PATH:TAG` of the release components among them.
    pub blocked_components: BTreeSet<String>,
    blocked: BlockedImages,
}

impl MirrorContent {
    /// No content yet, with the `blockedImages` of both files.
    pub(crate) fn new(cluster: Option<&Cluster>, image_set: Option<&ImageSet>) -> Result<Self> {
        let mirror = cluster.and_then(|cluster| cluster.spec.mirror.as_ref());
        let cluster_entries = mirror.into_iter().flat_map(|mirror| &mirror.blocked_images);
        let entries = image_set.into_iter().flat_map(|image_set| &image_set.mirror.blocked_images);
        let patterns = cluster_entries.chain(entries).map(|entry| entry.as_pattern());
        Ok(Self { blocked: BlockedImages::new(patterns)?, ..Self::default() })
    }

    /// Adds a release with its components, unless it is a duplicate or blocked. Call this first:
    /// the paths of other images depend on the releases' repositories.
    pub(crate) fn add_release(&mut self, release: ReleaseImage) -> Result<()> {
        let request = ImageRequest::for_release(&release);
        let digest = release.manifest.digest;
        if self.releases.iter().any(|other| other.manifest.digest == digest) {
            return Ok(());
        }
        if self.is_blocked(&request) {
            self.blocked_names.insert(request.source.to_string());
            return Ok(());
        }
        self.requests.push(request);
        for request in ImageRequest::list_for_components(&release)? {
            self.add_request(request);
        }
        self.releases.push(release);
        Ok(())
    }

    /// Reads the releases `images` from `source`, and adds them.
    pub(crate) async fn add_releases(
        &mut self,
        session: &MirrorSession<'_>,
        source: &ImageSource,
        images: &[ImageReference],
    ) -> Result<()> {
        let architecture = session.get_architecture().unwrap_or_default();
        let mut releases = stream::iter(images)
            .map(|image| ReleaseImage::read(source, image, architecture))
            .buffered(MAX_CONCURRENT_RELEASES);
        while let Some(release) = releases.try_next().await? {
            self.add_release(release)?;
        }
        Ok(())
    }

    /// Verifies the OpenPGP signature of each release, and keeps it in `signatures`.
    pub(crate) async fn verify_signatures(
        &mut self,
        fetcher: &Fetcher,
        source: &ImageSource,
    ) -> Result<()> {
        for release in &self.releases {
            let signature = fetcher.verify_release_signature(source, release).await?;
            self.signatures.extend(signature.map(|bytes| (release.manifest.digest, bytes)));
        }
        Ok(())
    }

    pub(crate) fn add_request(&mut self, request: ImageRequest) {
        if !self.is_blocked(&request) {
            return self.requests.push(request);
        }
        self.blocked_names.insert(request.source.to_string());
        if request.role == ImageRole::Component {
            self.blocked_components.insert(request.format_location());
        }
    }

    pub(crate) fn add_derived_image(&mut self, request: ImageRequest, mut image: DerivedImage) {
        for blob in image.blobs {
            self.generated_blobs.insert(blob.digest, blob);
        }
        let manifest = image.manifests.pop();
        self.add_request(ImageRequest { manifest, generated_children: image.manifests, ..request });
    }

    /// `owner` is the operator or chart that references the image.
    pub(crate) fn add_image(
        &mut self,
        role: ImageRole,
        image: ImageReference,
        owner: Option<String>,
    ) {
        let request = ImageRequest::for_additional_image(role, image, &self.releases);
        self.add_request(ImageRequest { owner, ..request });
    }

    /// Adds `mirror.images` and the images that the cluster's manifests reference.
    pub(crate) fn add_cluster_images(&mut self, cluster: &Cluster) -> Result<()> {
        let listed_names = cluster.spec.mirror.iter().flat_map(|mirror| mirror.images.clone());
        for name in listed_names.chain(list_manifest_images(cluster)?) {
            let image =
                name.parse().with_context(|| format!("parsing the image reference {name:?}"))?;
            self.add_image(ImageRole::Extra, image, None);
        }
        Ok(())
    }

    /// Adds `additionalImages`, and the releases' images for `kubeVirtContainer`.
    pub(crate) fn add_image_set_images(&mut self, image_set: &ImageSet) -> Result<()> {
        for RelocatedImage { source, path, tag } in image_set.mirror.iter_additional_images() {
            let request =
                ImageRequest::for_additional_image(ImageRole::Extra, source, &self.releases);
            self.add_request(ImageRequest {
                path: path.map_or(request.path, str::to_owned),
                tag: tag.map_or(request.tag, str::to_owned),
                ..request
            });
        }
        if image_set.mirror.platform.kube_virt_container {
            let requests: Vec<_> =
                self.releases.iter().map(list_kubevirt_requests).collect::<Result<_>>()?;
            requests.into_iter().flatten().for_each(|request| self.add_request(request));
        }
        Ok(())
    }

    /// Returns the images that are neither blocked nor invalid, each with its reference.
    pub(crate) fn add_operator_images<'a>(
        &mut self,
        images: &'a [OperatorImage],
    ) -> Vec<(&'a OperatorImage, ImageReference)> {
        let mut added = Vec::new();
        for image in images {
            let owner = format!("operator {} ({})", image.package, image.bundle);
            let name = image.name.clone();
            let request_count = self.requests.len();
            match ImageReference::parse_with_default_tag(&name) {
                _ if self.blocked.matches_name(&name) => _ = self.blocked_names.insert(name),
                Some(reference) => {
                    self.add_image(ImageRole::Operator, reference.clone(), Some(owner));
                    added.extend(
                        (self.requests.len() > request_count).then_some((image, reference)),
                    );
                }
                None => {
                    let cause = "this is not a reference to an image in a registry".to_owned();
                    self.invalid_images.push(UnavailableImage { name, owner, cause });
                }
            }
        }
        added
    }

    /// As in oc-mirror, a pattern applies to an image's name in the mirror too.
    fn is_blocked(&self, request: &ImageRequest) -> bool {
        let names = [request.source.to_string(), format!("/{}", request.format_location())];
        names.iter().any(|name| self.blocked.matches_name(name))
    }
}

/// The RHCOS container disks that hosted clusters on OpenShift Virtualization boot from.
fn list_kubevirt_requests(release: &ReleaseImage) -> Result<Vec<ImageRequest>> {
    let streams = parse_release_streams(release)?;
    let is_multi = release.manifest.is_list();
    let mut requests = Vec::new();
    for architecture in Architecture::ALL {
        let images =
            streams.as_ref().map(|all| all.default.get_cloud_images(architecture, "kubevirt"));
        let name = images.and_then(|images| images["digest-ref"].as_str());
        let Some(name) = name.filter(|_| is_multi || architecture == release.architecture) else {
            continue;
        };
        let source =
            name.parse().with_context(|| format!("parsing the KubeVirt image {name:?}"))?;
        let suffix =
            if is_multi { format!("-{}", architecture.linux_name()) } else { String::new() };
        let tag = format!("{}-kube-virt-container{suffix}", release.format_tag());
        requests.push(ImageRequest::new(ImageRole::Extra, source, COMPONENT_PATH, tag));
    }
    if requests.is_empty() {
        log::warn!(
            "`kubeVirtContainer` is set, but release {} has no such image",
            release.format_tag()
        );
    }
    Ok(requests)
}

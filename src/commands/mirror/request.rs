//! The images to mirror, with the paths and tags that oc-mirror v2 gives them.

use std::collections::HashMap;

use anyhow::Result;

use super::layout::MirrorLayout;
use crate::base::image_ref::MAX_TAG_LENGTH;
use crate::model::cluster::mirror::{COMPONENT_PATH, RELEASE_PATH, derive_mirror_tag};
use crate::model::image_set::CatalogRecord;
use crate::model::release::Release;
use crate::net::registry::{Digest, ImageReference, Manifest, Repository};
use crate::store::bundle::{ImageRole, MirroredImage};
use crate::store::release_image::ReleaseImage;

/// An image that has not been resolved to a manifest yet.
#[derive(Clone)]
pub(crate) struct ImageRequest {
    pub role: ImageRole,
    /// The reference that the cluster pulls.
    pub source: ImageReference,
    /// The reference that this command reads.
    pub read_from: ImageReference,
    /// The repository under the mirror's prefix.
    pub path: String,
    pub tag: String,
    /// The manifest, if it has already been read or was generated.
    pub manifest: Option<Manifest>,
    /// The manifests that a generated list has.
    pub generated_children: Vec<Manifest>,
    /// The release that the image is part of, which may require its sigstore signature.
    pub release: Option<Release>,
    /// The operator or chart that references the image.
    pub owner: Option<String>,
}

impl ImageRequest {
    pub(crate) fn new(
        role: ImageRole,
        source: ImageReference,
        path: impl Into<String>,
        tag: impl Into<String>,
    ) -> Self {
        Self {
            role,
            read_from: source.clone(),
            source,
            path: path.into(),
            tag: tag.into(),
            manifest: None,
            generated_children: Vec::new(),
            release: None,
            owner: None,
        }
    }

    pub(crate) fn for_release(release: &ReleaseImage) -> Self {
        let source = get_public_reference(release);
        Self {
            read_from: release.to_reference(),
            manifest: Some(release.manifest.clone()),
            release: release.parse_version(),
            ..Self::new(ImageRole::Release, source, RELEASE_PATH, release.format_tag())
        }
    }

    pub(crate) fn list_for_components(release: &ReleaseImage) -> Result<Vec<Self>> {
        let mut requests = Vec::new();
        for (name, source) in &release.components {
            let tag = format!("{}-{name}", release.format_tag());
            let tag = if tag.len() <= MAX_TAG_LENGTH { tag } else { format_digest_tag(source) };
            requests.push(Self {
                read_from: release.get_component(name)?,
                release: release.parse_version(),
                ..Self::new(ImageRole::Component, source.clone(), COMPONENT_PATH, tag)
            });
        }
        Ok(requests)
    }

    /// An image that is not part of `releases`.
    pub(crate) fn for_additional_image(
        role: ImageRole,
        source: ImageReference,
        releases: &[ReleaseImage],
    ) -> Self {
        // Catalogs use one tag for many digests.
        let preserves_tag = role != ImageRole::Operator || source.digest.is_none();
        let tag =
            if preserves_tag { derive_mirror_tag(&source) } else { format_digest_tag(&source) };
        let path = select_path(&source, releases).to_owned();
        Self::new(role, source, path, tag)
    }

    /// A cluster pulls a catalog by its tag in the mirror.
    pub(crate) fn for_catalog(catalog: &CatalogRecord) -> Self {
        let source = catalog.source.repository.with_tag(&catalog.tag);
        Self::new(ImageRole::Catalog, source, &catalog.path, &catalog.tag)
    }

    pub(crate) fn from_record(image: &MirroredImage) -> Self {
        let MirroredImage { role, source, digest, path, tag } = image.clone();
        Self {
            read_from: source.repository.with_digest(digest),
            ..Self::new(role, source, path, tag)
        }
    }

    /// Reads the image from a bundle, which finds one without a digest by its path and tag.
    pub(crate) fn relocate_to_bundle(self) -> Self {
        if self.read_from.digest.is_some() {
            return self;
        }
        let repository =
            Repository { host: self.source.repository.host.clone(), path: self.path.clone() };
        Self { read_from: repository.with_tag(&self.tag), ..self }
    }

    /// Reads the image from a mirror instead, by the tag or digest that nodes request.
    pub(crate) fn relocate_to_mirror(self, layout: &MirrorLayout) -> Result<Self> {
        let repository = layout.resolve_repository(&self.source.repository, &self.path)?;
        let read_from =
            ImageReference { digest: self.source.digest, ..repository.with_tag(&self.tag) };
        Ok(Self { read_from, ..self })
    }

    /// The image's digest, if it is known without reading the source.
    pub(crate) fn get_known_digest(&self) -> Option<Digest> {
        self.manifest.as_ref().map(|manifest| manifest.digest).or(self.read_from.digest)
    }

    /// The request for the sigstore signatures of one of this image's manifests.
    pub(crate) fn to_signature_request(&self, signed_digest: Digest) -> Self {
        let tag = signed_digest.to_signature_tag();
        let source = self.source.repository.with_tag(&tag);
        Self {
            read_from: self.read_from.repository.with_tag(&tag),
            ..Self::new(ImageRole::Signature, source, &self.path, tag)
        }
    }

    pub(crate) fn to_mirrored_image(&self, digest: Digest) -> MirroredImage {
        let Self { role, source, path, tag, .. } = self;
        MirroredImage {
            role: *role,
            source: source.clone(),
            digest,
            path: path.clone(),
            tag: tag.clone(),
        }
    }

    /// `PATH:TAG`.
    pub(crate) fn format_location(&self) -> String {
        format!("{}:{}", self.path, self.tag)
    }

    /// `openshift/release:4.20.2-x86_64-etcd (quay.io/…@sha256:…)`.
    pub(crate) fn format_name(&self) -> String {
        let owner = self.owner.as_ref().map(|owner| format!(" of {owner}")).unwrap_or_default();
        format!("{} ({}){owner}", self.format_location(), self.source)
    }
}

/// Every image gets a tag, because Quay deletes an untagged one after an hour.
pub(crate) fn format_digest_tag(image: &ImageReference) -> String {
    image.get_digest_or_tag().replace(':', "-")
}

/// One rule redirects all of a repository, so an image in one of the release's goes with it.
fn select_path<'a>(image: &'a ImageReference, releases: &[ReleaseImage]) -> &'a str {
    let mut components = releases.iter().flat_map(|release| release.components.values());
    if releases.iter().any(|release| image.repository == get_public_reference(release).repository) {
        RELEASE_PATH
    } else if components.any(|component| component.repository == image.repository) {
        COMPONENT_PATH
    } else {
        &image.repository.path
    }
}

/// A published release keeps its public name, even if it is read from a mirror or a CI registry.
fn get_public_reference(release: &ReleaseImage) -> ImageReference {
    let version = release.parse_version().filter(|version| has_public_components(release, version));
    match version.and_then(|version| version.release_repository().parse().ok()) {
        Some(repository) => ImageReference { repository, ..release.to_reference() },
        None => release.to_reference(),
    }
}

fn has_public_components(release: &ReleaseImage, version: &Release) -> bool {
    let repositories = version.list_component_repositories();
    release
        .components
        .values()
        .any(|component| repositories.contains(&component.repository.to_string()))
}

/// Removes duplicates. If two images need one tag, one that is pulled by digest gets another.
pub(crate) fn deduplicate_requests(mut requests: Vec<ImageRequest>) -> Vec<ImageRequest> {
    requests.sort_by_key(|request| (request.role, request.source.digest.is_some()));
    let mut sources_by_name: HashMap<(String, String), ImageReference> = HashMap::new();
    requests.retain_mut(|request| {
        let other_source = sources_by_name.get(&(request.path.clone(), request.tag.clone()));
        if request.source.digest.is_some()
            && other_source.is_some_and(|other| *other != request.source)
        {
            request.tag = format_digest_tag(&request.source);
        }
        let name = (request.path.clone(), request.tag.clone());
        sources_by_name.insert(name, request.source.clone()).as_ref() != Some(&request.source)
    });
    requests
}

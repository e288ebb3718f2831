//! The resolved images that a command pushes, saves or verifies.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

use anyhow::{Result, bail};
use indexmap::IndexSet;

use super::errors::ImageErrors;
use super::generated_blob::GeneratedBlob;
use super::target::ExistingTag;
use crate::base::format::format_count;
use crate::model::image_set::format_blocked_entry;
use crate::net::http::ByteStream;
use crate::net::registry::{Descriptor, Digest, Manifest, Repository};
use crate::store::bundle::{ImageRole, MirroredImage};
use crate::store::image_store::ImageSource;

pub(crate) struct MirrorPlan {
    pub source: ImageSource,
    pub generated_blobs: HashMap<Digest, GeneratedBlob>,
    pub jobs: usize,
    pub images: Vec<PlannedImage>,
    /// The images that could not be resolved.
    pub errors: ImageErrors,
    /// The roles of the images in `errors`.
    pub failed_roles: HashSet<ImageRole>,
    /// The images in `errors` that an operator or chart references, and that their source
    /// lacks or denies.
    unavailable_images: Vec<UnavailableImage>,
    /// The images that need the tag of a different image.
    tag_conflicts: ImageErrors,
    /// Indexes into `images`, by `PATH:TAG`.
    indexes_by_name: HashMap<String, usize>,
}

pub(crate) struct PlannedImage {
    pub image: MirroredImage,
    /// The name for messages.
    pub name: String,
    /// The image's role or, for a signature, that of the signed image.
    pub subject_role: ImageRole,
    pub source_repository: Repository,
    /// The image's manifest, after those that it lists. Empty if the target has all of the image.
    pub manifests: Vec<Manifest>,
    pub existing_tag: Option<ExistingTag>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct UnavailableImage {
    /// The operator or chart that references it.
    pub owner: String,
    pub name: String,
    pub cause: String,
}

/// Displayed as `release 4.20.2-x86_64: 191 images, 191 sigstore signatures`.
pub(crate) struct ContentSummary {
    release_tags: IndexSet<String>,
    image_count: usize,
    signature_count: usize,
}

impl PlannedImage {
    pub(crate) fn iter_blobs(&self) -> impl Iterator<Item = &Descriptor> {
        self.manifests.iter().flat_map(Manifest::iter_blobs)
    }

    /// Whether the target has the image with all its manifests and blobs.
    pub(crate) fn is_complete(&self) -> bool {
        self.manifests.is_empty()
    }

    /// Whether the image's tag in the target already points to it.
    pub(crate) fn is_tagged(&self) -> bool {
        self.existing_tag.as_ref().is_some_and(|tag| tag.digest == self.image.digest)
    }
}

impl MirrorPlan {
    pub(crate) fn new(
        source: ImageSource,
        generated_blobs: HashMap<Digest, GeneratedBlob>,
        jobs: usize,
    ) -> Self {
        Self {
            source,
            generated_blobs,
            jobs,
            images: Vec::new(),
            errors: ImageErrors::default(),
            failed_roles: HashSet::new(),
            unavailable_images: Vec::new(),
            tag_conflicts: ImageErrors::default(),
            indexes_by_name: HashMap::new(),
        }
    }

    /// The planned image that has the path and tag of `image`.
    pub(crate) fn find_by_name(&self, image: &MirroredImage) -> Option<&MirroredImage> {
        self.indexes_by_name.get(&image.format_name()).map(|&index| &self.images[index].image)
    }

    /// Skips a duplicate. Two sources may share a tag if they resolve to the same digest.
    pub(crate) fn add_image(&mut self, planned: PlannedImage) {
        let image = &planned.image;
        match self.find_by_name(image) {
            Some(other) if other == image || image.role == ImageRole::Signature => return,
            Some(other) if other.digest != image.digest => {
                let cause = format!(
                    "{} needs the same tag; reference one of them by digest, such as {}",
                    other.source,
                    image.source.repository.with_digest(image.digest)
                );
                return self.tag_conflicts.add_error(&planned.name, cause);
            }
            Some(_) => {}
            None => {
                self.indexes_by_name.insert(image.format_name(), self.images.len());
            }
        }
        self.images.push(planned);
    }

    pub(crate) fn add_failure(&mut self, role: ImageRole, name: String, error: &anyhow::Error) {
        self.errors.add_error(name, error);
        self.failed_roles.insert(role);
    }

    pub(crate) fn add_unavailable_image(&mut self, image: UnavailableImage) {
        self.errors.add_error(format_args!("{} of {}", image.name, image.owner), &image.cause);
        self.failed_roles.insert(ImageRole::Operator);
        self.unavailable_images.push(image);
    }

    /// Fails unless every image is resolved.
    pub(crate) fn ensure_resolved(&self) -> Result<()> {
        self.ensure_consistent()?;
        self.errors.ensure_empty("these images can't be read")
    }

    /// Fails on what no repeated run can fix, and on an incomplete release. Other images fail the
    /// command at its end.
    pub(crate) fn ensure_copyable(&self) -> Result<()> {
        self.ensure_consistent()?;
        if [ImageRole::Release, ImageRole::Component]
            .iter()
            .any(|role| self.failed_roles.contains(role))
        {
            return self.errors.ensure_empty("the release is incomplete, so nothing was copied");
        }
        if !self.errors.is_empty() {
            log::info!("Continuing without these images:\n{}", self.errors.format_list());
        }
        if self.failed_roles.contains(&ImageRole::Operator) {
            log::info!(
                "A catalog needs all its operators' images; `blockedImages` skips one whose \
                 registry no longer exists"
            );
        }
        Ok(())
    }

    fn ensure_consistent(&self) -> Result<()> {
        self.tag_conflicts
            .ensure_empty("different images map to one tag in the mirror, so nothing was copied")?;
        if self.unavailable_images.is_empty() {
            return Ok(());
        }
        let (mut causes, mut entries) = (String::new(), String::new());
        for UnavailableImage { owner, name, cause } in BTreeSet::from_iter(&self.unavailable_images)
        {
            causes += &format!("  {name}\n    of {owner}: {cause}\n");
            entries += &format!("\n  {}", format_blocked_entry(name));
        }
        bail!(
            "these images are unavailable at their source, so nothing was copied\n{causes}To mirror \
             everything else, add this under `mirror:` in the cluster file or \
             ImageSetConfiguration:\n  blockedImages:{entries}"
        )
    }

    pub(crate) fn iter_images(&self) -> impl Iterator<Item = &MirroredImage> {
        self.images.iter().map(|planned| &planned.image)
    }

    /// Each distinct blob with the images that have it, the largest first.
    pub(crate) fn group_blobs(&self) -> Vec<(&Descriptor, Vec<&PlannedImage>)> {
        let mut groups = HashMap::new();
        for planned in &self.images {
            for blob in planned.iter_blobs() {
                let (_, images) = groups.entry(blob.digest).or_insert((blob, Vec::new()));
                images.push(planned);
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|(blob, _)| (Reverse(blob.size), blob.digest));
        groups
    }

    pub(crate) fn stream_blob(&self, planned: &PlannedImage, blob: &Descriptor) -> ByteStream {
        match self.generated_blobs.get(&blob.digest) {
            Some(generated) => generated.stream_from_offset(0),
            None => self.source.stream_blob(&planned.source_repository, blob),
        }
    }

    /// If the source is an incremental bundle that omits `blob`, its path in the base bundle.
    pub(crate) fn get_base_bundle_path(&self, blob: &Descriptor) -> Option<&str> {
        let ImageSource::Bundle(bundle) = &self.source else { return None };
        bundle.record.earlier.get(&blob.digest).map(String::as_str)
    }

    pub(crate) fn summarize_content(&self) -> ContentSummary {
        let signature_count =
            self.iter_images().filter(|image| image.role == ImageRole::Signature).count();
        let releases = self.iter_images().filter(|image| image.role == ImageRole::Release);
        ContentSummary {
            release_tags: releases.map(|image| image.tag.clone()).collect(),
            image_count: self.images.len() - signature_count,
            signature_count,
        }
    }
}

impl fmt::Display for ContentSummary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tags = Vec::from_iter(self.release_tags.iter().map(String::as_str));
        match tags[..] {
            [] => {}
            [tag] => write!(formatter, "release {tag}: ")?,
            _ => write!(formatter, "releases {}: ", tags.join(", "))?,
        }
        write!(
            formatter,
            "{}, {}",
            format_count(self.image_count, "image"),
            format_count(self.signature_count, "sigstore signature")
        )
    }
}

//! The files that make a bundle an OCI image layout, which other tools can read.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use oci_spec::image::{
    self as oci, ANNOTATION_REF_NAME, ImageIndex, ImageIndexBuilder, MediaType, OciLayout,
    SCHEMA_VERSION,
};
use serde_json::json;

use super::record::{BUNDLE_FORMAT, MirroredImage};
use crate::net::registry::{Descriptor, Digest};

pub(crate) const INDEX_FILE: &str = "index.json";
pub(crate) const LAYOUT_FILE: &str = "oci-layout";
pub(crate) const BLOB_DIRECTORY: &str = "blobs/sha256";
const LAYOUT_VERSION: &str = "1.0.0";
const FORMAT_ANNOTATION: &str = "io.oc-upi.bundle.format";

/// The path of a blob or manifest. It has no colon, which FAT doesn't allow.
pub(crate) fn get_blob_path(directory: &Path, digest: Digest) -> PathBuf {
    directory.join(BLOB_DIRECTORY).join(digest.to_hex())
}

pub(crate) fn render_layout_file() -> String {
    format!("{:#}\n", json!({"imageLayoutVersion": LAYOUT_VERSION}))
}

pub(crate) fn has_valid_layout_file(directory: &Path) -> bool {
    OciLayout::from_file(directory.join(LAYOUT_FILE))
        .is_ok_and(|layout| layout.image_layout_version() == LAYOUT_VERSION)
}

/// The content of index.json.
#[derive(Default)]
pub(crate) struct OciIndex {
    /// By `PATH:TAG`.
    pub manifests: BTreeMap<String, Descriptor>,
}

impl OciIndex {
    pub(crate) fn read(directory: &Path) -> Result<Self> {
        let path = directory.join(INDEX_FILE);
        let bytes = fs::read(&path).with_context(|| format!("reading {}", path.display()))?;
        Self::parse(&bytes).with_context(|| format!("parsing {}", path.display()))
    }

    /// Whether `mirror save` wrote the index.json in `directory`, even if it is now corrupt.
    pub(crate) fn is_generated(directory: &Path) -> bool {
        fs::read(directory.join(INDEX_FILE))
            .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(FORMAT_ANNOTATION))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let index: ImageIndex = serde_json::from_slice(bytes)?;
        let mut manifests = BTreeMap::new();
        for entry in index.manifests() {
            let descriptor = Descriptor::from_oci(entry)?;
            let annotations = descriptor.annotations.as_ref();
            if let Some(name) = annotations.and_then(|values| values.get(ANNOTATION_REF_NAME)) {
                manifests
                    .insert(name.clone(), Descriptor { annotations: None, ..descriptor.clone() });
            }
        }
        Ok(Self { manifests })
    }

    pub(crate) fn render_json(&self) -> Result<String> {
        let mut entries = Vec::new();
        for (name, manifest) in &self.manifests {
            let digest: oci::Digest = manifest.digest.to_string().parse()?;
            let media_type = MediaType::from(manifest.media_type.as_str());
            let mut entry = oci::Descriptor::new(media_type, manifest.size, digest);
            entry.set_annotations(Some([(ANNOTATION_REF_NAME.to_owned(), name.clone())].into()));
            entries.push(entry);
        }
        let index = ImageIndexBuilder::default()
            .schema_version(SCHEMA_VERSION)
            .media_type(MediaType::ImageIndex)
            .manifests(entries)
            .annotations(HashMap::from([(FORMAT_ANNOTATION.to_owned(), BUNDLE_FORMAT.to_string())]))
            .build()?;
        Ok(serde_json::to_string_pretty(&index)? + "\n")
    }

    /// The first of `images` that the index doesn't list under its name with its digest.
    pub(super) fn find_unlisted_image<'a>(
        &self,
        images: &'a [MirroredImage],
    ) -> Option<&'a MirroredImage> {
        images.iter().find(|image| {
            let entry = self.manifests.get(&image.format_name());
            entry.is_none_or(|entry| entry.digest != image.digest)
        })
    }
}

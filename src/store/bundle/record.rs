//! oc-upi.json, the list of a bundle's content.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::find_layout_directory;
use super::volumes::VolumeSet;
use crate::base::text_file;
use crate::model::cluster::mirror::{COMPONENT_PATH, RELEASE_PATH};
use crate::model::image_set::BundleContent;
use crate::net::registry::{Descriptor, Digest, ImageReference};

pub(crate) const RECORD_FILE: &str = "oc-upi.json";
pub(crate) const FILE_MEDIA_TYPE: &str = "application/octet-stream";
pub(super) const BUNDLE_FORMAT: u64 = 2;
const CHECKSUM_KEY: &str = "checksum";
/// The digest of the release image that a signature is for. Format 1 has only one release.
const SIGNED_RELEASE_ANNOTATION: &str = "io.oc-upi.signed-release";

/// Unknown fields are rejected, so that a corrupt key can't disable the checksum.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BundleRecord {
    format: u64,
    /// The release images by digest, each in the repository that it was copied from.
    pub releases: Vec<ImageReference>,
    pub images: Vec<MirroredImage>,
    /// The releases' OpenPGP signatures.
    pub signatures: Vec<Descriptor>,
    /// Boot images by file name. The installer and `oc` are in the releases' component images.
    pub files: BTreeMap<String, Descriptor>,
    /// Every blob, with the path of one image that has it. For a boot image, the path is empty.
    pub blobs: BTreeMap<Digest, String>,
    /// The blobs that are omitted because a base bundle has them, with their path in that bundle.
    pub earlier: BTreeMap<Digest, String>,
    /// What `save` selected, such as operator versions. Empty in format 1.
    #[serde(default)]
    pub content: BundleContent,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volumes: Option<VolumeSet>,
    /// The digest of the other fields as compact JSON. Optional in format 1.
    #[serde(skip_serializing)]
    checksum: Option<Digest>,
}

/// An image and its location in a mirror.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MirroredImage {
    pub role: ImageRole,
    /// The reference that the cluster pulls.
    pub source: ImageReference,
    pub digest: Digest,
    /// The repository under the mirror's prefix.
    pub path: String,
    pub tag: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ImageRole {
    Release,
    Component,
    /// The sigstore signatures of another image.
    Signature,
    Catalog,
    Operator,
    Extra,
    /// The update graph's data, which is generated on each run.
    Graph,
}

#[derive(Debug)]
pub(crate) struct CorruptRecord {
    path: PathBuf,
    cause: String,
}

impl BundleRecord {
    pub(crate) fn new() -> Self {
        Self {
            format: BUNDLE_FORMAT,
            releases: Vec::new(),
            images: Vec::new(),
            signatures: Vec::new(),
            files: BTreeMap::new(),
            blobs: BTreeMap::new(),
            earlier: BTreeMap::new(),
            content: BundleContent::default(),
            volumes: None,
            checksum: None,
        }
    }

    /// Reads a record. `path` is its file or its bundle's directory.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let file = find_record_file(path)?;
        let bytes = text_file::read_file_bytes(&file)?;
        let document =
            parse_checked_json(&bytes).map_err(|error| CorruptRecord::new(&file, error))?;
        if let Some(format) = document["format"].as_u64() {
            ensure!(
                format <= BUNDLE_FORMAT,
                "{} is a bundle of format {format}, but this oc-upi reads formats up to \
                 {BUNDLE_FORMAT}; use a newer oc-upi",
                path.display()
            );
        }
        Ok(Self::from_document(document).map_err(|error| CorruptRecord::new(&file, error))?)
    }

    fn from_document(mut document: Value) -> Result<Self> {
        let is_format_1 = document["format"] == 1;
        if is_format_1 && let Some(fields) = document.as_object_mut() {
            let release = fields.remove("release").context("missing field `release`")?;
            fields.insert("releases".to_owned(), json!([release]));
        }
        let mut record: Self = serde_json::from_value(document)?;
        ensure!(is_format_1 || record.has_checksum(), "missing field `{CHECKSUM_KEY}`");
        for image in &record.images {
            // The path and tag become part of URLs.
            format!("localhost/{}", image.format_name()).parse::<ImageReference>()?;
        }
        if is_format_1 {
            record.images.iter().try_for_each(MirroredImage::ensure_default_path)?;
            for signature in &mut record.signatures {
                signature.annotations = Some(build_signature_annotations(&record.releases[0]));
            }
        }
        Ok(record)
    }

    pub(crate) fn find_signature(&self, release: &ImageReference) -> Option<&Descriptor> {
        let annotations = Some(build_signature_annotations(release));
        self.signatures.iter().find(|signature| signature.annotations == annotations)
    }

    /// Replaces the signature of `release`, and returns the digest of its blob.
    pub(crate) fn set_signature(&mut self, release: &ImageReference, signature: &[u8]) -> Digest {
        let annotations = Some(build_signature_annotations(release));
        let blob = Descriptor { annotations, ..Descriptor::from_bytes(FILE_MEDIA_TYPE, signature) };
        let digest = blob.digest;
        match self.signatures.iter_mut().find(|other| other.annotations == blob.annotations) {
            Some(other) => *other = blob,
            None => self.signatures.push(blob),
        }
        digest
    }

    /// Adds a boot image. `false` if the record already has its content.
    pub(crate) fn add_file(&mut self, name: &str, blob: &Descriptor) -> bool {
        if self.files.values().any(|other| other.digest == blob.digest) {
            return false;
        }
        // The boot images of two releases may have the same name.
        let name = if self.files.contains_key(name) {
            format!("{name}@{}", blob.digest)
        } else {
            name.to_owned()
        };
        self.files.insert(name, blob.clone());
        self.blobs.insert(blob.digest, String::new());
        true
    }

    pub(super) fn has_checksum(&self) -> bool {
        self.checksum.is_some()
    }

    pub(crate) fn render_json(&self) -> Result<String> {
        let mut document = serde_json::to_value(self)?;
        document[CHECKSUM_KEY] = compute_checksum(&document).into();
        Ok(format!("{document:#}\n"))
    }
}

impl MirroredImage {
    /// `PATH:TAG`, which is the image's name in index.json.
    pub(crate) fn format_name(&self) -> String {
        format!("{}:{}", self.path, self.tag)
    }

    /// Format 1 has no other paths, so this detects corruption in a record without a checksum.
    fn ensure_default_path(&self) -> Result<()> {
        ensure!(
            [RELEASE_PATH, COMPONENT_PATH, &self.source.repository.path].contains(&&*self.path),
            "the path {} does not match the source {}",
            self.path,
            self.source
        );
        Ok(())
    }
}

impl CorruptRecord {
    pub(super) fn new(path: &Path, cause: impl fmt::Display) -> Self {
        Self { path: path.to_owned(), cause: format!("{cause:#}") }
    }
}

impl fmt::Display for CorruptRecord {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} is corrupt ({}); copy the bundle again, or repeat `oc-upi mirror save`",
            self.path.display(),
            self.cause
        )
    }
}

impl std::error::Error for CorruptRecord {}

fn build_signature_annotations(release: &ImageReference) -> BTreeMap<String, String> {
    [(SIGNED_RELEASE_ANNOTATION.to_owned(), release.get_digest_or_tag())].into()
}

fn find_record_file(path: &Path) -> Result<PathBuf> {
    if path.is_file() {
        return Ok(path.to_owned());
    }
    let directory = find_layout_directory(path);
    let file = directory.join(RECORD_FILE);
    let name = path.display();
    ensure!(path.exists(), "{name} does not exist; is the disk mounted?");
    ensure!(
        file.exists() || !directory.join("blobs").exists(),
        "{name} has no {RECORD_FILE}, so it is an unfinished bundle or another tool's OCI layout; \
         repeat `oc-upi mirror save`"
    );
    ensure!(file.exists(), "{name} is not a bundle: {RECORD_FILE} is missing");
    Ok(file)
}

/// Parses a record's JSON, and verifies its checksum if it has one.
fn parse_checked_json(bytes: &[u8]) -> Result<Value> {
    let document: Value = serde_json::from_str(&text_file::decode_text(bytes)?)?;
    if let Some(expected) = document.get(CHECKSUM_KEY) {
        ensure!(
            *expected == compute_checksum(&document),
            "the checksum does not match the content"
        );
    }
    Ok(document)
}

fn compute_checksum(document: &Value) -> String {
    let mut fields = document.as_object().cloned().unwrap_or_default();
    fields.shift_remove(CHECKSUM_KEY);
    Digest::from_content(Value::Object(fields).to_string().as_bytes()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flipped_bit_changes_a_record_undetected() {
        let digest = Digest::from_content(b"");
        let mut record = BundleRecord::new();
        record.releases.push(format!("a.test/release@{digest}").parse().unwrap());
        record.blobs.insert(digest, "team/app".into());
        record.images.push(MirroredImage {
            role: ImageRole::Extra,
            source: "a.test/team/app:1".parse().unwrap(),
            digest,
            path: "team/app".into(),
            tag: "1".into(),
        });
        let original = record.render_json().unwrap().into_bytes();
        assert!(parse_checked_json(&original).and_then(BundleRecord::from_document).is_ok());
        for bit in 0..original.len() * 8 {
            let mut bytes = original.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            let result = parse_checked_json(&bytes).and_then(BundleRecord::from_document);
            assert!(result.is_err(), "{}", String::from_utf8_lossy(&bytes));
        }
    }
}

//! Reads a bundle: an OCI image layout with a record of its content.
//!
//! ```text
//! oci-layout  index.json  blobs/sha256/HEX    the OCI layout
//! oc-upi.json                                 the record, written last
//! ```
//!
//! A bundle that is split has these files in `volume-001`, and more blobs in the other volumes.

mod oci_layout;
mod record;
mod verified_file;
mod volumes;

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::{StreamExt, stream};
pub(crate) use oci_layout::{
    BLOB_DIRECTORY, INDEX_FILE, LAYOUT_FILE, OciIndex, get_blob_path, has_valid_layout_file,
    render_layout_file,
};
pub(crate) use record::{
    BundleRecord, CorruptRecord, FILE_MEDIA_TYPE, ImageRole, MirroredImage, RECORD_FILE,
};
pub(crate) use verified_file::{hash_file, stream_file, stream_verified_file, verify_file};
pub(crate) use volumes::{FIRST_VOLUME, VolumeEntry, VolumeSet, get_volume_path};

use crate::base::format::format_truncated_list;
use crate::net::http::ByteStream;
use crate::net::registry::{Descriptor, Digest, ImageReference, Manifest};

pub(crate) struct Bundle {
    pub directory: PathBuf,
    /// The directory of the record and the index: `directory`, or its first volume.
    pub layout_directory: PathBuf,
    pub record: BundleRecord,
    /// Indexes into `record.images`.
    images_by_tag: HashMap<String, Vec<usize>>,
}

impl Bundle {
    /// `directory` is a bundle, or contains its volumes.
    pub(crate) fn open(directory: &Path) -> Result<Self> {
        let bundle = Self::open_incomplete(directory)?;
        bundle.ensure_volumes_exist()?;
        Ok(bundle)
    }

    /// As [`Self::open`], but volumes may be missing.
    pub(crate) fn open_incomplete(directory: &Path) -> Result<Self> {
        ensure!(
            !directory.is_file(),
            "{} is a file; pass the bundle's directory",
            directory.display()
        );
        let record = BundleRecord::read(directory)?;
        if !record.has_checksum() {
            compare_with_index(directory, &record)?;
        }
        let mut images_by_tag = HashMap::<_, Vec<_>>::new();
        for (index, image) in record.images.iter().enumerate() {
            images_by_tag.entry(image.tag.clone()).or_default().push(index);
        }
        let layout_directory = find_layout_directory(directory);
        let mut bundle =
            Self { directory: directory.to_owned(), layout_directory, record, images_by_tag };
        // A blob that is present needs no base bundle, whatever the record says.
        let omitted_blobs = &mut bundle.record.earlier;
        omitted_blobs
            .retain(|digest, _| !get_blob_path(&bundle.layout_directory, *digest).exists());
        Ok(bundle)
    }

    pub(crate) fn get_blob_path(&self, digest: Digest) -> PathBuf {
        let number = self.record.volumes.as_ref().and_then(|volumes| volumes.numbers.get(&digest));
        let volume = number.map(|&number| get_volume_path(&self.directory, number));
        // Otherwise the volumes have been copied into one directory.
        let volume = volume.filter(|volume| volume.exists());
        get_blob_path(volume.as_ref().unwrap_or(&self.layout_directory), digest)
    }

    fn ensure_volumes_exist(&self) -> Result<()> {
        let Some(volumes) = &self.record.volumes else { return Ok(()) };
        let mut missing_numbers: BTreeSet<_> = volumes.numbers.values().collect();
        for (&digest, number) in &volumes.numbers {
            if missing_numbers.contains(number) && self.get_blob_path(digest).exists() {
                missing_numbers.remove(number);
            }
        }
        let missing_names =
            missing_numbers.iter().map(|&&number| get_volume_path("".as_ref(), number));
        ensure!(
            missing_numbers.is_empty(),
            "the bundle has {} volumes, but {} lacks {}; copy or link all volumes into one \
             directory, and pass that directory",
            volumes.count_volumes(),
            self.directory.display(),
            format_truncated_list(missing_names.map(|name| name.display().to_string()))
        );
        Ok(())
    }

    /// Finds a manifest by its digest, or by the tag that it has at its source or in a mirror.
    pub(crate) fn find_manifest(&self, image: &ImageReference) -> Result<Option<Manifest>> {
        let Some(digest) = image.digest.or_else(|| self.resolve_tag(image)) else {
            return Ok(None);
        };
        let path = self.get_blob_path(digest);
        let mut bytes = Vec::new();
        let max_bytes = Manifest::MAX_BYTES as u64;
        match File::open(&path).and_then(|file| file.take(max_bytes).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound && image.digest.is_some() => {
                return Ok(None);
            }
            result => result.with_context(|| format!("reading {}", path.display()))?,
        };
        let actual = Digest::from_content(&bytes);
        ensure!(actual == digest, "{} is corrupt: its digest is {actual}", path.display());
        Manifest::parse(bytes).map(Some)
    }

    pub(crate) fn stream_blob(&self, blob: &Descriptor) -> ByteStream {
        if self.record.earlier.contains_key(&blob.digest) {
            let error = anyhow!(
                "blob {} is not in the incremental bundle {}, but in its base bundle (--since)",
                blob.digest,
                self.directory.display()
            );
            return stream::iter([Err(error)]).boxed();
        }
        stream_verified_file(self.get_blob_path(blob.digest), blob)
    }

    /// Prefers a match of the source repository, then the longest matching mirror path.
    fn resolve_tag(&self, reference: &ImageReference) -> Option<Digest> {
        let indexes = self.images_by_tag.get(&reference.get_digest_or_tag())?;
        let candidates = indexes.iter().filter_map(|&index| {
            let image = &self.record.images[index];
            let matches_source = image.source.repository == reference.repository;
            let matches_path = reference.repository.strip_suffix(&image.path).is_some();
            // A signature's tag identifies the signed image in any repository.
            let is_match = matches_source || matches_path || image.role == ImageRole::Signature;
            let rank = (matches_source, matches_path.then_some(image.path.len()));
            is_match.then_some((rank, image.digest))
        });
        candidates.max().map(|(_, digest)| digest)
    }
}

/// The first volume in `directory` if it has volumes, and otherwise `directory` itself.
pub(crate) fn find_layout_directory(directory: &Path) -> PathBuf {
    let first_volume = get_volume_path(directory, FIRST_VOLUME);
    let has_volumes = first_volume.is_dir() && !directory.join(RECORD_FILE).exists();
    if has_volumes { first_volume } else { directory.to_owned() }
}

/// Detects a changed name or digest in a record without a checksum, since the index repeats them.
fn compare_with_index(directory: &Path, record: &BundleRecord) -> Result<(), CorruptRecord> {
    let Ok(index) = OciIndex::read(directory) else { return Ok(()) };
    match index.find_unlisted_image(&record.images) {
        Some(image) => Err(CorruptRecord::new(
            &directory.join(RECORD_FILE),
            format!("{INDEX_FILE} does not list {} as {}", image.format_name(), image.digest),
        )),
        None => Ok(()),
    }
}

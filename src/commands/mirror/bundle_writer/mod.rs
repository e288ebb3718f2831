//! Writes a bundle, or adds to an existing one.
//!
//! A blob gets its name once it is verified and synced, and the record is written last.

mod existing;
mod placement;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::task::{JoinHandle, block_in_place, spawn_blocking};

use self::existing::{add_existing_images, ensure_index_is_covered, open_existing_bundle};
use self::placement::BlobPlacement;
use super::errors::ImageErrors;
use super::files::{download_blob, write_if_changed, write_small_blob};
use super::plan::{MirrorPlan, PlannedImage};
use super::progress::{TransferProgress, TransferTotals};
use super::transfer::{BlobSource, MAX_CONSECUTIVE_FAILURES};
use crate::base::format::format_count;
use crate::model::image_set::BundleContent;
use crate::net::registry::{Descriptor, Digest, ImageReference, Manifest};
use crate::store::bundle::{
    BLOB_DIRECTORY, Bundle, BundleRecord, FILE_MEDIA_TYPE, FIRST_VOLUME, INDEX_FILE, ImageRole,
    LAYOUT_FILE, OciIndex, RECORD_FILE, get_volume_path, render_layout_file, stream_file,
    verify_file,
};

/// The blobs in progress that need no connection, because they wait for the disk.
const MAX_SYNCING_BLOBS: usize = 16;
/// An upper bound for a blob's line in the record's list of volume numbers.
const VOLUME_ENTRY_BYTES: u64 = 100;
/// For the directories, and the last blocks of the record, the index and the layout file.
const LAYOUT_OVERHEAD_BYTES: u64 = 32 << 10;

type BlobGroup<'a> = (&'a Descriptor, Vec<&'a PlannedImage>);

pub(crate) struct BundleWriter {
    placement: BlobPlacement,
    record: BundleRecord,
    existing: Option<Arc<Bundle>>,
    /// The blobs of the base bundles, each with its path there.
    base_blobs: BTreeMap<Digest, String>,
    /// The signatures and manifests to write.
    small_blobs: BTreeMap<Digest, Bytes>,
    /// The boot images to copy, each with its path in the cache.
    boot_images: Vec<(Descriptor, PathBuf)>,
    _lock: File,
}

impl BundleWriter {
    /// With `volume_bytes`, the bundle is split into volumes of at most that size.
    pub(crate) fn create(
        directory: &Path,
        base_records: &[BundleRecord],
        volume_bytes: Option<u64>,
    ) -> Result<Self> {
        let name = directory.display();
        fs::create_dir_all(directory).with_context(|| format!("creating {name}"))?;
        let lock = File::open(directory)?;
        ensure!(
            !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)),
            "another `oc-upi mirror save` is writing to {name}"
        );
        let existing = open_existing_bundle(directory)?;
        let mut record = BundleRecord::new();
        if let Some(Bundle { record: existing, .. }) = &existing {
            record.content.clone_from(&existing.content);
            record.releases.clone_from(&existing.releases);
            record.signatures.clone_from(&existing.signatures);
        }
        let volume_bytes = select_volume_size(directory, existing.as_ref(), volume_bytes)?;
        Ok(Self {
            placement: BlobPlacement::scan_directory(directory, volume_bytes),
            record,
            existing: existing.map(Arc::new),
            base_blobs: base_records.iter().flat_map(|record| record.blobs.clone()).collect(),
            small_blobs: BTreeMap::new(),
            boot_images: Vec::new(),
            _lock: lock,
        })
    }

    /// The record that an earlier `save` wrote to the same directory.
    pub(crate) fn get_existing_record(&self) -> Option<&BundleRecord> {
        self.existing.as_ref().map(|bundle| &bundle.record)
    }

    /// Adds a release image, by digest, and its OpenPGP signature to those of the existing bundle.
    pub(crate) fn add_release(&mut self, release: ImageReference, signature: Option<&[u8]>) {
        if let Some(signature) = signature {
            let digest = self.record.set_signature(&release, signature);
            self.small_blobs.insert(digest, Bytes::copy_from_slice(signature));
        }
        if !self.record.releases.iter().any(|other| other.digest == release.digest) {
            self.record.releases.push(release);
        }
    }

    pub(crate) fn set_content(&mut self, content: BundleContent) {
        self.record.content = content;
    }

    /// Adds the existing bundle's images to `plan`, so that they are kept, verified and repaired.
    pub(crate) async fn retain_existing_images(&self, plan: &mut MirrorPlan) -> Result<()> {
        match &self.existing {
            Some(bundle) => add_existing_images(bundle, plan).await,
            None => ensure_index_is_covered(&self.placement.get_layout_directory(), plan)?,
        }
        Ok(())
    }

    /// Adds the boot image at `path`, which must have `digest`.
    pub(crate) async fn add_boot_image(
        &mut self,
        name: &str,
        path: &Path,
        digest: Digest,
    ) -> Result<()> {
        let metadata = tokio::fs::metadata(path).await;
        let size = metadata.with_context(|| format!("reading {}", path.display()))?.len();
        let blob = Descriptor::new(FILE_MEDIA_TYPE, digest, size);
        if self.record.add_file(name, &blob) && !self.omit_if_in_base(digest) {
            self.boot_images.push((blob, path.to_owned()));
        }
        Ok(())
    }

    /// Saves the images, and then writes the files that make the directory a bundle.
    pub(crate) async fn save_images(mut self, plan: &MirrorPlan) -> Result<TransferTotals> {
        let mut groups = plan.group_blobs();
        groups.retain(|(blob, images)| {
            self.record.blobs.insert(blob.digest, images[0].image.path.clone());
            images.iter().any(|planned| is_metadata_blob(planned, blob))
                || !self.omit_if_in_base(blob.digest)
        });
        let manifests = plan.images.iter().flat_map(|planned| &planned.manifests);
        self.small_blobs
            .extend(manifests.map(|manifest| (manifest.digest, manifest.bytes.clone())));
        self.record.images = plan.iter_images().cloned().collect();
        let mut errors = block_in_place(|| self.retain_existing_files());
        let index = render_index(plan)?;
        self.allocate_space(&groups, &index)?;

        let small_blob_writer = self.spawn_small_blob_writer();
        self.copy_boot_images().await?;
        let (totals, blob_errors) = self.save_blobs(plan, groups).await;
        let small_blob_result = small_blob_writer.await?;
        errors.merge_errors(blob_errors);
        errors.merge_errors(plan.errors.clone());
        errors.ensure_empty(
            "the bundle is incomplete. Fix the errors below and repeat the command, which skips \
             the blobs that were saved",
        )?;
        small_blob_result?;
        self.write_metadata(index)?;
        Ok(totals)
    }

    /// Records a blob as omitted if a base bundle has it and this directory doesn't.
    fn omit_if_in_base(&mut self, digest: Digest) -> bool {
        let existing = self.existing.as_ref().and_then(|bundle| bundle.record.earlier.get(&digest));
        let Some(path) = self.base_blobs.get(&digest).or(existing) else { return false };
        if self.placement.get_blob_path(digest).exists() {
            return false;
        }
        self.record.earlier.insert(digest, path.clone());
        true
    }

    /// Keeps the existing bundle's boot images that this run doesn't add.
    fn retain_existing_files(&mut self) -> ImageErrors {
        let mut errors = ImageErrors::default();
        let Some(bundle) = self.existing.clone() else { return errors };
        for (name, blob) in &bundle.record.files {
            if self.record.add_file(name, blob)
                && !self.omit_if_in_base(blob.digest)
                && let Err(error) = verify_file(&self.placement.get_blob_path(blob.digest), blob)
            {
                let fix = "select it with --boot-images to repair it";
                errors.add_error(name, format_args!("{error:#}; {fix}"));
            }
        }
        errors
    }

    fn allocate_space(&mut self, groups: &[BlobGroup<'_>], index: &str) -> Result<()> {
        let record = &self.record;
        let files = record.files.values().chain(&record.signatures);
        let blobs = groups.iter().map(|(blob, _)| *blob).chain(files);
        let mut sizes: BTreeMap<_, _> = blobs.map(|blob| (blob.digest, blob.size)).collect();
        sizes.retain(|digest, _| !record.earlier.contains_key(digest));
        sizes.extend(self.small_blobs.iter().map(|(&digest, bytes)| (digest, bytes.len() as u64)));
        let metadata_bytes = (record.render_json()?.len() + index.len()) as u64
            + sizes.len() as u64 * VOLUME_ENTRY_BYTES
            + LAYOUT_OVERHEAD_BYTES;
        self.placement.allocate_space(&sizes, metadata_bytes)?;
        self.record.volumes.clone_from(&self.placement.volumes);
        Ok(())
    }

    fn spawn_small_blob_writer(&self) -> JoinHandle<Result<()>> {
        let files: Vec<_> = self
            .small_blobs
            .iter()
            .map(|(&digest, bytes)| (self.placement.get_blob_path(digest), bytes.clone()))
            .collect();
        spawn_blocking(move || {
            files.iter().try_for_each(|(path, bytes)| write_small_blob(path, bytes))
        })
    }

    async fn copy_boot_images(&self) -> Result<()> {
        for (blob, path) in self.boot_images.clone() {
            let context = format!("saving {}", path.display());
            let open_source = move |offset| stream_file(path.clone(), offset);
            let destination = self.placement.get_blob_path(blob.digest);
            let progress = TransferProgress::new("Saving", blob.size);
            spawn_blocking(move || download_blob(&destination, &blob, open_source, &progress))
                .await?
                .context(context)?;
        }
        Ok(())
    }

    async fn save_blobs(
        &self,
        plan: &MirrorPlan,
        groups: Vec<BlobGroup<'_>>,
    ) -> (TransferTotals, ImageErrors) {
        let progress =
            &TransferProgress::new("Saving", groups.iter().map(|(blob, _)| blob.size).sum());
        let mut results = stream::iter(groups)
            .map(|(blob, images)| async move {
                (self.save_blob(plan, images[0], blob, progress).await, images)
            })
            .buffer_unordered(plan.jobs + MAX_SYNCING_BLOBS);
        let mut errors = ImageErrors::default();
        let mut consecutive_failures = 0;
        while let Some((result, images)) = results.next().await {
            let Err(error) = result else {
                consecutive_failures = 0;
                continue;
            };
            images.iter().for_each(|planned| errors.add_error(&planned.name, &error));
            consecutive_failures += 1;
            if consecutive_failures >= MAX_CONSECUTIVE_FAILURES {
                break;
            }
        }
        (progress.finish_transfer(), errors)
    }

    async fn save_blob(
        &self,
        plan: &MirrorPlan,
        planned: &PlannedImage,
        blob: &Descriptor,
        progress: &TransferProgress,
    ) -> Result<()> {
        let source = BlobSource::new(plan, planned, blob);
        let path = self.placement.get_blob_path(blob.digest);
        let blob = blob.clone();
        let progress = progress.clone();
        let open_source = move |offset| source.stream_from_offset(offset);
        spawn_blocking(move || download_blob(&path, &blob, open_source, &progress)).await?
    }

    fn write_metadata(&self, index: String) -> Result<()> {
        self.placement.commit_directories()?;
        let directory = self.placement.get_layout_directory();
        for (name, content) in [
            (LAYOUT_FILE, render_layout_file()),
            (INDEX_FILE, index),
            (RECORD_FILE, self.record.render_json()?),
        ] {
            write_if_changed(&directory.join(name), content.as_bytes())?;
        }
        if let Some(volumes) = &self.record.volumes {
            log::info!("The bundle has {}", format_count(volumes.count_volumes(), "volume"));
        }
        Ok(())
    }
}

/// `requested`, or else the size of the volumes in `directory`. A bundle can't change its form.
fn select_volume_size(
    directory: &Path,
    existing: Option<&Bundle>,
    requested: Option<u64>,
) -> Result<Option<u64>> {
    let name = directory.display();
    let recorded = existing.and_then(|bundle| Some(bundle.record.volumes.as_ref()?.max_bytes));
    let volume_bytes = requested.or(recorded);
    ensure!(
        volume_bytes.is_none() || !directory.join(BLOB_DIRECTORY).exists(),
        "{name} has blobs outside volume directories, so it can't be split into volumes \
         (archiveSize or --volume-size); save to a new directory"
    );
    ensure!(
        volume_bytes.is_some() || !get_volume_path(directory, FIRST_VOLUME).exists(),
        "{name} has an unfinished bundle that is split into volumes; set archiveSize or pass \
         --volume-size again"
    );
    Ok(volume_bytes)
}

fn render_index(plan: &MirrorPlan) -> Result<String> {
    let mut index = OciIndex::default();
    for planned in &plan.images {
        let root = planned.manifests.last().map(Manifest::to_descriptor);
        index.manifests.extend(root.map(|root| (planned.image.format_name(), root)));
    }
    index.render_json()
}

/// Whether `blob` lists the content of a release or catalog, so that even an incremental bundle
/// must have it.
fn is_metadata_blob(planned: &PlannedImage, blob: &Descriptor) -> bool {
    let layer_count = match planned.image.role {
        ImageRole::Release => 1,
        ImageRole::Catalog => 2,
        _ => return false,
    };
    planned.manifests.iter().any(|manifest| {
        let last_layers = manifest.layers.iter().rev().take(layer_count);
        manifest.config.iter().chain(last_layers).any(|other| other == blob)
    })
}

//! Decides which directory of a bundle each blob is written to.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::DecimalBytes;

use crate::base::atomic_file::sync_directory;
use crate::commands::mirror::files::count_missing_bytes;
use crate::net::registry::Digest;
use crate::store::bundle::{
    BLOB_DIRECTORY, FIRST_VOLUME, VolumeEntry, VolumeSet, get_blob_path, get_volume_path,
};

pub(super) struct BlobPlacement {
    directory: PathBuf,
    /// `None` if the bundle is one directory.
    pub volumes: Option<VolumeSet>,
    /// The volume number of each blob that an earlier run started or finished.
    existing_numbers: HashMap<Digest, usize>,
}

impl BlobPlacement {
    pub(super) fn scan_directory(directory: &Path, volume_bytes: Option<u64>) -> Self {
        let mut existing_numbers = HashMap::new();
        for number in list_volume_numbers(directory) {
            let files = list_blob_files(&get_volume_path(directory, number));
            existing_numbers.extend(files.map(|(digest, _)| (digest, number)));
        }
        let volumes = volume_bytes.map(|max_bytes| VolumeSet { max_bytes, numbers: [].into() });
        Self { directory: directory.to_owned(), volumes, existing_numbers }
    }

    /// The directory of the record and the index.
    pub(super) fn get_layout_directory(&self) -> PathBuf {
        self.get_directory(FIRST_VOLUME)
    }

    pub(super) fn get_blob_path(&self, digest: Digest) -> PathBuf {
        let number = self.volumes.as_ref().and_then(|volumes| volumes.numbers.get(&digest));
        let number = number.or(self.existing_numbers.get(&digest));
        get_blob_path(&self.get_directory(number.copied().unwrap_or(FIRST_VOLUME)), digest)
    }

    /// Assigns a volume to each blob in `sizes`, creates the directories, and checks their space.
    pub(super) fn allocate_space(
        &mut self,
        sizes: &BTreeMap<Digest, u64>,
        metadata_bytes: u64,
    ) -> Result<()> {
        if let Some(volumes) = &mut self.volumes {
            let entries = sizes.iter().map(|(&digest, &size)| VolumeEntry {
                digest,
                size,
                current_number: self.existing_numbers.get(&digest).copied(),
            });
            *volumes =
                VolumeSet::pack_entries(entries.collect(), volumes.max_bytes, metadata_bytes);
            for (digest, &size) in sizes.iter().filter(|&(_, &size)| size > volumes.max_bytes) {
                log::warn!(
                    "volume {} exceeds the volume size of {}: blob {digest} alone has {}",
                    volumes.numbers[digest],
                    DecimalBytes(volumes.max_bytes),
                    DecimalBytes(size)
                );
            }
        }
        for path in self.list_blob_directories() {
            fs::create_dir_all(&path).with_context(|| format!("creating {}", path.display()))?;
        }
        for (&digest, &number) in &self.existing_numbers {
            // After a failure, such as a move to another disk, the blob is downloaded again.
            let current_path = get_blob_path(&self.get_directory(number), digest);
            let _ = fs::rename(current_path, self.get_blob_path(digest));
        }
        self.ensure_free_space(sizes)
    }

    /// Removes the blobs that would push a volume over its size, and syncs the directories.
    pub(super) fn commit_directories(&self) -> Result<()> {
        if let Some(volumes) = &self.volumes {
            for number in list_volume_numbers(&self.directory) {
                for (digest, path) in list_blob_files(&self.get_directory(number)) {
                    if volumes.numbers.get(&digest) != Some(&number) {
                        fs::remove_file(&path)
                            .with_context(|| format!("removing {}", path.display()))?;
                    }
                }
            }
        }
        self.list_blob_directories().iter().try_for_each(|path| {
            sync_directory(path).with_context(|| format!("syncing {}", path.display()))
        })
    }

    fn get_directory(&self, number: usize) -> PathBuf {
        match self.volumes {
            Some(_) => get_volume_path(&self.directory, number),
            None => self.directory.clone(),
        }
    }

    fn list_blob_directories(&self) -> Vec<PathBuf> {
        let count = self.volumes.as_ref().map_or(FIRST_VOLUME, VolumeSet::count_volumes);
        let numbers = FIRST_VOLUME..=count;
        numbers.map(|number| self.get_directory(number).join(BLOB_DIRECTORY)).collect()
    }

    /// Checks each file system, since a volume may be a mount point or a link to one.
    fn ensure_free_space(&self, sizes: &BTreeMap<Digest, u64>) -> Result<()> {
        let mut needs_by_device = BTreeMap::new();
        for (&digest, &size) in sizes {
            let path = self.get_blob_path(digest);
            let directory = path.parent().unwrap_or(&path);
            let (_, needed_bytes) = needs_by_device
                .entry(directory.metadata()?.dev())
                .or_insert_with(|| (directory.to_owned(), 0_u64));
            *needed_bytes = needed_bytes.saturating_add(count_missing_bytes(&path, size));
        }
        for (directory, needed_bytes) in needs_by_device.into_values() {
            // Some network file systems report no size.
            let disk = rustix::fs::statvfs(&directory).ok().filter(|disk| disk.f_blocks > 0);
            let free_bytes =
                disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
            ensure!(
                needed_bytes <= free_bytes,
                "the bundle needs {} more, but {} has only {} free; free some space or use a \
                 larger disk",
                DecimalBytes(needed_bytes),
                directory.display(),
                DecimalBytes(free_bytes)
            );
        }
        Ok(())
    }
}

fn list_volume_numbers(directory: &Path) -> impl Iterator<Item = usize> {
    (FIRST_VOLUME..).take_while(|&number| get_volume_path(directory, number).is_dir())
}

/// The complete and partial blobs of one volume.
fn list_blob_files(volume: &Path) -> impl Iterator<Item = (Digest, PathBuf)> + use<> {
    let entries = fs::read_dir(volume.join(BLOB_DIRECTORY)).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let path = entry.path();
        Some((format!("sha256:{}", path.file_stem()?.to_str()?).parse().ok()?, path))
    })
}

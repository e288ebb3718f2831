//! Splits a bundle into directories of limited size, each of which fits on one medium.
//!
//! Volume 1 has the record and the index. Copying all volumes over each other gives an ordinary
//! bundle.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::net::registry::Digest;

pub(crate) const FIRST_VOLUME: usize = 1;
/// A file system allocates whole blocks.
const BLOCK_BYTES: u64 = 4 << 10;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct VolumeSet {
    pub max_bytes: u64,
    /// The volume number of each blob and manifest.
    pub numbers: BTreeMap<Digest, usize>,
}

/// A blob or manifest that needs a volume.
pub(crate) struct VolumeEntry {
    pub digest: Digest,
    pub size: u64,
    /// The volume that an earlier run wrote it to.
    pub current_number: Option<usize>,
}

pub(crate) fn get_volume_path(directory: &Path, number: usize) -> PathBuf {
    directory.join(format!("volume-{number:03}"))
}

impl VolumeSet {
    /// Packs `entries`, the largest first, each into the first volume with enough space. An entry
    /// stays in its current volume if it fits. One that exceeds `max_bytes` gets a volume alone.
    pub(crate) fn pack_entries(
        mut entries: Vec<VolumeEntry>,
        max_bytes: u64,
        metadata_bytes: u64,
    ) -> Self {
        entries.sort_by_key(|entry| {
            (entry.current_number.is_none(), std::cmp::Reverse(entry.size), entry.digest)
        });
        let mut used_bytes = BTreeMap::from([(FIRST_VOLUME, metadata_bytes)]);
        let mut numbers = BTreeMap::new();
        for VolumeEntry { digest, size, current_number } in entries {
            let size = size.max(1).div_ceil(BLOCK_BYTES).saturating_mul(BLOCK_BYTES);
            let has_space = |number: &usize| {
                used_bytes.get(number).is_none_or(|used| used.saturating_add(size) <= max_bytes)
            };
            let mut candidates = current_number.into_iter().chain(FIRST_VOLUME..);
            let number = candidates.find(has_space).expect("an unused volume number");
            *used_bytes.entry(number).or_default() += size;
            numbers.insert(digest, number);
        }
        Self { max_bytes, numbers }
    }

    pub(crate) fn count_volumes(&self) -> usize {
        self.numbers.values().copied().max().unwrap_or(FIRST_VOLUME)
    }
}

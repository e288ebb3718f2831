//! Finds files in an ISO 9660 image (ECMA-119) by their plain names, without Rock Ridge or Joliet.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail, ensure};

const SECTOR_BYTES: usize = 2048;
const FIRST_DESCRIPTOR_SECTOR: u64 = 16;
const MAX_DESCRIPTOR_COUNT: u64 = 32;
const MAX_DIRECTORY_BYTES: u64 = 1 << 20;
const MAX_PATH_DEPTH: usize = 8;

// The fields of a primary volume descriptor.
const PRIMARY_DESCRIPTOR_PREFIX: &[u8] = b"\x01CD001";
const VOLUME_ID: std::ops::Range<usize> = 40..72;
const SECTOR_COUNT_OFFSET: usize = 80;
const ROOT_RECORD_OFFSET: usize = 156;

// The fields of a directory record.
const FIRST_SECTOR_OFFSET: usize = 2;
const DATA_LENGTH_OFFSET: usize = 10;
const FLAGS_OFFSET: usize = 25;
const NAME_LENGTH_OFFSET: usize = 32;
const DIRECTORY_FLAG: u8 = 2;

/// A range of bytes in the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Extent {
    pub offset: u64,
    pub length: u64,
}

impl Extent {
    pub(super) fn get_end(self) -> u64 {
        self.offset + self.length
    }

    /// The `length` bytes at `offset` in this extent, if it contains them.
    pub(super) fn get_part(self, offset: u64, length: u64) -> Option<Self> {
        let is_contained = offset.checked_add(length)? <= self.length;
        is_contained.then(|| Self { offset: self.offset + offset, length })
    }
}

struct DirectoryRecord<'a> {
    /// Without the version suffix `;1`.
    name: &'a [u8],
    extent: Extent,
    is_directory: bool,
}

impl<'a> DirectoryRecord<'a> {
    /// Parses the record at the start of `bytes`, and returns it with the bytes that follow.
    fn parse(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (record, remainder) = bytes.split_at_checked(usize::from(*bytes.first()?))?;
        let (name_length, name) = record.get(NAME_LENGTH_OFFSET..)?.split_first()?;
        let name = name.get(..usize::from(*name_length))?.split(|byte| *byte == b';').next()?;
        let extent = Extent {
            offset: read_u32(record, FIRST_SECTOR_OFFSET)? * SECTOR_BYTES as u64,
            length: read_u32(record, DATA_LENGTH_OFFSET)?,
        };
        let is_directory = record.get(FLAGS_OFFSET)? & DIRECTORY_FLAG != 0;
        // A name without an extension keeps its separator, as in `VMLINUZ.`.
        let name = name.strip_suffix(b".").unwrap_or(name);
        Some((Self { name, extent, is_directory }, remainder))
    }
}

pub(super) struct IsoFileSystem<'a> {
    file: &'a File,
    volume: Extent,
    root_directory: Extent,
    pub volume_id: String,
}

impl<'a> IsoFileSystem<'a> {
    pub(super) fn open(file: &'a File, file_length: u64) -> Result<Self> {
        let descriptor = read_primary_descriptor(file, file_length)?;
        let sector_count = read_u32(&descriptor, SECTOR_COUNT_OFFSET).unwrap_or_default();
        let volume_length = sector_count * SECTOR_BYTES as u64;
        ensure!(
            volume_length <= file_length,
            "the file is truncated: it has {file_length} bytes, and its volume has {volume_length}"
        );
        let (root, _) = DirectoryRecord::parse(&descriptor[ROOT_RECORD_OFFSET..])
            .context("the record of the root directory is corrupt")?;
        Ok(Self {
            file,
            volume: Extent { offset: 0, length: volume_length },
            root_directory: root.extent,
            volume_id: descriptor[VOLUME_ID].trim_ascii().escape_ascii().to_string(),
        })
    }

    /// The extent of the regular file at `path`, which is compared without regard to case.
    pub(super) fn find_file(&self, path: &str) -> Result<Option<Extent>> {
        let names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
        ensure!(
            names.len() <= MAX_PATH_DEPTH,
            "a path has {} components; the limit is {MAX_PATH_DEPTH}",
            names.len()
        );
        let (mut extent, mut is_directory) = (self.root_directory, true);
        for name in names {
            if !is_directory {
                return Ok(None);
            }
            let describe_action = || format!("looking up {path:?}");
            let directory =
                self.read_extent(extent, MAX_DIRECTORY_BYTES).with_context(describe_action)?;
            match find_record(&directory, name).with_context(describe_action)? {
                Some(record) => (extent, is_directory) = (record.extent, record.is_directory),
                None => return Ok(None),
            }
        }
        self.ensure_in_volume(extent).with_context(|| format!("looking up {path:?}"))?;
        Ok((!is_directory).then_some(extent))
    }

    pub(super) fn read_extent(&self, extent: Extent, max_bytes: u64) -> Result<Vec<u8>> {
        self.ensure_in_volume(extent)?;
        ensure!(
            extent.length <= max_bytes,
            "it has {} bytes; the limit is {max_bytes}",
            extent.length
        );
        let mut bytes = vec![0; usize::try_from(extent.length)?];
        self.file.read_exact_at(&mut bytes, extent.offset)?;
        Ok(bytes)
    }

    fn ensure_in_volume(&self, extent: Extent) -> Result<()> {
        ensure!(
            extent.get_end() <= self.volume.length,
            "it ends at byte {}, beyond the volume's {} bytes",
            extent.get_end(),
            self.volume.length
        );
        Ok(())
    }
}

fn read_primary_descriptor(file: &File, file_length: u64) -> Result<[u8; SECTOR_BYTES]> {
    let sector_count = file_length / SECTOR_BYTES as u64;
    let mut descriptor = [0; SECTOR_BYTES];
    for sector in
        FIRST_DESCRIPTOR_SECTOR..sector_count.min(FIRST_DESCRIPTOR_SECTOR + MAX_DESCRIPTOR_COUNT)
    {
        file.read_exact_at(&mut descriptor, sector * SECTOR_BYTES as u64)?;
        if descriptor.starts_with(PRIMARY_DESCRIPTOR_PREFIX) {
            return Ok(descriptor);
        }
    }
    bail!("the file has no ISO 9660 volume descriptor, so it is compressed or not an ISO image")
}

fn find_record<'a>(directory: &'a [u8], name: &str) -> Result<Option<DirectoryRecord<'a>>> {
    // No record crosses a sector boundary, and zeros follow a sector's last record.
    for mut sector in directory.chunks(SECTOR_BYTES) {
        while sector.first().is_some_and(|record_length| *record_length != 0) {
            let (record, remainder) =
                DirectoryRecord::parse(sector).context("a directory record is corrupt")?;
            if record.name.eq_ignore_ascii_case(name.as_bytes()) {
                return Ok(Some(record));
            }
            sector = remainder;
        }
    }
    Ok(None)
}

/// Reads the little-endian half of a field that is stored in both byte orders.
fn read_u32(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?).into())
}

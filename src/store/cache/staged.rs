//! Writes files into the cache, each with a receipt from which a later run can verify it.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, ensure};
use flate2::{Crc, CrcWriter};
use serde::{Deserialize, Serialize};

use crate::base::atomic_file::{sync_directory, write_atomically_with};
use crate::base::file_set::FileMode;

pub(crate) const BUFFER_BYTES: usize = 256 << 10;
pub(super) const PARTIAL_EXTENSION: &str = "partial";
const RECEIPT_EXTENSION: &str = "json";
/// A background sync starts after each such amount, so that the final sync is short.
const SYNC_INTERVAL_BYTES: u64 = 16 << 20;

/// Where a cached file came from, and how it was authenticated.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Provenance {
    /// False if it was fetched with `--allow-unsigned` and had no trusted signature.
    pub is_signed: bool,
    /// The release image that it was extracted from, by digest.
    pub image: Option<String>,
    /// Whether it was selected from that image for a RHEL 8 host.
    #[serde(default)]
    pub is_for_rhel8: bool,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    #[serde(rename = "origin")]
    provenance: Provenance,
    /// Detects corruption ten times as fast as SHA-256. A cryptographic hash would add nothing, as
    /// whoever can write the file can write its receipt.
    crc32: u32,
}

/// Checks a cached file against its receipt. `None` if it has none, so `fetch` did not write it.
pub(crate) fn verify_cached_file(path: &Path) -> Result<Option<Provenance>> {
    let Ok(receipt) = fs::read(get_hidden_sibling_path(path, RECEIPT_EXTENSION)) else {
        return Ok(None);
    };
    let name = path.display();
    let fix = "run `oc-upi fetch` to replace it";
    let receipt: Receipt = serde_json::from_slice(&receipt)
        .ok()
        .with_context(|| format!("the receipt of the cached file {name} is corrupt; {fix}"))?;
    let crc32 = compute_crc32(path).with_context(|| format!("reading {name}"))?;
    ensure!(
        crc32 == receipt.crc32,
        "the cached file {name} is corrupt: its CRC-32 is {crc32:08x}, expected {:08x}; {fix}",
        receipt.crc32
    );
    Ok(Some(receipt.provenance))
}

/// The provenance of a cached file, unless it is missing, corrupt or has no receipt.
pub(crate) fn read_verified_provenance(path: &Path) -> Option<Provenance> {
    verify_cached_file(path).ok().flatten()
}

fn compute_crc32(path: &Path) -> io::Result<u32> {
    let mut writer = CrcWriter::new(io::sink());
    io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, File::open(path)?), &mut writer)?;
    Ok(writer.crc().sum())
}

/// Atomically writes a small file in the cache.
pub(crate) fn write_cache_file(path: &Path, bytes: &[u8]) -> Result<()> {
    write_cache_file_with(path, |file| file.write_all(bytes))
}

/// As [`write_cache_file`], for content that is not in memory.
pub(crate) fn write_cache_file_with(
    path: &Path,
    write_content: impl Fn(&mut File) -> io::Result<()>,
) -> Result<()> {
    let write_once = || {
        fs::create_dir_all(get_parent_directory(path))?;
        let permissions = Permissions::from_mode(FileMode::Public.permission_bits());
        write_atomically_with(path, permissions, &write_content)
    };
    let result = match write_once() {
        // A fetch that has just locked the cache removed the temporary file as abandoned.
        Err(error) if error.kind() == io::ErrorKind::NotFound => write_once(),
        result => result,
    };
    result.with_context(|| format!("writing {}", path.display()))
}

/// As [`write_cache_file`], but succeeds in a read-only cache if the file is up to date.
pub(crate) fn update_cache_file(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|existing| existing == bytes) {
        return Ok(());
    }
    write_cache_file(path, bytes)
}

/// A large file under a hidden name next to its destination. Unlike an atomic write's, the name
/// is fixed, so that the next run can resume it; the cache's lock excludes concurrent writers.
pub(crate) struct StagedFile {
    file: File,
    destination: PathBuf,
    crc: Crc,
    length: u64,
    background_sync: Option<BackgroundSync>,
    needs_sync: bool,
    /// Whether it is kept for the next run if this one fails.
    is_resumable: bool,
}

struct BackgroundSync {
    trigger: mpsc::SyncSender<()>,
    thread: thread::JoinHandle<io::Result<()>>,
}

impl StagedFile {
    /// An empty file that is removed unless it is committed to `destination`.
    pub(crate) fn create(destination: &Path) -> Result<Self> {
        let mut staged = Self::open_resumable(destination)?;
        staged.is_resumable = false;
        staged.clear()?;
        Ok(staged)
    }

    /// Keeps what a previous run wrote, for [`Self::read_existing_chunk`].
    pub(crate) fn open_resumable(destination: &Path) -> Result<Self> {
        let path = get_hidden_sibling_path(destination, PARTIAL_EXTENSION);
        let file = fs::create_dir_all(get_parent_directory(&path))
            .and_then(|()| {
                File::options().read(true).write(true).create(true).truncate(false).open(&path)
            })
            .with_context(|| format!("creating {}", path.display()))?;
        Ok(Self {
            file,
            destination: destination.to_owned(),
            crc: Crc::new(),
            length: 0,
            background_sync: None,
            needs_sync: true,
            is_resumable: true,
        })
    }

    /// For a file that will be discarded, and so never has to reach the disk.
    pub(crate) fn without_sync(mut self) -> Self {
        self.needs_sync = false;
        self
    }

    /// The next chunk of what a previous run wrote. Writing may start once there is none.
    pub(crate) fn read_existing_chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut chunk = vec![0; BUFFER_BYTES];
        let length = self.file.read(&mut chunk)?;
        chunk.truncate(length);
        self.crc.update(&chunk);
        self.length += length as u64;
        Ok((length > 0).then_some(chunk))
    }

    pub(crate) fn clear(&mut self) -> io::Result<()> {
        self.crc.reset();
        self.length = 0;
        self.file.set_len(0)?;
        self.file.rewind()
    }

    pub(crate) fn discard_file(mut self) {
        self.is_resumable = false;
    }

    /// Renames the file to its destination. Call this only once its content is verified.
    pub(crate) fn commit_file(mut self, mode: FileMode, provenance: &Provenance) -> Result<()> {
        let receipt = Receipt { provenance: provenance.clone(), crc32: self.crc.sum() };
        self.sync_and_rename(mode, &receipt)
            .with_context(|| format!("writing {}", self.destination.display()))
    }

    fn sync_and_rename(&mut self, mode: FileMode, receipt: &Receipt) -> Result<()> {
        if let Some(BackgroundSync { trigger, thread }) = self.background_sync.take() {
            drop(trigger);
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        self.file.set_permissions(Permissions::from_mode(mode.permission_bits()))?;
        self.file.sync_data()?;
        let destination = &self.destination;
        let receipt_path = get_hidden_sibling_path(destination, RECEIPT_EXTENSION);
        write_cache_file(&receipt_path, &serde_json::to_vec(receipt)?)?;
        fs::rename(get_hidden_sibling_path(destination, PARTIAL_EXTENSION), destination)?;
        Ok(sync_directory(get_parent_directory(destination))?)
    }

    fn trigger_background_sync(&mut self) -> io::Result<()> {
        let file = self.file.try_clone()?;
        let sync = self.background_sync.get_or_insert_with(|| {
            let (trigger, receiver) = mpsc::sync_channel(1);
            let thread = thread::spawn(move || receiver.iter().try_for_each(|()| file.sync_data()));
            BackgroundSync { trigger, thread }
        });
        // This fails if a sync is already pending, or if one failed, which `commit_file` reports.
        let _ = sync.trigger.try_send(());
        Ok(())
    }

    fn add_write_context(&self, error: &io::Error) -> io::Error {
        let fix = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "; free some space, or set $OC_UPI_CACHE to a directory on a larger disk"
            }
            _ => "",
        };
        let path = self.destination.display();
        io::Error::new(error.kind(), format!("writing {path}: {error}{fix}"))
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        if !self.is_resumable || self.length == 0 {
            // After a commit, the file no longer exists under this name.
            let _ = fs::remove_file(get_hidden_sibling_path(&self.destination, PARTIAL_EXTENSION));
        }
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let byte_count = self.file.write(bytes).map_err(|error| self.add_write_context(&error))?;
        self.crc.update(&bytes[..byte_count]);
        let previous_interval = self.length / SYNC_INTERVAL_BYTES;
        self.length += byte_count as u64;
        if self.needs_sync && self.length / SYNC_INTERVAL_BYTES > previous_interval {
            self.trigger_background_sync()?;
        }
        Ok(byte_count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `.NAME.EXTENSION` in the same directory.
fn get_hidden_sibling_path(path: &Path, extension: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{extension}", path.file_name().unwrap_or_default().display()))
}

fn get_parent_directory(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

//! Writes files without links, chmod or special names, so that FAT and exFAT disks work.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};
use futures_util::StreamExt;
use tokio::runtime::Handle;

use super::progress::TransferProgress;
use crate::base::atomic_file::persist_durably;
use crate::net::http::ByteStream;
use crate::net::registry::{BlobVerifier, CorruptBlob, Descriptor};
use crate::store::bundle::{hash_file, verify_file};

/// How much of a blob is written between writebacks, so that a bundle doesn't fill the page cache.
const WRITEBACK_BYTES: usize = 4 << 20;

/// Atomically replaces the file at `path`, unless it already has this content.
pub(crate) fn write_if_changed(path: &Path, content: &[u8]) -> Result<()> {
    if has_content(path, content) {
        return Ok(());
    }
    let directory = path.parent().unwrap_or(path);
    tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)
        .and_then(|mut file| file.write_all(content).and_then(|()| persist_durably(file, path)))
        .map_err(|error| explain_write_error(&error, path))
}

/// Writes a blob that is in memory. The caller syncs the directory once, after all blobs.
pub(crate) fn write_small_blob(path: &Path, content: &[u8]) -> Result<()> {
    if has_content(path, content) {
        return Ok(());
    }
    let mut partial = PartialBlob::open(path)?;
    partial.truncate_file()?;
    partial.append_bytes(content)?;
    partial.commit_blob()
}

/// Writes `blob` to `path`, unless it is there and intact. Call this in `spawn_blocking`.
///
/// `open_source` streams the blob from an offset, unverified. The bytes of an interrupted run are
/// reused.
pub(crate) fn download_blob(
    path: &Path,
    blob: &Descriptor,
    open_source: impl Fn(u64) -> ByteStream,
    progress: &TransferProgress,
) -> Result<()> {
    if verify_file(path, blob).is_ok() {
        progress.skip_bytes(blob.size);
        return Ok(());
    }
    let mut partial = PartialBlob::open(path)?;
    let open_source = |offset| progress.track_stream(open_source(offset));
    if !partial.resume_download(blob, open_source, progress)? {
        partial.truncate_file()?;
        partial.append_stream(BlobVerifier::new(blob).verify_stream(open_source(0)))?;
    }
    partial.commit_blob()?;
    progress.count_blob(blob.size);
    Ok(())
}

/// The disk space that the blob at `path` still needs.
pub(crate) fn count_missing_bytes(path: &Path, size: u64) -> u64 {
    let paths = [path.to_owned(), get_partial_path(path)];
    let used_bytes = paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len());
    size.saturating_sub(used_bytes.sum())
}

/// A blob's temporary file. Its name is fixed, so that a later run can resume it.
struct PartialBlob<'a> {
    final_path: &'a Path,
    file: File,
}

impl<'a> PartialBlob<'a> {
    fn open(final_path: &'a Path) -> Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.open(get_partial_path(final_path));
        Ok(Self {
            final_path,
            file: file.map_err(|error| explain_write_error(&error, final_path))?,
        })
    }

    /// Appends the rest of `blob`. `false` if the existing bytes are unusable.
    fn resume_download(
        &mut self,
        blob: &Descriptor,
        open_source: impl Fn(u64) -> ByteStream,
        progress: &TransferProgress,
    ) -> Result<bool> {
        let existing_bytes = self.file.metadata()?.len();
        if !(1..blob.size).contains(&existing_bytes) {
            return Ok(false);
        }
        let mut verifier = BlobVerifier::new(blob);
        hash_file(&self.file, &mut verifier)?;
        progress.skip_bytes(existing_bytes);
        match self.append_stream(verifier.verify_stream(open_source(existing_bytes))) {
            Err(error) if error.is::<CorruptBlob>() => Ok(false),
            result => result.map(|()| true),
        }
    }

    fn truncate_file(&mut self) -> Result<()> {
        let result = self.file.set_len(0).and_then(|()| self.file.rewind());
        result.map_err(|error| explain_write_error(&error, self.final_path))
    }

    fn append_stream(&mut self, mut chunks: ByteStream) -> Result<()> {
        let mut cached_bytes = 0;
        while let Some(chunk) = Handle::current().block_on(chunks.next()) {
            let chunk = chunk?;
            self.append_bytes(&chunk)?;
            cached_bytes += chunk.len();
            if cached_bytes >= WRITEBACK_BYTES {
                start_writeback(&self.file);
                cached_bytes = 0;
            }
        }
        Ok(())
    }

    fn append_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|error| explain_write_error(&error, self.final_path))
    }

    fn commit_blob(self) -> Result<()> {
        let path = self.final_path;
        let result = self.file.sync_data().and_then(|()| fs::rename(get_partial_path(path), path));
        start_writeback(&self.file);
        result.map_err(|error| explain_write_error(&error, path))
    }
}

/// Starts writing the file's dirty pages, so that a later sync has less to wait for, and frees its
/// clean pages. It is only a hint.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn start_writeback(file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}

fn has_content(path: &Path, content: &[u8]) -> bool {
    fs::read(path).is_ok_and(|existing| existing == content)
}

fn get_partial_path(path: &Path) -> PathBuf {
    path.with_added_extension("partial")
}

fn explain_write_error(error: &io::Error, path: &Path) -> Error {
    let fix = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "; free some space or use a larger disk"
        }
        ErrorKind::FileTooLarge => "; FAT32 limits files to 4 GiB, so format the disk as exFAT",
        _ => "",
    };
    anyhow!("writing {}: {error}{fix}", path.display())
}

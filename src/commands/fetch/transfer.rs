//! Downloads, hashes and extracts a file in one pass, resuming where a previous run stopped.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tokio::task::{block_in_place, spawn_blocking};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::progress::start_progress_bar;
use crate::base::file_set::FileMode;
use crate::net::http::HttpClient;
use crate::store::cache::staged::{BUFFER_BYTES, Provenance, StagedFile};

/// Five times the largest installer. An archive is extracted before its checksum is known.
const MAX_BINARY_BYTES: u64 = 4 << 30;
/// Ten times the largest boot image.
const MAX_DOWNLOAD_BYTES: u64 = 16 << 30;
/// How many chunks the download may be ahead of the extraction.
const CHANNEL_CAPACITY: usize = 16;

/// A download with a known SHA-256.
pub(crate) struct VerifiedDownload<'a> {
    client: &'a HttpClient,
    url: &'a str,
    expected_sha256: &'a str,
    progress_bar: ProgressBar,
}

#[derive(PartialEq, Eq)]
enum AttemptOutcome {
    Verified,
    /// The resumed file had the wrong checksum, and was truncated.
    Restart,
}

impl<'a> VerifiedDownload<'a> {
    pub(crate) fn new(client: &'a HttpClient, url: &'a str, expected_sha256: &'a str) -> Self {
        let progress_bar = start_progress_bar(url.rsplit('/').next().unwrap_or(url));
        Self { client, url, expected_sha256, progress_bar }
    }

    /// Stores the file unchanged.
    pub(crate) async fn save_file(
        &self,
        destination: &Path,
        provenance: &Provenance,
    ) -> Result<()> {
        let mut file = StagedFile::open_resumable(destination)?;
        while self.attempt_download(&mut file, async |_| {}).await? == AttemptOutcome::Restart {}
        block_in_place(|| file.commit_file(FileMode::Public, provenance))
    }

    /// Stores the entry of a `.tar.gz` that has the file name of `destination`.
    pub(crate) async fn unpack_binary(
        &self,
        destination: &Path,
        provenance: &Provenance,
    ) -> Result<()> {
        let archive_path = destination.with_extension("tar.gz");
        let mut archive = StagedFile::open_resumable(&archive_path)?.without_sync();
        loop {
            let (sender, mut receiver) = mpsc::channel::<Bytes>(CHANNEL_CAPACITY);
            let chunks = futures_util::stream::poll_fn(move |context| {
                receiver.poll_recv(context).map(|chunk| chunk.map(io::Result::Ok))
            });
            let reader = SyncIoBridge::new(StreamReader::new(chunks));
            let entry_name = destination.file_name().unwrap_or_default().to_owned();
            let mut binary = StagedFile::create(destination)?;
            let extraction = spawn_blocking(move || {
                extract_binary(reader, entry_name.as_ref(), &mut binary).map(|()| binary)
            });
            // The download outlasts a failed extraction, as a wrong checksum is the better error.
            let forward_chunk = async move |chunk| drop(sender.send(chunk).await);
            let outcome = self.attempt_download(&mut archive, forward_chunk).await;
            let extracted = extraction.await?;
            if outcome? == AttemptOutcome::Verified {
                let binary = extracted?;
                archive.discard_file();
                return block_in_place(|| binary.commit_file(FileMode::Executable, provenance));
            }
        }
    }

    async fn attempt_download(
        &self,
        file: &mut StagedFile,
        mut forward_chunk: impl AsyncFnMut(Bytes),
    ) -> Result<AttemptOutcome> {
        let mut hasher = Sha256::new();
        let mut existing_bytes = 0;
        while let Some(chunk) = file.read_existing_chunk()? {
            hasher.update(&chunk);
            existing_bytes += chunk.len() as u64;
            forward_chunk(chunk.into()).await;
        }
        let mut download = self.client.prepare_download(self.url).with_offset(existing_bytes);
        while let Some(chunk) = download.next_chunk().await? {
            ensure!(
                download.position() <= MAX_DOWNLOAD_BYTES,
                "the download exceeds the limit of {} GiB",
                MAX_DOWNLOAD_BYTES >> 30
            );
            hasher.update(&chunk);
            file.write_all(&chunk)?;
            forward_chunk(chunk).await;
            self.progress_bar.set_length(download.length().unwrap_or_default());
            self.progress_bar.set_position(download.position());
        }
        let actual_sha256 = hex::encode(hasher.finalize());
        if actual_sha256.eq_ignore_ascii_case(self.expected_sha256) {
            return Ok(AttemptOutcome::Verified);
        }
        file.clear()?;
        ensure!(
            existing_bytes > 0,
            "checksum mismatch: the download has SHA-256 {actual_sha256}, expected {}; the file \
             on the server is corrupt or was replaced",
            self.expected_sha256
        );
        Ok(AttemptOutcome::Restart)
    }
}

/// Copies one regular file out of a `.tar.gz`. No other entry is written, but path traversal in
/// any entry is still an error, as no genuine release has it.
fn extract_binary(archive: impl BufRead, entry_name: &Path, binary: &mut StagedFile) -> Result<()> {
    let decompressed = BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(archive));
    let mut archive = tar::Archive::new(decompressed.take(MAX_BINARY_BYTES));
    let mut is_found = false;
    for entry in archive.entries()? {
        let mut entry = entry.context("the file is not a complete .tar.gz archive")?;
        let path = entry.path()?.into_owned();
        let link_escapes = entry.link_name()?.is_some_and(|target| escapes_directory(&target));
        if escapes_directory(&path) || link_escapes {
            bail!("the archive entry {path:?} points outside the extraction directory");
        }
        if path.strip_prefix(".").unwrap_or(&path) != entry_name {
            continue;
        }
        ensure!(
            entry.header().entry_type().is_file() && !is_found,
            "the archive entry {path:?} is duplicated or is not a regular file"
        );
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, &mut *binary);
        let byte_count = io::copy(&mut entry, &mut writer)?;
        writer.flush()?;
        ensure!(
            byte_count == entry.size(),
            "the archive entry {path:?} is truncated or exceeds the limit of {} GiB",
            MAX_BINARY_BYTES >> 30
        );
        is_found = true;
    }
    ensure!(is_found, "the archive does not contain {entry_name:?}");
    Ok(())
}

fn escapes_directory(path: &Path) -> bool {
    path.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir))
}

//! Reads the file of a blob.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::spawn_blocking;

use crate::base::chunks::{CHUNK_BYTES, for_each_chunk};
use crate::net::http::ByteStream;
use crate::net::registry::{BlobVerifier, CorruptBlob, Descriptor};

/// Streams a file from `offset`, for a consumer that verifies it.
pub(crate) fn stream_file(path: PathBuf, offset: u64) -> ByteStream {
    let chunks = stream::try_unfold((path, None), move |(path, file)| async move {
        // Allocated here, because the allocator keeps megabytes for each thread that does so.
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let read_chunk = move || {
            let file = file.map_or_else(|| open_file(&path, offset), Ok)?;
            (&file)
                .take(CHUNK_BYTES as u64)
                .read_to_end(&mut chunk)
                .with_context(|| format!("reading {}", path.display()))?;
            Ok((!chunk.is_empty()).then(|| (chunk.into(), (path, Some(file)))))
        };
        spawn_blocking(read_chunk).await?
    });
    chunks.boxed()
}

/// Streams a file. If it doesn't match `blob`, an error replaces the last chunk.
pub(crate) fn stream_verified_file(path: PathBuf, blob: &Descriptor) -> ByteStream {
    let chunks = BlobVerifier::new(blob).verify_stream(stream_file(path.clone(), 0));
    chunks.map_err(move |error| name_corrupt_file(error, &path)).boxed()
}

/// Fails unless the file has the size and digest of `blob`.
pub(crate) fn verify_file(path: &Path, blob: &Descriptor) -> Result<()> {
    let file = open_file(path, 0)?;
    let size = file.metadata()?.len();
    ensure!(
        size == blob.size,
        "{} is corrupt: its size is {size} bytes instead of {}",
        path.display(),
        blob.size
    );
    hash_file(&file, &mut BlobVerifier::new(blob))
        .with_context(|| format!("reading {}", path.display()))
}

/// Passes the remainder of `file` to `verifier`.
pub(crate) fn hash_file(file: &File, verifier: &mut BlobVerifier) -> Result<()> {
    for_each_chunk(file, |chunk| verifier.hash_bytes(chunk))?;
    // An empty blob has no chunk that would complete it.
    verifier.hash_bytes(&[])
}

fn name_corrupt_file(error: anyhow::Error, path: &Path) -> anyhow::Error {
    if error.is::<CorruptBlob>() {
        error.context(format!("reading {}", path.display()))
    } else {
        error
    }
}

fn open_file(path: &Path, offset: u64) -> Result<File> {
    let open_at_offset = || -> io::Result<File> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(file)
    };
    match open_at_offset() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("{} is missing", path.display()),
        result => result.with_context(|| format!("reading {}", path.display())),
    }
}

//! Verifies a blob's size and digest while it is transferred.

use std::fmt;

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use sha2::{Digest as _, Sha256};

use super::manifest::Descriptor;
use crate::base::image_ref::Digest;
use crate::net::http::ByteStream;

/// A clone is a checkpoint from which a resumed transfer continues.
#[derive(Clone)]
pub(crate) struct BlobVerifier {
    digest: Digest,
    size: u64,
    position: u64,
    hasher: Sha256,
}

/// The content doesn't have the blob's size or digest.
#[derive(Debug)]
pub(crate) struct CorruptBlob(Digest);

impl BlobVerifier {
    pub(crate) fn new(blob: &Descriptor) -> Self {
        Self { digest: blob.digest, size: blob.size, position: 0, hasher: Sha256::new() }
    }

    /// The number of bytes that have been hashed.
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// Fails if `bytes` complete a corrupt blob.
    pub(crate) fn hash_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.position += bytes.len() as u64;
        if self.position < self.size { Ok(()) } else { self.ensure_complete() }
    }

    /// Fails unless exactly the blob's content has been hashed.
    pub(super) fn ensure_complete(&self) -> Result<()> {
        let is_intact =
            self.position == self.size && self.hasher.clone().finalize()[..] == self.digest.0;
        ensure!(is_intact, CorruptBlob(self.digest));
        Ok(())
    }

    /// Passes on `chunks`, the remainder of the blob. An error replaces the last chunk of a corrupt
    /// one, so that a consumer never receives all of it.
    pub(crate) fn verify_stream(self, chunks: ByteStream) -> ByteStream {
        let chunks = stream::try_unfold((self, chunks), |(mut verifier, mut chunks)| async move {
            let chunk =
                if verifier.position < verifier.size { chunks.try_next().await? } else { None };
            let Some(chunk) = chunk else {
                return verifier.ensure_complete().map(|()| None::<(Bytes, _)>);
            };
            verifier.hash_bytes(&chunk)?;
            Ok(Some((chunk, (verifier, chunks))))
        });
        chunks.boxed()
    }
}

impl fmt::Display for CorruptBlob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "blob {} is corrupt: its content has another size or digest", self.0)
    }
}

impl std::error::Error for CorruptBlob {}

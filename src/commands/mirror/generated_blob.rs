//! A blob that is in no registry, such as the layer of a filtered catalog.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::{StreamExt, stream};
use tempfile::SpooledTempFile;
use tokio::task::spawn_blocking;

use crate::base::chunks::{CHUNK_BYTES, for_each_chunk};
use crate::net::http::ByteStream;
use crate::net::registry::{Descriptor, Digest};

const MAX_IN_MEMORY_BYTES: usize = 4 << 20;

/// Clones share the content, which is in memory or in a file.
#[derive(Clone)]
pub(crate) struct GeneratedBlob {
    pub digest: Digest,
    size: u64,
    content: Arc<Mutex<dyn SeekableReader>>,
}

trait SeekableReader: Read + Seek + Send {}
impl<T: Read + Seek + Send> SeekableReader for T {}

/// A buffer that moves to an unnamed file in `directory` once it is large.
pub(super) fn create_spooled_file(directory: &Path) -> SpooledTempFile {
    tempfile::spooled_tempfile_in(MAX_IN_MEMORY_BYTES, directory)
}

impl GeneratedBlob {
    /// Hashes all of `content`.
    pub(super) fn new(mut content: impl Read + Seek + Send + 'static) -> io::Result<Self> {
        content.rewind()?;
        Ok(Self {
            digest: Digest::from_reader(&mut content)?,
            size: content.stream_position()?,
            content: Arc::new(Mutex::new(content)),
        })
    }

    pub(super) fn to_descriptor(&self, media_type: &str) -> Descriptor {
        Descriptor::new(media_type, self.digest, self.size)
    }

    pub(super) fn copy_to(&self, writer: &mut impl Write) -> io::Result<()> {
        let mut content = self.content.lock().unwrap_or_else(PoisonError::into_inner);
        content.rewind()?;
        for_each_chunk(&mut *content, |chunk| writer.write_all(chunk))
    }

    pub(super) fn stream_from_offset(&self, offset: u64) -> ByteStream {
        let blob = self.clone();
        let chunks = stream::iter((offset..self.size).step_by(CHUNK_BYTES)).then(move |start| {
            let blob = blob.clone();
            async move { Ok(spawn_blocking(move || blob.read_chunk(start)).await??.into()) }
        });
        chunks.boxed()
    }

    fn read_chunk(&self, start: u64) -> io::Result<Vec<u8>> {
        let mut chunk = vec![0; (self.size - start).min(CHUNK_BYTES as u64) as usize];
        let mut content = self.content.lock().unwrap_or_else(PoisonError::into_inner);
        content.seek(SeekFrom::Start(start))?;
        content.read_exact(&mut chunk)?;
        Ok(chunk)
    }
}

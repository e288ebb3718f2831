//! An open file as tower-http's backend, with an optional overlay that edits what is read.

use std::fs::File;
use std::future::{Ready, ready};
use std::io::{self, ErrorKind, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::SystemTime;

use tokio::io::{AsyncRead, AsyncSeek, ReadBuf};
use tower_http::services::fs;

/// Small enough to stay in the processor's cache between the read and the socket's write.
pub(super) const CHUNK_BYTES: usize = 64 << 10;

/// Edits a chunk that was read at an offset.
type Overlay = Arc<dyn Fn(u64, &mut [u8]) + Send + Sync>;

/// Each clone has its own position, so responses can share one file descriptor.
#[derive(Clone)]
pub(crate) struct FileBody {
    file: Arc<File>,
    length: u64,
    position: u64,
    overlay: Option<Overlay>,
}

impl FileBody {
    pub(crate) fn new(file: Arc<File>, length: u64) -> Self {
        Self { file, length, position: 0, overlay: None }
    }

    /// Passes each chunk and its offset to `overlay` before the chunk is sent.
    pub(crate) fn with_overlay(
        self,
        overlay: impl Fn(u64, &mut [u8]) + Send + Sync + 'static,
    ) -> Self {
        Self { overlay: Some(Arc::new(overlay)), ..self }
    }
}

impl AsyncRead for FileBody {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (file, position) = (&self.file, self.position);
        let max_bytes = self.length.saturating_sub(position).min(buffer.remaining() as u64);
        let chunk = buffer.initialize_unfilled_to(max_bytes as usize);
        let mut byte_count = read_from_page_cache(file, chunk, position);
        if byte_count == 0 && !chunk.is_empty() {
            tokio::task::block_in_place(|| file.read_exact_at(chunk, position))?;
            byte_count = chunk.len();
        }
        if let Some(overlay) = &self.overlay {
            overlay(position, &mut chunk[..byte_count]);
        }
        buffer.advance(byte_count);
        self.position += byte_count as u64;
        Poll::Ready(Ok(()))
    }
}

impl AsyncSeek for FileBody {
    fn start_seek(mut self: Pin<&mut Self>, target: SeekFrom) -> io::Result<()> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.length.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Poll::Ready(Ok(self.position))
    }
}

/// Every path is this file.
impl fs::Backend for FileBody {
    type File = Self;
    type Metadata = Self;
    type OpenFuture = Ready<io::Result<Self>>;
    type MetadataFuture = Ready<io::Result<Self>>;

    fn open(&self, _: PathBuf) -> Self::OpenFuture {
        ready(Ok(self.clone()))
    }

    fn metadata(&self, _: PathBuf) -> Self::MetadataFuture {
        ready(Ok(self.clone()))
    }
}

impl fs::File for FileBody {
    type Metadata = Self;
    type MetadataFuture<'a> = Ready<io::Result<Self>>;

    fn metadata(&self) -> Self::MetadataFuture<'_> {
        ready(Ok(self.clone()))
    }
}

impl fs::Metadata for FileBody {
    fn is_dir(&self) -> bool {
        false
    }

    /// An overlay can change while the file does not, so no validator is derived from its time.
    fn modified(&self) -> io::Result<SystemTime> {
        Err(ErrorKind::Unsupported.into())
    }

    fn len(&self) -> u64 {
        self.length
    }
}

/// Reads as many bytes as are available without waiting for the disk. Handing every chunk to a
/// blocking thread would cost more than the read.
#[cfg(target_os = "linux")]
fn read_from_page_cache(file: &File, buffer: &mut [u8], offset: u64) -> usize {
    let flags = rustix::io::ReadWriteFlags::NOWAIT;
    rustix::io::preadv2(file, &mut [io::IoSliceMut::new(buffer)], offset, flags).unwrap_or(0)
}

#[cfg(not(target_os = "linux"))]
fn read_from_page_cache(_file: &File, _buffer: &mut [u8], _offset: u64) -> usize {
    0
}

//! A download that resumes after errors, and uses parallel ranges if one connection is slow.
//!
//! The bytes are always returned in order, so that they can be hashed, uploaded or appended to a
//! resumable file. Ranges ahead of the reader wait in memory, within one budget for the process.

mod range;

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use reqwest::header::HeaderMap;
use reqwest::{Method, Response};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::io::{StreamReader, SyncIoBridge};

use self::range::{RangeReader, RemoteFile};
use super::client::HttpClient;
use super::limit::RequestPermit;

pub(crate) type ByteStream = BoxStream<'static, Result<Bytes>>;

const PREFETCH_BUDGET_BYTES: u64 = 48 << 20;
const MIN_RANGE_BYTES: u64 = 1 << 20;
const MAX_RANGE_BYTES: u64 = 8 << 20;
/// A download is split once it has waited for its server this long, at less than this rate.
const MIN_WAIT_TO_SPLIT: Duration = Duration::from_millis(200);
const MAX_BYTES_PER_SECOND_TO_SPLIT: f64 = 50e6;
/// Above this rate of all connections together, the processor or the link is the limit.
const MAX_TOTAL_BYTES_PER_SECOND_TO_SPLIT: f64 = 250e6;
/// Splitting closes the first connection, which a download that is about to end would not repay.
const MIN_REMAINING_SECONDS_TO_SPLIT: f64 = 0.5;
/// How often a waiting download looks for spare connections.
const PREFETCH_INTERVAL: Duration = Duration::from_millis(50);

/// One permit for each byte.
static PREFETCH_BUDGET: Semaphore = Semaphore::const_new(PREFETCH_BUDGET_BYTES as usize);

pub(crate) struct Download {
    file: Arc<RemoteFile>,
    /// The download's own permit. Further connections use only spare ones, so that none waits.
    permit: Option<Arc<Mutex<RequestPermit>>>,
    /// The offset of the next byte to return.
    position: u64,
    /// Consecutive ranges, the first of which contains `position`.
    segments: VecDeque<Segment>,
    /// Whether ranges have been requested in parallel.
    is_split: bool,
    received_bytes: u64,
    /// The time spent waiting for bytes since the first response, which excludes a slow consumer's.
    wait_time: Duration,
}

struct Segment {
    /// Exclusive. `None` is the end of the file.
    end: Option<u64>,
    /// May continue past `end`, if the segment was shortened after its request.
    chunks: ByteStream,
}

/// Returns its share of the budget when the last slice of it is dropped.
struct PrefetchBuffer {
    bytes: Vec<u8>,
    _reservation: SemaphorePermit<'static>,
}

impl AsRef<[u8]> for PrefetchBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl HttpClient {
    /// Nothing is sent before the first [`Download::next_chunk`].
    pub(crate) fn prepare_download(&self, url: &str) -> Download {
        let client = self.clone();
        let url = url.to_owned();
        self.prepare_download_with(move |headers| {
            let request = client.build_request(Method::GET, &url).headers(headers);
            let client = client.clone();
            async move { client.send_request(request).await }
        })
    }

    /// As [`Self::prepare_download`], where `send_request` sends a request with the given headers.
    pub(crate) fn prepare_download_with<F: Future<Output = Result<Response>> + Send + 'static>(
        &self,
        send_request: impl Fn(HeaderMap) -> F + Send + Sync + 'static,
    ) -> Download {
        let send_request = Box::new(move |headers| send_request(headers).boxed());
        Download {
            file: Arc::new(RemoteFile::new(self.clone(), send_request)),
            permit: None,
            position: 0,
            segments: VecDeque::new(),
            is_split: false,
            received_bytes: 0,
            wait_time: Duration::ZERO,
        }
    }
}

impl Download {
    /// Skips the first `offset` bytes of the file.
    pub(crate) fn with_offset(self, offset: u64) -> Self {
        Self { position: offset, ..self }
    }

    /// The number of bytes that have been skipped or returned.
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// The size of the file, once the server has reported it.
    pub(crate) fn length(&self) -> Option<u64> {
        self.file.get_length()
    }

    pub(crate) fn into_stream(self) -> ByteStream {
        let chunks = stream::try_unfold(self, |mut download| async move {
            Ok(download.next_chunk().await?.map(|chunk| (chunk, download)))
        });
        chunks.boxed()
    }

    pub(crate) async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = self.wait_for_chunk().await?;
        if chunk.is_none() || self.length() == Some(self.position) {
            self.segments.clear();
            self.permit = None;
        }
        Ok(chunk)
    }

    async fn wait_for_chunk(&mut self) -> Result<Option<Bytes>> {
        while self.length() != Some(self.position) {
            self.schedule_segments().await;
            let has_response = self.length().is_some();
            let started_at = Instant::now();
            let segment = &mut self.segments[0];
            let result = timeout(PREFETCH_INTERVAL, segment.chunks.try_next()).await;
            if has_response {
                self.wait_time += started_at.elapsed();
            }
            let Ok(result) = result else { continue };
            let Some(mut chunk) = result? else { break };
            if let Some(end) = segment.end {
                chunk.truncate((end - self.position) as usize);
            }
            self.position += chunk.len() as u64;
            self.received_bytes += chunk.len() as u64;
            if segment.end == Some(self.position) {
                self.segments.pop_front();
            }
            return Ok(Some(chunk));
        }
        Ok(None)
    }

    /// Leaves at least one segment.
    async fn schedule_segments(&mut self) {
        let permit = match &self.permit {
            Some(permit) => permit.clone(),
            None => {
                let permit = self.file.client.acquire_permit().await;
                self.permit.insert(Arc::new(Mutex::new(permit))).clone()
            }
        };
        if self.file.ignores_ranges() {
            if std::mem::take(&mut self.is_split) {
                self.segments.clear();
            }
        } else if self.is_split || self.is_slow() {
            while self.prefetch_next_range(&permit).is_some() {}
        }
        if self.segments.is_empty() {
            let end = self.find_range_end(self.position).filter(|_| self.is_split);
            let reader = RangeReader::new(self.file.clone(), self.position, end);
            let chunks = reader.into_stream(permit.lock_owned().await);
            self.segments.push_back(Segment { end, chunks });
        }
    }

    fn is_slow(&self) -> bool {
        let remaining_bytes = self.length().unwrap_or_default().saturating_sub(self.position);
        let bytes_per_second = self.received_bytes as f64 / self.wait_time.as_secs_f64();
        let connection_count = self.file.client.limit.count_permits_in_use();
        self.wait_time >= MIN_WAIT_TO_SPLIT
            && bytes_per_second * (connection_count as f64) < MAX_TOTAL_BYTES_PER_SECOND_TO_SPLIT
            && bytes_per_second < MAX_BYTES_PER_SECOND_TO_SPLIT
            && remaining_bytes as f64 > bytes_per_second * MIN_REMAINING_SECONDS_TO_SPLIT
    }

    /// The end of a range that lets the budget and the remaining bytes occupy every connection.
    fn find_range_end(&self, start: u64) -> Option<u64> {
        let length = self.length().filter(|&length| start < length)?;
        let available_bytes = (length - self.position).min(PREFETCH_BUDGET_BYTES);
        let range_bytes = available_bytes / self.file.client.limit.get_limit() as u64;
        // With few distinct sizes, the allocator reuses the buffers.
        let range_bytes = 1 << range_bytes.clamp(MIN_RANGE_BYTES, MAX_RANGE_BYTES).ilog2();
        Some(length.min(start.saturating_add(range_bytes)))
    }

    /// Starts reading the range after the last segment, if there is one, and memory and a permit.
    fn prefetch_next_range(&mut self, own_permit: &Arc<Mutex<RequestPermit>>) -> Option<()> {
        let start = match self.segments.back() {
            Some(Segment { end: Some(end), .. }) => *end,
            Some(Segment { end: None, .. }) => self.find_range_end(self.position)?,
            None => self.position,
        };
        let end = self.find_range_end(start)?;
        let reservation = PREFETCH_BUDGET.try_acquire_many((end - start) as u32).ok()?;
        let permit = own_permit.clone().try_lock_owned().ok().or_else(|| {
            let spare_permit = self.file.client.limit.acquire_spare_permit()?;
            Arc::new(Mutex::new(spare_permit)).try_lock_owned().ok()
        })?;

        let reader = RangeReader::new(self.file.clone(), start, Some(end));
        // Dropping a `JoinSet` aborts its task.
        let mut task = JoinSet::new();
        task.spawn(async move {
            let bytes = reader.read_to_buffer().await?;
            drop(permit);
            Some(Bytes::from_owner(PrefetchBuffer { bytes, _reservation: reservation }))
        });
        let retrying_reader = RangeReader::new(self.file.clone(), start, Some(end));
        let own_permit = own_permit.clone();
        let chunks = async move {
            match task.join_next().await {
                Some(Ok(Some(bytes))) => stream::iter([Ok(bytes)]).boxed(),
                _ => retrying_reader.into_stream(own_permit.lock_owned().await),
            }
        };
        if let Some(previous) = self.segments.back_mut() {
            previous.end = Some(start);
        }
        self.segments
            .push_back(Segment { end: Some(end), chunks: chunks.flatten_stream().boxed() });
        self.is_split = true;
        Some(())
    }
}

/// Call this in async code, and use the reader in `spawn_blocking`.
pub(crate) fn into_blocking_reader(chunks: ByteStream) -> impl Read + Send + 'static {
    let chunks = chunks.map_err(|error| io::Error::other(format!("{error:#}")));
    SyncIoBridge::new(StreamReader::new(chunks))
}

//! Reads one byte range of a remote file.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use reqwest::header::{CONTENT_RANGE, HeaderMap, RANGE};
use reqwest::{Method, Response, StatusCode};
use tokio::sync::OwnedMutexGuard;
use url::Url;

use super::ByteStream;
use crate::net::http::client::{CrossOriginRedirect, HttpClient};
use crate::net::http::error::RequestError;
use crate::net::http::limit::RequestPermit;

/// Sends the request once, with additional headers.
pub(super) type RequestSender =
    Box<dyn Fn(HeaderMap) -> BoxFuture<'static, Result<Response>> + Send + Sync>;

/// What the readers of a file's ranges share.
pub(super) struct RemoteFile {
    pub client: HttpClient,
    send_request: RequestSender,
    length: OnceLock<u64>,
    ignores_ranges: AtomicBool,
    /// Where the server redirected to. Requesting ranges there spares it a request for each.
    storage_url: Mutex<Option<Url>>,
}

pub(super) struct RangeReader {
    file: Arc<RemoteFile>,
    position: u64,
    /// Exclusive. `None` reads to the end of the file.
    end: Option<u64>,
    response: Option<Response>,
    /// The number of response bytes that precede `position`, because the server ignored the range.
    bytes_to_discard: u64,
}

impl RemoteFile {
    pub(super) fn new(client: HttpClient, send_request: RequestSender) -> Self {
        Self {
            client,
            send_request,
            length: OnceLock::new(),
            ignores_ranges: AtomicBool::new(false),
            storage_url: Mutex::default(),
        }
    }

    pub(super) fn get_length(&self) -> Option<u64> {
        self.length.get().copied()
    }

    pub(super) fn ignores_ranges(&self) -> bool {
        self.ignores_ranges.load(Relaxed)
    }

    async fn request_range(&self, start: u64, end: Option<u64>) -> Result<Response> {
        let mut headers = HeaderMap::new();
        if start > 0 || end.is_some() {
            let last_byte = end.map(|end| (end - 1).to_string()).unwrap_or_default();
            headers.insert(RANGE, format!("bytes={start}-{last_byte}").parse()?);
        }
        let storage_url = self.storage_url.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some(url) = storage_url {
            let request = self.client.build_request(Method::GET, url).headers(headers.clone());
            let response = self.client.send_request(request).await;
            // Otherwise the URL's signature may have expired.
            if response.as_ref().is_ok_and(|response| response.status().is_success()) {
                return response;
            }
        }
        let response = (self.send_request)(headers).await?;
        let is_redirected = response.extensions().get::<CrossOriginRedirect>().is_some();
        *self.storage_url.lock().unwrap_or_else(PoisonError::into_inner) =
            (is_redirected && response.status().is_success()).then(|| response.url().clone());
        Ok(response)
    }
}

impl RangeReader {
    pub(super) fn new(file: Arc<RemoteFile>, start: u64, end: Option<u64>) -> Self {
        Self { file, position: start, end, response: None, bytes_to_discard: 0 }
    }

    /// Streams the range, resuming after errors. Only consecutive errors without progress count
    /// against the retry limit.
    pub(super) fn into_stream(self, permit: OwnedMutexGuard<RequestPermit>) -> ByteStream {
        let chunks = stream::try_unfold((self, permit), |(mut reader, mut permit)| async move {
            let mut retries = reader.file.client.create_retry_state();
            loop {
                match reader.read_chunk().await {
                    Ok(chunk) => return Ok(chunk.map(|chunk| (chunk, (reader, permit)))),
                    Err(error) => retries.wait_with_permit(error, &mut permit).await?,
                }
            }
        });
        chunks.boxed()
    }

    /// Reads a bounded range into memory, without retries. `None` unless all of it was read.
    pub(super) async fn read_to_buffer(mut self) -> Option<Vec<u8>> {
        let length = (self.end? - self.position) as usize;
        self.response = self.request_remainder().await.ok()?;
        if self.file.ignores_ranges() {
            return None;
        }
        let mut buffer = Vec::with_capacity(length);
        while let Some(chunk) = self.read_chunk().await.ok()? {
            buffer.extend_from_slice(&chunk);
        }
        (buffer.len() == length).then_some(buffer)
    }

    async fn read_chunk(&mut self) -> Result<Option<Bytes>> {
        if self.end.or(self.file.get_length()) == Some(self.position) {
            return Ok(None);
        }
        let mut response = match self.response.take() {
            Some(response) => response,
            None => match self.request_remainder().await? {
                Some(response) => response,
                None => return Ok(None),
            },
        };
        while let Some(mut chunk) = self.file.client.read_chunk(&mut response).await? {
            let discarded = chunk.split_to(self.bytes_to_discard.min(chunk.len() as u64) as usize);
            self.bytes_to_discard -= discarded.len() as u64;
            if let Some(end) = self.end {
                chunk.truncate((end - self.position) as usize);
            }
            if !chunk.is_empty() {
                self.position += chunk.len() as u64;
                self.response = Some(response);
                return Ok(Some(chunk));
            }
        }
        let cause = format_args!("the response ended at byte {}", self.position);
        match self.end {
            Some(_) => Err(RequestError::new_transient(response.url(), cause).into()),
            None => Ok(None),
        }
    }

    /// `None` if the file ends at the current position.
    async fn request_remainder(&mut self) -> Result<Option<Response>> {
        let response = self.file.request_range(self.position, self.end).await?;
        let start = match response.status() {
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT => parse_range_start(&response).unwrap_or(u64::MAX),
            StatusCode::RANGE_NOT_SATISFIABLE if self.position > 0 => return Ok(None),
            _ => return Err(RequestError::from_response(response).await.into()),
        };
        ensure!(
            start <= self.position,
            "the Content-Range of {} does not include the requested offset {}",
            response.url().path(),
            self.position
        );
        self.bytes_to_discard = self.position - start;
        self.file.ignores_ranges.fetch_or(self.bytes_to_discard > 0, Relaxed);
        if self.end.is_none()
            && let Some(length) = response.content_length()
        {
            self.file.length.get_or_init(|| start.saturating_add(length));
        }
        Ok(Some(response))
    }
}

fn parse_range_start(response: &Response) -> Option<u64> {
    let range = response.headers().get(CONTENT_RANGE)?.to_str().ok()?;
    range.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok()
}

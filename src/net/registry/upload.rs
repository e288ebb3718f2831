//! Uploads a blob, and resumes after an interruption at the offset that the registry reports.
//!
//! A small blob takes one POST and one PUT, which all registries accept. A large one is sent in
//! PATCH requests, because Quay and buffering proxies keep nothing of an incomplete request.

use std::sync::Arc;

use anyhow::{Context, Error, Result};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::header::{CONTENT_RANGE, CONTENT_TYPE, LOCATION, RANGE};
use reqwest::{Method, Response, StatusCode};
use tokio::sync::Mutex;
use url::Url;

use super::auth::TokenScope;
use super::client::{RegistryClient, parse_header};
use super::manifest::Descriptor;
use super::verifier::BlobVerifier;
use crate::base::image_ref::Repository;
use crate::net::http::{ByteStream, RequestError};

const MAX_CHUNK_BYTES: u64 = 32 << 20;
/// Each interruption halves the chunks, to this size. Registries on S3 need at least 5 MiB.
const MIN_CHUNK_BYTES: u64 = 8 << 20;
/// After this many sessions that could not be resumed, the chunks themselves may be the cause.
const MAX_CHUNKED_SESSIONS: u32 = 3;

struct BlobUpload<'a, F> {
    registry: RegistryClient,
    scope: TokenScope,
    blob: &'a Descriptor,
    open_source: F,
    /// The URL for the next request, while an upload session is open.
    session_url: Option<Url>,
    /// The hash of the bytes that the registry has confirmed.
    checkpoint: BlobVerifier,
    chunk_bytes: u64,
    /// The number of sessions that have been opened for the blob.
    session_count: u32,
}

/// The source of one attempt, which its requests read in turn.
struct SourceReader {
    chunks: ByteStream,
    /// Bytes that have been read, but not hashed or returned.
    pending: Bytes,
    verifier: BlobVerifier,
}

impl RegistryClient {
    /// `open_source` streams the blob from an offset, unverified. The last bytes of a corrupt blob
    /// are withheld, so that the registry never stores it.
    pub(crate) async fn put_blob(
        &self,
        repository: &Repository,
        blob: &Descriptor,
        open_source: impl Fn(u64) -> ByteStream,
    ) -> Result<()> {
        let mut upload = BlobUpload {
            registry: self.for_blob(blob),
            scope: TokenScope::for_push(repository),
            blob,
            open_source,
            session_url: None,
            checkpoint: BlobVerifier::new(blob),
            chunk_bytes: MAX_CHUNK_BYTES,
            session_count: 0,
        };
        let mut permit = upload.registry.http.acquire_permit().await;
        let mut retries = self.http.create_retry_state();
        let mut furthest_position = 0;
        while let Err(error) = upload.attempt_upload().await {
            // Only consecutive errors without progress count against the retry limit.
            if upload.checkpoint.position() > furthest_position {
                furthest_position = upload.checkpoint.position();
                retries = self.http.create_retry_state();
            }
            retries.wait_with_permit(error, &mut permit).await?;
        }
        Ok(())
    }
}

impl<F: Fn(u64) -> ByteStream> BlobUpload<'_, F> {
    async fn attempt_upload(&mut self) -> Result<()> {
        if let Some(offset) = self.query_resume_offset().await? {
            match self.send_from_offset(offset).await {
                Err(error) if is_chunk_rejection(&error) => {}
                result => return result,
            }
        }
        let is_chunked = self.uses_chunks();
        match self.send_in_new_session().await {
            Err(error) if is_chunked && is_chunk_rejection(&error) => {
                self.registry.record_chunk_rejection();
                self.send_in_new_session().await
            }
            result => result,
        }
    }

    fn uses_chunks(&self) -> bool {
        self.blob.size > self.chunk_bytes
            && self.session_count < MAX_CHUNKED_SESSIONS
            && !self.registry.rejects_chunks()
    }

    /// How many bytes the interrupted session has. `None` if it has none or can't be continued.
    async fn query_resume_offset(&mut self) -> Result<Option<u64>> {
        let Some(url) = self.session_url.clone().filter(|_| !self.registry.rejects_chunks()) else {
            return Ok(None);
        };
        self.chunk_bytes = (self.chunk_bytes / 2).max(MIN_CHUNK_BYTES);
        let request = self.registry.http.build_request(Method::GET, url);
        let response = match self.registry.send_authorized(&self.scope, request).await {
            // The registry has responded, so a new session may work.
            Err(error) if get_status(&error) == Some(StatusCode::INTERNAL_SERVER_ERROR) => {
                return Ok(None);
            }
            result => result?,
        };
        let range = parse_header::<String>(&response, RANGE.as_str());
        let offset = range.as_deref().and_then(parse_stored_byte_count);
        let valid_offsets = self.checkpoint.position()..=self.blob.size;
        if !response.status().is_success()
            || offset.is_none_or(|offset| !valid_offsets.contains(&offset))
        {
            return Ok(None);
        }
        self.follow_location(&response)?;
        Ok(offset)
    }

    async fn send_in_new_session(&mut self) -> Result<()> {
        self.session_url = None;
        self.checkpoint = BlobVerifier::new(self.blob);
        let (response, reader) =
            tokio::try_join!(self.registry.start_upload(&self.scope, ""), self.open_reader(0))?;
        if response.status() != StatusCode::ACCEPTED {
            return Err(self.registry.to_response_error(&self.scope, response).await);
        }
        self.follow_location(&response)?;
        let is_chunked = self.uses_chunks();
        self.session_count += 1;
        self.send_remainder(reader, is_chunked).await
    }

    async fn send_from_offset(&mut self, offset: u64) -> Result<()> {
        let reader = self.open_reader(offset).await?;
        self.checkpoint = reader.verifier.clone();
        self.send_remainder(reader, true).await
    }

    /// Waits for the first bytes, so that no request idles while the source is busy with others.
    async fn open_reader(&self, offset: u64) -> Result<SourceReader> {
        let verifier = self.checkpoint.clone();
        let chunks = (self.open_source)(verifier.position());
        let mut reader = SourceReader { chunks, pending: Bytes::new(), verifier };
        while reader.read_chunk(offset).await?.is_some() {}
        if offset < self.blob.size {
            reader.fill_pending().await?;
        }
        Ok(reader)
    }

    async fn send_remainder(&mut self, reader: SourceReader, is_chunked: bool) -> Result<()> {
        let reader = Arc::new(Mutex::new(reader));
        while is_chunked && self.checkpoint.position() < self.blob.size {
            let end = self.blob.size.min(self.checkpoint.position() + self.chunk_bytes);
            let response = self.send_bytes(Method::PATCH, &reader, end).await?;
            if !response.status().is_success() {
                return Err(self.registry.to_response_error(&self.scope, response).await);
            }
            self.follow_location(&response)?;
            let verifier = reader.lock().await.verifier.clone();
            if verifier.position() != end {
                let cause = "the registry responded before it had received the request body";
                return Err(RequestError::new_transient(response.url(), cause).into());
            }
            self.checkpoint = verifier;
        }
        let response = self.send_bytes(Method::PUT, &reader, self.blob.size).await?;
        self.registry.check_stored_digest(&self.scope, response, self.blob.digest).await
    }

    /// Sends the bytes from the checkpoint to `end`. A PUT commits the blob.
    async fn send_bytes(
        &self,
        method: Method,
        reader: &Arc<Mutex<SourceReader>>,
        end: u64,
    ) -> Result<Response> {
        let Self { registry, scope, .. } = self;
        let start = self.checkpoint.position();
        let url = self.session_url.clone();
        let url = url.context("the response to the upload request has no Location header")?;
        let request = registry.http.build_request(method.clone(), url.clone());
        let request = match method {
            Method::PUT => request.query(&[("digest", self.blob.digest.to_string())]),
            _ => request.header(CONTENT_RANGE, format!("{start}-{}", end - 1)),
        };
        let request = request.header(CONTENT_TYPE, "application/octet-stream");
        let authorization = registry.get_authorization(scope).await?;
        let request = registry.add_authorization(request, authorization.as_ref()).await?;
        let body = stream::try_unfold(reader.clone(), move |reader| async move {
            let chunk = reader.lock().await.read_chunk(end).await?;
            Ok(chunk.map(|chunk| (chunk, reader)))
        });
        let response = registry.http.upload_stream(request, end - start, end, body.boxed()).await?;
        let renewed =
            registry.renew_authorization(scope, &response, authorization.as_ref()).await?;
        let cause = match response.status() {
            _ if renewed.is_some() => "the token expired during the upload",
            StatusCode::NOT_FOUND => "the upload session expired (HTTP 404)",
            _ => return Ok(response),
        };
        Err(RequestError::new_transient(&url, cause).into())
    }

    /// Without a `Location`, the session keeps its URL.
    fn follow_location(&mut self, response: &Response) -> Result<()> {
        if let Some(location) = parse_header::<String>(response, LOCATION.as_str()) {
            let mut url = response.url().join(&location)?;
            // Behind a TLS-terminating proxy, a registry often returns http:// URLs.
            if url.scheme() == "http" && url.authority() == response.url().authority() {
                let _ = url.set_scheme(response.url().scheme());
            }
            self.session_url = Some(url);
        }
        Ok(())
    }
}

impl SourceReader {
    /// The next bytes before the offset `end`.
    async fn read_chunk(&mut self, end: u64) -> Result<Option<Bytes>> {
        let remaining_bytes = end - self.verifier.position();
        if remaining_bytes == 0 {
            return Ok(None);
        }
        self.fill_pending().await?;
        let chunk = self.pending.split_to(remaining_bytes.min(self.pending.len() as u64) as usize);
        self.verifier.hash_bytes(&chunk)?;
        Ok(Some(chunk))
    }

    /// Call this only before the end of the blob, so that a source that has ended is truncated.
    async fn fill_pending(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            match self.chunks.try_next().await? {
                Some(chunk) => self.pending = chunk,
                None => self.verifier.ensure_complete()?,
            }
        }
        Ok(())
    }
}

fn get_status(error: &Error) -> Option<StatusCode> {
    RequestError::find_in(error)?.status
}

/// The statuses of registries that accept a blob only in one request.
fn is_chunk_rejection(error: &Error) -> bool {
    get_status(error).is_some_and(|status| matches!(status.as_u16(), 400 | 405 | 411 | 416 | 501))
}

/// Parses the `Range` of an upload's status. `None` if the session may be empty.
fn parse_stored_byte_count(range: &str) -> Option<u64> {
    let last_byte: u64 = range.split_once('-')?.1.parse().ok().filter(|&byte| byte > 0)?;
    // Quay adds a unit, and reports the byte count instead of the last offset (quay/quay 0186375,
    // endpoints/v2/blob.py, fetch_existing_upload).
    if range.starts_with("bytes=") { Some(last_byte) } else { last_byte.checked_add(1) }
}

//! Streams a request body, with a timeout that counts only the server's delays.

use std::time::Duration;

use anyhow::{Error, Result};
use futures_util::{StreamExt, stream};
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Body, RequestBuilder, Response};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::time::sleep;

use super::client::{HttpClient, reject_retryable};
use super::download::ByteStream;
use super::error::RequestError;

/// A server may hash or move an upload before it responds. The timeout allows for this rate.
const MIN_COMMIT_BYTES_PER_SECOND: u64 = 4 << 20;

enum UploadEvent {
    ReadingSource,
    Sending { bytes: u64 },
    SourceFailed(Error),
}

impl HttpClient {
    /// Sends `length` bytes, without retries. An error of `source` aborts the request.
    /// `commit_bytes` is how much the server may process before it responds.
    pub(crate) async fn upload_stream(
        &self,
        request: RequestBuilder,
        length: u64,
        commit_bytes: u64,
        source: ByteStream,
    ) -> Result<Response> {
        let (sender, mut events) = mpsc::unbounded_channel();
        let body = build_reporting_body(source, sender);
        let request = request.header(CONTENT_LENGTH, length).body(body).build()?;
        let url = request.url().clone();
        self.wait_for_rate_limit().await;

        let stall_timeout = self.get_stall_timeout();
        let commit_time = Duration::from_secs(commit_bytes / MIN_COMMIT_BYTES_PER_SECOND);
        let mut pending_response = std::pin::pin!(self.execute_request(request));
        let mut remaining_bytes = length;
        let select_timeout = |remaining_bytes| match remaining_bytes {
            0 => Some(stall_timeout + commit_time),
            _ => Some(stall_timeout),
        };
        let mut timeout = select_timeout(remaining_bytes);
        loop {
            tokio::select! {
                biased;
                Some(event) = events.recv() => match event {
                    // The source has its own timeouts.
                    UploadEvent::ReadingSource if remaining_bytes > 0 => timeout = None,
                    UploadEvent::ReadingSource => {}
                    UploadEvent::Sending { bytes } => {
                        self.limit.record_bytes(bytes as usize);
                        remaining_bytes = remaining_bytes.saturating_sub(bytes);
                        timeout = select_timeout(remaining_bytes);
                    }
                    UploadEvent::SourceFailed(error) => return Err(error),
                },
                response = &mut pending_response => return reject_retryable(response?).await,
                () = sleep(timeout.unwrap_or_default()), if timeout.is_some() => {
                    return Err(RequestError::from_timeout(&url, stall_timeout).into());
                }
            }
        }
    }
}

fn build_reporting_body(source: ByteStream, events: UnboundedSender<UploadEvent>) -> Body {
    Body::wrap_stream(stream::unfold((source, events), |(mut source, events)| async move {
        // Sending fails once the response has arrived and the receiver is dropped.
        let _ = events.send(UploadEvent::ReadingSource);
        let chunk = match source.next().await? {
            Ok(chunk) => {
                let _ = events.send(UploadEvent::Sending { bytes: chunk.len() as u64 });
                Ok(chunk)
            }
            Err(error) => {
                let _ = events.send(UploadEvent::SourceFailed(error));
                Err("reading the request body failed")
            }
        };
        Some((chunk, (source, events)))
    }))
}

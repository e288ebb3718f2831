//! A handler's response. tower-http sends files and their byte ranges.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use axum::body::Body;
use axum::http::header::{self, HeaderValue, IntoHeaderName};
use axum::http::{HeaderMap, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::TryStreamExt;
use tower_http::services::ServeDir;

use super::ServerRequest;
use super::file_body::{CHUNK_BYTES, FileBody};

type SentCallback = Box<dyn FnOnce() + Send>;

pub(crate) enum ResponseBody {
    Memory(Bytes),
    File(FileBody),
}

impl ResponseBody {
    /// Opens `path`, which must be a regular file. It is sent in constant memory.
    pub(crate) fn open_file(path: &Path) -> io::Result<Self> {
        if !path.is_file() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        Ok(Self::File(FileBody::new(Arc::new(file), length)))
    }
}

pub(crate) struct ServerResponse {
    pub status: StatusCode,
    headers: HeaderMap,
    body: ResponseBody,
    /// The request's `Range` header, which applies to a file.
    range: Option<HeaderValue>,
    on_sent: Option<SentCallback>,
}

impl ServerResponse {
    pub(crate) fn new(status: StatusCode, content_type: &str, body: impl Into<Bytes>) -> Self {
        let body = ResponseBody::Memory(body.into());
        Self { status, headers: HeaderMap::new(), body, range: None, on_sent: None }
            .with_header(header::CONTENT_TYPE, content_type)
    }

    /// A line of plain text.
    pub(crate) fn from_text(status: StatusCode, line: impl std::fmt::Display) -> Self {
        Self::new(status, "text/plain; charset=utf-8", format!("{line}\n"))
    }

    /// All of `body`, or, for a file, the range that `request` specifies.
    pub(crate) fn from_download(
        request: &ServerRequest,
        content_type: &str,
        body: ResponseBody,
    ) -> Self {
        // tower-http does not evaluate If-Range, and the complete file is always a valid response.
        let is_conditional = request.headers.contains_key(header::IF_RANGE);
        let range = request.headers.get(header::RANGE).filter(|_| !is_conditional).cloned();
        Self { body, range, ..Self::new(StatusCode::OK, content_type, Bytes::new()) }
    }

    /// Sets a header, unless `value` has characters that are invalid in a header.
    pub(crate) fn with_header(mut self, name: impl IntoHeaderName, value: &str) -> Self {
        if let Ok(value) = HeaderValue::from_str(value) {
            self.headers.insert(name, value);
        }
        self
    }

    /// Runs `callback`, which may block, just before the body's last chunk is sent: never for HEAD,
    /// an error, an aborted download, or a range that ends before the file does.
    pub(crate) fn on_sent(mut self, callback: impl FnOnce() + Send + 'static) -> Self {
        self.on_sent = Some(Box::new(callback));
        self
    }

    pub(super) async fn into_http_response(self, method: Method) -> Response {
        let mut response = match self.body {
            ResponseBody::Memory(bytes) => {
                (self.status, [(header::CONTENT_LENGTH, bytes.len())], bytes).into_response()
            }
            ResponseBody::File(file) => match serve_file(file, method.clone(), self.range).await {
                Ok(response) if response.status().is_success() => response,
                // The handler's headers describe the file, which is not sent.
                Ok(response) => return response,
                Err(_) => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            },
        };
        response.headers_mut().extend(self.headers);
        match self.on_sent {
            Some(callback) if method == Method::GET && includes_last_byte(&response) => {
                attach_sent_callback(response, callback)
            }
            _ => response,
        }
    }
}

async fn serve_file(
    file: FileBody,
    method: Method,
    range: Option<HeaderValue>,
) -> io::Result<Response> {
    let mut request = Request::new(Body::empty());
    *request.method_mut() = method;
    request.headers_mut().extend(range.map(|range| (header::RANGE, range)));
    let mut service = ServeDir::with_backend("", file)
        .with_buf_chunk_size(CHUNK_BYTES)
        .ignore_multi_range_requests(true);
    Ok(service.try_call(request).await?.map(Body::new))
}

fn includes_last_byte(response: &Response) -> bool {
    match response.headers().get(header::CONTENT_RANGE) {
        Some(range) => parse_range_end(range).is_some_and(|(last, length)| last + 1 == length),
        None => response.status().is_success(),
    }
}

/// The last index and the complete length in `bytes FIRST-LAST/LENGTH`.
fn parse_range_end(content_range: &HeaderValue) -> Option<(u64, u64)> {
    let (last, length) = content_range.to_str().ok()?.split_once('-')?.1.split_once('/')?;
    last.parse().ok().zip(length.parse().ok())
}

fn attach_sent_callback(response: Response, callback: SentCallback) -> Response {
    let content_length = response.headers().get(header::CONTENT_LENGTH);
    let mut remaining_bytes: u64 =
        content_length.and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or_default();
    let mut callback = Some(callback);
    response.map(|body| {
        Body::from_stream(body.into_data_stream().inspect_ok(move |chunk| {
            remaining_bytes = remaining_bytes.saturating_sub(chunk.len() as u64);
            if let Some(callback) = callback.take_if(|_| remaining_bytes == 0) {
                tokio::task::block_in_place(callback);
            }
        }))
    })
}

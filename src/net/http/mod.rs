//! The HTTP client, with retries and resumable downloads, and the HTTP server.

mod client;
mod download;
mod error;
mod limit;
mod retry;
pub(crate) mod server;
mod settings;
mod tls_hosts;
mod trust;
mod upload;

use std::thread::available_parallelism;

use anyhow::Result;
pub(crate) use client::{DEFAULT_MAX_CONNECTIONS, HttpClient};
pub(crate) use download::{ByteStream, Download, into_blocking_reader};
pub(crate) use error::{HostNotAllowed, RequestError, SharedError, TransportFailure};
use rustix::process::{Resource, getrlimit, setrlimit};
pub(crate) use settings::{
    ClientIdentity, HttpSettings, ProxySettings, RetryPolicy, ServerTrust, TlsSettings,
};
pub(crate) use tls_hosts::TlsHosts;

/// Enough for the most connections and files of a mirror command. macOS allows 256 by default.
const MIN_OPEN_FILE_LIMIT: u64 = 1024;
/// Enough to decrypt and hash 10 Gbit/s. The allocator keeps buffers for each further thread.
const MAX_WORKER_THREADS: usize = 4;

/// Runs `future` to completion on a new multi-threaded runtime.
pub(crate) fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    raise_open_file_limit();
    let thread_count = available_parallelism().map_or(1, usize::from).min(MAX_WORKER_THREADS);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(thread_count)
        .enable_all()
        .build()?;
    let result = runtime.block_on(future);
    // A blocked DNS lookup must not keep the process from exiting.
    runtime.shutdown_background();
    result
}

fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < MIN_OPEN_FILE_LIMIT) {
        limit.current = Some(limit.maximum.unwrap_or(u64::MAX).min(MIN_OPEN_FILE_LIMIT));
        // Most runs stay below the previous limit too.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

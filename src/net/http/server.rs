//! An HTTP server for blocking handlers, with optional TLS and a graceful stop on Ctrl-C.

mod file_body;
mod response;
mod tls;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, Uri};
pub(crate) use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
pub(crate) use file_body::FileBody;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
pub(crate) use response::{ResponseBody, ServerResponse};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub(crate) use tls::ServerTls;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use crate::base::format::format_count;

const LISTEN_BACKLOG: u32 = 4096;
/// For connections, and again for handlers. Each thread has its own heap, of about 1 MiB.
const MAX_POOL_THREADS: usize = 8;
/// The time limit for a TLS handshake, and for the head of each request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct ServerRequest {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    /// The client. An IPv4 client of an IPv6 socket has its IPv4 address.
    pub peer: IpAddr,
}

impl ServerRequest {
    pub(crate) fn get_header(&self, name: impl header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

type RequestHandler = Arc<dyn Fn(&ServerRequest) -> ServerResponse + Send + Sync>;

pub(crate) struct HttpServer {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    stop_signals: StopSignals,
    runtime: Runtime,
}

impl HttpServer {
    /// Starts listening. From then on, only [`Self::serve_until_interrupted`] handles SIGINT and
    /// SIGTERM.
    pub(crate) fn bind(address: SocketAddr, tls: Option<ServerTls>) -> Result<Self> {
        let (runtime, listener) = create_listener(address)?;
        let stop_signals = {
            let _runtime_guard = runtime.enter();
            StopSignals::register()?
        };
        Ok(Self { listener, tls: tls.map(|tls| tls.0), stop_signals, runtime })
    }

    /// `http://ADDRESS:PORT`, with the port that the system chose if it was 0.
    pub(crate) fn get_base_url(&self) -> Result<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.listener.local_addr()?))
    }

    /// Serves requests until SIGINT or SIGTERM, then waits for running downloads.
    ///
    /// `handler` may block. It can treat HEAD like GET, and receives no request bodies.
    pub(crate) fn serve_until_interrupted(
        self,
        handler: impl Fn(&ServerRequest) -> ServerResponse + Send + Sync + 'static,
    ) {
        let Self { listener, tls, mut stop_signals, runtime } = self;
        // Every connection has a receiver, so the channel also counts connections.
        let shutdown = watch::Sender::new(());
        runtime.block_on(async {
            tokio::select! {
                () = accept_connections(listener, tls, Arc::new(handler), shutdown.clone()) => {}
                () = stop_signals.wait_for_signal() => {}
            }
            shutdown.send_replace(());
            if timeout(Duration::from_millis(200), shutdown.closed()).await.is_err() {
                let downloads = format_count(shutdown.receiver_count(), "download");
                log::info!("Finishing {downloads}; press Ctrl-C again to stop immediately.");
                tokio::select! {
                    () = shutdown.closed() => {}
                    () = stop_signals.wait_for_signal() => {}
                }
            }
        });
        runtime.shutdown_background();
    }
}

/// A server on threads of its own that handles no signals. Dropping it closes all connections.
pub(crate) struct BackgroundServer(Option<Runtime>);

impl BackgroundServer {
    /// `handler` is as for [`HttpServer::serve_until_interrupted`].
    pub(crate) fn start(
        address: SocketAddr,
        tls: Option<ServerTls>,
        handler: impl Fn(&ServerRequest) -> ServerResponse + Send + Sync + 'static,
    ) -> Result<Self> {
        let (runtime, listener) = create_listener(address)?;
        let tls = tls.map(|tls| tls.0);
        runtime.spawn(accept_connections(listener, tls, Arc::new(handler), watch::Sender::new(())));
        Ok(Self(Some(runtime)))
    }
}

impl Drop for BackgroundServer {
    fn drop(&mut self) {
        // Dropping a runtime blocks, which panics inside another runtime.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// A listener, with the new runtime that it is registered with.
fn create_listener(address: SocketAddr) -> Result<(Runtime, TcpListener)> {
    // A download uses two descriptors, and the default soft limit is 1024.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

    let core_count = std::thread::available_parallelism().map_or(1, usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(core_count.min(MAX_POOL_THREADS))
        .max_blocking_threads(MAX_POOL_THREADS)
        .enable_all()
        .build()?;
    let runtime_guard = runtime.enter();
    let result = bind_listener(address);
    drop(runtime_guard);
    match result {
        Ok(listener) => Ok((runtime, listener)),
        Err(error) => {
            runtime.shutdown_background();
            Err(error).with_context(|| format!("listening on {address}"))
        }
    }
}

/// Runs until it is dropped. A value sent on `shutdown` closes each connection once it is idle.
async fn accept_connections(
    mut listener: TcpListener,
    tls: Option<TlsAcceptor>,
    handler: RequestHandler,
    shutdown: watch::Sender<()>,
) {
    let router = Router::new().fallback(call_handler).with_state(handler);
    loop {
        let (stream, peer) = Listener::accept(&mut listener).await;
        let connection =
            Connection { peer, router: router.clone(), shutdown: shutdown.subscribe() };
        tokio::spawn(connection.serve_tcp(stream, tls.clone()));
    }
}

fn bind_listener(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

async fn call_handler(
    State(handler): State<RequestHandler>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let request =
        ServerRequest { method: method.clone(), uri, headers, peer: peer.ip().to_canonical() };
    match tokio::task::spawn_blocking(move || handler(&request)).await {
        Ok(response) => response.into_http_response(method).await,
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

/// Replaces `axum::serve`, which has no TLS and cannot write title-case headers.
struct Connection {
    peer: SocketAddr,
    router: Router,
    shutdown: watch::Receiver<()>,
}

impl Connection {
    /// An error means that the client disconnected, which affects no other connection.
    async fn serve_tcp(mut self, stream: TcpStream, tls: Option<TlsAcceptor>) -> Result<()> {
        stream.set_nodelay(true)?;
        let Some(tls) = tls else { return self.serve_http(stream).await };
        let stream = tokio::select! {
            handshake = timeout(IDLE_TIMEOUT, tls.accept(stream)) => handshake??,
            _ = self.shutdown.changed() => return Ok(()),
        };
        self.serve_http(stream).await
    }

    async fn serve_http(self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
        let Self { peer, router, mut shutdown } = self;
        let service = service_fn(move |mut request: hyper::Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            router.clone().oneshot(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .half_close(true)
            // Bounds the memory of a connection to a slow client.
            .max_buf_size(file_body::CHUNK_BYTES)
            // GRUB matches `Content-Length` case-sensitively.
            .title_case_headers(true)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection);
        tokio::select! {
            result = &mut connection => return Ok(result?),
            _ = shutdown.changed() => connection.as_mut().graceful_shutdown(),
        }
        Ok(connection.await?)
    }
}

pub(crate) struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

impl StopSignals {
    pub(crate) fn register() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    pub(crate) async fn wait_for_signal(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}

//! The HTTP client: proxies, redirects, timeouts and allowed hosts.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::{
    ClientBuilder, Method, NoProxy, Proxy, Request, RequestBuilder, Response, StatusCode,
};
use rustls::ClientConfig;
use tokio::time::timeout;
use url::Url;

use super::error::{HostNotAllowed, RequestError, is_retryable_status};
use super::limit::{ConcurrencyLimit, RequestPermit};
use super::retry::{RateLimit, RetryState};
use super::settings::{HttpSettings, ProxySettings, RetryPolicy, TlsSettings};
use super::tls_hosts::TlsHosts;
use super::trust;

const MAX_REDIRECTS: usize = 10;
const INVALID_PROXY: &str = "the proxy URL is invalid; HTTPS_PROXY, HTTP_PROXY and ALL_PROXY must \
    have the form http://HOST:PORT";

pub(crate) const DEFAULT_MAX_CONNECTIONS: usize = 32;
/// The limits before any throughput is measured, which a small Quay sustains.
const INITIAL_TRANSFER_LIMIT: usize = 16;
const INITIAL_SMALL_REQUEST_LIMIT: usize = 32;
/// All requests share an HTTP/2 connection, so a dead one must be noticed before their retries.
const HTTP2_PING_INTERVAL: Duration = Duration::from_secs(15);

/// Uses HTTP/1.1, in which each transfer has a connection and so a TCP window of its own. Clones
/// share their connections.
#[derive(Clone)]
pub(crate) struct HttpClient {
    inner: reqwest::Client,
    /// Replaces `inner` for HTTPS URLs.
    multiplexing_inner: Option<reqwest::Client>,
    retry_policy: RetryPolicy,
    allowed_hosts: Option<Arc<[String]>>,
    tls_hosts: Option<TlsHosts>,
    rate_limit: RateLimit,
    /// Applies to downloads, and to requests whose sender acquires a permit.
    pub(super) limit: ConcurrencyLimit,
}

/// In the extensions of a response that came from another server than the requested one.
#[derive(Clone)]
pub(super) struct CrossOriginRedirect;

impl HttpClient {
    pub(crate) fn new(settings: &HttpSettings) -> Result<Self> {
        Self::with_tls(settings, &TlsSettings::default())
    }

    pub(crate) fn with_tls(settings: &HttpSettings, tls: &TlsSettings) -> Result<Self> {
        Self::from_tls_config(settings, trust::build_tls_config(settings, tls)?)
    }

    /// A client for transfers, and one for small requests that offers HTTP/2: it needs no further
    /// handshakes, and Quay allows it ten times as many requests. Each adapts its concurrency up to
    /// `max_connections`, and `Retry-After` delays both.
    pub(crate) fn create_pair(
        settings: &HttpSettings,
        max_connections: usize,
    ) -> Result<(Self, Self)> {
        let mut tls_config = trust::build_tls_config(settings, &TlsSettings::default())?;
        let transfer_client = Self {
            limit: ConcurrencyLimit::new(INITIAL_TRANSFER_LIMIT, max_connections),
            ..Self::from_tls_config(settings, tls_config.clone())?
        };
        tls_config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let small_request_client = Self {
            multiplexing_inner: Some(build_inner_client(settings, tls_config)?),
            limit: ConcurrencyLimit::new(INITIAL_SMALL_REQUEST_LIMIT, max_connections),
            ..transfer_client.clone()
        };
        Ok((transfer_client, small_request_client))
    }

    fn from_tls_config(settings: &HttpSettings, tls_config: ClientConfig) -> Result<Self> {
        let allowed_hosts = settings.hosts.as_ref();
        Ok(Self {
            inner: build_inner_client(settings, tls_config)?,
            multiplexing_inner: None,
            retry_policy: settings.retry_policy,
            allowed_hosts: allowed_hosts
                .map(|hosts| hosts.keys().map(|host| normalize_host(host)).collect()),
            tls_hosts: None,
            rate_limit: RateLimit::new(),
            limit: ConcurrencyLimit::new(INITIAL_TRANSFER_LIMIT, DEFAULT_MAX_CONNECTIONS),
        })
    }

    /// Records servers with TLS in `tls_hosts`, and sends them no plain HTTP request afterwards.
    pub(crate) fn with_downgrade_protection(self, tls_hosts: TlsHosts) -> Self {
        Self { tls_hosts: Some(tls_hosts), ..self }
    }

    pub(crate) fn build_request(
        &self,
        method: Method,
        url: impl reqwest::IntoUrl,
    ) -> RequestBuilder {
        self.inner.request(method, url)
    }

    /// Downloads at most `max_bytes`, with retries. `None` on HTTP 404.
    pub(crate) async fn get_bytes(&self, url: &str, max_bytes: usize) -> Result<Option<Vec<u8>>> {
        self.retry_transient(|| async {
            let response = self.send_request(self.build_request(Method::GET, url)).await?;
            match response.status() {
                StatusCode::OK => self.read_body(response, max_bytes).await.map(Some),
                StatusCode::NOT_FOUND => Ok(None),
                _ => Err(RequestError::from_response(response).await.into()),
            }
        })
        .await
    }

    /// Sends a request without retries, following redirects. A retryable status is an error.
    pub(crate) async fn send_request(&self, request: RequestBuilder) -> Result<Response> {
        let mut request = request.build()?;
        let requested_origin = request.url().origin();
        for _ in 0..MAX_REDIRECTS {
            let url = request.url().clone();
            let repeatable_request = request.try_clone();
            let mut response = reject_retryable(self.execute_with_timeout(request).await?).await?;
            let Some((next_request, target)) =
                repeatable_request.zip(get_redirect_target(&response))
            else {
                if url.origin() != requested_origin {
                    response.extensions_mut().insert(CrossOriginRedirect);
                }
                return Ok(response);
            };
            request = next_request;
            if target.origin() != url.origin() {
                request.headers_mut().remove(AUTHORIZATION);
                ensure!(
                    request.method().is_safe(),
                    "{url} redirects a {} request to {}; only GET and HEAD follow redirects to \
                     another server",
                    request.method(),
                    target.origin().ascii_serialization()
                );
            }
            *request.url_mut() = target;
        }
        bail!("{}: more than {MAX_REDIRECTS} redirects", request.url().path())
    }

    /// Sends a request without retries or redirects. No status is an error.
    pub(crate) async fn send_request_once(&self, request: RequestBuilder) -> Result<Response> {
        self.execute_with_timeout(request.build()?).await
    }

    async fn execute_with_timeout(&self, request: Request) -> Result<Response> {
        self.wait_for_rate_limit().await;
        let url = request.url().clone();
        let stall_timeout = self.get_stall_timeout();
        timeout(stall_timeout, self.execute_request(request)).await.unwrap_or_else(|_| {
            // The timeout may have followed a completed handshake.
            self.record_tls_server(&url);
            Err(RequestError::from_timeout(&url, stall_timeout).into())
        })
    }

    pub(super) async fn execute_request(&self, request: Request) -> Result<Response> {
        let url = request.url().clone();
        self.ensure_allowed(&url)?;
        let multiplexing_inner =
            self.multiplexing_inner.as_ref().filter(|_| url.scheme() == "https");
        let sent_at = Instant::now();
        let result = multiplexing_inner.unwrap_or(&self.inner).execute(request).await;
        // The connect phase includes the TLS handshake.
        if !result.as_ref().is_err_and(reqwest::Error::is_connect) {
            self.record_tls_server(&url);
        }
        let response = result.map_err(|error| RequestError::from_transport_error(&url, &error))?;
        self.limit.record_status(response.status(), sent_at);
        Ok(response)
    }

    fn ensure_allowed(&self, url: &Url) -> Result<()> {
        let host = url.host_str().unwrap_or_default();
        if self.allowed_hosts.as_ref().is_some_and(|hosts| !hosts.contains(&normalize_host(host))) {
            return Err(HostNotAllowed(host.to_owned()).into());
        }
        self.tls_hosts.iter().try_for_each(|tls_hosts| tls_hosts.ensure_no_downgrade(url))
    }

    fn record_tls_server(&self, url: &Url) {
        if let Some(tls_hosts) = &self.tls_hosts {
            tls_hosts.record_server(url);
        }
    }

    /// Reads a response body of at most `max_bytes`.
    pub(crate) async fn read_body(
        &self,
        mut response: Response,
        max_bytes: usize,
    ) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = self.read_chunk(&mut response).await? {
            ensure!(
                body.len() + chunk.len() <= max_bytes,
                "the response for {} exceeds the limit of {max_bytes} bytes",
                response.url().path()
            );
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    pub(crate) async fn read_chunk(&self, response: &mut Response) -> Result<Option<Bytes>> {
        let stall_timeout = self.get_stall_timeout();
        match timeout(stall_timeout, response.chunk()).await {
            Ok(Ok(chunk)) => Ok(chunk.inspect(|chunk| self.limit.record_bytes(chunk.len()))),
            Ok(Err(error)) => {
                Err(RequestError::from_transport_error(response.url(), &error).into())
            }
            Err(_) => Err(RequestError::from_timeout(response.url(), stall_timeout).into()),
        }
    }

    /// Repeats `attempt` after each transient [`RequestError`], up to the policy's retry count.
    pub(crate) async fn retry_transient<T, F: Future<Output = Result<T>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let mut retries = self.create_retry_state();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => retries.wait_before_retry(error).await?,
            }
        }
    }

    /// As [`Self::retry_transient`], within the limit on concurrent requests.
    pub(crate) async fn retry_within_limit<T, F: Future<Output = Result<T>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let mut permit = self.acquire_permit().await;
        let mut retries = self.create_retry_state();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => retries.wait_with_permit(error, &mut permit).await?,
            }
        }
    }

    /// The holder must not wait for another permit of this client, as the limit may drop to one.
    pub(crate) async fn acquire_permit(&self) -> RequestPermit {
        self.limit.acquire_permit().await
    }

    pub(crate) fn create_retry_state(&self) -> RetryState {
        RetryState::new(self.retry_policy.retries, self.rate_limit.clone())
    }

    pub(super) async fn wait_for_rate_limit(&self) {
        self.rate_limit.wait_until_lifted().await;
    }

    pub(super) fn get_stall_timeout(&self) -> Duration {
        Duration::from_secs(self.retry_policy.stall_timeout.into())
    }
}

pub(super) async fn reject_retryable(response: Response) -> Result<Response> {
    if is_retryable_status(response.status()) {
        return Err(RequestError::from_response(response).await.into());
    }
    Ok(response)
}

fn build_inner_client(
    settings: &HttpSettings,
    tls_config: ClientConfig,
) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("oc-upi/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .http2_keep_alive_interval(HTTP2_PING_INTERVAL)
        .tls_backend_preconfigured(tls_config);
    for (host, addresses) in settings.hosts.iter().flatten() {
        if !addresses.is_empty() {
            let sockets: Vec<_> = addresses.iter().map(|&ip| SocketAddr::new(ip, 0)).collect();
            builder = builder.resolve_to_addrs(host, &sockets);
        }
    }
    // With a preconfigured TLS backend, only an unsupported proxy makes this fail.
    configure_proxies(builder, &settings.proxies)?.build().context(INVALID_PROXY)
}

fn configure_proxies(builder: ClientBuilder, settings: &ProxySettings) -> Result<ClientBuilder> {
    let ProxySettings { http, https, no_proxy } = settings;
    // Otherwise reqwest reads the process's proxy variables.
    let mut builder = builder.no_proxy();
    for proxy in http.iter().map(Proxy::http).chain(https.iter().map(Proxy::https)) {
        // The parser's error is dropped, because it may quote the proxy's password.
        let proxy = proxy.ok().context(INVALID_PROXY)?;
        builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(no_proxy)));
    }
    Ok(builder)
}

fn normalize_host(host: &str) -> String {
    host.trim_matches(['[', ']']).to_lowercase()
}

fn get_redirect_target(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
    response.url().join(location?.to_str().ok()?).ok()
}

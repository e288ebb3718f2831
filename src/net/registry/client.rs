//! Sends authenticated requests to one registry.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Error, Result};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{RequestBuilder, Response, StatusCode};
use tokio::sync::OnceCell;
use url::Url;

use super::auth::{Authenticator, ScopeAction, TokenScope};
use super::credentials::CredentialStore;
use super::manifest::Descriptor;
use super::ping::{TransportPolicy, ping_registry};
use crate::base::image_ref::Repository;
use crate::net::http::{HttpClient, RequestError, SharedError};

pub(super) const DIGEST_HEADER: &str = "docker-content-digest";

/// Every public method retries after transient errors. Clones share their state.
#[derive(Clone)]
pub(crate) struct RegistryClient {
    /// The client for small requests, unless [`Self::for_blob`] has replaced it.
    pub(super) http: HttpClient,
    session: Arc<RegistrySession>,
}

struct RegistrySession {
    host: String,
    transfer_http: HttpClient,
    transport: TransportPolicy,
    authenticator: Authenticator,
    always_requests_push: bool,
    rejects_chunks: AtomicBool,
    /// The URL of `/v2/`. An error is cached too, so that each request doesn't repeat the retries.
    base_url: OnceCell<Result<Url, SharedError>>,
}

impl RegistryClient {
    pub(super) fn new(
        host: &str,
        http: HttpClient,
        transfer_http: HttpClient,
        transport: TransportPolicy,
        credentials: CredentialStore,
        always_requests_push: bool,
    ) -> Self {
        let session = RegistrySession {
            host: host.to_owned(),
            transfer_http,
            transport,
            authenticator: Authenticator::new(http.clone(), credentials),
            always_requests_push,
            rejects_chunks: AtomicBool::new(false),
            base_url: OnceCell::new(),
        };
        Self { http, session: Arc::new(session) }
    }

    /// The client that transfers `blob`. Large blobs have their own limit, so that configs and
    /// manifests don't wait for them.
    pub(super) fn for_blob(&self, blob: &Descriptor) -> Self {
        let http = if blob.is_small() { &self.http } else { &self.session.transfer_http };
        Self { http: http.clone(), session: self.session.clone() }
    }

    /// Whether the registry has rejected an upload in several requests.
    pub(super) fn rejects_chunks(&self) -> bool {
        self.session.rejects_chunks.load(Relaxed)
    }

    pub(super) fn record_chunk_rejection(&self) {
        self.session.rejects_chunks.store(true, Relaxed);
    }

    pub(super) fn build_pull_scope(&self, repository: &Repository) -> TokenScope {
        TokenScope {
            repository: repository.clone(),
            action: if self.session.always_requests_push {
                ScopeAction::Push
            } else {
                ScopeAction::Pull
            },
            mount_source: None,
        }
    }

    pub(super) async fn build_url(&self, repository: &Repository, endpoint: &str) -> Result<Url> {
        Ok(self.get_base_url().await?.join(&format!("{}/{endpoint}", repository.path))?)
    }

    /// Sends a request with credentials, and once more if a renewed token may help.
    pub(super) async fn send_authorized(
        &self,
        scope: &TokenScope,
        request: RequestBuilder,
    ) -> Result<Response> {
        let second_request = request.try_clone().context("the request body is not repeatable")?;
        let authorization = self.get_authorization(scope).await?;
        let request = self.add_authorization(request, authorization.as_ref()).await?;
        let response = self.http.send_request(request).await?;
        let Some(renewed) =
            self.renew_authorization(scope, &response, authorization.as_ref()).await?
        else {
            return Ok(response);
        };
        self.http.send_request(self.add_authorization(second_request, Some(&renewed)).await?).await
    }

    pub(super) async fn get_authorization(
        &self,
        scope: &TokenScope,
    ) -> Result<Option<HeaderValue>> {
        self.session.authenticator.get_authorization(scope, None).await
    }

    /// Adds `authorization` only to a request for the registry itself: an upload may go elsewhere.
    pub(super) async fn add_authorization(
        &self,
        request: RequestBuilder,
        authorization: Option<&HeaderValue>,
    ) -> Result<RequestBuilder> {
        let (client, request) = request.build_split();
        let mut request = request?;
        if let Some(authorization) = authorization
            && self.is_registry_url(request.url()).await?
        {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
        Ok(RequestBuilder::from_parts(client, request))
    }

    /// A different `Authorization` value, if `response` rejected `sent` and there is one.
    pub(super) async fn renew_authorization(
        &self,
        scope: &TokenScope,
        response: &Response,
        sent: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>> {
        // The target of a redirect must not decide where credentials are sent.
        if response.status() != StatusCode::UNAUTHORIZED
            || !self.is_registry_url(response.url()).await?
        {
            return Ok(None);
        }
        let authenticator = &self.session.authenticator;
        authenticator.record_challenge(response)?;
        let renewed = authenticator.get_authorization(scope, sent).await?;
        Ok(renewed.filter(|renewed| Some(renewed) != sent))
    }

    pub(super) async fn to_response_error(&self, scope: &TokenScope, response: Response) -> Error {
        let origin = response.url().origin().ascii_serialization();
        let is_other_server = matches!(self.is_registry_url(response.url()).await, Ok(false));
        let error = RequestError::from_response(response).await;
        if is_other_server && error.is_access_denied() {
            return Error::new(error).context(format!(
                "registry {} referred the request to {origin}, which was sent no credentials \
                 because it is another server; use that name for the registry, or correct the \
                 registry's external URL (SERVER_HOSTNAME on Quay)",
                self.session.host
            ));
        }
        self.session.authenticator.explain_rejection(scope, error)
    }

    /// The token service has already received the credentials. Quay names itself by that origin in
    /// upload URLs, whatever name it was reached by.
    async fn is_registry_url(&self, url: &Url) -> Result<bool> {
        Ok(self.get_base_url().await?.origin() == url.origin()
            || self.session.authenticator.is_token_service_origin(url))
    }

    async fn get_base_url(&self) -> Result<&Url> {
        let base_url = &self.session.base_url;
        let result = base_url
            .get_or_init(|| async { self.discover_base_url().await.map_err(SharedError::new) })
            .await;
        result.as_ref().map_err(SharedError::to_error)
    }

    async fn discover_base_url(&self) -> Result<Url> {
        let RegistrySession { host, transport, authenticator, .. } = &*self.session;
        let (base_url, response) =
            self.http.retry_transient(|| ping_registry(&self.http, host, transport)).await?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED => authenticator.record_challenge(&response)?,
            _ => {
                return Err(RequestError::from_response(response).await)
                    .with_context(|| format!("{host} does not serve the registry API"));
            }
        }
        Ok(base_url)
    }
}

pub(super) fn parse_header<T: FromStr>(response: &Response, name: &str) -> Option<T> {
    response.headers().get(name)?.to_str().ok()?.parse().ok()
}

//! Responds to a registry's challenge with a password or a bearer token, and renews tokens.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::header::{HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;
use url::Url;

use super::credentials::CredentialStore;
use crate::base::auth_file::Credentials;
use crate::base::image_ref::Repository;
use crate::net::http::{HttpClient, RequestError};

const MAX_TOKEN_RESPONSE_BYTES: usize = 1 << 20;
/// The lifetime of a token without `expires_in`, according to the token specification.
const DEFAULT_TOKEN_SECONDS: u64 = 60;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Challenge {
    Basic,
    Bearer(TokenService),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct TokenService {
    realm: Url,
    service: Option<String>,
}

/// The access that a request needs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct TokenScope {
    pub repository: Repository,
    pub action: ScopeAction,
    /// The path of the repository that a blob is mounted from.
    pub mount_source: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum ScopeAction {
    Pull,
    Push,
    Delete,
}

impl TokenScope {
    pub(super) fn for_push(repository: &Repository) -> Self {
        Self { repository: repository.clone(), action: ScopeAction::Push, mount_source: None }
    }

    pub(super) fn for_deletion(repository: &Repository) -> Self {
        Self { action: ScopeAction::Delete, ..Self::for_push(repository) }
    }
}

struct CachedAuthorization {
    header: Option<HeaderValue>,
    renew_at: Option<Instant>,
}

/// Locked while a token is requested, so that concurrent requests share one.
type AuthorizationSlot = Arc<tokio::sync::Mutex<Option<CachedAuthorization>>>;

pub(super) struct Authenticator {
    http: HttpClient,
    credentials: CredentialStore,
    challenge: Mutex<Option<Challenge>>,
    slots: Mutex<HashMap<TokenScope, AuthorizationSlot>>,
}

impl Authenticator {
    pub(crate) fn new(http: HttpClient, credentials: CredentialStore) -> Self {
        Self { http, credentials, challenge: Mutex::default(), slots: Mutex::default() }
    }

    /// Records the challenge of an HTTP 401 response, preferring Bearer to Basic.
    pub(crate) fn record_challenge(&self, response: &Response) -> Result<()> {
        let headers = response.headers().get_all(WWW_AUTHENTICATE).into_iter();
        let challenges =
            headers.filter_map(|header| header.to_str().ok()).flat_map(parse_challenges);
        let Some(challenge) = challenges.max_by_key(|challenge| *challenge != Challenge::Basic)
        else {
            return Ok(());
        };
        if let Challenge::Bearer(TokenService { realm, .. }) = &challenge {
            ensure!(
                realm.scheme() == "https" || response.url().scheme() == "http",
                "the registry's token service {realm} has no TLS, so no credentials were sent; \
                 set the registry's external URL to https://"
            );
        }
        *self.challenge.lock().unwrap_or_else(PoisonError::into_inner) = Some(challenge);
        Ok(())
    }

    pub(crate) fn is_token_service_origin(&self, url: &Url) -> bool {
        let challenge = self.challenge.lock().unwrap_or_else(PoisonError::into_inner);
        matches!(&*challenge, Some(Challenge::Bearer(service)) if service.realm.origin() == url.origin())
    }

    /// The `Authorization` value for `scope`. `rejected` is one that the registry just rejected.
    pub(crate) async fn get_authorization(
        &self,
        scope: &TokenScope,
        rejected: Option<&HeaderValue>,
    ) -> Result<Option<HeaderValue>> {
        let challenge = self.challenge.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let Some(challenge) = challenge else { return Ok(None) };
        let slot = self.get_slot(scope);
        let mut cached = slot.lock().await;
        if let Some(cached) = cached.as_ref().filter(|cached| cached.is_usable(rejected)) {
            return Ok(cached.header.clone());
        }
        let credentials = self.credentials.find_credentials(&scope.repository)?;
        let authorization = match challenge {
            Challenge::Bearer(service) => self.request_token(service, scope, credentials).await?,
            Challenge::Basic => {
                CachedAuthorization { header: build_basic_header(credentials)?, renew_at: None }
            }
        };
        Ok(cached.insert(authorization).header.clone())
    }

    /// Adds the likely cause to an HTTP 401 or 403 error.
    pub(crate) fn explain_rejection(&self, scope: &TokenScope, error: RequestError) -> Error {
        if !error.is_access_denied() {
            return error.into();
        }
        let Repository { host, path } = &scope.repository;
        let explanation = match self.credentials.find_credentials(&scope.repository) {
            Ok(Some(_)) if scope.action == ScopeAction::Delete => {
                format!("registry {host} rejected the credentials for deleting from {path}")
            }
            Ok(Some(_)) if scope.action == ScopeAction::Push => format!(
                "registry {host} rejected the credentials for pushing to {path} (on Quay and \
                 Harbor, the organization or project must exist)"
            ),
            Ok(Some(_)) => format!("registry {host} rejected the credentials for pulling {path}"),
            _ => format!("no credentials for {host}/{path}; {}", self.credentials.get_hint()),
        };
        Error::new(error).context(explanation)
    }

    fn get_slot(&self, scope: &TokenScope) -> AuthorizationSlot {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        slots.entry(scope.clone()).or_default().clone()
    }

    async fn request_token(
        &self,
        service: TokenService,
        scope: &TokenScope,
        credentials: Option<Credentials>,
    ) -> Result<CachedAuthorization> {
        let requested_at = Instant::now();
        let realm = service.realm.clone();
        let request = self.build_token_request(service, scope, credentials);
        let response = self.http.send_request(request).await?;
        if !response.status().is_success() {
            return Err(self.explain_rejection(scope, RequestError::from_response(response).await));
        }
        let body = self.http.read_body(response, MAX_TOKEN_RESPONSE_BYTES).await?;
        let document: Value = serde_json::from_slice(&body).unwrap_or_default();
        let token = ["token", "access_token"]
            .iter()
            .filter_map(|key| document[key].as_str())
            .max_by_key(|token| token.len())
            .with_context(|| format!("the response of the token service {realm} has no token"))?;
        let seconds = document["expires_in"].as_u64().or_else(|| parse_jwt_lifetime(token));
        let lifetime = Duration::from_secs(seconds.unwrap_or(DEFAULT_TOKEN_SECONDS));
        Ok(CachedAuthorization {
            header: Some(to_sensitive_header(format!("Bearer {token}"))?),
            renew_at: requested_at.checked_add(lifetime / 4 * 3),
        })
    }

    fn build_token_request(
        &self,
        TokenService { realm, service }: TokenService,
        scope: &TokenScope,
        credentials: Option<Credentials>,
    ) -> RequestBuilder {
        let actions = match scope.action {
            ScopeAction::Pull => "pull",
            ScopeAction::Push => "pull,push",
            // Quay rejects a scope with `delete`. It grants `*` only to administrators, but allows
            // deletion with `push`.
            ScopeAction::Delete => "pull,push,*",
        };
        let mut fields = Vec::from_iter(service.map(|service| ("service", service)));
        fields.push(("scope", format!("repository:{}:{actions}", scope.repository.path)));
        if let Some(path) = &scope.mount_source {
            fields.push(("scope", format!("repository:{path}:pull")));
        }
        match credentials {
            Some(Credentials::IdentityToken(token)) => {
                fields.push(("grant_type", "refresh_token".to_owned()));
                fields.push(("client_id", "oc-upi".to_owned()));
                fields.push(("refresh_token", token.expose().to_owned()));
                self.http.build_request(Method::POST, realm).form(&fields)
            }
            Some(Credentials::Password { user, password }) => {
                let request = self.http.build_request(Method::GET, realm).query(&fields);
                request.basic_auth(user, Some(password.expose()))
            }
            None => self.http.build_request(Method::GET, realm).query(&fields),
        }
    }
}

impl CachedAuthorization {
    fn is_usable(&self, rejected: Option<&HeaderValue>) -> bool {
        let is_rejected = rejected.is_some() && self.header.as_ref() == rejected;
        !is_rejected && self.renew_at.is_none_or(|renew_at| Instant::now() < renew_at)
    }
}

/// The seconds for which a JWT is valid. Quay's tokens last an hour, but it sends no `expires_in`.
fn parse_jwt_lifetime(token: &str) -> Option<u64> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&payload).ok()?;
    claims["exp"].as_u64()?.checked_sub(claims["iat"].as_u64()?)
}

fn build_basic_header(credentials: Option<Credentials>) -> Result<Option<HeaderValue>> {
    let Some(Credentials::Password { user, password }) = credentials else { return Ok(None) };
    let encoded = BASE64_STANDARD.encode(format!("{user}:{}", password.expose()));
    to_sensitive_header(format!("Basic {encoded}")).map(Some)
}

fn to_sensitive_header(text: String) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text)?;
    value.set_sensitive(true);
    Ok(value)
}

/// The supported challenges of a `WWW-Authenticate` value, up to its first syntax error.
fn parse_challenges(header: &str) -> Vec<Challenge> {
    let challenges = ChallengeParser::new(header.trim()).map_while(Result::ok);
    challenges.filter_map(|challenge| convert_challenge(&challenge)).collect()
}

fn convert_challenge(challenge: &ChallengeRef<'_>) -> Option<Challenge> {
    match challenge.scheme.to_lowercase().as_str() {
        "basic" => Some(Challenge::Basic),
        "bearer" => Some(Challenge::Bearer(TokenService {
            realm: get_parameter(challenge, "realm")?.parse().ok()?,
            service: get_parameter(challenge, "service"),
        })),
        _ => None,
    }
}

fn get_parameter(challenge: &ChallengeRef<'_>, name: &str) -> Option<String> {
    let (_, value) = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
    Some(value.to_unescaped())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_bearer(service: &str) -> Challenge {
        let realm = "https://a.test/token?x=1".parse().unwrap();
        Challenge::Bearer(TokenService { realm, service: Some(service.into()) })
    }

    #[test]
    fn reads_the_lifetime_of_a_jwt() {
        let encode_jwt = |claims| format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims));
        assert_eq!(parse_jwt_lifetime(&encode_jwt(r#"{"iat": 100, "exp": 3700}"#)), Some(3600));
        assert_eq!(parse_jwt_lifetime(&encode_jwt(r#"{"iat": 100, "exp": 99}"#)), None);
        assert_eq!(parse_jwt_lifetime("opaque"), None);
    }

    #[test]
    fn parses_supported_challenges() {
        for (header, expected) in [
            (
                r#"bearer scope="r:a:pull,push", Realm="https://a.test/token?x=1",service=a"#,
                vec![build_bearer("a")],
            ),
            (
                r#"Basic realm="x", Bearer realm="https://a.test/token?x=1", service="a \"b\"""#,
                vec![Challenge::Basic, build_bearer(r#"a "b""#)],
            ),
            (r#"BASIC realm="Sonatype Nexus""#, vec![Challenge::Basic]),
            ("Basic", vec![Challenge::Basic]),
            ("Bearer service=a", vec![]),
            (r#"Bearer realm="/token""#, vec![]),
            (r#"Bearer realm="https://a.test"#, vec![]),
            ("Negotiate", vec![]),
            ("", vec![]),
        ] {
            assert_eq!(parse_challenges(header), expected, "{header}");
        }
    }
}

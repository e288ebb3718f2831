//! A small client of the Kubernetes API. Objects are JSON values, and no request is retried:
//! callers poll, because a watch can hang when a load balancer's backend disappears.

use std::net::IpAddr;

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;
use url::Url;

use crate::base::secret::Secret;
use crate::base::yaml::{as_list, as_text};
use crate::net::http::{
    ClientIdentity, HttpClient, HttpSettings, ProxySettings, RequestError, RetryPolicy,
    ServerTrust, TlsSettings,
};

const MAX_RESPONSE_BYTES: usize = 256 << 20;
const STALL_TIMEOUT_SECONDS: u32 = 15;
const FIELD_MANAGER: &str = "oc-upi";
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// An API server and the credentials for it, as a kubeconfig specifies them.
pub(crate) struct ApiEndpoint {
    pub server: Url,
    /// The only CAs to trust, as PEM. Without them, the system's are trusted.
    pub ca_pem: Option<String>,
    pub identity: Option<ClientIdentity>,
    pub token: Option<Secret>,
    pub proxies: ProxySettings,
}

pub(crate) struct KubernetesClient {
    http: HttpClient,
    base_url: String,
    token: Option<Secret>,
}

impl KubernetesClient {
    /// Connects to `addresses` instead of resolving the server's name, unless there are none.
    pub(crate) fn new(endpoint: ApiEndpoint, addresses: &[IpAddr]) -> Result<Self> {
        let ApiEndpoint { server, ca_pem, identity, token, proxies } = endpoint;
        let trust = match ca_pem {
            Some(_) => ServerTrust::OnlyExtraCas,
            None => ServerTrust::SystemAndExtraCas,
        };
        let host = server.host_str().unwrap_or_default().to_owned();
        let settings = HttpSettings {
            cas: Vec::from_iter(ca_pem),
            proxies,
            retry_policy: RetryPolicy { retries: 0, stall_timeout: STALL_TIMEOUT_SECONDS },
            hosts: Some([(host, addresses.to_vec())].into()),
            ..HttpSettings::default()
        };
        Ok(Self {
            http: HttpClient::with_tls(&settings, &TlsSettings { trust, identity })?,
            base_url: server.as_str().trim_end_matches('/').to_owned(),
            token,
        })
    }

    /// `None` if the object, or its resource type, does not exist.
    pub(crate) async fn get_object(&self, path: &str) -> Result<Option<Value>> {
        match self.send_request(self.build_request(Method::GET, path)).await {
            Err(error) if get_error_status(&error) == Some(StatusCode::NOT_FOUND) => Ok(None),
            result => result.map(Some),
        }
    }

    pub(crate) async fn list_objects(&self, path: &str) -> Result<Vec<Value>> {
        let mut list = self.send_request(self.build_request(Method::GET, path)).await?;
        match list.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => Ok(items),
            Some(Value::Null) => Ok(Vec::new()),
            _ => anyhow::bail!("{}{path} returned no list of objects", self.base_url),
        }
    }

    /// Fails with HTTP 409 if the object has changed since its `resourceVersion`.
    pub(crate) async fn replace_object(&self, path: &str, object: &Value) -> Result<()> {
        self.send_request(self.build_request(Method::PUT, path).json(object)).await.map(drop)
    }

    pub(crate) async fn merge_object(&self, path: &str, patch: &Value) -> Result<()> {
        let request = self.build_request(Method::PATCH, path);
        let request = request.header(CONTENT_TYPE, "application/merge-patch+json");
        self.send_request(request.body(patch.to_string())).await.map(drop)
    }

    /// Creates or updates the object with server-side apply, taking over the fields that it sets.
    pub(crate) async fn apply_object(&self, path: &str, object: &Value) -> Result<()> {
        let query =
            [("fieldManager", FIELD_MANAGER), ("force", "true"), ("fieldValidation", "Strict")];
        let request = self.build_request(Method::PATCH, path).query(&query);
        let request = request.header(CONTENT_TYPE, "application/apply-patch+yaml");
        self.send_request(request.body(object.to_string())).await.map(drop)
    }

    /// Discovers the path of `object`. `None` while the API server does not serve its kind.
    pub(crate) async fn find_object_path(&self, object: &Value) -> Result<Option<String>> {
        let api_version = as_text(&object["apiVersion"]);
        let mut path = match api_version.split_once('/') {
            Some((group, version)) => {
                format!("/apis/{}/{}", encode_segment(group), encode_segment(version))
            }
            None => format!("/api/{}", encode_segment(api_version)),
        };
        let Some(discovery) = self.get_object(&path).await? else { return Ok(None) };
        // Subresources, such as `deployments/status`, have the kind of their parent.
        let resource = as_list(&discovery["resources"]).iter().find(|resource| {
            resource["kind"] == object["kind"] && !as_text(&resource["name"]).contains('/')
        });
        let Some(resource) = resource else { return Ok(None) };
        if resource["namespaced"] == true {
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
            path += &format!("/namespaces/{}", encode_segment(namespace));
        }
        let name = encode_segment(as_text(&object["metadata"]["name"]));
        Ok(Some(format!("{path}/{}/{name}", as_text(&resource["name"]))))
    }

    fn build_request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.build_request(method, format!("{}{path}", self.base_url));
        let request = request.header(ACCEPT, "application/json");
        match &self.token {
            Some(token) => request.bearer_auth(token.expose()),
            None => request,
        }
    }

    async fn send_request(&self, request: RequestBuilder) -> Result<Value> {
        let response = self.http.send_request(request).await?;
        if !response.status().is_success() {
            return Err(RequestError::from_response(response).await.into());
        }
        let path = response.url().path().to_owned();
        let body = self.http.read_body(response, MAX_RESPONSE_BYTES).await?;
        serde_json::from_slice(&body)
            .with_context(|| format!("parsing the response of {}{path}", self.base_url))
    }
}

/// Encodes an object's name for a path.
pub(crate) fn encode_segment(name: &str) -> String {
    utf8_percent_encode(name, PATH_SEGMENT).to_string()
}

/// Whether the API server rejected the content of a request, so that a retry would fail too.
pub(crate) fn is_invalid_request(error: &anyhow::Error) -> bool {
    matches!(
        get_error_status(error),
        Some(
            StatusCode::BAD_REQUEST
                | StatusCode::UNPROCESSABLE_ENTITY
                | StatusCode::UNSUPPORTED_MEDIA_TYPE
                | StatusCode::PAYLOAD_TOO_LARGE
        )
    )
}

/// Whether the object was changed or deleted after the caller had read it.
pub(crate) fn is_stale_request(error: &anyhow::Error) -> bool {
    matches!(get_error_status(error), Some(StatusCode::CONFLICT | StatusCode::NOT_FOUND))
}

fn get_error_status(error: &anyhow::Error) -> Option<StatusCode> {
    RequestError::find_in(error)?.status
}

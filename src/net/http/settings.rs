//! The settings of an HTTP client: trusted CAs, proxies, retries and allowed hosts.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::base::environment::Environment;
use crate::base::secret::Secret;

#[derive(Clone, Default)]
pub(crate) struct HttpSettings {
    /// CAs to trust in addition to the system's, as PEM.
    pub cas: Vec<String>,
    /// Trust the public CAs instead of this machine's, as a node does.
    pub ignores_local_cas: bool,
    pub proxies: ProxySettings,
    pub retry_policy: RetryPolicy,
    /// If set, the only hosts that may be contacted, each with addresses that override DNS. A
    /// request to any other fails with `HostNotAllowed`.
    pub hosts: Option<BTreeMap<String, Vec<IpAddr>>>,
}

/// How the server and the client authenticate to each other.
#[derive(Clone, Default)]
pub(crate) struct TlsSettings {
    pub trust: ServerTrust,
    pub identity: Option<ClientIdentity>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ServerTrust {
    #[default]
    SystemAndExtraCas,
    /// Only `HttpSettings::cas`.
    OnlyExtraCas,
    /// The certificate whose DER encoding has this SHA-256, whatever its names, dates and issuer.
    Fingerprint([u8; 32]),
}

#[derive(Clone)]
pub(crate) struct ClientIdentity {
    /// The client's certificate, followed by its intermediate CAs.
    pub certificate_pem: String,
    /// In PKCS #1, PKCS #8 or SEC 1 format.
    pub key_pem: Secret,
}

#[derive(Clone, Copy)]
pub(crate) struct RetryPolicy {
    /// How often a request is retried after a transient error.
    pub retries: u32,
    /// The seconds without progress after which a transfer is aborted and retried.
    pub stall_timeout: u32,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { retries: 6, stall_timeout: 60 }
    }
}

/// By default, connections are direct.
#[derive(Clone, Default)]
pub(crate) struct ProxySettings {
    pub(super) http: Option<String>,
    pub(super) https: Option<String>,
    pub(super) no_proxy: String,
}

impl ProxySettings {
    /// Reads `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`, or their lower-case forms.
    pub(crate) fn from_environment(environment: &Environment) -> Self {
        let fallback = get_proxy_variable(environment, "ALL_PROXY");
        Self {
            http: get_proxy_variable(environment, "HTTP_PROXY").or(fallback.clone()),
            https: get_proxy_variable(environment, "HTTPS_PROXY").or(fallback),
            no_proxy: get_proxy_variable(environment, "NO_PROXY").unwrap_or_default(),
        }
    }

    /// Sends every request through the proxy at `url`, or directly if it is `None`.
    pub(crate) fn from_url(url: Option<String>) -> Self {
        Self { http: url.clone(), https: url, no_proxy: String::new() }
    }
}

fn get_proxy_variable(environment: &Environment, name: &str) -> Option<String> {
    [name, &name.to_lowercase()]
        .into_iter()
        .filter_map(|name| environment.get_variable(name))
        .find(|value| !value.trim().is_empty())
        .map(str::to_owned)
}

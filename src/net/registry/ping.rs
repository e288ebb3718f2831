//! The first request to a registry, `GET /v2/`, which decides between HTTPS and plain HTTP.

use anyhow::Result;
use reqwest::{Method, Response};
use url::Url;

use crate::base::image_ref::DOCKER_HUB;
use crate::net::http::{HttpClient, RequestError, TlsHosts, TransportFailure};

const DOCKER_HUB_API_HOST: &str = "registry-1.docker.io";

pub(super) struct TransportPolicy {
    pub allows_plain_http: bool,
    pub tls_hosts: TlsHosts,
}

/// Returns the registry's base URL and its response, without retries.
///
/// Plain HTTP needs evidence that the registry has no TLS: the server responds to the handshake
/// with another protocol, or port 443 is closed. A timeout, a reset or a status is no evidence.
pub(super) async fn ping_registry(
    http: &HttpClient,
    host: &str,
    policy: &TransportPolicy,
) -> Result<(Url, Response)> {
    let api_host = if host == DOCKER_HUB { DOCKER_HUB_API_HOST } else { host };
    let https_url: Url = format!("https://{api_host}/v2/").parse()?;
    let error = match http.send_request(http.build_request(Method::GET, https_url.clone())).await {
        Ok(response) => return Ok((https_url, response)),
        Err(error) => error,
    };
    if is_public_registry(&https_url) || policy.tls_hosts.contains(&https_url) {
        return Err(error);
    }
    let http_url: Url = format!("http://{api_host}/v2/").parse()?;
    let uses_other_port = http_url.port_or_known_default() != https_url.port_or_known_default();
    match RequestError::find_in(&error).and_then(|error| error.transport) {
        Some(TransportFailure::NotTls) if !policy.allows_plain_http => {
            return Err(error.context("use --plain-http for a registry without TLS"));
        }
        Some(TransportFailure::NotTls) => {}
        Some(TransportFailure::ConnectionRefused)
            if policy.allows_plain_http && uses_other_port => {}
        _ => return Err(error),
    }
    let response = http.send_request(http.build_request(Method::GET, http_url.clone())).await?;
    Ok((http_url, response))
}

/// These registries always have TLS, so a server without it must not receive the pull secret.
fn is_public_registry(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    ["quay.io", DOCKER_HUB_API_HOST].contains(&host)
        || [".redhat.io", ".redhat.com"].iter().any(|domain| host.ends_with(domain))
}

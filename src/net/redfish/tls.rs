//! Which certificate a BMC must present.

use anyhow::{Error, Result};
use reqwest::Method;
use rustls::CertificateError;
use url::Url;

use super::error::RedfishError;
use crate::net::http::{
    HttpClient, HttpSettings, RequestError, RetryPolicy, ServerTrust, TlsSettings,
};

/// Longer than any timeout of `RedfishClient`, which applies its own.
const STALL_TIMEOUT_SECONDS: u32 = 3600;

#[derive(Clone)]
pub(crate) enum BmcTrust {
    /// This host's CAs.
    SystemCas,
    /// Only the CAs in this PEM bundle.
    Ca(String),
    /// Only the certificate with this SHA-256 hash.
    Fingerprint([u8; 32]),
    /// Whichever certificate the BMC presents first.
    Unverified,
}

/// The client never uses a proxy: BMCs are on a management network.
pub(super) async fn create_http_client(url: &Url, trust: &BmcTrust) -> Result<HttpClient> {
    match trust {
        BmcTrust::SystemCas => build_client(ServerTrust::SystemAndExtraCas, None),
        BmcTrust::Ca(pem) => build_client(ServerTrust::OnlyExtraCas, Some(pem)),
        BmcTrust::Fingerprint(fingerprint) => {
            build_client(ServerTrust::Fingerprint(*fingerprint), None)
        }
        BmcTrust::Unverified => {
            build_client(ServerTrust::Fingerprint(fetch_fingerprint(url).await?), None)
        }
    }
}

fn build_client(trust: ServerTrust, ca: Option<&String>) -> Result<HttpClient> {
    let settings = HttpSettings {
        cas: ca.into_iter().cloned().collect(),
        retry_policy: RetryPolicy { retries: 0, stall_timeout: STALL_TIMEOUT_SECONDS },
        ..HttpSettings::default()
    };
    HttpClient::with_tls(&settings, &TlsSettings { trust, identity: None })
}

/// Pins a fingerprint that no certificate has, so that the handshake fails and reports the actual one.
async fn fetch_fingerprint(url: &Url) -> Result<[u8; 32]> {
    let client = build_client(ServerTrust::Fingerprint([0; 32]), None)?;
    let result = client.send_request_once(client.build_request(Method::GET, url.clone())).await;
    let error = result.err().unwrap_or_else(|| Error::msg("the BMC presented no TLS certificate"));
    RequestError::find_in(&error).and_then(RequestError::get_presented_fingerprint).ok_or(error)
}

/// Replaces a certificate error with one that has the fingerprint to pin.
pub(super) async fn add_fingerprint(error: Error, url: &Url) -> Error {
    let Some(request_error) = RequestError::find_in(&error) else { return error };
    if let Some(fingerprint) = request_error.get_presented_fingerprint() {
        let cause = "does not have the pinned fingerprint".to_owned();
        return RedfishError::UntrustedCertificate { cause, fingerprint }.into();
    }
    let cause = match &request_error.tls {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            "is self-signed or from an unknown CA".to_owned()
        }
        Some(rustls::Error::InvalidCertificate(cause)) => format!("is invalid ({cause})"),
        _ => return error,
    };
    match fetch_fingerprint(url).await {
        Ok(fingerprint) => RedfishError::UntrustedCertificate { cause, fingerprint }.into(),
        Err(_) => error,
    }
}

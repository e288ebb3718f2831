//! Typed errors of HTTP requests.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, iter};

use reqwest::header::RETRY_AFTER;
use reqwest::{Response, StatusCode};
use rustls::CertificateError;
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc2822;
use url::Url;

const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_SERVER_MESSAGE_CHARS: usize = 300;

/// A failed request. [`RequestError::find_in`] finds it in an error chain.
#[derive(Clone, Debug)]
pub(crate) struct RequestError {
    /// The response's status, if the server responded.
    pub status: Option<StatusCode>,
    /// The TLS error, if there was one.
    pub tls: Option<rustls::Error>,
    /// Why there was no response, if there was none.
    pub transport: Option<TransportFailure>,
    /// Whether a retry may succeed.
    pub is_transient: bool,
    pub(super) retry_after: Option<Duration>,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransportFailure {
    ConnectionRefused,
    /// The server responded to the TLS handshake with another protocol.
    NotTls,
    /// Any other TLS error, such as an untrusted certificate.
    Tls,
    Timeout,
    Other,
}

impl RequestError {
    pub(crate) fn find_in(error: &anyhow::Error) -> Option<&Self> {
        error.downcast_ref()
    }

    pub(crate) fn new_transient(url: &Url, cause: impl fmt::Display) -> Self {
        // The query is omitted, because it may contain a token.
        let message = format!("{}{}: {cause}", url.origin().ascii_serialization(), url.path());
        Self {
            status: None,
            tls: None,
            transport: None,
            is_transient: true,
            retry_after: None,
            message,
        }
    }

    pub(super) fn from_timeout(url: &Url, timeout: Duration) -> Self {
        let cause = format!("timed out: no data for {} s", timeout.as_secs());
        Self { transport: Some(TransportFailure::Timeout), ..Self::new_transient(url, cause) }
    }

    pub(super) fn from_transport_error(url: &Url, error: &reqwest::Error) -> Self {
        let tls = iter_causes(error).find_map(|cause| cause.downcast_ref::<rustls::Error>());
        let transport = classify_transport_error(error, tls);
        let root_cause = iter_causes(error).last().map(ToString::to_string).unwrap_or_default();
        let cause = match tls {
            _ if transport == TransportFailure::NotTls => {
                "the server does not support TLS".to_owned()
            }
            Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                format!("{root_cause}; name the CA that signed the server's certificate")
            }
            Some(tls) => find_fingerprint_mismatch(tls).map_or(root_cause, ToString::to_string),
            None => root_cause,
        };
        Self {
            tls: tls.cloned(),
            transport: Some(transport),
            is_transient: tls.is_none() && !error.is_builder(),
            ..Self::new_transient(url, cause)
        }
    }

    /// An unexpected status, with the server's error message if the body has one.
    pub(crate) async fn from_response(mut response: Response) -> Self {
        let status = response.status();
        let retry_after = response.headers().get(RETRY_AFTER);
        let retry_after = retry_after.and_then(|value| parse_retry_after(value.to_str().ok()?));
        let server_message = match tokio::time::timeout(ERROR_BODY_TIMEOUT, response.chunk()).await
        {
            Ok(Ok(Some(body))) => parse_error_message(&body),
            _ => None,
        };
        let cause = match server_message {
            Some(message) => format!("HTTP {status} ({message})"),
            None => format!("HTTP {status}"),
        };
        Self {
            status: Some(status),
            is_transient: is_retryable_status(status),
            retry_after,
            ..Self::new_transient(response.url(), cause)
        }
    }

    /// The SHA-256 of the server's certificate, if it is not the pinned one.
    pub(crate) fn get_presented_fingerprint(&self) -> Option<[u8; 32]> {
        Some(find_fingerprint_mismatch(self.tls.as_ref()?)?.presented)
    }

    /// Whether the status is HTTP 401 or 403.
    pub(crate) fn is_access_denied(&self) -> bool {
        matches!(self.status, Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
    }
}

fn find_fingerprint_mismatch(error: &rustls::Error) -> Option<&FingerprintMismatch> {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
        _ => None,
    }
}

pub(super) fn is_retryable_status(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504)
}

fn classify_transport_error(
    error: &reqwest::Error,
    tls: Option<&rustls::Error>,
) -> TransportFailure {
    let is_refused = iter_causes(error)
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::ConnectionRefused);
    match tls {
        Some(rustls::Error::InvalidMessage(_)) if error.is_connect() => TransportFailure::NotTls,
        Some(_) => TransportFailure::Tls,
        None if is_refused => TransportFailure::ConnectionRefused,
        None => TransportFailure::Other,
    }
}

/// `io::Error::source` skips the error that it wraps, and TLS errors are wrapped twice.
fn iter_causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    })
}

/// `Retry-After` is a number of seconds or a date.
fn parse_retry_after(text: &str) -> Option<Duration> {
    text.trim().parse().ok().map(Duration::from_secs).or_else(|| {
        let date = OffsetDateTime::parse(text.trim(), &Rfc2822).ok()?;
        (date - OffsetDateTime::now_utc()).try_into().ok()
    })
}

/// The first message of a registry's error document, or the message of a Kubernetes `Status`.
fn parse_error_message(body: &[u8]) -> Option<String> {
    let document: Value = serde_json::from_slice(body).ok()?;
    let error = document.pointer("/errors/0").unwrap_or(&document);
    let summary = error["message"].as_str()?;
    // Quay's message is a constant, and the cause is in the detail.
    let detail = &error["detail"];
    let detail =
        [&detail["message"], &detail["reason"], detail].into_iter().find_map(Value::as_str);
    let message = match detail.filter(|detail| !summary.contains(detail)) {
        Some(detail) => format!("{summary}: {detail}"),
        None => summary.to_owned(),
    };
    Some(message.chars().filter(|c| !c.is_control()).take(MAX_SERVER_MESSAGE_CHARS).collect())
}

impl fmt::Display for RequestError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl Error for RequestError {}

/// The server's certificate is not the pinned one.
#[derive(Debug)]
pub(super) struct FingerprintMismatch {
    pub presented: [u8; 32],
}

impl fmt::Display for FingerprintMismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "the server's certificate has the SHA-256 fingerprint {}, which is not the pinned one",
            hex::encode(self.presented)
        )
    }
}

impl Error for FingerprintMismatch {}

/// A host that was not contacted, because `HttpSettings::hosts` doesn't list it.
#[derive(Clone, Debug)]
pub(crate) struct HostNotAllowed(pub String);

impl fmt::Display for HostNotAllowed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "host {} is not in the list of allowed hosts", self.0)
    }
}

impl Error for HostNotAllowed {}

/// An error that can be cached and returned to several callers.
#[derive(Clone)]
pub(crate) struct SharedError(Arc<anyhow::Error>);

impl SharedError {
    pub(crate) fn new(error: anyhow::Error) -> Self {
        Self(Arc::new(error))
    }

    /// A copy with the same messages, in which this module's errors keep their types.
    pub(crate) fn to_error(&self) -> anyhow::Error {
        let root_cause = self.0.root_cause();
        let root_cause = if let Some(error) = root_cause.downcast_ref::<RequestError>() {
            anyhow::Error::new(error.clone())
        } else if let Some(error) = root_cause.downcast_ref::<HostNotAllowed>() {
            anyhow::Error::new(error.clone())
        } else {
            anyhow::Error::msg(root_cause.to_string())
        };
        let contexts = self.0.chain().rev().skip(1).map(ToString::to_string);
        contexts.fold(root_cause, anyhow::Error::context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_retry_after_as_seconds_or_date() {
        assert_eq!(parse_retry_after(" 7 "), Some(Duration::from_secs(7)));
        assert!(
            parse_retry_after("Fri, 31 Dec 2100 23:59:59 GMT").unwrap() > Duration::from_secs(3600)
        );
        assert_eq!(parse_retry_after("Fri, 31 Dec 1999 23:59:59 GMT"), None);
        assert_eq!(parse_retry_after("soon"), None);
    }

    #[test]
    fn shared_error_preserves_types_and_messages() {
        let url = "https://a.test/v2/".parse().unwrap();
        let timeout = RequestError::from_timeout(&url, Duration::from_secs(1));
        let original = anyhow::Error::new(timeout).context("inner").context("outer");
        let expected_message = format!("{original:#}");
        let copy = SharedError::new(original).to_error();
        assert_eq!(format!("{copy:#}"), expected_message);
        assert_eq!(
            RequestError::find_in(&copy).unwrap().transport,
            Some(TransportFailure::Timeout)
        );

        let copy = SharedError::new(HostNotAllowed("b.test".into()).into()).to_error();
        assert_eq!(copy.downcast_ref::<HostNotAllowed>().unwrap().0, "b.test");
    }
}

//! Typed errors of Redfish requests.

use std::fmt;
use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::resource::iter_array;
use crate::base::format::sanitize_text;
use crate::net::http::RequestError;

/// The message IDs with which a BMC asks for the same request later.
const BUSY_MESSAGE_IDS: [&str; 7] = [
    // iDRAC: not ready, a configuration is pending, a job is running.
    "SYS518",
    "LC068",
    "RAC0679",
    // iDRAC 10, for power-on just after power-off.
    "ActionParameterValueConflict",
    // iLO.
    "UnableToModifyDuringSystemPOST",
    "InvalidOperationForSystemState",
    "ServiceTemporarilyUnavailable",
];

#[derive(Debug)]
pub(crate) enum RedfishError {
    /// The BMC's certificate failed verification, so nothing was sent.
    UntrustedCertificate {
        cause: String,
        fingerprint: [u8; 32],
    },
    /// HTTP 401.
    Unauthorized,
    NoVirtualDrive,
    Rejected(ErrorResponse),
    Timeout {
        awaited: String,
        timeout: Duration,
    },
}

impl fmt::Display for RedfishError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UntrustedCertificate { cause, .. } => {
                write!(formatter, "its TLS certificate {cause}")
            }
            Self::Unauthorized => formatter.write_str("it rejected the credentials (HTTP 401)"),
            Self::NoVirtualDrive => formatter.write_str("it has no virtual CD or DVD drive"),
            Self::Rejected(response) => response.fmt(formatter),
            Self::Timeout { awaited, timeout } => {
                write!(formatter, "timed out after {} s waiting for {awaited}", timeout.as_secs())
            }
        }
    }
}

impl std::error::Error for RedfishError {}

/// A response with an unsuccessful status.
#[derive(Debug)]
pub(crate) struct ErrorResponse {
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) status: StatusCode,
    pub(super) body: Value,
}

impl ErrorResponse {
    pub(super) fn find_in(error: &anyhow::Error) -> Option<&Self> {
        match error.downcast_ref()? {
            RedfishError::Rejected(response) => Some(response),
            _ => None,
        }
    }

    fn iter_messages(&self) -> impl Iterator<Item = &Value> {
        iter_array(&self.body["error"]["@Message.ExtendedInfo"])
    }

    pub(super) fn is_busy(&self) -> bool {
        let ids = self
            .iter_messages()
            .map(|message| &message["MessageId"])
            .chain([&self.body["error"]["code"]]);
        let mut names = ids.filter_map(|id| id.as_str()?.rsplit('.').next());
        names.any(|name| BUSY_MESSAGE_IDS.contains(&name))
    }

    pub(super) fn is_server_error(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 429 | 500 | 502..=504)
    }

    /// Whether the error refers to a request parameter. BMCs put its name in `RelatedProperties`,
    /// in `MessageArgs` or only in the message.
    pub(super) fn refers_to_parameter(&self, name: &str) -> bool {
        self.body["error"].to_string().contains(name)
    }
}

impl fmt::Display for ErrorResponse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} returned HTTP {}", self.method, self.path, self.status)?;
        let specific = self
            .iter_messages()
            .find_map(|message| message["Message"].as_str().or(message["MessageId"].as_str()));
        match specific.or(self.body["error"]["message"].as_str()) {
            Some(message) => write!(formatter, " ({})", sanitize_text(message)),
            None => Ok(()),
        }
    }
}

/// Whether `error` is a response with one of `statuses`.
pub(super) fn has_status(error: &anyhow::Error, statuses: &[u16]) -> bool {
    ErrorResponse::find_in(error)
        .is_some_and(|response| statuses.contains(&response.status.as_u16()))
}

/// Whether the BMC was unreachable or busy, so that a later attempt may succeed.
pub(crate) fn is_transient_error(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(RedfishError::Rejected(response)) => response.is_busy() || response.is_server_error(),
        Some(RedfishError::Timeout { .. }) => true,
        Some(_) => false,
        None => RequestError::find_in(error).is_some_and(|error| error.is_transient),
    }
}

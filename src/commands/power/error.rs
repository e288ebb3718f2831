//! The errors of a machine, and their fixes.

use std::fmt;

use anyhow::Error;

use crate::base::format::format_truncated_list;
use crate::model::cluster::MacAddress;
use crate::net::http::{RequestError, TransportFailure};
use crate::net::redfish::{self, RedfishError};

/// The BMC may belong to another machine than the node's.
#[derive(Debug)]
pub(crate) enum MacError {
    Mismatch { expected: MacAddress, actual: Vec<MacAddress> },
    NotReported { expected: MacAddress },
    NotConfigured,
}

impl fmt::Display for MacError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mismatch { expected, actual } => write!(
                formatter,
                "its machine does not have the node's MAC address {expected}, but {}",
                format_truncated_list(actual)
            ),
            Self::NotReported { expected } => {
                write!(formatter, "it lists no MAC address to compare with the node's, {expected}")
            }
            Self::NotConfigured => {
                formatter.write_str("the node has no `mac` to identify its machine by")
            }
        }
    }
}

impl std::error::Error for MacError {}

/// The change to cluster.yaml or the network that fixes `error`, where its type shows that.
pub(crate) fn suggest_fix(error: &Error) -> Option<String> {
    if let Some(RedfishError::UntrustedCertificate { fingerprint, .. }) = error.downcast_ref() {
        return Some(format!(
            "set `bmc.ca` to the certificate's CA, or compare this fingerprint with the one on the \
             BMC's console and add the line to the node's `bmc`:\n    fingerprint: sha256:{}",
            hex::encode(fingerprint)
        ));
    }
    let transport_failure = RequestError::find_in(error).and_then(|error| error.transport);
    let fix = match (error.downcast_ref(), error.downcast_ref(), transport_failure) {
        (Some(RedfishError::Unauthorized), ..) => {
            "check `bmc.username` and `bmc.password`, and that the account is not locked"
        }
        (Some(RedfishError::NoVirtualDrive), ..) => {
            "enable or license virtual media on the BMC, or boot from the network with a redfish:// address"
        }
        (_, Some(MacError::Mismatch { .. }), _) => {
            "correct the node's `bmc.address` or `mac`; if the BMC omits that network card, set `bmc.verifyMac: false`"
        }
        (_, Some(MacError::NotReported { .. }), _) => {
            "power the machine on once so that the BMC discovers its network cards, or set `bmc.verifyMac: false`"
        }
        (_, Some(MacError::NotConfigured), _) => {
            "add the node's `mac`, or set `bmc.verifyMac: false`"
        }
        (.., Some(TransportFailure::NotTls)) => {
            "for a BMC without TLS, append +http to the scheme of `bmc.address`"
        }
        (.., Some(_)) => "check `bmc.address`, and that this host can reach the management network",
        _ => return None,
    };
    Some(fix.to_owned())
}

/// An error with the node and BMC that it is about. `{:#}` prints the fix on a line of its own.
#[derive(Debug)]
pub(crate) struct MachineError {
    pub(super) subject: String,
    pub cause: Error,
}

impl MachineError {
    /// The message without the fix.
    pub(crate) fn describe_problem(&self) -> String {
        format!("{}: {:#}", self.subject, self.cause)
    }
}

impl fmt::Display for MachineError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.describe_problem())?;
        match suggest_fix(&self.cause) {
            Some(fix) => write!(
                formatter,
                "\nhelp: {fix}\nhelp: run `oc-upi build` after editing the cluster file"
            ),
            None => Ok(()),
        }
    }
}

impl std::error::Error for MachineError {}

/// Whether the BMC was unreachable or busy, so that a later attempt may succeed.
pub(crate) fn is_transient_error(error: &Error) -> bool {
    let cause = error.downcast_ref::<MachineError>().map(|error| &error.cause);
    cause.is_some_and(redfish::is_transient_error)
}

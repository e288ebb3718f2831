//! The base manifests, from either renderer, and the edits that a UPI install needs.

pub(crate) mod builtin;
pub(crate) mod edits;

use crate::base::secret::Secret;

/// The values for which the installer would query the cloud or its host.
#[derive(Clone, Default)]
pub(crate) struct CloudInputs {
    /// The ID of the public hosted zone on AWS, or the name of the public managed zone on GCP.
    pub public_zone: Option<String>,
    /// An AWS credentials file or a GCP service account key, for the cluster to keep.
    pub credentials: Option<Secret>,
}

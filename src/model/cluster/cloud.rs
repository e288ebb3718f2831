//! The settings of cluster.yaml that AWS and GCP share.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::format;
use super::{ClusterSpec, Platform, SecretSource};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CloudSettings {
    /// The region, such as `us-east-2` or `us-central1`.
    #[schemars(with = "format::Name")]
    #[expect(dead_code, reason = "defines the schema; the value is read from the document")]
    pub region: String,
    /// The zones to spread nodes over. Default: the region's first three, or those of the subnets.
    #[serde(default)]
    #[schemars(with = "Vec<format::Name>")]
    #[expect(dead_code, reason = "defines the schema; the value is read from the document")]
    pub zones: Vec<String>,
    /// Publish the API and ingress only inside the network.
    #[serde(default)]
    pub private: bool,
    /// The public DNS zone of `baseDomain`: its ID on AWS, its name on GCP. An installer looks it
    /// up if it is omitted.
    pub public_zone: Option<String>,
    /// The RHCOS image: an AMI ID, or `projects/P/global/images/NAME`. Default: the release's.
    pub image: Option<String>,
    /// Long-lived keys for the cluster: an AWS credentials file with a `[default]` profile, or a GCP
    /// service account's JSON key. Either this or `ccoctl` is required.
    pub credentials: Option<SecretSource>,
    /// The output directory of `ccoctl`, with `manifests/` and `tls/`, for short-lived credentials.
    #[schemars(with = "Option<super::schema::format::Path>")]
    pub ccoctl: Option<PathBuf>,
    /// How operators get their credentials. Default: `Manual` with `ccoctl`, `Passthrough` on a
    /// shared VPC, and otherwise the cluster's choice.
    pub credentials_mode: Option<CredentialsMode>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum CredentialsMode {
    Mint,
    Passthrough,
    Manual,
}

impl ClusterSpec {
    /// The section of the cluster's platform, on AWS and GCP.
    pub(crate) fn cloud_settings(&self) -> Option<&CloudSettings> {
        match self.platform {
            Platform::Aws => self.aws.as_ref().map(|aws| &aws.cloud),
            Platform::Gcp => self.gcp.as_ref().map(|gcp| &gcp.cloud),
            Platform::BareMetal | Platform::Vsphere | Platform::Aro => None,
        }
    }
}

//! The `gcp` settings of cluster.yaml.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::cloud::CloudSettings;
use super::schema::format;

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Gcp {
    /// The ID of the project that contains the cluster.
    #[expect(dead_code, reason = "defines the schema; the value is read from the document")]
    pub project: String,
    #[serde(flatten)]
    pub cloud: CloudSettings,
    /// An existing network. Default: a new one that spans `network.machine`.
    pub network: Option<ExistingNetwork>,
    /// Labels for every resource.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExistingNetwork {
    /// The network's name.
    #[schemars(with = "format::Name")]
    #[expect(dead_code, reason = "defines the schema; the value is read from the document")]
    pub name: String,
    /// The host project, if the network is a shared VPC.
    pub project: Option<String>,
    /// The subnet of the masters and the bootstrap node.
    #[schemars(with = "format::Name")]
    #[expect(dead_code, reason = "defines the schema; the value is read from the document")]
    pub control_plane_subnet: String,
    /// The subnet of the workers.
    #[schemars(with = "format::Name")]
    #[expect(dead_code, reason = "defines the schema; the value is read from the document")]
    pub compute_subnet: String,
}

//! The `aws` settings of cluster.yaml.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::cloud::CloudSettings;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Aws {
    #[serde(flatten)]
    pub cloud: CloudSettings,
    /// The IDs of an existing VPC's subnets: in each zone a private one and, unless the cluster is
    /// private, a public one. Default: a new VPC that spans `network.machine`.
    #[serde(default)]
    pub subnets: Vec<String>,
    /// The ID of an existing private hosted zone of that VPC. Default: a new one.
    #[expect(dead_code, reason = "defines the schema; the value is read from the document")]
    pub private_zone: Option<String>,
    /// Tags for every resource.
    #[serde(default)]
    #[expect(dead_code, reason = "defines the schema; the value is read from the document")]
    pub tags: BTreeMap<String, String>,
}

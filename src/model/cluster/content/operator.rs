//! The entries of `operators:`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::cluster::schema::format;

/// Its OperatorGroup watches every namespace.
pub(crate) const GLOBAL_OPERATORS_NAMESPACE: &str = "openshift-operators";

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Operator {
    /// The package's name in its catalog, such as `local-storage-operator`.
    #[schemars(with = "format::Name")]
    pub package: String,
    /// The channel to follow. Default: the package's default channel.
    pub channel: Option<String>,
    /// The version to start from, by its full name, such as `web-terminal.v1.13.0`.
    /// Default: the channel's head.
    #[serde(rename = "startingCSV")]
    pub starting_csv: Option<String>,
    /// With `Manual`, the first install and each update wait for approval. Default: `Automatic`.
    #[serde(default)]
    pub approval: Approval,
    /// Where the operator runs. Default: `openshift-operators`, from where it watches every
    /// namespace.
    #[schemars(with = "Option<format::Name>")]
    pub namespace: Option<String>,
    /// The namespaces that it watches, or `[]` for all. Default: its `namespace`.
    #[schemars(with = "Option<Vec<format::Name>>")]
    pub target_namespaces: Option<Vec<String>>,
    /// `redhat-operators`, `certified-operators`, `community-operators`, `redhat-marketplace` or
    /// a catalog image. Default: the release's `redhat-operators`; on OKD, `community-operators`.
    pub catalog: Option<String>,
    /// In place of `catalog`, a CatalogSource that the cluster already has, as `NAME` or
    /// `NAMESPACE/NAME`. Nothing is mirrored for it.
    pub source: Option<String>,
    /// Registries of its images, other than the catalog's registry and the well-known public ones.
    #[serde(default)]
    #[schemars(with = "Vec<format::Registry>")]
    pub registries: Vec<String>,
    /// The Subscription's `spec.config`, such as `env` or `nodeSelector`.
    pub config: Option<Map<String, Value>>,
}

impl Operator {
    pub(crate) fn get_install_namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(GLOBAL_OPERATORS_NAMESPACE)
    }

    /// The namespaces that the operator watches; empty for all.
    pub(crate) fn list_target_namespaces(&self) -> Vec<&str> {
        match (&self.target_namespaces, self.get_install_namespace()) {
            (Some(targets), _) => targets.iter().map(String::as_str).collect(),
            (None, GLOBAL_OPERATORS_NAMESPACE) => Vec::new(),
            (None, namespace) => vec![namespace],
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Approval {
    #[default]
    Automatic,
    Manual,
}

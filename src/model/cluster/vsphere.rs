//! The `vsphere` settings of cluster.yaml.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::format;
use super::{SecretSource, TextInput};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Vsphere {
    #[serde(flatten)]
    pub vcenter: Vcenter,
    #[serde(flatten)]
    pub placement: TopologyNames,
    /// Spreads nodes over several vSphere clusters. Each inherits the fields that it doesn't set.
    #[serde(default)]
    pub failure_domains: Vec<FailureDomain>,
    /// Create a DRS rule that keeps the masters of a compute cluster on separate hosts. Default:
    /// `true`.
    pub anti_affinity: Option<bool>,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Vcenter {
    /// vCenter's host name or address, without scheme or port.
    #[schemars(with = "format::Host")]
    pub server: String,
    /// vCenter's port. Default: 443.
    #[schemars(range(min = 1))]
    pub port: Option<u16>,
    /// The account that the cluster uses, such as `openshift@vsphere.local`.
    pub user: TextInput,
    /// That account's password.
    pub password: SecretSource,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TopologyNames {
    /// The datacenter's name. Required here or in each failure domain, as are the next three.
    pub datacenter: Option<String>,
    /// The compute cluster's name or inventory path.
    pub cluster: Option<String>,
    /// The datastore's name or inventory path.
    pub datastore: Option<String>,
    /// The port group.
    pub network: Option<String>,
    /// The name or inventory path of the machines' folder. Default: the cluster's name.
    pub folder: Option<String>,
    /// The resource pool's name or inventory path. Default: the compute cluster's root pool.
    pub resource_pool: Option<String>,
    /// The name or inventory path of an existing RHCOS template. Default: import the release's OVA.
    pub template: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct FailureDomain {
    /// Its name, which a node's `zone` refers to.
    #[schemars(with = "format::Name")]
    pub name: String,
    /// The datacenter's tag in the category `openshift-region`.
    pub region: String,
    /// The compute cluster's tag in the category `openshift-zone`. Default: `name`.
    pub zone: Option<String>,
    /// Its vCenter. Default: the section's.
    pub vcenter: Option<Vcenter>,
    #[serde(flatten)]
    pub placement: TopologyNames,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DataDiskSpec {
    /// The disk's name, which is unique on its node.
    #[schemars(with = "format::Name")]
    pub name: String,
    /// Its size in GiB.
    #[serde(rename = "sizeGiB")]
    #[schemars(range(min = 1, max = 63488))]
    pub size_gib: u32,
    /// How the datastore allocates it. Default: `Thin`.
    #[serde(default, rename = "provisioningMode")]
    pub provisioning_mode: ProvisioningMode,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum ProvisioningMode {
    #[default]
    Thin,
    Thick,
    EagerlyZeroed,
}

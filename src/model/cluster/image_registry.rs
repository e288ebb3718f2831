//! The `imageRegistry:` section of cluster.yaml.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::format;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ImageRegistrySpec {
    /// Where images are stored. With `emptyDir`, they are lost whenever the registry's pod is replaced.
    pub storage: RegistryStorage,
    /// The volume's size in GiB, with `pvc` and `nfs`. Default: 100.
    #[serde(rename = "sizeGiB")]
    #[schemars(range(min = 1))]
    pub size_gib: Option<u32>,
    /// The claim's StorageClass, with `pvc`. Default: the cluster's default class.
    #[schemars(with = "Option<format::Name>")]
    pub storage_class: Option<String>,
    /// The claim's access mode, with `pvc`. Default: `ReadWriteOnce`, which allows one replica.
    pub access_mode: Option<AccessMode>,
    /// The export to mount. Required with `nfs`.
    pub nfs: Option<NfsExport>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum RegistryStorage {
    EmptyDir,
    Pvc,
    Nfs,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum AccessMode {
    ReadWriteOnce,
    ReadWriteMany,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct NfsExport {
    /// The NFS server's host name or address.
    #[schemars(with = "format::Host")]
    pub server: String,
    /// The absolute path of the export on that server.
    pub path: String,
}

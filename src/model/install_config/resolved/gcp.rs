//! `platform.gcp`, and the GCP settings of machine pools.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decode::{deserialize_enabled, deserialize_value};
use super::machine_pool::PlatformPools;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct GcpPlatform {
    #[serde(rename = "projectID")]
    pub project_id: String,
    pub region: String,
    /// The name of an existing VPC.
    pub network: Option<String>,
    /// The host project of a shared VPC.
    #[serde(rename = "networkProjectID")]
    pub network_project_id: Option<String>,
    pub control_plane_subnet: Option<String>,
    pub compute_subnet: Option<String>,
    pub user_labels: Vec<GcpLabel>,
    pub user_tags: Vec<GcpTag>,
    #[serde(rename = "userProvisionedDNS", deserialize_with = "deserialize_enabled")]
    pub user_provisioned_dns: bool,
    pub dns: GcpDns,
    /// A Private Service Connect endpoint.
    pub endpoint: Option<GcpEndpoint>,
    /// `None` on releases without the field.
    pub firewall_rules_management: Option<FirewallRulesManagement>,
    #[serde(skip)]
    pub pools: PlatformPools<GcpMachinePool>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct GcpLabel {
    pub key: String,
    pub value: String,
}

/// A Resource Manager tag, as opposed to a machine pool's network tags.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct GcpTag {
    #[serde(rename = "parentID")]
    pub parent_id: String,
    pub key: String,
    pub value: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct GcpDns {
    pub private_zone: GcpDnsZone,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct GcpDnsZone {
    pub name: Option<String>,
    #[serde(rename = "projectID")]
    pub project_id: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct GcpEndpoint {
    pub name: String,
    pub cluster_use_only: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum FirewallRulesManagement {
    Managed,
    Unmanaged,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct GcpMachinePool {
    pub zones: Vec<String>,
    #[serde(rename = "type")]
    pub instance_type: Option<String>,
    /// Network tags.
    pub tags: Vec<String>,
    pub os_image: Option<GcpImage>,
    pub os_disk: GcpOsDisk,
    pub service_account: Option<String>,
    #[serde(deserialize_with = "deserialize_enabled")]
    pub secure_boot: bool,
    /// `Migrate` or `Terminate`.
    pub on_host_maintenance: Option<String>,
    /// `Disabled`, `Enabled`, or a technology such as `IntelTrustedDomainExtensions`.
    pub confidential_compute: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct GcpImage {
    pub name: String,
    pub project: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct GcpOsDisk {
    pub disk_type: Option<String>,
    #[serde(rename = "DiskSizeGB")]
    pub disk_size_gb: Option<u32>,
    pub encryption_key: GcpEncryptionKey,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GcpEncryptionKey {
    pub kms_key: Option<GcpKmsKey>,
    pub kms_key_service_account: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct GcpKmsKey {
    pub name: String,
    pub key_ring: String,
    #[serde(rename = "projectID")]
    pub project_id: Option<String>,
    pub location: Option<String>,
}

impl GcpPlatform {
    pub(super) fn from_config(config: &Value) -> Result<Self> {
        Ok(Self {
            pools: PlatformPools::from_config(config, "gcp")?,
            ..deserialize_value(&config["platform"]["gcp"], "platform.gcp")?
        })
    }

    pub(crate) fn has_shared_vpc(&self) -> bool {
        self.network.is_some() && self.network_project_id.is_some()
    }

    /// Such clouds have their own API domain, domain-scoped projects and `u-` regions.
    pub(crate) fn is_sovereign_cloud(&self) -> bool {
        self.project_id.contains(':') && self.region.starts_with("u-")
    }

    /// The resource name of `key`, which is in the cluster's project and region unless it names others.
    pub(crate) fn format_kms_key_path(&self, key: &GcpKmsKey) -> String {
        let project = key.project_id.as_ref().unwrap_or(&self.project_id);
        let location = key.location.as_ref().unwrap_or(&self.region);
        let GcpKmsKey { key_ring, name, .. } = key;
        format!("projects/{project}/locations/{location}/keyRings/{key_ring}/cryptoKeys/{name}")
    }
}

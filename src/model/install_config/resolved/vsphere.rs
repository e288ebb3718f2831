//! `platform.vsphere` in its flat and its zonal form, and the vSphere settings of machine pools.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decode::{create_empty_secret, deserialize_secret, deserialize_value};
use super::machine_pool::PlatformPools;
use crate::base::secret::Secret;
use crate::model::release::Release;

/// The name of the only failure domain on releases that have just the flat fields.
pub(crate) const FLAT_FAILURE_DOMAIN: &str = "default";

/// Both forms decode to at least one vCenter and one failure domain.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VspherePlatform {
    pub vcenters: Vec<Vcenter>,
    pub failure_domains: Vec<FailureDomain>,
    /// From `apiVIPs` or the older `apiVIP`.
    #[serde(rename = "apiVIPs")]
    pub api_vips: Vec<String>,
    #[serde(rename = "ingressVIPs")]
    pub ingress_vips: Vec<String>,
    pub load_balancer: Option<VsphereLoadBalancer>,
    pub dns_records_type: Option<String>,
    #[serde(rename = "clusterOSImage")]
    pub cluster_os_image: Option<String>,
    /// `thin`, `thick` or `eagerZeroedThick`.
    pub disk_type: Option<String>,
    pub node_networking: Option<NodeNetworking>,
    #[serde(skip)]
    pub pools: PlatformPools<VsphereMachinePool>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Vcenter {
    #[serde(default)]
    pub server: String,
    pub port: Option<u16>,
    #[serde(default)]
    pub user: String,
    #[serde(default = "create_empty_secret", deserialize_with = "deserialize_secret")]
    pub password: Secret,
    #[serde(default)]
    pub datacenters: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct FailureDomain {
    pub name: String,
    pub region: String,
    pub zone: String,
    /// The `server` of its vCenter.
    pub server: String,
    pub region_type: Option<String>,
    /// `ComputeCluster` or `HostGroup`.
    pub zone_type: Option<String>,
    pub topology: VsphereTopology,
}

/// `compute_cluster`, `datastore` and `folder` are inventory paths on releases with failure
/// domains, and as the user wrote them on older ones.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VsphereTopology {
    pub datacenter: String,
    pub compute_cluster: Option<String>,
    pub networks: Vec<String>,
    pub datastore: Option<String>,
    pub resource_pool: Option<String>,
    pub folder: Option<String>,
    pub template: Option<String>,
    #[serde(rename = "tagIDs")]
    pub tag_ids: Vec<String>,
    pub host_group: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct VsphereLoadBalancer {
    /// `OpenShiftManagedDefault` or `UserManaged`.
    #[serde(rename = "type")]
    pub load_balancer_type: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct NodeNetworking {
    pub external: NodeNetworkSelector,
    pub internal: NodeNetworkSelector,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeNetworkSelector {
    pub network: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub network_subnet_cidr: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude_network_subnet_cidr: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VsphereMachinePool {
    /// Names of failure domains.
    pub zones: Vec<String>,
    pub cpus: Option<u32>,
    pub cores_per_socket: Option<u32>,
    #[serde(rename = "memoryMB")]
    pub memory_mb: Option<u64>,
    pub os_disk: VsphereOsDisk,
    pub data_disks: Vec<VsphereDataDisk>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct VsphereOsDisk {
    #[serde(rename = "diskSizeGB")]
    pub disk_size_gb: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VsphereDataDisk {
    pub name: String,
    #[serde(rename = "sizeGiB")]
    pub size_gib: u32,
    /// `Thin`, `Thick` or `EagerlyZeroed`.
    pub provisioning_mode: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FlatFields {
    v_center: String,
    username: String,
    password: String,
    datacenter: String,
    cluster: Option<String>,
    network: Option<String>,
    default_datastore: Option<String>,
    resource_pool: Option<String>,
    folder: Option<String>,
    #[serde(rename = "apiVIP")]
    api_vip: Option<String>,
    #[serde(rename = "ingressVIP")]
    ingress_vip: Option<String>,
}

impl VspherePlatform {
    pub(super) fn from_config(config: &Value, release: &Release) -> Result<Self> {
        let settings = &config["platform"]["vsphere"];
        let mut vsphere: Self = deserialize_value(settings, "platform.vsphere")?;
        vsphere.pools = PlatformPools::from_config(config, "vsphere")?;
        // On later releases the installer's own conversion, in `defaults`, has done this.
        if !release.has_vsphere_failure_domains() {
            vsphere.convert_flat_fields(deserialize_value(settings, "platform.vsphere")?);
        }
        for domain in &mut vsphere.failure_domains {
            // That conversion writes `[""]` for a missing network.
            domain.topology.networks.retain(|network| !network.is_empty());
        }
        Ok(vsphere)
    }

    fn convert_flat_fields(&mut self, flat: FlatFields) {
        if self.api_vips.is_empty() {
            self.api_vips.extend(flat.api_vip);
        }
        if self.ingress_vips.is_empty() {
            self.ingress_vips.extend(flat.ingress_vip);
        }
        self.vcenters = vec![Vcenter {
            server: flat.v_center.clone(),
            port: None,
            user: flat.username,
            password: Secret::new(flat.password),
            datacenters: vec![flat.datacenter.clone()],
        }];
        self.failure_domains = vec![FailureDomain {
            name: FLAT_FAILURE_DOMAIN.to_owned(),
            server: flat.v_center,
            topology: VsphereTopology {
                datacenter: flat.datacenter,
                compute_cluster: flat.cluster,
                networks: flat.network.into_iter().collect(),
                datastore: flat.default_datastore,
                resource_pool: flat.resource_pool,
                folder: flat.folder,
                ..VsphereTopology::default()
            },
            ..FailureDomain::default()
        }];
    }

    pub(crate) fn find_vcenter(&self, server: &str) -> Option<&Vcenter> {
        self.vcenters.iter().find(|vcenter| vcenter.server == server)
    }

    /// Whether the cluster serves its own VIPs, and so needs no external load balancer.
    pub(crate) fn has_managed_load_balancer(&self) -> bool {
        let balancer = self.load_balancer.as_ref();
        let balancer_type = balancer.and_then(|balancer| balancer.load_balancer_type.as_deref());
        !self.api_vips.is_empty() && balancer_type != Some("UserManaged")
    }
}

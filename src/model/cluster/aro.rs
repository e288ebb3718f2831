//! The `aro` settings of cluster.yaml: Azure Red Hat OpenShift.

use std::collections::BTreeMap;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::format;
use super::{Cluster, Role, SecretSource};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Aro {
    /// The ID of the Azure subscription.
    pub subscription: String,
    /// The region, such as `eastus`.
    #[schemars(with = "format::Name")]
    pub region: String,
    /// An existing resource group for the cluster object. Default: a new one, `<name>-rg`.
    pub resource_group: Option<String>,
    /// The group that Azure creates for the cluster's machines. Default: `aro-<domain>`.
    pub managed_resource_group: Option<String>,
    /// The cluster's domain. Without a dot, Azure manages it under `<region>.aroapp.io`.
    /// Default: `<name>.<baseDomain>`.
    #[schemars(with = "Option<format::Name>")]
    pub domain: Option<String>,
    /// The cluster's service principal, which no other cluster may use.
    pub service_principal: ServicePrincipal,
    /// The object ID of the ARO resource provider in your tenant:
    /// `az ad sp show --id f1dd0a37-89c6-4e07-bcd1-ffd3d43d8875 --query id`.
    pub resource_provider_object_id: String,
    /// Publish the API and ingress only inside the network.
    #[serde(default)]
    pub private: bool,
    /// Send outbound traffic through the subnets' route tables. Needs `private` and `vnet`.
    #[serde(default)]
    pub user_defined_routing: bool,
    /// An existing virtual network. Default: a new one that spans `network.machine`, or else
    /// `10.0.0.0/22`, with half for the masters and half for the workers.
    pub vnet: Option<Vnet>,
    /// The pod CIDR. Default: `10.128.0.0/14`.
    #[serde(default = "default_pod_cidr")]
    #[schemars(with = "format::Cidr")]
    pub pod_cidr: IpNet,
    /// The service CIDR. Default: `172.30.0.0/16`.
    #[serde(default = "default_service_cidr")]
    #[schemars(with = "format::Cidr")]
    pub service_cidr: IpNet,
    /// The masters' VM size. Default: `Standard_D8s_v5`.
    pub master_size: Option<String>,
    /// The workers' VM size. Default: `Standard_D4s_v5`.
    pub worker_size: Option<String>,
    /// The workers' disk size in GiB. Default: 128.
    #[serde(rename = "workerDiskGiB")]
    pub worker_disk_gib: Option<u32>,
    /// Tags for every resource.
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServicePrincipal {
    /// Its application (client) ID.
    pub client_id: String,
    /// Its object ID: `az ad sp show --id CLIENT_ID --query id`.
    pub object_id: String,
    /// Its client secret.
    pub secret: SecretSource,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all(deserialize = "camelCase"))]
pub(crate) struct Vnet {
    /// The network's name.
    pub name: String,
    /// The network's resource group.
    pub resource_group: String,
    /// The name of the masters' subnet.
    pub master_subnet: String,
    /// The name of the workers' subnet.
    pub worker_subnet: String,
    /// Keep the network security groups that both subnets already have.
    #[serde(default)]
    pub preconfigured_nsg: bool,
    /// The resource IDs of the subnets' NAT gateways, on which the principals need a role too.
    #[serde(default)]
    pub nat_gateways: Vec<String>,
}

fn default_pod_cidr() -> IpNet {
    IpNet::new_assert([10, 128, 0, 0].into(), 14)
}

fn default_service_cidr() -> IpNet {
    IpNet::new_assert([172, 30, 0, 0].into(), 16)
}

impl Aro {
    pub(crate) fn resolve_domain(&self, cluster: &Cluster) -> String {
        self.domain.clone().unwrap_or_else(|| cluster.domain())
    }

    pub(crate) fn resolve_resource_group(&self, cluster: &Cluster) -> String {
        self.resource_group.clone().unwrap_or_else(|| format!("{}-rg", cluster.spec.name))
    }

    /// Without `managedResourceGroup`, the Terraform provider derives the name from the domain.
    pub(crate) fn resolve_managed_resource_group(&self, cluster: &Cluster) -> String {
        let default = format!("aro-{}", self.resolve_domain(cluster));
        self.managed_resource_group.clone().unwrap_or(default)
    }

    /// The CIDR of the network that is created when there is no `vnet`.
    pub(crate) fn get_new_network_cidr(cluster: &Cluster) -> IpNet {
        let default = IpNet::new_assert([10, 0, 0, 0].into(), 22);
        cluster.spec.network.machine.first().copied().unwrap_or(default)
    }

    pub(crate) fn get_worker_count(cluster: &Cluster) -> u16 {
        cluster.spec.workers.unwrap_or(3)
    }

    pub(crate) fn worker_disk_gib(&self) -> u32 {
        self.worker_disk_gib.unwrap_or(128)
    }

    pub(crate) fn get_vm_size(&self, role: Role) -> &str {
        if role == Role::Worker {
            self.worker_size.as_deref().unwrap_or("Standard_D4s_v5")
        } else {
            self.master_size.as_deref().unwrap_or("Standard_D8s_v5")
        }
    }
}

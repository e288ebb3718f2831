//! `platform.aws`, and the AWS settings of machine pools.

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decode::{deserialize_enabled, deserialize_value};
use super::machine_pool::PlatformPools;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AwsPlatform {
    pub region: String,
    /// Existing subnets, from `vpc.subnets` or the older `subnets`.
    #[serde(skip)]
    pub subnets: Vec<AwsSubnet>,
    /// The ID of an existing private hosted zone.
    pub hosted_zone: Option<String>,
    pub hosted_zone_role: Option<String>,
    #[serde(rename = "userProvisionedDNS", deserialize_with = "deserialize_enabled")]
    pub user_provisioned_dns: bool,
    pub user_tags: IndexMap<String, String>,
    pub propagate_user_tags: bool,
    pub service_endpoints: Vec<ServiceEndpoint>,
    /// Of the ingress load balancer.
    pub lb_type: AwsLoadBalancerType,
    pub public_ipv4_pool: Option<String>,
    /// `None` on releases without the field.
    pub ip_family: Option<IpFamily>,
    /// A pool without `amiID` has the deprecated `platform.aws.amiID`.
    #[serde(skip)]
    pub pools: PlatformPools<AwsMachinePool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct AwsSubnet {
    pub id: String,
    pub roles: Vec<AwsSubnetRole>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct AwsSubnetRole {
    /// Such as `ClusterNode` or `IngressControllerLB`.
    #[serde(rename = "type")]
    pub role_type: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct ServiceEndpoint {
    pub name: String,
    pub url: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum AwsLoadBalancerType {
    #[serde(rename = "NLB")]
    Network,
    /// The installer treats every value but `NLB` as this.
    #[default]
    #[serde(other)]
    Classic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum IpFamily {
    #[serde(rename = "IPv4")]
    Ipv4,
    #[serde(rename = "DualStackIPv4Primary")]
    DualStackIpv4Primary,
    #[serde(rename = "DualStackIPv6Primary")]
    DualStackIpv6Primary,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AwsMachinePool {
    pub zones: Vec<String>,
    #[serde(rename = "type")]
    pub instance_type: Option<String>,
    #[serde(rename = "amiID")]
    pub ami_id: Option<String>,
    pub iam_role: Option<String>,
    pub iam_profile: Option<String>,
    pub root_volume: AwsRootVolume,
    pub metadata_service: AwsMetadataService,
    #[serde(rename = "additionalSecurityGroupIDs")]
    pub additional_security_group_ids: Vec<String>,
    pub cpu_options: AwsCpuOptions,
    pub host_placement: Option<AwsHostPlacement>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct AwsRootVolume {
    /// In GiB.
    pub size: Option<u32>,
    #[serde(rename = "type")]
    pub volume_type: Option<String>,
    pub iops: Option<u32>,
    /// In MiB/s.
    pub throughput: Option<u32>,
    #[serde(rename = "kmsKeyARN")]
    pub kms_key_arn: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct AwsMetadataService {
    /// `Required` (IMDSv2 only) or `Optional`.
    pub authentication: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AwsCpuOptions {
    /// `Disabled` or `AMDEncryptedVirtualizationNestedPaging`.
    pub confidential_compute: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AwsHostPlacement {
    /// `AnyAvailable` or `DedicatedHost`.
    pub affinity: Option<String>,
    pub dedicated_host: Vec<AwsDedicatedHost>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct AwsDedicatedHost {
    pub id: String,
}

/// The fields of `platform.aws` that differ between releases.
#[derive(Default, Deserialize)]
#[serde(default)]
struct VersionedFields {
    #[serde(rename = "amiID")]
    ami_id: Option<String>,
    subnets: Vec<String>,
    vpc: Vpc,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Vpc {
    subnets: Vec<AwsSubnet>,
}

impl AwsPlatform {
    pub(super) fn from_config(config: &Value) -> Result<Self> {
        let settings = &config["platform"]["aws"];
        let mut aws: Self = deserialize_value(settings, "platform.aws")?;
        let versioned: VersionedFields = deserialize_value(settings, "platform.aws")?;
        aws.subnets = versioned.vpc.subnets;
        if aws.subnets.is_empty() {
            let ids = versioned.subnets.into_iter();
            aws.subnets = ids.map(|id| AwsSubnet { id, roles: Vec::new() }).collect();
        }
        aws.pools = PlatformPools::from_config(config, "aws")?;
        let PlatformPools { default, control_plane, worker, edge } = &mut aws.pools;
        for pool in [default, control_plane, worker].into_iter().chain(edge) {
            pool.ami_id = pool.ami_id.take().or_else(|| versioned.ami_id.clone());
        }
        Ok(aws)
    }
}

impl AwsSubnet {
    pub(crate) fn has_role(&self, role_type: &str) -> bool {
        self.roles.iter().any(|role| role.role_type == role_type)
    }
}

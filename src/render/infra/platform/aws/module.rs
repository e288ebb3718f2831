//! The AWS Terraform module and its variables.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexMap;
use ipnet::IpNet;
use serde::Serialize;

use super::resources::{get_pool_image, needs_presigned_url, normalize_endpoint_url};
use crate::base::file_set::FileSet;
use crate::base::template::template;
use crate::model::install_config::resolved::{AwsMachinePool, AwsPlatform, IpFamily};
use crate::render::infra::platform::cloud::{CloudResources, CloudVariables, PoolVariables};
use crate::render::infra::platform::inputs::ModuleInputs;
use crate::render::infra::platform::terraform::render_cluster_module;

#[derive(Serialize)]
struct AwsVariables<'a> {
    #[serde(flatten)]
    cloud: CloudVariables<'a>,
    cluster_id: &'a str,
    pools: PoolVariables<AwsPoolVariables<'a>>,
    subnets: Vec<&'a str>,
    subnet_roles: BTreeMap<&'a str, Vec<&'a str>>,
    ipv6: Ipv6Variables,
    private_zone: Option<&'a str>,
    private_zone_role: Option<&'a str>,
    service_endpoints: BTreeMap<&'a str, String>,
    tags: &'a IndexMap<String, String>,
    names: MachineSetNames,
}

#[derive(Serialize)]
struct AwsPoolVariables<'a> {
    image: Option<&'a str>,
    volume_iops: Option<u32>,
    volume_throughput: Option<u32>,
    kms_key_arn: Option<&'a str>,
    /// `required` or `optional`.
    metadata_tokens: Option<String>,
    iam_profile: Option<&'a str>,
    iam_role: Option<&'a str>,
    security_group_ids: &'a [String],
    /// `enabled`, or `None`.
    amd_sev_snp: Option<&'static str>,
}

#[derive(Serialize)]
struct Ipv6Variables {
    machine_cidrs: Vec<IpNet>,
    primary: bool,
}

/// The names by which the release's MachineSets find resources.
#[derive(Serialize)]
struct MachineSetNames {
    node_security_group: String,
    private_subnet: String,
}

pub(crate) fn render_terraform_module(
    inputs: &ModuleInputs,
    aws: &AwsPlatform,
    resources: &CloudResources,
) -> Result<FileSet> {
    let endpoints = aws.service_endpoints.iter();
    let machine_networks = inputs.config.networking.machine_networks.iter().copied();
    let variables = AwsVariables {
        cloud: CloudVariables::new(inputs, resources),
        cluster_id: &inputs.context.identity.cluster_id,
        pools: PoolVariables {
            master: AwsPoolVariables::new(aws, &aws.pools.control_plane),
            worker: AwsPoolVariables::new(aws, &aws.pools.worker),
        },
        subnets: aws.subnets.iter().map(|subnet| subnet.id.as_str()).collect(),
        subnet_roles: group_subnets_by_role(aws),
        ipv6: Ipv6Variables {
            machine_cidrs: machine_networks.filter(|cidr| cidr.addr().is_ipv6()).collect(),
            primary: aws.ip_family == Some(IpFamily::DualStackIpv6Primary),
        },
        private_zone: aws.hosted_zone.as_deref(),
        private_zone_role: aws.hosted_zone_role.as_deref(),
        service_endpoints: endpoints
            .map(|endpoint| (endpoint.name.as_str(), normalize_endpoint_url(&endpoint.url)))
            .collect(),
        tags: &aws.user_tags,
        names: MachineSetNames::new(inputs),
    };
    // Only the presigned variant requires the `external` provider.
    let bootstrap_url_source = if needs_presigned_url(inputs, aws) {
        template!("aws/presigned_url.tf")
    } else {
        template!("aws/s3_url.tf")
    };
    let sources = [
        template!("aws/main.tf"),
        template!("aws/network.tf"),
        template!("aws/security.tf"),
        template!("aws/iam.tf"),
        template!("aws/api.tf"),
        template!("aws/bootstrap.tf"),
        template!("aws/nodes.tf"),
        template!("terraform/cloud.tf"),
        bootstrap_url_source,
    ];
    render_cluster_module(inputs.context, &sources, variables)
}

fn group_subnets_by_role(aws: &AwsPlatform) -> BTreeMap<&str, Vec<&str>> {
    let mut subnets_by_role: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for subnet in &aws.subnets {
        for role in &subnet.roles {
            subnets_by_role.entry(role.role_type.as_str()).or_default().push(subnet.id.as_str());
        }
    }
    subnets_by_role
}

impl<'a> AwsPoolVariables<'a> {
    fn new(aws: &AwsPlatform, pool: &'a AwsMachinePool) -> Self {
        let confidential_compute = pool.cpu_options.confidential_compute.as_deref();
        Self {
            image: get_pool_image(aws, pool),
            volume_iops: pool.root_volume.iops,
            volume_throughput: pool.root_volume.throughput,
            kms_key_arn: pool.root_volume.kms_key_arn.as_deref(),
            metadata_tokens: pool.metadata_service.authentication.as_deref().map(str::to_lowercase),
            iam_profile: pool.iam_profile.as_deref(),
            iam_role: pool.iam_role.as_deref(),
            security_group_ids: &pool.additional_security_group_ids,
            amd_sev_snp: (confidential_compute == Some("AMDEncryptedVirtualizationNestedPaging"))
                .then_some("enabled"),
        }
    }
}

impl MachineSetNames {
    fn new(inputs: &ModuleInputs) -> Self {
        let infra_id = inputs.infra_id();
        if inputs.config.release.has_cluster_api_aws_names() {
            Self {
                node_security_group: format!("{infra_id}-node"),
                private_subnet: format!("{infra_id}-subnet-private-"),
            }
        } else {
            Self {
                node_security_group: format!("{infra_id}-worker-sg"),
                private_subnet: format!("{infra_id}-private-"),
            }
        }
    }
}

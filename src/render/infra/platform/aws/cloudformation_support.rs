//! The settings that the installer's CloudFormation templates have no parameter for
//! (openshift/installer ca2b0eb131, upi/aws/cloudformation).

use indexmap::IndexSet;

use super::resources::DEFAULT_VOLUME_TYPE;
use crate::model::cluster::Role;
use crate::model::install_config::resolved::{AwsMachinePool, AwsPlatform};
use crate::render::infra::platform::cloud::CloudResources;
use crate::render::infra::platform::inputs::ModuleInputs;

pub(crate) const MAX_ZONE_COUNT: usize = 3;
const MASTER_COUNT: usize = 3;
const ROOT_VOLUME_GIB: u32 = 120;

/// Describes each setting that stacks from those templates would ignore.
pub(crate) fn list_unsupported_settings(
    inputs: &ModuleInputs,
    aws: &AwsPlatform,
    resources: &CloudResources,
) -> IndexSet<&'static str> {
    let machines = resources.machines.values();
    let masters: Vec<_> = machines.clone().filter(|machine| machine.role == Role::Master).collect();
    let master_types: IndexSet<_> =
        masters.iter().map(|master| &master.size.instance_type).collect();
    let has_other_disk_size = machines
        .clone()
        .any(|machine| machine.role != Role::Bootstrap && machine.size.disk_gib != ROOT_VOLUME_GIB);
    let has_ipv6 =
        inputs.config.networking.machine_networks.iter().any(|cidr| cidr.addr().is_ipv6());
    let mut conditions = vec![
        (inputs.config.is_private(), "`publish: Internal`"),
        (masters.len() != MASTER_COUNT, "a number of masters other than three"),
        (master_types.len() > 1, "masters with different instance types"),
        (has_other_disk_size, "a disk size other than 120 GiB"),
        (has_ipv6, "an IPv6 machine network"),
        (aws.hosted_zone.is_some(), "`hostedZone`"),
        (aws.subnets.iter().any(|subnet| !subnet.roles.is_empty()), "`vpc.subnets[].roles`"),
        (inputs.infra_id().starts_with("internal-"), "a cluster name that starts with `internal`"),
        (
            aws.subnets.is_empty() && !has_leading_zones(resources),
            "`zones` other than the region's first one, two or three, in a new VPC",
        ),
    ];
    conditions.extend(list_pool_conditions(&aws.pools.control_plane));
    if inputs.iter_nodes().any(|node| node.role == Role::Worker) {
        conditions.extend(list_pool_conditions(&aws.pools.worker));
    }
    conditions.into_iter().filter_map(|(applies, setting)| applies.then_some(setting)).collect()
}

/// The VPC template takes only a number of zones.
fn has_leading_zones(resources: &CloudResources) -> bool {
    let suffixes = &["a", "b", "c"][..resources.zones.len().min(MAX_ZONE_COUNT)];
    resources.zones.iter().all(|zone| {
        zone.strip_prefix(resources.region).is_some_and(|suffix| suffixes.contains(&suffix))
    })
}

fn list_pool_conditions(pool: &AwsMachinePool) -> [(bool, &'static str); 8] {
    let volume = &pool.root_volume;
    let volume_type = volume.volume_type.as_deref().unwrap_or(DEFAULT_VOLUME_TYPE);
    let confidential_compute = pool.cpu_options.confidential_compute.as_deref();
    [
        (!["gp2", DEFAULT_VOLUME_TYPE].contains(&volume_type), "`rootVolume.type`"),
        (volume.iops.is_some(), "`rootVolume.iops`"),
        (volume.throughput.is_some(), "`rootVolume.throughput`"),
        (volume.kms_key_arn.is_some(), "`rootVolume.kmsKeyARN`"),
        (pool.metadata_service.authentication.as_deref() == Some("Required"), "`metadataService`"),
        (pool.iam_role.is_some(), "`iamRole`"),
        (!pool.additional_security_group_ids.is_empty(), "`additionalSecurityGroupIDs`"),
        (confidential_compute.is_some_and(|policy| policy != "Disabled"), "`cpuOptions`"),
    ]
}

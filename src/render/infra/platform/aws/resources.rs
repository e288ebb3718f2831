//! The machines, images and bootstrap URL that Terraform and CloudFormation both use.

use anyhow::Result;

use crate::model::cluster::{Node, Role};
use crate::model::install_config::platform::instance_types::select_aws_family;
use crate::model::install_config::platform::machine_size::{
    compute_cloud_cpu_count, select_disk_gib, select_pool,
};
use crate::model::install_config::resolved::{AwsMachinePool, AwsPlatform};
use crate::render::infra::platform::cloud::{
    CloudResources, MachineSize, format_bucket_name, get_section_image, list_cloud_machines,
};
use crate::render::infra::platform::inputs::ModuleInputs;

pub(crate) const DEFAULT_VOLUME_TYPE: &str = "gp3";

pub(crate) fn resolve_resources<'a>(
    inputs: &'a ModuleInputs,
    aws: &'a AwsPlatform,
) -> Result<CloudResources<'a>> {
    let zones = aws.pools.control_plane.zones.iter().chain(&aws.pools.worker.zones);
    // An HTTPS URL has the pointer config trust the endpoint's CA.
    let bootstrap_url = match find_s3_endpoint(aws) {
        Some(endpoint) => format!("{endpoint}/{}/bootstrap.ign", format_bucket_name(inputs)),
        None => format_s3_url(inputs),
    };
    Ok(CloudResources {
        region: &aws.region,
        zones: zones.map(String::as_str).collect(),
        image: select_default_image(inputs, aws),
        bootstrap_url,
        machines: list_cloud_machines(inputs, |node| select_machine_size(inputs, aws, node))?,
    })
}

pub(crate) fn format_s3_url(inputs: &ModuleInputs) -> String {
    format!("s3://{}/bootstrap.ign", format_bucket_name(inputs))
}

/// Ignition fetches `s3://` from the standard endpoint and, before v2.23, without the proxy
/// (coreos/ignition v2.21.0, internal/resource/url.go). A new VPC has a gateway endpoint for that.
pub(crate) fn needs_presigned_url(inputs: &ModuleInputs, aws: &AwsPlatform) -> bool {
    let is_proxied = inputs.config.select_proxy("https", "s3.amazonaws.com").is_some();
    find_s3_endpoint(aws).is_some() || (is_proxied && !aws.subnets.is_empty())
}

pub(crate) fn find_s3_endpoint(aws: &AwsPlatform) -> Option<String> {
    let endpoint = aws.service_endpoints.iter().find(|endpoint| endpoint.name == "s3")?;
    Some(normalize_endpoint_url(&endpoint.url))
}

/// The installer accepts an endpoint without a scheme.
pub(crate) fn normalize_endpoint_url(url: &str) -> String {
    let url = url.trim_end_matches('/');
    if url.contains("://") { url.to_owned() } else { format!("https://{url}") }
}

/// The AMI that `pool` specifies itself, as opposed to one that it inherits.
pub(crate) fn get_pool_image<'a>(aws: &AwsPlatform, pool: &'a AwsMachinePool) -> Option<&'a str> {
    pool.ami_id.as_deref().filter(|_| pool.ami_id != aws.pools.default.ami_id)
}

pub(crate) fn select_role_image(
    inputs: &ModuleInputs,
    aws: &AwsPlatform,
    role: Role,
) -> Option<String> {
    let pool_image = get_pool_image(aws, select_pool(&aws.pools, role));
    pool_image.map(str::to_owned).or_else(|| select_default_image(inputs, aws))
}

fn select_default_image(inputs: &ModuleInputs, aws: &AwsPlatform) -> Option<String> {
    get_section_image(inputs)
        .or_else(|| aws.pools.default.ami_id.clone())
        .or_else(|| find_release_image(inputs, &aws.region))
        .or_else(|| aws.pools.control_plane.ami_id.clone())
}

fn find_release_image(inputs: &ModuleInputs, region: &str) -> Option<String> {
    let stream = inputs.context.stream.as_ref()?;
    let images = stream.get_cloud_images(inputs.config.architecture(), "aws");
    images["regions"][region]["image"].as_str().map(str::to_owned)
}

fn select_machine_size<'a>(
    inputs: &ModuleInputs,
    aws: &'a AwsPlatform,
    node: &Node,
) -> MachineSize<'a> {
    let pool = select_pool(&aws.pools, node.role);
    let specified_type = node.settings.instance_type.as_ref().or(pool.instance_type.as_ref());
    let instance_type = specified_type.cloned().unwrap_or_else(|| {
        let family = select_aws_family(inputs.config.architecture(), &inputs.config.release);
        family
            .format_instance_type(compute_cloud_cpu_count(&inputs.context.cluster.inventory, node))
    });
    MachineSize {
        instance_type,
        is_default_type: specified_type.is_none(),
        disk_gib: select_disk_gib(node, pool.root_volume.size),
        disk_type: pool.root_volume.volume_type.as_deref().unwrap_or(DEFAULT_VOLUME_TYPE),
    }
}

//! The GCP Terraform module and its variables.

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use super::cloud::{
    CloudResources, CloudVariables, MachineSize, PoolVariables, format_bucket_name,
    get_section_image, list_cloud_machines, render_user_data,
};
use super::inputs::ModuleInputs;
use super::outputs::{Outputs, build_outputs};
use super::terraform::render_cluster_module;
use crate::base::file_set::FileSet;
use crate::base::template::{Template, template};
use crate::model::cluster::Node;
use crate::model::install_config::platform::instance_types::{
    select_gcp_disk_type, select_gcp_family,
};
use crate::model::install_config::platform::machine_size::{
    compute_cloud_cpu_count, select_disk_gib, select_pool,
};
use crate::model::install_config::resolved::{
    FirewallRulesManagement, GcpMachinePool, GcpPlatform, GcpTag,
};

const MAX_USER_DATA_SIZE: usize = 256 << 10;

const MODULE_SOURCES: &[Template] = &[
    template!("gcp/main.tf"),
    template!("gcp/network.tf"),
    template!("gcp/firewall.tf"),
    template!("gcp/iam.tf"),
    template!("gcp/api.tf"),
    template!("gcp/bootstrap.tf"),
    template!("gcp/nodes.tf"),
    template!("terraform/cloud.tf"),
];

#[derive(Serialize)]
struct GcpVariables<'a> {
    #[serde(flatten)]
    cloud: CloudVariables<'a>,
    project: &'a str,
    pools: PoolVariables<GcpPoolVariables<'a>>,
    network: Option<NetworkVariables<'a>>,
    cluster_manages_firewall: bool,
    labels: IndexMap<&'a str, &'a str>,
    resource_tags: Vec<ResourceTag<'a>>,
    private_zone: PrivateZone<'a>,
    sign_bootstrap_url: bool,
}

#[derive(Serialize)]
struct GcpPoolVariables<'a> {
    image: Option<String>,
    kms_key: Option<String>,
    kms_key_service_account: Option<&'a str>,
    network_tags: &'a [String],
    service_account: Option<&'a str>,
    secure_boot: bool,
    /// `MIGRATE` or `TERMINATE`.
    on_host_maintenance: Option<String>,
    confidential_instance_type: Option<&'static str>,
}

#[derive(Serialize)]
struct NetworkVariables<'a> {
    name: &'a str,
    project: Option<&'a str>,
    master_subnet: Option<&'a str>,
    worker_subnet: Option<&'a str>,
}

#[derive(Serialize)]
struct ResourceTag<'a> {
    parent: String,
    key: &'a str,
    value: &'a str,
}

#[derive(Serialize)]
struct PrivateZone<'a> {
    name: String,
    project: &'a str,
    may_exist: bool,
}

pub(crate) fn render_gcp_files(inputs: &ModuleInputs, gcp: &GcpPlatform) -> Result<FileSet> {
    let zones = gcp.pools.control_plane.zones.iter().chain(&gcp.pools.worker.zones);
    let resources = CloudResources {
        region: &gcp.region,
        zones: zones.map(String::as_str).collect(),
        image: select_default_image(inputs, gcp),
        bootstrap_url: format_gcs_url(inputs),
        machines: list_cloud_machines(inputs, |node| select_machine_size(inputs, gcp, node))?,
    };
    let is_unmanaged = gcp.firewall_rules_management == Some(FirewallRulesManagement::Unmanaged);
    let labels = gcp.user_labels.iter();
    let variables = GcpVariables {
        cloud: CloudVariables::new(inputs, &resources),
        project: &gcp.project_id,
        pools: PoolVariables {
            master: GcpPoolVariables::new(gcp, &gcp.pools.control_plane),
            worker: GcpPoolVariables::new(gcp, &gcp.pools.worker),
        },
        network: gcp.network.as_deref().map(|name| NetworkVariables {
            name,
            project: gcp.network_project_id.as_deref(),
            master_subnet: gcp.control_plane_subnet.as_deref(),
            worker_subnet: gcp.compute_subnet.as_deref(),
        }),
        cluster_manages_firewall: !is_unmanaged && !gcp.has_shared_vpc(),
        labels: labels.map(|label| (label.key.as_str(), label.value.as_str())).collect(),
        resource_tags: gcp.user_tags.iter().map(ResourceTag::new).collect(),
        private_zone: PrivateZone::new(inputs, gcp),
        sign_bootstrap_url: needs_signed_url(inputs, gcp),
    };
    let mut files = render_cluster_module(inputs.context, MODULE_SOURCES, variables)?;
    files.merge(render_user_data(inputs, &resources.bootstrap_url, MAX_USER_DATA_SIZE)?);
    Ok(files)
}

pub(crate) fn collect_gcp_outputs(inputs: &ModuleInputs, gcp: &GcpPlatform) -> Outputs {
    let master_image =
        get_pool_image(gcp, &gcp.pools.control_plane).or_else(|| select_default_image(inputs, gcp));
    build_outputs([
        ("project", gcp.project_id.as_str()),
        ("region", &gcp.region),
        ("image", &master_image.unwrap_or_default()),
        ("bootstrap_bucket", &format_bucket_name(inputs)),
        ("bootstrap_ignition_url", &format_gcs_url(inputs)),
    ])
}

fn format_gcs_url(inputs: &ModuleInputs) -> String {
    format!("gs://{}/bootstrap.ign", format_bucket_name(inputs))
}

/// Ignition fetches `gs://` without the proxy (coreos/ignition v2.21.0, internal/resource/url.go).
/// A new network has Private Google Access for that.
fn needs_signed_url(inputs: &ModuleInputs, gcp: &GcpPlatform) -> bool {
    let is_proxied = inputs.config.select_proxy("https", "storage.googleapis.com").is_some();
    !inputs.config.release.fetches_from_gcs() || (is_proxied && gcp.network.is_some())
}

fn select_machine_size<'a>(
    inputs: &ModuleInputs,
    gcp: &'a GcpPlatform,
    node: &Node,
) -> MachineSize<'a> {
    let pool = select_pool(&gcp.pools, node.role);
    let specified_type = node.settings.instance_type.as_ref().or(pool.instance_type.as_ref());
    let instance_type = specified_type.cloned().unwrap_or_else(|| {
        let cpu_count = compute_cloud_cpu_count(&inputs.context.cluster.inventory, node);
        select_gcp_family(inputs.config.architecture()).format_instance_type(cpu_count)
    });
    MachineSize {
        disk_gib: select_disk_gib(node, pool.os_disk.disk_size_gb),
        disk_type: pool
            .os_disk
            .disk_type
            .as_deref()
            .unwrap_or(select_gcp_disk_type(&instance_type)),
        instance_type,
        is_default_type: specified_type.is_none(),
    }
}

fn format_image_path(project: &str, name: &str) -> String {
    format!("projects/{project}/global/images/{name}")
}

fn format_os_image(pool: &GcpMachinePool) -> Option<String> {
    pool.os_image.as_ref().map(|image| format_image_path(&image.project, &image.name))
}

/// The image that `pool` specifies itself, as opposed to one that it inherits.
fn get_pool_image(gcp: &GcpPlatform, pool: &GcpMachinePool) -> Option<String> {
    let inherited = format_os_image(&gcp.pools.default);
    format_os_image(pool).filter(|image| inherited.as_ref() != Some(image))
}

fn select_default_image(inputs: &ModuleInputs, gcp: &GcpPlatform) -> Option<String> {
    get_section_image(inputs)
        .or_else(|| format_os_image(&gcp.pools.default))
        .or_else(|| find_release_image(inputs))
        .or_else(|| format_os_image(&gcp.pools.control_plane))
}

fn find_release_image(inputs: &ModuleInputs) -> Option<String> {
    let stream = inputs.context.stream.as_ref()?;
    let image = stream.get_cloud_images(inputs.config.architecture(), "gcp");
    Some(format_image_path(image["project"].as_str()?, image["name"].as_str()?))
}

impl<'a> GcpPoolVariables<'a> {
    fn new(gcp: &GcpPlatform, pool: &'a GcpMachinePool) -> Self {
        let encryption_key = &pool.os_disk.encryption_key;
        Self {
            image: get_pool_image(gcp, pool),
            kms_key: encryption_key.kms_key.as_ref().map(|key| gcp.format_kms_key_path(key)),
            kms_key_service_account: encryption_key.kms_key_service_account.as_deref(),
            network_tags: &pool.tags,
            service_account: pool.service_account.as_deref(),
            secure_boot: pool.secure_boot,
            on_host_maintenance: pool.on_host_maintenance.as_deref().map(str::to_uppercase),
            confidential_instance_type: match pool.confidential_compute.as_deref() {
                Some("Enabled" | "AMDEncryptedVirtualization") => Some("SEV"),
                Some("AMDEncryptedVirtualizationNestedPaging") => Some("SEV_SNP"),
                Some("IntelTrustedDomainExtensions") => Some("TDX"),
                Some(_) | None => None,
            },
        }
    }
}

impl<'a> ResourceTag<'a> {
    fn new(tag: &'a GcpTag) -> Self {
        // An organization ID is a number, and a project ID starts with a letter.
        let is_organization = tag.parent_id.bytes().all(|byte| byte.is_ascii_digit());
        let collection = if is_organization { "organizations" } else { "projects" };
        Self { parent: format!("{collection}/{}", tag.parent_id), key: &tag.key, value: &tag.value }
    }
}

impl<'a> PrivateZone<'a> {
    fn new(inputs: &ModuleInputs, gcp: &'a GcpPlatform) -> Self {
        let zone = &gcp.dns.private_zone;
        let default_name = format!("{}-private-zone", inputs.infra_id());
        Self {
            name: zone.name.clone().unwrap_or(default_name),
            project: zone.project_id.as_ref().unwrap_or(&gcp.project_id),
            may_exist: zone.name.is_some(),
        }
    }
}

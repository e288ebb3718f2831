//! What the AWS and GCP modules share: the variables of `terraform/cloud.tf`, and the user data.

use anyhow::{Result, ensure};
use indexmap::{IndexMap, IndexSet};
use ipnet::IpNet;
use serde::Serialize;

use super::inputs::ModuleInputs;
use crate::base::file_set::{FileMode, FileSet};
use crate::model::cluster::{Node, Role};
use crate::model::install_config::platform::get_public_zone;
use crate::model::placement::parse_zone_index;
use crate::render::ignition::nodes::render_bootstrap_pointer;

/// The values of those variables that each cloud determines in its own way.
pub(crate) struct CloudResources<'a> {
    pub region: &'a str,
    /// The zones of the machine pools.
    pub zones: IndexSet<&'a str>,
    /// For machines whose pool has no image of its own.
    pub image: Option<String>,
    /// The source in the bootstrap node's pointer config.
    pub bootstrap_url: String,
    /// By node name, in the order of creation.
    pub machines: IndexMap<&'a str, CloudMachine<'a>>,
}

#[derive(Serialize)]
pub(crate) struct CloudMachine<'a> {
    pub role: Role,
    /// `None` if Terraform selects the zone by `zone_index`.
    pub zone: Option<&'a str>,
    pub zone_index: Option<usize>,
    #[serde(flatten)]
    pub size: MachineSize<'a>,
}

#[derive(Serialize)]
pub(crate) struct MachineSize<'a> {
    pub instance_type: String,
    #[serde(skip)]
    pub is_default_type: bool,
    pub disk_gib: u32,
    pub disk_type: &'a str,
}

/// A value for each of the module's two machine pools.
#[derive(Serialize)]
pub(crate) struct PoolVariables<T> {
    pub master: T,
    pub worker: T,
}

#[derive(Serialize)]
pub(crate) struct CloudVariables<'a> {
    region: &'a str,
    zones: &'a IndexSet<&'a str>,
    base_domain: &'a str,
    cluster_domain: String,
    private: bool,
    public_zone: Option<&'a str>,
    machine_cidrs: Vec<IpNet>,
    image: Option<&'a str>,
    bootstrap_bucket: String,
    bootstrap_url: &'a str,
    nodes: &'a IndexMap<&'a str, CloudMachine<'a>>,
    etcd_members: Vec<&'a str>,
}

impl<'a> CloudVariables<'a> {
    pub(crate) fn new(inputs: &'a ModuleInputs, resources: &'a CloudResources<'a>) -> Self {
        let config = inputs.config;
        let mut etcd_members = Vec::new();
        if config.release.needs_etcd_records() {
            let masters = inputs.context.cluster.inventory.iter_role(Role::Master);
            etcd_members.extend(masters.map(|node| node.name.as_str()));
        }
        Self {
            region: resources.region,
            zones: &resources.zones,
            base_domain: &config.base_domain,
            cluster_domain: config.cluster_domain(),
            private: config.is_private(),
            public_zone: get_public_zone(&inputs.context.cluster),
            machine_cidrs: list_ipv4_machine_networks(inputs),
            image: resources.image.as_deref(),
            bootstrap_bucket: format_bucket_name(inputs),
            bootstrap_url: &resources.bootstrap_url,
            nodes: &resources.machines,
            etcd_members,
        }
    }
}

/// Combines each node's placement with the size that `select_size` gives it.
pub(crate) fn list_cloud_machines<'a>(
    inputs: &'a ModuleInputs,
    select_size: impl Fn(&'a Node) -> MachineSize<'a>,
) -> Result<IndexMap<&'a str, CloudMachine<'a>>> {
    let mut machines = IndexMap::new();
    for node in inputs.iter_nodes() {
        let placement = inputs.get_placement(node)?;
        let zone_index = parse_zone_index(placement);
        let zone = zone_index.is_none().then_some(placement);
        let machine = CloudMachine { role: node.role, zone, zone_index, size: select_size(node) };
        machines.insert(node.name.as_str(), machine);
    }
    Ok(machines)
}

pub(crate) fn list_ipv4_machine_networks(inputs: &ModuleInputs) -> Vec<IpNet> {
    let networks = inputs.config.networking.machine_networks.iter().copied();
    networks.filter(|cidr| cidr.addr().is_ipv4()).collect()
}

pub(crate) fn format_bucket_name(inputs: &ModuleInputs) -> String {
    format!("{}-bootstrap-ignition", inputs.infra_id())
}

/// The `image` of the platform's section of cluster.yaml.
pub(crate) fn get_section_image(inputs: &ModuleInputs) -> Option<String> {
    inputs.context.cluster.spec.cloud_settings()?.image.clone()
}

/// `infra/user-data/`: each role's config, which may have at most `max_size` bytes.
pub(crate) fn render_user_data(
    inputs: &ModuleInputs,
    bootstrap_url: &str,
    max_size: usize,
) -> Result<FileSet> {
    let identity = &inputs.context.identity;
    let pointer = render_bootstrap_pointer(inputs.context, bootstrap_url)?.to_string();
    let mut files = FileSet::default();
    for (role, config) in [
        (Role::Bootstrap, pointer.as_bytes()),
        (Role::Master, &identity.master_ign),
        (Role::Worker, &identity.worker_ign),
    ] {
        ensure!(
            config.len() <= max_size,
            "the {} node's user data has {} bytes, and {} accepts at most {max_size}; keep only \
             the proxy's CA in the trust bundle, or add the storage service to `proxy.noProxy`",
            role.name(),
            config.len(),
            inputs.config.platform.name().to_uppercase(),
        );
        // The bootstrap node's may contain the proxy's password.
        files.add(format!("infra/user-data/{}.ign", role.name()), FileMode::Private, config);
    }
    Ok(files)
}

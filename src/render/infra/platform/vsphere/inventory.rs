//! The vCenter inventory objects in which each failure domain's machines are created.
//!
//! install-config decides. cluster.yaml adds what the release's install-config has no field for.

use indexmap::IndexMap;
use serde::Serialize;

use crate::base::format::{format_host_port, format_url_host};
use crate::model::install_config::platform::{
    SectionTopology, TopologyKey, format_template_name, resolve_inventory_path,
};
use crate::model::install_config::resolved::{FailureDomain, VspherePlatform};
use crate::render::infra::platform::inputs::ModuleInputs;

const HTTPS_PORT: u16 = 443;

#[derive(Serialize)]
pub(crate) struct InventoryObjects {
    /// `host` or `host:port`.
    pub vcenter: String,
    pub datacenter: String,
    /// An inventory path, as are the pool, datastore, folder and template. `None`, like the pool,
    /// if an imported install-config has no compute cluster.
    pub compute_cluster: Option<String>,
    pub resource_pool: Option<String>,
    pub datastore: String,
    pub networks: Vec<String>,
    pub folder: String,
    /// Whether the module creates the folder, as opposed to using an existing one.
    pub new_folder: bool,
    pub template: String,
    pub tag_ids: Vec<String>,
    pub host_group: Option<String>,
}

/// By the name of the failure domain.
pub(crate) fn resolve_inventories<'a>(
    inputs: &ModuleInputs,
    vsphere: &'a VspherePlatform,
) -> IndexMap<&'a str, InventoryObjects> {
    let section_topologies = SectionTopology::list_effective(&inputs.context.cluster);
    let mut inventories = IndexMap::new();
    for (index, domain) in vsphere.failure_domains.iter().enumerate() {
        let resolver = InventoryResolver { inputs, domain, section: section_topologies.get(index) };
        let port = vsphere.find_vcenter(&domain.server).and_then(|vcenter| vcenter.port);
        let vcenter = match port.filter(|port| *port != HTTPS_PORT) {
            Some(port) => format_host_port(&domain.server, port),
            None => format_url_host(&domain.server),
        };
        inventories.insert(domain.name.as_str(), resolver.resolve_objects(vcenter));
    }
    inventories
}

struct InventoryResolver<'a> {
    inputs: &'a ModuleInputs<'a>,
    domain: &'a FailureDomain,
    /// The part of cluster.yaml that `domain` was lowered from.
    section: Option<&'a SectionTopology<'a>>,
}

impl InventoryResolver<'_> {
    fn resolve_objects(&self, vcenter: String) -> InventoryObjects {
        let topology = &self.domain.topology;
        let compute_cluster =
            self.resolve_path("host", topology.compute_cluster.as_deref(), TopologyKey::Cluster);
        let datastore =
            self.resolve_path("datastore", topology.datastore.as_deref(), TopologyKey::Datastore);
        let resource_pool = (topology.resource_pool.as_ref().map(|pool| pool.replace("//", "/")))
            .or_else(|| self.get_section_value(TopologyKey::ResourcePool))
            .or_else(|| compute_cluster.as_ref().map(|cluster| format!("{cluster}/Resources")));
        let mut networks = topology.networks.clone();
        if networks.is_empty() {
            networks.extend(self.get_section_value(TopologyKey::Network));
        }
        let folder = self.resolve_folder();
        let new_folder = self.is_default_folder(&folder);
        InventoryObjects {
            vcenter,
            datacenter: self.get_datacenter().to_owned(),
            compute_cluster,
            resource_pool,
            datastore: datastore.unwrap_or_default(),
            networks,
            template: self.resolve_template((!new_folder).then_some(&folder)),
            folder,
            new_folder,
            tag_ids: topology.tag_ids.clone(),
            host_group: topology.host_group.clone().filter(|_| self.is_host_group_zone()),
        }
    }

    fn is_host_group_zone(&self) -> bool {
        self.domain.zone_type.as_deref() == Some("HostGroup")
    }

    fn get_datacenter(&self) -> &str {
        self.domain.topology.datacenter.trim_matches('/')
    }

    fn get_section_value(&self, key: TopologyKey) -> Option<String> {
        self.section?.resolve_value(key)
    }

    /// `root_folder` is the datacenter's `host`, `datastore` or `vm`.
    fn join_path(&self, root_folder: &str, name: &str) -> String {
        resolve_inventory_path(&format!("/{}/{root_folder}", self.get_datacenter()), name)
    }

    /// Flat fields keep only the last component of a path that cluster.yaml specifies in full.
    fn resolve_path(
        &self,
        root_folder: &str,
        name: Option<&str>,
        key: TopologyKey,
    ) -> Option<String> {
        match (name, self.get_section_value(key)) {
            (Some(name), Some(path)) if path.ends_with(&format!("/{name}")) => Some(path),
            (Some(name), _) => Some(self.join_path(root_folder, name)),
            (None, path) => path,
        }
    }

    fn resolve_folder(&self) -> String {
        let config = self.inputs.config;
        // The name that the cluster expects if install-config has none.
        let default_name = if config.release.has_vsphere_folder() {
            self.inputs.infra_id()
        } else {
            &config.cluster_name
        };
        self.join_path("vm", self.domain.topology.folder.as_deref().unwrap_or(default_name))
    }

    /// Whether the user specified no folder, in cluster.yaml or under `installConfig`.
    fn is_default_folder(&self, folder: &str) -> bool {
        self.domain.topology.folder.is_none()
            || self.section.is_some_and(|section| {
                !section.is_specified(TopologyKey::Folder)
                    && section.resolve_value(TopologyKey::Folder).as_deref() == Some(folder)
            })
    }

    /// A default template is in `existing_folder`, but never in one that the module deletes.
    fn resolve_template(&self, existing_folder: Option<&String>) -> String {
        if let Some(template) = &self.domain.topology.template {
            return self.join_path("vm", template);
        }
        let section = self.section.filter(|section| section.is_specified(TopologyKey::Template));
        if let Some(path) = section.and_then(|section| section.resolve_value(TopologyKey::Template))
        {
            return path;
        }
        let name = self.format_default_template_name();
        match existing_folder {
            Some(folder) => format!("{folder}/{name}"),
            None => self.join_path("vm", &name),
        }
    }

    /// With `keepMachineSets`, the name that the installer's MachineSets expect.
    fn format_default_template_name(&self) -> String {
        let spec = &self.inputs.context.cluster.spec;
        let infra_id = self.inputs.infra_id();
        if !spec.keep_machine_sets {
            format_template_name(spec)
        } else if self.inputs.config.release.has_vsphere_failure_domains() {
            format!("{infra_id}-rhcos-{}-{}", self.domain.region, self.domain.zone)
        } else {
            format!("{infra_id}-rhcos")
        }
    }
}

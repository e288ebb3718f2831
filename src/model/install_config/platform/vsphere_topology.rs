//! The inventory objects that the `vsphere` section of cluster.yaml specifies.

use crate::model::cluster::vsphere::{FailureDomain, TopologyNames, Vsphere};
use crate::model::cluster::{Cluster, ClusterSpec};

/// A field of [`TopologyNames`].
#[derive(Clone, Copy)]
pub(crate) enum TopologyKey {
    Datacenter,
    Cluster,
    Datastore,
    Network,
    Folder,
    ResourcePool,
    Template,
}

impl TopologyKey {
    fn field_name(self) -> &'static str {
        match self {
            Self::Datacenter => "datacenter",
            Self::Cluster => "cluster",
            Self::Datastore => "datastore",
            Self::Network => "network",
            Self::Folder => "folder",
            Self::ResourcePool => "resourcePool",
            Self::Template => "template",
        }
    }

    fn get_value(self, names: &TopologyNames) -> Option<&str> {
        let value = match self {
            Self::Datacenter => &names.datacenter,
            Self::Cluster => &names.cluster,
            Self::Datastore => &names.datastore,
            Self::Network => &names.network,
            Self::Folder => &names.folder,
            Self::ResourcePool => &names.resource_pool,
            Self::Template => &names.template,
        };
        value.as_deref()
    }
}

/// One failure domain with the fields that it inherits from the section, or the section alone.
pub(crate) struct SectionTopology<'a> {
    spec: &'a ClusterSpec,
    section: &'a Vsphere,
    pub(super) domain: Option<&'a FailureDomain>,
    /// The path of `domain` in cluster.yaml, or that of the section.
    pub(super) path: String,
}

impl<'a> SectionTopology<'a> {
    pub(super) fn list_all(spec: &'a ClusterSpec, section: &'a Vsphere) -> Vec<Self> {
        if section.failure_domains.is_empty() {
            return vec![Self { spec, section, domain: None, path: "vsphere".to_owned() }];
        }
        let domains = section.failure_domains.iter().enumerate();
        domains
            .map(|(index, domain)| {
                let path = format!("vsphere.failureDomains[{index}]");
                Self { spec, section, domain: Some(domain), path }
            })
            .collect()
    }

    /// Those that install-config's failure domains were lowered from, in the same order. A list
    /// under `installConfig` replaces them all.
    pub(crate) fn list_effective(cluster: &'a Cluster) -> Vec<Self> {
        let is_replaced = cluster.spec.release.has_vsphere_failure_domains()
            && cluster.get_field("installConfig.platform.vsphere.failureDomains").is_set();
        let section = cluster.spec.vsphere.as_ref().filter(|_| !is_replaced);
        section.map(|section| Self::list_all(&cluster.spec, section)).unwrap_or_default()
    }

    fn get_domain_value(&self, key: TopologyKey) -> Option<&'a str> {
        key.get_value(&self.domain?.placement)
    }

    /// The field of cluster.yaml that has the value, or to which it should be added.
    pub(super) fn format_origin(&self, key: TopologyKey) -> String {
        let is_inherited = self.get_domain_value(key).is_none()
            && key.get_value(&self.section.placement).is_some();
        let parent = if is_inherited { "vsphere" } else { &self.path };
        format!("{parent}.{}", key.field_name())
    }

    /// The value as the user wrote it.
    pub(super) fn get_name(&self, key: TopologyKey) -> Option<&'a str> {
        let value = self.get_domain_value(key).or(key.get_value(&self.section.placement))?;
        Some(value.trim()).filter(|name| !name.is_empty())
    }

    pub(crate) fn is_specified(&self, key: TopologyKey) -> bool {
        self.get_name(key).is_some()
    }

    /// The value as install-config has it: a name or a full inventory path.
    pub(crate) fn resolve_value(&self, key: TopologyKey) -> Option<String> {
        let name = self.get_name(key);
        match key {
            TopologyKey::Datacenter => Some(name?.trim_matches('/').to_owned()),
            TopologyKey::Network => name.map(str::to_owned),
            TopologyKey::Cluster => self.resolve_in_datacenter("host", name?),
            TopologyKey::Datastore => self.resolve_in_datacenter("datastore", name?),
            // Without a folder, the cluster would expect one named after its random infra ID.
            TopologyKey::Folder => {
                self.resolve_in_datacenter("vm", name.unwrap_or(&self.spec.name))
            }
            TopologyKey::ResourcePool => {
                let cluster = self.resolve_value(TopologyKey::Cluster)?;
                Some(resolve_inventory_path(&format!("{cluster}/Resources"), name?))
            }
            TopologyKey::Template => match name {
                Some(name) => self.resolve_in_datacenter("vm", name),
                None => self.resolve_default_template(),
            },
        }
    }

    fn resolve_in_datacenter(&self, root_folder: &str, name: &str) -> Option<String> {
        let datacenter = self.resolve_value(TopologyKey::Datacenter)?;
        Some(resolve_inventory_path(&format!("/{datacenter}/{root_folder}"), name))
    }

    /// Not in the default folder, which is deleted with the machines.
    fn resolve_default_template(&self) -> Option<String> {
        let name = format_template_name(self.spec);
        if self.is_specified(TopologyKey::Folder) {
            Some(format!("{}/{name}", self.resolve_value(TopologyKey::Folder)?))
        } else {
            self.resolve_in_datacenter("vm", &name)
        }
    }
}

/// The inventory path of `name` in `parent`. `name` may already be an absolute path.
pub(crate) fn resolve_inventory_path(parent: &str, name: &str) -> String {
    let trimmed = name.trim_end_matches('/');
    if name.starts_with('/') { trimmed.to_owned() } else { format!("{parent}/{trimmed}") }
}

/// The name under which the release's OVA is imported. Builds of the same minor version reuse it.
pub(crate) fn format_template_name(spec: &ClusterSpec) -> String {
    format!("{}-rhcos-{}", spec.name, spec.release.minor_version())
}

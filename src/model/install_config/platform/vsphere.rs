//! Lowers the `vsphere` section: to flat fields on old releases, and otherwise to vCenters and
//! failure domains.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::lowering::{PlatformLowering, SECTION};
use super::vsphere_topology::{SectionTopology, TopologyKey};
use crate::base::secret::Secret;
use crate::base::yaml::Document;
use crate::model::cluster::vsphere::{Vcenter, Vsphere};
use crate::model::release::Release;

/// The name, region and zone that the installer gives a failure domain generated from flat fields.
pub(crate) const GENERATED_FAILURE_DOMAIN: [&str; 3] =
    ["generated-failure-domain", "generated-region", "generated-zone"];

const PLATFORM: &str = "platform.vsphere";

/// Every vCenter in an install-config that may be unvalidated, in either format.
pub(crate) fn list_vcenter_hosts(config: &Document) -> Vec<String> {
    let platform = config.get_field(PLATFORM);
    let listed =
        platform.get_child("vcenters").iter_items().map(|vcenter| vcenter.get_child("server"));
    let servers =
        listed.chain([platform.get_child("vCenter")]).filter_map(|server| server.as_str());
    servers.collect::<IndexSet<_>>().into_iter().map(str::to_owned).collect()
}

pub(super) fn lower_vsphere(vsphere: &Vsphere, lowering: &mut PlatformLowering) {
    let spec = &lowering.cluster.spec;
    lowering.set_value(PLATFORM, json!({}), "vsphere");
    let topologies = SectionTopology::list_all(spec, vsphere);
    if spec.release.has_vsphere_failure_domains() {
        lower_vcenters(vsphere, &topologies, lowering);
        for (index, topology) in topologies.iter().enumerate() {
            lower_failure_domain(vsphere, topology, index, lowering);
        }
    } else {
        lower_flat_vcenter(&vsphere.vcenter, lowering);
        lower_flat_topology(&topologies[0], lowering);
    }
}

fn lower_flat_vcenter(vcenter: &Vcenter, lowering: &mut PlatformLowering) {
    lowering.reject_as_too_new("vsphere.failureDomains", Release::has_vsphere_failure_domains);
    if vcenter.port.is_some_and(|port| port != 443) {
        lowering.reject_as_too_new("vsphere.port", Release::has_vsphere_failure_domains);
    }
    lowering.copy_value(&format!("{PLATFORM}.vCenter"), "vsphere.server");
    lower_credentials(vcenter, "vsphere", PLATFORM, "username", lowering);
}

fn lower_flat_topology(topology: &SectionTopology, lowering: &mut PlatformLowering) {
    let release = &lowering.cluster.spec.release;
    require_topology_fields(topology, lowering);
    lower_topology_value(topology, TopologyKey::Datacenter, PLATFORM, "datacenter", lowering);
    // These releases expect the names of the datastore and the cluster, not their paths.
    let datastore = get_base_name(topology, TopologyKey::Datastore);
    lowering.set_value(&format!("{PLATFORM}.defaultDatastore"), datastore, "vsphere.datastore");
    if release.has_vsphere_folder() {
        let cluster = get_base_name(topology, TopologyKey::Cluster);
        lowering.set_value(&format!("{PLATFORM}.cluster"), cluster, "vsphere.cluster");
        lower_topology_value(topology, TopologyKey::Network, PLATFORM, "network", lowering);
        lower_topology_value(topology, TopologyKey::Folder, PLATFORM, "folder", lowering);
    } else {
        lowering.reject_as_too_new("vsphere.folder", Release::has_vsphere_folder);
    }
    if release.has_vsphere_resource_pool() {
        lower_topology_value(
            topology,
            TopologyKey::ResourcePool,
            PLATFORM,
            "resourcePool",
            lowering,
        );
    }
}

fn get_base_name<'a>(topology: &SectionTopology<'a>, key: TopologyKey) -> Option<&'a str> {
    topology.get_name(key)?.rsplit('/').next()
}

struct VcenterEntry<'a> {
    vcenter: &'a Vcenter,
    origin: String,
    datacenters: IndexSet<String>,
}

/// The vCenter of `topology`, and its path in cluster.yaml.
fn select_vcenter<'a>(
    vsphere: &'a Vsphere,
    topology: &SectionTopology<'a>,
) -> (&'a Vcenter, String) {
    match topology.domain.and_then(|domain| domain.vcenter.as_ref()) {
        Some(vcenter) => (vcenter, format!("{}.vcenter", topology.path)),
        None => (&vsphere.vcenter, "vsphere".to_owned()),
    }
}

fn lower_vcenters(
    vsphere: &Vsphere,
    topologies: &[SectionTopology],
    lowering: &mut PlatformLowering,
) {
    let mut entries = IndexMap::new();
    for topology in topologies {
        let (vcenter, origin) = select_vcenter(vsphere, topology);
        let new_entry = VcenterEntry { vcenter, origin, datacenters: IndexSet::new() };
        let entry = entries.entry(&vcenter.server).or_insert(new_entry);
        entry.datacenters.extend(topology.resolve_value(TopologyKey::Datacenter));
    }
    for (index, VcenterEntry { vcenter, origin, datacenters }) in entries.into_values().enumerate()
    {
        let path = format!("{PLATFORM}.vcenters[{index}]");
        lowering.copy_value(&format!("{path}.server"), &format!("{origin}.server"));
        lower_credentials(vcenter, &origin, &path, "user", lowering);
        lowering.copy_value(&format!("{path}.port"), &format!("{origin}.port"));
        let datacenters = Value::from_iter(datacenters);
        lowering.set_value(&format!("{path}.datacenters"), datacenters, "vsphere.datacenter");
    }
}

fn lower_failure_domain(
    vsphere: &Vsphere,
    topology: &SectionTopology,
    index: usize,
    lowering: &mut PlatformLowering,
) {
    let spec = &lowering.cluster.spec;
    require_topology_fields(topology, lowering);
    let path = format!("{PLATFORM}.failureDomains[{index}]");
    // A single failure domain needs no tags in vCenter.
    let [name, region, zone] = topology.domain.map_or(GENERATED_FAILURE_DOMAIN, |domain| {
        [&domain.name, &domain.region, domain.zone.as_ref().unwrap_or(&domain.name)]
    });
    lowering.set_value(
        &path,
        json!({"name": name, "region": region, "zone": zone}),
        &topology.path,
    );
    let (_, vcenter_origin) = select_vcenter(vsphere, topology);
    lowering.copy_value(&format!("{path}.server"), &format!("{vcenter_origin}.server"));

    let parent = format!("{path}.topology");
    for (key, config_key) in [
        (TopologyKey::Datacenter, "datacenter"),
        (TopologyKey::Cluster, "computeCluster"),
        (TopologyKey::Datastore, "datastore"),
        (TopologyKey::Network, "networks[0]"),
        (TopologyKey::Folder, "folder"),
        (TopologyKey::ResourcePool, "resourcePool"),
    ] {
        lower_topology_value(topology, key, &parent, config_key, lowering);
    }
    let network_origin = topology.format_origin(TopologyKey::Network);
    lowering.config.record_origin(format!("{parent}.networks").as_str(), network_origin.as_str());
    if spec.keep_machine_sets && spec.release.has_vsphere_template() {
        lower_topology_value(topology, TopologyKey::Template, &parent, "template", lowering);
    }
}

/// Sets `user_key` and `password` under `path`, from the vCenter at `origin` in cluster.yaml.
fn lower_credentials(
    vcenter: &Vcenter,
    origin: &str,
    path: &str,
    user_key: &str,
    lowering: &mut PlatformLowering,
) {
    let cluster = lowering.cluster;
    let user_origin = format!("{origin}.user");
    let user = cluster.read_text(&vcenter.user, &user_origin, lowering.report);
    lowering.set_value(&format!("{path}.{user_key}"), user.as_deref().map(str::trim), &user_origin);
    let password_origin = format!("{origin}.password");
    let password = cluster.read_secret(&vcenter.password, &password_origin, lowering.report);
    let password = password.as_ref().map(Secret::expose);
    lowering.set_value(&format!("{path}.password"), password, &password_origin);
}

fn lower_topology_value(
    topology: &SectionTopology,
    key: TopologyKey,
    parent: &str,
    config_key: &str,
    lowering: &mut PlatformLowering,
) {
    // No path can be resolved without a datacenter, which is then the only error to report.
    let has_datacenter = topology.is_specified(TopologyKey::Datacenter);
    let origin = topology.format_origin(if has_datacenter { key } else { TopologyKey::Datacenter });
    lowering.set_value(&format!("{parent}.{config_key}"), topology.resolve_value(key), &origin);
}

fn require_topology_fields(topology: &SectionTopology, lowering: &mut PlatformLowering) {
    use TopologyKey::{Cluster, Datacenter, Datastore, Network};
    for key in [Datacenter, Cluster, Datastore, Network] {
        if !topology.is_specified(key) {
            let origin = topology.format_origin(key);
            let field = lowering.cluster.get_field(&origin);
            let help = "add it, with the object's name in vCenter";
            lowering.report.add_error(&SECTION, field, format!("`{origin}` is missing"), help);
        }
    }
}

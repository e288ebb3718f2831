//! Failure domains.

use std::collections::{HashMap, HashSet};

use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::install_config::InstallConfig;
use crate::model::kubernetes::names::is_uuid;
use crate::validate::install_config::constraints::{
    DUPLICATE_ENTRY, check_enum, check_format, check_max_entries, check_unique, is_specified,
    quote_value, reject_field, report_malformed, require_dependency, require_fields, select_fields,
};

rules! {
    INVENTORY_PATH = "vsphere-path": "A vSphere inventory path is not absolute, or refers to a different datacenter or compute cluster.";
}

pub(crate) fn list_failure_domain_names<'a>(vsphere: &Field<'a>) -> HashSet<&'a str> {
    select_fields(vsphere, "failureDomains[].name").iter().map(Field::as_text).collect()
}

pub(crate) fn check_failure_domain_reference(
    field: &Field,
    names: &HashSet<&str>,
    report: &mut Report,
) {
    let expected = "the `name` of one of the `failureDomains`";
    check_format(field, |name| names.contains(name), expected, report);
}

pub(crate) fn check_failure_domains(config: &InstallConfig, vsphere: &Field, report: &mut Report) {
    let release = &config.release;
    let domains = vsphere.get_child("failureDomains");
    // The oldest form of the deprecated fields has neither a cluster nor a network.
    let is_minimal_legacy_form = is_specified(&vsphere.get_child("vCenter"))
        && !is_specified(&vsphere.get_child("cluster"))
        && !is_specified(&vsphere.get_child("network"));
    let vcenters = vsphere.get_child("vcenters").iter_items();
    let vcenters: HashMap<_, _> =
        vcenters.map(|vcenter| (vcenter.get_child("server").as_text(), vcenter)).collect();
    let mut seen_zones = HashSet::new();
    for domain in domains.iter_items() {
        let topology = domain.get_child("topology");
        require_fields(&domain, &["name", "region", "zone", "server"], report);
        require_fields(&topology, &["datacenter", "datastore"], report);
        if !is_minimal_legacy_form {
            require_fields(&topology, &["computeCluster", "networks"], report);
        }
        check_vcenter_reference(config, &domain, &vcenters, report);
        check_region_and_zone_types(config, &domain, report);
        check_inventory_paths(config, &topology, report);
        check_networks_and_tags(config, &topology, report);
        if release.rejects_template_with_image()
            && is_specified(&vsphere.get_child("clusterOSImage"))
        {
            reject_field(
                &topology.get_child("template"),
                "with `clusterOSImage`",
                "remove one of them",
                report,
            );
        }
        let zone = domain.get_child("zone");
        let is_duplicate =
            !seen_zones.insert((domain.get_child("region").as_text(), zone.as_text()));
        if is_duplicate && release.needs_distinct_vsphere_zones() {
            let message = format!(
                "`{}` has the same region and zone{} as a previous failure domain",
                domain.path,
                quote_value(&zone)
            );
            report.add_error(
                &DUPLICATE_ENTRY,
                zone,
                message,
                "give each failure domain a unique zone",
            );
        }
    }
    if release.needs_distinct_vsphere_names() {
        check_unique(&domains, "[].name", report);
    }
}

fn check_vcenter_reference(
    config: &InstallConfig,
    domain: &Field,
    vcenters: &HashMap<&str, Field>,
    report: &mut Report,
) {
    let server = domain.get_child("server");
    let Some(vcenter) = vcenters.get(server.as_text()) else {
        if is_specified(&server) {
            report_malformed(&server, "the `server` of one of the `vcenters`", report);
        }
        return;
    };
    let datacenters: Vec<_> =
        vcenter.get_child("datacenters").iter_items().map(|name| name.as_text()).collect();
    if config.release.needs_listed_datacenters() && !datacenters.is_empty() {
        let expected = "one of that vCenter's `datacenters`, or add it to that list";
        let field = domain.get_field("topology.datacenter");
        check_format(&field, |name| datacenters.contains(&name), expected, report);
    }
}

fn check_region_and_zone_types(config: &InstallConfig, domain: &Field, report: &mut Report) {
    let region_type = domain.get_child("regionType");
    let zone_type = domain.get_child("zoneType");
    require_dependency(&region_type, &zone_type, report);
    require_dependency(&zone_type, &region_type, report);
    match region_type.as_text() {
        "HostGroup" => report_malformed(&region_type, "`Datacenter` or `ComputeCluster`", report),
        "ComputeCluster" => check_enum(config, &zone_type, &["HostGroup"], report),
        _ => {}
    }
    if zone_type.as_text() == "HostGroup" {
        require_dependency(&zone_type, &domain.get_field("topology.hostGroup"), report);
    }
}

fn check_inventory_paths(config: &InstallConfig, topology: &Field, report: &mut Report) {
    let Some(datacenter) = topology.get_child("datacenter").as_str() else { return };
    let cluster_origin = topology.get_child("computeCluster").location().path;
    for (key, root_folder, suffix) in [
        ("datastore", "/datastore/", "NAME"),
        ("folder", "/vm/", "NAME"),
        ("computeCluster", "/host/", "NAME"),
        ("resourcePool", "/host/", "CLUSTER/Resources/NAME"),
    ] {
        let field = topology.get_child(key);
        // The default resource pool is derived from the cluster's path, which is reported itself.
        let is_derived = key != "computeCluster" && field.location().path == cluster_origin;
        if !is_derived && let Some(problem) = find_path_problem(config, topology, key, root_folder)
        {
            let message = format!("`{}`{} {problem}", field.path, quote_value(&field));
            let help = format!("use /{datacenter}{root_folder}{suffix}");
            report.add_error(&INVENTORY_PATH, &field, message, help);
        }
    }
}

/// What is wrong with the inventory path under `key`, which must contain `root_folder`.
fn find_path_problem(
    config: &InstallConfig,
    topology: &Field,
    key: &str,
    root_folder: &str,
) -> Option<&'static str> {
    const NOT_ABSOLUTE: &str = "is not an absolute inventory path";
    let path = topology.get_child(key).as_str()?;
    let datacenter = topology.get_child("datacenter").as_text();
    // The installer normalizes every path except the folder's, and then validates again.
    let normalized = if key == "folder" { path } else { path.trim_end_matches('/') };
    let parts = normalized.strip_prefix('/').and_then(|path| path.split_once(root_folder));
    let Some((path_datacenter, relative_path)) = parts else { return Some(NOT_ABSOLUTE) };
    let is_in_datacenter = if root_folder != "/host/" {
        path.contains(datacenter)
    } else if config.release.accepts_datacenters_in_folders() {
        datacenter.contains(path_datacenter)
    } else {
        datacenter == path_datacenter
    };
    if !is_in_datacenter {
        return Some("is in a different datacenter");
    }
    if key != "resourcePool" {
        return None;
    }
    let Some((path_cluster, _)) = relative_path.split_once('/') else { return Some(NOT_ABSOLUTE) };
    let compute_cluster = topology.get_child("computeCluster").as_str()?;
    (!compute_cluster.contains(path_cluster)).then_some("is in a different compute cluster")
}

fn check_networks_and_tags(config: &InstallConfig, topology: &Field, report: &mut Report) {
    let max_networks = if config.release.limits_vsphere_networks_to_one() { 1 } else { 10 };
    check_max_entries(&topology.get_child("networks"), max_networks, report);
    let tags = topology.get_child("tagIDs");
    check_max_entries(&tags, 10, report);
    for tag in tags.iter_items() {
        check_format(&tag, is_tag_urn, "urn:vmomi:InventoryServiceTag:UUID:GLOBAL", report);
    }
}

fn is_tag_urn(urn: &str) -> bool {
    urn.strip_prefix("urn:vmomi:InventoryServiceTag:")
        .and_then(|rest| rest.split_once(':'))
        .is_some_and(|(id, scope)| is_uuid(id) && !scope.is_empty() && !scope.contains(':'))
}

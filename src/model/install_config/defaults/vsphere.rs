//! `platform.vsphere`: the flat fields become one vCenter and one failure domain.

use indexmap::IndexSet;
use serde_json::json;

use super::editor::ConfigEditor;
use crate::model::install_config::platform::GENERATED_FAILURE_DOMAIN;
use crate::model::release::Release;

const VCENTERS: &str = "platform.vsphere.vcenters";
const FAILURE_DOMAINS: &str = "platform.vsphere.failureDomains";

fn format_flat_path(key: &str) -> String {
    format!("platform.vsphere.{key}")
}

pub(super) fn apply_vsphere_defaults(editor: &mut ConfigEditor, release: &Release) {
    if release.converts_vips() {
        editor.inherit_as_list(&format_flat_path("apiVIPs"), &format_flat_path("apiVIP"));
        editor.inherit_as_list(&format_flat_path("ingressVIPs"), &format_flat_path("ingressVIP"));
    }
    if release.defaults_dns_records_type() {
        editor.set_default(&format_flat_path("dnsRecordsType"), "Internal");
    }
    if !release.has_vsphere_failure_domains() {
        return;
    }
    if editor.is_unset(VCENTERS) {
        convert_flat_vcenter(editor);
    }
    if editor.is_unset(FAILURE_DOMAINS) {
        convert_flat_failure_domain(editor);
    }
    for domain in editor.list_item_paths(FAILURE_DOMAINS) {
        expand_inventory_paths(editor, &format!("{domain}.topology"), release);
    }
}

fn convert_flat_vcenter(editor: &mut ConfigEditor) {
    let domains = editor
        .get_field(FAILURE_DOMAINS)
        .iter_items()
        .map(|domain| domain.get_field("topology.datacenter"));
    let fields = std::iter::once(editor.get_field(&format_flat_path("datacenter"))).chain(domains);
    let datacenters: IndexSet<_> = fields.filter_map(|datacenter| datacenter.as_str()).collect();
    editor.set_value(VCENTERS, json!([{"port": 443, "datacenters": datacenters}]));
    editor.record_origin(&format!("{VCENTERS}[0]"), "platform.vsphere");
    editor.record_origin(&format!("{VCENTERS}[0].datacenters"), &format_flat_path("datacenter"));
    for (key, origin) in [("server", "vCenter"), ("user", "username"), ("password", "password")] {
        convert_flat_field(editor, &format!("{VCENTERS}[0].{key}"), origin);
    }
    for domain in editor.list_item_paths(FAILURE_DOMAINS) {
        editor.inherit_value(
            &format!("{domain}.topology.datacenter"),
            &format_flat_path("datacenter"),
        );
        editor.inherit_value(&format!("{domain}.server"), &format_flat_path("vCenter"));
    }
}

fn convert_flat_failure_domain(editor: &mut ConfigEditor) {
    let [name, region, zone] = GENERATED_FAILURE_DOMAIN;
    let domain = json!({
        "name": name,
        "region": region,
        "zone": zone,
        "topology": {"networks": [""]},
    });
    editor.set_value(FAILURE_DOMAINS, vec![domain]);
    editor.inherit_value(&format!("{FAILURE_DOMAINS}[0].server"), &format!("{VCENTERS}[0].server"));
    for (key, origin) in [
        ("datacenter", "datacenter"),
        ("computeCluster", "cluster"),
        ("networks[0]", "network"),
        ("datastore", "defaultDatastore"),
        ("resourcePool", "resourcePool"),
        ("folder", "folder"),
    ] {
        convert_flat_field(editor, &format!("{FAILURE_DOMAINS}[0].topology.{key}"), origin);
    }
}

/// Findings point at the flat key even if it is missing, since that is the one to add.
fn convert_flat_field(editor: &mut ConfigEditor, path: &str, flat_key: &str) {
    editor.record_origin(path, &format_flat_path(flat_key));
    editor.inherit_value(path, &format_flat_path(flat_key));
}

/// Names become inventory paths, as they do when the installer can't reach the vCenter.
fn expand_inventory_paths(editor: &mut ConfigEditor, topology: &str, release: &Release) {
    let datacenter = editor.get_field(topology).get_child("datacenter").as_text().to_owned();
    for (key, kind) in [("computeCluster", "host"), ("datastore", "datastore"), ("folder", "vm")] {
        let path = format!("{topology}.{key}");
        if let Some(name) = editor.get_field(&path).as_str().filter(|name| !name.starts_with('/')) {
            editor.set_value(&path, join_inventory_path(&[&datacenter, kind, name]));
        }
    }
    let pool = format!("{topology}.resourcePool");
    let origin = format!("{topology}.computeCluster");
    if let Some(cluster) = editor.get_field(&origin).as_str().filter(|_| editor.is_unset(&pool)) {
        let path = if release.joins_default_resource_pool() {
            join_inventory_path(&[cluster, "Resources"])
        } else {
            format!("{cluster}//Resources")
        };
        editor.set_derived(&pool, path, &origin);
    }
}

fn join_inventory_path(parts: &[&str]) -> String {
    let names = parts.iter().flat_map(|part| part.split('/')).filter(|name| !name.is_empty());
    names.flat_map(|name| ["/", name]).collect()
}

//! `networking`: the keys of older releases, and the default CIDRs.

use ipnet::IpNet;
use serde_json::json;

use super::editor::ConfigEditor;
use crate::model::install_config::InstallConfig;
use crate::model::release::Release;

const MACHINE_NETWORK: &str = "networking.machineNetwork";
const MACHINE_CIDR: &str = "networking.machineCIDR";
const CLUSTER_NETWORK: &str = "networking.clusterNetwork";
const DEPRECATED_CLUSTER_NETWORKS: &str = "networking.clusterNetworks";
const NETWORK_TYPE: &str = "networking.networkType";

const DEFAULT_MACHINE_NETWORK: &str = "10.0.0.0/16";
const SDN: &str = "OpenShiftSDN";
const OVN: &str = "OVNKubernetes";

pub(super) fn apply_networking_defaults(editor: &mut ConfigEditor, release: &Release) {
    apply_machine_network_default(editor, release);
    apply_cluster_network_default(editor);
    editor.inherit_as_list("networking.serviceNetwork", "networking.serviceCIDR");
    editor.set_default("networking.serviceNetwork", json!(["172.30.0.0/16"]));
    apply_network_type_default(editor, release);
}

impl InstallConfig {
    /// Whether the machine network is the installer's default, because the user specified none.
    pub(crate) fn has_default_machine_network(&self) -> bool {
        let networking = self.normalized.get_field("networking");
        !networking.get_field("machineNetwork[0]").is_set()
            && !networking.get_child("machineCIDR").is_set()
    }
}

fn apply_machine_network_default(editor: &mut ConfigEditor, release: &Release) {
    if !release.has_machine_network() {
        return editor.set_default(MACHINE_CIDR, DEFAULT_MACHINE_NETWORK);
    }
    if editor.is_unset(MACHINE_NETWORK) && !editor.is_unset(MACHINE_CIDR) {
        editor.set_derived(MACHINE_NETWORK, json!([{}]), MACHINE_CIDR);
        editor.inherit_value("networking.machineNetwork[0].cidr", MACHINE_CIDR);
    }
    editor.set_default(MACHINE_NETWORK, json!([{"cidr": DEFAULT_MACHINE_NETWORK}]));
}

fn apply_cluster_network_default(editor: &mut ConfigEditor) {
    let mut entries = Vec::new();
    if editor.is_unset(CLUSTER_NETWORK) {
        // In Go the converted list shares its entries with the deprecated one.
        entries = editor.list_item_paths(DEPRECATED_CLUSTER_NETWORKS);
        editor.inherit_value(CLUSTER_NETWORK, DEPRECATED_CLUSTER_NETWORKS);
    }
    entries.extend(editor.list_item_paths(CLUSTER_NETWORK));
    for entry in entries {
        convert_host_subnet_length(editor, &entry);
    }
    editor.set_default(CLUSTER_NETWORK, json!([{"cidr": "10.128.0.0/14", "hostPrefix": 23}]));
}

/// Derives a missing `hostPrefix` of the cluster network at `entry_path` from `hostSubnetLength`.
fn convert_host_subnet_length(editor: &mut ConfigEditor, entry_path: &str) {
    let entry = editor.get_field(entry_path);
    let Ok(cidr) = entry.get_child("cidr").as_text().parse::<IpNet>() else { return };
    let host_prefix = entry.get_child("hostPrefix").as_i64().unwrap_or_default();
    let host_bits = entry.get_child("hostSubnetLength").as_i64().unwrap_or_default();
    if host_prefix == 0 && host_bits > 0 {
        let derived_prefix = i64::from(cidr.max_prefix_len()) - host_bits;
        let origin = format!("{entry_path}.hostSubnetLength");
        editor.set_derived(&format!("{entry_path}.hostPrefix"), derived_prefix, &origin);
    }
}

fn apply_network_type_default(editor: &mut ConfigEditor, release: &Release) {
    editor.inherit_value(NETWORK_TYPE, "networking.type");
    let specified = editor.get_field(NETWORK_TYPE).as_text();
    if specified.eq_ignore_ascii_case(SDN) && release.normalizes_sdn_case() {
        editor.set_value(NETWORK_TYPE, SDN);
    } else if specified.eq_ignore_ascii_case(OVN) && release.normalizes_ovn_case() {
        editor.set_value(NETWORK_TYPE, OVN);
    }
    let default = if release.defaults_to_ovn() || release.is_okd() { OVN } else { SDN };
    editor.set_default(NETWORK_TYPE, default);
}

#[cfg(test)]
mod tests {
    use crate::model::install_config::parse_test_config;

    #[test]
    fn empty_machine_network_list_selects_the_default() {
        for (networking, is_default) in [
            ("{}", true),
            ("{machineNetwork: []}", true),
            ("{machineNetwork: [{cidr: 10.0.0.0/16}]}", false),
            ("{machineCIDR: 10.0.0.0/16}", false),
        ] {
            let config = parse_test_config(&format!("networking: {networking}"), "5.0");
            assert_eq!(config.has_default_machine_network(), is_default, "{networking}");
        }
    }
}

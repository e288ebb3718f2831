//! The cluster file under construction, to which each importer adds.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Map, Value, json};

use super::secrets::ExtractedFiles;
use super::tracker::FieldTracker;
use crate::base::format::format_truncated_list;
use crate::base::yaml::{self, Field, KeyPath, as_list, as_text};
use crate::model::cluster::{Platform, Role};

/// The node fields that move to `nodeDefaults` if all nodes agree on them.
const SHAREABLE_KEYS: [&str; 6] = ["disk", "interface", "bond", "vlan", "mtu", "dhcp"];

pub(super) struct ClusterDraft<'a> {
    /// Every key but `installConfig`.
    pub(super) cluster: Value,
    /// The value of `installConfig`.
    pub(super) overrides: Value,
    pub(super) platform: Platform,
    /// The numbers of nodes that the install-config expects, if there is one.
    pub(super) replicas: Option<[(Role, usize); 3]>,
    pub(super) has_hosts: bool,
    pub(super) lacks_bootstrap_node: bool,
    pub(super) extracted: ExtractedFiles<'a>,
    pub(super) tracker: FieldTracker,
    pub(super) next_steps: Vec<String>,
}

impl<'a> ClusterDraft<'a> {
    pub(super) fn new(extracted: ExtractedFiles<'a>) -> Self {
        Self {
            cluster: json!({}),
            overrides: json!({}),
            platform: Platform::BareMetal,
            replicas: None,
            has_hosts: false,
            lacks_bootstrap_node: false,
            extracted,
            tracker: FieldTracker::default(),
            next_steps: Vec::new(),
        }
    }

    pub(super) fn add_step(&mut self, step: impl Into<String>) {
        let step = step.into();
        if !self.next_steps.contains(&step) {
            self.next_steps.push(step);
        }
    }

    pub(super) fn get_value(&self, path: &str) -> &Value {
        KeyPath::from(path).find_value(&self.cluster)
    }

    /// Sets the dotted `path` to `value`, which came from `origin`, unless it has another value.
    pub(super) fn import_value(&mut self, path: &str, value: impl Into<Value>, origin: &Field) {
        let value = value.into();
        let existing = self.get_value(path);
        if existing.is_null() || *existing == value {
            *path.split('.').fold(&mut self.cluster, |parent, key| &mut parent[key]) = value;
            self.tracker.mark_imported(origin);
        } else {
            self.tracker.mark_omitted(origin, format!("`{path}` already has another value"));
        }
    }

    pub(super) fn import_text(&mut self, path: &str, origin: &Field, format: &str) {
        if let Some(text) = self.tracker.parse_text(origin, format) {
            self.import_value(path, text, origin);
        }
    }

    /// Appends the value or the items of `origin` to the list `network.KEY`.
    pub(super) fn import_network_items(&mut self, key: &str, origin: &Field, format: &str) {
        let single = (!origin.value.is_array()).then(|| origin.clone());
        for item in origin.iter_items().chain(single) {
            if let Some(text) = self.tracker.import_text(&item, format) {
                self.add_network_item(key, text);
            }
        }
    }

    pub(super) fn add_network_item(&mut self, key: &str, item: String) {
        let list = &mut self.cluster["network"][key];
        let mut items = as_list(list).to_vec();
        if !items.iter().any(|existing| *existing == item) {
            items.push(item.into());
        }
        *list = items.into();
    }

    pub(super) fn find_machine_network(&self, address: IpAddr) -> Option<IpNet> {
        let cidrs = as_list(self.get_value("network.machine")).iter();
        let mut networks = cidrs.filter_map(|cidr| as_text(cidr).parse::<IpNet>().ok());
        networks.find(|network| network.contains(&address))
    }

    /// Replaces the node counts with `nodes`, and adds instructions for what the nodes lack.
    pub(super) fn set_nodes(&mut self, mut nodes: Vec<Map<String, Value>>) {
        let count_role =
            |role: Role| nodes.iter().filter(|node| node["role"] == role.name()).count();
        let bootstraps_in_place = nodes.len() == 1 && self.platform == Platform::BareMetal;
        self.lacks_bootstrap_node = count_role(Role::Bootstrap) == 0 && !bootstraps_in_place;
        self.has_hosts = true;
        if self.lacks_bootstrap_node {
            self.add_step(
                "add a node with `role: bootstrap`: this kind of install needs one more machine \
                 until the masters are up, which can then become a worker",
            );
        }
        self.add_steps_for_missing_fields(&nodes);
        self.move_shared_settings(&mut nodes);
        let counts = json!({"masters": null, "workers": null, "nodes": null});
        yaml::apply_merge_patch(&mut self.cluster, &counts);
        self.cluster["nodes"] = nodes.into();
    }

    fn add_steps_for_missing_fields(&mut self, nodes: &[Map<String, Value>]) {
        let is_bare_metal = self.platform == Platform::BareMetal;
        let purposes = [
            ("ip", true, "for DNS records and load balancer backends"),
            ("mac", is_bare_metal, "which identifies the machine"),
            ("disk", is_bare_metal, "since the disk to erase is never selected automatically"),
        ];
        for (key, _, purpose) in purposes.into_iter().filter(|(_, applies, _)| *applies) {
            let lacking = nodes.iter().filter(|node| !node.contains_key(key));
            let names = format_truncated_list(lacking.map(|node| as_text(&node["name"])));
            if !names.is_empty() && self.cluster["nodeDefaults"][key].is_null() {
                self.add_step(format!("set `{key}` on {names}, {purpose}"));
            }
        }
        if self.get_value("network.loadBalancer").is_null() && nodes.len() > 1 {
            self.add_step(
                "set `network.loadBalancer` to the address behind api, api-int and *.apps",
            );
        }
        if is_bare_metal && self.get_value("bootServer").is_null() {
            self.add_step("set `bootServer` to the URL at which the nodes reach `oc-upi serve`");
        }
    }

    fn move_shared_settings(&mut self, nodes: &mut [Map<String, Value>]) {
        for key in SHAREABLE_KEYS {
            let [first, _, ..] = &*nodes else { return };
            let Some(value) = first.get(key).cloned() else { continue };
            if nodes.iter().all(|node| node.get(key) == Some(&value)) {
                nodes.iter_mut().for_each(|node| drop(node.shift_remove(key)));
                self.cluster["nodeDefaults"][key] = value;
            }
        }
    }
}

/// The entries of the mapping `value` that are not `null`.
pub(super) fn to_mapping(value: Value) -> Map<String, Value> {
    match yaml::remove_nulls(value) {
        Value::Object(entries) => entries,
        _ => Map::new(),
    }
}

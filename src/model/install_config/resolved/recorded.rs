//! install-config as the installer serializes it: into its state file and into the cluster.

use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::features::FeatureSelection;
use crate::base::yaml;
use crate::model::install_config::platform::instance_types::list_gcp_disk_types;
use crate::model::release::Release;

/// Go serializes these even when they are `false` or 0, because they are pointers.
const POINTER_FIELDS: [&str; 3] = ["replicas", "clusterUseOnly", "experimentalPropagateUserTags"];

/// The whole config, for renderers to embed. They read single values from the typed fields.
#[derive(Clone)]
pub(crate) struct RecordedConfig {
    /// With its secrets, for the installer's state file.
    pub complete: Value,
}

impl RecordedConfig {
    pub(super) fn from_canonical(
        mut config: Value,
        release: &Release,
        features: &FeatureSelection,
    ) -> Self {
        add_machine_api_defaults(&mut config, release, features);
        add_serialized_pool_fields(&mut config, release);
        Self { complete: config }
    }

    /// Without the pull secret and vCenter credentials, for the `cluster-config-v1` ConfigMap.
    pub(crate) fn to_redacted(&self, release: &Release) -> Value {
        redact_config(&self.complete, release)
    }
}

/// Returns `effective` without Go's zero values, with CIDRs and paths in their canonical form, and
/// with the defaults that the installer adds after validation.
pub(super) fn canonicalize_config(effective: &Value, release: &Release) -> Value {
    let mut config = effective.clone();
    // A tag with an empty value is still a tag.
    let user_tags = config.pointer_mut("/platform/aws/userTags").map(Value::take);
    remove_zero_values(&mut config);
    if let Some(user_tags) = user_tags.filter(Value::is_object) {
        config["platform"]["aws"]["userTags"] = user_tags;
    }
    if let Some(networking) = config.get_mut("networking") {
        canonicalize_cidrs(networking);
    }
    if let Some(Value::Object(gcp)) = config.pointer_mut("/platform/gcp")
        && release.has_gcp_firewall_management()
    {
        gcp.entry("firewallRulesManagement").or_insert("Managed".into());
    }
    if release.cleans_vsphere_paths() {
        clean_vsphere_paths(&mut config);
    }
    config
}

fn remove_zero_values(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_zero_values),
        Value::Object(entries) => entries.retain(|key, value| {
            remove_zero_values(value);
            let is_zero = *value == false || *value == 0;
            let is_empty = value.is_null() || *value == "" || *value == json!([]);
            !is_empty && (!is_zero || POINTER_FIELDS.contains(&key.as_str()))
        }),
        _ => {}
    }
}

/// An IPv6 CIDR has many textual forms, and Go writes the shortest.
fn canonicalize_cidrs(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(canonicalize_cidrs),
        Value::Object(entries) => entries.values_mut().for_each(canonicalize_cidrs),
        Value::String(text) => {
            if let Ok(cidr) = text.parse::<IpNet>() {
                *text = cidr.to_string();
            }
        }
        _ => {}
    }
}

fn clean_vsphere_paths(config: &mut Value) {
    let domains = config.pointer_mut("/platform/vsphere/failureDomains");
    for domain in domains.and_then(Value::as_array_mut).into_iter().flatten() {
        for key in ["computeCluster", "datastore", "resourcePool", "template"] {
            if let Some(Value::String(path)) = domain.pointer_mut(&format!("/topology/{key}")) {
                *path = PathBuf::from_iter(Path::new(path).components()).display().to_string();
            }
        }
    }
}

/// The JSON pointers of the control plane and compute pools.
fn list_pool_pointers(config: &Value) -> Vec<String> {
    let compute_count = yaml::as_list(&config["compute"]).len();
    let mut pointers = vec!["/controlPlane".to_owned()];
    pointers.extend((0..compute_count).map(|index| format!("/compute/{index}")));
    pointers
}

/// Adds the defaults that affect only Machine API objects. The typed fields lack them, because
/// cluster.yaml can give a node another instance type than its pool has.
fn add_machine_api_defaults(config: &mut Value, release: &Release, features: &FeatureSelection) {
    let uses_cluster_api = config["platform"]["aws"].is_object()
        && release.defaults_machine_management()
        && features.is_gate_enabled("ClusterAPIMachineManagementAWS", false);
    for pool in list_pool_pointers(config) {
        if uses_cluster_api && pool.starts_with("/compute") {
            add_missing_fields(config, &pool, &json!({"management": "ClusterAPI"}));
        }
        let gcp_pool = format!("{pool}/platform/gcp");
        let instance_type = config.pointer(&format!("{gcp_pool}/type")).map(yaml::as_text);
        if let Some([disk_type, ..]) = instance_type.and_then(list_gcp_disk_types)
            && release.defaults_gcp_pools()
        {
            add_missing_fields(config, &gcp_pool, &json!({"osDisk": {"diskType": disk_type}}));
        }
    }
}

/// Adds the numbers that Go serializes even when unset, and a vSphere pool's implicit zones.
fn add_serialized_pool_fields(config: &mut Value, release: &Release) {
    let pool_pointers = list_pool_pointers(config);
    let domains = yaml::as_list(&config["platform"]["vsphere"]["failureDomains"]);
    let domain_names: Vec<_> = domains.iter().map(|domain| domain["name"].clone()).collect();

    for (platform, zero_fields) in list_pool_zero_fields(release) {
        let default_pointer = format!("/platform/{platform}/defaultMachinePlatform");
        add_missing_fields(config, &default_pointer, &zero_fields);
        let mut pool_fields = zero_fields;
        if platform == "vsphere" && !domain_names.is_empty() {
            pool_fields["zones"] = domain_names.clone().into();
        }
        for pool_pointer in &pool_pointers {
            add_missing_fields(
                config,
                &format!("{pool_pointer}/platform/{platform}"),
                &pool_fields,
            );
        }
    }
}

fn list_pool_zero_fields(release: &Release) -> Vec<(&'static str, Value)> {
    let mut fields = vec![("aws", json!({"rootVolume": {"iops": 0, "size": 0}}))];
    if release.has_pool_os_disks() {
        let vsphere =
            json!({"cpus": 0, "coresPerSocket": 0, "memoryMB": 0, "osDisk": {"diskSizeGB": 0}});
        fields.extend([("gcp", json!({"osDisk": {"DiskSizeGB": 0}})), ("vsphere", vsphere)]);
    }
    fields
}

/// Adds those of `fields` that are missing to the mapping at `pointer`, if there is one.
fn add_missing_fields(config: &mut Value, pointer: &str, fields: &Value) {
    if let Some(mapping) = config.pointer_mut(pointer) {
        let specified = std::mem::replace(mapping, fields.clone());
        yaml::apply_merge_patch(mapping, &specified);
    }
}

fn redact_config(complete: &Value, release: &Release) -> Value {
    let mut config = complete.clone();
    yaml::apply_merge_patch(&mut config, &json!({"pullSecret": ""}));
    let Some(Value::Object(vsphere)) = config.pointer_mut("/platform/vsphere") else {
        return config;
    };
    let mut removed_keys = vec!["username", "password"];
    if !release.records_all_vsphere_fields() {
        removed_keys.extend(["loadBalancer", "hosts", "nodeNetworking", "dnsRecordsType"]);
    }
    vsphere.retain(|key, _| !removed_keys.contains(&key.as_str()));
    let vcenters = vsphere.get_mut("vcenters").and_then(Value::as_array_mut);
    for vcenter in vcenters.into_iter().flatten().filter_map(Value::as_object_mut) {
        vcenter.retain(|key, _| key == "server" || key == "datacenters");
    }
    config
}

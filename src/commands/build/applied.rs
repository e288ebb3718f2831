//! The parts of a changed cluster file that may reach `boot/` and `infra/` of an existing cluster.
//!
//! A new node needs the current proxy, CAs, subnets and vCenter credentials. Settings that place
//! machines stay as they were installed, since Terraform would replace existing machines.

use anyhow::Result;
use serde_json::Value;

use crate::base::diagnostics::Report;
use crate::base::yaml::{self, SourceFile};
use crate::model::cluster::Cluster;
use crate::model::install_config::InstallConfig;
use crate::model::snapshot::{ClusterSnapshot, classify_changes};

/// The install-config fields that only give access to other systems.
const ACCESS_FIELDS: [&str; 7] = [
    "additionalTrustBundle",
    "additionalTrustBundlePolicy",
    "imageContentSources",
    "imageDigestSources",
    "proxy",
    "pullSecret",
    "sshKey",
];

/// The prefixes of the install-config keys that Terraform creates machines and networks from.
const INFRASTRUCTURE_KEYS: [&str; 6] =
    ["platform", "controlPlane", "compute", "publish", "credentialsMode", "networking"];

const PLATFORM_SECTIONS: [&str; 3] = ["aws", "gcp", "vsphere"];

/// The fields of a platform's section that affect only new machines, or access to its API.
const NEW_MACHINE_FIELDS: [&str; 5] = ["credentials", "image", "password", "template", "user"];

/// `installed` with each access field that differs in `requested`. `None` if none differs.
/// `previous` is the result of the last build, whose added failure domains may have machines.
pub(super) fn merge_access_settings(
    installed: &InstallConfig,
    previous: &InstallConfig,
    requested: &InstallConfig,
    is_on_premises: bool,
) -> Option<InstallConfig> {
    let changed_keys = list_differing_keys(installed, requested);
    if changed_keys.is_empty() {
        return None;
    }
    let is_changed = |prefix: &str| changed_keys.iter().any(|key| key.starts_with(prefix));
    let source = &requested.normalized.value;
    let mut merged = installed.normalized.value.clone();
    for field in ACCESS_FIELDS.into_iter().filter(|field| is_changed(field)) {
        merged[field] = source[field].clone();
    }
    if is_on_premises && is_changed("networking.machineNetwork") {
        merged["networking"]["machineNetwork"] = source["networking"]["machineNetwork"].clone();
    }
    if is_changed("platform.vsphere") {
        merged["platform"]["vsphere"] = previous.normalized.value["platform"]["vsphere"].clone();
        merge_vsphere_access(&mut merged["platform"]["vsphere"], &source["platform"]["vsphere"]);
    }
    let document = installed.normalized.with_value(yaml::remove_nulls(merged));
    Some(InstallConfig::from_document(document, &installed.release, &mut Report::default()))
}

/// Takes the current vCenter credentials, and adds new vCenters and failure domains.
fn merge_vsphere_access(installed: &mut Value, requested: &Value) {
    for key in ["username", "password"] {
        installed[key] = requested[key].clone();
    }
    for (list, id_key) in [("vcenters", "server"), ("failureDomains", "name")] {
        let Some(entries) = installed[list].as_array_mut() else { continue };
        for entry in yaml::as_list(&requested[list]) {
            match entries.iter_mut().find(|existing| existing[id_key] == entry[id_key]) {
                Some(existing) if list == "vcenters" => *existing = entry.clone(),
                Some(_) => {}
                None => entries.push(entry.clone()),
            }
        }
    }
}

/// `requested` with the release of `previous`, and also with its infrastructure settings if
/// `applied_config` doesn't have those of `requested_config`.
pub(super) fn revert_skipped_settings(
    requested: &Cluster,
    previous: &Cluster,
    requested_config: &InstallConfig,
    applied_config: &InstallConfig,
) -> Result<Cluster> {
    let old = &previous.document.value;
    let mut merged = requested.document.value.clone();
    for field in ["release", "osImageStream", "keepMachineSets"] {
        merged[field] = old[field].clone();
    }
    let is_infrastructure =
        |key: &String| INFRASTRUCTURE_KEYS.iter().any(|prefix| key.starts_with(prefix));
    if list_differing_keys(applied_config, requested_config).iter().any(is_infrastructure) {
        for name in PLATFORM_SECTIONS.into_iter().filter(|name| old[name].is_object()) {
            let mut section = old[name].clone();
            for field in NEW_MACHINE_FIELDS {
                section[field] = merged[name][field].clone();
            }
            merged[name] = section;
        }
        merged["installConfig"] = old["installConfig"].clone();
        if !requested.spec.platform.is_on_premises() {
            merged["network"] = old["network"].clone();
        }
    }
    parse_merged_cluster(requested, merged)
}

/// Undoes edits of the `vsphere` section that leave install-config equivalent but would change the
/// Terraform variables. `None` if `requested` has no such edit.
///
/// The failure domains keep their order, in which the applied install-config has them. And since
/// Terraform creates a folder unless the cluster file specifies it, writing out the default would
/// make it delete the folder of an existing cluster.
pub(super) fn stabilize_vsphere_section(
    requested: &Cluster,
    previous: &Cluster,
    is_sealed: bool,
) -> Result<Option<Cluster>> {
    let old_section = &previous.document.value["vsphere"];
    let old_domains = yaml::as_list(&old_section["failureDomains"]);
    let find_old_index = |domain: &Value| {
        old_domains.iter().position(|old_domain| old_domain["name"] == domain["name"])
    };
    let mut merged = requested.document.value.clone();
    let Some(section) = merged.get_mut("vsphere") else { return Ok(None) };
    if is_sealed {
        restore_folder(section, old_section);
    }
    if let Some(domains) = section.get_mut("failureDomains").and_then(Value::as_array_mut) {
        domains.sort_by_key(|domain| find_old_index(domain).unwrap_or(usize::MAX));
        for domain in domains.iter_mut().filter(|_| is_sealed) {
            if let Some(index) = find_old_index(domain) {
                restore_folder(domain, &old_domains[index]);
            }
        }
    }
    (merged != requested.document.value)
        .then(|| parse_merged_cluster(requested, merged))
        .transpose()
}

fn restore_folder(placement: &mut Value, old_placement: &Value) {
    if placement["folder"].is_null() != old_placement["folder"].is_null() {
        placement["folder"] = old_placement["folder"].clone();
    }
}

fn parse_merged_cluster(requested: &Cluster, mut merged: Value) -> Result<Cluster> {
    // Under these keys, null means "remove".
    let patch_values = ["installConfig", "patches"].map(|key| (key, merged[key].take()));
    let mut merged = yaml::remove_nulls(merged);
    for (key, value) in patch_values.into_iter().filter(|(_, value)| !value.is_null()) {
        merged[key] = value;
    }
    let source = SourceFile::new(requested.document.source.name.clone(), yaml::to_string(&merged));
    Ok(Cluster::from_source(&source, requested.inputs.clone())?)
}

fn list_differing_keys(left: &InstallConfig, right: &InstallConfig) -> Vec<String> {
    if left.raw.value == right.raw.value {
        return Vec::new();
    }
    let [left, right] = [left, right].map(ClusterSnapshot::from_install_config);
    classify_changes(&left, &right).list_manifest_keys()
}

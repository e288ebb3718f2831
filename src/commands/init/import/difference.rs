//! The `installConfig` patch that makes a lowered install-config equal the imported one.

use serde_json::{Map, Value};

use crate::model::install_config::InstallConfig;

/// Keys that lowering deliberately sets where the imported file omits them.
const DEFAULTED_KEYS: [&str; 7] = [
    "additionalTrustBundlePolicy",
    "compute",
    "controlPlane",
    "folder",
    "name",
    "noProxy",
    "replicas",
];

/// Keys whose text lowering deliberately normalizes or extends.
const NORMALIZED_KEYS: [&str; 3] = ["apiVersion", "noProxy", "pullSecret"];

/// Keys in whose text surrounding whitespace is insignificant.
const TRIMMED_KEYS: [&str; 2] = ["additionalTrustBundle", "sshKey"];

/// The merge patch from `lowered` to the raw imported file, unknown keys included.
pub(super) fn compute_overrides(lowered: &Value, config: &InstallConfig) -> Value {
    let mut desired = config.raw.value.clone();
    // The workers are counted in cluster.yaml now.
    let mut pools = config.normalized.get_field("compute").iter_items();
    if let Some(index) = pools.position(|pool| pool.get_child("name").as_text() == "worker")
        && let Some(pool) =
            find_entry_mut(&mut desired, "compute").and_then(|pools| pools.get_mut(index))
    {
        let replicas = lowered["compute"][0]["replicas"].clone();
        match find_entry_mut(pool, "replicas") {
            Some(raw) => *raw = replicas,
            None => pool["replicas"] = replicas,
        }
    }
    compute_patch(lowered, &desired).unwrap_or_else(|| Map::new().into())
}

/// Whether the patch sets or removes what is at a dotted path.
pub(super) fn is_path_patched(patch: &Value, path: &str) -> bool {
    let mut rest = patch;
    for key in path.split('.') {
        match rest.as_object().map(|entries| find_entry(entries, key)) {
            Some(Some((_, value))) => rest = value,
            Some(None) => return false,
            None => break,
        }
    }
    true
}

fn find_entry_mut<'a>(mapping: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    let mut entries = mapping.as_object_mut()?.iter_mut();
    entries.find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}

/// The installer reads keys in any letter case.
fn find_entry<'a>(entries: &'a Map<String, Value>, key: &str) -> Option<(&'a String, &'a Value)> {
    entries
        .get_key_value(key)
        .or_else(|| entries.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)))
}

/// `None` if there is no difference.
fn compute_patch(lowered: &Value, desired: &Value) -> Option<Value> {
    let is_same = match (lowered, desired) {
        (Value::Object(lowered), Value::Object(desired)) => {
            return compute_mapping_patch(lowered, desired);
        }
        (Value::Array(lowered), Value::Array(desired)) => {
            let mut pairs = lowered.iter().zip(desired);
            lowered.len() == desired.len()
                && pairs.all(|(actual, desired_item)| compute_patch(actual, desired_item).is_none())
        }
        // Where it expects a string, the installer converts a number.
        (Value::String(text), Value::Number(number)) => *text == number.to_string(),
        _ => lowered == desired,
    };
    (!is_same).then(|| desired.clone())
}

fn get_trimmed_text(text: &Value) -> Option<&str> {
    text.as_str().map(str::trim)
}

fn compute_mapping_patch(
    lowered: &Map<String, Value>,
    desired: &Map<String, Value>,
) -> Option<Value> {
    let mut changes = Map::new();
    for (key, value) in desired.iter().filter(|(_, value)| !value.is_null()) {
        match find_entry(lowered, key) {
            Some((name, _)) if NORMALIZED_KEYS.contains(&name.as_str()) => {}
            Some((name, actual))
                if TRIMMED_KEYS.contains(&name.as_str())
                    && get_trimmed_text(actual) == get_trimmed_text(value) => {}
            Some((name, actual)) => {
                changes.extend(compute_patch(actual, value).map(|new| (name.clone(), new)))
            }
            None => drop(changes.insert(key.clone(), value.clone())),
        }
    }
    for name in lowered.keys().filter(|name| !DEFAULTED_KEYS.contains(&name.as_str())) {
        if find_entry(desired, name).is_none_or(|(_, value)| value.is_null()) {
            changes.insert(name.clone(), Value::Null);
        }
    }
    (!changes.is_empty()).then(|| changes.into())
}

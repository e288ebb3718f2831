//! Compares manifests by what they mean to the cluster, not by how they are serialized.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use crate::base::yaml;

/// Annotations that contain only prose.
const DESCRIPTION_KEYS: [&str; 2] = ["kubernetes.io/description", "openshift.io/description"];

/// Keys at which an empty mapping differs from an absent one.
const MEANINGFUL_EMPTY_KEYS: [&str; 2] = ["none", "policy"];

/// Whether two values under `key` are equal apart from key order, empty values, descriptions and
/// the formatting of embedded files. `null` is an absent value.
pub(crate) fn is_equivalent(key: &str, left: &Value, right: &Value) -> bool {
    left == right || normalize_value(key, left) == normalize_value(key, right)
}

fn normalize_value(key: &str, value: &Value) -> Value {
    match value {
        _ if DESCRIPTION_KEYS.contains(&key) => Value::Null,
        Value::Bool(false) if key == "fips" => Value::Null,
        // The Scheduler's `policy: {name: ""}` is an unset reference, unlike an empty externalIP policy.
        Value::Object(entries)
            if key == "policy" && entries.get("name").is_some_and(|name| name == "") =>
        {
            Value::Null
        }
        Value::String(text) => normalize_text(text),
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.iter().map(|item| normalize_value("", item)).collect(),
        Value::Object(entries) => {
            let entries: Map<_, _> = (entries.iter())
                .map(|(key, value)| (key.clone(), normalize_value(key, value)))
                .filter(|(_, value)| !value.is_null())
                .collect();
            let is_absent = entries.is_empty() && !MEANINGFUL_EMPTY_KEYS.contains(&key);
            if is_absent { Value::Null } else { entries.into() }
        }
        scalar => scalar.clone(),
    }
}

fn normalize_text(text: &str) -> Value {
    if let Some(document) = parse_embedded_document(text) {
        return normalize_value("", &document);
    }
    let text = text.trim_end_matches('\n');
    if text.contains('\n') {
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        return lines.map(normalize_line).collect();
    }
    if text.is_empty() { Value::Null } else { text.into() }
}

/// A YAML mapping, as in a ConfigMap, or a base64-encoded JSON object, as in a Secret.
fn parse_embedded_document(text: &str) -> Option<Value> {
    let document = if text.contains('\n') {
        yaml::from_bytes("embedded document", text.as_bytes()).ok()?
    } else {
        serde_json::from_slice(&BASE64_STANDARD.decode(text).ok()?).ok()?
    };
    Some(document).filter(Value::is_object)
}

/// INI files differ in the alignment of their `=`.
fn normalize_line(line: &str) -> String {
    match line.split_once('=') {
        Some((key, value)) => format!("{}={}", key.trim(), value.trim()),
        None => line.trim().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unset_scheduler_policy_is_absent_but_empty_policy_is_not() {
        assert!(is_equivalent("spec", &json!({"policy": {"name": ""}}), &json!({})));
        assert!(!is_equivalent("externalIP", &json!({"policy": {}}), &json!({})));
    }
}

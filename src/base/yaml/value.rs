//! Reads and changes values that have no source locations.

use serde_json::Value;

/// The text of a string. As in Go, anything else is empty.
pub(crate) fn as_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list; none for anything else.
pub(crate) fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `key` in the letter case that `mapping` uses for it. Go's readers ignore the case of keys.
pub(crate) fn find_key_ignoring_case(mapping: &Value, key: &str) -> String {
    if mapping.get(key).is_some() {
        return key.to_owned();
    }
    let mut keys = mapping.as_object().into_iter().flat_map(|entries| entries.keys());
    keys.find(|actual| actual.eq_ignore_ascii_case(key)).map_or(key, String::as_str).to_owned()
}

/// Whether two keys or enum values differ only in letter case and separators.
pub(crate) fn is_same_identifier(left: &str, right: &str) -> bool {
    iter_identifier_bytes(left).eq(iter_identifier_bytes(right))
}

fn iter_identifier_bytes(identifier: &str) -> impl Iterator<Item = u8> {
    identifier.bytes().filter(|byte| !b"-_ ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
}

/// Applies a JSON merge patch (RFC 7386): mappings merge, `null` removes, all else replaces.
pub(crate) fn apply_merge_patch(target: &mut Value, patch: &Value) {
    let Value::Object(patch) = patch else {
        return *target = patch.clone();
    };
    if !target.is_object() {
        *target = Value::Object(serde_json::Map::new());
    }
    for (key, value) in patch {
        match (value, target.as_object_mut()) {
            (Value::Null, Some(entries)) => drop(entries.shift_remove(key)),
            _ => apply_merge_patch(&mut target[key], value),
        }
    }
}

/// Removes the keys whose value is `null`, at any depth.
pub(crate) fn remove_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(remove_nulls).collect(),
        Value::Object(entries) => {
            let entries = entries.into_iter().filter(|(_, value)| !value.is_null());
            entries.map(|(key, value)| (key, remove_nulls(value))).collect()
        }
        scalar => scalar,
    }
}

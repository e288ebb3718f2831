//! Reads, writes and patches YAML as JSON values.

use serde_json::Value;

/// Parses one YAML or JSON document.
#[track_caller]
pub(crate) fn parse(text: &str) -> Value {
    let options = serde_saphyr::options! { legacy_octal_numbers: true };
    serde_saphyr::from_str_with_options(text, options).unwrap()
}

pub(crate) fn to_string(value: &Value) -> String {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options).unwrap()
}

/// Applies a JSON merge patch: mappings merge, lists replace and `null` removes.
pub(crate) fn merge(target: &mut Value, patch: &Value) {
    json_patch::merge(target, patch);
}

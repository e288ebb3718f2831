//! Ignition spec 2.2, which releases up to 4.5 read.

use serde_json::Value;

/// Rewrites the spec 3 fields that `IgnitionConfig` adds to their spec 2.2 equivalents.
pub(super) fn convert_added_fields(config: &mut Value) {
    if let Some(Value::Object(references)) = config.pointer_mut("/ignition/config")
        && let Some(Value::Array(merged)) = references.shift_remove("merge")
    {
        match references.entry("append").or_insert(Value::Null) {
            Value::Array(appended) => appended.extend(merged),
            absent => *absent = merged.into(),
        }
    }
    let files = config.pointer_mut("/storage/files").and_then(Value::as_array_mut);
    for file in files.into_iter().flatten().filter_map(Value::as_object_mut) {
        if !file.contains_key("filesystem") {
            // Spec 2 overwrites by default.
            file.shift_remove("overwrite");
            file.insert("filesystem".to_owned(), "root".into());
        }
    }
}

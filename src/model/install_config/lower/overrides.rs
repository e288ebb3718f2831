//! Merges `installConfig` into the lowered install-config.

use serde_json::Value;

use crate::base::diagnostics::Report;
use crate::base::yaml::{self, Document, Field, KeyPath};
use crate::model::cluster::Cluster;
use crate::model::cluster::untyped::{find_source, has_user_defined_keys};

/// `installConfig` with each `{file:}` and `{env:}` replaced by its text.
pub(super) fn resolve_overrides(cluster: &Cluster, report: &mut Report) -> Value {
    resolve_sources(cluster, &cluster.get_field("installConfig"), report)
}

fn resolve_sources(cluster: &Cluster, field: &Field, report: &mut Report) -> Value {
    if let Some(source) = find_source(field) {
        return cluster.inputs.read_source(&source, field, report).into();
    }
    match field.value {
        Value::Array(_) => {
            field.iter_items().map(|item| resolve_sources(cluster, &item, report)).collect()
        }
        Value::Object(_) => field
            .iter_entries()
            .map(|(key, value)| (key, resolve_sources(cluster, &value, report)))
            .collect(),
        scalar => scalar.clone(),
    }
}

pub(super) fn apply_overrides(overrides: Value, config: &mut Document) {
    if overrides.is_object() {
        let root = KeyPath::default();
        let overrides = normalize_key_case(overrides, &config.value, &root);
        record_override_origins(config, &root, &overrides);
        yaml::apply_merge_patch(&mut config.value, &overrides);
    }
}

/// `Networking` must merge into the generated `networking`: given both, the installer would use
/// only the generated one.
fn normalize_key_case(overrides: Value, generated: &Value, path: &KeyPath) -> Value {
    match overrides {
        Value::Object(entries) if generated.is_object() && !has_user_defined_keys(path) => {
            let normalized = entries.into_iter().map(|(key, value)| {
                let key = yaml::find_key_ignoring_case(generated, &key);
                let value = normalize_key_case(value, &generated[&key], &path.with_key(&key));
                (key, value)
            });
            normalized.collect()
        }
        other => other,
    }
}

fn record_override_origins(config: &mut Document, path: &KeyPath, overrides: &Value) {
    let is_merged = config.get_field(&path.to_string()).value.is_object();
    match overrides.as_object() {
        Some(entries) if is_merged => {
            for (key, value) in entries {
                record_override_origins(config, &path.with_key(key), value);
            }
        }
        _ => config.replace_origin(path.clone(), KeyPath::from("installConfig").join(&path.0)),
    }
}

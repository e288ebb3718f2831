//! The parts of cluster.yaml that have no schema, such as `variables` and `installConfig`.

use serde_json::{Value, json};

use super::SecretSource;
use super::includes::PathBases;
use crate::base::yaml::{Field, KeyPath, PathSegment, is_same_identifier};

/// `{literal: {env: prod}}` is the mapping `{env: prod}`, not a reference to `$prod`.
pub(crate) const LITERAL_KEY: &str = "literal";
/// Kubernetes maps with user-defined keys, in which `env: prod` is an ordinary entry.
const FREE_FORM_KEYS: [&str; 4] = ["labels", "annotations", "matchLabels", "nodeSelector"];

/// The source that `field` specifies, unless `{file: X}` or `{env: X}` is plain data there.
pub(crate) fn find_source(field: &Field) -> Option<SecretSource> {
    let source = SecretSource::from_field(field)?;
    let is_data = if is_in_section(field, "installConfig") {
        has_user_defined_keys(&field.path)
    } else {
        is_in_section(field, "patches")
            || is_in_section(field, "operators")
            || FREE_FORM_KEYS.contains(&get_last_key(&field.path))
    };
    (!is_data).then_some(source)
}

/// Whether `path` is a map of install-config such as `userTags`.
pub(crate) fn has_user_defined_keys(path: &KeyPath) -> bool {
    let key = get_last_key(path).to_lowercase();
    ["tags", "labels", "annotations"].iter().any(|suffix| key.ends_with(suffix))
}

fn get_last_key(path: &KeyPath) -> &str {
    match path.0.last() {
        Some(PathSegment::Key(key)) => key,
        _ => "",
    }
}

/// Only a mapping that would otherwise be special can be escaped, so other uses of the key
/// `literal` keep their meaning.
pub(crate) fn is_escaped(value: &Value) -> bool {
    let escaped = &value[LITERAL_KEY];
    value.as_object().is_some_and(|entries| entries.len() == 1)
        && escaped.is_object()
        && (SecretSource::from_value(escaped).is_some() || is_escaped(escaped))
}

/// The value of `field` in a form that needs neither its file's directory nor its text.
pub(super) fn normalize_untyped(field: &Field, bases: &PathBases) -> Value {
    match (find_source(field), field.value) {
        (Some(SecretSource::File(path)), _) => {
            json!({"file": bases.rebase_path(&path.to_string_lossy(), &field.location())})
        }
        (Some(SecretSource::Env(name)), _) => json!({"env": name}),
        (_, Value::Object(_)) if !is_escaped(field.value) => field
            .iter_entries()
            .map(|(key, entry)| (key, normalize_untyped(&entry, bases)))
            .collect(),
        (_, Value::Array(_)) => {
            field.iter_items().map(|item| normalize_untyped(&item, bases)).collect()
        }
        // A variable `version: 1.20` is the string "1.20", not the number 1.2.
        (_, Value::Number(number)) if number.is_f64() && is_variable(field) => {
            let canonical_text = number.to_string();
            let location = field.location();
            let raw_text = location.get_raw_scalar().filter(|text| *text != canonical_text);
            raw_text.map_or_else(|| field.value.clone(), Value::from)
        }
        (_, value) => value.clone(),
    }
}

fn is_variable(field: &Field) -> bool {
    is_in_section(field, "variables") || is_in_section(field, "manifests")
}

fn is_in_section(field: &Field, name: &str) -> bool {
    matches!(field.path.0.first(), Some(PathSegment::Key(key)) if is_same_identifier(key, name))
}

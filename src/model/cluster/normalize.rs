//! Normalizes the values of cluster.yaml to its schema.
//!
//! Users type `Role: Master`, `release: 4.20` and one address where a list is allowed. Any input
//! with only one possible meaning is accepted.

use serde_json::{Map, Value};

use super::SecretSource;
use super::includes::PathBases;
use super::parser::{INVALID_VALUE, MISSING_KEY, UNKNOWN_KEY};
use super::schema::{
    self, find_property, has_type, is_source_schema, is_untyped, iter_enum_values, list_variants,
    select_mapping_variant,
};
use super::untyped::normalize_untyped;
use crate::base::diagnostics::Report;
use crate::base::format::find_closest_match;
use crate::base::yaml::{Document, Field, as_text, is_same_identifier};

/// The installer's and Linux's names for enum values, each with its name in cluster.yaml.
const SYNONYMS: [(&str, &str); 5] = [
    ("none", "bare-metal"),
    ("x86_64", "amd64"),
    ("aarch64", "arm64"),
    ("control-plane", "master"),
    ("compute", "worker"),
];

/// A normalized value, or a description of what was expected.
type Normalized = Result<Value, String>;

/// The value of `document` with canonical keys and values, and with paths that are relative to the
/// cluster file.
pub(super) fn normalize_document(
    document: &Document,
    schema: &Value,
    bases: &PathBases,
    report: &mut Report,
) -> Value {
    Normalizer { bases, report }.normalize_value(&document.root_field(), schema)
}

struct Normalizer<'a> {
    bases: &'a PathBases,
    report: &'a mut Report,
}

impl Normalizer<'_> {
    fn normalize_value(&mut self, field: &Field, schema: &Value) -> Value {
        if is_untyped(schema) {
            return normalize_untyped(field, self.bases);
        }
        let variants = list_variants(schema);
        if variants.iter().all(|variant| is_source_schema(variant)) && !resembles_source(field) {
            return self.normalize_secret(field);
        }
        if let Some(variant) = select_mapping_variant(field, &variants) {
            return self.normalize_mapping(field, variant);
        }
        if let Some(variant) = find_variant(&variants, "array") {
            let mut normalize_item = |item: Field| self.normalize_value(&item, &variant["items"]);
            if field.value.is_array() {
                return field.iter_items().map(normalize_item).collect();
            }
            return Value::Array(vec![normalize_item(field.clone())]);
        }
        match normalize_scalar(field, &variants) {
            Ok(Value::String(path))
                if !self.bases.is_empty()
                    && variants.iter().any(|variant| variant["format"] == "path") =>
            {
                self.bases.rebase_path(&path, &field.location()).into()
            }
            Ok(value) => value,
            Err(help) => {
                let message = format!("`{}` is not valid", format_field_name(field));
                self.report.add_error(&INVALID_VALUE, field, message, help);
                Value::Null
            }
        }
    }

    /// Of the values of a secret field that are not in the schema, only a CSV cell is valid.
    fn normalize_secret(&mut self, field: &Field) -> Value {
        if let Some(SecretSource::CsvCell(_)) = SecretSource::from_value(field.value) {
            return field.value.clone();
        }
        let name = format_field_name(field);
        let message = format!("`{name}` is a secret, and cannot be written in the cluster file");
        let help = "write `{file: PATH}` or `{env: NAME}`";
        self.report.add_error(&INVALID_VALUE, field.location().with_key_focus(), message, help);
        Value::Null
    }

    fn normalize_mapping(&mut self, field: &Field, variant: &Value) -> Value {
        let Some(properties) = variant["properties"].as_object() else {
            let schema = &variant["additionalProperties"];
            let normalize_entry = |(key, value): (&str, Field)| match value.value {
                // A label such as `node-role.kubernetes.io/infra:` has no value.
                Value::Null if has_type(schema, "string") => (key.to_owned(), "".into()),
                _ => (key.to_owned(), self.normalize_value(&value, schema)),
            };
            return field.iter_entries().map(normalize_entry).collect();
        };
        let mut normalized = Map::new();
        let mut suggested_keys = Vec::new();
        for (key, value) in field.iter_entries() {
            match find_property(variant, key) {
                Some((name, _)) if normalized.contains_key(name) => {
                    report_repeated_key(name, &value, self.report);
                }
                Some(_) if !value.is_set() => {}
                Some((name, schema)) => {
                    normalized.insert(name.clone(), self.normalize_value(&value, schema));
                }
                None => {
                    suggested_keys.extend(report_unknown_key(key, &value, properties, self.report));
                }
            }
        }
        for name in variant["required"].as_array().into_iter().flatten().map(as_text) {
            if !normalized.contains_key(name) && !suggested_keys.contains(&name) {
                let description = as_text(&properties[name]["description"]).replace('\n', " ");
                let missing = field.get_child(name);
                let message = format!("`{}` is missing", format_field_name(&missing));
                let help = format!("add `{name}`. {description}");
                self.report.add_error(&MISSING_KEY, missing, message, help);
            }
        }
        Value::Object(normalized)
    }
}

/// The path of `field` in the file or CSV row that has it.
fn format_field_name(field: &Field) -> String {
    field.location().source_path().to_string()
}

/// Whether `text` is a node's role, in any accepted spelling.
pub(super) fn is_role_name(text: &str) -> bool {
    let role = &schema::get_parser_schema()["properties"]["nodes"]["items"]["properties"]["role"];
    let roles: Vec<_> = list_variants(role).into_iter().flat_map(iter_enum_values).collect();
    find_enum_value(text.trim_matches(['"', ' ']), &roles).is_some()
}

/// Whether `field` is a source, possibly misspelled, and not the secret itself.
fn resembles_source(field: &Field) -> bool {
    field.iter_entries().any(|(key, _)| find_closest_match(key, ["file", "env"]).is_some())
}

fn find_variant<'a>(variants: &[&'a Value], type_name: &str) -> Option<&'a Value> {
    variants.iter().copied().find(|variant| has_type(variant, type_name))
}

pub(super) fn report_repeated_key(name: &str, value: &Field, report: &mut Report) {
    let message = format!("`{name}` is specified twice");
    let location = value.location().with_key_focus();
    report.add_error(&INVALID_VALUE, location, message, "remove one of the two keys");
}

/// Returns the key that it suggests instead.
fn report_unknown_key<'a>(
    key: &str,
    value: &Field,
    properties: &'a Map<String, Value>,
    report: &mut Report,
) -> Option<&'a str> {
    let valid_keys: Vec<_> = properties.keys().map(String::as_str).collect();
    let suggestion = find_closest_match(key, valid_keys.iter().copied());
    let help = match suggestion {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("the valid keys here are {}", valid_keys.join(", ")),
    };
    let location = value.location().with_key_focus();
    report.add_error(&UNKNOWN_KEY, location, format!("unknown key `{key}`"), help);
    suggestion
}

fn normalize_scalar(field: &Field, variants: &[&Value]) -> Normalized {
    let enum_values: Vec<_> =
        variants.iter().flat_map(|variant| iter_enum_values(variant)).collect();
    if !enum_values.is_empty() {
        normalize_enum_value(field, &enum_values)
    } else if let Some(variant) = find_variant(variants, "string") {
        let text = field.get_raw_text().ok_or("expected a single value")?;
        schema::format::normalize_text(as_text(&variant["format"]), &text).map(Value::from)
    } else if let Some(variant) = find_variant(variants, "integer") {
        normalize_integer(field, variant)
    } else if find_variant(variants, "boolean").is_some() {
        let quoted = field.as_text().trim().to_lowercase().parse().ok();
        field.value.as_bool().or(quoted).map(Value::from).ok_or("expected true or false".into())
    } else {
        Err("expected a mapping: `key: value` lines".to_owned())
    }
}

fn normalize_enum_value(field: &Field, enum_values: &[&str]) -> Normalized {
    let value = find_enum_value(&field.get_raw_text().unwrap_or_default(), enum_values);
    value.map(Value::from).ok_or_else(|| format!("expected one of: {}", enum_values.join(", ")))
}

fn find_enum_value<'a>(text: &str, enum_values: &[&'a str]) -> Option<&'a str> {
    let mut synonyms = SYNONYMS.iter().filter(|(_, value)| enum_values.contains(value));
    let synonym = synonyms.find(|(synonym, _)| is_same_identifier(synonym, text));
    let requested = synonym.map_or(text, |(_, value)| value);
    enum_values.iter().copied().find(|value| is_same_identifier(value, requested))
}

fn normalize_integer(field: &Field, variant: &Value) -> Normalized {
    let min = variant["minimum"].as_i64().unwrap_or(0);
    let max = variant["maximum"].as_i64().unwrap_or(u32::MAX.into());
    // The raw text comes first, since YAML reads `vlan: 010` as 8.
    let number = field.get_raw_text().and_then(|text| text.trim().parse().ok()).or(field.as_i64());
    match number {
        Some(number) if (min..=max).contains(&number) => Ok(number.into()),
        _ => Err(format!("expected an integer from {min} to {max}")),
    }
}

//! The JSON Schema of cluster.yaml, which both editors and the parser use.

pub(crate) mod format;

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::ClusterSpec;
use crate::base::yaml::{Field, is_same_identifier};

/// The schema that the parser follows. Generating it would take a quarter of a small command's
/// time, so `OC_UPI_WRITE_DOCS=1 cargo test reference` does that.
pub(crate) fn get_parser_schema() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
        serde_json::from_str(include_str!("schema/generated.json"))
            .expect("a test generates the file")
    });
    &SCHEMA
}

/// Omits the transforms that only editors need.
pub(crate) fn generate_parser_schema<T: JsonSchema>() -> Value {
    let settings = create_schema_settings().with(|settings| settings.transforms.clear());
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn create_schema_settings() -> SchemaSettings {
    SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true)
}

/// The schema for editors, which also allows the shorthands that the parser accepts.
pub(crate) fn generate_editor_schema() -> Value {
    let forbid_unknown_keys = RecursiveTransform(|schema: &mut Schema| {
        if schema.get("properties").is_some() {
            schema.insert("additionalProperties".to_owned(), false.into());
        }
        schema.remove("default");
    });
    let generator = create_schema_settings().with_transform(forbid_unknown_keys).into_generator();
    let mut schema = generator.into_root_schema_for::<ClusterSpec>().to_value();
    allow_shorthands(&mut schema);
    allow_includes(&mut schema);
    schema
}

/// Allows CSV entries under `nodes`, and leaves the required keys to a base file if there is one.
fn allow_includes(schema: &mut Value) {
    let csv_entry = json!({
        "type": "object",
        "properties": {"file": {"description": "A CSV file of nodes.", "type": "string"}},
        "required": ["file"],
        "additionalProperties": false,
    });
    let nodes = &mut schema["properties"]["nodes"];
    nodes["items"] = json!({"anyOf": [nodes["items"].take(), csv_entry]});
    let required = schema.as_object_mut().and_then(|keywords| keywords.shift_remove("required"));
    schema["if"] = json!({"required": ["extends"]});
    schema["else"] = json!({"required": required});
}

fn allow_shorthands(schema: &mut Value) {
    match schema {
        Value::Object(entries) => entries.values_mut().for_each(allow_shorthands),
        Value::Array(items) => return items.iter_mut().for_each(allow_shorthands),
        _ => return,
    }
    if schema["format"] == "release" {
        schema["type"] = json!(["string", "number"]);
    } else if schema["type"] == "array" && schema["items"]["type"] == "string" {
        schema["type"] = json!(["array", "string"]);
    }
}

/// The variants that a schema allows, other than `null`.
pub(crate) fn list_variants(schema: &Value) -> Vec<&Value> {
    match ["anyOf", "oneOf", "allOf"].iter().find_map(|key| schema[key].as_array()) {
        Some(variants) if schema.get("properties").is_none() => variants
            .iter()
            .filter(|variant| variant["type"] != "null")
            .flat_map(list_variants)
            .collect(),
        _ => vec![schema],
    }
}

pub(crate) fn has_type(variant: &Value, name: &str) -> bool {
    variant["type"] == name
        || variant["type"].as_array().is_some_and(|types| types.contains(&name.into()))
}

/// The enum values that a schema allows.
pub(crate) fn iter_enum_values(variant: &Value) -> impl Iterator<Item = &str> {
    let listed = variant["enum"].as_array().into_iter().flatten();
    listed.chain([&variant["const"]]).filter_map(Value::as_str)
}

/// Whether a schema accepts any value.
pub(super) fn is_untyped(schema: &Value) -> bool {
    schema.get("type").is_none()
        && list_variants(schema).iter().any(|variant| variant.get("type").is_none())
}

/// Whether `variant` is `{file: PATH}` or `{env: NAME}`.
pub(super) fn is_source_schema(variant: &Value) -> bool {
    let properties = variant["properties"].as_object();
    properties.is_some_and(|keys| {
        keys.len() == 1 && (keys.contains_key("file") || keys.contains_key("env"))
    })
}

/// If `field` is a mapping, the first of the object variants that knows most of its keys.
pub(super) fn select_mapping_variant<'a>(
    field: &Field,
    variants: &[&'a Value],
) -> Option<&'a Value> {
    let entries = field.value.as_object()?;
    let objects = variants.iter().copied().filter(|variant| has_type(variant, "object"));
    objects.rev().max_by_key(|variant| {
        entries.keys().filter(|key| find_property(variant, key).is_some()).count()
    })
}

pub(super) fn find_property<'a>(variant: &'a Value, key: &str) -> Option<(&'a String, &'a Value)> {
    let properties = variant["properties"].as_object()?;
    properties
        .get_key_value(key)
        .or_else(|| properties.iter().find(|(name, _)| is_same_identifier(name, key)))
}

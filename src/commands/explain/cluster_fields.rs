//! The fields of cluster.yaml, flattened from its JSON Schema.

use serde_json::{Value, json};

use crate::model::cluster::ClusterSpec;
use crate::model::cluster::schema::{generate_parser_schema, iter_enum_values, list_variants};

#[derive(Clone)]
pub(crate) struct ClusterField {
    /// Such as `nodes[].ip`.
    pub path: String,
    /// Such as `list of text or source`.
    pub type_name: String,
    pub is_required: bool,
    pub description: String,
}

/// Every field, each followed by its descendants.
pub(crate) fn list_cluster_fields() -> Vec<ClusterField> {
    let mut fields = Vec::new();
    collect_fields(&generate_parser_schema::<ClusterSpec>(), "", &mut fields);
    fields
}

fn collect_fields(schema: &Value, prefix: &str, fields: &mut Vec<ClusterField>) {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let mut required_keys = schema["required"].as_array().into_iter().flatten();
        fields.push(ClusterField {
            path: format!("{prefix}{key}"),
            type_name: format_type(property),
            is_required: required_keys.any(|required| required == key),
            description: property["description"].as_str().unwrap_or_default().replace('\n', " "),
        });
        for (child, separator) in [(property, "."), (&property["items"], "[].")] {
            for variant in list_variants(child).into_iter().filter(|variant| !is_source(variant)) {
                collect_fields(variant, &format!("{prefix}{key}{separator}"), fields);
            }
        }
    }
}

/// Whether `variant` is `{file: PATH}` or `{env: NAME}`.
fn is_source(variant: &Value) -> bool {
    variant["required"] == json!(["file"]) || variant["required"] == json!(["env"])
}

fn format_type(schema: &Value) -> String {
    let mut names: Vec<_> = list_variants(schema).into_iter().map(format_variant_type).collect();
    names.dedup();
    names.join(" or ")
}

fn format_variant_type(variant: &Value) -> String {
    let enum_values: Vec<_> = iter_enum_values(variant).map(|value| format!("`{value}`")).collect();
    match variant["type"].as_str().or(variant["type"][0].as_str()).unwrap_or_default() {
        _ if !enum_values.is_empty() => enum_values.join(" or "),
        _ if is_source(variant) => "source".to_owned(),
        "array" => format!("list of {}", format_type(&variant["items"])),
        "string" => variant["format"].as_str().unwrap_or("text").to_owned(),
        "object" => "mapping".to_owned(),
        other => other.to_owned(),
    }
}

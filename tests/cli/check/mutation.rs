//! Mutants: valid install-configs in which one value is replaced by a plausible mistake.

use serde_json::{Value, json};

use super::{build_config, read_table};
use crate::support::yaml;

pub(crate) struct Mutant {
    /// `PLATFORM POINTER = VALUE`.
    pub name: String,
    pub config: Value,
}

/// Every config of `rich-configs.txt`, each followed by its mutants.
pub(crate) fn generate_mutants() -> Vec<Mutant> {
    let mut mutants = Vec::new();
    for [platform, patch] in read_table("rich-configs.txt") {
        let original = build_config(&platform, &patch);
        mutants.push(Mutant { name: format!("{platform} | {patch}"), config: original.clone() });
        let mut pointers = Vec::new();
        collect_pointers(&yaml::parse(&patch), "", &mut pointers);
        for pointer in pointers {
            for replacement in original.pointer(&pointer).map(list_replacements).unwrap_or_default()
            {
                let name = format!("{platform} {pointer} = {replacement}");
                let mut config = original.clone();
                *config.pointer_mut(&pointer).unwrap() = replacement;
                mutants.push(Mutant { name, config });
            }
        }
    }
    mutants
}

/// Appends the JSON pointer of every descendant of `value`.
fn collect_pointers(value: &Value, pointer: &str, pointers: &mut Vec<String>) {
    let entries = value.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value));
    let items = value.as_array().into_iter().flatten().enumerate();
    for (segment, child) in entries.chain(items.map(|(index, item)| (index.to_string(), item))) {
        let child_pointer = format!("{pointer}/{segment}");
        pointers.push(child_pointer.clone());
        collect_pointers(child, &child_pointer, pointers);
    }
}

fn list_replacements(value: &Value) -> Vec<Value> {
    let mut replacements = match value {
        Value::String(text) => {
            let truncated = text[..text.len() - 1].to_owned();
            let variants = [text.to_uppercase(), format!("{text} "), format!("{text}/"), truncated];
            variants.map(Value::from).into_iter().chain([json!(7), json!("")]).collect()
        }
        Value::Number(number) => {
            let successor = number.as_i64().unwrap() + 1;
            vec![
                json!(0),
                json!(-1),
                json!(successor),
                json!(1_i64 << 33),
                json!(number.to_string()),
            ]
        }
        Value::Array(items) => vec![json!([]), [items.clone(), items.clone()].concat().into()],
        Value::Object(_) => vec![json!({})],
        _ => vec![json!("yes")],
    };
    replacements.push(Value::Null);
    replacements.retain(|replacement| replacement != value);
    replacements
}

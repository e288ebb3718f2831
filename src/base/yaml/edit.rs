//! Changes values in hand-written YAML, preserving its comments and layout.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use yaml_edit::{Mapping, Sequence, YamlFile, YamlNode};

use super::SourceFile;

/// Edits `text` so that it parses to `desired`; `None` if it already does. `name` is for error messages.
pub(crate) fn edit_text(name: &str, text: &str, desired: &Value) -> Result<Option<String>> {
    let current = parse_value(name, text)?;
    if current == *desired {
        return Ok(None);
    }
    let strategies = [ListStrategy::Extend, ListStrategy::Replace].into_iter();
    let mut candidates = strategies.filter_map(|lists| apply_edit(text, &current, desired, lists));
    let correct =
        candidates.find(|edited| parse_value(name, edited).is_ok_and(|value| value == *desired));
    correct.map(Some).with_context(|| {
        format!("cannot edit {name} without changing its layout or a YAML alias; edit it manually")
    })
}

fn parse_value(name: &str, text: &str) -> Result<Value> {
    Ok(SourceFile::new(name, text.to_owned()).parse_first_document()?.value)
}

fn apply_edit(text: &str, current: &Value, desired: &Value, lists: ListStrategy) -> Option<String> {
    let file: YamlFile = format!("{}\n", text.trim_end_matches('\n')).parse().ok()?;
    let mapping = file.documents().next()?.as_mapping()?;
    update_mapping(&mapping, current.as_object()?, desired.as_object()?, lists)?;
    Some(file.to_string())
}

/// Extending a list preserves the comments in it, but the editor cannot do so in every layout.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ListStrategy {
    Extend,
    Replace,
}

fn update_mapping(
    mapping: &Mapping,
    current: &Map<String, Value>,
    desired: &Map<String, Value>,
    lists: ListStrategy,
) -> Option<()> {
    for key in current.keys().filter(|key| !desired.contains_key(*key)) {
        mapping.remove(key.as_str())?;
    }
    for (key, value) in desired.iter().filter(|(key, value)| current.get(*key) != Some(value)) {
        let key = key.as_str();
        match (current.get(key), value) {
            (Some(Value::Object(old)), Value::Object(new))
                if let Some(inner) = mapping.get_mapping(key) =>
            {
                update_mapping(&inner, old, new, lists)?;
            }
            (Some(Value::Array(old)), Value::Array(new))
                if lists == ListStrategy::Extend
                    && (1..=new.len()).contains(&old.len())
                    && let Some(list) = mapping.get_sequence(key) =>
            {
                extend_sequence(&list, old, new)?;
            }
            _ => mapping.set(key, to_yaml_node(value, mapping.is_flow_style())?),
        }
    }
    Some(())
}

fn extend_sequence(list: &Sequence, current: &[Value], desired: &[Value]) -> Option<()> {
    for (index, new) in desired.iter().enumerate() {
        match (current.get(index), new) {
            (Some(old), _) if old == new => {}
            (Some(Value::Object(old)), Value::Object(new)) => {
                update_mapping(list.get(index)?.as_mapping()?, old, new, ListStrategy::Extend)?;
            }
            (Some(_), _) => drop(list.set(index, to_yaml_node(new, list.is_flow_style())?)),
            (None, _) => list.push(to_yaml_node(new, list.is_flow_style())?),
        }
    }
    Some(())
}

/// Goes through [`super::to_string`], which quotes what Go would misread; the editor does not.
fn to_yaml_node(value: &Value, is_flow_style: bool) -> Option<YamlNode> {
    let text = if is_flow_style {
        format!("value: {value}\n")
    } else {
        super::to_string(&json!({"value": value}))
    };
    text.parse::<yaml_edit::Document>().ok()?.get("value")
}

//! The Ansible filters and Python methods that templates can use in addition to Jinja's.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use minijinja::value::{Kwargs, Serde, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use regex::Regex;
use serde_json::{Map, Value as JsonValue, json};

use crate::base::template::quote_shell_argument;
use crate::base::yaml;

/// The YAML parser's limit. It also ends the conversion of a value that contains itself.
const MAX_DEPTH: usize = 64;
/// The amount of data that MiniJinja counts as one step.
const BYTES_PER_STEP: usize = 64;

pub(super) fn register_filters(environment: &mut Environment) {
    environment.add_filter("to_json", format_json);
    environment.add_filter("to_nice_json", format_indented_json);
    environment.add_filter("to_yaml", format_yaml);
    environment.add_filter("to_nice_yaml", format_block_yaml);
    environment.add_filter("from_json", parse_yaml);
    environment.add_filter("from_yaml", parse_yaml);
    environment.add_filter("b64encode", |text: String| BASE64_STANDARD.encode(text));
    environment.add_filter("b64decode", decode_base64);
    environment.add_filter("quote", |argument: String| quote_shell_argument(&argument));
    environment.add_filter("bool", parse_boolean);
    environment.add_filter("mandatory", require_defined);
    environment.add_filter("ternary", select_by_condition);
    environment.add_filter("combine", combine_mappings);
    environment.add_filter("dict2items", convert_to_items);
    environment.add_filter("regex_replace", replace_matches);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
}

/// `problem` is static, because the filter's input may be a secret.
fn build_filter_error(problem: &'static str) -> Error {
    Error::new(ErrorKind::InvalidOperation, problem)
}

/// Fails on an undefined value at any depth, which serde would turn into `null`.
fn convert_to_json(state: &State, value: &Value, depth: usize) -> Result<JsonValue, Error> {
    if depth > MAX_DEPTH {
        return Err(build_filter_error("the value is nested more than 64 levels deep"));
    }
    let step_count = 2 + value.as_str().map_or(0, str::len) / BYTES_PER_STEP;
    state.consume_fuel(step_count as u64)?;
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(|item| convert_to_json(state, &item, depth + 1)).collect()
        }
        ValueKind::Map => {
            let mut entries = Map::new();
            for key in value.try_iter()? {
                let entry = convert_to_json(state, &value.get_item(&key)?, depth + 1)?;
                let key = key.to_string();
                state.consume_fuel((key.len() / BYTES_PER_STEP) as u64)?;
                entries.insert(key, entry);
            }
            Ok(entries.into())
        }
        _ => serde_json::to_value(value)
            .map_err(|_| build_filter_error("the value cannot be converted to JSON")),
    }
}

// Layout options such as `indent=2` are accepted and ignored: they do not change the parsed value.
fn format_json(state: &State, value: Value, _layout: Kwargs) -> Result<String, Error> {
    Ok(convert_to_json(state, &value, 0)?.to_string())
}

fn format_indented_json(state: &State, value: Value, _layout: Kwargs) -> Result<String, Error> {
    Ok(format!("{:#}", convert_to_json(state, &value, 0)?))
}

/// As in Ansible, a collection of scalars uses flow style, and so fits after a key.
fn format_yaml(state: &State, value: Value, _layout: Kwargs) -> Result<String, Error> {
    let json = convert_to_json(state, &value, 0)?;
    let has_nested_collection = match &json {
        JsonValue::Array(items) => items.iter().any(is_collection),
        JsonValue::Object(entries) => entries.values().any(is_collection),
        _ => false,
    };
    Ok(if has_nested_collection { yaml::to_string(&json) } else { format!("{json}\n") })
}

fn is_collection(value: &JsonValue) -> bool {
    value.is_array() || value.is_object()
}

fn format_block_yaml(state: &State, value: Value, _layout: Kwargs) -> Result<String, Error> {
    Ok(yaml::to_string(&convert_to_json(state, &value, 0)?))
}

fn parse_yaml(state: &State, text: String) -> Result<Value, Error> {
    // The parsed tree takes many times the memory of its text.
    state.consume_fuel(text.len() as u64 / 2)?;
    match yaml::from_bytes("", text.as_bytes()) {
        Ok(parsed) => Ok(Serde(parsed).into()),
        Err(_) => Err(build_filter_error("the text is not valid YAML or JSON")),
    }
}

fn decode_base64(text: String) -> Result<String, Error> {
    let bytes = BASE64_STANDARD.decode(text.trim()).ok();
    let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.ok_or_else(|| build_filter_error("the input of b64decode is not base64-encoded UTF-8"))
}

fn parse_boolean(text: String) -> bool {
    ["true", "yes", "on", "1"].contains(&text.trim().to_lowercase().as_str())
}

fn require_defined(state: &State, value: Value) -> Result<Value, Error> {
    convert_to_json(state, &value, 0)?;
    Ok(value)
}

fn select_by_condition(
    state: &State,
    condition: Value,
    if_true: Value,
    if_false: Value,
) -> Result<Value, Error> {
    Ok(if require_defined(state, condition)?.is_true() { if_true } else { if_false })
}

fn combine_mappings(
    state: &State,
    base: Value,
    overrides: Value,
    options: Kwargs,
) -> Result<Value, Error> {
    let is_recursive = options.get::<Option<bool>>("recursive")?.unwrap_or(false);
    options.assert_all_used()?;
    match (convert_to_json(state, &base, 0)?, convert_to_json(state, &overrides, 0)?) {
        (JsonValue::Object(mut base), JsonValue::Object(overrides)) => {
            merge_mappings(&mut base, overrides, is_recursive);
            Ok(Serde(base).into())
        }
        _ => Err(build_filter_error("combine needs two mappings")),
    }
}

/// Unlike in a JSON merge patch, `null` is a value here and does not remove its key.
fn merge_mappings(
    base: &mut Map<String, JsonValue>,
    overrides: Map<String, JsonValue>,
    is_recursive: bool,
) {
    for (key, value) in overrides {
        match (base.get_mut(&key), value) {
            (Some(JsonValue::Object(nested)), JsonValue::Object(value)) if is_recursive => {
                merge_mappings(nested, value, is_recursive);
            }
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

fn convert_to_items(state: &State, mapping: Value) -> Result<Value, Error> {
    let JsonValue::Object(entries) = convert_to_json(state, &mapping, 0)? else {
        return Err(build_filter_error("dict2items needs a mapping"));
    };
    let items = entries.into_iter().map(|(key, value)| json!({"key": key, "value": value}));
    Ok(Serde(items.collect::<JsonValue>()).into())
}

fn replace_matches(
    state: &State,
    text: String,
    pattern: String,
    replacement: Option<String>,
) -> Result<String, Error> {
    let pattern = compile_pattern(state, &pattern)?;
    // Python refers to a group as \1 or \g<name>.
    let replacement = replacement.unwrap_or_default().replace('$', "$$");
    let python_group = compile_pattern(state, r"\\(?:([0-9]+)|g<([0-9A-Za-z_]+)>)")?;
    let replacement = python_group.replace_all(&replacement, "$${$1$2}");
    // The result can be far larger than the input, so charge for it before building it.
    let literal_bytes = pattern.find_iter(&text).count().saturating_mul(replacement.len());
    let group_bytes = replacement.matches("${").count().saturating_mul(text.len());
    state.consume_fuel((literal_bytes.saturating_add(group_bytes) / BYTES_PER_STEP) as u64)?;
    Ok(pattern.replace_all(&text, replacement).into_owned())
}

fn compile_pattern(state: &State, pattern: &str) -> Result<Regex, Error> {
    const COMPILATION_STEPS: u64 = 100;
    state.consume_fuel(COMPILATION_STEPS)?;
    Regex::new(pattern).map_err(|_| {
        build_filter_error("the pattern of regex_replace is invalid, or uses look-around")
    })
}

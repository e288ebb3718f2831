//! The keys and types that each release's installer reads.
//!
//! The installer converts YAML to JSON and decodes that into Go structs. Therefore keys are
//! case-insensitive, `null` equals an absent key, and a number or boolean is coerced where a string
//! is expected, but never the reverse. `table.rs` cites the installer commits.

pub(crate) mod capabilities;
pub(crate) mod gates;
mod lookup;
mod table;
mod unknown_keys;

use std::collections::HashMap;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde_json::{Map, Value};

pub(crate) use self::lookup::{InstallConfigField, is_known_path, list_install_config_fields};
use self::table::{FieldDefinition, FieldType};
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::secret;
use crate::base::yaml::{Document, Field, SyntaxErrorKind};
use crate::model::release::Release;

rules! {
    WRONG_TYPE = "wrong-type": "An install-config value has the wrong type, such as a quoted number or a CIDR without a prefix length.";
    DUPLICATE_KEY = "repeated-key": "An install-config mapping contains a key twice. From 4.10 on the installer rejects that; of two keys that differ only in case, it uses one.";
    COERCED_STRING = "retyped-text": "YAML parses an unquoted value such as `0123` or `no` as a number or a boolean, so the installer receives a different string.";
}

/// What the installer of `release` reads from `raw`. Unknown keys and values of the wrong type are
/// reported and omitted.
pub(crate) fn normalize_document(
    raw: &Document,
    release: &Release,
    report: &mut Report,
) -> Document {
    // The parser of cluster.yaml has already rejected duplicate keys.
    if !is_from_cluster_file(raw) {
        check_duplicate_keys(raw, release, report);
    }
    let mut normalizer = Normalizer { release, report };
    let value = normalizer.normalize_value(&raw.root_field(), &table::INSTALL_CONFIG);
    raw.with_value(value.unwrap_or_else(|| Map::new().into()))
}

/// Whether `raw` was derived from a cluster.yaml, rather than parsed from an install-config.yaml.
pub(crate) fn is_from_cluster_file(raw: &Document) -> bool {
    let name = raw.get_field("metadata.name");
    name.location().path != name.path
}

/// Parses the file again, because a `Document` retains only one of two identical keys.
fn check_duplicate_keys(raw: &Document, release: &Release, report: &mut Report) {
    if let Some(error) = raw.source.find_strict_syntax_error()
        && error.kind == SyntaxErrorKind::DuplicateKey
    {
        let severity = Severity::error_if(release.rejects_duplicate_keys());
        report.add_finding(severity, &DUPLICATE_KEY, error.location, error.message, error.help);
    }
}

/// Parses an address with a prefix length as Go does, which rejects leading zeros.
pub(crate) fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, prefix_length) = text.split_once('/').filter(|_| !text.contains('+'))?;
    IpNet::new(address.parse().ok()?, prefix_length.parse().ok()?).ok()
}

struct Normalizer<'a> {
    release: &'a Release,
    report: &'a mut Report,
}

impl Normalizer<'_> {
    fn normalize_value(&mut self, field: &Field, field_type: &FieldType) -> Option<Value> {
        let normalized = match (field_type, field.value) {
            (_, Value::Null) => return None,
            (FieldType::Any, value)
            | (FieldType::Opaque, value @ Value::Object(_))
            | (FieldType::Bool, value @ Value::Bool(_))
            | (FieldType::Text, value @ Value::String(_)) => Some(value.clone()),
            (FieldType::Text, Value::Bool(_) | Value::Number(_)) => {
                Some(self.coerce_to_string(field).into())
            }
            (FieldType::Int, value) => parse_integer(value, i64::MIN..=i64::MAX),
            (FieldType::Int32, value) => parse_integer(value, i32::MIN.into()..=i32::MAX.into()),
            (FieldType::Unsigned, value) => parse_integer(value, 0..=u32::MAX.into()),
            (FieldType::Cidr, _) => parse_cidr(field.as_text()).map(|cidr| cidr.to_string().into()),
            (FieldType::List(item_type), Value::Array(_)) => {
                Some(field.iter_items().map(|item| self.normalize_item(&item, item_type)).collect())
            }
            (FieldType::StringMap, Value::Object(_)) => Some(
                field
                    .iter_entries()
                    .map(|(key, value)| (key, self.normalize_item(&value, &FieldType::Text)))
                    .collect(),
            ),
            (FieldType::Mapping(keys), Value::Object(_)) => {
                Some(self.normalize_mapping(field, keys).into())
            }
            _ => None,
        };
        if normalized.is_none() {
            self.report_wrong_type(field, field_type);
        }
        normalized
    }

    /// A null or invalid item becomes an empty one, so that later items keep their indexes.
    fn normalize_item(&mut self, field: &Field, field_type: &FieldType) -> Value {
        self.normalize_value(field, field_type).unwrap_or_else(|| match field_type {
            FieldType::Mapping(_) => Map::new().into(),
            _ => "".into(),
        })
    }

    fn normalize_mapping(&mut self, field: &Field, keys: &[FieldDefinition]) -> Map<String, Value> {
        let mut values = Map::new();
        let mut raw_names = HashMap::new();
        for (raw_name, child) in field.iter_entries() {
            let key = keys.iter().find(|key| key.name.eq_ignore_ascii_case(raw_name));
            let Some(key) = key.filter(|key| self.release.is_in(key.releases)) else {
                unknown_keys::report_unknown_key(raw_name, &child, keys, self.release, self.report);
                continue;
            };
            let Some(value) = self.normalize_value(&child, key.field_type) else { continue };
            if let Some(text) = value.as_str().filter(|_| secret::is_secret_key(key.name)) {
                secret::register_secret(text);
            }
            let effective_name = raw_names.entry(key.name).or_insert(raw_name);
            if *effective_name != raw_name {
                let message =
                    format!("keys `{effective_name}` and `{raw_name}` differ only in case");
                self.report.add_warning(&DUPLICATE_KEY, &child, message, "remove one of them");
            }
            // The installer decodes keys in sorted order, so the greatest variant wins.
            if raw_name >= *effective_name {
                *effective_name = raw_name;
                values.insert(key.name.to_owned(), value);
            }
        }
        keys.iter().filter_map(|key| values.swap_remove_entry(key.name)).collect()
    }

    fn coerce_to_string(&mut self, field: &Field) -> String {
        let text = match field.value.as_f64().filter(|_| field.value.is_f64()) {
            Some(number) => format_go_float(number as f32),
            None => field.value.to_string(),
        };
        if field.location().get_raw_scalar().is_some_and(|raw_text| raw_text != text) {
            let parsed_type = if field.value.is_boolean() { "a boolean" } else { "a number" };
            let message =
                format!("`{}` is parsed as {parsed_type}, which changes its text", field.path);
            self.report.add_warning(&COERCED_STRING, field, message, "quote the value");
        }
        text
    }

    fn report_wrong_type(&mut self, field: &Field, field_type: &FieldType) {
        let help = match field_type {
            FieldType::Text if field.value.is_object() => {
                "enclose the entire value in single quotes; unquoted braces start a mapping"
            }
            FieldType::Text => "use a single string, with commas between multiple entries",
            FieldType::Bool => "use `true` or `false`, without quotes",
            FieldType::Int | FieldType::Int32 | FieldType::Unsigned => {
                "use digits only, without quotes or a unit"
            }
            FieldType::Cidr => "use an address and a prefix length, such as 192.168.22.0/24",
            FieldType::List(_) => "put each item on its own line, beginning with `- `",
            FieldType::StringMap | FieldType::Opaque | FieldType::Any | FieldType::Mapping(_) => {
                "use indented `key: value` lines, without a leading `- `"
            }
        };
        let subject = if field.path.0.is_empty() {
            "the document".into()
        } else {
            format!("`{}`", field.path)
        };
        let message = format!("{subject} must be {}", field_type.display_name());
        self.report.add_error(&WRONG_TYPE, field, message, help);
    }
}

/// Accepts `3.0`, which the conversion to JSON turns into `3`.
fn parse_integer(value: &Value, range: RangeInclusive<i64>) -> Option<Value> {
    let float = value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e18);
    let number = value.as_i64().or(float.map(|number| number as i64));
    number.filter(|number| range.contains(number)).map(Value::from)
}

/// Go's shortest `%g` format.
fn format_go_float(number: f32) -> String {
    let scientific = format!("{number:e}");
    if let Some((mantissa, exponent)) = scientific.split_once('e')
        && let Ok(exponent) = exponent.parse::<i32>()
        && !(-4..6).contains(&exponent)
    {
        return format!("{mantissa}e{exponent:+03}");
    }
    number.to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::yaml::SourceFile;

    fn normalize_text(text: &str, release: &str) -> (Value, Report) {
        let source = SourceFile::new("install-config.yaml", text.to_owned());
        let raw = source.parse_first_document().unwrap();
        let mut report = Report::default();
        (normalize_document(&raw, &release.parse().unwrap(), &mut report).value, report)
    }

    #[test]
    fn normalizes_key_case_and_scalars_like_go() {
        let text = "SSHKEY: k\nfips: yes\nproxy:\ncontrolplane: {replicas: 3.0, name: 7}";
        let (value, report) = normalize_text(text, "4.20");
        let pool = json!({"replicas": 3, "name": "7"});
        assert_eq!(value, json!({"sshKey": "k", "fips": true, "controlPlane": pool}));
        assert!(report.findings.is_empty(), "{report:?}");
    }

    #[test]
    fn warns_when_coercion_changes_a_string() {
        for (raw, expected) in [("010", "8"), ("no", "false"), ("4.20", "4.2"), ("1e7", "1e+07")] {
            let (value, report) = normalize_text(&format!("baseDomain: {raw}"), "4.20");
            assert_eq!(value["baseDomain"], expected);
            assert_eq!(report.findings[0].rule, &COERCED_STRING);
        }
    }

    #[test]
    fn omits_unknown_keys_and_suggests_a_fix() {
        for (text, release, severity, suggested_value) in [
            ("baseDomian: a", "4.20", Severity::Warning, "`baseDomain`"),
            ("baseDomian: a", "4.22", Severity::Error, "`baseDomain`"),
            ("baseDomian: a", "5.0", Severity::Error, "`baseDomain`"),
            ("novelty: a", "5.1", Severity::Warning, "5.1"),
            ("noProxy: a", "4.20", Severity::Warning, "`proxy`"),
            ("imageDigestSources: []", "4.12", Severity::Warning, "4.14"),
            ("pki: {}", "4.22", Severity::Error, "5.0"),
        ] {
            let (value, report) = normalize_text(text, release);
            assert_eq!(value, json!({}));
            assert_eq!(report.findings[0].severity, severity, "{text} on {release}");
            assert!(report.findings[0].help.contains(suggested_value), "{report:?}");
        }
    }
}

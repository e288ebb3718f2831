//! Generic constraints that the installer applies to many fields.

use std::collections::HashSet;
use std::fmt::Display;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use serde_json::Value;

use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::format::find_closest_match;
use crate::base::secret::is_secret_key;
use crate::base::yaml::{Field, KeyPath, PathSegment};
use crate::model::install_config::{InstallConfig, fields};
use crate::model::kubernetes::names::is_dns_name;

rules! {
    MISSING_FIELD = "missing-field": "install-config is missing a field that the installer requires, either always or in combination with another field.";
    UNSUPPORTED_VALUE = "unsupported-value": "An install-config field has a value that the release's installer does not support. Values are case-sensitive.";
    MALFORMED_VALUE = "malformed-value": "An install-config value has an invalid format or is out of range.";
    DUPLICATE_ENTRY = "duplicate-entry": "An install-config list contains the same name or ID twice.";
    TOO_MANY_ENTRIES = "too-many-entries": "An install-config list has more entries than the installer allows.";
    CONFLICTING_FIELDS = "conflicting-fields": "Two install-config settings cannot be used together.";
    IGNORED_VALUE = "ignored-value": "The installer does not validate this field, and silently treats an unknown value as the default.";
}

const MAX_QUOTED_LENGTH: usize = 100;

/// The fields that match `pattern`, a path in which `[]` stands for every item of a list.
pub(crate) fn select_fields<'a>(root: &Field<'a>, pattern: &str) -> Vec<Field<'a>> {
    let Some((list_path, rest)) = pattern.split_once("[]") else {
        return vec![root.get_field(pattern)];
    };
    root.get_field(list_path).iter_items().flat_map(|item| select_fields(&item, rest)).collect()
}

/// Whether Go can distinguish the value from an absent one.
pub(crate) fn is_specified(field: &Field) -> bool {
    debug_assert!(fields::is_known_path(&field.path), "`{}` is not in the key table", field.path);
    match field.value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

/// The field at `path` in a pool's `settings`, or else in `defaultMachinePlatform`.
pub(crate) fn get_inherited<'a>(
    settings: &Field<'a>,
    defaults: &Field<'a>,
    path: &str,
) -> Field<'a> {
    Some(settings.get_field(path)).filter(is_specified).unwrap_or_else(|| defaults.get_field(path))
}

/// Whether `text` is non-empty and contains only lower-case letters, digits and `punctuation`.
pub(crate) fn is_lowercase_token(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|character| {
            matches!(character, 'a'..='z' | '0'..='9') || punctuation.contains(character)
        })
}

pub(crate) fn is_hostname_or_address(text: &str) -> bool {
    is_dns_name(text) || text.parse::<IpAddr>().is_ok()
}

/// `text`, all or part of `field`, in backticks after a space; empty if it may be secret. Only text
/// that appears in the user's file is quoted, which excludes `{env:}` and `{file:}` values.
pub(crate) fn quote_text(field: &Field, text: &str) -> String {
    let is_below_secret_key = field.path.0.iter().any(|segment| match segment {
        PathSegment::Key(key) => is_secret_key(key),
        PathSegment::Index(_) => false,
    });
    let is_quotable = !is_below_secret_key
        && (1..=MAX_QUOTED_LENGTH).contains(&text.len())
        && !text.contains(['@', '\n'])
        && field.location().source.text.contains(text);
    if is_quotable { format!(" `{text}`") } else { String::new() }
}

/// [`quote_text`] for the entire value of a scalar field.
pub(crate) fn quote_value(field: &Field) -> String {
    match field.value {
        Value::Number(number) => quote_text(field, &number.to_string()),
        _ => quote_text(field, field.as_text()),
    }
}

/// The path that a message names. A value inherited from `defaultMachinePlatform` is named there,
/// so that the findings of all pools that inherit it are merged.
fn get_reported_path(field: &Field) -> KeyPath {
    let origin = field.location().path;
    let is_inherited = origin.0.contains(&PathSegment::Key("defaultMachinePlatform".to_owned()));
    if is_inherited { origin } else { field.path.clone() }
}

pub(crate) fn require_field(field: &Field, help: impl Into<String>, report: &mut Report) {
    if !is_specified(field) {
        report.add_error(&MISSING_FIELD, field, format!("`{}` is missing", field.path), help);
    }
}

pub(crate) fn require_fields(parent: &Field, paths: &[&str], report: &mut Report) {
    for path in paths {
        require_field(
            &parent.get_field(path),
            format!("add `{path}`; the installer requires it"),
            report,
        );
    }
}

/// Requires `dependency` if `field` is specified.
pub(crate) fn require_dependency(field: &Field, dependency: &Field, report: &mut Report) {
    if !is_specified(dependency) && is_specified(field) {
        let message = format!("`{}` requires `{}`", field.path, dependency.path);
        report.add_error(&MISSING_FIELD, field, message, "set both fields, or neither");
    }
}

/// Checks that `field`, if specified, is one of `values`.
pub(crate) fn check_enum(
    config: &InstallConfig,
    field: &Field,
    values: &[&str],
    report: &mut Report,
) {
    if is_specified(field) {
        require_enum(config, field, values, report);
    }
}

/// Requires `field` to be one of `values`. A release newer than these rules may support more.
pub(crate) fn require_enum(
    config: &InstallConfig,
    field: &Field,
    values: &[&str],
    report: &mut Report,
) {
    if !is_specified(field) {
        require_field(field, suggest_value(field, values), report);
    } else if !values.contains(&field.as_text()) {
        let severity = Severity::error_if(!config.release.is_newer_than_known());
        let message =
            format!("unsupported value{} for `{}`", quote_value(field), get_reported_path(field));
        report.add_finding(
            severity,
            &UNSUPPORTED_VALUE,
            field,
            message,
            suggest_value(field, values),
        );
    }
}

/// As [`check_enum`], for a field that the installer does not validate.
pub(crate) fn check_unvalidated_enum(field: &Field, values: &[&str], report: &mut Report) {
    if is_specified(field) && !values.contains(&field.as_text()) {
        let message = format!(
            "the installer ignores the unknown value{} of `{}`",
            quote_value(field),
            get_reported_path(field)
        );
        report.add_warning(&IGNORED_VALUE, field, message, suggest_value(field, values));
    }
}

fn suggest_value(field: &Field, values: &[&str]) -> String {
    match find_closest_match(field.as_text(), values.iter().copied()) {
        Some(suggestion) => format!("did you mean `{suggestion}`?"),
        None => format!("use one of: {}", values.join(", ")),
    }
}

/// The values whose condition is true.
pub(crate) fn filter_supported<'a>(values: &[(&'a str, bool)]) -> Vec<&'a str> {
    values.iter().filter(|(_, is_supported)| *is_supported).map(|(value, _)| *value).collect()
}

/// Checks that `field`, if specified, satisfies `is_valid`. `expected` describes the valid values.
pub(crate) fn check_format(
    field: &Field,
    is_valid: impl FnOnce(&str) -> bool,
    expected: impl Display,
    report: &mut Report,
) {
    // An empty mapping value counts as absent, but an empty list item is still an item.
    let is_list_item = matches!(field.path.0.last(), Some(PathSegment::Index(_)));
    if (is_specified(field) || is_list_item)
        && field.value.as_str().is_some_and(|text| !is_valid(text))
    {
        report_malformed(field, expected, report);
    }
}

pub(crate) fn report_malformed(field: &Field, expected: impl Display, report: &mut Report) {
    let message = format!("invalid value{} for `{}`", quote_value(field), get_reported_path(field));
    report.add_error(&MALFORMED_VALUE, field, message, format!("use {expected}"));
}

pub(crate) fn check_range(field: &Field, range: RangeInclusive<i64>, report: &mut Report) {
    if is_specified(field) && field.as_i64().is_some_and(|number| !range.contains(&number)) {
        let expected = match range.into_inner() {
            (min, i64::MAX) => format!("an integer of at least {min}"),
            (min, max) => format!("an integer from {min} to {max}"),
        };
        report_malformed(field, expected, report);
    }
}

/// Limits the number of entries of a list or mapping.
pub(crate) fn check_max_entries(field: &Field, max_count: usize, report: &mut Report) {
    let count = field.iter_items().count() + field.iter_entries().count();
    if is_specified(field) && count > max_count {
        let message = format!(
            "`{}` has {count} entries; the maximum is {max_count}",
            get_reported_path(field)
        );
        let help = format!("remove {} of them", count - max_count);
        report.add_error(&TOO_MANY_ENTRIES, field, message, help);
    }
}

/// Checks that the specified fields that match `pattern` have distinct values.
pub(crate) fn check_unique(parent: &Field, pattern: &str, report: &mut Report) {
    let mut seen = HashSet::new();
    for field in select_fields(parent, pattern) {
        if is_specified(&field) && !seen.insert(field.as_text()) {
            let message = format!("duplicate value{} for `{}`", quote_value(&field), field.path);
            report.add_error(
                &DUPLICATE_ENTRY,
                field,
                message,
                "remove or rename one of the entries",
            );
        }
    }
}

/// Reports `field`, if specified. `condition` completes the sentence "FIELD cannot be used ...".
pub(crate) fn reject_field(
    field: &Field,
    condition: impl Display,
    help: &str,
    report: &mut Report,
) {
    if is_specified(field) {
        let message = format!("`{}` cannot be used {condition}", get_reported_path(field));
        report.add_error(&CONFLICTING_FIELDS, field, message, help);
    }
}

//! Reports keys that the installer does not recognize, and suggests the intended key.

use super::table::{FieldDefinition, FieldType, INSTALL_CONFIG};
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::format::find_closest_match;
use crate::base::yaml::{Field, KeyPath, PathSegment};
use crate::model::release::Release;

rules! {
    UNKNOWN_FIELD = "unknown-field": "install-config has a key that the release's installer does not recognize: misspelled, incorrectly indented, or from a different release. Through 4.21 the installer ignores it; from 4.22 on it rejects it.";
}

const MAX_PRINTED_KEY_LENGTH: usize = 40;
/// A key that belongs more indentation levels away than this is probably unrelated.
const MAX_INDENTATION_DISTANCE: usize = 2;

/// Reports the key `name` of `field`, which is not among the `siblings` that `release` has.
pub(crate) fn report_unknown_key(
    name: &str,
    field: &Field,
    siblings: &[FieldDefinition],
    release: &Release,
    report: &mut Report,
) {
    // Text that was parsed as a key by mistake may be part of a secret.
    let is_identifier = name.len() <= MAX_PRINTED_KEY_LENGTH
        && name.chars().all(|character| character.is_alphanumeric() || "-_".contains(character));
    let key = if is_identifier { format!("the key `{name}`") } else { "this key".to_owned() };
    let version = release.minor_version();
    let (severity, message) = if release.is_newer_than_known() {
        (Severity::Warning, format!("this version of oc-upi does not recognize {key}"))
    } else if release.rejects_unknown_keys() {
        (Severity::Error, format!("the {version} installer rejects {key}"))
    } else {
        (Severity::Warning, format!("the {version} installer ignores {key}"))
    };
    let help = suggest_fix(name, field, siblings, release);
    report.add_finding(severity, &UNKNOWN_FIELD, field.location().with_key_focus(), message, help);
}

fn suggest_fix(
    name: &str,
    field: &Field,
    siblings: &[FieldDefinition],
    release: &Release,
) -> String {
    let available = siblings.iter().filter(|key| release.is_in(key.releases));
    let valid_names: Vec<_> = available.map(|key| key.name).collect();
    if let Some(key) = siblings.iter().find(|key| key.name.eq_ignore_ascii_case(name)) {
        format!("remove it; it exists only in {}", key.releases)
    } else if let Some(parent) = find_nearest_parent(name, &field.path) {
        match parent.as_slice() {
            [] => "check the indentation; it belongs at the top level".to_owned(),
            keys => format!("check the indentation; it belongs under `{}`", keys.join(".")),
        }
    } else if let Some(suggestion) = find_closest_match(name, valid_names.iter().copied()) {
        format!("did you mean `{suggestion}`?")
    } else if release.is_newer_than_known() {
        format!("release {} is newer than these rules, and may accept it", release.minor_version())
    } else if valid_names.is_empty() {
        "remove it; this mapping has no keys".to_owned()
    } else {
        format!("remove it; the valid keys are {}", valid_names.join(", "))
    }
}

/// The path of the mapping nearest to `path` in which `name` is a valid key.
fn find_nearest_parent(name: &str, path: &KeyPath) -> Option<Vec<&'static str>> {
    let keys = path.0.iter().filter_map(|segment| match segment {
        PathSegment::Key(key) => Some(key.as_str()),
        PathSegment::Index(_) => None,
    });
    let mut actual_parent: Vec<_> = keys.collect();
    actual_parent.pop();
    find_parent_paths(name, &INSTALL_CONFIG)
        .into_iter()
        .min_by_key(|parent| measure_distance(parent, &actual_parent))
        .filter(|parent| measure_distance(parent, &actual_parent) <= MAX_INDENTATION_DISTANCE)
}

/// The number of edges between two nodes of the key tree.
fn measure_distance(left: &[&str], right: &[&str]) -> usize {
    let common =
        left.iter().zip(right).take_while(|(left, right)| left.eq_ignore_ascii_case(right));
    left.len() + right.len() - 2 * common.count()
}

/// The path of each mapping within `field_type` that has the key `name`.
fn find_parent_paths(name: &str, field_type: &FieldType) -> Vec<Vec<&'static str>> {
    let keys = match field_type {
        FieldType::List(item_type) => return find_parent_paths(name, item_type),
        FieldType::Mapping(keys) => keys,
        _ => return Vec::new(),
    };
    let mut paths = Vec::new();
    for key in *keys {
        let descendants = find_parent_paths(name, key.field_type).into_iter();
        paths.extend(descendants.map(|path| [vec![key.name], path].concat()));
        if key.name.eq_ignore_ascii_case(name) {
            paths.push(Vec::new());
        }
    }
    paths
}

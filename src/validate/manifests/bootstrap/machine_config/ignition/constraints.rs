//! Constraints that several sections of an Ignition config share.

use std::collections::HashSet;

use super::schema::{SPEC_3, SpecVersion};
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::ignition::paths::normalize_path;
use crate::validate::manifests::bootstrap::machine_config::rule::reject_field;

/// Rejects each of `keys` that repeats an earlier one. Spec 2 allows duplicates.
pub(super) fn require_unique<'a>(
    keys: impl IntoIterator<Item = Field<'a>>,
    spec: SpecVersion,
    report: &mut Report,
) {
    let mut seen_keys = HashSet::new();
    for key in keys {
        if spec >= SPEC_3 && !seen_keys.insert(key.as_text()) {
            reject_field(&key, "duplicates an earlier entry", "keep one of the entries", report);
        }
    }
}

/// Rejects each item of `list` whose `key_name` repeats that of an earlier item.
pub(super) fn require_unique_by_key(
    list: &Field,
    key_name: &str,
    spec: SpecVersion,
    report: &mut Report,
) {
    require_unique(list.iter_items().map(|item| item.get_child(key_name)), spec, report);
}

pub(super) fn require_nonempty(field: &Field, help: &str, report: &mut Report) {
    if field.as_str().is_none() {
        reject_field(field, "is required", help, report);
    }
}

pub(super) fn require_max_length(field: &Field, max_length: usize, report: &mut Report) {
    let length = field.as_text().len();
    if length > max_length {
        let problem = format!("has {length} bytes, and the limit is {max_length}");
        reject_field(field, &problem, "shorten it", report);
    }
}

/// Spec 3 also requires the path to be in canonical form.
pub(super) fn require_absolute_path(field: &Field, spec: SpecVersion, report: &mut Report) {
    let path = field.as_text();
    if !path.starts_with('/') {
        let problem = format!("must be an absolute path, but is {path:?}");
        reject_field(field, &problem, "start it with `/`", report);
    } else if spec >= SPEC_3 && normalize_path(path) != path {
        let problem = format!("must be a normalized path, but is {path:?}");
        reject_field(field, &problem, "remove `.`, `..`, `//` and any trailing `/`", report);
    }
}

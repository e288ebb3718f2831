//! Tracks which fields of the imported files were carried over. Every other field is reported, so a
//! field that no importer knows can't be lost silently.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::RangeInclusive;

use crate::base::yaml::{Field, KeyPath, Location};
use crate::model::cluster::schema::format::normalize_text;

const DEFAULT_REASON: &str = "cluster.yaml has no equivalent";

/// A field that is not in the new cluster file. Its value is never shown.
pub(crate) struct OmittedField {
    location: Location,
    reason: String,
}

/// One line, so that it can be a YAML comment.
impl fmt::Display for OmittedField {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { location, reason } = self;
        let line = location.get_line_number().unwrap_or(1);
        let text =
            format!("{}:{line}: {}: {reason}", location.source.name, location.format_masked_path());
        let is_line_break = |next: char| next.is_control() || "\u{2028}\u{2029}".contains(next);
        formatter.write_str(&text.replace(is_line_break, " "))
    }
}

/// A file name and a path in that file.
type FieldId = (String, KeyPath);

#[derive(Default)]
pub(super) struct FieldTracker {
    imported: HashSet<FieldId>,
    omission_reasons: HashMap<FieldId, String>,
    /// The fields with a descendant in one of the above.
    ancestors: HashSet<FieldId>,
}

impl FieldTracker {
    /// Records that `field` and its descendants were carried over.
    pub(super) fn mark_imported(&mut self, field: &Field) {
        if field.is_set() {
            self.imported.insert(get_field_id(field));
            self.mark_ancestors(field);
        }
    }

    /// Gives the reason to report for `field`, unless it is marked as imported.
    pub(super) fn mark_omitted(&mut self, field: &Field, reason: impl Into<String>) {
        if field.is_set() {
            self.omission_reasons.insert(get_field_id(field), reason.into());
            self.mark_ancestors(field);
        }
    }

    fn mark_ancestors(&mut self, field: &Field) {
        let (name, mut path) = get_field_id(field);
        while path.0.pop().is_some() && self.ancestors.insert((name.clone(), path.clone())) {}
    }

    /// The text of `field` in a string format of cluster.yaml; `""` is any text. If it is invalid,
    /// the field is marked as omitted.
    pub(super) fn parse_text(&mut self, field: &Field, format: &str) -> Option<String> {
        let text = field.get_raw_text().filter(|text| !text.is_empty())?;
        normalize_text(format, &text).map_err(|expected| self.mark_omitted(field, expected)).ok()
    }

    /// As [`Self::parse_text`], and marks a valid field as imported.
    pub(super) fn import_text(&mut self, field: &Field, format: &str) -> Option<String> {
        self.parse_text(field, format).inspect(|_| self.mark_imported(field))
    }

    pub(super) fn import_integer(
        &mut self,
        field: &Field,
        range: RangeInclusive<u32>,
    ) -> Option<u32> {
        let number = field.get_raw_text()?.parse().ok().filter(|number| range.contains(number));
        match number {
            Some(_) => self.mark_imported(field),
            None => self.mark_omitted(
                field,
                format!("expected an integer from {} to {}", range.start(), range.end()),
            ),
        }
        number
    }

    pub(super) fn import_boolean(&mut self, field: &Field) -> Option<bool> {
        field.value.as_bool().inspect(|_| self.mark_imported(field))
    }

    /// The fields below `root` that have a value and were not carried over, in file order.
    pub(super) fn list_omitted_fields(&self, root: &Field) -> Vec<OmittedField> {
        let mut omitted = Vec::new();
        self.collect_children(root, DEFAULT_REASON, &mut omitted);
        omitted
    }

    fn collect_children(&self, parent: &Field, reason: &str, omitted: &mut Vec<OmittedField>) {
        for field in parent.iter_items().chain(parent.iter_entries().map(|(_, child)| child)) {
            let id = get_field_id(&field);
            if self.imported.contains(&id) || is_empty(&field) {
                continue;
            }
            let reason = self.omission_reasons.get(&id).map_or(reason, String::as_str);
            if self.ancestors.contains(&id) {
                self.collect_children(&field, reason, omitted);
            } else {
                omitted
                    .push(OmittedField { location: field.location(), reason: reason.to_owned() });
            }
        }
    }
}

fn get_field_id(field: &Field) -> FieldId {
    let location = field.location();
    (location.source.name.clone(), location.path)
}

fn is_empty(field: &Field) -> bool {
    let value = field.value;
    value.is_null()
        || value == ""
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|entries| entries.is_empty())
}

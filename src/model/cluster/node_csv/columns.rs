//! Maps the headings of a node CSV to node fields.

use serde_json::Value;

use super::cells::strip_text_markers;
use crate::base::format::find_closest_match;
use crate::base::yaml::{KeyPath, PathSegment, is_same_identifier};
use crate::model::cluster::schema::{get_parser_schema, has_type, is_source_schema, list_variants};

/// Common headings, each with its field.
const HEADING_SYNONYMS: [(&str, &str); 6] = [
    ("hostname", "name"),
    ("host", "name"),
    ("node", "name"),
    ("node name", "name"),
    ("ip address", "ip"),
    ("mac address", "mac"),
];
const COMMENT_HEADINGS: [&str; 5] = ["comment", "comments", "description", "note", "notes"];
const DISK_WORDS: [&str; 5] = ["disk", "drive", "wwn", "lun", "multipath"];
const SEPARATORS: [char; 4] = ['.', ' ', '_', '-'];
/// Longer than any label key with its prefix.
const MAX_HEADING_LENGTH: usize = 400;

/// The node field that a column sets.
pub(super) struct Column {
    pub(super) path: KeyPath,
    pub(super) schema: &'static Value,
}

impl Column {
    /// Headings are paths such as `bmc.address`, in any letter case and with any separator.
    pub(super) fn from_heading(heading: &str) -> Option<Self> {
        let heading = strip_text_markers(heading);
        if heading.is_empty() || heading.len() > MAX_HEADING_LENGTH {
            return None;
        }
        let synonym = HEADING_SYNONYMS.iter().find(|(name, _)| is_same_identifier(name, heading));
        let heading = synonym.map_or(heading, |(_, field)| field).replace(char::is_whitespace, " ");
        resolve_heading(&heading, KeyPath::default(), get_node_schema())
    }

    /// Whether YAML accepts only `{file:}` or `{env:}` for this field.
    pub(super) fn is_secret(&self) -> bool {
        list_variants(self.schema).into_iter().all(is_source_schema)
    }
}

pub(super) fn is_comment_heading(heading: &str) -> bool {
    heading.starts_with('#')
        || COMMENT_HEADINGS.iter().any(|name| name.eq_ignore_ascii_case(heading))
}

/// Whether ignoring a column with this unknown heading could lose a setting or select another disk.
pub(super) fn resembles_field(heading: &str) -> bool {
    let lowercase = heading.to_lowercase();
    let mut words = lowercase.split(|next: char| !next.is_alphanumeric());
    let first_key = heading.split_once('.').map(|(first_key, _)| first_key);
    first_key.and_then(Column::from_heading).is_some()
        || words.any(|word| DISK_WORDS.iter().any(|prefix| word.starts_with(prefix)))
}

/// The column that `heading` is a misspelling or the last key of.
pub(super) fn suggest_column(heading: &str) -> Option<String> {
    let mut paths = Vec::new();
    collect_paths(get_node_schema(), "", &mut paths);
    let has_last_key =
        |path: &&str| path.rsplit('.').next().is_some_and(|key| is_same_identifier(key, heading));
    let candidates = paths.iter().map(String::as_str);
    let suggestion = candidates.clone().find(has_last_key);
    suggestion.or_else(|| find_closest_match(heading, candidates)).map(str::to_owned)
}

fn get_node_schema() -> &'static Value {
    &get_parser_schema()["properties"]["nodes"]["items"]
}

/// `rest` is the part of the heading below `path`, whose schema is `schema`.
fn resolve_heading(rest: &str, path: KeyPath, schema: &'static Value) -> Option<Column> {
    if rest.is_empty() {
        return Some(Column { path, schema });
    }
    let mut mappings = list_variants(schema).into_iter().filter(|next| has_type(next, "object"));
    mappings.find_map(|variant| {
        if let Some(properties) = variant["properties"].as_object() {
            return properties.iter().find_map(|(key, child)| {
                resolve_heading(strip_key(rest, key)?, path.with_key(key), child)
            });
        }
        let child = &variant["additionalProperties"];
        if !has_type(child, "object") {
            // A label's key contains dots.
            let path = path.join(&[PathSegment::Key(rest.to_owned())]);
            return Some(Column { path, schema: child });
        }
        let (name, rest) = rest.split_once(['.', ' ', '_']).unwrap_or((rest, ""));
        resolve_heading(rest, path.with_key(&name.to_lowercase()), child)
    })
}

/// What follows `key` and a separator at the start of `heading`.
fn strip_key<'a>(heading: &'a str, key: &str) -> Option<&'a str> {
    let separators = heading.match_indices(SEPARATORS).map(|(offset, _)| offset);
    let mut ends = separators.chain([heading.len()]);
    let end = ends.find(|end| is_same_identifier(&heading[..*end], key))?;
    Some(heading[end..].trim_start_matches(SEPARATORS))
}

fn collect_paths(schema: &Value, prefix: &str, paths: &mut Vec<String>) {
    for variant in list_variants(schema) {
        for (key, child) in variant["properties"].as_object().into_iter().flatten() {
            paths.push(format!("{prefix}{key}"));
            collect_paths(child, &format!("{prefix}{key}."), paths);
        }
    }
}

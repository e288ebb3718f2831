//! YAML as ordered trees that know where each value was written.
//!
//! Values are plain [`serde_json::Value`]s. A [`Location`] is a key path, which is resolved to
//! a line only when there is a finding to report.

mod document;
mod edit;
mod error;
mod excerpt;
mod location;
mod outline;
mod path;
mod source;
mod source_cache;
mod source_map;
mod table_row;
mod value;

pub(crate) use document::{Document, Field};
pub(crate) use edit::edit_text;
pub(crate) use error::{SyntaxError, SyntaxErrorKind};
pub(crate) use excerpt::Excerpt;
pub(crate) use location::Location;
pub(crate) use path::{KeyPath, PathSegment};
use serde_json::Value;
pub(crate) use source::SourceFile;
pub(crate) use source_cache::SourceCache;
pub(crate) use source_map::SourceMap;
pub(crate) use table_row::TableRow;
pub(crate) use value::{
    apply_merge_patch, as_list, as_text, find_key_ignoring_case, is_same_identifier, remove_nulls,
};

/// Serializes `value` as YAML that Go's readers parse back unchanged.
pub(crate) fn to_string(value: &Value) -> String {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options).expect("JSON values are valid YAML")
}

/// Parses one document that a program wrote. `name` is for the error.
pub(crate) fn from_bytes(name: &str, bytes: &[u8]) -> anyhow::Result<Value> {
    let source = SourceFile::new(name, crate::base::text_file::decode_text(bytes)?);
    Ok(source.parse_first_document()?.value)
}

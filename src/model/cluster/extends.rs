//! `extends`: merges a cluster file over its base files. Mappings merge, everything else replaces,
//! and `null` removes.

use std::path::Path;

use serde_json::{Map, Value};

use super::includes::{IncludedFiles, MergedDocument};
use super::normalize::report_repeated_key;
use super::parser::parse_single_document;
use super::schema::{
    find_property, get_parser_schema, is_source_schema, is_untyped, list_variants,
    select_mapping_variant,
};
use super::untyped;
use crate::base::diagnostics::{Report, rules};
use crate::base::text_file;
use crate::base::yaml::{Document, Field, PathSegment, SourceMap, is_same_identifier};

rules! {
    INVALID_EXTENDS = "invalid-extends": "The file that `extends` specifies cannot be read, or the chain of files is circular or too long.";
}

const EXTENDS_KEY: &str = "extends";
const MAX_BASE_FILES: usize = 16;

pub(super) fn has_base_file(document: &Document) -> bool {
    find_extends_field(document).is_some()
}

fn find_extends_field(document: &Document) -> Option<Field<'_>> {
    let mut entries = document.root_field().iter_entries();
    let (_, field) = entries.find(|(key, _)| is_same_identifier(key, EXTENDS_KEY))?;
    field.is_set().then_some(field)
}

/// `cluster_file`, its base file, the base file of that, and so on.
pub(super) fn read_chain(
    cluster_file: Document,
    files: &mut IncludedFiles,
    report: &mut Report,
) -> Result<Vec<Document>, Report> {
    let file_name = Path::new(&cluster_file.source.name).file_name().unwrap_or_default();
    let mut visited_paths = vec![files.inputs.canonicalize_path(Path::new(file_name))];
    let mut chain = vec![cluster_file];
    while let Some(field) = chain.last().and_then(find_extends_field) {
        let mut fail = |message: String, help: &str| {
            report.add_error(&INVALID_EXTENDS, &field, message, help);
            std::mem::take(report)
        };
        let Some(path) = field.as_str() else {
            let help = "write `extends: PATH`; to combine several files, let each extend the next";
            return Err(fail("`extends` is not the path of one file".to_owned(), help));
        };
        let path = files.bases.rebase_path(path, &field.location());
        let canonical_path = files.inputs.canonicalize_path(Path::new(&path));
        if let Some(index) = visited_paths.iter().position(|visited| *visited == canonical_path) {
            let cycle = chain[index..].iter().chain([&chain[index]]);
            let names: Vec<_> = cycle.map(|document| document.source.name.as_str()).collect();
            let message = format!("`extends` is circular: {}", names.join(" extends "));
            return Err(fail(message, "remove `extends` from the file with the shared settings"));
        }
        if chain.len() > MAX_BASE_FILES {
            let message = format!("the `extends` chain has more than {MAX_BASE_FILES} base files");
            return Err(fail(message, "merge some of the files"));
        }
        let source =
            files.read_source(Path::new(&path), |bytes| text_file::read_text_stream(bytes));
        let source = source.map_err(|error| {
            let help = "check the path, which starts at the directory of the file that has it";
            fail(format!("cannot read the base file: {error:#}"), help)
        })?;
        visited_paths.push(canonical_path);
        chain.push(parse_single_document(&source, report)?);
    }
    Ok(chain)
}

pub(super) fn merge_layer(merged: &mut MergedDocument, layer: &Document, report: &mut Report) {
    let MergedDocument { value, source_map, .. } = merged;
    merge_field(value, source_map, &layer.root_field(), get_parser_schema(), report);
    if let Some(entries) = value.as_object_mut() {
        entries.shift_remove(EXTENDS_KEY);
    }
}

fn merge_field(
    target: &mut Value,
    source_map: &mut SourceMap,
    field: &Field,
    schema: &Value,
    report: &mut Report,
) {
    let Some(variant) = select_mergeable_variant(field, schema) else {
        *target = field.value.clone();
        *source_map = SourceMap::new(field.location());
        return;
    };
    source_map.location = field.location();
    // Only a mapping that was itself merged has children.
    let mut entries = match target.take() {
        Value::Object(entries) if !source_map.children.is_empty() => entries,
        _ => Map::new(),
    };
    let mut merged_properties = Vec::new();
    for (raw_key, child) in field.iter_entries() {
        let (key, child_schema) = match find_property(variant, raw_key) {
            Some((name, _)) if merged_properties.contains(&name) => {
                report_repeated_key(name, &child, report);
                continue;
            }
            Some((name, child_schema)) => {
                merged_properties.push(name);
                (name.as_str(), child_schema)
            }
            None => (raw_key, &variant["additionalProperties"]),
        };
        let segment = PathSegment::Key(key.to_owned());
        if !child.is_set() && entries.contains_key(key) {
            // `network:` with every line below it commented out is not a request to remove it.
            if child.location().get_raw_scalar().is_none_or(|text| !is_null_literal(text)) {
                continue;
            }
            // Under `installConfig`, `null` must remain to remove what lowering generates.
            if !is_untyped(child_schema) {
                entries.shift_remove(key);
                source_map.children.remove(&segment);
                continue;
            }
        }
        let child_map = source_map.children.entry(segment);
        let child_map = child_map.or_insert_with(|| SourceMap::new(child.location()));
        let child_target = entries.entry(key).or_insert(Value::Null);
        merge_field(child_target, child_map, &child, child_schema, report);
    }
    *target = entries.into();
}

fn is_null_literal(text: &str) -> bool {
    text == "~" || text.eq_ignore_ascii_case("null")
}

/// The schema of `field` if it is a mapping of settings, and not a reference such as `{file: PATH}`
/// or the only item of a list.
fn select_mergeable_variant<'a>(field: &Field, schema: &'a Value) -> Option<&'a Value> {
    if is_untyped(schema) {
        let is_reference =
            untyped::find_source(field).is_some() || untyped::is_escaped(field.value);
        return (field.value.is_object() && !is_reference).then_some(schema);
    }
    select_mapping_variant(field, &list_variants(schema))
        .filter(|variant| !is_source_schema(variant))
}

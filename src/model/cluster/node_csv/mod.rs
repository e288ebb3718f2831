//! `{file: PATH}` under `nodes`: a CSV file with a row for each node and a column for each field.
//!
//! The rows replace the entry before the schema is applied, so they get the same rules as nodes in
//! YAML. A password in a cell never enters the document, which gets a [`CsvCell`] reference.

mod cells;
mod columns;
mod records;
mod table;

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::Value;

use self::table::NodeTable;
use super::includes::{IncludedFiles, MergedDocument};
use super::input::CsvCell;
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::{
    Document, Location, PathSegment, SourceFile, SourceMap, is_same_identifier,
};

rules! {
    NODE_CSV = "node-csv": "A CSV file under `nodes` cannot be read, has no header row, or has a row that does not match its header.";
    IGNORED_COLUMN = "ignored-column": "A column of a node CSV is not a node field, so its values are not used.";
}

const NODES_KEY: &str = "nodes";
const FILE_KEY: &str = "file";
const MAX_NODES: usize = 20_000;

pub(super) fn has_csv_entry(document: &Document) -> bool {
    let mut entries = document.value.as_object().into_iter().flatten();
    let nodes = entries.find(|(key, _)| is_same_identifier(key, NODES_KEY));
    nodes.is_some_and(|(_, nodes)| has_csv_item(nodes))
}

fn has_csv_item(nodes: &Value) -> bool {
    let items = nodes.as_array().map_or(std::slice::from_ref(nodes), Vec::as_slice);
    items.iter().any(|item| find_csv_path(item).is_some())
}

/// A node with a `name` and a `file` has misspelled `files`.
fn find_csv_path(item: &Value) -> Option<&Value> {
    let find_key = |name| item.as_object()?.iter().find(|(key, _)| is_same_identifier(key, name));
    find_key(FILE_KEY).filter(|_| find_key("name").is_none()).map(|(_, path)| path)
}

/// Replaces each `{file: PATH}` under `nodes` with the rows of that file.
pub(super) fn expand_csv_entries(
    merged: &mut MergedDocument,
    files: &mut IncludedFiles,
    report: &mut Report,
) {
    let source_map = merged.source_map.children.get_mut(&PathSegment::Key(NODES_KEY.to_owned()));
    let Some(source_map) = source_map.filter(|_| has_csv_item(&merged.value[NODES_KEY])) else {
        return;
    };
    let items = match merged.value[NODES_KEY].take() {
        Value::Array(items) => items,
        item => vec![item],
    };
    let mut nodes = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        let location = source_map.location.join(&[PathSegment::Index(index)]);
        if find_csv_path(&item).is_none() {
            nodes.push((item, location));
            continue;
        }
        nodes.extend(read_csv_entry(&item, &location, files, report));
        if nodes.len() > MAX_NODES {
            let message = format!("`nodes` has more than the limit of {MAX_NODES} nodes");
            return report.add_error(&NODE_CSV, location, message, "check the file");
        }
    }
    // An empty list would stand for three masters with default names.
    if nodes.is_empty() && !report.has_errors() {
        let message = "the CSV files under `nodes` list no nodes";
        let help = "add a row for each machine below the header row";
        report.add_error(&NODE_CSV, source_map.location.clone(), message, help);
    }
    let (values, locations): (Vec<_>, Vec<_>) = nodes.into_iter().unzip();
    merged.value[NODES_KEY] = values.into();
    let entries = locations.into_iter().map(SourceMap::new);
    source_map.children = (0..).map(PathSegment::Index).zip(entries).collect();
}

fn read_csv_entry(
    entry: &Value,
    location: &Location,
    files: &mut IncludedFiles,
    report: &mut Report,
) -> Vec<(Value, Location)> {
    let has_one_key = entry.as_object().is_some_and(|keys| keys.len() == 1);
    let Some(path) = find_csv_path(entry).and_then(Value::as_str).filter(|_| has_one_key) else {
        let message = "a CSV entry under `nodes` must be exactly `{file: PATH}`";
        let help = "move other fields to columns of the file, or to `nodeDefaults`";
        report.add_error(&NODE_CSV, location.clone(), message, help);
        return Vec::new();
    };
    let path = files.bases.rebase_path(path, location);
    match files.read_source(Path::new(&path), records::decode_csv) {
        Ok(source) => NodeTable::parse(&source, report)
            .map(|table| table.build_nodes(Path::new(&path), report))
            .unwrap_or_default(),
        Err(error) => {
            let message = format!("cannot read the node CSV: {error:#}");
            let help = "specify a CSV file, relative to the directory of the file that lists it";
            report.add_error(&NODE_CSV, location.clone(), message, help);
            Vec::new()
        }
    }
}

/// Every secret cell of the CSV file at `path`, whose content is `bytes`.
pub(super) fn read_secret_cells(path: &Path, bytes: &[u8]) -> Result<Vec<(CsvCell, String)>> {
    let source = SourceFile::new(path.to_string_lossy(), records::decode_csv(bytes)?);
    let mut report = Report::default();
    let Some(table) = NodeTable::parse(&source, &mut report) else {
        bail!("{} is no longer a valid node CSV; `oc-upi check` shows why", path.display());
    };
    Ok(table.list_secret_cells(path))
}

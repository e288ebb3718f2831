//! Finds the header and the node rows of a CSV file.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::cells::{CellError, convert_cell, is_flow_collection, parse_secret_reference};
use super::columns::{Column, is_comment_heading, resembles_field, suggest_column};
use super::records::{Record, iter_records};
use super::{IGNORED_COLUMN, MAX_NODES, NODE_CSV};
use crate::base::diagnostics::Report;
use crate::base::format::format_count;
use crate::base::yaml::{KeyPath, Location, PathSegment, SourceFile, TableRow};
use crate::model::cluster::input::CsvCell;
use crate::model::cluster::normalize::is_role_name;
use crate::model::cluster::parser::{INVALID_VALUE, MISSING_KEY, UNKNOWN_KEY};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows of titles and comments may precede the header.
const MAX_TITLE_ROWS: usize = 50;
const MAX_COLUMNS: usize = 256;

pub(super) struct NodeTable {
    source: Arc<SourceFile>,
    delimiter: u8,
    header: Record,
    /// `None` for a column that is ignored, or one without a heading.
    columns: Vec<Option<Column>>,
    column_paths: Arc<[Option<KeyPath>]>,
    secret_indexes: Vec<usize>,
}

impl NodeTable {
    /// `None` if the header has errors.
    pub(super) fn parse(source: &Arc<SourceFile>, report: &mut Report) -> Option<Self> {
        let headers = DELIMITERS
            .into_iter()
            .filter_map(|delimiter| Some((delimiter, find_header(&source.text, delimiter)?)));
        let Some((delimiter, header)) = headers.min_by_key(|(_, header)| header.line) else {
            let message =
                format!("{} has no header row with the names of node fields", source.name);
            let help = "start it with a row such as `name,role,ip,mac`, separated by commas, \
                        semicolons or tabs; `oc-upi explain nodes` lists the fields";
            report.add_error(&NODE_CSV, Location::from_file(&source.name), message, help);
            return None;
        };
        let columns: Vec<_> = header.cells.iter().map(|cell| Column::from_heading(cell)).collect();
        let column_paths =
            columns.iter().map(|column| Some(column.as_ref()?.path.clone())).collect();
        let secret_indexes = (0..columns.len())
            .filter(|index| columns[*index].as_ref().is_some_and(Column::is_secret))
            .collect();
        let table = Self {
            source: source.clone(),
            delimiter,
            header,
            columns,
            column_paths,
            secret_indexes,
        };
        let mut header_report = Report::default();
        table.check_header(&mut header_report);
        let is_valid = !header_report.has_errors();
        report.append_report(header_report);
        is_valid.then_some(table)
    }

    /// The value and location of each valid row. `path` is the file's, for references to secrets.
    pub(super) fn build_nodes(&self, path: &Path, report: &mut Report) -> Vec<(Value, Location)> {
        let mut nodes = Vec::new();
        for record in self.iter_node_records().take(MAX_NODES + 1) {
            if let Some((message, help)) = self.find_layout_error(&record) {
                report.add_error(&NODE_CSV, self.locate_hidden_row(&record), message, help);
                continue;
            }
            let location = self.locate_row(&record);
            let mut node = json!({});
            let mut is_valid = true;
            for (index, column) in self.iter_columns() {
                if let Err((problem, help)) =
                    self.set_field(&mut node, &record, index, column, path)
                {
                    let message = format!("the cell in column `{}` {problem}", column.path);
                    report.add_error(&INVALID_VALUE, location.join(&column.path.0), message, help);
                    is_valid = false;
                }
            }
            nodes.extend(is_valid.then_some((node, location)));
        }
        nodes
    }

    pub(super) fn list_secret_cells(&self, path: &Path) -> Vec<(CsvCell, String)> {
        let mut cells = Vec::new();
        for record in self.iter_node_records().take(MAX_NODES) {
            let columns =
                self.iter_columns().filter(|(index, _)| self.secret_indexes.contains(index));
            for (index, column) in columns {
                let reference = self.create_cell_reference(&record, column, path);
                cells.push((reference, record.get_cell(index).to_owned()));
            }
        }
        cells
    }

    fn iter_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns
            .iter()
            .enumerate()
            .filter_map(|(index, column)| Some((index, column.as_ref()?)))
    }

    fn find_column_index(&self, key: &str) -> Option<usize> {
        let has_key =
            |path: &KeyPath| matches!(&path.0[..], [PathSegment::Key(only)] if only == key);
        self.iter_columns().find(|(_, column)| has_key(&column.path)).map(|(index, _)| index)
    }

    fn get_named_cell<'a>(&self, record: &'a Record, key: &str) -> &'a str {
        self.find_column_index(key).map_or("", |index| record.get_cell(index))
    }

    fn check_header(&self, report: &mut Report) {
        let cells = self.header.cells.iter().cloned().map(Some).collect();
        let columns =
            (0..self.columns.len()).map(|index| Some(KeyPath::default().with_index(index)));
        let location = self.create_location(&self.header, columns.collect(), cells);
        for (index, heading) in self.header.cells.iter().enumerate() {
            let location = location.join(&[PathSegment::Index(index)]);
            match &self.column_paths[index] {
                Some(path) if self.column_paths[..index].contains(&self.column_paths[index]) => {
                    let message = format!("column `{path}` is specified twice");
                    let help = "remove one; a cell may list several values, separated by spaces";
                    report.add_error(&NODE_CSV, location, message, help);
                }
                None if !heading.is_empty() && !is_comment_heading(heading) => {
                    report_unknown_column(heading, location, report);
                }
                _ => {}
            }
        }
        for key in ["name", "role"].into_iter().filter(|key| self.find_column_index(key).is_none())
        {
            let message = format!("column `{key}` is missing");
            report.add_error(
                &MISSING_KEY,
                location.clone(),
                message,
                "add it; each node needs one",
            );
        }
    }

    /// Omits titles, comments and repetitions of the header. A node above the header, where sorting
    /// the sheet may have moved it, is no title.
    fn iter_node_records(&self) -> impl Iterator<Item = Record> {
        iter_records(&self.source.text, self.delimiter).filter(|record| {
            let is_title = record.line < self.header.line
                && !is_role_name(self.get_named_cell(record, "role"));
            !is_title && record.cells != self.header.cells && !self.is_comment(record)
        })
    }

    fn is_comment(&self, record: &Record) -> bool {
        let is_ignored_column =
            |index| !self.header.get_cell(index).is_empty() && self.columns[index].is_none();
        // In an ignored column, `#12` is a value like any other.
        let is_commented_out = record.get_cell(0).starts_with('#') && !is_ignored_column(0);
        let has_only_comments = (0..record.cells.len())
            .all(|index| record.get_cell(index).is_empty() || is_ignored_column(index));
        (is_commented_out || has_only_comments) && !self.has_unclosed_quote(record)
    }

    /// An unclosed quote turns the following rows into lines of one cell.
    fn has_unclosed_quote(&self, record: &Record) -> bool {
        let later_lines = record.cells.iter().flat_map(|cell| cell.lines().skip(1));
        later_lines
            .filter(|line| line.contains(char::from(self.delimiter)))
            .any(|line| line.split(char::from(self.delimiter)).any(is_role_name))
    }

    fn find_layout_error(&self, record: &Record) -> Option<(String, &'static str)> {
        if self.has_unclosed_quote(record) {
            let message =
                "a quote in this row is not closed, so the following rows are in its cell";
            return Some((message.to_owned(), "close the quote, or remove it"));
        }
        // Shifted cells would put a password into another field, and from there into output files.
        if !self.secret_indexes.is_empty() && record.width != self.header.width {
            let message = format!(
                "this row has {}, but the header has {}",
                format_count(record.width, "cell"),
                self.header.width
            );
            let help = "give the row a cell for each column, even if empty, and put quotes around a \
                        value that contains the separator";
            return Some((message, help));
        }
        // Data frames are saved with row numbers in a first column without a heading.
        let is_row_number = |index| index == 0 && record.get_cell(0).parse::<usize>().is_ok();
        let index = (0..record.cells.len()).find(|&index| {
            self.header.get_cell(index).is_empty()
                && !record.get_cell(index).is_empty()
                && !is_row_number(index)
        })?;
        let heading_count = format_count(self.header.cells.len(), "column");
        Some((
            format!(
                "cell {} of this row has no heading; the header has {heading_count}",
                index + 1
            ),
            "add the heading, or put quotes around a value that contains the separator",
        ))
    }

    fn set_field(
        &self,
        node: &mut Value,
        record: &Record,
        index: usize,
        column: &Column,
        path: &Path,
    ) -> Result<(), CellError> {
        let cell = record.get_cell(index);
        if cell.contains(char::REPLACEMENT_CHARACTER) {
            return Err(("is not valid UTF-8", "save the file as CSV in UTF-8"));
        }
        let value = if self.secret_indexes.contains(&index) && !cell.is_empty() {
            let to_reference =
                || json!({"csvCell": self.create_cell_reference(record, column, path)});
            Some(parse_secret_reference(cell).unwrap_or_else(to_reference))
        } else {
            convert_cell(column, cell)?
        };
        match value {
            Some(value) => insert_value(node, &column.path.0, value)
                .ok_or(("conflicts with another column of this row", "clear one of the cells")),
            None => Ok(()),
        }
    }

    fn create_cell_reference(&self, record: &Record, column: &Column, path: &Path) -> CsvCell {
        let node = self.get_named_cell(record, "name").to_owned();
        CsvCell { file: path.to_owned(), node, column: column.path.to_string() }
    }

    fn locate_row(&self, record: &Record) -> Location {
        let cells = (0..self.columns.len()).map(|index| {
            let cell = record.get_cell(index);
            let may_be_secret = self.secret_indexes.contains(&index) || is_flow_collection(cell);
            (!may_be_secret).then(|| cell.to_owned())
        });
        self.create_location(record, self.column_paths.clone(), cells.collect())
    }

    fn locate_hidden_row(&self, record: &Record) -> Location {
        self.create_location(record, Arc::default(), vec![None])
    }

    fn create_location(
        &self,
        record: &Record,
        columns: Arc<[Option<KeyPath>]>,
        cells: Vec<Option<String>>,
    ) -> Location {
        let row = TableRow { line: record.line, delimiter: self.delimiter.into(), columns, cells };
        Location::from_row(self.source.clone(), row)
    }
}

fn report_unknown_column(heading: &str, location: Location, report: &mut Report) {
    let suggestion = suggest_column(heading);
    let is_error = suggestion.is_some() || resembles_field(heading);
    let fix = suggestion.map_or_else(
        || "use a field from `oc-upi explain nodes`, such as `bmc.address`.".to_owned(),
        |path| format!("did you mean `{path}`?"),
    );
    let help = format!("{fix} If the column is only a comment, start its heading with `#`");
    let heading = heading.escape_debug();
    if is_error {
        report.add_error(&UNKNOWN_KEY, location, format!("unknown column `{heading}`"), help);
    } else {
        let message = format!("column `{heading}` is not a node field, and is ignored");
        report.add_warning(&IGNORED_COLUMN, location, message, help);
    }
}

/// The first of the rows with the most headings that are node fields, if it has at least two. A
/// title row may have a few, such as `Node` and `Disk` above groups of columns.
fn find_header(text: &str, delimiter: u8) -> Option<Record> {
    let records = iter_records(text, delimiter).take(MAX_TITLE_ROWS + 1);
    let records = records.filter(|record| record.cells.len() <= MAX_COLUMNS);
    let candidates = records.map(|record| {
        let field_count = record.cells.iter().filter_map(|cell| Column::from_heading(cell)).count();
        (field_count, record)
    });
    let candidates = candidates.filter(|(field_count, _)| *field_count >= 2);
    candidates.min_by_key(|(field_count, _)| Reverse(*field_count)).map(|(_, record)| record)
}

/// `None` if `path`, or a scalar above it, is already set.
fn insert_value(target: &mut Value, path: &[PathSegment], value: Value) -> Option<()> {
    match (path, value) {
        ([PathSegment::Key(key), rest @ ..], value) => {
            if target.is_null() {
                *target = json!({});
            }
            insert_value(target.as_object_mut()?.entry(key).or_insert(Value::Null), rest, value)
        }
        (_, Value::Object(entries)) if target.is_object() => entries
            .into_iter()
            .try_for_each(|(key, value)| insert_value(target, &[PathSegment::Key(key)], value)),
        (_, value) => target.is_null().then(|| *target = value),
    }
}

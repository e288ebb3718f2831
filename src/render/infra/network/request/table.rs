//! A table of a request, as aligned text and as CSV.

use std::fmt::Display;
use std::iter;

use anyhow::Result;

use super::spreadsheet::escape_cell;
use crate::base::format::format_table;

pub(super) const UNKNOWN_VALUE: &str = "?";

pub(super) struct Table {
    /// The stem of its CSV file.
    pub name: &'static str,
    /// The title and the aligned rows.
    pub text: String,
    /// Row by row, starting with the heading.
    cells: Vec<String>,
    column_count: usize,
}

impl Table {
    pub(super) fn new<const N: usize>(
        name: &'static str,
        title: &str,
        heading: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let rows: Vec<_> = rows.into_iter().collect();
        let text_rows: Vec<_> = (rows.iter())
            .map(|row| row.each_ref().map(|cell| if cell.is_empty() { "-" } else { cell }))
            .collect();
        let lines = format_table(heading, &text_rows).replace('\n', "\n  ");
        let cells = iter::once(heading.map(str::to_owned)).chain(rows).flatten().collect();
        Self { name, text: format!("\n{title}\n\n  {lines}\n"), cells, column_count: N }
    }

    pub(super) fn has_rows(&self) -> bool {
        self.cells.len() > self.column_count
    }

    /// RFC 4180. Excel reads a file as UTF-8 only if it has a byte order mark, which other importers
    /// may not expect, so ASCII files have none.
    pub(super) fn format_csv(&self) -> Result<Vec<u8>> {
        let is_ascii = self.cells.iter().all(|cell| cell.is_ascii());
        let prefix = if is_ascii { Vec::new() } else { Vec::from("\u{feff}") };
        let mut writer =
            csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(prefix);
        for row in self.cells.chunks(self.column_count) {
            for cell in row {
                writer.write_field(escape_cell(cell).as_ref())?;
            }
            writer.write_record(iter::empty::<&str>())?;
        }
        Ok(writer.into_inner()?)
    }
}

pub(super) fn join_items(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub(super) fn join_or_unknown(items: impl IntoIterator<Item = impl Display>) -> String {
    let text = join_items(items);
    if text.is_empty() { UNKNOWN_VALUE.to_owned() } else { text }
}

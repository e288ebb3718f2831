//! A row of a CSV file whose cells were merged into a document.

use std::sync::Arc;

use super::excerpt::{CONTEXT_BYTES, ELLIPSIS, is_identifying_key};
use super::{Excerpt, KeyPath, PathSegment};
use crate::base::secret::{MASK, has_credential_shape, mask_secrets};

pub(crate) struct TableRow {
    /// The 1-based line on which the row starts.
    pub line: usize,
    pub delimiter: char,
    /// The path of each column within the row's value; `None` for a comment column.
    pub columns: Arc<[Option<KeyPath>]>,
    /// `None` for a cell that is secret.
    pub cells: Vec<Option<String>>,
}

impl TableRow {
    /// Highlights the cell at `path`, or else the row. As in YAML, other cells are shown only if
    /// they identify the row.
    pub(super) fn build_excerpt(&self, path: &KeyPath) -> Excerpt {
        let focus_index = self.find_cell(path);
        let mut text = String::new();
        let mut highlight = None;
        for index in 0..self.cells.len() {
            if index > 0 {
                text.push(self.delimiter);
            }
            let start = text.len();
            text += &self.render_cell(index, focus_index == Some(index));
            if focus_index == Some(index) {
                highlight = Some(start..text.len());
            }
        }
        let highlight = highlight.unwrap_or(0..text.len());
        // A spreadsheet user counts columns in cells.
        Excerpt { line: self.line, column: focus_index.unwrap_or(0) + 1, text, highlight }
    }

    fn find_cell(&self, path: &KeyPath) -> Option<usize> {
        let is_related = |index: &usize| {
            self.get_column(*index)
                .is_some_and(|column| path.starts_with(column) || column.starts_with(path))
        };
        let related = (0..self.cells.len()).filter(|_| !path.0.is_empty()).filter(is_related);
        related.min_by_key(|index| self.cells[*index].as_deref() == Some(""))
    }

    fn get_column(&self, index: usize) -> Option<&KeyPath> {
        self.columns.get(index)?.as_ref()
    }

    fn render_cell(&self, index: usize, is_highlighted: bool) -> String {
        let Some(cell) = &self.cells[index] else { return MASK.to_owned() };
        let is_identifying = self.get_column(index).is_some_and(
            |column| matches!(&column.0[..], [PathSegment::Key(key)] if is_identifying_key(key)),
        );
        if !(cell.is_empty() || is_highlighted || is_identifying) {
            return ELLIPSIS.to_owned();
        }
        if has_credential_shape(cell) {
            return MASK.to_owned();
        }
        let masked = mask_secrets(cell).replace(char::is_control, " ");
        masked[..masked.floor_char_boundary(CONTEXT_BYTES)].to_owned()
    }
}

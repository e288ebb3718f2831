//! Splits a CSV file into records.

use anyhow::{Result, ensure};

const MAX_CSV_BYTES: usize = 8 << 20;
/// The signatures of ZIP (.xlsx, .ods) and OLE (.xls) files.
const WORKBOOK_SIGNATURES: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

pub(super) struct Record {
    /// The 1-based line on which it starts.
    pub(super) line: usize,
    /// Without surrounding whitespace and trailing empty cells.
    pub(super) cells: Vec<String>,
    /// The number of cells, with the trailing empty ones.
    pub(super) width: usize,
}

impl Record {
    pub(super) fn get_cell(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", String::as_str)
    }
}

/// Excel's plain CSV is in a legacy code page, which matters only to cells that are not ASCII. So
/// invalid bytes become U+FFFD here, and are an error only in a cell that is used.
pub(super) fn decode_csv(bytes: &[u8]) -> Result<String> {
    ensure!(
        !WORKBOOK_SIGNATURES.iter().any(|signature| bytes.starts_with(signature)),
        "the file is a workbook; save the sheet as CSV"
    );
    ensure!(
        bytes.len() <= MAX_CSV_BYTES,
        "the file is larger than the limit of {} MiB",
        MAX_CSV_BYTES >> 20
    );
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!text.contains('\0'), "the file is not text; save it as CSV in UTF-8");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The records that have a non-empty cell.
pub(super) fn iter_records(text: &str, delimiter: u8) -> impl Iterator<Item = Record> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    // A flexible reader of valid UTF-8 in memory has no errors.
    reader.into_records().map_while(Result::ok).filter_map(move |record| {
        let last_index = record.iter().rev().position(|cell| !trim_cell(cell).is_empty());
        let cells = record.iter().take(record.len() - last_index?);
        // The position is that of the empty lines before the record.
        let position = record.position()?;
        let rest = text.as_bytes().get(position.byte() as usize..)?;
        let empty_line_count = rest.iter().take_while(|byte| **byte == b'\n').count();
        Some(Record {
            line: position.line() as usize + empty_line_count,
            cells: cells.map(|cell| trim_cell(cell).to_owned()).collect(),
            width: record.len(),
        })
    })
}

/// Also trims what pasting, concatenating files and DOS editors leave: zero-width spaces, byte order
/// marks and Ctrl-Z.
fn trim_cell(cell: &str) -> &str {
    cell.trim_matches(|next: char| next.is_whitespace() || "\u{200b}\u{feff}\u{1a}".contains(next))
}

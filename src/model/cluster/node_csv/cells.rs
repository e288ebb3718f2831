//! Converts the text of a cell to a value for its field. The schema validates it afterwards.

use serde_json::Value;

use super::columns::Column;
use crate::base::yaml::{Field, PathSegment, SourceFile};
use crate::model::cluster::SecretSource;
use crate::model::cluster::schema::{has_type, list_variants};

/// Why a cell is invalid, and the fix.
pub(super) type CellError = (&'static str, &'static str);

/// `None` leaves the field unset.
pub(super) fn convert_cell(column: &Column, cell: &str) -> Result<Option<Value>, CellError> {
    let text = strip_text_markers(cell);
    if text.is_empty() {
        // A label may have an empty value, which is written `""`.
        let is_label = matches!(&column.path.0[..], [PathSegment::Key(key), _] if key == "labels");
        return Ok((is_label && !cell.is_empty()).then(|| "".into()));
    }
    let variants = list_variants(column.schema);
    let find_variant = |name| variants.iter().find(|variant| has_type(variant, name));
    if let Some((digits, exponent)) = split_scientific_notation(text) {
        let is_exact = find_variant("integer").is_some() && digits.len() == exponent + 1;
        let help = "format the column as text in the spreadsheet, and enter the value again";
        let error = ("is in scientific notation, which may have lost digits", help);
        return is_exact.then(|| Some(digits.into())).ok_or(error);
    }
    let is_collection = find_variant("array").or(find_variant("object")).is_some();
    if is_collection && is_flow_collection(text) {
        let help = "write it on one line as in cluster.yaml, such as `[{key: value}]`";
        return parse_flow_collection(text).map(Some).ok_or(("is not valid YAML", help));
    }
    Ok(Some(if let Some(list) = find_variant("array") {
        // A kernel argument may contain commas; an address or a name can't.
        let has_format = list["items"].get("format").is_some();
        split_items(text, if has_format { ",;" } else { "" }).collect()
    } else if column.schema["additionalProperties"]["type"] == "string" {
        split_items(text, ",;").map(|item| item.split_once('=').unwrap_or((item, ""))).collect()
    } else if find_variant("boolean").is_some() {
        convert_boolean(text)
    } else if find_variant("integer").is_some() {
        strip_zero_decimals(text).into()
    } else {
        text.into()
    }))
}

/// The `{file: PATH}` or `{env: NAME}` in a secret cell, unless the cell has the secret itself.
pub(super) fn parse_secret_reference(cell: &str) -> Option<Value> {
    let value = cell.starts_with('{').then(|| parse_flow_collection(cell))??;
    SecretSource::from_value(&value).map(|_| value)
}

pub(super) fn is_flow_collection(text: &str) -> bool {
    text.starts_with(['{', '['])
}

/// Removes what marks a value as text in a spreadsheet, `="..."` or a leading `'`, and the quotes
/// that remain around a cell if a space precedes them.
pub(super) fn strip_text_markers(cell: &str) -> &str {
    let quoted = cell.strip_prefix("=\"").or(cell.strip_prefix('"'));
    let unquoted = quoted.and_then(|rest| rest.strip_suffix('"'));
    let unmarked = cell.strip_prefix('\'').map(|rest| rest.strip_suffix('\'').unwrap_or(rest));
    unquoted.or(unmarked).unwrap_or(cell).trim()
}

/// The digits and the exponent of `5.25401E+11`, which a spreadsheet makes of a long serial number or
/// a MAC address.
fn split_scientific_notation(text: &str) -> Option<(String, usize)> {
    let (mantissa, exponent) = text.split_once("E+").or(text.split_once("e+"))?;
    let (integer, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let digits = format!("{integer}{fraction}");
    let is_number = integer.len() == 1 && digits.bytes().all(|digit| digit.is_ascii_digit());
    is_number.then_some((digits, exponent.parse::<u16>().ok()?.into()))
}

fn split_items<'a>(text: &'a str, separators: &'a str) -> impl Iterator<Item = &'a str> {
    let items = text.split(|next: char| next.is_whitespace() || separators.contains(next));
    items.filter(|item| !item.is_empty())
}

fn convert_boolean(text: &str) -> Value {
    match text.to_lowercase().as_str() {
        "yes" | "y" | "1" => true.into(),
        "no" | "n" | "0" => false.into(),
        _ => text.into(),
    }
}

/// `9000.0` and `9000,00` are 9000. `9.000` is ambiguous, and stays invalid.
fn strip_zero_decimals(text: &str) -> &str {
    match text.rsplit_once(['.', ',']) {
        Some((integer, "0" | "00")) => integer,
        _ => text,
    }
}

fn parse_flow_collection(text: &str) -> Option<Value> {
    let documents = SourceFile::new("", text.to_owned()).parse_documents_with_spans().ok()?;
    let [document] = &documents[..] else { return None };
    Some(preserve_raw_numbers(&document.root_field()))
}

/// YAML reads the WWN `0x5000` as a number, and the cell's text is gone when the schema is applied.
fn preserve_raw_numbers(field: &Field) -> Value {
    match field.value {
        Value::Array(_) => field.iter_items().map(|item| preserve_raw_numbers(&item)).collect(),
        Value::Object(_) => {
            field.iter_entries().map(|(key, entry)| (key, preserve_raw_numbers(&entry))).collect()
        }
        Value::Number(_) => field.location().get_raw_scalar().into(),
        other => other.clone(),
    }
}

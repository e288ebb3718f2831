//! Keeps spreadsheets from evaluating or converting a CSV cell.

use std::borrow::Cow;

const FORMULA_PREFIXES: [char; 4] = ['=', '+', '-', '@'];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// Longer integers are displayed with an exponent.
const MAX_EXACT_DIGITS: usize = 11;

/// Prefixes an apostrophe to text that a spreadsheet would change. Addresses, ports and FQDNs never
/// need one, so importers can read them as they are.
pub(super) fn escape_cell(text: &str) -> Cow<'_, str> {
    let trimmed = text.trim();
    let is_converted = trimmed.starts_with(FORMULA_PREFIXES)
        || ["true", "false"].iter().any(|boolean| trimmed.eq_ignore_ascii_case(boolean))
        || is_reformatted_number(trimmed)
        || resembles_date(trimmed);
    if is_converted { format!("'{text}").into() } else { text.into() }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `007`, `1e5`, `1.10` or `50%`, but not `443`.
fn is_reformatted_number(text: &str) -> bool {
    if is_digits(text) {
        return text.len() > MAX_EXACT_DIGITS || (text.len() > 1 && text.starts_with('0'));
    }
    text.starts_with(|first: char| first.is_ascii_digit() || first == '.')
        && text.trim_end_matches('%').parse::<f64>().is_ok()
}

/// `1-2`, `10:30`, `2027-01-08` or `mar1`, but not the port range `2379-2380`.
fn resembles_date(text: &str) -> bool {
    let parts = || text.split(['-', '/', '.', ':']);
    let is_numeric_date = parts().all(is_digits)
        && (2..=3).contains(&parts().count())
        && parts().any(|part| part.len() <= 2);
    let word = text.trim_matches(|edge: char| edge.is_ascii_digit() || "-/ ".contains(edge));
    let is_month = |month: &&str| {
        month.get(..word.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(word))
    };
    is_numeric_date || (word.len() >= 3 && word != text && MONTHS.iter().any(is_month))
}

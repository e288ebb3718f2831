//! Formats times, addresses, counts, lists and tables for messages.

use std::fmt::Display;

use time::OffsetDateTime;
use time::macros::format_description;

use crate::base::secret::mask_secrets;

/// `a, b, c, d, e and 4 more`.
pub(crate) fn format_truncated_list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(5).map(|item| item.to_string()).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// `2027-01-02 16:35 UTC`.
pub(crate) fn format_timestamp(time: OffsetDateTime) -> String {
    time.format(format_description!("[year]-[month]-[day] [hour]:[minute] UTC")).unwrap_or_default()
}

/// `host:port`.
pub(crate) fn format_host_port(host: &str, port: impl Display) -> String {
    format!("{}:{port}", format_url_host(host))
}

/// `host` for a URL, which needs an IPv6 address in brackets.
pub(crate) fn format_url_host(host: &str) -> String {
    if host.contains(':') { format!("[{host}]") } else { host.to_owned() }
}

/// The candidate that `input` is most likely a misspelling of.
pub(crate) fn find_closest_match<'a>(
    input: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    // Far longer than any key: not a typo, and costly to compare.
    let input = (input.len() <= 64).then(|| input.to_lowercase())?;
    let get_distance =
        |candidate: &str| strsim::damerau_levenshtein(&input, &candidate.to_lowercase());
    candidates
        .into_iter()
        .map(|candidate| (get_distance(candidate), candidate))
        .filter(|(distance, candidate)| *distance <= (candidate.len() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// A count with its noun: `1 file`, `2 files`.
pub(crate) fn format_count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Left-aligned columns under `headings`.
pub(crate) fn format_table<const N: usize>(headings: [&str; N], rows: &[[&str; N]]) -> String {
    let iter_rows = || [&headings].into_iter().chain(rows);
    let widths: [usize; N] = std::array::from_fn(|column| {
        iter_rows().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let format_row = |row: &[&str; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    iter_rows().map(format_row).collect::<Vec<_>>().join("\n")
}

/// Makes text that a server or program chose safe to print. It is masked first, as a truncated
/// secret would not be.
pub(crate) fn sanitize_text(text: &str) -> String {
    const MAX_CHARACTERS: usize = 300;
    let masked = mask_secrets(text);
    masked.chars().filter(|character| !character.is_control()).take(MAX_CHARACTERS).collect()
}

//! Masks the parts of one secret in text that is known to be about it, such as a finding on the
//! field that holds it. There a match is unlikely to be a coincidence, however short it is.

use std::collections::HashSet;
use std::ops::Range;

use super::{find_bounded_matches, mask_ranges};

/// Shorter numbers are counts and indices.
const MIN_NUMBER_LENGTH: usize = 4;
const MIN_CORRECTION_LENGTH: usize = 8;
const MAX_CORRECTION_LENGTH: usize = 256;
const MIN_CORRECTION_SIMILARITY: f64 = 0.7;

/// Masks in `text` the complete `secret`, and each of its items if it is a list.
pub(crate) fn mask_occurrences(text: &str, secret: &str) -> String {
    // ASCII case conversion keeps byte offsets.
    mask_ranges(text, find_occurrences(&text.to_ascii_lowercase(), &secret.to_ascii_lowercase()))
}

/// As [`mask_occurrences`], and also masks each part of `secret` that is quoted in `text` or is not
/// an ordinary word.
pub(crate) fn mask_fragments(text: &str, secret: &str) -> String {
    let lowercase = text.to_ascii_lowercase();
    let secret = secret.to_ascii_lowercase();
    let mut ranges = find_occurrences(&lowercase, &secret);
    ranges.extend(
        iter_quoted_ranges(&lowercase)
            .filter(|range| is_part_of(&lowercase[range.clone()], &secret)),
    );
    ranges.extend(iter_word_ranges(&lowercase).filter(|range| {
        let word = &lowercase[range.clone()];
        !is_ordinary_word(word) && (is_part_of(word, &secret) || is_correction_of(word, &secret))
    }));
    mask_ranges(text, ranges)
}

fn find_occurrences(text: &str, secret: &str) -> Vec<Range<usize>> {
    let secret = secret.trim();
    if secret.is_empty() {
        return Vec::new();
    }
    let items: HashSet<_> = secret.split([',', '\n']).map(str::trim).collect();
    let item_ranges = iter_word_ranges(text).filter(|range| items.contains(&text[range.clone()]));
    find_bounded_matches(text, secret, is_delimiter).chain(item_ranges).collect()
}

fn is_part_of(part: &str, secret: &str) -> bool {
    part.contains(char::is_alphanumeric)
        && find_bounded_matches(secret, part, |next| !next.is_alphanumeric()).next().is_some()
}

/// Whether `word` is `secret` with a small correction, as a finding's help may suggest.
fn is_correction_of(word: &str, secret: &str) -> bool {
    let lengths = MIN_CORRECTION_LENGTH..=MAX_CORRECTION_LENGTH;
    lengths.contains(&word.len())
        && lengths.contains(&secret.len())
        && strsim::normalized_levenshtein(word, secret.trim()) >= MIN_CORRECTION_SIMILARITY
}

fn is_delimiter(character: char) -> bool {
    character.is_whitespace() || "\"'`,;=()[]{}<>".contains(character)
}

fn is_ordinary_word(word: &str) -> bool {
    let is_small_number = word.len() < MIN_NUMBER_LENGTH && word.parse::<u16>().is_ok();
    is_small_number || word.ends_with("://") || word.bytes().all(|byte| byte.is_ascii_alphabetic())
}

/// The non-empty ranges between delimiters, without sentence punctuation at their end.
fn iter_word_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut position = 0;
    let ranges = text.split_inclusive(is_delimiter).map(move |chunk| {
        let word = chunk.trim_end_matches(is_delimiter).trim_end_matches(['.', ':', '?']);
        let range = position..position + word.len();
        position += chunk.len();
        range
    });
    ranges.filter(|range| !range.is_empty())
}

fn iter_quoted_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    ['`', '"'].into_iter().flat_map(|quote| {
        let mut offsets = text.match_indices(quote).map(|(offset, _)| offset);
        std::iter::from_fn(move || Some(offsets.next()? + 1..offsets.next()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_masked_and_prose_is_kept() {
        for (secret, text, expected) in [
            ("admin", "user admin is not administrator", "user ******** is not administrator"),
            ("172.29.0.1/16", "write 172.29.0.0/16", "write ********"),
            ("7", "got 7.", "got ********."),
            ("a.test,bad", "entry bad or A.TEST: no", "entry ******** or ********: no"),
            (
                "[Unit\nkey=is not",
                "line 1: `is not` is not valid",
                "line 1: `********` is not valid",
            ),
            (
                "ftp://proxy.test:21",
                "proxy proxy.test:21 uses ftp://",
                "proxy ******** uses ftp://",
            ),
        ] {
            assert_eq!(mask_fragments(text, secret), expected);
        }
    }
}

//! Keeps secrets out of everything that is printed.
//!
//! Messages are written without secrets. Masking covers text that the program does not control:
//! the installer's log, a server's response, a value quoted from the user's input.
//!
//! | Function | Masks | Applied to |
//! | --- | --- | --- |
//! | [`mask_secrets`] | Registered values in their common encodings, and anything shaped like credentials | All output |
//! | [`mask_occurrences`] | One value, however short | Files generated from that value |
//! | [`mask_fragments`] | Any part of one value | Findings about that value |

mod fragments;
mod patterns;
mod shapes;

use std::fmt;
use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

pub(crate) use fragments::{mask_fragments, mask_occurrences};
use patterns::SecretPatterns;
use serde_json::Value;
pub(crate) use shapes::{has_credential_shape, is_secret_key, remove_public_material};

/// The replacement text for a secret.
pub(crate) const MASK: &str = "********";

/// Process-wide, because stdout and stderr are.
static REGISTERED_SECRETS: LazyLock<Mutex<SecretPatterns>> = LazyLock::new(Mutex::default);

/// Text that must not be printed. It has no `Display`, and its `Debug` prints [`MASK`].
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret(String);

impl Secret {
    /// Wraps `text` and passes it to [`register_secret`].
    pub(crate) fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        register_secret(&text);
        Self(text)
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(MASK)
    }
}

fn lock_registry() -> MutexGuard<'static, SecretPatterns> {
    REGISTERED_SECRETS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes [`mask_secrets`] mask `text`, its lines, and the credentials inside it.
pub(crate) fn register_secret(text: &str) {
    lock_registry().add_secret(text);
}

/// Registers every string in `tree` whose key [`is_secret_key`].
pub(crate) fn register_secrets_in_tree(tree: &Value) {
    lock_registry().add_secrets_in_tree(tree);
}

/// Masks registered secrets, private keys, registry credentials and passwords in URLs.
pub(crate) fn mask_secrets(text: &str) -> String {
    let masked = lock_registry().mask_matches(text);
    shapes::mask_credential_shapes(masked)
}

/// Whether `value` is a registered secret of any length, or contains one.
pub(crate) fn contains_secret(value: &str) -> bool {
    let quoted = format!("\"{value}\"");
    mask_secrets(&quoted) != quoted
}

/// Replaces each of `ranges` in `text` with [`MASK`]; overlapping ranges share one.
fn mask_ranges(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_unstable_by_key(|range| range.start);
    let mut masked = String::with_capacity(text.len());
    let mut position = 0;
    for range in ranges {
        if range.start >= position {
            masked += &text[position..range.start];
            masked += MASK;
        }
        position = position.max(range.end);
    }
    masked + &text[position..]
}

/// The occurrences of `needle` in `text` whose adjacent characters satisfy `is_boundary`.
fn find_bounded_matches<'a>(
    text: &'a str,
    needle: &'a str,
    is_boundary: impl Fn(char) -> bool + Copy + 'a,
) -> impl Iterator<Item = Range<usize>> + 'a {
    let ranges = text.match_indices(needle).map(|(start, found)| start..start + found.len());
    ranges.filter(move |range| {
        text[..range.start].chars().next_back().is_none_or(is_boundary)
            && text[range.end..].chars().next().is_none_or(is_boundary)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_is_masked_in_debug_and_in_output() {
        let secret = Secret::new("hunter2-planted");
        assert_eq!(format!("{secret:?}"), MASK);
        assert_eq!(mask_secrets("token hunter2-planted failed"), "token ******** failed");
    }

    #[test]
    fn overlapping_ranges_share_one_mask() {
        assert_eq!(mask_ranges("abcdefgh", vec![2..5, 1..3, 6..7]), "a********f********h");
    }
}

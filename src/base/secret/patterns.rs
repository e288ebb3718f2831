//! The forms in which a secret may appear in output, and the search for them.

use std::collections::BTreeSet;
use std::ops::Range;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::{find_bounded_matches, is_secret_key, mask_ranges};

/// Below this many letters and digits, a normalized match could be a coincidence.
const MIN_NORMALIZED_LENGTH: usize = 8;
/// A shorter value is masked only as a complete token.
const MIN_SUBSTRING_LENGTH: usize = 6;
/// A shorter value is masked only between quotes.
const MIN_TOKEN_LENGTH: usize = 4;
/// A line of a secret file with no digit and fewer letters than this could be ordinary prose.
const MIN_PROSE_LENGTH: usize = 20;
const MAX_DICTIONARY_WORD_LENGTH: usize = 12;
/// Longer values are files, which are matched line by line.
const MAX_ENCODED_BYTES: usize = 4096;

const URL_RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Search patterns, from the most to the least specific kind.
#[derive(Default)]
pub(super) struct SecretPatterns {
    /// Matched ignoring case, punctuation and whitespace, which covers quoting, escaping, line
    /// wrapping and conversion to a file name.
    normalized: BTreeSet<String>,
    substrings: BTreeSet<String>,
    tokens: BTreeSet<String>,
    /// A password such as `redhat` or `3` also occurs in the program's own messages, where
    /// masking would corrupt them and reveal it.
    quoted: BTreeSet<String>,
}

impl SecretPatterns {
    pub(super) fn add_secret(&mut self, secret: &str) {
        let secret = secret.trim();
        self.add_with_encodings(secret);
        if secret.starts_with('{')
            && let Ok(tree) = serde_json::from_str(secret)
        {
            // The other values of a pull secret or a service account key are host names and IDs
            // that findings must be able to name.
            return self.add_secrets_in_tree(&tree);
        }
        for line in secret.lines().map(str::trim) {
            self.add_line(line);
        }
        if !secret.contains(char::is_whitespace) {
            self.add_embedded_password(secret);
        }
    }

    pub(super) fn add_secrets_in_tree(&mut self, tree: &Value) {
        for item in tree.as_array().into_iter().flatten() {
            self.add_secrets_in_tree(item);
        }
        for (key, value) in tree.as_object().into_iter().flatten() {
            match value.as_str() {
                Some(text) if key == "auth" => self.add_basic_auth(text),
                Some(text) if is_secret_key(key) => self.add_secret(text),
                _ => self.add_secrets_in_tree(value),
            }
        }
    }

    /// Adds the base64 `user:password` of an auth file.
    fn add_basic_auth(&mut self, encoded: &str) {
        self.add_value(encoded.trim());
        if let Ok(Ok(decoded)) = BASE64_STANDARD.decode(encoded.trim()).map(String::from_utf8)
            && let Some((_, password)) = decoded.split_once(':')
            && is_random_looking(password)
        {
            self.add_value(password.trim());
        }
    }

    /// Adds the password of `user:password` or `scheme://user:password@host`.
    fn add_embedded_password(&mut self, secret: &str) {
        let user_info = match secret.split_once("://") {
            Some((_, rest)) => rest.rsplit_once('@').map_or("", |(user_info, _)| user_info),
            None => secret,
        };
        let Some((_, password)) = user_info.split_once(':') else { return };
        // Otherwise it is more likely a port, or a group of an IPv6 address.
        if password.len() >= MIN_SUBSTRING_LENGTH && !password.starts_with(':') {
            self.add_with_encodings(password);
            self.add_value(&percent_decode_str(password).decode_utf8_lossy());
            self.add_with_encodings(&percent_decode_str(user_info).decode_utf8_lossy());
        }
    }

    /// Adds one line of a file, and the value if the line is an assignment.
    fn add_line(&mut self, line: &str) {
        let normalized = normalize_text(line);
        let has_digit = normalized.contains(|character: char| character.is_ascii_digit());
        let min_length = if has_digit { MIN_NORMALIZED_LENGTH } else { MIN_PROSE_LENGTH };
        if normalized.len() >= min_length {
            self.normalized.insert(normalized);
        }
        let assignment = line.trim_end_matches('=').rsplit_once('=').or(line.rsplit_once(": "));
        if let Some((key, value)) = assignment {
            let value = value.trim_matches([' ', '"', '\'', ',', ';']);
            if is_secret_key(key.trim()) || is_random_looking(value) {
                self.add_value(value);
            }
        }
    }

    fn add_with_encodings(&mut self, secret: &str) {
        self.add_value(secret);
        if !(MIN_TOKEN_LENGTH..=MAX_ENCODED_BYTES).contains(&secret.len()) {
            return;
        }
        self.add_value(&BASE64_STANDARD.encode(secret));
        let mut encodings = vec![
            hex::encode(secret),
            Value::from(secret).to_string(),
            utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
            utf8_percent_encode(secret, URL_RESERVED).to_string(),
        ];
        // Inside a longer base64 string, the secret starts at any of three byte offsets.
        for offset in 0..3 {
            let bytes = &secret.as_bytes()[offset..];
            encodings.push(BASE64_STANDARD_NO_PAD.encode(&bytes[..bytes.len() / 3 * 3]));
        }
        let normalized = encodings.iter().map(|encoding| normalize_text(encoding));
        self.normalized.extend(normalized.filter(|pattern| is_specific(pattern)));
    }

    fn add_value(&mut self, value: &str) {
        if value.is_empty() {
            return;
        }
        let normalized = normalize_text(value);
        if is_specific(&normalized) {
            self.normalized.insert(normalized);
        }
        let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
        let patterns = match value.len() {
            _ if is_dictionary_like(value) => &mut self.quoted,
            MIN_SUBSTRING_LENGTH.. => &mut self.substrings,
            MIN_TOKEN_LENGTH.. if !is_number => &mut self.tokens,
            _ => &mut self.quoted,
        };
        patterns.insert(value.to_owned());
    }

    pub(super) fn mask_matches(&self, text: &str) -> String {
        let mut ranges = self.find_normalized_matches(text);
        for pattern in self.substrings.iter().filter(|pattern| text.contains(*pattern)) {
            ranges.extend(find_bounded_matches(text, pattern, |_| true));
        }
        for pattern in &self.tokens {
            ranges.extend(find_bounded_matches(text, pattern, |next| !next.is_alphanumeric()));
        }
        for pattern in self.quoted.iter().filter(|pattern| text.contains(*pattern)) {
            for quote in ['"', '\'', '`'] {
                let quoted = format!("{quote}{pattern}{quote}");
                let starts = text.match_indices(&quoted).map(|(start, _)| start + 1);
                ranges.extend(starts.map(|start| start..start + pattern.len()));
            }
        }
        mask_ranges(text, ranges)
    }

    fn find_normalized_matches(&self, text: &str) -> Vec<Range<usize>> {
        let normalized = normalize_text(text);
        let mut present = self.normalized.iter().filter(|pattern| normalized.contains(*pattern));
        let Some(first) = present.next() else { return Vec::new() };
        let offsets: Vec<_> =
            (0..text.len()).filter(|offset| is_significant(text.as_bytes()[*offset])).collect();
        let matches = [first].into_iter().chain(present);
        let matches = matches.flat_map(|pattern| normalized.match_indices(pattern.as_str()));
        matches.map(|(start, found)| offsets[start]..offsets[start + found.len() - 1] + 1).collect()
    }
}

fn is_significant(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

/// `text` in lower case, without ASCII punctuation and whitespace.
fn normalize_text(text: &str) -> String {
    let significant = text.chars().filter(|next| next.is_ascii_alphanumeric() || !next.is_ascii());
    significant.map(|character| character.to_ascii_lowercase()).collect()
}

fn is_specific(normalized: &str) -> bool {
    normalized.len() >= MIN_NORMALIZED_LENGTH && !is_dictionary_like(normalized)
}

fn is_dictionary_like(text: &str) -> bool {
    text.len() <= MAX_DICTIONARY_WORD_LENGTH && text.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// Whether `value` resembles a token, and not a word, a number or a host name.
fn is_random_looking(value: &str) -> bool {
    value.len() >= MIN_NORMALIZED_LENGTH
        && value.contains(|character: char| character.is_ascii_digit())
        && value.contains(|character: char| character.is_ascii_alphabetic())
        && !value.contains(['.', ' '])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask_with_secret(secret: &str, text: &str) -> String {
        let mut patterns = SecretPatterns::default();
        patterns.add_secret(secret);
        patterns.mask_matches(text)
    }

    #[test]
    fn common_encodings_are_masked() {
        let secret = "Pa$$ \"w0rd\"/é-17";
        for encoded in [
            secret.to_owned(),
            secret.to_ascii_uppercase(),
            secret.replace([' ', '$', '"', '/'], "-"),
            BASE64_STANDARD.encode(secret),
            hex::encode(secret),
            format!("{secret:?}").trim_matches('"').to_owned(),
            utf8_percent_encode(secret, URL_RESERVED).to_string(),
        ] {
            assert_eq!(mask_with_secret(secret, &format!("<{encoded}>")), "<********>");
        }
    }

    #[test]
    fn secret_inside_longer_base64_is_masked_at_every_offset() {
        for prefix in ["", "a", "ab"] {
            let encoded = BASE64_STANDARD.encode(format!("{prefix}Token-4411-abcdef tail"));
            let masked = mask_with_secret("Token-4411-abcdef", &encoded);
            assert!(masked.replace('*', "").len() <= encoded.len() - 20, "{masked}");
        }
    }

    #[test]
    fn parts_of_structured_secrets_are_masked() {
        let unit = "[Service]\nEnvironment=API_TOKEN=OldToken-4411\nRestart=always";
        let auth_file = r#"{"auths": {"quay.io": {"auth": "dTpUb2tlbi00NDEx"}}}"#;
        for (secret, text, expected) in [
            (unit, "- Environment=API_TOKEN=OldToken-4411", "- ********"),
            (unit, "no [Service] for OldToken-4411", "no [Service] for ********"),
            (auth_file, "quay.io: dTpUb2tlbi00NDEx Token-4411", "quay.io: ******** ********"),
            ("http://me:p%40ss-word@proxy:3128", "proxy: p@ss-word", "proxy: ********"),
            ("robot:Push-3355", "robot used Push-3355", "robot used ********"),
        ] {
            assert_eq!(mask_with_secret(secret, text), expected);
        }
    }

    #[test]
    fn short_secrets_do_not_corrupt_other_text() {
        for (secret, text, expected) in [
            ("redhat", "console.redhat.com: 'redhat'", "console.redhat.com: '********'"),
            ("3", r#"3 masters, "line": 3, `3`"#, r#"3 masters, "line": 3, `********`"#),
            ("Zq7x", "user Zq7x, not aZq7x", "user ********, not aZq7x"),
        ] {
            assert_eq!(mask_with_secret(secret, text), expected);
        }
    }
}

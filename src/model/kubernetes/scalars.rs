//! The values that kubectl gives to unquoted YAML scalars.
//!
//! kubectl resolves scalars by go-yaml v2's variant of YAML 1.1, and then converts keys to strings.
//! Where this project's parser would differ (`08`, `oN`, the key `on`), the scalar is replaced by
//! an unambiguous form before parsing. Line numbers stay the same.
//!
//! Source: `go.yaml.in/yaml/v2/resolve.go` and `sigs.k8s.io/yaml/yaml.go`, as vendored in
//! openshift/machine-config-operator 8dbf77f50.

use std::ops::Range;
use std::sync::Arc;

use serde_json::{Number, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::base::yaml::{self, Location, SourceFile, SyntaxError, SyntaxErrorKind};

const TRUE_TOKENS: [&str; 11] =
    ["y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"];
const FALSE_TOKENS: [&str; 11] =
    ["n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"];
const NULL_TOKENS: [&str; 4] = ["~", "null", "Null", "NULL"];
const NON_FINITE_TOKENS: [&str; 12] = [
    ".nan", ".NaN", ".NAN", ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF", "-.inf", "-.Inf",
    "-.INF",
];
/// What this project's parser resolves in any letter case.
const KEYWORDS: [&str; 15] = [
    "y", "yes", "true", "on", "n", "no", "false", "off", "null", "nan", ".nan", "inf", ".inf",
    "infinity", "~",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum ScalarRole {
    Key,
    Value,
}

/// Returns `source` with every ambiguous scalar replaced. Fails on `.inf` and `.nan`, which JSON
/// cannot represent.
pub(super) fn normalize_scalars(source: &Arc<SourceFile>) -> Result<Arc<SourceFile>, SyntaxError> {
    let text = source.text.as_str();
    if !has_ambiguous_token(text) {
        return Ok(source.clone());
    }
    let mut normalized = String::new();
    let mut copied_end = 0;
    for (range, role) in list_plain_scalars(text) {
        let scalar = &text[range.clone()];
        if role == ScalarRole::Value && NON_FINITE_TOKENS.contains(&scalar) {
            let line_number = text[..range.start].matches('\n').count() + 1;
            return Err(SyntaxError {
                kind: SyntaxErrorKind::Malformed,
                location: Location::from_line(source.clone(), line_number),
                message: format!("Kubernetes cannot convert the YAML float {scalar} to JSON"),
                help: "if it is a string, put it in quotes".to_owned(),
            });
        }
        if let Some(replacement) = find_replacement(scalar, role) {
            normalized.push_str(&text[copied_end..range.start]);
            normalized.push_str(&replacement);
            copied_end = range.end;
        }
    }
    Ok(SourceFile::new(&source.name, normalized + &text[copied_end..]))
}

/// A fast test that lets most files skip the additional parse. It may give false positives.
fn has_ambiguous_token(text: &str) -> bool {
    let bytes = text.as_bytes();
    let mut start = 0;
    for end in 0..=bytes.len() {
        if end < bytes.len() && !is_token_separator(bytes[end]) {
            continue;
        }
        if start < end
            && may_start_ambiguous_token(bytes[start])
            && is_ambiguous_token(&text[start..end], &text[end..])
        {
            return true;
        }
        start = end + 1;
    }
    false
}

fn is_token_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\t' | b'\r' | b',' | b'[' | b']' | b'{' | b'}')
}

/// The first byte of a number, of one of [`KEYWORDS`], or of an explicit key.
fn may_start_ambiguous_token(byte: u8) -> bool {
    matches!(byte.to_ascii_lowercase(), b'0'..=b'9' | b'+' | b'-' | b'.' | b'_' | b'?')
        || matches!(byte.to_ascii_lowercase(), b'f' | b'i' | b'n' | b'o' | b't' | b'y')
}

fn is_ambiguous_token(token: &str, following_text: &str) -> bool {
    if let Some(key) = token.strip_suffix(':') {
        return find_replacement(key, ScalarRole::Key).is_some();
    }
    let may_be_key = token == "?" || following_text.trim_start_matches(' ').starts_with(':');
    may_be_key
        || (token.contains('.') && NON_FINITE_TOKENS.contains(&token))
        || find_replacement(token, ScalarRole::Value).is_some()
}

/// The byte ranges of the unquoted, untagged scalars before the first syntax error.
fn list_plain_scalars(text: &str) -> Vec<(Range<usize>, ScalarRole)> {
    let mut scalars = Vec::new();
    // For each open collection: the role of its next node, or `None` for a sequence.
    let mut next_roles: Vec<Option<ScalarRole>> = Vec::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        match event {
            Event::Scalar { style, tag, .. } => {
                let role = take_next_role(&mut next_roles);
                if matches!(style, ScalarStyle::Plain { .. }) && tag.is_none() {
                    scalars.extend(span.byte_range().map(|range| (range, role)));
                }
            }
            Event::Alias { .. } => drop(take_next_role(&mut next_roles)),
            Event::MappingStart { .. } | Event::SequenceStart { .. } => {
                take_next_role(&mut next_roles);
                let is_mapping = matches!(event, Event::MappingStart { .. });
                next_roles.push(is_mapping.then_some(ScalarRole::Key));
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => drop(next_roles.pop()),
            _ => {}
        }
    }
    scalars
}

fn take_next_role(next_roles: &mut [Option<ScalarRole>]) -> ScalarRole {
    let Some(Some(next_role)) = next_roles.last_mut() else { return ScalarRole::Value };
    let following = if *next_role == ScalarRole::Key { ScalarRole::Value } else { ScalarRole::Key };
    std::mem::replace(next_role, following)
}

/// The JSON form of kubectl's value for `scalar`, if this project's parser would read another.
fn find_replacement(scalar: &str, role: ScalarRole) -> Option<String> {
    if is_canonical(scalar) || !is_number_or_keyword(scalar) {
        return None;
    }
    let expected = resolve_scalar(scalar);
    if role == ScalarRole::Key {
        let key = format_key(&expected).unwrap_or_else(|| scalar.to_owned());
        return (key != scalar).then(|| Value::from(key).to_string());
    }
    let expected_json = expected.to_string();
    if expected_json == scalar {
        return None;
    }
    let is_same = yaml::from_bytes("", scalar.as_bytes()).is_ok_and(|actual| {
        actual == expected
            || (expected.is_i64() && actual.is_f64() && actual.as_f64() == expected.as_f64())
    });
    (!is_same).then_some(expected_json)
}

/// The common forms that every parser reads alike, as a key or as a value.
fn is_canonical(scalar: &str) -> bool {
    matches!(scalar, "true" | "false" | "-")
        || (!scalar.starts_with(['0', '+', '-']) && scalar.parse::<u32>().is_ok())
}

fn is_number_or_keyword(scalar: &str) -> bool {
    let unsigned = scalar.strip_prefix(['+', '-']).unwrap_or(scalar);
    let is_numeric = unsigned
        .starts_with(|first: char| first.is_ascii_digit() || "._".contains(first))
        && unsigned.bytes().all(|byte| byte.is_ascii_hexdigit() || b"xXoO_.+-".contains(&byte))
        && unsigned.matches('.').count() <= 1;
    is_numeric || KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(unsigned))
}

fn resolve_scalar(scalar: &str) -> Value {
    if TRUE_TOKENS.contains(&scalar) || FALSE_TOKENS.contains(&scalar) {
        return TRUE_TOKENS.contains(&scalar).into();
    }
    if NULL_TOKENS.contains(&scalar) {
        return Value::Null;
    }
    let digits = scalar.replace('_', "");
    let number = match scalar.bytes().next() {
        Some(b'+' | b'-' | b'0'..=b'9') => parse_integer(&digits).or_else(|| parse_float(&digits)),
        Some(b'.') if !["._", "__"].iter().any(|infix| scalar.contains(infix)) => {
            parse_float(&digits).filter(|_| !scalar.ends_with('_'))
        }
        _ => None,
    };
    number.map_or_else(|| scalar.into(), Value::Number)
}

/// Parses a Go integer literal that fits in `i64` or, without a sign, in `u64`.
fn parse_integer(literal: &str) -> Option<Number> {
    let unsigned = literal.strip_prefix(['+', '-']).unwrap_or(literal).to_ascii_lowercase();
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned.as_str()),
        _ => (10, unsigned.as_str()),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    match literal.bytes().next() {
        Some(b'-') => i64::try_from(-i128::from(magnitude)).ok().map(Number::from),
        Some(b'+') => i64::try_from(magnitude).ok().map(Number::from),
        _ => Some(magnitude.into()),
    }
}

/// A float without a fraction becomes an integer in kubectl's JSON.
fn parse_float(literal: &str) -> Option<Number> {
    let float: f64 = literal.parse().ok()?;
    if float.fract() == 0.0 && float.abs() < i64::MAX as f64 {
        return Some((float as i64).into());
    }
    Number::from_f64(float)
}

/// `None` for a key that stays as it was written.
fn format_key(key: &Value) -> Option<String> {
    match key {
        Value::Bool(_) | Value::Number(_) => Some(key.to_string()),
        _ => None,
    }
}

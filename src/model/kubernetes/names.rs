//! The syntax that Kubernetes requires of names, labels, port names and UUIDs.

/// Whether `text` starts and ends with an alphanumeric character, and has only those and
/// `separators` in between.
fn is_token(text: &str, separators: &str, is_alphanumeric: fn(char) -> bool) -> bool {
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text
            .chars()
            .all(|character| is_alphanumeric(character) || separators.contains(character))
}

fn is_lowercase_alphanumeric(character: char) -> bool {
    character.is_ascii_lowercase() || character.is_ascii_digit()
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_token(text, "-", is_lowercase_alphanumeric)
}

/// In lower case. Unlike DNS itself, Kubernetes does not limit the length of a label.
pub(crate) fn is_dns_name(text: &str) -> bool {
    text.len() <= 253
        && text.split('.').all(|label| is_token(label, "-", is_lowercase_alphanumeric))
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.is_empty()
        || (text.len() <= 63
            && is_token(text, "-_.", |character| character.is_ascii_alphanumeric()))
}

pub(crate) fn is_label_key(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((prefix, name)) if is_dns_name(prefix) => name,
        Some(_) => return false,
        None => text,
    };
    !name.is_empty() && is_label_value(name)
}

pub(crate) fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

/// Replaces every character of `name` other than `a-z`, `0-9`, `.` and `-` with `-`.
pub(crate) fn sanitize_file_name(name: &str) -> String {
    name.replace(|character| !is_lowercase_alphanumeric(character) && character != '.', "-")
}

/// Each constraint on port names that `name` violates.
pub(crate) fn list_port_name_violations(name: &str) -> impl Iterator<Item = &'static str> {
    let has_valid_characters = !name.is_empty()
        && name.chars().all(|character| is_lowercase_alphanumeric(character) || character == '-');
    let constraints = [
        (name.len() > 15, "is longer than 15 characters"),
        (!has_valid_characters, "must consist of a-z, 0-9 and hyphens"),
        (!name.bytes().any(|byte| byte.is_ascii_lowercase()), "has no letter from a to z"),
        (name.contains("--"), "has consecutive hyphens"),
        (name.starts_with('-') || name.ends_with('-'), "starts or ends with a hyphen"),
    ];
    constraints.into_iter().filter_map(|(is_violated, message)| is_violated.then_some(message))
}

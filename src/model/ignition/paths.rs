//! Paths on a node.

use std::fmt::Write;

/// Resolves `.`, `..` and repeated slashes in an absolute path.
pub(crate) fn normalize_path(path: &str) -> String {
    let mut components = Vec::new();
    for component in path.split('/') {
        match component {
            "" | "." => {}
            ".." => drop(components.pop()),
            name => components.push(name),
        }
    }
    format!("/{}", components.join("/"))
}

/// The name that systemd gives the unit of `path`, without the suffix.
pub(crate) fn escape_unit_path(path: &str) -> String {
    let normalized = normalize_path(path);
    let relative_path = normalized.strip_prefix('/').filter(|rest| !rest.is_empty());
    let mut escaped = String::new();
    for (index, byte) in relative_path.unwrap_or("/").bytes().enumerate() {
        match byte {
            b'/' => escaped.push('-'),
            b'.' if index > 0 => escaped.push('.'),
            b':' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => escaped.push(byte.into()),
            _ => write!(escaped, "\\x{byte:02x}").expect("writing to a String succeeds"),
        }
    }
    escaped
}

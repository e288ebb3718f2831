//! Finds the parts of a template's output that derive from secret variables.
//!
//! The template is rendered a second time with a decoy in place of each secret. Whatever differs
//! depends on a secret, whichever filters, methods, macros or loops produced it.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::base::yaml::SourceFile;

/// Returns a string with the punctuation of `secret`, so that splitting it still works, but with
/// another length and with every letter and digit changed.
pub(super) fn create_decoy(secret: &str) -> String {
    let shifted = secret.chars().map(|character| match character {
        'z' => 'a',
        'Z' => 'A',
        '9' => '0',
        _ if character.is_ascii_alphanumeric() => char::from(character as u8 + 1),
        _ if character.is_ascii() => character,
        _ => 'x',
    });
    shifted.chain(['1']).collect()
}

/// Returns the keys and string values of the YAML documents in `text`, if it parses.
pub(super) fn list_strings(text: &str) -> BTreeSet<String> {
    let mut strings = BTreeSet::new();
    for document in SourceFile::new("", text.to_owned()).parse_documents().unwrap_or_default() {
        collect_strings(&document.value, &mut strings);
    }
    strings
}

pub(super) fn collect_strings(value: &Value, strings: &mut BTreeSet<String>) {
    match value {
        Value::String(text) => drop(strings.insert(text.clone())),
        Value::Array(items) => items.iter().for_each(|item| collect_strings(item, strings)),
        Value::Object(entries) => {
            for (key, entry) in entries {
                strings.insert(key.clone());
                collect_strings(entry, strings);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

//! Values for the cloud providers' INI parser, gcfg.

/// Quotes `text`. gcfg has escapes for newlines and tabs only, and rejects the file at any other.
pub(crate) fn quote_value(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Quotes `text` if the parser would otherwise read another value, or a further key.
pub(crate) fn quote_value_if_needed(text: &str) -> String {
    let has_special_character =
        text.contains(|character: char| character.is_control() || "#;\"\\".contains(character));
    if has_special_character || text.trim() != text { quote_value(text) } else { text.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_cannot_add_keys_or_comments() {
        for (text, expected) in [
            ("VM Network", "VM Network"),
            ("a\nregional = false", r#""a\nregional = false""#),
            ("a;b", r#""a;b""#),
            (r#"a"b\"#, r#""a\"b\\""#),
            (" a", r#"" a""#),
        ] {
            assert_eq!(quote_value_if_needed(text), expected);
        }
    }
}

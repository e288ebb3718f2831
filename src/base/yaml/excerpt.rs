//! Quotes one line of a YAML file without its secrets.
//!
//! An excerpt is built from an allow-list: keys, punctuation, the value that the finding is about,
//! and values that identify an entry. Tags, anchors, comments and other values are left out,
//! because next to a misspelled key any of them may be a password.

use std::ops::Range;

use serde_saphyr::Spanned;

use super::outline::{NodeSpans, Outline, get_byte_range};
use crate::base::secret::{MASK, has_credential_shape, is_secret_key, mask_secrets};

/// How much of a line is shown on each side of the highlight.
pub(super) const CONTEXT_BYTES: usize = 120;
/// Replaces a value that is neither secret nor relevant.
pub(super) const ELLIPSIS: &str = "...";
const PUNCTUATION: &str = " \t{}[],:-?|<>\"'";
const MAX_KEY_LENGTH: usize = 40;

/// Keys whose values are free text, which often contains a secret.
const PAYLOAD_KEYS: [&str; 9] = [
    "data",
    "stringData",
    "binaryData",
    "value",
    "args",
    "command",
    "contents",
    "variables",
    "merge",
];

/// Keys whose values tell the entries of a list apart.
const IDENTIFYING_KEYS: [&str; 10] =
    ["name", "role", "ip", "mac", "disk", "interface", "zone", "kind", "namespace", "cidr"];

/// One line of a file, safe to print.
pub(crate) struct Excerpt {
    pub line: usize,
    pub text: String,
    pub highlight: Range<usize>,
    /// The 1-based column of the highlight in the file. Masking moves it in `text`.
    pub column: usize,
}

/// Ordered from the most to the least restrictive.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Visibility {
    Never,
    WhenHighlighted,
    Always,
}

/// A key or a scalar value.
struct Token {
    range: Range<usize>,
    visibility: Visibility,
}

/// The lines and tokens of one file, in text order.
pub(super) struct ExcerptIndex {
    line_starts: Vec<usize>,
    tokens: Vec<Token>,
    /// The keys and values that look like credentials, typed into the file by mistake.
    pub(super) inline_credentials: Vec<String>,
}

impl ExcerptIndex {
    pub(super) fn new(text: &str, documents: &[Spanned<Outline>]) -> Self {
        let mut collector = TokenCollector { text, ..TokenCollector::default() };
        for document in documents {
            collector.is_manifest = is_manifest(&document.value);
            // A file that is a single scalar may be a password file specified by mistake.
            let visibility = match document.value {
                Outline::Scalar(_) => Visibility::Never,
                _ => Visibility::WhenHighlighted,
            };
            collector.collect_tokens(document, visibility);
        }
        let TokenCollector { mut tokens, inline_credentials, .. } = collector;
        // An alias repeats its anchor's range, and the most restrictive use decides.
        tokens.retain(|token| !token.range.is_empty());
        tokens.sort_by_key(|token| (token.range.start, token.visibility));
        tokens.dedup_by_key(|token| token.range.start);
        let later_starts = text.match_indices('\n').map(|(offset, _)| offset + 1);
        Self {
            line_starts: [0].into_iter().chain(later_starts).collect(),
            tokens,
            inline_credentials,
        }
    }

    /// The line of `node`, highlighting its value, or its key if `is_about_key`.
    pub(super) fn build_excerpt(&self, text: &str, node: NodeSpans, is_about_key: bool) -> Excerpt {
        let has_value = node.is_scalar && !node.value.is_empty() && !is_about_key;
        let focus = match node.key {
            Some(key)
                if !has_value || self.find_line(key.start) != self.find_line(node.value.start) =>
            {
                key
            }
            _ => node.value,
        };
        let line = self.find_line(focus.start);
        let line_start = self.line_starts[line - 1];
        let line_end = self.line_starts.get(line).map_or(text.len(), |next| next - 1);
        let focus = focus.start..focus.end.clamp(focus.start, line_end);
        let start =
            text.ceil_char_boundary(line_start.max(focus.start.saturating_sub(CONTEXT_BYTES)));
        let end = text.floor_char_boundary(line_end.min(focus.end + CONTEXT_BYTES));

        let before = self.render_range(text, start..focus.start, focus.start);
        let mut highlighted = self.render_range(text, focus.clone(), focus.start);
        highlighted.truncate(highlighted.floor_char_boundary(CONTEXT_BYTES));
        let after = self.render_range(text, focus.end..end, focus.start);
        Excerpt {
            line,
            highlight: before.len()..before.len() + highlighted.len(),
            text: before + &highlighted + after.trim_end(),
            column: text[line_start..focus.start].chars().count() + 1,
        }
    }

    /// The 1-based number of the line that contains `offset`.
    pub(super) fn find_line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    fn render_range(&self, text: &str, range: Range<usize>, focus_start: usize) -> String {
        if range.is_empty() {
            return String::new();
        }
        let first = self.tokens.partition_point(|token| token.range.end <= range.start);
        let tokens = self.tokens[first..].iter().take_while(|token| token.range.start < range.end);
        let mut rendered = String::new();
        let mut position = range.start;
        for token in tokens {
            rendered += &render_gap(text.get(position..token.range.start).unwrap_or_default());
            let visible = token.range.start.max(range.start)..token.range.end.min(range.end);
            rendered += match token.visibility {
                Visibility::Never => MASK,
                Visibility::WhenHighlighted if token.range.start != focus_start => ELLIPSIS,
                _ => text.get(visible).unwrap_or_default(),
            };
            position = token.range.end;
        }
        rendered += &render_gap(text.get(position..range.end).unwrap_or_default());
        mask_secrets(&rendered)
    }
}

/// Renders the text between two tokens: its punctuation, with a mask for a tag, anchor or alias.
fn render_gap(gap: &str) -> String {
    let gap = gap.split('#').next().unwrap_or_default();
    let rest = gap.trim_start_matches(|character| PUNCTUATION.contains(character));
    if rest.is_empty() {
        return gap.to_owned();
    }
    let masked_length = rest.trim_end_matches([' ', '\t', ',', '}', ']', '{', '[']).len();
    format!("{}{MASK}{}", &gap[..gap.len() - rest.len()], &rest[masked_length..])
}

/// In a Kubernetes object, `a:b` is an image or a subject name, and not `user:password`.
fn is_manifest(root: &Outline) -> bool {
    match root {
        Outline::Mapping(entries) => entries.iter().any(|(key, _)| key.value == "kind"),
        Outline::List(_) => true,
        Outline::Scalar(_) => false,
    }
}

#[derive(Default)]
struct TokenCollector<'a> {
    text: &'a str,
    tokens: Vec<Token>,
    inline_credentials: Vec<String>,
    is_manifest: bool,
}

impl TokenCollector<'_> {
    fn collect_tokens(&mut self, node: &Spanned<Outline>, visibility: Visibility) {
        match &node.value {
            Outline::Scalar(value) => {
                self.add_token(get_byte_range(node), super::as_text(value), visibility);
            }
            Outline::List(items) => {
                items.iter().for_each(|item| self.collect_tokens(item, visibility));
            }
            // `{file: PATH}` and `{env: NAME}` say where a secret is, not what it is.
            Outline::Mapping(entries)
                if !self.is_manifest
                    && let [(key, name)] = &entries[..]
                    && matches!(key.value.as_str(), "file" | "env") =>
            {
                self.add_token(get_byte_range(key), &key.value, Visibility::Always);
                let is_name = matches!(name.value, Outline::Scalar(_));
                self.collect_tokens(name, if is_name { Visibility::Always } else { visibility });
            }
            Outline::Mapping(entries) => {
                let mut follows_secret = visibility == Visibility::Never;
                for (key, value) in entries {
                    // Unquoted, `{hunter2}` and the end of `{password: hun,ter2}` parse as keys.
                    let range = get_byte_range(key);
                    let after_key = self.text.get(range.end..).unwrap_or_default();
                    if follows_secret && !after_key.trim_start().starts_with(':') {
                        self.inline_credentials.push(key.value.clone());
                        self.tokens.push(Token { range, visibility: Visibility::Never });
                    } else {
                        follows_secret =
                            visibility == Visibility::Never || is_secret_key(&key.value);
                        self.add_token(range, &key.value, Visibility::Always);
                    }
                    self.collect_entry_tokens(&key.value, value, visibility);
                }
            }
        }
    }

    fn collect_entry_tokens(&mut self, key: &str, value: &Spanned<Outline>, parent: Visibility) {
        if parent == Visibility::Never || PAYLOAD_KEYS.contains(&key) || is_secret_key(key) {
            self.collect_tokens(value, Visibility::Never);
        } else if is_identifying_key(key) {
            self.collect_tokens(value, Visibility::Always);
        } else {
            self.collect_tokens(value, Visibility::WhenHighlighted);
        }
    }

    fn add_token(&mut self, range: Range<usize>, text: &str, visibility: Visibility) {
        let is_credential =
            !self.is_manifest && (has_credential_shape(text) || text.contains("\"auth"));
        if is_credential {
            self.inline_credentials.push(text.trim().to_owned());
        }
        let visibility = if is_credential { Visibility::Never } else { visibility };
        self.tokens.push(Token { range, visibility });
    }
}

pub(super) fn is_identifying_key(key: &str) -> bool {
    IDENTIFYING_KEYS.iter().any(|name| name.eq_ignore_ascii_case(key))
}

/// The excerpt of a line that could not be parsed: its leading identifying entries and next key.
pub(super) fn build_unparsed_excerpt(text: &str, line: usize) -> Excerpt {
    let line_text = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let is_key = |key: &str| {
        key.len() < MAX_KEY_LENGTH && key.chars().all(|character| character.is_ascii_alphabetic())
    };
    let is_identifier = |value: &str| {
        let is_allowed = |next: char| next.is_ascii_alphanumeric() || ".:/_-".contains(next);
        value.trim_matches(['"', '\'', ' ']).chars().all(is_allowed) && !has_credential_shape(value)
    };
    let mut rest = line_text.trim_start_matches([' ', '\t', '-', '{']);
    while let Some((key, after_key)) = rest.split_once(':')
        && is_key(key)
        && (after_key.is_empty() || after_key.starts_with(char::is_whitespace))
    {
        rest = after_key.trim_start();
        let (value, after_value) = rest.split_at(rest.find([',', '}']).unwrap_or(rest.len()));
        if !is_identifying_key(key) || !is_identifier(value) {
            break;
        }
        rest = after_value.trim_start_matches([',', '}', ' ']);
    }
    if matches!(rest.trim_end(), "```" | "```yaml") {
        rest = "";
    }
    let visible = mask_secrets(&line_text[..line_text.len() - rest.len()]);
    let text = if rest.is_empty() { visible } else { visible + MASK };
    Excerpt { line, highlight: 0..text.len(), text, column: 1 }
}

#[cfg(test)]
mod tests {
    use super::super::SourceFile;
    use super::*;

    fn get_excerpt_text(text: &str, path: &str) -> String {
        let document = SourceFile::new("file", text.to_owned()).parse_first_document().unwrap();
        document.get_field(path).location().get_excerpt().unwrap().text
    }

    #[test]
    fn excerpt_shows_identifying_values_and_the_highlighted_one() {
        let line = r#"- {name: cp1, ip: [10.0.0.1], mac: "52:54:00:00:00:zz", vlan: 0, other: 7}"#;
        let text = format!("nodes:\n{line}  # comment\n");
        assert_eq!(get_excerpt_text(&text, "nodes[0].vlan"), line.replace('7', "..."));
    }

    #[test]
    fn excerpt_masks_secrets_tags_and_anchors() {
        for (text, path, expected) in [
            ("a: {password: pw, b: 1}", "a.b", "a: {password: ********, b: 1}"),
            ("a: {password: {env: PW}, b: 1}", "a.b", "a: {password: {env: PW}, b: 1}"),
            ("a: {password: {pw}, b: 1}", "a.b", "a: {password: {********}, b: 1}"),
            ("a: {user: !Pw1 , b: 1}", "a.b", "a: {user: ******** , b: 1}"),
            ("user: &Pw1 x", "user", "user: ******** x"),
            ("name: robot:Pw-1", "name", "name: ********"),
            ("{kind: Pod, image: a:b}", "image", "{kind: Pod, image: a:b}"),
        ] {
            assert_eq!(get_excerpt_text(text, path), expected);
        }
    }

    #[test]
    fn unparsed_excerpt_stops_at_the_first_value_that_may_be_secret() {
        for (line, expected) in [
            (
                "- {name: cp1, role: master, user: 'a, name: b",
                "- {name: cp1, role: master, user: ********",
            ),
            ("  - {name: cp1, mac: 52:54:00:00:00:01", "  - {name: cp1, mac: 52:54:00:00:00:01"),
            ("\tnodes:", "\tnodes:"),
            ("robot:password", "********"),
        ] {
            assert_eq!(build_unparsed_excerpt(line, 1).text, expected);
        }
    }
}

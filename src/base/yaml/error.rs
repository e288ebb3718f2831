//! Why a file cannot be parsed as YAML, and how to fix it.

use std::fmt;
use std::sync::Arc;

use serde_saphyr::granit_parser::ErrorKind as ScanErrorKind;
use serde_saphyr::{Error, ExternalMessageSource};

use super::source::{MAX_ALIAS_EXPANSIONS, MAX_DEPTH};
use super::{Location, SourceFile};
use crate::base::secret::has_credential_shape;

const NO_BREAK_SPACE: char = '\u{a0}';

/// A file that is not YAML, or exceeds the parser's limits.
pub(crate) struct SyntaxError {
    pub kind: SyntaxErrorKind,
    pub location: Location,
    pub message: String,
    pub help: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SyntaxErrorKind {
    DuplicateKey,
    LimitExceeded,
    UnknownAlias,
    TabIndentation,
    MarkdownFence,
    NoBreakSpace,
    Malformed,
}

impl SyntaxErrorKind {
    fn format_help(self) -> String {
        let help = match self {
            Self::DuplicateKey => "remove one of the two keys",
            Self::LimitExceeded => {
                return format!(
                    "a document may nest {MAX_DEPTH} levels deep, contain a million values and \
                     repeat {MAX_ALIAS_EXPANSIONS} values through aliases"
                );
            }
            Self::UnknownAlias => {
                "a value that begins with `*` is an alias; if it is text, put it in quotes"
            }
            Self::TabIndentation => "indent with spaces, not tabs",
            Self::MarkdownFence => "delete this line and the closing fence",
            Self::NoBreakSpace => "replace it with an ordinary space",
            Self::Malformed => "check the indentation and quotes on this line and the previous one",
        };
        help.to_owned()
    }
}

/// A [`SyntaxError`] without its file, so that the file can cache it.
#[derive(Clone)]
pub(super) struct ParseFailure {
    pub(super) kind: SyntaxErrorKind,
    line: usize,
    reason: String,
}

impl ParseFailure {
    pub(super) fn new(text: &str, error: &Error) -> Self {
        let line = error.location().map_or(1, |location| location.line() as usize).max(1);
        let (mut kind, reason) = classify_error(error.original_error());
        if kind == SyntaxErrorKind::Malformed {
            if let Some(artifact) = Self::find_paste_artifact(text) {
                return artifact;
            }
            let line_text = text.lines().nth(line - 1).unwrap_or_default();
            if line_text.trim_start_matches(' ').starts_with('\t') {
                kind = SyntaxErrorKind::TabIndentation;
            }
        }
        Self { kind, line, reason }
    }

    /// Finds what copying from a web page leaves behind. The parser fails only on a later line, or
    /// reads the entire file as one string.
    pub(super) fn find_paste_artifact(text: &str) -> Option<Self> {
        text.lines().zip(1..).find_map(|(line_text, line)| {
            let has_no_break_space = line_text.contains(":\u{a0}")
                || line_text.trim_start_matches([' ', '-']).starts_with(NO_BREAK_SPACE);
            let (kind, reason) = if line_text.starts_with("```") {
                (SyntaxErrorKind::MarkdownFence, "this line is a Markdown fence")
            } else if has_no_break_space {
                (SyntaxErrorKind::NoBreakSpace, "this line has a no-break space (U+00A0)")
            } else {
                return None;
            };
            Some(Self { kind, line, reason: reason.to_owned() })
        })
    }

    pub(super) fn to_syntax_error(&self, source: &Arc<SourceFile>) -> SyntaxError {
        SyntaxError {
            kind: self.kind,
            location: Location::from_line(source.clone(), self.line),
            message: format!("invalid YAML: {}", self.reason),
            help: self.kind.format_help(),
        }
    }
}

/// The kind of `error` and its reason. The library's messages are not used where they can quote a
/// value or a tag, which may be a password.
fn classify_error(error: &Error) -> (SyntaxErrorKind, String) {
    use SyntaxErrorKind::{DuplicateKey, LimitExceeded, Malformed, UnknownAlias};
    let (kind, reason) = match error {
        Error::DuplicateMappingKey { key: Some(key), .. } if !has_credential_shape(key) => {
            return (DuplicateKey, format!("duplicate key `{}`", key.escape_debug()));
        }
        Error::DuplicateMappingKey { .. } => (DuplicateKey, "duplicate key"),
        Error::Budget { .. } => (LimitExceeded, "the document is too large or too deeply nested"),
        Error::AliasReplayCounterOverflow { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => {
            (LimitExceeded, "aliases expand to too many values")
        }
        Error::UnknownAnchor { .. } => (UnknownAlias, "an alias refers to an undefined anchor"),
        Error::ExternalMessage { source, msg, .. } => {
            let is_too_deep = matches!(&**source, ExternalMessageSource::Parser(cause)
                if matches!(cause.kind(), ScanErrorKind::RecursionLimitExceeded));
            (if is_too_deep { LimitExceeded } else { Malformed }, msg.as_str())
        }
        Error::Eof { .. } => (Malformed, "unexpected end of file"),
        Error::MergeValueNotMapOrSeqOfMaps { .. } => {
            (Malformed, "the value of `<<` must be a mapping or a list of mappings")
        }
        Error::RecursiveReferencesRequireWeakTypes { .. } => {
            (Malformed, "an alias refers to a value that contains it")
        }
        Error::InvalidBinaryBase64 { .. } | Error::BinaryNotUtf8 { .. } => {
            (Malformed, "a `!!binary` value is not base64-encoded UTF-8")
        }
        Error::NullIntoString { .. } | Error::Unexpected { .. } => {
            (Malformed, "a key is not a string; quote a value that begins with `{`, `[` or `?`")
        }
        _ => (Malformed, "a key or value has an unsupported type or tag"),
    };
    (kind, reason.to_owned())
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.location.get_line_number().unwrap_or(1);
        write!(formatter, "{}:{line}: {}; {}", self.location.source.name, self.message, self.help)
    }
}

impl fmt::Debug for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for SyntaxError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn error_kind_does_not_depend_on_the_text_of_keys() {
        for (text, expected) in [
            ("limits: 1\nlimits: 2\n", SyntaxErrorKind::DuplicateKey),
            ("too large: 1\ntoo large: 2\n", SyntaxErrorKind::DuplicateKey),
            ("duplicate: *limit\n", SyntaxErrorKind::UnknownAlias),
            ("a:\n\tb: 1\n", SyntaxErrorKind::TabIndentation),
            ("```yaml\na: 1\n```\n", SyntaxErrorKind::MarkdownFence),
            ("a: b\nc:\u{a0}d\ne: f\n", SyntaxErrorKind::NoBreakSpace),
            ("duplicate: 'limit\n", SyntaxErrorKind::Malformed),
            (&"[".repeat(1000), SyntaxErrorKind::LimitExceeded),
        ] {
            let source = SourceFile::new("file", text.to_owned());
            assert_eq!(source.parse_documents().err().map(|error| error.kind), Some(expected));
            let error = source.parse_documents_with_spans().err();
            assert_eq!(error.map(|error| error.kind), Some(expected));
        }
    }
}

//! A YAML file: its text, parsing within limits, and the spans that findings point at.

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::error::ParseFailure;
use super::excerpt::ExcerptIndex;
use super::outline::{self, NodeSpans, Outline};
use super::{Document, KeyPath, SyntaxError, SyntaxErrorKind};
use crate::base::text_file;

pub(super) const MAX_DEPTH: usize = 64;
/// How many values aliases may repeat in one file.
pub(super) const MAX_ALIAS_EXPANSIONS: usize = 200_000;

pub(crate) struct SourceFile {
    pub name: String,
    pub text: String,
    outlines: OnceLock<ParsedOutlines>,
    excerpt_index: OnceLock<ExcerptIndex>,
    /// Secret values that were substituted into this file, each with the path that it replaced.
    substituted_secrets: Mutex<Vec<(KeyPath, String)>>,
}

/// The result of parsing with spans, which is done at most once and only on demand.
struct ParsedOutlines {
    documents: Vec<Spanned<Outline>>,
    /// The first error, counting duplicate keys, and the index of its document.
    failure: Option<(usize, ParseFailure)>,
}

impl SourceFile {
    pub(crate) fn new(name: impl Into<String>, text: String) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            text,
            outlines: OnceLock::new(),
            excerpt_index: OnceLock::new(),
            substituted_secrets: Mutex::default(),
        })
    }

    pub(crate) fn from_path(path: &Path) -> anyhow::Result<Arc<Self>> {
        Ok(Self::new(path.display().to_string(), text_file::read_text_file(path)?))
    }

    /// Parses every non-empty document. A duplicate key is an error.
    pub(crate) fn parse_documents(self: &Arc<Self>) -> Result<Vec<Document>, SyntaxError> {
        let values = self.iter_parsed::<Value>(DuplicateKeyPolicy::Error);
        values.enumerate().map(|(index, value)| self.to_document(index, value)).collect()
    }

    /// As [`Self::parse_documents`], for callers that need raw scalars or parse repeatedly: the
    /// spans come from the same pass, and the result is cached.
    pub(crate) fn parse_documents_with_spans(
        self: &Arc<Self>,
    ) -> Result<Vec<Document>, SyntaxError> {
        let outlines = self.get_outlines();
        if let Some((_, failure)) = &outlines.failure {
            return Err(failure.to_syntax_error(self));
        }
        let values = outlines.documents.iter().map(|document| document.value.to_value());
        values.enumerate().map(|(index, value)| self.to_document(index, Ok(value))).collect()
    }

    /// Parses the first document as Go's YAML readers do: of two equal keys the last wins, and
    /// later documents are ignored. An empty file gives `null`.
    pub(crate) fn parse_first_document(self: &Arc<Self>) -> Result<Document, SyntaxError> {
        let cached = self.outlines.get().and_then(|outlines| outlines.documents.first());
        let value = match cached {
            Some(document) => Some(Ok(document.value.to_value())),
            None => self.iter_parsed(DuplicateKeyPolicy::LastWins).next(),
        };
        self.to_document(0, value.unwrap_or(Ok(Value::Null)))
    }

    /// As [`Self::parse_first_document`], for callers that will need the spans: the text is parsed
    /// once.
    pub(crate) fn parse_first_document_with_spans(
        self: &Arc<Self>,
    ) -> Result<Document, SyntaxError> {
        match self.find_strict_syntax_error() {
            Some(error) if error.kind == SyntaxErrorKind::LimitExceeded => Err(error),
            _ => self.parse_first_document(),
        }
    }

    /// The error in the first document, where a duplicate key counts as one.
    pub(crate) fn find_strict_syntax_error(self: &Arc<Self>) -> Option<SyntaxError> {
        let (document_index, failure) = self.get_outlines().failure.as_ref()?;
        (*document_index == 0).then(|| failure.to_syntax_error(self))
    }

    fn to_document(
        self: &Arc<Self>,
        index: usize,
        parsed: Result<Value, ParseFailure>,
    ) -> Result<Document, SyntaxError> {
        let value = parsed.map_err(|failure| failure.to_syntax_error(self))?;
        if value.is_string()
            && let Some(artifact) = ParseFailure::find_paste_artifact(&self.text)
        {
            return Err(artifact.to_syntax_error(self));
        }
        Ok(Document::new(value, self.clone(), index))
    }

    fn iter_parsed<T: DeserializeOwned + 'static>(
        &self,
        duplicate_keys: DuplicateKeyPolicy,
    ) -> impl Iterator<Item = Result<T, ParseFailure>> {
        let mut options = serde_saphyr::options! {
            // The library's snippets would show the pull secret.
            with_snippet: false,
            legacy_octal_numbers: true,
            duplicate_keys: duplicate_keys,
            // Go's reader accepts closing brackets and quoted lines at any indentation.
            strict_indentation: false,
            non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                max_documents: usize::MAX,
                enforce_alias_anchor_ratio: false,
            },
        };
        options.alias_limits.max_total_replayed_events = MAX_ALIAS_EXPANSIONS;
        let parsed = serde_saphyr::iter_from_str_with_options(&self.text, options);
        parsed.map(|result| result.map_err(|error| ParseFailure::new(&self.text, &error)))
    }

    fn get_outlines(&self) -> &ParsedOutlines {
        self.outlines.get_or_init(|| {
            let mut documents = Vec::new();
            let mut failure = None;
            for parsed in self.iter_parsed(DuplicateKeyPolicy::Error) {
                match parsed {
                    Ok(document) => documents.push(document),
                    Err(first_failure) => {
                        failure = Some((documents.len(), first_failure));
                        break;
                    }
                }
            }
            if failure
                .as_ref()
                .is_some_and(|(_, first)| first.kind == SyntaxErrorKind::DuplicateKey)
            {
                let lenient = self.iter_parsed(DuplicateKeyPolicy::LastWins);
                documents = lenient.map_while(Result::ok).collect();
            }
            ParsedOutlines { documents, failure }
        })
    }

    pub(super) fn find_node_spans(
        &self,
        document_index: usize,
        path: &KeyPath,
    ) -> Option<NodeSpans> {
        Some(outline::find_node_spans(self.get_outlines().documents.get(document_index)?, path))
    }

    pub(super) fn get_excerpt_index(&self) -> &ExcerptIndex {
        self.excerpt_index
            .get_or_init(|| ExcerptIndex::new(&self.text, &self.get_outlines().documents))
    }

    /// Returns whether the secret is new at `path`.
    pub(super) fn add_substituted_secret(&self, path: &KeyPath, value: &str) -> bool {
        let mut secrets = self.substituted_secrets.lock().unwrap_or_else(PoisonError::into_inner);
        let is_new =
            !secrets.iter().any(|(known_path, known)| known_path == path && known == value);
        if is_new {
            secrets.push((path.clone(), value.to_owned()));
        }
        is_new
    }

    /// The secrets that were substituted at, above or below `path`.
    pub(super) fn list_substituted_secrets(&self, path: &KeyPath) -> Vec<String> {
        let secrets = self.substituted_secrets.lock().unwrap_or_else(PoisonError::into_inner);
        let related = secrets.iter().filter(|(secret_path, _)| {
            path.starts_with(secret_path) || secret_path.starts_with(path)
        });
        related.map(|(_, value)| value.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parsing_with_spans_gives_the_same_values() {
        let text = "base: &base {a: 010, b: 4.20, c: ~, d: yes, 5: '5'}\nmerged: {<<: *base, a: x}\n\
                    list: [*base, !Tag text, .inf]\nblock: |\n  line\n---\n---\n- second\n";
        let get_values = |documents: Vec<Document>| -> Vec<_> {
            documents.into_iter().map(|document| document.value).collect()
        };
        let source = SourceFile::new("file", text.to_owned());
        let expected = get_values(source.parse_documents().unwrap());
        assert_eq!(expected.len(), 2);
        assert_eq!(get_values(source.parse_documents_with_spans().unwrap()), expected);
    }
}

//! The position that a finding points at.

use std::sync::Arc;

use super::excerpt::build_unparsed_excerpt;
use super::outline::NodeSpans;
use super::{Excerpt, KeyPath, PathSegment, SourceFile, TableRow};
use crate::base::secret::{MASK, mask_fragments, mask_secrets, register_secret};

const MIN_CREDENTIALS_LENGTH: usize = 4;

/// A file and a key path in it. A path that does not exist resolves to its nearest ancestor.
#[derive(Clone)]
pub(crate) struct Location {
    pub source: Arc<SourceFile>,
    /// In a merged document, the path there, which identifies the value whichever file has it.
    pub path: KeyPath,
    kind: LocationKind,
    merged: Option<Box<MergedOrigin>>,
}

#[derive(Clone)]
struct MergedOrigin {
    /// The file that includes the others. It keeps the substituted secrets of all of them.
    root_source: Arc<SourceFile>,
    source_path: KeyPath,
}

#[derive(Clone)]
enum LocationKind {
    File,
    /// The 1-based number of a line that was not parsed.
    Line(usize),
    Value {
        document_index: usize,
    },
    Key {
        document_index: usize,
    },
    /// A row of a CSV file. The path selects a cell.
    Row(Arc<TableRow>),
}

impl Location {
    /// An entire file or directory.
    pub(crate) fn from_file(name: impl Into<String>) -> Self {
        let source = SourceFile::new(name, String::new());
        Self { source, path: KeyPath::default(), kind: LocationKind::File, merged: None }
    }

    /// A line of a file that is not valid YAML. Its values are not shown.
    pub(crate) fn from_line(source: Arc<SourceFile>, line: usize) -> Self {
        Self { source, path: KeyPath::default(), kind: LocationKind::Line(line), merged: None }
    }

    pub(crate) fn from_row(source: Arc<SourceFile>, row: TableRow) -> Self {
        let kind = LocationKind::Row(Arc::new(row));
        Self { source, path: KeyPath::default(), kind, merged: None }
    }

    pub(super) fn from_value(
        source: Arc<SourceFile>,
        document_index: usize,
        path: KeyPath,
    ) -> Self {
        Self { source, path, kind: LocationKind::Value { document_index }, merged: None }
    }

    /// The location of a descendant, by its path in the same file.
    #[must_use]
    pub(crate) fn join(&self, segments: &[PathSegment]) -> Self {
        let path = self.source_path().join(segments);
        Self { source: self.source.clone(), path, kind: self.kind.clone(), merged: None }
    }

    /// This location as that of the value at `path` in the document merged from `root_source`.
    pub(super) fn with_merged_path(mut self, root_source: Arc<SourceFile>, path: KeyPath) -> Self {
        let source_path = std::mem::replace(&mut self.path, path);
        self.merged = Some(Box::new(MergedOrigin { root_source, source_path }));
        self
    }

    /// The path in `source`, or in the CSV row.
    pub(crate) fn source_path(&self) -> &KeyPath {
        self.merged.as_ref().map_or(&self.path, |merged| &merged.source_path)
    }

    fn root_source(&self) -> &SourceFile {
        self.merged.as_ref().map_or(&self.source, |merged| &merged.root_source)
    }

    /// Points at the key and hides its value: an unknown key may be a misspelled `password`.
    #[must_use]
    pub(crate) fn with_key_focus(mut self) -> Self {
        if let LocationKind::Value { document_index } = self.kind {
            self.kind = LocationKind::Key { document_index };
        }
        self
    }

    /// The line at this location, with secrets masked.
    pub(crate) fn get_excerpt(&self) -> Option<Excerpt> {
        match &self.kind {
            LocationKind::Line(line) => {
                return Some(build_unparsed_excerpt(&self.source.text, *line));
            }
            LocationKind::Row(row) => return Some(row.build_excerpt(self.source_path())),
            _ => {}
        }
        let node = self.find_node_spans()?;
        let is_about_key = matches!(self.kind, LocationKind::Key { .. });
        Some(self.source.get_excerpt_index().build_excerpt(&self.source.text, node, is_about_key))
    }

    /// The 1-based line number, unless this is an entire file.
    pub(crate) fn get_line_number(&self) -> Option<usize> {
        match &self.kind {
            LocationKind::Line(line) => return Some(*line),
            LocationKind::Row(row) => return Some(row.line),
            _ => {}
        }
        let node = self.find_node_spans()?;
        Some(self.source.get_excerpt_index().find_line(node.key.unwrap_or(node.value).start))
    }

    /// A scalar exactly as it was typed: `4.20`, where the value is the number 4.2.
    pub(crate) fn get_raw_scalar(&self) -> Option<&str> {
        let node = self.find_node_spans().filter(|node| node.is_exact && node.is_scalar)?;
        self.source.text.get(node.value)
    }

    /// Records that the secret `value` was substituted here. It is masked in all output, and
    /// findings at this location also have every part of it masked, however short.
    pub(crate) fn register_substituted_secret(&self, value: &str) {
        if self.root_source().add_substituted_secret(&self.path, value) {
            register_secret(value);
        }
    }

    /// Masks `message`, which is about this location and may quote parts of its value.
    pub(crate) fn mask_message(&self, message: &str) -> String {
        let mut secrets = self.root_source().list_substituted_secrets(&self.path);
        if let Some(raw) = self.get_raw_scalar() {
            let inline = self.list_inline_credentials().iter();
            let in_value = inline.filter(|credentials| raw.contains(*credentials));
            secrets.extend(in_value.map(|credentials| remove_host(credentials).to_owned()));
        }
        // A JSON document is masked by key, so that a finding can name the registry of an entry.
        secrets.retain(|secret| !is_json_object(secret));
        let masked = mask_secrets(&self.mask_inline_credentials(message));
        secrets.iter().fold(masked, |text, secret| mask_fragments(&text, secret))
    }

    /// The key path as text. An unknown key may be credentials that were typed as a key.
    pub(crate) fn format_masked_path(&self) -> String {
        mask_secrets(&self.mask_inline_credentials(&self.path.to_string()))
    }

    fn mask_inline_credentials(&self, text: &str) -> String {
        let credentials = self.list_inline_credentials().iter();
        // A shorter one would match inside ordinary words.
        credentials.filter(|credentials| credentials.len() >= MIN_CREDENTIALS_LENGTH).fold(
            text.to_owned(),
            |text, credentials| {
                text.replace(credentials, MASK).replace(&credentials.to_lowercase(), MASK)
            },
        )
    }

    /// The keys and values of the file that look like credentials.
    fn list_inline_credentials(&self) -> &[String] {
        match self.kind {
            LocationKind::File | LocationKind::Line(_) | LocationKind::Row(_) => &[],
            _ => &self.source.get_excerpt_index().inline_credentials,
        }
    }

    fn find_node_spans(&self) -> Option<NodeSpans> {
        match self.kind {
            LocationKind::File | LocationKind::Line(_) | LocationKind::Row(_) => None,
            LocationKind::Value { document_index } | LocationKind::Key { document_index } => {
                self.source.find_node_spans(document_index, self.source_path())
            }
        }
    }
}

/// `user:password@host` up to the `@`: a finding may name the host.
fn remove_host(credentials: &str) -> &str {
    credentials.rsplit_once('@').map_or(credentials, |(user_info, _)| user_info)
}

fn is_json_object(text: &str) -> bool {
    text.trim_start().starts_with('{')
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

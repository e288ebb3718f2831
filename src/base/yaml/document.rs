//! A tree of values with its source, and a cursor that tracks its path in it.

use std::sync::Arc;

use serde_json::Value;

use super::{KeyPath, Location, SourceFile, SourceMap};

#[derive(Clone)]
pub(crate) struct Document {
    pub value: Value,
    pub source: Arc<SourceFile>,
    /// Which of the source's documents this is.
    index: usize,
    /// For values that were moved or derived: their path here, and their path in the source.
    origins: Vec<(KeyPath, KeyPath)>,
    /// Set if the values of several files were merged. Origins are paths in the merged value.
    source_map: Option<Arc<SourceMap>>,
}

impl Document {
    /// `value` is the content of the non-empty document of `source` with this 0-based `index`.
    pub(crate) fn new(value: Value, source: Arc<SourceFile>, index: usize) -> Self {
        Self { value, source, index, origins: Vec::new(), source_map: None }
    }

    /// `value` was merged from `source` and other files, as `source_map` records.
    pub(crate) fn from_merged(
        value: Value,
        source: Arc<SourceFile>,
        source_map: SourceMap,
    ) -> Self {
        Self { source_map: Some(Arc::new(source_map)), ..Self::new(value, source, 0) }
    }

    pub(crate) fn is_merged(&self) -> bool {
        self.source_map.is_some()
    }

    /// Another tree whose values come from the same source.
    #[must_use]
    pub(crate) fn with_value(&self, value: Value) -> Self {
        Self {
            value,
            source: self.source.clone(),
            index: self.index,
            origins: self.origins.clone(),
            source_map: self.source_map.clone(),
        }
    }

    /// Records that the value at `path` and its descendants came from `origin`, a path in the
    /// source file.
    pub(crate) fn record_origin(&mut self, path: impl Into<KeyPath>, origin: impl Into<KeyPath>) {
        self.origins.push((path.into(), origin.into()));
    }

    /// As [`Self::record_origin`], for a value that replaces another and its descendants.
    pub(crate) fn replace_origin(&mut self, path: KeyPath, origin: KeyPath) {
        self.origins.retain(|(moved, _)| !moved.starts_with(&path));
        self.record_origin(path, origin);
    }

    pub(crate) fn root_field(&self) -> Field<'_> {
        Field { document: self, path: KeyPath::default(), value: &self.value }
    }

    /// The field at a path such as `networking.clusterNetwork[0].cidr`.
    pub(crate) fn get_field(&self, path: &str) -> Field<'_> {
        self.root_field().get_field(path)
    }

    /// Where the user wrote the value at `path`.
    pub(crate) fn get_location(&self, path: &KeyPath) -> Location {
        let candidates = self.origins.iter().filter(|(moved, _)| path.starts_with(moved));
        let path = match candidates.max_by_key(|(moved, _)| moved.0.len()) {
            Some((moved, origin)) => origin.join(&path.0[moved.0.len()..]),
            None => path.clone(),
        };
        let Some(source_map) = &self.source_map else {
            return Location::from_value(self.source.clone(), self.index, path);
        };
        let (ancestor, rest) = source_map.find_nearest(&path);
        ancestor.join(rest).with_merged_path(self.source.clone(), path)
    }
}

/// A value and its path. A missing value is `null`, so lookups chain without checks.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    document: &'a Document,
    pub path: KeyPath,
    pub value: &'a Value,
}

impl<'a> Field<'a> {
    /// The field under one key, which may contain dots.
    #[must_use]
    pub(crate) fn get_child(&self, key: &str) -> Self {
        self.create_child(self.path.with_key(key), &self.value[key])
    }

    /// The field at a dotted path below this one.
    #[must_use]
    pub(crate) fn get_field(&self, path: &str) -> Self {
        let relative = KeyPath::from(path);
        self.create_child(self.path.join(&relative.0), relative.find_value(self.value))
    }

    fn create_child(&self, path: KeyPath, value: &'a Value) -> Self {
        Self { document: self.document, path, value }
    }

    /// The items of a list; none for anything else.
    pub(crate) fn iter_items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let parent = self.clone();
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(move |(index, value)| parent.create_child(parent.path.with_index(index), value))
    }

    /// The entries of a mapping; none for anything else.
    pub(crate) fn iter_entries(&self) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let parent = self.clone();
        let entries = self.value.as_object().into_iter().flatten();
        entries.map(move |(key, value)| {
            (key.as_str(), parent.create_child(parent.path.with_key(key), value))
        })
    }

    pub(crate) fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    pub(crate) fn is_true(&self) -> bool {
        self.value.as_bool() == Some(true)
    }

    /// The text, unless it is missing or empty, which Go does not distinguish.
    pub(crate) fn as_str(&self) -> Option<&'a str> {
        self.value.as_str().filter(|text| !text.is_empty())
    }

    /// The text, or `""`.
    pub(crate) fn as_text(&self) -> &'a str {
        self.as_str().unwrap_or_default()
    }

    /// A scalar as the user typed it, whichever type YAML inferred.
    pub(crate) fn get_raw_text(&self) -> Option<String> {
        match self.value {
            Value::String(text) => Some(text.clone()),
            Value::Bool(_) | Value::Number(_) => {
                let location = self.location();
                Some(
                    location.get_raw_scalar().map_or_else(|| self.value.to_string(), str::to_owned),
                )
            }
            _ => None,
        }
    }

    pub(crate) fn as_i64(&self) -> Option<i64> {
        self.value.as_i64()
    }

    pub(crate) fn location(&self) -> Location {
        self.document.get_location(&self.path)
    }
}

impl From<&Field<'_>> for Location {
    fn from(field: &Field<'_>) -> Self {
        field.location()
    }
}

impl From<Field<'_>> for Location {
    fn from(field: Field<'_>) -> Self {
        field.location()
    }
}

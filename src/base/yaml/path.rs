//! The path from the root of a document to one value.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PathSegment {
    Key(String),
    Index(usize),
}

/// Prints and parses as `networking.clusterNetwork[0].cidr`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct KeyPath(pub Vec<PathSegment>);

impl KeyPath {
    #[must_use]
    pub(crate) fn with_key(&self, key: &str) -> Self {
        self.join(&[PathSegment::Key(key.to_owned())])
    }

    #[must_use]
    pub(crate) fn with_index(&self, index: usize) -> Self {
        self.join(&[PathSegment::Index(index)])
    }

    /// The value at this path in `root`, or `null`.
    pub(crate) fn find_value<'a>(&self, root: &'a Value) -> &'a Value {
        self.0.iter().fold(root, |value, segment| match segment {
            PathSegment::Key(key) => &value[key],
            PathSegment::Index(index) => &value[index],
        })
    }

    /// Whether this path is `ancestor` or one of its descendants.
    pub(crate) fn starts_with(&self, ancestor: &Self) -> bool {
        self.0.starts_with(&ancestor.0)
    }

    #[must_use]
    pub(crate) fn join(&self, segments: &[PathSegment]) -> Self {
        Self([&self.0, segments].concat())
    }
}

impl From<&str> for KeyPath {
    fn from(text: &str) -> Self {
        let parse_segment =
            |part: &str| match part.strip_suffix(']').and_then(|index| index.parse().ok()) {
                Some(index) => PathSegment::Index(index),
                None => PathSegment::Key(part.to_owned()),
            };
        Self(text.split(['.', '[']).filter(|part| !part.is_empty()).map(parse_segment).collect())
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, segment)| match segment {
            PathSegment::Key(key) if position == 0 => write!(formatter, "{key}"),
            PathSegment::Key(key) => write!(formatter, ".{key}"),
            PathSegment::Index(index) => write!(formatter, "[{index}]"),
        })
    }
}

//! Records which file each value of a merged document came from.

use std::collections::HashMap;

use super::{KeyPath, Location, PathSegment};

/// The location of one value. Descendants without an entry are below that location.
pub(crate) struct SourceMap {
    pub location: Location,
    pub children: HashMap<PathSegment, SourceMap>,
}

impl SourceMap {
    pub(crate) fn new(location: Location) -> Self {
        Self { location, children: HashMap::new() }
    }

    /// The location of the nearest ancestor of `path` that has an entry, and the rest of `path`.
    pub(super) fn find_nearest<'a>(&self, path: &'a KeyPath) -> (&Location, &'a [PathSegment]) {
        let mut entry = self;
        let mut rest = &path.0[..];
        while let Some(child) = rest.first().and_then(|segment| entry.children.get(segment)) {
            entry = child;
            rest = &rest[1..];
        }
        (&entry.location, rest)
    }
}

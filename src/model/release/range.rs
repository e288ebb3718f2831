//! Ranges of minor versions, for tables whose rows apply to some releases only.

use std::fmt;

/// `4.20`, as major and minor number.
pub(crate) type MinorVersion = (u32, u32);

/// 4.23 and 5.0 are built from one source tree, so they have the same features.
const SHARED_TREE_MINOR: u32 = 23;

/// An inclusive range of minor versions that may be open at either end, and so continues into
/// later major versions. A range contains 4.23 exactly if it contains 5.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReleaseRange {
    pub first: Option<MinorVersion>,
    pub last: Option<MinorVersion>,
}

impl ReleaseRange {
    pub(crate) const ALL: Self = Self { first: None, last: None };

    /// `major.minor` and every later version.
    pub(crate) const fn since(major: u32, minor: u32) -> Self {
        Self { first: Some((major, minor)), last: None }
    }

    /// Every version up to and including `major.minor`.
    pub(crate) const fn through(major: u32, minor: u32) -> Self {
        Self { first: None, last: Some((major, minor)) }
    }

    /// `first`, `last` and the versions between them.
    pub(crate) const fn between(first: MinorVersion, last: MinorVersion) -> Self {
        Self { first: Some(first), last: Some(last) }
    }

    pub(super) fn contains_version(&self, version: MinorVersion) -> bool {
        let tree = to_source_tree(version);
        self.first.is_none_or(|first| to_source_tree(first) <= tree)
            && self.last.is_none_or(|last| tree <= to_source_tree(last))
    }
}

/// The minor versions from `first` to `last`, in release order.
pub(super) fn iter_versions(
    first: MinorVersion,
    last: MinorVersion,
) -> impl Iterator<Item = MinorVersion> {
    let versions = std::iter::successors(Some(first), |version| match *version {
        (4, SHARED_TREE_MINOR) => Some((5, 0)),
        (major, minor) => Some((major, minor + 1)),
    });
    versions.take_while(move |version| *version <= last)
}

/// Maps 4.23 to 5.0, and sorts any later 4.x after it.
fn to_source_tree(version: MinorVersion) -> MinorVersion {
    match version {
        (4, minor @ SHARED_TREE_MINOR..) => (5, minor - SHARED_TREE_MINOR),
        _ => version,
    }
}

/// `4.19 and later`, `4.15 and earlier`, `4.12 to 4.14`, `4.12` or `all releases`.
impl fmt::Display for ReleaseRange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.first.map(format_minor_version), self.last.map(format_minor_version)) {
            (Some(first), Some(last)) if first == last => write!(formatter, "{first}"),
            (Some(first), Some(last)) => write!(formatter, "{first} to {last}"),
            (Some(first), None) => write!(formatter, "{first} and later"),
            (None, Some(last)) => write!(formatter, "{last} and earlier"),
            (None, None) => write!(formatter, "all releases"),
        }
    }
}

pub(crate) fn format_minor_version((major, minor): MinorVersion) -> String {
    format!("{major}.{minor}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_cross_major_versions_and_treat_4_23_as_5_0() {
        let versions = [(4, 21), (4, 22), (4, 23), (5, 0), (5, 1), (6, 0)];
        for (range, expected) in [
            (ReleaseRange::since(4, 22), &versions[1..]),
            (ReleaseRange::since(4, 23), &versions[2..]),
            (ReleaseRange::since(5, 0), &versions[2..]),
            (ReleaseRange::since(5, 1), &versions[4..]),
            (ReleaseRange::through(4, 22), &versions[..2]),
            (ReleaseRange::between((4, 22), (4, 23)), &versions[1..4]),
            (ReleaseRange::ALL, &versions[..]),
        ] {
            let contained = versions.into_iter().filter(|version| range.contains_version(*version));
            assert_eq!(Vec::from_iter(contained), expected, "{range}");
        }
    }
}

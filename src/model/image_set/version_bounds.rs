//! `minVersion` and `maxVersion`.

use std::fmt;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

/// Inclusive bounds. A prerelease, such as `4.20.1-rhodf`, is compared like any other version.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VersionBounds {
    pub min_version: Option<String>,
    pub max_version: Option<String>,
}

impl VersionBounds {
    pub(crate) fn is_set(&self) -> bool {
        self.min_version.is_some() || self.max_version.is_some()
    }

    pub(crate) fn parse_min(&self) -> Option<Version> {
        parse_bound(self.min_version.as_deref()?, 0)
    }

    /// `5.6` includes every 5.6.z.
    pub(crate) fn parse_max(&self) -> Option<Version> {
        parse_bound(self.max_version.as_deref()?, u64::MAX)
    }

    pub(crate) fn contains(&self, version: &Version) -> bool {
        self.parse_min().is_none_or(|min| version.cmp_precedence(&min).is_ge())
            && self.parse_max().is_none_or(|max| version.cmp_precedence(&max).is_le())
    }
}

impl fmt::Display for VersionBounds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bounds = [("minVersion", &self.min_version), ("maxVersion", &self.max_version)];
        let texts: Vec<_> = bounds
            .iter()
            .filter_map(|(key, version)| Some(format!("`{key}: {}`", version.as_ref()?)))
            .collect();
        formatter.write_str(&texts.join(" and "))
    }
}

/// Accepts a leading `v`. A missing minor or patch number is `default_number`.
pub(super) fn parse_bound(text: &str, default_number: u64) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let missing_count = 2_usize.saturating_sub(numbers.matches('.').count());
    let padding = format!(".{default_number}").repeat(missing_count);
    format!("{numbers}{padding}{suffix}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_are_inclusive_and_may_be_partial() {
        for (min, max, included, excluded) in [
            ("1.2.3", "1.2.3", "1.2.3+build", "1.2.4"),
            ("v5.6", "5.6", "5.6.17", "5.7.0"),
            ("4.20.1-rhodf", "4", "4.20.1-rhodf", "4.20.0-rhodf"),
        ] {
            let bounds =
                VersionBounds { min_version: Some(min.into()), max_version: Some(max.into()) };
            assert!(bounds.contains(&included.parse().unwrap()), "{included} in {bounds}");
            assert!(!bounds.contains(&excluded.parse().unwrap()), "{excluded} not in {bounds}");
        }
    }
}

//! [`Release`]: parsing and comparing versions and channels.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::range::{MinorVersion, ReleaseRange, format_minor_version};

/// An exact version (`4.20.2`, `4.18.0-okd-scos.8`), a minor version (`4.20`) or a channel
/// (`stable-4.20`).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Release {
    name: String,
    pub(super) minor_version: MinorVersion,
    is_exact: bool,
}

const CHANNEL_PREFIXES: [&str; 5] = ["stable-", "fast-", "candidate-", "eus-", "latest-"];
pub(super) const OLDEST_VERSION: MinorVersion = (4, 1);

impl Release {
    pub(super) fn from_minor_version(minor_version: MinorVersion) -> Self {
        Self { name: format_minor_version(minor_version), minor_version, is_exact: false }
    }

    /// `4.20`.
    pub(crate) fn minor_version(&self) -> String {
        format_minor_version(self.minor_version)
    }

    /// `None` for a minor version or a channel.
    pub(crate) fn exact_version(&self) -> Option<&str> {
        self.is_exact.then_some(&self.name)
    }

    /// The channel that selects the version: the stable one for a minor version, and `None` for an
    /// exact version.
    pub(crate) fn update_channel(&self) -> Option<String> {
        if self.is_exact {
            None
        } else if self.name == self.minor_version() {
            Some(format!("stable-{}", self.name))
        } else {
            Some(self.name.clone())
        }
    }

    pub(crate) fn is_eus_channel(&self) -> bool {
        self.name.starts_with("eus-")
    }

    pub(crate) fn is_in(&self, range: ReleaseRange) -> bool {
        range.contains_version(self.minor_version)
    }

    /// Whether `version` is this exact version, or belongs to this minor version or channel.
    pub(crate) fn includes_version(&self, version: &Self) -> bool {
        if self.is_exact {
            self == version
        } else {
            self.minor_version == version.minor_version && !version.is_okd()
        }
    }

    /// Whether both can refer to the same exact version.
    pub(crate) fn overlaps_with(&self, other: &Self) -> bool {
        self.minor_version == other.minor_version
            && (self == other || !self.is_exact || !other.is_exact)
    }

    /// Sorts exact versions from older to newer. `None` for a minor version or a channel.
    pub(crate) fn to_sort_key(&self) -> Option<impl Ord + use<>> {
        semver::Version::parse(self.exact_version()?).ok()
    }

    pub(crate) fn is_okd(&self) -> bool {
        self.name.contains("okd")
    }

    /// Whether this is OKD on CentOS Stream CoreOS, as opposed to Fedora CoreOS.
    pub(crate) fn is_scos(&self) -> bool {
        self.name.contains("scos")
    }

    /// The download server has engineering candidates in a separate directory.
    pub(crate) fn is_engineering_candidate(&self) -> bool {
        self.name.contains("-ec.")
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower_case = text.trim().to_lowercase();
        let name = lower_case.strip_prefix('v').unwrap_or(&lower_case);
        parse_release_name(name).ok_or_else(|| {
            "expected a version such as 4.20.2 (4.1 or later), a minor version such as 4.20, or a \
             channel such as stable-4.20 or eus-4.20"
                .to_owned()
        })
    }
}

fn parse_release_name(name: &str) -> Option<Release> {
    let channel_version = CHANNEL_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
    let mut parts = channel_version.unwrap_or(name).splitn(3, '.');
    let major = parts.next()?.parse().ok()?;
    let minor = parts.next()?.parse().ok()?;
    let patch = parts.next();
    let is_valid = (major, minor) >= OLDEST_VERSION
        && patch.is_none_or(|patch| channel_version.is_none() && is_valid_patch(patch));
    is_valid.then(|| Release {
        name: name.to_owned(),
        minor_version: (major, minor),
        is_exact: patch.is_some(),
    })
}

/// `2`, or with a pre-release suffix, `0-okd-scos.8`.
fn is_valid_patch(patch: &str) -> bool {
    let (number, suffix) = patch.split_once('-').unwrap_or((patch, ""));
    number.parse::<u32>().is_ok()
        && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
}

impl TryFrom<String> for Release {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Release> for String {
    fn from(release: Release) -> Self {
        release.name
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

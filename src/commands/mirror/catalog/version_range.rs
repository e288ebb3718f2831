//! Version ranges as catalogs write them: `>=1.2.0 <2.0.0 || 3.1.x`.

use std::cmp::Ordering;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use semver::Version;

/// Alternatives, each a list of comparisons that must all hold. Unlike in Cargo's ranges, a
/// prerelease is compared like any other version, and Red Hat's operators are mostly prereleases.
pub(crate) struct VersionRange(Vec<Vec<Comparison>>);

struct Comparison {
    accepted: &'static [Ordering],
    bound: Version,
    /// With a wildcard, the first version past those that count as equal to `bound`.
    end: Option<Version>,
}

impl VersionRange {
    pub(crate) fn contains(&self, version: &Version) -> bool {
        self.0.iter().any(|comparisons| {
            comparisons.iter().all(|comparison| comparison.matches_version(version))
        })
    }
}

impl Comparison {
    fn parse(operator: &str, version: &str) -> Result<Self> {
        use Ordering::{Equal, Greater, Less};
        let accepted: &[_] = match operator {
            "" | "=" | "==" => &[Equal],
            "!" | "!=" => &[Less, Greater],
            "<" => &[Less],
            "<=" => &[Less, Equal],
            ">" => &[Greater],
            ">=" => &[Greater, Equal],
            _ => bail!("{operator} is not a comparison operator"),
        };
        let (bound, end) = match version.split('.').collect::<Vec<_>>()[..] {
            [major, "x"] | [major, "x", "x"] => {
                let major: u32 = major.parse()?;
                (Version::new(major.into(), 0, 0), Some(Version::new(u64::from(major) + 1, 0, 0)))
            }
            [major, minor, "x"] => {
                let major = major.parse()?;
                let minor = u64::from(minor.parse::<u32>()?);
                (Version::new(major, minor, 0), Some(Version::new(major, minor + 1, 0)))
            }
            _ => (version.parse()?, None),
        };
        Ok(Self { accepted, bound, end })
    }

    fn matches_version(&self, version: &Version) -> bool {
        let order = match (version.cmp_precedence(&self.bound), &self.end) {
            (Ordering::Greater, Some(end)) if version.cmp_precedence(end).is_lt() => {
                Ordering::Equal
            }
            (order, _) => order,
        };
        self.accepted.contains(&order)
    }
}

impl FromStr for VersionRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let alternatives = text.split("||").map(parse_comparisons).collect::<Result<_>>();
        alternatives.map(Self).with_context(|| format!("parsing the version range {text:?}"))
    }
}

fn parse_comparisons(text: &str) -> Result<Vec<Comparison>> {
    let mut comparisons = Vec::new();
    let mut remainder = text.trim();
    while !remainder.is_empty() {
        let start = remainder.find(|c: char| c.is_ascii_digit()).context("expected a version")?;
        let (operator, operand) = remainder.split_at(start);
        let (version, next) = operand.split_once(' ').unwrap_or((operand, ""));
        comparisons.push(Comparison::parse(operator.trim(), version)?);
        remainder = next;
    }
    ensure!(!comparisons.is_empty(), "expected a version");
    Ok(comparisons)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compares_as_olm_does() {
        for (range, included, excluded) in [
            ("1.2.3", "1.2.3+build", "1.2.4"),
            (">=4.18.0-0 <4.20.0-202510", "4.19.0-202501", "4.20.0"),
            (">=1.0.0 <2.0.0", "2.0.0-rc.1", "2.0.0"),
            ("> 1.0.0  !1.2.1", "1.2.2", "1.2.1"),
            ("<1.0.0 || >=3.0.0", "3.0.0", "2.0.0"),
            ("1.2.x", "1.2.9", "1.3.0"),
            ("<=1.x", "1.9.0", "2.0.0"),
            (">1.2.x", "1.3.0", "1.2.9"),
        ] {
            let parsed: VersionRange = range.parse().unwrap();
            assert!(parsed.contains(&included.parse().unwrap()), "{included} in {range}");
            assert!(!parsed.contains(&excluded.parse().unwrap()), "{excluded} not in {range}");
        }
        for range in ["", ">=", "~1.2.3", "1.2", "1.0.0 ||", "é1.0.0"] {
            assert!(range.parse::<VersionRange>().is_err(), "{range}");
        }
    }
}

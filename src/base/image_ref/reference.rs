//! Repository names and image references.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Digest;

pub(crate) const DOCKER_HUB: &str = "docker.io";
pub(crate) const MAX_TAG_LENGTH: usize = 128;
const DEFAULT_TAG: &str = "latest";

/// `HOST[:PORT]/PATH`. As the prefix of a mirror, its path may be empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Repository {
    pub host: String,
    pub path: String,
}

/// An image: `REPOSITORY[:TAG][@DIGEST]`. With both, the digest takes precedence.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct ImageReference {
    pub repository: Repository,
    pub tag: Option<String>,
    pub digest: Option<Digest>,
}

impl Repository {
    pub(crate) fn join(&self, path: &str) -> Self {
        let path = format!("{}/{path}", self.path).trim_matches('/').to_owned();
        Self { host: self.host.clone(), path }
    }

    /// The prefix before `suffix`, if the path ends in these complete segments.
    pub(crate) fn strip_suffix(&self, suffix: &str) -> Option<Self> {
        let prefix = self.path.strip_suffix(suffix)?;
        let path = if prefix.is_empty() { prefix } else { prefix.strip_suffix('/')? };
        Some(Self { host: self.host.clone(), path: path.to_owned() })
    }

    /// Whether `scope`, a host, namespace or repository, is this repository or contains it.
    pub(crate) fn is_in_scope(&self, scope: &str) -> bool {
        strip_scope(&self.to_string(), scope).is_some()
    }

    pub(crate) fn with_tag(&self, tag: impl Into<String>) -> ImageReference {
        ImageReference { repository: self.clone(), tag: Some(tag.into()), digest: None }
    }

    pub(crate) fn with_digest(&self, digest: Digest) -> ImageReference {
        ImageReference { repository: self.clone(), tag: None, digest: Some(digest) }
    }
}

impl ImageReference {
    /// Parses an image as a container runtime does: without a tag or digest, the tag is `latest`.
    pub(crate) fn parse_with_default_tag(text: &str) -> Option<Self> {
        let mut image: Self = text.parse().ok()?;
        if image.digest.is_none() {
            image.tag.get_or_insert_with(|| DEFAULT_TAG.to_owned());
        }
        Some(image)
    }

    /// The last segment of the manifest's URL: the digest, or else the tag.
    pub(crate) fn get_digest_or_tag(&self) -> String {
        let digest = self.digest.map(|digest| digest.to_string());
        digest.or_else(|| self.tag.clone()).unwrap_or_else(|| DEFAULT_TAG.to_owned())
    }
}

/// Converts `host` to lower case, and Docker Hub's aliases to `docker.io`.
pub(crate) fn canonicalize_host(host: &str) -> String {
    match host.to_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB.to_owned(),
        host => host.to_owned(),
    }
}

/// The host of `repository`, each namespace that contains it, and the repository itself.
pub(crate) fn iter_scopes(repository: &str) -> impl Iterator<Item = &str> {
    repository.match_indices('/').map(|(end, _)| &repository[..end]).chain([repository])
}

/// The remainder of `name` after `scope`, which is empty or starts with `/`.
pub(crate) fn strip_scope<'a>(name: &'a str, scope: &str) -> Option<&'a str> {
    name.strip_prefix(scope).filter(|remainder| remainder.is_empty() || remainder.starts_with('/'))
}

/// Removes surrounding whitespace, a transport or URL scheme, and a trailing slash.
fn strip_transport(text: &str) -> &str {
    let text = text.trim().trim_end_matches('/');
    let schemes = ["docker://", "https://", "http://"];
    schemes.iter().find_map(|scheme| text.strip_prefix(scheme)).unwrap_or(text)
}

fn is_lowercase_alphanumeric(character: char) -> bool {
    character.is_ascii_lowercase() || character.is_ascii_digit()
}

fn is_path_segment(text: &str) -> bool {
    text.starts_with(is_lowercase_alphanumeric)
        && text.ends_with(is_lowercase_alphanumeric)
        && text.chars().all(|c| is_lowercase_alphanumeric(c) || "._-".contains(c))
}

fn is_valid_host(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "._-:[]".contains(c))
        && url::Url::parse(&format!("https://{text}")).is_ok()
}

fn is_valid_tag(text: &str) -> bool {
    (1..=MAX_TAG_LENGTH).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

impl FromStr for Repository {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = strip_transport(text);
        let (host, path) = name.split_once('/').unwrap_or((name, ""));
        ensure!(
            !host.contains('@'),
            "a registry name must not contain credentials; put them in an auth file"
        );
        ensure!(is_valid_host(host), "{host:?} is not a registry's HOST or HOST:PORT");
        ensure!(
            path.is_empty() || path.split('/').all(is_path_segment),
            "{path:?} is not a repository path: use lower-case letters, digits, `.`, `_`, `-` and `/`"
        );
        Ok(Self { host: canonicalize_host(host), path: path.to_owned() })
    }
}

impl FromStr for ImageReference {
    type Err = Error;

    /// A name without a host is on Docker Hub, as in Kubernetes.
    fn from_str(text: &str) -> Result<Self> {
        let text = strip_transport(text);
        let (name, digest) = match text.rsplit_once('@') {
            Some((name, digest)) if !digest.contains('/') => (name, Some(digest.parse()?)),
            _ => (text, None),
        };
        let (name, tag) = match name.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (name, None),
        };
        ensure!(tag.is_none_or(is_valid_tag), "{:?} is not an image tag", tag.unwrap_or_default());
        let mut repository: Repository = match name.split_once('/') {
            Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => name.parse(),
            _ => format!("{DOCKER_HUB}/{name}").parse(),
        }?;
        ensure!(!repository.path.is_empty(), "the image reference has no repository path");
        if repository.host == DOCKER_HUB && !repository.path.contains('/') {
            repository.path.insert_str(0, "library/");
        }
        Ok(Self { repository, tag: tag.map(str::to_owned), digest })
    }
}

impl TryFrom<String> for ImageReference {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<ImageReference> for String {
    fn from(reference: ImageReference) -> Self {
        reference.to_string()
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => formatter.write_str(&self.host),
            path => write!(formatter, "{}/{path}", self.host),
        }
    }
}

impl fmt::Display for ImageReference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(formatter, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(formatter, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalizes_references() {
        let digest = Digest::from_content(b"");
        for (text, expected) in [
            (" docker://Mirror.Lab:8443/ocp/a:V1 ", "mirror.lab:8443/ocp/a:V1"),
            ("nginx:1", "docker.io/library/nginx:1"),
            ("index.docker.io/a/b", "docker.io/a/b"),
            ("localhost/a", "localhost/a"),
            ("[fd00::1]:5000/a", "[fd00::1]:5000/a"),
            (&format!("a.b/c:d@{digest}"), &format!("a.b/c:d@{digest}")),
        ] {
            assert_eq!(text.parse::<ImageReference>().unwrap().to_string(), expected);
        }
        assert_eq!(
            "https://mirror/".parse::<Repository>().unwrap().join("a").to_string(),
            "mirror/a"
        );
    }

    #[test]
    fn rejects_references_that_would_alter_a_url() {
        for text in ["", "a.b/../c", "a.b/c?d", "a.b/C", "a.b/c:", "a.b/c@sha256:0", "u:p@a.b/c"] {
            assert!(text.parse::<ImageReference>().is_err(), "{text}");
        }
    }

    #[test]
    fn default_tag_applies_only_without_tag_and_digest() {
        let by_digest = format!("quay.io/a/b@{}", Digest::from_content(b""));
        for (text, expected) in [
            ("nginx", "docker.io/library/nginx:latest"),
            ("localhost:5000/app", "localhost:5000/app:latest"),
            ("team/app:1", "docker.io/team/app:1"),
            (&by_digest, &by_digest),
        ] {
            assert_eq!(ImageReference::parse_with_default_tag(text).unwrap().to_string(), expected);
        }
        for text in [" ", "a b", "a@b", "quay.io//a", "$(IMAGE)"] {
            assert_eq!(ImageReference::parse_with_default_tag(text), None, "{text}");
        }
    }
}

//! Registry credentials in the format of a pull secret, podman's auth.json or docker's config.json.

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::base::image_ref::{Repository, canonicalize_host};
use crate::base::secret::Secret;

#[derive(Clone)]
pub(crate) struct AuthFile(Value);

/// An entry of `auths` that has credentials.
pub(crate) struct AuthEntry<'a> {
    /// The host, namespace or repository that the entry's key covers.
    pub scope: Repository,
    is_url_key: bool,
    value: &'a Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Credentials {
    Password {
        user: String,
        password: Secret,
    },
    /// An OAuth refresh token, which is exchanged for access tokens.
    IdentityToken(Secret),
}

/// Parses an auth file without interpreting it.
pub(crate) fn parse_auth_file(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

pub(crate) fn get_registry_host(repository: &str) -> &str {
    repository.split('/').next().unwrap_or_default()
}

impl AuthFile {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        // The parser's message is dropped, because it may quote the file.
        let document = parse_auth_file(text)
            .map_err(|error| anyhow!("line {} is not valid JSON", error.line()))?;
        Ok(Self(document))
    }

    /// Parses `secret` as an auth file, or as `user:password` for all of `host`.
    pub(crate) fn from_secret(secret: &Secret, host: &str) -> Result<Self> {
        let text = secret.expose().trim();
        if text.starts_with('{') {
            return Self::parse(text);
        }
        ensure!(text.contains(':'), "the value is neither an auth file nor `user:password`");
        let encoded = Secret::new(BASE64_STANDARD.encode(text));
        Ok(Self(json!({"auths": {host: {"auth": encoded.expose()}}})))
    }

    /// A copy with only the entries for `host`, its namespaces and its repositories.
    pub(crate) fn select_host(&self, host: &str) -> Self {
        let host = canonicalize_host(host);
        let mut auths = self.0["auths"].as_object().cloned().unwrap_or_default();
        auths.retain(|key, _| parse_key(key).host == host);
        Self(json!({"auths": auths}))
    }

    pub(crate) fn iter_entries(&self) -> impl Iterator<Item = AuthEntry<'_>> {
        let entries = self.0["auths"].as_object().into_iter().flatten();
        entries
            .map(|(key, value)| AuthEntry {
                scope: parse_key(key),
                is_url_key: key.contains("://"),
                value,
            })
            .filter(|entry| entry.get_field("auth").or(entry.get_field("identitytoken")).is_some())
    }

    /// The entry with the longest key that covers `repository`. URL keys lose ties, as in podman.
    pub(crate) fn find_entry(&self, repository: &str) -> Option<AuthEntry<'_>> {
        let repository = parse_key(repository);
        self.iter_entries()
            .filter(|entry| repository.is_in_scope(&entry.scope.to_string()))
            .max_by_key(|entry| (entry.scope.path.len(), !entry.is_url_key))
    }

    /// The suffix of the `docker-credential-*` program that has the credentials for `host`.
    pub(crate) fn get_credential_helper(&self, host: &str) -> Option<&str> {
        self.0["credHelpers"][host].as_str()
    }
}

impl<'a> AuthEntry<'a> {
    /// The `auth` field: `user:password` in base64.
    pub(crate) fn get_encoded_password(&self) -> Option<&'a str> {
        self.get_field("auth")
    }

    pub(crate) fn decode_credentials(&self) -> Result<Credentials> {
        if let Some(token) = self.get_field("identitytoken") {
            return Ok(Credentials::IdentityToken(Secret::new(token)));
        }
        let bytes = self.get_encoded_password().and_then(|auth| BASE64_STANDARD.decode(auth).ok());
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        let (user, password) = text.split_once(':').with_context(|| {
            format!("the `auth` of {} is not `user:password` in base64", self.scope)
        })?;
        // `echo user:password | base64` encodes the newline too.
        let password = Secret::new(password.trim_end_matches(['\r', '\n']));
        Ok(Credentials::Password { user: user.to_owned(), password })
    }

    fn get_field(&self, name: &str) -> Option<&'a str> {
        self.value[name].as_str().filter(|text| !text.is_empty())
    }
}

/// Parses `HOST[/PATH]` or a URL. In `https://HOST/v1/`, the API version is no repository path.
fn parse_key(key: &str) -> Repository {
    let url_remainder = key.split_once("://").map(|(_, remainder)| remainder);
    let name = url_remainder.unwrap_or(key).trim_end_matches('/');
    let (host, path) = name.split_once('/').unwrap_or((name, ""));
    let is_api_version = url_remainder.is_some() && ["v1", "v2"].contains(&path);
    let path = if is_api_version { "" } else { path };
    Repository { host: canonicalize_host(host), path: path.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_longest_key_that_covers_a_repository() {
        let document = json!({"auths": {
            "a.test": {"auth": "host"},
            "https://a.test/v1/": {"auth": "url"},
            "a.test/x": {"auth": "namespace"},
            "b.test": {},
            "b.test/team": {"auth": "team"},
            "https://C.test/other/": {"auth": "other"},
            "https://index.docker.io/v1/": {"auth": "hub"},
        }});
        let file = AuthFile(document);
        for (repository, expected) in [
            ("a.test/x/y", Some("namespace")),
            ("a.test/xy", Some("host")),
            ("a.test:5000/x", None),
            ("b.test", None),
            ("b.test/team-2/x", None),
            ("B.test/team", Some("team")),
            ("c.test/mine", None),
            ("c.test/other/x", Some("other")),
            ("docker.io/library/x", Some("hub")),
        ] {
            let actual = file.find_entry(repository).and_then(|entry| entry.get_encoded_password());
            assert_eq!(actual, expected, "{repository}");
        }
    }

    #[test]
    fn documents_of_other_shapes_have_no_entries() {
        for text in ["[]", "1", r#"{"auths": []}"#, r#"{"auths": {"a.test": 1, "": {"auth": 1}}}"#]
        {
            let file = AuthFile::parse(text).unwrap();
            assert_eq!(file.select_host("a.test").iter_entries().count(), 0, "{text}");
        }
    }
}

//! Parses the long-lived AWS and GCP credentials that a cluster keeps.

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use ini::{Ini, ParseOption};
use serde_json::{Value, json};

use crate::base::secret::Secret;
use crate::model::cluster::Platform;

const AWS_ACCESS_KEY_ID: &str = "aws_access_key_id";
const AWS_SECRET_ACCESS_KEY: &str = "aws_secret_access_key";

pub(crate) enum CloudCredentials {
    Aws { access_key_id: Secret, secret_access_key: Secret },
    Gcp { file: Secret, key: Value },
}

impl CloudCredentials {
    /// Parses `file` in the format of `platform`. `None` on platforms that have no such file.
    pub(crate) fn parse(platform: Platform, file: &Secret) -> Result<Option<Self>> {
        match platform {
            Platform::Aws => Self::parse_aws(file).map(Some),
            Platform::Gcp => Self::parse_gcp(file).map(Some),
            Platform::BareMetal | Platform::Vsphere | Platform::Aro => Ok(None),
        }
    }

    /// The keys of a credentials file's `default` profile, or of its only profile.
    pub(crate) fn parse_aws(file: &Secret) -> Result<Self> {
        let profiles = parse_aws_profiles(file.expose())?;
        let profile = match (profiles.get("default"), profiles.first()) {
            (Some(profile), _) => profile,
            (None, Some((_, profile))) if profiles.len() == 1 => profile,
            (None, Some(_)) => {
                bail!("the AWS credentials file has several profiles, and none is `default`")
            }
            (None, None) => bail!("the AWS credentials file has no `key = value` lines"),
        };
        ensure!(
            !profile.contains_key("aws_session_token"),
            "the AWS credentials have an `aws_session_token`, so they would expire while the \
             cluster uses them"
        );
        Ok(Self::Aws {
            access_key_id: get_required_key(profile, AWS_ACCESS_KEY_ID)?,
            secret_access_key: get_required_key(profile, AWS_SECRET_ACCESS_KEY)?,
        })
    }

    /// A service account's JSON key.
    pub(crate) fn parse_gcp(file: &Secret) -> Result<Self> {
        // The parser's message may quote the key.
        let key: Value = serde_json::from_str(file.expose())
            .map_err(|error| anyhow!("the GCP credentials are not JSON (line {})", error.line()))?;
        ensure!(
            key["type"] == "service_account" && key["private_key"].is_string(),
            "the GCP credentials are not a service account key: they need `type: service_account` \
             and `private_key`"
        );
        Ok(Self::Gcp { file: Secret::new(file.expose()), key })
    }

    /// The entries of the cluster's credentials Secret, in plain text.
    pub(crate) fn list_secret_data(&self) -> Vec<(String, String)> {
        match self {
            Self::Aws { access_key_id, secret_access_key } => vec![
                (AWS_ACCESS_KEY_ID.to_owned(), access_key_id.expose().to_owned()),
                (AWS_SECRET_ACCESS_KEY.to_owned(), secret_access_key.expose().to_owned()),
            ],
            Self::Gcp { file, .. } => {
                vec![("service_account.json".to_owned(), file.expose().to_owned())]
            }
        }
    }

    /// A value that is equal for equivalent files. It contains the secrets, so store only its hash.
    pub(crate) fn to_canonical_value(&self) -> Value {
        match self {
            Self::Aws { access_key_id, secret_access_key } => json!({
                AWS_ACCESS_KEY_ID: access_key_id.expose(),
                AWS_SECRET_ACCESS_KEY: secret_access_key.expose(),
            }),
            Self::Gcp { key, .. } => {
                let mut key = key.clone();
                key.sort_all_objects();
                key
            }
        }
    }
}

type AwsProfile = IndexMap<String, String>;

/// Lines before the first section header belong to `default`.
fn parse_aws_profiles(text: &str) -> Result<IndexMap<String, AwsProfile>> {
    let options = ParseOption { enabled_escape: false, enabled_quote: false, ..Default::default() };
    let lines: Vec<_> = text.lines().map(normalize_ini_line).collect();
    let ini = Ini::load_from_str_opt(&lines.join("\n"), options).map_err(|error| {
        anyhow!("the AWS credentials are not an INI file (line {})", error.line)
    })?;
    let mut profiles: IndexMap<String, AwsProfile> = IndexMap::new();
    for (section, properties) in &ini {
        for (key, value) in properties {
            // Access keys contain no spaces, so the rest of the line is a comment.
            let value = value.split_whitespace().next().unwrap_or_default();
            profiles
                .entry(section.unwrap_or("default").to_owned())
                .or_default()
                .insert(key.to_lowercase(), value.trim_matches(['"', '\'']).to_owned());
        }
    }
    Ok(profiles)
}

/// AWS accepts indented comments and one after a section header, and the INI parser does not.
fn normalize_ini_line(line: &str) -> &str {
    let line = line.trim();
    match line.find(']') {
        Some(end) if line.starts_with('[') => &line[..=end],
        Some(_) | None => line,
    }
}

fn get_required_key(profile: &AwsProfile, key: &str) -> Result<Secret> {
    let value = profile.get(key).filter(|value| !value.is_empty());
    value.map(Secret::new).with_context(|| format!("the AWS credentials have no `{key}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonicalize_aws(text: &str) -> Result<Value> {
        Ok(CloudCredentials::parse_aws(&Secret::new(text))?.to_canonical_value())
    }

    #[test]
    fn equivalent_aws_files_have_one_canonical_value() {
        let expected = json!({"aws_access_key_id": "AKIDTEST", "aws_secret_access_key": "a/b+c="});
        for text in [
            "[default]\naws_access_key_id = AKIDTEST\naws_secret_access_key = a/b+c=\n",
            "aws_secret_access_key=a/b+c=\r\nAWS_ACCESS_KEY_ID=\"AKIDTEST\" # ci\r\n",
            "[ only ] # ci\n  # comment\n  aws_access_key_id=AKIDTEST\naws_secret_access_key=a/b+c=",
            "[other]\naws_session_token=x\n[default]\naws_access_key_id=AKIDTEST\n\
             [default]\naws_secret_access_key=a/b+c=",
        ] {
            assert_eq!(canonicalize_aws(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn unusable_aws_files_are_rejected() {
        for text in [
            "",
            "[default",
            "[a]\naws_access_key_id=1\n[b]\naws_access_key_id=2",
            "aws_access_key_id=1\naws_secret_access_key=",
            "aws_access_key_id=1\naws_secret_access_key=2\naws_session_token=3",
        ] {
            assert!(canonicalize_aws(text).is_err(), "{text}");
        }
    }

    #[test]
    fn gcp_canonical_value_ignores_formatting_and_key_order() {
        let [first, second] = [
            r#"{"type":"service_account","private_key":"k"}"#,
            "{\n  \"private_key\": \"k\",\n  \"type\": \"service_account\"\n}\n",
        ]
        .map(|text| CloudCredentials::parse_gcp(&Secret::new(text)).unwrap().to_canonical_value());
        assert_eq!(first.to_string(), second.to_string());
        assert!(CloudCredentials::parse_gcp(&Secret::new(r#"{"type":"external"}"#)).is_err());
    }
}

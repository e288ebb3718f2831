//! Recognizes secrets and public keys by their form or by the name of their key.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::{Captures, Regex};

use super::MASK;

/// Whether the values under `key` are secrets, even if it is slightly misspelled.
pub(crate) fn is_secret_key(key: &str) -> bool {
    const PUBLIC_KEYS: [&str; 3] = ["credentialsmode", "secretname", "secretnamespace"];
    const SECRET_KEYS: [&str; 2] = ["auths", "pass"];
    const SECRET_SUBSTRINGS: [&str; 7] =
        ["passw", "pasw", "pwd", "secret", "token", "credential", "private_key"];
    let key = key.to_lowercase();
    let has_secret_substring = SECRET_SUBSTRINGS.iter().any(|substring| key.contains(substring));
    (has_secret_substring && !PUBLIC_KEYS.contains(&key.as_str()))
        || SECRET_KEYS.contains(&key.as_str())
        || key.ends_with("auth")
}

/// Whether `value` looks like `user:password`, plain, in base64 or in a URL.
pub(crate) fn has_credential_shape(value: &str) -> bool {
    let value = value.trim().trim_matches(['"', '\'']);
    if let Some((user_info, host)) = value.rsplit_once('@')
        && user_info.contains(':')
        && !is_digest(host)
    {
        return true;
    }
    let decoded = BASE64_STANDARD.decode(value).ok().filter(|bytes| bytes.len() >= 6);
    let decoded = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
    is_user_and_password(decoded.as_deref().map_or(value, str::trim_end))
}

fn is_digest(text: &str) -> bool {
    text.starts_with("sha256:") || text.starts_with("sha512:")
}

/// Tells `user:password` from the other values with a colon.
fn is_user_and_password(value: &str) -> bool {
    let Some((user, password)) = value.split_once(':') else { return false };
    let is_user_character = |next: char| next.is_ascii_alphanumeric() || "._+@$|\\-".contains(next);
    if user.is_empty() || !user.chars().all(is_user_character) || password.starts_with([' ', '\n'])
    {
        return false;
    }
    let before_path = password.split(['/', '%']).next().unwrap_or_default();
    let is_url_or_empty = password.is_empty() || password.starts_with("//");
    let is_port = before_path.parse::<u32>().is_ok_and(|port| port < 100_000);
    let is_mac_or_ipv6 = before_path.contains(':')
        && user.len() <= 4
        && before_path.split([':', '.']).all(|group| group.len() <= 5);
    let is_version = |tag: &str| tag.split('.').take(2).all(|part| part.parse::<u16>().is_ok());
    let is_image_tag = password == "latest" || is_version(password.trim_start_matches('v'));
    let is_identifier = user == "arn" || is_digest(value) || password.contains("@sha256:");
    !(is_url_or_empty || is_port || is_mac_or_ipv6 || is_image_tag || is_identifier)
}

/// `text` without its certificates and public keys, and without the comments around them.
pub(crate) fn remove_public_material(text: &str) -> String {
    const SSH_KEY_PREFIXES: [&str; 4] = ["ssh-", "ecdsa-sha2-", "sk-ssh-", "sk-ecdsa-"];
    let is_public_label =
        |line: &str| line.ends_with(" CERTIFICATE-----") || line.ends_with(" PUBLIC KEY-----");
    let mut other_lines = Vec::new();
    let mut is_in_public_block = false;
    for line in text.lines() {
        let trimmed = line.trim();
        if trimmed.starts_with("-----BEGIN ") {
            is_in_public_block = is_public_label(trimmed);
        }
        let is_ssh_key = trimmed.contains(" AAAA")
            && SSH_KEY_PREFIXES.iter().any(|prefix| trimmed.starts_with(prefix));
        if !is_in_public_block && !is_ssh_key {
            other_lines.push(line);
        }
        is_in_public_block &= !trimmed.starts_with("-----END ");
    }
    if other_lines.len() < text.lines().count() {
        other_lines.retain(|line| !line.trim().is_empty() && !line.trim().starts_with('#'));
    }
    other_lines.join("\n")
}

/// Masks private keys, `auth` entries, quoted passwords and the credentials before a host name.
pub(super) fn mask_credential_shapes(mut text: String) -> String {
    static KEYED_SECRETS: LazyLock<Regex> = LazyLock::new(|| {
        let patterns = [
            r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?s:.*?-----END [A-Z ]*-----|.*)",
            r#"(auth\\*["']\s*:\s*\\*["'])[^"'\\]+"#,
            r#"([Pp]assword"?:\s*")(?:[^"\\]|\\.)+"#,
        ];
        Regex::new(&patterns.join("|")).expect("the pattern is valid")
    });
    static URL_USER_INFO: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"://(?:[^/\s:]*:\d*[^\s\d/]\S*|[^\s/]*)@").expect("the pattern is valid")
    });
    static BARE_USER_INFO: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r#"(^|[\s"'`(=,]|\x1b\[[0-9;]*m)[A-Za-z0-9_.+$|-]+:[^\s/"`]\S*@(sha[0-9]+:)?"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    // Most output has none of the shapes, and then no pattern needs compiling.
    if ["PRIVATE KEY", "auth\"", "auth'", "auth\\", "assword"]
        .iter()
        .any(|hint| text.contains(hint))
    {
        text = KEYED_SECRETS.replace_all(&text, format!("$1$2${{3}}{MASK}")).into_owned();
    }
    if text.contains('@') {
        let masked = URL_USER_INFO.replace_all(&text, format!("://{MASK}@"));
        let mask_unless_image = |found: &Captures| match found.get(2) {
            Some(_digest) => found[0].to_owned(),
            None => format!("{}{MASK}@", &found[1]),
        };
        text = BARE_USER_INFO.replace_all(&masked, mask_unless_image).into_owned();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credential_shapes_are_masked_and_image_references_are_not() {
        for (text, expected) in [
            ("http://me@corp.test:word@proxy", "http://********@proxy"),
            ("http://token@proxy", "http://********@proxy"),
            ("http://me:p@ss@proxy:3128", "http://********@proxy:3128"),
            ("registry `robot:a/b@mirror.test`", "registry `********@mirror.test`"),
            (r#"{Password:"a\"b", Port:1}"#, r#"{Password:"********", Port:1}"#),
            (r#"{\"auth\":\"c2VjcmV0\"}"#, r#"{\"auth\":\"********\"}"#),
            ("mirror:5000/ocp@sha256:00", "mirror:5000/ocp@sha256:00"),
            ("https://mirror:5000/v2/a@sha256:0", "https://mirror:5000/v2/a@sha256:0"),
        ] {
            assert_eq!(mask_credential_shapes(text.to_owned()), expected);
        }
    }

    #[test]
    fn credentials_are_told_from_other_values_with_colons() {
        for value in
            ["robot:Pw-1", "org+ci:a:b", "me:1@m.test/a", "http://a:b@c", "cm9ib3Q6UHctMQ=="]
        {
            assert!(has_credential_shape(value), "{value}");
        }
        for value in [
            "52:54:00:00:00:zz",
            "fd00::1/129",
            "m.test:8443/OCP",
            "http://m.test:80",
            "nginx:1.25",
            "quay.io/a/b:tag",
            "m.test:1/a@sha256:00",
            "arn:aws:iam::1:role/a",
            "me@corp.test",
            "worker01",
        ] {
            assert!(!has_credential_shape(value), "{value}");
        }
    }

    #[test]
    fn only_certificates_and_public_keys_are_public() {
        let certificate = "# CA\n-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        assert_eq!(remove_public_material(&format!("{certificate}ssh-rsa AAAAB me")), "");
        assert_eq!(remove_public_material(&format!("{certificate}token=1")), "token=1");
        assert_eq!(remove_public_material("#password"), "#password");
    }
}

//! `sshKey`. Its text is never printed, because it may be a private key.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ssh_key::{Algorithm, Certificate, PublicKey};

use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::secret;
use crate::model::install_config::InstallConfig;

rules! {
    SSH_KEY = "ssh-key": "`sshKey` is not a list of public keys in OpenSSH format, one per line.";
    PRIVATE_KEY = "private-key": "A field that expects a public key or a certificate contains a private key, which would be copied to every node.";
    FIPS_SSH_KEY = "fips-ssh-key": "FIPS mode accepts only RSA and ECDSA SSH keys.";
    NO_SSH_KEY = "no-ssh-key": "Without an SSH key, the logs of a failed install cannot be collected from the nodes.";
}

pub(crate) fn is_private_key(text: &str) -> bool {
    ["PRIVATE KEY--", "PRIVATE KEY --", "PuTTY-User"].iter().any(|marker| text.contains(marker))
}

pub(crate) fn check_ssh_key(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("sshKey");
    let Some(text) = field.as_str() else {
        let help = "add `sshKey`; `openshift-install gather bootstrap` requires it";
        return report.add_warning(&NO_SSH_KEY, field, "`sshKey` is not set", help);
    };
    let location = field.location().with_key_focus();
    if is_private_key(text) {
        secret::register_secret(text);
        let help = "use the public key, from the `.pub` file or `ssh-keygen -y -f FILE`";
        return report.add_error(&PRIVATE_KEY, location, "`sshKey` is a private key", help);
    }
    let Some(algorithm) = text.split('\n').find_map(parse_key_algorithm) else {
        let help = "use the unmodified line of the `.pub` file, `ssh-ed25519 AAAA... comment`; \
                    `ssh-keygen -i -f FILE` converts other formats";
        return report.add_error(&SSH_KEY, location, "`sshKey` contains no public key", help);
    };
    let is_fips = config.get_field("fips").is_true();
    let is_strict = config.release.checks_every_ssh_key() && !is_fips;
    if let Some(index) = text.split('\n').position(|line| is_invalid_line(line, is_strict)) {
        let message = format!("line {} of `sshKey` is not a public key", index + 1);
        let help = "put each key on one line, and remove comments and whitespace-only lines";
        report.add_finding(
            Severity::error_if(is_strict),
            &SSH_KEY,
            location.clone(),
            message,
            help,
        );
    }
    if is_fips && !matches!(algorithm, Algorithm::Rsa { .. } | Algorithm::Ecdsa { .. }) {
        let severity = Severity::error_if(config.release.checks_fips_ssh_key());
        let message = format!("`sshKey` is of type {algorithm}, which FIPS mode does not support");
        let help = "generate a key with `ssh-keygen -t ecdsa`";
        report.add_finding(severity, &FIPS_SSH_KEY, location, message, help);
    }
}

/// With `is_strict`, comments and whitespace-only lines are invalid too.
fn is_invalid_line(line: &str, is_strict: bool) -> bool {
    let is_comment = line.trim().is_empty() || line.trim().starts_with('#');
    !line.is_empty() && parse_key_algorithm(line).is_none() && (is_strict || !is_comment)
}

/// The key type of an `authorized_keys` line: `[OPTIONS] TYPE BASE64 [COMMENT]`.
fn parse_key_algorithm(line: &str) -> Option<Algorithm> {
    if line.trim_start().starts_with('#') {
        return None;
    }
    let mut is_quoted = false;
    let tokens = line.trim().split(|character: char| {
        is_quoted ^= character == '"';
        character.is_ascii_whitespace() && !is_quoted
    });
    tokens.filter(|token| !token.is_empty()).skip(1).take(2).find_map(decode_key_algorithm)
}

fn decode_key_algorithm(encoded_key: &str) -> Option<Algorithm> {
    let bytes = BASE64_STANDARD.decode(encoded_key).ok()?;
    match PublicKey::from_bytes(&bytes) {
        Ok(key) => Some(key.algorithm()),
        Err(_) => Certificate::from_bytes(&bytes).ok().map(|certificate| certificate.algorithm()),
    }
}

//! `pullSecret`. Messages name registries, never credentials.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose};
use serde_json::{Map, Value};

use super::constraints::{is_hostname_or_address, quote_text, require_field};
use super::mirrors::{get_authority, get_hostname, list_mirrors};
use crate::base::auth_file::parse_auth_file;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::image_ref::iter_scopes;
use crate::model::install_config::InstallConfig;

rules! {
    PULL_SECRET = "pull-secret": "The pull secret is not a JSON object with credentials for each registry under `auths`.";
    INVALID_CREDENTIALS = "registry-login": "A pull secret entry is not the base64 encoding of `user:password`. The installer accepts it, but from 4.14 on the bootstrap node then fails repeatedly with a decoding error.";
    MISSING_CREDENTIALS = "missing-login": "The pull secret has no credentials for the registry that serves the release, whether quay.io or a mirror.";
}

const DOWNLOAD_HELP: &str = "download it from console.redhat.com/openshift/install/pull-secret";
/// The registry name in the placeholder pull secret that OKD's documentation prescribes.
const OKD_PLACEHOLDER_REGISTRY: &str = "fake";
const OKD_PLACEHOLDER_HELP: &str = "OKD requires no subscription: use the placeholder pull secret \
                                    from its installation guide, or your own registry credentials";

pub(crate) fn check_pull_secret(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("pullSecret");
    let help = if config.release.is_okd() { OKD_PLACEHOLDER_HELP } else { DOWNLOAD_HELP };
    let Some(text) = field.as_str() else { return require_field(&field, help, report) };
    match parse_auth_entries(text) {
        Ok(entries) => {
            for (registry, entry) in &entries {
                check_auth_entry(config, registry, entry, report);
            }
            check_registry_coverage(config, &entries, report);
        }
        Err(message) => report.add_error(&PULL_SECRET, field, message, help),
    }
}

fn parse_auth_entries(text: &str) -> Result<Map<String, Value>, String> {
    let auth_file = parse_auth_file(text).map_err(|error| {
        let position = format!("line {}, column {}", error.line(), error.column());
        format!("the pull secret is not valid JSON at {position} of its text")
    })?;
    let mut keys = auth_file.as_object().into_iter().flatten();
    let auths = keys.rfind(|(key, _)| key.eq_ignore_ascii_case("auths"));
    let entries = auths.and_then(|(_, auths)| auths.as_object()).filter(|auths| !auths.is_empty());
    entries.cloned().ok_or_else(|| "the pull secret has no registries under `auths`".to_owned())
}

fn check_auth_entry(config: &InstallConfig, registry: &str, entry: &Value, report: &mut Report) {
    let is_placeholder = config.release.is_okd() && registry == OKD_PLACEHOLDER_REGISTRY;
    let (severity, rule, problem) = match entry.get("auth").map(decode_credentials) {
        None if entry.get("credsStore").is_some() => (
            Severity::Warning,
            &INVALID_CREDENTIALS,
            "uses a credential helper, which nodes do not have",
        ),
        None => (Severity::Error, &PULL_SECRET, "has no `auth`"),
        Some(None) => (
            Severity::error_if(config.release.decodes_every_auth_entry()),
            &INVALID_CREDENTIALS,
            "is not valid base64",
        ),
        // It only has to decode: no client ever sends it.
        Some(Some(_)) if is_placeholder => return,
        Some(Some(credentials)) if !credentials.contains(&b':') => {
            (Severity::Warning, &INVALID_CREDENTIALS, "does not decode to `user:password`")
        }
        Some(Some(credentials)) if credentials.ends_with(b"\n") => {
            (Severity::Warning, &INVALID_CREDENTIALS, "ends with a newline, which `echo` appends")
        }
        Some(Some(_)) => return,
    };
    let message = format!("the pull secret's entry for {} {problem}", describe_registry(registry));
    let help = "set its `auth` to the output of `printf %s USER:PASSWORD | base64 -w0`";
    report.add_finding(severity, rule, config.get_field("pullSecret"), message, help);
}

/// Decodes as Go does, which ignores line breaks and trailing bits.
fn decode_credentials(auth: &Value) -> Option<Vec<u8>> {
    let lenient = general_purpose::PAD.with_decode_allow_trailing_bits(true);
    let engine = GeneralPurpose::new(&base64::alphabet::STANDARD, lenient);
    engine.decode(auth.as_str()?.replace(['\r', '\n'], "")).ok()
}

/// The host of an `auths` key. A key that is not a registry may be a misplaced credential.
fn describe_registry(key: &str) -> &str {
    let scope = strip_url(key);
    let hostname = get_hostname(scope);
    let is_registry =
        !scope.contains('@') && hostname.contains('.') && is_hostname_or_address(hostname);
    if is_registry { hostname } else { "one registry" }
}

/// A key in URL form matches by host and port only.
fn strip_url(key: &str) -> &str {
    key.split_once("://").map_or(key, |(_, rest)| get_authority(rest))
}

fn check_registry_coverage(
    config: &InstallConfig,
    entries: &Map<String, Value>,
    report: &mut Report,
) {
    let scopes: HashSet<_> = entries.keys().map(|key| strip_url(key)).collect();
    let mut reported_hosts = HashSet::new();
    for mirror in list_mirrors(config) {
        let host = get_authority(mirror.as_text());
        if !has_credentials(&scopes, mirror.as_text()) && reported_hosts.insert(host) {
            let message = format!(
                "the pull secret has no credentials for the mirror{}",
                quote_text(&mirror, host)
            );
            let help = "add an entry for that host and port, unless it allows anonymous pulls";
            report.add_warning(&MISSING_CREDENTIALS, mirror, message, help);
        }
    }
    if config.release.is_okd() || list_mirrors(config).next().is_some() {
        return;
    }
    let repositories = config.release.list_component_repositories();
    if let Some(repository) = repositories.iter().find(|name| !has_credentials(&scopes, name)) {
        let message = format!("the pull secret has no credentials for {repository}");
        report.add_warning(
            &MISSING_CREDENTIALS,
            config.get_field("pullSecret"),
            message,
            DOWNLOAD_HELP,
        );
    }
}

fn has_credentials(scopes: &HashSet<&str>, repository: &str) -> bool {
    iter_scopes(repository).any(|scope| scopes.contains(scope))
}

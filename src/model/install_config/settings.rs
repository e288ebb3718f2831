//! Proxy, mirror and trust settings, which lowering and the `--dir` commands write to install-config.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::matches_no_proxy_entry;
use crate::base::auth_file::{self, AuthFile, get_registry_host};
use crate::base::pki;
use crate::base::secret::Secret;
use crate::model::cluster::mirror::MirrorRule;
use crate::model::release::Release;

/// Adds certificates to the trust bundle, without the text around them, which the installer rejects.
pub(crate) fn add_trusted_certificates(
    config: &mut Value,
    release: &Release,
    certificates: &str,
) -> Result<()> {
    let added = pki::parse_pem_blocks(certificates)?;
    ensure!(!added.is_empty(), "the CA contains no PEM certificate");
    let existing =
        pki::parse_pem_blocks(config["additionalTrustBundle"].as_str().unwrap_or_default())
            .context("parsing the existing additionalTrustBundle")?;
    let mut bundle = IndexSet::new();
    for block in existing.iter().chain(&added) {
        ensure!(
            block.label == "CERTIFICATE",
            "the CA contains a {} block; a trust bundle may contain only certificates",
            block.label
        );
        bundle.insert(block.to_certificate()?.to_pem());
    }
    let bundle: String = bundle.into_iter().collect();
    config["additionalTrustBundle"] = bundle.into();
    // Otherwise the cluster's operators trust the bundle only while a proxy is set.
    if release.has_trust_bundle_policy() {
        config["additionalTrustBundlePolicy"] = "Always".into();
    }
    Ok(())
}

pub(crate) const MIRROR_KEYS: [&str; 2] = ["imageDigestSources", "imageContentSources"];

/// Sets the mirror rules under `key`, as the installer rejects rules under both.
pub(crate) fn set_mirrors(config: &mut Value, key: &str, rules: Value) {
    let other_keys = MIRROR_KEYS.into_iter().filter(|other| *other != key);
    crate::base::yaml::apply_merge_patch(
        config,
        &other_keys.map(|key| (key, Value::Null)).collect(),
    );
    config[key] = rules;
}

/// The registries that the mirror rules point at, each as `host[:port]`.
pub(crate) fn list_mirror_registries(config: &Value) -> Vec<String> {
    let rules = MIRROR_KEYS.into_iter().filter_map(|key| config[key].as_array()).flatten();
    let mirrors = rules.filter_map(|rule| rule["mirrors"].as_array()).flatten();
    let registries: IndexSet<_> =
        mirrors.filter_map(Value::as_str).map(get_registry_host).collect();
    registries.into_iter().map(str::to_owned).collect()
}

/// Adds to the pull secret the `credentials` that cover the mirrors of `rules`, and no others.
/// `user:password` applies only to the registry of the first mirror.
pub(crate) fn add_mirror_credentials(
    config: &mut Value,
    rules: &[MirrorRule],
    credentials: &Secret,
) -> Result<()> {
    let text = config["pullSecret"].as_str().unwrap_or(r#"{"auths":{}}"#);
    let mut pull_secret = match auth_file::parse_auth_file(text) {
        Ok(document) if document["auths"].is_object() => document,
        _ => bail!("the pull secret is not JSON with an `auths` object"),
    };
    let mirrors: Vec<_> = rules.iter().flat_map(|rule| &rule.mirrors).collect();
    let first_mirror = mirrors.first().context("no mirror is set")?;
    let file = AuthFile::from_secret(credentials, get_registry_host(first_mirror))?;
    ensure!(
        find_encoded_password(&file, first_mirror).is_some(),
        "the auth file has no entry whose key covers {first_mirror}; add one with `podman login \
         --authfile FILE {}`",
        get_registry_host(first_mirror)
    );
    let mut configured_hosts = HashSet::new();
    // In reverse, which determines the key order of the pull secret.
    for mirror in mirrors.iter().rev() {
        let host = get_registry_host(mirror);
        let host_password = mirrors
            .iter()
            .filter(|mirror| get_registry_host(mirror) == host)
            .find_map(|mirror| find_encoded_password(&file, mirror));
        let Some((password, host_password)) =
            find_encoded_password(&file, mirror).zip(host_password)
        else {
            continue;
        };
        // A mirror on quay.io must not replace Red Hat's credentials for quay.io.
        let is_host_key_taken = rules.iter().any(|rule| get_registry_host(&rule.source) == host)
            && pull_secret["auths"].get(host).is_some_and(|entry| entry["auth"] != host_password);
        if !is_host_key_taken && configured_hosts.insert(host) {
            pull_secret["auths"][host] = json!({"auth": host_password});
        }
        let effective_file = AuthFile::parse(&pull_secret.to_string())?;
        if find_encoded_password(&effective_file, mirror) != Some(password) {
            pull_secret["auths"][mirror.as_str()] = json!({"auth": password});
        }
    }
    config["pullSecret"] = pull_secret.to_string().into();
    Ok(())
}

fn find_encoded_password<'a>(file: &'a AuthFile, repository: &str) -> Option<&'a str> {
    file.find_entry(repository)?.get_encoded_password()
}

/// Sets noProxy to `entries`, the cluster's domain and each of `direct_hosts` that they don't cover.
pub(crate) fn set_no_proxy<'a>(
    config: &mut Value,
    entries: impl IntoIterator<Item = &'a str>,
    direct_hosts: &[String],
) {
    let mut no_proxy: IndexSet<_> = entries
        .into_iter()
        .flat_map(|entry| entry.split([',', ' ', '\t', '\n']))
        .filter(|entry| !entry.is_empty())
        .map(str::to_lowercase)
        .collect();
    let name = trim_domain(&config["metadata"]["name"]);
    let domain = format!(".{name}.{}", trim_domain(&config["baseDomain"]));
    for host in [domain].into_iter().chain(direct_hosts.iter().map(|host| strip_port(host))) {
        if !no_proxy.iter().any(|entry| matches_no_proxy_entry(entry, &host)) {
            no_proxy.insert(host);
        }
    }
    // The installer accepts `*` only as the sole entry.
    if no_proxy.contains("*") {
        no_proxy.retain(|entry| entry == "*");
    }
    config["proxy"]["noProxy"] = Vec::from_iter(no_proxy).join(",").into();
}

fn trim_domain(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim_end_matches('.')
}

/// The installer rejects ports and brackets in noProxy.
fn strip_port(authority: &str) -> String {
    let url = url::Url::parse(&format!("https://{authority}")).ok();
    let host = url.as_ref().and_then(url::Url::host_str).unwrap_or(authority);
    host.trim_matches(['[', ']']).to_lowercase()
}

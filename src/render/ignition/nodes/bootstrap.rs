//! Configs that refer to bootstrap.ign, which exceeds the size limits of user data and ISOs.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use url::Url;

use crate::base::pki;
use crate::model::boot_paths::{BOOTSTRAP_CONFIG_PATH, format_boot_url};
use crate::model::build_context::BuildContext;
use crate::model::cluster::{Node, Role, TextInput};
use crate::model::ignition::config::{IgnitionConfig, compute_ignition_hash};
use crate::model::ignition::data_url;

/// The source of a bucket's credentials, which no proxy can reach.
const METADATA_HOSTS: [&str; 2] = ["169.254.169.254", "metadata.google.internal"];

/// Whether `node` is a single master that bootstraps itself. Workers added to it are not.
pub(crate) fn is_in_place_node(context: &BuildContext, node: &Node) -> bool {
    context.identity.bootstraps_in_place && node.role == Role::Master
}

/// Whether bootstrap.ign is this node's config.
pub(crate) fn runs_bootstrap(context: &BuildContext, node: &Node) -> bool {
    node.role == Role::Bootstrap || is_in_place_node(context, node)
}

/// A config that is replaced by bootstrap.ign from `source`, an `s3`, `gs`, `http` or `https` URL.
pub(crate) fn render_bootstrap_pointer(context: &BuildContext, source: &str) -> Result<Value> {
    render_pointer(context, source, compute_bootstrap_hash(context).as_deref())
}

/// A config that is replaced by the one at `url`, whose hash must be `hash`.
pub(crate) fn render_config_pointer(
    context: &BuildContext,
    url: &str,
    hash: &str,
) -> Result<Value> {
    render_pointer(context, url, Some(hash))
}

fn render_pointer(context: &BuildContext, source: &str, hash: Option<&str>) -> Result<Value> {
    let mut config = build_fetch_config(context, source)?;
    config.set_replace_source(source, hash);
    Ok(config.into_value())
}

/// Whether one of the node's `files` has `{file:}` or `{env:}` contents.
pub(crate) fn has_secret_files(node: &Node) -> bool {
    let mut files = node.settings.storage.files().iter();
    files.any(|file| matches!(file.contents, TextInput::External(_)))
}

/// Whether a node's config contains proxy credentials or an embedded config.
pub(crate) fn contains_secret(config: &Value) -> bool {
    let ignition = &config["ignition"];
    let has_proxy_credentials = (["httpProxy", "httpsProxy"].iter())
        .filter_map(|key| ignition["proxy"][key].as_str())
        .any(|url| url.contains('@'));
    let has_embedded_config = (["merge", "append"].iter())
        .filter_map(|key| ignition["config"][key].as_array())
        .flatten()
        .any(|resource| {
            resource["source"].as_str().is_some_and(|source| source.starts_with("data:"))
        });
    has_proxy_credentials || has_embedded_config
}

/// The base of the bootstrap node's config. It merges, so that the node's own files still apply.
pub(super) fn build_bootstrap_base_config(
    context: &BuildContext,
) -> Result<Option<IgnitionConfig>> {
    if !context.cluster.spec.platform.is_on_premises() {
        return Ok(None);
    }
    if let Some(source) = format_boot_url(&context.cluster, BOOTSTRAP_CONFIG_PATH) {
        let mut config = build_fetch_config(context, &source)?;
        config.add_merge_source(&source, compute_bootstrap_hash(context).as_deref());
        return Ok(Some(config));
    }
    Ok(context.identity.bootstrap.as_ref().map(|bootstrap| {
        let mut config = IgnitionConfig::new(&context.resolved.release);
        config.add_merge_source(&data_url::encode(&bootstrap.bytes), None);
        config
    }))
}

fn compute_bootstrap_hash(context: &BuildContext) -> Option<String> {
    context.identity.bootstrap.as_ref().map(|bootstrap| compute_ignition_hash(&bootstrap.bytes))
}

/// An empty config with only the proxy and the CAs that fetching `source` requires.
fn build_fetch_config(context: &BuildContext, source: &str) -> Result<IgnitionConfig> {
    let install_config = &context.resolved;
    let source = Url::parse(source).with_context(|| format!("parsing the URL {source}"))?;
    // Ignition reaches a bucket over HTTPS, at a host that is not in the URL.
    let (scheme, host) = match source.scheme() {
        "s3" => ("https", "s3.amazonaws.com"),
        "gs" => ("https", "storage.googleapis.com"),
        scheme => (scheme, source.host_str().unwrap_or_default()),
    };
    let is_bucket = scheme != source.scheme();
    let mut config = IgnitionConfig::new(&install_config.release);
    let proxy_url = install_config.select_proxy(scheme, host).filter(|_| config.supports_proxy());
    if let Some(proxy_url) = proxy_url {
        let mut no_proxy: BTreeSet<_> =
            install_config.proxy.iter().flat_map(|proxy| proxy.no_proxy_entries()).collect();
        if is_bucket {
            no_proxy.extend(METADATA_HOSTS);
        }
        let mut settings = json!({format!("{scheme}Proxy"): proxy_url});
        if !no_proxy.is_empty() {
            settings["noProxy"] = json!(no_proxy);
        }
        config.set_proxy(settings);
    }
    // A bucket without a proxy needs no private CA, and user data has a size limit.
    let proxy_involves_tls =
        proxy_url.is_some_and(|url| scheme == "https" || url.starts_with("https:"));
    if source.scheme() == "https" || proxy_involves_tls {
        let bundle = install_config.additional_trust_bundle.as_deref().unwrap_or_default();
        for certificate in pki::parse_certificates(bundle)? {
            config.add_certificate_authority(&certificate.to_pem());
        }
    }
    Ok(config)
}

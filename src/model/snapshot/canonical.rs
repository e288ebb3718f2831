//! The canonical form of install-config: defaults omitted, sets sorted, embedded formats parsed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::base::{auth_file, pki};
use crate::model::install_config::InstallConfig;

/// Keys that the installer has converted into others, or ignores.
const IGNORED_PATHS: [&str; 13] = [
    "apiVersion",
    "metadata",
    "networking.clusterNetworks",
    "networking.serviceCIDR",
    "networking.type",
    "networking.clusterNetwork.hostSubnetLength",
    "platform.aws.experimentalPropagateUserTags",
    "platform.vsphere.apiVIP",
    "platform.vsphere.ingressVIP",
    "controlPlane.name",
    // These are part of the identity, or compared separately.
    "baseDomain",
    "fips",
    "proxy.noProxy",
];

/// Defaults that the effective install-config doesn't contain, by the end of their path.
///
/// From openshift/installer ca2b0eb131: data/data/install.openshift.io_installconfigs.yaml and
/// pkg/types/aws/defaults.
const IMPLICIT_DEFAULTS: [(&str, &str); 19] = [
    ("aws.lbType", "Classic"),
    ("aws.metadataService.authentication", "Optional"),
    ("aws.rootVolume.size", "120"),
    ("aws.rootVolume.type", "gp3"),
    ("capabilities.baselineCapabilitySet", "vCurrent"),
    ("cpuPartitioningMode", "None"),
    ("featureSet", "Default"),
    ("fencing.credentials.certificateVerification", "Enabled"),
    ("gcp.confidentialCompute", "Disabled"),
    ("gcp.firewallRulesManagement", "Managed"),
    ("gcp.onHostMaintenance", "Migrate"),
    ("gcp.secureBoot", "Disabled"),
    ("ipv4.internalJoinSubnet", "100.64.0.0/16"),
    ("operatorPublishingStrategy.apiserver", "External"),
    ("operatorPublishingStrategy.ingress", "External"),
    ("userProvisionedDNS", "Disabled"),
    ("vsphere.dnsRecordsType", "Internal"),
    ("vsphere.loadBalancer.type", "OpenShiftManagedDefault"),
    ("vsphere.vcenters.port", "443"),
];

/// Lists whose order has a meaning: priority, or the order of a machine's devices.
const ORDERED_LISTS: [&str; 4] = ["mirrors", "networks", "dataDisks", "diskSetup"];

/// Lists in which only the first entry's IP family has a meaning: it is the primary one.
const DUAL_STACK_LISTS: [&str; 5] =
    ["machineNetwork", "clusterNetwork", "serviceNetwork", "apiVIPs", "ingressVIPs"];

/// Mappings of the user's own keys, in which an empty value differs from an absent one.
const FREE_FORM_MAPPINGS: [&str; 1] = ["userTags"];

/// Sections whose fields are compared, and reported, one by one.
const SECTIONS: [&str; 8] = [
    "controlPlane",
    "networking",
    "platform",
    "platform.aws",
    "platform.gcp",
    "platform.vsphere",
    "proxy",
    "",
];

const IDENTITY_SETTINGS: [&str; 6] = [
    "controlPlane.architecture",
    "networking.clusterNetwork",
    "networking.serviceNetwork",
    "platform.aws.region",
    "platform.gcp.projectID",
    "platform.gcp.region",
];

pub(super) struct CanonicalConfig {
    pub identity: BTreeMap<String, String>,
    pub settings: BTreeMap<String, Value>,
    pub no_proxy: BTreeSet<String>,
}

pub(super) fn canonicalize_install_config(config: &InstallConfig) -> CanonicalConfig {
    let mut settings = BTreeMap::new();
    flatten_sections("", canonicalize_value("", &config.effective.value), &mut settings);
    if config.release.has_machine_network() {
        settings.remove("networking.machineCIDR");
    }
    if settings.contains_key("platform.aws.vpc") {
        settings.remove("platform.aws.subnets");
    }
    let base_domain = config.get_field("baseDomain").as_text().trim_end_matches('.');
    let mut identity = BTreeMap::from([
        ("name".to_owned(), config.cluster_name().to_owned()),
        ("baseDomain".to_owned(), base_domain.to_lowercase()),
        ("platform".to_owned(), config.platform_name().to_owned()),
        ("fips".to_owned(), config.get_field("fips").is_true().to_string()),
    ]);
    for key in IDENTITY_SETTINGS {
        identity.extend(settings.remove(key).map(|value| (key.to_owned(), format_value(&value))));
    }
    let no_proxy = config.no_proxy_entries().map(str::to_lowercase).collect();
    CanonicalConfig { identity, settings, no_proxy }
}

/// `10.128.0.0/14 hostPrefix=23, fd01::/48 hostPrefix=64` for a list of networks.
fn format_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(format_value).collect::<Vec<_>>().join(", "),
        Value::Object(entries) => {
            let fields = entries.iter().map(|(key, entry)| match key.as_str() {
                "cidr" => format_value(entry),
                _ => format!("{key}={}", format_value(entry)),
            });
            fields.collect::<Vec<_>>().join(" ")
        }
        scalar => scalar.to_string(),
    }
}

fn join_path(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}

fn flatten_sections(path: &str, value: Value, settings: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(entries) if SECTIONS.contains(&path) => {
            for (key, entry) in entries {
                flatten_sections(&join_path(path, &key), entry, settings);
            }
        }
        value => settings.extend([(path.to_owned(), value)]),
    }
}

/// `path` has no list indexes. Null stands for a value that is equivalent to none.
fn canonicalize_value(path: &str, value: &Value) -> Value {
    let key = path.rsplit('.').next().unwrap_or(path);
    let canonical = match value {
        _ if IGNORED_PATHS.contains(&path) || is_implicit_default(path, value) => Value::Null,
        Value::Object(_) if FREE_FORM_MAPPINGS.contains(&key) => value.clone(),
        Value::Object(entries) => canonicalize_mapping(path, entries),
        Value::Array(items) => {
            let items = items.iter().map(|item| canonicalize_value(path, item));
            sort_list(key, items.filter(|item| !item.is_null()).collect())
        }
        Value::String(text) => canonicalize_text(key, text),
        scalar => scalar.clone(),
    };
    if is_zero_value(&canonical) { Value::Null } else { canonical }
}

fn canonicalize_mapping(path: &str, entries: &Map<String, Value>) -> Value {
    let canonical = entries
        .iter()
        .map(|(key, entry)| (key.clone(), canonicalize_value(&join_path(path, key), entry)));
    let sorted: BTreeMap<_, _> = canonical.filter(|(_, entry)| !entry.is_null()).collect();
    sorted.into_iter().collect()
}

fn is_implicit_default(path: &str, value: &Value) -> bool {
    let path = path.replace(".defaultMachinePlatform", "");
    let is_scalar = value.is_string() || value.is_number();
    let mut defaults = IMPLICIT_DEFAULTS.iter().filter(|(suffix, _)| path.ends_with(suffix));
    is_scalar && defaults.any(|(_, default)| format_value(value) == *default)
}

/// Go can't distinguish these from an absent field.
fn is_zero_value(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
    }
}

fn sort_list(key: &str, mut items: Vec<Value>) -> Value {
    let is_ipv6 = |item: &Value| format_value(item).contains(':');
    if DUAL_STACK_LISTS.contains(&key) {
        let is_primary_ipv6 = items.first().is_some_and(is_ipv6);
        items.sort_by_cached_key(|item| (is_ipv6(item) != is_primary_ipv6, format_value(item)));
    } else if !ORDERED_LISTS.contains(&key) {
        items.sort_by_cached_key(format_value);
        items.dedup();
    }
    Value::Array(items)
}

/// Text that doesn't parse is compared as it is; the rules report it.
fn canonicalize_text(key: &str, text: &str) -> Value {
    let parsed = match key {
        "pullSecret" => parse_pull_secret(text),
        "additionalTrustBundle" => parse_trust_bundle(text),
        "sshKey" => Some(parse_ssh_keys(text)),
        "httpProxy" | "httpsProxy" => Some(text.trim().trim_end_matches('/').into()),
        "cidr" | "serviceNetwork" => {
            text.parse::<ipnet::IpNet>().ok().map(|cidr| cidr.to_string().into())
        }
        _ => None,
    };
    parsed.unwrap_or_else(|| text.into())
}

/// The credentials by registry. No client uses the `email` of an entry.
fn parse_pull_secret(text: &str) -> Option<Value> {
    let mut auths = auth_file::parse_auth_file(text).ok()?.get_mut("auths")?.take();
    for entry in auths.as_object_mut()?.values_mut().filter_map(Value::as_object_mut) {
        entry.remove("email");
    }
    Some(auths)
}

fn parse_trust_bundle(text: &str) -> Option<Value> {
    let blocks = pki::parse_pem_blocks(text).ok().filter(|blocks| !blocks.is_empty())?;
    let fingerprints: BTreeSet<_> =
        blocks.iter().map(|block| hex::encode(Sha256::digest(&block.der))).collect();
    Some(fingerprints.into_iter().collect())
}

/// The keys with their options, but without comments.
fn parse_ssh_keys(text: &str) -> Value {
    let lines =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let keys = lines.map(|line| {
        let tokens: Vec<_> = line.split_whitespace().collect();
        // The key's encoding starts with a 32-bit length, whose zero bytes give this prefix.
        let key_index = tokens.iter().position(|token| token.starts_with("AAAA"));
        key_index.map_or(line.to_owned(), |index| tokens[..=index].join(" "))
    });
    keys.collect::<BTreeSet<_>>().into_iter().collect()
}

//! `imageDigestSources` and `imageContentSources`.

use std::collections::HashSet;

use super::constraints::{
    check_enum, check_format, is_hostname_or_address, is_lowercase_token, is_specified, quote_text,
    reject_field, require_dependency, require_fields,
};
use super::networking::ReservedCidrs;
use crate::base::diagnostics::{Report, rules};
use crate::base::image_ref::iter_scopes;
use crate::base::yaml::Field;
use crate::model::install_config::InstallConfig;
use crate::model::kubernetes::names::is_dns_name;

rules! {
    MIRROR_WITHOUT_CA = "mirror-without-ca": "Mirrors are configured without a trust bundle, so nodes reject a mirror whose certificate is issued by a private CA.";
    MIRROR_COVERAGE = "mirror-coverage": "The mirror rules do not redirect the release image and all of its component repositories, so nodes still require the public registry. Release 5.x has two component repositories.";
}

/// Domains of registries whose certificates are issued by a public CA.
const PUBLIC_REGISTRIES: [&str; 7] =
    ["quay.io", "docker.io", "ghcr.io", "gcr.io", "pkg.dev", "amazonaws.com", "azurecr.io"];
const MAX_REPOSITORY_LENGTH: usize = 255;

/// Every mirror of every rule.
pub(crate) fn list_mirrors(config: &InstallConfig) -> impl Iterator<Item = Field<'_>> {
    config.mirror_rules().flat_map(|rule| rule.get_child("mirrors").iter_items())
}

/// The `HOST[:PORT]` of `repository`.
pub(crate) fn get_authority(repository: &str) -> &str {
    repository.split('/').next().unwrap_or_default()
}

pub(crate) fn get_hostname(repository: &str) -> &str {
    get_authority(repository).split(':').next().unwrap_or_default()
}

pub(crate) fn check_mirrors(config: &InstallConfig, report: &mut Report) {
    if is_specified(&config.get_field("imageDigestSources")) {
        let help = "move its rules to `imageDigestSources`";
        reject_field(
            &config.get_field("imageContentSources"),
            "with `imageDigestSources`",
            help,
            report,
        );
    }
    for rule in config.get_field("imageDigestSources").iter_items() {
        check_mirror_rule(&rule, report);
        let policy = rule.get_child("sourcePolicy");
        check_enum(config, &policy, &["NeverContactSource", "AllowContactingSource"], report);
        require_dependency(&policy, &rule.get_child("mirrors"), report);
    }
    for rule in config.get_field("imageContentSources").iter_items() {
        check_mirror_rule(&rule, report);
    }
    check_mirror_addresses(config, report);
    check_mirror_ca(config, report);
    check_release_coverage(config, report);
}

fn check_mirror_rule(rule: &Field, report: &mut Report) {
    require_fields(rule, &["source"], report);
    for repository in rule.get_child("mirrors").iter_items().chain([rule.get_child("source")]) {
        let expected = "a lower-case repository such as mirror.example.com:8443/ocp/release, \
                        without scheme, tag, digest or trailing slash";
        check_format(&repository, is_repository, expected, report);
    }
}

/// Whether `text` is a registry, or a repository in canonical form.
fn is_repository(text: &str) -> bool {
    let authority = get_authority(text);
    let (host, port) = authority.split_once(':').unwrap_or((authority, "0"));
    let is_valid_port = !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let Some((_, path)) = text.split_once('/') else {
        return is_hostname_or_address(host) && is_valid_port;
    };
    let is_registry = (authority.contains(['.', ':']) || authority == "localhost")
        && (is_path_component(authority) || (is_dns_name(&host.to_lowercase()) && is_valid_port));
    let is_abbreviated =
        authority == "index.docker.io" || (authority == "docker.io" && !path.contains('/'));
    is_registry
        && !is_abbreviated
        && text.len() <= MAX_REPOSITORY_LENGTH
        && path.split('/').all(is_path_component)
}

fn is_path_component(text: &str) -> bool {
    // `is_lowercase_token` has excluded non-ASCII letters.
    is_lowercase_token(text, "._-")
        && text.starts_with(char::is_alphanumeric)
        && text.ends_with(char::is_alphanumeric)
        && text.split(char::is_alphanumeric).all(is_separator)
}

fn is_separator(text: &str) -> bool {
    matches!(text, "." | "_" | "__") || text.bytes().all(|byte| byte == b'-')
}

fn check_mirror_addresses(config: &InstallConfig, report: &mut Report) {
    let reserved_cidrs = ReservedCidrs::from_config(config);
    let mut seen = HashSet::new();
    for mirror in list_mirrors(config) {
        let host = get_hostname(mirror.as_text());
        if seen.insert(host) {
            reserved_cidrs.check_host_reachable("the mirror", host, mirror, report);
        }
    }
}

fn check_mirror_ca(config: &InstallConfig, report: &mut Report) {
    if is_specified(&config.get_field("additionalTrustBundle")) {
        return;
    }
    let mut mirrors = list_mirrors(config);
    if let Some(mirror) = mirrors.find(|mirror| !is_public_registry(get_hostname(mirror.as_text())))
    {
        let host = quote_text(&mirror, get_authority(mirror.as_text()));
        let message = format!("no CA certificate is configured for the mirror{host}");
        let help = "unless a public CA issued its certificate, set `mirror.ca` in cluster.yaml or \
                    `additionalTrustBundle` in install-config.yaml";
        report.add_warning(&MIRROR_WITHOUT_CA, mirror, message, help);
    }
}

fn is_public_registry(host: &str) -> bool {
    PUBLIC_REGISTRIES.iter().any(|domain| {
        host.strip_suffix(domain).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
    })
}

fn check_release_coverage(config: &InstallConfig, report: &mut Report) {
    let Some(first_rule) = config.mirror_rules().next() else { return };
    let sources: HashSet<_> = config
        .mirror_rules()
        .filter(|rule| is_specified(&rule.get_child("mirrors")))
        .map(|rule| rule.get_child("source").as_text())
        .collect();
    let mut repositories = vec![config.release.release_repository().to_owned()];
    repositories.extend(config.release.list_component_repositories());
    for repository in &repositories {
        if !iter_scopes(repository).any(|scope| sources.contains(scope)) {
            let message = format!("no mirror rule redirects {repository}");
            let help = format!("add a rule with `source: {repository}` and the release's mirror");
            report.add_warning(&MIRROR_COVERAGE, &first_rule, message, help);
        }
    }
}

//! `proxy`. A proxy URL may contain credentials, so messages quote at most its host.

use std::net::{IpAddr, Ipv6Addr};

use super::constraints::{is_specified, quote_text, require_field};
use super::mirrors::{get_hostname, list_mirrors};
use super::networking::ReservedCidrs;
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::{Field, Location};
use crate::model::install_config::{InstallConfig, fields, platform};
use crate::model::kubernetes::names::is_dns_name;

rules! {
    PROXY_URL = "proxy-url": "A proxy URL is not of the form `http://[USER:PASSWORD@]HOST[:PORT]`, or is unlikely to work from the nodes.";
    NO_PROXY = "no-proxy": "`noProxy` is not a comma-separated list of domains, IP addresses and CIDRs without spaces.";
    PROXIED_INTERNAL_HOST = "proxied-site-host": "Nodes would connect to the cluster's routes, the mirror registry or vCenter through the proxy, which often cannot reach them.";
}

const URL_HELP: &str = "use http://HOST:PORT";

pub(crate) fn check_proxy(config: &InstallConfig, report: &mut Report) {
    if !config.get_field("proxy").is_set() {
        return;
    }
    let http_proxy = config.get_field("proxy.httpProxy");
    let https_proxy = config.get_field("proxy.httpsProxy");
    if !is_specified(&http_proxy) {
        require_field(&https_proxy, "set the proxy's URL, or remove `proxy`", report);
    } else if !is_specified(&https_proxy) {
        let message = "`proxy.httpsProxy` is not set, so HTTPS connections bypass the proxy";
        let help = "set it to the same URL, unless nodes can reach the registries directly";
        report.add_warning(&PROXY_URL, locate_url(&http_proxy), message, help);
    }
    check_proxy_url(config, &http_proxy, &["http"], report);
    check_proxy_url(config, &https_proxy, &["http", "https"], report);
    check_no_proxy(config, report);
    // For a cluster.yaml, these hosts are added to `noProxy` unless the user opts out.
    if !fields::is_from_cluster_file(&config.raw) {
        check_proxied_hosts(config, report);
    }
}

/// Focuses on the key if the value may contain credentials, which hides the value.
fn locate_url(field: &Field) -> Location {
    if field.as_text().contains('@') { field.location().with_key_focus() } else { field.location() }
}

fn check_proxy_url(config: &InstallConfig, field: &Field, schemes: &[&str], report: &mut Report) {
    let Some(url) = field.as_str() else { return };
    let path = &field.path;
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let scheme = scheme.to_lowercase();
    if !schemes.contains(&scheme.as_str()) {
        let message = format!("`{path}` must begin with `http://`");
        return report.add_error(&PROXY_URL, locate_url(field), message, URL_HELP);
    }
    if scheme == "https" {
        let message =
            format!("`{path}` begins with `https://`, so nodes use TLS to reach the proxy");
        let help = "most proxies tunnel HTTPS over `http://`; keep it only if the proxy serves TLS";
        report.add_warning(&PROXY_URL, locate_url(field), message, help);
    }
    let (userinfo, address) = rest.rsplit_once('@').unwrap_or(("", rest));
    if !is_valid_userinfo(userinfo) {
        let message =
            format!("the credentials in `{path}` contain a character that is invalid in a URL");
        let help = "percent-encode special characters, such as %23 for #";
        return report.add_error(&PROXY_URL, locate_url(field), message, help);
    }
    if userinfo.contains('$') {
        let message = format!(
            "the credentials in `{path}` contain `$`, which the bootstrap node's shell expands"
        );
        report.add_warning(&PROXY_URL, locate_url(field), message, "percent-encode it as %24");
    }
    let Some(host) = parse_host(address) else {
        let message = format!("`{path}` has an invalid host or port");
        return report.add_error(&PROXY_URL, locate_url(field), message, URL_HELP);
    };
    ReservedCidrs::from_config(config).check_host_reachable(
        "the proxy",
        host,
        locate_url(field),
        report,
    );
}

fn is_valid_userinfo(userinfo: &str) -> bool {
    let has_valid_characters = userinfo.chars().all(|character| {
        character.is_ascii_alphanumeric() || "-._:~!$&'()*+,;=%@".contains(character)
    });
    let mut escapes = userinfo.split('%').skip(1);
    has_valid_characters
        && escapes.all(|escape| escape.get(..2).is_some_and(|digits| hex::decode(digits).is_ok()))
}

/// The host of `HOST[:PORT][/PATH]`.
fn parse_host(address: &str) -> Option<&str> {
    let authority = address.split(['/', '?']).next()?;
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port),
        _ => (authority, ""),
    };
    let is_valid_port = port.is_empty() || (port.parse::<u16>().is_ok() && !port.starts_with('+'));
    if !is_valid_port || host.is_empty() || address.contains(char::is_control) {
        return None;
    }
    if let Some(literal) = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        return literal.parse::<Ipv6Addr>().is_ok().then_some(literal);
    }
    let is_valid_host =
        host.chars().all(|character| character.is_alphanumeric() || "-._".contains(character));
    is_valid_host.then_some(host)
}

fn check_no_proxy(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("proxy.noProxy");
    let Some(text) = field.as_str() else { return };
    if text == "*" && config.release.accepts_no_proxy_wildcard() {
        return;
    }
    if text.contains(' ') {
        let help = "separate the entries with commas only";
        report.add_error(&NO_PROXY, locate_url(&field), "`noProxy` contains spaces", help);
    }
    for (number, entry) in (1..).zip(text.split(',').map(str::trim)) {
        let help = match entry {
            _ if is_no_proxy_entry(entry) => continue,
            "" => "remove the extra comma",
            "*" => "`*` is valid only as the sole entry, from release 4.8 on",
            _ if entry.contains('*') => "to match all hosts of a domain, use `.example.com`",
            _ if is_no_proxy_entry(&entry.to_lowercase()) => "use lower case",
            _ => "use a domain, an IP address or a CIDR, without scheme or port",
        };
        let message =
            format!("invalid entry{} at position {number} of `noProxy`", quote_text(&field, entry));
        report.add_error(&NO_PROXY, locate_url(&field), message, help);
    }
}

fn is_no_proxy_entry(entry: &str) -> bool {
    let name = entry.strip_prefix('.').unwrap_or(entry);
    is_dns_name(name.strip_suffix('.').unwrap_or(name))
        || entry.parse::<IpAddr>().is_ok()
        || fields::parse_cidr(entry).is_some()
}

fn check_proxied_hosts(config: &InstallConfig, report: &mut Report) {
    for host in platform::list_vcenter_hosts(&config.effective) {
        check_proxied_host(config, &host, &host, report);
    }
    if let Some(mirror) = list_mirrors(config).next() {
        let host = get_hostname(mirror.as_text());
        check_proxied_host(config, host, host, report);
    }
    let has_public_routes = matches!(config.platform_name(), "aws" | "gcp" | "azure")
        && config.get_field("publish").as_text() != "Internal";
    if !has_public_routes {
        let domain = config.cluster_domain();
        let oauth_host = format!("oauth-openshift.apps.{domain}");
        check_proxied_host(config, &oauth_host, &format!(".{domain}"), report);
    }
}

fn check_proxied_host(
    config: &InstallConfig,
    host: &str,
    no_proxy_entry: &str,
    report: &mut Report,
) {
    if !host.contains('@') && config.select_proxy("https", host).is_some() {
        let message = format!("nodes would connect to {host} through the proxy");
        let help = format!("unless the proxy can reach it, add `{no_proxy_entry}` to `noProxy`");
        let location = locate_url(&config.get_field("proxy.noProxy"));
        report.add_warning(&PROXIED_INTERNAL_HOST, location, message, help);
    }
}

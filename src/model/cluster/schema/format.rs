//! String formats. With one in `#[schemars(with)]`, the parser validates and normalizes the field,
//! so that renderers can write it into any file format without quoting.

use std::net::IpAddr;

/// The normalized text, or what was expected.
type FormatResult = Result<String, String>;

macro_rules! formats {
    ($($(#[$doc:meta])* $type:ident = $name:literal => $check:expr;)*) => {
        $(
            $(#[$doc])*
            pub(crate) struct $type;

            impl schemars::JsonSchema for $type {
                fn schema_name() -> std::borrow::Cow<'static, str> {
                    stringify!($type).into()
                }

                fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                    schemars::json_schema!({"type": "string", "format": $name})
                }
            }
        )*

        /// Validates and normalizes `text` by the format with this name.
        pub(crate) fn normalize_text(format: &str, text: &str) -> FormatResult {
            match format {
                $($name => $check(text.trim()),)*
                "ip" => normalize_by_parsing::<IpAddr>(text.trim(), "an IP address such as 192.168.22.11"),
                _ => Ok(text.to_owned()),
            }
        }
    };
}

formats! {
    /// A DNS name, lower-cased.
    Name = "dns-name" => normalize_dns_name;
    /// A DNS name or an IP address.
    Host = "host" => |text| normalize_by_parsing::<IpAddr>(text, "").or_else(|_| normalize_dns_name(text));
    Cidr = "cidr" => normalize_cidr;
    /// An `http` or `https` URL with no credentials, query or characters that need quoting.
    Url = "url" => normalize_url;
    Mac = "mac" => |text: &str| Ok(text.parse::<crate::model::cluster::MacAddress>()?.to_string());
    Release = "release" => |text: &str| Ok(text.parse::<crate::model::release::Release>()?.to_string());
    /// `host[:port][/path]`.
    Registry = "registry" => normalize_registry;
    Disk = "disk" => normalize_disk;
    Interface = "interface" => normalize_interface;
    BondOptions = "bond-options" => normalize_bond_options;
    /// A local file or directory, relative to the cluster file that specifies it.
    Path = "path" => |text: &str| Ok(text.to_owned());
}

fn normalize_by_parsing<T: std::str::FromStr + ToString>(
    text: &str,
    expected: &str,
) -> FormatResult {
    text.parse::<T>().map(|value| value.to_string()).map_err(|_| format!("expected {expected}"))
}

fn has_only_allowed_chars(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|next| next.is_ascii_alphanumeric() || punctuation.contains(next))
}

fn accept_if(is_valid: bool, text: &str, expected: &str) -> FormatResult {
    if is_valid { Ok(text.to_owned()) } else { Err(format!("expected {expected}")) }
}

fn normalize_dns_name(text: &str) -> FormatResult {
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_label = |label: &str| {
        has_only_allowed_chars(label, "-") && label.len() <= 63 && label.trim_matches('-') == label
    };
    let expected = "a DNS name: labels of up to 63 letters, digits and inner hyphens";
    accept_if(name.len() <= 253 && name.split('.').all(is_label), &name, expected)
}

fn normalize_cidr(text: &str) -> FormatResult {
    let cidr: ipnet::IpNet = text.parse().map_err(|_| "expected a CIDR such as 192.168.22.0/24")?;
    let expected = format!("a CIDR with no host bits set: {}", cidr.trunc());
    accept_if(cidr == cidr.trunc(), &cidr.to_string(), &expected)
}

fn normalize_url(text: &str) -> FormatResult {
    let is_http = |url: url::Url| matches!(url.scheme(), "http" | "https");
    let is_valid = has_only_allowed_chars(text, ":/.-_[]~%")
        && text.contains("://")
        && text.parse().is_ok_and(is_http);
    accept_if(
        is_valid,
        text,
        "a URL such as http://192.168.22.2:8080, with no credentials or query",
    )
}

fn normalize_registry(text: &str) -> FormatResult {
    let text = text.trim_start_matches("docker://").trim_start_matches("https://");
    let text = text.trim_end_matches('/');
    let (host, path) = text.split_at(text.find('/').unwrap_or(text.len()));
    let is_segment =
        |segment: &str| has_only_allowed_chars(segment, "._-") && segment == segment.to_lowercase();
    let is_valid = !host.ends_with(':')
        && normalize_url(&format!("https://{host}")).is_ok()
        && path.split('/').skip(1).all(is_segment);
    let expected = "a host, port and lower-case path such as mirror.example.com:8443/ocp";
    accept_if(is_valid, &(host.to_lowercase() + path), expected)
}

fn normalize_disk(text: &str) -> FormatResult {
    let path = if text.starts_with('/') { text.to_owned() } else { format!("/dev/{text}") };
    let is_valid =
        path.len() > 5 && path.starts_with("/dev/") && has_only_allowed_chars(&path, "/.:_-+=@");
    accept_if(is_valid, &path, "a device such as /dev/sda or /dev/disk/by-id/wwn-0x5000")
}

fn normalize_interface(text: &str) -> FormatResult {
    let is_valid =
        has_only_allowed_chars(text, "_-.") && text.len() <= 15 && !text.starts_with(['.', '-']);
    accept_if(is_valid, text, "an interface name of up to 15 letters and digits, such as ens3")
}

fn normalize_bond_options(text: &str) -> FormatResult {
    let options: Vec<_> = text.split([',', ' ']).filter(|option| !option.is_empty()).collect();
    let is_option = |option: &&str| {
        option.split_once('=').is_some_and(|(key, value)| {
            has_only_allowed_chars(key, "_-") && has_only_allowed_chars(value, "_-.+")
        })
    };
    let is_valid = !options.is_empty() && options.iter().all(is_option);
    accept_if(is_valid, &options.join(","), "options such as mode=802.3ad,miimon=100")
}

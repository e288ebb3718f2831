//! A node's baseboard management controller, or the commands that replace one.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{MacAddress, SecretSource, TextInput};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BmcSpec {
    /// The BMC's address as in Metal3: `redfish-virtualmedia://HOST` boots the node's ISO, and
    /// `redfish://HOST` boots from the network. A path such as `/redfish/v1/Systems/1` selects one
    /// of several systems.
    pub address: Option<String>,
    /// The BMC account's user name.
    pub username: Option<TextInput>,
    /// The BMC account's password.
    pub password: Option<SecretSource>,
    /// The CA that signed the BMC's TLS certificate, as PEM. Default: this host's CAs.
    pub ca: Option<TextInput>,
    /// The SHA-256 fingerprint of the BMC's TLS certificate, as `sha256:HEX`, instead of `ca`.
    pub fingerprint: Option<String>,
    /// Verify the BMC's TLS certificate. `power` and `deploy` always verify it against `ca` or
    /// `fingerprint`, which fencing can't use. Default: `true`.
    pub verify_certificate: Option<bool>,
    /// Require that the BMC lists the node's `mac` before its disk is erased. Default: `true`.
    pub verify_mac: Option<bool>,
    /// Programs that control a virtual machine or an IPMI server, instead of Redfish. Each is an
    /// argument list that runs without a shell. `{name}`, `{mac}`, `{host}` and `{port}` are replaced
    /// with the node's name and MAC address, and the host and port of `address`.
    pub commands: Option<PowerCommands>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PowerCommands {
    /// Powers the machine on.
    pub power_on: Vec<String>,
    /// Cuts the machine's power.
    pub power_off: Vec<String>,
    /// Prints the power state, such as `on`, `off`, `running` or `shut off`.
    pub status: Vec<String>,
    /// Selects the network for the next boot. Default: the machine's boot order does.
    pub boot_network: Option<Vec<String>>,
    /// Attaches the ISO at the URL `{iso}` for the next boot, instead of `bootNetwork`.
    pub boot_iso: Option<Vec<String>>,
    /// Detaches the ISO, or selects the disk for the next boot, after the install.
    pub boot_disk: Option<Vec<String>>,
}

impl PowerCommands {
    /// The commands that are set, each with its key in cluster.yaml.
    pub(crate) fn iter_commands(&self) -> impl Iterator<Item = (&'static str, &[String])> {
        let commands = [
            ("powerOn", Some(&self.power_on)),
            ("powerOff", Some(&self.power_off)),
            ("status", Some(&self.status)),
            ("bootNetwork", self.boot_network.as_ref()),
            ("bootIso", self.boot_iso.as_ref()),
            ("bootDisk", self.boot_disk.as_ref()),
        ];
        commands.into_iter().filter_map(|(key, arguments)| Some((key, arguments?.as_slice())))
    }
}

/// How a machine loads the installer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BootMethod {
    Network,
    Iso,
}

impl BmcSpec {
    pub(super) fn with_defaults(self, defaults: Self) -> Self {
        // Either one replaces both defaults, as they are alternatives.
        let (ca, fingerprint) = match (self.ca, self.fingerprint) {
            (None, None) => (defaults.ca, defaults.fingerprint),
            explicit => explicit,
        };
        // A physical server among virtual machines does not inherit their commands.
        let inherited_commands = defaults.commands.filter(|_| {
            let address = self.address.as_ref().and_then(|text| text.parse::<BmcAddress>().ok());
            address.is_none_or(|address| address.protocol == BmcProtocol::Ipmi)
        });
        Self {
            address: self.address.or(defaults.address),
            username: self.username.or(defaults.username),
            password: self.password.or(defaults.password),
            ca,
            fingerprint,
            verify_certificate: self.verify_certificate.or(defaults.verify_certificate),
            verify_mac: self.verify_mac.or(defaults.verify_mac),
            commands: self.commands.or(inherited_commands),
        }
    }

    pub(crate) fn parse_address(&self) -> Result<Option<BmcAddress>, String> {
        self.address.as_deref().map(str::parse).transpose()
    }

    /// Accepts `sha256:HEX`, and the colon-separated form that browsers and OpenSSL print.
    pub(crate) fn parse_fingerprint(&self) -> Result<Option<[u8; 32]>, &'static str> {
        let Some(text) = &self.fingerprint else { return Ok(None) };
        let text = text.trim().to_ascii_lowercase();
        let digits = text.strip_prefix("sha256:").unwrap_or(&text).replace([':', ' '], "");
        let mut fingerprint = [0; 32];
        hex::decode_to_slice(digits, &mut fingerprint)
            .map_err(|_| "expected `sha256:` and 64 hex digits")?;
        Ok(Some(fingerprint))
    }

    /// `None` if nothing here can boot the machine.
    pub(crate) fn find_boot_method(&self) -> Option<BootMethod> {
        if let Some(commands) = &self.commands {
            let has_iso_command = commands.boot_iso.is_some();
            return Some(if has_iso_command { BootMethod::Iso } else { BootMethod::Network });
        }
        match self.parse_address().ok()??.protocol {
            BmcProtocol::RedfishVirtualMedia | BmcProtocol::RedfishUefiHttp => {
                Some(BootMethod::Iso)
            }
            BmcProtocol::Redfish => Some(BootMethod::Network),
            BmcProtocol::Ipmi => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BmcProtocol {
    /// Redfish with network boot.
    Redfish,
    RedfishVirtualMedia,
    /// Redfish with firmware that downloads the ISO itself.
    RedfishUefiHttp,
    /// Needs `commands`.
    Ipmi,
}

/// From metal3-io/baremetal-operator 2af977a5d, `pkg/hardwareutils/bmc`. The vendor is not kept,
/// because the BMC reports it along with its firmware version.
const SCHEMES: [(&str, BmcProtocol); 9] = [
    ("redfish", BmcProtocol::Redfish),
    ("idrac-redfish", BmcProtocol::Redfish),
    ("ilo5-redfish", BmcProtocol::Redfish),
    ("redfish-virtualmedia", BmcProtocol::RedfishVirtualMedia),
    ("idrac-virtualmedia", BmcProtocol::RedfishVirtualMedia),
    ("ilo5-virtualmedia", BmcProtocol::RedfishVirtualMedia),
    ("redfish-uefihttp", BmcProtocol::RedfishUefiHttp),
    ("ipmi", BmcProtocol::Ipmi),
    ("libvirt", BmcProtocol::Ipmi),
];

const IPMI_PORT: u16 = 623;

#[derive(Clone)]
pub(crate) struct BmcAddress {
    pub protocol: BmcProtocol,
    /// For Redfish, an `http` or `https` URL whose path is the system's, or `/`.
    pub url: Url,
}

impl BmcAddress {
    /// Without the brackets of an IPv6 address.
    pub(crate) fn get_host(&self) -> &str {
        self.url.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub(crate) fn get_port(&self) -> u16 {
        self.url.port_or_known_default().unwrap_or(IPMI_PORT)
    }
}

impl FromStr for BmcAddress {
    type Err = String;

    /// The error never quotes `text`, which may contain a password.
    fn from_str(text: &str) -> Result<Self, String> {
        // As in Metal3, an address without a scheme is IPMI.
        let (scheme, location) = text.trim().split_once("://").unwrap_or(("ipmi", text.trim()));
        let (protocol, transport) = parse_scheme(&scheme.to_ascii_lowercase())?;
        let mut url = Url::parse(&format!("{transport}://{location}"))
            .ok()
            .filter(|url| url.has_host() && !location.starts_with('/'))
            .ok_or("expected a host and an optional port, with an IPv6 address in brackets")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("it contains credentials, which belong in `username` and `password`".into());
        }
        if protocol != BmcProtocol::Ipmi {
            if url.query().is_some() || url.fragment().is_some() {
                return Err("a Redfish address has no query or fragment".into());
            }
            let path = url.path().trim_end_matches('/').to_owned();
            let is_service_path =
                ["/redfish", "/redfish/v1", "/redfish/v1/Systems"].contains(&&*path);
            url.set_path(if is_service_path { "/" } else { &path });
        }
        Ok(Self { protocol, url })
    }
}

/// The protocol, and the scheme of its URLs.
fn parse_scheme(scheme: &str) -> Result<(BmcProtocol, &'static str), String> {
    let (name, transport) = match scheme.split_once('+') {
        // Fencing accepts the system's plain URL.
        None if matches!(scheme, "http" | "https") => ("redfish", Some(scheme)),
        None => (scheme, None),
        Some((name, transport)) => (name, Some(transport)),
    };
    let protocol = SCHEMES.iter().find(|(known, _)| *known == name).map(|(_, protocol)| *protocol);
    match (protocol, transport) {
        (Some(BmcProtocol::Ipmi), None) => Ok((BmcProtocol::Ipmi, "ipmi")),
        (Some(protocol), None | Some("https")) if protocol != BmcProtocol::Ipmi => {
            Ok((protocol, "https"))
        }
        (Some(protocol), Some("http")) if protocol != BmcProtocol::Ipmi => Ok((protocol, "http")),
        _ => Err(format!(
            "expected one of the schemes {}; those for Redfish may end in +http or +https",
            SCHEMES.map(|(name, _)| name).join(", ")
        )),
    }
}

/// The values that replace `{name}` and the like in [`PowerCommands`].
pub(crate) struct CommandVariables(Vec<(&'static str, Option<String>)>);

impl CommandVariables {
    pub(crate) fn new(name: &str, mac: Option<MacAddress>, address: Option<&BmcAddress>) -> Self {
        Self(vec![
            ("name", Some(name.to_owned())),
            ("mac", mac.map(|mac| mac.to_string())),
            ("host", address.map(|address| address.get_host().to_owned())),
            ("port", address.map(|address| address.get_port().to_string())),
        ])
    }

    /// Replaces each lower-case word in braces. Other braces, as in JSON and `${VAR}`, are kept.
    pub(crate) fn expand_argument(
        &self,
        argument: &str,
        iso_url: Option<&str>,
    ) -> Result<String, String> {
        let mut parts = argument.split('{');
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let placeholder = part.split_once('}').filter(|(key, _)| {
                !key.is_empty()
                    && key.bytes().all(|byte| byte.is_ascii_lowercase())
                    && !expanded.ends_with('$')
            });
            match placeholder {
                Some((key, rest)) => expanded.extend([self.get_value(key, iso_url)?, rest]),
                None => expanded.extend(["{", part]),
            }
        }
        Ok(expanded)
    }

    fn get_value<'a>(&'a self, key: &str, iso_url: Option<&'a str>) -> Result<&'a str, String> {
        if key == "iso" {
            return iso_url.ok_or_else(|| "`{iso}` has a value only in `bootIso`".to_owned());
        }
        let (_, value) = (self.0.iter().find(|(known, _)| *known == key)).ok_or_else(|| {
            format!("`{{{key}}}` is not one of {{name}}, {{mac}}, {{host}}, {{port}} and {{iso}}")
        })?;
        let source = if key == "mac" { "mac" } else { "bmc.address" };
        value.as_deref().ok_or_else(|| format!("`{{{key}}}` needs the node's `{source}`"))
    }
}

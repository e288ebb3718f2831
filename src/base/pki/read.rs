//! PEM bundles, and the fields of a certificate.

use std::net::IpAddr;

use anyhow::{Result, anyhow, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pem::{EncodeConfig, LineEnding, Pem};
use time::OffsetDateTime;
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

/// One PEM block. It may be a private key, so it can't be printed.
pub(crate) struct PemBlock {
    /// Such as `CERTIFICATE`.
    pub label: String,
    pub der: Vec<u8>,
    /// The line of the text that it begins on, from 1.
    pub line: usize,
}

/// The blocks of a bundle. Text around them and indentation are skipped; a corrupt one is an error.
pub(crate) fn parse_pem_blocks(text: &str) -> Result<Vec<PemBlock>> {
    let mut blocks = Vec::new();
    let mut lines = (1..).zip(text.lines().map(str::trim));
    while let Some((line, content)) = lines.next() {
        let label = content.strip_prefix("-----BEGIN ").and_then(|rest| rest.strip_suffix("-----"));
        let Some(label) = label else { continue };
        let mut encoded = String::new();
        let boundary = lines.find(|(_, content)| {
            let is_boundary = content.starts_with("-----");
            // A line with a colon is a header, as encrypted keys have them.
            if !is_boundary && !content.contains(':') {
                encoded.extend(content.split_ascii_whitespace());
            }
            is_boundary
        });
        if boundary.is_none_or(|(_, content)| content != format!("-----END {label}-----")) {
            bail!(format_block_error(line, "has no END line"));
        }
        let Ok(der) = BASE64_STANDARD.decode(encoded) else {
            bail!(format_block_error(line, "is not valid base64"));
        };
        blocks.push(PemBlock { label: label.to_owned(), der, line });
    }
    Ok(blocks)
}

/// The certificates of a bundle, without its other blocks. There may be none.
pub(crate) fn parse_certificates(text: &str) -> Result<Vec<Certificate>> {
    let blocks = parse_pem_blocks(text)?.into_iter().filter(|block| block.label == "CERTIFICATE");
    blocks.map(|block| block.to_certificate()).collect()
}

impl PemBlock {
    pub(crate) fn to_certificate(&self) -> Result<Certificate> {
        Certificate::from_der(&self.der)
            .map_err(|_| anyhow!(format_block_error(self.line, "is not an X.509 certificate")))
    }
}

pub(super) fn encode_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

fn format_block_error(line: usize, cause: &str) -> String {
    format!("the PEM block that begins on line {line} {cause}")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Certificate {
    /// Such as `OU=openshift, CN=root-ca`.
    pub subject: String,
    pub issuer: String,
    pub not_before: OffsetDateTime,
    pub not_after: OffsetDateTime,
    /// From its basic constraints. Version 1 certificates have none.
    pub is_ca: bool,
    /// The X.509 version: 1 or 3.
    pub version: u32,
    /// The host names and addresses that it is for.
    pub names: Vec<String>,
    pub der: Vec<u8>,
}

impl Certificate {
    pub(crate) fn from_der(der: &[u8]) -> Result<Self> {
        let (_, parsed) = parse_x509_certificate(der)?;
        let alternatives = parsed.subject_alternative_name()?;
        let names = alternatives.iter().flat_map(|names| &names.value.general_names);
        Ok(Self {
            subject: parsed.subject().to_string(),
            issuer: parsed.issuer().to_string(),
            not_before: parsed.validity().not_before.to_datetime(),
            not_after: parsed.validity().not_after.to_datetime(),
            is_ca: parsed.is_ca(),
            version: parsed.version().0.saturating_add(1),
            names: names.filter_map(format_general_name).collect(),
            der: der.to_vec(),
        })
    }

    pub(crate) fn to_pem(&self) -> String {
        encode_pem("CERTIFICATE", &self.der)
    }

    /// The common name doesn't count, and a wildcard matches one label of a name.
    pub(crate) fn is_valid_for_host(&self, host: &str) -> bool {
        let parent = host.split_once('.').filter(|_| host.parse::<IpAddr>().is_err());
        let wildcard = parent.map(|(_, parent)| format!("*.{parent}"));
        let mut accepted = wildcard.as_deref().into_iter().chain([host]);
        accepted.any(|expected| self.names.iter().any(|name| name.eq_ignore_ascii_case(expected)))
    }

    /// Whether the key of `signer` made this certificate's signature.
    pub(crate) fn is_signed_by(&self, signer: &Self) -> bool {
        match (parse_x509_certificate(&self.der), parse_x509_certificate(&signer.der)) {
            (Ok((_, certificate)), Ok((_, signer))) => {
                certificate.verify_signature(Some(signer.public_key())).is_ok()
            }
            _ => false,
        }
    }
}

fn format_general_name(name: &GeneralName) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            Some(v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?.to_string())
        }
        _ => None,
    }
}

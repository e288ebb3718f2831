//! Certificate authorities and leaf certificates.

use std::net::IpAddr;

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyUsagePurpose, SanType,
};
use time::{Duration, OffsetDateTime};

use super::random::generate_random_bytes;
use super::rsa_key::RsaKey;

/// Without leap days, as the installer counts them.
pub(crate) const TEN_YEARS: Duration = Duration::days(3650);

/// A certificate and its key, both as PEM.
#[derive(Clone)]
pub(crate) struct CertifiedKey {
    pub certificate: String,
    pub key: String,
}

#[derive(Clone, Copy)]
pub(crate) struct SubjectName<'a> {
    pub common_name: &'a str,
    pub unit: Option<&'a str>,
}

impl<'a> SubjectName<'a> {
    pub(crate) fn from_common_name(common_name: &'a str) -> Self {
        Self { common_name, unit: None }
    }

    pub(crate) fn with_unit(common_name: &'a str, unit: &'a str) -> Self {
        Self { common_name, unit: Some(unit) }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum ExtendedKeyUsage {
    Server,
    Client,
}

/// The contents of a leaf certificate.
pub(crate) struct LeafSpec<'a> {
    pub subject: SubjectName<'a>,
    /// Host names and addresses.
    pub names: &'a [String],
    /// Whether addresses are listed as host names too, as the installer does for old clients.
    pub addresses_as_names: bool,
    pub purpose: ExtendedKeyUsage,
    /// Empty leaves the key's use unrestricted.
    pub usages: &'a [KeyUsagePurpose],
    pub validity: Duration,
}

impl<'a> LeafSpec<'a> {
    /// A TLS server certificate that is valid for ten years.
    pub(crate) fn for_server(common_name: &'a str, names: &'a [String]) -> Self {
        let subject = SubjectName::from_common_name(common_name);
        Self {
            subject,
            names,
            addresses_as_names: false,
            purpose: ExtendedKeyUsage::Server,
            usages: &[],
            validity: TEN_YEARS,
        }
    }
}

/// A self-signed certificate authority.
pub(crate) struct CertificateAuthority {
    pub pair: CertifiedKey,
    issuer: Issuer<'static, RsaKey>,
    not_before: OffsetDateTime,
}

impl CertificateAuthority {
    /// The validity of its own certificate, and of each one that it issues, starts at `not_before`.
    pub(crate) fn from_key(
        key: RsaKey,
        subject: SubjectName,
        not_before: OffsetDateTime,
        validity: Duration,
    ) -> Result<Self> {
        use KeyUsagePurpose::{DigitalSignature, KeyCertSign, KeyEncipherment};
        let mut params = build_certificate_params(subject, &[], not_before, validity)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![DigitalSignature, KeyEncipherment, KeyCertSign];
        let certificate = params.self_signed(&key)?.pem();
        let pair = CertifiedKey { certificate, key: key.to_pem()? };
        Ok(Self { pair, issuer: Issuer::new(params, key), not_before })
    }

    pub(crate) fn issue_certificate(&self, key: &RsaKey, leaf: &LeafSpec) -> Result<CertifiedKey> {
        let mut params =
            build_certificate_params(leaf.subject, leaf.names, self.not_before, leaf.validity)?;
        if leaf.addresses_as_names {
            for address in leaf.names.iter().filter(|name| name.parse::<IpAddr>().is_ok()) {
                params.subject_alt_names.push(SanType::DnsName(address.as_str().try_into()?));
            }
        }
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = leaf.usages.to_vec();
        params.extended_key_usages = vec![match leaf.purpose {
            ExtendedKeyUsage::Server => ExtendedKeyUsagePurpose::ServerAuth,
            ExtendedKeyUsage::Client => ExtendedKeyUsagePurpose::ClientAuth,
        }];
        Ok(CertifiedKey {
            certificate: params.signed_by(key, &self.issuer)?.pem(),
            key: key.to_pem()?,
        })
    }
}

fn build_certificate_params(
    subject: SubjectName,
    names: &[String],
    not_before: OffsetDateTime,
    validity: Duration,
) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names)
        .with_context(|| format!("creating a certificate for {}", names.join(", ")))?;
    params.distinguished_name = DistinguishedName::new();
    if let Some(unit) = subject.unit {
        params.distinguished_name.push(DnType::OrganizationalUnitName, unit);
    }
    params.distinguished_name.push(DnType::CommonName, subject.common_name);
    params.not_before = not_before;
    params.not_after = params.not_before + validity;
    params.serial_number = Some((u64::from_be_bytes(generate_random_bytes()?) >> 1).into());
    Ok(params)
}

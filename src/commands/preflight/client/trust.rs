//! Verifies certificate chains against the nodes' trust bundle and the public CAs, and not against
//! this host's store, which often has the very CA that the nodes are missing.
//!
//! webpki builds the path and matches the host name. Nodes use Go's verifier, which differs in two
//! ways that are added here: it accepts a leaf that is itself in the bundle, and it applies a root's
//! own validity period, basic constraints and extended key usage.

use std::fmt;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use time::OffsetDateTime;
use webpki::{EndEntityCert, KeyUsage, anchor_from_trusted_cert};
use x509_parser::parse_x509_certificate;

use crate::base::format::{format_truncated_list, sanitize_text};
use crate::base::pki::{self, Certificate};

static PUBLIC_ROOTS: LazyLock<Vec<Certificate>> = LazyLock::new(|| {
    let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
    roots.filter_map(|root| Certificate::from_der(root).ok()).collect()
});

/// The certificates that a server presents.
pub(crate) struct CertificateChain {
    pub leaf: Certificate,
    pub intermediates: Vec<Certificate>,
}

/// Why a chain was rejected. It is displayed as the predicate of "the certificate ...".
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum CertificateError {
    UnknownIssuer(String),
    OutsideValidity {
        subject: String,
        not_before: OffsetDateTime,
        not_after: OffsetDateTime,
    },
    /// The names that it is valid for.
    WrongHost(Vec<String>),
    NotForServers,
    NameConstraint,
    PathLength,
    IssuerIsNotCa,
    UnsupportedAlgorithm,
    /// The leaf is a CA below another one. Go may accept that, but webpki can't verify it.
    LeafIsCa,
    Invalid(webpki::Error),
}

pub(crate) struct TrustStore {
    bundle: Vec<Certificate>,
    has_public_roots: bool,
}

impl TrustStore {
    pub(crate) fn for_nodes(additional_trust_bundle: Option<&str>) -> Result<Self> {
        let bundle = pki::parse_certificates(additional_trust_bundle.unwrap_or_default())
            .context("parsing additionalTrustBundle")?;
        Ok(Self { bundle, has_public_roots: true })
    }

    pub(crate) fn from_public_roots() -> Self {
        Self { bundle: Vec::new(), has_public_roots: true }
    }

    pub(crate) fn from_certificates(bundle: Vec<Certificate>) -> Self {
        Self { bundle, has_public_roots: false }
    }

    /// The bundle, for the HTTP client.
    pub(crate) fn to_pems(&self) -> Vec<String> {
        self.bundle.iter().map(Certificate::to_pem).collect()
    }

    pub(crate) fn verify_chain(
        &self,
        chain: &CertificateChain,
        host: &str,
    ) -> Result<(), CertificateError> {
        if self.bundle.contains(&chain.leaf) {
            check_validity_period(&chain.leaf)?;
            check_server_usage(&chain.leaf)?;
        } else {
            self.verify_path(chain)?;
        }
        verify_host_name(&chain.leaf, host)
    }

    /// Tries each root separately, as a bundle may have both an expired CA and its renewal.
    fn verify_path(&self, chain: &CertificateChain) -> Result<(), CertificateError> {
        let top = chain.intermediates.last().unwrap_or(&chain.leaf);
        let mut error = CertificateError::UnknownIssuer(top.issuer.clone());
        let public_roots = self.has_public_roots.then_some(&PUBLIC_ROOTS);
        let roots =
            self.bundle.iter().chain(public_roots.into_iter().flat_map(|roots| roots.iter()));
        for root in roots.filter(|root| chain.iter().any(|child| child.issuer == root.subject)) {
            match verify_path_to_root(chain, root) {
                Ok(()) => return Ok(()),
                Err(CertificateError::UnknownIssuer(_)) => {}
                Err(specific_error) => error = specific_error,
            }
        }
        Err(error)
    }
}

impl CertificateChain {
    fn iter(&self) -> impl Iterator<Item = &Certificate> {
        std::iter::once(&self.leaf).chain(&self.intermediates)
    }
}

pub(crate) fn verify_host_name(leaf: &Certificate, host: &str) -> Result<(), CertificateError> {
    let der = CertificateDer::from(leaf.der.as_slice());
    let is_valid = match (EndEntityCert::try_from(&der), ServerName::try_from(host)) {
        (Ok(certificate), Ok(name)) => certificate.verify_is_valid_for_subject_name(&name).is_ok(),
        _ => false,
    };
    if is_valid { Ok(()) } else { Err(CertificateError::WrongHost(leaf.names.clone())) }
}

fn verify_path_to_root(
    chain: &CertificateChain,
    root: &Certificate,
) -> Result<(), CertificateError> {
    let intermediate_count =
        build_path(chain, root).map_err(|error| convert_path_error(error, chain, root))?;
    check_validity_period(root)?;
    check_server_usage(root)?;
    // Version 1 certificates have no basic constraints.
    if !root.is_ca && root.version != 1 {
        return Err(CertificateError::IssuerIsNotCa);
    }
    match get_max_path_length(root) {
        Some(limit) if intermediate_count > limit => Err(CertificateError::PathLength),
        _ => Ok(()),
    }
}

/// Returns the number of intermediates between the leaf and `root`.
fn build_path(chain: &CertificateChain, root: &Certificate) -> Result<usize, webpki::Error> {
    let leaf_der = CertificateDer::from(chain.leaf.der.as_slice());
    let root_der = CertificateDer::from(root.der.as_slice());
    let intermediates: Vec<_> =
        chain.intermediates.iter().map(|ca| CertificateDer::from(ca.der.as_slice())).collect();
    let anchors = [anchor_from_trusted_cert(&root_der)?];
    let leaf = EndEntityCert::try_from(&leaf_der)?;
    let path = leaf.verify_for_usage(
        rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms.all,
        &anchors,
        &intermediates,
        UnixTime::now(),
        KeyUsage::server_auth(),
        None,
        None,
    )?;
    Ok(path.intermediate_certificates().count())
}

fn convert_path_error(
    error: webpki::Error,
    chain: &CertificateChain,
    root: &Certificate,
) -> CertificateError {
    use webpki::Error;
    let unknown_issuer = CertificateError::UnknownIssuer(chain.leaf.issuer.clone());
    match error {
        Error::CertExpired { .. } | Error::CertNotValidYet { .. } => chain
            .iter()
            .find_map(|certificate| check_validity_period(certificate).err())
            .unwrap_or(CertificateError::Invalid(error)),
        // A wrong signature means another CA with the same name.
        Error::UnknownIssuer
        | Error::InvalidSignatureForPublicKey
        | Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => unknown_issuer,
        Error::CaUsedAsEndEntity if chain.iter().any(|child| child.is_signed_by(root)) => {
            CertificateError::LeafIsCa
        }
        Error::CaUsedAsEndEntity => unknown_issuer,
        Error::RequiredEkuNotFoundContext(_) => CertificateError::NotForServers,
        Error::NameConstraintViolation => CertificateError::NameConstraint,
        Error::PathLenConstraintViolated => CertificateError::PathLength,
        Error::EndEntityUsedAsCa => CertificateError::IssuerIsNotCa,
        Error::UnsupportedSignatureAlgorithmContext(_) => CertificateError::UnsupportedAlgorithm,
        // Only version 3 has subjectAltName.
        Error::UnsupportedCertVersion if chain.leaf.version < 3 => {
            CertificateError::WrongHost(Vec::new())
        }
        _ => CertificateError::Invalid(error),
    }
}

fn check_validity_period(certificate: &Certificate) -> Result<(), CertificateError> {
    let Certificate { not_before, not_after, .. } = *certificate;
    if (not_before..=not_after).contains(&OffsetDateTime::now_utc()) {
        return Ok(());
    }
    let subject = certificate.subject.clone();
    Err(CertificateError::OutsideValidity { subject, not_before, not_after })
}

fn check_server_usage(certificate: &Certificate) -> Result<(), CertificateError> {
    let is_allowed = parse_x509_certificate(&certificate.der).is_ok_and(|(_, parsed)| {
        let usage = parsed.extended_key_usage().ok().flatten();
        usage.is_none_or(|usage| usage.value.server_auth || usage.value.any)
    });
    if is_allowed { Ok(()) } else { Err(CertificateError::NotForServers) }
}

fn get_max_path_length(ca: &Certificate) -> Option<usize> {
    let (_, parsed) = parse_x509_certificate(&ca.der).ok()?;
    parsed.basic_constraints().ok()??.value.path_len_constraint?.try_into().ok()
}

impl fmt::Display for CertificateError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::UnknownIssuer(issuer) => format!("is signed by an untrusted CA, {issuer}"),
            Self::OutsideValidity { subject, not_before, not_after } => format!(
                "has expired or is not yet valid: {subject} is valid from {} to {}",
                not_before.date(),
                not_after.date()
            ),
            Self::WrongHost(names) if names.is_empty() => "has no subjectAltName".into(),
            Self::WrongHost(names) => format!("is valid only for {}", format_truncated_list(names)),
            Self::NotForServers => "has a chain whose extended key usage omits serverAuth".into(),
            Self::NameConstraint => "violates the name constraints of its CA".into(),
            Self::PathLength => "violates the path length constraint of its CA".into(),
            Self::IssuerIsNotCa => "is signed by a certificate that is not a CA".into(),
            Self::UnsupportedAlgorithm => {
                "has an unsupported signature algorithm, such as SHA-1".into()
            }
            Self::LeafIsCa => {
                "has CA:TRUE and is not in the trust bundle, so it cannot be verified".into()
            }
            Self::Invalid(error) => format!("is invalid: {error}"),
        };
        formatter.write_str(&sanitize_text(&text))
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa,
        Issuer, KeyPair, NameConstraints,
    };

    use super::*;

    struct TestCertificate {
        certificate: Certificate,
        issuer: Issuer<'static, KeyPair>,
    }

    type Modifier = fn(&mut CertificateParams);

    const CA: Modifier = |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    const LAST_CA: Modifier = |params| params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    const EXPIRED: Modifier = |params| params.not_after = rcgen::date_time_ymd(2020, 1, 1);
    const CLIENT_ONLY: Modifier =
        |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    const OTHER_DOMAIN_ONLY: Modifier = |params| {
        let permitted_subtrees = vec![GeneralSubtree::DnsName("other.test".into())];
        params.name_constraints =
            Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
    };

    /// A certificate for `mirror.test` and `*.apps.test`, self-signed unless there is a `parent`.
    fn issue_certificate(
        name: &str,
        parent: Option<&TestCertificate>,
        modifiers: &[Modifier],
    ) -> TestCertificate {
        let mut params =
            CertificateParams::new(["Mirror.test", "*.apps.test"].map(String::from)).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        modifiers.iter().for_each(|modify| modify(&mut params));
        let key = KeyPair::generate().unwrap();
        let signed = match parent {
            Some(parent) => params.signed_by(&key, &parent.issuer),
            None => params.self_signed(&key),
        };
        let certificate = Certificate::from_der(signed.unwrap().der()).unwrap();
        TestCertificate { certificate, issuer: Issuer::new(params, key) }
    }

    fn verify_with_bundle(
        bundle: &[&TestCertificate],
        chain: &[&TestCertificate],
    ) -> Result<(), CertificateError> {
        let mut certificates = chain.iter().map(|entry| entry.certificate.clone());
        let leaf = certificates.next().unwrap();
        let chain = CertificateChain { leaf, intermediates: certificates.collect() };
        let bundle = bundle.iter().map(|entry| entry.certificate.clone()).collect();
        TrustStore::from_certificates(bundle).verify_chain(&chain, "mirror.test")
    }

    #[test]
    fn accepts_any_certificate_of_the_chain_as_a_root() {
        let root = issue_certificate("root", None, &[CA]);
        let intermediate = issue_certificate("intermediate", Some(&root), &[CA]);
        let leaf = issue_certificate("leaf", Some(&intermediate), &[]);
        assert_eq!(verify_with_bundle(&[&root], &[&leaf, &intermediate]), Ok(()));
        assert_eq!(verify_with_bundle(&[&root], &[&leaf, &root, &intermediate]), Ok(()));
        assert_eq!(verify_with_bundle(&[&intermediate], &[&leaf]), Ok(()));
        assert_eq!(verify_with_bundle(&[&leaf], &[&leaf]), Ok(()));
        assert_eq!(verify_with_bundle(&[&root], &[&root]), Ok(()));
    }

    #[test]
    fn rejects_a_missing_intermediate_or_another_ca_with_the_same_name() {
        let root = issue_certificate("root", None, &[CA]);
        let other_root = issue_certificate("root", None, &[CA]);
        let intermediate = issue_certificate("intermediate", Some(&root), &[CA]);
        let leaf = issue_certificate("leaf", Some(&intermediate), &[]);
        let unknown = |name: &str| Err(CertificateError::UnknownIssuer(format!("CN={name}")));
        assert_eq!(verify_with_bundle(&[&root], &[&leaf]), unknown("intermediate"));
        assert_eq!(verify_with_bundle(&[&other_root], &[&leaf, &intermediate]), unknown("root"));
        assert_eq!(verify_with_bundle(&[&other_root], &[&root]), unknown("root"));
        assert_eq!(verify_with_bundle(&[&other_root, &root], &[&leaf, &intermediate]), Ok(()));
    }

    #[test]
    fn applies_the_constraints_of_roots_and_intermediates_alike() {
        for (modifiers, expected) in [
            (&[CA, CLIENT_ONLY][..], CertificateError::NotForServers),
            (&[CA, OTHER_DOMAIN_ONLY], CertificateError::NameConstraint),
            (&[LAST_CA], CertificateError::PathLength),
            (&[], CertificateError::IssuerIsNotCa),
        ] {
            let root = issue_certificate("root", None, &[CA]);
            let constrained = issue_certificate("constrained", Some(&root), modifiers);
            let issuer = issue_certificate("issuer", Some(&constrained), &[CA]);
            let leaf = issue_certificate("leaf", Some(&issuer), &[]);
            for anchor in [&root, &constrained] {
                let result = verify_with_bundle(&[anchor], &[&leaf, &issuer, &constrained]);
                assert_eq!(result.as_ref(), Err(&expected), "{}", anchor.certificate.subject);
            }
        }
    }

    #[test]
    fn names_the_expired_certificate() {
        let root = issue_certificate("root", None, &[CA]);
        let expired = issue_certificate("expired", Some(&root), &[CA, EXPIRED]);
        let leaf = issue_certificate("leaf", Some(&expired), &[]);
        for (anchor, chain) in
            [(&root, &[&leaf, &expired][..]), (&expired, &[&leaf]), (&expired, &[&expired])]
        {
            let error = verify_with_bundle(&[anchor], chain).unwrap_err();
            assert!(
                matches!(&error, CertificateError::OutsideValidity { subject, .. } if subject == "CN=expired"),
                "{error:?}"
            );
        }
    }

    #[test]
    fn rejects_a_client_certificate() {
        let root = issue_certificate("root", None, &[CA]);
        let leaf = issue_certificate("leaf", Some(&root), &[CLIENT_ONLY]);
        assert_eq!(verify_with_bundle(&[&root], &[&leaf]), Err(CertificateError::NotForServers));
        assert_eq!(verify_with_bundle(&[&leaf], &[&leaf]), Err(CertificateError::NotForServers));
    }

    #[test]
    fn matches_one_label_with_a_wildcard_and_ignores_the_common_name() {
        let leaf = issue_certificate("other.test", None, &[]).certificate;
        for (host, expected) in [
            ("a.apps.test", true),
            ("a.b.apps.test", false),
            ("apps.test", false),
            ("other.test", false),
        ] {
            assert_eq!(verify_host_name(&leaf, host).is_ok(), expected, "{host}");
        }
    }
}

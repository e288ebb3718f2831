//! A certificate authority for test servers.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

pub(crate) struct TestAuthority {
    pub certificate_pem: String,
    issuer: Issuer<'static, KeyPair>,
}

pub(crate) struct ServerCertificate {
    pub certificate_pem: String,
    pub key_pem: String,
}

impl TestAuthority {
    pub(crate) fn new(common_name: &str) -> Self {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
        let certificate_pem = params.self_signed(&key).unwrap().pem();
        Self { certificate_pem, issuer: Issuer::new(params, key) }
    }

    /// A TLS server certificate for host names and IP addresses.
    pub(crate) fn issue_certificate(&self, names: &[&str]) -> ServerCertificate {
        self.issue_custom_certificate(names, |_| {})
    }

    /// As [`Self::issue_certificate`], after `customize` has changed validity, usages or subject.
    pub(crate) fn issue_custom_certificate(
        &self,
        names: &[&str],
        customize: impl FnOnce(&mut CertificateParams),
    ) -> ServerCertificate {
        let key = KeyPair::generate().unwrap();
        let names: Vec<String> = names.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(names).unwrap();
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        customize(&mut params);
        let certificate_pem = params.signed_by(&key, &self.issuer).unwrap().pem();
        ServerCertificate { certificate_pem, key_pem: key.serialize_pem() }
    }
}

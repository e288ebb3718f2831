//! Certificates: issuing them as the installer does, and parsing those of users.

mod issue;
mod random;
mod read;
mod rsa_key;

pub(crate) use issue::{
    CertificateAuthority, CertifiedKey, ExtendedKeyUsage, LeafSpec, SubjectName, TEN_YEARS,
};
pub(crate) use random::generate_random_bytes;
pub(crate) use read::{Certificate, parse_certificates, parse_pem_blocks};
pub(crate) use rsa_key::{KeyEncoding, RsaKey, RsaKeySize};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn issued_certificates_parse_from_a_bundle_with_other_text() -> anyhow::Result<()> {
        let authority = CertificateAuthority::from_key(
            RsaKey::generate()?,
            SubjectName::from_common_name("ca"),
            time::OffsetDateTime::now_utc(),
            TEN_YEARS,
        )?;
        let names = ["mirror.example.com".to_owned(), "192.0.2.1".to_owned()];
        let leaf = authority
            .issue_certificate(&RsaKey::generate()?, &LeafSpec::for_server("mirror", &names))?;
        let indented = leaf.certificate.replace('\n', "\r\n  ");
        let bundle =
            format!("# comment\n{}subject=x\n{indented}{}", authority.pair.certificate, leaf.key);

        let labels: Vec<_> =
            parse_pem_blocks(&bundle)?.into_iter().map(|block| block.label).collect();
        assert_eq!(labels, ["CERTIFICATE", "CERTIFICATE", "RSA PRIVATE KEY"]);
        let [ca, server] = &parse_certificates(&bundle)?[..] else { panic!("expected two") };
        assert!(ca.is_ca && !server.is_ca);
        assert!(server.is_signed_by(ca) && !ca.is_signed_by(server));
        assert_eq!((server.subject.as_str(), &server.names[..]), ("CN=mirror", &names[..]));
        assert_eq!(server.not_after - server.not_before, TEN_YEARS);
        Ok(())
    }

    #[test]
    fn corrupt_block_error_has_line_number_and_cause() {
        let begin = "text\n-----BEGIN CERTIFICATE-----\n";
        for (rest, cause) in [
            ("AAAA\n", "has no END line"),
            ("A*A\n-----END CERTIFICATE-----", "is not valid base64"),
            ("AAAA\n-----END CERTIFICATE-----", "is not an X.509 certificate"),
        ] {
            let error =
                parse_certificates(&format!("{begin}{rest}")).expect_err("corrupt").to_string();
            assert_eq!(error, format!("the PEM block that begins on line 2 {cause}"));
        }
    }
}

//! Verifies servers' TLS certificates.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore,
    SignatureScheme,
};
use rustls_platform_verifier::Verifier;
use sha2::{Digest, Sha256};
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

use super::error::FingerprintMismatch;
use super::settings::{ClientIdentity, HttpSettings, ServerTrust, TlsSettings};
use crate::base::pki::{self, Certificate};

pub(super) fn build_tls_config(settings: &HttpSettings, tls: &TlsSettings) -> Result<ClientConfig> {
    let mut extra_cas = Vec::new();
    for pem in &settings.cas {
        let certificates = pki::parse_certificates(pem).context("parsing an additional CA")?;
        ensure!(
            !certificates.is_empty(),
            "an additional CA contains no PEM certificate; check --ca"
        );
        extra_cas.extend(certificates);
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = ServerVerifier {
        extra_cas,
        trust: tls.trust,
        ignores_local_cas: settings.ignores_local_cas,
        provider: provider.clone(),
        chain_verifier: OnceLock::new(),
    };
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some(ClientIdentity { certificate_pem, key_pem }) = &tls.identity else {
        return Ok(config.with_no_client_auth());
    };
    let chain = CertificateDer::pem_slice_iter(certificate_pem.as_bytes())
        .collect::<Result<_, _>>()
        .context("parsing the client certificate")?;
    // The parser's error is dropped, because it may quote the key.
    let key = PrivateKeyDer::from_pem_slice(key_pem.expose().as_bytes())
        .ok()
        .context("the client key is not a PEM private key")?;
    config.with_client_auth_cert(chain, key).context("loading the client certificate and key")
}

#[derive(Debug)]
struct ServerVerifier {
    extra_cas: Vec<Certificate>,
    trust: ServerTrust,
    ignores_local_cas: bool,
    provider: Arc<CryptoProvider>,
    /// Created on first use, as reading the system's CAs takes longer than many commands.
    chain_verifier: OnceLock<Result<Arc<dyn ServerCertVerifier>, Error>>,
}

impl ServerVerifier {
    fn load_chain_verifier(&self) -> Result<Arc<dyn ServerCertVerifier>, Error> {
        let extra_roots = self.extra_cas.iter().map(|ca| CertificateDer::from(ca.der.clone()));
        if self.trust == ServerTrust::SystemAndExtraCas && !self.ignores_local_cas {
            return Ok(Arc::new(Verifier::new_with_extra_roots(
                extra_roots,
                self.provider.clone(),
            )?));
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(extra_roots);
        if self.trust == ServerTrust::SystemAndExtraCas {
            roots.add_parsable_certificates(TLS_SERVER_ROOT_CERTS.iter().cloned());
        }
        let builder =
            WebPkiServerVerifier::builder_with_provider(roots.into(), self.provider.clone());
        Ok(builder.build().map_err(|error| Error::General(error.to_string()))?)
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let ServerTrust::Fingerprint(expected) = self.trust {
            let presented: [u8; 32] = Sha256::digest(leaf).into();
            if presented == expected {
                return Ok(ServerCertVerified::assertion());
            }
            let mismatch = OtherError(Arc::new(FingerprintMismatch { presented }));
            return Err(CertificateError::Other(mismatch).into());
        }
        // Many mirrors serve the self-signed CA certificate that `openssl req -x509` creates.
        // Nodes accept it as a leaf if it is in their trust bundle, but webpki never does.
        if let Some(trusted) = self.extra_cas.iter().find(|trusted| trusted.der == leaf.as_ref()) {
            rustls::client::verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
            return match i64::try_from(now.as_secs()).unwrap_or(i64::MAX) {
                now if now < trusted.not_before.unix_timestamp() => {
                    Err(CertificateError::NotValidYet.into())
                }
                now if now > trusted.not_after.unix_timestamp() => {
                    Err(CertificateError::Expired.into())
                }
                _ => Ok(ServerCertVerified::assertion()),
            };
        }
        let verifier = self.chain_verifier.get_or_init(|| self.load_chain_verifier()).clone()?;
        verifier.verify_server_cert(leaf, intermediates, name, ocsp, now).map_err(|error| {
            match Certificate::from_der(leaf) {
                Ok(leaf) if leaf.is_ca && leaf.is_signed_by(&leaf) => {
                    CertificateError::UnknownIssuer.into()
                }
                _ => error,
            }
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(
            message,
            leaf,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(
            message,
            leaf,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

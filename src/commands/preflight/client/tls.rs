//! A TLS handshake that accepts any certificate chain, so that it can be verified afterwards.

use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use anyhow::{Context, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio_rustls::TlsConnector;

use super::socket::{Connection, run_with_timeout};
use super::trust::CertificateChain;
use crate::base::pki::Certificate;

pub(crate) struct UnverifiedHandshake {
    pub chain: CertificateChain,
    /// An error if the handshake failed after the certificate, as when the server requires a
    /// client certificate. Send nothing confidential on it before `chain` is verified.
    pub connection: Result<Connection>,
}

/// The server responded to the ClientHello with another protocol.
#[derive(Debug)]
pub(crate) struct NotTlsError;

impl fmt::Display for NotTlsError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the server does not use TLS on this port")
    }
}

impl std::error::Error for NotTlsError {}

pub(crate) async fn perform_handshake(
    connection: Connection,
    host: &str,
) -> Result<UnverifiedHandshake> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier =
        Arc::new(CapturingVerifier { provider: provider.clone(), chain: OnceLock::new() });
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier.clone())
        .with_no_client_auth();
    let server_name = ServerName::try_from(host.to_owned())?;
    let connector = TlsConnector::from(Arc::new(config));
    let result = run_with_timeout(connector.connect(server_name, connection)).await;
    let Some((leaf, intermediates)) = verifier.chain.get() else {
        let error = result.err().context("the server presented no certificate")?;
        return Err(match find_tls_error(&error) {
            Some(rustls::Error::InvalidMessage(_)) => NotTlsError.into(),
            _ => error.context("the TLS handshake failed"),
        });
    };
    let chain = CertificateChain {
        leaf: Certificate::from_der(leaf).context("parsing the server's certificate")?,
        intermediates: intermediates.iter().flat_map(|der| Certificate::from_der(der)).collect(),
    };
    let connection = result.map(|stream| Box::new(stream) as Connection);
    Ok(UnverifiedHandshake { chain, connection })
}

/// The cause of a failed handshake, if the server responded at all.
pub(crate) fn find_tls_error(error: &anyhow::Error) -> Option<&rustls::Error> {
    error.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref()
}

#[derive(Debug)]
struct CapturingVerifier {
    provider: Arc<CryptoProvider>,
    /// The leaf and the intermediates, as DER.
    chain: OnceLock<(Vec<u8>, Vec<Vec<u8>>)>,
}

impl ServerCertVerifier for CapturingVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let intermediates = intermediates.iter().map(|der| der.to_vec()).collect();
        self.chain.get_or_init(|| (leaf.to_vec(), intermediates));
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, leaf, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, leaf, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

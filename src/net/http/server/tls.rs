//! A server's TLS configuration.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::base::text_file;

/// A server's certificate chain and key.
pub(crate) struct ServerTls(pub(super) TlsAcceptor);

impl ServerTls {
    pub(crate) fn from_files(chain: &Path, key: &Path) -> Result<Self> {
        Self::from_pem(&text_file::read_text_file(chain)?, &text_file::read_text_file(key)?)
            .with_context(|| format!("using {} and {} for TLS", chain.display(), key.display()))
    }

    pub(crate) fn from_pem(chain: &str, key: &str) -> Result<Self> {
        let chain: Vec<_> =
            CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?;
        ensure!(!chain.is_empty(), "found no PEM certificate");
        // The parser's error may quote a line of the key, so it is discarded.
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok();
        let key = key.context("found no unencrypted PEM private key")?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider);
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        Ok(Self(Arc::new(config.with_single_cert(chain, key)?).into()))
    }
}

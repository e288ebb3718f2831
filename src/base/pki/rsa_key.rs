//! RSA private keys.
//!
//! They come from the `rsa` crate, because aws-lc spends about 40 ms on gathering entropy before
//! its first key or signature.

use std::panic::resume_unwind;
use std::thread;

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rcgen::{PKCS_RSA_SHA256, PublicKeyData, SignatureAlgorithm, SigningKey};
use rsa::pkcs1::{EncodeRsaPrivateKey, EncodeRsaPublicKey};
use rsa::pkcs8::EncodePrivateKey;
use rsa::{Pkcs1v15Sign, PrivateKey};
use sha2::{Digest, Sha256};

use super::random::generate_random_bytes;
use super::read::encode_pem;

#[derive(Clone, Copy)]
pub(crate) enum RsaKeySize {
    Bits2048 = 2048,
    Bits4096 = 4096,
}

/// The PEM format of a private key.
#[derive(Clone, Copy)]
pub(crate) enum KeyEncoding {
    /// `RSA PRIVATE KEY`.
    Pkcs1,
    /// `PRIVATE KEY`.
    Pkcs8,
}

pub(crate) struct RsaKey {
    private_key: PrivateKey,
    /// In PKCS#1.
    public_key_der: Vec<u8>,
    encoding: KeyEncoding,
}

impl RsaKey {
    /// A 2048-bit key in PKCS#1.
    pub(crate) fn generate() -> Result<Self> {
        Self::generate_key(RsaKeySize::Bits2048, KeyEncoding::Pkcs1)
    }

    /// Generates one key for each of `sizes`, in parallel.
    pub(crate) fn generate_keys<const N: usize>(
        sizes: [RsaKeySize; N],
        encoding: KeyEncoding,
    ) -> Result<[Self; N]> {
        let keys: Result<Vec<_>> = thread::scope(|scope| {
            let threads = sizes.map(|size| scope.spawn(move || Self::generate_key(size, encoding)));
            let results = threads.into_iter().map(|thread| thread.join());
            results.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).collect()
        });
        keys?.try_into().ok().context("generating RSA keys")
    }

    fn generate_key(size: RsaKeySize, encoding: KeyEncoding) -> Result<Self> {
        let mut generator = StdRng::from_seed(generate_random_bytes()?);
        let private_key =
            PrivateKey::new(&mut generator, size as usize).context("generating an RSA key")?;
        let public_key_der = private_key.to_public_key().to_pkcs1_der()?.into_vec();
        Ok(Self { private_key, public_key_der, encoding })
    }

    pub(super) fn to_pem(&self) -> Result<String> {
        let (label, der) = match self.encoding {
            KeyEncoding::Pkcs1 => ("RSA PRIVATE KEY", self.private_key.to_pkcs1_der()?),
            KeyEncoding::Pkcs8 => ("PRIVATE KEY", self.private_key.to_pkcs8_der()?),
        };
        Ok(encode_pem(label, der.as_bytes()))
    }
}

impl PublicKeyData for RsaKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public_key_der
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_RSA_SHA256
    }
}

impl SigningKey for RsaKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let signature =
            self.private_key.sign(Pkcs1v15Sign::new::<Sha256>(), &Sha256::digest(message));
        signature.map_err(|_| rcgen::Error::RemoteKeyError)
    }
}

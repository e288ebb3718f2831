//! OpenPGP keys, and whether one of them signed some data.

use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use pgp::composed::{
    CleartextSignedMessage, Deserializable, DetachedSignature, Message, SignedPublicKey,
};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::ser::Serialize;
use pgp::types::{ExpirationDuration, KeyDetails, Tag, Timestamp, VerifyingKey};

use crate::base::text_file;

const KEY_BLOCK_HEADER: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const CLEARTEXT_HEADER: &[u8] = b"-----BEGIN PGP SIGNED MESSAGE-----";

#[derive(Clone, Default)]
pub(crate) struct Keyring(Vec<SignedPublicKey>);

impl Keyring {
    /// Reads binary keys, or armored ones with any text around them, as Red Hat publishes its own.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let mut keys = Vec::new();
        // Only a binary key starts with such a byte; a byte order mark starts with a higher one.
        if bytes.first().is_some_and(|first| (0x80..0xe0).contains(first)) {
            keys.extend(SignedPublicKey::from_bytes_many(bytes)?.map_while(Result::ok));
        } else {
            for block in text_file::read_text_stream(bytes)?.split(KEY_BLOCK_HEADER).skip(1) {
                let lines: Vec<_> = block.lines().map(str::trim).collect();
                let block = format!("{KEY_BLOCK_HEADER}{}\n", lines.join("\n"));
                // A key of an unsupported type must not hide the others.
                if let Ok((found, _)) = SignedPublicKey::from_armor_many(block.as_bytes()) {
                    keys.extend(found.map_while(Result::ok));
                }
            }
        }
        ensure!(
            !keys.is_empty(),
            "the file contains no OpenPGP public key; create one with `gpg --export`"
        );
        Ok(Self(keys))
    }

    /// Only the key with this fingerprint, if there is one.
    pub(crate) fn filter_by_fingerprint(mut self, fingerprint: &str) -> Option<Self> {
        self.0.retain(|key| format_fingerprint(key) == fingerprint);
        (!self.0.is_empty()).then_some(self)
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.0.iter().map(Serialize::to_bytes).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// The data, if one of these keys signed it, or `None` if none of them is an issuer. One valid
    /// signature is enough, as files are signed twice during a key rotation.
    pub(crate) fn verify_message<'a>(
        &self,
        message: &'a SignedMessage,
    ) -> Result<Option<&'a [u8]>> {
        let mut outcome = Ok(None);
        for signature in &message.signatures {
            for key in &self.0 {
                match verify_with_key(key, signature, &message.data) {
                    Some(Ok(())) => return Ok(Some(&message.data)),
                    Some(Err(error)) => outcome = Err(error),
                    None => {}
                }
            }
        }
        outcome
    }
}

/// Data and its signatures, not yet verified.
pub(crate) struct SignedMessage {
    data: Vec<u8>,
    signatures: Vec<Signature>,
}

impl SignedMessage {
    /// Reads a message that contains its data: binary, armored or clear-signed.
    pub(crate) fn from_inline(signed: &[u8]) -> Result<Self> {
        let message = Self::parse_inline(signed).ok();
        message.context("the file is not a valid OpenPGP signed message")
    }

    fn parse_inline(signed: &[u8]) -> Result<Self> {
        if signed.trim_ascii_start().starts_with(CLEARTEXT_HEADER) {
            let (message, _) = CleartextSignedMessage::from_armor(signed.trim_ascii_start())?;
            let signatures = message.signatures().to_owned();
            return Ok(Self { data: message.signed_text().into_bytes(), signatures });
        }
        let mut message = Message::from_reader(signed)?.0.decompress()?;
        // The limit matters: the message is compressed, and not yet known to be genuine.
        let data = text_file::read_limited_bytes(&mut message)?;
        let Message::Signed { reader, .. } = &message else { bail!("the message is not signed") };
        let packets = reader.signatures()?.unwrap_or_default();
        let signatures = packets.iter().map(|packet| packet.signature().clone()).collect();
        Ok(Self { data, signatures })
    }

    /// Reads a signature, binary or armored, of separate `data`.
    pub(crate) fn from_detached(signature: &[u8], data: Vec<u8>) -> Result<Self> {
        let signatures = DetachedSignature::from_reader_many(signature).and_then(|(packets, _)| {
            packets.map(|packet| Ok(packet?.signature)).collect::<Result<Vec<_>, _>>()
        });
        let signatures = signatures.ok().filter(|signatures| !signatures.is_empty());
        Ok(Self {
            data,
            signatures: signatures.context("the file is not a valid OpenPGP signature")?,
        })
    }

    /// The unverified issuers: fingerprints, or key IDs, which are suffixes of fingerprints.
    pub(crate) fn list_issuers(&self) -> Vec<String> {
        self.signatures.iter().filter_map(format_issuer).collect()
    }
}

fn format_issuer(signature: &Signature) -> Option<String> {
    let fingerprint = signature.issuer_fingerprint().first().map(hex::encode_upper);
    fingerprint.or(signature.issuer_key_id().first().map(hex::encode_upper))
}

/// `None` if the signature is not from this key or a signing subkey of it.
fn verify_with_key(
    key: &SignedPublicKey,
    signature: &Signature,
    data: &[u8],
) -> Option<Result<()>> {
    let primary = &key.primary_key;
    let mut subkeys = key.public_subkeys.iter().filter(|subkey| is_issuer(*subkey, signature));
    let subkey = subkeys.find(|subkey| {
        subkey.signatures.iter().any(|binding| binding.key_flags().sign())
            && subkey.verify_bindings(primary).is_ok()
    });
    let verified = match subkey {
        Some(subkey) => verify_data(subkey, signature, data)
            .and_then(|()| check_key_validity(subkey, subkey.signatures.iter(), signature)),
        None if is_issuer(primary, signature) => verify_data(primary, signature, data),
        None => return None,
    };
    let direct = key.details.revocation_signatures.iter().chain(&key.details.direct_signatures);
    let certifications = key.details.users.iter().flat_map(|user| {
        user.signatures.iter().filter(|certification| {
            certification.verify_certification(primary, Tag::UserId, &user.id).is_ok()
        })
    });
    let self_signatures =
        direct.filter(|candidate| candidate.verify_key(primary).is_ok()).chain(certifications);
    let verified = verified.and_then(|()| check_key_validity(primary, self_signatures, signature));
    Some(verified.with_context(|| format!("verifying with key {}", format_fingerprint(key))))
}

fn verify_data(key: &impl VerifyingKey, signature: &Signature, data: &[u8]) -> Result<()> {
    use HashAlgorithm::{Md5, Ripemd160, Sha1};
    ensure!(
        !matches!(signature.hash_alg(), Some(Md5 | Sha1 | Ripemd160)),
        "the signature uses an insecure hash (MD5, SHA-1 or RIPEMD-160); sign with SHA-256"
    );
    ensure!(
        signature.verify(key, data).is_ok(),
        "the signature does not match: the file was modified after it was signed"
    );
    let now = Timestamp::try_from(SystemTime::now())?;
    let created = signature.created().unwrap_or(now);
    ensure!(
        !is_expired(created, signature.signature_expiration_time(), now),
        "the signature has expired"
    );
    Ok(())
}

/// Checks revocation and expiry from the self-signatures. Releases outlive keys, so a key need only have been
/// valid when it signed.
fn check_key_validity<'a>(
    key: &impl KeyDetails,
    self_signatures: impl Iterator<Item = &'a Signature>,
    signature: &Signature,
) -> Result<()> {
    use SignatureType::{KeyRevocation, SubkeyRevocation};
    let self_signatures: Vec<_> = self_signatures.collect();
    let is_revoked = self_signatures
        .iter()
        .any(|packet| matches!(packet.typ(), Some(KeyRevocation | SubkeyRevocation)));
    ensure!(!is_revoked, "the key is revoked");
    let newest =
        self_signatures.iter().max_by_key(|packet| packet.created().map(Timestamp::as_secs));
    let lifetime = newest.and_then(|packet| packet.key_expiration_time());
    let signed_at = signature.created().context("the signature has no creation time")?;
    ensure!(
        !is_expired(key.created_at(), lifetime, signed_at),
        "the key had expired when the signature was made; get a renewed copy of the key"
    );
    Ok(())
}

fn is_expired(start: Timestamp, lifetime: Option<ExpirationDuration>, time: Timestamp) -> bool {
    matches!(lifetime, Some(ExpirationDuration::Expiring { duration })
        if time.as_secs().saturating_sub(start.as_secs()) > duration.get())
}

fn is_issuer(key: &impl KeyDetails, signature: &Signature) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

fn format_fingerprint(key: &SignedPublicKey) -> String {
    hex::encode_upper(key.fingerprint().as_bytes())
}

#[cfg(test)]
mod tests;

//! A fresh OpenPGP key, and signatures in each format.

use pgp::composed::{
    ArmorOptions, CleartextSignedMessage, DetachedSignature, KeyType, MessageBuilder,
    SecretKeyParamsBuilder, SignedSecretKey,
};
use pgp::crypto::hash::HashAlgorithm::Sha256;
use pgp::ser::Serialize;
use pgp::types::{CompressionAlgorithm, KeyDetails, Password};
use rand::rng;
use serde_json::json;

#[derive(Clone, Copy, Debug)]
pub(crate) enum SignatureFormat {
    Inline,
    Armored,
    ClearSigned,
    Detached,
    DetachedArmored,
}

pub(crate) struct Signer(SignedSecretKey);

impl Signer {
    pub(crate) fn generate() -> Self {
        let mut parameters = SecretKeyParamsBuilder::default();
        parameters.key_type(KeyType::Ed25519Legacy).can_sign(true).primary_user_id("test".into());
        Self(parameters.build().unwrap().generate(&mut rng()).unwrap())
    }

    pub(crate) fn export_public_key(&self) -> String {
        self.0.to_public_key().to_armored_string(ArmorOptions::default()).unwrap()
    }

    pub(crate) fn fingerprint(&self) -> String {
        hex::encode_upper(self.0.fingerprint())
    }

    pub(crate) fn sign_text(&self, format: SignatureFormat, text: &str) -> Vec<u8> {
        let (key, password, armor) =
            (&self.0.primary_key, Password::empty(), ArmorOptions::default());
        let mut message = MessageBuilder::from_bytes("", text.to_owned());
        message.compression(CompressionAlgorithm::ZIP).sign(key, Password::empty(), Sha256);
        let detached = DetachedSignature::sign_binary_data(
            &mut rng(),
            key,
            &password,
            Sha256,
            text.as_bytes(),
        );
        match format {
            SignatureFormat::Inline => message.to_vec(&mut rng()),
            SignatureFormat::Armored => {
                message.to_armored_string(&mut rng(), armor).map(Into::into)
            }
            SignatureFormat::ClearSigned => {
                CleartextSignedMessage::sign(&mut rng(), text, key, &password)
                    .unwrap()
                    .to_armored_bytes(armor)
            }
            SignatureFormat::Detached => detached.unwrap().to_bytes(),
            SignatureFormat::DetachedArmored => detached.unwrap().to_armored_bytes(armor),
        }
        .unwrap()
    }

    /// The signature of the image with this digest, which it calls `name`.
    pub(crate) fn sign_image(&self, name: &str, digest: &str) -> Vec<u8> {
        let critical = json!({
            "type": "atomic container signature",
            "image": {"docker-manifest-digest": digest},
            "identity": {"docker-reference": name},
        });
        self.sign_text(SignatureFormat::Inline, &json!({"critical": critical}).to_string())
    }
}

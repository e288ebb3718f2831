//! OpenPGP signatures of checksum files and of release images.

mod image_signature;
mod keyring;
mod pinned_keys;
mod verifier;

pub(crate) use self::image_signature::verify_image_signature;
pub(crate) use self::keyring::SignedMessage;
pub(crate) use self::verifier::{SignaturePolicy, SignatureVerifier};

//! Decides which signers are trusted.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result, ensure};

use super::keyring::{Keyring, SignedMessage};
use super::pinned_keys::list_pinned_keys;
use crate::base::text_file::read_limited_bytes;
use crate::model::release::Release;
use crate::net::http::HttpClient;
use crate::store::cache::Cache;

/// Which keys are trusted besides the publisher's, and where signatures are found.
#[derive(Clone, Default)]
pub(crate) struct SignaturePolicy {
    /// Files of additional OpenPGP public keys.
    pub trust_key: Vec<PathBuf>,
    /// URLs or paths that replace the signature stores listed in the release image.
    pub signature_store: Vec<String>,
    /// Whether a release without a trusted signature is accepted.
    pub allow_unsigned: bool,
    /// The cluster's `ocMirrorResources`, which may contain the release's signature.
    pub oc_mirror_resources: Option<PathBuf>,
}

pub(crate) struct SignatureVerifier {
    policy: SignaturePolicy,
    user_keys: Keyring,
    pub(super) client: HttpClient,
    pub(super) cache: Cache,
    /// A command uses one release, but may verify it in several steps.
    unsigned_warning: Once,
}

impl SignatureVerifier {
    pub(crate) fn new(policy: &SignaturePolicy, client: HttpClient, cache: Cache) -> Result<Self> {
        let mut user_keys = Keyring::default();
        for path in &policy.trust_key {
            let context = || format!("reading --trust-key {}", path.display());
            user_keys.extend(read_key_file(path).with_context(context)?);
        }
        Ok(Self { policy: policy.clone(), user_keys, client, cache, unsigned_warning: Once::new() })
    }

    pub(crate) fn policy(&self) -> &SignaturePolicy {
        &self.policy
    }

    /// The data of `message`, or `None` if no key that is trusted for `release` signed it.
    /// `candidate_keys` are untrusted texts that may contain the publisher's key.
    pub(crate) async fn verify_message<'a>(
        &self,
        message: &'a SignedMessage,
        release: &Release,
        candidate_keys: &[String],
    ) -> Result<Option<&'a [u8]>> {
        if let Some(data) = self.user_keys.verify_message(message)? {
            return Ok(Some(data));
        }
        let issuers = message.list_issuers();
        let pinned_key = list_pinned_keys(release)
            .iter()
            .find(|key| issuers.iter().any(|issuer| key.fingerprint.ends_with(issuer)));
        let Some(pinned_key) = pinned_key else { return Ok(None) };
        let keyring = match pinned_key.read_local_key(&self.cache) {
            Some(keyring) => keyring,
            None => pinned_key.fetch_key(candidate_keys, &self.cache, &self.client).await?,
        };
        keyring.verify_message(message)
    }

    /// Rejects `subject`, which has no trusted signature, unless the policy allows that. `fix`
    /// applies if it has no signature at all.
    pub(crate) fn ensure_unsigned_allowed(
        &self,
        subject: &str,
        untrusted_keys: &[String],
        fix: &str,
    ) -> Result<()> {
        let problem = match untrusted_keys {
            [] => format!("has no signature; {fix}"),
            keys => format!(
                "is signed by the untrusted key {}; to trust it, pass it with --trust-key FILE",
                keys.join(" and ")
            ),
        };
        ensure!(self.policy.allow_unsigned, "{subject} {problem}, or else pass --allow-unsigned");
        self.unsigned_warning
            .call_once(|| log::warn!("accepting {subject} without a trusted signature"));
        Ok(())
    }
}

fn read_key_file(path: &Path) -> Result<Keyring> {
    Keyring::parse(&read_limited_bytes(File::open(path)?)?)
}

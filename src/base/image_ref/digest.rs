//! Content digests.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::base::chunks::for_each_chunk;

/// `sha256:HEX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Digest(pub [u8; 32]);

impl Digest {
    pub(crate) fn from_content(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Hashes the remainder of `reader`.
    pub(crate) fn from_reader(reader: impl Read) -> io::Result<Self> {
        let mut hasher = Sha256::new();
        for_each_chunk(reader, |chunk| {
            hasher.update(chunk);
            io::Result::Ok(())
        })?;
        Ok(Self(hasher.finalize().into()))
    }

    pub(crate) fn to_hex(self) -> String {
        hex::encode(self.0)
    }

    /// The tag under which sigstore stores the signatures of this manifest.
    pub(crate) fn to_signature_tag(self) -> String {
        format!("sha256-{}.sig", self.to_hex())
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = text.strip_prefix("sha256:").and_then(|hex| hex::FromHex::from_hex(hex).ok());
        bytes.map(Self).with_context(|| format!("{text:?} is not `sha256:` and 64 hex digits"))
    }
}

impl TryFrom<String> for Digest {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "sha256:{}", self.to_hex())
    }
}

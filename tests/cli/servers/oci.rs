//! Digests and manifests, implemented independently of the code under test.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Digest(pub [u8; 32]);

impl Digest {
    pub(crate) fn from_content(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub(crate) fn to_hex(self) -> String {
        hex::encode(self.0)
    }

    pub(crate) fn to_signature_tag(self) -> String {
        format!("sha256-{}.sig", self.to_hex())
    }
}

impl FromStr for Digest {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text.trim_start_matches("sha256:")).map(Self)
    }
}

impl TryFrom<String> for Digest {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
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

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    pub media_type: String,
    pub digest: Digest,
    pub size: usize,
}

impl Descriptor {
    pub(crate) fn from_bytes(media_type: &str, bytes: &[u8]) -> Self {
        let digest = Digest::from_content(bytes);
        Self { media_type: media_type.to_owned(), digest, size: bytes.len() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub bytes: Vec<u8>,
    pub digest: Digest,
    pub media_type: String,
    pub config: Option<Descriptor>,
    pub layers: Vec<Descriptor>,
    pub children: Vec<Descriptor>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ManifestFields {
    media_type: String,
    config: Option<Descriptor>,
    layers: Vec<Descriptor>,
    manifests: Vec<Descriptor>,
}

impl Manifest {
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        let fields: ManifestFields = serde_json::from_slice(bytes).unwrap();
        Self {
            bytes: bytes.to_vec(),
            digest: Digest::from_content(bytes),
            media_type: fields.media_type,
            config: fields.config,
            layers: fields.layers,
            children: fields.manifests,
        }
    }

    pub(crate) fn iter_blobs(&self) -> impl Iterator<Item = &Descriptor> {
        self.config.iter().chain(&self.layers)
    }

    pub(crate) fn to_descriptor(&self) -> Descriptor {
        Descriptor::from_bytes(&self.media_type, &self.bytes)
    }
}

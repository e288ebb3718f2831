//! The publishers' keys. Only their fingerprints are built in, so a key may come from any source.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::keyring::Keyring;
use crate::model::release::Release;
use crate::net::http::HttpClient;
use crate::store::cache::{Cache, staged};

const MAX_KEY_BYTES: usize = 1 << 20;

pub(crate) struct PinnedKey {
    pub fingerprint: &'static str,
    /// Where RHEL installs the key.
    pub file: Option<&'static str>,
    pub url: &'static str,
}

const RED_HAT_KEYS: &[PinnedKey] = &[
    PinnedKey {
        fingerprint: "567E347AD0044ADE55BA8A5F199E2F91FD431D51",
        file: Some("/etc/pki/rpm-gpg/RPM-GPG-KEY-redhat-release"),
        url: "https://access.redhat.com/security/data/fd431d51.txt",
    },
    // Signs previews.
    PinnedKey {
        fingerprint: "B08B659EE86AF623BC90E8DB938A80CAF21541EB",
        file: Some("/etc/pki/rpm-gpg/RPM-GPG-KEY-redhat-beta"),
        url: "https://www.redhat.com/security/data/f21541eb.txt",
    },
];

macro_rules! openshift_ci_keys {
    ($($fingerprint:literal $suffix:literal,)*) => {
        &[$(PinnedKey {
            fingerprint: $fingerprint,
            file: None,
            url: concat!(
                "https://raw.githubusercontent.com/openshift/cluster-update-keys/main/keys/",
                "verifier-public-key-openshift-ci",
                $suffix
            ),
        }),*]
    };
}

/// OpenShift's CI signs OKD's release images, with a new key every two years.
const OKD_KEYS: &[PinnedKey] = openshift_ci_keys![
    "D04761B116203B0C0859B61628B76E05B923888E" "",
    "20CCC7AD272DCD3AA169F12A65C28371F55D29A9" "-2",
    "FE526D8F6FEDC123BE219E45CF4B45E2071F0337" "-3",
    "6A9588F07F2D3AE7973AD2A9193E53CCD2E2F7A4" "-4",
];

/// The keys that may sign this release.
pub(crate) fn list_pinned_keys(release: &Release) -> &'static [PinnedKey] {
    if release.is_okd() { OKD_KEYS } else { RED_HAT_KEYS }
}

impl PinnedKey {
    /// Reads the key from the cache or from this host's RPM keys.
    pub(crate) fn read_local_key(&self, cache: &Cache) -> Option<Keyring> {
        let paths = [Some(cache.get_key_path(self.fingerprint)), self.file.map(PathBuf::from)];
        paths.into_iter().flatten().find_map(|path| self.find_in_keyring(&fs::read(path).ok()?))
    }

    /// Finds the key among `candidate_keys` or downloads it, and caches it.
    pub(crate) async fn fetch_key(
        &self,
        candidate_keys: &[String],
        cache: &Cache,
        client: &HttpClient,
    ) -> Result<Keyring> {
        let path = cache.get_key_path(self.fingerprint);
        let key = match candidate_keys.iter().find_map(|text| self.find_in_keyring(text.as_bytes()))
        {
            Some(key) => key,
            None => self.download_key(client).await.with_context(|| {
                let Self { fingerprint, url, .. } = self;
                let path = path.display();
                format!("downloading key {fingerprint} from {url} (or copy that file to {path})")
            })?,
        };
        staged::write_cache_file(&path, &key.to_bytes()?)?;
        Ok(key)
    }

    async fn download_key(&self, client: &HttpClient) -> Result<Keyring> {
        let bytes = client.get_bytes(self.url, MAX_KEY_BYTES).await?.context("HTTP 404")?;
        self.find_in_keyring(&bytes).context("the file contains no key with that fingerprint")
    }

    fn find_in_keyring(&self, bytes: &[u8]) -> Option<Keyring> {
        Keyring::parse(bytes).ok()?.filter_by_fingerprint(self.fingerprint)
    }
}

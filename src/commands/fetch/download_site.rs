//! Binaries from a download site, authenticated by its signed checksum file.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use super::progress::start_spinner;
use super::signature::{SignatureVerifier, SignedMessage};
use super::transfer::VerifiedDownload;
use crate::base::text_file::read_text_stream;
use crate::model::release::{Architecture, Release};
use crate::net::http::HttpClient;
use crate::store::cache::staged::Provenance;
use crate::store::cache::tool::{HostPlatform, Tool};

/// 5.x is published under this path too (openshift-eng/art-tools b5ebac8f50, pipelines/promote.py).
const OCP_SITE: &str = "https://mirror.openshift.com/pub/openshift-v4";
const OKD_SITE: &str = "https://github.com/okd-project/okd/releases/download";
const CHECKSUM_FILE: &str = "sha256sum.txt";
const MAX_METADATA_BYTES: usize = 1 << 20;

pub(crate) struct DownloadSite {
    client: HttpClient,
    /// `None` for the publisher's site.
    custom_url: Option<String>,
}

/// The directory of one version, with its authenticated checksums.
pub(crate) struct ReleaseDirectory<'a> {
    client: &'a HttpClient,
    url: String,
    version: &'a Release,
    architecture: Architecture,
    checksums: HashMap<String, String>,
    is_signed: bool,
}

struct ChecksumFile {
    content: Vec<u8>,
    is_signed: bool,
}

impl DownloadSite {
    pub(crate) fn new(client: HttpClient, custom_url: Option<String>) -> Self {
        Self { client, custom_url }
    }

    pub(crate) fn is_custom(&self) -> bool {
        self.custom_url.is_some()
    }

    /// The current version of `channel`, if the site has that channel. Its directory is
    /// overwritten file by file, so nothing else is read from there.
    pub(crate) async fn read_channel(
        &self,
        release: &Release,
        channel: &str,
        architecture: Architecture,
    ) -> Result<Option<Release>> {
        let _spinner = start_spinner(&format!("{channel}/release.txt"));
        for is_preview in [false, true] {
            let url = self.format_channel_url(channel, architecture, is_preview);
            let Some(bytes) = self.download_metadata(&url).await? else { continue };
            let version = parse_release_name(&bytes)
                .filter(|version| release.includes_version(version))
                .with_context(|| {
                    format!("{url} does not specify a version of {}", release.minor_version())
                })?;
            return Ok(Some(version));
        }
        Ok(None)
    }

    pub(crate) fn format_channel_url(
        &self,
        channel: &str,
        architecture: Architecture,
        is_preview: bool,
    ) -> String {
        format!("{}/{channel}/release.txt", self.format_ocp_url(architecture, is_preview))
    }

    pub(crate) async fn read_release_directory<'a>(
        &'a self,
        version: &'a Release,
        architecture: Architecture,
        verifier: &SignatureVerifier,
    ) -> Result<ReleaseDirectory<'a>> {
        let parent_url = if version.is_okd() {
            self.custom_url.as_deref().unwrap_or(OKD_SITE).to_owned()
        } else {
            self.format_ocp_url(architecture, version.is_engineering_candidate())
        };
        let url = format!("{parent_url}/{version}");
        let checksum_url = format!("{url}/{CHECKSUM_FILE}");
        let ChecksumFile { content, is_signed } =
            self.read_checksum_file(&checksum_url, version, verifier).await?;
        let checksums: HashMap<_, _> =
            read_text_stream(&content[..])?.lines().filter_map(parse_checksum_line).collect();
        // Otherwise another version's signed file could authenticate the unversioned archive names.
        let version_suffix = format!("-{version}.tar.gz");
        ensure!(
            checksums.keys().any(|name| name.ends_with(&version_suffix)),
            "{checksum_url} lists no archive of version {version}"
        );
        let client = &self.client;
        Ok(ReleaseDirectory { client, url, version, architecture, checksums, is_signed })
    }

    async fn read_checksum_file(
        &self,
        url: &str,
        version: &Release,
        verifier: &SignatureVerifier,
    ) -> Result<ChecksumFile> {
        let spinner = start_spinner(CHECKSUM_FILE);
        let extensions = if version.is_okd() { ["asc", "gpg"] } else { ["gpg", "asc"] };
        let [default_url, fallback_url] = extensions.map(|extension| format!("{url}.{extension}"));
        let (content, mut signature) =
            tokio::try_join!(self.download_metadata(url), self.download_metadata(&default_url))?;
        let mut signature_url = &default_url;
        if signature.is_none() {
            signature_url = &fallback_url;
            signature = self.download_metadata(signature_url).await?;
        }
        drop(spinner);
        let content = content.with_context(|| {
            format!("the download site has no release {version}: {url} was not found")
        })?;

        let mut untrusted_keys = Vec::new();
        if let Some(signature) = signature {
            let context = || format!("verifying {signature_url}");
            let message = SignedMessage::from_inline(&signature)
                .or_else(|_| SignedMessage::from_detached(&signature, content.clone()))
                .with_context(context)?;
            let signed = verifier.verify_message(&message, version, &[]).await;
            if let Some(signed_content) = signed.with_context(context)? {
                return Ok(ChecksumFile { content: signed_content.to_vec(), is_signed: true });
            }
            untrusted_keys = message.list_issuers();
        }
        let fix = format!("put the publisher's signature at {default_url}");
        verifier.ensure_unsigned_allowed(url, &untrusted_keys, &fix)?;
        Ok(ChecksumFile { content, is_signed: false })
    }

    /// A small file, or `None` for HTTP 404. These are the first requests to an unreachable site.
    async fn download_metadata(&self, url: &str) -> Result<Option<Vec<u8>>> {
        let help = "behind a proxy, set HTTPS_PROXY; without internet access, pass a copy of the \
                    site with --download-site, or a bundle from `mirror save` with --from";
        let bytes = self.client.get_bytes(url, MAX_METADATA_BYTES).await;
        bytes.map_err(|error| anyhow!("{error:#}\nhelp: {help}"))
    }

    fn format_ocp_url(&self, architecture: Architecture, is_preview: bool) -> String {
        let site = self.custom_url.as_deref().unwrap_or(OCP_SITE);
        let product = if is_preview { "ocp-dev-preview" } else { "ocp" };
        format!("{site}/{}/clients/{product}", architecture.linux_name())
    }
}

impl ReleaseDirectory<'_> {
    pub(crate) async fn download_tool(&self, tool: Tool, destination: &Path) -> Result<()> {
        let host = HostPlatform::detect_current()?;
        let names = tool.list_archive_names(host, self.architecture, self.version)?;
        let (name, sha256) = names
            .iter()
            .find_map(|name| self.checksums.get_key_value(name))
            .with_context(|| format!("{}/{CHECKSUM_FILE} does not list {}", self.url, names[0]))?;
        let url = format!("{}/{name}", self.url);
        let provenance = Provenance { is_signed: self.is_signed, image: None, is_for_rhel8: false };
        VerifiedDownload::new(self.client, &url, sha256)
            .unpack_binary(destination, &provenance)
            .await
            .with_context(|| format!("fetching {url}"))
    }
}

/// The exact version in the `Name:` line of a release.txt.
fn parse_release_name(bytes: &[u8]) -> Option<Release> {
    let text = read_text_stream(bytes).ok()?;
    let version: Release =
        text.lines().find_map(|line| line.strip_prefix("Name:"))?.parse().ok()?;
    version.exact_version().is_some().then_some(version)
}

/// The file name and checksum in a line of `sha256sum` output.
fn parse_checksum_line(line: &str) -> Option<(String, String)> {
    let (checksum, name) = line.trim().split_once(' ')?;
    Some((name.trim_start_matches([' ', '*']).to_owned(), checksum.to_owned()))
}

//! Reads manifests, tags and blobs from a registry.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, LINK};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::Url;

use super::client::{DIGEST_HEADER, RegistryClient, parse_header};
use super::manifest::{Descriptor, Manifest, is_list_media_type};
use crate::base::image_ref::{Digest, ImageReference, Repository};
use crate::net::http::Download;

const MAX_TAG_PAGE_BYTES: usize = 32 << 20;

pub(crate) struct ManifestHead {
    pub digest: Digest,
    pub is_list: bool,
}

#[derive(Default)]
struct TagPage {
    tags: Vec<String>,
    next_url: Option<Url>,
}

impl RegistryClient {
    /// The manifest, verified against the digest of `image` if it has one. `None` on HTTP 404.
    pub(crate) async fn get_manifest(&self, image: &ImageReference) -> Result<Option<Manifest>> {
        let manifest = self.http.retry_within_limit(|| self.download_manifest(image)).await?;
        if let Some((manifest, expected)) = manifest.as_ref().zip(image.digest) {
            ensure!(
                manifest.digest == expected,
                "manifest {expected} is corrupt: {} sent content with digest {}",
                image.repository.host,
                manifest.digest
            );
        }
        Ok(manifest)
    }

    /// Downloads the manifest only if the registry's headers are incomplete. `None` on HTTP 404.
    pub(crate) async fn head_manifest(
        &self,
        image: &ImageReference,
    ) -> Result<Option<ManifestHead>> {
        let response =
            self.http.retry_within_limit(|| self.request_manifest(Method::HEAD, image)).await?;
        let Some(response) = response else { return Ok(None) };
        if let Some(digest) = parse_header(&response, DIGEST_HEADER)
            && let Some(media_type) = parse_header::<String>(&response, CONTENT_TYPE.as_str())
        {
            let is_list = is_list_media_type(&media_type);
            return Ok(Some(ManifestHead { digest, is_list }));
        }
        let manifest = self.get_manifest(image).await?;
        Ok(manifest
            .map(|manifest| ManifestHead { digest: manifest.digest, is_list: manifest.is_list() }))
    }

    pub(crate) async fn list_tags(&self, repository: &Repository) -> Result<Vec<String>> {
        let mut tags = BTreeSet::new();
        let mut next_url = Some(self.build_url(repository, "tags/list").await?);
        while let Some(url) = next_url {
            let page = self.http.retry_within_limit(|| self.get_tag_page(repository, &url)).await?;
            let previous_count = tags.len();
            tags.extend(page.tags);
            // A page without new tags ends the list, even if the links form a loop.
            next_url = page.next_url.filter(|_| tags.len() > previous_count);
        }
        Ok(tags.into_iter().collect())
    }

    /// Whether `repository` has a blob with this digest and size.
    pub(crate) async fn has_blob(
        &self,
        repository: &Repository,
        digest: Digest,
        size: u64,
    ) -> Result<bool> {
        let url = self.build_url(repository, &format!("blobs/{digest}")).await?;
        let response = self
            .http
            .retry_within_limit(|| {
                self.send_lookup(repository, self.http.build_request(Method::HEAD, url.clone()))
            })
            .await?;
        Ok(response.is_some_and(|response| {
            parse_header(&response, CONTENT_LENGTH.as_str())
                .is_none_or(|length: u64| length == size)
        }))
    }

    /// Prepares the download of a blob. The caller verifies its digest.
    pub(crate) fn download_blob(&self, repository: &Repository, blob: &Descriptor) -> Download {
        let registry = self.for_blob(blob);
        let digest = blob.digest;
        let scope = self.build_pull_scope(repository);
        registry.http.clone().prepare_download_with(move |headers| {
            let registry = registry.clone();
            let scope = scope.clone();
            async move {
                let url = registry.build_url(&scope.repository, &format!("blobs/{digest}")).await?;
                let request = registry.http.build_request(Method::GET, url).headers(headers);
                registry.send_authorized(&scope, request).await
            }
        })
    }

    async fn download_manifest(&self, image: &ImageReference) -> Result<Option<Manifest>> {
        let Some(response) = self.request_manifest(Method::GET, image).await? else {
            return Ok(None);
        };
        Manifest::parse(self.http.read_body(response, Manifest::MAX_BYTES).await?).map(Some)
    }

    async fn request_manifest(
        &self,
        method: Method,
        image: &ImageReference,
    ) -> Result<Option<Response>> {
        let endpoint = format!("manifests/{}", image.get_digest_or_tag());
        let url = self.build_url(&image.repository, &endpoint).await?;
        let request =
            self.http.build_request(method, url).header(ACCEPT, Manifest::ACCEPTED_MEDIA_TYPES);
        self.send_lookup(&image.repository, request).await
    }

    async fn get_tag_page(&self, repository: &Repository, url: &Url) -> Result<TagPage> {
        let request = self.http.build_request(Method::GET, url.clone());
        let Some(response) = self.send_lookup(repository, request).await? else {
            return Ok(TagPage::default());
        };
        let link: Option<String> = parse_header(&response, LINK.as_str());
        let next_url = link.and_then(|link| url.join(link.split(['<', '>']).nth(1)?).ok());
        let body = self.http.read_body(response, MAX_TAG_PAGE_BYTES).await?;
        let document: Value = serde_json::from_slice(&body)
            .with_context(|| format!("parsing the tag list of {repository}"))?;
        // Nexus lists nulls among the tags, and Artifactory lists digests.
        let names = document["tags"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let tags = names.filter(|name| !name.contains(':')).map(str::to_owned).collect();
        Ok(TagPage { tags, next_url })
    }

    /// `None` on HTTP 404, whatever the body: Harbor uses nonstandard error codes.
    async fn send_lookup(
        &self,
        repository: &Repository,
        request: RequestBuilder,
    ) -> Result<Option<Response>> {
        let scope = self.build_pull_scope(repository);
        let response = self.send_authorized(&scope, request).await?;
        match response.status() {
            StatusCode::OK => Ok(Some(response)),
            StatusCode::NOT_FOUND => Ok(None),
            _ => Err(self.to_response_error(&scope, response).await),
        }
    }
}

//! Writes and deletes manifests, and mounts blobs.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Method, Response, StatusCode};
use url::Url;

use super::auth::TokenScope;
use super::client::{DIGEST_HEADER, RegistryClient, parse_header};
use super::manifest::Manifest;
use crate::base::image_ref::{Digest, ImageReference, Repository};
use crate::net::http::RequestError;

/// A registry may reject a manifest for a moment, until it sees a blob that was just written.
const BLOB_VISIBILITY_DELAY: Duration = Duration::from_secs(1);

impl RegistryClient {
    pub(crate) async fn put_manifest(
        &self,
        image: &ImageReference,
        manifest: &Manifest,
    ) -> Result<()> {
        let scope = TokenScope::for_push(&image.repository);
        let endpoint = format!("manifests/{}", image.get_digest_or_tag());
        let url = self.build_url(&image.repository, &endpoint).await?;
        let mut response = self.send_manifest(&scope, &url, manifest).await?;
        if response.status() == StatusCode::BAD_REQUEST {
            tokio::time::sleep(BLOB_VISIBILITY_DELAY).await;
            response = self.send_manifest(&scope, &url, manifest).await?;
        }
        self.check_stored_digest(&scope, response, manifest.digest).await
    }

    /// Mounts a blob from the repository at `source_path`. `false` if the registry declines.
    pub(crate) async fn mount_blob(
        &self,
        repository: &Repository,
        digest: Digest,
        source_path: &str,
    ) -> Result<bool> {
        let scope = TokenScope {
            mount_source: Some(source_path.to_owned()),
            ..TokenScope::for_push(repository)
        };
        let query = format!("?mount={digest}&from={source_path}");
        match self.http.retry_within_limit(|| self.start_upload(&scope, &query)).await {
            // An upload session that was opened instead expires. Harbor declines with HTTP 401.
            Ok(response) => Ok(response.status() == StatusCode::CREATED),
            Err(error)
                if RequestError::find_in(&error).is_some_and(RequestError::is_access_denied) =>
            {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    /// Deletes a manifest with all its tags. Succeeds if it doesn't exist.
    pub(crate) async fn delete_manifest(
        &self,
        repository: &Repository,
        digest: Digest,
    ) -> Result<()> {
        let scope = TokenScope::for_deletion(repository);
        let url = self.build_url(repository, &format!("manifests/{digest}")).await?;
        let send_request =
            || self.send_authorized(&scope, self.http.build_request(Method::DELETE, url.clone()));
        let response = self.http.retry_within_limit(send_request).await?;
        match response.status() {
            status if status.is_success() || status == StatusCode::NOT_FOUND => Ok(()),
            StatusCode::METHOD_NOT_ALLOWED => Err(RequestError::from_response(response).await)
                .context(
                    "the registry doesn't allow deletion; enable it (on distribution, with \
                 `storage.delete.enabled`)",
                ),
            _ => Err(self.to_response_error(&scope, response).await),
        }
    }

    async fn send_manifest(
        &self,
        scope: &TokenScope,
        url: &Url,
        manifest: &Manifest,
    ) -> Result<Response> {
        self.http
            .retry_within_limit(|| {
                let request = self.http.build_request(Method::PUT, url.clone());
                let request = request.header(CONTENT_TYPE, &manifest.media_type);
                self.send_authorized(scope, request.body(manifest.bytes.clone()))
            })
            .await
    }

    pub(super) async fn start_upload(&self, scope: &TokenScope, query: &str) -> Result<Response> {
        let url = self.build_url(&scope.repository, &format!("blobs/uploads/{query}")).await?;
        let request = self.http.build_request(Method::POST, url).header(CONTENT_LENGTH, 0);
        self.send_authorized(scope, request).await
    }

    pub(super) async fn check_stored_digest(
        &self,
        scope: &TokenScope,
        response: Response,
        expected: Digest,
    ) -> Result<()> {
        if !response.status().is_success() {
            return Err(self.to_response_error(scope, response).await);
        }
        let stored = parse_header(&response, DIGEST_HEADER).unwrap_or(expected);
        ensure!(
            stored == expected,
            "registry {} stored {expected} under a different digest, {stored}",
            scope.repository.host
        );
        Ok(())
    }
}

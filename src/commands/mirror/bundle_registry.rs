//! Serves bundles through the read-only part of the registry API.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::base::auth_file::Credentials;
use crate::net::http::server::{
    Method, ResponseBody, ServerRequest, ServerResponse, StatusCode, header,
};
use crate::net::registry::{Descriptor, Digest, ImageReference, Manifest, Repository};
use crate::store::bundle::{Bundle, MirroredImage, verify_file};

const DIGEST_HEADER: &str = "docker-content-digest";
const BLOB_MEDIA_TYPE: &str = "application/octet-stream";

/// The bundles' repositories are available under any path prefix.
pub(crate) struct BundleRegistry {
    bundles: Vec<Bundle>,
    /// The digests of the accepted `Authorization` values. Comparing digests leaks no timing.
    authorizations: Vec<Digest>,
    verified_files: VerifiedFiles,
}

impl BundleRegistry {
    /// Fails unless every blob is in one of `bundles` with the right size. Without `credentials`,
    /// anyone may pull.
    pub(crate) fn new(bundles: Vec<Bundle>, credentials: &[Credentials]) -> Result<Self> {
        let registry = Self {
            bundles,
            authorizations: credentials.iter().filter_map(hash_authorization).collect(),
            verified_files: VerifiedFiles::default(),
        };
        for bundle in &registry.bundles {
            for image in &bundle.record.images {
                registry.check_image(bundle, image, image.digest).with_context(|| {
                    format!("checking {} in {}", image.format_name(), bundle.directory.display())
                })?;
            }
        }
        Ok(registry)
    }

    fn check_image(&self, bundle: &Bundle, image: &MirroredImage, digest: Digest) -> Result<()> {
        let manifest = bundle.find_manifest(&image.source.repository.with_digest(digest))?;
        let manifest = manifest.with_context(|| {
            format!(
                "manifest {digest} is missing; repeat `oc-upi mirror save` to repair the bundle"
            )
        })?;
        for blob in manifest.iter_blobs() {
            let mut paths = self.iter_blob_files(blob.digest);
            if paths.any(|path| path.metadata().is_ok_and(|file| file.len() == blob.size)) {
                continue;
            }
            let fix = if bundle.record.earlier.contains_key(&blob.digest) {
                "add the base bundle (--since) with another --from"
            } else {
                "repeat `oc-upi mirror save` to repair the bundle"
            };
            bail!("blob {} is missing or doesn't have {} bytes; {fix}", blob.digest, blob.size);
        }
        manifest.children.iter().try_for_each(|child| self.check_image(bundle, image, child.digest))
    }

    pub(crate) fn handle_request(&self, request: &ServerRequest) -> ServerResponse {
        let response = self.route_request(request).unwrap_or_else(|error| {
            log::warn!("{}: {error:#}", request.uri.path());
            build_error_response(
                StatusCode::INTERNAL_SERVER_ERROR,
                "UNKNOWN",
                "the bundle is corrupt",
            )
        });
        response.with_header("docker-distribution-api-version", "registry/2.0")
    }

    fn route_request(&self, request: &ServerRequest) -> Result<ServerResponse> {
        if !self.is_authorized(request) {
            let response = build_error_response(
                StatusCode::UNAUTHORIZED,
                "UNAUTHORIZED",
                "authentication required",
            );
            return Ok(response.with_header(header::WWW_AUTHENTICATE, r#"Basic realm="oc-upi""#));
        }
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            let message = "this registry is read-only";
            return Ok(build_error_response(
                StatusCode::METHOD_NOT_ALLOWED,
                "UNSUPPORTED",
                message,
            ));
        }
        let segments: Vec<_> = request.uri.path().trim_matches('/').split('/').collect();
        let (response, error_code) = match segments[..] {
            ["v2"] => return Ok(build_json_response(StatusCode::OK, &json!({}))),
            ["v2", .., "blobs", digest] => (self.serve_blob(request, digest)?, "BLOB_UNKNOWN"),
            ["v2", ref path @ .., "manifests", version] => {
                let image = ImageReference {
                    digest: version.parse().ok(),
                    ..to_repository(path).with_tag(version)
                };
                (self.serve_manifest(&image)?, "MANIFEST_UNKNOWN")
            }
            ["v2", ref path @ .., "tags", "list"] => {
                (self.serve_tags(&to_repository(path)), "NAME_UNKNOWN")
            }
            _ => (None, "UNSUPPORTED"),
        };
        Ok(response.unwrap_or_else(|| {
            build_error_response(StatusCode::NOT_FOUND, error_code, "not found in the bundle")
        }))
    }

    fn is_authorized(&self, request: &ServerRequest) -> bool {
        let value = request.get_header(header::AUTHORIZATION).unwrap_or_default();
        self.authorizations.is_empty()
            || self.authorizations.contains(&Digest::from_content(value.as_bytes()))
    }

    fn iter_blob_files(&self, digest: Digest) -> impl Iterator<Item = PathBuf> {
        let paths = self.bundles.iter().map(move |bundle| bundle.get_blob_path(digest));
        paths.filter(|path| path.is_file())
    }

    /// The first intact copy of a blob. Fails if there are only corrupt ones.
    fn find_intact_file(&self, digest: Digest) -> Result<Option<PathBuf>> {
        let mut result = Ok(None);
        for path in self.iter_blob_files(digest) {
            match self.verified_files.verify_once(&path, digest) {
                Ok(()) => return Ok(Some(path)),
                Err(error) => result = Err(error),
            }
        }
        result
    }

    fn serve_blob(&self, request: &ServerRequest, digest: &str) -> Result<Option<ServerResponse>> {
        let Ok(digest) = digest.parse::<Digest>() else { return Ok(None) };
        let Some(path) = self.find_intact_file(digest)? else { return Ok(None) };
        let body = ResponseBody::open_file(&path)
            .with_context(|| format!("reading {}", path.display()))?;
        let response = ServerResponse::from_download(request, BLOB_MEDIA_TYPE, body);
        Ok(Some(response.with_header(DIGEST_HEADER, &digest.to_string())))
    }

    /// If several bundles have the tag, the last one takes precedence.
    fn serve_manifest(&self, image: &ImageReference) -> Result<Option<ServerResponse>> {
        for bundle in self.bundles.iter().rev() {
            let is_blob =
                image.digest.is_some_and(|digest| bundle.record.blobs.contains_key(&digest));
            if !is_blob
                && let Some(Manifest { media_type, bytes, digest, .. }) =
                    bundle.find_manifest(image)?
            {
                let response = ServerResponse::new(StatusCode::OK, &media_type, bytes);
                return Ok(Some(response.with_header(DIGEST_HEADER, &digest.to_string())));
            }
        }
        Ok(None)
    }

    fn serve_tags(&self, repository: &Repository) -> Option<ServerResponse> {
        let tags: BTreeSet<_> = self
            .bundles
            .iter()
            .flat_map(|bundle| &bundle.record.images)
            .filter(|image| repository.strip_suffix(&image.path).is_some())
            .map(|image| &image.tag)
            .collect();
        let document = json!({"name": repository.path, "tags": tags});
        (!tags.is_empty()).then(|| build_json_response(StatusCode::OK, &document))
    }
}

/// Remembers the files whose digest is correct, so that each is hashed once until it changes.
#[derive(Default)]
struct VerifiedFiles(Mutex<HashMap<PathBuf, Arc<Mutex<Option<FileVersion>>>>>);

#[derive(Clone, Copy, PartialEq, Eq)]
struct FileVersion {
    inode: u64,
    size: u64,
    change_time: (i64, i64),
}

impl VerifiedFiles {
    fn verify_once(&self, path: &Path, digest: Digest) -> Result<()> {
        let slot = {
            let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            slots.entry(path.to_owned()).or_default().clone()
        };
        // Locked while the file is hashed, so that concurrent requests share the result.
        let mut verified_version = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let metadata = path.metadata().with_context(|| format!("reading {}", path.display()))?;
        let version = FileVersion {
            inode: metadata.ino(),
            size: metadata.len(),
            change_time: (metadata.ctime(), metadata.ctime_nsec()),
        };
        if *verified_version != Some(version) {
            verify_file(path, &Descriptor::new(BLOB_MEDIA_TYPE, digest, version.size))?;
            *verified_version = Some(version);
        }
        Ok(())
    }
}

fn hash_authorization(credentials: &Credentials) -> Option<Digest> {
    let Credentials::Password { user, password } = credentials else { return None };
    let encoded = BASE64_STANDARD.encode(format!("{user}:{}", password.expose()));
    Some(Digest::from_content(format!("Basic {encoded}").as_bytes()))
}

fn to_repository(segments: &[&str]) -> Repository {
    Repository { host: String::new(), path: segments.join("/") }
}

fn build_json_response(status: StatusCode, document: &Value) -> ServerResponse {
    ServerResponse::new(status, "application/json", document.to_string())
}

fn build_error_response(status: StatusCode, code: &str, message: &str) -> ServerResponse {
    build_json_response(status, &json!({"errors": [{"code": code, "message": message}]}))
}

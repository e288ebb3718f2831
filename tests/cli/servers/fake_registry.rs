//! A registry in memory, over plain HTTP, that rejects manifests with missing blobs as a real one does.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use serde_json::json;

use super::{Digest, Manifest, RegistryContent, Reply, Request, Server};

pub(crate) struct FakeRegistry {
    server: Server,
    state: Arc<RegistryState>,
}

#[derive(Default)]
struct RegistryState {
    images: Mutex<RegistryContent>,
    /// The bytes of each upload so far, by its ID.
    sessions: Mutex<Vec<Vec<u8>>>,
    /// The origin of upload URLs, which are otherwise relative.
    external_url: OnceLock<String>,
}

impl FakeRegistry {
    pub(crate) fn start() -> Self {
        let state = Arc::new(RegistryState::default());
        let shared = state.clone();
        Self { server: Server::start(move |request| handle_request(&shared, request)), state }
    }

    /// The registry's content, to read or change.
    pub(crate) fn images(&self) -> MutexGuard<'_, RegistryContent> {
        self.state.images.lock().unwrap()
    }

    pub(crate) fn set_external_url(&self, url: String) {
        self.state.external_url.set(url).unwrap();
    }

    /// For serving the same content from another server.
    pub(crate) fn get_handler(&self) -> impl Fn(&Request) -> Reply + use<> {
        let state = self.state.clone();
        move |request| handle_request(&state, request)
    }
}

impl Deref for FakeRegistry {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

fn handle_request(state: &RegistryState, request: &Request) -> Reply {
    let images = &mut *state.images.lock().unwrap();
    let path = request.path.split('?').next().unwrap().trim_start_matches("/v2/");
    let reply = if path.is_empty() {
        Some(Reply::from_body("{}"))
    } else if let Some((repository, session_id)) = path.split_once("/blobs/uploads/") {
        Some(handle_upload(images, state, repository, session_id, request))
    } else if let Some((repository, digest)) = path.split_once("/blobs/") {
        let blob = images.blobs.get(&(repository.to_owned(), digest.parse().unwrap()));
        blob.map(|blob| Reply::from_file(request, blob))
    } else if let Some((repository, version)) = path.split_once("/manifests/") {
        match request.method.as_str() {
            "PUT" => Some(put_manifest(images, repository, version, request)),
            "DELETE" => delete_manifest(images, repository, version),
            _ => images.find_manifest(repository, version).map(|manifest| {
                let reply = Reply::from_body(manifest.bytes)
                    .with_header("Content-Type", manifest.media_type);
                reply.with_header("Docker-Content-Digest", manifest.digest)
            }),
        }
    } else if let Some(repository) = path.strip_suffix("/tags/list") {
        let versions = images.manifests.keys().filter(|(path, _)| path == repository);
        let tags: Vec<_> = versions.map(|(_, tag)| tag).filter(|tag| !tag.contains(':')).collect();
        Some(Reply::from_body(json!({"tags": tags}).to_string()))
    } else {
        None
    };
    reply.unwrap_or(Reply::from_status(404))
}

fn handle_upload(
    images: &mut RegistryContent,
    state: &RegistryState,
    repository: &str,
    session_id: &str,
    request: &Request,
) -> Reply {
    let mut sessions = state.sessions.lock().unwrap();
    let get_digest = |key| request.get_query_value(key).map(|text| text.parse::<Digest>().unwrap());
    let mount_source = request.get_query_value("from").zip(get_digest("mount"));
    let blob = if let Some(mounted) = mount_source.and_then(|key| images.blobs.get(&key)) {
        mounted.clone()
    } else if request.method == "POST" {
        sessions.push(Vec::new());
        let origin = state.external_url.get().map_or("", String::as_str);
        let location =
            format!("{origin}/v2/{repository}/blobs/uploads/{}?state=x", sessions.len() - 1);
        return Reply::from_status(202).with_header("Location", location);
    } else {
        let content = &mut sessions[session_id.parse::<usize>().unwrap()];
        let range = request.headers.get("content-range");
        if range.is_some_and(|range| !range.starts_with(&format!("{}-", content.len()))) {
            return Reply::from_status(416);
        }
        content.extend(&request.body);
        let range = format!("0-{}", content.len().saturating_sub(1));
        match request.method.as_str() {
            "GET" => return Reply::from_status(204).with_header("Range", range),
            "PATCH" => return Reply::from_status(202).with_header("Location", &request.path),
            _ if get_digest("digest") != Some(Digest::from_content(content)) => {
                return Reply::from_status(400);
            }
            _ => std::mem::take(content),
        }
    };
    images.blobs.insert((repository.to_owned(), Digest::from_content(&blob)), blob);
    Reply::from_status(201)
}

/// Deletes the manifest's tags too.
fn delete_manifest(images: &mut RegistryContent, repository: &str, digest: &str) -> Option<Reply> {
    let deleted = images.manifests.remove(&(repository.to_owned(), digest.to_owned()))?;
    images.manifests.retain(|(path, _), bytes| path != repository || *bytes != deleted);
    Some(Reply::from_status(202))
}

fn put_manifest(
    images: &mut RegistryContent,
    repository: &str,
    version: &str,
    request: &Request,
) -> Reply {
    let manifest = Manifest::parse(&request.body);
    let has_blob = |digest| images.blobs.contains_key(&(repository.to_owned(), digest));
    let has_child =
        |digest: Digest| images.find_manifest(repository, &digest.to_string()).is_some();
    if !manifest.iter_blobs().all(|blob| has_blob(blob.digest))
        || !manifest.children.iter().all(|child| has_child(child.digest))
        || request.headers["content-type"] != manifest.media_type
    {
        return Reply::from_status(400);
    }
    let digest = images.add_manifest(repository, request.body.clone());
    images.add_tag(repository, version, digest);
    Reply::from_status(201).with_header("Docker-Content-Digest", digest)
}

//! `mirror copy`, `save`, `load`, `verify` and `serve`, between registries on loopback.

mod bundle;
mod bundle_format;
mod cluster_file;
mod copy;
mod credentials;
mod faults;
mod plain_http;
mod pull_secret;
mod real_tools;
mod releases;
mod resources;
mod serve;
mod signatures;

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::fetch::signer::Signer;
use crate::sandbox::{CommandResult, Sandbox};
use crate::servers::{
    COMPONENTS, Digest, FakeRegistry, Manifest, RELEASES, Reply, Server, SyntheticRelease,
    build_layer,
};

pub(crate) const MIRRORED_RELEASES: &str = "ocp/openshift/release-images";
pub(crate) const MIRRORED_COMPONENTS: &str = "ocp/openshift/release";
pub(crate) const TAG: &str = "4.20.0-x86_64";
/// The options for the key and signature that `MirrorLab::sign_release` writes.
const SIGNATURE_OPTIONS: &str = "--plain-http --trust-key key.asc --signature-store signature";

/// A source registry with a release, an empty mirror, and a machine that reaches only loopback.
pub(crate) struct MirrorLab {
    pub sandbox: Sandbox,
    pub source: FakeRegistry,
    pub mirror: FakeRegistry,
    /// The release by digest.
    pub release: String,
    /// The proxy for all other hosts, which rejects every request.
    proxy: Server,
}

impl MirrorLab {
    pub(crate) fn new() -> Self {
        Self::with_release(&SyntheticRelease::default())
    }

    pub(crate) fn with_release(release: &SyntheticRelease) -> Self {
        let source = FakeRegistry::start();
        let release = release.add_to(&mut source.images(), &source.address);
        Self {
            sandbox: Sandbox::from_example("bare-metal"),
            source,
            mirror: FakeRegistry::start(),
            release,
            proxy: Server::start(|_| Reply::from_status(403)),
        }
    }

    pub(crate) fn build_command(&self, arguments: &str) -> Command {
        let mut command = self.sandbox.build_command(&format!("mirror {arguments}"));
        command.env("ALL_PROXY", self.proxy.url()).env("NO_PROXY", "127.0.0.1,localhost");
        command.env("OC_UPI_CACHE", self.sandbox.get_path("cache")).env("OC_UPI_RETRIES", "0");
        command
    }

    pub(crate) fn run_mirror(&self, arguments: &str) -> CommandResult {
        CommandResult::from_command(&mut self.build_command(arguments))
    }

    /// Adds the options that an unsigned release on plain HTTP needs.
    pub(crate) fn run_unsigned(&self, arguments: &str) -> CommandResult {
        self.run_mirror(&format!("{arguments} --plain-http --allow-unsigned"))
    }

    pub(crate) fn format_destination(&self) -> String {
        format!("--to {}/ocp", self.mirror.address)
    }

    pub(crate) fn run_copy(&self, options: &str) -> CommandResult {
        self.run_unsigned(&format!(
            "copy --from {} {} {options}",
            self.release,
            self.format_destination()
        ))
    }

    pub(crate) fn run_save(&self, options: &str) -> CommandResult {
        self.run_unsigned(&format!("save --from {} --to bundle {options}", self.release))
    }

    pub(crate) fn run_load(&self) -> CommandResult {
        self.run_unsigned(&format!("load --from bundle {}", self.format_destination()))
    }

    pub(crate) fn run_verify(&self, options: &str) -> CommandResult {
        self.run_unsigned(&format!("verify {} {options}", self.format_destination()))
    }

    /// Sets `mirror.registry` and `mirror.from` in the cluster file.
    pub(crate) fn configure_cluster(&self) {
        let mirror =
            json!({"registry": format!("{}/ocp", self.mirror.address), "from": self.release});
        self.sandbox.patch_cluster_file(&json!({"mirror": mirror}).to_string());
    }

    /// Writes `key.asc` and `signature`, and returns the signature.
    pub(crate) fn sign_release(&self) -> Vec<u8> {
        let signer = Signer::generate();
        let signature = signer.sign_image(&self.release, &self.get_release_digest().to_string());
        self.sandbox.write_file("key.asc", signer.export_public_key());
        self.sandbox.write_file("signature", &signature);
        signature
    }

    /// Adds an image to the source as `PATH:1`.
    pub(crate) fn publish_image(&self, path: &str, content: &str) -> Digest {
        publish_image(&self.source, path, content)
    }

    pub(crate) fn get_release_digest(&self) -> Digest {
        self.release.split_once('@').unwrap().1.parse().unwrap()
    }

    /// The source's largest blob: the top layer of the component `etcd`.
    pub(crate) fn find_largest_blob(&self) -> Digest {
        let images = self.source.images();
        images.blobs.iter().max_by_key(|(_, blob)| blob.len()).unwrap().0.1
    }

    pub(crate) fn get_bundled_path(&self, digest: Digest) -> PathBuf {
        self.sandbox.get_path(&format!("bundle/blobs/sha256/{}", digest.to_hex()))
    }

    pub(crate) fn find_mirrored(&self, repository: &str, version: &str) -> Option<Manifest> {
        self.mirror.images().find_manifest(repository, version)
    }

    /// Asserts, without running oc-upi, that the mirror has all of the source byte for byte.
    #[track_caller]
    pub(crate) fn assert_complete(&self) {
        let source = self.source.images();
        let mirror = self.mirror.images();
        for ((path, digest), bytes) in &source.blobs {
            let copy = mirror.blobs.get(&(to_mirror_path(path), *digest));
            assert!(copy == Some(bytes), "{path} {digest}");
        }
        for ((path, version), bytes) in &source.manifests {
            let copy = mirror.manifests.get(&(to_mirror_path(path), version.clone()));
            assert!(copy == Some(bytes), "{path} {version}");
        }
    }
}

fn to_mirror_path(source_path: &str) -> String {
    match source_path {
        RELEASES => MIRRORED_RELEASES.to_owned(),
        COMPONENTS => MIRRORED_COMPONENTS.to_owned(),
        other => format!("ocp/{other}"),
    }
}

/// Adds an image to `registry` as `PATH:1`.
fn publish_image(registry: &FakeRegistry, path: &str, content: &str) -> Digest {
    let mut images = registry.images();
    let digest =
        images.add_image(path, "amd64", json!({}), &[build_layer(&[("file", content.as_bytes())])]);
    images.add_tag(path, "1", digest);
    digest
}

/// The number of requests since the last call that had `method`, and `path_part` in their path.
pub(crate) fn count_requests(server: &Server, method: &str, path_part: &str) -> usize {
    server.take_requests().iter().filter(|request| request.matches_route(method, path_part)).count()
}

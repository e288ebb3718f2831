//! oc-mirror's ImageSetConfiguration as the input of `mirror copy`, `save` and `verify`.

mod charts;
mod images;
mod operators;
mod releases;
mod validation;

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::json;

use crate::sandbox::{CommandResult, Sandbox};
use crate::servers::{FakeRegistry, Reply, Server, build_layer};

/// A source registry, an empty mirror, and a machine that reaches only loopback.
struct ImageSetLab {
    sandbox: Sandbox,
    source: FakeRegistry,
    mirror: FakeRegistry,
    /// The proxy for all other hosts, which rejects every request.
    proxy: Server,
}

impl ImageSetLab {
    fn new() -> Self {
        Self::with_sandbox(Sandbox::new())
    }

    /// The lab has a cluster file too, with `mirror.imageSet`.
    fn with_cluster() -> Self {
        let lab = Self::with_sandbox(Sandbox::from_example("bare-metal"));
        let mirror =
            json!({"registry": format!("{}/ocp", lab.mirror.address), "imageSet": "set.yaml"});
        lab.sandbox.patch_cluster_file(&json!({"mirror": mirror}).to_string());
        lab
    }

    fn with_sandbox(sandbox: Sandbox) -> Self {
        let proxy = Server::start(|_| Reply::from_status(403));
        Self { sandbox, source: FakeRegistry::start(), mirror: FakeRegistry::start(), proxy }
    }

    /// Writes set.yaml. In `mirror`, which is one line of YAML, `SOURCE` is the source registry.
    fn write_image_set(&self, mirror: &str) {
        let mirror = mirror.replace("SOURCE", &self.source.address);
        let header = "kind: ImageSetConfiguration\napiVersion: mirror.openshift.io/v2alpha1";
        self.sandbox.write_file("set.yaml", format!("{header}\nmirror: {{{mirror}}}\n"));
    }

    /// In `arguments`, `MIRROR` is the mirror's registry and path.
    fn build_command(&self, arguments: &str) -> Command {
        let arguments = arguments.replace("MIRROR", &format!("{}/ocp", self.mirror.address));
        let options = "--plain-http --allow-unsigned --retries 0";
        let mut command = self.sandbox.build_command(&format!("mirror {arguments} {options}"));
        command.env("ALL_PROXY", self.proxy.url()).env("NO_PROXY", "127.0.0.1");
        command
    }

    fn run_mirror(&self, arguments: &str) -> CommandResult {
        CommandResult::from_command(&mut self.build_command(arguments))
    }

    fn run_copy(&self, options: &str) -> CommandResult {
        self.run_mirror(&format!("copy --config set.yaml --to MIRROR {options}"))
    }

    fn run_verify(&self, options: &str) -> CommandResult {
        self.run_mirror(&format!("verify --config set.yaml --to MIRROR {options}"))
    }

    /// Saves, verifies and loads a bundle, and verifies the mirror.
    #[track_caller]
    fn transfer_through_bundle(&self, save_options: &str) {
        self.run_mirror(&format!("save --config set.yaml --to bundle {save_options}"))
            .assert_success();
        self.source.take_requests();
        self.run_mirror("verify --config set.yaml --from bundle").assert_success();
        self.run_mirror("load --from bundle --to MIRROR").assert_success();
        self.run_mirror("verify --from bundle --to MIRROR").assert_success();
        self.run_verify("").assert_success();
        assert!(self.source.take_requests().is_empty());
    }

    /// Adds an image to the source as `PATH:1`, and returns its name by digest.
    fn publish_image(&self, path: &str) -> String {
        let mut images = self.source.images();
        let digest = images.add_image(path, "amd64", json!({}), &[build_layer(&[(path, b"")])]);
        images.add_tag(path, "1", digest);
        format!("{}/{path}@{digest}", self.source.address)
    }

    /// Each `PATH:TAG` in the mirror, without its prefix.
    fn list_tags(&self) -> Vec<String> {
        let images = self.mirror.images();
        let tags = images.manifests.keys().filter(|(_, version)| !version.contains(':'));
        let names: BTreeSet<_> =
            tags.map(|(path, tag)| format!("{}:{tag}", &path["ocp/".len()..])).collect();
        names.into_iter().collect()
    }
}

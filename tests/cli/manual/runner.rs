//! Runs the tutorials' commands from an empty home directory.
//!
//! Downloads come from loopback, and the installer is the stub. What needs a live network or
//! cloud is only recorded: `terraform`, `oc`, and the commands of `oc-upi` that contact machines.
//! `site` runs the latter against simulated machines.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::fetch::signer::SignatureFormat;
use crate::fetch::site::{self, DownloadSite};
use crate::iso::base_image::BaseImage;
use crate::sandbox::{BINARY, CommandResult, Sandbox, get_project_path};
use crate::servers::{Digest, Reply, Server, build_layer};
use crate::support::yaml;

const STUB_PATH: &str = "hidden/openshift-install";
const PRELUDE: &str = r#"
set -eu
record() { echo "$*" >>recorded; }
terraform() { ls "${1#-chdir=}/terraform.tfvars.json" >/dev/null; record terraform "$@"; }
# `eval "$(COMMAND)"` would otherwise ignore a failure of COMMAND.
eval() { [ -n "$1" ] && builtin eval "$1"; }
oc() { ls "$KUBECONFIG" >/dev/null; }
oc-upi() {
    case $1 in
    deploy | preflight | serve) "$0" "$@" --help >/dev/null && record "$@" ;;
    *) timeout 15m "$0" "$@" ;;
    esac
}
"#;

pub(super) struct TutorialRunner {
    pub(super) sandbox: Sandbox,
    pub(super) site: DownloadSite,
    /// The route to every other host, which rejects each request.
    proxy: Server,
}

impl TutorialRunner {
    pub(super) fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.add_installer("4.20.0");
        let mut stream = sandbox.parse_file("bin/stub.stream");
        yaml::merge(&mut stream, &build_stream_metadata());
        sandbox.write_file("bin/stub.stream", stream.to_string());
        sandbox.hide_installer();
        sandbox.write_file(
            "pull-secret.json",
            fs::read(get_project_path("examples/bare-metal/fake-pull-secret.json")).unwrap(),
        );
        sandbox.write_file(
            "home/.ssh/id_ed25519.pub",
            fs::read(get_project_path("examples/bare-metal/id_ed25519.pub")).unwrap(),
        );
        let runner = Self {
            sandbox,
            site: DownloadSite::start(),
            proxy: Server::start(|_| Reply::from_status(403)),
        };
        runner.site.put_file("/builds/live.iso", BaseImage::default().build());
        let archive = build_layer(&[("openshift-install", &runner.build_installer_binary())]);
        runner
            .site
            .put_file(&format!("{}/{}", site::RELEASE_DIRECTORY, site::INSTALLER_ARCHIVE), archive);
        runner.site.sign_checksums(site::RELEASE_DIRECTORY, SignatureFormat::Inline);
        runner.sandbox.write_file("site.asc", runner.site.signer.export_public_key());
        runner
    }

    /// Runs the stub, and has the markers at which a release's name is embedded.
    pub(super) fn build_installer_binary(&self) -> Vec<u8> {
        let markers = [("VERSION", 64), ("IMAGE", 300), ("ARCHITECTURE", 64)]
            .map(|(name, width)| format!("\0_RELEASE_{name}_LOCATION_\0{}\0", "X".repeat(width)));
        let stub_path = self.sandbox.get_path(STUB_PATH);
        format!("#!/bin/sh\nexec sh {} \"$@\"\n{}", stub_path.display(), markers.concat())
            .into_bytes()
    }

    /// Makes the stub report `image` as its release, and write it to bootstrap.ign.
    pub(super) fn set_release_image(&self, image: &str) {
        let stub = self.sandbox.read_file(STUB_PATH);
        // It is a symlink to the fixture, which must not change.
        fs::remove_file(self.sandbox.get_path(STUB_PATH)).unwrap();
        self.sandbox
            .write_file(STUB_PATH, stub.replace("\nimage=", &format!("\nimage={image} # ")));
    }

    /// Merges `fragment` into cluster.yaml. Its `nodes` are appended to the existing ones.
    pub(super) fn merge_cluster_fragment(&self, fragment: &str) {
        let mut patch = yaml::parse(fragment);
        if let Some(Value::Array(added)) = patch.get_mut("nodes") {
            let nodes = self.sandbox.parse_file("cluster.yaml")["nodes"].take();
            added.splice(0..0, nodes.as_array().unwrap().clone());
        }
        self.sandbox.patch_cluster_file(&patch.to_string());
    }

    pub(super) fn run_script(&self, script: &str) {
        let (mut command, url) = (Command::new("bash"), self.site.server.url());
        command
            .args(["-c", &format!("{PRELUDE}{script}"), BINARY])
            .current_dir(self.sandbox.get_path(""));
        command.env_clear().env("HOME", self.sandbox.get_path("home")).env("PATH", "/usr/bin:/bin");
        command.env("ALL_PROXY", self.proxy.url()).env("NO_PROXY", "127.0.0.1");
        for variable in ["OC_UPI_DOWNLOAD_SITE", "OC_UPI_BOOT_IMAGE_SITE", "OC_UPI_SIGNATURE_STORE"]
        {
            command.env(variable, &url);
        }
        CommandResult::from_command(command.env("OC_UPI_TRUST_KEY", "site.asc")).assert_success();
        assert!(self.proxy.take_requests().is_empty(), "a command contacted an external host");
    }
}

/// The download site's boot images, with a live ISO that has embed areas.
pub(super) fn build_stream_metadata() -> Value {
    let mut stream = site::build_stream_metadata();
    let formats = &mut stream["architectures"]["x86_64"]["artifacts"]["metal"]["formats"];
    formats["iso"]["disk"]["sha256"] =
        Digest::from_content(&BaseImage::default().build()).to_hex().into();
    stream
}

/// The language and text of each code block, after `edit` has changed the page.
pub(super) fn list_code_blocks(page: &str, edit: impl Fn(&str) -> String) -> Vec<(String, String)> {
    let text = edit(&fs::read_to_string(get_project_path(page)).unwrap());
    let blocks = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    blocks.map(|(language, text)| (language.to_owned(), text.to_owned())).collect()
}

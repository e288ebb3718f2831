//! A real registry with TLS and authentication, and the real tools reading back what was written.

use std::fs;
use std::process::Command;

use super::serve::RunningServer;
use super::{MirrorLab, TAG};
use crate::sandbox::CommandResult;
use crate::servers::{RELEASES, RealRegistry, RegistryContent, SyntheticRelease};

/// Runs the tools with a registry's credentials, and the CA in the directory `certs`.
struct ToolRunner<'a> {
    lab: &'a MirrorLab,
    certs: String,
    auth_file: String,
}

impl ToolRunner<'_> {
    fn run_tool(&self, line: &str) -> CommandResult {
        let mut arguments = line.split_whitespace();
        let mut command = Command::new(arguments.next().unwrap());
        command.args(arguments).current_dir(self.lab.sandbox.get_path(""));
        command
            .env("HOME", self.lab.sandbox.get_path("home"))
            .env("REGISTRY_AUTH_FILE", &self.auth_file);
        command.env("SSL_CERT_FILE", format!("{}/ca.crt", self.certs));
        CommandResult::from_command(&mut command).assert_success()
    }

    /// Has each tool read the release below `prefix`, and two of them every byte of a component.
    fn read_back(&self, prefix: &str, tag: &str, digest: &str) {
        let release = format!("{prefix}/openshift/release-images:{tag}");
        let etcd = format!("{prefix}/openshift/release:{tag}-etcd");
        self.run_tool(&format!("oc adm release info {release}"))
            .assert_output_contains("4.20.0")
            .assert_output_contains("etcd");
        self.run_tool(&format!("crane digest {release}")).assert_output_contains(digest);
        self.run_tool(&format!("crane validate --remote {etcd}"));
        self.run_tool(&format!(
            "skopeo --insecure-policy copy --all --preserve-digests docker://{etcd} dir:etcd"
        ));
    }
}

fn create_tool_runner<'a>(lab: &'a MirrorLab, registry: &RealRegistry) -> ToolRunner<'a> {
    let certs = registry.ca_file().parent().unwrap().display().to_string();
    ToolRunner { lab, certs, auth_file: registry.auth_file().display().to_string() }
}

fn format_access_options(registry: &RealRegistry) -> String {
    format!(
        "--ca {} --authfile {} --allow-unsigned",
        registry.ca_file().display(),
        registry.auth_file().display()
    )
}

#[test]
#[ignore = "needs docker-registry, oc, skopeo and crane"]
fn real_tools_read_what_was_copied() {
    for (architectures, tag) in [(&["amd64"][..], TAG), (&["amd64", "arm64"], "4.20.0-multi")] {
        let lab = MirrorLab::with_release(&SyntheticRelease {
            architectures,
            has_sigstore: true,
            ..Default::default()
        });
        let registry = RealRegistry::start();
        let to = format!("{}/ocp", registry.address);
        let options = format_access_options(&registry);
        let copy = format!("copy --from {} --to {to} --plain-http", lab.release);
        let ca = registry.ca_file();
        lab.run_mirror(&format!("{copy} --allow-unsigned --ca {}", ca.display()))
            .assert_failure()
            .assert_output_contains("--authfile");
        lab.run_mirror(&format!("{copy} {options}")).assert_success();
        lab.run_mirror(&format!("{copy} {options}")).assert_success();
        lab.run_mirror(&format!("verify --to {to} {options}")).assert_success();
        create_tool_runner(&lab, &registry).read_back(
            &to,
            tag,
            &lab.get_release_digest().to_string(),
        );

        let hex = lab.find_largest_blob().to_hex();
        fs::remove_dir_all(
            registry.get_storage_directory().join(format!("blobs/sha256/{hex:.2}/{hex}")),
        )
        .unwrap();
        lab.run_mirror(&format!("verify --to {to} {options}"))
            .assert_failure()
            .assert_output_contains(&format!("{tag}-etcd"));
        lab.run_mirror(&format!("{copy} {options} ")).assert_success();
        lab.run_mirror(&format!("verify --to {to} {options}")).assert_success();
    }
}

#[test]
#[ignore = "needs docker-registry, oc, skopeo and crane"]
fn real_tools_read_what_was_saved_loaded_and_served() {
    let lab = MirrorLab::new();
    let registry = RealRegistry::start();
    let mut images = RegistryContent::default();
    let host = &registry.address;
    let options = format_access_options(&registry);
    let release =
        SyntheticRelease { has_sigstore: true, ..Default::default() }.add_to(&mut images, host);
    let digest = release.split_once('@').unwrap().1;
    registry.push_images(&images);
    lab.run_mirror(&format!("save --from {host}/{RELEASES}:{TAG} --to bundle {options}"))
        .assert_success();

    let tools = create_tool_runner(&lab, &registry);
    let name = format!("openshift/release-images:{TAG}");
    tools.run_tool(&format!("skopeo inspect oci:bundle:{name}")).assert_output_contains(digest);
    let copy = "skopeo --insecure-policy copy --preserve-digests";
    tools.run_tool(&format!("{copy} oci:bundle:{name} docker://{host}/skopeo:1"));
    tools.run_tool(&format!("crane push --index bundle {host}/crane:all"));
    for repository in ["skopeo", "crane"] {
        tools
            .run_tool(&format!("oc adm release info {host}/{repository}@{digest}"))
            .assert_output_contains("4.20.0");
    }

    lab.run_mirror(&format!("load --from bundle --to {host}/loaded {options}")).assert_success();
    tools.read_back(&format!("{host}/loaded"), TAG, digest);

    let server = RunningServer::start(&lab, "");
    let tools = ToolRunner { certs: "mirror-certs".to_owned(), ..tools };
    tools.read_back(&format!("{}/ocp", server.get_host()), TAG, digest);
}

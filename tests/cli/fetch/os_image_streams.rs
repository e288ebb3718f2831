//! Boot images follow `osImageStream`, whichever source provides the stream metadata.

use serde_json::{Value, json};

use super::release_image::{build_release, generate_unpatched_binary};
use super::signer::SignatureFormat;
use super::site::{DownloadSite, generate_boot_image};
use super::{Workstation, list_printed_names};
use crate::sandbox::CommandResult;
use crate::servers::{Digest, FakeRegistry, SyntheticRelease, build_layer};

/// A version, a patch to the cluster file, and the expected stream.
const CASES: [(&str, &str, &str); 5] = [
    ("5.0.0", "{}", "rhel-10"),
    ("5.0.0", "osImageStream: rhel-9", "rhel-9"),
    ("5.0.0", "installConfig: {osImageStream: rhel-9}", "rhel-9"),
    ("4.22.0", "{}", "rhel-9"),
    ("4.22.0", "osImageStream: rhel-10", "rhel-10"),
];

/// Publishes `STREAM.iso`, and returns stream metadata that lists it.
fn publish_iso(site: &DownloadSite, stream: &str) -> Value {
    let content = generate_boot_image(stream);
    let sha256 = Digest::from_content(&content).to_hex();
    site.put_file(&format!("/{stream}.iso"), content);
    let disk =
        json!({"location": format!("https://images.invalid/{stream}.iso"), "sha256": sha256});
    json!({"architectures": {"x86_64": {"artifacts": {"metal": {"formats": {"iso": {"disk": disk}}}}}}})
}

fn publish_installer(site: &DownloadSite, version: &str) {
    let [rhel9, rhel10] = ["rhel-9", "rhel-10"].map(|stream| publish_iso(site, stream));
    let default_stream = if version.starts_with('5') { "rhel-10" } else { "rhel-9" };
    let script = format!(
        "#!/bin/sh\ncase $1-${{4:-{default_stream}}} in version-*) echo $0 {version};; \
         *-rhel-9) echo '{rhel9}';; *-rhel-10) echo '{rhel10}';; esac\n"
    );
    let directory = format!("/x86_64/clients/ocp/{version}");
    site.publish_release(&directory, version);
    let archive = build_layer(&[("openshift-install", script.as_bytes())]);
    site.put_file(&format!("{directory}/openshift-install-linux-{version}.tar.gz"), archive);
    site.sign_checksums(&directory, SignatureFormat::Inline);
}

/// Returns the options with which to read the release image.
fn publish_release_image(
    site: &DownloadSite,
    registry: &FakeRegistry,
    version: &'static str,
) -> String {
    let [rhel9, rhel10] = ["rhel-9", "rhel-10"].map(|stream| publish_iso(site, stream));
    let streams = json!({"rhel-9": rhel9, "rhel-10": rhel10});
    let config_map = json!({"data": {"stream": rhel9.to_string(), "streams": streams.to_string()}});
    let path = "release-manifests/0000_50_installer_coreos-bootimages.yaml";
    let release = SyntheticRelease {
        version,
        files: vec![(path, config_map.to_string().into())],
        ..build_release(&generate_unpatched_binary(), json!({}))
    };
    let image = release.add_to(&mut registry.images(), &registry.address);
    format!("--from {image} --plain-http --allow-unsigned --boot-image-site {}", site.server.url())
}

fn create_workstation(version: &str, patch: &str) -> Workstation {
    let workstation = Workstation::new();
    workstation.sandbox.patch_cluster_file(&format!("{{release: {version}, bootServer: null}}"));
    workstation.sandbox.patch_cluster_file(patch);
    workstation
}

#[track_caller]
fn assert_prints_iso(result: CommandResult, stream: &str) {
    assert_eq!(list_printed_names(&result.assert_success())[2..], [format!("{stream}.iso")]);
}

#[test]
fn downloaded_installer_lists_the_selected_stream() {
    for (version, patch, expected) in CASES {
        let site = DownloadSite::start();
        publish_installer(&site, version);
        let workstation = create_workstation(version, patch);
        assert_prints_iso(site.run_fetch(&workstation, ""), expected);
        for stream in ["rhel-9", "rhel-10"] {
            assert_prints_iso(
                site.run_fetch(&workstation, &format!("--os-image-stream {stream}")),
                stream,
            );
        }
    }
}

#[test]
fn release_image_lists_the_selected_stream() {
    for (version, patch, expected) in CASES {
        let (site, registry) = (DownloadSite::start(), FakeRegistry::start());
        let options = publish_release_image(&site, &registry, version);
        let workstation = create_workstation(version, patch);
        assert_prints_iso(
            workstation.run_command(&format!("fetch -f cluster.yaml {options}")),
            expected,
        );
        assert_prints_iso(workstation.run_command("fetch --allow-unsigned"), expected);
        workstation
            .run_command(&format!("fetch {options} --os-image-stream rhel-8"))
            .assert_failure()
            .assert_output_contains("rhel-10");
    }
}

#[test]
fn bundle_contains_the_selected_stream() {
    for (version, patch, expected) in CASES {
        let (site, registry) = (DownloadSite::start(), FakeRegistry::start());
        let options = publish_release_image(&site, &registry, version);
        let online_host = create_workstation(version, patch);
        online_host
            .run_command(&format!("mirror save -f cluster.yaml --to bundle {options}"))
            .assert_success();

        let offline_host = create_workstation(version, patch);
        let bundle = online_host.sandbox.get_path("bundle");
        let fetch = format!("fetch --allow-unsigned --from {}", bundle.display());
        assert_prints_iso(offline_host.run_command(&format!("{fetch} -f cluster.yaml")), expected);
        assert_prints_iso(offline_host.run_command(&fetch), expected);
        let other_stream = if expected == "rhel-9" { "rhel-10" } else { "rhel-9" };
        let result = offline_host.run_command(&format!("{fetch} --os-image-stream {other_stream}"));
        assert_eq!(list_printed_names(&result), ["openshift-install", "oc"]);
        result.assert_output_contains(&format!("osImageStream {expected}"));
    }
}

/// oc-upi 0.1 stored the RHEL 9 metadata of a 5.0 release image as stream.json.
#[test]
fn unnamed_stream_metadata_of_5_0_is_not_trusted() {
    let site = DownloadSite::start();
    publish_installer(&site, "5.0.0");
    let workstation = create_workstation("5.0.0", "{}");
    site.run_fetch(&workstation, "--boot-images none").assert_success();
    std::fs::remove_file(workstation.find_cached_file("stream-rhel-10.json").unwrap()).unwrap();
    let rhel9 = publish_iso(&site, "rhel-9").to_string();
    std::fs::write(workstation.find_cached_file("stream.json").unwrap(), rhel9).unwrap();
    assert_prints_iso(site.run_fetch(&workstation, ""), "rhel-10");
}

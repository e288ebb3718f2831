//! Binaries from a release image.

use std::fs;
use std::process::Command;

use crate::servers::Digest;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::Workstation;
use super::signer::Signer;
use super::site::{self, DownloadSite};
use crate::sandbox::{BINARY, CommandResult, get_project_path};
use crate::servers::{
    COMPONENTS, FakeRegistry, Fault, RELEASES, RealRegistry, RegistryContent, SyntheticRelease,
    build_layer, generate_random_bytes,
};

const RED_HAT_KEY: &str = "567E347AD0044ADE55BA8A5F199E2F91FD431D51";
const PUBLIC_REPOSITORY: &str = "quay.io/openshift-release-dev/ocp-release";

fn read_shared_file(name: &str) -> Vec<u8> {
    fs::read(get_project_path("../shared/reference/signature").join(name)).unwrap()
}

/// A binary with the three markers.
pub(crate) fn generate_unpatched_binary() -> Vec<u8> {
    let markers = [("VERSION", 64), ("IMAGE", 300), ("ARCHITECTURE", 64)].map(|(name, width)| {
        let marker = format!("\0_RELEASE_{name}_LOCATION_\0{}\0", "X".repeat(width));
        [generate_random_bytes(name, 200_000), marker.into_bytes()].concat()
    });
    markers.concat()
}

/// A release with this binary, that lists boot images and has `hints` for verifying it.
pub(crate) fn build_release(binary: &[u8], hints: Value) -> SyntheticRelease {
    let component = |name: &str, path| (name.to_owned(), build_layer(&[(path, binary)]));
    let config_map =
        |data| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data}).to_string().into();
    SyntheticRelease {
        components: vec![
            component("installer", "usr/bin/openshift-install"),
            component("cli", "usr/bin/oc"),
        ],
        files: vec![
            (
                "release-manifests/0000_50_installer_coreos-bootimages.yaml",
                config_map(json!({"stream": site::build_stream_metadata().to_string()})),
            ),
            ("release-manifests/0000_90_cluster-update-keys_configmap.yaml", config_map(hints)),
        ],
        ..SyntheticRelease::default()
    }
}

/// A registry with a release, whose signature is in the store that it names.
struct PublishedRelease {
    registry: FakeRegistry,
    site: DownloadSite,
    workstation: Workstation,
    image: String,
    digest: String,
}

impl PublishedRelease {
    fn start(binary: &[u8], key: Option<&str>) -> Self {
        let (registry, site, workstation) =
            (FakeRegistry::start(), DownloadSite::start(), Workstation::new());
        let public_key = site.signer.export_public_key();
        let hints = json!({"store-a": site.server.url(), "verifier-public-key-a": key.unwrap_or(&public_key)});
        let image = build_release(binary, hints).add_to(&mut registry.images(), &registry.address);
        let digest = image.split_once('@').unwrap().1.to_owned();
        workstation.sandbox.write_file("site.asc", public_key);
        let published = Self { registry, site, workstation, image, digest };
        published.put_signature(1, published.sign_release());
        published
    }

    fn sign_release(&self) -> Vec<u8> {
        self.site.signer.sign_image(&format!("{PUBLIC_REPOSITORY}:4.20.0-x86_64"), &self.digest)
    }

    fn put_signature(&self, number: u8, signature: Vec<u8>) {
        self.site
            .put_file(&format!("/{}/signature-{number}", self.digest.replace(':', "=")), signature);
    }

    fn run_fetch(&self, arguments: &str) -> CommandResult {
        let images = self.site.server.url();
        self.workstation
            .run_command(&format!("fetch --plain-http --boot-image-site {images} {arguments}"))
    }

    fn fetch_image(&self, arguments: &str) -> CommandResult {
        self.run_fetch(&format!("--from {} {arguments}", self.image))
    }

    /// Leaves the release only in these repositories of `mirror`.
    fn move_to_mirror(&self, mirror: &FakeRegistry, releases: &str, components: &str) {
        let moved = |path: String| if path == RELEASES { releases } else { components }.to_owned();
        let RegistryContent { blobs, manifests } = std::mem::take(&mut *self.registry.images());
        *mirror.images() = RegistryContent {
            blobs: blobs
                .into_iter()
                .map(|((path, key), item)| ((moved(path), key), item))
                .collect(),
            manifests: manifests
                .into_iter()
                .map(|((path, key), item)| ((moved(path), key), item))
                .collect(),
        };
    }

    /// As oc-mirror writes it.
    fn format_config_map(&self) -> String {
        let key = format!("{}-1", self.digest.replace(':', "-"));
        json!({"binaryData": {key: BASE64_STANDARD.encode(self.sign_release())}}).to_string()
    }

    fn has_embedded_value(&self, binary: &str, value: &str) -> bool {
        String::from_utf8_lossy(&self.workstation.read_cached_file(binary))
            .contains(&format!("{value}\0"))
    }
}

#[test]
fn installer_embeds_the_signed_image_name() {
    let published = PublishedRelease::start(&generate_unpatched_binary(), None);
    published.put_signature(1, Signer::generate().sign_image(PUBLIC_REPOSITORY, &published.digest));
    published.put_signature(2, published.sign_release());
    published
        .fetch_image("--trust-key site.asc")
        .assert_success()
        .assert_output_contains("/4.20.0/");
    for value in [&format!("{PUBLIC_REPOSITORY}@{}", published.digest), "4.20.0", "linux/amd64"] {
        assert!(published.has_embedded_value("openshift-install", value), "{value}");
    }
    assert!(
        published.has_embedded_value("oc", "4.20.0")
            && !published.has_embedded_value("oc", "linux/amd64")
    );
    assert_eq!(
        published.workstation.read_cached_file("live.iso"),
        site::generate_boot_image("live.iso")
    );

    published.site.server.take_requests();
    published.fetch_image("--trust-key site.asc").assert_success().assert_output_lacks("Fetching");
    assert!(published.site.server.take_requests().is_empty());
}

#[test]
fn key_in_the_release_image_is_not_trusted() {
    let published = PublishedRelease::start(&generate_unpatched_binary(), None);
    published
        .fetch_image("")
        .assert_failure()
        .assert_output_contains(&published.site.signer.fingerprint());
    assert_eq!(published.workstation.find_cached_file("openshift-install"), None);
    published.fetch_image("--allow-unsigned").assert_success().assert_output_contains("warning");
    assert!(published.has_embedded_value("openshift-install", &published.image));
}

#[test]
fn rejects_the_signature_of_another_image() {
    let published = PublishedRelease::start(&generate_unpatched_binary(), None);
    let other = Digest::from_content(b"other").to_string();
    published.put_signature(1, published.site.signer.sign_image(PUBLIC_REPOSITORY, &other));
    published
        .fetch_image("--trust-key site.asc")
        .assert_failure()
        .assert_output_contains(&format!("expected {}", published.digest));
}

#[test]
fn reads_signatures_from_a_file_directory_or_config_map() {
    for location in ["signature", "store", "config-map.json"] {
        let published = PublishedRelease::start(&generate_unpatched_binary(), None);
        let (sandbox, signature) = (&published.workstation.sandbox, published.sign_release());
        sandbox.write_file("signature", &signature);
        sandbox.write_file(
            &format!("store/{}/signature-1", published.digest.replace(':', "=")),
            &signature,
        );
        sandbox.write_file("config-map.json", published.format_config_map());
        published
            .fetch_image(&format!(
                "--trust-key site.asc --boot-images none --signature-store {location}"
            ))
            .assert_success();
        assert!(published.site.server.take_requests().is_empty());
    }
}

#[test]
fn rejects_a_wrong_release_corrupt_layer_or_missing_marker() {
    let published = PublishedRelease::start(&generate_unpatched_binary(), None);
    let fetch = |arguments: &str| {
        published.fetch_image(&format!("--allow-unsigned {arguments}")).assert_failure()
    };
    fetch("--release 4.19").assert_output_contains("4.19");
    fetch("--architecture arm64").assert_output_contains("arm64");
    fetch("--fips").assert_output_contains("baremetal-installer");
    let own = Digest::from_content(&build_layer(&[(
        "usr/bin/openshift-install",
        &generate_unpatched_binary(),
    )]));
    published.registry.fail_requests("GET", &own.to_hex(), 1, Fault::Corrupt);
    fetch("").assert_output_contains("openshift-install");
    assert_eq!(published.workstation.find_cached_file("openshift-install"), None);
    published.run_fetch("--from ./nowhere").assert_failure().assert_output_contains("./nowhere");

    let published = PublishedRelease::start(b"no markers", None);
    published
        .fetch_image("--allow-unsigned")
        .assert_failure()
        .assert_output_contains("_RELEASE_IMAGE_LOCATION_");
}

#[test]
fn falls_back_to_the_publisher_if_the_mirror_is_empty() {
    let (workstation, mirror) = (Workstation::new(), FakeRegistry::start());
    workstation
        .sandbox
        .patch_cluster_file(&format!("mirror: {{registry: '{}/ocp'}}", mirror.address));
    workstation
        .run_command("fetch --plain-http")
        .assert_failure()
        .assert_output_contains(&mirror.address);
    assert!(workstation.proxy.take_requests()[0].matches_route("CONNECT", "mirror.openshift.com"));
}

#[test]
fn cluster_with_a_mirror_contacts_no_other_registry() {
    let (published, mirror) =
        (PublishedRelease::start(&generate_unpatched_binary(), None), FakeRegistry::start());
    published
        .workstation
        .sandbox
        .patch_cluster_file(&format!("mirror: {{registry: '{}/ocp'}}", mirror.address));
    let arguments = "--trust-key site.asc --boot-images none";
    published.move_to_mirror(&mirror, "ocp/openshift/release-images", "ocp/openshift/release");
    published.run_fetch(arguments).assert_success();
    assert!(published.has_embedded_value(
        "openshift-install",
        &format!("{PUBLIC_REPOSITORY}@{}", published.digest)
    ));
    assert!(published.registry.take_requests().is_empty());

    published.workstation.sandbox.patch_cluster_file("release: stable-4.20");
    published.run_fetch(arguments).assert_success().assert_output_contains("/4.20.0/");
    assert!(published.workstation.proxy.take_requests().is_empty());
}

#[test]
fn uses_oc_mirror_resources_with_any_repository_layout() {
    let (published, mirror) =
        (PublishedRelease::start(&generate_unpatched_binary(), None), FakeRegistry::start());
    published.move_to_mirror(&mirror, "a/releases", "b/parts");
    let (sandbox, host) = (&published.workstation.sandbox, &mirror.address);
    sandbox.write_file("resources/signature-configmap.json", published.format_config_map());
    let rules = json!([
        {"source": PUBLIC_REPOSITORY, "mirrors": [format!("{host}/a/releases")]},
        {"source": format!("quay.io/{COMPONENTS}"), "mirrors": [format!("{host}/b/parts")]},
    ]);
    sandbox.patch_cluster_file(
        &json!({"mirror": {"sources": rules}, "ocMirrorResources": "resources"}).to_string(),
    );
    published.run_fetch("--trust-key site.asc --boot-images none").assert_success();
    assert!(published.site.server.take_requests().is_empty());
}

#[test]
fn mirror_verify_requires_the_components_in_the_mirror() {
    for (components, is_found) in [(&*format!("ocp/{COMPONENTS}"), true), ("unrelated", false)] {
        let (published, mirror) =
            (PublishedRelease::start(&generate_unpatched_binary(), None), FakeRegistry::start());
        published.move_to_mirror(&mirror, &format!("ocp/{RELEASES}"), components);
        let image = format!("{}/ocp/{RELEASES}@{}", mirror.address, published.digest);
        let run = published
            .workstation
            .run_command(&format!("mirror verify --from {image} --plain-http"));
        assert_eq!(run.code == Some(0), is_found, "{}", run.combined_output());
        assert!(published.registry.take_requests().is_empty());
    }
}

#[test]
fn custom_release_image_replaces_a_cached_installer() {
    let (published, mirror) =
        (PublishedRelease::start(&generate_unpatched_binary(), None), FakeRegistry::start());
    published.site.run_fetch(&published.workstation, "").assert_success();
    let (registry, from) = (&mirror.address, &published.image);
    published
        .workstation
        .sandbox
        .patch_cluster_file(&format!("mirror: {{registry: '{registry}', from: '{from}'}}"));
    published.run_fetch("--trust-key site.asc").assert_success();
    assert!(published.has_embedded_value(
        "openshift-install",
        &format!("{PUBLIC_REPOSITORY}@{}", published.digest)
    ));
}

#[test]
fn bundle_fills_the_cache_offline() {
    let PublishedRelease { site, workstation, image, digest, .. } =
        &PublishedRelease::start(&generate_unpatched_binary(), None);
    let (bundle, key) =
        (workstation.sandbox.get_path("bundle"), workstation.sandbox.get_path("site.asc"));
    let (directory, trust) = (bundle.display(), format!("--trust-key {}", key.display()));
    let images = format!("--boot-image-site {} --boot-images pxe", site.server.url());
    workstation
        .run_command(&format!(
            "mirror save --from {image} --to {directory} --plain-http {trust} {images}"
        ))
        .assert_success();
    site.server.take_requests();

    let offline_host = Workstation::new();
    offline_host
        .run_command(&format!("fetch --from {directory}"))
        .assert_failure()
        .assert_output_contains(&site.signer.fingerprint());
    let kernel = bundle
        .join("blobs/sha256")
        .join(Digest::from_content(&site::generate_boot_image("kernel")).to_hex());
    fs::write(&kernel, site::generate_boot_image("other")).unwrap();
    offline_host
        .run_command(&format!("fetch --from {directory} {trust}"))
        .assert_failure()
        .assert_output_contains("kernel");
    assert_eq!(offline_host.find_cached_file("kernel"), None);

    fs::write(&kernel, site::generate_boot_image("kernel")).unwrap();
    let unpacked =
        offline_host.run_command(&format!("fetch --from {directory} {trust}")).assert_success();
    let installer =
        String::from_utf8_lossy(&offline_host.read_cached_file("openshift-install")).into_owned();
    assert!(installer.contains(&format!("{PUBLIC_REPOSITORY}@{digest}\0")));
    assert_eq!(
        offline_host.run_command("fetch --release 4.20 --boot-images pxe").assert_success().stdout,
        unpacked.stdout
    );
    assert!(
        site.server.take_requests().is_empty() && offline_host.proxy.take_requests().is_empty()
    );
}

/// The real signature is for another image, so a digest mismatch shows that the key verified it.
#[test]
#[ignore = "needs ../shared"]
fn needs_shared_accepts_the_pinned_red_hat_key_from_any_source() {
    let key = String::from_utf8(read_shared_file("redhat-release-key.asc")).unwrap();
    let with_key = PublishedRelease::start(&generate_unpatched_binary(), Some(&key));
    with_key.put_signature(1, read_shared_file("4.15.0-signature-1"));
    with_key
        .fetch_image("")
        .assert_failure()
        .assert_output_contains(&format!("expected {}", with_key.digest));
    assert!(
        with_key.workstation.find_cached_file(RED_HAT_KEY).is_some()
            && with_key.workstation.proxy.take_requests().is_empty()
    );

    let without_key = PublishedRelease::start(&generate_unpatched_binary(), None);
    without_key.put_signature(1, read_shared_file("4.15.0-signature-1"));
    let location = format!("cache/v1/keys/{RED_HAT_KEY}");
    without_key
        .workstation
        .sandbox
        .write_file(&location, without_key.site.signer.export_public_key());
    without_key
        .fetch_image("")
        .assert_failure()
        .assert_output_contains("fd431d51.txt")
        .assert_output_contains(&location);
    without_key.workstation.sandbox.write_file(&location, key);
    without_key
        .fetch_image("")
        .assert_failure()
        .assert_output_contains(&format!("expected {}", without_key.digest));
}

#[test]
#[ignore = "needs docker-registry and oc"]
fn extracted_binaries_equal_those_from_oc() {
    for architectures in [&["amd64"][..], &["arm64", "amd64"]] {
        let (registry, workstation, mut images) =
            (RealRegistry::start(), Workstation::new(), RegistryContent::default());
        let release = SyntheticRelease {
            architectures,
            ..build_release(&generate_unpatched_binary(), json!({}))
        };
        let image = release.add_to(&mut images, &registry.address);
        registry.push_images(&images);
        let (ca, auth_file) = (registry.ca_file(), registry.auth_file());
        let access = format!("--ca {} --authfile {}", ca.display(), auth_file.display());
        workstation
            .run_command(&format!(
                "fetch --from {image} {access} --allow-unsigned --boot-images none"
            ))
            .assert_success();
        for binary in ["openshift-install", "oc"] {
            let mut oc = Command::new("oc");
            oc.args(["adm", "release", "extract", &image, "--command", binary, "--to"]);
            oc.arg(workstation.sandbox.get_path("by-oc"))
                .arg("-a")
                .arg(&auth_file)
                .env("SSL_CERT_FILE", &ca);
            CommandResult::from_command(&mut oc).assert_success();
            let expected = fs::read(workstation.sandbox.get_path("by-oc").join(binary)).unwrap();
            assert!(
                expected != generate_unpatched_binary()
                    && workstation.read_cached_file(binary) == expected,
                "{binary} for {architectures:?}"
            );
        }
    }
}

#[test]
fn okd_installer_embeds_the_public_repository_instead_of_the_ci_registry() {
    let (registry, workstation, signer) =
        (FakeRegistry::start(), Workstation::new(), Signer::generate());
    let release = SyntheticRelease {
        version: "4.20.0-okd-scos.1",
        ..build_release(&generate_unpatched_binary(), json!({}))
    };
    let image = release.add_to(&mut registry.images(), &registry.address);
    let (_, digest) = image.split_once('@').unwrap();
    let signed_name = "registry.ci.openshift.org/origin/release-scos:4.20.0-okd-scos.1";
    workstation.sandbox.write_file("signature", signer.sign_image(signed_name, digest));
    workstation.sandbox.write_file("key.asc", signer.export_public_key());
    let options = "--plain-http --boot-images none --trust-key key.asc --signature-store signature";
    workstation.run_command(&format!("fetch --from {image} {options}")).assert_success();
    let installer = workstation.read_cached_file("openshift-install");
    let expected = format!("quay.io/okd/scos-release@{digest}\0");
    assert!(String::from_utf8_lossy(&installer).contains(&expected));
}

#[test]
#[ignore = "needs root, to replace /etc/os-release in a mount namespace"]
fn rhel8_host_gets_the_rhel8_client() {
    let (registry, workstation) = (FakeRegistry::start(), Workstation::new());
    let mut release = build_release(&generate_unpatched_binary(), json!({}));
    let rhel8_client =
        build_layer(&[("usr/share/openshift/linux_amd64/oc.rhel8", b"RHEL 8 build")]);
    release.components.push(("cli-artifacts".to_owned(), rhel8_client));
    let image = release.add_to(&mut registry.images(), &registry.address);
    let arguments =
        format!("fetch --from {image} --plain-http --boot-images none --allow-unsigned");
    workstation.run_command(&arguments).assert_success();
    assert!(workstation.read_cached_file("oc") != b"RHEL 8 build");

    workstation.sandbox.write_file("os-release", "PLATFORM_ID=\"platform:el8\"\n");
    let script = format!(
        "mount --bind os-release /etc/os-release && env -i OC_UPI_CACHE=cache {BINARY} {arguments}"
    );
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", &script]).current_dir(workstation.sandbox.get_path(""));
    CommandResult::from_command(&mut command).assert_success();
    assert_eq!(workstation.read_cached_file("oc"), b"RHEL 8 build");
}

//! The mirror's certificate, credentials and content.

use serde_json::json;

use super::create_cloud_sandbox;
use super::namespace::{run_in_namespace, run_script};
use super::report::run_preflight;
use super::servers::{Daemon, TlsTerminator};
use crate::sandbox::Sandbox;
use crate::servers::{
    COMPONENTS, CREDENTIALS, FakeRegistry, Fault, RELEASES, RealRegistry, RegistryContent, Reply,
    Server, SyntheticRelease, Tls,
};
use crate::support::certificates::TestAuthority;

/// The first release whose nodes require signatures for all images.
const VERSION: &str = "4.22.0";

struct MirrorFixture {
    sandbox: Sandbox,
    registry: FakeRegistry,
    frontend: TlsTerminator,
}

impl MirrorFixture {
    fn start(certificate_name: &str) -> Self {
        let registry = FakeRegistry::start();
        add_release(&mut registry.images());
        let authority = TestAuthority::new("mirror-ca");
        let certificate = authority.issue_certificate(&[certificate_name]);
        let frontend = TlsTerminator::start(&certificate, "127.0.0.1:0", &registry.address);
        let sandbox = create_mirrored_sandbox(&frontend.address, &authority.certificate_pem);
        Self { sandbox, registry, frontend }
    }
}

fn add_release(images: &mut RegistryContent) {
    SyntheticRelease { version: VERSION, has_sigstore: true, ..Default::default() }
        .add_to(images, "quay.io");
}

fn create_mirrored_sandbox(host: &str, ca_pem: &str) -> Sandbox {
    let sandbox = create_cloud_sandbox(&format!(
        "{{release: {VERSION}, mirror: {{ca: {{file: ca.pem}}, auth: {{file: auth}}}}}}"
    ));
    sandbox.write_file("ca.pem", ca_pem);
    sandbox.write_file("auth", CREDENTIALS);
    set_mirror_rules(&sandbox, host, &[RELEASES, COMPONENTS]);
    sandbox
}

fn set_mirror_rules(sandbox: &Sandbox, host: &str, paths: &[&str]) {
    let rules: Vec<_> = paths
        .iter()
        .map(|path| json!({"source": format!("quay.io/{path}"), "mirrors": [format!("{host}/{path}")]}))
        .collect();
    sandbox.patch_cluster_file(&json!({"mirror": {"sources": rules}}).to_string());
}

#[test]
fn complete_mirror_passes() {
    let mirror = MirrorFixture::start("127.0.0.1");
    run_preflight(&mirror.sandbox, "")
        .assert_findings(&[])
        .assert_passed("mirror-login")
        .assert_passed("mirror-release")
        .assert_passed("mirror-components")
        .assert_untested("mirror-layers");
}

#[test]
fn reports_an_untrusted_or_misnamed_certificate() {
    let mirror = MirrorFixture::start("other.example.com");
    run_preflight(&mirror.sandbox, "")
        .assert_findings(&[("server-certificate", "other.example.com")]);
    mirror.sandbox.write_file("ca.pem", TestAuthority::new("other-ca").certificate_pem);
    run_preflight(&mirror.sandbox, "").assert_findings(&[("server-certificate", "CN=mirror-ca")]);
    assert!(mirror.registry.take_requests().is_empty());
}

#[test]
fn reports_missing_images_and_signatures() {
    for (repository, is_signature, rule, value) in [
        (RELEASES, false, "mirror-release", ":4.22.0-x86_64"),
        (RELEASES, true, "mirror-signatures", "ocp-release@sha256:"),
        (COMPONENTS, false, "mirror-release", "etcd"),
        (COMPONENTS, true, "mirror-signatures", "etcd"),
    ] {
        let mirror = MirrorFixture::start("127.0.0.1");
        mirror
            .registry
            .images()
            .manifests
            .retain(|(path, tag), _| path != repository || tag.ends_with(".sig") != is_signature);
        run_preflight(&mirror.sandbox, "")
            .assert_findings(&[(rule, value)])
            .assert_severity("error");
    }
}

#[test]
fn warns_about_a_component_repository_without_a_mirror_rule() {
    let mirror = MirrorFixture::start("127.0.0.1");
    // As in 5.x, the release lists a repository besides the one that the rules cover.
    let release = SyntheticRelease { version: VERSION, has_sigstore: true, ..Default::default() };
    release.add_to(&mut mirror.registry.images(), "second.test");
    run_preflight(&mirror.sandbox, "")
        .assert_findings(&[("mirror-release", &format!("second.test/{COMPONENTS}"))])
        .assert_not_passed("mirror-components");
}

#[test]
fn classifies_errors_of_the_api_version_check() {
    for (status, rule) in
        [(403, "mirror-login"), (404, "server-unreachable"), (503, "server-unreachable")]
    {
        let mirror = MirrorFixture::start("127.0.0.1");
        mirror.registry.inject_faults(move |_| Some(Fault::Answer(Reply::from_status(status))));
        run_preflight(&mirror.sandbox, "").assert_findings(&[(rule, &mirror.frontend.address)]);
    }
}

#[test]
fn does_not_follow_a_registry_redirect_to_an_unlisted_host() {
    let mirror = MirrorFixture::start("127.0.0.1");
    let other_server = Server::start(|_| Reply::from_body(""));
    let location = other_server.url().replace("http://127.0.0.1", "https://localhost");
    mirror.registry.inject_faults(move |_| {
        Some(Fault::Answer(Reply::from_status(302).with_header("location", &location)))
    });
    run_preflight(&mirror.sandbox, "").assert_findings(&[]).assert_untested("mirror-release");
    assert!(other_server.take_requests().is_empty());
}

#[test]
#[ignore = "needs root, iproute2, docker-registry and tinyproxy"]
fn real_registry_is_probed_through_a_real_proxy() {
    run_in_namespace(|| {
        let authority = TestAuthority::new("mirror-ca");
        let certificate = authority.issue_certificate(&["mirror.test", "127.0.0.1"]);
        let ca = authority.certificate_pem;
        let registry = RealRegistry::start_with_tls(&Tls {
            ca: ca.clone(),
            certificate: certificate.certificate_pem,
            key: certificate.key_pem,
        });
        let mut images = RegistryContent::default();
        add_release(&mut images);
        registry.push_images(&images);
        run_script("echo 127.0.0.1 mirror.test >>/run/hosts");
        let sandbox =
            create_mirrored_sandbox(&registry.address.replace("127.0.0.1", "mirror.test"), &ca);
        sandbox.patch_cluster_file("proxy: {https: 'http://192.0.2.3:3128', through: [mirror]}");
        sandbox.write_file("proxy.conf", "Port 3128\nListen 192.0.2.3\n");
        let _proxy =
            Daemon::start_listening(&sandbox, "tinyproxy -d -c proxy.conf", "192.0.2.3:3128");
        run_preflight(&sandbox, "")
            .assert_findings(&[])
            .assert_passed("proxy-tls")
            .assert_passed("mirror-components");

        sandbox.write_file("auth", "mirror-user:planted-wrong-password");
        run_preflight(&sandbox, "").assert_findings(&[("mirror-login", "401")]);
    });
}

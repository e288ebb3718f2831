//! `serve`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use super::credentials::build_auth_file;
use super::{MirrorLab, TAG};
use crate::sandbox::CommandResult;
use crate::servers::{CREDENTIALS, SyntheticRelease};

pub(crate) struct RunningServer {
    /// The release by digest.
    pub release: String,
    process: Child,
}

impl RunningServer {
    pub(super) fn start(lab: &MirrorLab, options: &str) -> Self {
        let mut command =
            lab.build_command(&format!("serve --from bundle --listen 127.0.0.1:0 {options}"));
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let release = BufReader::new(process.stdout.take().unwrap()).lines().next();
        Self { release: release.expect("the server prints its release").unwrap(), process }
    }

    pub(crate) fn get_host(&self) -> &str {
        self.release.split('/').next().unwrap()
    }
}

impl Drop for RunningServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn serves_a_bundle_read_only_under_any_prefix() {
    let lab =
        MirrorLab::with_release(&SyntheticRelease { has_sigstore: true, ..Default::default() });
    lab.run_save("").assert_success();
    let server = RunningServer::start(&lab, "");
    let host = server.get_host();
    let ca = "--ca mirror-certs/ca.crt";
    lab.run_mirror(&format!("verify --to {host}"))
        .assert_failure()
        .assert_output_contains("UnknownIssuer");
    lab.run_mirror(&format!("verify --to {host}/any/prefix {ca}"))
        .assert_success()
        .assert_output_contains("4 sigstore");
    let from = format!("--from {host}/openshift/release-images:{TAG}");
    lab.run_unsigned(&format!("copy {from} {} {ca}", lab.format_destination())).assert_success();
    lab.assert_complete();

    let next = SyntheticRelease { version: "4.20.1", ..Default::default() };
    let next = next.add_to(&mut lab.source.images(), &lab.source.address);
    lab.run_unsigned(&format!("copy --from {next} --to {host} {ca}"))
        .assert_failure()
        .assert_output_contains("405");
}

#[test]
fn reuses_its_certificate_and_requires_credentials() {
    let lab = MirrorLab::new();
    lab.run_save("").assert_success();
    drop(RunningServer::start(&lab, "--name Mirror.Lab.test"));
    let ca = lab.sandbox.read_file("mirror-certs/ca.crt");
    let key = lab.sandbox.get_path("mirror-certs/tls.key").metadata().unwrap();
    assert_eq!(key.permissions().mode() & 0o777, 0o600);
    assert_eq!(lab.sandbox.read_file("mirror-certs/.gitignore"), "/tls.key\n");
    let other = lab.run_mirror("serve --from bundle --listen 127.0.0.1:0 --name other.test");
    other
        .assert_failure()
        .assert_output_contains("other.test")
        .assert_output_contains("mirror.lab.test");

    lab.sandbox.write_file("login", format!("{CREDENTIALS}\r\n"));
    let server = RunningServer::start(&lab, "--auth login");
    assert_eq!(lab.sandbox.read_file("mirror-certs/ca.crt"), ca);
    let mirror =
        format!("{{registry: '{}', ca: {{file: mirror-certs/ca.crt}}}}", server.get_host());
    lab.sandbox.patch_cluster_file(&format!("mirror: {mirror}"));
    lab.run_mirror("verify").assert_failure().assert_output_contains("`mirror.auth`");
    lab.sandbox.patch_cluster_file("mirror: {auth: {file: login}}");
    lab.run_mirror("verify").assert_success();

    // What only this machine trusts is no use to the nodes.
    lab.sandbox.patch_cluster_file("mirror: {ca: null}");
    lab.sandbox
        .write_file(&format!("home/.config/containers/certs.d/{}/ca.crt", server.get_host()), ca);
    let mut verify = lab.build_command("verify");
    verify.env("SSL_CERT_FILE", lab.sandbox.get_path("mirror-certs/ca.crt"));
    CommandResult::from_command(&mut verify)
        .assert_failure()
        .assert_output_contains("UnknownIssuer");
    lab.run_mirror(&format!("verify --to {}", server.get_host()))
        .assert_failure()
        .assert_output_contains("--authfile");
}

#[test]
fn accepts_a_trusted_self_signed_certificate() {
    let lab = MirrorLab::new();
    lab.run_save("").assert_success();
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate().unwrap();
    lab.sandbox.write_file("valid/tls.crt", params.self_signed(&key).unwrap().pem());
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    lab.sandbox.write_file("expired/tls.crt", params.self_signed(&key).unwrap().pem());
    for name in ["valid", "expired"] {
        lab.sandbox.write_file(&format!("{name}/tls.key"), key.serialize_pem());
        let server = RunningServer::start(&lab, &format!("--certs {name}"));
        let verify = |host: &str, ca: &str| {
            let mut command = lab.build_command(&format!("verify --to {host} {ca}"));
            CommandResult::from_command(command.env("NO_PROXY", "127.0.0.1,localhost"))
        };
        let ca = format!("--ca {name}/tls.crt");
        verify(server.get_host(), "").assert_failure().assert_output_contains("UnknownIssuer");
        verify(&server.get_host().replace("127.0.0.1", "localhost"), &ca)
            .assert_failure()
            .assert_output_contains("localhost");
        assert_eq!(verify(server.get_host(), &ca).code == Some(0), name == "valid");
    }
}

/// Whether `verify` can pull from `server` with `credentials`.
fn can_pull(lab: &MirrorLab, server: &RunningServer, credentials: Option<&str>) -> bool {
    let host = server.get_host();
    let auth_file =
        credentials.map_or("{}".to_owned(), |credentials| build_auth_file(host, credentials));
    lab.sandbox.write_file("client.json", auth_file);
    let verify =
        format!("verify --quick --to {host} --ca mirror-certs/ca.crt --authfile client.json");
    lab.run_mirror(&verify).code == Some(0)
}

#[test]
fn mirror_auth_applies_with_every_option() {
    let lab = MirrorLab::new();
    lab.run_save("").assert_success();
    lab.sandbox.write_file("nodes.json", build_auth_file("mirror.lab.test/ocp", CREDENTIALS));
    lab.sandbox.write_file("other", "other:planted");
    lab.sandbox
        .patch_cluster_file("mirror: {registry: mirror.lab.test/ocp, auth: {file: nodes.json}}");
    for options in ["", "--name 127.0.0.1", "--auth other"] {
        let server = RunningServer::start(&lab, options);
        assert!(can_pull(&lab, &server, Some(CREDENTIALS)), "{options}");
        assert!(!can_pull(&lab, &server, None), "{options}");
        assert_eq!(can_pull(&lab, &server, Some("other:planted")), options == "--auth other");
    }
}

#[test]
fn does_not_start_if_the_credentials_are_unusable() {
    let lab = MirrorLab::new();
    lab.run_save("").assert_success();
    lab.sandbox.write_file("unrelated.json", build_auth_file("mirror.lab.test/other", CREDENTIALS));
    let serve = "serve --from bundle --listen 127.0.0.1:0";
    lab.run_mirror(&format!("{serve} --auth unrelated.json")).assert_failure();
    for auth in ["{env: UNSET, file: null}", "{env: null, file: unrelated.json}"] {
        lab.sandbox.patch_cluster_file(&format!(
            "mirror: {{registry: mirror.lab.test/ocp, auth: {auth}}}"
        ));
        lab.run_mirror(serve).assert_failure();
    }
}

#[test]
fn does_not_serve_corrupt_blobs() {
    let lab = MirrorLab::new();
    lab.run_save("").assert_success();
    let digest = lab.find_largest_blob();
    let path = lab.get_bundled_path(digest);
    let mut content = fs::read(&path).unwrap();
    fs::write(&path, &content[..5]).unwrap();
    let result = lab.run_mirror("serve --from bundle --listen 127.0.0.1:0");
    result.assert_failure().assert_output_contains(&digest.to_string());

    fs::write(&path, &content).unwrap();
    let server = RunningServer::start(&lab, "");
    let verify = format!("verify --to {} --ca mirror-certs/ca.crt", server.get_host());
    lab.run_mirror(&verify).assert_success();
    content[9] ^= 1;
    fs::write(&path, &content).unwrap();
    lab.run_mirror(&verify).assert_failure().assert_output_contains("HTTP 500");
}

#[test]
fn key_is_appended_to_an_existing_gitignore_once() {
    let lab = MirrorLab::new();
    lab.run_save("").assert_success();
    lab.sandbox.write_file(".gitignore", "*.log");
    for _ in 0..2 {
        drop(RunningServer::start(&lab, "--certs ."));
    }
    assert_eq!(lab.sandbox.read_file(".gitignore"), "*.log\n/tls.key\n");
}

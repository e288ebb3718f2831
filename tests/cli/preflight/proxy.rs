//! The proxy, and `--through-proxy` hosts with and without one.

use rcgen::ExtendedKeyUsagePurpose;

use super::create_cloud_sandbox;
use super::namespace::run_in_namespace;
use super::report::run_preflight;
use super::servers::{Daemon, TlsTerminator};
use crate::sandbox::Sandbox;
use crate::servers::{Reply, Server};
use crate::support::certificates::TestAuthority;

const CREDENTIALS: &str = "node:planted-proxy-password";

fn create_sandbox_with_proxy(proxy_url: &str) -> Sandbox {
    let url = proxy_url.replace("://", &format!("://{CREDENTIALS}@"));
    create_cloud_sandbox(&format!("proxy: {{https: '{url}'}}"))
}

#[test]
fn public_host_is_tested_directly_without_a_proxy() {
    let authority = TestAuthority::new("inspection");
    let certificate = authority.issue_certificate(&["127.0.0.1"]);
    let host = TlsTerminator::start(&certificate, "127.0.0.1:0", "");
    let option = format!("--through-proxy {}", host.address);
    let sandbox = create_cloud_sandbox("{}");
    run_preflight(&sandbox, &option)
        .assert_findings(&[("server-certificate", "CN=inspection")])
        .assert_severity("error");

    sandbox.write_file("ca.pem", authority.certificate_pem);
    sandbox.patch_cluster_file("trustBundle: {file: ca.pem}");
    run_preflight(&sandbox, &option).assert_findings(&[]).assert_passed("public-host");

    let plain_server = Server::start(|_| Reply::from_body(""));
    run_preflight(&sandbox, &format!("--through-proxy {}", plain_server.address))
        .assert_findings(&[("server-unreachable", &plain_server.address)]);
}

#[test]
fn classifies_the_status_of_a_failed_connect() {
    for (status, rule) in
        [(407, "proxy-login"), (401, "proxy-login"), (403, "proxy-blocks"), (502, "proxy-blocks")]
    {
        let proxy = Server::start(move |_| Reply::from_status(status));
        let sandbox = create_sandbox_with_proxy(&proxy.url());
        run_preflight(&sandbox, "--through-proxy registry.test")
            .assert_findings(&[(rule, &status.to_string())]);
        assert!(proxy.take_requests()[0].matches_route("CONNECT", "registry.test:443"));
    }
}

#[test]
fn https_proxy_gets_credentials_only_with_a_valid_certificate() {
    let authority = TestAuthority::new("proxy-ca");
    let client_certificate = authority.issue_custom_certificate(&["127.0.0.1"], |params| {
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    });
    let server_certificate = authority.issue_certificate(&["127.0.0.1"]);
    for (certificate, rule, request_count) in
        [(client_certificate, "server-unreachable", 0), (server_certificate, "proxy-blocks", 1)]
    {
        let proxy = Server::start(|_| Reply::from_status(403));
        let frontend = TlsTerminator::start(&certificate, "127.0.0.1:0", &proxy.address);
        let sandbox = create_sandbox_with_proxy(&format!("https://{}", frontend.address));
        sandbox.write_file("ca.pem", &authority.certificate_pem);
        sandbox.patch_cluster_file("proxy: {ca: {file: ca.pem}}");
        run_preflight(&sandbox, "--through-proxy registry.test")
            .assert_findings(&[(rule, &frontend.address)]);
        assert_eq!(proxy.take_requests().len(), request_count);
    }
}

fn start_tinyproxy(sandbox: &Sandbox, credentials: &str) -> Daemon {
    let config =
        format!("Port 3128\nListen 192.0.2.3\nBasicAuth {}\n", credentials.replace(':', " "));
    sandbox.write_file("proxy.conf", config);
    Daemon::start_listening(sandbox, "tinyproxy -d -c proxy.conf", "192.0.2.3:3128")
}

#[test]
#[ignore = "needs root, iproute2 and tinyproxy"]
fn reports_a_stopped_proxy_wrong_credentials_and_a_blocked_host() {
    run_in_namespace(|| {
        let sandbox = create_sandbox_with_proxy("http://192.0.2.3:3128");
        run_preflight(&sandbox, "").assert_findings(&[("server-unreachable", "192.0.2.3:3128")]);
        let proxy = start_tinyproxy(&sandbox, "node:other");
        run_preflight(&sandbox, "").assert_findings(&[("proxy-login", "192.0.2.3:3128")]);
        drop(proxy);
        let _proxy = start_tinyproxy(&sandbox, CREDENTIALS);
        run_preflight(&sandbox, "--through-proxy 192.0.2.2:9")
            .assert_findings(&[("proxy-blocks", "192.0.2.2:9")]);
    });
}

#[test]
#[ignore = "needs root, iproute2 and tinyproxy"]
fn reports_tls_interception_unless_its_ca_is_trusted() {
    run_in_namespace(|| {
        let sandbox = create_sandbox_with_proxy("http://192.0.2.3:3128");
        let _proxy = start_tinyproxy(&sandbox, CREDENTIALS);
        // tinyproxy can't intercept TLS, so the target itself has the interceptor's certificate.
        let authority = TestAuthority::new("inspection");
        let _target =
            TlsTerminator::start(&authority.issue_certificate(&["192.0.2.2"]), "192.0.2.2:443", "");
        run_preflight(&sandbox, "--through-proxy 192.0.2.2")
            .assert_findings(&[("proxy-resigns-tls", "CN=inspection")]);
        sandbox.write_file("ca.pem", authority.certificate_pem);
        sandbox.patch_cluster_file("proxy: {ca: {file: ca.pem}}");
        run_preflight(&sandbox, "--through-proxy 192.0.2.2")
            .assert_findings(&[])
            .assert_passed("proxy-tls");
    });
}

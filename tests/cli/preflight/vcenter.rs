//! The login to a simulated vCenter.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::namespace::run_in_namespace;
use super::report::run_preflight;
use super::servers::{TlsTerminator, bind_load_balancer_ports};
use crate::sandbox::Sandbox;
use crate::servers::{Reply, Server};
use crate::support::certificates::TestAuthority;

fn take_methods(server: &Server) -> Vec<String> {
    server.take_requests().into_iter().map(|request| request.method).collect()
}

#[test]
#[ignore = "needs root and iproute2"]
fn sends_the_password_once_and_only_to_a_trusted_server() {
    run_in_namespace(|| {
        let _ports = bind_load_balancer_ports();
        let expected =
            format!("Basic {}", BASE64_STANDARD.encode("me@vsphere.local:planted-right"));
        let vcenter = Server::start(move |request| match request.headers.get("authorization") {
            Some(header) if *header == expected => Reply::from_body(r#"{"value": "session"}"#),
            _ => Reply::from_status(401).with_header("date", "Sat, 01 Jan 2000 00:00:00 GMT"),
        });
        let authority = TestAuthority::new("vmca");
        let certificate = authority.issue_certificate(&["192.0.2.3"]);
        let _frontend = TlsTerminator::start(&certificate, "192.0.2.3:443", &vcenter.address);
        let sandbox = Sandbox::from_example("vsphere");
        sandbox.write_file("password", "planted-right");
        sandbox.patch_cluster_file(
            "{name: demo, network: {dns: null, ntp: null, loadBalancer: 192.0.2.2}, bootServer: null, nodes: null,
              vsphere: {server: 192.0.2.3, user: me@vsphere.local, password: {file: password, env: null}}}",
        );

        run_preflight(&sandbox, "")
            .assert_findings(&[("server-certificate", "CN=vmca")])
            .assert_untested("vcenter-login");
        assert!(take_methods(&vcenter).is_empty());

        sandbox.write_file("ca.pem", authority.certificate_pem);
        sandbox.patch_cluster_file("trustBundle: {file: ca.pem}");
        run_preflight(&sandbox, "").assert_findings(&[]).assert_passed("vcenter-login");
        assert_eq!(take_methods(&vcenter), ["POST", "DELETE"]);

        sandbox.write_file("password", "planted-wrong");
        run_preflight(&sandbox, "")
            .assert_findings(&[("clock-skew", "192.0.2.3"), ("vcenter-login", "me@vsphere.local")]);
        assert_eq!(take_methods(&vcenter), ["POST"]);
    });
}

//! The load balancer's ports, mode and backends.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::lab::Lab;
use super::namespace::run_in_namespace;
use super::report::run_preflight;
use super::servers::TlsTerminator;
use crate::servers::{Reply, Server};
use crate::support::certificates::TestAuthority;

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_a_closed_port() {
    run_in_namespace(|| {
        let mut lab = Lab::start();
        lab.restart_haproxy("192.0.2.2:22623", "192.0.2.2:22624");
        lab.run_preflight().assert_findings(&[("load-balancer-port", "192.0.2.2:22623")]);
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_http_mode_on_each_tls_port() {
    run_in_namespace(|| {
        let mut lab = Lab::start();
        lab.restart_haproxy("mode tcp", "mode http");
        let expected = [":6443", ":22623", ":443"].map(|port| ("load-balancer-mode", port));
        lab.run_preflight().assert_findings(&expected).assert_severity("error");
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_an_http_server_that_ignores_the_client_hello() {
    run_in_namespace(|| {
        let mut lab = Lab::start();
        lab.restart_haproxy("192.0.2.2:6443", "192.0.2.2:6444");
        let listener = TcpListener::bind("192.0.2.2:6443").unwrap();
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                if BufReader::new(&connection).fill_buf().unwrap().starts_with(b"GET ") {
                    connection.write_all(b"HTTP/1.1 503 Service Unavailable\r\n\r\n").unwrap();
                }
            }
        });
        lab.run_preflight().assert_findings(&[("load-balancer-mode", "503")]);
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn distinguishes_tls_termination_from_a_running_api_server() {
    run_in_namespace(|| {
        let mut lab = Lab::start();
        lab.restart_haproxy("192.0.2.2:6443", "192.0.2.2:6444");
        let certificate = TestAuthority::new("ca").issue_certificate(&["api.demo.example.com"]);
        for (status, expected) in [(503, &[("load-balancer-mode", "503")][..]), (200, &[])] {
            let backend = Server::start(move |_| Reply::from_status(status));
            let _frontend = TlsTerminator::start(&certificate, "192.0.2.2:6443", &backend.address);
            lab.run_preflight().assert_findings(expected);
        }
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_a_backend_of_another_cluster() {
    run_in_namespace(|| {
        let mut lab = Lab::start();
        lab.restart_haproxy("192.0.2.2:22623", "192.0.2.2:22624");
        let authority = TestAuthority::new("previous-cluster");
        let certificate = authority.issue_certificate(&["api-int.other.example.com"]);
        let _backend = TlsTerminator::start(&certificate, "192.0.2.2:22623", "127.0.0.1:9");
        lab.run_preflight().assert_findings(&[("load-balancer-backend", "CN=previous-cluster")]);
        run_preflight(&lab.sandbox, "")
            .assert_findings(&[("load-balancer-backend", "api-int.other.example.com")]);
    });
}

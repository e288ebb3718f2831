//! DNS records, DNS server errors, this host's resolver, and NTP.

use super::lab::Lab;
use super::namespace::{run_in_namespace, run_script};
use super::report::run_preflight;
use super::servers::{
    Daemon, bind_load_balancer_ports, start_failing_dns_server, start_ntp_server,
};
use crate::sandbox::Sandbox;

const CP2_RECORD: &str = "host-record=cp2.demo.example.com,192.0.2.12";
const CP2_WITHOUT_PTR: &str = "address=/cp2.demo.example.com/192.0.2.12";

/// Each case is a replacement in dnsmasq.conf, and the rule and value of the only finding.
fn assert_dns_findings(cases: &[(&str, &str, &str, &str)]) {
    run_in_namespace(|| {
        let mut lab = Lab::start();
        for &(old, new, rule, value) in cases {
            lab.restart_dnsmasq(old, new);
            lab.run_preflight().assert_findings(&[(rule, value)]);
        }
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_missing_and_wrong_records() {
    let api = "=api.demo.example.com,192.0.2.2";
    assert_dns_findings(&[
        ("host-record=api-int", "#", "dns-record-missing", "api-int.demo.example.com"),
        ("address=/apps", "#", "dns-record-missing", "*.apps.demo.example.com"),
        (api, "=api.demo.example.com,192.0.2.9", "dns-record-wrong", "192.0.2.9"),
    ]);
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_missing_and_wrong_ptr_records() {
    let wrong_ptr = format!("{CP2_RECORD}\nptr-record=12.2.0.192.in-addr.arpa,localhost");
    assert_dns_findings(&[
        (CP2_RECORD, CP2_WITHOUT_PTR, "dns-reverse", "192.0.2.12"),
        (CP2_RECORD, &wrong_ptr, "dns-reverse", "localhost"),
    ]);
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_wildcard_records() {
    assert_dns_findings(&[
        (
            "local=/demo.example.com/",
            "address=/demo.example.com/192.0.2.2",
            "dns-wildcard",
            " demo.example.com",
        ),
        ("local=/example.com/", "address=/example.com/192.0.2.2", "dns-wildcard", " example.com"),
    ]);
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_an_error_response_to_one_query() {
    run_in_namespace(|| {
        let mut lab = Lab::start();
        start_failing_dns_server("127.0.0.2", 2);
        let forward_api_int = "server=/api-int.demo.example.com/127.0.0.2\n#";
        lab.restart_dnsmasq("host-record=api-int", forward_api_int);
        lab.run_preflight().assert_findings(&[("dns-record-missing", "SERVFAIL")]);
        lab.restart_dnsmasq("local=/example.com/", "server=/example.com/127.0.0.2");
        lab.run_preflight().assert_findings(&[("dns-server-error", "SERVFAIL")]);
        // Without forwarders, dnsmasq refuses the base domain, which the cluster does not need.
        lab.restart_dnsmasq("local=/example.com/", "");
        lab.run_preflight().assert_findings(&[]).assert_untested("dns-records");
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn server_that_fails_every_query_passes_no_lookup() {
    run_in_namespace(|| {
        let _ports = bind_load_balancer_ports();
        for (address, code, name) in [("192.0.2.2", 2, "SERVFAIL"), ("192.0.2.3", 5, "REFUSED")] {
            start_failing_dns_server(address, code);
            let sandbox = Sandbox::from_example("bare-metal");
            sandbox.patch_cluster_file(&format!(
                "{{network: {{dns: {address}, ntp: null}}, bootServer: null}}"
            ));
            run_preflight(&sandbox, "")
                .assert_findings(&[("dns-server-error", name)])
                .assert_severity("error")
                .assert_not_passed("dns-records");
        }
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_whether_this_host_resolves_the_cluster() {
    run_in_namespace(|| {
        let lab = Lab::start();
        lab.run_preflight().assert_findings(&[]).assert_passed("host-dns");
        run_script("echo 192.0.2.77 api.demo.example.com >/run/hosts");
        lab.run_preflight()
            .assert_findings(&[
                ("dns-host-resolver", "192.0.2.77"),
                ("dns-host-resolver", ".apps.demo.example.com"),
            ])
            .assert_severity("warning")
            .assert_not_passed("host-dns");
    });
}

#[test]
#[ignore = "needs root, iproute2 and dnsmasq"]
fn release_4_3_needs_etcd_srv_records() {
    run_in_namespace(|| {
        start_ntp_server(0);
        let _ports = bind_load_balancer_ports();
        let sandbox = crate::infra::build_network_configs("{release: 4.3.0, bootServer: null}");
        let config = sandbox.read_file("out/infra/dnsmasq.conf").replacen("srv-host", "#", 1);
        let _dnsmasq = Daemon::start_dnsmasq(&sandbox, &config);
        run_preflight(&sandbox, "")
            .assert_findings(&[("dns-record-missing", "etcd-0.demo.example.com:2380")]);
    });
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq and haproxy"]
fn reports_clock_skew_against_the_ntp_server() {
    run_in_namespace(|| {
        let report = Lab::start_with_clock_offset(-19_800).run_preflight();
        report.assert_findings(&[("clock-skew", "5h30m")]).assert_severity("error");
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn nothing_passes_if_no_server_responds() {
    run_in_namespace(|| {
        let sandbox = Sandbox::from_example("bare-metal");
        let report = run_preflight(&sandbox, "").assert_findings(&[
            ("dns-server-silent", "192.0.2.2"),
            ("load-balancer-port", ":6443"),
            ("load-balancer-port", ":22623"),
            ("load-balancer-port", ":80"),
            ("load-balancer-port", ":443"),
            ("ntp-server", "192.0.2.2"),
            ("server-unreachable", ":8080"),
            ("tftp-server", ":69"),
        ]);
        report
            .assert_not_passed("dns-records")
            .assert_untested("dns-records")
            .assert_untested("host-clock");
        sandbox
            .run_command("preflight")
            .assert_failure()
            .assert_output_contains("cluster.yaml:15:");
    });
}

//! The configs in infra/, running in BIND, dnsmasq, Kea and HAProxy.

use super::namespace::{SimulatedNode, run_in_namespace, run_script};
use super::report::run_preflight;
use super::servers::{Daemon, TlsTerminator, start_ntp_server};
use crate::infra::{NETWORK_VARIANTS, build_network_configs};
use crate::sandbox::Sandbox;
use crate::servers::{Reply, Server};
use crate::support::certificates::TestAuthority;

const HAPROXY_COMMAND: &str = "haproxy -db -f out/infra/haproxy.cfg";

fn start_dnsmasq(sandbox: &Sandbox) -> Daemon {
    Daemon::start_dnsmasq(sandbox, &sandbox.read_file("out/infra/dnsmasq.conf"))
}

fn start_bind(sandbox: &Sandbox) -> Daemon {
    let options = "directory \"out/infra/bind\"; recursion no; dnssec-validation no;";
    let zones = sandbox.read_file("out/infra/bind/named.conf");
    sandbox.write_file("named.conf", format!("options {{ {options} }};\ncontrols {{ }};\n{zones}"));
    Daemon::start_and_wait(sandbox, "named -g -n 1 -c named.conf", |log| log.contains(" running\n"))
}

#[test]
#[ignore = "needs root, iproute2, named, dnsmasq and haproxy"]
fn generated_dns_and_load_balancer_configs_pass_preflight() {
    run_in_namespace(|| {
        start_ntp_server(0);
        let without_load_balancer = ["counts", "single node"];
        for (name, patch) in
            NETWORK_VARIANTS.iter().filter(|(name, _)| !without_load_balancer.contains(name))
        {
            let sandbox = build_network_configs(patch);
            sandbox.patch_cluster_file("{bootServer: null, allow: [dns-host-resolver]}");
            let api_address = if *name == "IPv6" { "[fd00::2]:6443" } else { "192.0.2.2:6443" };
            let _haproxy = Daemon::start_listening(&sandbox, HAPROXY_COMMAND, api_address);
            for start_dns_server in [start_dnsmasq, start_bind] {
                let _dns_server = start_dns_server(&sandbox);
                run_preflight(&sandbox, "").assert_findings(&[]).assert_passed("dns-records");
            }
        }
    });
}

#[test]
#[ignore = "needs root, iproute2, kea-dhcp4 and busybox"]
fn kea_gives_leases_and_boot_files_only_to_listed_nodes() {
    run_in_namespace(|| {
        let sandbox = build_network_configs("{}");
        run_script("mkdir /run/kea /run/lock /run/lock/kea /var/lib/kea");
        run_script("ip address delete 192.0.2.3/24 dev br0");
        let node = SimulatedNode::new("cp1", "52:54:00:c0:02:0b");
        let command_line = "kea-dhcp4 -c out/infra/kea-dhcp4.conf";
        let _kea =
            Daemon::start_and_wait(&sandbox, command_line, |log| log.contains("DHCP4_STARTED"));
        node.assert_leases_of_cp1(&sandbox);
        let unknown_node = SimulatedNode::new("unknown", "52:54:00:00:00:99");
        unknown_node.request_lease(&sandbox, "-t 1").assert_failure();
    });
}

#[test]
#[ignore = "needs root, iproute2, haproxy and curl"]
fn haproxy_checks_backend_health_and_restricts_port_22623() {
    run_in_namespace(|| {
        let sandbox = build_network_configs("{}");
        run_script("ip address add 192.0.2.10/24 dev br0");
        let bootstrap = Server::start(|_| Reply::from_body("ready"));
        let certificate =
            TestAuthority::new("cluster").issue_certificate(&["api-int.demo.example.com"]);
        let _backends = ["192.0.2.10:6443", "192.0.2.10:22623"]
            .map(|address| TlsTerminator::start(&certificate, address, &bootstrap.address));
        // The three masters do not exist.
        let _haproxy = Daemon::start_and_wait(&sandbox, HAPROXY_COMMAND, |log| {
            (1..=3).all(|index| log.contains(&format!("config/cp{index} is DOWN")))
        });
        let requests = bootstrap.take_requests();
        for health_path in ["/readyz", "/healthz"] {
            assert!(requests.iter().any(|request| request.path == health_path), "{health_path}");
        }

        let client = SimulatedNode::new("client", "52:54:00:00:00:99");
        run_script("ip route add 198.51.100.0/24 dev br0; ip -n client route add default dev eth0");
        for (address, is_allowed) in [("198.51.100.9/24", false), ("192.0.2.99/24", true)] {
            client.run_program(&format!("ip address add {address} dev eth0")).assert_success();
            let result =
                client.run_program("curl --silent --noproxy * --insecure https://192.0.2.2:22623/");
            assert_eq!(result.stdout == "ready", is_allowed, "{result:?}");
        }
    });
}

//! Two clusters and the user's own configuration in one real dnsmasq and one real HAProxy.

use super::services::HelperServices;
use super::{DEBIAN_OS_RELEASE, build_second_cluster, create_sandbox, run_helper};
use crate::preflight::namespace::{SimulatedNode, run_in_namespace, run_script};
use crate::preflight::servers::TlsTerminator;
use crate::sandbox::Sandbox;
use crate::servers::{Reply, Server};
use crate::support::certificates::TestAuthority;

/// What the master cp1 of one cluster must get.
struct ExpectedMaster {
    cluster: &'static str,
    mac: &'static str,
    address: &'static str,
    router: &'static str,
    boot_server: &'static str,
    load_balancer: &'static str,
    bootstrap_address: &'static str,
}

const MASTERS: [ExpectedMaster; 2] = [
    ExpectedMaster {
        cluster: "demo",
        mac: "52:54:00:c0:02:0b",
        address: "192.0.2.11",
        router: "192.0.2.1",
        boot_server: "192.0.2.2:8080",
        load_balancer: "192.0.2.2",
        bootstrap_address: "192.0.2.10",
    },
    ExpectedMaster {
        cluster: "other",
        mac: "52:54:00:c0:03:0b",
        address: "192.0.2.111",
        router: "192.0.2.254",
        boot_server: "192.0.2.2:8081",
        load_balancer: "192.0.2.3",
        bootstrap_address: "192.0.2.110",
    },
];

/// DHCP options 93 and 77.
const BIOS_CLIENT: &str = "-x 0x5d:0000";
const UEFI_CLIENT: &str = "-x 0x5d:0007";
const IPXE_CLIENT: &str = "-x 0x5d:0007 -x 0x4d:69505845";

#[track_caller]
fn assert_lease(sandbox: &Sandbox, node: &SimulatedNode, options: &str, expected_fields: &[&str]) {
    let lease = node.request_lease(sandbox, options).assert_success();
    for field in expected_fields {
        assert!(lease.stdout.lines().any(|line| line == *field), "no {field} in {lease:?}");
    }
}

fn assert_master_is_served(sandbox: &Sandbox, master: &ExpectedMaster) {
    let ExpectedMaster { cluster, mac, address, router, boot_server, load_balancer, .. } = master;
    let domain = format!("{cluster}.example.com");
    let node = SimulatedNode::new(cluster, mac);
    let ipxe_url = format!("http://{boot_server}/tftp/boot.ipxe");
    for (options, boot_file) in
        [(BIOS_CLIENT, "lpxelinux.0"), (UEFI_CLIENT, "grub/grubx64.efi"), (IPXE_CLIENT, &ipxe_url)]
    {
        let fields = format!(
            "ip={address} router={router} domain={domain} hostname=cp1 bootfile={boot_file}"
        );
        assert_lease(sandbox, &node, options, &fields.split(' ').collect::<Vec<_>>());
    }
    let entry_url = format!("tftp://192.0.2.2/pxelinux.cfg/01-{}", mac.replace(':', "-"));
    let entry = node.run_program(&format!("curl -sS {entry_url}")).assert_success();
    entry.assert_output_contains(&format!("http://{boot_server}/nodes/cp1.ign"));
    for (name, expected) in [
        (format!("api.{domain}"), load_balancer),
        (address.to_string(), &&*format!("cp1.{domain}")),
    ] {
        let result = node.run_program(&format!("busybox nslookup {name} 192.0.2.2"));
        assert!(result.stdout.lines().skip(2).any(|line| line.ends_with(expected)), "{result:?}");
    }
    // A connection to a master that is not marked down yet is retried on another backend.
    for port in [6443, 22623] {
        let command_line = format!(
            "curl -sS --noproxy * --insecure --retry 30 --retry-all-errors --retry-delay 1 https://{load_balancer}:{port}/"
        );
        assert_eq!(node.run_program(&command_line).assert_success().stdout, *cluster);
    }
}

#[test]
#[ignore = "needs root, iproute2, dnsmasq, haproxy, busybox and curl"]
fn two_clusters_get_their_own_leases_boot_entries_and_backends() {
    run_in_namespace(|| {
        let sandbox = create_sandbox(DEBIAN_OS_RELEASE);
        build_second_cluster(&sandbox, &[]);
        let user_config = "interface=br0\ndomain=home.test\ndhcp-range=192.0.2.200,192.0.2.200\ndhcp-boot=mine.0\n";
        sandbox.write_file("root/etc/dnsmasq.d/home", user_config);
        for directory in ["out", "second"] {
            run_helper(&sandbox, &format!("install --dir {directory}")).assert_success();
        }
        let certificate = TestAuthority::new("cluster").issue_certificate(&["api"]);
        let _bootstrap_nodes =
            MASTERS.map(|ExpectedMaster { cluster, bootstrap_address, .. }| {
                run_script(&format!("ip address add {bootstrap_address}/24 dev br0"));
                let server = Server::start(move |_| Reply::from_body(cluster));
                let ports = [6443, 22623].map(|port| {
                    TlsTerminator::start(
                        &certificate,
                        &format!("{bootstrap_address}:{port}"),
                        &server.address,
                    )
                });
                (server, ports)
            });
        let _services = HelperServices::start(&sandbox, "root");

        MASTERS.iter().for_each(|master| assert_master_is_served(&sandbox, master));
        let laptop = SimulatedNode::new("laptop", "52:54:00:00:00:99");
        assert_lease(
            &sandbox,
            &laptop,
            &format!("{IPXE_CLIENT} -t 20"),
            &["ip=192.0.2.200", "domain=home.test", "bootfile=mine.0"],
        );
    });
}

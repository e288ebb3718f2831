//! The DNS, DHCP and load balancer configs in infra/.

mod additions;
mod machine_config_port;
mod validators;

use crate::sandbox::Sandbox;

/// Patches to the bare-metal example, by name.
pub(crate) const NETWORK_VARIANTS: &[(&str, &str)] = &[
    ("IPv4", "{}"),
    ("IPv6", IPV6),
    ("dual stack", DUAL_STACK),
    ("odd prefixes", ODD_PREFIXES),
    ("release 4.3", "release: 4.3.0"),
    ("arm64", "architecture: arm64"),
    ("ppc64le", "architecture: ppc64le"),
    ("s390x", "architecture: s390x"),
    ("counts", "{nodes: null, workers: 2, network: null, bootServer: null}"),
    ("no addresses", NO_ADDRESSES),
    ("single node", SINGLE_NODE),
    ("names like keywords", KEYWORDS),
];

pub(crate) const IPV6: &str = "
network: {machine: 'fd00::/64', gateway: 'fe80::1', dns: 'fd00::2', ntp: 'fd00::2', loadBalancer: 'fd00::2'}
bootServer: http://[fd00::2]:8080
nodes:
  - {name: bootstrap, role: bootstrap, ip: 'fd00::10', mac: '52:54:00:c0:02:0a'}
  - {name: cp1, role: master, ip: 'fd00::11', mac: '52:54:00:c0:02:0b'}
  - {name: cp2, role: master, ip: 'fd00::12', mac: '52:54:00:c0:02:0c'}
  - {name: cp3, role: master, ip: 'fd00::13', mac: '52:54:00:c0:02:0d'}
installConfig:
  networking: {clusterNetwork: [{cidr: 'fd01::/48', hostPrefix: 64}], serviceNetwork: ['fd02::/112']}
";

const DUAL_STACK: &str = "
network:
  machine: [192.0.2.0/24, 'fd00::/64']
  gateway: [192.0.2.1, 'fd00::1']
  loadBalancer: [192.0.2.2, 'fd00::2']
nodes:
  - {name: bootstrap, role: bootstrap, ip: [192.0.2.10, 'fd00::10'], mac: '52:54:00:c0:02:0a'}
  - {name: cp1, role: master, ip: ['fd00::11', 192.0.2.11], mac: '52:54:00:c0:02:0b'}
  - {name: cp2, role: master, ip: [192.0.2.12, 'fd00::12'], mac: '52:54:00:c0:02:0c'}
  - {name: cp3, role: master, ip: [192.0.2.13, 'fd00::13'], mac: '52:54:00:c0:02:0d'}
installConfig:
  networking:
    clusterNetwork: [{cidr: 10.128.0.0/14, hostPrefix: 23}, {cidr: 'fd01::/48', hostPrefix: 64}]
    serviceNetwork: [172.30.0.0/16, 'fd02::/112']
";

const ODD_PREFIXES: &str = "
network:
  machine: [192.0.2.0/27, 10.4.4.0/22]
  gateway: [192.0.2.1, 10.4.4.1]
  ingressLoadBalancer: 192.0.2.3
nodes:
  - {name: bootstrap, role: bootstrap, ip: 192.0.2.10, mac: '52:54:00:c0:02:0a'}
  - {name: cp1, role: master, ip: 192.0.2.11, mac: '52:54:00:c0:02:0b'}
  - {name: cp2, role: master, ip: 10.4.5.12, mac: '52:54:00:c0:02:0c'}
  - {name: cp3, role: master, ip: 10.4.7.13, mac: '52:54:00:c0:02:0d'}
";

const NO_ADDRESSES: &str = "
nodes:
  - {name: bootstrap, role: bootstrap, ip: 192.0.2.10, mac: '52:54:00:c0:02:0a'}
  - {name: cp1, role: master, mac: '52:54:00:c0:02:0b'}
  - {name: cp2, role: master, mac: '52:54:00:c0:02:0c'}
  - {name: cp3, role: master}
";

const SINGLE_NODE: &str = "
network: {loadBalancer: null}
nodes: [{name: cp1, role: master, ip: 192.0.2.11, mac: '52:54:00:c0:02:0b'}]
";

/// Valid names that mean something to one of the servers.
const KEYWORDS: &str = "
nodes:
  - {name: ignore, role: bootstrap, ip: 192.0.2.10, mac: '52:54:00:c0:02:0a'}
  - {name: 12h, role: master, ip: 192.0.2.11, mac: '52:54:00:c0:02:0b'}
  - {name: in, role: master, ip: 192.0.2.12, mac: '52:54:00:c0:02:0c'}
  - {name: ns, role: master, ip: 192.0.2.13, mac: '52:54:00:c0:02:0d'}
  - {name: check.rack1, role: worker, ip: 192.0.2.21, mac: '52:54:00:c0:02:15'}
  - {name: check.rack2, role: worker, ip: 192.0.2.22, mac: '52:54:00:c0:02:16'}
";

/// The bare-metal example with this patch, built in `out`.
pub(crate) fn build_network_configs(patch: &str) -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file(patch);
    // The stub installer renders 4.20. Other releases get their network files without an installer.
    if sandbox.parse_file("cluster.yaml")["release"] == "4.20.0" {
        sandbox.add_installer("4.20.0");
    }
    sandbox.run_command("build --dir out").assert_success();
    sandbox
}

const ZONE: &str = "out/infra/bind/demo.example.com.zone";

/// The names of the servers in one of HAProxy's sections.
fn list_backends(sandbox: &Sandbox, section: &str) -> String {
    let config = sandbox.read_file("out/infra/haproxy.cfg");
    let section = config.split("\nlisten ").find(|part| part.starts_with(&format!("{section}\n")));
    let servers = section.unwrap().lines().filter_map(|line| line.strip_prefix("    server "));
    servers.map(|line| line.split(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn ingress_backends_follow_masters_schedulable() {
    let sandbox = build_network_configs("{}");
    assert_eq!(list_backends(&sandbox, "api"), "bootstrap cp1 cp2 cp3");
    assert_eq!(list_backends(&sandbox, "machine-config"), "bootstrap cp1 cp2 cp3");
    assert_eq!(list_backends(&sandbox, "ingress-https"), "app1 app2");
    let sandbox = build_network_configs("mastersSchedulable: true");
    assert_eq!(list_backends(&sandbox, "ingress-http"), "cp1 cp2 cp3 app1 app2");
}

#[test]
fn removed_bootstrap_node_is_in_no_file() {
    let sandbox = build_network_configs("{}");
    let read_soa_record =
        || sandbox.read_file(ZONE).lines().find(|line| line.contains("SOA")).unwrap().to_owned();
    let before = read_soa_record();
    sandbox.run_command("build --dir out").assert_success();
    assert_eq!(read_soa_record(), before);

    let mut cluster = sandbox.parse_file("cluster.yaml");
    cluster["nodes"].as_array_mut().unwrap().remove(0);
    sandbox.write_file("cluster.yaml", cluster.to_string());
    sandbox.run_command("build --dir out").assert_success();
    assert_ne!(read_soa_record(), before);
    let reverse = "bind/2.0.192.in-addr.arpa.zone";
    for file in ["haproxy.cfg", "dnsmasq.conf", "kea-dhcp4.conf", "network.txt", reverse] {
        let text = sandbox.read_file(&format!("out/infra/{file}"));
        assert!(
            text.contains("cp1") && !text.contains("bootstrap.") && !text.contains("192.0.2.10")
        );
    }
}

#[test]
fn etcd_records_end_with_release_4_3() {
    let record =
        "_etcd-server-ssl._tcp.demo.example.com. IN SRV 0 10 2380 etcd-2.demo.example.com.";
    let zone = build_network_configs("release: 4.3.0").read_file(ZONE);
    assert!(zone.contains(record) && zone.contains("etcd-2.demo.example.com. IN A 192.0.2.13"));
    assert!(!build_network_configs("release: 4.4.0").read_file(ZONE).contains("etcd"));
}

#[test]
fn dual_stack_has_both_records_and_backends_of_the_first_family() {
    let sandbox = build_network_configs(DUAL_STACK);
    assert!(sandbox.read_file(ZONE).contains("*.apps.demo.example.com. IN AAAA fd00::2\n"));
    assert!(
        sandbox.read_file("out/infra/haproxy.cfg").contains("server cp1 192.0.2.11:22623 check")
    );
    let subnet = &sandbox.parse_file("out/infra/kea-dhcp6.conf")["Dhcp6"]["subnet6"][0];
    assert_eq!(subnet["reservations"][1]["ip-addresses"][0], "fd00::11");
}

#[test]
fn single_node_needs_no_load_balancer() {
    let sandbox = build_network_configs(SINGLE_NODE);
    assert!(sandbox.read_file(ZONE).contains("api-int.demo.example.com. IN A 192.0.2.11\n"));
    assert!(!sandbox.read_file("out/infra/bind/2.0.192.in-addr.arpa.zone").contains("api"));
    assert!(!sandbox.get_path("out/infra/haproxy.cfg").exists());
}

#[test]
fn node_counts_without_addresses_use_names() {
    let sandbox =
        build_network_configs("{nodes: null, workers: 2, network: null, bootServer: null}");
    assert!(
        sandbox.read_file("out/infra/haproxy.cfg").contains(" worker-1.demo.example.com:443 check")
    );
    assert!(sandbox.read_file(ZONE).contains("; api-int.demo.example.com has no address"));
    assert!(!sandbox.read_file("out/infra/dnsmasq.conf").contains("dhcp"));
    assert!(!sandbox.get_path("out/infra/kea-dhcp4.conf").exists());
}

#[test]
fn proxy_in_cluster_domain_is_forwarded_without_credentials() {
    let sandbox = build_network_configs(
        "proxy: {https: 'http://me:planted-password@proxy.demo.example.com:3128'}",
    );
    assert!(
        sandbox.read_file("out/infra/dnsmasq.conf").contains("server=/proxy.demo.example.com/#\n")
    );
    let table = sandbox.read_file("out/infra/network.txt");
    assert!(table.contains("proxy.demo.example.com  TCP 3128") && !table.contains("planted"));
}

#[test]
fn values_with_config_syntax_are_rejected() {
    for patch in [
        r#"nodes: [{name: "a\ndhcp-script=/tmp/x", role: master}]"#,
        r#"baseDomain: 'example.com"; include "/etc/passwd'"#,
        r#"network: {ntp: "a,b #"}"#,
        "bootServer: 'http://192.0.2.2/a,b'",
    ] {
        let sandbox = Sandbox::from_example("bare-metal");
        sandbox.patch_cluster_file(patch);
        sandbox.run_command("check --format json").assert_reports_rule("invalid-value");
        sandbox.run_command("build --dir out").assert_failure();
        assert!(!sandbox.get_path("out/infra").exists());
    }
}

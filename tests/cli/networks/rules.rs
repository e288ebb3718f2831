//! The findings about additional networks, labels and data disks.

use super::create_cluster;
use crate::platforms::list_findings;
use crate::sandbox::Sandbox;

/// Each case is a patch of node app1, and its findings with paths relative to that node.
#[track_caller]
fn assert_worker_findings(example: &str, cases: &[(impl AsRef<str>, &str)]) {
    let mut mismatches = String::new();
    for (patch, expected) in cases {
        let sandbox = create_cluster(example, "{}", &[("app1", patch.as_ref())]);
        let actual = list_findings(&sandbox).join("; ").replace("nodes[4].", "");
        if actual != *expected {
            mismatches += &format!("{}\n    {actual}\n", patch.as_ref());
        }
    }
    assert!(mismatches.is_empty(), "actual findings:\n{mismatches}");
}

/// Each case is the keys of a network named `a` on `ens4`.
#[track_caller]
fn assert_network_findings<const N: usize>(cases: [(&str, &str); N]) {
    let cases = cases.map(|(keys, expected)| {
        (format!("networks: {{a: {{interface: ens4, {keys}}}}}"), expected)
    });
    assert_worker_findings("bare-metal", &cases);
}

#[test]
fn address_mistakes_are_reported() {
    let invalid_address = "error network-address networks.a.ip[0]";
    assert_network_findings([
        ("subnet: 198.51.100.0/25, ip: 198.51.100.5", ""),
        ("subnet: 198.51.100.0/25, ip: 198.51.100.200", invalid_address),
        ("subnet: 198.51.100.0/25, ip: 198.51.100.127", invalid_address),
        ("subnet: 198.51.100.0/25, ip: 198.51.100.5, dhcp: true", invalid_address),
        ("ip: 198.51.100.5", invalid_address),
        (
            "subnet: 198.51.100.0/25, ip: [198.51.100.5, 198.51.100.6]",
            "error network-address networks.a.ip[1]",
        ),
        ("subnet: 198.51.100.0/25", "warning no-network-address networks.a.ip"),
        ("subnet: 198.51.100.0/25, enabled: false", ""),
    ]);
}

#[test]
fn overlapping_subnets_are_reported() {
    let overlap = "error network-subnet networks.a.subnet[0]";
    assert_network_findings([
        ("subnet: 192.0.2.128/25, ip: 192.0.2.130", overlap),
        ("subnet: 10.0.0.0/8, ip: 10.1.0.5", overlap),
        ("subnet: 172.30.4.0/24, ip: 172.30.4.5", overlap),
        ("subnet: 100.64.1.0/24, ip: 100.64.1.5", "warning network-subnet networks.a.subnet[0]"),
    ]);
    let siblings = "networks: {a: {vlan: 2, subnet: 10.1.0.0/16, ip: 10.1.0.5}, \
                    b: {vlan: 3, subnet: 10.1.2.0/24, ip: 10.1.2.5}}";
    assert_worker_findings(
        "bare-metal",
        &[(siblings, "error network-subnet networks.b.subnet[0]")],
    );
}

#[test]
fn route_mistakes_are_reported() {
    let invalid_gateway = "error network-route networks.a.routes[0].gateway";
    let invalid_destination = "error network-route networks.a.routes[0].destination";
    let cases = [
        ("{destination: 10.0.0.0/8, gateway: 198.51.100.1}", ""),
        ("{destination: 10.1.0.0/16, gateway: 198.51.100.129}", invalid_gateway),
        ("{destination: 10.1.0.0/16, gateway: 'fe80::1'}", invalid_gateway),
        (
            "{destination: 10.1.0.0/16, gateway: 198.51.100.5}",
            "error network-address networks.a.ip[0]",
        ),
        ("{destination: 0.0.0.0/0, gateway: 198.51.100.1}", invalid_destination),
        ("{destination: 10.129.0.0/16, gateway: 198.51.100.1}", invalid_destination),
        ("{destination: '2001:db8::/64'}", invalid_destination),
        (
            "{destination: 10.1.0.0/16}, {destination: 10.1.0.0/16}",
            "error network-route networks.a.routes[1].destination",
        ),
    ];
    let cases = cases.map(|(routes, expected)| {
        let keys =
            format!("vlan: 2, subnet: 198.51.100.0/25, ip: 198.51.100.5, routes: [{routes}]");
        (format!("networks: {{a: {{{keys}}}}}"), expected)
    });
    assert_worker_findings("bare-metal", &cases);
}

#[test]
fn device_mistakes_are_reported() {
    assert_worker_findings(
        "bare-metal",
        &[
            ("networks: {a: {}}", "error network-interface networks.a"),
            ("networks: {a: {interface: enp1s0}}", "error network-interface networks.a.interface"),
            ("networks: {a: {mac: '52:54:00:c0:02:15'}}", "error network-interface networks.a.mac"),
            ("networks: {a: {mac: '52:54:00:c0:02:16'}}", "error network-interface networks.a.mac"),
            ("networks: {a: {vlan: 3}, b: {vlan: 3}}", "error network-interface networks.b.vlan"),
            ("networks: {a: {interface: bond7}}", "error network-interface networks.a.interface"),
            (
                "networks: {a: {bond: {interfaces: [enp1s0, x]}}}",
                "error network-interface networks.a.bond",
            ),
            (
                "networks: {a: {interface: x}, b: {bond: {interfaces: [x, z]}}}",
                "error network-interface networks.a.interface",
            ),
            (
                "networks: {a: {bond: {interfaces: [x, z]}}, b: {bond: {interfaces: [z, x]}, vlan: 2}}",
                "",
            ),
            (
                "networks: {a: {bond: {interfaces: [x, z], options: mode=lacp}}}",
                "error bond-option networks.a.bond.options",
            ),
            ("networks: {a: {vlan: 3, mtu: 9000}}", "error network-mtu networks.a.mtu"),
            (
                "networks: {a: {interface: x, vlan: 3, mtu: 9000}, b: {interface: x}}",
                "error network-mtu networks.a.mtu",
            ),
            ("networks: {'../a': {interface: x}}", "error network-name networks.../a"),
        ],
    );
}

#[test]
fn conflicts_between_nodes_are_reported() {
    let sandbox = create_cluster(
        "bare-metal",
        "networks: {a: {interface: ens4, subnet: 198.51.100.0/25, enabled: false}}",
        &[
            ("app1", "networks: {a: {enabled: true, ip: 198.51.100.5}}"),
            ("app2", "networks: {a: {enabled: true, ip: 198.51.100.5, mtu: 9000}}"),
        ],
    );
    let expected = [
        "error network-address nodes[5].networks.a.ip[0]",
        "warning network-mtu nodes[5].networks.a.mtu",
    ];
    let mut findings = list_findings(&sandbox);
    findings.sort();
    assert_eq!(findings, expected);
}

#[test]
fn inherited_mistake_is_reported_once() {
    let sandbox = create_cluster("bare-metal", "networks: {a: {vlan: 3, mtu: 9000}}", &[]);
    assert_eq!(list_findings(&sandbox), ["error network-mtu nodeDefaults.networks.a.mtu"]);
}

#[test]
fn label_mistakes_are_reported() {
    assert_worker_findings(
        "bare-metal",
        &[
            ("labels: {example.com/rack: 7, tier: ''}", ""),
            ("labels: {'a b': c}", "error node-label labels.a b"),
            ("labels: {rack: 'row 7'}", "error node-label labels.rack"),
            ("labels: {kubernetes.io/os: a}", "error node-label labels.kubernetes.io/os"),
            (
                "labels: {node-role.kubernetes.io/master: ''}",
                "error node-label labels.node-role.kubernetes.io/master",
            ),
            (
                "labels: {node-role.kubernetes.io/infra: ''}",
                "warning infra-nodes labels.node-role.kubernetes.io/infra",
            ),
        ],
    );
}

#[test]
fn virtual_hardware_mistakes_are_reported() {
    assert_worker_findings(
        "vsphere",
        &[
            ("mac: '00:50:56:00:00:01'", ""),
            ("mac: '52:54:00:00:00:01'", "warning vsphere-mac mac"),
            (
                "networks: {a: {portGroup: a, mac: '52:54:00:00:00:01'}}",
                "warning vsphere-mac networks.a.mac",
            ),
            ("networks: {a: {vlan: 3}}", ""),
            ("networks: {a: {interface: ens224}}", "error network-port-group networks.a"),
            (
                "networks: {a: {interface: ens192, vlan: 3, portGroup: a}}",
                "error network-interface networks.a.interface",
            ),
            (
                "dataDisks: [{name: a, sizeGiB: 1}, {name: a, sizeGiB: 2}]",
                "error data-disk dataDisks[1].name",
            ),
        ],
    );
}

#[test]
fn settings_that_the_platform_or_release_cannot_apply_are_errors() {
    assert_worker_findings(
        "bare-metal",
        &[
            ("dataDisks: [{name: a, sizeGiB: 1}]", "error unsupported-node-setting dataDisks"),
            (
                "networks: {a: {portGroup: a}}",
                "error unsupported-node-setting networks.a.portGroup",
            ),
        ],
    );
    let sandbox = Sandbox::from_example("aws");
    sandbox.patch_cluster_file("nodeDefaults: {labels: {a: b}}");
    assert_eq!(list_findings(&sandbox), ["error unsupported-node-setting nodeDefaults.labels"]);

    let sandbox = create_cluster("bare-metal", "networks: {a: {vlan: 3}}", &[]);
    sandbox.patch_cluster_file("release: 4.5.0");
    sandbox.run_command("check --format json").assert_reports_rule("network-release");
}

#[test]
fn bootstrap_node_needs_an_address_only_on_the_network_of_its_tang_server() {
    let expected_finding = "warning no-network-address nodes[0].networks.a.ip";
    for (host, expected) in [("198.51.100.5", expected_finding), ("192.0.2.5", "")] {
        let patch = format!(
            "{{networks: {{a: {{interface: ens4, subnet: 198.51.100.0/25}}}},
              encryption: {{tang: [{{url: 'http://{host}:7500', thumbprint: {}}}]}}}}",
            "A".repeat(43)
        );
        let sandbox = create_cluster("bare-metal", "{}", &[("bootstrap", &patch)]);
        assert_eq!(list_findings(&sandbox).join("; "), expected, "{host}");
    }
}

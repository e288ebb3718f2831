//! The requests to other teams: `infra/network.txt` and `infra/requests/`.

use serde_json::json;

use crate::networks::{create_cluster, run_build};
use crate::sandbox::Sandbox;

const DATACENTER_DEFAULTS: &str = r#"
interface: null
bond: {interfaces: [eno1, eno2], options: "mode=802.3ad,miimon=100"}
vlan: 20
mtu: 9000
encryption: {tang: [{url: "http://192.0.2.5:7500", thumbprint: k7N2mQ0xVbYtR4sLpE9cWzAoHdJfU6gTiX3nB8vM1aQ}]}
bmc: {username: installer, password: {file: bmc-password}}
"#;

/// Static addresses, and each node boots its ISO through its BMC.
fn create_datacenter() -> Sandbox {
    let storage = "networks: {storage: {interface: ens4f0, vlan: 30, subnet: 198.51.100.0/25, ip: 198.51.100.21}}";
    let sandbox = create_cluster("bare-metal", DATACENTER_DEFAULTS, &[("app1", storage)]);
    let mut nodes = sandbox.parse_file("cluster.yaml")["nodes"].take();
    for (node, number) in nodes.as_array_mut().unwrap().iter_mut().zip(10..) {
        node["bmc"] = json!({"address": format!("redfish-virtualmedia://203.0.113.{number}")});
    }
    let proxy = json!({"https": "http://user:planted-password@proxy.example.com:3128"});
    sandbox.patch_cluster_file(&json!({"nodes": nodes, "proxy": proxy}).to_string());
    sandbox.write_file("bmc-password", "planted-password");
    sandbox
}

fn build_example(example: &str, patch: &str) -> Sandbox {
    let sandbox = Sandbox::from_example(example);
    sandbox.patch_cluster_file(patch);
    run_build(&sandbox);
    sandbox
}

/// The cells of the column with this heading.
fn read_column(sandbox: &Sandbox, table: &str, heading: &str) -> Vec<String> {
    let path = sandbox.get_path(&format!("out/infra/requests/{table}.csv"));
    let mut reader = csv::Reader::from_path(path).unwrap();
    let index = reader.headers().unwrap().iter().position(|name| name == heading).unwrap();
    reader.records().map(|record| record.unwrap()[index].to_owned()).collect()
}

fn list_request_files(sandbox: &Sandbox) -> Vec<String> {
    let paths = sandbox.read_tree("out/infra/requests").into_keys();
    paths.map(|path| path.rsplit('/').next().unwrap().to_owned()).collect()
}

#[test]
fn datacenter_requests_cover_every_team() {
    let sandbox = create_datacenter();
    run_build(&sandbox);
    insta::assert_snapshot!(sandbox.read_file("out/infra/network.txt"));
    assert_eq!(
        list_request_files(&sandbox).join(" "),
        "dns.csv dns.txt firewall.csv firewall.txt load-balancer-members.csv \
         load-balancer-pools.csv load-balancer.txt proxy.csv proxy.txt servers.csv \
         switch-ports.csv switch-ports.txt"
    );
    for (path, bytes) in sandbox.read_tree("out/infra/requests") {
        assert!(!String::from_utf8(bytes).unwrap().contains("planted"), "{path}");
    }
}

#[test]
fn requests_need_no_installer_or_builtin_renderer() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file("release: 4.17.0");
    sandbox.run_command("build --dir out");
    assert!(!sandbox.exists("out/master.ign"));
    assert!(read_column(&sandbox, "dns", "NAME").contains(&"api-int.demo.example.com".into()));
}

#[test]
fn dhcp_is_requested_only_for_nodes_that_use_it() {
    let sandbox = build_example("bare-metal", "{}");
    assert_eq!(read_column(&sandbox, "dhcp-reservations", "HOST NAME").len(), 6);
    assert!(read_column(&sandbox, "firewall", "PORT").contains(&"69".into()));

    sandbox.patch_cluster_file("bootServer: null");
    run_build(&sandbox);
    assert!(!sandbox.read_file("out/infra/network.txt").contains("DHCP"));
    assert!(list_request_files(&sandbox).iter().all(|name| !name.starts_with("dhcp")));

    let sandbox = create_cluster("bare-metal", "{}", &[("app2", "dhcp: true")]);
    sandbox.patch_cluster_file("bootServer: null");
    run_build(&sandbox);
    assert_eq!(read_column(&sandbox, "dhcp-reservations", "HOST NAME"), ["app2.demo.example.com"]);
    assert!(!sandbox.exists("out/infra/requests/dhcp-boot-files.csv"));
}

#[test]
fn public_hosts_go_to_the_proxy_or_the_firewall_unless_mirrored() {
    let has_quay = |hosts: Vec<String>| hosts.contains(&"quay.io".to_owned());
    let proxy = "proxy: {https: 'http://proxy.example.com:3128'}";

    let sandbox = build_example("bare-metal", "{}");
    assert!(has_quay(read_column(&sandbox, "firewall", "DESTINATION ADDRESS")));
    assert!(!sandbox.exists("out/infra/requests/proxy.csv"));

    let sandbox = build_example("bare-metal", proxy);
    assert!(!has_quay(read_column(&sandbox, "firewall", "DESTINATION ADDRESS")));
    assert!(has_quay(read_column(&sandbox, "proxy", "HOST")));

    let sandbox = build_example("air-gapped", "{}");
    assert!(!read_column(&sandbox, "firewall", "DESTINATION").contains(&"internet".into()));
}

#[test]
fn switch_ports_follow_the_bond_mode() {
    let sandbox = create_cluster(
        "bare-metal",
        "{}",
        &[
            ("cp1", "bond: {interfaces: [a], options: 'mode=4,lacp_rate=fast'}"),
            ("cp2", "bond: {interfaces: [a], options: miimon=100}"),
            ("cp3", "bond: {interfaces: [a]}"),
        ],
    );
    run_build(&sandbox);
    let aggregations = read_column(&sandbox, "switch-ports", "AGGREGATION");
    assert_eq!(aggregations[1..4], ["LACP fast", "static", "none"]);
}

#[test]
fn single_node_needs_no_load_balancer() {
    let files = list_request_files(&build_example("single-node", "{}"));
    assert!(files.contains(&"dns.csv".into()));
    assert!(files.iter().all(|name| !name.starts_with("load-balancer")), "{files:?}");
}

#[test]
fn cells_stay_text_in_a_spreadsheet() {
    let converted = ["=1+1", "+a", "-a", "@a", " =a", "010", "1e5", "1-2", "mar1", "TRUE"];
    let unchanged = ["a,\"b\"", "30", "2379-2380", "198.51.100.0/25", "marketing1", "réseau"];
    for (names, prefix) in [(&converted[..5], "'"), (&converted[5..], "'"), (&unchanged[..], "")] {
        let networks: serde_json::Map<_, _> = (names.iter().enumerate())
            .map(|(index, name)| (format!("n{index}"), json!({"portGroup": name})))
            .collect();
        let patch = json!({"nodeDefaults": {"networks": networks}});
        let sandbox = build_example("vsphere", &patch.to_string());
        let expected: Vec<_> = names.iter().map(|name| format!("{prefix}{name}")).collect();
        assert_eq!(read_column(&sandbox, "port-groups", "PORT GROUP")[1..], expected);
    }
}

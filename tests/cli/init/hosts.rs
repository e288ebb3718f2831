//! `init --from` with the hosts of the agent-based installer, `platform.baremetal` and helpernode.

use serde_json::{Value, json};

use crate::sandbox::{CommandResult, Sandbox};
use crate::support::yaml;

const AGENT_FILES: &str = "--from agent-config.yaml --from install-config.yaml";

fn import_fixtures(options: &str) -> (Sandbox, CommandResult) {
    let sandbox = Sandbox::from_directory("fixtures/import");
    let result = sandbox.run_command(&format!("init --release 4.20.0 {options}"));
    (sandbox, result.assert_success().assert_output_lacks("planted"))
}

/// The paths of the fields of `file` that `init` listed as not imported.
fn list_omitted_paths<'a>(result: &'a CommandResult, file: &str) -> Vec<&'a str> {
    let prefix = format!("not imported: {file}:");
    let entries = result.stderr.lines().filter_map(|line| line.strip_prefix(&prefix));
    entries.map(|entry| entry.split(": ").nth(1).unwrap()).collect()
}

#[test]
fn nmstate_becomes_node_fields_and_networks() {
    let (sandbox, _) = import_fixtures(AGENT_FILES);
    let cluster = sandbox.parse_file("cluster.yaml");
    let expected_network = "{machine: [10.20.0.0/24], gateway: [10.20.0.1], dns: [10.20.0.2],
        ntp: [ntp.corp.test], loadBalancer: [10.20.0.5], ingressLoadBalancer: [10.20.0.6]}";
    assert_eq!(cluster["network"], yaml::parse(expected_network));
    let expected_nodes = "
- name: cp1
  role: master
  ip: 10.20.0.11
  mac: '02:00:00:00:01:01'
  bond: {name: bond0, interfaces: [eno1, eno2], options: 'mode=802.3ad,miimon=100'}
  vlan: 20
  mtu: 9000
  networks:
    bond0-30:
      {vlan: 30, mtu: 9000, subnet: 10.40.0.0/24, ip: 10.40.0.11,
       routes: [{destination: 10.41.0.0/16, gateway: 10.40.0.1}]}
    ens5: {mac: '02:00:00:00:01:03', subnet: 10.50.0.0/24, ip: 10.50.0.11}
  disk: {wwn: '0x5000c500a0000001'}
  bmc:
    {address: 'redfish-virtualmedia://10.30.0.11/redfish/v1/Systems/1', username: admin,
     password: {file: cluster.secrets/bmc-password}, verifyCertificate: false}
- {name: cp2, role: master, ip: 10.20.0.12, mac: '02:00:00:00:02:01', mtu: 9000, disk: /dev/sdb}
- {name: app1, role: worker, mac: '02:00:00:00:04:01', disk: {minSizeGiB: 200, rotational: false}}
- {name: cp3, role: master, ip: 10.20.0.13, mac: '02:00:00:00:03:01', disk: {serialNumber: '00123'}}";
    assert_eq!(cluster["nodes"], yaml::parse(expected_nodes));
    assert_eq!(cluster.get("installConfig"), None);
    assert_eq!(sandbox.read_file("cluster.secrets/bmc-password"), "planted-bmc-password");
    assert!(!sandbox.read_file("cluster.yaml").contains("planted"));
}

#[test]
fn every_omitted_agent_field_is_listed() {
    let (sandbox, result) = import_fixtures(AGENT_FILES);
    let paths = list_omitted_paths(&result, "agent-config.yaml");
    let expected = [
        "rendezvousIP",
        "hosts[0].rootDeviceHints.hctl",
        "hosts[0].interfaces[1]",
        "hosts[0].networkConfig.interfaces[3].ethernet",
        "hosts[0].networkConfig.dns-resolver.config.search",
        "hosts[0].networkConfig.routes.config[2]",
        "hosts[1].networkConfig.dns-resolver.config.server",
        "hosts[3].networkConfig.interfaces[0].name",
        "hosts[3].networkConfig.interfaces[0].type",
        "hosts[3].networkConfig.interfaces[0].bridge",
    ];
    assert_eq!(paths, expected);
    assert!(paths.iter().all(|path| sandbox.read_file("cluster.yaml").contains(path)));
}

#[test]
fn imported_hosts_build_once_a_bootstrap_node_is_added() {
    let (sandbox, _) = import_fixtures(AGENT_FILES);
    sandbox.run_command("build --dir out").assert_failure().assert_reports_rule("bootstrap-node");
    sandbox.replace_text("cluster.yaml", "# - {name: bootstrap", "- {name: bootstrap");
    sandbox.replace_text("cluster.yaml", "ADDRESS, mac: \"MAC\"", "10.20.0.10, mac: 020000000010");
    sandbox.run_command("build --dir out").assert_success();
    assert_eq!(
        sandbox.parse_file("out/rendered/install-config.yaml")["platform"],
        json!({"none": {}})
    );
}

#[test]
fn bare_metal_hosts_are_imported_without_an_agent_config() {
    let (sandbox, result) = import_fixtures("--from install-config.yaml");
    let nodes = &sandbox.parse_file("cluster.yaml")["nodes"];
    assert_eq!(
        (&nodes[0]["interface"], &nodes[0]["disk"]),
        (&json!("eno1"), &json!("/dev/nvme0n1"))
    );
    assert_eq!(nodes[3], json!({"name": "app1", "role": "worker", "mac": "02:00:00:00:04:01"}));
    let expected =
        ["provisioningNetwork", "hosts[0].bootMode", "hosts[0].rootDeviceHints.minSizeGigabytes"];
    assert_eq!(
        list_omitted_paths(&result, "install-config.yaml"),
        expected.map(|path| format!("platform.baremetal.{path}"))
    );
}

#[test]
fn single_agent_host_becomes_a_single_node_cluster() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.write_file(
        "agent-config.yaml",
        "kind: AgentConfig\nmetadata: {name: solo}\nhosts:\n\
         - {interfaces: [{name: eno1, macAddress: '02:00:00:00:00:01'}], rootDeviceHints: {deviceName: /dev/sda}}",
    );
    let options = "--release 4.20.0 --base-domain corp.test --pull-secret fake-pull-secret.json";
    sandbox
        .run_command(&format!("init -f solo.yaml --from agent-config.yaml {options}"))
        .assert_success();
    sandbox.run_command("install-config -f solo.yaml --dir out").assert_success();
    let config = sandbox.parse_file("out/install-config.yaml");
    assert_eq!(
        (&config["metadata"]["name"], &config["baseDomain"]),
        (&json!("solo"), &json!("corp.test"))
    );
    assert!(config["bootstrapInPlace"].is_object());
}

#[test]
fn helper_node_vars_build_without_edits() {
    let (sandbox, result) = import_fixtures("--from vars.yaml");
    assert_eq!(
        list_omitted_paths(&result, "vars.yaml"),
        [
            "helper.name",
            "dns.forwarder1",
            "dhcp.poolstart",
            "dhcp.poolend",
            "other",
            "setup_registry"
        ]
    );
    let cluster = sandbox.parse_file("cluster.yaml");
    let expected_network = "{machine: [10.70.0.0/23], gateway: [10.70.0.1], dns: [10.70.0.2],
        loadBalancer: [10.70.0.2], ntp: [ntp.corp.test]}";
    assert_eq!(cluster["network"], yaml::parse(expected_network));
    assert_eq!(
        (&cluster["nodes"][4]["dhcp"], &cluster["nodes"][5]["dhcp"]),
        (&json!(true), &Value::Null)
    );
    let pull_secret = sandbox.parse_file("install-config.yaml")["pullSecret"].take();
    sandbox.write_file("pull-secret.json", pull_secret.as_str().unwrap());
    sandbox.run_command("build --dir out").assert_success();
    assert!(sandbox.read_file("out/infra/dnsmasq.conf").contains("52:54:00:70:00:21"));
}

#[test]
fn invalid_values_are_listed_and_cause_no_failure() {
    let sandbox = Sandbox::new();
    sandbox.write_file(
        "agent-config.yaml",
        "kind: AgentConfig\n\"a\\nname: b\": 1\nadditionalNTPSources: [[], 'a b']\nhosts:\n- text\n\
         - {hostname: a_b, role: [], interfaces: [{macAddress: zz}], rootDeviceHints: 7, networkConfig:\n   \
         {interfaces: [{name: '-', ipv4: {dhcp: true}}, {name: v, type: vlan, vlan: {base-iface: v, id: 0}, ipv4: {dhcp: true}}]}}",
    );
    let result = sandbox.run_command("init --from agent-config.yaml").assert_success();
    let paths = list_omitted_paths(&result, "agent-config.yaml");
    for expected in [
        "hosts[0]",
        "hosts[1].hostname",
        "hosts[1].interfaces[0].macAddress",
        "additionalNTPSources[1]",
    ] {
        assert!(paths.contains(&expected), "{expected}: {paths:?}");
    }
    assert_eq!(sandbox.parse_file("cluster.yaml")["name"], "demo");
}

#[test]
fn conflicting_sources_write_nothing() {
    let sandbox = Sandbox::from_directory("fixtures/import");
    for options in [
        "--from vars.yaml --from agent-config.yaml",
        "--from vars.yaml --from vars.yaml",
        "--from install-config.yaml --name other",
        "--from vars.yaml --workers 3",
    ] {
        sandbox.run_command(&format!("init {options}")).assert_failure();
        assert!(!sandbox.exists("cluster.yaml"), "{options}");
    }
}

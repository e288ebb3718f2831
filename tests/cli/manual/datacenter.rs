//! The datacenter tutorial.

use serde_json::json;

use super::runner::{TutorialRunner, list_code_blocks};
use super::site::{ServiceConfigs, SimulatedSite, split_commands};
use crate::power::mock_bmc::{PASSWORD, USERNAME};
use crate::preflight::namespace::run_in_namespace;
use crate::sandbox::Sandbox;

const PAGE: &str = "docs/tutorials/datacenter.md";

/// Moves the servers to the simulated site's subnet and every service to its host, and uses the
/// mock BMCs' account.
fn localize_page(page: &str) -> String {
    let service_addresses = ["192.0.2.53", "192.0.2.123", "198.51.100.4", "198.51.100.5"];
    (service_addresses.iter())
        .fold(page.to_owned(), |text, address| text.replace(address, "192.0.2.2"))
        .replace("198.51.100.", "192.0.2.")
        .replace("provisioner", USERNAME)
        .replace("replace-me", PASSWORD)
}

/// Connects a machine for each row of servers.csv in `command`. Returns `command` with the
/// addresses of their mock BMCs.
fn connect_servers(site: &mut SimulatedSite, command: &str) -> String {
    let mut localized_command = command.to_owned();
    for word in command.split_whitespace() {
        if let [name, role, ip, mac, _, bmc_address] = word.split(',').collect::<Vec<_>>()[..]
            && let Some((scheme, _)) = bmc_address.split_once("://")
        {
            let node = json!({"name": name, "role": role, "ip": ip, "mac": mac});
            let mock_address = site.connect_machine(&node, scheme);
            localized_command = localized_command.replace(bmc_address, &mock_address);
        }
    }
    localized_command
}

#[track_caller]
fn assert_isos_written(sandbox: &Sandbox) {
    assert_eq!(
        Vec::from_iter(sandbox.read_tree("isos").into_keys()),
        ["app1", "app2", "boot", "cp1", "cp2", "cp3"].map(|name| format!("{name}.iso"))
    );
}

#[test]
fn datacenter_tutorial_writes_isos_and_adds_a_worker() {
    let runner = TutorialRunner::new();
    let blocks = list_code_blocks(PAGE, str::to_owned);
    runner.run_script(&String::from_iter(blocks.into_iter().map(|(_, script)| script)));
    let sandbox = &runner.sandbox;
    assert_isos_written(sandbox);
    assert!(sandbox.read_file("prod/infra/requests/dns.csv").contains("app3.prod.dc1.example.com"));
    assert!(!sandbox.exists("prod/infra/requests/dhcp.txt"));
}

#[test]
#[ignore = "needs root, curl, dnsmasq, HAProxy, etcd and kube-apiserver"]
fn datacenter_tutorial_deploys_from_virtual_media_and_adds_a_worker() {
    run_in_namespace(|| {
        let runner = TutorialRunner::new();
        let mut site =
            SimulatedSite::start(&runner, "prod.dc1.example.com", ServiceConfigs::InfraDirectory);
        for (_, script) in list_code_blocks(PAGE, localize_page) {
            for command in split_commands(&script) {
                let command = connect_servers(&mut site, &command);
                site.run_command(&command);
            }
        }
        assert_isos_written(&runner.sandbox);
        site.assert_cluster_ready(6);
    });
}

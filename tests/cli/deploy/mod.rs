//! `deploy` against mock BMCs and a mock API server. `end_to_end` uses the real programs.

mod adding_workers;
mod end_to_end;
mod image_registry;
mod installing;
pub(crate) mod lab;
mod safety;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU8, Ordering};

use serde_json::{Value, json};

use crate::iso::add_cached_iso;
use crate::iso::base_image::BaseImage;
use crate::power::mock_bmc::{BootDevice, MockBmc, PASSWORD, USERNAME};
use crate::sandbox::{CommandResult, Sandbox};
use crate::wait::mock_api::{MockApi, write_kubeconfig};
use crate::wait::process::{RunningCommand, wait_until};

const ALL_NODE_NAMES: [&str; 6] = ["bootstrap", "cp1", "cp2", "cp3", "app1", "app2"];
/// Preflight would contact the example's addresses.
const DEPLOY_COMMAND: &str = "deploy --dir out --skip-preflight";

static SITE_COUNT: AtomicU8 = AtomicU8::new(0);

/// The bare-metal example, built in `out`, with a boot server on loopback. Each node has a BMC with
/// virtual media, and runs something else.
struct MockSite {
    sandbox: Sandbox,
    api: MockApi,
    bmcs: BTreeMap<String, MockBmc>,
    boot_server_address: String,
}

impl MockSite {
    fn new() -> Self {
        Self::with_cluster_file(|_| {})
    }

    fn with_cluster_file(edit: impl FnOnce(&mut Value)) -> Self {
        let sandbox = Sandbox::from_example("bare-metal");
        // Other tests could take a free port of 127.0.0.1 before `deploy` binds it.
        let host = Ipv4Addr::new(127, 0, 14, SITE_COUNT.fetch_add(1, Ordering::Relaxed) + 1);
        let listener = TcpListener::bind((host, 0)).unwrap();
        let boot_server_address = listener.local_addr().unwrap().to_string();
        let mut cluster = sandbox.parse_file("cluster.yaml");
        cluster["bootServer"] = format!("http://{boot_server_address}").into();
        let mut bmcs = BTreeMap::new();
        for node in cluster["nodes"].as_array_mut().unwrap() {
            let bmc = MockBmc::start(node["mac"].as_str().unwrap());
            bmc.lock_state().is_powered_on = true;
            node["bmc"] = json!({
                "address": bmc.format_address("redfish-virtualmedia"),
                "username": USERNAME,
                "password": {"file": "bmc-password"},
            });
            bmcs.insert(node["name"].as_str().unwrap().to_owned(), bmc);
        }
        edit(&mut cluster);
        sandbox.write_file("bmc-password", PASSWORD);
        sandbox.write_file("cluster.yaml", format!("{cluster:#}"));
        sandbox.add_installer("4.20.0");
        sandbox.run_command("build --dir out").assert_success();
        add_cached_iso(&sandbox, &BaseImage::default().build());
        let api = MockApi::start();
        write_kubeconfig(&sandbox, "out", api.build_kubeconfig());
        Self { sandbox, api, bmcs, boot_server_address }
    }

    fn start_deploy(&self, arguments: &str) -> RunningCommand {
        RunningCommand::start(&self.sandbox, &format!("{DEPLOY_COMMAND} {arguments}"))
    }

    fn run_deploy(&self, arguments: &str) -> CommandResult {
        let command = format!("{DEPLOY_COMMAND} --format json {arguments}");
        self.sandbox.run_command(&command).assert_output_lacks(PASSWORD)
    }

    fn get_boot_history(&self, node_name: &str) -> Vec<BootDevice> {
        self.bmcs[node_name].lock_state().boot_history.clone()
    }

    /// Waits for the node's boot number `boot_count`, and returns the URL of its ISO.
    #[track_caller]
    fn wait_for_iso_boot(&self, node_name: &str, boot_count: usize) -> String {
        match wait_until(node_name, || {
            self.get_boot_history(node_name).get(boot_count - 1).cloned()
        }) {
            BootDevice::Iso(url) => url,
            device => panic!("{node_name} booted from {device:?}"),
        }
    }

    /// The body of the boot server's response to `target`, which is a path or a URL.
    #[track_caller]
    fn send_boot_request(&self, method: &str, target: &str) -> Vec<u8> {
        let path = target.trim_start_matches(&format!("http://{}", self.boot_server_address));
        let mut stream = TcpStream::connect(&self.boot_server_address).unwrap();
        write!(stream, "{method} {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut response = Vec::new();
        stream.read_to_end(&mut response).unwrap();
        assert!(response[8..].starts_with(b" 200"), "{}", String::from_utf8_lossy(&response));
        let header_length = response.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
        response.split_off(header_length + 4)
    }

    /// Does what the live system does once the disk is written.
    fn report_install(&self, node_name: &str) {
        let cluster_id = self.sandbox.parse_file("out/metadata.json")["clusterID"].take();
        let path = format!("/installed/{}/{node_name}", cluster_id.as_str().unwrap());
        self.send_boot_request("POST", &path);
    }

    /// Asserts that the machines run what they ran before, and have no media inserted.
    #[track_caller]
    fn assert_machines_unchanged(&self, node_names: &[&str]) {
        for name in node_names {
            let state = self.bmcs[*name].lock_state();
            let is_unchanged =
                state.is_powered_on && state.boot_history.is_empty() && state.images.is_empty();
            assert!(is_unchanged, "{name} was changed");
        }
    }
}

/// The names of the nodes in the event `plan`.
fn list_erased_names(events: &[Value]) -> Vec<&str> {
    let nodes = events[0]["erasedNodes"].as_array().unwrap();
    nodes.iter().map(|node| node["name"].as_str().unwrap()).collect()
}

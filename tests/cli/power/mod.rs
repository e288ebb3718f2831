//! `power`, and the BMC checks of `check` and `preflight`.

mod actions;
mod cluster_file;
mod commands;
pub(crate) mod mock_bmc;
mod preflight;
mod protocol;
mod real_programs;
pub(crate) mod sushy;
mod tls;
mod vendors;

use serde_json::{Value, json};

use self::mock_bmc::{BootDevice, MockBmc, PASSWORD, USERNAME};
use crate::sandbox::{CommandResult, Sandbox};

/// The MAC address of the example's app1.
const APP1_MAC: &str = "52:54:00:c0:02:15";
const APP1_INDEX: usize = 4;

/// The bare-metal example, in which app1 has `bmc` and every node has the mock's credentials.
fn create_sandbox(bmc: Value) -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.write_file("bmc-password", PASSWORD);
    let mut cluster = sandbox.parse_file("cluster.yaml");
    cluster["nodeDefaults"]["bmc"] =
        json!({"username": USERNAME, "password": {"file": "bmc-password"}});
    cluster["nodes"][APP1_INDEX]["bmc"] = bmc;
    sandbox.write_file("cluster.yaml", format!("{cluster:#}"));
    sandbox.add_installer("4.20.0");
    sandbox
}

fn set_node_bmc(sandbox: &Sandbox, index: usize, bmc: Value) {
    let mut cluster = sandbox.parse_file("cluster.yaml");
    cluster["nodes"][index]["bmc"] = bmc;
    sandbox.write_file("cluster.yaml", format!("{cluster:#}"));
}

/// As [`create_sandbox`], built in `out`.
fn build_sandbox(bmc: Value) -> Sandbox {
    let sandbox = create_sandbox(bmc);
    sandbox.run_command("build --dir out").assert_success();
    sandbox
}

/// A mock BMC for app1, and a build that addresses it with `scheme`.
fn build_with_mock(scheme: &str) -> (Sandbox, MockBmc) {
    let bmc = MockBmc::start(APP1_MAC);
    (build_sandbox(json!({"address": bmc.format_address(scheme)})), bmc)
}

/// Runs `power ACTION` on app1.
#[track_caller]
fn run_power(sandbox: &Sandbox, action: &str) -> CommandResult {
    sandbox
        .run_command(&format!("power {action} --dir out app1 --format json"))
        .assert_output_lacks(PASSWORD)
}

#[track_caller]
fn assert_power_state(sandbox: &Sandbox, action: &str, expected: &str) {
    let document = run_power(sandbox, action).assert_success().parse_json();
    assert_eq!(document, json!({"nodes": [{"name": "app1", "power": expected}]}));
}

/// Asserts that the last boot was from an ISO on the example's boot server, and returns its URL.
#[track_caller]
fn assert_booted_iso(bmc: &MockBmc) -> String {
    let device = bmc.lock_state().boot_history.last().cloned();
    let Some(BootDevice::Iso(url)) = device else { panic!("booted from {device:?}") };
    assert!(url.starts_with("http://192.0.2.2:8080/") && url.ends_with(".iso"), "{url}");
    url
}

fn mark_app1_installed(sandbox: &Sandbox) {
    let metadata = sandbox.parse_file("out/metadata.json");
    let cluster_id = metadata["clusterID"].as_str().unwrap();
    sandbox.write_file(&format!("out/.oc-upi/installed-v1/{cluster_id}/node-app1"), "");
}

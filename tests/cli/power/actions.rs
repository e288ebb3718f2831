//! What each action does to a standard BMC, and what it refuses to do.

use serde_json::json;

use super::mock_bmc::{BootDevice, MockBmc};
use super::{
    APP1_INDEX, APP1_MAC, assert_booted_iso, assert_power_state, build_sandbox, build_with_mock,
    mark_app1_installed, run_power, set_node_bmc,
};
use crate::sandbox::Sandbox;

const OTHER_MAC: &str = "52:54:00:ff:ff:01";

#[test]
fn on_off_and_cycle_are_idempotent_and_close_their_sessions() {
    let (sandbox, bmc) = build_with_mock("redfish");
    for (action, expected_state, expected_boot_count) in [
        ("status", "off", 0),
        ("on", "on", 1),
        ("on", "on", 1),
        ("cycle", "on", 2),
        ("status", "on", 2),
        ("off", "off", 2),
        ("off", "off", 2),
        ("cycle", "on", 3),
    ] {
        assert_power_state(&sandbox, action, expected_state);
        let state = bmc.lock_state();
        assert_eq!(state.is_powered_on, expected_state == "on", "{action}");
        assert_eq!(state.boot_history, vec![BootDevice::Disk; expected_boot_count], "{action}");
        assert!(state.session_tokens.is_empty(), "{action}");
    }
}

#[test]
fn address_scheme_selects_the_boot_source() {
    for scheme in ["redfish", "idrac-redfish", "ilo5-redfish"] {
        let (sandbox, bmc) = build_with_mock(scheme);
        assert_power_state(&sandbox, "boot", "on");
        assert_eq!(bmc.lock_state().boot_history, [BootDevice::Network], "{scheme}");
    }
    for scheme in
        ["redfish-virtualmedia", "idrac-virtualmedia", "ilo5-virtualmedia", "redfish-uefihttp"]
    {
        let (sandbox, bmc) = build_with_mock(scheme);
        assert_power_state(&sandbox, "boot", "on");
        assert_booted_iso(&bmc);
        assert_eq!(bmc.lock_state().images.is_empty(), scheme == "redfish-uefihttp");
    }
}

#[test]
fn unreachable_bmc_does_not_stop_other_nodes() {
    let (sandbox, bmc) = build_with_mock("redfish");
    set_node_bmc(&sandbox, APP1_INDEX + 1, json!({"address": "redfish+http://127.0.0.1:1"}));
    sandbox.run_command("build --dir out").assert_success();
    let result = sandbox.run_command("power on --dir out --format json").assert_failure();
    let nodes = &result.parse_json()["nodes"];
    assert_eq!(nodes[0], json!({"name": "bootstrap", "skipped": "no-bmc"}));
    assert_eq!(nodes[APP1_INDEX], json!({"name": "app1", "power": "on"}));
    assert!(nodes[APP1_INDEX + 1]["error"].as_str().unwrap().contains("127.0.0.1:1"));
    assert!(bmc.lock_state().is_powered_on);
}

#[test]
fn unknown_node_or_node_without_bmc_prevents_all_requests() {
    let (sandbox, bmc) = build_with_mock("redfish");
    for name in ["app9", "cp1"] {
        sandbox
            .run_command(&format!("power off --dir out app1 {name}"))
            .assert_failure()
            .assert_output_contains(name);
    }
    assert!(bmc.server.take_requests().is_empty());
}

#[test]
fn machine_with_another_mac_is_never_changed() {
    let (sandbox, bmc) = build_with_mock("redfish-virtualmedia");
    bmc.lock_state().interface_macs = vec![OTHER_MAC.to_owned()];
    bmc.lock_state().is_powered_on = true;
    for action in ["boot", "off", "cycle", "eject"] {
        run_power(&sandbox, action)
            .assert_failure()
            .assert_output_contains(OTHER_MAC)
            .assert_output_contains(APP1_MAC);
    }
    let requests = bmc.server.take_requests();
    assert!(
        requests
            .iter()
            .all(|request| request.method == "GET" || request.path.contains("/Sessions"))
    );
}

#[test]
fn boot_requires_a_confirmed_mac_unless_verify_mac_is_false() {
    let (sandbox, bmc) = build_with_mock("redfish");
    bmc.lock_state().interface_macs = vec!["00:00:00:00:00:00".to_owned()];
    run_power(&sandbox, "boot").assert_failure();
    assert_power_state(&sandbox, "on", "on");
    assert_eq!(bmc.lock_state().boot_history, [BootDevice::Disk]);

    set_node_bmc(
        &sandbox,
        APP1_INDEX,
        json!({"address": bmc.format_address("redfish"), "verifyMac": false}),
    );
    sandbox.run_command("build --dir out").assert_success();
    assert_power_state(&sandbox, "boot", "on");
    assert_eq!(bmc.lock_state().boot_history, [BootDevice::Disk, BootDevice::Network]);
}

#[test]
fn mac_of_an_add_in_card_is_found_under_the_chassis() {
    let bmc = MockBmc::start(OTHER_MAC);
    bmc.lock_state().adapter_macs = vec![APP1_MAC.replace(':', "-")];
    let sandbox = build_sandbox(json!({"address": bmc.format_address("redfish")}));
    assert_power_state(&sandbox, "boot", "on");
}

#[test]
fn boot_skips_an_installed_node() {
    let (sandbox, bmc) = build_with_mock("redfish-virtualmedia");
    mark_app1_installed(&sandbox);
    let document = run_power(&sandbox, "boot").assert_success().parse_json();
    assert_eq!(document["nodes"][0]["skipped"], "installed");
    assert!(bmc.server.take_requests().is_empty());
}

#[test]
fn eject_makes_a_bmc_that_ignores_one_time_boot_reboot_from_disk() {
    for scheme in ["redfish", "redfish-virtualmedia", "redfish-uefihttp"] {
        let (sandbox, bmc) = build_with_mock(scheme);
        bmc.lock_state().ignores_one_time_boot = true;
        assert_power_state(&sandbox, "boot", "on");
        assert_power_state(&sandbox, "eject", "on");
        let mut state = bmc.lock_state();
        state.start_boot();
        assert_eq!(state.boot_history[1..], [BootDevice::Disk], "{scheme}");
        assert!(state.images.is_empty());
    }
}

#[test]
fn cycle_of_an_installed_node_ejects_its_installer_but_no_other_image() {
    let (sandbox, bmc) = build_with_mock("redfish-virtualmedia");
    bmc.lock_state().ignores_one_time_boot = true;
    assert_power_state(&sandbox, "boot", "on");
    mark_app1_installed(&sandbox);
    assert_power_state(&sandbox, "cycle", "on");
    assert_eq!(bmc.lock_state().boot_history[1..], [BootDevice::Disk]);

    bmc.lock_state().images.insert("CD".to_owned(), "http://rescue.invalid/rescue.iso".to_owned());
    assert_power_state(&sandbox, "cycle", "on");
    assert_eq!(bmc.lock_state().images.len(), 1);
}

#[test]
fn cloud_directory_is_rejected_by_its_platform() {
    let sandbox = Sandbox::from_example("aws");
    sandbox.run_command("build --dir out").assert_success();
    let result = sandbox.run_command("power status --dir out").assert_failure();
    result.assert_output_contains("aws").assert_output_lacks("bmc.address");
}

//! `bmc.commands`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::mock_bmc::{PASSWORD, USERNAME};
use super::{assert_power_state, build_sandbox, run_power};
use crate::sandbox::Sandbox;

/// Logs its arguments, each in brackets, and keeps the text that `status` prints in a file.
const VM_SCRIPT: &str = r#"#!/bin/sh
PATH=/usr/bin:/bin
case $1 in
status) exec cat state ;;
start) echo running >state ;;
stop) echo 'shut off' >state ;;
fail) echo "login $OC_UPI_BMC_USERNAME with $IPMI_PASSWORD failed" >&2; exit 7 ;;
esac
printf '[%s]' "$@" >>log
echo >>log
"#;

/// app1 has the script's commands, and `extra_commands`.
fn build_with_commands(extra_commands: Value) -> Sandbox {
    let mut commands = json!({
        "powerOn": ["./vm", "start", "{name}"],
        "powerOff": ["./vm", "stop", "{host}:{port}"],
        "status": ["./vm", "status"],
    });
    commands.as_object_mut().unwrap().extend(extra_commands.as_object().unwrap().clone());
    let sandbox = build_sandbox(json!({"address": "ipmi://bmc.invalid", "commands": commands}));
    sandbox.write_file("vm", VM_SCRIPT);
    fs::set_permissions(sandbox.get_path("vm"), Permissions::from_mode(0o755)).unwrap();
    sandbox.write_file("state", "running");
    sandbox
}

#[test]
fn arguments_are_expanded_and_reach_no_shell() {
    let sandbox = build_with_commands(
        json!({"bootNetwork": ["./vm", "pxe", "{mac}", "$(id); ${name} {\"a\": 1} *"]}),
    );
    assert_power_state(&sandbox, "boot", "on");
    assert_power_state(&sandbox, "on", "on");
    let expected_log = "[stop][bmc.invalid:623]\n[pxe][52:54:00:c0:02:15][$(id); ${name} {\"a\": 1} *]\n[start][app1]\n";
    assert_eq!(sandbox.read_file("log"), expected_log);
}

#[test]
fn boot_iso_gets_the_url_and_eject_runs_boot_disk() {
    let sandbox =
        build_with_commands(json!({"bootIso": ["./vm", "{iso}"], "bootDisk": ["./vm", "disk"]}));
    assert_power_state(&sandbox, "boot", "on");
    assert_power_state(&sandbox, "eject", "on");
    let log = sandbox.read_file("log");
    let lines: Vec<_> = log.lines().collect();
    assert!(
        lines[1].starts_with("[http://192.0.2.2:8080/") && lines[1].ends_with(".iso]"),
        "{log}"
    );
    assert_eq!(lines[2..], ["[start][app1]", "[disk]"]);
}

#[test]
fn status_output_of_common_programs_is_recognized() {
    let sandbox = build_with_commands(json!({}));
    for (output, expected) in [
        ("Chassis Power is on\n", "on"),
        ("Chassis Power is off\n", "off"),
        ("shut off\n\n", "off"),
        ("status: stopped\n", "off"),
        ("Name: add-on\n  Power state:  poweredOff\n", "off"),
        ("\"poweredOn\"", "on"),
    ] {
        sandbox.write_file("state", output);
        assert_power_state(&sandbox, "status", expected);
    }
    for output in ["", "crashed", "on or off", "not running"] {
        sandbox.write_file("state", output);
        run_power(&sandbox, "status").assert_failure();
    }
}

#[test]
fn failed_command_reports_its_output_without_the_password() {
    let sandbox = build_with_commands(json!({"powerOff": ["./vm", "fail"]}));
    let expected = format!("login {USERNAME} with ******** failed");
    run_power(&sandbox, "off")
        .assert_failure()
        .assert_output_contains(&expected)
        .assert_output_lacks(PASSWORD);
}

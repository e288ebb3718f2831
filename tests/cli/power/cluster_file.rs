//! The rules of `check` on `bmc`.

use serde_json::{Value, json};

use super::{APP1_INDEX, create_sandbox, set_node_bmc};
use crate::sandbox::Sandbox;

const BMC_RULES: [&str; 4] = ["bmc-address", "bmc-trust", "power-command", "unused-bmc"];

fn list_bmc_findings(sandbox: &Sandbox) -> Vec<String> {
    let result = sandbox.run_command("check --format json").assert_output_lacks("planted");
    result.list_rule_names().into_iter().filter(|rule| BMC_RULES.contains(&rule.as_str())).collect()
}

fn build_commands(status: Value) -> Value {
    json!({"commands": {"powerOn": ["vm", "on"], "powerOff": ["vm", "off"], "status": status}})
}

#[test]
fn valid_settings_have_no_findings() {
    let sandbox = create_sandbox(Value::Null);
    let openssl_fingerprint = ["AB"; 32].join(":");
    for bmc in [
        json!({"address": "idrac-virtualmedia+https://[fd00::7]:8443/redfish/v1/Systems/System.Embedded.1"}),
        json!({"address": "https://bmc.invalid/redfish/v1/Systems/1"}),
        json!({"address": "redfish://bmc.invalid", "fingerprint": openssl_fingerprint}),
        build_commands(json!(["vm", "status", "{name}", "{mac}"])),
    ] {
        set_node_bmc(&sandbox, APP1_INDEX, bmc.clone());
        assert_eq!(list_bmc_findings(&sandbox), [""; 0], "{bmc}");
    }
}

#[test]
fn invalid_settings_are_reported() {
    let sandbox = create_sandbox(Value::Null);
    let fingerprint = "ab".repeat(32);
    for (bmc, expected_rule) in [
        (json!({"address": "redfsh://bmc.invalid"}), "bmc-address"),
        (json!({"address": "redfish+ftp://bmc.invalid"}), "bmc-address"),
        (json!({"address": "redfish:///redfish/v1/Systems/1"}), "bmc-address"),
        (json!({"address": "redfish://fd00::7"}), "bmc-address"),
        (json!({"address": "redfish://root:planted-password@bmc.invalid"}), "bmc-address"),
        (json!({"address": "redfish://bmc.invalid", "fingerprint": "sha256:ab"}), "bmc-trust"),
        (
            json!({"address": "redfish://bmc.invalid", "fingerprint": fingerprint, "ca": "PEM"}),
            "bmc-trust",
        ),
        (json!({"address": "redfish+http://bmc.invalid", "fingerprint": fingerprint}), "bmc-trust"),
        (json!({"address": "ipmi://bmc.invalid"}), "power-command"),
        (json!({"address": "bmc.invalid:623"}), "power-command"),
        (build_commands(json!([])), "power-command"),
        (build_commands(json!("virsh domstate app1")), "power-command"),
        (build_commands(json!(["vm", "{password}"])), "power-command"),
        (build_commands(json!(["vm", "{host}"])), "power-command"),
        (build_commands(json!(["vm", "{iso}"])), "power-command"),
        (json!({"username": "root"}), "unused-bmc"),
    ] {
        set_node_bmc(&sandbox, APP1_INDEX, bmc.clone());
        assert_eq!(list_bmc_findings(&sandbox), [expected_rule], "{bmc}");
    }
}

#[test]
fn two_nodes_cannot_share_a_system() {
    let sandbox = create_sandbox(json!({"address": "redfish://bmc.invalid/redfish/v1/Systems/1"}));
    for (path, expected_rules) in [("2", &[][..]), ("1/", &["bmc-address"])] {
        let address = format!("redfish-virtualmedia://BMC.invalid:443/redfish/v1/Systems/{path}");
        set_node_bmc(&sandbox, APP1_INDEX + 1, json!({"address": address}));
        assert_eq!(list_bmc_findings(&sandbox), expected_rules);
    }
}

#[test]
fn build_does_not_read_the_password_but_power_does() {
    let sandbox =
        create_sandbox(json!({"address": "redfish://127.0.0.1:1", "password": {"env": "UNSET"}}));
    sandbox.run_command("build --dir out").assert_success();
    sandbox
        .run_command("power status --dir out")
        .assert_failure()
        .assert_reports_rule("unreadable-input");
}

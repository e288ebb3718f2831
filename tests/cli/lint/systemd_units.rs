//! Units that systemd refuses to load.

use std::process::Command;

use serde_json::{Value, json};

use super::list_check_names;
use crate::sandbox::{CommandResult, Sandbox};

const VALID_UNITS: &[(&str, &str)] = &[
    ("a.service", "[Service]\nExecStart=/bin/true"),
    ("a.service", "[Service]\nExecStart=sh -c \\\n  true\n# ExecStart=/bin/false"),
    ("a.service", "[Service]\nExecStart=/bin/false\nExecStart=\nExecStart=-/bin/true"),
    (
        "a.service",
        "[Service]\nType=oneshot\nExecStart=/bin/true\nExecStart=/bin/true\nRestart=on-failure",
    ),
    ("a.service", "[Service]\nRemainAfterExit=yes\nExecStop=/bin/true"),
    ("a.service", "[Unit]\nSuccessAction=reboot"),
    ("var-lib-a\\x2db.mount", "[Mount]\nWhat=/dev/vdb\nWhere=/var/lib/a-b/"),
    ("var-data.mount", "[Mount]\nWhat=/dev/vdb"),
    ("var-data.automount", "[Automount]\nWhere=/var/data"),
    ("var-swapfile.swap", "[Swap]\nWhat=/var/swapfile"),
    ("a.timer", "[Timer]\nOnCalendar=daily"),
    ("a.path", "[Path]\nPathChanged=/etc/a"),
    ("a.target", "[Unit]\nDescription=a"),
];
const INVALID_UNITS: &[(&str, &str)] = &[
    ("a b.service", "[Service]\nExecStart=/bin/true"),
    ("a.service", "[Unit]\nDescription=a"),
    ("a.service", "[service]\nExecStart=/bin/true"),
    ("a.service", "[Service]\nExecStart=bin/true"),
    ("a.service", "[Service]\nExecStop=/bin/true"),
    ("a.service", "[Service]\nExecStart=/bin/true\nExecStart=/bin/true"),
    ("a.service", "[Service]\nType=oneshot\nExecStart=/bin/true\nRestart=always"),
    ("a.service", "[Service]\nType=dbus\nExecStart=/bin/true"),
    ("var.mount", "[Mount]\nWhat=/dev/vdb\nWhere=/var/lib/containers"),
    ("var-lib-a-b.mount", "[Mount]\nWhat=/dev/vdb\nWhere=/var/lib/a-b"),
    ("var-data.mount", "[Mount]\nWhere=/var/data"),
    ("dev-shm.mount", "[Mount]\nWhat=tmpfs\nWhere=/dev/shm"),
    ("data.automount", "[Automount]\nWhere=/var/data"),
    ("a.swap", "[Swap]\nWhat=/dev/vdb"),
    ("a.timer", "[Timer]\nPersistent=true"),
    ("a.socket", "[Socket]\nAccept=no"),
    ("a.path", "[Path]\nUnit=b.service"),
];

fn lint_unit(unit: &Value) -> Vec<String> {
    let sandbox = Sandbox::new();
    let config = json!({
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "MachineConfig",
        "spec": {"config": {"ignition": {"version": "3.2.0"}, "systemd": {"units": [unit]}}},
    });
    sandbox.write_file("a.yaml", config.to_string());
    list_check_names(&sandbox.run_command("lint a.yaml"))
}

#[test]
fn units_that_systemd_refuses_are_reported() {
    for (units, expected) in [(VALID_UNITS, &[][..]), (INVALID_UNITS, &["systemd-unit-invalid"])] {
        for (name, contents) in units {
            let unit = json!({"name": name, "contents": contents});
            assert_eq!(lint_unit(&unit), expected, "{name}: {contents}");
        }
    }
}

#[test]
fn dropins_are_merged_into_their_unit() {
    let add_command = "[Service]\nExecStart=/bin/true";
    let replace_command = "[Service]\nExecStart=\nExecStart=/bin/true";
    for (contents, dropin, finding_count) in [
        (Some("[Unit]\nDescription=a"), add_command, 0),
        (Some(add_command), replace_command, 0),
        (Some(add_command), add_command, 1),
        (None, replace_command, 0),
        (None, add_command, 1),
    ] {
        let dropins = json!([{"name": "10-a.conf", "contents": dropin}]);
        let unit = json!({"name": "a.service", "contents": contents, "dropins": dropins});
        assert_eq!(lint_unit(&unit), vec!["systemd-unit-invalid"; finding_count], "{unit}");
    }
}

#[test]
#[ignore = "needs systemd-analyze"]
fn real_systemd_agrees_on_every_unit() {
    for (units, is_valid) in [(VALID_UNITS, true), (INVALID_UNITS, false)] {
        for (name, contents) in units {
            let sandbox = Sandbox::new();
            // The units that a timer, path or automount activates.
            sandbox.write_file("a.service", "[Service]\nExecStart=/bin/true");
            sandbox.write_file("var-data.mount", "[Mount]\nWhat=/dev/vdb");
            sandbox.write_file(name, contents);
            let mut command = Command::new("systemd-analyze");
            command.args(["verify", "--man=no"]).arg(sandbox.get_path(name));
            let result = CommandResult::from_command(&mut command);
            assert_eq!(result.code == Some(0), is_valid, "{name}: {contents}\n{}", result.stderr);
        }
    }
}

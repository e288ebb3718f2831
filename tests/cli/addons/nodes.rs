//! `machineConfigs:`, `network.ntp` and Butane files.

use std::process::Command;

use serde_json::{Value, json};

use super::{
    BUILD, CHECK, create_cluster, find_object, install_stub_program, list_findings, list_objects,
    run_build,
};
use crate::sandbox::{CommandResult, Sandbox};
use crate::support::certificates::TestAuthority;
use crate::support::encoding::decode_data_url;

const MACHINE_CONFIGS: &str = r#"
machineConfigs:
  - name: tune
    roles: worker
    kernelArguments: [nosmt]
    files:
      - {path: /usr/local/bin/tune, contents: {file: tune.sh}, mode: 0755}
      - {path: /etc/blob, contents: {file: blob}}
    units:
      - name: tune.service
        contents: "[Service]\nExecStart=/usr/local/bin/tune\n[Install]\nWantedBy=multi-user.target\n"
      - name: crio.service
        dropins: [{name: 10-limit.conf, contents: "[Service]\nLimitNOFILE=9\n"}]
"#;
const SCRIPT: &[u8] = b"#!/bin/sh\ntrue\n";

fn create_tuned_cluster() -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.append_text("cluster.yaml", MACHINE_CONFIGS);
    sandbox.write_file("tune.sh", SCRIPT);
    sandbox.write_file("blob", b"\x00\xc3\r\n");
    sandbox
}

/// A cluster with one worker MachineConfig, `99-worker-test`, that has these `files`.
fn create_cluster_with_files(files: &Value) -> Sandbox {
    let configs = json!([{"name": "test", "roles": ["worker"], "files": files}]);
    create_cluster(&json!({"machineConfigs": configs}).to_string())
}

/// The mode and the contents of each file of the MachineConfig `name`.
fn read_node_files(sandbox: &Sandbox, name: &str) -> Vec<(u64, Vec<u8>)> {
    let config = find_object(sandbox, "MachineConfig", name);
    let files = config["spec"]["config"]["storage"]["files"].as_array().unwrap().iter();
    files
        .map(|file| {
            let contents = decode_data_url(file["contents"]["source"].as_str().unwrap());
            (file["mode"].as_u64().unwrap(), contents)
        })
        .collect()
}

#[test]
fn ntp_servers_reach_each_role() {
    let sandbox = create_cluster("network: {ntp: [192.0.2.2, time.example.com]}");
    run_build(&sandbox).assert_success();
    for role in ["master", "worker"] {
        let name = format!("99-{role}-chrony");
        let labels = &find_object(&sandbox, "MachineConfig", &name)["metadata"]["labels"];
        assert_eq!(labels["machineconfiguration.openshift.io/role"], role);
        let (_, contents) = &read_node_files(&sandbox, &name)[0];
        assert!(contents.starts_with(b"server 192.0.2.2 iburst\nserver time.example.com iburst\n"));
    }
    sandbox.patch_cluster_file("network: {ntp: null}");
    run_build(&sandbox).assert_success();
    assert!(!sandbox.read_tree("out/openshift").keys().any(|name| name.contains("chrony")));
}

#[test]
fn files_units_and_arguments_become_a_machine_config() {
    let sandbox = create_tuned_cluster();
    run_build(&sandbox).assert_success();
    assert_eq!(read_node_files(&sandbox, "99-worker-tune")[0], (0o755, SCRIPT.to_vec()));
    let spec = &find_object(&sandbox, "MachineConfig", "99-worker-tune")["spec"];
    assert_eq!(spec["kernelArguments"], json!(["nosmt"]));
    let units = &spec["config"]["systemd"]["units"];
    assert_eq!(units[0]["enabled"], true);
    assert_eq!(units[1].get("enabled"), None);
    let configs = list_objects(&sandbox, "MachineConfig");
    assert!(configs.iter().all(|config| config["metadata"]["name"] != "99-master-tune"));
}

#[test]
fn node_files_keep_their_exact_bytes() {
    let samples: [&[u8]; 7] =
        [b"a\r\nb\r\n", b"a\rb", b"\xef\xbb\xbfa\n", b"\xff\xfea\0\n\0", b"\0\xc3", b"a\n\n", b""];
    let mut files: Vec<_> = (0..samples.len())
        .map(|index| json!({"path": format!("/etc/{index}"), "contents": {"file": format!("f{index}")}}))
        .collect();
    files.push(json!({"path": "/etc/variable", "contents": {"env": "CONTENTS"}}));
    let sandbox = create_cluster_with_files(&files.into());
    for (index, bytes) in samples.iter().enumerate() {
        sandbox.write_file(&format!("f{index}"), bytes);
    }
    let variable = "key=value\r\n\n";
    CommandResult::from_command(sandbox.build_command(BUILD).env("CONTENTS", variable))
        .assert_success();
    let files = read_node_files(&sandbox, "99-worker-test");
    let contents: Vec<_> = files.iter().map(|(_, contents)| contents.as_slice()).collect();
    assert_eq!(contents, [&samples[..], &[variable.as_bytes()]].concat());
}

#[test]
fn windows_scripts_warn_unless_normalize_text_converts_them() {
    for script in [&b"#!/bin/sh\r\ntrue\r\n"[..], b"\xef\xbb\xbf#!/bin/sh\ntrue\n"] {
        let file = json!({"path": "/etc/a", "contents": {"file": "a.sh"}, "normalizeText": false});
        let sandbox = create_cluster_with_files(&json!([file]));
        sandbox.write_file("a.sh", script);
        assert_eq!(sandbox.run_command(CHECK).list_rule_names(), ["node-script-encoding"]);
        sandbox.replace_text("cluster.yaml", "normalizeText: false", "normalizeText: true");
        sandbox.run_command(&format!("{BUILD} --strict")).assert_success();
        assert_eq!(read_node_files(&sandbox, "99-worker-test")[0].1, SCRIPT);
    }
}

#[test]
fn secret_node_files_default_to_mode_0600() {
    let sandbox = create_cluster_with_files(&json!([
        {"path": "/etc/file", "contents": {"file": "token"}},
        {"path": "/etc/variable", "contents": {"env": "TOKEN"}},
        {"path": "/etc/certificate-and-key", "contents": {"file": "bundle.pem"}},
        {"path": "/etc/certificate", "contents": {"file": "ca.pem"}},
        {"path": "/etc/public-key", "contents": {"file": "id_ed25519.pub"}},
        {"path": "/etc/inline", "contents": "text"},
        {"path": "/etc/explicit", "contents": {"file": "token"}, "mode": "0640"},
    ]));
    let certificate = TestAuthority::new("test").certificate_pem;
    let private_key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    sandbox.write_file("token", "Token-4471\n");
    sandbox.write_file("bundle.pem", format!("{certificate}{private_key}"));
    sandbox.write_file("ca.pem", certificate);
    CommandResult::from_command(sandbox.build_command(BUILD).env("TOKEN", "Token-9125"))
        .assert_success();
    let modes: Vec<_> =
        read_node_files(&sandbox, "99-worker-test").into_iter().map(|(mode, _)| mode).collect();
    assert_eq!(modes, [0o600, 0o600, 0o600, 0o644, 0o644, 0o644, 0o640]);
}

#[test]
fn invalid_fields_are_reported_at_their_line() {
    for (original, replacement, rule) in [
        ("0755", "04755", "machine-config-refused"),
        ("0755", "420", "node-file"),
        ("path: /etc/blob", "path: etc/blob", "machine-config-refused"),
        ("path: /etc/blob", "path: /usr/bin/blob", "machine-config-refused"),
        ("file: blob", "file: missing", "node-file"),
        ("name: crio.service", "name: crio", "machine-config-refused"),
        ("name: tune.service", "name: tune.timer", "systemd-unit-invalid"),
        ("10-limit.conf", "10-limit", "machine-config-refused"),
        ("roles: worker", "roles: workers", "machine-config-unused"),
    ] {
        let sandbox = create_tuned_cluster();
        sandbox.replace_text("cluster.yaml", original, replacement);
        let line_number = find_line_number(&sandbox, replacement);
        assert_eq!(list_findings(&sandbox), [format!("{rule} cluster.yaml:{line_number}")]);
    }
}

#[test]
fn overriding_the_generated_chrony_config_warns() {
    let sandbox = create_tuned_cluster();
    sandbox.replace_text("cluster.yaml", "/etc/blob", "/etc/chrony.conf");
    let line_number = find_line_number(&sandbox, "ntp:");
    assert_eq!(
        list_findings(&sandbox),
        [format!("machine-config-unused cluster.yaml:{line_number}")]
    );
}

fn find_line_number(sandbox: &Sandbox, text: &str) -> usize {
    sandbox.read_file("cluster.yaml").lines().position(|line| line.contains(text)).unwrap() + 1
}

#[test]
fn butane_files_are_transpiled_by_the_users_butane() {
    let sandbox = create_cluster("manifests: node");
    sandbox.write_file("node/motd.bu.j2", "name: {{ cluster.name }}\n");
    assert_eq!(list_findings(&sandbox), ["manifest-tool node/motd.bu.j2:null"]);
    let script = "test \"$1 $2\" = '--strict --files-dir' && test -f \"$3/motd.bu.j2\" || exit 1
        echo 'apiVersion: machineconfiguration.openshift.io/v1'; echo 'kind: MachineConfig'
        echo \"metadata: {$(cat), labels: {machineconfiguration.openshift.io/role: worker}}\"
        echo 'spec: {config: {ignition: {version: 3.5.0}}}'";
    install_stub_program(&sandbox, "butane", script);
    run_build(&sandbox).assert_success();
    let config = find_object(&sandbox, "MachineConfig", "demo");
    assert_eq!(config["spec"]["config"]["ignition"]["version"], "3.5.0");
    install_stub_program(&sandbox, "butane", &script.replace("3.5.0", "3.6.0"));
    assert_eq!(list_findings(&sandbox), ["machine-config-refused node/motd.bu.j2:null"]);
    install_stub_program(&sandbox, "butane", r#"echo '{"ignition": {"version": "3.2.0"}}'"#);
    run_build(&sandbox).assert_failure().assert_reports_rule("unreadable-manifests");
}

#[test]
fn butane_errors_keep_their_cause_without_quoted_input() {
    let sandbox = create_cluster("manifests: motd.bu");
    sandbox.write_file("motd.bu", "variant: openshift\n");
    let single_line = "warning at $.a.0, line 7 col 2: unit \"planted\" has no install section";
    let snippet = "warning[$.a.0]:\n  --> <stdin>:7:2\n   |\n 7 | a: planted\n   |    ^^^ unit \
                   \"planted\" has no install section\n   |";
    for log in [single_line, snippet] {
        install_stub_program(&sandbox, "butane", &format!("echo '{log}' >&2; exit 1"));
        run_build(&sandbox)
            .assert_failure()
            .assert_output_contains("line 7: unit ... has no install section")
            .assert_output_lacks("planted");
    }
}

#[test]
#[ignore = "needs ignition-validate"]
fn generated_configs_pass_ignition_validate() {
    let sandbox = create_tuned_cluster();
    run_build(&sandbox).assert_success();
    for name in ["99-master-chrony", "99-worker-tune"] {
        let config = find_object(&sandbox, "MachineConfig", name);
        sandbox.write_file("config.ign", config["spec"]["config"].to_string());
        let mut command = Command::new("ignition-validate");
        let result = CommandResult::from_command(command.arg(sandbox.get_path("config.ign")));
        assert_eq!(result.assert_success().combined_output(), "");
    }
}

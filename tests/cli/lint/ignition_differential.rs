//! Compares `check` with the real `ignition-validate` on randomly mutated MachineConfigs.

use std::collections::HashSet;
use std::process::Command;

use rand::prelude::*;
use serde_json::{Value, json};

use crate::sandbox::{CommandResult, Sandbox};
use crate::support::yaml;

const SEED: u64 = 1;
const MUTANT_COUNT: usize = 1500;
/// The specs that both Ignition 2.14, which Debian 12 has, and the example's release support.
const SPECS: [&str; 4] = ["3.0.0", "3.1.0", "3.2.0", "3.3.0"];

/// Valid configs that together use every section.
const BASE_CONFIGS: [&str; 7] = [
    "storage:
      files:
        - {path: /etc/a, mode: 420, overwrite: true, user: {name: root}, group: {id: 0},
           contents: {source: 'data:text/plain;charset=utf-8;base64,YWJjZA==', compression: ''}}
        - {path: /etc/b/c, contents: {source: 'data:,a%20b'}}",
    "storage:
      files: [{path: /etc/b/c}]
      directories: [{path: /etc/b, mode: 493, user: {id: 0}}]
      links: [{path: /etc/l, target: /etc/b/c, hard: true}, {path: /etc/m, target: ../b}]",
    r#"systemd:
      units:
        - {name: a.target, enabled: true, contents: "[Unit]\n# c\nWants=b \\\n c\n\n[Install]\nWantedBy=d\n"}
        - {name: b.target, mask: false, dropins: [{name: a.conf, contents: "[Unit]\nA=b"}, {name: b.conf}]}"#,
    "storage:
      disks:
        - device: /dev/a
          wipeTable: true
          partitions:
            - {number: 1, label: a, startMiB: 1, sizeMiB: 100, guid: 01234567-89ab-cdef-0123-456789abcdef}
            - {number: 2, label: b, startMiB: 101, sizeMiB: 0}
            - {number: 3, shouldExist: false}
      raid: [{name: a, level: raid1, spares: 1, devices: [/dev/a, /dev/b]}]
      filesystems: [{device: /dev/a, format: xfs, label: twelve-bytes, path: /var/a, options: [a]}]",
    "storage:
      luks:
        - {name: a, device: /dev/a, label: a, clevis: {tpm2: true, tang: [{url: 'http://a.test:80/b', thumbprint: a}]}}
        - {name: b, device: /dev/b, keyFile: {source: 'data:,a'}, clevis: {custom: {pin: sss, config: a}}}",
    "ignition:
      config: {merge: [{source: 'https://u:p@a.test/b?c#d', httpHeaders: [{name: a, value: b}]}], replace: {source: 's3://a/b?versionId=1'}}
      security: {tls: {certificateAuthorities: [{source: 'data:,a'}]}}
      proxy: {httpProxy: 'http://a.test:3128', noProxy: [a, b]}
      timeouts: {httpTotal: 1}",
    "{passwd: {users: [{name: core, sshAuthorizedKeys: [a, b], groups: [a]}], groups: [{name: a, gid: 1}]},
      kernelArguments: {shouldExist: [a], shouldNotExist: [b]}}",
];
const STRINGS: &[&str] = &[
    "",
    "a",
    "b",
    "a:b",
    "/etc/a",
    "/etc/b",
    "/etc/l/a",
    "/etc//a",
    "/etc/a/",
    "etc/a",
    "/dev/a",
    "data:,a",
    "data:,a b",
    "data:;base64,YQ",
    "data:a/b,c",
    "http://a.test",
    "ftp://a.test",
    "gs://a/b",
    "s3://a/b?versionId=",
    "http://a.test:b",
    "gzip",
    "a.target",
    "a.conf",
    "[Unit",
    "[Unit] a",
    "[Unit]\na",
    "ext4",
    "none",
    "raid0",
    "tang",
    "thirteen-byte",
    "sha512-00",
    "sha256-0000000000000000000000000000000000000000000000000000000000000000",
];
const INTEGERS: &[i64] = &[-1, 0, 1, 2, 50, 100, 101, 0o777, 0o1000, 0o7777, 0o10000];
const KEYS: &[&str] = &[
    "id",
    "name",
    "overwrite",
    "mode",
    "source",
    "compression",
    "verification",
    "hash",
    "label",
    "number",
    "shouldExist",
    "hard",
    "format",
    "tpm2",
    "threshold",
    "needsNetwork",
    "unknown",
];
const CHARACTERS: &[char] =
    &[' ', '\n', '\r', '/', '.', ':', ';', ',', '%', '#', '=', '[', ']', '\\', '"', '@', 'a', 'é'];

fn list_pointers(value: &Value, pointer: &str, pointers: &mut Vec<String>) {
    pointers.push(pointer.to_owned());
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        list_pointers(item, &format!("{pointer}/{index}"), pointers);
    }
    for (key, entry) in value.as_object().into_iter().flatten() {
        list_pointers(entry, &format!("{pointer}/{key}"), pointers);
    }
}

fn generate_value(random: &mut StdRng) -> Value {
    match random.random_range(0..10) {
        0..3 => json!(STRINGS.choose(random)),
        3..5 => json!(INTEGERS.choose(random)),
        5..7 => json!(random.random_bool(0.5)),
        7 => json!({"hash": STRINGS.last()}),
        _ => [json!(null), json!([]), json!({}), json!(1.5)].choose(random).unwrap().clone(),
    }
}

fn mutate_string(text: &str, random: &mut StdRng) -> String {
    let mut characters: Vec<_> = text.chars().collect();
    let index = random.random_range(0..=characters.len());
    match random.random_range(0..10) {
        0..4 => return STRINGS.choose(random).unwrap().to_string(),
        4..7 => characters.insert(index, *CHARACTERS.choose(random).unwrap()),
        7 => characters.insert(index, 'a'),
        8 if index < characters.len() => drop(characters.remove(index)),
        _ => drop(characters.splice(index..index, vec!['a'; random.random_range(1..5000)])),
    }
    characters.into_iter().collect()
}

fn mutate_config(config: &mut Value, random: &mut StdRng) {
    let mut pointers = Vec::new();
    list_pointers(config, "", &mut pointers);
    let target = config.pointer_mut(pointers.choose(random).unwrap()).unwrap();
    if random.random_bool(0.1) {
        *target = generate_value(random);
        return;
    }
    match target {
        Value::String(text) => *text = mutate_string(text, random),
        Value::Number(_) => *target = json!(INTEGERS.choose(random)),
        Value::Bool(flag) => *flag = !*flag,
        Value::Array(items) => items.extend(items.choose(random).cloned()),
        Value::Object(entries) if random.random_bool(0.5) => {
            entries.insert(KEYS.choose(random).unwrap().to_string(), generate_value(random));
        }
        Value::Object(entries) => {
            if let Some(key) = entries.keys().choose(random).cloned() {
                entries.shift_remove(&key);
            }
        }
        Value::Null => {}
    }
}

fn generate_mutant(random: &mut StdRng) -> Value {
    let mut config = yaml::parse(BASE_CONFIGS.choose(random).unwrap());
    config["ignition"]["version"] = json!(SPECS.choose(random));
    for _ in 0..random.random_range(1..=2) {
        mutate_config(&mut config, random);
    }
    config
}

/// Whether `config` has something that Ignition accepts but the machine-config daemon cannot apply.
fn is_rejected_by_daemon(config: &Value) -> bool {
    let storage = &config["storage"];
    let mut nodes = ["files", "directories", "links"]
        .into_iter()
        .filter_map(|key| storage[key].as_array())
        .flatten();
    let mut files = storage["files"].as_array().into_iter().flatten();
    let paths: Vec<_> = files.clone().filter_map(|file| file["path"].as_str()).collect();
    let has_file_as_directory =
        paths.iter().any(|parent| paths.iter().any(|path| path.starts_with(&format!("{parent}/"))));
    has_file_as_directory
        || nodes.any(|node| node["path"] == "/")
        || files.any(|file| {
            let contents = &file["contents"];
            let source = contents["source"].as_str().unwrap_or_default();
            // No mutant's data is gzip or has a matching hash.
            let fails_decoding =
                contents["compression"] == "gzip" || contents["verification"]["hash"].is_string();
            file["mode"].as_i64() > Some(0o777)
                || (!source.is_empty() && (fails_decoding || !source.starts_with("data:")))
        })
}

/// The files with an error, except for systemd's rules, which `systemd_units` tests.
fn list_rejected_files(sandbox: &Sandbox) -> HashSet<String> {
    let report = sandbox.run_command("check cluster.yaml --format json").parse_json();
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .filter(|finding| {
            finding["severity"] == "error" && finding["rule"] != "systemd-unit-invalid"
        })
        .map(|finding| finding["file"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
#[ignore = "needs ignition-validate"]
fn check_agrees_with_ignition_validate() {
    let mut random = StdRng::seed_from_u64(SEED);
    let mutants: Vec<_> = (0..MUTANT_COUNT).map(|_| generate_mutant(&mut random)).collect();
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file("manifests: [mutants]");
    for (index, config) in mutants.iter().enumerate() {
        // Each has a pool of its own, so that mutants do not affect each other.
        let name = format!("mutant-{index}");
        let machine_config = json!({
            "apiVersion": "machineconfiguration.openshift.io/v1",
            "kind": "MachineConfig",
            "metadata": {"name": name, "labels": {"machineconfiguration.openshift.io/role": name}},
            "spec": {"config": config},
        });
        sandbox.write_file(&format!("mutants/{index}.json"), machine_config.to_string());
    }
    let rejected_files = list_rejected_files(&sandbox);

    let mut disagreements = Vec::new();
    let mut valid_count = 0;
    // A MachineConfig may omit its Ignition config.
    for (index, config) in mutants.iter().enumerate().filter(|(_, config)| !config.is_null()) {
        sandbox.write_file("config.ign", config.to_string());
        let mut command = Command::new("ignition-validate");
        let result = CommandResult::from_command(command.arg(sandbox.get_path("config.ign")));
        let is_valid = result.code == Some(0) && !is_rejected_by_daemon(config);
        valid_count += usize::from(is_valid);
        if is_valid == rejected_files.contains(&format!("mutants/{index}.json")) {
            let output = result.combined_output();
            disagreements
                .push(format!("valid: {is_valid}: {:.900}\n{output:.300}", config.to_string()));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    let balanced_range = MUTANT_COUNT / 4..MUTANT_COUNT * 3 / 4;
    assert!(balanced_range.contains(&valid_count), "{valid_count} valid mutants");
}

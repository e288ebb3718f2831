use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::check::{build_config, load_cases};
use crate::sandbox::{CommandResult, Sandbox, get_project_path};
use crate::support::yaml;

fn import_config(config: impl AsRef<[u8]>, release: &str) -> (Sandbox, CommandResult) {
    let sandbox = Sandbox::new();
    sandbox.write_file("old.yaml", config);
    let result = sandbox.run_command(&format!("init --from old.yaml --release {release}"));
    (sandbox, result)
}

/// Imports and lowers again, and lists what changed other than by the deliberate defaults.
fn list_round_trip_changes(config: &[u8], release: &str) -> Vec<String> {
    let (sandbox, imported) = import_config(config, release);
    let lowered = sandbox.run_command("install-config --dir out");
    // The import is valid, but Terraform cannot apply one of its settings, so nothing is lowered.
    if lowered.code != Some(0)
        && lowered.list_rule_names().contains(&"unsupported-by-module".into())
    {
        return Vec::new();
    }
    if (imported.code, lowered.code) != (Some(0), Some(0)) {
        return vec![imported.combined_output() + &lowered.combined_output()];
    }
    let (mut differences, old) = (Vec::new(), yaml::parse(&encoding_rs::UTF_8.decode(config).0));
    collect_differences("", &old, &sandbox.parse_file("out/install-config.yaml"), &mut differences);
    differences
}

fn collect_differences(path: &str, old: &Value, new: &Value, differences: &mut Vec<String>) {
    let lowercase_keys = |value: &Value| -> serde_json::Map<_, _> {
        let entries = value.as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.to_lowercase(), value.clone())).collect()
    };
    let split_tokens = |value: &Value, separators: &[char]| -> Vec<String> {
        let text = value.as_str().unwrap_or_default();
        text.split(separators).filter(|token| !token.is_empty()).map(str::to_owned).collect()
    };
    let json = |text: &Value| serde_json::from_str::<Value>(text.as_str().unwrap()).unwrap();
    let is_same = match (path, old, new) {
        ("/compute" | "/controlplane" | "/additionaltrustbundlepolicy", Value::Null, _)
        | ("/arbiter/name" | "/controlplane/name" | "/controlplane/replicas", Value::Null, _) => {
            true
        }
        (_, Value::Null, Value::String(_)) if path.ends_with("/folder") => true,
        (_, Value::Object(_), Value::Object(_)) => {
            let (old, new) = (Value::from(lowercase_keys(old)), Value::from(lowercase_keys(new)));
            let keys =
                lowercase_keys(&old).into_iter().chain(lowercase_keys(&new)).map(|(key, _)| key);
            for key in keys.collect::<std::collections::BTreeSet<_>>() {
                collect_differences(&format!("{path}/{key}"), &old[&key], &new[&key], differences);
            }
            true
        }
        (_, Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| {
                collect_differences(&format!("{path}/*"), old, new, differences)
            });
            true
        }
        ("/compute/*/replicas", ..) => old == new || new == 0,
        ("/apiversion", ..) => new == "v1",
        ("/pullsecret", ..) => json(old) == json(new),
        ("/proxy/noproxy", ..) => split_tokens(new, &[',']).starts_with(&split_tokens(old, &[','])),
        ("/sshkey" | "/additionaltrustbundle", ..) => {
            split_tokens(old, &[' ', '\n']).concat() == split_tokens(new, &[' ', '\n']).concat()
        }
        (_, Value::Number(number), Value::String(text)) => number.to_string() == *text,
        _ => old == new,
    };
    if !is_same {
        differences.push(format!("{path}: {old} became {new}"));
    }
}

#[test]
fn import_round_trips_valid_configs() {
    let is_valid =
        |findings: &str| findings.split(' ').all(|rule| rule == "ok" || rule.starts_with('?'));
    for case in load_cases().into_iter().filter(|case| is_valid(&case.findings)) {
        let changed =
            list_round_trip_changes(yaml::to_string(&case.config).as_bytes(), &case.release);
        assert!(changed.is_empty(), "{}:\n{}", case.row, changed.join("\n"));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn needs_shared_import_round_trips_the_corpus() {
    let corpus = get_project_path("../shared/corpus");
    let verdicts = std::fs::read_to_string(corpus.join("verdicts.tsv")).unwrap();
    let rows = verdicts.lines().map(|row| row.split('\t').collect::<Vec<_>>());
    let accepted: Vec<_> = rows.filter(|row| row[2] == "accepted").collect();
    let mut failures = String::new();
    for row in &accepted {
        for change in list_round_trip_changes(&std::fs::read(corpus.join(row[0])).unwrap(), row[1])
        {
            failures += &format!("{} on {}: {change}\n", row[0], row[1]);
        }
    }
    assert!(!accepted.is_empty() && failures.is_empty(), "{failures}");
}

#[test]
fn settings_move_to_native_fields() {
    let patch = "{compute: [{name: worker, replicas: 4}], proxy: {httpsProxy: 'http://proxy'}}";
    let (sandbox, _) = import_config(yaml::to_string(&build_config("vsphere", patch)), "4.20");
    let cluster = sandbox.parse_file("cluster.yaml");
    assert_eq!(cluster["workers"], 4);
    assert_eq!(cluster["network"], json!({"machine": ["192.0.2.0/24"]}));
    assert_eq!(cluster["proxy"], json!({"https": "http://proxy"}));
    assert_eq!(cluster["vsphere"]["failureDomains"][0]["network"], "VM Network");
    assert_eq!(cluster["installConfig"]["platform"], Value::Null);
}

#[test]
fn secrets_move_to_private_files() {
    let patch = "{proxy: {httpsProxy: 'http://me:planted-1@proxy'}, pullSecert: planted-2, platform: \
                 {vsphere: {vcenters: null, failureDomains: null, vCenter: vc, username: u, \
                 password: 'planted-3 #', datacenter: dc, defaultDatastore: ds}}}";
    let text = yaml::to_string(&build_config("vsphere", patch));
    let (sandbox, result) = import_config(&text, "4.20");
    result.assert_success().assert_output_lacks("planted");
    let cluster = sandbox.read_file("cluster.yaml");
    assert!(!cluster.contains("planted") && !cluster.contains("auths"), "{cluster}");
    for entry in std::fs::read_dir(sandbox.get_path("cluster.secrets")).unwrap().flatten() {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(sandbox.read_file("cluster.secrets/.gitignore"), "*\n");
    assert_eq!(sandbox.read_file("old.yaml"), text);
    assert_eq!(list_round_trip_changes(text.as_bytes(), "4.20"), [""; 0]);
}

#[test]
fn rejected_import_writes_nothing() {
    for (patch, reason) in [
        ("{fips: maybe}", "wrong-type"),
        ("{metadata: null}", "missing-field"),
        ("{platform: {none: null, azure: {}}}", "azure"),
    ] {
        let (sandbox, result) =
            import_config(yaml::to_string(&build_config("none", patch)), "4.20");
        result.assert_failure().assert_output_contains(reason);
        assert_eq!(std::fs::read_dir(sandbox.get_path("")).unwrap().count(), 1);
    }
    let sandbox = Sandbox::new();
    sandbox.write_file("old.yaml", yaml::to_string(&build_config("none", "{}")));
    sandbox.write_file("cluster.secrets/pull-secret.json", "mine");
    sandbox
        .run_command("init --from old.yaml")
        .assert_failure()
        .assert_output_contains("cluster.secrets/pull-secret.json");
    assert_eq!(sandbox.read_file("cluster.secrets/pull-secret.json"), "mine");
    assert_eq!(std::fs::read_dir(sandbox.get_path("")).unwrap().count(), 2);
}

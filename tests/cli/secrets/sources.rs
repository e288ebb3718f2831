//! Plants a distinct secret in every field that takes `{env:}` or `{file:}`, and searches the output
//! of the commands for it before and after a rotation.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::sandbox::{BINARY, CommandResult, Sandbox};
use crate::support::certificates::TestAuthority;
use crate::support::yaml;

/// Part of every planted token, and of no other output.
const MARKER: &str = "zuqx";

/// Free-form mappings in which `{env:}` is ordinary data.
const LITERAL_MAPPINGS: [&str; 2] = [".operators[].config", ".patches[].merge"];

const TEMPLATE: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: default}
data:
  plain: '{{ global }}'
  encoded: '{{ global | b64encode }}'
  upper: 'prefix-{{ local | upper }}'
  '{{ local | lower }}': key
";

/// An example, and a patch in which the prefix of each variable's name selects its value's format.
struct Scenario {
    example: &'static str,
    patch: &'static str,
}

const CONNECTIVITY: Scenario = Scenario {
    example: "bare-metal",
    patch: "
pullSecret: {env: AUTHS_PULL}
sshKey: {env: SSH_KEY}
trustBundle: {env: CA_BUNDLE}
proxy: {http: {env: URL_HTTP}, https: {env: URL_HTTPS}, ca: {env: CA_PROXY}}
mirror: {registry: m.test, ca: {env: CA_MIRROR}, auth: {env: BASIC_PULL}, pushAuth: {env: BASIC_PUSH}}
installConfig: {networking: {networkType: {env: TOKEN_NETWORK}}}",
};

const CONTENT: Scenario = Scenario {
    example: "bare-metal",
    patch: "
variables: {global: {env: TOKEN_GLOBAL}}
manifests: [{path: settings.yaml.j2, variables: {local: {env: TOKEN_LOCAL}}}]",
};

const NODE_FILES: Scenario = Scenario {
    example: "single-node",
    patch: "
machineConfigs:
- name: agent
  files: [{path: /etc/agent.conf, contents: {env: UNIT_FILE}}]
  units:
  - {name: agent.service, contents: {env: UNIT_SERVICE}}
  - {name: crio.service, dropins: [{name: 10-token.conf, contents: {env: UNIT_DROPIN}}]}",
};

const FENCING: Scenario = Scenario {
    example: "bare-metal",
    patch: "
release: 5.0.0
nodeDefaults: {bmc: {username: {env: TOKEN_USER}, password: {env: TOKEN_PASSWORD}}}
nodes:
- {name: bootstrap, role: bootstrap, ip: 192.0.2.10, mac: '52:54:00:c0:02:0a'}
- {name: cp1, role: master, ip: 192.0.2.11, mac: '52:54:00:c0:02:0b',
   bmc: {address: 'redfish+https://bmc1.test/redfish/v1/Systems/1'}}
- {name: cp2, role: master, ip: 192.0.2.12, mac: '52:54:00:c0:02:0c',
   bmc: {address: 'redfish+https://bmc2.test/redfish/v1/Systems/1',
         username: {env: TOKEN_USER_2}, password: {env: TOKEN_PASSWORD_2}}}",
};

const NODE_SETTINGS: Scenario = Scenario {
    example: "bare-metal",
    patch: "
nodeDefaults:
  files: [{path: /etc/default.conf, contents: {env: UNIT_DEFAULT}}]
  bmc: {username: admin, password: {env: TOKEN_PASSWORD}, ca: {env: CA_DEFAULT}}
nodes:
- {name: bootstrap, role: bootstrap, ip: 192.0.2.10, mac: '52:54:00:c0:02:0a',
   bmc: {address: 'redfish://bmc0.test'}}
- {name: cp1, role: master, ip: 192.0.2.11, mac: '52:54:00:c0:02:0b',
   files: [{path: /etc/node.conf, contents: {env: UNIT_NODE}}],
   bmc: {address: 'redfish://bmc1.test', ca: {env: CA_NODE}}}",
};

const VSPHERE: Scenario = Scenario {
    example: "vsphere",
    patch: "
vsphere:
  user: {env: TOKEN_USER}
  password: {env: TOKEN_PASSWORD}
  failureDomains:
  - {name: east, region: r1, zone: z1}
  - {name: west, region: r1, zone: z2, cluster: cluster2,
     vcenter: {server: west.example.com, user: {env: TOKEN_USER_2}, password: {env: TOKEN_PASSWORD_2}}}",
};

const AWS: Scenario = Scenario {
    example: "aws",
    patch: "
aws: {credentials: {env: INI_CREDENTIALS}}
proxy: {https: {env: URL_HTTPS}}
installConfig: {platform: {aws: {userTags: {owner: {env: TOKEN_TAG}}}}}",
};

const GCP: Scenario = Scenario { example: "gcp", patch: "gcp: {credentials: {env: KEY_ACCOUNT}}" };

const ARO: Scenario = Scenario {
    example: "aro",
    patch: "{pullSecret: {env: AUTHS_PULL}, aro: {servicePrincipal: {secret: {env: TOKEN_CLIENT}}}}",
};

const SCENARIOS: [&Scenario; 9] =
    [&CONNECTIVITY, &CONTENT, &NODE_FILES, &FENCING, &NODE_SETTINGS, &VSPHERE, &AWS, &GCP, &ARO];

#[derive(Clone, Copy, PartialEq)]
enum SourceKind {
    /// Long, mixed-case tokens in environment variables.
    Variable,
    /// Short lower-case words in files.
    File,
}

/// A sandbox whose cluster file reads the planted secrets.
struct PlantedCluster {
    sandbox: Sandbox,
    kind: SourceKind,
    values: BTreeMap<String, String>,
    /// The tokens of every generation so far.
    tokens: Vec<String>,
}

impl PlantedCluster {
    fn new(scenario: &Scenario, kind: SourceKind) -> Self {
        let sandbox = Sandbox::from_example(scenario.example);
        sandbox.write_file("settings.yaml.j2", TEMPLATE);
        let mut cluster = sandbox.parse_file("cluster.yaml");
        let patch = yaml::parse(scenario.patch);
        yaml::merge(&mut cluster, &patch);
        replace_merged_sources(&mut cluster, kind);
        sandbox.write_file("cluster.yaml", yaml::to_string(&cluster));
        let values =
            list_sources(&patch, "").into_iter().map(|(_, name)| (name, String::new())).collect();
        let mut planted = Self { sandbox, kind, values, tokens: Vec::new() };
        planted.rotate_secrets(format_valid_value);
        planted
    }

    fn rotate_secrets(&mut self, format_value: fn(&str, &str) -> String) {
        for (name, value) in &mut self.values {
            let serial = self.tokens.len() as u8;
            let token = match self.kind {
                SourceKind::Variable => format!("Tk{serial}-{MARKER}-W9"),
                SourceKind::File => format!("{MARKER}{}", char::from(b'a' + serial % 26)),
            };
            *value = format_value(name, &token);
            self.sandbox.write_file(name, &*value);
            self.tokens.push(token);
        }
    }

    fn remove_sources(&self, scenario: &Scenario) {
        let example = Sandbox::from_example(scenario.example);
        self.sandbox.write_file("cluster.yaml", example.read_file("cluster.yaml"));
    }

    #[track_caller]
    fn run_and_search(&self, mut command: Command) -> CommandResult {
        let result = CommandResult::from_command(command.envs(&self.values));
        let output = result.combined_output();
        assert!(!output.to_lowercase().contains(MARKER), "{:?}:\n{output}", command.get_args());
        for token in &self.tokens {
            for encoded in
                [token.clone(), format!("user:{token}")].map(|text| BASE64_STANDARD.encode(text))
            {
                assert!(!output.contains(&encoded), "{:?}:\n{output}", command.get_args());
            }
        }
        result
    }

    #[track_caller]
    fn run_command(&self, arguments: &str) -> CommandResult {
        self.run_and_search(self.sandbox.build_command(arguments))
    }
}

/// Merging leaves an example's `file` next to the patch's `env`; keeps the one for `kind`.
fn replace_merged_sources(value: &mut Value, kind: SourceKind) {
    if let Some(name) = value.get("env").cloned() {
        *value =
            if kind == SourceKind::File { json!({"file": name}) } else { json!({"env": name}) };
    } else if let Some(entries) = value.as_object_mut() {
        entries.values_mut().for_each(|child| replace_merged_sources(child, kind));
    } else if let Some(items) = value.as_array_mut() {
        items.iter_mut().for_each(|item| replace_merged_sources(item, kind));
    }
}

fn format_valid_value(name: &str, token: &str) -> String {
    match name.split('_').next().unwrap() {
        "TOKEN" => token.to_owned(),
        "BASIC" => format!("user:{token}"),
        "URL" => format!("http://user:{token}@proxy.test:3128"),
        "AUTHS" => {
            let entry = json!({"auth": BASE64_STANDARD.encode(format!("user:{token}"))});
            format!("{:#}", json!({"auths": {"quay.io": entry, "registry.redhat.io": entry}}))
        }
        "UNIT" => {
            format!("[Service]\nEnvironment=API_KEY={token}\nExecStart=/bin/echo {token}\n")
        }
        "INI" => {
            format!("[default]\naws_access_key_id = ID{token}\naws_secret_access_key = {token}\n")
        }
        "KEY" => json!({
            "type": "service_account",
            "project_id": "example-project",
            "client_email": "ci@example-project.iam.gserviceaccount.com",
            "private_key": token,
        })
        .to_string(),
        // Public by design. `format_invalid_value` puts a secret in these fields.
        "CA" => TestAuthority::new(name).certificate_pem,
        "SSH" => Sandbox::from_example("bare-metal").read_file("id_ed25519.pub"),
        other => panic!("unknown format {other}"),
    }
}

/// A value that no field accepts, so that findings have a reason to quote it.
fn format_invalid_value(_name: &str, token: &str) -> String {
    format!("[{token}\n{token} '=\\ {token}")
}

/// The path, without list indices, and the variable of each `{env:}` in `value`.
fn list_sources(value: &Value, path: &str) -> Vec<(String, String)> {
    let mut sources = Vec::new();
    if let Some(name) = value["env"].as_str() {
        sources.push((path.to_owned(), name.to_owned()));
    }
    for item in value.as_array().into_iter().flatten() {
        sources.extend(list_sources(item, &format!("{path}[]")));
    }
    for (key, child) in value.as_object().into_iter().flatten() {
        sources.extend(list_sources(child, &format!("{path}.{key}")));
    }
    sources
}

/// The paths at which `schema` accepts a source or any mapping.
fn collect_source_fields(schema: &Value, path: &str, fields: &mut BTreeSet<String>) {
    if schema["properties"].get("env").is_some() || schema["additionalProperties"] == true {
        fields.insert(path.to_owned());
    }
    for variant in ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten() {
        collect_source_fields(variant, path, fields);
    }
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        collect_source_fields(property, &format!("{path}.{key}"), fields);
    }
    for (key, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[key].is_object() {
            collect_source_fields(&schema[key], &format!("{path}{suffix}"), fields);
        }
    }
}

#[test]
fn scenarios_cover_every_source_field_of_the_schema() {
    let mut fields = BTreeSet::new();
    collect_source_fields(&Sandbox::new().run_command("schema").parse_json(), "", &mut fields);
    assert!(fields.contains(".pullSecret"), "{fields:?}");
    for scenario in SCENARIOS {
        for (path, _) in &list_sources(&yaml::parse(scenario.patch), "") {
            fields.retain(|field| field != path && !path.starts_with(&format!("{field}.")));
        }
    }
    assert_eq!(Vec::from_iter(fields), LITERAL_MAPPINGS, "add the new field to a scenario");
}

fn assert_no_command_prints_secrets(scenario: &Scenario) {
    for kind in [SourceKind::Variable, SourceKind::File] {
        let mut cluster = PlantedCluster::new(scenario, kind);
        for arguments in ["check", "check --format json", "build --dir out", "plan --dir out"] {
            cluster.run_command(arguments).assert_success();
        }
        for arguments in [
            "check out",
            "check out/rendered/install-config.yaml",
            "output --dir out",
            "lint out/rendered",
        ] {
            cluster.run_command(arguments);
        }

        cluster.rotate_secrets(format_valid_value);
        assert_eq!(cluster.run_command("plan --dir out --detailed-exitcode").code, Some(3));
        for arguments in [
            "ignition --dir out",
            "install-config --dir steps",
            "manifests --dir steps",
            "scheduler --dir steps",
        ] {
            cluster.run_command(arguments);
        }

        // Now no input says which values were secret.
        let with_secrets = cluster.sandbox.read_file("cluster.yaml");
        cluster.remove_sources(scenario);
        cluster.run_command("plan --dir out").assert_success();
        cluster.sandbox.write_file("cluster.yaml", with_secrets);
        cluster.run_command("build --dir out").assert_success();

        cluster.rotate_secrets(format_invalid_value);
        for arguments in
            ["check", "check --format json", "plan --dir out", "proxy --no-proxy a.test"]
        {
            cluster.run_command(arguments);
        }
    }
}

macro_rules! scenario_tests {
    ($($name:ident: $scenario:ident,)*) => {$(
        #[test]
        fn $name() {
            assert_no_command_prints_secrets(&$scenario);
        }
    )*};
}

scenario_tests! {
    proxy_and_mirror_secrets_are_not_printed: CONNECTIVITY,
    template_variables_are_not_printed: CONTENT,
    node_files_and_units_are_not_printed: NODE_FILES,
    bmc_credentials_are_not_printed: FENCING,
    node_settings_are_not_printed: NODE_SETTINGS,
    vsphere_credentials_are_not_printed: VSPHERE,
    aws_secrets_are_not_printed: AWS,
    gcp_key_is_not_printed: GCP,
    aro_secrets_are_not_printed: ARO,
}

#[test]
fn sealed_directory_prints_no_secret_after_a_rotation() {
    for scenario in [&CONNECTIVITY, &CONTENT, &NODE_FILES] {
        let mut cluster = PlantedCluster::new(scenario, SourceKind::Variable);
        cluster.sandbox.add_installer("4.20.0");
        cluster.run_command("build --dir out").assert_success();
        cluster.rotate_secrets(format_valid_value);
        cluster.run_command("plan --dir out");
        cluster.run_command("build --dir out").assert_failure();
        cluster.run_command("build --dir out --nodes-only").assert_success();

        // The stored cluster file is replaced by one without sources, and the manifests are not.
        cluster.remove_sources(scenario);
        for arguments in [
            "build --dir out --nodes-only",
            "plan --dir out",
            "plan --dir out --fresh",
            "check out",
            "output --dir out",
        ] {
            cluster.run_command(arguments);
        }
    }
}

#[test]
#[ignore = "needs root for a network namespace"]
fn network_commands_print_no_secret_when_they_fail() {
    for scenario in [&CONNECTIVITY, &VSPHERE] {
        let cluster = PlantedCluster::new(scenario, SourceKind::Variable);
        for arguments in [
            "preflight",
            "fetch --retries 0",
            "mirror copy --retries 0",
            "mirror verify --retries 0",
        ] {
            let mut command = Command::new("unshare");
            command.args(["-n", BINARY]).args(arguments.split(' '));
            command
                .current_dir(cluster.sandbox.get_path(""))
                .env("HOME", cluster.sandbox.get_path("home"));
            cluster.run_and_search(command).assert_failure();
        }
    }
}

//! A node's disks, encryption, partitions, kernel arguments and files.

mod configs;
mod iso_guard;
mod kernel_arguments;
mod machine_configs;
mod node_files;
mod rules;
mod selection;

use serde_json::{Value, json};

use crate::boot::decode_files;
use crate::sandbox::Sandbox;
use crate::support::yaml;

const TANG: &str = "[{url: 'http://192.0.2.5:7500', thumbprint: PLjNyRdGw03zlRoGjQYMahSZGu9}]";
const INSTALLER_CONFIG_PATH: &str = "/etc/coreos/installer.d/0000-oc-upi.yaml";
const IN_PLACE_MANIFEST_PATH: &str = "/opt/openshift/openshift/99-master-host-identity.yaml";

/// A patch that sets `nodeDefaults`. `TANG` in `settings` is a list of one server.
fn format_defaults_patch(settings: &str) -> String {
    format!("nodeDefaults: {{{}}}\n", settings.replace("TANG", TANG))
}

/// Merges `settings` into the node at `index` of the cluster file.
fn patch_node(sandbox: &Sandbox, index: usize, settings: &str) {
    let mut nodes = sandbox.parse_file("cluster.yaml")["nodes"].take();
    yaml::merge(&mut nodes[index], &yaml::parse(&settings.replace("TANG", TANG)));
    sandbox.patch_cluster_file(&json!({"nodes": nodes}).to_string());
}

/// Adds a MachineConfig for workers with `spec` to the cluster's manifests.
fn add_worker_config(sandbox: &Sandbox, spec: &str) {
    let mut spec = yaml::parse(&spec.replace("TANG", TANG));
    spec["config"]["ignition"] = json!({"version": "3.2.0"});
    let manifest = json!({
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "MachineConfig",
        "metadata": {"name": "90-disks", "labels": {"machineconfiguration.openshift.io/role": "worker"}},
        "spec": spec,
    });
    sandbox.write_file("disks.yaml", yaml::to_string(&manifest));
    sandbox.patch_cluster_file("manifests: [disks.yaml]");
}

/// The severity, rule and path of each finding of `check`.
fn list_findings(sandbox: &Sandbox) -> Vec<String> {
    let report = sandbox.run_command("check --format json").parse_json();
    let format_finding = |finding: &Value| {
        ["severity", "rule", "path"].map(|key| finding[key].as_str().unwrap()).join(" ")
    };
    report["findings"].as_array().unwrap().iter().map(format_finding).collect()
}

/// Parses the YAML file `path` that the Ignition config in the file `config_path` writes.
fn parse_embedded_file(sandbox: &Sandbox, config_path: &str, path: &str) -> Value {
    yaml::parse(&decode_files(&sandbox.parse_file(config_path))[path])
}

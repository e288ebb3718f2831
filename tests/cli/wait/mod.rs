//! `wait`, `status` and `env`, and the API servers that `deploy` is tested against too.

mod conditions;
pub(crate) mod control_plane;
pub(crate) mod csr;
mod csr_approval;
mod env;
mod kubeconfig;
mod kubelet;
pub(crate) mod mock_api;
pub(crate) mod objects;
pub(crate) mod process;
mod status;

use serde_json::Value;

use self::mock_api::{MockApi, write_kubeconfig};
use crate::sandbox::{CommandResult, Sandbox};

/// The example's nodes that join the cluster.
pub(crate) const NODE_NAMES: [&str; 5] = ["cp1", "cp2", "cp3", "app1", "app2"];

pub(crate) fn format_host_name(node_name: &str) -> String {
    format!("{node_name}.demo.example.com")
}

/// The bare-metal example with `patch`, built in `out` for `release`.
fn build_example(release: &str, patch: &str) -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file(&format!("release: '{release}'\n{patch}"));
    sandbox.add_installer(release);
    sandbox.run_command("build --dir out").assert_success();
    sandbox
}

/// As [`build_example`], with an empty API server in the build's kubeconfig.
fn build_with_api(release: &str, patch: &str) -> (Sandbox, MockApi) {
    let (sandbox, api) = (build_example(release, patch), MockApi::start());
    write_kubeconfig(&sandbox, "out", api.build_kubeconfig());
    (sandbox, api)
}

/// Runs a `wait` that is expected to succeed, and returns its events.
#[track_caller]
fn run_wait(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let command = format!("wait --dir out --format json --timeout 2m {arguments}");
    parse_events(&sandbox.run_command(&command).assert_success())
}

pub(crate) fn parse_events(result: &CommandResult) -> Vec<Value> {
    result.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub(crate) fn select_events<'a>(events: &'a [Value], name: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["event"] == name).collect()
}

/// The `blockers` of a status or of a timeout, each as `KIND [NAME] [PHASE]`.
#[track_caller]
pub(crate) fn summarize_blockers(document: &Value) -> Vec<String> {
    let summarize = |blocker: &Value| {
        let parts = ["kind", "name", "phase"].into_iter().filter_map(|key| blocker[key].as_str());
        parts.collect::<Vec<_>>().join(" ")
    };
    document["blockers"].as_array().unwrap().iter().map(summarize).collect()
}

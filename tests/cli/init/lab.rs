//! The topology and network of a starter file, from options and from prompts.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::sandbox::{BINARY, CommandResult, Sandbox};

const INIT: &str = "init -f lab.yaml --release 4.20.0 --pull-secret fake-pull-secret.json --ssh-key id_ed25519.pub";

fn list_node_values<'a>(cluster: &'a Value, key: &str) -> Vec<&'a str> {
    cluster["nodes"].as_array().unwrap().iter().map(|node| node[key].as_str().unwrap()).collect()
}

/// Runs the shell `script` on a terminal that receives `responses`. `wrapper` precedes the command.
fn run_on_terminal(
    sandbox: &Sandbox,
    wrapper: &[&str],
    script: &str,
    responses: &str,
) -> CommandResult {
    let mut command = Command::new("env");
    command.args(wrapper).args(["script", "-qec", script, "/dev/null"]);
    command.current_dir(sandbox.get_path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(responses.as_bytes()).unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
fn each_topology_builds_without_edits_or_warnings() {
    for (options, node_count) in
        [("--workers 3", 7), ("--topology compact", 4), ("--topology single-node", 1)]
    {
        let sandbox = Sandbox::from_example("bare-metal");
        let result =
            sandbox.run_command(&format!("{INIT} --machine-network 10.9.0.7/24 {options}"));
        assert_eq!(result.assert_success().list_rule_names(), [""; 0]);
        assert_eq!(list_node_values(&sandbox.parse_file("lab.yaml"), "name").len(), node_count);
        sandbox.run_command("build -f lab.yaml --dir out --strict").assert_success();
    }
}

#[test]
fn node_addresses_skip_services_and_fit_a_small_subnet() {
    let sandbox = Sandbox::new();
    sandbox.run_command(&format!("{INIT} --machine-network 10.9.0.0/28 --helper-address 10.9.0.4 --dns 10.9.0.3 --load-balancer 10.9.0.9 --ntp 10.9.0.10 --first-address 10.9.0.2")).assert_success();
    let expected = [2, 5, 6, 7, 8, 11].map(|octet| format!("10.9.0.{octet}"));
    assert_eq!(list_node_values(&sandbox.parse_file("lab.yaml"), "ip"), expected);
}

#[test]
fn impossible_options_write_nothing() {
    let sandbox = Sandbox::new();
    for options in [
        "--machine-network 10.9.0.0/29",
        "--machine-network 10.9.0.0/24 --gateway 10.8.0.1",
        "--machine-network 10.9.0.0/24 --first-address 10.8.0.1",
        "--topology compact --workers 2",
        "--platform vsphere --topology single-node",
        "--platform aws --disk /dev/sda",
    ] {
        sandbox.run_command(&format!("{INIT} {options}")).assert_failure();
        assert!(!sandbox.exists("lab.yaml"), "{options}");
    }
}

#[test]
fn example_values_are_a_warning_for_each_reserved_range() {
    let result = Sandbox::new().run_command("init").assert_success();
    assert_eq!(result.list_rule_names(), ["example-address"]);
    let result = Sandbox::new().run_command("init --platform vsphere").assert_success();
    assert_eq!(result.list_rule_names(), ["example-address"; 2]);
}

#[test]
#[ignore = "needs root for a network namespace"]
fn preflight_warns_about_example_addresses() {
    let sandbox = Sandbox::from_example("bare-metal");
    let mut command = Command::new("unshare");
    command.args(["-n", BINARY, "preflight", "--format", "json"]).current_dir(sandbox.get_path(""));
    CommandResult::from_command(command.env("HOME", sandbox.get_path("home")))
        .assert_reports_rule("example-address");
}

#[test]
#[ignore = "needs util-linux's script"]
fn prompt_repeats_until_the_response_is_valid() {
    let sandbox = Sandbox::new();
    let script = format!("{BINARY} init --release 4.20");
    run_on_terminal(&sandbox, &[], &script, "GCP\nmy_lab\nlab\n\n\n\nmany\n4\n").assert_success();
    let cluster = sandbox.parse_file("cluster.yaml");
    assert_eq!(
        [&cluster["platform"], &cluster["name"], &cluster["workers"]],
        [&json!("gcp"), &json!("lab"), &json!(4)]
    );
}

#[test]
#[ignore = "needs root for a network namespace, iproute2 and util-linux's script"]
fn default_responses_describe_a_lab_on_the_network_of_this_host() {
    let sandbox = Sandbox::from_example("bare-metal");
    let script = format!(
        "ip link add lab0 type veth peer name lab1 && ip address add 10.9.0.12/24 dev lab0 && \
         ip link set lab0 up && ip link set lab1 up && ip route add default via 10.9.0.254 && {BINARY} {INIT}"
    );
    let responses = format!("{}AA-BB-CC-00-00-01\n{}", "\n".repeat(12), "\n".repeat(7));
    run_on_terminal(&sandbox, &["unshare", "-n"], &script, &responses).assert_success();
    let cluster = sandbox.parse_file("lab.yaml");
    let expected = json!({
        "machine": "10.9.0.0/24",
        "gateway": "10.9.0.254",
        "dns": "10.9.0.12",
        "ntp": "10.9.0.12",
        "loadBalancer": "10.9.0.12",
    });
    assert_eq!(cluster["network"], expected);
    assert_eq!(list_node_values(&cluster, "ip")[..3], ["10.9.0.10", "10.9.0.11", "10.9.0.13"]);
    assert_eq!(list_node_values(&cluster, "mac")[..2], ["aa:bb:cc:00:00:01", "52:54:00:00:00:11"]);
    sandbox.run_command("build -f lab.yaml --dir out --strict").assert_success();
}

//! Which CSRs `wait` approves.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::csr::{TestCsr, list_forged_csrs};
use super::mock_api::{MockApi, write_kubeconfig};
use super::objects::{NODES_PATH, build_node};
use super::process::RunningCommand;
use super::{NODE_NAMES, build_with_api, format_host_name, run_wait, select_events};
use crate::sandbox::Sandbox;

/// Runs one poll, and returns `approved` or the failed check for each CSR.
fn collect_decisions(sandbox: &Sandbox, api: &MockApi) -> BTreeMap<String, String> {
    api.complete_bootstrap();
    let events = run_wait(sandbox, "--for bootstrap");
    let to_decision = |event: &Value| {
        let name = event["csr"].as_str()?;
        assert_eq!(api.is_approved(name), event["event"] == "csr-approved", "{name}");
        Some((name.to_owned(), event["check"].as_str().unwrap_or("approved").to_owned()))
    };
    events.iter().filter_map(to_decision).collect()
}

#[test]
fn forged_csrs_stay_pending_with_the_failed_check() {
    let (sandbox, api) = build_with_api("4.20.0", "");
    api.register_ready_nodes(&["cp1"]);
    let mut cases = list_forged_csrs();
    cases.extend([
        ("client", "approved", TestCsr::for_client(&format_host_name("app2"))),
        ("serving", "approved", TestCsr::for_serving(&format_host_name("cp1"), "192.0.2.11")),
    ]);
    let mut expected = BTreeMap::new();
    for (name, decision, csr) in cases {
        api.put_object(csr.to_object(name));
        expected.insert(name.to_owned(), decision.to_owned());
    }
    assert_eq!(collect_decisions(&sandbox, &api), expected);
}

#[test]
fn malformed_requests_stay_pending() {
    let (sandbox, api) = build_with_api("4.20.0", "");
    let csr = TestCsr::for_client(&format_host_name("app2"));
    let request = csr.to_object("valid").value["spec"]["request"].take();
    let valid_pem = BASE64_STANDARD.decode(request.as_str().unwrap()).unwrap();
    let mut der = pem::parse(&valid_pem).unwrap().into_contents();
    *der.last_mut().unwrap() ^= 1;
    let cases = [
        ("bad-signature", pem::encode(&pem::Pem::new("CERTIFICATE REQUEST", der)).into_bytes()),
        ("empty", Vec::new()),
        ("two-requests", valid_pem.repeat(2)),
    ];
    for (name, bytes) in &cases {
        let mut object = csr.to_object(name);
        object.value["spec"]["request"] = BASE64_STANDARD.encode(bytes).into();
        api.put_object(object);
    }
    let expected = cases.map(|(name, _)| (name.to_owned(), "encoding".to_owned()));
    assert_eq!(collect_decisions(&sandbox, &api), expected.into());
}

#[test]
fn denied_csr_is_not_reviewed() {
    let (sandbox, api) = build_with_api("4.20.0", "");
    let mut object = TestCsr::for_client(&format_host_name("app2")).to_object("denied");
    object.value["status"] = json!({"conditions": [{"type": "Denied", "status": "True"}]});
    api.put_object(object);
    assert_eq!(collect_decisions(&sandbox, &api), BTreeMap::new());
}

#[test]
fn dhcp_node_may_claim_only_a_free_address_that_its_node_reports() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.replace_text("cluster.yaml", "ip: 192.0.2.22, ", "");
    sandbox.add_installer("4.20.0");
    sandbox.run_command("build --dir out").assert_success();
    let api = MockApi::start();
    write_kubeconfig(&sandbox, "out", api.build_kubeconfig());
    let host_name = format_host_name("app2");
    let reported = ["192.0.2.99", "192.0.2.21", "192.0.2.2", "172.30.0.1"];
    let mut node = build_node(&host_name, true);
    node.value["status"]["addresses"] =
        reported.iter().map(|address| json!({"type": "InternalIP", "address": address})).collect();
    api.put_object(node);
    for address in reported.into_iter().chain(["192.0.2.98"]) {
        api.put_object(TestCsr::for_serving(&host_name, address).to_object(address));
    }
    let mut decisions = collect_decisions(&sandbox, &api);
    assert_eq!(decisions.remove("192.0.2.99").unwrap(), "approved");
    assert_eq!(Vec::from_iter(decisions.values()), ["alternative-names"; 4]);
}

#[test]
fn aws_nodes_are_identified_by_the_addresses_in_the_terraform_state() {
    let (sandbox, api) = (Sandbox::from_example("aws"), MockApi::start());
    sandbox.patch_cluster_file("release: 4.20.0");
    sandbox.add_installer("4.20.0");
    sandbox.run_command("build --dir out").assert_success();
    write_kubeconfig(&sandbox, "out", api.build_kubeconfig());
    sandbox.run_command("wait --dir out").assert_failure().assert_output_contains("worker-0");

    let outputs = json!({"node_addresses": {"value": {"worker-0": "10.0.1.5"}}});
    sandbox.write_file("out/infra/terraform.tfstate", json!({"outputs": outputs}).to_string());
    let host_name = "ip-10-0-1-5.us-east-2.compute.internal";
    api.put_object(TestCsr::for_client(host_name).to_object("a"));
    api.put_object(TestCsr::for_serving(host_name, "10.0.1.5").to_object("b"));
    api.put_object(TestCsr::for_client("ip-10-0-1-6.ec2.internal").to_object("c"));
    api.put_object(TestCsr::for_client("ip-10-0-1-5.example.com").to_object("d"));
    let decisions = collect_decisions(&sandbox, &api);
    assert_eq!(
        Vec::from_iter(decisions.values()),
        ["approved", "approved", "inventory", "inventory"]
    );
}

#[test]
fn new_node_gets_its_serving_certificate_and_labels_before_wait_ends() {
    let (sandbox, api) = build_with_api("4.20.0", "nodeDefaults: {labels: {example.com/rack: a}}");
    api.register_ready_nodes(&NODE_NAMES[..4]);
    let host_name = format_host_name("app2");
    api.put_object(TestCsr::for_client("intruder").to_object("forged"));
    api.put_object(TestCsr::for_client(&host_name).to_object("client"));
    let mut wait = RunningCommand::start(&sandbox, "wait --dir out --for nodes");
    wait.wait_for_event(&json!({"event": "csr-approved", "node": "app2", "kind": "client"}));
    api.register_ready_nodes(&["app2"]);
    wait.wait_for_event(&json!({"event": "node-labelled", "node": "app2"}));
    api.put_object(TestCsr::for_serving(&host_name, "192.0.2.22").to_object("serving"));

    let events = wait.wait_for_exit(0);
    assert!(api.is_approved("serving"));
    let node = api.get_object(&format!("{NODES_PATH}/{host_name}"));
    assert_eq!(node["metadata"]["labels"], json!({"example.com/rack": "a"}));
    assert_eq!(select_events(&events, "node-labelled").len(), NODE_NAMES.len());
    assert_eq!(select_events(&events, "csr-pending").len(), 1);
}

#[test]
fn gcp_nodes_are_identified_by_their_instance_names() {
    let (sandbox, api) = (Sandbox::from_example("gcp"), MockApi::start());
    sandbox.patch_cluster_file("release: 4.20.0");
    sandbox.add_installer("4.20.0");
    sandbox.run_command("build --dir out").assert_success();
    write_kubeconfig(&sandbox, "out", api.build_kubeconfig());
    let infra_id = sandbox.parse_file("out/metadata.json")["infraID"].take();
    let host_name = format!("{}-worker-0.c.project.internal", infra_id.as_str().unwrap());
    api.put_object(TestCsr::for_client(&host_name).to_object("a"));
    api.put_object(TestCsr::for_client("other-worker-0.c.project.internal").to_object("b"));
    assert_eq!(
        Vec::from_iter(collect_decisions(&sandbox, &api).values()),
        ["approved", "inventory"]
    );
}

#[test]
fn releases_before_4_6_have_beta_csrs_without_a_signer() {
    let (sandbox, api) = build_with_api("4.2.0", "");
    let mut object = TestCsr::for_client(&format_host_name("app1")).to_object("client");
    object.collection_path = object.collection_path.replace("/v1/", "/v1beta1/");
    object.value["spec"].as_object_mut().unwrap().remove("signerName");
    let path = object.format_path();
    api.put_object(object);
    api.complete_bootstrap();
    run_wait(&sandbox, "--for bootstrap");
    assert_eq!(api.get_object(&path)["status"]["conditions"][0]["type"], "Approved");
}

//! Reading a kubeconfig, and adding the ingress CA to it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::mock_api::{TOKEN, build_kubeconfig, read_ca_bundle};
use super::objects::build_ingress_ca;
use super::{build_with_api, run_wait, select_events};
use crate::support::certificates::TestAuthority;

#[test]
fn ingress_ca_is_added_once() {
    let (sandbox, api) = build_with_api("4.20.0", "");
    api.complete_install();
    let ingress_ca = TestAuthority::new("ingress-operator").certificate_pem;
    api.put_object(build_ingress_ca("default-ingress-cert", &ingress_ca));
    let original = read_ca_bundle(&sandbox.parse_file("out/auth/kubeconfig"));
    for expected_count in [1, 0] {
        let events = run_wait(&sandbox, "");
        assert_eq!(select_events(&events, "ingress-ca-added").len(), expected_count);
    }
    let actual = read_ca_bundle(&sandbox.parse_file("out/auth/kubeconfig"));
    assert_eq!(pem::parse_many(actual).unwrap(), pem::parse_many(ingress_ca + &original).unwrap());
    let metadata = fs::metadata(sandbox.get_path("out/auth/kubeconfig")).unwrap();
    assert_eq!(metadata.permissions().mode() & 0o077, 0);
    sandbox.run_command("plan --dir out --detailed-exitcode").assert_success();
}

#[test]
fn ca_file_is_relative_to_the_kubeconfig() {
    let (sandbox, api) = build_with_api("4.20.0", "");
    api.complete_bootstrap();
    let mut kubeconfig = api.build_kubeconfig();
    let patch = json!({"certificate-authority-data": null, "certificate-authority": "ca.pem"});
    json_patch::merge(&mut kubeconfig["clusters"][0]["cluster"], &patch);
    sandbox.write_file("kube/config", kubeconfig.to_string());
    sandbox.write_file("kube/ca.pem", &api.ca_pem);
    sandbox.write_file("out/auth/kubeconfig", "");
    let events = run_wait(&sandbox, "--for bootstrap --kubeconfig kube/config");
    assert_eq!(events.last().unwrap()["event"], "complete");
}

#[test]
fn server_with_another_ca_gets_no_request() {
    let (sandbox, api) = build_with_api("4.20.0", "");
    let kubeconfig = build_kubeconfig(
        api.build_kubeconfig()["clusters"][0]["cluster"]["server"].as_str().unwrap(),
        &TestAuthority::new("other").certificate_pem,
        json!({"token": TOKEN}),
    );
    sandbox.write_file("out/auth/kubeconfig", kubeconfig.to_string());
    let status = sandbox.run_command("status --dir out --format json").parse_json();
    assert_eq!(status["apiAvailable"], false);
    assert!(api.server.take_requests().is_empty());
}

#[test]
fn unusable_kubeconfigs_fail_before_any_request() {
    let (sandbox, api) = build_with_api("4.20.0", "");
    for (pointer, value, expected_key) in [
        (
            "/clusters/0/cluster",
            json!({"insecure-skip-tls-verify": true}),
            "insecure-skip-tls-verify",
        ),
        ("/clusters/0/cluster/server", json!(api.server.url()), "server"),
        (
            "/clusters/0/cluster/certificate-authority-data",
            json!("*"),
            "certificate-authority-data",
        ),
        ("/users/0/user", json!({"exec": {"command": "login"}}), "token"),
        ("/users", json!(TOKEN), "users"),
        ("/current-context", json!("other"), "other"),
        ("", json!([TOKEN]), "context"),
    ] {
        let mut kubeconfig = api.build_kubeconfig();
        *kubeconfig.pointer_mut(pointer).unwrap() = value;
        sandbox.write_file("out/auth/kubeconfig", kubeconfig.to_string());
        let result = sandbox.run_command("wait --dir out --timeout 1m").assert_failure();
        result.assert_output_contains(expected_key).assert_output_lacks(TOKEN);
    }
    assert!(api.server.take_requests().is_empty());
}

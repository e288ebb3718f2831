use serde_json::Value;

use super::{format_rule, list_findings, read_table};
use crate::sandbox::{CommandResult, Sandbox, get_project_path};

/// Checks the bare-metal example after `change`: a merge patch, or `OLD => NEW` on its text.
fn check_changed_example(change: &str) -> Value {
    let sandbox = Sandbox::from_example("bare-metal");
    match change.split_once(" => ") {
        Some((old, new)) => sandbox.replace_text("cluster.yaml", old, new),
        None => sandbox.patch_cluster_file(change),
    }
    sandbox.run_command("check cluster.yaml --format json").parse_json()
}

#[test]
fn cases_report_exactly_the_expected_findings() {
    let mut mismatches = String::new();
    for [change, expected] in read_table("cluster-cases.txt") {
        let report = check_changed_example(&change);
        let actual: Vec<_> = list_findings(&report)
            .iter()
            .map(|finding| {
                format!("{}@{}", format_rule(finding), finding["path"].as_str().unwrap_or_default())
            })
            .collect();
        if actual.join(" ") != expected.trim_start_matches("ok") {
            mismatches += &format!("{change} | {}\n", actual.join(" "));
        }
    }
    assert!(mismatches.is_empty(), "actual findings:\n{mismatches}");
}

#[test]
fn node_findings_name_the_node() {
    for change in [
        "192.0.2.12 => 192.0.3.12",
        "192.0.2.12 => 192.0.2.255",
        "192.0.2.12 => 192.0.2.1",
        "192.0.2.12 => 192.0.2.11",
        "52:54:00:c0:02:0c => 53:54:00:c0:02:0c",
        "name: cp2 => name: cp2, memoryGiB: 2",
        "name: cp2 => name: cp2, disk: sda1",
        "name: cp2 => name: cp2, mtu: 1400",
        "name: cp2 => name: cp2, bond: {interfaces: [a, a]}",
        "name: cp2 => name: cp2, bond: {interfaces: [a, b], options: mode=lacp}",
    ] {
        let report = check_changed_example(change);
        let message = list_findings(&report)[0]["message"].as_str().unwrap();
        assert!(message.contains("cp2"), "{change}: {message}");
    }
}

#[test]
fn examples_have_no_warnings() {
    for entry in std::fs::read_dir(get_project_path("examples")).unwrap().flatten() {
        if entry.path().join("cluster.yaml").exists() {
            let sandbox = Sandbox::from_example(&entry.file_name().to_string_lossy());
            sandbox.run_command("check cluster.yaml --strict").assert_success();
        }
    }
}

#[test]
fn local_proxy_warns_unless_no_proxy_matches_api() {
    let sandbox = Sandbox::from_example("bare-metal");
    for (no_proxy, expected) in
        [("localhost", &["local-proxy"][..]), ("localhost, *.Example.com", &[])]
    {
        let mut command = sandbox.build_command("check cluster.yaml");
        command.env("https_proxy", "http://me:planted@proxy").env("NO_PROXY", no_proxy);
        let result = CommandResult::from_command(&mut command).assert_success();
        assert_eq!(result.assert_output_lacks("planted").list_rule_names(), expected);
    }
}

#[test]
fn findings_do_not_quote_values_from_sources() {
    // Short or partly quoted, so that masking by value could not hide them.
    for (settings, value, fragment, rule) in [
        ("{publish: {env: VALUE}}", "Zq7", "Zq7", "unsupported-value"),
        ("{cpuPartitioningMode: {env: VALUE}}", "Zq7", "Zq7", "ignored-value"),
        (
            "{proxy: {httpsProxy: 'http://proxy', noProxy: {env: VALUE}}}",
            "a.example,Zq7_x",
            "Zq7",
            "no-proxy",
        ),
        (
            "{imageDigestSources: [{source: quay.io, mirrors: [{env: VALUE}]}]}",
            "zq7.example/a:b",
            "zq7",
            "malformed-value",
        ),
    ] {
        let sandbox = Sandbox::from_example("bare-metal");
        sandbox.patch_cluster_file(&format!("installConfig: {settings}"));
        let result =
            CommandResult::from_command(sandbox.build_command("check").env("VALUE", value));
        result.assert_reports_rule(rule).assert_output_lacks(fragment);
    }
}

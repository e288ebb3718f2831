//! cluster.yaml in the encodings and spellings that users produce, and beyond the parser's limits.

mod topologies;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn build_stable_files(sandbox: &Sandbox) -> Vec<(String, Vec<u8>)> {
    sandbox.run_command("build --dir out --fresh").assert_success();
    let files = sandbox.read_tree("out").into_iter();
    files
        .filter(|(path, _)| path.starts_with("infra/") || path == "rendered/install-config.yaml")
        .collect()
}

#[test]
fn encodings_and_alternative_notations_give_the_same_output() {
    let sandbox = Sandbox::from_example("bare-metal");
    let expected = build_stable_files(&sandbox);
    let alternatives = [
        ("role: master", "Role: Control-Plane"),
        ("52:54:00:c0:02:0b", "52-54-00-C0-02-0B"),
        ("name: cp2,", "name: CP2.demo.example.com.,"),
        ("baseDomain: example.com", "base_domain: ' Example.COM '"),
        ("platform: bare-metal", "platform: BareMetal"),
        ("/dev/vda", "vda"),
    ];
    for (old, new) in alternatives {
        sandbox.replace_text("cluster.yaml", old, new);
    }
    let pretty = format!("{:#}\n", sandbox.parse_file("fake-pull-secret.json"));
    sandbox.write_file("fake-pull-secret.json", pretty);
    for name in ["cluster.yaml", "fake-pull-secret.json", "id_ed25519.pub"] {
        let text = format!("\u{feff}{}", sandbox.read_file(name).replace('\n', "\r\n"));
        sandbox
            .write_file(name, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    }
    assert!(expected == build_stable_files(&sandbox));
}

#[test]
fn all_schema_violations_are_reported_in_one_run_with_their_lines() {
    let sandbox = Sandbox::from_example("bare-metal");
    let text = "name: a\nbaseDomian: example.com\nrelease: 4.20\nplatform: metal\nnodes:\n\
                - {name: a, role: master, ip: 10.0.0.256}\n- {name: b}\n";
    sandbox.write_file("cluster.yaml", text);
    let report = sandbox.run_command("check --format json").assert_failure().parse_json();
    let findings = report["findings"].as_array().unwrap().iter();
    let actual: Value = findings
        .map(|finding| json!([finding["rule"], finding["line"], finding["path"]]))
        .collect();
    let expected = json!([
        ["unknown-key", 2, "baseDomian"],
        ["invalid-value", 4, "platform"],
        ["invalid-value", 6, "nodes[0].ip"],
        ["missing-key", 7, "nodes[1].role"],
    ]);
    assert_eq!(actual, expected);
    sandbox
        .run_command("check")
        .assert_output_contains("`baseDomain`")
        .assert_output_contains("--> cluster.yaml:6:31");
}

#[test]
fn finding_on_an_override_points_at_the_cluster_file() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.append_text(
        "cluster.yaml",
        "installConfig:\n  networking:\n    serviceNetwork: [172.30.0.1/16]\n",
    );
    let finding =
        sandbox.run_command("check --format json").assert_failure().parse_json()["findings"][0]
            .take();
    assert_eq!(finding["path"], "installConfig.networking.serviceNetwork[0]");
    assert_eq!(finding["line"], sandbox.read_file("cluster.yaml").lines().count());
}

#[test]
fn override_in_another_letter_case_is_merged() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.append_text("cluster.yaml", "installConfig: {Networking: {networkType: Calico}}\n");
    sandbox.run_command("install-config --dir out").assert_success();
    let config = sandbox.parse_file("out/install-config.yaml");
    assert_eq!(config["networking"]["networkType"], "Calico");
    assert!(config["networking"]["machineNetwork"].is_array());
}

#[test]
fn syntax_errors_name_their_cause() {
    let sandbox = Sandbox::new();
    let inputs = [
        "apiVersion:\u{a0}v1\nbaseDomain: example.com\n",
        "a: b\nname:\u{a0}lab\nc: d\n",
        "```yaml\nname: lab\n```\n",
        "proxy: {noProxy: [*.example.com]}\n",
        "release: 4.20\nlimits: 1\nlimits: 2\n",
        "nodes:\n- {name: cp1, role: master, ip: 192.0.2.11, zone: 'a}\n",
    ];
    let outputs = inputs.map(|text| {
        sandbox.write_file("cluster.yaml", text);
        sandbox.run_command("check").assert_failure().combined_output()
    });
    insta::assert_snapshot!(outputs.join("\n"));
}

#[test]
fn files_beyond_the_limits_are_rejected() {
    let sandbox = Sandbox::new();
    let level =
        |depth: usize| format!("a{depth}: &a{depth} [{}]\n", format!("*a{},", depth - 1).repeat(9));
    sandbox
        .write_file("bomb.yaml", format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>()));
    sandbox.write_file(
        "wide.yaml",
        format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(2000)),
    );
    sandbox.write_file("flow.yaml", "[".repeat(100_000));
    sandbox.write_file("block.yaml", "- ".repeat(100_000));
    for name in ["bomb.yaml", "wide.yaml", "flow.yaml", "block.yaml"] {
        sandbox
            .run_command(&format!("check {name}"))
            .assert_failure()
            .assert_reports_rule("yaml-syntax");
    }
    std::fs::File::create(sandbox.get_path("huge.yaml")).unwrap().set_len(1 << 30).unwrap();
    sandbox.run_command("check huge.yaml").assert_failure().assert_output_contains("32 MiB");
}

#[test]
fn source_whose_name_yaml_reads_as_a_boolean_is_resolved() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.write_file("no", "Calico");
    sandbox.append_text("cluster.yaml", "installConfig: {networking: {networkType: {file: no}}}\n");
    sandbox.run_command("install-config --dir out").assert_success();
    assert_eq!(
        sandbox.parse_file("out/install-config.yaml")["networking"]["networkType"],
        "Calico"
    );
}

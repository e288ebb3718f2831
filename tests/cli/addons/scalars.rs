//! Unquoted scalars in extra manifests, which get the values that kubectl gives them.

use std::process::Command;

use serde_json::{Value, json};

use super::{create_cluster, list_findings, run_build};
use crate::sandbox::{CommandResult, Sandbox};

const HEADER: &str = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: a}\nspec:\n";
const OUTPUT_PATH: &str = "out/post-install/sample.example.com_a.yaml";

fn create_cluster_with_spec(spec: &str) -> Sandbox {
    let sandbox = create_cluster("manifests: [{path: a.yaml, postInstall: true}]");
    sandbox.write_file("a.yaml", format!("{HEADER}{spec}"));
    sandbox
}

#[test]
fn ambiguous_scalars_get_kubectl_values() {
    let sandbox = create_cluster_with_spec(
        "  values: [08, 0644, 1_0, oN, tRUE, nULL, yes, '08', !!str 09, 123456789012345678901234567890
  ]
  é: {on: a, 010: b, 'off': c}
  base: &base {hour: 09}
  copy: {<<: *base}
  text: |
    on: 08
",
    );
    run_build(&sandbox).assert_success();
    let expected = json!({
        "values": [8, 420, 10, "oN", "tRUE", "nULL", true, "08", "09", 1.234_567_890_123_456_8e29],
        "é": {"true": "a", "8": "b", "off": "c"},
        "base": {"hour": 9},
        "copy": {"hour": 9},
        "text": "on: 08\n",
    });
    assert_eq!(sandbox.parse_file(OUTPUT_PATH)["spec"], expected);
}

#[test]
fn each_ambiguous_scalar_is_found_in_an_otherwise_plain_file() {
    for (spec, expected) in [
        ("  a: [1,-08]", json!({"a": [1, -8]})),
        ("  a: fALSE", json!({"a": "fALSE"})),
        ("  No: 1", json!({"false": 1})),
        ("  0x10 : 1", json!({"16": 1})),
        ("  ? y\n  : 1", json!({"true": 1})),
    ] {
        let sandbox = create_cluster_with_spec(spec);
        run_build(&sandbox).assert_success();
        assert_eq!(sandbox.parse_file(OUTPUT_PATH)["spec"], expected, "{spec}");
    }
}

#[test]
fn scalars_without_a_json_form_and_keys_that_collide_are_errors() {
    for spec in ["  a: 1\n  b: .inf\n", "  on: 1\n  yes: 2\n"] {
        assert_eq!(list_findings(&create_cluster_with_spec(spec)), ["yaml-syntax a.yaml:6"]);
    }
}

fn read_with_kubectl(sandbox: &Sandbox, path: &str) -> Value {
    let mut command = Command::new("kubectl");
    command.args(["patch", "--local", "--type=merge", "--patch={}", "--output=json", "--filename"]);
    command.arg(sandbox.get_path(path)).env("KUBECONFIG", "/dev/null");
    CommandResult::from_command(&mut command).assert_success().parse_json()
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_reads_the_output_as_it_reads_the_input() {
    let unsigned = "0 00 08 09.5 010 0o17 0O17 0x1F 0X1f 0x 0b101 0B1 0b2 1_000 1__0 1_ _1 0_8 0x_F 1e3 \
                    1E+3 1e 1.e2 1. .5 .5_0 ._5 1.0 1.50 1_0.5 1e999 1.2.3 1:30 2001-12-14 \
                    9223372036854775807 9223372036854775808 18446744073709551616 inf Infinity .iNf \
                    nan NaN .nAn";
    let keywords = "y Y n N yes yEs YES no nO on oN On off oFF true tRUE True FALSE fALSE nULL";
    let mut scalars: Vec<_> = keywords.split(' ').map(String::from).collect();
    for scalar in unsigned.split(' ') {
        scalars.extend(["", "+", "-"].map(|sign| format!("{sign}{scalar}")));
    }
    let entries = scalars.iter().flat_map(|scalar| {
        [format!("- {scalar}\n"), format!("- '{scalar}'\n"), format!("- '{scalar}': 1\n")]
    });
    let keys = keywords.split(' ').chain(["08", "010", "0x1F", "1_0", "1.0", "1.50", "+1", "1e3"]);
    let spec: String = entries.chain(keys.map(|key| format!("- {key}: 1\n"))).collect();
    let sandbox = create_cluster_with_spec(&spec);
    run_build(&sandbox).assert_success();
    let expected = read_with_kubectl(&sandbox, "a.yaml");
    let actual = read_with_kubectl(&sandbox, OUTPUT_PATH);
    let differences: Vec<_> = spec
        .lines()
        .enumerate()
        .map(|(index, line)| (line, &expected["spec"][index], &actual["spec"][index]))
        .filter(|(_, expected, actual)| expected != actual)
        .collect();
    assert_eq!(differences, []);
}

//! The rules on install-config.yaml and cluster.yaml. The cases are tables in `fixtures/check/`.

mod cluster;
mod install_config;
mod mutation;
mod real_installer;
mod secrets;

use serde_json::Value;

use crate::sandbox::{Sandbox, get_project_path};
use crate::support::yaml;

fn read_fixture(name: &str) -> String {
    std::fs::read_to_string(get_project_path("fixtures/check").join(name)).unwrap()
}

/// The rows of a fixture whose columns are separated by ` | `.
fn read_table<const COLUMNS: usize>(name: &str) -> Vec<[String; COLUMNS]> {
    let text = read_fixture(name);
    let rows = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    rows.map(|row| row.split(" | ").map(str::to_owned).collect::<Vec<_>>().try_into().unwrap())
        .collect()
}

/// A valid install-config for `platform`, with a merge patch applied.
pub(crate) fn build_config(platform: &str, patch: &str) -> Value {
    let mut config = yaml::parse(&read_fixture("none.yaml"));
    yaml::merge(&mut config, &yaml::parse(&read_fixture(&format!("{platform}.yaml"))));
    yaml::merge(&mut config, &yaml::parse(patch));
    config
}

/// The JSON report of `oc-upi check` on an install-config.
fn check_config(config: &Value, release: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write_file("install-config.yaml", yaml::to_string(config));
    let arguments = format!("check install-config.yaml --release {release} --format json");
    sandbox.run_command(&arguments).parse_json()
}

fn list_findings(report: &Value) -> &[Value] {
    report["findings"].as_array().unwrap()
}

/// A finding's rule name, after `?` if it is a warning.
fn format_rule(finding: &Value) -> String {
    let marker = if finding["severity"] == "warning" { "?" } else { "" };
    format!("{marker}{}", finding["rule"].as_str().unwrap())
}

/// The findings in the notation of the tables.
fn summarize_report(report: &Value) -> String {
    let rules: Vec<_> = list_findings(report).iter().map(format_rule).collect();
    if rules.is_empty() { "ok".to_owned() } else { rules.join(" ") }
}

pub(crate) struct Case {
    /// The input columns of its row, for failure messages.
    pub row: String,
    pub release: String,
    pub config: Value,
    pub findings: String,
}

pub(crate) fn load_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for [target, patch, findings] in read_table("install-config-cases.txt") {
        let (platform, release) = target.split_once(' ').unwrap();
        let row = format!("{target} | {patch}");
        let config = build_config(platform, &patch);
        cases.push(Case { row, release: release.to_owned(), config, findings });
    }
    cases
}

//! Differential tests against a real openshift-install, which runs without a network.

use std::process::Command;

use serde_json::Value;

use super::mutation::generate_mutants;
use super::{check_config, load_cases, read_table, summarize_report};
use crate::sandbox::{CommandResult, Sandbox};
use crate::support::yaml;

/// Parts of the errors with which the installer stops, after its offline validation, for lack of a
/// cloud account. Every other failure counts as a rejection.
const CLOUD_ACCESS_ERRORS: [&str; 3] =
    ["failed to load credentials", "failed to get credentials", "EOF"];

struct RealInstaller {
    path: String,
    minor_version: String,
}

impl RealInstaller {
    fn from_environment() -> Self {
        let path = std::env::var("OC_UPI_TEST_INSTALLER").expect("$OC_UPI_TEST_INSTALLER");
        let result =
            CommandResult::from_command(Command::new("unshare").args(["-n", &path, "version"]));
        let version = result.stdout.split_whitespace().nth(1).unwrap();
        let numbers: Vec<_> = version.trim_start_matches('v').split('.').take(2).collect();
        Self { path, minor_version: numbers.join(".") }
    }

    /// The installer's error, unless it accepts `config` or fails only for lack of a cloud account.
    fn find_rejection(&self, config: &Value, target: &str) -> Option<String> {
        let sandbox = Sandbox::new();
        let mut config = config.clone();
        // Otherwise the installer queries GCP before it validates.
        if let Some(gcp) = config.pointer_mut("/platform/gcp").and_then(Value::as_object_mut) {
            gcp.entry("firewallRulesManagement").or_insert("Managed".into());
        }
        sandbox.write_file("install-config.yaml", yaml::to_string(&config));
        let mut command = Command::new("unshare");
        command
            .args(["-n", &self.path, "create", target])
            .current_dir(sandbox.get_path(""))
            .env_clear()
            .env("HOME", sandbox.get_path(""))
            .env("PATH", "/usr/bin:/bin");
        let result = CommandResult::from_command(&mut command);
        let error = result.stderr.lines().last().unwrap_or_default().to_owned();
        let is_cloud = ["aws", "gcp"].iter().any(|name| config["platform"][name].is_object());
        let lacks_cloud_access =
            is_cloud && CLOUD_ACCESS_ERRORS.iter().any(|part| error.contains(part));
        (result.code != Some(0) && !lacks_cloud_access).then_some(error)
    }
}

/// The rules in `summary` whose findings are errors that the installer is expected to report.
fn list_errors(summary: &str) -> Vec<&str> {
    summary.split(' ').filter(|rule| !rule.starts_with(['?', '!']) && *rule != "ok").collect()
}

#[test]
#[ignore = "needs $OC_UPI_TEST_INSTALLER and root"]
fn installer_agrees_with_cases() {
    let installer = RealInstaller::from_environment();
    let mut cases = load_cases();
    cases.retain(|case| case.release == installer.minor_version);
    assert!(!cases.is_empty(), "no case is for release {}", installer.minor_version);
    let mut mismatches = String::new();
    for case in cases {
        // A single master is rejected only when the machines are generated.
        let has_single_master = case.config["controlPlane"]["replicas"] == 1;
        let target = if has_single_master { "manifests" } else { "install-config" };
        let rejection = installer.find_rejection(&case.config, target);
        if rejection.is_none() != list_errors(&case.findings).is_empty() {
            mismatches += &format!("{}: {rejection:?}\n", case.row);
        }
    }
    assert!(mismatches.is_empty(), "the installer disagrees:\n{mismatches}");
}

#[test]
#[ignore = "needs $OC_UPI_TEST_INSTALLER and root"]
fn installer_agrees_on_mutants() {
    let installer = RealInstaller::from_environment();
    let exemptions = read_table("stricter-mutants.txt");
    let mutants = generate_mutants();
    let mut mismatches = String::new();
    for mutant in &mutants {
        let summary = summarize_report(&check_config(&mutant.config, &installer.minor_version));
        let errors = list_errors(&summary).join(" ");
        let rejection = installer.find_rejection(&mutant.config, "install-config");
        let is_consistent = match rejection {
            Some(_) => !errors.is_empty(),
            None => {
                errors.is_empty() || exemptions.contains(&[mutant.name.clone(), errors.clone()])
            }
        };
        if !is_consistent {
            mismatches += &format!("{} | {errors} | {rejection:?}\n", mutant.name);
        }
    }
    assert!(mismatches.is_empty(), "mismatches among {} mutants:\n{mismatches}", mutants.len());
}

//! Assertions on the JSON report.

use serde_json::Value;

use crate::sandbox::Sandbox;

pub(crate) struct PreflightReport(Value);

/// Runs `preflight`, and drops the warnings about the examples' addresses and those that `check`
/// has too. Secrets start with `planted`.
#[track_caller]
pub(crate) fn run_preflight(sandbox: &Sandbox, options: &str) -> PreflightReport {
    let result = sandbox
        .run_command(&format!("preflight --format json {options}"))
        .assert_output_lacks("planted");
    let mut offline_rules = sandbox.run_command("check --format json").list_rule_names();
    offline_rules.push("example-address".to_owned());
    let mut report = result.parse_json();
    let findings = report["findings"].as_array_mut().unwrap();
    let has_errors = findings.iter().any(|finding| finding["severity"] == "error");
    assert_eq!(result.code, Some(has_errors.into()), "{}", result.combined_output());
    findings.retain(|finding| {
        finding["severity"] == "error" || offline_rules.iter().all(|rule| finding["rule"] != *rule)
    });
    PreflightReport(report)
}

impl PreflightReport {
    /// Exactly these findings, each as its rule and a value that its message must contain.
    #[track_caller]
    pub(crate) fn assert_findings(self, expected: &[(&str, &str)]) -> Self {
        let findings = self.0["findings"].as_array().unwrap();
        let all_match = findings.len() == expected.len()
            && findings.iter().zip(expected).all(|(finding, (rule, value))| {
                finding["rule"] == *rule && finding["message"].as_str().unwrap().contains(value)
            });
        assert!(all_match, "expected {expected:?}, got {:#}", self.0);
        self
    }

    #[track_caller]
    pub(crate) fn assert_severity(self, severity: &str) -> Self {
        let mut findings = self.0["findings"].as_array().unwrap().iter();
        assert!(findings.all(|finding| finding["severity"] == severity), "{:#}", self.0);
        self
    }

    #[track_caller]
    pub(crate) fn assert_passed(self, check: &str) -> Self {
        assert!(self.has_result(check, "passed"), "{check} did not pass in {:#}", self.0);
        self
    }

    #[track_caller]
    pub(crate) fn assert_not_passed(self, check: &str) -> Self {
        assert!(!self.has_result(check, "passed"), "{check} passed in {:#}", self.0);
        self
    }

    #[track_caller]
    pub(crate) fn assert_untested(self, check: &str) -> Self {
        assert!(self.has_result(check, "not-tested"), "{check} was tested in {:#}", self.0);
        // The documented prefix of the notes.
        let mut notes = self.0["notes"].as_array().unwrap().iter();
        assert!(notes.any(|note| note.as_str().unwrap().starts_with("not tested: ")));
        self
    }

    fn has_result(&self, check: &str, status: &str) -> bool {
        let mut results = self.0["checks"].as_array().unwrap().iter();
        results.any(|result| result["check"] == check && result["status"] == status)
    }
}

//! What probes return: findings, and the checks that passed or could not be run.

use std::fmt::Display;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

use crate::base::diagnostics::{Report, Severity};
use crate::base::secret::mask_secrets;

/// The number of findings of one rule that are listed. The rest are counted.
const MAX_FINDINGS_PER_RULE: usize = 20;

/// What a result is about. The names are part of the JSON output.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Check {
    All,
    DnsRecords,
    HostDns,
    LoadBalancerPort,
    LoadBalancerBackend,
    ProxyConnection,
    ProxyTunnel,
    ProxyTls,
    PublicHost,
    MirrorConnection,
    MirrorLogin,
    MirrorRelease,
    MirrorComponents,
    MirrorLayers,
    HostClock,
    NodeClocks,
    VcenterLogin,
    BootServer,
    BootFiles,
    BootLoaders,
    BootEntries,
    Dhcp,
    BmcPowerState,
    BmcMac,
}

#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
enum CheckResult {
    Passed { check: Check, subject: String },
    NotTested { check: Check, subject: String, reason: String },
}

#[derive(Default)]
pub(crate) struct ProbeReport {
    pub(super) diagnostics: Report,
    results: Vec<CheckResult>,
}

impl ProbeReport {
    /// For a run that `errors` in its input prevented.
    pub(crate) fn from_input_errors(errors: Report) -> Self {
        let mut report = Self::from(errors);
        report.add_untested(Check::All, "the network", "the cluster file has errors");
        report
    }

    pub(super) fn add_passed(&mut self, check: Check, subject: impl Display) {
        let subject = mask_secrets(&subject.to_string());
        self.results.push(CheckResult::Passed { check, subject });
    }

    pub(super) fn add_untested(
        &mut self,
        check: Check,
        subject: impl Display,
        reason: impl Display,
    ) {
        self.results.push(CheckResult::NotTested {
            check,
            subject: mask_secrets(&subject.to_string()),
            reason: mask_secrets(&reason.to_string()),
        });
    }

    pub(super) fn append_report(&mut self, other: Self) {
        self.diagnostics.append_report(other.diagnostics);
        self.results.extend(other.results);
    }

    /// Removes consecutive repetitions, as from several connections to one unreachable server.
    pub(super) fn remove_duplicates(&mut self) {
        self.diagnostics.findings.dedup_by(|first, second| first.message == second.message);
        self.results.dedup();
    }

    /// Sorts errors first, and replaces each rule's excess findings with a count.
    pub(super) fn truncate_findings(&mut self) {
        let findings = &mut self.diagnostics.findings;
        findings.sort_by_key(|finding| finding.severity != Severity::Error);
        let mut counts = IndexMap::<_, usize>::new();
        findings.retain(|finding| {
            let count = counts.entry(finding.rule.name).or_default();
            *count += 1;
            *count <= MAX_FINDINGS_PER_RULE
        });
        for (rule, count) in counts {
            if let omitted @ 1.. = count.saturating_sub(MAX_FINDINGS_PER_RULE) {
                self.diagnostics.add_note(format!("{omitted} more {rule} findings are not listed"));
            }
        }
    }

    /// The findings, with each result as a note. Untested checks come last, where they are seen.
    pub(crate) fn to_report(&self) -> Report {
        let mut report = self.diagnostics.clone();
        let mut untested_notes = Vec::new();
        for result in &self.results {
            match result {
                CheckResult::Passed { subject, .. } => {
                    report.add_note(format!("passed: {subject}"))
                }
                CheckResult::NotTested { subject, reason, .. } => {
                    untested_notes.push(format!("not tested: {subject}, because {reason}"));
                }
            }
        }
        report.notes.extend(untested_notes);
        report
    }

    /// The JSON of [`Self::to_report`], with the results as data under `checks`.
    pub(crate) fn to_json(&self) -> Value {
        let mut document = self.to_report().to_json();
        document["checks"] = json!(self.results);
        document
    }
}

impl From<Report> for ProbeReport {
    fn from(diagnostics: Report) -> Self {
        Self { diagnostics, results: Vec::new() }
    }
}

impl FromIterator<Self> for ProbeReport {
    fn from_iter<I: IntoIterator<Item = Self>>(reports: I) -> Self {
        let mut merged = Self::default();
        reports.into_iter().for_each(|report| merged.append_report(report));
        merged
    }
}

//! Findings: a location, a problem and a fix, collected so that one run reports them all.

mod render;
mod rule;

use std::fmt;

pub(crate) use self::rule::rules;
pub(crate) use self::rule::{Rule, RuleRegistration, list_rules};
use crate::base::yaml::{Location, SyntaxError};

rules! {
    SYNTAX = "yaml-syntax": "The file is not valid YAML, or exceeds the limits on size and nesting.";
    UNREADABLE = "unreadable-input": "A file or environment variable is missing, empty, too large or not text.";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    /// The installer rejects the input, or the install must fail.
    Error,
    /// Anything less certain.
    Warning,
}

impl Severity {
    pub(crate) fn error_if(is_rejected: bool) -> Self {
        if is_rejected { Self::Error } else { Self::Warning }
    }
}

#[derive(Clone)]
pub(crate) struct Finding {
    pub rule: &'static Rule,
    pub severity: Severity,
    pub location: Location,
    pub message: String,
    pub help: String,
}

/// Findings, and notes on what was not checked. As an error, it is printed in full.
#[derive(Clone, Default)]
pub(crate) struct Report {
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
}

impl Report {
    pub(crate) fn add_finding(
        &mut self,
        severity: Severity,
        rule: &'static Rule,
        location: impl Into<Location>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.findings.push(Finding {
            rule,
            severity,
            location: location.into(),
            message: message.into(),
            help: help.into(),
        });
    }

    pub(crate) fn add_error(
        &mut self,
        rule: &'static Rule,
        location: impl Into<Location>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.add_finding(Severity::Error, rule, location, message, help);
    }

    pub(crate) fn add_warning(
        &mut self,
        rule: &'static Rule,
        location: impl Into<Location>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.add_finding(Severity::Warning, rule, location, message, help);
    }

    pub(crate) fn add_note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub(crate) fn append_report(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.notes.extend(other.notes);
    }

    /// Changes the severity of a rule's findings, where the caller knows more than the rule.
    pub(crate) fn set_rule_severity(&mut self, rule: &Rule, severity: Severity) {
        let findings = self.findings.iter_mut().filter(|finding| finding.rule == rule);
        findings.for_each(|finding| finding.severity = severity);
    }

    /// Drops the warnings of the rules with these names.
    pub(crate) fn suppress_warnings(&mut self, names: &[String]) {
        self.findings.retain(|finding| {
            finding.severity == Severity::Error
                || !names.iter().any(|name| name == finding.rule.name)
        });
    }

    pub(crate) fn count_findings(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    pub(crate) fn iter_errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Error)
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.iter_errors().next().is_some()
    }

    /// Ends a stage: if any finding is an error, moves all of them into the returned error.
    pub(crate) fn fail_on_errors(&mut self) -> Result<(), Self> {
        if self.has_errors() { Err(std::mem::take(self)) } else { Ok(()) }
    }
}

impl From<SyntaxError> for Report {
    fn from(error: SyntaxError) -> Self {
        let mut report = Self::default();
        report.add_error(&SYNTAX, error.location, error.message, error.help);
        report
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", anstream::adapter::strip_str(&self.to_string()))
    }
}

impl std::error::Error for Report {}

//! A report as text in the style of rustc, or as JSON.

use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use serde_json::{Value, json};

use super::{Finding, Report, Severity};
use crate::base::format::format_count;
use crate::base::secret::mask_secrets;
use crate::base::yaml::Excerpt;

impl Report {
    pub(crate) fn to_json(&self) -> Value {
        let findings: Vec<_> = self.findings.iter().map(Finding::to_json).collect();
        let notes: Vec<_> = self.notes.iter().map(|note| mask_secrets(note)).collect();
        json!({"version": 1, "findings": findings, "notes": notes})
    }

    /// `1 error, 2 warnings`.
    pub(crate) fn format_summary(&self) -> String {
        let errors = format_count(self.count_findings(Severity::Error), "error");
        format!("{errors}, {}", format_count(self.count_findings(Severity::Warning), "warning"))
    }
}

/// With colours, which the terminal module strips when the output is not a terminal.
impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            writeln!(formatter, "{}\n", finding.to_text())?;
        }
        for note in &self.notes {
            writeln!(formatter, "note: {note}")?;
        }
        formatter.write_str(&self.format_summary())
    }
}

impl Finding {
    fn to_json(&self) -> Value {
        json!({
            "rule": self.rule.name,
            "severity": match self.severity {
                Severity::Error => "error",
                Severity::Warning => "warning",
            },
            "message": self.location.mask_message(&self.message),
            "help": self.location.mask_message(&self.help),
            "file": self.location.source.name,
            "line": self.location.get_line_number(),
            "path": self.location.format_masked_path(),
        })
    }

    fn to_text(&self) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let title =
            level.primary_title(self.location.mask_message(&self.message)).id(self.rule.name);
        let file = self.location.source.name.as_str();
        let help = Level::HELP.message(self.location.mask_message(&self.help));
        let Some(Excerpt { line, column, text, highlight }) = self.location.get_excerpt() else {
            return Renderer::styled().render(&[title.element(Origin::path(file)).element(help)]);
        };
        let shown_column = text[..highlight.start].chars().count() + 1;
        let snippet = Snippet::source(text).line_start(line).path(file);
        let snippet = snippet.annotation(AnnotationKind::Primary.span(highlight));
        let rendered = Renderer::styled().render(&[title.element(snippet).element(help)]);
        // Masking has moved the highlight within the line; editors need the column in the file.
        rendered.replacen(
            &format!("{file}:{line}:{shown_column}"),
            &format!("{file}:{line}:{column}"),
            1,
        )
    }
}

//! Prints the results of `build`, `plan` and the step commands.

use std::path::Path;

use anyhow::Result;

use super::{Outcome, terminal};
use crate::base::diagnostics::Report;
use crate::commands::build::{BuildPlan, BuildSummary};
use crate::commands::plan::diff::ADDED;

pub(crate) fn print_warnings_and_notes(report: &Report) {
    if report.findings.is_empty() {
        report.notes.iter().for_each(|note| terminal::print_status(format_args!("note: {note}")));
    } else {
        terminal::print_status(format_args!("{report}\n"));
    }
}

pub(crate) fn print_summary(summary: &BuildSummary) -> Result<Outcome> {
    print_warnings_and_notes(&summary.report);
    let root = summary.root.display();
    let heading = if summary.has_changes {
        format!("Updated {root}.")
    } else {
        format!("Nothing to do: {root} is up to date.")
    };
    let mut lines = vec![heading];
    for (label, text) in &summary.rows {
        let labels = [*label].into_iter().chain(std::iter::repeat(""));
        lines.extend(labels.zip(text.lines()).map(|(label, line)| format!("  {label:<9} {line}")));
    }
    terminal::print_result(lines.join("\n"))?;
    Ok(Outcome::Success)
}

/// Returns whether the plan has any change.
pub(crate) fn print_plan(plan: &BuildPlan, root: &Path) -> Result<bool> {
    print_warnings_and_notes(&plan.report);
    let mut counts = plan.diff.count_changes();
    let mut text = plan.diff.to_string();
    if plan.generates_bootstrap_ign {
        counts.added += 1;
        text += &format!("{ADDED}+ bootstrap.ign{ADDED:#}, from the installer\n");
    }
    if !plan.reinstalled_nodes.is_empty() {
        text += &format!("Erased and installed again: {}\n", plan.reinstalled_nodes.join(", "));
    }
    let has_changes = !text.is_empty() || plan.rejection.is_some();
    if has_changes {
        text += &format!(
            "\nPlan: {} to add, {} to change, {} to remove.",
            counts.added, counts.changed, counts.removed
        );
    } else {
        text += &format!("No changes: {} is up to date.", root.display());
    }
    if let Some(rejection) = &plan.rejection {
        text += &format!("\n\n`oc-upi build` rejects this plan: {rejection}");
    }
    terminal::print_result(text)?;
    Ok(has_changes)
}

//! Errors of individual images and files, grouped by cause.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use anyhow::{Result, bail};

use crate::base::format::format_count;

/// One cause, such as rejected credentials, may apply to every image.
const MAX_SUBJECTS_PER_CAUSE: usize = 3;
const MAX_CAUSES: usize = 20;

#[derive(Clone, Default)]
pub(crate) struct ImageErrors {
    subjects_by_cause: BTreeMap<String, BTreeSet<String>>,
}

impl ImageErrors {
    pub(crate) fn add_error(&mut self, subject: impl Display, cause: impl Display) {
        self.subjects_by_cause.entry(format!("{cause:#}")).or_default().insert(subject.to_string());
    }

    pub(crate) fn merge_errors(&mut self, other: Self) {
        for (cause, subjects) in other.subjects_by_cause {
            self.subjects_by_cause.entry(cause).or_default().extend(subjects);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.subjects_by_cause.is_empty()
    }

    /// Fails with `summary` and the list of errors, if there are any.
    pub(crate) fn ensure_empty(&self, summary: impl Display) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        bail!("{summary}\n{}", self.format_list())
    }

    pub(crate) fn format_list(&self) -> String {
        let mut lines = Vec::new();
        for (cause, subjects) in self.subjects_by_cause.iter().take(MAX_CAUSES) {
            let listed_subjects = subjects.iter().take(MAX_SUBJECTS_PER_CAUSE);
            lines.extend(listed_subjects.map(|subject| format!("  {subject}")));
            if subjects.len() > MAX_SUBJECTS_PER_CAUSE {
                lines.push(format!("  and {} more", subjects.len() - MAX_SUBJECTS_PER_CAUSE));
            }
            lines.push(format!("    {cause}"));
        }
        let omitted_count = self.subjects_by_cause.len().saturating_sub(MAX_CAUSES);
        if omitted_count > 0 {
            lines.push(format!("  and {}", format_count(omitted_count, "more error")));
        }
        lines.join("\n")
    }
}

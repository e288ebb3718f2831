//! The file-by-file difference between two states of an install directory.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use similar::{ChangeTag, TextDiff};

use super::redact::Redactor;
use crate::base::file_set::FileSet;
use crate::base::format::format_count;
use crate::base::paths;

pub(crate) const ADDED: Style = AnsiColor::Green.on_default();
const CHANGED: Style = AnsiColor::Yellow.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();

/// After this, the diff of a file is still correct, but not minimal.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);
const CONTEXT_LINE_COUNT: usize = 1;

/// The files that differ, sorted by path. `Display` prints them with colours.
pub(crate) struct DirectoryDiff {
    files: Vec<FileDiff>,
}

struct FileDiff {
    path: String,
    change: FileChange,
}

enum FileChange {
    Added,
    Removed,
    /// Without hunks if only hidden values differ.
    Modified(Vec<Hunk>),
}

type Hunk = Vec<(ChangeTag, String)>;

#[derive(Default)]
pub(crate) struct ChangeCounts {
    pub added: usize,
    pub changed: usize,
    pub removed: usize,
}

impl DirectoryDiff {
    /// Both file sets include the stored cluster file, which says where their secrets are.
    pub(crate) fn between(before: &FileSet, after: &FileSet) -> Self {
        let all_paths = before.iter().chain(after.iter()).map(|(path, _)| path);
        let changed_paths: BTreeSet<_> = all_paths
            // The manifests are compared through their copies; the installer's other files are keys.
            .filter(|path| {
                !paths::is_installer_path(path) && !path.starts_with(paths::STATE_DIRECTORY)
            })
            .filter(|path| before.get(path) != after.get(path))
            .collect();
        let mut files = Vec::new();
        if changed_paths.is_empty() {
            return Self { files };
        }
        let redactor = Redactor::new(before, after);
        for path in changed_paths {
            let is_bootstrap_ign = path == paths::SERVED_BOOTSTRAP_IGN;
            let change = match (before.get(path), after.get(path)) {
                (None, _) => FileChange::Added,
                // A dry run does not generate the replacement.
                (_, None) if is_bootstrap_ign => continue,
                (_, None) => FileChange::Removed,
                _ if is_bootstrap_ign => FileChange::Modified(Vec::new()),
                (Some(old), Some(new)) => {
                    let [old_text, new_text] = redactor.redact_versions(path, old, new);
                    FileChange::Modified(compute_hunks(&old_text, &new_text))
                }
            };
            let path = path.strip_prefix(paths::RENDERED).unwrap_or(path).to_owned();
            files.push(FileDiff { path, change });
        }
        Self { files }
    }

    pub(crate) fn count_changes(&self) -> ChangeCounts {
        let mut counts = ChangeCounts::default();
        for file in &self.files {
            match file.change {
                FileChange::Added => counts.added += 1,
                FileChange::Removed => counts.removed += 1,
                FileChange::Modified(_) => counts.changed += 1,
            }
        }
        counts
    }
}

impl fmt::Display for DirectoryDiff {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut hidden_count = 0;
        for FileDiff { path, change } in &self.files {
            match change {
                FileChange::Added => writeln!(formatter, "{ADDED}+ {path}{ADDED:#}")?,
                FileChange::Removed => writeln!(formatter, "{REMOVED}- {path}{REMOVED:#}")?,
                FileChange::Modified(hunks) if hunks.is_empty() => hidden_count += 1,
                FileChange::Modified(hunks) => {
                    writeln!(formatter, "{CHANGED}~ {path}{CHANGED:#}")?;
                    write_hunks(hunks, formatter)?;
                }
            }
        }
        if hidden_count > 0 {
            let files = format_count(hidden_count, "file");
            writeln!(
                formatter,
                "{CHANGED}~{CHANGED:#} {files} in which only secrets and generated values change"
            )?;
        }
        Ok(())
    }
}

fn compute_hunks(old: &str, new: &str) -> Vec<Hunk> {
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new);
    let hunks = diff.grouped_ops(CONTEXT_LINE_COUNT).into_iter().map(|operations| {
        let changes = operations.iter().flat_map(|operation| diff.iter_changes(operation));
        changes.map(|change| (change.tag(), change.value().trim_end().to_owned())).collect()
    });
    hunks.collect()
}

fn write_hunks(hunks: &[Hunk], formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
    for (index, hunk) in hunks.iter().enumerate() {
        if index > 0 {
            writeln!(formatter, "      ...")?;
        }
        for (tag, line) in hunk {
            let (style, sign) = match tag {
                ChangeTag::Insert => (ADDED, '+'),
                ChangeTag::Delete => (REMOVED, '-'),
                ChangeTag::Equal => (Style::new(), ' '),
            };
            writeln!(formatter, "    {style}{sign} {line}{style:#}")?;
        }
    }
    Ok(())
}

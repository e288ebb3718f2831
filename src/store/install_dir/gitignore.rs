//! Keeps the cluster's keys out of git.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use super::journal::ignore_not_found;
use crate::base::paths;

const HEADING: &str = "# These files hold the cluster's keys.";

/// What the installer and Terraform write later, and the directories that are entirely generated.
const FIXED_PATHS: [&str; 7] = [
    paths::STATE_DIRECTORY,
    paths::PREVIOUS,
    paths::KUBECONFIG,
    paths::KUBEADMIN_PASSWORD,
    "infra/terraform.tfstate*",
    "infra/.terraform",
    "rendered",
];

/// Ignores everything in a dedicated directory. In a project directory only the fixed and the
/// `generated_paths` are listed, so that the user's own `manifests/` or `infra/` stay tracked.
pub(super) fn update_gitignore<'a>(
    root: &Path,
    is_dedicated: bool,
    generated_paths: impl Iterator<Item = &'a str>,
) -> io::Result<()> {
    let path = root.join(".gitignore");
    let existing = ignore_not_found(fs::read(&path))?.unwrap_or_default();
    let existing = String::from_utf8_lossy(&existing);
    let existing_lines: BTreeSet<_> = existing.lines().collect();
    if existing_lines.contains("*") {
        return Ok(());
    }
    let mut patterns = BTreeSet::from(["*".to_owned()]);
    if !is_dedicated || !existing.is_empty() {
        let is_covered =
            |path: &str| FIXED_PATHS.iter().any(|fixed| Path::new(path).starts_with(fixed));
        let listed = generated_paths.filter(|path| !is_covered(path));
        let all_paths = listed.chain(FIXED_PATHS).chain(paths::INSTALLER_FILES);
        patterns = all_paths.map(|path| format!("/{path}")).collect();
    }
    patterns.retain(|pattern| !existing_lines.contains(pattern.as_str()));
    if patterns.is_empty() {
        return Ok(());
    }
    let mut addition = String::new();
    if !existing.is_empty() && !existing.ends_with('\n') {
        addition.push('\n');
    }
    let heading = (!existing_lines.contains(HEADING)).then(|| HEADING.to_owned());
    addition.extend(heading.into_iter().chain(patterns).map(|line| line + "\n"));
    OpenOptions::new().append(true).create(true).open(path)?.write_all(addition.as_bytes())
}

//! Keeps commands away from files that belong to the user or to another program.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::ChangePolicy;
use super::workspace::Workspace;
use crate::base::{file_set, paths};
use crate::model::cluster::Cluster;
use crate::store::install_dir::{DirectoryOwner, detect_owner};

/// Rejects a directory that contains unrelated files, or an install that oc-upi didn't prepare.
pub(super) fn ensure_directory_usable(root: &Path, policy: &ChangePolicy) -> Result<()> {
    let name = root.display();
    match detect_owner(root)? {
        DirectoryOwner::Foreign(file) => {
            bail!(
                "{name} is not an install directory: it contains {file}; pass a new or empty --dir"
            )
        }
        DirectoryOwner::Installer if !policy.is_fresh => bail!(
            "{name} contains an install that oc-upi didn't prepare\n\
             help: pass a new --dir. `oc-upi build --fresh` would instead create a new cluster here, \
             whose boot entries erase its nodes' disks, and archive these files in previous/"
        ),
        DirectoryOwner::Installer | DirectoryOwner::OcUpi | DirectoryOwner::None => Ok(()),
    }
}

/// Fails, changing nothing, unless `root` contains an install. `first_command` creates one.
pub(crate) fn require_install_directory(root: &Path, first_command: &str) -> Result<()> {
    ensure!(
        matches!(detect_owner(root)?, DirectoryOwner::OcUpi | DirectoryOwner::Installer),
        "{0} contains no install yet; run `oc-upi {first_command} --dir {0}` first",
        root.display()
    );
    Ok(())
}

/// Makes the workspace ignore the inputs of `cluster` that are inside it, so that they never move.
pub(super) fn exclude_inputs(workspace: &mut Workspace, cluster: &Cluster) -> Result<()> {
    let inputs = list_contained_inputs(workspace.root, cluster);
    for input in &inputs {
        let path = input.to_string_lossy();
        ensure!(
            !file_set::is_manifest(&format!("{path}/"))
                && !paths::INSTALLER_FILES.contains(&path.as_ref()),
            "the cluster file reads {}, which openshift-install would consume or overwrite in the \
             install directory; move that input, or pass another --dir",
            workspace.root.join(input).display()
        );
    }
    for contents in [&mut workspace.before, &mut workspace.contents] {
        let generated = &contents.record.files;
        contents.files.retain(|path, _| generated.contains_key(path) || !is_input(&inputs, path));
    }
    Ok(())
}

/// Fails if the build would change an input of `cluster`, or write into an input directory.
pub(super) fn ensure_inputs_unchanged(workspace: &Workspace, cluster: &Cluster) -> Result<()> {
    let inputs = list_contained_inputs(workspace.root, cluster);
    if inputs.is_empty() {
        return Ok(());
    }
    let before = &workspace.before.files;
    let after = &workspace.contents.files;
    for (path, _) in before.iter().chain(after.iter()) {
        ensure!(
            !is_input(&inputs, path) || before.get(path) == after.get(path),
            "this build would change {}, which is an input of the cluster file; move that input, or \
             pass another --dir",
            workspace.root.join(path).display()
        );
    }
    Ok(())
}

/// The inputs of `cluster` that are inside `root`, relative to it.
fn list_contained_inputs(root: &Path, cluster: &Cluster) -> BTreeSet<PathBuf> {
    let mut relative_paths = BTreeSet::new();
    let Ok(root) = fs::canonicalize(root) else { return relative_paths };
    for input in cluster.list_input_paths() {
        // A symlink matters both where it is and where it points.
        let parent = input.parent().and_then(|parent| fs::canonicalize(parent).ok());
        let link = parent.zip(input.file_name()).map(|(parent, name)| parent.join(name));
        for path in link.into_iter().chain(fs::canonicalize(&input)) {
            let relative = path.strip_prefix(&root).ok().filter(|path| path.parent().is_some());
            relative_paths.extend(relative.map(Path::to_owned));
        }
    }
    relative_paths
}

fn is_input(inputs: &BTreeSet<PathBuf>, path: &str) -> bool {
    Path::new(path).ancestors().any(|ancestor| inputs.contains(ancestor))
}

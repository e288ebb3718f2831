//! The edits that turn the installer's manifests into those of a user-provisioned cluster.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::base::file_set::{FileMode, FileSet};
use crate::base::{paths, text_file, yaml};
use crate::model::kubernetes::machines::detect_machine_kind;

/// Whether the cluster may create its own workers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MachineSetPolicy {
    Keep,
    Remove,
}

/// Removes Machine API objects by kind, as their file names differ between releases.
/// Returns the number of files removed.
pub(crate) fn remove_machines(files: &mut FileSet, machine_sets: MachineSetPolicy) -> usize {
    let is_removed = |kind| kind != "MachineSet" || machine_sets == MachineSetPolicy::Remove;
    let machines = files
        .iter_manifests()
        .filter(|(path, file)| detect_machine_kind(path, &file.bytes).is_some_and(is_removed));
    let paths: Vec<_> = machines.map(|(path, _)| path.to_owned()).collect();
    paths.iter().filter_map(|path| files.remove(path)).count()
}

/// The value in the Scheduler manifest, before or after the installer consumed it.
pub(crate) fn get_masters_schedulable(files: &FileSet) -> Option<bool> {
    let object = files
        .parse_value(paths::SCHEDULER)
        .or_else(|_| files.parse_value(&paths::to_rendered_path(paths::SCHEDULER)));
    Some(object.ok()?["spec"]["mastersSchedulable"] == true)
}

/// Edits only the line of `mastersSchedulable`.
pub(crate) fn set_masters_schedulable(files: &mut FileSet, schedulable: bool) -> Result<()> {
    let path = paths::SCHEDULER;
    let mut scheduler = files.parse_value(path).with_context(|| {
        format!("setting mastersSchedulable, which needs {path} (release 4.2 or later)")
    })?;
    ensure!(scheduler["kind"] == "Scheduler", "{path} does not contain a Scheduler object");
    yaml::apply_merge_patch(&mut scheduler, &json!({"spec": {"mastersSchedulable": schedulable}}));
    let original = files.get(path).unwrap_or_default();
    if let Some(edited) = yaml::edit_text(path, &text_file::decode_text(original)?, &scheduler)? {
        let bytes = text_file::encode_like_original(original, &edited)?;
        files.add(path, FileMode::Private, bytes);
    }
    Ok(())
}

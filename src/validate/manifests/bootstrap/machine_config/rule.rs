//! The rules that the MachineConfig checks share.

use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;

rules! {
    MACHINE_CONFIG_REJECTED = "machine-config-refused": "Ignition, the machine-config operator or its daemon rejects a field of a MachineConfig, KubeletConfig or ContainerRuntimeConfig.";
    FIRST_BOOT_ONLY = "machine-config-first-boot": "A MachineConfig has a field that takes effect only when a node is installed, and is rejected as a later change.";
    MACHINE_CONFIG_UNUSED = "machine-config-unused": "A MachineConfig has an unknown field, matches no pool, or has a file that another MachineConfig overrides.";
}

/// Reports `field` as rejected. `problem` completes a sentence that starts with the field's path.
pub(crate) fn reject_field(field: &Field, problem: &str, help: &str, report: &mut Report) {
    let message = format!("`{}` {problem}", field.path);
    report.add_error(&MACHINE_CONFIG_REJECTED, field, message, help);
}

/// Rejects `field` unless its value is one of `allowed_values`. A missing value counts as `""`.
pub(crate) fn require_one_of(field: &Field, allowed_values: &[&str], report: &mut Report) {
    if !allowed_values.contains(&field.as_text()) {
        let names: Vec<_> =
            allowed_values.iter().copied().filter(|name| !name.is_empty()).collect();
        let problem = format!("has the unsupported value {:?}", field.as_text());
        reject_field(field, &problem, &format!("use one of: {}", names.join(", ")), report);
    }
}

/// Whether `field` differs from Go's zero value, which upstream treats as unset.
pub(crate) fn is_nonzero(field: &Field) -> bool {
    field.is_true()
        || field.as_str().is_some()
        || field.as_i64().is_some_and(|number| number != 0)
        || field.iter_items().next().is_some()
        || field.iter_entries().any(|(_, entry)| is_nonzero(&entry))
}

//! File systems that Ignition creates and nothing mounts.
//!
//! Ignition mounts a file system's `path` only while it writes files, at the first boot.

use std::collections::{HashMap, HashSet};

use super::unit_settings::UnitSettings;
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::ignition::machine_config::get_role;
use crate::model::ignition::paths::{escape_unit_path, normalize_path};
use crate::model::kubernetes::object::{KubernetesObject, is_machine_config};

rules! {
    UNMOUNTED_FILE_SYSTEM = "unmounted-file-system": "A MachineConfig creates a file system that no enabled mount unit mounts, so its data goes to the root file system.";
}

/// The roles' MachineConfigs, any of which may mount a file system of another.
pub(crate) struct MountIndex<'a> {
    configs_by_role: HashMap<&'a str, Vec<&'a KubernetesObject>>,
}

impl<'a> MountIndex<'a> {
    pub(crate) fn new(objects: &[&'a KubernetesObject]) -> Self {
        let mut configs_by_role = HashMap::<_, Vec<_>>::new();
        for object in objects.iter().filter(|object| is_machine_config(object)) {
            configs_by_role.entry(get_role(object.value())).or_default().push(*object);
        }
        Self { configs_by_role }
    }

    pub(crate) fn check_file_systems(&self, object: &KubernetesObject, report: &mut Report) {
        if !is_machine_config(object) {
            return;
        }
        let file_systems = object.get_field("spec.config.storage.filesystems").iter_items();
        let file_systems: Vec<_> = file_systems.filter(needs_mount_unit).collect();
        if file_systems.is_empty() {
            return;
        }
        let mounts = self.collect_mounts(get_role(object.value()));
        for file_system in file_systems.iter().filter(|entry| !mounts.includes_file_system(entry)) {
            let device = file_system.get_child("device");
            let help = match file_system.get_child("path").as_str() {
                Some(path) => format!(
                    "add the unit {}.mount with `enabled: true` and an [Install] section, or use \
                     `partitions` in cluster.yaml; in Butane, set `with_mount_unit: true`",
                    escape_unit_path(path)
                ),
                None => {
                    "add `path` and an enabled mount unit, or remove the file system".to_owned()
                }
            };
            let message = format!("no enabled unit mounts the file system on {}", device.as_text());
            report.add_warning(&UNMOUNTED_FILE_SYSTEM, device, message, help);
        }
    }

    fn collect_mounts(&self, role: &str) -> PoolMounts {
        // A custom pool also selects the workers' MachineConfigs.
        let inherited_role = (!matches!(role, "master" | "arbiter" | "worker")).then_some("worker");
        let roles = [role].into_iter().chain(inherited_role);
        let mut mounts = PoolMounts::default();
        for config in roles.filter_map(|role| self.configs_by_role.get(role)).flatten() {
            mounts.add_config(&config.get_field("spec.config"));
        }
        mounts
    }
}

/// CoreOS mounts its own file systems. An entry without `format` is in spec 2, or creates nothing.
fn needs_mount_unit(file_system: &Field) -> bool {
    let label = file_system.get_child("label").as_text();
    let is_system = matches!(label, "root" | "boot" | "EFI-SYSTEM")
        || label.starts_with("esp-")
        || matches!(file_system.get_child("path").as_text(), "/" | "/boot");
    !is_system && !matches!(file_system.get_child("format").as_text(), "" | "none" | "swap")
}

#[derive(Default)]
struct PoolMounts {
    /// The mount units that something starts.
    started_units: HashSet<String>,
    has_fstab: bool,
}

impl PoolMounts {
    fn add_config(&mut self, config: &Field) {
        for unit in config.get_field("systemd.units").iter_items() {
            let settings = UnitSettings::from_unit(&unit);
            let is_installable = ["WantedBy", "RequiredBy"]
                .iter()
                .any(|key| settings.get_last("Install", key).is_some());
            let has_contents = unit.get_child("contents").is_set();
            if unit.get_child("enabled").is_true() && (is_installable || !has_contents) {
                self.add_unit(&unit.get_child("name").as_text().replace(".automount", ".mount"));
            }
            for key in ["Requires", "Wants", "BindsTo"] {
                let names = settings.iter_values("Unit", key).flat_map(str::split_whitespace);
                names.for_each(|name| self.add_unit(name));
            }
            for path in
                settings.iter_values("Unit", "RequiresMountsFor").flat_map(str::split_whitespace)
            {
                self.add_unit(&format!("{}.mount", escape_unit_path(path)));
            }
        }
        let mut files = config.get_field("storage.files").iter_items();
        self.has_fstab |=
            files.any(|file| normalize_path(file.get_child("path").as_text()) == "/etc/fstab");
    }

    fn add_unit(&mut self, name: &str) {
        if name.ends_with(".mount") {
            self.started_units.insert(name.to_owned());
        }
    }

    /// Without `path`, any mount unit may be the file system's, under any name of its device.
    fn includes_file_system(&self, file_system: &Field) -> bool {
        self.has_fstab
            || match file_system.get_child("path").as_str() {
                Some(path) => {
                    self.started_units.contains(&format!("{}.mount", escape_unit_path(path)))
                }
                None => !self.started_units.is_empty(),
            }
    }
}

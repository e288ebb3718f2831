//! Conflicts between the MachineConfigs of one pool, which the operator merges in order of name.

use std::collections::{HashMap, HashSet};

use super::ignition::list_unit_paths;
use super::rule::{MACHINE_CONFIG_REJECTED, MACHINE_CONFIG_UNUSED, reject_field};
use crate::base::diagnostics::Report;
use crate::base::yaml::{as_list, as_text};
use crate::model::ignition::machine_config::{API_GROUP, ROLE_LABEL, get_role};
use crate::model::kubernetes::object::{KubernetesObject, is_machine_config};

/// etcd's request size limit. A pool's merged config is one object.
const MAX_RENDERED_CONFIG_BYTES: usize = 1_572_864;
const BUILT_IN_ROLES: [&str; 3] = ["master", "worker", "arbiter"];

#[derive(Default)]
pub(crate) struct MachineConfigPools<'a> {
    has_custom_pools: bool,
    pool_by_role: HashMap<&'a str, Pool<'a>>,
}

#[derive(Default)]
struct Pool<'a> {
    total_bytes: usize,
    /// The size and name of the largest MachineConfig.
    largest_config: (usize, &'a str),
    /// For each file, the MachineConfig whose version takes effect.
    last_writer_by_path: HashMap<&'a str, &'a str>,
    /// The files that Ignition writes for `systemd.units`.
    unit_paths: HashSet<String>,
    /// A kernel type other than the default.
    kernel_type: Option<&'a str>,
}

impl<'a> Pool<'a> {
    fn add_config(&mut self, config: &'a KubernetesObject) {
        let spec = config.spec();
        let byte_count = spec.to_string().len();
        self.total_bytes += byte_count;
        self.largest_config = self.largest_config.max((byte_count, config.name()));
        for file in as_list(&spec["config"]["storage"]["files"]) {
            let writer = self.last_writer_by_path.entry(as_text(&file["path"])).or_default();
            *writer = config.name().max(writer);
        }
        self.unit_paths.extend(list_unit_paths(&config.get_field("spec.config")));
        if let kernel_type @ ("realtime" | "64k-pages") = as_text(&spec["kernelType"]) {
            self.kernel_type = Some(kernel_type);
        }
    }
}

impl<'a> MachineConfigPools<'a> {
    pub(crate) fn new(objects: &[&'a KubernetesObject]) -> Self {
        let mut pools = Self::default();
        for object in objects {
            pools.has_custom_pools |= object.is_kind(API_GROUP, "MachineConfigPool");
            if is_machine_config(object) {
                pools.pool_by_role.entry(get_role(object.value())).or_default().add_config(object);
            }
        }
        pools
    }

    pub(crate) fn check_member(&self, config: &KubernetesObject, report: &mut Report) {
        let role = get_role(config.value());
        if !BUILT_IN_ROLES.contains(&role) && !self.has_custom_pools {
            let label = config.get_field("metadata.labels").get_child(ROLE_LABEL);
            let message = format!("no MachineConfigPool selects the role {role:?}");
            let help = format!("set the label {ROLE_LABEL} to master or worker, or add its pool");
            report.add_warning(&MACHINE_CONFIG_UNUSED, label, message, help);
        }
        if let Some(pool) = self.pool_by_role.get(role) {
            check_pool_size(config, pool, report);
            check_file_conflicts(config, pool, report);
            check_kernel_extension(config, pool, report);
        }
    }
}

fn check_pool_size(config: &KubernetesObject, pool: &Pool, report: &mut Report) {
    let (_, largest_name) = pool.largest_config;
    if pool.total_bytes > MAX_RENDERED_CONFIG_BYTES && largest_name == config.name() {
        let message = format!(
            "the MachineConfigs of role {} total {} bytes, over etcd's limit of \
             {MAX_RENDERED_CONFIG_BYTES}",
            get_role(config.value()),
            pool.total_bytes
        );
        let help = "download large files with a systemd unit instead of embedding them";
        report.add_error(
            &MACHINE_CONFIG_REJECTED,
            config.get_field("metadata.name"),
            message,
            help,
        );
    }
}

fn check_file_conflicts(config: &KubernetesObject, pool: &Pool, report: &mut Report) {
    let local_unit_paths = list_unit_paths(&config.get_field("spec.config"));
    for file in config.get_field("spec.config.storage.files").iter_items() {
        let field = file.get_child("path");
        let path = field.as_text();
        let writer = pool.last_writer_by_path.get(path);
        let mut parents = path.match_indices('/').map(|(index, _)| &path[..index]);
        if let Some(parent) = parents
            .find(|parent| !parent.is_empty() && pool.last_writer_by_path.contains_key(parent))
        {
            let problem = format!("is under {parent}, which the same pool writes as a file");
            reject_field(&field, &problem, "change one of the two paths", report);
        } else if let Some(writer) = writer.filter(|writer| **writer != config.name()) {
            let message = format!("MachineConfig {writer} also writes {path}, and overrides it");
            let help = "write the file in one MachineConfig only";
            report.add_warning(&MACHINE_CONFIG_UNUSED, field, message, help);
        } else if pool.unit_paths.contains(path) && !local_unit_paths.contains(path) {
            let message = format!("another MachineConfig writes {path} through `systemd.units`");
            let help = "define the unit in one MachineConfig only";
            report.add_error(&MACHINE_CONFIG_REJECTED, field, message, help);
        }
    }
}

fn check_kernel_extension(config: &KubernetesObject, pool: &Pool, report: &mut Report) {
    let mut extensions = config.get_field("spec.extensions").iter_items();
    if let Some(kernel_type) = pool.kernel_type
        && let Some(extension) = extensions.find(|extension| extension.value == "kernel-devel")
    {
        let problem = format!("is kernel-devel, which conflicts with kernelType {kernel_type}");
        reject_field(&extension, &problem, "remove one of them from this pool", report);
    }
}

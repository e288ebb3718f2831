//! Machine pool settings as fields with a source location, for rules and node placement.

use crate::base::yaml::Field;
use crate::model::cluster::Role;
use crate::model::install_config::InstallConfig;

/// `controlPlane`, or for workers the compute pool named `worker`.
pub(crate) fn get_pool_field(config: &InstallConfig, role: Role) -> Field<'_> {
    if role != Role::Worker {
        return config.get_field("controlPlane");
    }
    let mut pools = config.get_field("compute").iter_items();
    let worker_pool = pools.find(|pool| pool.get_child("name").as_text() == "worker");
    worker_pool.unwrap_or_else(|| config.get_field("compute[0]"))
}

/// A platform setting of the role's machine pool, or else of `defaultMachinePlatform`.
pub(crate) fn get_pool_setting<'a>(config: &'a InstallConfig, role: Role, path: &str) -> Field<'a> {
    let platform = config.platform_name();
    let pool_settings = get_pool_field(config, role).get_child("platform").get_child(platform);
    let setting = pool_settings.get_field(path);
    // The installer treats an empty list as unset.
    if setting.is_set() && setting.value.as_array().is_none_or(|items| !items.is_empty()) {
        return setting;
    }
    config
        .get_field("platform")
        .get_child(platform)
        .get_child("defaultMachinePlatform")
        .get_field(path)
}

/// The zones or failure domains that the role's machine pool lists.
pub(crate) fn list_pool_zones(config: &InstallConfig, role: Role) -> Vec<&str> {
    get_pool_setting(config, role, "zones").iter_items().filter_map(|zone| zone.as_str()).collect()
}

//! The user data, MachineConfigs and control plane settings of 4.2.

use serde_json::{Value, json};

use crate::base::{paths, yaml};
use crate::model::ignition::config::IgnitionConfig;
use crate::model::install_config::ResolvedConfig;
use crate::model::install_config::resolved::{AwsPlatform, Platform};
use crate::model::installer_state::{INSTALL_CONFIG, InstallerState, POINTER_ASSETS};
use crate::render::manifests::builtin::cluster::build_install_config_map;
use crate::render::manifests::builtin::context::ManifestSet;
use crate::render::manifests::builtin::machine_pools::format_machine_config_path;
use crate::render::manifests::builtin::objects::{merge_fields, omit_empty};

/// The regions that default to m5 instances, not m4 (`pkg/types/aws/defaults/platform.go`).
const M5_REGIONS: [&str; 7] = [
    "ap-east-1",
    "ap-northeast-2",
    "eu-north-1",
    "eu-west-3",
    "me-south-1",
    "us-gov-east-1",
    "us-west-2",
];

pub(crate) fn convert_machine_pools(
    config: &ResolvedConfig,
    manifests: &mut ManifestSet,
    state: &mut InstallerState,
) {
    for (role, _) in POINTER_ASSETS {
        let user_data_path = paths::get_user_data_secret_path(role);
        if let Some(secret) = manifests.remove(&user_data_path) {
            let list = json!({"apiVersion": "v1", "kind": "List", "items": [secret]});
            manifests.insert(user_data_path, list);
        }
        combine_machine_configs(config, role, manifests);
    }
    if let Some(pool) = build_control_plane_settings(&config.platform) {
        let patch = json!({"controlPlane": {"platform": {config.platform.name(): pool}}});
        let complete = merge_fields(config.recorded.complete.clone(), patch.clone());
        state.set_asset(INSTALL_CONFIG, json!({"config": complete}));
        let redacted = merge_fields(config.recorded.to_redacted(&config.release), patch);
        manifests.insert(paths::CLUSTER_CONFIG, build_install_config_map(&redacted));
    }
}

/// The MachineConfigs of a role share one file, and kernel arguments are set through a file.
fn combine_machine_configs(config: &ResolvedConfig, role: &str, manifests: &mut ManifestSet) {
    let mut documents = Vec::new();
    let smt_path = format_machine_config_path(&format!("99-{role}-disable-hyperthreading"));
    if let Some(mut machine_config) = manifests.remove(&smt_path) {
        let mut ignition = IgnitionConfig::new(&config.release);
        ignition.add_file("/etc/pivot/kernel-args", 0o600, "ADD nosmt");
        let mut ignition = ignition.into_value();
        ignition["storage"]["files"][0]["user"] = json!({"name": "root"});
        machine_config["spec"] = json!({"config": ignition});
        documents.push(machine_config);
    }
    documents.extend(manifests.remove(&format_machine_config_path(&format!("99-{role}-ssh"))));
    if !documents.is_empty() {
        manifests.insert(format_machine_config_path(role), documents.into());
    }
}

/// The installer writes the control plane's defaulted machine settings back into install-config.
fn build_control_plane_settings(platform: &Platform) -> Option<Value> {
    let settings = match platform {
        Platform::Aws(aws) => build_aws_control_plane_settings(aws),
        Platform::Gcp(gcp) => {
            let pool = &gcp.pools.control_plane;
            let instance_type = pool.instance_type.as_deref().unwrap_or("n1-standard-4");
            json!({"type": instance_type, "zones": omit_empty(&pool.zones)})
        }
        Platform::None | Platform::Vsphere(_) | Platform::Other(_) => return None,
    };
    Some(yaml::remove_nulls(settings))
}

fn build_aws_control_plane_settings(aws: &AwsPlatform) -> Value {
    let pool = &aws.pools.control_plane;
    let default_type =
        if M5_REGIONS.contains(&aws.region.as_str()) { "m5.xlarge" } else { "m4.xlarge" };
    json!({
        "type": pool.instance_type.as_deref().unwrap_or(default_type),
        "zones": omit_empty(&pool.zones),
        "rootVolume": {
            "iops": pool.root_volume.iops.unwrap_or(0),
            "size": pool.root_volume.size.unwrap_or(120),
            "type": pool.root_volume.volume_type.as_deref().unwrap_or("gp2"),
        },
    })
}

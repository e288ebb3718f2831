//! For each role: its pointer config, and the MachineConfigs and Secrets that its pool implies.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::context::{ManifestSet, RenderContext};
use super::objects::{add_annotations, build_secret, merge_fields};
use crate::base::paths;
use crate::model::ignition::config::IgnitionConfig;
use crate::model::ignition::machine_config::build_machine_config;
use crate::model::install_config::ResolvedConfig;
use crate::model::install_config::resolved::{FencingCredential, Hyperthreading, MachinePool};
use crate::model::installer_state::{
    ARBITER_POINTER_ASSET, InstallerState, MASTER_POINTER_ASSET, ROOT_CA, WORKER_POINTER_ASSET,
};

const MACHINE_CONFIG_SERVER_PORT: u16 = 22623;

pub(crate) fn render_machine_pools(
    context: &RenderContext,
    manifests: &mut ManifestSet,
    state: &mut InstallerState,
) -> Result<()> {
    let config = context.config;
    let roles = [
        (MASTER_POINTER_ASSET, "master-user-data", std::slice::from_ref(&config.control_plane)),
        (WORKER_POINTER_ASSET, "worker-user-data", config.compute.as_slice()),
        (ARBITER_POINTER_ASSET, "arbiter-user-data-managed", config.arbiter.as_slice()),
    ];
    for ((role, asset), secret_name, pools) in roles {
        if pools.is_empty() {
            continue;
        }
        let pointer = render_pointer_config(context, role)?;
        state.set_pointer_config(asset, &format!("{role}.ign"), pointer.as_bytes())?;
        let user_data = build_secret(
            &format!("openshift-machine-api/{secret_name}"),
            Some("Opaque"),
            [("disableTemplating", "true\n"), ("userData", &pointer)],
        );
        manifests.insert(paths::get_user_data_secret_path(role), user_data);
        for (name, spec) in list_machine_config_specs(config, role, pools) {
            let machine_config = build_machine_config(role, &name, spec);
            manifests.insert(format_machine_config_path(&name), machine_config);
        }
    }
    if context.release.has_fencing_secrets() {
        render_fencing_secrets(config, manifests);
    }
    Ok(())
}

pub(crate) fn format_machine_config_path(name: &str) -> String {
    format!("openshift/99_openshift-machineconfig_{name}.yaml")
}

fn render_pointer_config(context: &RenderContext, role: &str) -> Result<String> {
    let source = format!("https://{}/config/{role}", format_server_address(context.config));
    let root = context.identity.get_certified_key(ROOT_CA)?;
    let mut pointer = IgnitionConfig::new(context.release);
    pointer.add_merge_source(&source, None).add_certificate_authority(&root.certificate);
    Ok(pointer.into_value().to_string())
}

/// The host and port at which nodes reach the machine-config server.
fn format_server_address(config: &ResolvedConfig) -> String {
    let api_vip = config.platform.as_vsphere().and_then(|vsphere| vsphere.api_vips.first());
    match api_vip.and_then(|vip| vip.parse::<IpAddr>().ok()) {
        Some(address) => SocketAddr::new(address, MACHINE_CONFIG_SERVER_PORT).to_string(),
        None => format!("api-int.{}:{MACHINE_CONFIG_SERVER_PORT}", config.cluster_domain()),
    }
}

/// The name and spec of each MachineConfig of `role`.
fn list_machine_config_specs(
    config: &ResolvedConfig,
    role: &str,
    pools: &[MachinePool],
) -> Vec<(String, Value)> {
    let release = &config.release;
    let empty_config = IgnitionConfig::new(release).into_value();
    let mut specs = Vec::new();
    if pools.iter().any(|pool| pool.hyperthreading == Hyperthreading::Disabled) {
        let mut arguments = vec!["nosmt"];
        if release.disables_power_smt() {
            arguments.push("smt-enabled=off");
        }
        let spec = json!({"config": empty_config, "kernelArguments": arguments});
        specs.push((format!("99-{role}-disable-hyperthreading"), spec));
    }
    if let Some(key) = &config.ssh_key {
        let users = json!({"passwd": {"users": [{"name": "core", "sshAuthorizedKeys": [key]}]}});
        let spec = json!({"config": merge_fields(empty_config.clone(), users)});
        specs.push((format!("99-{role}-ssh"), spec));
    }
    let is_dual_stack = config.networking.service_networks.len() == 2;
    let is_vsphere = config.platform.as_vsphere().is_some();
    if is_dual_stack && (is_vsphere || release.has_dual_stack_arguments_everywhere()) {
        let spec = json!({"config": empty_config, "kernelArguments": ["ip=dhcp,dhcp6"]});
        specs.push((format!("99-dual-stack-{role}"), spec));
    }
    specs
}

/// The BMC credentials with which each node of a two-node control plane powers off the other.
fn render_fencing_secrets(config: &ResolvedConfig, manifests: &mut ManifestSet) {
    let credentials = &config.control_plane.fencing.credentials;
    let index_width = credentials.len().to_string().len();
    for (index, credential) in credentials.iter().enumerate() {
        let (node_id, id_type) = identify_fenced_node(credential);
        let verification = credential.certificate_verification.as_deref().unwrap_or_default();
        let data = [
            ("address", credential.address.as_str()),
            ("certificateVerification", verification),
            ("password", credential.password.expose()),
            ("username", &credential.username),
        ];
        let name = format!("openshift-etcd/fencing-credentials-{node_id}");
        let mut secret = build_secret(&name, None, data);
        if config.release.accepts_fencing_mac_address() {
            secret = add_annotations(secret, json!({"openshift.io/fencing-credentials": id_type}));
        }
        let file_name = format!("fencing-credentials-secrets-{index:0index_width$}.yaml");
        manifests.insert(format!("openshift/99_openshift-etcd_{file_name}"), secret);
    }
}

/// The suffix of the Secret's name, and the type of identifier from which it is derived.
fn identify_fenced_node(credential: &FencingCredential) -> (String, &'static str) {
    if let Some(host_name) = &credential.host_name {
        return (host_name.clone(), "hostname");
    }
    let digits = credential.mac_address.as_deref().unwrap_or_default().replace(':', "");
    (hex::encode(Sha256::digest(digits)), "mac-address")
}

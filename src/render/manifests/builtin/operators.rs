//! Operator settings that only some clusters have.

use serde_json::{Value, json};

use super::context::{ManifestSet, RenderContext};
use super::objects::{OPERATOR_API, build_object};
use super::platform::{CsiDriverConfig, PlatformSettings};
use crate::model::install_config::ResolvedConfig;

pub(crate) fn render_operator_configs(
    context: &RenderContext,
    platform: &PlatformSettings,
    manifests: &mut ManifestSet,
) {
    if let Some(driver) = &platform.csi_driver {
        manifests.insert("manifests/cluster-csi-driver-config.yaml", build_csi_driver(driver));
    }
    if platform.has_custom_boot_image && context.release.keeps_custom_boot_images() {
        manifests.insert("manifests/90_cluster-mco-02-config.yaml", build_boot_image_opt_out());
    }
    if let Some(stream) = build_os_image_stream(context.config) {
        manifests.insert("openshift/99_osimagestream.yaml", stream);
    }
    if has_configurable_pki(context.config) {
        let body = json!({"spec": {"certificateManagement": {"mode": "Default"}}});
        let pki = build_object("config.openshift.io/v1alpha1", "PKI", "cluster", body);
        manifests.insert("manifests/cluster-pki-02-config.yaml", pki);
    }
}

/// Whether the cluster has a PKI object, whose default profile gives signers 4096-bit keys.
pub(crate) fn has_configurable_pki(config: &ResolvedConfig) -> bool {
    config.release.has_pki_config() && config.features.is_gate_enabled("ConfigurablePKI", false)
}

fn build_csi_driver(driver: &CsiDriverConfig) -> Value {
    let body = json!({
        "spec": {"managementState": "Managed", "driverConfig": driver.settings},
        "status": {"readyReplicas": 0},
    });
    build_object(OPERATOR_API, "ClusterCSIDriver", driver.name, body)
}

/// Stops the machine-config operator from replacing the boot image of MachineSets.
fn build_boot_image_opt_out() -> Value {
    let manager = json!({
        "resource": "machinesets",
        "apiGroup": "machine.openshift.io",
        "selection": {"mode": "None"},
    });
    let spec = json!({
        "logLevel": "Normal",
        "operatorLogLevel": "Normal",
        "managedBootImages": {"machineManagers": [manager]},
    });
    build_object(OPERATOR_API, "MachineConfiguration", "cluster", json!({"spec": spec}))
}

fn build_os_image_stream(config: &ResolvedConfig) -> Option<Value> {
    let stream = config.os_image_stream.as_deref().or(config.release.default_os_image_stream())?;
    let is_generally_available = config.release.defaults_os_image_stream();
    if !config.features.is_gate_enabled("OSStreams", is_generally_available) {
        return None;
    }
    let version = if is_generally_available { "v1" } else { "v1alpha1" };
    let api_version = format!("machineconfiguration.openshift.io/{version}");
    let body = json!({"spec": {"defaultStream": stream}});
    Some(build_object(&api_version, "OSImageStream", "cluster", body))
}

//! Lowers a platform's section of cluster.yaml into install-config, and sizes its machines.

mod cloud;
pub(crate) mod instance_types;
mod lowering;
pub(crate) mod machine_size;
mod pool_fields;
mod vsphere;
mod vsphere_topology;

pub(crate) use cloud::get_public_zone;
pub(crate) use lowering::report_missing_section;
pub(crate) use pool_fields::{get_pool_field, get_pool_setting, list_pool_zones};
use serde_json::json;
pub(crate) use vsphere::{GENERATED_FAILURE_DOMAIN, list_vcenter_hosts};
pub(crate) use vsphere_topology::{
    SectionTopology, TopologyKey, format_template_name, resolve_inventory_path,
};

use self::lowering::PlatformLowering;
use crate::base::diagnostics::Report;
use crate::base::yaml::Document;
use crate::model::cluster::{Cluster, Platform};

/// Sets `platform` and the other fields that depend on it, and records the origin of each value.
pub(crate) fn lower_platform(cluster: &Cluster, config: &mut Document, report: &mut Report) {
    let spec = &cluster.spec;
    let mut lowering = PlatformLowering { cluster, config, report };
    match spec.platform {
        Platform::BareMetal => lowering.set_value("platform.none", json!({}), "platform"),
        Platform::Vsphere => lowering.lower_section(spec.vsphere.as_ref(), vsphere::lower_vsphere),
        Platform::Aws => lowering.lower_section(spec.aws.as_ref(), cloud::lower_aws),
        Platform::Gcp => lowering.lower_section(spec.gcp.as_ref(), cloud::lower_gcp),
        // Azure runs the installer, with an install-config of its own.
        Platform::Aro => {}
    }
}

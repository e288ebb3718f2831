//! The cloud provider configs of 4.2.

use anyhow::{Context, Result};
use serde_json::json;

use crate::base::paths;
use crate::base::template::template;
use crate::model::install_config::resolved::{GcpPlatform, Platform, VspherePlatform};
use crate::render::manifests::builtin::cluster::PROVIDER_CONFIG_PATH;
use crate::render::manifests::builtin::context::{ManifestSet, RenderContext};
use crate::render::manifests::builtin::platform::ini::{quote_value, quote_value_if_needed};

pub(crate) fn convert_provider_config(
    context: &RenderContext,
    manifests: &mut ManifestSet,
) -> Result<()> {
    let text = match &context.config.platform {
        Platform::Gcp(gcp) => render_gcp_config(context, gcp)?,
        Platform::Vsphere(vsphere) => render_vsphere_config(context, vsphere)?,
        Platform::Aws(_) | Platform::None | Platform::Other(_) => {
            manifests.remove(PROVIDER_CONFIG_PATH);
            manifests.patch_object(paths::INFRASTRUCTURE, &json!({"spec": {"cloudConfig": null}}));
            return Ok(());
        }
    };
    manifests.patch_object(PROVIDER_CONFIG_PATH, &json!({"data": {"config": text}}));
    Ok(())
}

fn render_gcp_config(context: &RenderContext, gcp: &GcpPlatform) -> Result<String> {
    template!("manifests/legacy/gcp.conf").render(json!({
        "project": quote_value_if_needed(&gcp.project_id),
        "infra_id": context.identity.infra_id,
    }))
}

fn render_vsphere_config(context: &RenderContext, vsphere: &VspherePlatform) -> Result<String> {
    let domain = vsphere.failure_domains.first().context("platform.vsphere has no datacenter")?;
    let topology = &domain.topology;
    template!("manifests/legacy/vsphere.conf").render(json!({
        "server": quote_value_if_needed(&domain.server),
        "quoted_server": quote_value(&domain.server),
        "datacenter": quote_value_if_needed(&topology.datacenter),
        "datastore": quote_value_if_needed(topology.datastore.as_deref().unwrap_or_default()),
        "folder": context.config.cluster_name,
    }))
}

//! What each platform contributes to the manifests.

mod aws;
mod gcp;
pub(crate) mod ini;
mod settings;
mod vsphere;
mod vsphere_provider_config;

use anyhow::{Result, bail};
pub(crate) use settings::{CsiDriverConfig, PlatformSettings};

use super::context::{ManifestSet, RenderContext};
use crate::model::install_config::resolved::Platform;

/// Adds the objects that only the cluster's platform has, and returns its part of the common ones.
pub(crate) fn render_platform(
    context: &RenderContext,
    manifests: &mut ManifestSet,
) -> Result<PlatformSettings> {
    match &context.config.platform {
        Platform::None => Ok(PlatformSettings { api_type: "None", ..PlatformSettings::default() }),
        Platform::Vsphere(vsphere) => vsphere::build_vsphere_settings(context, vsphere),
        Platform::Aws(aws) => Ok(aws::build_aws_settings(context, aws)),
        Platform::Gcp(gcp) => {
            gcp::render_gcp_manifests(context, gcp, manifests);
            gcp::build_gcp_settings(context, gcp)
        }
        Platform::Other(name) => {
            bail!("the built-in renderer does not support the platform `{name}`")
        }
    }
}

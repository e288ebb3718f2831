//! Each platform's Terraform module and scripts, and Ignition in the form that its machines accept.
//!
//! The `.tf` files are fixed text. Every value goes through `terraform.tfvars.json`, so no user
//! input is ever parsed as HCL. A new install-config setting also needs an entry in
//! `validate::platform::module_support`, which rejects those that no module applies.

pub(crate) mod aro;
mod aws;
mod cloud;
mod gcp;
mod inputs;
mod outputs;
mod terraform;
mod vsphere;

use anyhow::Result;

use self::inputs::ModuleInputs;
use self::outputs::Outputs;
use crate::base::file_set::FileSet;
use crate::model::build_context::BuildContext;
use crate::model::install_config::resolved::Platform;

pub(crate) fn render_platform_files(context: &BuildContext) -> Result<FileSet> {
    let inputs = ModuleInputs::new(context);
    match &inputs.config.platform {
        Platform::Vsphere(vsphere) => vsphere::render_vsphere_files(&inputs, vsphere),
        Platform::Aws(aws) => aws::render_aws_files(&inputs, aws),
        Platform::Gcp(gcp) => gcp::render_gcp_files(&inputs, gcp),
        Platform::None | Platform::Other(_) => Ok(FileSet::default()),
    }
}

/// The platform's values for `oc-upi output`.
pub(crate) fn collect_platform_outputs(context: &BuildContext) -> Result<Outputs> {
    let inputs = ModuleInputs::new(context);
    Ok(match &inputs.config.platform {
        Platform::Vsphere(vsphere) => vsphere::collect_vsphere_outputs(&inputs, vsphere),
        Platform::Aws(aws) => aws::collect_aws_outputs(&inputs, aws),
        Platform::Gcp(gcp) => gcp::collect_gcp_outputs(&inputs, gcp),
        Platform::None | Platform::Other(_) => Outputs::new(),
    })
}

//! AWS: the Terraform module, and the files for the installer's CloudFormation templates.

mod cloudformation;
mod cloudformation_support;
mod module;
mod resources;

use anyhow::Result;

use super::cloud::{format_bucket_name, render_user_data};
use super::inputs::ModuleInputs;
use super::outputs::{Outputs, build_outputs};
use crate::base::file_set::FileSet;
use crate::model::cluster::Role;
use crate::model::install_config::resolved::AwsPlatform;

const MAX_USER_DATA_SIZE: usize = 16 << 10;

pub(crate) fn render_aws_files(inputs: &ModuleInputs, aws: &AwsPlatform) -> Result<FileSet> {
    let resources = resources::resolve_resources(inputs, aws)?;
    let mut files = module::render_terraform_module(inputs, aws, &resources)?;
    files.merge(render_user_data(inputs, &resources.bootstrap_url, MAX_USER_DATA_SIZE)?);
    files.merge(cloudformation::render_cloudformation_files(inputs, aws, &resources)?);
    Ok(files)
}

pub(crate) fn collect_aws_outputs(inputs: &ModuleInputs, aws: &AwsPlatform) -> Outputs {
    build_outputs([
        ("region", aws.region.as_str()),
        ("image", &resources::select_role_image(inputs, aws, Role::Master).unwrap_or_default()),
        ("bootstrap_bucket", &format_bucket_name(inputs)),
        ("bootstrap_ignition_url", &resources::format_s3_url(inputs)),
        ("cluster_tag", &format!("kubernetes.io/cluster/{}", inputs.infra_id())),
    ])
}

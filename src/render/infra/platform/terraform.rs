//! A Terraform root module in `infra/`.

use anyhow::Result;
use serde::Serialize;
use sha2::{Digest, Sha256};
use time::format_description::well_known::Rfc3339;

use crate::base::file_set::{FileMode, FileSet};
use crate::base::template::{Template, template};
use crate::model::build_context::{BootstrapConfig, BuildContext};

/// The variables of `terraform/cluster.tf`, followed by the platform's.
#[derive(Serialize)]
struct ClusterVariables<'a, T> {
    infra_id: &'a str,
    bootstrap_ign: Option<BootstrapIgnition>,
    #[serde(flatten)]
    platform: T,
}

#[derive(Serialize)]
struct BootstrapIgnition {
    sha256: String,
    expires: String,
}

/// Copies `sources` and writes `variables`. `None` is written as `null`, or Terraform would prompt.
pub(crate) fn render_module(sources: &[Template], variables: impl Serialize) -> Result<FileSet> {
    let mut files = FileSet::default();
    for source in sources {
        let file_name = source.name.rsplit('/').next().unwrap_or_default();
        files.add(format!("infra/{file_name}"), FileMode::Public, source.source);
    }
    let variables = serde_json::to_value(variables)?;
    // Any value under `installConfig` may come from `{env:}` or `{file:}`.
    files.add_json("infra/terraform.tfvars.json", FileMode::Private, &variables);
    Ok(files)
}

/// A module whose machines boot from this directory. Its plan fails until bootstrap.ign exists.
pub(crate) fn render_cluster_module(
    context: &BuildContext,
    sources: &[Template],
    variables: impl Serialize,
) -> Result<FileSet> {
    let bootstrap_ign = match &context.identity.bootstrap {
        Some(bootstrap) => Some(BootstrapIgnition {
            sha256: hash_bootstrap_ignition(bootstrap),
            expires: bootstrap.expires.format(&Rfc3339)?,
        }),
        None => None,
    };
    let variables = ClusterVariables {
        infra_id: &context.identity.infra_id,
        bootstrap_ign,
        platform: variables,
    };
    let sources = [sources, &[template!("terraform/cluster.tf")]].concat();
    render_module(&sources, variables)
}

pub(crate) fn hash_bootstrap_ignition(bootstrap: &BootstrapConfig) -> String {
    hex::encode(Sha256::digest(&bootstrap.bytes))
}

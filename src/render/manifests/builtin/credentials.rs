//! The credentials with which the cluster manages its platform.

use anyhow::Result;
use serde_json::json;

use super::context::ManifestSet;
use super::objects::{build_object, build_secret};
use crate::base::file_set::FileSet;
use crate::model::cloud_credentials::CloudCredentials;
use crate::model::install_config::ResolvedConfig;
use crate::model::install_config::resolved::{CredentialsMode, Platform, VspherePlatform};
use crate::render::manifests::CloudInputs;

pub(crate) const READER_ROLE_PATH: &str = "openshift/99_role-cloud-creds-secret-reader.yaml";
const SECRET_PATH: &str = "openshift/99_cloud-creds-secret.yaml";

/// On AWS and GCP the installer embeds whichever credentials it finds on its host. This replaces
/// them in its output `files` with those in `cloud`, or removes them.
pub(crate) fn replace_cloud_credentials(
    files: &mut FileSet,
    config: &ResolvedConfig,
    cloud: &CloudInputs,
) -> Result<()> {
    match config.platform {
        Platform::Aws(_) | Platform::Gcp(_) => {}
        Platform::None | Platform::Vsphere(_) | Platform::Other(_) => return Ok(()),
    }
    files.remove(SECRET_PATH);
    let mut manifests = ManifestSet::default();
    render_credentials(config, cloud, &mut manifests)?;
    if files.contains(READER_ROLE_PATH) {
        manifests.remove(READER_ROLE_PATH);
    }
    files.merge(manifests.into_files());
    Ok(())
}

/// Renders the credentials Secret, if there are credentials, and the Role that may read it.
pub(crate) fn render_credentials(
    config: &ResolvedConfig,
    cloud: &CloudInputs,
    manifests: &mut ManifestSet,
) -> Result<()> {
    let secret_name = match config.platform {
        Platform::Aws(_) => "aws-creds",
        Platform::Gcp(_) => "gcp-credentials",
        Platform::Vsphere(_) => "vsphere-creds",
        Platform::None | Platform::Other(_) => return Ok(()),
    };
    let data = build_secret_data(config, cloud)?;
    if !data.is_empty() {
        let data = data.iter().map(|(key, text)| (key.as_str(), text.as_str()));
        let secret = build_secret(&format!("kube-system/{secret_name}"), None, data);
        manifests.insert(SECRET_PATH, secret);
    }
    let rule = json!({
        "apiGroups": [""],
        "resources": ["secrets"],
        "resourceNames": [secret_name],
        "verbs": ["get"],
    });
    let role_name = format!("kube-system/{}-creds-secret-reader", config.platform.name());
    let role =
        build_object("rbac.authorization.k8s.io/v1", "Role", &role_name, json!({"rules": [rule]}));
    manifests.insert(READER_ROLE_PATH, role);
    Ok(())
}

/// Empty with `credentialsMode: Manual`, and on a cloud without `cloud.credentials`.
pub(crate) fn build_secret_data(
    config: &ResolvedConfig,
    cloud: &CloudInputs,
) -> Result<Vec<(String, String)>> {
    if config.credentials_mode == Some(CredentialsMode::Manual) {
        return Ok(Vec::new());
    }
    let file = cloud.credentials.as_ref();
    let credentials = match &config.platform {
        Platform::Vsphere(vsphere) => return Ok(list_vcenter_credentials(vsphere)),
        Platform::Aws(_) => file.map(CloudCredentials::parse_aws).transpose()?,
        Platform::Gcp(_) => file.map(CloudCredentials::parse_gcp).transpose()?,
        Platform::None | Platform::Other(_) => None,
    };
    Ok(credentials.iter().flat_map(CloudCredentials::list_secret_data).collect())
}

fn list_vcenter_credentials(vsphere: &VspherePlatform) -> Vec<(String, String)> {
    let mut data = Vec::new();
    for vcenter in &vsphere.vcenters {
        data.push((format!("{}.username", vcenter.server), vcenter.user.clone()));
        data.push((format!("{}.password", vcenter.server), vcenter.password.expose().to_owned()));
    }
    data
}

//! Rules on how an AWS or GCP cluster gets its credentials.

use crate::base::diagnostics::{Report, rules};
use crate::model::cloud_credentials::CloudCredentials;
use crate::model::cluster::{Cluster, SecretSource};
use crate::model::install_config::InstallConfig;

rules! {
    CREDENTIALS = "cloud-credentials": "A cloud cluster has no usable credentials, so its operators never finish installing.";
}

pub(crate) fn check_cloud_credentials(
    cluster: &Cluster,
    config: &InstallConfig,
    report: &mut Report,
) {
    let name = cluster.spec.platform.name();
    let section = cluster.get_field(name);
    let settings = cluster.spec.cloud_settings();
    let credentials = settings.and_then(|settings| settings.credentials.as_ref());
    let ccoctl = settings.and_then(|settings| settings.ccoctl.as_ref());
    let mode = config.get_field("credentialsMode");
    let is_manual = mode.as_text() == "Manual";
    match (credentials, ccoctl) {
        (Some(_), Some(_)) => {
            let message =
                format!("`{name}.credentials` and `{name}.ccoctl` are mutually exclusive");
            let help = "keep `ccoctl` for short-lived credentials, or `credentials` for keys";
            report.add_error(&CREDENTIALS, section.get_child("credentials"), message, help);
        }
        (None, Some(_)) if is_manual => {}
        (None, Some(_)) => {
            let message = "the manifests of `ccoctl` require `credentialsMode: Manual`";
            report.add_error(&CREDENTIALS, mode, message, "remove `credentialsMode`");
        }
        (_, None) if is_manual => {
            let message = "with `credentialsMode: Manual`, the operators get no credentials";
            let help = format!(
                "run `ccoctl {name} create-all`, and set `{name}.ccoctl` to its output directory"
            );
            report.add_error(&CREDENTIALS, mode, message, help);
        }
        (Some(source), None) => check_credentials_file(cluster, source, report),
        (None, None) => {
            let field = if section.is_set() { section } else { cluster.get_field("platform") };
            let message = "the cluster has no cloud credentials, and would never finish installing";
            let help = format!(
                "set `{name}.credentials: {{file: PATH}}` to long-lived keys, or `{name}.ccoctl` \
                 to the output directory of `ccoctl {name} create-all`"
            );
            report.add_error(&CREDENTIALS, field, message, help);
        }
    }
}

fn check_credentials_file(cluster: &Cluster, source: &SecretSource, report: &mut Report) {
    let platform = cluster.spec.platform;
    let path = format!("{}.credentials", platform.name());
    // An unreadable file is reported with the other inputs.
    let Some(file) = cluster.read_secret(source, &path, &mut Report::default()) else { return };
    if let Err(error) = CloudCredentials::parse(platform, &file) {
        let help = "specify the long-lived keys of an account for this cluster, or use `ccoctl`";
        report.add_error(&CREDENTIALS, cluster.get_field(&path), format!("{error:#}"), help);
    }
}

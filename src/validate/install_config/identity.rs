//! `apiVersion`, the cluster name and the base domain.

use super::constraints::{quote_text, quote_value, require_fields};
use crate::base::diagnostics::{Report, rules};
use crate::model::install_config::InstallConfig;
use crate::model::kubernetes::names::is_dns_name;

rules! {
    API_VERSION = "api-version": "The file is not an install-config with `apiVersion: v1`.";
    CLUSTER_NAME = "cluster-name": "The cluster name or base domain is not a valid DNS name, or violates the platform's naming rules.";
    CLUSTER_DOMAIN = "cluster-domain": "`baseDomain` already begins with the cluster name, or the cluster's domain is under `cluster.local`, which pods reserve for Services.";
}

/// Leaves room for the suffixes of resources that are named after the cluster.
const MAX_NAME_LENGTH: usize = 54;
const MAX_DNS_LABEL_LENGTH: usize = 63;
const MAX_DNS_NAME_LENGTH: usize = 253;
const ON_PREMISES_PLATFORMS: [&str; 5] =
    ["vsphere", "baremetal", "openstack", "nutanix", "powervc"];

/// Whether the file is some other Kubernetes object, to which no other rule applies.
pub(crate) fn is_kubernetes_manifest(config: &InstallConfig) -> bool {
    config.get_field("apiVersion").as_text().contains('/')
        && !config.get_field("baseDomain").is_set()
}

pub(crate) fn check_api_version(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("apiVersion");
    if is_kubernetes_manifest(config) {
        let message = format!(
            "`apiVersion`{} is that of a Kubernetes manifest, not of an install-config",
            quote_value(&field)
        );
        let help = "copy its settings into an install-config.yaml; `oc-upi proxy` and `oc-upi \
                    mirror configure` do that for a proxy and a mirror";
        report.add_error(&API_VERSION, field, message, help);
    } else if field.as_text() != "v1" {
        report.add_error(&API_VERSION, field, "`apiVersion` must be `v1`", "set `apiVersion: v1`");
    }
}

pub(crate) fn check_identity(config: &InstallConfig, report: &mut Report) {
    require_fields(&config.effective.root_field(), &["metadata.name", "baseDomain"], report);
    check_cluster_name(config, report);
    check_base_domain(config, report);
}

fn check_cluster_name(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("metadata.name");
    if let Some(help) = field.as_str().and_then(|name| find_name_violation(config, name)) {
        let message = format!("invalid cluster name{}", quote_value(&field));
        report.add_error(&CLUSTER_NAME, field, message, help);
    }
}

/// The first requirement that the cluster name `name` violates, phrased as a fix.
fn find_name_violation(config: &InstallConfig, name: &str) -> Option<String> {
    let platform = config.platform_name();
    let rejects_dots = config.release.rejects_dotted_on_premises_names()
        && ON_PREMISES_PLATFORMS.contains(&platform);
    let resembles_google = name.starts_with("goog") || name.replace('0', "o").contains("google");
    if !is_dns_name(name) {
        Some(
            "use lower-case letters, digits and hyphens, with no leading or trailing hyphen".into(),
        )
    } else if name.len() > MAX_NAME_LENGTH {
        Some(format!("use at most {MAX_NAME_LENGTH} characters"))
    } else if rejects_dots && name.contains('.') {
        Some(format!("platform `{platform}` does not allow dots; move the suffix to `baseDomain`"))
    } else if matches!(platform, "gcp" | "azure") && !name.starts_with(char::is_alphabetic) {
        Some(format!("on platform `{platform}` the name must begin with a letter"))
    } else if platform == "gcp" && resembles_google {
        Some("on GCP the name must not begin with `goog` or resemble `google`".into())
    } else {
        None
    }
}

fn check_base_domain(config: &InstallConfig, report: &mut Report) {
    let field = config.get_field("baseDomain");
    let Some(text) = field.as_str() else { return };
    let base_domain = text.strip_suffix('.').unwrap_or(text);
    let has_long_label = base_domain.split('.').any(|label| label.len() > MAX_DNS_LABEL_LENGTH);
    let api_host = format!("api-int.{}", config.cluster_domain());
    if !is_dns_name(base_domain) || has_long_label {
        let message = format!("`baseDomain`{} is not a valid DNS name", quote_value(&field));
        report.add_error(
            &CLUSTER_NAME,
            field,
            message,
            "use a lower-case name such as example.com",
        );
    } else if api_host.len() > MAX_DNS_NAME_LENGTH {
        let message = format!(
            "the cluster's api-int hostname has {} characters; the maximum is {MAX_DNS_NAME_LENGTH}",
            api_host.len()
        );
        report.add_error(&CLUSTER_NAME, field, message, "shorten the cluster name or `baseDomain`");
    } else if api_host.ends_with(".cluster.local") {
        let message =
            "the cluster's domain is under cluster.local, where pods resolve only Services";
        report.add_warning(&CLUSTER_DOMAIN, field, message, "use a different `baseDomain`");
    } else if let Some((first_label, parent_domain)) = base_domain.split_once('.')
        && first_label == config.cluster_name()
        && parent_domain.contains('.')
    {
        let message = format!(
            "`baseDomain`{} begins with the cluster name, which is prepended again",
            quote_value(&field)
        );
        let help = format!("use its parent domain{}", quote_text(&field, parent_domain));
        report.add_warning(&CLUSTER_DOMAIN, field, message, help);
    }
}

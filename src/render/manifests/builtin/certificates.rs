//! The root CA, the machine-config server's certificate and the user's trust bundle.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use time::format_description::well_known::Rfc3339;

use super::context::{ManifestSet, RenderContext};
use super::objects::{add_annotations, build_config_map, build_tls_secret, merge_fields};
use crate::base::paths;
use crate::base::pki::{self, Certificate, CertifiedKey};
use crate::model::install_config::ResolvedConfig;
use crate::model::installer_state::{InstallerState, MACHINE_CONFIG_SERVER, ROOT_CA};

pub(crate) const TRUST_BUNDLE_PATH: &str = "manifests/user-ca-bundle-config.yaml";

const CA_NAME: &str = "openshift-machine-config-operator/machine-config-server-ca";
const SERVER_SECRET_NAME: &str = "openshift-machine-config-operator/machine-config-server-tls";
const MACHINE_CONFIG_OPERATOR: &str = "Machine Config Operator";

pub(crate) fn render_certificates(
    context: &RenderContext,
    manifests: &mut ManifestSet,
    state: &mut InstallerState,
) -> Result<()> {
    let root = context.identity.get_certified_key(ROOT_CA)?;
    let server = context.identity.get_certified_key(MACHINE_CONFIG_SERVER)?;
    state.set_certified_key(ROOT_CA, "root-ca", root);
    state.set_certified_key(MACHINE_CONFIG_SERVER, "machine-config-server", server);
    let root_data = json!({"ca.crt": root.certificate});
    manifests.insert(paths::ROOT_CA_CONFIG_MAP, build_config_map("kube-system/root-ca", root_data));

    let mut server_secret = build_tls_secret(SERVER_SECRET_NAME, "Opaque", server);
    if context.release.rotates_machine_config_ca() {
        server_secret = build_rotated_secret(SERVER_SECRET_NAME, "target", server)?;
        let ca_secret = build_rotated_secret(CA_NAME, "signer", root)?;
        manifests.insert("manifests/machine-config-server-ca-secret.yaml", ca_secret);
        let ca_bundle = build_config_map(CA_NAME, json!({"ca-bundle.crt": root.certificate}));
        let ca_bundle = add_rotation_label(ca_bundle, "ca-bundle");
        manifests.insert("manifests/machine-config-server-ca-configmap.yaml", ca_bundle);
    } else if context.release.annotates_certificate_owners() {
        server_secret = add_owner_annotation(server_secret, MACHINE_CONFIG_OPERATOR);
    }
    manifests.insert("manifests/machine-config-server-tls-secret.yaml", server_secret);

    if let Some(certificates) = parse_trust_bundle(context.config)? {
        let pem: String = certificates.iter().map(Certificate::to_pem).collect();
        let mut bundle =
            build_config_map("openshift-config/user-ca-bundle", json!({"ca-bundle.crt": pem}));
        if context.release.annotates_certificate_owners() {
            bundle = add_owner_annotation(bundle, "End User");
        }
        manifests.insert(TRUST_BUNDLE_PATH, bundle);
    }
    Ok(())
}

pub(crate) fn parse_trust_bundle(config: &ResolvedConfig) -> Result<Option<Vec<Certificate>>> {
    let bundle = config.additional_trust_bundle.as_deref();
    bundle.map(pki::parse_certificates).transpose().context("parsing additionalTrustBundle")
}

fn add_owner_annotation(object: Value, owner: &str) -> Value {
    add_annotations(object, json!({"openshift.io/owning-component": owner}))
}

fn add_rotation_label(object: Value, certificate_type: &str) -> Value {
    let labels = json!({"auth.openshift.io/managed-certificate-type": certificate_type});
    let object = add_owner_annotation(object, MACHINE_CONFIG_OPERATOR);
    merge_fields(object, json!({"metadata": {"labels": labels}}))
}

/// The operator schedules the rotation by these annotations, not by the certificate.
fn build_rotated_secret(name: &str, certificate_type: &str, pair: &CertifiedKey) -> Result<Value> {
    let mut certificate = pki::parse_certificates(&pair.certificate)?
        .pop()
        .with_context(|| format!("the certificate for the Secret {name} is empty"))?;
    certificate.names.sort();
    certificate.names.dedup();
    let host_names = Some(certificate.names.join(",")).filter(|names| !names.is_empty());
    let annotations = json!({
        "auth.openshift.io/certificate-issuer": "root-ca",
        "auth.openshift.io/certificate-hostnames": host_names,
        "auth.openshift.io/certificate-not-before": certificate.not_before.format(&Rfc3339)?,
        "auth.openshift.io/certificate-not-after": certificate.not_after.format(&Rfc3339)?,
    });
    let secret = build_tls_secret(name, "kubernetes.io/tls", pair);
    Ok(add_annotations(add_rotation_label(secret, certificate_type), annotations))
}

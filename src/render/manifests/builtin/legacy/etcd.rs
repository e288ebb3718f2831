//! etcd's services and certificates, which the installer created before etcd had an operator.

use std::collections::BTreeMap;

use anyhow::Result;
use rcgen::KeyUsagePurpose::{self, DigitalSignature, KeyEncipherment};
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::base::pki::{
    CertificateAuthority, CertifiedKey, ExtendedKeyUsage, KeyEncoding, LeafSpec, RsaKey,
    RsaKeySize, SubjectName, TEN_YEARS,
};
use crate::model::install_config::ResolvedConfig;
use crate::model::installer_state::InstallerState;
use crate::render::manifests::builtin::context::{ManifestSet, RenderContext};
use crate::render::manifests::builtin::objects::{
    build_config_map, build_object, build_tls_secret,
};

/// A CA and its one client certificate.
struct EtcdSigner {
    name: &'static str,
    signer_asset: &'static str,
    client_asset: &'static str,
    client_file_stem: &'static str,
    client_key_usages: &'static [KeyUsagePurpose],
    /// The ConfigMaps that contain the CA certificate.
    bundle_names: &'static [&'static str],
}

const SIGNERS: [EtcdSigner; 2] = [
    EtcdSigner {
        name: "etcd",
        signer_asset: "*tls.EtcdSignerCertKey",
        client_asset: "*tls.EtcdSignerClientCertKey",
        client_file_stem: "etcd-client",
        client_key_usages: &[KeyEncipherment],
        bundle_names: &["etcd-ca-bundle", "etcd-serving-ca"],
    },
    EtcdSigner {
        name: "etcd-metric",
        signer_asset: "*tls.EtcdMetricSignerCertKey",
        client_asset: "*tls.EtcdMetricSignerClientCertKey",
        client_file_stem: "etcd-metric-signer-client",
        client_key_usages: &[DigitalSignature, KeyEncipherment],
        bundle_names: &["etcd-metric-serving-ca"],
    },
];

/// The signers and their clients, by their asset in the installer's state.
pub(crate) fn generate_etcd_keys(now: OffsetDateTime) -> Result<BTreeMap<String, CertifiedKey>> {
    let [etcd_key, etcd_client_key, metric_key, metric_client_key] =
        RsaKey::generate_keys([RsaKeySize::Bits2048; 4], KeyEncoding::Pkcs1)?;
    let keys = [(etcd_key, etcd_client_key), (metric_key, metric_client_key)];
    let mut pairs = BTreeMap::new();
    for (signer, (signer_key, client_key)) in SIGNERS.iter().zip(keys) {
        let common_name = format!("{}-signer", signer.name);
        let subject = SubjectName::with_unit(&common_name, "openshift");
        let authority = CertificateAuthority::from_key(signer_key, subject, now, TEN_YEARS)?;
        let client = LeafSpec {
            subject: SubjectName::with_unit(signer.name, signer.name),
            purpose: ExtendedKeyUsage::Client,
            usages: signer.client_key_usages,
            ..LeafSpec::for_server(signer.name, &[])
        };
        let client_pair = authority.issue_certificate(&client_key, &client)?;
        pairs.insert(signer.client_asset.to_owned(), client_pair);
        pairs.insert(signer.signer_asset.to_owned(), authority.pair);
    }
    Ok(pairs)
}

pub(crate) fn render_etcd(
    context: &RenderContext,
    manifests: &mut ManifestSet,
    state: &mut InstallerState,
) -> Result<()> {
    let operator = "openshift-machine-config-operator";
    manifests
        .insert(format!("manifests/04-{operator}.yaml"), build_namespace(operator, Some(operator)));
    manifests.insert("manifests/etcd-namespace.yaml", build_namespace("openshift-etcd", None));
    render_services(context.config, manifests);
    SIGNERS.iter().try_for_each(|signer| render_signer(context, signer, manifests, state))
}

fn render_signer(
    context: &RenderContext,
    signer: &EtcdSigner,
    manifests: &mut ManifestSet,
    state: &mut InstallerState,
) -> Result<()> {
    let signer_pair = context.identity.get_certified_key(signer.signer_asset)?;
    let client_pair = context.identity.get_certified_key(signer.client_asset)?;
    let signer_name = format!("{}-signer", signer.name);
    let client_name = format!("{}-client", signer.name);
    state.set_certified_key(signer.signer_asset, &signer_name, signer_pair);
    state.set_certified_key(signer.client_asset, signer.client_file_stem, client_pair);
    for (name, pair) in [(signer_name, signer_pair), (client_name, client_pair)] {
        let secret = build_tls_secret(&format!("openshift-config/{name}"), "SecretTypeTLS", pair);
        manifests.insert(format!("manifests/{name}-secret.yaml"), secret);
    }
    for name in signer.bundle_names {
        let data = json!({"ca-bundle.crt": signer_pair.certificate});
        let config_map = build_config_map(&format!("openshift-config/{name}"), data);
        manifests.insert(format!("manifests/{name}-configmap.yaml"), config_map);
    }
    Ok(())
}

fn build_namespace(name: &str, name_label: Option<&str>) -> Value {
    let labels = json!({"name": name_label, "openshift.io/run-level": "1"});
    build_object("v1", "Namespace", name, json!({"metadata": {"labels": labels}}))
}

fn render_services(config: &ResolvedConfig, manifests: &mut ManifestSet) {
    let labels = json!({"k8s-app": "etcd"});
    let client_port = json!({"name": "etcd", "port": 2379, "protocol": "TCP"});
    let metrics_port = json!({"name": "etcd-metrics", "port": 9979, "protocol": "TCP"});
    for (name, file_stem, spec) in [
        ("etcd", "etcd-service", json!({"selector": labels, "ports": [client_port, metrics_port]})),
        ("host-etcd", "etcd-host-service", json!({"clusterIP": "None", "ports": [client_port]})),
    ] {
        let body = json!({"metadata": {"labels": labels}, "spec": spec});
        let service = build_object("v1", "Service", &format!("openshift-etcd/{name}"), body);
        manifests.insert(format!("manifests/{file_stem}.yaml"), service);
    }

    // Only the host names are used; the addresses are from a CIDR that is never routed.
    let members = (0..config.control_plane.replicas).map(|index| {
        json!({"ip": format!("192.0.2.{}", index + 1), "hostname": format!("etcd-{index}")})
    });
    let annotations = json!({"alpha.installer.openshift.io/dns-suffix": config.cluster_domain()});
    let body = json!({
        "metadata": {"annotations": annotations},
        "subsets": [{"addresses": Value::from_iter(members), "ports": [client_port]}],
    });
    let endpoints = build_object("v1", "Endpoints", "openshift-etcd/host-etcd", body);
    manifests.insert("manifests/etcd-host-service-endpoints.yaml", endpoints);
}

//! What a user needs to log in to the installed cluster: the ingress CA and the console's URL.

use anyhow::Result;
use serde_json::Value;

use super::{EventSink, WaitEvent};
use crate::base::yaml::as_list;
use crate::commands::status::ObservedCluster;
use crate::model::kubernetes::target::TargetCluster;
use crate::net::kubernetes::KubernetesClient;
use crate::store::kubeconfig::Kubeconfig;

const MANAGED_CONFIG_MAPS_PATH: &str = "/api/v1/namespaces/openshift-config-managed/configmaps";
const CONSOLE_ROUTE_PATH: &str =
    "/apis/route.openshift.io/v1/namespaces/openshift-console/routes/console";

/// `oc login` reaches the OAuth server through the ingress. Only an API error is returned.
pub(super) async fn add_ingress_ca(
    client: &KubernetesClient,
    cluster: &ObservedCluster,
    report_event: EventSink<'_>,
) -> Result<()> {
    let release = &cluster.context.resolved.release;
    let name =
        if release.has_default_ingress_cert() { "default-ingress-cert" } else { "router-ca" };
    let config_map = client.get_object(&format!("{MANAGED_CONFIG_MAPS_PATH}/{name}")).await?;
    let path = &cluster.kubeconfig_path;
    let result = match config_map.as_ref().and_then(|map| map["data"]["ca-bundle.crt"].as_str()) {
        Some(bundle) => Kubeconfig::read(path).and_then(|file| file.add_authorities(bundle)),
        None => Err(anyhow::anyhow!("openshift-config-managed has no ConfigMap {name}")),
    };
    match result {
        Ok(true) => report_event(WaitEvent::IngressCaAdded { kubeconfig: path.clone() }),
        Ok(false) => {}
        Err(error) => log::warn!(
            "cannot add the ingress CA to {}, so `oc login` may not trust the cluster: {error:#}",
            path.display()
        ),
    }
    Ok(())
}

/// `None` if the cluster has no console.
pub(super) async fn find_console_url(
    client: &KubernetesClient,
    cluster: &ObservedCluster,
) -> Option<String> {
    let cluster = &cluster.context.cluster;
    if TargetCluster::from_cluster(cluster).is_capability_disabled("Console") {
        return None;
    }
    // The installer, too, only warns about this route.
    let route = client.get_object(CONSOLE_ROUTE_PATH).await.ok().flatten();
    Some(match route.as_ref().and_then(find_admitted_host) {
        Some(host) => format!("https://{host}"),
        None => {
            log::warn!("Route openshift-console/console is not admitted; run `oc get route -A`");
            format!("https://console-openshift-console.apps.{}", cluster.domain())
        }
    })
}

fn find_admitted_host(route: &Value) -> Option<&str> {
    let is_admitted = |ingress: &&Value| {
        let mut conditions = as_list(&ingress["conditions"]).iter();
        conditions.any(|condition| condition["type"] == "Admitted" && condition["status"] == "True")
    };
    as_list(&route["status"]["ingress"]).iter().find(is_admitted)?["host"].as_str()
}

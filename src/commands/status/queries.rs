//! Reads the API objects that show the install's progress. Changes nothing.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use time::OffsetDateTime;
use tokio::time::timeout;

use super::ObservedCluster;
use crate::model::build_context::BuildContext;
use crate::model::cluster_status::{
    Blocker, BlockerSubject, JoinedNodes, find_bootstrap_blocker, list_install_blockers,
    waits_for_etcd_member_removal,
};
use crate::model::csr::{CsrState, SigningRequest};
use crate::model::release::Release;
use crate::net::kubernetes::KubernetesClient;

pub(crate) const NODES_PATH: &str = "/api/v1/nodes";
const BOOTSTRAP_CONFIG_MAP_PATH: &str = "/api/v1/namespaces/kube-system/configmaps/bootstrap";
const ETCD_PATH: &str = "/apis/operator.openshift.io/v1/etcds/cluster";
const VERSION_PATH: &str = "/apis/config.openshift.io/v1/clusterversions/version";
const OPERATORS_PATH: &str = "/apis/config.openshift.io/v1/clusteroperators";
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) fn get_csrs_path(release: &Release) -> String {
    let version = if release.has_v1_certificates_api() { "v1" } else { "v1beta1" };
    format!("/apis/certificates.k8s.io/{version}/certificatesigningrequests")
}

/// Fails sooner than other requests if the API server is unreachable.
pub(crate) async fn probe_api(client: &KubernetesClient) -> Result<()> {
    let response = timeout(PROBE_TIMEOUT, client.get_object("/version")).await.ok();
    response.with_context(|| format!("no response within {} s", PROBE_TIMEOUT.as_secs()))?.map(drop)
}

/// The inventory's nodes in the cluster, and the pending CSRs.
pub(crate) async fn read_nodes(
    client: &KubernetesClient,
    cluster: &ObservedCluster,
) -> Result<(JoinedNodes, Vec<SigningRequest>)> {
    // In this order, a node that registered before a CSR was created is known to be registered.
    let objects = client.list_objects(&get_csrs_path(&cluster.context.resolved.release)).await?;
    let node_objects = client.list_objects(NODES_PATH).await?;
    let mut requests: Vec<_> =
        objects.into_iter().map(|object| SigningRequest { object }).collect();
    let joined = JoinedNodes::new(&cluster.identities, &node_objects, &requests);
    requests.retain(|request| request.get_state() == CsrState::Pending);
    Ok((joined, requests))
}

/// `None` once `wait-for bootstrap-complete` would succeed.
pub(crate) async fn read_bootstrap_blocker(
    client: &KubernetesClient,
    context: &BuildContext,
) -> Result<Option<Blocker>> {
    let config_map = client.get_object(BOOTSTRAP_CONFIG_MAP_PATH).await?.unwrap_or_default();
    let mut etcd = None;
    if waits_for_etcd_member_removal(context) {
        etcd = Some(client.get_object(ETCD_PATH).await?.unwrap_or_default());
    }
    Ok(find_bootstrap_blocker(&config_map, etcd.as_ref()))
}

/// Empty once `wait-for install-complete` would succeed.
pub(crate) async fn read_install_blockers(
    client: &KubernetesClient,
    release: &Release,
) -> Result<Vec<Blocker>> {
    let version = client.get_object(VERSION_PATH).await?;
    let operators = match version {
        Some(_) => client.list_objects(OPERATORS_PATH).await?,
        None => Vec::new(),
    };
    let version = version.unwrap_or(Value::Null);
    Ok(list_install_blockers(release, &version, &operators, OffsetDateTime::now_utc()))
}

pub(crate) fn describe_unavailable_api(problem: String) -> Blocker {
    let help = "check DNS, the load balancer's port 6443 and NO_PROXY; before bootstrap is \
                complete, run `journalctl -b -u release-image -u bootkube` on the node that bootstraps";
    Blocker { subject: BlockerSubject::Api, problem, help: help.to_owned() }
}

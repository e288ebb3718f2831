//! The polling loop that `wait` and `deploy` share.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::approver::CsrApprover;
use super::{EventSink, WaitEvent, WaitOutcome, WaitTarget, access, labels};
use crate::commands::status::{ObservedCluster, queries};
use crate::model::cluster::{Node, Role};
use crate::model::cluster_status::{Blocker, JoinedNodes, NodePhase, describe_stalled_node};
use crate::net::kubernetes::KubernetesClient;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a new node's serving CSR may follow its Ready condition.
const SERVING_CSR_TIMEOUT: Duration = Duration::from_secs(30);

/// What the API server has shown so far, for tasks that run beside the loop.
#[derive(Default)]
pub(crate) struct ClusterProgress {
    pub is_bootstrap_complete: bool,
    pub registered_node_names: HashSet<String>,
}

enum ApiState {
    Unknown,
    Available,
    Failing(String),
}

pub(crate) struct ClusterWaiter<'a> {
    cluster: &'a ObservedCluster,
    client: &'a KubernetesClient,
    target: WaitTarget,
    /// The nodes whose phases are reported and whose CSRs are approved.
    nodes: Vec<&'a Node>,
    report_event: EventSink<'a>,
    approver: CsrApprover<'a>,
    progress: watch::Sender<ClusterProgress>,
    api_state: ApiState,
    /// These three keep their values while the API server is unavailable.
    joined: JoinedNodes,
    bootstrap_blocker: Option<Blocker>,
    install_blockers: Vec<Blocker>,
    /// Each node's last reported phase, and when it was first seen.
    phases: HashMap<&'a str, (NodePhase, Instant)>,
}

impl<'a> ClusterWaiter<'a> {
    pub(crate) fn new(
        cluster: &'a ObservedCluster,
        client: &'a KubernetesClient,
        target: WaitTarget,
        nodes: Vec<&'a Node>,
        report_event: EventSink<'a>,
    ) -> Self {
        Self {
            cluster,
            client,
            target,
            nodes,
            report_event,
            approver: CsrApprover::new(cluster, client, report_event),
            progress: watch::Sender::default(),
            api_state: ApiState::Unknown,
            joined: JoinedNodes::default(),
            bootstrap_blocker: None,
            install_blockers: Vec::new(),
            phases: HashMap::new(),
        }
    }

    pub(crate) fn subscribe_to_progress(&self) -> watch::Receiver<ClusterProgress> {
        self.progress.subscribe()
    }

    /// Polls until the target is reached or `deadline` passes. No API error ends it.
    pub(crate) async fn wait_until(&mut self, deadline: Instant) -> WaitOutcome {
        if timeout_at(deadline, self.poll_until_complete()).await.is_err() {
            return WaitOutcome::TimedOut { blockers: self.list_blockers() };
        }
        for node in self.nodes.iter().filter(|node| self.lacks_serving_certificate(node)) {
            log::warn!(
                "node {} is Ready without an approved serving CSR, so `oc logs` fails for its pods; \
                 run `oc get csr`",
                node.name
            );
        }
        let console_url = match self.target {
            WaitTarget::Install => access::find_console_url(self.client, self.cluster).await,
            WaitTarget::Bootstrap | WaitTarget::Nodes => None,
        };
        WaitOutcome::Complete { target: self.target, console_url }
    }

    /// Reports each node whose phase has changed.
    pub(crate) fn report_phases(&mut self) {
        for &node in &self.nodes {
            let phase = self.cluster.get_node_phase(node, &self.joined);
            if self.phases.get(node.name.as_str()).is_none_or(|(known, _)| *known != phase) {
                self.phases.insert(&node.name, (phase, Instant::now()));
                (self.report_event)(WaitEvent::NodePhase { node: node.name.clone(), phase });
            }
        }
    }

    async fn poll_until_complete(&mut self) {
        loop {
            let result = self.poll_cluster().await;
            self.record_api_result(result.as_ref().err());
            self.report_phases();
            if matches!(result, Ok(true)) {
                return;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Returns whether the target is reached.
    async fn poll_cluster(&mut self) -> Result<bool> {
        let (client, cluster) = (self.client, self.cluster);
        if !matches!(self.api_state, ApiState::Available) {
            queries::probe_api(client).await?;
        }
        let pending;
        (self.joined, pending) = queries::read_nodes(client, cluster).await?;
        self.publish_registered_nodes();
        self.approver.review_requests(&pending, &self.nodes, &mut self.joined).await?;
        self.report_phases();
        labels::label_nodes(client, &self.nodes, &self.joined, self.report_event).await?;
        let inventory = &cluster.context.cluster.inventory;
        labels::place_routers(client, inventory, &self.joined, self.report_event).await?;

        match self.target {
            WaitTarget::Bootstrap => self.poll_bootstrap().await,
            WaitTarget::Nodes => Ok(self.has_all_nodes()),
            WaitTarget::Install => {
                self.poll_bootstrap().await?;
                let release = &cluster.context.resolved.release;
                self.install_blockers = queries::read_install_blockers(client, release).await?;
                let is_complete = self.install_blockers.is_empty() && self.has_all_nodes();
                if is_complete {
                    access::add_ingress_ca(client, cluster, self.report_event).await?;
                }
                Ok(is_complete)
            }
        }
    }

    /// Returns whether bootstrap is complete.
    async fn poll_bootstrap(&mut self) -> Result<bool> {
        if self.progress.borrow().is_bootstrap_complete {
            return Ok(true);
        }
        self.bootstrap_blocker =
            queries::read_bootstrap_blocker(self.client, &self.cluster.context).await?;
        let is_complete = self.bootstrap_blocker.is_none();
        if is_complete {
            self.progress.send_modify(|progress| progress.is_bootstrap_complete = true);
            (self.report_event)(WaitEvent::BootstrapComplete);
        }
        Ok(is_complete)
    }

    fn publish_registered_nodes(&self) {
        let names = self.nodes.iter().map(|node| &node.name);
        let names = names.filter(|name| self.joined.find_registered(name).is_some()).cloned();
        self.progress.send_modify(|progress| progress.registered_node_names = names.collect());
    }

    fn record_api_result(&mut self, error: Option<&anyhow::Error>) {
        let message = error.map(|error| format!("{error:#}"));
        match (&self.api_state, &message) {
            (ApiState::Available, None) => {}
            (ApiState::Failing(reported), Some(message)) if reported == message => {}
            (_, None) => (self.report_event)(WaitEvent::ApiAvailable),
            (_, Some(message)) => {
                (self.report_event)(WaitEvent::ApiError { message: message.clone() });
            }
        }
        self.api_state = message.map_or(ApiState::Available, ApiState::Failing);
    }

    fn has_all_nodes(&self) -> bool {
        self.nodes.iter().filter(|node| node.role != Role::Bootstrap).all(|node| {
            let Some((NodePhase::Ready, since)) = self.phases.get(node.name.as_str()) else {
                return false;
            };
            !self.lacks_serving_certificate(node) || since.elapsed() > SERVING_CSR_TIMEOUT
        })
    }

    fn lacks_serving_certificate(&self, node: &Node) -> bool {
        self.target != WaitTarget::Bootstrap && self.joined.lacks_serving_certificate(&node.name)
    }

    /// Causes come before their effects: the least advanced nodes, then the cluster's conditions.
    fn list_blockers(&self) -> Vec<Blocker> {
        let mut stalled: Vec<_> = (self.nodes.iter())
            .map(|&node| (self.cluster.get_node_phase(node, &self.joined), node))
            .filter(|(phase, node)| self.is_stalled(node, *phase))
            .collect();
        stalled.sort_by_key(|(phase, _)| *phase);
        let mut blockers: Vec<_> =
            (stalled.into_iter()).map(|(phase, node)| self.describe_node(node, phase)).collect();
        blockers.extend(match &self.api_state {
            ApiState::Available => None,
            ApiState::Unknown => Some(queries::describe_unavailable_api("no response".to_owned())),
            ApiState::Failing(message) => Some(queries::describe_unavailable_api(message.clone())),
        });
        blockers.extend(self.bootstrap_blocker.iter().chain(&self.install_blockers).cloned());
        blockers
    }

    fn describe_node(&self, node: &Node, phase: NodePhase) -> Blocker {
        let mut blocker =
            describe_stalled_node(node, phase, self.joined.find_registered(&node.name));
        if phase < NodePhase::ClientCsrApproved
            && let Some((_, rejection)) = self.cluster.install_state.get_events(node).last_rejection
        {
            blocker.problem += &format!("; the boot server rejected a request: {rejection}");
        }
        blocker
    }

    fn is_stalled(&self, node: &Node, phase: NodePhase) -> bool {
        match node.role {
            // Once the API server has answered, the bootstrap node has done its part.
            Role::Bootstrap => {
                phase < NodePhase::Installed
                    && self.target != WaitTarget::Nodes
                    && self.bootstrap_blocker.is_none()
                    && !self.progress.borrow().is_bootstrap_complete
            }
            Role::Worker if self.target == WaitTarget::Bootstrap => false,
            Role::Master | Role::Arbiter | Role::Worker => {
                phase < NodePhase::Ready || self.lacks_serving_certificate(node)
            }
        }
    }
}

//! The client of an OpenShift update service, which lists a channel's releases and updates.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::{Context, Result};
use reqwest::Method;
use reqwest::header::ACCEPT;
use semver::Version;
use serde::Deserialize;

use super::http::{HttpClient, RequestError};

// The URLs are those of openshift/oc-mirror 2f880fbc2c (`cincinnati/download.go`, `release/const.go`).
pub(crate) const OCP_UPDATE_SERVICE_URL: &str =
    "https://api.openshift.com/api/upgrades_info/v1/graph";
pub(crate) const OKD_UPDATE_SERVICE_URL: &str = "https://origin-release.ci.openshift.org/graph";
pub(crate) const GRAPH_DATA_URL: &str = "https://api.openshift.com/api/upgrades_info/graph-data";
const MAX_GRAPH_BYTES: usize = 64 << 20;

/// The releases of a channel, and the updates between them that have no known risk.
#[derive(Clone, Default)]
pub(crate) struct UpdateGraph {
    releases: BTreeMap<Version, GraphRelease>,
}

#[derive(Clone, Default)]
struct GraphRelease {
    image: String,
    updates: BTreeSet<Version>,
}

#[derive(Deserialize)]
struct GraphDocument {
    nodes: Vec<GraphNode>,
    /// Pairs of indexes into `nodes`.
    #[serde(default)]
    edges: Vec<(usize, usize)>,
}

#[derive(Deserialize)]
struct GraphNode {
    version: String,
    #[serde(default)]
    payload: String,
}

/// `architecture` is a Go name or `multi`. An unknown channel has no releases.
pub(crate) async fn fetch_update_graph(
    client: &HttpClient,
    url: &str,
    channel: &str,
    architecture: &str,
) -> Result<UpdateGraph> {
    let query = [("channel", channel), ("arch", architecture)];
    let body = client.retry_transient(|| async {
        let request = client.build_request(Method::GET, url).query(&query);
        let response = client.send_request(request.header(ACCEPT, "application/json")).await?;
        if !response.status().is_success() {
            return Err(RequestError::from_response(response).await.into());
        }
        client.read_body(response, MAX_GRAPH_BYTES).await
    });
    let document = serde_json::from_slice(&body.await?)
        .with_context(|| format!("parsing the update graph from {url}"))?;
    Ok(UpdateGraph::from_document(document))
}

impl UpdateGraph {
    fn from_document(document: GraphDocument) -> Self {
        let mut graph = Self::default();
        let mut versions = Vec::new();
        for node in document.nodes {
            let version = Version::parse(&node.version).ok();
            let release = GraphRelease { image: node.payload, updates: BTreeSet::new() };
            graph.releases.extend(version.clone().map(|version| (version, release)));
            versions.push(version);
        }
        for (from, to) in document.edges {
            if let (Some(Some(from)), Some(Some(to))) = (versions.get(from), versions.get(to)) {
                graph.releases.entry(from.clone()).or_default().updates.insert(to.clone());
            }
        }
        graph
    }

    /// In ascending order.
    pub(crate) fn iter_versions(&self) -> impl DoubleEndedIterator<Item = &Version> {
        self.releases.keys()
    }

    /// The release image, by digest.
    pub(crate) fn find_image(&self, version: &Version) -> Option<&str> {
        self.releases.get(version).map(|release| release.image.as_str())
    }

    /// Adds the releases and updates of `other`.
    pub(crate) fn merge_graph(&mut self, other: &Self) {
        for (version, release) in &other.releases {
            let merged = self.releases.entry(version.clone()).or_insert_with(|| release.clone());
            merged.updates.extend(release.updates.iter().cloned());
        }
    }

    pub(crate) fn retain_releases(&mut self, predicate: impl Fn(&Version) -> bool) {
        self.releases.retain(|version, _| predicate(version));
    }

    /// The versions of the path with the fewest updates, including both ends. Of several such
    /// paths, the one through the newest versions.
    pub(crate) fn find_shortest_path(
        &self,
        start: &Version,
        end: &Version,
    ) -> Option<Vec<Version>> {
        let (start, _) = self.releases.get_key_value(start)?;
        let mut predecessors = BTreeMap::from([(start, None)]);
        let mut queue = VecDeque::from([start]);
        while let Some(current) = queue.pop_front() {
            for next in self.releases[current].updates.iter().rev() {
                if self.releases.contains_key(next) && !predecessors.contains_key(next) {
                    predecessors.insert(next, Some(current));
                    queue.push_back(next);
                }
            }
        }
        let (&end, _) = predecessors.get_key_value(end)?;
        let mut path: Vec<_> =
            std::iter::successors(Some(end), |version| predecessors[version]).cloned().collect();
        path.reverse();
        Some(path)
    }
}

//! Assigns each node to a zone (AWS, GCP) or failure domain (vSphere).
//!
//! The result is stored in the build record, so that adding, removing or reordering nodes never
//! moves another node. If install-config lists no zones, only Terraform knows them, and a placement
//! is `#N`: the zone with index N, modulo their number.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use indexmap::IndexSet;

use crate::model::cluster::{Cluster, Node, Platform, Role};
use crate::model::install_config::InstallConfig;
use crate::model::install_config::platform::list_pool_zones;
use crate::model::install_config::resolved::FLAT_FAILURE_DOMAIN;

const ZONE_INDEX_PREFIX: char = '#';

/// Maps each node's name to its placement. Empty on platforms without zones.
///
/// A node's explicit `zone` takes precedence, then its entry in `recorded` if that zone still
/// exists. Any other node gets the zone with the fewest nodes of its role. With an empty `recorded`,
/// the nodes of each role get the zones round-robin, as in directories that have no placements.
pub(crate) fn assign_placements(
    cluster: &Cluster,
    config: &InstallConfig,
    recorded: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>> {
    let mut placements = BTreeMap::new();
    let Some(available) = AvailableZones::new(cluster.spec.platform, config) else {
        return Ok(placements);
    };
    for role in [Role::Bootstrap, Role::Master, Role::Worker] {
        let nodes: Vec<_> = cluster.inventory.iter_role(role).collect();
        let candidates = available.list_candidates(&list_pool_zones(config, role), nodes.len());
        let mut assigned: Vec<_> =
            nodes.iter().map(|node| available.find_fixed_placement(node, recorded)).collect();
        for (index, node) in nodes.iter().enumerate() {
            let placement = match assigned[index] {
                Some(placement) => Some(placement),
                None if recorded.is_empty() => select_round_robin(&candidates, index),
                None => select_least_used(&candidates, &assigned),
            };
            let placement = placement.with_context(|| {
                format!("install-config has no failure domain for node {}", node.name)
            })?;
            assigned[index] = Some(placement);
            placements.insert(node.name.clone(), placement.to_owned());
        }
    }
    Ok(placements)
}

/// The N of a placement `#N`. `None` for the name of a zone.
pub(crate) fn parse_zone_index(placement: &str) -> Option<usize> {
    placement.strip_prefix(ZONE_INDEX_PREFIX)?.parse().ok()
}

enum AvailableZones<'a> {
    /// The failure domains, or the zones of all machine pools.
    Listed(IndexSet<&'a str>),
    /// Terraform looks the zones of this region up.
    InRegion(&'a str),
}

impl<'a> AvailableZones<'a> {
    fn new(platform: Platform, config: &'a InstallConfig) -> Option<Self> {
        match platform {
            Platform::BareMetal | Platform::Aro => None,
            Platform::Vsphere if config.release.has_vsphere_failure_domains() => {
                let domains = config.get_field("platform.vsphere.failureDomains").iter_items();
                Some(Self::Listed(
                    domains.map(|domain| domain.get_child("name").as_text()).collect(),
                ))
            }
            Platform::Vsphere => Some(Self::Listed(IndexSet::from([FLAT_FAILURE_DOMAIN]))),
            Platform::Aws | Platform::Gcp => {
                let zones: IndexSet<_> = [Role::Master, Role::Worker]
                    .into_iter()
                    .flat_map(|role| list_pool_zones(config, role))
                    .collect();
                if zones.is_empty() {
                    let section = config.get_field("platform").get_child(platform.name());
                    Some(Self::InRegion(section.get_child("region").as_text()))
                } else {
                    Some(Self::Listed(zones))
                }
            }
        }
    }

    fn contains(&self, placement: &str) -> bool {
        match self {
            Self::Listed(zones) => zones.contains(placement),
            Self::InRegion(region) => {
                placement.starts_with(region) || parse_zone_index(placement).is_some()
            }
        }
    }

    fn find_fixed_placement<'b>(
        &self,
        node: &'b Node,
        recorded: &'b BTreeMap<String, String>,
    ) -> Option<&'b str> {
        let previous = recorded.get(&node.name).filter(|placement| self.contains(placement));
        node.settings.zone.as_ref().or(previous).map(String::as_str)
    }

    /// The placements to choose from for `node_count` nodes whose pool lists `pool_zones`.
    fn list_candidates(&self, pool_zones: &[&str], node_count: usize) -> Vec<String> {
        match self {
            Self::Listed(zones) => {
                let of_pool = pool_zones.iter().filter(|zone| zones.contains(**zone));
                let mut candidates: Vec<_> = of_pool.map(|zone| (*zone).to_owned()).collect();
                if candidates.is_empty() {
                    candidates.extend(zones.iter().map(|zone| (*zone).to_owned()));
                }
                candidates
            }
            // Consecutive indexes are balanced for any number of zones.
            Self::InRegion(_) => {
                (0..node_count).map(|index| format!("{ZONE_INDEX_PREFIX}{index}")).collect()
            }
        }
    }
}

fn select_round_robin(candidates: &[String], index: usize) -> Option<&str> {
    candidates.get(index.checked_rem(candidates.len())?).map(String::as_str)
}

/// Of equally used candidates, the first.
fn select_least_used<'a>(candidates: &'a [String], assigned: &[Option<&str>]) -> Option<&'a str> {
    candidates.iter().map(String::as_str).min_by_key(|candidate| {
        assigned.iter().filter(|placement| **placement == Some(*candidate)).count()
    })
}

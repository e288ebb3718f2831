//! Checks on a PodDisruptionBudget.

use serde_json::Value;

use super::object_index::ObjectIndex;
use super::selector::LabelSelector;
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::as_text;
use crate::model::kubernetes::object::KubernetesObject;

rules! {
    MAX_UNAVAILABLE = "pdb-max-unavailable": "A disruption budget allows no eviction, which blocks node drains and updates.";
    MIN_AVAILABLE = "pdb-min-available": "A disruption budget requires every replica, which blocks node drains and updates.";
    EVICTION_POLICY = "pdb-unhealthy-pod-eviction-policy": "A disruption budget does not specify whether unhealthy pods may be evicted.";
}

#[derive(Clone, Copy)]
enum PodCount {
    Absolute(i64),
    Percent(i64),
}

impl PodCount {
    fn parse(value: &Value) -> Option<Self> {
        match as_text(value).strip_suffix('%') {
            Some(percent) => percent.parse().ok().map(Self::Percent),
            None => value.as_i64().or_else(|| as_text(value).parse().ok()).map(Self::Absolute),
        }
    }

    /// Kubernetes rounds a percentage up.
    fn covers_all(self, replica_count: i64) -> bool {
        match self {
            Self::Absolute(count) => replica_count <= count,
            Self::Percent(percent) => {
                let replica_count = replica_count as f64;
                replica_count <= (replica_count * (percent as f64 / 100.0)).ceil()
            }
        }
    }
}

pub(super) fn check_disruption_budget<'a>(
    budget: &'a KubernetesObject,
    index: &ObjectIndex<'a>,
    report: &mut Report,
) {
    check_max_unavailable(budget, report);
    if !budget.spec()["minAvailable"].is_null() {
        check_min_available(budget, index, report);
    }
    let policy = budget.get_field("spec.unhealthyPodEvictionPolicy");
    if !policy.is_set() {
        let help = "set unhealthyPodEvictionPolicy, usually to AlwaysAllow";
        report.add_warning(
            &EVICTION_POLICY,
            policy,
            "an unhealthy pod may block a node drain",
            help,
        );
    }
}

fn check_max_unavailable(budget: &KubernetesObject, report: &mut Report) {
    let field = budget.get_field("spec.maxUnavailable");
    let is_quoted_number = field.as_str().is_some_and(|text| !text.ends_with('%'));
    let message = match PodCount::parse(field.value).filter(|_| !is_quoted_number) {
        Some(PodCount::Absolute(0) | PodCount::Percent(0)) => "maxUnavailable allows no eviction",
        None if field.is_set() => "maxUnavailable is neither a number nor a percentage",
        _ => return,
    };
    let help = "allow at least one pod, as in `maxUnavailable: 1`";
    report.add_warning(&MAX_UNAVAILABLE, field, message, help);
}

fn check_min_available<'a>(
    budget: &'a KubernetesObject,
    index: &ObjectIndex<'a>,
    report: &mut Report,
) {
    let field = budget.get_field("spec.minAvailable");
    let help = "require fewer pods than the workload has, or use `maxUnavailable: 1`";
    let (min_available, selector) = match parse_min_available(budget) {
        Ok(parsed) => parsed,
        Err(message) => return report.add_warning(&MIN_AVAILABLE, field, message, help),
    };
    for workload in index.find_workloads(budget.namespace(), &selector) {
        if min_available.covers_all(index.get_min_replica_count(workload)) {
            let message = format!("minAvailable requires every replica of {}", workload.id());
            report.add_warning(&MIN_AVAILABLE, &field, message, help);
        }
    }
}

/// Fails if the budget is wrong whichever workloads it selects.
fn parse_min_available(
    budget: &KubernetesObject,
) -> Result<(PodCount, LabelSelector<'_>), &'static str> {
    let min_available = PodCount::parse(&budget.spec()["minAvailable"])
        .ok_or("minAvailable is neither a number nor a percentage")?;
    if matches!(min_available, PodCount::Percent(100)) {
        return Err("minAvailable requires every pod");
    }
    let selector = &budget.spec()["selector"];
    if selector.is_null() {
        return Err("the disruption budget has no selector");
    }
    let selector =
        LabelSelector::new(selector).ok_or("the disruption budget's selector is malformed")?;
    Ok((min_available, selector))
}

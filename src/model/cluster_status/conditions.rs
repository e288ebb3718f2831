//! The conditions of `openshift-install wait-for`.
//!
//! Source: openshift/installer ca2b0eb131, `cmd/openshift-install/create.go` and
//! `command/waitfor.go`. The predicates on `Release` say which releases have each.

use serde_json::Value;
use time::format_description::well_known::Rfc3339;
use time::{Duration, OffsetDateTime};

use super::{Blocker, BlockerSubject};
use crate::base::format::sanitize_text;
use crate::base::yaml::{as_list, as_text};
use crate::model::build_context::BuildContext;
use crate::model::release::Release;

/// How long an operator must have had `Progressing=False`.
const STABILITY_PERIOD: Duration = Duration::seconds(30);

/// The entry of `status.conditions` with one type, which may be missing.
pub(super) struct Condition<'a> {
    name: &'static str,
    entry: &'a Value,
}

impl<'a> Condition<'a> {
    pub(super) fn find_in(object: &'a Value, name: &'static str) -> Self {
        let entries = as_list(&object["status"]["conditions"]);
        let entry = entries.iter().find(|entry| entry["type"] == name);
        Self { name, entry: entry.unwrap_or(&Value::Null) }
    }

    pub(super) fn is_true(&self) -> bool {
        self.entry["status"] == "True"
    }

    fn is_false(&self) -> bool {
        self.entry["status"] == "False"
    }

    /// `Available=False: MESSAGE`, on one line and without control characters.
    pub(super) fn format_summary(&self) -> String {
        let Some(status) = self.entry["status"].as_str() else {
            return format!("it has no {} condition yet", self.name);
        };
        let summary = match as_text(&self.entry["message"]) {
            "" => format!("{}={status}", self.name),
            message => format!("{}={status}: {message}", self.name),
        };
        sanitize_text(&summary.replace('\n', " "))
    }
}

pub(crate) fn waits_for_etcd_member_removal(context: &BuildContext) -> bool {
    let release = &context.resolved.release;
    release.waits_for_etcd_member_removal()
        || (release.waits_for_single_node_etcd() && context.cluster.inventory.master_count() == 1)
}

/// Judges the ConfigMap `kube-system/bootstrap`, and the Etcd `cluster` if the release waits for it.
/// A missing object is `null`.
pub(crate) fn find_bootstrap_blocker(config_map: &Value, etcd: Option<&Value>) -> Option<Blocker> {
    let (problem, help) = if config_map["data"]["status"] != "complete" {
        (
            "ConfigMap kube-system/bootstrap does not have `status: complete`".to_owned(),
            "on the node that bootstraps, run `journalctl -b -u bootkube`; \
             `openshift-install gather bootstrap` collects all logs",
        )
    } else {
        let condition = Condition::find_in(etcd?, "EtcdBootstrapMemberRemoved");
        if condition.is_true() {
            return None;
        }
        (
            format!("etcd still has the bootstrap member: {}", condition.format_summary()),
            "keep the bootstrap node running, and run `oc describe etcd cluster`",
        )
    };
    Some(Blocker { subject: BlockerSubject::Bootstrap, problem, help: help.to_owned() })
}

/// Judges the ClusterVersion, which is `null` if it is missing, and the ClusterOperators.
pub(crate) fn list_install_blockers(
    release: &Release,
    version: &Value,
    operators: &[Value],
    now: OffsetDateTime,
) -> Vec<Blocker> {
    let version_problem = find_version_problem(release, version);
    let operator_blockers = operators.iter().filter_map(|operator| {
        // An unhealthy operator blocks only through the ClusterVersion, but is the likely cause.
        let problem = (version_problem.as_ref().and_then(|_| find_health_problem(operator)))
            .or_else(|| find_stability_problem(release, operator, now))?;
        let name = as_text(&operator["metadata"]["name"]).to_owned();
        let help = format!("run `oc describe clusteroperator {name}`");
        Some(Blocker { subject: BlockerSubject::Operator { name }, problem, help })
    });
    let mut blockers: Vec<_> = operator_blockers.collect();
    blockers.extend(version_problem.map(|problem| Blocker {
        subject: BlockerSubject::ClusterVersion,
        problem,
        help: "run `oc get clusterversion,clusteroperators`".to_owned(),
    }));
    blockers
}

fn find_version_problem(release: &Release, version: &Value) -> Option<String> {
    let [available, failing, progressing] =
        ["Available", "Failing", "Progressing"].map(|name| Condition::find_in(version, name));
    let is_settled = failing.is_false() && progressing.is_false();
    if available.is_true() && (is_settled || !release.waits_for_settled_version()) {
        return None;
    }
    let cause = [&failing, &progressing].into_iter().find(|condition| !condition.is_false());
    Some(cause.unwrap_or(&available).format_summary())
}

fn find_health_problem(operator: &Value) -> Option<String> {
    let [available, degraded] =
        ["Available", "Degraded"].map(|name| Condition::find_in(operator, name));
    if degraded.is_true() {
        return Some(degraded.format_summary());
    }
    (!available.is_true()).then(|| available.format_summary())
}

fn find_stability_problem(
    release: &Release,
    operator: &Value,
    now: OffsetDateTime,
) -> Option<String> {
    if !release.waits_for_stable_operators() {
        return None;
    }
    let progressing = Condition::find_in(operator, "Progressing");
    if !progressing.is_false() {
        return Some(progressing.format_summary());
    }
    let since = OffsetDateTime::parse(as_text(&progressing.entry["lastTransitionTime"]), &Rfc3339);
    since.is_ok_and(|since| now - since <= STABILITY_PERIOD).then(|| {
        format!("it stopped progressing less than {} s ago", STABILITY_PERIOD.whole_seconds())
    })
}

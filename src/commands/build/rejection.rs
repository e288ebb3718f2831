//! Explains why a sealed directory rejects a change, and how to apply it safely.

use std::fmt::Write;
use std::path::Path;

use super::action::Rejection;
use crate::base::format::format_truncated_list;
use crate::model::snapshot::{
    CLOUD_CREDENTIALS_KEY, IdentityChange, MASTERS_SCHEDULABLE_KEY, MasterChange, NodeRecord,
    PUBLIC_ZONE_KEY, RELEASE_KEY,
};

/// Every message that mentions `--fresh` states its consequence with this text.
pub(super) const FRESH_HELP: &str = "create a new cluster with `oc-upi build --fresh`, after which \
    installed nodes are erased at their next network boot and Terraform replaces its machines";

/// How a running cluster gets each setting, by the prefix of its key. The first match applies.
const SETTING_COMMANDS: [(&str, &str); 18] = [
    ("workers", "oc -n openshift-machine-api scale machineset NAME --replicas COUNT"),
    (RELEASE_KEY, "oc adm upgrade --to VERSION"),
    (MASTERS_SCHEDULABLE_KEY, "oc edit scheduler/cluster"),
    (CLOUD_CREDENTIALS_KEY, "oc -n kube-system edit secret/aws-creds, or secret/gcp-credentials"),
    (PUBLIC_ZONE_KEY, "oc edit dns.config/cluster"),
    (
        "pullSecret",
        "oc -n openshift-config set data secret/pull-secret --from-file=.dockerconfigjson=FILE",
    ),
    ("sshKey", "oc edit machineconfig/99-master-ssh machineconfig/99-worker-ssh"),
    ("proxy", "oc edit proxy/cluster"),
    ("additionalTrustBundlePolicy", "oc edit proxy/cluster"),
    ("additionalTrustBundle", "oc -n openshift-config edit configmap/user-ca-bundle"),
    ("imageDigestSources", "oc edit imagedigestmirrorset"),
    ("imageContentSources", "oc edit imagecontentsourcepolicy"),
    (
        "networking.machineNetwork",
        "with a proxy, add the CIDR to noProxy with oc edit proxy/cluster",
    ),
    ("platform.vsphere.failureDomains", "oc edit infrastructure/cluster"),
    (
        "platform.vsphere",
        "oc -n kube-system edit secret/vsphere-creds, or oc edit infrastructure/cluster",
    ),
    ("patches", "oc edit the patched objects"),
    ("manifests/", "oc apply or oc delete this object"),
    ("openshift/", "oc apply or oc delete this object"),
];

const MAX_LISTED_SETTINGS: usize = 30;

pub(super) fn describe_rejection(rejection: &Rejection, root: &Path) -> String {
    let sealed = format!("{} describes a cluster that may be running", root.display());
    match rejection {
        Rejection::Identity(changes) => format!(
            "{sealed}, and its identity can't change:{}\nhelp: undo the edit, or {FRESH_HELP}",
            format_lines(changes.iter().map(describe_identity_change))
        ),
        Rejection::Masters(changes) => format!(
            "{sealed}, and this edit would remove or add an etcd member:{}\n\
             help: undo the edit. To replace a master, which erases its disk, pass `--replace-node \
             NAME` to `oc-upi build`; an installed cluster accepts one master at a time",
            format_lines(changes.iter().map(describe_master_change))
        ),
        Rejection::Settings(keys) => format!(
            "{sealed}, and these cluster settings differ from those it was installed with:{}\n\
             help: `oc-upi build --nodes-only` applies only the node changes, and you change these \
             settings on the running cluster as listed. Otherwise undo the edit, or {FRESH_HELP}",
            format_setting_commands(keys)
        ),
        Rejection::SeveralMasters(names) => format!(
            "replacing the masters {} together would lose the etcd quorum\n\
             help: replace one master, wait until it is Ready and an etcd member, then replace the next",
            format_truncated_list(names)
        ),
        Rejection::PendingMasters(names) => format!(
            "replacing another master would lose the etcd quorum, since {} has not been \
             reinstalled yet\n\
             help: boot it and wait until it is an etcd member. If it was installed without `oc-upi \
             serve`, or named by mistake, run `oc-upi build` with `--keep-node NAME` first",
            format_truncated_list(names)
        ),
        Rejection::MovedWorkers(names) => format!(
            "{sealed}, and another zone for {} requires a new machine\n\
             help: undo the edit, or drain the node and pass `--replace-node NAME` to `oc-upi build`",
            format_truncated_list(names)
        ),
        Rejection::OnlyMaster(name) => format!(
            "{name} is the only master, so replacing it would destroy the cluster\n\
             help: undo the edit, or {FRESH_HELP}"
        ),
        Rejection::UnknownNode(name) => {
            format!(
                "the cluster file has no node named {name}; check --replace-node and --keep-node"
            )
        }
    }
}

pub(super) fn describe_skipped_settings(keys: &[String]) -> String {
    format!(
        "--nodes-only did not apply these cluster settings; change them on the running cluster:{}",
        format_setting_commands(keys)
    )
}

/// One indented line for each setting, with the way to change it on a running cluster.
fn format_setting_commands(keys: &[String]) -> String {
    let listed = keys.iter().take(MAX_LISTED_SETTINGS).map(|key| {
        let command = SETTING_COMMANDS.iter().find(|(prefix, _)| key.starts_with(prefix));
        format!(
            "{key}: {}",
            command.map_or("no single oc command changes it", |(_, command)| command)
        )
    });
    let omitted_count = keys.len().saturating_sub(MAX_LISTED_SETTINGS);
    format_lines(listed.chain((omitted_count > 0).then(|| format!("and {omitted_count} more"))))
}

fn format_lines(lines: impl Iterator<Item = String>) -> String {
    lines.fold(String::new(), |mut text, line| {
        // Writing to a `String` can't fail.
        let _ = write!(text, "\n  {line}");
        text
    })
}

fn describe_identity_change(change: &IdentityChange) -> String {
    let recorded = change.recorded.as_deref().unwrap_or("(unset)");
    let requested = change.requested.as_deref().unwrap_or("(unset)");
    format!("{} changes from {recorded} to {requested}", change.key)
}

fn describe_master_change(change: &MasterChange) -> String {
    match (
        change.recorded.as_ref().map(describe_node),
        change.requested.as_ref().map(describe_node),
    ) {
        (Some(recorded), Some(requested)) => format!("{recorded} becomes {requested}"),
        (Some(recorded), None) => format!("{recorded} is removed"),
        (None, requested) => format!("{} is added", requested.unwrap_or_default()),
    }
}

/// `master cp1 (192.0.2.11, 52:54:00:c0:02:0b, zone east)`.
fn describe_node(node: &NodeRecord) -> String {
    let mut details: Vec<_> = node.addresses.iter().map(ToString::to_string).collect();
    details.extend(node.mac.clone());
    details.extend(node.placement.iter().map(|zone| format!("zone {zone}")));
    let description = format!("{} {}", node.role.name(), node.name);
    if details.is_empty() { description } else { format!("{description} ({})", details.join(", ")) }
}

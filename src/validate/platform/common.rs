//! Rules and helpers that apply to several platforms.

use crate::base::diagnostics::{Report, rules};
use crate::base::secret::is_secret_key;
use crate::base::yaml::Field;
use crate::model::cluster::{Cluster, Platform};
use crate::model::release::Architecture;

rules! {
    ARCHITECTURE = "platform-architecture": "The platform has no RHCOS image for the cluster's architecture.";
    ZONE = "node-zone": "A node's zone is not one of the cluster's zones or failure domains.";
    UNUSED = "unused-on-platform": "A setting has no effect on the cluster's platform.";
    IDENTIFIER = "cloud-identifier": "An ID or name does not have the format that the platform requires.";
}

pub(super) fn check_common_settings(cluster: &Cluster, report: &mut Report) {
    for other in [Platform::Vsphere, Platform::Aws, Platform::Gcp, Platform::Aro] {
        if other != cluster.spec.platform {
            let help = format!("remove the section, or set `platform: {}`", other.name());
            warn_unused_field(cluster, &cluster.get_field(other.name()), &help, report);
        }
    }
    check_architecture(cluster, report);
}

fn check_architecture(cluster: &Cluster, report: &mut Report) {
    let spec = &cluster.spec;
    let supported: &[Architecture] = match spec.platform {
        Platform::BareMetal => return,
        Platform::Vsphere | Platform::Aro => &[Architecture::Amd64],
        Platform::Aws | Platform::Gcp => &[Architecture::Amd64, Architecture::Arm64],
    };
    if !supported.contains(&spec.architecture) {
        let message = format!(
            "`platform: {}` does not support the architecture {}",
            spec.platform.name(),
            spec.architecture.go_name()
        );
        let names: Vec<_> = supported.iter().map(|architecture| architecture.go_name()).collect();
        let help = format!("use {}", names.join(" or "));
        report.add_error(&ARCHITECTURE, cluster.get_field("architecture"), message, help);
    }
}

/// Reports control characters anywhere in `field`. No platform accepts them in a name, and a line
/// break would add a line to the cloud provider config.
pub(super) fn check_control_characters(field: &Field, report: &mut Report) {
    if let Some(character) = field.as_text().chars().find(|character| character.is_control()) {
        let message = format!(
            "`{}` contains the control character `{}`",
            field.location().path,
            character.escape_default()
        );
        let help = "remove it; a YAML block scalar (`|` or `>`) ends in a line break";
        // A field of cluster.yaml may be lowered to several of install-config.
        if !has_finding_at(report, field) {
            report.add_error(&IDENTIFIER, field, message, help);
        }
    }
    let entries = field.iter_entries().filter(|(key, _)| !is_secret_key(key));
    for child in field.iter_items().chain(entries.map(|(_, child)| child)) {
        check_control_characters(&child, report);
    }
}

pub(super) fn has_finding_at(report: &Report, field: &Field) -> bool {
    let path = field.location().path;
    report.iter_errors().any(|finding| finding.location.path == path)
}

pub(super) fn warn_unused_field(cluster: &Cluster, field: &Field, help: &str, report: &mut Report) {
    if field.is_set() {
        let platform = cluster.spec.platform.name();
        let message = format!("`{}` has no effect on `platform: {platform}`", field.path);
        report.add_warning(&UNUSED, field.location().with_key_focus(), message, help);
    }
}

/// Each field that sets the node setting `key`: in `nodeDefaults`, and in the nodes.
pub(super) fn find_node_settings<'a>(
    cluster: &'a Cluster,
    key: &'a str,
) -> impl Iterator<Item = Field<'a>> {
    let parents = std::iter::once(cluster.get_field("nodeDefaults"))
        .chain(cluster.get_field("nodes").iter_items());
    parents.map(move |parent| parent.get_child(key)).filter(Field::is_set)
}

/// Reports each node's `zone` that is not in `zones`, which the section lists under `list_key`.
pub(super) fn check_node_zones(
    cluster: &Cluster,
    zones: &[&str],
    list_key: &str,
    report: &mut Report,
) {
    let list_path = format!("{}.{list_key}", cluster.spec.platform.name());
    for zone in find_node_settings(cluster, "zone").filter(|zone| !zones.contains(&zone.as_text()))
    {
        let message = format!("the zone `{}` is not in `{list_path}`", zone.as_text());
        let help = if zones.is_empty() {
            format!("list it in `{list_path}`")
        } else {
            format!("use one of: {}", zones.join(", "))
        };
        report.add_error(&ZONE, zone, message, help);
    }
}

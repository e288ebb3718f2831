//! MachineConfigs that Ignition, the machine-config operator, its daemon or systemd would reject.
//!
//! The bootstrap node renders no config for a pool that has an invalid MachineConfig, so its nodes
//! wait on port 22623 until the install times out.

mod daemon;
mod ignition;
mod mounts;
mod node_settings;
mod partitions;
mod pools;
mod rule;
mod spec;
mod systemd;
mod unit_settings;

use serde_json::json;

use self::ignition::SpecVersion;
pub(in crate::validate::manifests) use self::mounts::MountIndex;
pub(crate) use self::node_settings::SHARED_DISK_ID;
pub(crate) use self::partitions::{MIN_ROOT_SIZE_MIB, ROOT_PARTITION_SIZE};
pub(super) use self::pools::MachineConfigPools;
pub(super) use self::rule::{is_nonzero, reject_field, require_one_of};
use crate::base::diagnostics::Report;
use crate::base::yaml::{Field, find_key_ignoring_case};
use crate::model::ignition::config::parse_spec_version;
use crate::model::kubernetes::addons::Phase;
use crate::model::kubernetes::object::KubernetesObject;

use crate::model::kubernetes::target::TargetCluster;
use crate::model::release::Release;

/// The newest spec of Ignition itself, which applies when the release is unknown.
const NEWEST_SPEC: SpecVersion = (3, 6);

/// The stages run in the order of a real install, and each only if the previous one passed.
pub(super) fn check_machine_config(
    object: &KubernetesObject,
    target: TargetCluster,
    phase: Phase,
    report: &mut Report,
) {
    spec::check_spec_fields(&object.get_field("spec"), target, phase, report);
    let raw_config = object.get_field("spec.config");
    if !raw_config.is_set() {
        return;
    }
    let Some(version) = check_ignition_version(&raw_config, target.release, report) else { return };
    let mut config_report = Report::default();
    let decoded = ignition::decode_config(&raw_config, version, &mut config_report);
    let document = object.document.with_value(json!({"spec": {"config": decoded}}));
    let config = document.get_field("spec.config");
    if !config_report.has_errors() {
        ignition::check_config(&config, version, &mut config_report);
    }
    if !config_report.has_errors() {
        daemon::check_config(&config, version, target.release, phase, &mut config_report);
        systemd::check_units(&config, &mut config_report);
        partitions::check_root_size(&config, target.cluster, &mut config_report);
        if let Some(cluster) = target.cluster {
            node_settings::check_against_nodes(object, &config, cluster, &mut config_report);
        }
    }
    report.append_report(config_report);
}

/// Returns the spec version of `config` if `release` supports it.
fn check_ignition_version(
    config: &Field,
    release: Option<&Release>,
    report: &mut Report,
) -> Option<SpecVersion> {
    let ignition = config.get_child(&find_key_ignoring_case(config.value, "ignition"));
    let field = ignition.get_child(&find_key_ignoring_case(ignition.value, "version"));
    let newest = release.map_or(NEWEST_SPEC, Release::newest_ignition_spec);
    let version = parse_spec_version(field.as_text())
        .filter(|version| matches!(version, (2, 0..=2) | (3, _)) && *version <= newest);
    if version.is_none() {
        let subject = release.map_or_else(
            || "any release".to_owned(),
            |release| format!("release {}", release.minor_version()),
        );
        let problem = format!("is {}, not an Ignition spec that {subject} supports", field.value);
        let help = format!(
            "set it to {}.{}.0 or an earlier spec; in Butane, set `version` to the release's",
            newest.0, newest.1
        );
        reject_field(&field, &problem, &help, report);
    }
    version
}

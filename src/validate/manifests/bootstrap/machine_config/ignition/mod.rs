//! What Ignition's validator rejects, for specs 2.2 to 3.6.
//!
//! Source: `config/v3_*/types` and `config/validate` in coreos/ignition 7e288edd9 (v2.26.0), and
//! the spec 2.2 types vendored in openshift/machine-config-operator 797edb937. The differential
//! test in `tests/cli/lint/ignition_differential.rs` compares this module with `ignition-validate`.

mod constraints;
mod disks;
mod luks;
mod nodes;
mod resource;
mod schema;
mod unit_syntax;
mod url;

use std::collections::HashSet;

use self::constraints::{require_nonempty, require_unique, require_unique_by_key};
pub(super) use self::nodes::iter_nodes;
use self::resource::{check_resource, is_http_url};
pub(super) use self::schema::{SPEC_3, SpecVersion, decode_config};
use self::unit_syntax::{UnitSyntaxError, check_unit_syntax};
pub(super) use self::url::decode_data_url;
use super::rule::reject_field;
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;

const UNIT_TYPES: &[&str] = &[
    "service",
    "socket",
    "device",
    "mount",
    "automount",
    "swap",
    "target",
    "path",
    "timer",
    "snapshot",
    "slice",
    "scope",
];

/// `config` is the output of [`decode_config`].
pub(super) fn check_config(config: &Field, spec: SpecVersion, report: &mut Report) {
    check_fetch_settings(&config.get_child("ignition"), spec, report);
    check_accounts(&config.get_child("passwd"), spec, report);
    let storage = config.get_child("storage");
    nodes::check_nodes(&storage, spec, report);
    disks::check_block_devices(&storage, spec, report);
    luks::check_luks_volumes(&storage.get_child("luks"), spec, report);
    check_units(&config.get_field("systemd.units"), spec, report);
    check_unit_path_conflicts(config, spec, report);
    // `shouldExist` and `shouldNotExist` must not share an argument either.
    let argument_lists = config.get_child("kernelArguments").iter_entries();
    require_unique(argument_lists.flat_map(|(_, list)| list.iter_items()), spec, report);
}

fn check_fetch_settings(ignition: &Field, spec: SpecVersion, report: &mut Report) {
    check_resource(&ignition.get_field("config.replace"), spec, report);
    for (path, requires_source) in [
        ("config.append", false),
        ("config.merge", spec >= (3, 1)),
        ("security.tls.certificateAuthorities", spec >= SPEC_3),
    ] {
        let resources = ignition.get_field(path);
        require_unique_by_key(&resources, "source", spec, report);
        for resource in resources.iter_items() {
            check_resource(&resource, spec, report);
            if requires_source {
                require_nonempty(&resource.get_child("source"), "set its URL", report);
            }
        }
    }
    for url in [ignition.get_field("proxy.httpProxy"), ignition.get_field("proxy.httpsProxy")] {
        if url.is_set() && !is_http_url(url.as_text()) {
            reject_field(&url, "is not an http or https URL", "use http://HOST:PORT", report);
        }
    }
    require_unique(ignition.get_field("proxy.noProxy").iter_items(), spec, report);
}

fn check_accounts(passwd: &Field, spec: SpecVersion, report: &mut Report) {
    let users = passwd.get_child("users");
    require_unique_by_key(&users, "name", spec, report);
    require_unique_by_key(&passwd.get_child("groups"), "name", spec, report);
    for user in users.iter_items() {
        require_unique(user.get_child("groups").iter_items(), spec, report);
        require_unique(user.get_child("sshAuthorizedKeys").iter_items(), spec, report);
    }
}

fn check_units(units: &Field, spec: SpecVersion, report: &mut Report) {
    require_unique_by_key(units, "name", spec, report);
    for unit in units.iter_items() {
        check_unit_file(&unit, UNIT_TYPES, report);
        let dropins = unit.get_child("dropins");
        require_unique_by_key(&dropins, "name", spec, report);
        for dropin in dropins.iter_items() {
            check_unit_file(&dropin, &["conf"], report);
        }
    }
}

/// The files that Ignition writes for the units and drop-ins of `config`.
pub(super) fn list_unit_paths(config: &Field) -> HashSet<String> {
    let mut paths = HashSet::new();
    for unit in config.get_field("systemd.units").iter_items() {
        let unit_path = format!("/etc/systemd/system/{}", unit.get_child("name").as_text());
        for dropin in unit.get_child("dropins").iter_items().filter(has_contents) {
            paths.insert(format!("{unit_path}.d/{}", dropin.get_child("name").as_text()));
        }
        if has_contents(&unit) {
            paths.insert(unit_path);
        }
    }
    paths
}

fn has_contents(unit_file: &Field) -> bool {
    unit_file.get_child("contents").as_str().is_some()
}

/// Ignition has this rule from 2.15, which the machine-config operator uses from 4.13.
fn check_unit_path_conflicts(config: &Field, spec: SpecVersion, report: &mut Report) {
    let unit_paths = list_unit_paths(config);
    for node in iter_nodes(&config.get_child("storage")) {
        let path = node.get_child("path");
        if spec >= SPEC_3 && unit_paths.contains(path.as_text()) {
            let problem = format!("is {}, which `systemd.units` also writes", path.as_text());
            reject_field(&path, &problem, "define the unit in one place", report);
        }
    }
}

/// Checks a unit or a drop-in, whose name must end with one of `extensions`.
fn check_unit_file(unit_file: &Field, extensions: &[&str], report: &mut Report) {
    let name_field = unit_file.get_child("name");
    let name = name_field.as_text();
    if !name.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension)) {
        let help = format!("end it with .{}", extensions.join(", ."));
        reject_field(&name_field, &format!("has no valid extension: {name:?}"), &help, report);
    }
    let contents = unit_file.get_child("contents");
    if let Err(UnitSyntaxError { line_number, problem }) = check_unit_syntax(contents.as_text()) {
        let problem = format!("of {name} is invalid at line {line_number}: {problem}");
        let help = "use `[Section]` and `Key=value` lines; end a line with `\\` to continue it";
        reject_field(&contents, &problem, help, report);
    }
}

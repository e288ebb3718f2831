//! `platform.vsphere`: the checks that require no connection to vCenter.

mod addresses;
mod pool;
mod topology;

use self::topology::INVENTORY_PATH;
use super::constraints::{
    check_enum, check_max_entries, is_hostname_or_address, is_specified, quote_value,
    require_fields,
};
use super::networking::ReservedCidrs;
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::install_config::InstallConfig;

rules! {
    VCENTER_SERVER = "vcenter-server": "The vCenter server is not a lower-case hostname or an IP address. A scheme or port would become part of a key in the credentials Secret.";
    VCENTER_USER = "vcenter-user": "The vCenter username has no domain. The installer accepts it, but the CSI driver then fails to start.";
}

pub(crate) fn check_vsphere(config: &InstallConfig, report: &mut Report) {
    let vsphere = config.get_field("platform.vsphere");
    check_enum(
        config,
        &vsphere.get_child("diskType"),
        &["thin", "thick", "eagerZeroedThick"],
        report,
    );
    if config.release.has_vsphere_failure_domains() {
        check_vcenters(config, &vsphere.get_child("vcenters"), report);
        topology::check_failure_domains(config, &vsphere, report);
    } else {
        check_legacy_fields(config, &vsphere, report);
    }
    addresses::check_addresses(config, &vsphere, report);
    pool::check_vsphere_pools(config, &vsphere, report);
}

fn check_vcenters(config: &InstallConfig, vcenters: &Field, report: &mut Report) {
    if !config.release.accepts_multiple_vcenters() {
        check_max_entries(vcenters, 1, report);
    }
    for vcenter in vcenters.iter_items() {
        require_fields(&vcenter, &["server", "user", "password", "datacenters"], report);
        check_server(config, &vcenter.get_child("server"), report);
        check_user(&vcenter.get_child("user"), report);
    }
}

fn check_legacy_fields(config: &InstallConfig, vsphere: &Field, report: &mut Report) {
    let required = ["vCenter", "username", "password", "datacenter", "defaultDatastore"];
    require_fields(vsphere, &required, report);
    check_server(config, &vsphere.get_child("vCenter"), report);
    for (key, root_folder) in [("folder", "vm"), ("resourcePool", "host")] {
        let field = vsphere.get_child(key);
        let prefix = format!("/{}/{root_folder}/", vsphere.get_child("datacenter").as_text());
        if is_specified(&field) && !field.as_text().starts_with(&prefix) {
            let message = format!(
                "`{}`{} is not an absolute inventory path",
                field.path,
                quote_value(&field)
            );
            report.add_error(&INVENTORY_PATH, field, message, format!("begin it with {prefix}"));
        }
    }
}

fn check_user(field: &Field, report: &mut Report) {
    if field.as_str().is_some_and(|name| !name.contains(['@', '\\'])) {
        let location = field.location().with_key_focus();
        let message = "the vCenter username has no domain";
        report.add_warning(&VCENTER_USER, location, message, "use USER@DOMAIN");
    }
}

fn check_server(config: &InstallConfig, field: &Field, report: &mut Report) {
    let Some(server) = field.as_str() else { return };
    ReservedCidrs::from_config(config).check_host_reachable("vCenter", server, field, report);
    let is_valid = is_hostname_or_address(server)
        || (!config.release.needs_lower_case_vcenter()
            && is_hostname_or_address(&server.to_lowercase()));
    if !is_valid {
        let message =
            format!("vCenter server{} is not a hostname or an IP address", quote_value(field));
        let help = "use the lower-case hostname, without scheme or path; set the port with `port`";
        report.add_error(&VCENTER_SERVER, field, message, help);
    }
}

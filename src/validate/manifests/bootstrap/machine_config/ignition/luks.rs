//! Encrypted volumes.

use super::constraints::{
    require_absolute_path, require_max_length, require_nonempty, require_unique,
    require_unique_by_key,
};
use super::resource::{check_resource, is_http_url};
use super::schema::SpecVersion;
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::validate::manifests::bootstrap::machine_config::rule::{
    is_nonzero, reject_field, require_one_of,
};

const MAX_LABEL_LENGTH: usize = 47;

pub(super) fn check_luks_volumes(volumes: &Field, spec: SpecVersion, report: &mut Report) {
    require_unique_by_key(volumes, "name", spec, report);
    for volume in volumes.iter_items() {
        let name = volume.get_child("name");
        if name.as_text().contains('/') {
            reject_field(&name, "contains a slash", "use a device-mapper name", report);
        }
        require_max_length(&volume.get_child("label"), MAX_LABEL_LENGTH, report);
        require_absolute_path(&volume.get_child("device"), spec, report);
        require_unique(volume.get_child("openOptions").iter_items(), spec, report);
        check_resource(&volume.get_child("keyFile"), spec, report);
        check_clevis(&volume.get_child("clevis"), spec, report);
        let cex = volume.get_field("cex.enabled");
        let other_key_sources = [volume.get_child("clevis"), volume.get_field("keyFile.source")];
        if cex.is_true() && other_key_sources.iter().any(is_nonzero) {
            let problem = "cannot be combined with `clevis` or `keyFile`";
            reject_field(&cex, problem, "keep one key source", report);
        }
    }
}

fn check_clevis(clevis: &Field, spec: SpecVersion, report: &mut Report) {
    let custom = clevis.get_child("custom");
    check_custom_pin(&custom, spec, report);
    let has_custom_pin =
        if spec < (3, 3) { custom.is_set() } else { is_nonzero(&custom.get_child("pin")) };
    let has_builtin_pin =
        ["tang", "tpm2", "threshold"].iter().any(|key| is_nonzero(&clevis.get_child(key)));
    if has_custom_pin && has_builtin_pin {
        let problem = "cannot be combined with `tang`, `tpm2` or `threshold`";
        reject_field(&custom, problem, "keep either `custom` or the others", report);
    }
    let servers = clevis.get_child("tang");
    require_unique_by_key(&servers, "url", spec, report);
    for server in servers.iter_items() {
        check_tang_server(&server, report);
    }
}

fn check_custom_pin(custom: &Field, spec: SpecVersion, report: &mut Report) {
    let pin = custom.get_child("pin");
    let config = custom.get_child("config");
    let needs_network = spec >= (3, 3) && custom.get_child("needsNetwork").is_true();
    if !is_nonzero(&pin) && !is_nonzero(&config) && !needs_network {
        return;
    }
    if spec < (3, 6) {
        require_one_of(&pin, &["tpm2", "tang", "sss"], report);
    } else {
        require_nonempty(&pin, "set the name of the Clevis pin", report);
    }
    require_nonempty(&config, "set the pin's JSON configuration", report);
}

fn check_tang_server(server: &Field, report: &mut Report) {
    let url = server.get_child("url");
    if !is_http_url(url.as_text()) {
        reject_field(&url, "is not an http or https URL", "set the Tang server's URL", report);
    }
    require_nonempty(&server.get_child("thumbprint"), "set the signing key's thumbprint", report);
    let advertisement = server.get_child("advertisement");
    let parsed = advertisement.as_str().map(serde_json::from_str::<serde_json::Value>);
    if matches!(parsed, Some(Err(_))) {
        reject_field(&advertisement, "is not JSON", "use the server's /adv response", report);
    }
}

//! Files from different installer runs, other than those that [`super::verify`] covers.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::context::DirectoryContext;
use super::verify::report_mixed_runs;
use crate::base::diagnostics::{Report, Severity};
use crate::base::{paths, text_file, yaml};
use crate::model::bootstrap_ign::BootstrapIgn;
use crate::model::installer_state;

/// No installer uses a higher cost, which would take minutes to verify.
const BCRYPT_COSTS: RangeInclusive<u32> = 4..=12;

pub(super) fn compare_with_manifests(directory: &DirectoryContext, report: &mut Report) {
    let config_map = directory.files.parse_value(paths::ROOT_CA_CONFIG_MAP).unwrap_or_default();
    let Some(root_ca) = config_map["data"]["ca.crt"].as_str() else { return };
    let is_state_foreign = has_different_root_ca(directory, root_ca.as_bytes());
    // The installer generates the kubeconfig with bootstrap.ign, but keeps an existing one.
    let is_kubeconfig_foreign = directory.has_file(paths::KUBECONFIG);
    for (is_foreign, severity, path) in [
        (is_state_foreign, Severity::Error, paths::INSTALLER_STATE),
        (has_different_infra_id(directory), Severity::Warning, paths::METADATA),
        (is_kubeconfig_foreign, Severity::Error, paths::KUBECONFIG),
    ] {
        if is_foreign {
            report_mixed_runs(severity, directory.root, path, "manifests/", report);
        }
    }
}

pub(super) fn compare_with_bootstrap(
    directory: &DirectoryContext,
    bootstrap_path: &str,
    bootstrap: &BootstrapIgn,
    report: &mut Report,
) {
    let original = directory.files.get(bootstrap_path);
    let served_copy = directory.files.get(paths::SERVED_BOOTSTRAP_IGN);
    let is_copy_foreign = served_copy.is_some() && served_copy != original;
    let root_ca = bootstrap.read_asset("tls/root-ca.crt");
    let is_state_foreign = root_ca.is_some_and(|pem| has_different_root_ca(directory, &pem));
    let is_password_foreign = verify_kubeadmin_password(directory, bootstrap) == Some(false);
    for (is_foreign, severity, path) in [
        (is_copy_foreign, Severity::Error, paths::SERVED_BOOTSTRAP_IGN),
        (is_state_foreign, Severity::Warning, paths::INSTALLER_STATE),
        (is_password_foreign, Severity::Warning, paths::KUBEADMIN_PASSWORD),
    ] {
        if is_foreign {
            report_mixed_runs(severity, directory.root, path, bootstrap_path, report);
        }
    }
}

fn has_different_root_ca(directory: &DirectoryContext, expected_pem: &[u8]) -> bool {
    let state = directory.state.as_ref();
    let actual_pem = state.and_then(|state| state.get_certificate(installer_state::ROOT_CA));
    actual_pem.is_some_and(|pem| pem.as_bytes().trim_ascii() != expected_pem.trim_ascii())
}

fn has_different_infra_id(directory: &DirectoryContext) -> bool {
    let infrastructure = directory.files.parse_value(paths::INFRASTRUCTURE).unwrap_or_default();
    let metadata = directory.files.parse_value(paths::METADATA).unwrap_or_default();
    directory.has_file(paths::METADATA)
        && metadata["infraID"] != infrastructure["status"]["infrastructureName"]
}

/// Whether auth/kubeadmin-password matches the hash in bootstrap.ign; `None` if either is absent.
fn verify_kubeadmin_password(
    directory: &DirectoryContext,
    bootstrap: &BootstrapIgn,
) -> Option<bool> {
    let password = text_file::decode_text(directory.files.get(paths::KUBEADMIN_PASSWORD)?).ok()?;
    let manifest = bootstrap.read_asset(paths::KUBEADMIN_SECRET)?;
    let secret = yaml::from_bytes(paths::KUBEADMIN_SECRET, &manifest).ok()?;
    let hash = BASE64_STANDARD.decode(secret["data"]["kubeadmin"].as_str()?).ok()?;
    let hash = String::from_utf8(hash).ok()?;
    let cost = hash.parse::<bcrypt::HashParts>().ok()?.get_cost();
    BCRYPT_COSTS.contains(&cost).then(|| bcrypt::verify(password.trim(), &hash).ok())?
}

//! The validity of the certificates that nodes need during the install.

use time::Duration;

use super::context::{DirectoryContext, NEW_CLUSTER_HELP};
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::format::format_timestamp;
use crate::base::{paths, pki};
use crate::model::bootstrap_ign::BootstrapIgn;
use crate::model::build_context::BootstrapConfig;

rules! {
    BOOTSTRAP_CERTIFICATES = "bootstrap-certificates": "The certificates in bootstrap.ign have expired, are more than 12 hours old, or are not valid yet. They are needed only until the cluster is installed.";
    DIRECTORY_REUSED = "directory-reused": "The directory contains the state of a previous cluster, whose certificates and kubeconfig the installer would reuse.";
}

const MAX_CLOCK_SKEW: Duration = Duration::minutes(5);

pub(super) fn check_bootstrap_certificates(
    directory: &DirectoryContext,
    bootstrap_path: &str,
    bootstrap: &BootstrapIgn,
    report: &mut Report,
) {
    check_leftover_install_config(directory, bootstrap_path, report);
    let Some((issued_at, expires_at)) = bootstrap.find_shortest_validity() else { return };
    let now = directory.now;
    let location = directory.locate_file(bootstrap_path);
    let subject = format!("the certificates in {bootstrap_path}");
    let expiry = format_timestamp(expires_at);
    let time_left = format_duration(expires_at - now);
    let regenerate_help = format!(
        "if the cluster is installed, do nothing: neither it nor a new worker uses them. \
         Otherwise {NEW_CLUSTER_HELP}"
    );
    if now >= expires_at {
        let elapsed = format_duration(now - expires_at);
        let message = format!("{subject} expired {elapsed} ago, at {expiry}");
        report.add_error(&BOOTSTRAP_CERTIFICATES, location, message, regenerate_help);
    } else if now - issued_at > BootstrapConfig::BOOT_WITHIN {
        let age = format_duration(now - issued_at);
        let message = format!("{subject} are {age} old and expire in {time_left}, at {expiry}");
        report.add_warning(&BOOTSTRAP_CERTIFICATES, location, message, regenerate_help);
    } else if issued_at - now > MAX_CLOCK_SKEW {
        let message = format!(
            "{subject} are not valid until {}, but this host's clock shows {}",
            format_timestamp(issued_at),
            format_timestamp(now)
        );
        let help = format!(
            "correct the clock of this host, or of the host that generated {bootstrap_path}"
        );
        report.add_warning(&BOOTSTRAP_CERTIFICATES, location, message, help);
    } else {
        let deadline = format_timestamp(issued_at + BootstrapConfig::BOOT_WITHIN);
        report.add_note(format!(
            "{subject} expire in {time_left}, at {expiry}; boot the nodes by {deadline}"
        ));
    }
}

fn check_leftover_install_config(
    directory: &DirectoryContext,
    bootstrap_path: &str,
    report: &mut Report,
) {
    if directory.has_file(paths::INSTALL_CONFIG) {
        let message = format!(
            "install-config.yaml is in the same directory as {bootstrap_path}, so a cluster \
             created from it would reuse the existing certificates"
        );
        let help = "move install-config.yaml to an empty directory";
        let location = directory.locate_file(paths::INSTALL_CONFIG);
        report.add_warning(&DIRECTORY_REUSED, location, message, help);
    }
}

/// Signers depend on no input, so the installer never regenerates those in its state file.
pub(super) fn check_state_certificates(directory: &DirectoryContext, report: &mut Report) {
    let has_installer_input =
        directory.has_file(paths::INSTALL_CONFIG) || directory.has_file(paths::CLUSTER_CONFIG);
    let Some(state) = directory.state.as_ref().filter(|_| has_installer_input) else { return };
    let pem = state.get_certificate("*tls.KubeletCSRSignerCertKey").unwrap_or_default();
    let Some(signer) = pki::parse_certificates(&pem).unwrap_or_default().pop() else { return };
    let is_expired = signer.not_after <= directory.now;
    let message = format!(
        "the installer would reuse the certificates in {}, which {} at {}",
        paths::INSTALLER_STATE,
        if is_expired { "expired" } else { "expire" },
        format_timestamp(signer.not_after)
    );
    let help = format!("run the installer in an empty directory, or {NEW_CLUSTER_HELP}");
    let location = directory.locate_file(paths::INSTALLER_STATE);
    report.add_finding(Severity::error_if(is_expired), &DIRECTORY_REUSED, location, message, help);
}

fn format_duration(duration: Duration) -> String {
    match duration.whole_days() {
        ..2 => format!("{} h {} min", duration.whole_hours(), duration.whole_minutes() % 60),
        days => format!("{days} days"),
    }
}

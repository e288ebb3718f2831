//! `additionalTrustBundle`.

use std::collections::BTreeSet;

use time::OffsetDateTime;

use super::constraints::check_enum;
use super::mirrors::{get_hostname, list_mirrors};
use super::ssh_key::{PRIVATE_KEY, is_private_key};
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::paths::MAX_CONFIG_MAP_BYTES;
use crate::base::pki::{self, Certificate};
use crate::base::yaml::{self, Location};
use crate::model::install_config::InstallConfig;

rules! {
    TRUST_BUNDLE = "trust-bundle": "The trust bundle is not a sequence of PEM certificates, or has trailing text after the last one.";
    CERTIFICATE_DATES = "certificate-dates": "A certificate in the trust bundle has expired or is not valid yet.";
    NOT_A_CA = "not-a-ca": "The trust bundle contains a server certificate, but not the CA that issued it.";
    CERTIFICATE_NAME = "certificate-name": "A mirror's certificate has its hostname only in the common name. TLS clients require a subject alternative name.";
    TRUST_BUNDLE_SIZE = "trust-bundle-size": "The trust bundle exceeds the size limit of a ConfigMap, so the bootstrap node cannot create the cluster's configuration.";
    TRUST_BUNDLE_POLICY = "trust-bundle-policy": "Without a proxy, cluster operators trust the bundle only if `additionalTrustBundlePolicy` is `Always`.";
}

const PEM_BEGIN: &str = "-----BEGIN ";
const PEM_HELP: &str =
    "use complete PEM certificates in a `|` block, with every line indented equally";

pub(crate) fn check_trust_bundle(config: &InstallConfig, now: OffsetDateTime, report: &mut Report) {
    check_enum(
        config,
        &config.get_field("additionalTrustBundlePolicy"),
        &["Proxyonly", "Always"],
        report,
    );
    let field = config.get_field("additionalTrustBundle");
    let Some(text) = field.as_str() else { return };
    let location = field.location().with_key_focus();
    if is_private_key(text) {
        let message = "the trust bundle contains a private key";
        return report.add_error(&PRIVATE_KEY, location, message, "keep only the certificates");
    }
    let certificates = parse_certificates(text, &location, report);
    for certificate in &certificates {
        check_validity(certificate, now, &location, report);
        check_serial_number(config, certificate, &location, report);
        check_issuer(certificate, &certificates, &location, report);
    }
    check_mirror_names(config, &certificates, &location, report);
    check_policy(config, &location, report);
    check_size(config, location, report);
}

/// The cluster stores the entire install-config, including the bundle, in one ConfigMap.
fn check_size(config: &InstallConfig, location: Location, report: &mut Report) {
    let size = yaml::to_string(&config.effective.value).len();
    if size > MAX_CONFIG_MAP_BYTES {
        let message = format!(
            "install-config with its trust bundle is {size} bytes; the ConfigMap limit is \
             {MAX_CONFIG_MAP_BYTES}"
        );
        let help = "keep only private CAs; nodes already trust the public ones";
        report.add_error(&TRUST_BUNDLE_SIZE, location, message, help);
    }
}

/// Parses as the installer does: a corrupt block is skipped, unless it is the last one.
fn parse_certificates(text: &str, location: &Location, report: &mut Report) -> Vec<Certificate> {
    let offsets: Vec<_> = text.match_indices(PEM_BEGIN).map(|(offset, _)| offset).collect();
    if offsets.is_empty() {
        let message = "the trust bundle contains no certificate";
        report.add_error(&TRUST_BUNDLE, location.clone(), message, PEM_HELP);
    }
    let mut certificates = Vec::new();
    for (index, &start) in offsets.iter().enumerate() {
        let is_last = index + 1 == offsets.len();
        let chunk = &text[start..offsets.get(index + 1).copied().unwrap_or(text.len())];
        let starts_line = start == 0 || text[..start].ends_with('\n');
        let footer = chunk.split_once("\n-----END ").filter(|_| starts_line).map(|(_, rest)| rest);
        let block = footer.and_then(|_| pki::parse_pem_blocks(chunk).ok()?.pop());
        let (severity, problem, help) = match block.map(|block| block.to_certificate()) {
            None => (Severity::error_if(is_last), "is corrupt or indented", PEM_HELP),
            Some(Err(_)) => (Severity::Error, "is not an X.509 certificate", PEM_HELP),
            Some(Ok(certificate)) => {
                certificates.push(certificate);
                let trailer = footer.and_then(|footer| footer.split_once('\n'));
                if !is_last || trailer.is_none_or(|(_, rest)| rest.is_empty()) {
                    continue;
                }
                let help = "remove everything after the last END line";
                (Severity::Error, "is followed by text or a blank line", help)
            }
        };
        let message = format!("PEM block {} of the trust bundle {problem}", index + 1);
        report.add_finding(severity, &TRUST_BUNDLE, location.clone(), message, help);
    }
    certificates
}

fn check_validity(
    certificate: &Certificate,
    now: OffsetDateTime,
    location: &Location,
    report: &mut Report,
) {
    let Certificate { subject, not_before, not_after, .. } = certificate;
    if *not_after < now {
        let message = format!("certificate `{subject}` expired on {}", not_after.date());
        report.add_warning(&CERTIFICATE_DATES, location.clone(), message, "replace or remove it");
    } else if *not_before > now {
        let message = format!("certificate `{subject}` is not valid until {}", not_before.date());
        let help = "check the clocks of this host and of the CA";
        report.add_warning(&CERTIFICATE_DATES, location.clone(), message, help);
    }
}

fn check_serial_number(
    config: &InstallConfig,
    certificate: &Certificate,
    location: &Location,
    report: &mut Report,
) {
    let is_negative = x509_parser::parse_x509_certificate(&certificate.der)
        .is_ok_and(|(_, parsed)| parsed.raw_serial().first().is_some_and(|byte| *byte > 0x7f));
    if is_negative && config.release.rejects_negative_serials() {
        let message = format!("certificate `{}` has a negative serial number", certificate.subject);
        report.add_error(&TRUST_BUNDLE, location.clone(), message, "remove or reissue it");
    }
}

fn check_issuer(
    certificate: &Certificate,
    bundle: &[Certificate],
    location: &Location,
    report: &mut Report,
) {
    let Certificate { subject, issuer, .. } = certificate;
    if !certificate.is_ca && !bundle.iter().any(|other| other.subject == *issuer) {
        let message = format!("certificate `{subject}` is not a CA certificate");
        let help =
            format!("add its issuer, `{issuer}`; otherwise verification fails after renewal");
        report.add_warning(&NOT_A_CA, location.clone(), message, help);
    }
}

fn check_mirror_names(
    config: &InstallConfig,
    bundle: &[Certificate],
    location: &Location,
    report: &mut Report,
) {
    let hosts: BTreeSet<_> =
        list_mirrors(config).map(|mirror| get_hostname(mirror.as_text())).collect();
    for host in hosts {
        let candidates: Vec<_> =
            bundle.iter().filter(|certificate| has_common_name(certificate, host)).collect();
        let has_valid_name =
            candidates.iter().any(|certificate| certificate.is_valid_for_host(host));
        if !candidates.is_empty() && !has_valid_name {
            let message =
                format!("certificate `CN={host}` has no subject alternative name for {host}");
            let help =
                format!("if the mirror serves it, reissue it with `subjectAltName=DNS:{host}`");
            report.add_warning(&CERTIFICATE_NAME, location.clone(), message, help);
        }
    }
}

fn has_common_name(certificate: &Certificate, name: &str) -> bool {
    certificate.subject.split(", ").any(|attribute| attribute.strip_prefix("CN=") == Some(name))
}

fn check_policy(config: &InstallConfig, location: &Location, report: &mut Report) {
    let has_proxy_or_mirror =
        config.get_field("proxy").is_set() || config.mirror_rules().next().is_some();
    let is_explicit = config.normalized.get_field("additionalTrustBundlePolicy").is_set();
    if config.release.has_trust_bundle_policy() && !has_proxy_or_mirror && !is_explicit {
        let message = "without a proxy, the nodes trust this bundle but cluster operators do not";
        let help = "add `additionalTrustBundlePolicy: Always`";
        report.add_warning(&TRUST_BUNDLE_POLICY, location.clone(), message, help);
    }
}

//! `pki`: the key parameters of the installer's certificate authorities.
//!
//! Source: openshift/installer ca2b0eb131, `pkg/types/pki`.

use super::constraints::{reject_field, report_malformed, require_enum};
use crate::base::diagnostics::Report;
use crate::model::install_config::InstallConfig;

pub(crate) fn check_pki(config: &InstallConfig, report: &mut Report) {
    if !config.get_field("pki").is_set() {
        return;
    }
    let key = config.get_field("pki.signerCertificates.key");
    let algorithm = key.get_child("algorithm");
    require_enum(config, &algorithm, &["RSA", "ECDSA"], report);
    match algorithm.as_text() {
        "RSA" => {
            let key_size = key.get_field("rsa.keySize");
            let bits = key_size.as_i64().unwrap_or_default();
            if !(2048..=8192).contains(&bits) || bits % 1024 != 0 {
                report_malformed(&key_size, "a multiple of 1024 from 2048 to 8192", report);
            }
            reject_field(&key.get_child("ecdsa"), "with `algorithm: RSA`", "remove it", report);
        }
        "ECDSA" => {
            require_enum(config, &key.get_field("ecdsa.curve"), &["P256", "P384", "P521"], report);
            reject_field(&key.get_child("rsa"), "with `algorithm: ECDSA`", "remove it", report);
        }
        _ => {}
    }
}

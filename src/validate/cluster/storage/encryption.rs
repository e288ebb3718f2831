//! LUKS settings with which a node would stay unencrypted, or could not unlock its disk.

use std::collections::HashSet;

use super::describe_field;
use crate::base::diagnostics::{Report, rules};
use crate::model::cluster::storage::Encryption;
use crate::model::cluster::{Cluster, Node};

rules! {
    DISK_ENCRYPTION = "disk-encryption": "`encryption` has neither a TPM nor a Tang server, a `threshold` that they cannot reach, or an invalid Tang server.";
}

/// The lengths of a SHA-1 and a SHA-256 digest in unpadded base64.
const THUMBPRINT_LENGTHS: [usize; 2] = [27, 43];

pub(super) fn check_encryption(cluster: &Cluster, node: &Node, report: &mut Report) {
    let Some(encryption) = &node.settings.storage.encryption else { return };
    let pin_count = encryption.pin_count();
    if encryption.tpm2.is_none() && encryption.tang.is_none() {
        let field = cluster.get_node_field(node, "encryption");
        let message = format!(
            "{} has neither `tpm2` nor `tang`, so it encrypts nothing",
            describe_field(node, &field)
        );
        report.add_error(&DISK_ENCRYPTION, field, message, "add `tpm2: true`, `tang` or both");
    } else if let Some(threshold) = encryption.threshold
        && pin_count > 0
        && usize::from(threshold) > pin_count
    {
        let field = cluster.get_node_field(node, "encryption.threshold");
        let message = format!(
            "{} is {threshold}, but the TPM and the Tang servers provide only {pin_count}",
            describe_field(node, &field)
        );
        let help = format!("set `threshold` to at most {pin_count}, or add Tang servers");
        report.add_error(&DISK_ENCRYPTION, field, message, help);
    }
    check_tang_servers(cluster, node, encryption, report);
}

fn check_tang_servers(
    cluster: &Cluster,
    node: &Node,
    encryption: &Encryption,
    report: &mut Report,
) {
    let fields = cluster.get_node_field(node, "encryption.tang").iter_items();
    let mut urls = HashSet::new();
    for (server, field) in encryption.tang_servers().iter().zip(fields) {
        if !urls.insert(server.url.trim_end_matches('/')) {
            let message = format!("the Tang server {} is listed twice", server.url);
            report.add_error(&DISK_ENCRYPTION, field.get_child("url"), message, "remove one entry");
        }
        let thumbprint = server.thumbprint.trim();
        let is_base64url =
            thumbprint.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if !is_base64url || !THUMBPRINT_LENGTHS.contains(&thumbprint.len()) {
            let field = field.get_child("thumbprint");
            let message =
                format!("{} is not 27 or 43 base64url characters", describe_field(node, &field));
            let help = "copy it from the output of `tang-show-keys PORT` on the Tang server";
            report.add_error(&DISK_ENCRYPTION, field, message, help);
        }
    }
}

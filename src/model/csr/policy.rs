//! Decides whether a pending request fits an inventory node.
//!
//! The checks are those of openshift/cluster-machine-approver 00abec56b9,
//! `pkg/controller/csr_check.go`, with the inventory in place of Machine objects. They cannot prove
//! who sent a client request: anyone who reaches port 22623 gets the bootstrap credentials.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::Serialize;

use super::identity::NodeIdentities;
use super::request::{
    AlternativeName, CertificateKind, NODE_USER_PREFIX, RequestContent, SigningRequest,
};
use crate::base::yaml::as_text;

const NODE_GROUP: &str = "system:nodes";
const AUTHENTICATED_GROUP: &str = "system:authenticated";
const BOOTSTRAPPER: &str =
    "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";
const BOOTSTRAPPER_GROUPS: [&str; 3] = [
    "system:serviceaccounts",
    "system:serviceaccounts:openshift-machine-config-operator",
    AUTHENTICATED_GROUP,
];

/// The check that a request failed. The names are part of the JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CsrCheck {
    Signer,
    Encoding,
    Subject,
    Inventory,
    Requester,
    Usages,
    AlternativeNames,
    Registration,
}

/// Why a request stays pending. `message` quotes and escapes whatever the requester chose.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub(crate) struct CsrRejection {
    pub check: CsrCheck,
    pub message: String,
}

fn reject_request<T>(check: CsrCheck, message: impl Into<String>) -> Result<T, CsrRejection> {
    Err(CsrRejection { check, message: message.into() })
}

/// Returns the name of the node that `request` fits, and the kind of certificate.
/// `find_reported_addresses` returns the addresses of an inventory node's Node object, if it has one.
pub(crate) fn review_request<'a, 'b>(
    request: &SigningRequest,
    identities: &'a NodeIdentities,
    find_reported_addresses: impl Fn(&str) -> Option<&'b [IpAddr]>,
) -> Result<(&'a str, CertificateKind), CsrRejection> {
    let Some(kind) = request.get_kind() else {
        let signer = as_text(&request.object["spec"]["signerName"]);
        return reject_request(
            CsrCheck::Signer,
            format!("signer {signer:?} is not a kubelet signer"),
        );
    };
    let Some(content) = request.parse_content() else {
        let message = "spec.request is not one PKCS#10 request with a valid signature";
        return reject_request(CsrCheck::Encoding, message);
    };
    let host_name = check_subject(&content)?;
    let Some(node_name) = identities.find_node_name(host_name) else {
        let message = format!("{host_name:?} is not a master, arbiter or worker of the inventory");
        return reject_request(CsrCheck::Inventory, message);
    };
    check_requester(request, kind, host_name)?;
    check_usages(request, kind)?;
    let reported = find_reported_addresses(node_name);
    match kind {
        CertificateKind::Client => check_client_request(&content, node_name, reported.is_some())?,
        CertificateKind::Serving => {
            check_serving_names(&content, identities, node_name, reported.unwrap_or_default())?;
        }
    }
    Ok((node_name, kind))
}

/// Returns the host name in the subject.
fn check_subject(content: &RequestContent) -> Result<&str, CsrRejection> {
    match content.get_host_name() {
        Some(host_name) if content.organizations == [NODE_GROUP] => Ok(host_name),
        _ => reject_request(
            CsrCheck::Subject,
            format!(
                "the subject has O={:?} and CN={:?}; expected O={NODE_GROUP} and CN={NODE_USER_PREFIX}NAME",
                content.organizations, content.common_names
            ),
        ),
    }
}

fn check_requester(
    request: &SigningRequest,
    kind: CertificateKind,
    host_name: &str,
) -> Result<(), CsrRejection> {
    let groups = request.get_spec_set("groups");
    let (expected, has_expected_groups) = match kind {
        CertificateKind::Client => (BOOTSTRAPPER.to_owned(), groups == BOOTSTRAPPER_GROUPS.into()),
        CertificateKind::Serving => (
            format!("{NODE_USER_PREFIX}{host_name}"),
            groups.is_superset(&[NODE_GROUP, AUTHENTICATED_GROUP].into()),
        ),
    };
    let requester = request.requester();
    if requester != expected {
        let message = format!("the requester is {requester:?}; expected {expected:?}");
        return reject_request(CsrCheck::Requester, message);
    }
    if !has_expected_groups {
        let message = format!("requester {requester:?} has the unexpected groups {groups:?}");
        return reject_request(CsrCheck::Requester, message);
    }
    Ok(())
}

fn check_usages(request: &SigningRequest, kind: CertificateKind) -> Result<(), CsrRejection> {
    let mut usages = request.get_spec_set("usages");
    // A kubelet adds this one for an RSA key, and before Kubernetes 1.27 for any key.
    usages.remove("key encipherment");
    let expected = BTreeSet::from(["digital signature", kind.get_extended_usage()]);
    if usages == expected {
        return Ok(());
    }
    reject_request(CsrCheck::Usages, format!("the usages are {usages:?}; expected {expected:?}"))
}

fn check_client_request(
    content: &RequestContent,
    node_name: &str,
    is_registered: bool,
) -> Result<(), CsrRejection> {
    if !content.alternative_names.is_empty() {
        return reject_request(CsrCheck::AlternativeNames, "a client CSR must have no SANs");
    }
    if is_registered {
        let message = format!(
            "node {node_name} is already registered; if it was reinstalled, remove its old Node with \
             `oc delete node`"
        );
        return reject_request(CsrCheck::Registration, message);
    }
    Ok(())
}

fn check_serving_names(
    content: &RequestContent,
    identities: &NodeIdentities,
    node_name: &str,
    reported: &[IpAddr],
) -> Result<(), CsrRejection> {
    if content.alternative_names.is_empty() {
        return reject_request(CsrCheck::AlternativeNames, "a serving CSR must have a SAN");
    }
    let problem = content.alternative_names.iter().find_map(|name| match name {
        AlternativeName::Dns(name) => (identities.find_node_name(name) != Some(node_name))
            .then(|| format!("SAN {name:?} is not a name of node {node_name}")),
        AlternativeName::Address(address) => (!identities
            .owns_address(node_name, *address, reported))
        .then(|| format!("SAN {address} is not an address of node {node_name}")),
        AlternativeName::Other => Some("a SAN is neither a DNS name nor an IP address".to_owned()),
    });
    problem.map_or(Ok(()), |message| reject_request(CsrCheck::AlternativeNames, message))
}

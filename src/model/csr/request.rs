//! Parses a CertificateSigningRequest object and the PKCS#10 request in it.

use std::collections::BTreeSet;
use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::Value;
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::cri_attributes::ParsedCriAttribute;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::oid_registry::{OID_PKCS9_EXTENSION_REQUEST, OID_X509_EXT_SUBJECT_ALT_NAME};
use x509_parser::prelude::{AttributeTypeAndValue, FromDer};

use crate::base::pki::parse_pem_blocks;
use crate::base::yaml::{as_list, as_text};

pub(super) const NODE_USER_PREFIX: &str = "system:node:";
const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CertificateKind {
    Client,
    Serving,
}

impl CertificateKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Serving => "serving",
        }
    }

    pub(super) fn get_extended_usage(self) -> &'static str {
        match self {
            Self::Client => "client auth",
            Self::Serving => "server auth",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CsrState {
    Pending,
    Approved,
    /// Denied, or approved and then rejected by the signer.
    Failed,
}

pub(crate) struct SigningRequest {
    /// As the API server returned it.
    pub object: Value,
}

/// What the certificate would assert.
pub(super) struct RequestContent {
    pub common_names: Vec<String>,
    pub organizations: Vec<String>,
    pub alternative_names: Vec<AlternativeName>,
}

pub(super) enum AlternativeName {
    Dns(String),
    Address(IpAddr),
    /// An email address, a URI or anything else that no kubelet requests.
    Other,
}

impl SigningRequest {
    pub(crate) fn name(&self) -> &str {
        as_text(&self.object["metadata"]["name"])
    }

    pub(super) fn requester(&self) -> &str {
        as_text(&self.object["spec"]["username"])
    }

    /// Whether the requester authenticated with a node's client certificate.
    pub(crate) fn is_from_node(&self) -> bool {
        self.requester().starts_with(NODE_USER_PREFIX)
    }

    pub(crate) fn get_state(&self) -> CsrState {
        let conditions = as_list(&self.object["status"]["conditions"]);
        let has_condition = |name: &str| conditions.iter().any(|entry| entry["type"] == name);
        if has_condition("Denied") || has_condition("Failed") {
            CsrState::Failed
        } else if has_condition("Approved") {
            CsrState::Approved
        } else {
            CsrState::Pending
        }
    }

    /// `None` unless the signer is one of the two for kubelets.
    pub(crate) fn get_kind(&self) -> Option<CertificateKind> {
        match self.object["spec"]["signerName"].as_str() {
            Some(CLIENT_SIGNER) => Some(CertificateKind::Client),
            Some(SERVING_SIGNER) => Some(CertificateKind::Serving),
            Some(_) => None,
            // Before Kubernetes 1.18 there is one signer, and the field does not exist.
            None => [CertificateKind::Client, CertificateKind::Serving]
                .into_iter()
                .find(|kind| self.get_spec_set("usages").contains(kind.get_extended_usage())),
        }
    }

    /// The host name in the subject, if it has the form of a node's.
    pub(crate) fn parse_host_name(&self) -> Option<String> {
        self.parse_content()?.get_host_name().map(str::to_owned)
    }

    /// The list `groups` or `usages`.
    pub(super) fn get_spec_set(&self, key: &str) -> BTreeSet<&str> {
        as_list(&self.object["spec"][key]).iter().map(as_text).collect()
    }

    /// `None` if the request is malformed or its signature is invalid.
    pub(super) fn parse_content(&self) -> Option<RequestContent> {
        let pem = BASE64_STANDARD.decode(as_text(&self.object["spec"]["request"])).ok()?;
        let pem = str::from_utf8(&pem).ok()?;
        // The signer uses the first block that Go can parse, so a second one could deceive this code.
        if pem.matches("-----BEGIN").count() != 1 {
            return None;
        }
        let block = parse_pem_blocks(pem).ok()?.pop()?;
        let (_, request) = X509CertificationRequest::from_der(&block.der).ok()?;
        request.verify_signature().ok()?;
        let subject = &request.certification_request_info.subject;
        let to_text = |entry: &AttributeTypeAndValue| entry.as_str().ok().map(str::to_owned);
        Some(RequestContent {
            common_names: subject.iter_common_name().map(to_text).collect::<Option<_>>()?,
            organizations: subject.iter_organization().map(to_text).collect::<Option<_>>()?,
            alternative_names: list_alternative_names(&request)?,
        })
    }
}

impl RequestContent {
    pub(super) fn get_host_name(&self) -> Option<&str> {
        let [common_name] = self.common_names.as_slice() else { return None };
        common_name.strip_prefix(NODE_USER_PREFIX)
    }
}

/// Reads every extension request, as Go does. `None` if one is malformed.
fn list_alternative_names(request: &X509CertificationRequest) -> Option<Vec<AlternativeName>> {
    let mut names = Vec::new();
    let attributes = request.certification_request_info.iter_attributes();
    for attribute in attributes.filter(|attribute| attribute.oid == OID_PKCS9_EXTENSION_REQUEST) {
        let ParsedCriAttribute::ExtensionRequest(requested) = attribute.parsed_attribute() else {
            return None;
        };
        let extensions = requested.extensions.iter();
        for extension in extensions.filter(|entry| entry.oid == OID_X509_EXT_SUBJECT_ALT_NAME) {
            let ParsedExtension::SubjectAlternativeName(list) = extension.parsed_extension() else {
                return None;
            };
            names.extend(list.general_names.iter().map(convert_general_name));
        }
    }
    Some(names)
}

fn convert_general_name(name: &GeneralName) -> AlternativeName {
    match *name {
        GeneralName::DNSName(name) => AlternativeName::Dns(name.to_owned()),
        GeneralName::IPAddress(bytes) => (<[u8; 4]>::try_from(bytes).map(IpAddr::from))
            .or(<[u8; 16]>::try_from(bytes).map(IpAddr::from))
            .map_or(AlternativeName::Other, |address| {
                AlternativeName::Address(address.to_canonical())
            }),
        _ => AlternativeName::Other,
    }
}

//! Kubelets' certificate signing requests, and which of them fit the inventory.

mod identity;
mod policy;
mod request;

pub(crate) use identity::NodeIdentities;
pub(crate) use policy::{CsrCheck, CsrRejection, review_request};
pub(crate) use request::{CertificateKind, CsrState, SigningRequest};

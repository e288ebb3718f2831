//! A client for container registries (the OCI distribution protocol).

mod auth;
mod client;
mod credentials;
mod manifest;
mod ping;
mod pool;
mod pull;
mod push;
mod upload;
mod verifier;

pub(crate) use client::RegistryClient;
pub(crate) use credentials::CredentialStore;
pub(crate) use manifest::{Descriptor, Manifest};
pub(crate) use pool::{RegistryAccess, RegistryPool};
pub(crate) use pull::ManifestHead;
pub(crate) use verifier::{BlobVerifier, CorruptBlob};

pub(crate) use crate::base::image_ref::{Digest, ImageReference, Repository};

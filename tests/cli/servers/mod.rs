//! Servers on loopback for tests: each stops when it is dropped.

mod fake_registry;
mod http;
mod images;
mod oci;
mod real_registry;

pub(crate) use fake_registry::FakeRegistry;
pub(crate) use http::{Fault, Reply, Request, Server};
pub(crate) use images::{
    COMPONENTS, RELEASES, RegistryContent, SyntheticRelease, build_layer, generate_random_bytes,
};
pub(crate) use oci::{Descriptor, Digest, Manifest};
pub(crate) use real_registry::{CREDENTIALS, RealRegistry, Tls};

//! Container image references and digests.

mod digest;
mod reference;

pub(crate) use digest::Digest;
pub(crate) use reference::{
    DOCKER_HUB, ImageReference, MAX_TAG_LENGTH, Repository, canonicalize_host, iter_scopes,
    strip_scope,
};

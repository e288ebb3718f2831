//! What pushing and saving a plan's blobs have in common.

use super::generated_blob::GeneratedBlob;
use super::plan::{MirrorPlan, PlannedImage};
use crate::net::http::ByteStream;
use crate::net::registry::{Descriptor, Repository};
use crate::store::image_store::ImageSource;

/// After this many consecutive failures, a registry is unreachable or a disk is full, and each
/// remaining transfer would exhaust its retries too.
pub(super) const MAX_CONSECUTIVE_FAILURES: usize = 32;

/// Most images in progress wait for a shared layer or a connection, so there are more than those.
pub(super) const IMAGES_PER_CONNECTION: usize = 4;

/// Where a blob of a plan is read from. It borrows nothing, so that another thread can use it.
pub(super) enum BlobSource {
    Generated(GeneratedBlob),
    Stored { source: ImageSource, repository: Repository, blob: Box<Descriptor> },
}

impl BlobSource {
    pub(super) fn new(plan: &MirrorPlan, planned: &PlannedImage, blob: &Descriptor) -> Self {
        match plan.generated_blobs.get(&blob.digest) {
            Some(generated) => Self::Generated(generated.clone()),
            None => Self::Stored {
                source: plan.source.clone(),
                repository: planned.source_repository.clone(),
                blob: Box::new(blob.clone()),
            },
        }
    }

    /// Streams the blob from `offset`, for a consumer that verifies it.
    pub(super) fn stream_from_offset(&self, offset: u64) -> ByteStream {
        match self {
            Self::Generated(blob) => blob.stream_from_offset(offset),
            Self::Stored { source, repository, blob } => {
                source.stream_unverified_blob(repository, blob, offset)
            }
        }
    }
}

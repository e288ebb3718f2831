//! The install directory on disk: reading it, locking it and changing it in one transaction.

mod changes;
mod contents;
mod gitignore;
mod journal;
mod lock;
mod owner;
mod record;
mod scratch;
mod target;
mod transaction;

pub(crate) use changes::FileChanges;
pub(crate) use contents::{
    DirectoryContents, RetentionPolicy, read_directory_files, read_unmanaged_manifests,
};
pub(crate) use lock::LockedDirectory;
pub(crate) use owner::{DirectoryOwner, detect_owner};
#[cfg(test)]
pub(crate) use record::BuildRecord;
pub(crate) use record::{Renderer, Stage, compute_fingerprint};
pub(crate) use scratch::ScratchDirectory;

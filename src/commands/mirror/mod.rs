//! `oc-upi mirror`: moves releases, operators and other images across an air gap.
//!
//! Each command resolves its images into a `MirrorPlan`, and then pushes, saves or verifies the
//! plan. A failed image doesn't stop the others: `ImageErrors` collects it and fails the command.

mod bundle_registry;
mod bundle_writer;
mod bundled_content;
mod catalog;
mod certificate;
mod channels;
mod charts;
mod content;
mod copy;
mod derived_image;
mod destination;
mod dry_run;
mod errors;
mod files;
mod generated_blob;
mod graph_image;
mod history;
mod integrity;
mod layout;
mod load;
mod operators;
mod options;
mod plan;
mod planner;
mod progress;
pub(crate) mod prune;
mod push;
mod request;
mod resources;
mod save;
mod serve;
mod session;
mod sigstore;
mod source;
mod target;
mod transfer;
mod verify;

pub(crate) use copy::{copy_images, preview_copy};
pub(crate) use destination::PushSummary;
pub(crate) use dry_run::TransferList;
pub(crate) use integrity::VerificationDepth;
pub(crate) use load::{load_bundle, preview_load};
pub(crate) use options::{
    DestinationOptions, GraphOptions, MirrorOptions, ReleaseSelector, SourceOptions,
    TagOverwritePolicy,
};
pub(crate) use save::{SaveOptions, preview_save, save_bundle};
pub(crate) use serve::{ServeOptions, normalize_host_name, start_server};
pub(crate) use verify::{VerifyOptions, verify_mirror};

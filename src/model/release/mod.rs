//! OpenShift releases. Other modules use the feature predicates of [`Release`], or a
//! [`ReleaseRange`] in a table, and never compare versions.

mod architecture;
mod distribution;
mod features;
mod range;
pub(crate) mod stream;
mod version;

pub(crate) use architecture::Architecture;
pub(crate) use range::ReleaseRange;
pub(crate) use version::Release;

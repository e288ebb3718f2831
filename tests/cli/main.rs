//! Runs the real binary. One test program, because each would be linked on its own.
#![allow(clippy::unwrap_used, reason = "in test helpers a panic is the failure report")]

mod addons;
mod boot;
mod build;
mod builtin;
mod check;
mod check_directory;
mod configure;
mod directory;
mod explain;
mod fetch;
mod infra;
mod init;
mod input;
mod installer;
mod layers;
mod lint;
mod manual;
mod mirror;
mod operators;
mod plan;
mod platforms;
mod preflight;
pub(crate) mod sandbox;
mod sealed;
mod secrets;
mod serve;
pub(crate) mod servers;
mod steps;
mod stub_installer;
pub(crate) mod support;

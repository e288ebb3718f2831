//! Prepares user-provisioned OpenShift installs. Each module is a layer; see `docs/architecture.md`.

mod base;
mod cli;
mod commands;
mod model;
mod net;
#[cfg(test)]
mod parser_properties;
mod render;
mod store;
mod validate;

pub use cli::main;

//! One library function for each command. Results are returned, and `cli` prints them.

pub(crate) mod build;
pub(crate) mod check;
pub(crate) mod configure;
pub(crate) mod deploy;
pub(crate) mod env;
pub(crate) mod explain;
pub(crate) mod fetch;
pub(crate) mod helper;
pub(crate) mod init;
pub(crate) mod iso;
pub(crate) mod lint;
pub(crate) mod mirror;
pub(crate) mod plan;
pub(crate) mod power;
pub(crate) mod preflight;
pub(crate) mod rules;
pub(crate) mod serve;
pub(crate) mod status;
pub(crate) mod wait;

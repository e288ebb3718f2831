//! `build`, `plan`, `output` and the step commands.
//!
//! Each edits a [`workspace::Workspace`] in memory, which is then committed in one transaction.
//! What happens to an existing cluster is decided by two pure functions:
//! [`crate::model::snapshot::classify_changes`] and [`action::decide_action`].

mod action;
mod adopt;
mod applied;
mod aro;
mod checks;
mod cluster_build;
mod comparison;
mod fresh;
mod inputs;
mod installation;
mod installer_search;
mod inventory_files;
mod migration;
mod next_steps;
mod options;
pub(crate) mod output;
mod ownership;
mod plan;
pub(crate) mod reconcile;
mod rejection;
mod render;
mod seal;
mod seal_lint;
pub(crate) mod staleness;
mod steps;
pub(crate) mod stored;
mod summary;
mod update;
mod workspace;

pub(crate) use checks::{
    assume_newest_release, check_cluster_file, check_install_config_document,
    check_install_directory, lower_valid_cluster,
};
pub(crate) use cluster_build::{BuildHooks, build_cluster};
pub(crate) use fresh::FreshImpact;
pub(crate) use options::{BuildOptions, ChangePolicy, RendererChoice};
pub(crate) use output::collect_outputs;
pub(crate) use ownership::require_install_directory;
pub(crate) use plan::{BuildPlan, plan_build};
pub(crate) use steps::{generate_ignition, render_manifests, set_scheduler, write_install_config};
pub(crate) use stored::load_build_context;
pub(crate) use summary::BuildSummary;

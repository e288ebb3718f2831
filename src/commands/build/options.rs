//! The options of `build`, `plan` and the step commands.

use std::path::PathBuf;

use time::OffsetDateTime;

use crate::base::environment::Environment;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RendererChoice {
    /// The release's installer if one is available, else the built-in renderer.
    Auto,
    Builtin,
    Installer,
}

/// Which changes to a sealed directory the user has allowed.
#[derive(Clone, Default)]
pub(crate) struct ChangePolicy {
    /// Create a new cluster, whatever the directory contains.
    pub is_fresh: bool,
    /// Apply inventory changes and skip changed cluster settings.
    pub is_nodes_only: bool,
    /// The nodes to reinstall, by name.
    pub replaced_nodes: Vec<String>,
    /// The nodes to record as installed, by name.
    pub kept_nodes: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct BuildOptions {
    pub renderer: RendererChoice,
    pub installer_path: Option<PathBuf>,
    /// Warnings fail the run, as errors do.
    pub is_strict: bool,
    pub policy: ChangePolicy,
    pub environment: Environment,
    pub now: OffsetDateTime,
}

impl BuildOptions {
    pub(crate) fn new(environment: Environment, now: OffsetDateTime) -> Self {
        Self {
            renderer: RendererChoice::Auto,
            installer_path: None,
            is_strict: false,
            policy: ChangePolicy::default(),
            environment,
            now,
        }
    }
}

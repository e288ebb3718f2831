//! A snapshot of environment variables, which the command line passes to the library.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

/// Cheap to clone. The default has no variables.
#[derive(Clone, Default)]
pub(crate) struct Environment(Arc<BTreeMap<OsString, OsString>>);

impl Environment {
    pub(crate) fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        Self(Arc::new(variables.into_iter().collect()))
    }

    /// The value of `name`, if it is set and valid UTF-8.
    pub(crate) fn get_variable(&self, name: &str) -> Option<&str> {
        self.0.get(&OsString::from(name))?.to_str()
    }

    /// The path in `name`. An empty variable counts as unset.
    pub(crate) fn get_path(&self, name: &str) -> Option<PathBuf> {
        self.0.get(&OsString::from(name)).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    pub(crate) fn get_home_directory(&self) -> Option<PathBuf> {
        self.get_path("HOME")
    }

    pub(crate) fn get_temporary_directory(&self) -> PathBuf {
        self.get_path("TMPDIR").unwrap_or_else(|| "/tmp".into())
    }

    /// The directories of `PATH`. Relative ones are omitted, as they would run arbitrary files.
    pub(crate) fn list_path_directories(&self) -> Vec<PathBuf> {
        let search_path = self.get_path("PATH").unwrap_or_default();
        env::split_paths(&search_path).filter(|directory| directory.is_absolute()).collect()
    }
}

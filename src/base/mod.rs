//! Building blocks with no dependency on other layers: YAML, diagnostics, PKI, secrets, templates.

pub(crate) mod atomic_file;
pub(crate) mod auth_file;
pub(crate) mod chunks;
pub(crate) mod diagnostics;
pub(crate) mod environment;
pub(crate) mod file_set;
pub(crate) mod format;
pub(crate) mod image_ref;
pub(crate) mod parallel;
pub(crate) mod paths;
pub(crate) mod pki;
pub(crate) mod progress;
pub(crate) mod secret;
pub(crate) mod signals;
pub(crate) mod template;
pub(crate) mod text_file;
pub(crate) mod yaml;

//! Reads the user's manifests: finds the files, renders Jinja templates, and runs Kustomize and
//! Butane. Renderers and rules get the resulting values.

mod addon_inputs;
mod discovery;
mod entry;
mod filters;
mod guarded_lookups;
mod lint_inputs;
mod secret_output;
mod template;
mod tools;
mod variables;

pub(crate) use addon_inputs::{load_addon_inputs, load_user_manifests};
pub(crate) use lint_inputs::{load_manifest_sets, parse_resource_list};
pub(crate) use tools::TOOL_FAILED;

//! The built-in renderer and the pointer configs. Snapshots of their complete output are in
//! `src/render/manifests/builtin/snapshots/`.

mod pointers;
mod real_installer;
mod reconcile;
mod rejections;
mod render;

use std::fs;

use crate::sandbox::{CommandResult, Sandbox, get_project_path};

const CONFIG_PATH: &str = "dir/install-config.yaml";

/// A sandbox with `fixtures/install-config/NAME.yaml` as `dir/install-config.yaml`.
pub(crate) fn load_fixture(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let fixture = get_project_path(&format!("fixtures/install-config/{name}.yaml"));
    sandbox.write_file(CONFIG_PATH, fs::read(fixture).unwrap());
    sandbox
}

pub(crate) fn run_manifests(sandbox: &Sandbox, release: &str, options: &str) -> CommandResult {
    sandbox.run_command(&format!(
        "manifests --dir dir --renderer builtin --release {release} {options}"
    ))
}

pub(crate) fn render_fixture(name: &str, release: &str) -> Sandbox {
    let sandbox = load_fixture(name);
    run_manifests(&sandbox, release, "").assert_success();
    sandbox
}

/// The sorted paths, relative to `dir`, of the files in one of its subdirectories.
fn list_files(sandbox: &Sandbox, directory: &str) -> Vec<String> {
    let names = sandbox.read_tree(&format!("dir/{directory}")).into_keys();
    names.map(|name| format!("{directory}/{name}")).collect()
}

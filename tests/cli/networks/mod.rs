//! Additional networks, node labels and infra nodes.

mod labels;
mod profiles;
mod rules;

use crate::sandbox::Sandbox;
use crate::support::yaml;

/// An example with `defaults` merged into `nodeDefaults`, and each patch into the node it names.
pub(crate) fn create_cluster(example: &str, defaults: &str, patches: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::from_example(example);
    let mut cluster = sandbox.parse_file("cluster.yaml");
    yaml::merge(&mut cluster["nodeDefaults"], &yaml::parse(defaults));
    for (name, patch) in patches {
        let mut nodes = cluster["nodes"].as_array_mut().unwrap().iter_mut();
        yaml::merge(nodes.find(|node| node["name"] == *name).unwrap(), &yaml::parse(patch));
    }
    sandbox.write_file("cluster.yaml", yaml::to_string(&cluster));
    sandbox
}

pub(crate) fn run_build(sandbox: &Sandbox) {
    sandbox.run_command("build --dir out").assert_success();
}

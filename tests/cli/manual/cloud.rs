//! The cloud tutorial.

use std::{env, fs};

use serde_json::{Map, json};

use super::runner::{TutorialRunner, list_code_blocks};
use crate::sandbox::{Sandbox, get_project_path};
use crate::wait::mock_api::{MockApi, write_kubeconfig};
use crate::wait::objects::{build_node, list_install_complete_objects};

const VARIABLES_PATH: &str = "demo/infra/terraform.tfvars.json";

/// Runs the page after `edit` has changed it, with a mock API server as the cluster.
fn run_tutorial(edit: impl Fn(&str) -> String) -> Sandbox {
    let (runner, api) = (TutorialRunner::new(), MockApi::start());
    runner.sandbox.write_file(
        "aws-credentials",
        fs::read(get_project_path("examples/aws/fake-aws-credentials")).unwrap(),
    );
    for (language, text) in list_code_blocks("docs/tutorials/cloud.md", edit) {
        if language != "sh" {
            runner.merge_cluster_fragment(&text);
            continue;
        }
        for command in text.lines() {
            if command.starts_with("oc-upi wait") {
                simulate_cluster(&runner.sandbox, &api);
            }
            runner.run_script(command);
        }
    }
    runner.sandbox
}

/// Records an address for each node in the Terraform state, and makes the cluster ready in `api`.
fn simulate_cluster(sandbox: &Sandbox, api: &MockApi) {
    let variables = sandbox.parse_file(VARIABLES_PATH);
    let names = variables["nodes"].as_object().unwrap().keys();
    let mut addresses = Map::new();
    for (name, octet) in names.filter(|name| *name != "bootstrap").zip(10..) {
        addresses.insert(name.clone(), format!("10.0.1.{octet}").into());
        api.put_object(build_node(&format!("ip-10-0-1-{octet}.us-east-2.compute.internal"), true));
    }
    let state = json!({"outputs": {"node_addresses": {"value": addresses}}});
    sandbox.write_file("demo/infra/terraform.tfstate", state.to_string());
    write_kubeconfig(sandbox, "demo", api.build_kubeconfig());
    api.complete_bootstrap();
    list_install_complete_objects().into_iter().for_each(|object| api.put_object(object));
}

#[test]
fn cloud_tutorial_builds_and_scales() {
    let sandbox = run_tutorial(str::to_owned);
    assert!(sandbox.read_file(VARIABLES_PATH).contains("worker-3"));
    assert_eq!(sandbox.read_file("demo/infra/local.auto.tfvars"), "bootstrap = false\n");
}

/// `apply` needs AWS, so `validate` replaces it.
#[test]
#[ignore = "needs terraform and its providers"]
fn cloud_tutorial_module_initializes_and_validates() {
    let path = env::var("PATH").unwrap();
    let plugins = env::var("OC_UPI_TEST_TERRAFORM_PLUGINS").expect("the plugin directory");
    let sandbox = run_tutorial(|page| {
        page.replace("terraform -chdir", &format!("PATH='{path}' unshare -n terraform -chdir"))
            .replace("infra init", &format!("infra init -plugin-dir='{plugins}'"))
            .replace("infra apply", "infra validate -json >validation.json")
    });
    assert_eq!(sandbox.parse_file("validation.json")["valid"], true);
}

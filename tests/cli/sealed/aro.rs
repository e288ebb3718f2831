//! An ARO directory is sealed once its Terraform state has resources.

use super::*;

#[test]
fn empty_state_leaves_the_directory_unsealed() {
    let sandbox = seal_example("aro", "{}");
    sandbox.write_file("out/infra/terraform.tfstate", r#"{"version": 4, "resources": []}"#);
    sandbox.patch_cluster_file("aro: {region: westus2}");
    sandbox.run_command(BUILD).assert_success();
    assert_eq!(sandbox.parse_file(TERRAFORM_VARIABLES)["region"], "westus2");
}

#[test]
fn state_in_any_workspace_or_backend_seals_the_directory() {
    for path in [
        "terraform.tfstate",
        "terraform.tfstate.d/prod/terraform.tfstate",
        ".terraform/terraform.tfstate",
    ] {
        let sandbox = seal_example("aro", "{}");
        if path.starts_with(".terraform") {
            sandbox.write_file(&format!("out/infra/{path}"), r#"{"backend": {"type": "azurerm"}}"#);
        } else {
            write_terraform_state(
                &sandbox,
                &format!("out/infra/{path}"),
                "azurerm_redhat_openshift_cluster",
            );
        }
        sandbox.patch_cluster_file("name: other");
        assert_rejected(&sandbox, BUILD).assert_output_contains("other");
    }
}

#[test]
fn sealed_directory_accepts_only_in_place_updates() {
    let sandbox = seal_example("aro", "{}");
    write_terraform_state(
        &sandbox,
        "out/infra/terraform.tfstate",
        "azurerm_redhat_openshift_cluster",
    );
    sandbox.patch_cluster_file("aro: {tags: {team: a}, podCidr: 10.128.0.0/14}");
    sandbox.run_command(BUILD).assert_success();

    sandbox.patch_cluster_file("{workers: 5, aro: {tags: {team: b}}}");
    assert_rejected(&sandbox, BUILD).assert_output_contains("--nodes-only");
    sandbox.run_command("build --dir out --nodes-only").assert_success();
    let variables = sandbox.parse_file(TERRAFORM_VARIABLES);
    assert_eq!((&variables["workers"], &variables["tags"]["team"]), (&3.into(), &"b".into()));

    sandbox.patch_cluster_file("network: {machine: 10.8.0.0/22}");
    assert_rejected(&sandbox, "build --dir out --nodes-only").assert_output_contains("10.8.0.0/22");
}

#[test]
fn another_platform_needs_fresh_in_both_directions() {
    for (first, second) in [("aro", "aws"), ("aws", "aro")] {
        let sandbox = seal_example(first, "{}");
        write_terraform_state(&sandbox, "out/infra/terraform.tfstate", "any_resource");
        for (path, bytes) in Sandbox::from_example(second).read_tree("") {
            sandbox.write_file(&path, bytes);
        }
        assert_rejected(&sandbox, BUILD).assert_output_contains("--fresh");
        sandbox.run_command("build --dir out --fresh").assert_success();
    }
}

//! vSphere, AWS, GCP and ARO: their sections of cluster.yaml, and what they get in `infra/`.

mod aro;
mod cloud;
mod cloudformation;
mod govc;
mod lowering;
mod module_support;
mod placement;
mod terraform;
mod vsphere;

use serde_json::Value;

use crate::sandbox::Sandbox;

const VARIABLES: &str = "out/infra/terraform.tfvars.json";

/// Text with the metacharacters of HCL, the shell and YAML.
const METACHARACTERS: &str = r#"-a'b"c $(touch pwned) `touch pwned` ${var.x} %{if} {{ x }}: #\ é;"#;

fn create_sandbox(platform: &str, patch: &str) -> Sandbox {
    let sandbox = Sandbox::from_example(platform);
    sandbox.patch_cluster_file(patch);
    sandbox
}

fn run_build(sandbox: &Sandbox) {
    sandbox.run_command("build --dir out").assert_success();
}

/// An example that is built as far as bootstrap.ign.
fn create_sealed_sandbox(platform: &str, patch: &str) -> Sandbox {
    let sandbox = create_sandbox(platform, patch);
    sandbox.add_installer(sandbox.parse_file("cluster.yaml")["release"].as_str().unwrap());
    run_build(&sandbox);
    sandbox
}

/// Each finding as `severity rule path`.
pub(crate) fn list_findings(sandbox: &Sandbox) -> Vec<String> {
    let report = sandbox.run_command("check cluster.yaml --format json").parse_json();
    let describe = |finding: &Value| {
        ["severity", "rule", "path"].map(|key| finding[key].as_str().unwrap_or_default()).join(" ")
    };
    report["findings"].as_array().unwrap().iter().map(describe).collect()
}

/// Each patch, applied separately, must produce exactly the expected findings.
#[track_caller]
fn assert_findings(platform: &str, cases: &[(&str, &str)]) {
    for (patch, expected) in cases {
        assert_eq!(
            list_findings(&create_sandbox(platform, patch)).join("; "),
            *expected,
            "{patch}"
        );
    }
}

#[test]
fn examples_have_no_findings_and_build_without_installer() {
    for platform in ["vsphere", "aws", "gcp", "aro"] {
        let sandbox = Sandbox::from_example(platform);
        assert_eq!(list_findings(&sandbox), [""; 0], "{platform}");
        run_build(&sandbox);
        assert!(sandbox.get_path("out/infra/main.tf").exists(), "{platform}");
        let output = sandbox.run_command("output --dir out").assert_success().parse_json();
        assert!(output.as_object().unwrap().values().all(Value::is_string), "{output}");
    }
}

#[test]
fn rebuild_preserves_terraform_state_and_user_files() {
    let sandbox = create_sealed_sandbox("aws", "{}");
    let user_files =
        ["terraform.tfstate", ".terraform/providers/x", "local.auto.tfvars", "mine.tf"];
    user_files.iter().for_each(|name| sandbox.write_file(&format!("out/infra/{name}"), name));
    sandbox.patch_cluster_file("workers: 4");
    run_build(&sandbox);
    for name in user_files {
        assert_eq!(sandbox.read_file(&format!("out/infra/{name}")), name);
    }
}

use crate::sandbox::Sandbox;

/// Each file, with the command that its finding must suggest.
const FILES: [(&str, &str); 4] = [
    ("agent-config.yaml", "oc-upi init --from agent-config.yaml"),
    ("vars.yaml", "oc-upi init --from vars.yaml"),
    ("images.yaml", "oc-upi mirror copy --config images.yaml"),
    ("nodes.csv", "nodes: [{file: PATH}]"),
];

fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::from_directory("fixtures/import");
    sandbox.write_file(
        "images.yaml",
        "kind: ImageSetConfiguration\napiVersion: mirror.openshift.io/v2alpha1\n\
         mirror: {additionalImages: [{name: registry.test/a:1}]}\n",
    );
    sandbox.write_file("nodes.csv", "name,role\na,worker\n");
    sandbox
}

#[test]
fn commands_that_read_a_cluster_file_name_the_right_command() {
    let sandbox = create_sandbox();
    for (file, suggestion) in FILES {
        sandbox.run_command(&format!("check {file}")).assert_output_contains(suggestion);
        sandbox.write_file("child.yaml", format!("extends: {file}"));
        for command in [
            format!("build --dir out -f {file}"),
            format!("proxy --http http://proxy.test -f {file}"),
            format!("mirror save --to bundle -f {file}"),
            "check child.yaml".to_owned(),
        ] {
            let result = sandbox.run_command(&command).assert_failure();
            assert_eq!(result.list_rule_names(), ["wrong-file-kind"], "{command}");
            result.assert_output_contains(suggestion);
        }
    }
}

#[test]
fn check_validates_an_image_set() {
    let sandbox = create_sandbox();
    sandbox.run_command("check images.yaml").assert_success();
    sandbox.replace_text("images.yaml", "additionalImages", "aditionalImages");
    sandbox.run_command("check images.yaml").assert_failure().assert_reports_rule("unknown-key");
}

#[test]
fn mirror_config_option_names_the_right_command() {
    let sandbox = create_sandbox();
    for (file, suggestion) in &FILES[..2] {
        let result = sandbox.run_command(&format!("mirror save --to bundle --config {file}"));
        result.assert_failure().assert_output_contains(suggestion);
    }
}

#[test]
fn lint_and_init_name_the_right_command() {
    let sandbox = create_sandbox();
    for (file, suggestion) in &FILES[..3] {
        sandbox.run_command(&format!("lint {file}")).assert_output_contains(suggestion);
    }
    for (file, suggestion) in &FILES[2..] {
        sandbox
            .run_command(&format!("init --from {file}"))
            .assert_failure()
            .assert_output_contains(suggestion);
    }
}

#[test]
fn install_config_with_hosts_gets_the_import_command() {
    let sandbox = create_sandbox();
    for command in ["check install-config.yaml", "build --dir out -f install-config.yaml"] {
        sandbox
            .run_command(command)
            .assert_output_contains("oc-upi init --from install-config.yaml");
    }
}

#[test]
fn init_refers_to_an_image_set_beside_other_files() {
    let sandbox = create_sandbox();
    sandbox.run_command("init --from vars.yaml --from images.yaml").assert_success();
    assert_eq!(sandbox.parse_file("cluster.yaml")["mirror"]["imageSet"], "images.yaml");
}

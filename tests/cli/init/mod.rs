mod hosts;
mod import;
mod lab;

use crate::sandbox::{CommandResult, Sandbox};

#[test]
fn starter_of_each_platform_passes_check_once_its_inputs_exist() {
    for (platform, credentials) in [
        ("bare-metal", None),
        ("vsphere", None),
        ("aws", Some(("fake-aws-credentials", "aws-credentials"))),
        ("gcp", Some(("fake-service-account.json", "service-account.json"))),
        ("aro", None),
    ] {
        let sandbox = Sandbox::from_example(platform);
        if let Some((example, expected)) = credentials {
            sandbox.write_file(expected, sandbox.read_file(example));
        }
        let secrets = "--pull-secret fake-pull-secret.json --ssh-key id_ed25519.pub";
        sandbox
            .run_command(&format!("init -f new.yaml --platform {platform} {secrets}"))
            .assert_success();
        assert!(sandbox.read_file("new.yaml").lines().count() < 50);
        let mut check = sandbox.build_command("check new.yaml --strict");
        CommandResult::from_command(
            check.env("VCENTER_PASSWORD", "fake-1").env("ARO_CLIENT_SECRET", "fake-2"),
        )
        .assert_success();
    }
}

#[test]
fn options_are_written_as_strings_and_paths_relative_to_the_cluster_file() {
    let sandbox = Sandbox::new();
    sandbox.write_file("home/.ssh/id_rsa.pub", "");
    sandbox
        .run_command("init -f lab/a.yaml --name NO --release 4.20 --pull-secret lab/a,b}.json")
        .assert_success();
    let cluster = sandbox.parse_file("lab/a.yaml");
    assert_eq!((&cluster["name"], &cluster["release"]), (&"no".into(), &"4.20".into()));
    assert_eq!(cluster["pullSecret"]["file"], "a,b}.json");
    assert_eq!(cluster["sshKey"]["file"], "~/.ssh/id_rsa.pub");
    assert!(
        sandbox
            .read_file("lab/a.yaml")
            .starts_with("# yaml-language-server: $schema=cluster.schema")
    );
    assert_eq!(sandbox.parse_file("lab/cluster.schema.json")["title"], "cluster.yaml");
}

#[test]
fn existing_files_are_not_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.write_file("cluster.schema.json", "mine");
    sandbox.run_command("init").assert_success();
    let first = sandbox.read_file("cluster.yaml");
    sandbox.run_command("init --platform aws").assert_failure();
    assert_eq!(
        (sandbox.read_file("cluster.yaml"), sandbox.read_file("cluster.schema.json")),
        (first, "mine".into())
    );
}

#[test]
fn pasted_secret_is_neither_written_nor_printed() {
    let sandbox = Sandbox::new();
    sandbox
        .run_command(r#"init --pull-secret {"planted":1}"#)
        .assert_failure()
        .assert_output_lacks("planted");
    assert!(!sandbox.get_path("cluster.yaml").exists());
}

#[test]
fn okd_starter_needs_no_pull_secret() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox
        .run_command("init -f okd.yaml --release 5.0.0-okd-scos.0 --ssh-key id_ed25519.pub")
        .assert_success();
    assert!(sandbox.parse_file("okd.yaml")["pullSecret"].is_null());
    sandbox.run_command("check okd.yaml --strict").assert_success();
    sandbox
        .run_command("init -f aro.yaml --release 5.0.0-okd-scos.0 --platform aro")
        .assert_failure();
    assert!(!sandbox.exists("aro.yaml"));
}

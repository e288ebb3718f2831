//! Planted secrets reach no output, and no file that other users can read.

mod inline;
mod sources;

use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::build::BUILD;
use crate::sandbox::{CommandResult, Sandbox};

const PLANTED: &str = "planted-9f2c";

fn encode_credentials(user: &str) -> String {
    BASE64_STANDARD.encode(format!("{user}:{PLANTED}"))
}

#[track_caller]
fn assert_lacks_secrets(text: &str) {
    for secret in [PLANTED.to_owned(), encode_credentials("user"), encode_credentials("mirror")] {
        assert!(!text.contains(&secret), "{text}");
    }
}

#[test]
fn secrets_reach_no_output_and_no_world_readable_file() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    sandbox.write_file(
        "fake-pull-secret.json",
        format!(r#"{{"auths":{{"quay.io":{{"auth":"{}"}}}}}}"#, encode_credentials("user")),
    );
    sandbox.write_file("credentials", format!("mirror:{PLANTED}"));
    sandbox.write_file("push", "pusher:push-only-7e1d");
    sandbox.patch_cluster_file("proxy: {http: {env: PROXY}, https: {env: PROXY}}\nmirror: {registry: m.test, auth: {file: credentials}, pushAuth: {file: push}}");
    let run_and_search = |arguments: &str| {
        let result = CommandResult::from_command(
            sandbox
                .build_command(arguments)
                .env("PROXY", format!("http://me:{PLANTED}@proxy.test:3128")),
        );
        assert_lacks_secrets(&result.combined_output());
        result
    };
    for command in [
        "check",
        "check --format json",
        "plan --dir out",
        BUILD,
        "check out",
        "check out/rendered/install-config.yaml",
        "output --dir out",
    ] {
        run_and_search(command).assert_success();
    }
    for (path, bytes) in sandbox.read_tree("out") {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains(&BASE64_STANDARD.encode("pusher:push-only-7e1d")), "{path}");
        if std::fs::metadata(sandbox.get_path("out").join(&path)).unwrap().permissions().mode()
            & 0o077
            != 0
        {
            assert_lacks_secrets(&text);
        }
    }
    sandbox.patch_cluster_file("{proxy: null, mirror: null}");
    run_and_search("plan --dir out").assert_success().assert_output_contains("httpProxy");
    sandbox.write_file(
        "bin/stub.before",
        format!("cat install-config.yaml >&2; echo {} >&2; exit 1", encode_credentials("user")),
    );
    run_and_search("build --dir out --fresh").assert_failure().assert_output_contains("pullSecret");
}

#[test]
fn plan_shows_no_previous_secret_in_an_object_name() {
    let sandbox = Sandbox::from_example("bare-metal");
    let object =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: 'db-{{ key }}', namespace: default}}";
    sandbox.write_file("extra.yaml.j2", object);
    sandbox.write_file("key", PLANTED);
    sandbox.patch_cluster_file("{manifests: [extra.yaml.j2], variables: {key: {file: key}}}");
    sandbox.run_command(BUILD).assert_success();
    sandbox.write_file("key", "rotated-71c3");
    for arguments in ["plan --dir out", BUILD] {
        let result = sandbox.run_command(arguments).assert_success();
        result.assert_output_lacks(PLANTED).assert_output_lacks("rotated-71c3");
    }
}

#[test]
fn installer_error_is_unquoted_and_masked() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    let line = format!(r#"level=fatal msg="Invalid value: {{Password:\"{PLANTED}\"}}: \"x\"""#);
    sandbox.write_file("bin/stub.before", format!("printf '%s' '{line}' >&2; exit 1"));
    sandbox
        .run_command(BUILD)
        .assert_failure()
        .assert_output_contains(r#"Invalid value: {Password:"********"}: "x""#);
}

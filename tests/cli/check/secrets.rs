use super::build_config;
use crate::sandbox::Sandbox;
use crate::support::yaml;

const PLANTED: &str = "cGxhbnRlZC1zZWNyZXQ";

#[test]
fn findings_on_install_config_show_no_secret() {
    let key = format!(
        "-----BEGIN OPENSSH {0}-----\\n{PLANTED}\\n-----END OPENSSH {0}-----",
        "PRIVATE KEY"
    );
    for (patch, rule) in [
        (format!("sshKey: \"{key}\""), "private-key"),
        (format!("additionalTrustBundle: \"{key}\""), "private-key"),
        (format!("sshKey: {PLANTED}"), "ssh-key"),
        (format!("pullSecret: {PLANTED}"), "pull-secret"),
        (format!("pullSecret: {{auths: {{a: {{auth: {PLANTED}}}}}}}"), "wrong-type"),
        (
            format!(r#"pullSecret: '{{"auths":{{"quay.io":{{"auth":"{PLANTED}"}}}}}}'"#),
            "registry-login",
        ),
        (format!("plulSecert: {PLANTED}"), "unknown-field"),
        (format!("proxy: {{httpsProxy: 'me:{PLANTED}@proxy:3128'}}"), "proxy-url"),
        (format!("proxy: {{httpsProxy: 'http://me:1/{PLANTED}@proxy'}}"), "proxy-url"),
        (format!("proxy: {{httpsProxy: 'http://a', noProxy: 'me:{PLANTED}@b'}}"), "no-proxy"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write_file("install-config.yaml", yaml::to_string(&build_config("none", &patch)));
        for format in ["text", "json"] {
            let command = format!("check install-config.yaml --release 4.22 --format {format}");
            sandbox
                .run_command(&command)
                .assert_failure()
                .assert_reports_rule(rule)
                .assert_output_lacks(PLANTED);
        }
    }
}

#[test]
fn password_file_passed_as_input_gives_one_finding_and_is_not_shown() {
    let sandbox = Sandbox::new();
    sandbox.write_file("password", PLANTED);
    for command in ["check password", "build -f password --dir out"] {
        let result = sandbox.run_command(command).assert_failure().assert_output_lacks(PLANTED);
        assert_eq!(result.list_rule_names().len(), 1);
    }
}

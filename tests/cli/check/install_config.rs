use rcgen::{DnType, date_time_ymd};
use serde_json::json;

use super::mutation::generate_mutants;
use super::{
    build_config, check_config, list_findings, load_cases, read_fixture, summarize_report,
};
use crate::sandbox::Sandbox;
use crate::support::certificates::TestAuthority;
use crate::support::yaml;

#[test]
fn cases_report_exactly_the_expected_findings() {
    let mut mismatches = String::new();
    for case in load_cases() {
        let actual = summarize_report(&check_config(&case.config, &case.release));
        if actual != case.findings.replace('!', "") {
            mismatches += &format!("{} | {actual}\n", case.row);
        }
    }
    assert!(mismatches.is_empty(), "actual findings:\n{mismatches}");
}

#[test]
fn mutants_produce_findings_with_line_numbers() {
    let releases = ["4.2", "4.14", "4.22", "5.0"].into_iter().cycle();
    for (mutant, release) in generate_mutants().into_iter().step_by(11).zip(releases) {
        let report = check_config(&mutant.config, release);
        let has_lines = list_findings(&report).iter().all(|finding| finding["line"].is_u64());
        assert!(has_lines, "{}: {report}", mutant.name);
    }
}

#[test]
fn findings_quote_the_offending_value() {
    for (patch, value) in [
        ("{publish: Sideways}", "Sideways"),
        ("{metadata: {name: Demo_1}}", "Demo_1"),
        ("{compute: [{name: worker, replicas: -7}]}", "-7"),
        ("{proxy: {httpsProxy: 'http://proxy', noProxy: '.example.com,*.lab'}}", "*.lab"),
    ] {
        let report = check_config(&build_config("none", patch), "4.20");
        let message = list_findings(&report)[0]["message"].as_str().unwrap();
        assert!(message.contains(value), "{message}");
    }
}

#[test]
fn duplicate_key_severity_depends_on_release() {
    let sandbox = Sandbox::new();
    sandbox
        .write_file("install-config.yaml", read_fixture("none.yaml") + "baseDomain: example.org\n");
    let result = sandbox.run_command("check install-config.yaml --release 4.20");
    result.assert_failure().assert_reports_rule("repeated-key");
    let result = sandbox.run_command("check install-config.yaml --release 4.8");
    result.assert_success().assert_reports_rule("repeated-key");
}

#[test]
fn documents_after_the_first_are_ignored() {
    let sandbox = Sandbox::new();
    sandbox.write_file("install-config.yaml", read_fixture("none.yaml") + "---\nold: 1\nold: 2\n");
    sandbox.run_command("check install-config.yaml --release 4.20 --strict").assert_success();
}

#[test]
fn unsupported_platform_gets_common_rules_and_note() {
    let config =
        build_config("none", "{platform: {none: null, azure: {region: 1}}, baseDomain: A}");
    let report = check_config(&config, "4.20");
    assert_eq!(summarize_report(&report), "cluster-name");
    assert!(report["notes"][0].as_str().unwrap().contains("`azure`"));
}

#[test]
fn key_in_different_case_is_located() {
    let sandbox = Sandbox::new();
    let text = yaml::to_string(&build_config("none", "{baseDomain: null}"));
    sandbox.write_file("install-config.yaml", format!("# first\nBASEDOMAIN: a_b\n{text}"));
    let result = sandbox.run_command("check install-config.yaml --release 4.20 --format json");
    assert_eq!(result.assert_failure().parse_json()["findings"][0]["line"], 2);
}

#[test]
fn trust_bundle_defects_are_reported() {
    let host = "mirror.example.com";
    let authority = TestAuthority::new("ca");
    let ca = &authority.certificate_pem;
    let server = authority.issue_certificate(&[host]);
    let without_alternative_name = authority.issue_custom_certificate(&["other"], |params| {
        params.distinguished_name.push(DnType::CommonName, host);
    });
    let expired = authority.issue_custom_certificate(&["old"], |params| {
        params.not_after = date_time_ymd(2001, 1, 1);
    });
    for (bundle, expected) in [
        (format!("# comment\n{ca}subject=mirror\n{}", server.certificate_pem), "ok"),
        (format!("{ca}\n"), "trust-bundle"),
        (format!("{}{ca}", ca.replace("\n-----END", "*\n-----END")), "?trust-bundle"),
        (format!("{ca}{}", server.key_pem), "private-key"),
        (server.certificate_pem.clone(), "?not-a-ca"),
        (format!("{ca}{}", without_alternative_name.certificate_pem), "?certificate-name"),
        (format!("{ca}{}", expired.certificate_pem), "?certificate-dates"),
    ] {
        let mut config = build_config("none", "{}");
        config["additionalTrustBundle"] = bundle.into();
        config["imageDigestSources"] = json!([{"source": "quay.io", "mirrors": [host]}]);
        config["pullSecret"] = json!({"auths": {host: {"auth": "YTpi"}}}).to_string().into();
        assert_eq!(summarize_report(&check_config(&config, "4.20")), expected);
    }
}

#[test]
fn trust_bundle_without_proxy_or_mirror_needs_policy() {
    let mut config = build_config("none", "{}");
    config["additionalTrustBundle"] = TestAuthority::new("ca").certificate_pem.into();
    assert_eq!(summarize_report(&check_config(&config, "4.20")), "?trust-bundle-policy");
}

#[test]
fn trust_bundle_must_fit_in_config_map() {
    let mut config = build_config("none", "{additionalTrustBundlePolicy: Always}");
    config["additionalTrustBundle"] = TestAuthority::new("ca").certificate_pem.repeat(2_200).into();
    assert_eq!(summarize_report(&check_config(&config, "4.20")), "trust-bundle-size");
}

#[test]
fn ssh_keys_are_validated_per_line() {
    let mut config = build_config("none", "{}");
    let key = config["sshKey"].as_str().unwrap().to_owned();
    for (text, release, expected) in [
        (format!("{key} me\r\n\nfrom=\"a b\",no-pty {key}\n"), "4.20", "ok"),
        (format!("# comment\n{key}"), "4.19", "ok"),
        (format!("# comment\n{key}"), "4.20", "ssh-key"),
        (format!("{key}\nssh-rsa truncated"), "4.19", "?ssh-key"),
    ] {
        config["sshKey"] = text.as_str().into();
        assert_eq!(summarize_report(&check_config(&config, release)), expected, "{text}");
    }
}

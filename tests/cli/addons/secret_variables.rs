//! Template variables from `{env:}` and `{file:}`.

use super::{BUILD, CHECK, create_cluster, find_object};
use crate::sandbox::{CommandResult, Sandbox};

const SECRET: &str = "Qz7-Planted-Xw42";

fn create_cluster_with_secret(template: &str) -> Sandbox {
    let sandbox = create_cluster("manifests: [{path: a.yml, variables: {token: {env: TOKEN}}}]");
    sandbox.write_file("a.yml", template);
    sandbox
}

fn run_with_secret(sandbox: &Sandbox, arguments: &str, secret: &str) -> CommandResult {
    CommandResult::from_command(sandbox.build_command(arguments).env("TOKEN", secret))
}

/// A ConfigMap whose namespace does not exist, so that a finding quotes it.
fn format_template(namespace: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: public-name\n  namespace: {namespace}\n"
    )
}

#[test]
fn secret_variables_reach_the_manifest() {
    let header = "apiVersion: v1\nkind: Secret\nmetadata: {name: a, namespace: default}";
    let sandbox =
        create_cluster_with_secret(&format!("{header}\ndata:\n  a: {{{{ token | b64encode }}}}\n"));
    assert_eq!(sandbox.run_command(CHECK).assert_failure().list_rule_names(), ["unreadable-input"]);
    run_with_secret(&sandbox, BUILD, "pw!").assert_success();
    assert_eq!(find_object(&sandbox, "Secret", "a")["data"]["a"], "cHch");
}

#[test]
fn findings_mask_every_transformation_of_a_secret() {
    for (secret, namespace, derived_value) in [
        (SECRET, "{{ token | b64encode | b64encode }}", "VVhvM0xWQnNZVzUw"),
        (SECRET, "{{ token | reverse }}", "24wX-detnalP"),
        (SECRET, "{{ token | replace('-', '.') | upper }}", "QZ7.PLANTED"),
        (SECRET, "{{ token[4:11] }}", "Planted"),
        (SECRET, "{{ token.split('-')[0] }}", "Qz7"),
        (SECRET, "app-{{ token | regex_replace('[a-z]', '') }}-db", "Q7-P-X42"),
        (SECRET, "{% for c in token %}{{ c }}_{% endfor %} ", "P_l_a_n"),
        (SECRET, "{% filter reverse %}a{{ token }}{% endfilter %} ", "detnalP"),
        (SECRET, "{% set copy = token | list %}{{ copy | join('.') }}", "P.l.a.n"),
        (r#"{"a": "Inner-5521"}"#, "{{ (token | from_json).a | reverse }}", "1255-rennI"),
        ("SGlkZGVuLTkx", "{{ token | b64decode }}", "Hidden-91"),
        ("zq", "{{ token | upper }}", "ZQ"),
    ] {
        let sandbox = create_cluster_with_secret(&format_template(namespace));
        for arguments in ["check cluster.yaml", CHECK] {
            run_with_secret(&sandbox, arguments, secret)
                .assert_reports_rule("missing-namespace")
                .assert_output_contains("public-name")
                .assert_output_lacks(derived_value);
        }
    }
}

#[test]
fn template_and_syntax_errors_omit_secrets() {
    for (text, rule) in [
        ("{% include token | reverse %}", "template-error"),
        ("{{ cluster[token | reverse] }}", "template-error"),
        ("{{ cluster[token | reverse].a }}", "template-error"),
        (
            "{{ token | reverse | int(base=99) }}{{ 1 | map(token | reverse) | list }}",
            "template-error",
        ),
        ("{{ token | reverse }}: 1\n{{ token | reverse }}: 2", "yaml-syntax"),
        ("a: *{{ token | reverse }}", "yaml-syntax"),
    ] {
        run_with_secret(&create_cluster_with_secret(text), "check cluster.yaml", SECRET)
            .assert_reports_rule(rule)
            .assert_output_lacks("detnalP");
    }
}

#[test]
fn file_names_that_derive_from_a_secret_are_masked() {
    let sandbox = create_cluster_with_secret(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\n\
         metadata: {name: {{ token | reverse }} }\n",
    );
    for arguments in ["plan --dir out", BUILD] {
        let result = run_with_secret(&sandbox, arguments, SECRET).assert_output_lacks("detnal");
        assert_ne!(result.code, Some(1), "{}", result.combined_output());
    }
}

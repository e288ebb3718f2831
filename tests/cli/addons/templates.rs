//! Jinja templates.

use serde_json::{Value, json};

use super::{CHECK, create_cluster, find_object, format_config_map, list_findings, run_build};
use crate::sandbox::Sandbox;

const VARIABLES: &str =
    "{tag: 1.20, labels: {b: x, a: 'on'}, size: 2, flag: 'no', deep: {k: [1]}, users: [{}]}";

/// A cluster with one template, for a ConfigMap whose `data` starts on line 7.
fn create_cluster_with_template(data: &str) -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.append_text("cluster.yaml", &format!("variables: {VARIABLES}\nmanifests: t\n"));
    let header = format_config_map("a", "default");
    sandbox.write_file("t/a.yaml.j2", format!("{header}data:\n{data}\n"));
    sandbox
}

fn render_data(sandbox: &Sandbox) -> Value {
    run_build(sandbox).assert_success();
    find_object(sandbox, "ConfigMap", "a")["data"].take()
}

#[track_caller]
fn assert_expression_values(cases: &[(&str, &str)]) {
    let lines: Vec<_> = cases
        .iter()
        .enumerate()
        .map(|(index, (expression, _))| {
            format!("  k{index}: {{{{ ({expression}) | string | to_json }}}}")
        })
        .collect();
    let data = render_data(&create_cluster_with_template(&lines.join("\n")));
    for (index, (expression, expected)) in cases.iter().enumerate() {
        assert_eq!(data[format!("k{index}")], *expected, "{expression}");
    }
}

#[test]
fn ansible_operator_templates_render_unmodified() {
    let sandbox = Sandbox::from_example("nginx-operator");
    run_build(&sandbox).assert_success();
    let deployment = find_object(&sandbox, "Deployment", "nginx-sample");
    assert_eq!(deployment["metadata"]["namespace"], "nginx-system");
    assert_eq!(deployment["spec"]["replicas"], 2);
    let service = find_object(&sandbox, "Service", "nginx-sample");
    assert_eq!(service["spec"]["selector"]["app"], "nginx");
}

#[test]
fn ansible_filters_and_python_methods_give_ansible_results() {
    assert_expression_values(&[
        ("tag", "1.20"),
        ("cluster.domain", "demo.example.com"),
        ("labels | to_json", r#"{"b":"x","a":"on"}"#),
        ("labels | to_yaml | from_yaml == labels", "True"),
        ("deep | to_nice_yaml(indent=2) | from_yaml == deep", "True"),
        ("deep | to_nice_json | from_json == deep", "True"),
        ("'é' | b64encode", "w6k="),
        ("'w6k=' | b64decode", "é"),
        ("flag | bool | ternary('up', 'down')", "down"),
        ("true | bool | lower", "true"),
        ("'a b' | quote", "'a b'"),
        ("size | mandatory + 1", "3"),
        ("(labels | combine({'b': 'z'})).values() | join", "zon"),
        (
            "{'a': {'b': 1, 'c': 2} } | combine({'a': {'b': none} }, recursive=true) | to_json",
            r#"{"a":{"b":null,"c":2}}"#,
        ),
        ("{'a': {'b': 1} } | combine({'a': {'c': 2} }) | to_json", r#"{"a":{"c":2}}"#),
        ("labels | dict2items | map(attribute='key') | join", "ba"),
        (r"'v1.2' | regex_replace('^v(\\d)', '\\1$')", "1$.2"),
        ("labels.keys() | join ~ labels.get('c', '!')", "ba!"),
        ("labels.items() | length", "2"),
        ("' a,b '.strip().split(',')[1].upper().startswith('B')", "True"),
        ("'-'.join(['a', 'b']).rstrip('b')", "a-"),
    ]);
}

#[test]
fn default_and_defined_accept_undefined_parents() {
    assert_expression_values(&[
        ("missing | default('d')", "d"),
        ("missing.inner | default('d')", "d"),
        ("missing['a-b'].c[0] | d('d')", "d"),
        ("users[0].profile.name | default('d')", "d"),
        ("deep['k'][0] | default('d')", "1"),
        ("deep.k.0 | default('d')", "1"),
        ("deep.k[-1] | default('d')", "1"),
        ("deep.k[:1] | default([]) | length", "1"),
        ("1 in [1] | default([])", "True"),
        ("labels[missing.key | default('b')] | default('d')", "x"),
        ("labels.c.d.e is not defined and missing.a.b is undefined", "True"),
        ("not labels.b is defined", "False"),
        ("'missing.a | default(1)'", "missing.a | default(1)"),
    ]);
}

#[test]
fn included_templates_and_macros_accept_undefined_parents() {
    let sandbox = create_cluster_with_template(
        "{% from '_macros.j2' import get_name %}\n  a: {{ get_name({}) }}\n{% include '_part.j2' %}",
    );
    sandbox.write_file("t/_part.j2", "  b: {{ missing.inner | default('d') }}\n");
    let macros = "{% macro get_name(user) %}{{ user.profile.name | default('e') }}{% endmacro %}";
    sandbox.write_file("t/_macros.j2", macros);
    assert_eq!(render_data(&sandbox), json!({"a": "e", "b": "d"}));
}

#[test]
fn blocks_keep_their_indentation_unless_the_header_sets_lstrip_blocks() {
    let sandbox =
        create_cluster_with_template("  {% if size %}a: x{% endif %}\n\n{% include '_part.j2' %}");
    sandbox.write_file("t/_part.j2", "  b: '{{ size }}'\r\n");
    assert_eq!(render_data(&sandbox), json!({"a": "x", "b": "2"}));

    let sandbox = create_cluster_with_template("  a: x\n  {% if size %}\n  b: z\n  {% endif %}");
    sandbox.replace_text(
        "t/a.yaml.j2",
        "apiVersion",
        "#jinja2: lstrip_blocks: \"True\"\napiVersion",
    );
    assert_eq!(render_data(&sandbox), json!({"a": "x", "b": "z"}));
}

#[test]
fn undefined_variables_and_filters_are_errors() {
    for (expression, expected_name) in [
        ("sise", "`size`"),
        ("ansible_operator_meta.namespace", "`ansible_operator_meta`"),
        ("labels.c", "`labels.c`"),
        ("nothing | to_json", "`nothing`"),
        ("nothing.a | default(other.b)", "`other`"),
        ("{'a': [nothing]} | to_yaml", "`nothing`"),
        ("nothing | b64encode", "`nothing`"),
        ("nothing | bool", "`nothing`"),
        ("'a' ~ nothing", "`nothing`"),
        ("1 if nothing else 2", "`nothing`"),
        ("size | no_such_filter", "no_such_filter"),
        ("size +", "t/a.yaml.j2"),
    ] {
        let sandbox =
            create_cluster_with_template(&format!("  a: x\n  b: '{{{{ {expression} }}}}'"));
        let result =
            sandbox.run_command(CHECK).assert_failure().assert_output_contains(expected_name);
        assert_eq!(result.list_rule_names(), ["template-error"], "{expression}");
        assert_eq!(result.parse_json()["findings"][0]["line"], 8, "{expression}");
    }
}

#[test]
fn findings_point_at_the_template_line() {
    let data =
        "{% for n in range(20) %}\n  k{{ n }}: x\n{% endfor %}\n{# a\nb #}\n  port: {{ size }}";
    let sandbox = create_cluster_with_template(data);
    assert_eq!(list_findings(&sandbox), ["invalid-manifest t/a.yaml.j2:12"]);
    sandbox.replace_text("t/a.yaml.j2", "{{ size }}", "a: b");
    assert_eq!(list_findings(&sandbox), ["yaml-syntax t/a.yaml.j2:12"]);
}

#[test]
fn templates_that_exceed_the_step_or_output_limit_are_errors() {
    let doubling = "{% set ns = namespace(v='xx') %}{% for _ in range(60) %}{% set ns.v = ";
    for body in [
        "{% for _ in range(9999) %}{% for _ in range(9999) %}{% endfor %}{% endfor %}",
        "{{ 'x' * 40000000 }}",
        &format!("{doubling}ns.v ~ ns.v %}}{{% endfor %}}"),
        &format!("{doubling}['x' * 9999, ns.v, ns.v] %}}{{% endfor %}}{{{{ ns.v | to_json }}}}"),
        "{% set ns = namespace() %}{% set ns.v = ns %}{{ ns | to_json }}",
        "{{ ('x' * 99999) | regex_replace('', 'y' * 999999) }}",
        "{% macro recurse() %}{{ recurse() }}{% endmacro %}{{ recurse() }}",
        "{% include 'a.yaml.j2' %}",
    ] {
        let result = create_cluster_with_template(body).run_command(CHECK).assert_failure();
        assert_eq!(result.list_rule_names(), ["template-error"], "{body}");
    }
}

#[test]
fn label_maps_and_escaped_mappings_are_not_secret_sources() {
    let sandbox = create_cluster(
        "manifests: a.yaml.j2
variables:
  all:
    labels: {env: prod}
    several: {env: prod, team: web}
    escaped: {literal: {file: a.txt}}
    twice: {literal: {literal: {env: prod}}}
    ordinary: {literal: {team: web}}",
    );
    let header = format_config_map("a", "default");
    sandbox.write_file("a.yaml.j2", format!("{header}data: {{all: '{{{{ all | to_json }}}}'}}"));
    let variables: Value =
        serde_json::from_str(render_data(&sandbox)["all"].as_str().unwrap()).unwrap();
    let expected = json!({
        "labels": {"env": "prod"},
        "several": {"env": "prod", "team": "web"},
        "escaped": {"file": "a.txt"},
        "twice": {"literal": {"env": "prod"}},
        "ordinary": {"literal": {"team": "web"}},
    });
    assert_eq!(variables, expected);

    sandbox.patch_cluster_file("variables: {stage: {env: prod}}");
    run_build(&sandbox).assert_reports_rule("unreadable-input").assert_output_contains("{literal:");
}

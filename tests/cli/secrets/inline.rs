//! Credentials that a user types into cluster.yaml by mistake are not echoed.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{PLANTED, assert_lacks_secrets, encode_credentials};
use crate::sandbox::Sandbox;
use crate::support::yaml;

/// The bare-metal example, with `line` in place of its top-level key.
fn create_sandbox_with_line(line: &str) -> Sandbox {
    let sandbox = Sandbox::from_example("bare-metal");
    let key = line.split(':').next().unwrap();
    let text = sandbox.read_file("cluster.yaml");
    let other_lines: String =
        text.split_inclusive('\n').filter(|other| !other.starts_with(key)).collect();
    sandbox.write_file("cluster.yaml", format!("{other_lines}{line}\n"));
    sandbox
}

#[test]
fn secret_in_an_invalid_line_is_not_quoted() {
    let auth_file = json!({"auths": {"quay.io": {"auth": encode_credentials("user")}}});
    for line in [
        "pullSecret: 'AUTH_FILE'",
        "pullSecret: AUTH_FILE",
        "pullSecret: 'AUTH_FILE",
        "pullSecret: {file: 'AUTH_FILE'}",
        "pullSecret: {env: 'p@ss SECRET!'}",
        "pullSecret: SECRET",
        "pullSecret: {SECRET}",
        "pulSecrt: SECRET",
        "pullSecret: *SECRET",
        "pullSecret: !SECRET",
        "pullSecret: !SECRET tail",
        "pullSecret: &SECRET",
        "pullSecret: !SECRET a: b: c",
        "vsphere: {server: [a], password: SECRET}",
        "vsphere: {server: [a], password: !SECRET }",
        "vsphere: {pssword: SECRET, server: [a]}",
        "mirror: {registry: m.test, pushAuth: SECRET}",
        "mirror: {registry: m.test, pushAuth: {user: me, pass: SECRET}}",
        "mirror: {registry: m.test, robot:SECRET}",
        "proxy: {http: 'ftp://me:SECRET@proxy.test'}",
        "proxy: {http: 'me:SECRET@proxy.test'}",
        "bootServer: http://me:SECRET/@boot.test",
        "fips: maybe # password SECRET",
        "fips: maybe\t# password SECRET",
    ] {
        let line = line.replace("AUTH_FILE", &auth_file.to_string()).replace("SECRET", PLANTED);
        let sandbox = create_sandbox_with_line(&line);
        for arguments in ["check", "check --format json", "build --dir out"] {
            assert_lacks_secrets(
                &sandbox.run_command(arguments).assert_failure().combined_output(),
            );
        }
    }
}

/// The dotted path of every scalar field in `schema`, with `0` for a list item.
fn collect_scalar_paths(schema: &Value, path: &str, paths: &mut BTreeSet<String>) {
    let variants: Vec<_> =
        ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten().collect();
    if let Some(properties) = schema["properties"].as_object() {
        for (key, property) in properties {
            collect_scalar_paths(property, &format!("{path}.{key}"), paths);
        }
    } else if schema["items"].is_object() {
        collect_scalar_paths(&schema["items"], &format!("{path}.0"), paths);
    } else if variants.is_empty() {
        paths.insert(path.to_owned());
    }
    for variant in variants.into_iter().filter(|variant| variant["type"] != "null") {
        collect_scalar_paths(variant, path, paths);
    }
}

fn set_value(mut target: &mut Value, path: &str, value: &str) {
    for key in path.split('.').skip(1) {
        if key == "0" {
            if !target.is_array() {
                *target = json!([null]);
            }
            target = &mut target[0];
        } else {
            if !target.is_object() || key == "file" || key == "env" {
                *target = json!({});
            }
            target = &mut target[key];
        }
    }
    *target = value.into();
}

#[test]
fn credentials_typed_into_any_field_are_not_echoed() {
    let mut paths = BTreeSet::new();
    collect_scalar_paths(&Sandbox::new().run_command("schema").parse_json(), "", &mut paths);
    assert!(paths.contains(".mirror.registry") && paths.contains(".nodes.0.mac"));
    let mut leaks = Vec::new();
    for path in paths {
        let section = path.split('.').nth(1).unwrap();
        let is_platform = ["vsphere", "aws", "gcp", "aro"].contains(&section);
        let sandbox = Sandbox::from_example(if is_platform { section } else { "air-gapped" });
        let mut cluster = sandbox.parse_file("cluster.yaml");
        for value in [format!("robot:{PLANTED}"), format!("robot:{PLANTED}@host.test/path")] {
            set_value(&mut cluster, &path, &value);
            sandbox.write_file("cluster.yaml", yaml::to_string(&cluster));
            let output = sandbox.run_command("check").combined_output();
            if output.contains(PLANTED) {
                leaks.push(format!("{path}:\n{output}"));
            }
        }
    }
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
}

#[test]
fn credentials_in_an_option_are_not_echoed() {
    let sandbox = Sandbox::from_example("bare-metal");
    for arguments in [
        "mirror configure --registry robot:SECRET@m.test",
        "proxy --http http://me:SECRET@proxy.test",
    ] {
        let result = sandbox.run_command(&arguments.replace("SECRET", PLANTED));
        assert_ne!(result.code, Some(0));
        assert_lacks_secrets(&result.combined_output());
    }
}

#[test]
fn finding_shows_the_name_and_addresses_of_its_node() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.replace_text("cluster.yaml", "ip: 192.0.2.12", "ip: 192.0.2.256");
    let line = r#"- {name: cp2, role: master, ip: 192.0.2.256, mac: "52:54:00:c0:02:0c"}"#;
    sandbox.run_command("check").assert_reports_rule("invalid-value").assert_output_contains(line);
}

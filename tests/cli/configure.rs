//! `proxy` and `mirror configure`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::build::{BUILD, generate_ca_certificate};
use crate::sandbox::Sandbox;
use crate::steps::create_plain_directory;
use crate::support::yaml;

const PROXY: &str = "proxy --http http://proxy.test:3128 --https http://proxy.test:3128 --no-proxy a.test,10.1.0.0/16";
const MIRROR: &str =
    "mirror configure --registry mirror.test:8443/ocp --ca ca.pem --auth credentials";

fn add_mirror_files(sandbox: &Sandbox) {
    sandbox.write_file("ca.pem", generate_ca_certificate());
    sandbox.write_file("credentials", r#"{"auths": {"mirror.test:8443": {"auth": "cHVsbDptZQ=="}, "other.test": {"auth": "b3RoZXI6bWU="}}}"#);
}

#[test]
fn editing_either_file_gives_the_same_install_config_and_preserves_comments() {
    let sandbox = create_plain_directory();
    add_mirror_files(&sandbox);
    let original = sandbox.read_file("cluster.yaml").replace('\n', "\r\n");
    sandbox.write_file("cluster.yaml", &original);
    for command in [PROXY, MIRROR, "proxy --dir out --no-proxy a.test,10.1.0.0/16"] {
        let commands = [command.to_owned(), format!("{command} --dir out --release 4.20")];
        let commands = if command.contains("--dir") { &commands[..1] } else { &commands[..] };
        for command in commands {
            sandbox.run_command(command).assert_success();
            let configured = sandbox.read_tree(".");
            sandbox.run_command(command).assert_success();
            assert!(configured == sandbox.read_tree("."), "{command} is not idempotent");
        }
    }
    assert!(sandbox.read_file("cluster.yaml").starts_with(&original));
    assert!(sandbox.read_file("out/install-config.yaml").starts_with("# my comment\n"));
    sandbox.patch_cluster_file("bootServer: null");
    sandbox.run_command("install-config --dir second").assert_success();
    let config = sandbox.parse_file("out/install-config.yaml");
    assert_eq!(config, sandbox.parse_file("second/install-config.yaml"));
    assert_eq!(config["proxy"]["noProxy"], "a.test,10.1.0.0/16,.demo.example.com,mirror.test");
    assert!(!config["pullSecret"].as_str().unwrap().contains("other.test"));
}

#[test]
fn existing_settings_change_in_block_and_flow_style() {
    for proxy in [
        "proxy:\n  # ours\n  http: {env: OLD}  # was\n  noProxy:\n    - old.test\n# after\nfips: false\n",
        "proxy: {http: 'http://old.test', noProxy: [old.test]}  # ours\n# after\n",
        "proxy:  # ours\n# after\n",
    ] {
        let sandbox = Sandbox::from_example("bare-metal");
        sandbox.append_text("cluster.yaml", proxy);
        sandbox.run_command(PROXY).assert_success();
        let expected = json!({"http": "http://proxy.test:3128", "https": "http://proxy.test:3128", "noProxy": ["a.test", "10.1.0.0/16"]});
        assert_eq!(sandbox.parse_file("cluster.yaml")["proxy"], expected);
        let text = sandbox.read_file("cluster.yaml");
        assert!(text.contains("# ours") && text.contains("# after"), "{text}");
    }
}

#[test]
fn invalid_setting_changes_nothing() {
    let sandbox = create_plain_directory();
    let before = (sandbox.read_file("cluster.yaml"), sandbox.read_file("out/install-config.yaml"));
    for target in ["", "--dir out"] {
        sandbox.run_command(&format!("proxy --http proxy.test:3128 {target}")).assert_failure();
        sandbox
            .run_command(&format!(
                "mirror configure --registry m.test --ca id_ed25519.pub {target}"
            ))
            .assert_failure();
    }
    sandbox
        .run_command("proxy --http http://me:planted-word@proxy.test")
        .assert_failure()
        .assert_output_contains("env:NAME")
        .assert_output_lacks("planted-word");
    assert_eq!(
        before,
        (sandbox.read_file("cluster.yaml"), sandbox.read_file("out/install-config.yaml"))
    );
}

#[test]
fn rendered_directory_is_rejected_and_unchanged() {
    let sandbox = Sandbox::from_example("bare-metal");
    add_mirror_files(&sandbox);
    sandbox.run_command(BUILD).assert_success();
    let before = sandbox.read_tree("out");
    for command in [PROXY, MIRROR] {
        sandbox.run_command(&format!("{command} --dir out")).assert_failure();
    }
    assert!(before == sandbox.read_tree("out"));
}

#[test]
fn mirror_rules_are_read_from_oc_and_oc_mirror_output() {
    let list = "- mirrors:\n  - m.test/r\n  source: quay.io/openshift-release-dev/ocp-release\n\
                - mirrors:\n  - m.test/c\n  source: quay.io/openshift-release-dev/ocp-v4.0-art-dev\n";
    let indented: String = list.lines().map(|line| format!("  {line}\n")).collect();
    let set = format!(
        "apiVersion: config.openshift.io/v1\nkind: ImageDigestMirrorSet\nmetadata:\n  name: a\nspec:\n  imageDigestMirrors:\n{indented}"
    );
    let printed = format!(
        "Success\nAdd this: to the file\n\nimageContentSources:\n{list}\n\nOr use this:\n\n{set}"
    );
    for (file, text, from) in [
        ("oc.txt", printed, "oc.txt"),
        (
            "ws/working-dir/cluster-resources/idms-oc-mirror.yaml",
            format!("---\n{set}status: {{}}\n"),
            "ws",
        ),
    ] {
        let sandbox = create_plain_directory();
        sandbox.write_file(file, text);
        sandbox.run_command(&format!("mirror configure --from {from}")).assert_success();
        sandbox.run_command(&format!("mirror configure --from {from} --dir out")).assert_success();
        let expected = yaml::parse(list);
        assert_eq!(sandbox.parse_file("cluster.yaml")["mirror"]["sources"], expected);
        assert_eq!(sandbox.parse_file("out/install-config.yaml")["imageDigestSources"], expected);
        sandbox.run_command(BUILD.replace("out", "built").as_str()).assert_success();
    }
}

#[test]
fn unknown_keys_key_case_and_other_rules_are_preserved() {
    let sandbox = create_plain_directory();
    let proxy = "proxy:\n  HTTPProxy: http://old.test  # old\n  future: x\n";
    let rules = "imageDigestSources:\n# first\n- source: r.test/x  # mine\n  \
                 sourcePolicy: NeverContactSource\n  mirrors: [m.test/x]\n";
    sandbox.append_text("out/install-config.yaml", &format!("{proxy}{rules}"));
    sandbox.run_command("proxy --dir out --release 4.14 --https http://new.test").assert_success();
    for registry in ["first.test", "second.test"] {
        sandbox
            .run_command(&format!(
                "mirror configure --dir out --release 4.14 --registry {registry}"
            ))
            .assert_success();
    }
    let text = sandbox.read_file("out/install-config.yaml");
    assert!(text.contains(proxy) && text.contains(rules), "{text}");
    let rules = sandbox.parse_file("out/install-config.yaml")["imageDigestSources"].take();
    assert_eq!(rules[2]["mirrors"], json!(["second.test/openshift/release"]));
    assert!(rules[3].is_null());

    sandbox.append_text("cluster.yaml", "Proxy: {HTTP: 'http://a.test', no_proxy: [a.test]}\n");
    sandbox.run_command("proxy --no-proxy b.test").assert_success();
    assert_eq!(sandbox.parse_file("cluster.yaml")["Proxy"]["no_proxy"], json!(["b.test"]));
}

#[test]
fn legacy_mirror_key_is_preserved_unless_the_release_is_known() {
    let sandbox = create_plain_directory();
    let rules = "imageContentSources: [{source: r.test/x, mirrors: [m.test/x]}]  # mine\n";
    sandbox.append_text("out/install-config.yaml", rules);
    for (option, key) in [("", "imageContentSources"), ("--release 5.0", "imageDigestSources")] {
        sandbox
            .run_command(&format!("mirror configure --dir out --registry m.test {option}"))
            .assert_success();
        assert_eq!(sandbox.parse_file("out/install-config.yaml")[key].as_array().unwrap().len(), 4);
        assert!(sandbox.read_file("out/install-config.yaml").contains("# mine"));
    }
}

#[test]
fn mirror_credentials_use_the_longest_key_and_preserve_existing_entries() {
    let sandbox = create_plain_directory();
    let read_auths = || {
        let config = sandbox.parse_file("out/install-config.yaml");
        serde_json::from_str::<Value>(config["pullSecret"].as_str().unwrap()).unwrap()["auths"]
            .take()
    };
    let before = read_auths();
    let auths = json!({"quay.io/other": {"auth": "bzpv"}, "quay.io/me": {"auth": "bTpt"}});
    sandbox.write_file("credentials", json!({"auths": auths}).to_string());
    sandbox
        .run_command("mirror configure --dir out --registry quay.io/me --auth credentials")
        .assert_success();
    assert_eq!(read_auths()["quay.io"], before["quay.io"]);
    assert_eq!(read_auths()["quay.io/me/openshift/release"]["auth"], "bTpt");
}

#[test]
fn build_archives_an_install_config_with_settings_missing_from_the_cluster_file() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.run_command("install-config --dir out").assert_success();
    sandbox.run_command(&format!("{PROXY} --dir out")).assert_success();
    sandbox.run_command("manifests --dir out").assert_success();
    sandbox.run_command(BUILD).assert_success();
    let archived = sandbox.read_tree("out/previous");
    assert!(archived.values().any(|bytes| String::from_utf8_lossy(bytes).contains("httpsProxy")));
}

#[test]
fn placeholder_base_domain_is_rejected() {
    let sandbox = create_plain_directory();
    sandbox.replace_text(
        "out/install-config.yaml",
        "baseDomain: example.com",
        "baseDomain: <domain>",
    );
    sandbox
        .run_command(&format!("{PROXY} --dir out"))
        .assert_failure()
        .assert_output_contains("baseDomain");
}

#[test]
fn release_5_gets_rules_for_both_component_repositories() {
    let sandbox = create_plain_directory();
    sandbox.patch_cluster_file("release: 5.0.0");
    sandbox.run_command("mirror configure --registry m.test").assert_success();
    sandbox.run_command("install-config --dir lowered").assert_success();
    sandbox
        .run_command("mirror configure --registry m.test --dir out --release 5.0")
        .assert_success();
    for directory in ["out", "lowered"] {
        let rules =
            sandbox.parse_file(&format!("{directory}/install-config.yaml"))["imageDigestSources"]
                .take();
        let mut sources: Vec<_> =
            rules.as_array().unwrap().iter().map(|rule| rule["source"].as_str().unwrap()).collect();
        sources.sort_unstable();
        let expected = ["ocp-release", "ocp-v4.0-art-dev", "ocp-v5.0-art-dev"];
        assert_eq!(sources, expected.map(|name| format!("quay.io/openshift-release-dev/{name}")));
    }
}

fn get_mode(sandbox: &Sandbox, path: &str) -> u32 {
    fs::metadata(sandbox.get_path(path)).unwrap().permissions().mode() & 0o7777
}

#[test]
fn unmanaged_directory_changes_in_nothing_but_its_install_config() {
    let sandbox = create_plain_directory();
    add_mirror_files(&sandbox);
    sandbox.write_file("out/notes.txt", "mine");
    for (path, mode) in [("out", 0o2775), ("out/install-config.yaml", 0o664)] {
        fs::set_permissions(sandbox.get_path(path), Permissions::from_mode(mode)).unwrap();
    }
    sandbox.run_command("proxy --dir out --http not-a-url").assert_failure();
    sandbox.run_command(&format!("{PROXY} --dir out")).assert_success();
    assert_eq!(get_mode(&sandbox, "out/install-config.yaml"), 0o664);
    sandbox.run_command(&format!("{MIRROR} --dir out")).assert_success();
    assert_eq!(get_mode(&sandbox, "out/install-config.yaml"), 0o600, "it gained credentials");
    assert_eq!(get_mode(&sandbox, "out"), 0o2775);
    assert_eq!(fs::read_dir(sandbox.get_path("out")).unwrap().count(), 2);
}

#[test]
fn edited_file_keeps_its_encoding_and_line_endings() {
    let encode_utf16 = |text: &str| -> Vec<u8> {
        text.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    for (path, option) in [("cluster.yaml", ""), ("out/install-config.yaml", "--dir out")] {
        let sandbox = create_plain_directory();
        let original = sandbox.read_file(path);
        sandbox.run_command(&format!("{PROXY} {option}")).assert_success();
        let expected = encode_utf16(&format!("\u{feff}{}", sandbox.read_file(path)));
        sandbox.write_file(path, encode_utf16(&format!("\u{feff}{original}")));
        sandbox.run_command(&format!("{PROXY} {option}")).assert_success();
        assert_eq!(fs::read(sandbox.get_path(path)).unwrap(), expected);
    }
}

//! Registry settings that are invalid, or that stop nodes from pulling the release.

use super::{CHECK, NO_FINDINGS};
use crate::sandbox::Sandbox;

const BLOCKED: &[&str] = &["release-registry-blocked"];
const INVALID: &[&str] = &["registry-config-invalid"];
const CONNECTED: &str = "bare-metal";
const MIRRORED: &str = "air-gapped";

fn check_object(example: &str, kind: &str, spec: &str) -> Vec<String> {
    let sandbox = Sandbox::from_example(example);
    sandbox.patch_cluster_file("manifests: [a.yaml]");
    let header = format!("apiVersion: config.openshift.io/v1\nkind: {kind}");
    sandbox.write_file("a.yaml", format!("{header}\nmetadata: {{name: cluster}}\nspec: {spec}\n"));
    sandbox.run_command(CHECK).list_rule_names()
}

#[test]
fn registry_lists_must_admit_the_release() {
    let payload = "quay.io/openshift-release-dev/ocp-release";
    for (example, lists, expected) in [
        (CONNECTED, "allowedRegistries: [quay.io]", &NO_FINDINGS[..]),
        (CONNECTED, "allowedRegistries: ['*.io']", &[]),
        (CONNECTED, "allowedRegistries: [quay.io/openshift-release-dev]", &[]),
        (CONNECTED, "allowedRegistries: [registry.example.com]", BLOCKED),
        (CONNECTED, "allowedRegistries: [quay.io/openshift]", BLOCKED),
        (CONNECTED, &format!("allowedRegistries: [{payload}]"), BLOCKED),
        (MIRRORED, "allowedRegistries: ['mirror.example.com:8443']", BLOCKED),
        (CONNECTED, "blockedRegistries: [docker.io, quay.io/other]", &[]),
        (CONNECTED, "blockedRegistries: [quay.io]", BLOCKED),
        (CONNECTED, &format!("blockedRegistries: [{payload}]"), BLOCKED),
        (MIRRORED, &format!("blockedRegistries: [{payload}]"), &[]),
        (MIRRORED, "blockedRegistries: [quay.io]", BLOCKED),
        (MIRRORED, "blockedRegistries: ['*.example.com']", BLOCKED),
        (CONNECTED, "allowedRegistries: [quay.io], blockedRegistries: [docker.io]", INVALID),
        (CONNECTED, "insecureRegistries: ['registry.*.com']", INVALID),
    ] {
        let spec = format!("{{registrySources: {{{lists}}}}}");
        assert_eq!(check_object(example, "Image", &spec), expected, "{example}: {lists}");
    }
}

#[test]
fn mirror_rules_must_be_valid_and_keep_the_release_reachable() {
    let never = "mirrorSourcePolicy: NeverContactSource";
    let payload = "source: quay.io/openshift-release-dev/ocp-release";
    for (example, rules, expected) in [
        (
            CONNECTED,
            format!("{{source: '*.redhat.io', mirrors: ['m.test:5000/a_b'], {never}}}"),
            &NO_FINDINGS[..],
        ),
        (CONNECTED, "{source: 'https://quay.io', mirrors: [m.test]}".to_owned(), INVALID),
        (CONNECTED, "{source: a.test, mirrors: ['m.test/a:1']}".to_owned(), INVALID),
        (CONNECTED, format!("{{source: a.test, mirrors: [a.test], {never}}}"), INVALID),
        (
            CONNECTED,
            format!("{{source: a.test, mirrors: [m.test]}}, {{source: a.test, {never}}}"),
            INVALID,
        ),
        (MIRRORED, format!("{{{payload}, mirrors: [m.test], {never}}}"), INVALID),
        (CONNECTED, format!("{{source: quay.io, {never}}}"), BLOCKED),
        (
            MIRRORED,
            format!("{{source: 'mirror.example.com:8443', mirrors: [m.test], {never}}}"),
            BLOCKED,
        ),
    ] {
        let spec = format!("{{imageDigestMirrors: [{rules}]}}");
        assert_eq!(check_object(example, "ImageDigestMirrorSet", &spec), expected, "{rules}");
    }
}

#[test]
fn replacing_the_mirror_rules_or_pull_secret_on_nodes_warns() {
    for path in ["/etc/containers/registries.conf", "/var/lib/kubelet/config.json"] {
        let sandbox = Sandbox::from_example(MIRRORED);
        sandbox.patch_cluster_file(&format!(
            "machineConfigs: [{{name: a, roles: [worker], files: [{{path: {path}, contents: a}}]}}]"
        ));
        assert_eq!(sandbox.run_command(CHECK).assert_success().list_rule_names(), BLOCKED);
    }
}

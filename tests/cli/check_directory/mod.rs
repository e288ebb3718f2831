//! `oc-upi check DIR`.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use time::Duration;

use crate::builtin::render_fixture;
use crate::sandbox::Sandbox;
use crate::support::encoding::encode_data_url;

const MACHINE: &str = "apiVersion: machine.openshift.io/v1beta1\nkind: Machine\n\
                       metadata: {name: master-0, namespace: openshift-machine-api}\n";
const UNSUPPORTED_MACHINE_CONFIG: &str = "apiVersion: machineconfiguration.openshift.io/v1\n\
    kind: MachineConfig\n\
    metadata: {name: new, labels: {machineconfiguration.openshift.io/role: master}}\n\
    spec: {config: {ignition: {version: 3.6.0}}}\n";
const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: extra}}\n";
const INSTALLER_STATE: &str = "dir/.openshift_install_state.json";

/// `SEVERITY RULE FILE_NAME`. For a manifest inside bootstrap.ign, the name is the manifest's.
fn format_finding(finding: &Value) -> String {
    let [severity, rule, file] =
        ["severity", "rule", "file"].map(|key| finding[key].as_str().unwrap());
    format!("{severity} {rule} {}", file.rsplit('/').next().unwrap().trim_end_matches(')'))
}

#[track_caller]
fn assert_findings(sandbox: &Sandbox, expected: &[&str]) {
    let result = sandbox.run_command("check dir --format json");
    let report = result.parse_json();
    let actual: Vec<_> =
        report["findings"].as_array().unwrap().iter().map(format_finding).collect();
    assert_eq!(actual, expected, "{}", result.stdout);
    let has_error = expected.iter().any(|finding| finding.starts_with("error"));
    assert_eq!(result.code, Some(has_error.into()));
}

/// A directory of manifests without the files that only `oc-upi` writes.
fn create_installer_directory() -> Sandbox {
    let sandbox = render_fixture("vsphere-flat", "4.20.0");
    sandbox.run_command("ignition --dir dir").assert_success();
    for path in ["dir/.oc-upi", "dir/rendered"] {
        fs::remove_dir_all(sandbox.get_path(path)).unwrap();
    }
    sandbox
}

fn seal_directory(sandbox: &Sandbox, certificate_age: Duration) {
    sandbox.add_installer("4.20.0");
    sandbox.age_installer(certificate_age);
    sandbox.run_installer("ignition-configs", "dir").assert_success();
}

fn copy_file(source: &Sandbox, destination: &Sandbox, path: &str) {
    destination.write_file(path, source.read_file(path));
}

#[test]
fn valid_directory_passes_and_reports_certificate_lifetime() {
    let sandbox = create_installer_directory();
    assert_findings(&sandbox, &[]);
    seal_directory(&sandbox, Duration::HOUR);
    assert_findings(&sandbox, &[]);
    sandbox.run_command("check dir").assert_output_contains("22 h 59 min");
}

#[test]
fn certificate_age_determines_severity() {
    for (hours, severity) in [(13, "warning"), (25, "error"), (-2, "warning")] {
        let sandbox = create_installer_directory();
        seal_directory(&sandbox, Duration::hours(hours));
        assert_findings(&sandbox, &[&format!("{severity} bootstrap-certificates bootstrap.ign")]);
    }
}

#[test]
fn reports_files_from_different_run() {
    let sandbox = create_installer_directory();
    let other = create_installer_directory();
    copy_file(&other, &sandbox, "dir/metadata.json");
    assert_findings(&sandbox, &["warning mixed-runs metadata.json"]);
    seal_directory(&sandbox, Duration::ZERO);
    for path in ["dir/metadata.json", "dir/worker.ign", "dir/auth/kubeadmin-password"] {
        copy_file(&other, &sandbox, path);
    }
    let expected = [
        "error mixed-runs worker.ign",
        "error mixed-runs metadata.json",
        "warning mixed-runs kubeadmin-password",
    ];
    assert_findings(&sandbox, &expected);
}

#[test]
fn reports_manifest_added_after_sealing() {
    let sandbox = create_installer_directory();
    seal_directory(&sandbox, Duration::ZERO);
    sandbox.write_file("dir/manifests/late.yaml", NAMESPACE);
    assert_findings(&sandbox, &["error manifest-not-in-bootstrap late.yaml"]);
}

#[test]
fn reports_states_in_which_installer_discards_edits() {
    let sandbox = create_installer_directory();
    for path in ["dir/master.ign", "dir/openshift/openshift-install-manifests.yaml"] {
        sandbox.append_text(path, "\n");
    }
    let user_data = "99_openshift-cluster-api_worker-user-data-secret.yaml";
    for path in ["dir/manifests/cluster-config.yaml", &format!("dir/openshift/{user_data}")] {
        fs::remove_file(sandbox.get_path(path)).unwrap();
    }
    let expected = [
        "error edits-discarded cluster-config.yaml",
        "error edits-discarded openshift-install-manifests.yaml",
        "error edits-discarded master.ign",
        &format!("warning edits-discarded {user_data}"),
    ];
    assert_findings(&sandbox, &expected);
}

#[test]
fn reports_restored_install_config() {
    let sandbox = render_fixture("vsphere-flat", "4.20.0");
    let install_config = sandbox.read_file("dir/rendered/install-config.yaml");
    sandbox.write_file("dir/install-config.yaml", install_config);
    sandbox.run_command("check dir").assert_failure().assert_reports_rule("edits-discarded");
}

#[test]
fn reports_missing_installer_state() {
    let sandbox = create_installer_directory();
    fs::remove_file(sandbox.get_path(INSTALLER_STATE)).unwrap();
    assert_findings(&sandbox, &["error edits-discarded .openshift_install_state.json"]);
}

#[test]
fn reports_expired_signer_in_installer_state() {
    let sandbox = create_installer_directory();
    sandbox.age_installer(Duration::days(3));
    let mut state = sandbox.parse_file(INSTALLER_STATE);
    let certificate = BASE64_STANDARD.encode(sandbox.read_file("bin/stub.crt"));
    state["*tls.KubeletCSRSignerCertKey"] = json!({"CertRaw": certificate});
    sandbox.write_file(INSTALLER_STATE, state.to_string());
    assert_findings(&sandbox, &["error directory-reused .openshift_install_state.json"]);
}

#[test]
fn sealing_preserves_manifest_findings() {
    let sandbox = create_installer_directory();
    let config_map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: undefined}}";
    let custom_resource = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}";
    let two_objects = format!("{NAMESPACE}---\n{}", NAMESPACE.replace("extra", "more"));
    let manifests = [
        ("openshift/a.yaml", MACHINE),
        ("openshift/b.yaml", UNSUPPORTED_MACHINE_CONFIG),
        ("openshift/c.yaml", config_map),
        ("openshift/d.yaml", custom_resource),
        ("manifests/e.yaml", &two_objects),
    ];
    for (path, content) in manifests {
        sandbox.write_file(&format!("dir/{path}"), content);
    }
    let expected = [
        "warning machine-objects-left a.yaml",
        "error one-object-per-file e.yaml",
        "error machine-config-refused b.yaml",
        "error missing-namespace c.yaml",
        "error missing-definition d.yaml",
    ];
    assert_findings(&sandbox, &expected);

    // The stub installer runs `oc-upi`, which rejects these manifests, so embed them afterwards.
    for (path, _) in manifests {
        fs::remove_file(sandbox.get_path(&format!("dir/{path}"))).unwrap();
    }
    seal_directory(&sandbox, Duration::ZERO);
    let mut bootstrap = sandbox.parse_file("dir/bootstrap.ign");
    bootstrap["storage"]["files"].as_array_mut().unwrap().extend(manifests.map(|(path, content)| {
        json!({"path": format!("/opt/openshift/{path}"), "contents": {"source": encode_data_url(content)}})
    }));
    sandbox.write_file("dir/bootstrap.ign", bootstrap.to_string());
    assert_findings(&sandbox, &expected);
}

#[test]
fn reports_unread_files_before_and_after_sealing() {
    let sandbox = create_installer_directory();
    for is_sealed in [false, true] {
        if is_sealed {
            fs::remove_dir_all(sandbox.get_path("dir/manifests/sub")).unwrap();
            fs::remove_file(sandbox.get_path("dir/openshift/b.YAML")).unwrap();
            seal_directory(&sandbox, Duration::ZERO);
        }
        sandbox.write_file("dir/manifests/sub/a.yaml", NAMESPACE);
        sandbox.write_file("dir/openshift/b.YAML", NAMESPACE);
        assert_findings(
            &sandbox,
            &["warning manifest-not-read a.yaml", "warning manifest-not-read b.YAML"],
        );
    }
}

#[test]
fn reports_unsupported_and_corrupt_ignition_configs() {
    let sandbox = create_installer_directory();
    seal_directory(&sandbox, Duration::ZERO);
    sandbox.replace_text("dir/worker.ign", "\"3.2.0\"", "\"2.2.0\"");
    assert_findings(&sandbox, &["error ignition-spec worker.ign"]);
    sandbox.replace_text("dir/worker.ign", "\"2.2.0\"", "\"3.2.0\"");
    sandbox.write_file("dir/bootstrap.ign", &sandbox.read_file("dir/bootstrap.ign")[..500]);
    assert_findings(&sandbox, &["error file-damaged bootstrap.ign"]);
}

//! What the machine-config operator and its daemon reject.

use super::{format_object, list_check_names};
use crate::sandbox::Sandbox;
use crate::support::encoding::compute_ignition_hash;

const API_VERSION: &str = "machineconfiguration.openshift.io/v1";
const VALID: &[&str] = &[];
const REJECTED: &[&str] = &["machine-config-refused"];
const UNUSED: &[&str] = &["machine-config-unused"];
const FIRST_BOOT: &[&str] = &["machine-config-first-boot"];
/// `printf a | gzip -n | base64`.
const GZIP_URL: &str = "data:;base64,H4sIAAAAAAAAA0sEAEO+t+gBAAAA";

#[track_caller]
fn assert_spec_findings(kind: &str, release: &str, spec: &str, expected: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox
        .write_file("a.yaml", format_object(API_VERSION, kind, "", &format!("spec: {{{spec}}}")));
    let result = sandbox.run_command(&format!("lint a.yaml --release {release}"));
    assert_eq!(list_check_names(&result), expected, "{release}: {spec}\n{}", result.stdout);
}

#[track_caller]
fn assert_config_findings(release: &str, version: &str, config: &str, expected: &[&str]) {
    let spec = format!("config: {{ignition: {{version: '{version}'}}, {config}}}");
    assert_spec_findings("MachineConfig", release, &spec, expected);
}

#[test]
fn ignition_spec_must_be_supported_by_the_release() {
    for (release, version, expected) in [
        ("4.19", "3.5.0", VALID),
        ("4.18", "3.5.0", REJECTED),
        ("5.0", "3.6.0", REJECTED),
        ("4.20", "3.2", REJECTED),
        ("4.20", "2.2.0", VALID),
        ("4.20", "2.3.0", REJECTED),
    ] {
        assert_config_findings(release, version, "", expected);
    }
    assert_spec_findings("MachineConfig", "4.20", "config: {}", REJECTED);
    assert_spec_findings("MachineConfig", "4.20", "kernelArguments: [nosmt]", VALID);
}

#[test]
fn files_must_be_valid_for_ignition_and_the_daemon() {
    let hash = format!("verification: {{hash: {}}}", compute_ignition_hash("a"));
    for (settings, expected) in [
        ("mode: 0644, overwrite: true, contents: {source: 'data:,a%20b'}", VALID),
        ("filesystem: root, Mode: 420", VALID),
        (&format!("contents: {{source: '{GZIP_URL}', compression: gzip, {hash}}}"), VALID),
        (&format!("contents: {{source: 'data:,b', {hash}}}"), REJECTED),
        ("contents: {source: 'data:,a', compression: gzip}", REJECTED),
        ("contents: {source: 'data:,a b'}", REJECTED),
        ("contents: {source: 'data:,100%'}", REJECTED),
        ("contents: {source: 'data:;base64,YQ'}", REJECTED),
        ("contents: {source: 'https://example.com/a'}", REJECTED),
        ("contents: {inline: a}", UNUSED),
        ("overwrite: true", REJECTED),
        ("user: {id: 0, name: root}", REJECTED),
        ("mode: 644", REJECTED),
        ("mode: '0644'", REJECTED),
        ("append: [{source: 'data:,a'}]", REJECTED),
        ("}, {path: /etc/a", REJECTED),
        ("}, {path: /etc/b/", REJECTED),
        ("}, {path: /run/machine-config-daemon-force", REJECTED),
    ] {
        let config = format!("storage: {{files: [{{path: /etc/a, {settings}}}]}}");
        assert_config_findings("4.20", "3.2.0", &config, expected);
    }
}

#[test]
fn other_sections_must_be_valid_for_their_spec_and_release() {
    let unit = "systemd: {units: [{name: a.target, contents: '[Unit]'}]}";
    let unit_file = "storage: {files: [{path: /etc/systemd/system/a.target}]}";
    let luks =
        "storage: {luks: [{name: a, device: /dev/a, cex: {enabled: true}, clevis: {tpm2: true}}]}";
    for (release, version, config, expected) in [
        (
            "4.9",
            "3.2.0",
            "storage: {files: [{path: /etc/a, contents: {compression: gzip}}]}",
            REJECTED,
        ),
        ("4.20", "3.2.0", "systemd: {units: [{name: tune}]}", REJECTED),
        ("4.20", "3.2.0", "systemd: {units: [{name: a.target, contents: '[Unit'}]}", REJECTED),
        ("4.20", "3.2.0", &format!("{unit}, {unit_file}"), REJECTED),
        ("4.20", "3.2.0", "storage: {disks: [{device: /dev/sda}]}, networkd: {}", VALID),
        ("4.20", "3.2.0", "passwd: {users: [{name: me}]}", FIRST_BOOT),
        ("4.20", "3.2.0", "kernelArguments: {shouldExist: [a]}", UNUSED),
        ("4.20", "3.4.0", luks, UNUSED),
        ("4.20", "3.5.0", luks, REJECTED),
        ("4.20", "2.2.0", "storage: {files: [{path: /etc/a, filesystem: root}]}", VALID),
        ("4.20", "2.2.0", "storage: {files: [{path: /etc/a}]}", REJECTED),
        ("4.20", "2.2.0", "networkd: {units: [{name: a.network}]}", REJECTED),
    ] {
        assert_config_findings(release, version, config, expected);
    }
}

#[test]
fn extensions_and_kernel_types_depend_on_the_release() {
    for (spec, supporting_release, rejecting_release) in [
        ("extensions: [usbguard]", "4.6", "4.5"),
        ("extensions: [kerberos]", "4.11", "4.10"),
        ("extensions: [sysstat]", "5.0", "4.17"),
        ("extensions: [wasm]", "4.21", "4.22"),
        ("extensions: [htop]", "4.14.0-0.okd-2023-10-28-073550", "4.14"),
        ("kernelType: 64k-pages", "4.15", "4.14"),
    ] {
        assert_spec_findings("MachineConfig", supporting_release, spec, VALID);
        assert_spec_findings("MachineConfig", rejecting_release, spec, REJECTED);
    }
}

#[test]
fn spec_fields_must_have_their_types() {
    for spec in ["kernelArguments: nosmt", "kernelArguments: [1]", "fips: 'true'", "config: text"] {
        assert_spec_findings("MachineConfig", "4.20", spec, REJECTED);
    }
}

#[test]
fn machine_configs_must_fit_the_architecture_and_each_other() {
    let format_config = |section| format!("config: {{ignition: {{version: 3.2.0}}, {section}}}");
    let unit = format_config("systemd: {units: [{name: a.target, contents: '[Unit]'}]}");
    let unit_file = format_config("storage: {files: [{path: /etc/systemd/system/a.target}]}");
    let parent_file = format_config("storage: {files: [{path: /etc/systemd}]}");
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file("manifests: [configs]");
    let labels = "labels: {machineconfiguration.openshift.io/role: worker}";
    for (first_spec, second_spec, expected) in [
        ("kernelType: realtime", "extensions: [usbguard]", VALID),
        ("kernelType: realtime", "extensions: [kernel-devel]", REJECTED),
        ("kernelType: 64k-pages", "", REJECTED),
        (&unit, &unit_file, REJECTED),
        (&parent_file, &unit_file, REJECTED),
    ] {
        for (name, spec) in [("a", first_spec), ("b", second_spec)] {
            let metadata = format!("metadata: {{name: {name}, {labels}}}");
            let text = format!(
                "apiVersion: {API_VERSION}\nkind: MachineConfig\n{metadata}\nspec: {{{spec}}}"
            );
            sandbox.write_file(&format!("configs/{name}.yaml"), text);
        }
        assert_eq!(sandbox.run_command("check cluster.yaml").list_rule_names(), expected);
    }
}

#[test]
fn kubelet_and_runtime_configs_must_pass_the_operator() {
    for (release, spec, expected) in [
        ("4.20", "kubeletConfig: {maxPods: 500, failSwapOn: false}", VALID),
        ("4.21", "kubeletConfig: {failSwapOn: false}", REJECTED),
        ("4.20", "kubeletConfig: {clusterDNS: [192.0.2.1]}", REJECTED),
        ("4.20", "kubeletConfig: {featureGates: {Gate: false}}", REJECTED),
        ("4.20", "autoSizingReserved: true, kubeletConfig: {systemReserved: {cpu: 1}}", REJECTED),
        ("4.20", "logLevel: 11", REJECTED),
    ] {
        assert_spec_findings("KubeletConfig", release, spec, expected);
    }
    for (settings, expected) in [
        ("pidsLimit: 2048, logSizeMax: 50Mi, overlaySize: 8G, defaultRuntime: crun", VALID),
        ("pidsLimit: 10", REJECTED),
        ("logSizeMax: 8k", REJECTED),
        ("logLevel: verbose", REJECTED),
    ] {
        let spec = format!("containerRuntimeConfig: {{{settings}}}");
        assert_spec_findings("ContainerRuntimeConfig", "4.20", &spec, expected);
    }
}

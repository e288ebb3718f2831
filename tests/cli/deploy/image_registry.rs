//! The `imageRegistry:` setting.

use crate::sandbox::Sandbox;

#[test]
fn each_storage_type_becomes_post_install_objects_of_a_sealed_directory() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    sandbox.run_command("build --dir out").assert_success();
    let mut rendered = String::new();
    for setting in [
        "{storage: emptyDir}",
        "{storage: pvc, storageClass: lvms-vg1, sizeGiB: 250}",
        "{storage: nfs, nfs: {server: nas.example.com, path: /exports/registry}}",
    ] {
        sandbox.patch_cluster_file("imageRegistry: null");
        sandbox.patch_cluster_file(&format!("imageRegistry: {setting}"));
        sandbox.run_command("build --dir out --strict").assert_success();
        rendered += &format!("## {setting}\n");
        let mut files = sandbox.read_tree("out/post-install");
        files.remove("kustomization.yaml").unwrap();
        rendered
            .extend(files.values().map(|bytes| format!("---\n{}", str::from_utf8(bytes).unwrap())));
    }
    insta::assert_snapshot!(rendered);
}

#[test]
fn settings_without_effect_are_errors() {
    let storage_rule = "image-registry-storage";
    let unsupported_rule = "image-registry-unsupported";
    let no_capabilities = "installConfig: {capabilities: {baselineCapabilitySet: None, \
                           additionalEnabledCapabilities: [Ingress]}}";
    for (example, setting, patch, rule) in [
        ("bare-metal", "{storage: emptyDir, sizeGiB: 10}", "", storage_rule),
        ("bare-metal", "{storage: nfs}", "", storage_rule),
        ("bare-metal", "{storage: nfs, nfs: {server: nas, path: exports}}", "", storage_rule),
        ("bare-metal", "{storage: pvc, nfs: {server: nas, path: /exports}}", "", storage_rule),
        ("bare-metal", "{storage: emptyDir}", no_capabilities, unsupported_rule),
        ("aws", "{storage: emptyDir}", "", unsupported_rule),
    ] {
        let sandbox = Sandbox::from_example(example);
        sandbox.patch_cluster_file(&format!("imageRegistry: {setting}\n{patch}"));
        sandbox.run_command("check --format json").assert_failure().assert_reports_rule(rule);
    }
}

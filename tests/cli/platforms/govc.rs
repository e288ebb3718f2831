//! infra/govc.sh, run against a stub that records its calls.

use std::process::Command;

use serde_json::json;

use super::module_support::DEVICES_PATCH;
use super::{METACHARACTERS, create_sandbox, create_sealed_sandbox, run_build};
use crate::sandbox::{CommandResult, Sandbox, get_project_path};

const NODE_DEVICES_PATCH: &str = "
vsphere: {antiAffinity: false}
nodeDefaults:
  networks: {storage: {portGroup: 'storage [b]', interface: ens224}}
  dataDisks: [{name: odf, sizeGiB: 512, provisioningMode: Thick}]
";

fn run_script(sandbox: &Sandbox, arguments: &str) -> CommandResult {
    let govc = sandbox.get_path("tools/govc");
    if !govc.exists() {
        std::fs::create_dir(sandbox.get_path("tools")).unwrap();
        std::os::unix::fs::symlink(get_project_path("tests/cli/platforms/govc-stub.sh"), govc)
            .unwrap();
    }
    sandbox.write_file("calls", "");
    let mut command = Command::new("sh");
    command.arg("out/infra/govc.sh").args(arguments.split_whitespace());
    let path = format!("{}:/usr/bin:/bin", sandbox.get_path("tools").display());
    CommandResult::from_command(
        command.current_dir(sandbox.get_path("")).env_clear().env("PATH", path),
    )
}

/// The arguments of the last run's calls of one govc command.
fn list_calls(sandbox: &Sandbox, command: &str) -> Vec<Vec<String>> {
    let record = sandbox.read_file("calls");
    let calls = record.split("\n\n").map(|call| Vec::from_iter(call.lines().map(str::to_owned)));
    let is_match = |call: &Vec<String>| call.get(1).is_some_and(|name| name == command);
    calls.filter(is_match).map(|call| call[2..].to_vec()).collect()
}

fn list_cloned_nodes(sandbox: &Sandbox) -> Vec<String> {
    let name = |call: &Vec<String>| call.last().unwrap().replace(".demo.example.com", "");
    list_calls(sandbox, "vm.clone").iter().map(name).collect()
}

/// A cluster whose template is there.
fn create_sandbox_with_template(patch: &str) -> Sandbox {
    let sandbox = create_sealed_sandbox("vsphere", patch);
    sandbox.write_file("vms/demo-rhcos-4.20", "");
    sandbox
}

#[test]
fn create_clones_machines_in_order_with_guestinfo() {
    let sandbox = create_sandbox_with_template("{}");
    run_script(&sandbox, "create").assert_success();
    assert_eq!(list_cloned_nodes(&sandbox), ["bootstrap", "cp1", "cp2", "cp3", "app1", "app2"]);
    assert!(sandbox.read_file("calls").starts_with("https://vcenter.example.com/sdk\n"));
    let settings = &list_calls(&sandbox, "vm.change")[0];
    assert_eq!(settings[0], "-vm=/dc1/vm/demo/bootstrap.demo.example.com");
    for setting in ["disk.EnableUUID=TRUE", "guestinfo.ignition.config.data.encoding=gzip+base64"] {
        assert!(settings.contains(&format!("-e={setting}")), "{settings:?}");
    }
    let file = settings.last().unwrap().strip_prefix("-f=guestinfo.ignition.config.data=").unwrap();
    assert_eq!(sandbox.read_file(file), sandbox.read_file("out/infra/guestinfo/bootstrap.b64"));
    assert_eq!(list_calls(&sandbox, "vm.power").len(), 6);
}

#[test]
fn second_create_adds_only_new_worker() {
    let sandbox = create_sandbox_with_template("{}");
    run_script(&sandbox, "create").assert_success();
    run_script(&sandbox, "destroy bootstrap").assert_success();
    assert_eq!(list_calls(&sandbox, "vm.destroy"), [["/dc1/vm/demo/bootstrap.demo.example.com"]]);

    let mut nodes = sandbox.parse_file("cluster.yaml")["nodes"].clone();
    let worker =
        json!({"name": "app3", "role": "worker", "ip": "192.0.2.23", "mac": "00:50:56:00:00:23"});
    nodes.as_array_mut().unwrap().push(worker);
    sandbox.patch_cluster_file(&json!({"nodes": nodes}).to_string());
    run_build(&sandbox);
    run_script(&sandbox, "create").assert_success();
    assert_eq!(list_cloned_nodes(&sandbox), ["app3"]);
    assert!(list_calls(&sandbox, "vm.clone")[0].contains(&"-net.address=00:50:56:00:00:23".into()));
}

#[test]
fn foreign_machines_are_not_reused_or_deleted() {
    let sandbox = create_sandbox_with_template("{}");
    run_script(&sandbox, "create").assert_success();
    sandbox.run_command("build --dir out --fresh").assert_success();
    run_script(&sandbox, "create").assert_failure();

    sandbox.write_file("vms/cp2.demo.example.com", "the payroll server");
    run_script(&sandbox, "destroy cp2").assert_failure();
    run_script(&sandbox, "create cp2")
        .assert_failure()
        .assert_output_contains("cp2.demo.example.com");
    run_script(&sandbox, "destroy cp9").assert_failure().assert_output_contains("cp9");
    assert_eq!(run_script(&sandbox, "destroy").code, Some(2));
    assert!(
        sandbox.exists("vms/cp1.demo.example.com") && sandbox.exists("vms/cp2.demo.example.com")
    );
}

#[test]
fn create_requires_matching_bootstrap_ign() {
    let sandbox = create_sandbox("vsphere", "{}");
    run_build(&sandbox);
    run_script(&sandbox, "create").assert_failure();
    let sandbox = create_sandbox_with_template("{}");
    sandbox.append_text("out/bootstrap.ign", " ");
    run_script(&sandbox, "create").assert_failure();
    assert_eq!(sandbox.read_file("calls"), "");
}

#[test]
fn import_verifies_hash_and_is_idempotent() {
    let sandbox = create_sealed_sandbox("vsphere", "{}");
    sandbox.write_file("rhcos.ova", "rhcos-vmware.x86_64.ova");
    run_script(&sandbox, "import cluster.yaml")
        .assert_failure()
        .assert_output_contains("cluster.yaml");
    run_script(&sandbox, "import rhcos.ova").assert_success();
    assert_eq!(
        sandbox.parse_file("vms/demo-rhcos-4.20")["NetworkMapping"][0]["Network"],
        "VM Network"
    );
    run_script(&sandbox, "import rhcos.ova").assert_success();
    assert!(list_calls(&sandbox, "import.ova").is_empty());
}

#[test]
fn create_handles_nested_folders_and_glob_characters() {
    let sandbox =
        create_sandbox_with_template("vsphere: {folder: new/deep, network: 'net [prod]'}");
    run_script(&sandbox, "create cp1").assert_success();
    assert_eq!(list_calls(&sandbox, "folder.create"), [["/dc1/vm/new"], ["/dc1/vm/new/deep"]]);
    assert!(list_calls(&sandbox, "vm.clone")[0].contains(&r"-net=net \[prod]".into()));
}

fn create_metacharacter_sandbox() -> Sandbox {
    let names = json!({"datacenter": METACHARACTERS, "cluster": METACHARACTERS, "network": METACHARACTERS, "folder": METACHARACTERS});
    create_sandbox_with_template(&json!({"vsphere": names}).to_string())
}

#[test]
fn metacharacters_reach_govc_unchanged() {
    let sandbox = create_metacharacter_sandbox();
    run_script(&sandbox, "create cp1").assert_success();
    let call = &list_calls(&sandbox, "vm.clone")[0];
    assert!(call.contains(&format!("-net={METACHARACTERS}")), "{call:?}");
    assert!(call.contains(&format!("-folder=/{METACHARACTERS}/vm/{METACHARACTERS}")), "{call:?}");
    assert!(!sandbox.get_path("pwned").exists());
}

#[test]
#[ignore = "needs shellcheck"]
fn shellcheck_accepts_script() {
    for sandbox in [
        create_sandbox_with_template("{}"),
        create_metacharacter_sandbox(),
        create_sandbox_with_template(DEVICES_PATCH),
        create_sandbox_with_template(NODE_DEVICES_PATCH),
    ] {
        CommandResult::from_command(
            Command::new("shellcheck").arg(sandbox.get_path("out/infra/govc.sh")),
        )
        .assert_success();
    }
}

#[test]
fn create_applies_pool_and_topology_settings() {
    let sandbox = create_sandbox_with_template(DEVICES_PATCH);
    run_script(&sandbox, "create cp1").assert_success();
    let infra_id = sandbox.parse_file("out/metadata.json")["infraID"].as_str().unwrap().to_owned();
    let calls = sandbox.read_file("calls").replace(&infra_id, "INFRA_ID");
    let commands: Vec<_> = (calls.split("\n\n"))
        .map(|call| Vec::from_iter(call.lines().skip(1).filter(|line| !line.contains("guestinfo"))))
        .map(|arguments| arguments.join(" "))
        .collect();
    insta::assert_snapshot!(commands.join("\n"));
}

#[test]
fn create_fails_for_existing_machine_of_another_size() {
    let sandbox = create_sandbox_with_template("{}");
    run_script(&sandbox, "create cp1").assert_success();
    sandbox.patch_cluster_file("nodeDefaults: {cpus: 12}");
    run_build(&sandbox);
    run_script(&sandbox, "create cp1 app1").assert_failure().assert_output_contains("12");
    assert_eq!(list_cloned_nodes(&sandbox), ["app1"]);
}

#[test]
fn create_adds_the_adapters_and_data_disks_of_nodes() {
    let sandbox = create_sandbox_with_template(NODE_DEVICES_PATCH);
    run_script(&sandbox, "create").assert_success();
    let adapters = list_calls(&sandbox, "vm.network.add");
    assert_eq!(adapters.len(), 6);
    assert_eq!(adapters[0][1..], ["-net.adapter=vmxnet3", r"-net=storage \[b]"]);
    let disks = list_calls(&sandbox, "vm.disk.create");
    assert_eq!(disks.len(), 5, "the bootstrap node has none");
    assert_eq!(disks[0][3..], ["-size=512G", "-thick"]);
    assert!(list_calls(&sandbox, "cluster.rule.create").is_empty());
}

#[test]
fn anti_affinity_rule_is_written_once_all_masters_exist() {
    let masters = ["cp1", "cp2", "cp3"].map(|name| format!("{name}.demo.example.com"));
    let sandbox = create_sandbox_with_template("{}");
    run_script(&sandbox, "create cp1 cp2").assert_success();
    assert!(list_calls(&sandbox, "cluster.rule.create").is_empty());

    run_script(&sandbox, "create cp3").assert_success();
    let call = &list_calls(&sandbox, "cluster.rule.create")[0];
    assert_eq!(call[2..4], ["-enable", "-anti-affinity"]);
    assert_eq!(call[4..], masters);

    run_script(&sandbox, "destroy cp2").assert_success();
    run_script(&sandbox, "create cp2").assert_success();
    assert_eq!(list_calls(&sandbox, "cluster.rule.change")[0][3..], masters);
}

#[test]
fn static_address_is_bound_to_the_first_of_two_port_groups() {
    let sandbox = create_sandbox("vsphere", DEVICES_PATCH);
    sandbox.patch_cluster_file("nodeDefaults: null");
    sandbox.add_installer("4.20.0");
    run_build(&sandbox);
    sandbox.write_file("vms/demo-rhcos-4.20", "");
    run_script(&sandbox, "create cp1").assert_success();
    assert_eq!(list_calls(&sandbox, "vm.network.add").len(), 1);
    let clone = &list_calls(&sandbox, "vm.clone")[0];
    let mac = clone.iter().find_map(|argument| argument.strip_prefix("-net.address=")).unwrap();
    let device = format!(":{}:none", mac.replace(':', "-"));
    assert!(list_calls(&sandbox, "vm.change")[0].iter().any(|setting| setting.contains(&device)));
}

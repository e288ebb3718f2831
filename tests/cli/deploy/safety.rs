//! What `deploy` must not power off or erase.

use serde_json::json;

use super::{ALL_NODE_NAMES, MockSite, list_erased_names};
use crate::sandbox::Sandbox;
use crate::servers::{Fault, Reply, Server};
use crate::wait::mock_api::write_kubeconfig;
use crate::wait::parse_events;

#[test]
fn dry_run_lists_the_disks_and_contacts_no_bmc() {
    let site =
        MockSite::with_cluster_file(|cluster| cluster["nodes"][4]["disk"] = "/dev/sdb".into());
    let result = site.sandbox.run_command("deploy --dir out --dry-run").assert_success();
    insta::assert_snapshot!(result.stdout);
    assert!(site.bmcs.values().all(|bmc| bmc.server.take_requests().is_empty()));
}

#[test]
fn one_wrong_mac_address_stops_the_run_before_any_power_off() {
    let site = MockSite::new();
    site.bmcs["app2"].lock_state().interface_macs = vec!["52:54:00:ff:ff:ff".to_owned()];
    site.run_deploy("").assert_failure().assert_output_contains("52:54:00:ff:ff:ff");
    site.assert_machines_unchanged(&ALL_NODE_NAMES);
}

#[test]
fn missing_boot_image_stops_the_run_before_any_power_off() {
    let site = MockSite::new();
    std::fs::remove_dir_all(site.sandbox.get_path("home/.cache")).unwrap();
    let image_site = Server::start(|_| Reply::from_status(404));
    site.run_deploy(&format!("--boot-image-site {}", image_site.url())).assert_failure();
    assert!(!image_site.take_requests().is_empty());
    site.assert_machines_unchanged(&ALL_NODE_NAMES);
}

#[test]
fn registered_nodes_count_as_installed_without_install_state() {
    let site = MockSite::new();
    site.api.register_ready_nodes(&["cp1", "cp2", "cp3", "app1"]);
    let mut deploy = site.start_deploy("");
    deploy.wait_for_event(&json!({"node": "app2", "phase": "powered"}));
    assert_eq!(list_erased_names(&deploy.read_events()), ["app2"]);
    site.assert_machines_unchanged(&ALL_NODE_NAMES[..5]);
}

#[test]
fn running_cluster_that_rejects_the_credentials_is_not_reinstalled() {
    let site = MockSite::new();
    site.api.server.inject_faults(|_| Some(Fault::Answer(Reply::from_status(401))));
    site.run_deploy("").assert_failure().assert_output_contains("401");
    site.assert_machines_unchanged(&ALL_NODE_NAMES);
}

#[test]
fn expired_build_without_an_api_server_is_not_deployed() {
    let site = MockSite::new();
    site.api.server.inject_faults(|_| Some(Fault::Drop));
    let result = site.run_deploy("--dry-run").assert_success();
    assert_eq!(list_erased_names(&parse_events(&result)), ALL_NODE_NAMES);

    site.sandbox.age_installer(time::Duration::hours(25));
    site.sandbox.run_command("build --dir out --fresh");
    write_kubeconfig(&site.sandbox, "out", site.api.build_kubeconfig());
    site.run_deploy("").assert_failure().assert_output_contains("bootstrap.ign");
    site.assert_machines_unchanged(&ALL_NODE_NAMES);
}

#[test]
fn second_run_on_the_same_directory_is_refused() {
    let site = MockSite::new();
    let mut deploy = site.start_deploy("");
    deploy.wait_for_event(&json!({"event": "plan"}));
    site.run_deploy("").assert_failure().assert_output_contains("deploy-v1/lock");
}

#[test]
fn other_platforms_are_referred_to_wait() {
    let sandbox = Sandbox::from_example("aws");
    sandbox.patch_cluster_file("release: 4.20.0");
    sandbox.add_installer("4.20.0");
    sandbox.run_command("build --dir out").assert_success();
    sandbox.run_command("deploy --dir out").assert_failure().assert_output_contains("oc-upi wait");
}

#[test]
fn directory_without_bootstrap_ign_is_rejected_with_the_command_that_generates_it() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.run_command("build --dir out").assert_success();
    sandbox
        .run_command("deploy --dir out --dry-run")
        .assert_failure()
        .assert_output_contains("--fetch");
}

#[test]
fn disk_that_changed_since_the_build_stops_every_command_that_erases() {
    let site = MockSite::new();
    assert_disk_edit_is_detected(&site, "cluster.yaml");
}

#[test]
fn disk_that_changed_in_a_base_file_stops_every_command_that_erases() {
    let site = MockSite::new();
    site.sandbox.write_file("base.yaml", site.sandbox.read_file("cluster.yaml"));
    site.sandbox.write_file("cluster.yaml", "extends: base.yaml");
    site.sandbox.run_command("build --dir out").assert_success();
    site.sandbox.run_command("deploy --dry-run --dir out").assert_success();
    assert_disk_edit_is_detected(&site, "base.yaml");
}

#[test]
fn disk_that_changed_in_a_node_csv_stops_deploy() {
    let site = MockSite::new();
    let mut cluster = site.sandbox.parse_file("cluster.yaml");
    cluster["nodes"].as_array_mut().unwrap().push(json!({"file": "workers.csv"}));
    site.sandbox.write_file("cluster.yaml", cluster.to_string());
    let csv = "name,role,ip,mac,disk\napp3,worker,192.0.2.23,52:54:00:c0:02:17,/dev/sdb\n";
    site.sandbox.write_file("workers.csv", csv);
    site.sandbox.run_command("build --dir out").assert_success();
    site.sandbox.run_command("deploy --dry-run --dir out").assert_success();
    site.sandbox.replace_text("workers.csv", "/dev/sdb", "/dev/sdc");
    let result = site.sandbox.run_command("deploy --dry-run --dir out").assert_failure();
    result.assert_output_contains("app3");
}

#[track_caller]
fn assert_disk_edit_is_detected(site: &MockSite, path: &str) {
    let mut cluster = site.sandbox.parse_file(path);
    cluster["nodes"][4]["disk"] = "/dev/sdc".into();
    site.sandbox.write_file(path, cluster.to_string());
    for command in ["deploy --dry-run", "power boot", "iso --output isos"] {
        let result = site.sandbox.run_command(&format!("{command} --dir out")).assert_failure();
        result.assert_output_contains("app1").assert_output_contains("oc-upi build");
    }
    site.assert_machines_unchanged(&ALL_NODE_NAMES);
}

#[test]
fn power_boot_restarts_no_master_of_a_bootstrapped_cluster() {
    let site = MockSite::new();
    let mut cluster = site.sandbox.parse_file("cluster.yaml");
    cluster["nodes"].as_array_mut().unwrap().remove(0);
    site.sandbox.write_file("cluster.yaml", cluster.to_string());
    site.sandbox.run_command("build --dir out").assert_success();
    for node_names in ["", "cp1"] {
        let result = site.sandbox.run_command(&format!("power boot --dir out {node_names}"));
        result.assert_failure().assert_output_contains("--replace-node");
    }
    site.assert_machines_unchanged(&ALL_NODE_NAMES);
}

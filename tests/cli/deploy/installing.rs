//! A whole install, and continuing one.

use serde_json::json;

use super::{ALL_NODE_NAMES, MockSite, list_erased_names};
use crate::power::mock_bmc::BootDevice;
use crate::servers::{Fault, Reply};
use crate::wait::process::wait_until;
use crate::wait::{NODE_NAMES, parse_events, select_events, summarize_blockers};

const REGISTRY_API_PATH: &str = "/apis/imageregistry.operator.openshift.io/v1";

fn add_registry_setting(cluster: &mut serde_json::Value) {
    cluster["imageRegistry"] = json!({"storage": "emptyDir"});
}

fn define_registry_config(site: &MockSite) {
    let resource = json!({"name": "configs", "kind": "Config", "namespaced": false});
    site.api.put_value(REGISTRY_API_PATH, json!({"resources": [resource]}));
}

#[test]
fn install_boots_each_installer_once_and_a_rerun_changes_nothing() {
    let site = MockSite::with_cluster_file(add_registry_setting);
    site.bmcs.values().for_each(|bmc| bmc.lock_state().ignores_one_time_boot = true);
    let mut deploy = site.start_deploy("");
    for name in ALL_NODE_NAMES {
        site.send_boot_request("GET", &site.wait_for_iso_boot(name, 1));
        site.report_install(name);
        let bmc = &site.bmcs[name];
        wait_until("the ISO's ejection", || bmc.lock_state().images.is_empty().then_some(()));
        bmc.lock_state().start_boot();
        assert_eq!(site.get_boot_history(name)[1..], [BootDevice::Disk]);
    }
    assert!(site.bmcs["bootstrap"].lock_state().is_powered_on);
    site.api.complete_install();
    deploy.wait_for_event(&json!({"step": "post-install"}));
    define_registry_config(&site);

    let events = deploy.wait_for_exit(0);
    assert_eq!(list_erased_names(&events), ALL_NODE_NAMES);
    assert!(events.last().unwrap()["consoleUrl"].is_string());
    let registry_config = site.api.get_object(&format!("{REGISTRY_API_PATH}/configs/cluster"));
    assert_eq!(registry_config["spec"]["managementState"], "Managed");
    for (name, bmc) in &site.bmcs {
        assert_eq!(bmc.lock_state().is_powered_on, name != "bootstrap", "{name}");
        assert!(bmc.lock_state().session_tokens.is_empty(), "{name}");
        bmc.server.take_requests();
    }

    let events = parse_events(&site.run_deploy("").assert_success());
    assert!(list_erased_names(&events).is_empty() && select_events(&events, "step").is_empty());
    assert!(site.bmcs.values().all(|bmc| bmc.server.take_requests().is_empty()));
}

#[test]
fn rerun_restarts_only_the_boots_that_lost_their_server() {
    let site = MockSite::new();
    let deploy = site.start_deploy("");
    for name in ALL_NODE_NAMES {
        site.wait_for_iso_boot(name, 1);
    }
    site.report_install("cp1");
    deploy.send_interrupt();
    deploy.wait_for_exit(1);
    assert!(site.bmcs.values().all(|bmc| bmc.lock_state().session_tokens.is_empty()));

    let mut deploy = site.start_deploy("");
    site.wait_for_iso_boot("cp2", 2);
    deploy.wait_for_event(&json!({"node": "cp1", "phase": "installed"}));
    wait_until("cp1's ejection", || site.bmcs["cp1"].lock_state().images.is_empty().then_some(()));
    assert_eq!(site.get_boot_history("cp1").len(), 1);
    assert!(!list_erased_names(&deploy.read_events()).contains(&"cp1"));
}

#[test]
fn unreachable_bmc_delays_only_its_node() {
    let site = MockSite::new();
    site.bmcs["app1"].server.inject_faults(|_| Some(Fault::Drop));
    let mut deploy = site.start_deploy("");
    deploy.wait_for_event(&json!({"event": "bmc-unreachable", "node": "app1"}));
    site.wait_for_iso_boot("app2", 1);
    site.assert_machines_unchanged(&["app1"]);
    site.bmcs["app1"].server.inject_faults(|_| None);
    site.wait_for_iso_boot("app1", 1);
}

#[test]
fn rejected_media_ends_the_run_at_once() {
    let site = MockSite::new();
    let rejection = Fault::Answer(Reply::from_status(400));
    site.bmcs["cp2"].server.fail_requests("POST", "InsertMedia", usize::MAX, rejection);
    let result = site.run_deploy("--timeout 10m").assert_failure();
    assert!(result.stderr.contains("cp2"), "{result:?}");
    assert!(select_events(&parse_events(&result), "timed-out").is_empty());
}

#[test]
fn nodes_without_a_bmc_are_requested_from_the_user() {
    let site = MockSite::with_cluster_file(|cluster| {
        for index in [0, 5] {
            let node = cluster["nodes"][index].as_object_mut().unwrap();
            node.retain(|key, _| key != "bmc" && key != "mac");
        }
    });
    let mut deploy = site.start_deploy("");
    deploy.wait_for_event(&json!({"event": "power-on-required", "node": "app2"}));
    site.api.complete_install();
    let events = deploy.wait_for_exit(0);
    assert_eq!(select_events(&events, "power-off-required")[0]["node"], "bootstrap");
    site.assert_machines_unchanged(&["bootstrap", "app2"]);
}

#[test]
fn timeout_names_the_node_that_never_boots() {
    let site = MockSite::new();
    site.api.complete_bootstrap();
    site.api.register_ready_nodes(&NODE_NAMES[..4]);
    let events = parse_events(&site.run_deploy("app2 --timeout 10s").assert_failure());
    assert_eq!(summarize_blockers(events.last().unwrap()), ["node app2 powered"]);
}

#[test]
fn post_install_object_that_the_cluster_rejects_is_an_error() {
    let site = MockSite::with_cluster_file(add_registry_setting);
    site.api.complete_install();
    define_registry_config(&site);
    site.api.server.fail_requests("PATCH", "configs", 1, Fault::Answer(Reply::from_status(422)));
    site.run_deploy("").assert_failure().assert_output_contains("422");
    let events = parse_events(&site.run_deploy("").assert_success());
    assert_eq!(select_events(&events, "object-applied").len(), 1);
}

#[test]
fn single_node_keeps_its_iso_while_it_bootstraps() {
    let site = MockSite::with_cluster_file(|cluster| {
        cluster["nodes"] = json!([cluster["nodes"][1]]);
    });
    let mut deploy = site.start_deploy("--allow 127.0.0.0/8");
    site.send_boot_request("GET", &site.wait_for_iso_boot("cp1", 1));
    site.api.complete_bootstrap();
    deploy.wait_for_event(&json!({"event": "bootstrap-complete"}));
    let bmc = &site.bmcs["cp1"];
    assert!(!bmc.lock_state().images.is_empty());
    site.report_install("cp1");
    site.api.complete_install();
    deploy.wait_for_exit(0);
    let state = bmc.lock_state();
    assert!(state.is_powered_on && state.images.is_empty() && state.boot_history.len() == 1);
}

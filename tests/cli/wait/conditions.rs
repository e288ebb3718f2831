//! When `wait` ends, and what it names on a timeout.

use serde_json::json;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::objects::{
    ApiObject, CONSOLE_HOST, NODES_PATH, build_bootstrap_config_map, build_cluster_version,
    build_node, build_operator,
};
use super::process::RunningCommand;
use super::{
    NODE_NAMES, build_with_api, format_host_name, parse_events, run_wait, summarize_blockers,
};
use crate::sandbox::Sandbox;
use crate::servers::{Fault, Reply};

/// `status` evaluates the conditions that `wait` polls.
fn list_blockers(sandbox: &Sandbox) -> Vec<String> {
    summarize_blockers(&sandbox.run_command("status --dir out --format json").parse_json())
}

#[test]
fn bootstrap_waits_for_the_etcd_member_since_4_18() {
    for (release, expected) in [("4.17.0", &[][..]), ("4.18.0", &["bootstrap"])] {
        let (sandbox, api) = build_with_api(release, "");
        api.put_object(build_cluster_version("Available=True Failing=False Progressing=False"));
        assert_eq!(list_blockers(&sandbox), ["bootstrap"]);
        api.put_object(build_bootstrap_config_map());
        assert_eq!(list_blockers(&sandbox), expected, "{release}");
        api.complete_bootstrap();
        run_wait(&sandbox, "--for bootstrap");
    }
}

#[test]
fn install_conditions_follow_the_release() {
    for (release, while_version_progresses, while_operator_progresses) in [
        ("4.10.0", &[][..], &[][..]),
        ("4.14.0", &["cluster-version"], &[]),
        ("4.15.0", &["cluster-version"], &["operator dns"]),
    ] {
        let (sandbox, api) = build_with_api(release, "");
        api.complete_install();
        api.put_object(build_cluster_version("Available=True Failing=False Progressing=True"));
        assert_eq!(list_blockers(&sandbox), while_version_progresses, "{release}");
        api.complete_install();
        api.put_object(build_operator("dns", "Available=True Progressing=True"));
        assert_eq!(list_blockers(&sandbox), while_operator_progresses, "{release}");
    }
}

#[test]
fn operator_that_just_stopped_progressing_is_not_stable() {
    let (sandbox, api) = build_with_api("4.20.0", "");
    api.complete_install();
    let mut operator = build_operator("dns", "Progressing=False");
    let transition_time = OffsetDateTime::now_utc() + time::Duration::MINUTE;
    operator.value["status"]["conditions"][0]["lastTransitionTime"] =
        transition_time.format(&Rfc3339).unwrap().into();
    api.put_object(operator);
    assert_eq!(list_blockers(&sandbox), ["operator dns"]);
}

#[test]
fn timeout_names_stalled_nodes_with_their_phases_and_operators() {
    let (sandbox, api) = build_with_api("4.20.0", "");
    api.complete_install();
    api.put_object(build_node(&format_host_name("app1"), false));
    api.remove_object(&format!("{NODES_PATH}/{}", format_host_name("app2")));
    api.put_object(build_cluster_version("Available=False Failing=True Progressing=True"));
    api.put_object(build_operator("ingress", "Available=False Progressing=False"));
    let result = sandbox.run_command("wait --dir out --timeout 5s --format json").assert_failure();
    assert_eq!(
        summarize_blockers(parse_events(&result).last().unwrap()),
        ["node app2 pending", "node app1 registered", "operator ingress", "cluster-version"]
    );
    assert!(result.stderr.contains("app2") && result.stderr.contains("ingress"), "{result:?}");
}

#[test]
fn install_continues_after_api_outages() {
    let (sandbox, api) = build_with_api("4.20.0", "");
    api.complete_install();
    api.put_object(build_node(&format_host_name("app2"), false));
    let mut wait = RunningCommand::start(&sandbox, "wait --dir out");
    wait.wait_for_event(&json!({"node": "app2", "phase": "registered"}));
    let statuses = [503, 401, 403].map(|status| Fault::Answer(Reply::from_status(status)));
    let mut faults = statuses.into_iter().chain([Fault::Drop, Fault::Cut(1)]);
    api.server.inject_faults(move |_| faults.next());
    wait.wait_for_event(&json!({"event": "api-error"}));
    api.register_ready_nodes(&NODE_NAMES);
    let console_url = format!("https://{CONSOLE_HOST}");
    assert_eq!(
        wait.wait_for_exit(0).pop().unwrap(),
        json!({"event": "complete", "target": "install", "consoleUrl": console_url})
    );
}

#[test]
fn routers_move_to_infra_nodes_unless_the_user_has_placed_them() {
    let labels = "nodeDefaults: {labels: {node-role.kubernetes.io/infra: ''}}";
    let (sandbox, api) = build_with_api("4.20.0", labels);
    api.register_ready_nodes(&NODE_NAMES);
    let user_selector = json!({"matchLabels": {"zone": "dmz"}});
    let infra_selector = json!({"matchLabels": {"node-role.kubernetes.io/infra": ""}});
    for (initial, expected) in
        [(json!(null), infra_selector), (user_selector.clone(), user_selector)]
    {
        let controller = ApiObject::new(
            "operator.openshift.io/v1",
            "IngressController",
            "ingresscontrollers",
            "openshift-ingress-operator/default",
            json!({"spec": {"nodePlacement": {"nodeSelector": initial}}}),
        );
        let path = controller.format_path();
        api.put_object(controller);
        run_wait(&sandbox, "--for nodes");
        assert_eq!(api.get_object(&path)["spec"]["nodePlacement"]["nodeSelector"], expected);
    }
}

#[test]
fn invalid_timeouts_are_usage_errors() {
    for timeout in ["90", "0s", "soon", "999999999999years"] {
        let result = Sandbox::new().run_command(&format!("wait --dir out --timeout {timeout}"));
        assert_eq!(result.code, Some(2), "{timeout}");
    }
}

//! Sessions, ETags, tasks, links and malformed responses.

use serde_json::json;

use super::mock_bmc::{
    BootDevice, SESSIONS_PATH, SYSTEM_PATH, TASK_PATH, Vendor, build_error_reply,
};
use super::{APP1_INDEX, assert_power_state, build_with_mock, run_power, set_node_bmc};
use crate::servers::{Fault, Reply, Server};

#[test]
fn basic_authentication_replaces_unsupported_sessions() {
    let (sandbox, bmc) = build_with_mock("redfish");
    bmc.lock_state().lacks_sessions = true;
    assert_power_state(&sandbox, "on", "on");
}

#[test]
fn expired_session_is_renewed() {
    let (sandbox, bmc) = build_with_mock("redfish");
    bmc.server.fail_requests("POST", "/Reset", 1, Fault::Answer(Reply::from_status(401)));
    assert_power_state(&sandbox, "on", "on");
    let requests = bmc.server.take_requests();
    assert_eq!(
        requests.iter().filter(|request| request.matches_route("POST", SESSIONS_PATH)).count(),
        2
    );
}

#[test]
fn wrong_password_is_sent_once() {
    let (sandbox, bmc) = build_with_mock("redfish");
    sandbox.write_file("bmc-password", "planted-wrong-password");
    run_power(&sandbox, "cycle").assert_failure().assert_output_lacks("planted");
    let paths: Vec<_> =
        bmc.server.take_requests().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["/redfish/v1/", SESSIONS_PATH]);
}

#[test]
fn rejected_etag_is_retried_as_strong_and_then_omitted() {
    let (sandbox, bmc) = build_with_mock("redfish");
    bmc.server.fail_requests("PATCH", SYSTEM_PATH, 2, Fault::Answer(Reply::from_status(412)));
    assert_power_state(&sandbox, "boot", "on");
    let requests = bmc.server.take_requests();
    let patches = requests.iter().filter(|request| request.method == "PATCH");
    let etags: Vec<_> =
        patches.map(|request| request.headers.get("if-match").map(String::as_str)).collect();
    assert_eq!(etags, [Some("W/\"0\""), Some("\"0\""), None]);
}

#[test]
fn power_on_waits_for_the_task_and_is_omitted_if_that_fails() {
    let (sandbox, bmc) = build_with_mock("redfish-virtualmedia");
    bmc.lock_state().vendor = Vendor::Dell { generation: 14, firmware: "4.40.00.00" };
    let mut task_states = ["New", "Running", "Exception"].into_iter();
    bmc.server.inject_faults(move |request| {
        let state = (request.path == TASK_PATH).then(|| task_states.next())??;
        let task = json!({"TaskState": state, "Messages": [{"Message": "job JID_123"}]});
        Some(Fault::Answer(Reply::from_body(task.to_string())))
    });
    run_power(&sandbox, "boot").assert_failure().assert_output_contains("JID_123");
    assert_eq!(bmc.lock_state().boot_history, []);
}

#[test]
fn failed_insert_leaves_the_machine_off() {
    let (sandbox, bmc) = build_with_mock("redfish-virtualmedia");
    let reply = build_error_reply(400, "IDRAC.2.8.RAC0720", "");
    bmc.server.fail_requests("POST", "/InsertMedia", usize::MAX, Fault::Answer(reply));
    run_power(&sandbox, "boot").assert_failure().assert_output_contains("RAC0720");
    assert_eq!(bmc.lock_state().boot_history, []);
}

#[test]
fn dropped_connections_are_retried() {
    let (sandbox, bmc) = build_with_mock("redfish");
    bmc.server.fail_requests("PATCH", SYSTEM_PATH, 2, Fault::Drop);
    assert_power_state(&sandbox, "boot", "on");
    assert_eq!(bmc.lock_state().boot_history, [BootDevice::Network]);
}

#[test]
fn redirect_sends_no_credentials_to_another_server() {
    let (sandbox, bmc) = build_with_mock("redfish");
    let other_server = Server::start(|_| Reply::from_status(500));
    let redirect =
        Reply::from_status(307).with_header("Location", other_server.url() + SYSTEM_PATH);
    bmc.server.fail_requests("GET", SYSTEM_PATH, 1, Fault::Answer(redirect));
    assert_power_state(&sandbox, "status", "off");
    assert!(other_server.take_requests().is_empty());
}

#[test]
fn bmc_with_several_systems_needs_a_valid_system_path() {
    let (sandbox, bmc) = build_with_mock("redfish");
    let systems =
        json!({"Members": [{"@odata.id": SYSTEM_PATH}, {"@odata.id": "/redfish/v1/Systems/2"}]});
    bmc.server.inject_faults(move |request| {
        (request.path == "/redfish/v1/Systems")
            .then(|| Fault::Answer(Reply::from_body(systems.to_string())))
    });
    for (path, expected_code) in
        [("", 1), ("/redfish/v1/Systems/9", 1), ("/redfish/v1/Systems/1/", 0)]
    {
        set_node_bmc(
            &sandbox,
            APP1_INDEX,
            json!({"address": bmc.format_address("redfish") + path}),
        );
        sandbox.run_command("build --dir out").assert_success();
        let result = run_power(&sandbox, "status");
        assert_eq!(result.code, Some(expected_code), "{result:?}");
        assert_eq!(
            result.stdout.contains("/redfish/v1/Systems/2"),
            expected_code == 1,
            "{result:?}"
        );
    }
}

#[test]
fn malformed_responses_are_errors() {
    let (sandbox, bmc) = build_with_mock("redfish");
    let endless_pages =
        json!({"Members": [], "Members@odata.nextLink": "/redfish/v1/Systems"}).to_string();
    let oversized = " ".repeat(5 << 20);
    for body in [
        "<html>",
        "[]",
        "{}",
        r#"{"Members": [7]}"#,
        &endless_pages,
        &oversized,
        &"[".repeat(10_000),
    ] {
        bmc.server.fail_requests(
            "GET",
            "/Systems",
            usize::MAX,
            Fault::Answer(Reply::from_body(body)),
        );
        assert!(
            run_power(&sandbox, "boot").assert_failure().parse_json()["nodes"][0]["error"]
                .is_string()
        );
    }
}

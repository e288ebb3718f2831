//! `status`.

use super::csr::TestCsr;
use super::objects::build_node;
use super::{build_with_api, format_host_name};

#[test]
fn status_shows_phases_and_pending_csrs_and_changes_nothing() {
    let (sandbox, api) = build_with_api("4.20.0", "");
    let cluster_id = sandbox.parse_file("out/metadata.json")["clusterID"].take();
    let state_directory = format!("out/.oc-upi/installed-v1/{}", cluster_id.as_str().unwrap());
    for name in ["node-bootstrap", "node-cp3", "event-config-cp3", "event-media-app1"] {
        sandbox.write_file(&format!("{state_directory}/{name}"), "");
    }
    api.register_ready_nodes(&["cp1"]);
    api.put_object(build_node(&format_host_name("cp2"), false));
    api.put_object(TestCsr::for_client(&format_host_name("cp3")).to_object("csr-a"));
    api.put_object(TestCsr::for_client(&format_host_name("cp1")).to_object("csr-b"));
    let files_before = sandbox.read_tree("out");

    insta::assert_json_snapshot!(
        sandbox.run_command("status --dir out --format json").parse_json()
    );
    insta::assert_snapshot!(sandbox.run_command("status --dir out").assert_success().stdout);
    assert!(api.server.take_requests().iter().all(|request| request.method == "GET"));
    assert!(sandbox.read_tree("out") == files_before);
}

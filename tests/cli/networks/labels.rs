//! Node labels, and the routers and ingress backends on infra nodes.

use std::process::Command;

use serde_json::json;

use super::{create_cluster, run_build};
use crate::preflight::namespace::run_in_namespace;
use crate::sandbox::{CommandResult, Sandbox};
use crate::wait::control_plane::{API_ADDRESS, ControlPlane};
use crate::wait::objects::{ApiObject, build_node};

const INFRA_KEY: &str = "node-role.kubernetes.io/infra";
const INFRA: &str = "labels: {node-role.kubernetes.io/infra: ''}";
const CONTROLLER: &str = "out/post-install/\
                          ingresscontroller.operator.openshift.io_openshift-ingress-operator_default.yaml";

fn create_infra_cluster() -> Sandbox {
    create_cluster("bare-metal", "labels: {site: east}", &[("app2", INFRA), ("cp3", INFRA)])
}

fn list_ingress_backends(sandbox: &Sandbox) -> Vec<String> {
    let config = sandbox.read_file("out/infra/haproxy.cfg");
    let servers = config.lines().filter_map(|line| line.trim().strip_prefix("server "));
    let servers = servers.filter(|server| server.contains(":443 "));
    servers.map(|server| server.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn infra_nodes_get_the_routers_and_are_the_only_backends() {
    let sandbox = create_infra_cluster();
    run_build(&sandbox);
    assert_eq!(list_ingress_backends(&sandbox), ["cp3", "app2"]);
    let files = sandbox.read_tree("out/post-install").into_iter();
    let sections =
        files.map(|(path, bytes)| format!("==> {path}\n{}", String::from_utf8(bytes).unwrap()));
    insta::assert_snapshot!(sections.collect::<String>());
}

#[test]
fn other_labels_leave_ingress_unchanged() {
    let sandbox = create_cluster("bare-metal", "{}", &[("app1", "labels: {rack: a}")]);
    run_build(&sandbox);
    assert_eq!(list_ingress_backends(&sandbox), ["app1", "app2"]);
    assert!(!sandbox.exists(CONTROLLER));
}

#[test]
fn infra_worker_with_a_network_can_be_added_to_a_sealed_directory() {
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.add_installer("4.20.0");
    run_build(&sandbox);
    let bootstrap_config = sandbox.read_file("out/bootstrap.ign");
    sandbox.append_text(
        "cluster.yaml",
        &format!("  - {{name: app3, role: worker, ip: 192.0.2.23, networks: {{a: {{vlan: 3}}}}, {INFRA}}}\n"),
    );
    run_build(&sandbox);
    assert_eq!(sandbox.read_file("out/bootstrap.ign"), bootstrap_config);
    assert_eq!(list_ingress_backends(&sandbox), ["app3"]);
    assert_eq!(sandbox.parse_file(CONTROLLER)["spec"]["replicas"], 1);
}

#[test]
fn user_ingress_controller_must_select_the_infra_nodes() {
    let sandbox = create_infra_cluster();
    sandbox.patch_cluster_file("manifests: [ingress.yaml]");
    let mut controller = json!({
        "apiVersion": "operator.openshift.io/v1",
        "kind": "IngressController",
        "metadata": {"name": "default", "namespace": "openshift-ingress-operator"},
        "spec": {"replicas": 2},
    });
    sandbox.write_file("ingress.yaml", controller.to_string());
    sandbox.run_command("check --format json").assert_reports_rule("router-placement");

    controller["spec"]["nodePlacement"] =
        json!({"nodeSelector": {"matchLabels": {"node-role.kubernetes.io/infra": ""}}});
    sandbox.write_file("ingress.yaml", controller.to_string());
    sandbox.run_command("check --strict").assert_success();
}

#[test]
fn infra_label_must_have_one_value() {
    let other_value = "labels: {node-role.kubernetes.io/infra: 'true'}";
    let sandbox = create_cluster("bare-metal", "{}", &[("app1", INFRA), ("app2", other_value)]);
    sandbox.run_command("check --format json").assert_failure().assert_reports_rule("infra-nodes");
}

#[test]
#[ignore = "needs root, curl, etcd, kube-apiserver and oc"]
fn oc_apply_merges_labels_and_placement_into_existing_objects() {
    run_in_namespace(|| {
        let sandbox = create_infra_cluster();
        run_build(&sandbox);
        let api = ControlPlane::start("demo.example.com");
        let kubeconfig = api.build_kubeconfig(&format!("https://{API_ADDRESS}"));
        sandbox.write_file("kubeconfig", kubeconfig.to_string());
        let mut node = build_node("app2.demo.example.com", true);
        node.value["metadata"]["labels"] = json!({"kubernetes.io/os": "linux"});
        let namespace = "openshift-ingress-operator";
        let controller = ApiObject::new(
            "operator.openshift.io/v1",
            "IngressController",
            "ingresscontrollers",
            &format!("{namespace}/default"),
            json!({"spec": {"routeAdmission": {"wildcardPolicy": "WildcardsAllowed"}}}),
        );
        api.define_resource("operator.openshift.io", "IngressController", "Namespaced");
        api.put_object(&ApiObject::new("v1", "Namespace", "namespaces", namespace, json!({})));
        api.put_object(&controller);
        api.put_object(&node);

        let mut oc = Command::new("oc");
        oc.args(["--kubeconfig", "kubeconfig", "apply", "-k", "out/post-install"]);
        oc.current_dir(sandbox.get_path("")).env("HOME", sandbox.get_path(""));
        CommandResult::from_command(&mut oc).assert_success();

        let labels = &api.get_object(&node.format_path())["metadata"]["labels"];
        assert_eq!([&labels["kubernetes.io/os"], &labels["site"]], ["linux", "east"]);
        let spec = &api.get_object(&controller.format_path())["spec"];
        assert_eq!(spec["routeAdmission"], controller.value["spec"]["routeAdmission"]);
        assert_eq!(spec["nodePlacement"]["nodeSelector"]["matchLabels"][INFRA_KEY], "");
        assert_eq!(labels[INFRA_KEY], "");
    });
}

//! Checks on a Service.

use super::container::TARGET_PORTS;
use super::object_index::ObjectIndex;
use super::selector::LabelSelector;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::base::yaml::as_list;
use crate::model::kubernetes::names::list_port_name_violations;
use crate::model::kubernetes::object::KubernetesObject;

rules! {
    DANGLING_SERVICE = "dangling-service": "A Service selects none of the workloads in the same set of manifests.";
}

pub(super) fn check_service<'a>(
    service: &'a KubernetesObject,
    index: &ObjectIndex<'a>,
    report: &mut Report,
) {
    check_target_ports(service, report);
    if service.spec()["type"] != "ExternalName" {
        check_selector(service, index, report);
    }
}

fn check_target_ports(service: &KubernetesObject, report: &mut Report) {
    for (index, port) in as_list(&service.spec()["ports"]).iter().enumerate() {
        let target_port = &port["targetPort"];
        let violations: Vec<_> = match (target_port.as_str(), target_port.as_i64()) {
            (Some(name), _) => list_port_name_violations(name).collect(),
            (_, Some(..0 | 65536..)) => vec!["is out of range"],
            _ => continue,
        };
        // The API server replaces an empty name with `port`.
        let severity = Severity::error_if(target_port != "");
        for violation in violations {
            let field = service.get_field(&format!("spec.ports[{index}].targetPort"));
            let message = format!("the target port {target_port} {violation}");
            let help = "use a number from 1 to 65535, or a name such as `http-alt`";
            report.add_finding(severity, &TARGET_PORTS, field, message, help);
        }
    }
}

fn check_selector<'a>(service: &'a KubernetesObject, index: &ObjectIndex<'a>, report: &mut Report) {
    let labels = &service.spec()["selector"];
    let message = match LabelSelector::from_labels(labels) {
        None => "the Service's selector is malformed".to_owned(),
        Some(selector) if selector.is_empty() => "the Service has no selector".to_owned(),
        Some(selector) => {
            if index.has_pods(service.namespace(), selector) {
                return;
            }
            format!("no workload in the Service's namespace has the labels {labels}")
        }
    };
    let help = "select the labels of a workload's pod template";
    report.add_warning(&DANGLING_SERVICE, service.get_field("spec.selector"), message, help);
}

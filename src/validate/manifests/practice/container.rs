//! Checks on one container.

use std::collections::HashMap;

use serde_json::Value;

use crate::base::diagnostics::{Report, Rule, rules};
use crate::base::yaml::{Field, PathSegment, as_list, as_text};
use crate::model::kubernetes::names::list_port_name_violations;

rules! {
    NET_RAW = "drop-net-raw-capability": "A container sets capabilities but keeps NET_RAW, which lets it forge packets.";
    DUPLICATE_ENV = "duplicate-env-var": "A container sets one environment variable twice, and only the last value counts.";
    ENV_SECRET = "env-var-secret": "A variable named like a secret has its value in the manifest.";
    TARGET_PORTS = "invalid-target-ports": "A container's port name or a Service's target port is invalid.";
    LATEST_TAG = "latest-tag": "An image has no tag or the tag `latest`, so a rebuild may run different code.";
    LIVENESS_PORT = "liveness-port": "The liveness probe uses a port that the container does not declare.";
    READINESS_PORT = "readiness-port": "The readiness probe uses a port that the container does not declare.";
    STARTUP_PORT = "startup-port": "The startup probe uses a port that the container does not declare.";
    WRITABLE_ROOT = "no-read-only-root-fs": "A container can write to its root file system.";
    ESCALATION = "privilege-escalation-container": "A container's processes can gain more privileges than they started with.";
    PRIVILEGED = "privileged-container": "A container is privileged, and so has full access to its node.";
    NON_ROOT = "run-as-non-root": "A container may run as the root user or group.";
    SSH_PORT = "ssh-port": "A container listens on TCP port 22.";
    CPU = "unset-cpu-requirements": "A container has no CPU request, so the scheduler reserves nothing for it.";
    MEMORY = "unset-memory-requirements": "A container has no memory limit, so it can exhaust its node's memory.";
}

struct ContainerChecker<'a, 'r> {
    field: &'a Field<'a>,
    value: &'a Value,
    report: &'r mut Report,
}

pub(super) fn check_container(field: &Field, pod: &Field, report: &mut Report) {
    let mut checker = ContainerChecker { field, value: field.value, report };
    checker.check_capabilities();
    checker.check_environment();
    checker.check_ports();
    checker.check_image();
    if field
        .path
        .0
        .iter()
        .any(|segment| matches!(segment, PathSegment::Key(key) if key == "containers"))
    {
        checker.check_probe(&LIVENESS_PORT, "livenessProbe");
        checker.check_probe(&READINESS_PORT, "readinessProbe");
        checker.check_probe(&STARTUP_PORT, "startupProbe");
    }
    checker.check_privileges();
    checker.check_user(&pod.value["spec"]["securityContext"]);
    checker.check_resources();
}

impl ContainerChecker<'_, '_> {
    fn format_message(&self, problem: &str) -> String {
        format!("container {:?} {problem}", as_text(&self.value["name"]))
    }

    fn add_warning(&mut self, rule: &'static Rule, path: &str, problem: &str, help: &str) {
        self.report.add_warning(
            rule,
            self.field.get_field(path),
            self.format_message(problem),
            help,
        );
    }

    fn check_capabilities(&mut self) {
        let capabilities = &self.value["securityContext"]["capabilities"];
        if capabilities.is_null() {
            return;
        }

        let help = "list ALL under capabilities.drop, and add back only what is needed";
        for name in iter_net_raw_capabilities(&capabilities["add"]) {
            let problem = format!("adds the capability {name}");
            self.add_warning(&NET_RAW, "securityContext.capabilities.add", &problem, help);
        }
        if iter_net_raw_capabilities(&capabilities["drop"]).next().is_none() {
            let problem = "does not drop the capability NET_RAW";
            self.add_warning(&NET_RAW, "securityContext.capabilities.drop", problem, help);
        }
    }

    fn check_environment(&mut self) {
        let mut count_by_name = HashMap::new();
        for (index, variable) in as_list(&self.value["env"]).iter().enumerate() {
            let name = as_text(&variable["name"]);
            let count = count_by_name.entry(name).or_insert(0);
            *count += 1;
            if *count == 2 {
                let problem = format!("sets the variable {name} more than once");
                self.add_warning(
                    &DUPLICATE_ENV,
                    &format!("env[{index}].name"),
                    &problem,
                    "remove all but one entry",
                );
            }
            let has_value = as_text(&variable["value"]).contains(|character| character != '\n');
            if has_value && name.to_lowercase().contains("secret") {
                let problem = format!("has a literal value for {name}");
                let help = "store it in a Secret, and refer to that with valueFrom.secretKeyRef";
                self.add_warning(&ENV_SECRET, &format!("env[{index}].name"), &problem, help);
            }
        }
    }

    fn check_ports(&mut self) {
        for (index, port) in as_list(&self.value["ports"]).iter().enumerate() {
            let name = as_text(&port["name"]);
            for violation in list_port_name_violations(name).filter(|_| !name.is_empty()) {
                let message =
                    self.format_message(&format!("has a port name, {name:?}, that {violation}"));
                let field = self.field.get_field(&format!("ports[{index}].name"));
                self.report.add_error(
                    &TARGET_PORTS,
                    field,
                    message,
                    "use a name such as `http-alt`",
                );
            }
            if port["containerPort"] == 22 && is_tcp(port) {
                let help = "get a shell with `oc rsh`, or move another service to another port";
                let path = format!("ports[{index}].containerPort");
                self.add_warning(&SSH_PORT, &path, "listens on TCP port 22", help);
            }
        }
    }

    fn check_image(&mut self) {
        let image = as_text(&self.value["image"]);
        let name_and_tag = image.rsplit('/').next().unwrap_or_default();
        if image.ends_with(":latest") || !name_and_tag.contains(':') {
            let problem = format!("runs the image {image:?}, which has no fixed version");
            self.add_warning(&LATEST_TAG, "image", &problem, "use a version tag or a digest");
        }
    }

    fn check_probe(&mut self, rule: &'static Rule, probe: &str) {
        let actions = ["httpGet", "tcpSocket", "grpc"].map(|key| (key, &self.value[probe][key]));
        let mut actions = actions.into_iter().filter(|(_, action)| !action.is_null());
        if let Some((key, action)) =
            actions.find(|(_, action)| !has_tcp_port(self.value, &action["port"]))
        {
            let problem =
                format!("does not declare port {}, which its {probe} uses", action["port"]);
            let help = "add the port under `ports`, or probe a declared port";
            self.add_warning(rule, &format!("{probe}.{key}.port"), &problem, help);
        }
    }

    fn check_privileges(&mut self) {
        let context = &self.value["securityContext"];
        if context["readOnlyRootFilesystem"] != true {
            let help = "set securityContext.readOnlyRootFilesystem to true, and mount a volume \
                        wherever it writes";
            let path = "securityContext.readOnlyRootFilesystem";
            self.add_warning(&WRITABLE_ROOT, path, "can write to its root file system", help);
        }
        let has_sys_admin =
            as_list(&context["capabilities"]["add"]).iter().any(|name| name == "SYS_ADMIN");
        let escalation_settings = [
            (context["allowPrivilegeEscalation"] == true, "allowPrivilegeEscalation"),
            (context["privileged"] == true, "privileged"),
            (has_sys_admin, "capabilities.add"),
        ];
        if let Some((_, key)) = escalation_settings.iter().find(|(is_set, _)| *is_set) {
            let problem = format!("can gain privileges through its {key} setting");
            let help = "set allowPrivilegeEscalation and privileged to false, and add no SYS_ADMIN";
            self.add_warning(&ESCALATION, &format!("securityContext.{key}"), &problem, help);
        }
        if context["privileged"] == true {
            let help = "remove `privileged`, and add only the capabilities that it needs";
            self.add_warning(&PRIVILEGED, "securityContext.privileged", "runs privileged", help);
        }
    }

    fn check_user(&mut self, pod_context: &Value) {
        let contexts = [&self.value["securityContext"], pod_context];
        let [group_id, user_id, run_as_non_root] = ["runAsGroup", "runAsUser", "runAsNonRoot"]
            .map(|key| get_effective_setting(contexts, key));
        let help = "set securityContext.runAsNonRoot to true, and use no user or group 0";
        if group_id == 0 {
            self.add_warning(&NON_ROOT, "securityContext.runAsGroup", "runs as group 0", help);
        }
        let problem = match user_id.as_i64() {
            Some(1..) => return,
            _ if run_as_non_root != true => "may run as root",
            Some(0) => "has runAsNonRoot but runs as user 0, so it cannot start",
            _ => return,
        };
        self.add_warning(&NON_ROOT, "securityContext.runAsNonRoot", problem, help);
    }

    fn check_resources(&mut self) {
        let resources = &self.value["resources"];
        if is_unset_or_zero(&resources["requests"]["cpu"]) {
            let help = "set resources.requests.cpu to its typical usage, such as 100m";
            self.add_warning(&CPU, "resources.requests.cpu", "has no CPU request", help);
        }
        if is_unset_or_zero(&resources["limits"]["memory"]) {
            let help = "set resources.limits.memory to its maximum usage, such as 256Mi";
            self.add_warning(&MEMORY, "resources.limits.memory", "has no memory limit", help);
        }
    }
}

/// The entries of `capabilities` that include NET_RAW.
fn iter_net_raw_capabilities(capabilities: &Value) -> impl Iterator<Item = &str> {
    let names = as_list(capabilities).iter().map(as_text);
    names.filter(|name| name.contains("NET_RAW") || name.eq_ignore_ascii_case("all"))
}

/// The container's security context overrides the pod's.
fn get_effective_setting<'a>([container, pod]: [&'a Value; 2], key: &str) -> &'a Value {
    if container[key].is_null() { &pod[key] } else { &container[key] }
}

fn has_tcp_port(container: &Value, name_or_number: &Value) -> bool {
    let key = if name_or_number.is_string() { "name" } else { "containerPort" };
    as_list(&container["ports"]).iter().any(|port| is_tcp(port) && port[key] == *name_or_number)
}

fn is_tcp(port: &Value) -> bool {
    matches!(as_text(&port["protocol"]), "" | "TCP")
}

/// Whether a quantity is missing or zero.
fn is_unset_or_zero(quantity: &Value) -> bool {
    match quantity {
        Value::String(text) => {
            let number = text.split(char::is_alphabetic).next().unwrap_or_default();
            !number.contains(|digit| matches!(digit, '1'..='9'))
        }
        other => other.as_f64().is_none_or(|number| number == 0.0),
    }
}

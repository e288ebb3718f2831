//! A real etcd and kube-apiserver, with definitions for OpenShift's status resources. It needs the
//! network of `run_in_namespace`.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde_json::{Value, json};

use super::csr::{BOOTSTRAPPER, BOOTSTRAPPER_GROUPS, TestCsr};
use super::mock_api::build_kubeconfig;
use super::objects::{ApiObject, CSRS_PATH};
use super::process::wait_until;
use crate::preflight::servers::Daemon;
use crate::sandbox::{CommandResult, Sandbox};

pub(crate) const API_ADDRESS: &str = "192.0.2.3:16443";
pub(super) const BOOTSTRAP_TOKEN: &str = "bootstrap-token";

/// Each with its group, kind and scope.
const STATUS_RESOURCES: [[&str; 3]; 4] = [
    ["operator.openshift.io", "Etcd", "Cluster"],
    ["config.openshift.io", "ClusterVersion", "Cluster"],
    ["config.openshift.io", "ClusterOperator", "Cluster"],
    ["route.openshift.io", "Route", "Namespaced"],
];
const NAMESPACES: [&str; 5] = [
    "openshift-config-managed",
    "openshift-console",
    "openshift-image-registry",
    "openshift-machine-api",
    "openshift-machine-config-operator",
];

pub(crate) struct ControlPlane {
    /// Has `ca`, `server` and `admin`, each as `.crt` and `.key`.
    pub directory: Sandbox,
    api_server: Option<Daemon>,
    _etcd: Daemon,
}

impl ControlPlane {
    /// The server's certificate is also valid for `api` and `api-int` in `cluster_domain`.
    pub(crate) fn start(cluster_domain: &str) -> Self {
        let directory = Sandbox::new();
        write_credentials(&directory, cluster_domain);
        let command_line = "etcd --unsafe-no-fsync --listen-peer-urls=http://127.0.0.1:2380";
        let etcd = Daemon::start_listening(&directory, command_line, "127.0.0.1:2379");
        let mut control_plane = Self { directory, api_server: None, _etcd: etcd };
        control_plane.restart_api_server();
        for name in NAMESPACES {
            control_plane.put_object(&ApiObject::new(
                "v1",
                "Namespace",
                "namespaces",
                name,
                json!({}),
            ));
        }
        for [group, kind, scope] in STATUS_RESOURCES {
            control_plane.define_resource(group, kind, scope);
        }
        // Every user may submit a CSR, so that forged ones reach `wait`.
        let rbac = "rbac.authorization.k8s.io";
        let binding = json!({
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "system:node-bootstrapper"},
            "subjects": [{"apiGroup": rbac, "kind": "Group", "name": "system:authenticated"}],
        });
        let (kind, resource) = ("ClusterRoleBinding", "clusterrolebindings");
        control_plane.put_object(&ApiObject::new(
            &format!("{rbac}/v1"),
            kind,
            resource,
            "csr",
            binding,
        ));
        control_plane
    }

    pub(crate) fn restart_api_server(&mut self) {
        self.api_server = None;
        let command_line = "kube-apiserver --etcd-servers=http://127.0.0.1:2379 \
            --bind-address=192.0.2.3 --advertise-address=192.0.2.3 --secure-port=16443 \
            --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt \
            --token-auth-file=tokens.csv --authorization-mode=Node,RBAC \
            --endpoint-reconciler-type=none --service-cluster-ip-range=172.30.0.0/24 \
            --service-account-key-file=server.crt --service-account-signing-key-file=server.key \
            --service-account-issuer=test";
        self.api_server = Some(Daemon::start_listening(&self.directory, command_line, API_ADDRESS));
        wait_until("/readyz", || self.send_request("GET", "/readyz", &[], None));
    }

    /// A kubeconfig with the administrator's client certificate.
    pub(crate) fn build_kubeconfig(&self, server: &str) -> Value {
        let encode_file = |name| BASE64_STANDARD.encode(self.directory.read_file(name));
        let user = json!({
            "client-certificate-data": encode_file("admin.crt"),
            "client-key-data": encode_file("admin.key"),
        });
        build_kubeconfig(server, &self.directory.read_file("ca.crt"), user)
    }

    /// Defines a resource that accepts any content, and whose status is not a subresource.
    pub(crate) fn define_resource(&self, group: &str, kind: &str, scope: &str) {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
        let names = json!({"kind": kind, "plural": plural});
        self.put_object(&ApiObject::new(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "customresourcedefinitions",
            &format!("{plural}.{group}"),
            json!({"spec": {"group": group, "scope": scope, "names": names, "versions": [version]}}),
        ));
    }

    /// Creates or updates `object`, as soon as its kind is served.
    pub(crate) fn put_object(&self, object: &ApiObject) {
        let path = object.format_path();
        wait_until(&path, || self.apply_value(&path, &object.value));
        if object.value["kind"] == "Node" {
            self.apply_value(&format!("{path}/status"), &object.value).unwrap();
        }
    }

    pub(crate) fn submit_csr(&self, name: &str, csr: &TestCsr) {
        let mut headers = vec!["Content-Type: application/json".to_owned()];
        headers.push(format!("Impersonate-User: {}", csr.requester));
        headers.extend(csr.groups.iter().map(|group| format!("Impersonate-Group: {group}")));
        let object = csr.to_object(name).value;
        wait_until(name, || self.send_request("POST", CSRS_PATH, &headers, Some(&object)));
    }

    /// `null` if there is no such object.
    pub(crate) fn get_object(&self, path: &str) -> Value {
        let body = self.send_request("GET", path, &[], None);
        body.map(|body| serde_json::from_str(&body).unwrap()).unwrap_or_default()
    }

    pub(crate) fn delete_objects(&self, path: &str) {
        self.send_request("DELETE", path, &[], None).unwrap();
    }

    fn apply_value(&self, path: &str, value: &Value) -> Option<String> {
        let headers = ["Content-Type: application/apply-patch+yaml".to_owned()];
        let path = format!("{path}?fieldManager=test&force=true");
        self.send_request("PATCH", &path, &headers, Some(value))
    }

    /// The response's body, if the request succeeds.
    fn send_request(
        &self,
        method: &str,
        path: &str,
        headers: &[String],
        body: Option<&Value>,
    ) -> Option<String> {
        let mut curl = Command::new("curl");
        curl.args([
            "-fsS",
            "--noproxy",
            "*",
            "-X",
            method,
            &format!("https://{API_ADDRESS}{path}"),
        ]);
        curl.args(["--cacert", "ca.crt", "--cert", "admin.crt", "--key", "admin.key"]);
        curl.args(headers.iter().flat_map(|header| ["-H", header]));
        curl.args(body.iter().flat_map(|body| ["--data-raw".to_owned(), body.to_string()]));
        let result = CommandResult::from_command(curl.current_dir(self.directory.get_path("")));
        (result.code == Some(0)).then_some(result.stdout)
    }
}

fn write_credentials(directory: &Sandbox, cluster_domain: &str) {
    let write_pair = |name: &str, certificate_pem: String, key: &KeyPair| {
        directory.write_file(&format!("{name}.crt"), certificate_pem);
        directory.write_file(&format!("{name}.key"), key.serialize_pem());
    };
    let ca_key = KeyPair::generate().unwrap();
    let mut ca = CertificateParams::default();
    ca.distinguished_name.push(DnType::CommonName, "cluster-ca");
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
    write_pair("ca", ca.self_signed(&ca_key).unwrap().pem(), &ca_key);
    let issuer = Issuer::new(ca, ca_key);

    let host_names = ["api", "api-int"].map(|label| format!("{label}.{cluster_domain}"));
    let server = CertificateParams::new([&host_names[..], &["192.0.2.3".to_owned()]].concat());
    let mut admin = CertificateParams::default();
    admin.distinguished_name.push(DnType::OrganizationName, "system:masters");
    admin.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    for (name, params) in [("server", server.unwrap()), ("admin", admin)] {
        let key = KeyPair::generate().unwrap();
        write_pair(name, params.signed_by(&key, &issuer).unwrap().pem(), &key);
    }
    let groups = BOOTSTRAPPER_GROUPS.join(",");
    directory
        .write_file("tokens.csv", format!("{BOOTSTRAP_TOKEN},{BOOTSTRAPPER},1,\"{groups}\"\n"));
}

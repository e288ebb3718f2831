//! An in-memory Kubernetes API behind TLS.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::objects::{self, ApiObject, CSRS_PATH};
use super::{NODE_NAMES, format_host_name};
use crate::preflight::servers::TlsTerminator;
use crate::sandbox::Sandbox;
use crate::servers::{Reply, Request, Server};
use crate::support::certificates::TestAuthority;

pub(crate) const TOKEN: &str = "planted-api-token";
const LISTED_RESOURCES: [&str; 3] = ["/nodes", "/certificatesigningrequests", "/clusteroperators"];

pub(crate) struct MockApi {
    pub server: Server,
    pub ca_pem: String,
    terminator: TlsTerminator,
    /// By path.
    objects: Arc<Mutex<BTreeMap<String, Value>>>,
}

impl MockApi {
    pub(crate) fn start() -> Self {
        let objects = Arc::new(Mutex::new(BTreeMap::from([("/version".to_owned(), json!({}))])));
        let shared_objects = objects.clone();
        let server = Server::start(move |request| {
            handle_request(&mut shared_objects.lock().unwrap(), request)
        });
        let authority = TestAuthority::new("kube-apiserver-signer");
        let certificate = authority.issue_certificate(&["127.0.0.1"]);
        let terminator = TlsTerminator::start(&certificate, "127.0.0.1:0", &server.address);
        Self { server, ca_pem: authority.certificate_pem, terminator, objects }
    }

    pub(crate) fn build_kubeconfig(&self) -> Value {
        let server = format!("https://{}", self.terminator.address);
        build_kubeconfig(&server, &self.ca_pem, json!({"token": TOKEN}))
    }

    pub(crate) fn put_object(&self, object: ApiObject) {
        self.put_value(&object.format_path(), object.value);
    }

    pub(crate) fn put_value(&self, path: &str, value: Value) {
        self.objects.lock().unwrap().insert(path.to_owned(), value);
    }

    /// `null` if there is no such object.
    pub(crate) fn get_object(&self, path: &str) -> Value {
        self.objects.lock().unwrap().get(path).cloned().unwrap_or_default()
    }

    pub(crate) fn remove_object(&self, path: &str) {
        self.objects.lock().unwrap().remove(path).unwrap();
    }

    pub(crate) fn is_approved(&self, csr_name: &str) -> bool {
        let csr = self.get_object(&format!("{CSRS_PATH}/{csr_name}"));
        csr["status"]["conditions"][0]["type"] == "Approved"
    }

    pub(crate) fn register_ready_nodes(&self, node_names: &[&str]) {
        for name in node_names {
            self.put_object(objects::build_node(&format_host_name(name), true));
        }
    }

    pub(crate) fn complete_bootstrap(&self) {
        self.put_object(objects::build_bootstrap_config_map());
        self.put_object(objects::build_etcd());
    }

    /// Makes the example's cluster installed, with every node Ready.
    pub(crate) fn complete_install(&self) {
        self.complete_bootstrap();
        self.register_ready_nodes(&NODE_NAMES);
        objects::list_install_complete_objects()
            .into_iter()
            .for_each(|object| self.put_object(object));
    }
}

pub(crate) fn build_kubeconfig(server: &str, ca_pem: &str, user: Value) -> Value {
    let cluster =
        json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(ca_pem)});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "demo", "cluster": cluster}],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": "admin", "context": {"cluster": "demo", "user": "admin"}}],
        "current-context": "admin",
    })
}

/// Replaces the kubeconfig in `install_directory`, but keeps its CAs, by which `build` recognizes it.
pub(crate) fn write_kubeconfig(sandbox: &Sandbox, install_directory: &str, mut kubeconfig: Value) {
    let path = format!("{install_directory}/auth/kubeconfig");
    let bundle = read_ca_bundle(&kubeconfig) + &read_ca_bundle(&sandbox.parse_file(&path));
    kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"] =
        BASE64_STANDARD.encode(bundle).into();
    sandbox.write_file(&path, kubeconfig.to_string());
}

pub(super) fn read_ca_bundle(kubeconfig: &Value) -> String {
    let data = kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap();
    String::from_utf8(BASE64_STANDARD.decode(data).unwrap()).unwrap()
}

fn handle_request(objects: &mut BTreeMap<String, Value>, request: &Request) -> Reply {
    if request.headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) {
        return Reply::from_status(401);
    }
    let path = percent_decode_str(request.path.split('?').next().unwrap()).decode_utf8().unwrap();
    let path = path.trim_end_matches("/approval");
    if LISTED_RESOURCES.iter().any(|resource| path.ends_with(resource)) {
        let items = objects.iter().filter(|(key, _)| key.starts_with(path));
        let items = Value::from_iter(items.map(|(_, object)| object.clone()));
        return Reply::from_body(json!({"items": items}).to_string());
    }
    if request.get_query_value("fieldManager").is_some() {
        objects.entry(path.to_owned()).or_insert(json!({}));
    }
    let Some(object) = objects.get_mut(path) else { return Reply::from_status(404) };
    if request.method != "GET" {
        json_patch::merge(object, &serde_json::from_slice(&request.body).unwrap());
    }
    Reply::from_body(object.to_string())
}

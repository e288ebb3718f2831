//! A kubelet's CSRs, and forgeries of them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, SanType};
use serde_json::json;

use super::format_host_name;
use super::objects::ApiObject;

pub(crate) const BOOTSTRAPPER: &str =
    "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";
pub(crate) const BOOTSTRAPPER_GROUPS: [&str; 3] = [
    "system:serviceaccounts",
    "system:serviceaccounts:openshift-machine-config-operator",
    "system:authenticated",
];

#[derive(Clone)]
pub(crate) struct TestCsr {
    pub requester: String,
    pub groups: Vec<&'static str>,
    signer: &'static str,
    usages: Vec<&'static str>,
    organization: &'static str,
    common_name: String,
    /// DNS names, IP addresses and email addresses.
    alternative_names: Vec<String>,
}

impl TestCsr {
    pub(crate) fn for_client(host_name: &str) -> Self {
        Self {
            requester: BOOTSTRAPPER.to_owned(),
            groups: BOOTSTRAPPER_GROUPS.to_vec(),
            signer: "kubernetes.io/kube-apiserver-client-kubelet",
            usages: vec!["digital signature", "client auth"],
            organization: "system:nodes",
            common_name: format!("system:node:{host_name}"),
            alternative_names: Vec::new(),
        }
    }

    pub(crate) fn for_serving(host_name: &str, address: &str) -> Self {
        Self {
            requester: format!("system:node:{host_name}"),
            groups: vec!["system:nodes", "system:authenticated"],
            signer: "kubernetes.io/kubelet-serving",
            usages: vec!["digital signature", "key encipherment", "server auth"],
            alternative_names: vec![host_name.to_owned(), address.to_owned()],
            ..Self::for_client(host_name)
        }
    }

    fn with_change(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self.clone();
        change(&mut changed);
        changed
    }

    /// A real API server replaces the requester and its groups with those of the client.
    pub(crate) fn to_object(&self, name: &str) -> ApiObject {
        let (emails, hosts): (Vec<_>, Vec<_>) =
            self.alternative_names.iter().cloned().partition(|name| name.contains('@'));
        let mut params = CertificateParams::new(hosts).unwrap();
        let emails = emails.into_iter().map(|email| SanType::Rfc822Name(email.try_into().unwrap()));
        params.subject_alt_names.extend(emails);
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, self.organization);
        params.distinguished_name.push(DnType::CommonName, &self.common_name);
        let request = params.serialize_request(&KeyPair::generate().unwrap()).unwrap();
        let spec = json!({"spec": {
            "request": BASE64_STANDARD.encode(request.pem().unwrap()),
            "signerName": self.signer,
            "usages": self.usages,
            "username": self.requester,
            "groups": self.groups,
        }});
        let (kind, resource) = ("CertificateSigningRequest", "certificatesigningrequests");
        ApiObject::new("certificates.k8s.io/v1", kind, resource, name, spec)
    }
}

/// Each forgery's name, the check that it fails, and its request. They assume the bare-metal
/// example, in which cp1 is registered and app2 is not.
pub(super) fn list_forged_csrs() -> Vec<(&'static str, &'static str, TestCsr)> {
    let client = TestCsr::for_client(&format_host_name("app2"));
    let serving = TestCsr::for_serving(&format_host_name("cp1"), "192.0.2.11");
    let add_san = |csr: &TestCsr, name: &str| {
        csr.with_change(|csr| csr.alternative_names.push(name.to_owned()))
    };
    let other_node = format!("system:node:{}", format_host_name("cp2"));
    vec![
        (
            "user-signer",
            "signer",
            client.with_change(|csr| csr.signer = "kubernetes.io/kube-apiserver-client"),
        ),
        ("admin-group", "subject", client.with_change(|csr| csr.organization = "system:masters")),
        (
            "admin-name",
            "subject",
            client.with_change(|csr| csr.common_name = "system:admin".into()),
        ),
        ("unknown-node", "inventory", TestCsr::for_client(&format_host_name("intruder"))),
        ("other-domain", "inventory", TestCsr::for_client("app2.other.example.com")),
        ("bootstrap-node", "inventory", TestCsr::for_client(&format_host_name("bootstrap"))),
        (
            "other-requester",
            "requester",
            client.with_change(|csr| csr.requester = "developer".into()),
        ),
        ("extra-group", "requester", client.with_change(|csr| csr.groups.push("developers"))),
        ("client-server-usage", "usages", client.with_change(|csr| csr.usages.push("server auth"))),
        ("client-with-san", "alternative-names", add_san(&client, "192.0.2.22")),
        ("registered-node", "registration", TestCsr::for_client(&format_host_name("cp1"))),
        ("registered-short-name", "registration", TestCsr::for_client("cp1")),
        ("serving-other-node", "requester", serving.with_change(|csr| csr.requester = other_node)),
        (
            "serving-bootstrapper",
            "requester",
            serving.with_change(|csr| {
                (csr.requester, csr.groups) = (client.requester.clone(), client.groups.clone());
            }),
        ),
        (
            "serving-without-group",
            "requester",
            serving.with_change(|csr| csr.groups = vec!["system:authenticated"]),
        ),
        (
            "serving-client-usage",
            "usages",
            serving.with_change(|csr| csr.usages.push("client auth")),
        ),
        (
            "serving-without-san",
            "alternative-names",
            serving.with_change(|csr| csr.alternative_names.clear()),
        ),
        ("serving-api-name", "alternative-names", add_san(&serving, "api.demo.example.com")),
        ("serving-wildcard", "alternative-names", add_san(&serving, "*.demo.example.com")),
        ("serving-other-name", "alternative-names", add_san(&serving, "cp2.demo.example.com")),
        ("serving-other-address", "alternative-names", add_san(&serving, "192.0.2.12")),
        ("serving-load-balancer", "alternative-names", add_san(&serving, "192.0.2.2")),
        ("serving-unlisted-address", "alternative-names", add_san(&serving, "192.0.2.99")),
        ("serving-email", "alternative-names", add_san(&serving, "admin@example.com")),
    ]
}

//! The Terraform module of Azure Red Hat OpenShift.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use ipnet::IpNet;
use serde::Serialize;

use super::outputs::{Outputs, build_outputs};
use super::terraform::render_module;
use crate::base::auth_file;
use crate::base::diagnostics::Report;
use crate::base::file_set::FileSet;
use crate::base::secret::Secret;
use crate::base::template::template;
use crate::model::cluster::aro::{Aro, Vnet};
use crate::model::cluster::{Cluster, Role};
use crate::model::release::Release;

#[derive(Serialize)]
struct AroVariables<'a> {
    name: &'a str,
    subscription: &'a str,
    region: &'a str,
    resource_group: String,
    new_resource_group: bool,
    managed_resource_group: Option<&'a str>,
    domain: String,
    release: &'a Release,
    fips: bool,
    private: bool,
    user_defined_routing: bool,
    machine_cidr: IpNet,
    vnet: Option<&'a Vnet>,
    pod_cidr: IpNet,
    service_cidr: IpNet,
    master_size: &'a str,
    worker_size: &'a str,
    worker_disk_gib: u32,
    workers: u16,
    client_id: &'a str,
    object_id: &'a str,
    resource_provider_object_id: &'a str,
    client_secret: Option<&'a str>,
    pull_secret: Option<String>,
    tags: &'a BTreeMap<String, String>,
}

fn get_aro_section(cluster: &Cluster) -> Result<&Aro> {
    cluster.spec.aro.as_ref().context("cluster.yaml has no `aro` section")
}

pub(crate) fn render_aro_module(cluster: &Cluster) -> Result<FileSet> {
    let spec = &cluster.spec;
    let aro = get_aro_section(cluster)?;
    let principal = &aro.service_principal;
    let mut report = Report::default();
    let client_secret =
        cluster.read_secret(&principal.secret, "aro.servicePrincipal.secret", &mut report);
    let pull_secret = (spec.pull_secret.as_ref())
        .and_then(|source| cluster.read_secret(source, "pullSecret", &mut report));
    report.fail_on_errors()?;
    let pull_secret = pull_secret.map(|text| auth_file::parse_auth_file(text.expose()));
    let pull_secret = pull_secret.transpose().context("parsing the pull secret")?;
    let variables = AroVariables {
        name: &spec.name,
        subscription: &aro.subscription,
        region: &aro.region,
        resource_group: aro.resolve_resource_group(cluster),
        new_resource_group: aro.resource_group.is_none(),
        managed_resource_group: aro.managed_resource_group.as_deref(),
        domain: aro.resolve_domain(cluster),
        release: &spec.release,
        fips: spec.fips,
        private: aro.private,
        user_defined_routing: aro.user_defined_routing,
        machine_cidr: Aro::get_new_network_cidr(cluster),
        vnet: aro.vnet.as_ref(),
        pod_cidr: aro.pod_cidr,
        service_cidr: aro.service_cidr,
        master_size: aro.get_vm_size(Role::Master),
        worker_size: aro.get_vm_size(Role::Worker),
        worker_disk_gib: aro.worker_disk_gib(),
        workers: Aro::get_worker_count(cluster),
        client_id: &principal.client_id,
        object_id: &principal.object_id,
        resource_provider_object_id: &aro.resource_provider_object_id,
        client_secret: client_secret.as_ref().map(Secret::expose),
        pull_secret: pull_secret.map(|json| json.to_string()),
        tags: &aro.tags,
    };
    let sources =
        [template!("aro/main.tf"), template!("aro/network.tf"), template!("aro/variables.tf")];
    render_module(&sources, variables)
}

/// The values for `oc-upi output`.
pub(crate) fn collect_aro_outputs(cluster: &Cluster) -> Result<Outputs> {
    let aro = get_aro_section(cluster)?;
    let mut domain = aro.resolve_domain(cluster);
    if !domain.contains('.') {
        domain = format!("{domain}.{}.aroapp.io", aro.region);
    }
    Ok(build_outputs([
        ("region", aro.region.as_str()),
        ("subscription", &aro.subscription),
        ("resource_group", &aro.resolve_resource_group(cluster)),
        ("cluster_domain", &domain),
        ("api_url", &format!("https://api.{domain}:6443")),
        ("console_url", &format!("https://console-openshift-console.apps.{domain}")),
    ]))
}

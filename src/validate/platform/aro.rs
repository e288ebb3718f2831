//! The constraints of the Azure Red Hat OpenShift service, few of which Terraform validates.
//!
//! Source: Azure/ARO-RP 12fac68e24, pkg/api/v20231122/openshiftcluster_validatestatic.go.

use std::ops::RangeInclusive;

use ipnet::IpNet;

use super::aro_sizes::list_vm_sizes;
use super::common::{check_common_settings, check_control_characters, warn_unused_field};
use crate::base::auth_file;
use crate::base::diagnostics::{Report, rules};
use crate::base::format::{find_closest_match, format_count};
use crate::model::cluster::aro::Aro;
use crate::model::cluster::{Cluster, Role};
use crate::model::install_config::platform::report_missing_section;
use crate::model::kubernetes::names::is_uuid;

rules! {
    RELEASE = "aro-release": "ARO installs only exact versions of OpenShift.";
    DOMAIN = "aro-domain": "ARO rejects the cluster's domain.";
    CIDR = "aro-range": "A CIDR is too small for ARO, or overlaps another.";
    NETWORK = "aro-network": "ARO can't use the subnets or the routing as described.";
    MACHINES = "aro-machines": "ARO does not support this VM size, disk size or number of machines.";
    ACCOUNT = "aro-account": "An ID, a resource group or the pull secret is not valid for ARO.";
    UNSUPPORTED = "aro-unsupported": "Azure runs the installer, so the cluster would be installed without this setting.";
}

/// The service accepts 2 to 50, and the Terraform provider 3 to 60.
const WORKER_COUNT_RANGE: RangeInclusive<u16> = 3..=50;
const MIN_WORKER_DISK_GIB: u32 = 128;
const MAX_RESOURCE_GROUP_LENGTH: usize = 90;

/// The application ID of the ARO resource provider, which is the same in every tenant.
const RESOURCE_PROVIDER_APP_ID: &str = "f1dd0a37-89c6-4e07-bcd1-ffd3d43d8875";

/// OVN-Kubernetes uses these inside the cluster.
const RESERVED_CIDRS: [&str; 3] = ["100.64.0.0/16", "100.88.0.0/16", "169.254.169.0/29"];

/// The keys of cluster.yaml that only an installer could apply.
const INSTALLER_ONLY_KEYS: &[&str] = &[
    "trustBundle",
    "bootServer",
    "nodeDefaults",
    "nodes",
    "mastersSchedulable",
    "keepMachineSets",
    "osImageStream",
    "proxy",
    "mirror",
    "patches",
    "installConfig",
];

/// Every rule for `platform: aro`, which has no install-config.
pub(crate) fn check_aro(cluster: &Cluster, report: &mut Report) {
    check_common_settings(cluster, report);
    check_unsupported_fields(cluster, report);
    check_release(cluster, report);
    let Some(aro) = &cluster.spec.aro else { return report_missing_section(cluster, report) };
    check_domain(cluster, aro, report);
    check_cidrs(cluster, aro, report);
    check_vnet(cluster, aro, report);
    check_machine_counts(cluster, aro, report);
    check_vm_sizes(cluster, aro, report);
    check_principal_ids(cluster, report);
    check_resource_groups(cluster, aro, report);
    check_secrets(cluster, aro, report);
    check_control_characters(&cluster.get_field("aro"), report);
}

fn check_unsupported_fields(cluster: &Cluster, report: &mut Report) {
    let help = "remove it: Azure manages the nodes' SSH key";
    warn_unused_field(cluster, &cluster.get_field("sshKey"), help, report);
    let top_level = cluster.document.root_field().iter_entries();
    let top_level = top_level.filter(|(key, _)| INSTALLER_ONLY_KEYS.contains(key));
    let network = cluster.get_field("network").iter_entries().filter(|(key, _)| *key != "machine");
    for (_, field) in top_level.chain(network) {
        let message = format!("ARO does not support `{}`", field.path);
        let help = "remove it; the `aro` section and `workers` describe the cluster";
        report.add_error(&UNSUPPORTED, field.location().with_key_focus(), message, help);
    }
}

fn check_release(cluster: &Cluster, report: &mut Report) {
    let release = &cluster.spec.release;
    if release.exact_version().is_none_or(|version| version.contains('-')) {
        let message = format!("ARO can't install release `{release}`");
        let help = "specify a version that `az aro get-versions --location REGION` lists";
        report.add_error(&RELEASE, cluster.get_field("release"), message, help);
    }
}

fn check_domain(cluster: &Cluster, aro: &Aro, report: &mut Report) {
    let domain = aro.resolve_domain(cluster);
    let (first_label, parent) = domain.split_once('.').unwrap_or((&domain, ""));
    let field = cluster.get_field(if aro.domain.is_some() { "aro.domain" } else { "name" });
    let managed_parent = format!("{}.aroapp.io", aro.region);
    if first_label.len() < 2 || !first_label.starts_with(|first: char| first.is_ascii_lowercase()) {
        let help = "start it with a letter, and give its first label at least two characters";
        report.add_error(&DOMAIN, field, format!("ARO rejects the domain {domain}"), help);
    } else if domain.ends_with(".aroapp.io") && parent != managed_parent {
        let message = format!("the domain {domain} is not one label under {managed_parent}");
        let help = format!("specify only the label: `domain: {first_label}`");
        report.add_error(&DOMAIN, field, message, help);
    }
}

struct ClusterCidr {
    path: &'static str,
    cidr: IpNet,
    max_prefix_length: u8,
}

fn list_cluster_cidrs(cluster: &Cluster, aro: &Aro) -> Vec<ClusterCidr> {
    let mut cidrs = vec![
        ClusterCidr { path: "aro.podCidr", cidr: aro.pod_cidr, max_prefix_length: 18 },
        ClusterCidr { path: "aro.serviceCidr", cidr: aro.service_cidr, max_prefix_length: 22 },
    ];
    // Each of the two subnets must be a /27 or larger.
    if aro.vnet.is_some() {
        for cidr in cluster.spec.network.machine.iter().copied() {
            cidrs.push(ClusterCidr { path: "network.machine", cidr, max_prefix_length: 27 });
        }
    } else {
        let cidr = Aro::get_new_network_cidr(cluster);
        cidrs.push(ClusterCidr { path: "network.machine[0]", cidr, max_prefix_length: 26 });
    }
    cidrs
}

fn is_overlapping(first: IpNet, second: IpNet) -> bool {
    first.contains(&second) || second.contains(&first)
}

fn check_cidrs(cluster: &Cluster, aro: &Aro, report: &mut Report) {
    let cidrs = list_cluster_cidrs(cluster, aro);
    let overlap_help = "use CIDRs that don't overlap";
    for (index, &ClusterCidr { path, cidr, max_prefix_length }) in cidrs.iter().enumerate() {
        let field = cluster.get_field(path);
        if !cidr.addr().is_ipv4() || cidr.prefix_len() > max_prefix_length {
            let help = format!("use an IPv4 CIDR that is a /{max_prefix_length} or larger");
            report.add_error(&CIDR, &field, format!("ARO can't use {cidr} for `{path}`"), help);
        }
        for reserved in RESERVED_CIDRS.iter().filter_map(|reserved| reserved.parse().ok()) {
            if is_overlapping(cidr, reserved) {
                let message = format!("{cidr} overlaps {reserved}, which OVN-Kubernetes reserves");
                report.add_error(&CIDR, &field, message, overlap_help);
            }
        }
        for other in cidrs[..index].iter().filter(|other| is_overlapping(cidr, other.cidr)) {
            let message = format!("`{path}` ({cidr}) overlaps `{}` ({})", other.path, other.cidr);
            // If one is a default, point at the other.
            let explicit = if field.is_set() { path } else { other.path };
            report.add_error(&CIDR, cluster.get_field(explicit), message, overlap_help);
        }
    }
}

fn check_vnet(cluster: &Cluster, aro: &Aro, report: &mut Report) {
    if let Some(vnet) = &aro.vnet
        && vnet.master_subnet.eq_ignore_ascii_case(&vnet.worker_subnet)
    {
        let message = format!("masters and workers share the subnet `{}`", vnet.worker_subnet);
        let field = cluster.get_field("aro.vnet.workerSubnet");
        report.add_error(&NETWORK, field, message, "use a separate subnet for each");
    }
    if aro.user_defined_routing && !(aro.private && aro.vnet.is_some()) {
        let message = "user-defined routing requires a private cluster in an existing network";
        let help = "set `aro.private: true` and `aro.vnet`";
        report.add_error(&NETWORK, cluster.get_field("aro.userDefinedRouting"), message, help);
    }
}

fn check_machine_counts(cluster: &Cluster, aro: &Aro, report: &mut Report) {
    if let Some(masters) = cluster.spec.masters.filter(|masters| *masters != 3) {
        let message = format!("ARO always has 3 masters, not {masters}");
        report.add_error(&MACHINES, cluster.get_field("masters"), message, "remove `masters`");
    }
    let workers = Aro::get_worker_count(cluster);
    if !WORKER_COUNT_RANGE.contains(&workers) {
        let count = format_count(workers.into(), "worker");
        let message = format!("ARO can't create a cluster with {count}");
        let help = format!(
            "use {} to {}, and scale the MachineSets later",
            WORKER_COUNT_RANGE.start(),
            WORKER_COUNT_RANGE.end()
        );
        report.add_error(&MACHINES, cluster.get_field("workers"), message, help);
    }
    if aro.worker_disk_gib() < MIN_WORKER_DISK_GIB {
        let message =
            format!("a worker disk of {} GiB is too small for ARO", aro.worker_disk_gib());
        let help = format!("use {MIN_WORKER_DISK_GIB} or more");
        report.add_error(&MACHINES, cluster.get_field("aro.workerDiskGiB"), message, help);
    }
}

fn check_vm_sizes(cluster: &Cluster, aro: &Aro, report: &mut Report) {
    let release = &cluster.spec.release;
    for (role, path) in [(Role::Master, "aro.masterSize"), (Role::Worker, "aro.workerSize")] {
        let size = aro.get_vm_size(role);
        let supported = list_vm_sizes(role, release);
        if !supported.iter().any(|supported_size| supported_size == size) {
            let message =
                format!("ARO {release} does not support the VM size `{size}` for {}s", role.name());
            let closest = find_closest_match(size, supported.iter().map(String::as_str));
            let help =
                format!("use a supported size, such as {}", closest.unwrap_or(&supported[0]));
            report.add_error(&MACHINES, cluster.get_field(path), message, help);
        }
    }
}

fn check_principal_ids(cluster: &Cluster, report: &mut Report) {
    let subscription = cluster.get_field("aro.subscription");
    let client_id = cluster.get_field("aro.servicePrincipal.clientId");
    let object_id = cluster.get_field("aro.servicePrincipal.objectId");
    let provider_id = cluster.get_field("aro.resourceProviderObjectId");
    for field in [&subscription, &client_id, &object_id, &provider_id] {
        if !is_uuid(field.as_text()) {
            let message = format!("`{}` is not a UUID", field.path);
            report.add_error(&ACCOUNT, field, message, "specify the ID, not the name");
        }
    }
    for (field, app_id) in
        [(object_id, client_id.as_text()), (provider_id, RESOURCE_PROVIDER_APP_ID)]
    {
        if field.as_text().eq_ignore_ascii_case(app_id) {
            let message = format!(
                "`{}` is an application ID, but roles are assigned to object IDs",
                field.path
            );
            let help = format!("look the object ID up: `az ad sp show --id {app_id} --query id`");
            report.add_error(&ACCOUNT, field, message, help);
        }
    }
}

fn is_resource_group_name(name: &str) -> bool {
    (1..=MAX_RESOURCE_GROUP_LENGTH).contains(&name.len())
        && !name.ends_with('.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_().".contains(&byte))
}

fn check_resource_groups(cluster: &Cluster, aro: &Aro, report: &mut Report) {
    let group = aro.resolve_resource_group(cluster);
    let managed_group = aro.resolve_managed_resource_group(cluster);
    let group_field = cluster.get_field("aro.resourceGroup");
    let managed_field = cluster.get_field("aro.managedResourceGroup");
    for (name, field) in [(&group, &group_field), (&managed_group, &managed_field)] {
        if !is_resource_group_name(name) {
            let message = format!("ARO rejects the resource group name `{}`", name.escape_debug());
            let help = format!(
                "set `{}` to at most {MAX_RESOURCE_GROUP_LENGTH} letters, digits and `-_().`, \
                 with no dot at the end",
                field.path
            );
            report.add_error(&ACCOUNT, field, message, help);
        }
    }
    if managed_group.eq_ignore_ascii_case(&group) {
        let field = if managed_field.is_set() { managed_field } else { group_field };
        let message =
            format!("`{group}` would be both the cluster's and the managed resource group");
        let help = "set `aro.managedResourceGroup` to a group that does not exist yet";
        report.add_error(&ACCOUNT, field, message, help);
    } else if managed_group.bytes().any(|byte| byte.is_ascii_uppercase()) {
        let message = format!("the managed resource group `{managed_group}` has uppercase letters");
        report.add_error(&ACCOUNT, managed_field, message, "use lowercase");
    }
}

fn check_secrets(cluster: &Cluster, aro: &Aro, report: &mut Report) {
    cluster.read_secret(&aro.service_principal.secret, "aro.servicePrincipal.secret", report);
    let source = cluster.spec.pull_secret.as_ref();
    let Some(pull_secret) =
        source.and_then(|source| cluster.read_secret(source, "pullSecret", report))
    else {
        return;
    };
    let parsed = auth_file::parse_auth_file(pull_secret.expose());
    if !parsed.is_ok_and(|json| json["auths"].is_object()) {
        let message = "the pull secret is not JSON with an `auths` object";
        let help = "download it again from console.redhat.com";
        report.add_error(&ACCOUNT, cluster.get_field("pullSecret"), message, help);
    }
}

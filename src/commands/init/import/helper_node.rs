//! Imports the vars.yaml of ocp4-helpernode.
//!
//! The variables and their defaults are those of redhat-cop/ocp4-helpernode cc38cb0:
//! `docs/vars-doc.md`, `vars/main.yml` and `templates/pxe-master.j2`.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Map, Value, json};

use super::draft::{ClusterDraft, to_mapping};
use crate::base::format::format_host_port;
use crate::base::yaml::Field;
use crate::model::cluster::{Platform, Role};
use crate::model::release::Release;

/// The port of helpernode's web server, and the default of `oc-upi serve`.
const BOOT_SERVER_PORT: u16 = 8080;

/// The reason for each variable that has no field, where there is something to do instead.
const OMISSION_REASONS: [(&str, &str); 14] = [
    ("dns.forwarder1", "configure forwarders in the helper's own DNS settings"),
    ("dns.forwarder2", "configure forwarders in the helper's own DNS settings"),
    ("dhcp.poolstart", "the generated DHCP configuration has reservations and no pool"),
    ("dhcp.poolend", "the generated DHCP configuration has reservations and no pool"),
    ("dhcp.bcast", "it follows from `network.machine`"),
    ("other", "only cluster nodes get DNS records and DHCP reservations"),
    ("high_availability", "keepalived is not configured; the helper's address is used as it is"),
    (
        "setup_registry",
        "run a registry, set `mirror.registry`, and fill it with `oc-upi mirror copy`",
    ),
    ("nfs", "no NFS server is set up; `imageRegistry` configures the registry's storage"),
    ("ocp_bios", "`oc-upi fetch` downloads the files of `release`"),
    ("ocp_initramfs", "`oc-upi fetch` downloads the files of `release`"),
    ("ocp_install_kernel", "`oc-upi fetch` downloads the files of `release`"),
    ("ocp_client", "`oc-upi fetch` downloads the files of `release`"),
    ("ocp_installer", "`oc-upi fetch` downloads the files of `release`"),
];

/// The release in the installer's URL, `.../clients/ocp/4.16.3/openshift-install-linux.tar.gz`.
pub(super) fn find_release(installer_url: &Field) -> Option<Release> {
    installer_url.as_text().rsplit('/').nth(1)?.parse().ok()
}

pub(super) fn import_vars(vars: &Field, draft: &mut ClusterDraft) {
    for (path, reason) in OMISSION_REASONS {
        draft.tracker.mark_omitted(&vars.get_field(path), reason);
    }
    draft.import_text("name", &vars.get_field("dns.clusterid"), "dns-name");
    draft.import_text("baseDomain", &vars.get_field("dns.domain"), "dns-name");
    let installer_url = vars.get_child("ocp_installer");
    if let Some(release) = find_release(&installer_url) {
        draft.import_value("release", release.to_string(), &installer_url);
    }
    for (key, path, value) in
        [("ppc64le", "architecture", json!("ppc64le")), ("fips", "fips", json!(true))]
    {
        match vars.get_child(key) {
            field if field.is_true() => draft.import_value(path, value, &field),
            field => drop(draft.tracker.import_boolean(&field)),
        }
    }
    import_network(vars, draft);
    let is_static = draft.tracker.import_boolean(&vars.get_child("staticips")) == Some(true);
    if draft.platform == Platform::BareMetal {
        draft.import_text("nodeDefaults.disk", &vars.get_child("disk"), "disk");
    }
    let mut hosts = vec![(Role::Bootstrap, vars.get_child("bootstrap"))];
    for (role, key) in [(Role::Master, "masters"), (Role::Worker, "workers")] {
        hosts.extend(vars.get_child(key).iter_items().map(|host| (role, host)));
    }
    let nodes: Vec<_> = hosts
        .iter()
        .filter_map(|(role, host)| import_node(host, *role, is_static, draft))
        .collect();
    if !nodes.is_empty() {
        draft.set_nodes(nodes);
    }
}

fn import_node(
    host: &Field,
    role: Role,
    is_static: bool,
    draft: &mut ClusterDraft,
) -> Option<Map<String, Value>> {
    let tracker = &mut draft.tracker;
    let name = tracker.import_text(&host.get_child("name"), "dns-name")?;
    // With an interface name, helpernode's PXE entry configures the address statically.
    let interface = tracker.import_text(&host.get_child("networkifacename"), "interface");
    Some(to_mapping(json!({
        "name": name,
        "role": role,
        "ip": tracker.import_text(&host.get_child("ipaddr"), "ip"),
        "mac": tracker.import_text(&host.get_child("macaddr"), "mac"),
        "dhcp": (!is_static && interface.is_none()).then_some(true),
        "interface": interface,
    })))
}

fn import_network(vars: &Field, draft: &mut ClusterDraft) {
    let helper_address = draft.tracker.import_text(&vars.get_field("helper.ipaddr"), "ip");
    import_subnet(&vars.get_child("dhcp"), helper_address.as_deref(), draft);
    for (key, path, default) in [
        ("gateway", "dhcp.router", None),
        ("dns", "dhcp.dns", helper_address.as_ref()),
        ("loadBalancer", "dns.lb_ipaddr", helper_address.as_ref()),
    ] {
        let field = vars.get_field(path);
        let is_helper = field.as_text().replace(' ', "") == "{{helper.ipaddr}}";
        if is_helper && let Some(address) = &helper_address {
            draft.tracker.mark_imported(&field);
            draft.add_network_item(key, address.clone());
        } else if field.is_set() {
            draft.import_network_items(key, &field, "ip");
        } else if let Some(address) = default {
            draft.add_network_item(key, address.clone());
        }
    }
    if draft.get_value("network.gateway").is_null() {
        draft.add_step("set `network.gateway`, which vars.yaml doesn't specify");
    }
    let chrony = vars.get_child("chronyconfig");
    if draft.tracker.import_boolean(&chrony.get_child("enabled")) == Some(true) {
        for entry in chrony.get_child("content").iter_items() {
            draft.import_network_items("ntp", &entry.get_child("server"), "host");
            // The generated chrony.conf has this option.
            if entry.value["options"] == "iburst" {
                draft.tracker.mark_imported(&entry.get_child("options"));
            }
        }
    }
    if let Some(address) = helper_address.filter(|_| draft.platform == Platform::BareMetal) {
        draft.cluster["bootServer"] =
            format!("http://{}", format_host_port(&address, BOOT_SERVER_PORT)).into();
    }
}

fn import_subnet(dhcp: &Field, helper_address: Option<&str>, draft: &mut ClusterDraft) {
    let parse_address = |key: &str| dhcp.get_child(key).as_text().parse::<IpAddr>().ok();
    let parse_subnet = |mask_key: &str| {
        IpNet::with_netmask(parse_address("ipid")?, parse_address(mask_key)?)
            .ok()
            .map(|cidr| cidr.trunc())
    };
    let mask_keys = ["netmask", "netmaskid"];
    if let Some(subnet) = mask_keys.into_iter().find_map(parse_subnet) {
        draft.add_network_item("machine", subnet.to_string());
        draft.tracker.mark_imported(&dhcp.get_child("ipid"));
        for key in mask_keys.into_iter().filter(|key| parse_subnet(key) == Some(subnet)) {
            draft.tracker.mark_imported(&dhcp.get_child(key));
        }
    } else if draft.get_value("network.machine").is_null()
        && let Some(Ok(cidr)) =
            helper_address.map(|address| format!("{address}/24").parse::<IpNet>())
    {
        // helpernode's reverse zone assumes the same.
        draft.add_network_item("machine", cidr.trunc().to_string());
        draft.add_step(
            "check `network.machine`: vars.yaml has no subnet, so it is the helper's /24",
        );
    }
}

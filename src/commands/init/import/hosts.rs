//! Imports the hosts of agent-config.yaml and of install-config's `platform.baremetal`.
//!
//! The fields are those of openshift/installer 3f7e33ae40: `pkg/types/agent/agent_config_type.go`,
//! and `platform.go` and `rootdevice.go` in `pkg/types/baremetal`.

use serde_json::{Map, Value, json};

use super::draft::{ClusterDraft, to_mapping};
use super::nmstate::import_host_network;
use crate::base::format::format_truncated_list;
use crate::base::yaml::{Field, as_list, as_text};
use crate::model::cluster::{Platform, Role};

const PROVISIONING_REASON: &str =
    "a user-provisioned install has no provisioning network or bootstrap VM";
/// More than the installer accepts; it bounds the nodes that are generated for missing hosts.
const MAX_GENERATED_NODES: usize = 2_000;

type Node = Map<String, Value>;

pub(super) fn import_hosts(
    agent_config: Option<&Field>,
    bare_metal: Option<&Field>,
    draft: &mut ClusterDraft,
) {
    if let Some(section) = bare_metal {
        import_platform_settings(section, draft);
    }
    if let Some(root) = agent_config {
        import_agent_settings(root, draft);
    }
    let (agent_hosts, platform_hosts) = (list_hosts(agent_config), list_hosts(bare_metal));
    // As in the agent-based installer, the hosts of agent-config.yaml take precedence.
    let hosts = if agent_hosts.is_empty() { &platform_hosts } else { &agent_hosts };
    if hosts.is_empty() {
        return;
    }
    let mut nodes: Vec<_> = hosts.iter().map(|host| import_host(host, draft)).collect();
    for host in platform_hosts.iter().filter(|_| !agent_hosts.is_empty()) {
        import_overridden_host(host, &mut nodes, draft);
    }
    let rendezvous_address =
        agent_config.map_or("", |root| root.get_child("rendezvousIP").as_text());
    assign_roles(&mut nodes, rendezvous_address, draft);
    add_missing_nodes(&mut nodes, draft);
    assign_names(&mut nodes, draft);
    draft.set_nodes(nodes);
}

fn list_hosts<'a>(parent: Option<&Field<'a>>) -> Vec<Field<'a>> {
    let hosts = parent.into_iter().flat_map(|parent| parent.get_child("hosts").iter_items());
    hosts.filter(|host| host.value.is_object()).collect()
}

fn import_platform_settings(section: &Field, draft: &mut ClusterDraft) {
    for (key, origin_keys) in [
        ("loadBalancer", ["apiVIPs", "apiVIP"]),
        ("ingressLoadBalancer", ["ingressVIPs", "ingressVIP"]),
    ] {
        for origin_key in origin_keys {
            draft.import_network_items(key, &section.get_child(origin_key), "ip");
        }
    }
    draft.import_network_items("ntp", &section.get_child("additionalNTPServers"), "host");
    for (key, field) in section.iter_entries() {
        let prefixes = ["provisioning", "clusterProvisioning", "bootstrap", "external", "libvirt"];
        if prefixes.iter().any(|prefix| key.starts_with(prefix)) {
            draft.tracker.mark_omitted(&field, PROVISIONING_REASON);
        }
    }
    let reason = "save it as a file, and set `nodeDefaults.bmc.ca`";
    draft.tracker.mark_omitted(&section.get_child("bmcVerifyCA"), reason);
}

fn import_agent_settings(root: &Field, draft: &mut ClusterDraft) {
    for key in ["apiVersion", "kind"] {
        draft.tracker.mark_imported(&root.get_child(key));
    }
    draft.import_text("name", &root.get_field("metadata.name"), "dns-name");
    draft.import_text("bootServer", &root.get_child("bootArtifactsBaseURL"), "url");
    draft.import_network_items("ntp", &root.get_child("additionalNTPSources"), "host");
    for (key, reason) in [
        ("rendezvousIP", "a bootstrap node replaces the rendezvous host"),
        ("minimalISO", "`oc-upi iso` uses the full live ISO"),
    ] {
        draft.tracker.mark_omitted(&root.get_child(key), reason);
    }
}

/// `name` and `role` are `null` if the host doesn't specify them.
fn import_host(host: &Field, draft: &mut ClusterDraft) -> Node {
    let mut node = Node::new();
    node.insert("name".to_owned(), import_host_name(host, draft).into());
    node.insert("role".to_owned(), import_role(&host.get_child("role"), draft).into());
    node.extend(import_host_network(host, draft));
    let disk = import_disk_hints(&host.get_child("rootDeviceHints"), draft);
    node.extend(to_mapping(
        json!({"disk": disk, "bmc": import_bmc(&host.get_child("bmc"), draft)}),
    ));
    node
}

/// Of a host that agent-config.yaml also lists, only the BMC is new.
fn import_overridden_host(host: &Field, nodes: &mut [Node], draft: &mut ClusterDraft) {
    draft.tracker.mark_omitted(host, "the hosts of agent-config.yaml take precedence");
    let name = host.get_child("name");
    let short_name = name.as_text().split('.').next().unwrap_or_default();
    let has_name = |node: &&mut Node| as_text(&node["name"]).split('.').next() == Some(short_name);
    if let Some(node) = nodes.iter_mut().find(has_name).filter(|_| !short_name.is_empty()) {
        draft.tracker.mark_imported(&name);
        node.extend(to_mapping(json!({"bmc": import_bmc(&host.get_child("bmc"), draft)})));
    }
}

fn import_host_name(host: &Field, draft: &mut ClusterDraft) -> Option<String> {
    let field =
        ["hostname", "name"].map(|key| host.get_child(key)).into_iter().find(Field::is_set)?;
    let name = draft.tracker.parse_text(&field, "dns-name")?;
    let cluster_domain =
        format!("{}.{}", as_text(draft.get_value("name")), as_text(draft.get_value("baseDomain")));
    let (label, domain) = name.split_once('.').unwrap_or((&name, &cluster_domain));
    if domain == cluster_domain {
        draft.tracker.mark_imported(&field);
    } else {
        let reason = format!("only its first label is kept, since nodes are in {cluster_domain}");
        draft.tracker.mark_omitted(&field, reason);
    }
    Some(label.to_owned())
}

fn import_role(field: &Field, draft: &mut ClusterDraft) -> Option<&'static str> {
    let roles = [Role::Master, Role::Arbiter, Role::Worker].map(Role::name);
    let role = roles.into_iter().find(|role| role.eq_ignore_ascii_case(field.as_text()));
    match role {
        Some(_) => draft.tracker.mark_imported(field),
        None => draft.tracker.mark_omitted(field, "expected master, arbiter or worker"),
    }
    role
}

fn import_disk_hints(hints: &Field, draft: &mut ClusterDraft) -> Option<Value> {
    let tracker = &mut draft.tracker;
    if draft.platform != Platform::BareMetal {
        tracker.mark_omitted(hints, "only bare-metal nodes have `disk`");
        return None;
    }
    // A WWN or a serial number identifies a disk, whereas a device name may change between boots.
    let has_identifier = ["wwn", "serialNumber"].iter().any(|key| hints.get_child(key).is_set());
    let device_name = hints.get_child("deviceName");
    if !has_identifier && let Some(path) = tracker.import_text(&device_name, "disk") {
        tracker.mark_omitted(hints, "`disk` is either a path or hints; the path was kept");
        return Some(path.into());
    }
    if has_identifier {
        tracker.mark_omitted(&device_name, "`disk` is either a path or hints; the hints were kept");
    }
    tracker.mark_omitted(
        hints,
        "the hints of `disk` are wwn, serialNumber, model, minSizeGiB and rotational",
    );
    let imported = to_mapping(json!({
        "wwn": tracker.import_text(&hints.get_child("wwn"), ""),
        "serialNumber": tracker.import_text(&hints.get_child("serialNumber"), ""),
        "model": tracker.import_text(&hints.get_child("model"), ""),
        "minSizeGiB": tracker.import_integer(&hints.get_child("minSizeGigabytes"), 1..=1 << 20),
        "rotational": tracker.import_boolean(&hints.get_child("rotational")),
    }));
    (!imported.is_empty()).then(|| imported.into())
}

fn import_bmc(bmc: &Field, draft: &mut ClusterDraft) -> Option<Value> {
    let address = bmc.get_child("address");
    if address.as_text().contains('@') {
        draft.tracker.mark_omitted(bmc, "its address contains credentials");
        return None;
    }
    let ClusterDraft { tracker, extracted, .. } = draft;
    let address = tracker.import_text(&address, "")?;
    let password = tracker.import_text(&bmc.get_child("password"), "");
    let skips_verification =
        tracker.import_boolean(&bmc.get_child("disableCertificateVerification"));
    Some(json!({
        "address": address,
        "username": tracker.import_text(&bmc.get_child("username"), ""),
        "password": password.map(|text| extracted.extract_secret("bmc-password", &text)),
        "verifyCertificate": (skips_verification == Some(true)).then_some(false),
    }))
}

fn count_role(nodes: &[Node], role: Role) -> usize {
    nodes.iter().filter(|node| node["role"] == role.name()).count()
}

/// Gives hosts without a role those that are still needed, starting with the rendezvous host.
fn assign_roles(nodes: &mut [Node], rendezvous_address: &str, draft: &mut ClusterDraft) {
    let mut indexes: Vec<_> =
        (0..nodes.len()).filter(|index| nodes[*index]["role"].is_null()).collect();
    if indexes.is_empty() {
        return;
    }
    let is_rendezvous_host = |node: &Node| {
        node.get("ip").is_some_and(|addresses| {
            addresses == rendezvous_address
                || as_list(addresses).iter().any(|ip| ip == rendezvous_address)
        })
    };
    indexes.sort_by_key(|index| !is_rendezvous_host(&nodes[*index]));
    let default_counts = [(Role::Master, if nodes.len() < 3 { 1 } else { 3 })];
    let expected_counts = draft.replicas.as_ref().map_or(&default_counts[..], |counts| counts);
    for index in indexes {
        let needed = expected_counts.iter().find(|(role, count)| count_role(nodes, *role) < *count);
        nodes[index]["role"] = needed.map_or(Role::Worker, |(role, _)| *role).name().into();
    }
    if nodes.len() > 1 {
        draft.add_step("check each node's `role`: hosts without one were assigned in file order");
    }
}

/// The agent-based installer also accepts hosts that are not listed.
fn add_missing_nodes(nodes: &mut Vec<Node>, draft: &ClusterDraft) {
    for (role, count) in draft.replicas.into_iter().flatten() {
        for _ in count_role(nodes, role)..count.min(MAX_GENERATED_NODES) {
            nodes.push(Node::from_iter([
                ("name".into(), Value::Null),
                ("role".into(), json!(role)),
            ]));
        }
    }
}

fn assign_names(nodes: &mut [Node], draft: &mut ClusterDraft) {
    let mut names: Vec<_> = nodes.iter().map(|node| as_text(&node["name"]).to_owned()).collect();
    let explicit_count = names.len();
    for node in nodes.iter_mut().filter(|node| node["name"].is_null()) {
        let mut candidates = (0..).map(|number| format!("{}-{number}", as_text(&node["role"])));
        let name = candidates.find(|name| !names.contains(name)).unwrap_or_default();
        node["name"] = name.as_str().into();
        names.push(name);
    }
    if names.len() > explicit_count {
        let generated = format_truncated_list(&names[explicit_count..]);
        draft.add_step(format!("check the generated node names: {generated}"));
    }
}

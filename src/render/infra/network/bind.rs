//! BIND's forward and reverse zones.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result};
use ipnet::IpNet;
use serde_json::json;
use time::OffsetDateTime;

use super::additions::{Additions, AdditionsFile, additions_file};
use crate::base::file_set::{FileMode, FileSet};
use crate::base::template::{CompiledTemplate, template};
use crate::model::cluster::Cluster;
use crate::model::topology::records::{DnsRecords, format_reverse_name};
use crate::model::topology::servers::ExternalServer;
use crate::model::topology::subnets::MachineSubnets;

const BIND_DIRECTORY: &str = "infra/bind";
const FORWARD_ADDITIONS_FILE: AdditionsFile = additions_file!("forward.zone");
const REVERSE_ADDITIONS_FILE: AdditionsFile = additions_file!("reverse.zone");

/// Follows the serial in the SOA record.
const SERIAL_COMMENT: &str = " ; serial";

pub(super) struct Zones {
    name_server: String,
    /// Each zone's name, and its records other than SOA and NS.
    bodies: Vec<(String, String)>,
}

pub(super) fn render_zones(
    cluster: &Cluster,
    records: &DnsRecords,
    servers: &[ExternalServer],
    subnets: &MachineSubnets,
    additions: &mut Additions,
) -> Result<Zones> {
    let external_names = records.list_external_names(servers);
    // A zone must have an NS record, and a name server inside the zone must have an address.
    let mut name_server = format!("ns.{}", records.domain);
    let mut name_server_addresses = cluster.spec.network.dns.as_slice();
    let is_name_used = external_names.contains(name_server.as_str())
        || records.hosts.iter().any(|host| host.name == name_server);
    if is_name_used || name_server_addresses.is_empty() {
        name_server = "localhost".to_owned();
        name_server_addresses = &[];
    }
    let added_lines = additions.read_lines(&FORWARD_ADDITIONS_FILE)?.into_iter();
    let forward_body = template!("network/forward.zone").render(json!({
        "records": records,
        "external_names": external_names,
        "name_server": name_server,
        "name_server_addresses": name_server_addresses,
        "additions": added_lines.map(|(_, line)| line).collect::<Vec<_>>(),
    }))?;
    let mut bodies = vec![(records.domain.clone(), forward_body)];
    bodies.extend(render_reverse_bodies(records, subnets, additions)?);
    Ok(Zones { name_server, bodies })
}

fn render_reverse_bodies(
    records: &DnsRecords,
    subnets: &MachineSubnets,
    additions: &mut Additions,
) -> Result<BTreeMap<String, String>> {
    let mut lines: Vec<_> = (records.ptr_records.iter())
        .map(|record| (record.address, format!("{}. IN PTR {}.", record.owner, record.target)))
        .collect();
    for (line_number, line) in additions.read_lines(&REVERSE_ADDITIONS_FILE)? {
        let Some(owner) = line.split_whitespace().next().filter(|owner| !owner.starts_with(';'))
        else {
            continue;
        };
        let address = parse_reverse_name(owner).with_context(|| {
            format!(
                "{}:{line_number}: expected the absolute reverse name of one address, such as \
                 22.2.0.192.in-addr.arpa., found {owner}",
                REVERSE_ADDITIONS_FILE.format_path()
            )
        })?;
        lines.push((address, line.trim().to_owned()));
    }
    let mut bodies = BTreeMap::new();
    for (address, line) in lines {
        let zone = get_reverse_zone_name(address, subnets.find_containing(address));
        let body = bodies.entry(zone).or_insert_with(|| "\n".to_owned());
        body.push_str(&line);
        body.push('\n');
    }
    Ok(bodies)
}

fn parse_reverse_name(owner: &str) -> Option<IpAddr> {
    let name = hickory_resolver::proto::rr::Name::from_ascii(owner).ok()?;
    let network = name.parse_arpa_name().ok().filter(|_| name.is_fqdn())?;
    (network.prefix_len() == network.max_prefix_len()).then(|| network.addr())
}

/// A server is authoritative for a whole zone, so a zone is never wider than the subnet, nor than a
/// /24 or /64. A subnet narrower than /24 gets a zone for each address, which, unlike RFC 2317,
/// needs no delegation from the owner of the /24.
fn get_reverse_zone_name(address: IpAddr, subnet: Option<IpNet>) -> String {
    let min_prefix_length = if address.is_ipv4() { 24 } else { 64 };
    let prefix_length = subnet.map_or(u8::MAX, |subnet| subnet.prefix_len().max(min_prefix_length));
    format_reverse_name(address, prefix_length)
}

pub(super) fn render_bind_files(
    domain: &str,
    zones: &Zones,
    existing_files: &FileSet,
    now: OffsetDateTime,
) -> Result<FileSet> {
    let mut files = FileSet::default();
    let head_template = CompiledTemplate::new(template!("network/head.zone"))?;
    for (zone, body) in &zones.bodies {
        let path = format!("{BIND_DIRECTORY}/{zone}.zone");
        let existing_zone = existing_files.get(&path);
        let existing_serial = existing_zone.and_then(parse_serial);
        let mut variables = json!({
            "zone": zone,
            "domain": domain,
            "name_server": zones.name_server,
            "serial": existing_serial.unwrap_or_default(),
        });
        let mut text = head_template.render(&variables)? + body;
        if existing_zone != Some(text.as_bytes()) {
            variables["serial"] = compute_next_serial(existing_serial, now).into();
            text = head_template.render(&variables)? + body;
        }
        files.add(path, FileMode::Public, text);
    }
    let names: Vec<_> = zones.bodies.iter().map(|(zone, _)| zone).collect();
    let config =
        template!("network/named.conf").render(json!({"domain": domain, "zones": names}))?;
    files.add(format!("{BIND_DIRECTORY}/named.conf"), FileMode::Public, config);
    Ok(files)
}

/// Secondaries transfer a zone only if its serial has increased. Unix time increases even from one
/// install directory to the next.
fn compute_next_serial(existing_serial: Option<u32>, now: OffsetDateTime) -> u32 {
    let unix_time = u32::try_from(now.unix_timestamp()).unwrap_or_default();
    match existing_serial {
        Some(serial) if serial >= unix_time => serial.wrapping_add(1),
        _ => unix_time,
    }
}

fn parse_serial(zone: &[u8]) -> Option<u32> {
    let (head, _) = str::from_utf8(zone).ok()?.split_once(SERIAL_COMMENT)?;
    head.rsplit_once(' ')?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_zone(body: &str, existing_files: &FileSet, unix_time: i64) -> (FileSet, u32) {
        let zones = Zones { name_server: "ns".into(), bodies: vec![("a".into(), body.into())] };
        let now = OffsetDateTime::from_unix_timestamp(unix_time).unwrap();
        let files = render_bind_files("a", &zones, existing_files, now).unwrap();
        let serial = parse_serial(files.get("infra/bind/a.zone").unwrap()).unwrap();
        (files, serial)
    }

    #[test]
    fn serial_increases_only_when_the_zone_changes() {
        let (files, serial) = render_zone("first", &FileSet::default(), 100);
        assert_eq!(serial, 100);
        assert_eq!(render_zone("first", &files, 200).1, 100);
        assert_eq!(render_zone("second", &files, 200).1, 200);
        assert_eq!(render_zone("second", &files, 100).1, 101);
        assert_eq!(render_zone("second", &files, 50).1, 101);
    }

    #[test]
    fn reverse_zone_is_no_wider_than_the_subnet() {
        for (address, subnet, zone) in [
            ("192.0.2.11", "192.0.2.0/24", "2.0.192.in-addr.arpa"),
            ("10.4.7.1", "10.4.4.0/22", "7.4.10.in-addr.arpa"),
            ("10.4.7.1", "0.0.0.0/0", "7.4.10.in-addr.arpa"),
            ("192.0.2.70", "192.0.2.64/26", "70.2.0.192.in-addr.arpa"),
            ("198.51.100.1", "none", "1.100.51.198.in-addr.arpa"),
            ("fd00:0:0:a::1", "fd00::/48", "a.0.0.0.0.0.0.0.0.0.0.0.0.0.d.f.ip6.arpa"),
            ("fd00::7000:0:0:1", "fd00::/65", "7.0.0.0.0.0.0.0.0.0.0.0.0.0.0.d.f.ip6.arpa"),
        ] {
            assert_eq!(get_reverse_zone_name(address.parse().unwrap(), subnet.parse().ok()), zone);
        }
    }
}

//! The DNS records.

use super::table::{Table, UNKNOWN_VALUE};
use crate::model::install_config::ResolvedConfig;
use crate::model::topology::records::{DnsRecords, ETCD_PEER_PORT, HostRecord, RecordPurpose};
use crate::render::infra::network::NetworkInputs;

pub(super) fn build_record_table(inputs: &NetworkInputs, records: &DnsRecords) -> Table {
    let mut rows = Vec::new();
    for host in &records.hosts {
        let addresses = list_addresses(inputs.config, host);
        if addresses.is_empty() {
            rows.push([&host.name, "A or AAAA", UNKNOWN_VALUE].map(str::to_owned));
        }
        for address in addresses {
            let record_type = if address.contains(':') { "AAAA" } else { "A" };
            rows.push([host.name.clone(), record_type.to_owned(), address]);
        }
    }
    for member in records.filter_by_purpose(RecordPurpose::Etcd) {
        let value = format!("0 10 {ETCD_PEER_PORT} {}", member.name);
        rows.push([records.etcd_service.clone(), "SRV".to_owned(), value]);
    }
    for record in &records.ptr_records {
        rows.push([record.address.to_string(), "PTR".to_owned(), record.target.clone()]);
    }
    let title =
        "DNS. Users must also resolve api and *.apps. No other wildcard may cover this domain.";
    Table::new("dns", title, ["NAME", "TYPE", "VALUE"], rows)
}

fn list_addresses(config: &ResolvedConfig, host: &HostRecord) -> Vec<String> {
    match host.addresses {
        [] => list_virtual_addresses(config, host.purpose).to_vec(),
        addresses => addresses.iter().map(ToString::to_string).collect(),
    }
}

/// install-config's VIPs, which apply where cluster.yaml has no load balancer.
pub(super) fn list_virtual_addresses(config: &ResolvedConfig, purpose: RecordPurpose) -> &[String] {
    let Some(vsphere) = config.platform.as_vsphere() else { return &[] };
    match purpose {
        RecordPurpose::Api | RecordPurpose::InternalApi => &vsphere.api_vips,
        RecordPurpose::Ingress => &vsphere.ingress_vips,
        RecordPurpose::Node | RecordPurpose::Etcd => &[],
    }
}

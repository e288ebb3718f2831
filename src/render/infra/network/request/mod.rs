//! The requests to other teams: a text file for each team and a CSV file for each table in
//! `infra/requests/`, and all tables in `infra/network.txt`.

mod dhcp;
mod dns;
mod firewall;
mod load_balancer;
mod ports;
mod proxy;
mod spreadsheet;
mod table;

use anyhow::Result;

use self::table::{Table, UNKNOWN_VALUE};
use super::NetworkInputs;
use super::dhcp::DhcpConfig;
use super::listeners::Listener;
use crate::base::file_set::{FileMode, FileSet};
use crate::model::topology::records::DnsRecords;

const DIRECTORY: &str = "infra/requests";

/// A team with nothing to do gets no file.
pub(super) fn render_requests(
    inputs: &NetworkInputs,
    records: &DnsRecords,
    listeners: &[Listener],
    dhcp: &DhcpConfig,
) -> Result<FileSet> {
    let vsphere = inputs.config.platform.as_vsphere();
    let has_own_balancer = vsphere.is_some_and(|vsphere| vsphere.has_managed_load_balancer());
    let listeners = if has_own_balancer { &[] } else { listeners };
    let requests = [
        ("dns", vec![dns::build_record_table(inputs, records)]),
        ("load-balancer", load_balancer::build_tables(inputs.cluster, listeners)),
        ("dhcp", dhcp::build_tables(inputs.cluster, dhcp)),
        ("switch-ports", vec![ports::build_port_table(inputs)?]),
        ("proxy", vec![proxy::build_allow_list(inputs)]),
        ("firewall", firewall::build_tables(inputs, listeners)),
    ];
    let header = format!(
        "What {} needs from the network. Written by oc-upi.\n\
         A {UNKNOWN_VALUE} marks a value that is not in the cluster file.\n",
        records.domain
    );
    let mut files = FileSet::default();
    let mut combined_text = header.clone();
    for (team, mut tables) in requests {
        tables.retain(Table::has_rows);
        if tables.is_empty() {
            continue;
        }
        for table in &tables {
            let path = format!("{DIRECTORY}/{}.csv", table.name);
            files.add(path, FileMode::Public, table.format_csv()?);
        }
        let text: String = tables.iter().map(|table| table.text.as_str()).collect();
        files.add(format!("{DIRECTORY}/{team}.txt"), FileMode::Public, format!("{header}{text}"));
        combined_text += &text;
    }
    files.add("infra/network.txt", FileMode::Public, combined_text);
    Ok(files)
}

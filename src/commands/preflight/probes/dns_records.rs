//! Compares one DNS server's responses with the records that the cluster needs.

use std::collections::BTreeSet;
use std::net::IpAddr;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use hickory_resolver::proto::op::ResponseCode;
use hickory_resolver::proto::rr::RecordType;

use crate::base::diagnostics::{Rule, Severity, rules};
use crate::base::format::format_truncated_list;
use crate::base::pki::generate_random_bytes;
use crate::base::yaml::Field;
use crate::commands::preflight::client::resolver::{Nameserver, QueryError, list_record_types};
use crate::commands::preflight::context::ProbeContext;
use crate::model::topology::records::{
    DnsRecords, ETCD_PEER_PORT, FrontendAddresses, HostRecord, RecordPurpose,
};
use crate::model::topology::servers::{ExternalServer, ExternalService};

rules! {
    MISSING = "dns-record-missing": "The nodes' DNS does not resolve a name that the cluster needs: api, api-int, *.apps, a node, an etcd record, or a server such as the mirror.";
    WRONG = "dns-record-wrong": "A name resolves to a different address than the cluster file specifies.";
    REVERSE = "dns-reverse": "A node's address has no PTR record, or one with a different name. Nodes may take their host names from PTR records.";
    WILDCARD = "dns-wildcard": "The cluster's domain or the base domain has a wildcard record. With that domain in the search list, pods get the wildcard's address for every name.";
    SERVER_ERROR = "dns-server-error": "A DNS server responds with SERVFAIL, REFUSED or another error instead of a record or NXDOMAIN.";
}

const MAX_CONCURRENT_QUERIES: usize = 16;
const RECORD_HELP: &str =
    "infra/network.txt lists the required records, and infra/ has them for BIND and dnsmasq";
const REFUSED: QueryError = QueryError::ErrorResponse(ResponseCode::Refused);

pub(crate) struct DnsProblem<'a> {
    pub severity: Severity,
    pub rule: &'static Rule,
    pub field: Field<'a>,
    pub message: String,
    pub help: &'static str,
    query_error: Option<QueryError>,
}

/// The result of one lookup. The strings name its subject.
pub(crate) enum LookupOutcome<'a> {
    Correct,
    Problem(DnsProblem<'a>),
    TimedOut(String),
    /// A node without a static address has no record yet.
    Unregistered(String),
    /// REFUSED, for a name that a server without forwarders need not have.
    Refused(String),
}

impl LookupOutcome<'_> {
    pub(crate) fn get_query_error(&self) -> Option<QueryError> {
        match self {
            Self::Problem(problem) => problem.query_error,
            Self::Refused(_) => Some(REFUSED),
            Self::Correct | Self::TimedOut(_) | Self::Unregistered(_) => None,
        }
    }
}

impl<'a> DnsProblem<'a> {
    fn new(severity: Severity, rule: &'static Rule, field: &Field<'a>, message: String) -> Self {
        Self { severity, rule, field: field.clone(), message, help: RECORD_HELP, query_error: None }
    }
}

pub(crate) struct RecordChecker<'a, 'b> {
    context: &'b ProbeContext<'a>,
    nameserver: &'b Nameserver,
    records: &'b DnsRecords<'a>,
    /// A label that is in no cache, and that only a wildcard matches.
    random_label: String,
}

impl<'a, 'b> RecordChecker<'a, 'b> {
    pub(crate) fn new(
        context: &'b ProbeContext<'a>,
        nameserver: &'b Nameserver,
        records: &'b DnsRecords<'a>,
    ) -> Self {
        let suffix = hex::encode(generate_random_bytes::<4>().unwrap_or_default());
        Self { context, nameserver, records, random_label: format!("oc-upi-{suffix}") }
    }

    pub(crate) async fn check_all(&self) -> Vec<LookupOutcome<'a>> {
        // The proxy resolves the names of the servers behind it.
        let direct_servers = self.context.servers.iter().filter(|server| {
            server.host.parse::<IpAddr>().is_err() && self.context.select_proxy(server).is_none()
        });
        let (mut outcomes, server_outcomes) = tokio::join!(
            self.check_cluster_records(),
            join_all(direct_servers.map(|server| self.check_server_record(server)))
        );
        outcomes.extend(server_outcomes);
        outcomes
    }

    async fn check_cluster_records(&self) -> Vec<LookupOutcome<'a>> {
        let spec = &self.context.cluster.spec;
        if !spec.platform.is_on_premises() {
            return Vec::new();
        }
        let host_checks = stream::iter(&self.records.hosts).map(|host| self.check_host(host));
        let (mut outcomes, cluster_wildcard, base_wildcard, etcd) = tokio::join!(
            host_checks.buffered(MAX_CONCURRENT_QUERIES).concat(),
            self.check_no_wildcard(&self.records.domain, "name"),
            self.check_no_wildcard(&spec.base_domain, "baseDomain"),
            self.check_etcd_records(),
        );
        outcomes.extend([cluster_wildcard, base_wildcard].into_iter().chain(etcd));
        outcomes
    }

    /// Checks the address records of `host` and, for a node, its PTR records.
    async fn check_host(&self, host: &HostRecord<'a>) -> Vec<LookupOutcome<'a>> {
        let cluster = self.context.cluster;
        let field = match host.node {
            Some(node) => cluster.get_node_field(node, "ip"),
            None => cluster.get_field(FrontendAddresses::get_field_path(cluster, host.purpose)),
        };
        let expected = BTreeSet::from_iter(host.addresses.iter().copied());
        let record_types = match host.addresses {
            [] => self.context.client.resolver.record_types.clone(),
            addresses => list_record_types(addresses.iter().copied()),
        };
        let is_node = host.purpose == RecordPurpose::Node;
        let is_dynamic = is_node && expected.is_empty();
        let query_name = host.name.replace('*', &self.random_label);
        let actual = match self.nameserver.query_addresses(&query_name, &record_types).await {
            Ok(actual) if actual.is_empty() && is_dynamic => {
                return vec![LookupOutcome::Unregistered(host.name.clone())];
            }
            Ok(actual) => actual,
            // dnsmasq forwards the name of a node until it has a lease.
            Err(REFUSED) if is_dynamic => return vec![LookupOutcome::Refused(host.name.clone())],
            Err(error) => {
                let severity = Severity::error_if(!is_dynamic);
                return vec![convert_query_error(error, &host.name, severity, &MISSING, &field)];
            }
        };
        let mut outcomes = vec![compare_addresses(&host.name, &expected, &actual, &field)];
        if is_node {
            for &address in if is_dynamic { &actual } else { &expected } {
                outcomes.push(self.check_ptr_record(address, &host.name, &field).await);
            }
        }
        outcomes
    }

    async fn check_ptr_record(
        &self,
        address: IpAddr,
        name: &str,
        field: &Field<'a>,
    ) -> LookupOutcome<'a> {
        let mut other_names = match self.nameserver.query_ptr_names(address).await {
            Ok(names) => names,
            Err(error) => {
                let subject = format!("the PTR record of {address}");
                return convert_query_error(error, &subject, Severity::Error, &REVERSE, field);
            }
        };
        let has_name = other_names.remove(name);
        if has_name && other_names.is_empty() {
            return LookupOutcome::Correct;
        }
        let others = format_truncated_list(&other_names);
        let message = if has_name {
            format!("{address} has PTR records for {others} in addition to {name}")
        } else if other_names.is_empty() {
            format!("{address} has no PTR record; expected {name}")
        } else {
            format!("the PTR record of {address} is {others}; expected {name}")
        };
        let severity = Severity::error_if(!has_name);
        LookupOutcome::Problem(DnsProblem::new(severity, &REVERSE, field, message))
    }

    async fn check_no_wildcard(&self, domain: &str, field_path: &str) -> LookupOutcome<'a> {
        let field = self.context.cluster.get_field(field_path);
        let subject = format!("a random name under {domain}");
        let name = format!("{}.{domain}", self.random_label);
        match self.nameserver.query_addresses(&name, &[RecordType::A, RecordType::AAAA]).await {
            Ok(addresses) if addresses.is_empty() => LookupOutcome::Correct,
            Ok(addresses) => {
                let addresses = format_truncated_list(addresses);
                let message = format!("every name under {domain} resolves to {addresses}");
                LookupOutcome::Problem(DnsProblem {
                    help: "remove the wildcard record; only *.apps may be a wildcard",
                    ..DnsProblem::new(Severity::Warning, &WILDCARD, &field, message)
                })
            }
            // A server without forwarders, as in an air gap, refuses all but its own zones.
            Err(REFUSED) if domain != self.records.domain => LookupOutcome::Refused(subject),
            Err(error) => {
                convert_query_error(error, &subject, Severity::Warning, &SERVER_ERROR, &field)
            }
        }
    }

    /// `None` if the release needs no SRV records.
    async fn check_etcd_records(&self) -> Option<LookupOutcome<'a>> {
        let members = self.records.filter_by_purpose(RecordPurpose::Etcd);
        let expected: BTreeSet<_> =
            members.map(|host| format!("{}:{ETCD_PEER_PORT}", host.name)).collect();
        if expected.is_empty() {
            return None;
        }
        let name = &self.records.etcd_service;
        let field = self.context.cluster.get_field("release");
        let (rule, message) = match self.nameserver.query_srv_targets(name).await {
            Ok(actual) if actual == expected => return Some(LookupOutcome::Correct),
            Ok(actual) if actual.is_subset(&expected) => {
                let missing = format_truncated_list(expected.difference(&actual));
                (&MISSING, format!("{name} has no SRV record for {missing}"))
            }
            Ok(actual) => {
                let unexpected = format_truncated_list(actual.difference(&expected));
                (
                    &WRONG,
                    format!(
                        "{name} has an SRV record for {unexpected}, which is not an etcd member"
                    ),
                )
            }
            Err(error) => {
                return Some(convert_query_error(error, name, Severity::Error, &MISSING, &field));
            }
        };
        Some(LookupOutcome::Problem(DnsProblem::new(Severity::Error, rule, &field, message)))
    }

    async fn check_server_record(&self, server: &ExternalServer<'a>) -> LookupOutcome<'a> {
        let severity = Severity::error_if(server.service != ExternalService::Ntp);
        let subject = format!("the {} {}", server.service.display_name(), server.host);
        let record_types = &self.context.client.resolver.record_types;
        match self.nameserver.query_addresses(&server.host, record_types).await {
            Ok(addresses) if addresses.is_empty() => LookupOutcome::Problem(DnsProblem {
                help: "add its record to that server; nodes don't read this host's /etc/hosts",
                ..DnsProblem::new(
                    severity,
                    &MISSING,
                    &server.field,
                    format!("{subject} does not resolve"),
                )
            }),
            Ok(_) => LookupOutcome::Correct,
            Err(error) => convert_query_error(error, &subject, severity, &MISSING, &server.field),
        }
    }
}

/// `expected` is empty if the cluster file specifies no address.
fn compare_addresses<'a>(
    name: &str,
    expected: &BTreeSet<IpAddr>,
    actual: &BTreeSet<IpAddr>,
    field: &Field<'a>,
) -> LookupOutcome<'a> {
    let missing = format_truncated_list(expected.difference(actual));
    let unexpected = format_truncated_list(actual.difference(expected));
    let (severity, rule, message) = if actual.is_empty() {
        (Severity::Error, &MISSING, format!("{name} does not resolve"))
    } else if expected.is_empty() || expected == actual {
        return LookupOutcome::Correct;
    } else if expected.is_subset(actual) {
        (Severity::Warning, &WRONG, format!("{name} also resolves to {unexpected}"))
    } else if actual.is_subset(expected) {
        (Severity::Error, &MISSING, format!("{name} has no record for {missing}"))
    } else {
        (Severity::Error, &WRONG, format!("{name} resolves to {unexpected}; expected {missing}"))
    };
    LookupOutcome::Problem(DnsProblem::new(severity, rule, field, message))
}

fn convert_query_error<'a>(
    error: QueryError,
    subject: &str,
    severity: Severity,
    rule: &'static Rule,
    field: &Field<'a>,
) -> LookupOutcome<'a> {
    if error == QueryError::NoResponse {
        return LookupOutcome::TimedOut(subject.to_owned());
    }
    let message = format!("the query for {subject} failed with {error}");
    LookupOutcome::Problem(DnsProblem {
        help: "make that server authoritative for the zone, or give it a working forwarder; \
               infra/network.txt lists the required records",
        query_error: Some(error),
        ..DnsProblem::new(severity, rule, field, message)
    })
}

//! Queries each of the nodes' DNS servers, and reports each problem once for all that have it.

use std::net::IpAddr;

use futures_util::future::join_all;
use indexmap::IndexMap;

use super::dns_records::{DnsProblem, LookupOutcome, RecordChecker, SERVER_ERROR};
use crate::base::diagnostics::{Severity, rules};
use crate::base::format::{format_count, format_truncated_list};
use crate::base::yaml::Field;
use crate::commands::preflight::client::resolver::QueryError;
use crate::commands::preflight::context::ProbeContext;
use crate::commands::preflight::report::{Check, ProbeReport};
use crate::model::topology::records::DnsRecords;

rules! {
    SILENT = "dns-server-silent": "A DNS server in `network.dns` does not respond.";
}

/// The problems by their message, each with the servers that have it.
type ProblemIndex<'a> = IndexMap<String, (DnsProblem<'a>, Vec<IpAddr>)>;

pub(crate) async fn probe_nameservers(context: &ProbeContext<'_>) -> ProbeReport {
    let mut report = ProbeReport::default();
    let nameservers = &context.client.resolver.nameservers;
    if !context.cluster.spec.platform.is_on_premises() {
        let reason = "the Terraform module in infra/ creates them";
        report.add_untested(Check::DnsRecords, "DNS records and load balancers", reason);
    } else if nameservers.is_empty() {
        report.add_untested(Check::DnsRecords, "DNS records", "network.dns is not set");
    }
    let records = DnsRecords::from_cluster(context.cluster);
    let checks = nameservers.iter().map(async |nameserver| {
        RecordChecker::new(context, nameserver, &records).check_all().await
    });
    let outcomes_by_server = join_all(checks).await;
    let all_are_silent = outcomes_by_server.iter().all(|outcomes| is_silent(outcomes));

    let mut problems = ProblemIndex::new();
    let fields = context.cluster.get_field("network.dns").iter_items();
    for ((nameserver, outcomes), field) in nameservers.iter().zip(outcomes_by_server).zip(fields) {
        let address = nameserver.address;
        if is_silent(&outcomes) {
            report_silent_server(address, field, Severity::error_if(all_are_silent), &mut report);
        } else if let Some(error) = find_error_for_every_query(&outcomes) {
            let message = format!("the DNS server {address} responds to every query with {error}");
            let help = "allow queries from the nodes' subnets, and check the server's log for \
                        zones that failed to load and for unreachable forwarders";
            report.diagnostics.add_error(&SERVER_ERROR, field, message, help);
        } else {
            record_outcomes(address, outcomes, &mut problems, &mut report);
        }
    }
    for (problem, addresses) in problems.into_values() {
        let DnsProblem { severity, rule, field, message, help, .. } = problem;
        let message = format!("on the DNS server {}, {message}", format_truncated_list(addresses));
        report.diagnostics.add_finding(severity, rule, field, message, help);
    }
    report.truncate_findings();
    report
}

fn is_silent(outcomes: &[LookupOutcome]) -> bool {
    !outcomes.is_empty()
        && outcomes.iter().all(|outcome| matches!(outcome, LookupOutcome::TimedOut(_)))
}

/// The error of a server that answered none of several queries, such as REFUSED.
fn find_error_for_every_query(outcomes: &[LookupOutcome]) -> Option<QueryError> {
    let errors: Vec<_> =
        outcomes.iter().map(LookupOutcome::get_query_error).collect::<Option<_>>()?;
    let first = *errors.first()?;
    (errors.len() > 1 && errors.iter().all(|error| *error == first)).then_some(first)
}

fn report_silent_server(
    address: IpAddr,
    field: Field,
    severity: Severity,
    report: &mut ProbeReport,
) {
    let message = format!("the DNS server {address} does not respond");
    let help = "start it, open UDP and TCP port 53, and run preflight in the nodes' network";
    report.diagnostics.add_finding(severity, &SILENT, field, message, help);
    let subject = format!("the records on {address}");
    report.add_untested(Check::DnsRecords, subject, "the server does not respond");
}

fn record_outcomes<'a>(
    address: IpAddr,
    outcomes: Vec<LookupOutcome<'a>>,
    problems: &mut ProblemIndex<'a>,
    report: &mut ProbeReport,
) {
    let mut correct_count = 0;
    let mut untested_by_reason = IndexMap::<_, Vec<_>>::new();
    for outcome in outcomes {
        let (subject, reason) = match outcome {
            LookupOutcome::Correct => {
                correct_count += 1;
                continue;
            }
            LookupOutcome::Problem(problem) => {
                let entry = problems.entry(problem.message.clone());
                entry.or_insert((problem, Vec::new())).1.push(address);
                continue;
            }
            LookupOutcome::TimedOut(subject) => (subject, "the query timed out"),
            LookupOutcome::Refused(subject) => (subject, "the server responded with REFUSED"),
            LookupOutcome::Unregistered(name) => {
                (name, "a node without `ip` may get its records with its DHCP lease")
            }
        };
        untested_by_reason.entry(reason).or_default().push(subject);
    }
    if correct_count > 0 {
        let lookups = format_count(correct_count, "DNS lookup");
        report.add_passed(Check::DnsRecords, format!("{lookups} on {address}"));
    }
    for (reason, subjects) in untested_by_reason {
        let subject = format!("{} on {address}", format_truncated_list(subjects));
        report.add_untested(Check::DnsRecords, subject, reason);
    }
}

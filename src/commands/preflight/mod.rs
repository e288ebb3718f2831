//! `preflight`: tests the cluster's network services from this host, as a node would use them.
//!
//! `probes/` has one module for each service, and all of them run concurrently. They connect only
//! to hosts that the user specified and, except for BMCs, only through `client/`.

mod client;
mod context;
mod probes;
mod report;

use std::path::Path;

use anyhow::{Result, ensure};
use time::OffsetDateTime;

use self::context::ProbeContext;
pub(crate) use self::context::TlsEndpoint;
pub(crate) use self::report::ProbeReport;
use crate::base::diagnostics::Report;
use crate::base::environment::Environment;
use crate::commands::build::{self, stored::load_stored_build};
use crate::commands::serve::load_served_context;
use crate::model::cluster::{Cluster, Platform};
use crate::model::release::Release;
use crate::net::http;
use crate::store::cache::Cache;

pub(crate) struct PreflightOptions<'a> {
    /// A build to compare the served files and the mirrored release with.
    pub install_directory: Option<&'a Path>,
    /// TLS servers on the internet that nodes must reach.
    pub public_hosts: &'a [TlsEndpoint],
    pub environment: &'a Environment,
}

/// Validates `cluster`, then runs all probes. Validation errors are returned as a [`Report`].
pub(crate) fn run_probes(cluster: &Cluster, options: &PreflightOptions) -> Result<ProbeReport> {
    ensure!(
        cluster.spec.platform != Platform::Aro,
        "preflight has nothing to probe for ARO, whose network Azure manages; use `oc-upi check`"
    );
    let mut findings = Report::default();
    let now = OffsetDateTime::now_utc();
    let config = build::lower_valid_cluster(cluster, options.environment, now, &mut findings)?;
    let build = options
        .install_directory
        .map(|directory| load_served_context(directory, options.environment))
        .transpose()?;
    if let Some(build) = &build {
        ensure!(
            build.cluster.domain() == cluster.domain(),
            "--dir was built for {}, but the cluster file is for {}",
            build.cluster.domain(),
            cluster.domain()
        );
    }
    probes::check_example_addresses(cluster, &mut findings);
    let resolved_config = config.resolve()?;
    let pinned_version = find_pinned_version(cluster, options.environment);

    let mut report = ProbeReport::from(findings);
    http::block_on(async {
        let context = ProbeContext::new(cluster, &config, &resolved_config, build.as_ref())?;
        let (service_report, bmc_report) = tokio::join!(
            probes::probe_network_services(&context, options.public_hosts, pinned_version),
            probes::probe_bmcs(cluster),
        );
        report.append_report(service_report);
        report.append_report(bmc_report);
        Ok(())
    })?;
    report.diagnostics.suppress_warnings(&cluster.spec.allow);
    Ok(report)
}

/// Probes the network services of the cluster that `directory` was built for, but not its BMCs.
pub(crate) async fn probe_stored_build(
    directory: &Path,
    environment: &Environment,
) -> Result<Report> {
    let (_, config) = load_stored_build(directory, environment)?;
    let build = load_served_context(directory, environment)?;
    let cluster = &build.cluster;
    let context = ProbeContext::new(cluster, &config, &build.resolved, Some(&build))?;
    let pinned_version = find_pinned_version(cluster, environment);
    let mut report =
        probes::probe_network_services(&context, &[], pinned_version).await.diagnostics;
    probes::check_example_addresses(cluster, &mut report);
    report.suppress_warnings(&cluster.spec.allow);
    Ok(report)
}

/// What the cache resolves the cluster's release to. Without a home directory there is no cache.
fn find_pinned_version(cluster: &Cluster, environment: &Environment) -> Option<Release> {
    let cache = Cache::from_environment(environment).ok()?;
    cache
        .for_cluster(Some(cluster))
        .resolve_version(&cluster.spec.release, cluster.spec.architecture)
}

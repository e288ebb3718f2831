//! `oc-upi preflight`.

use std::path::PathBuf;

use anyhow::Result;

use super::options::{
    ClusterFileArgs, OutputFormat, ReportArgs, read_environment, require_existing_directory,
};
use super::{Outcome, terminal};
use crate::base::diagnostics::{Report, Severity};
use crate::commands::preflight::{PreflightOptions, ProbeReport, TlsEndpoint, run_probes};

/// Test DNS, the load balancer, proxy, mirror, clock, vCenter, boot server, TFTP and BMCs
///
/// Run it in the nodes' network, before power-on. It connects only to hosts in the cluster file or
/// in --through-proxy, and lists what it could not test.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  oc-upi preflight -f cluster.yaml --dir lab")]
pub(crate) struct PreflightArgs {
    #[command(flatten)]
    cluster: ClusterFileArgs,
    /// Also compare the served boot files and the mirrored release with this install directory
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// A public TLS server that nodes must reach, such as quay.io. Without a proxy, it is tested
    /// directly
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    through_proxy: Vec<TlsEndpoint>,
    #[command(flatten)]
    reporting: ReportArgs,
}

pub(crate) fn run_preflight(args: PreflightArgs) -> Result<Outcome> {
    let probe_report = match load_and_probe(&args) {
        Ok(report) => report,
        Err(error) => ProbeReport::from_input_errors(error.downcast::<Report>()?),
    };
    let report = probe_report.to_report();
    let OutputFormat::Json = args.reporting.format else {
        return args.reporting.print_report(&report);
    };
    terminal::write_raw_output(format!("{:#}\n", probe_report.to_json()))?;
    let has_warnings = report.count_findings(Severity::Warning) > 0;
    let has_failed = report.has_errors() || (args.reporting.strict && has_warnings);
    Ok(if has_failed { Outcome::Failure } else { Outcome::Success })
}

fn load_and_probe(args: &PreflightArgs) -> Result<ProbeReport> {
    let cluster = args.cluster.load_cluster()?;
    let directory = args.dir.as_deref();
    let options = PreflightOptions {
        install_directory: directory
            .map(|path| require_existing_directory(path, "build"))
            .transpose()?,
        public_hosts: &args.through_proxy,
        environment: &read_environment(),
    };
    run_probes(&cluster, &options)
}

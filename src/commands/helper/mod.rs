//! `helper`: sets up dnsmasq, HAProxy, chrony and `serve` for one or more clusters on this host.
//!
//! `desired` renders a cluster's files, `plan` compares them with the host's, `services` decides
//! what to restart, and `apply` makes the changes, or restores the previous state if one fails.

mod apply;
mod conflicts;
mod desired;
mod host_dnsmasq;
mod plan;
mod services;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};

use self::desired::{ClusterSetup, SetupInputs};
pub(crate) use self::plan::{FileChange, HelperPlan};
use crate::base::environment::Environment;
use crate::base::template::quote_shell_argument;
pub(crate) use crate::store::helper::Service;
use crate::store::helper::{
    HelperHost, HelperRecord, HostPrograms, read_alternate_root, write_alternate_root,
};

pub(crate) struct HelperOptions<'a> {
    pub install_directory: &'a Path,
    /// `/` for the running system. Under any other root, no service is started or stopped.
    pub root: &'a Path,
    pub environment: &'a Environment,
    /// Gets the plan before anything is changed, and returns whether to apply it.
    pub review_plan: &'a dyn Fn(&HelperPlan) -> Result<bool>,
}

/// What another host or the user provides.
#[derive(Clone, Default)]
pub(crate) struct SkippedParts {
    pub services: BTreeSet<Service>,
    pub serve_unit: bool,
}

/// Whether the load balancer has the bootstrap node as a backend.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BootstrapBackend {
    Present,
    Removed,
}

/// Installs or updates the cluster's files. `program` is the `oc-upi` that the unit runs.
pub(crate) fn install_helper(
    options: &HelperOptions,
    skipped: &SkippedParts,
    program: &Path,
) -> Result<()> {
    let session = Session::open(options.install_directory, options.root, options.environment)?;
    let setup = session.build_setup(skipped, None, Some(program))?;
    let plan = session.build_plan(Some(&setup))?;
    setup.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    if (options.review_plan)(&plan)? {
        session.apply_plan(plan)?;
        if !session.host.is_running_system() {
            write_alternate_root(&session.install_directory, session.host.root())?;
        }
    }
    Ok(())
}

/// Undoes [`install_helper`], also for an install directory that no longer exists.
pub(crate) fn uninstall_helper(options: &HelperOptions) -> Result<()> {
    let session = Session::open(options.install_directory, options.root, options.environment)?;
    if session.record.find_cluster(&session.install_directory).is_none() {
        let clusters = session.record.clusters.iter();
        let installed: String = clusters
            .map(|(domain, cluster)| {
                format!("\n  {domain} is installed from {}", cluster.install_directory.display())
            })
            .collect();
        log::warn!(
            "no helper is installed from {}{installed}",
            session.install_directory.display()
        );
    }
    let plan = session.build_plan(None)?;
    if (options.review_plan)(&plan)? {
        session.apply_plan(plan)?;
    }
    Ok(())
}

/// Updates the helper after a build, if one is installed from `install_directory`. Returns whether
/// anything changed, which is the only case that needs root.
pub(crate) fn sync_helper(
    install_directory: &Path,
    bootstrap: BootstrapBackend,
    environment: &Environment,
) -> Result<bool> {
    let install_directory = resolve_directory(install_directory)?;
    let mut has_changed = false;
    for root in [PathBuf::from("/")].into_iter().chain(read_alternate_root(&install_directory)?) {
        if HelperRecord::read(&root)?.find_cluster(&install_directory).is_some() {
            has_changed |=
                Session::open(&install_directory, &root, environment)?.sync_files(bootstrap)?;
        }
    }
    Ok(has_changed)
}

/// Exclusive access to the helper host for one install directory.
struct Session<'a> {
    install_directory: PathBuf,
    environment: &'a Environment,
    host: HelperHost,
    record: HelperRecord,
    programs: HostPrograms,
}

impl<'a> Session<'a> {
    fn open(install_directory: &Path, root: &Path, environment: &'a Environment) -> Result<Self> {
        let host = HelperHost::open(root)?;
        Ok(Self {
            install_directory: resolve_directory(install_directory)?,
            environment,
            record: HelperRecord::read(host.root())?,
            host,
            programs: HostPrograms::new(environment),
        })
    }

    fn build_setup(
        &self,
        skipped: &SkippedParts,
        bootstrap: Option<BootstrapBackend>,
        program: Option<&Path>,
    ) -> Result<ClusterSetup> {
        desired::build_cluster_setup(&SetupInputs {
            host: &self.host,
            record: &self.record,
            install_directory: &self.install_directory,
            environment: self.environment,
            skipped,
            bootstrap,
            program,
        })
    }

    /// Without `setup`, the plan removes the cluster.
    fn build_plan(&self, setup: Option<&ClusterSetup>) -> Result<HelperPlan> {
        let mut plan =
            plan::plan_file_changes(&self.host, &self.record, &self.install_directory, setup)?;
        services::plan_service_commands(
            &self.host,
            &self.programs,
            &self.record,
            setup,
            &mut plan,
        )?;
        Ok(plan)
    }

    fn apply_plan(&self, plan: HelperPlan) -> Result<()> {
        let is_install = plan.next_record.find_cluster(&self.install_directory).is_some();
        let verb = if is_install { "install" } else { "uninstall" };
        apply::apply_plan(&self.host, &self.programs, &self.record, plan).map_err(|error| {
            if !is_permission_error(&error) {
                return error;
            }
            let directory = quote_shell_argument(&self.install_directory.to_string_lossy());
            error.context(format!(
                "only root can change the helper; run `sudo oc-upi helper {verb} --dir {directory}`"
            ))
        })
    }

    fn sync_files(&self, bootstrap: BootstrapBackend) -> Result<bool> {
        let Some(installed) = self.record.find_cluster(&self.install_directory) else {
            return Ok(false);
        };
        let skipped = SkippedParts {
            services: installed.skipped_services.clone(),
            serve_unit: installed.skips_serve_unit,
        };
        let plan_sync = |bootstrap| {
            self.build_plan(Some(&self.build_setup(&skipped, Some(bootstrap), None)?))
        };
        let plan = plan_sync(bootstrap)?;
        if plan.is_empty() {
            return Ok(false);
        }
        match self.apply_plan(plan) {
            Err(error)
                if is_permission_error(&error)
                    && plan_sync(BootstrapBackend::Present)?.is_empty() =>
            {
                log::warn!(
                    "removing the bootstrap node from HAProxy needs root; it gets no traffic while \
                     it is powered off, as its health check fails"
                );
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }
}

/// The path by which the record and the unit name an install directory, which may be deleted.
fn resolve_directory(directory: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(directory)
        .with_context(|| format!("resolving {}", directory.display()))?;
    let resolved = absolute.ancestors().find_map(|ancestor| {
        Some(ancestor.canonicalize().ok()?.join(absolute.strip_prefix(ancestor).ok()?))
    });
    // Collecting the components drops a trailing slash.
    Ok(resolved.unwrap_or(absolute).components().collect())
}

fn is_permission_error(error: &Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

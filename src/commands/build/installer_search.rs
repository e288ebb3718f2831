//! Finds the installer of a release.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexSet;

use super::BuildOptions;
use crate::base::diagnostics::{Report, rules};
use crate::base::environment::Environment;
use crate::base::yaml::Location;
use crate::model::install_config::ResolvedConfig;
use crate::store::cache::tool::Tool;
use crate::store::cache::{Cache, verify_cached_file};
use crate::store::installer::Installer;

rules! {
    UNSIGNED_INSTALLER = "unsigned-installer": "The cached openshift-install was fetched with `--allow-unsigned`, so nothing proves its origin. It generates the cluster's keys.";
}

pub(super) const FETCH_HELP: &str =
    "download it with `oc-upi build --fetch` or `oc-upi fetch`, or pass --installer PATH";

/// Searches at most once in a run.
pub(super) struct InstallerSearch<'a> {
    options: &'a BuildOptions,
    result: OnceCell<Option<Installer>>,
}

impl<'a> InstallerSearch<'a> {
    pub(crate) fn new(options: &'a BuildOptions) -> Self {
        Self { options, result: OnceCell::new() }
    }

    /// The installer of `config`'s release: `--installer`, else the cached one, else one on `PATH`.
    pub(crate) fn find_installer(
        &self,
        config: &ResolvedConfig,
        report: &mut Report,
    ) -> Result<Option<Installer>> {
        if let Some(result) = self.result.get() {
            return Ok(result.clone());
        }
        let result = self.search_candidates(config, report)?;
        Ok(self.result.get_or_init(|| result).clone())
    }

    pub(crate) fn has_found_installer(&self) -> bool {
        self.result.get().is_some_and(Option::is_some)
    }

    /// `--installer`, else the first installer on `PATH`, of whatever release.
    pub(crate) fn find_any_installer(&self) -> Result<Installer> {
        let on_path =
            || find_on_path("openshift-install", &self.options.environment).into_iter().next();
        let path = self.options.installer_path.clone().or_else(on_path);
        Installer::from_path(
            &path.context("the release is unknown; pass it as in --release 4.20.0")?,
        )
    }

    fn search_candidates(
        &self,
        config: &ResolvedConfig,
        report: &mut Report,
    ) -> Result<Option<Installer>> {
        let environment = &self.options.environment;
        if let Some(path) = &self.options.installer_path {
            let describe_error =
                || format!("--installer must be the installer of {}", config.release);
            return open_matching_installer(path, config).with_context(describe_error).map(Some);
        }
        let cached_path = find_cached_installer(config, environment);
        if let Some(path) = &cached_path {
            check_provenance(path, report)?;
        }
        let name = Tool::select_installer(&config.release, config.fips).file_name();
        let mut mismatches = Vec::new();
        for path in cached_path.into_iter().chain(find_on_path(name, environment)) {
            match open_matching_installer(&path, config) {
                Ok(installer) => return Ok(Some(installer)),
                Err(error) => {
                    mismatches.push(format!("{error:#}; do not run it on this directory"))
                }
            }
        }
        report.notes.extend(mismatches);
        Ok(None)
    }
}

pub(super) fn find_cached_installer(
    config: &ResolvedConfig,
    environment: &Environment,
) -> Option<PathBuf> {
    let cache = Cache::from_environment(environment).ok()?.for_domain(config.cluster_domain());
    cache.find_installer(&config.release, config.architecture(), config.fips)
}

fn check_provenance(path: &Path, report: &mut Report) -> Result<()> {
    if verify_cached_file(path)?.is_some_and(|provenance| !provenance.is_signed) {
        report.add_warning(
            &UNSIGNED_INSTALLER,
            Location::from_file(path.display().to_string()),
            "this installer was fetched with --allow-unsigned, so its signature was not verified",
            "run `oc-upi fetch` without --allow-unsigned, or list `unsigned-installer` under `allow:`",
        );
    }
    Ok(())
}

fn open_matching_installer(path: &Path, config: &ResolvedConfig) -> Result<Installer> {
    let installer = Installer::from_path(path)?;
    installer.ensure_release_matches(&config.release, config.architecture())?;
    Ok(installer)
}

fn find_on_path(name: &str, environment: &Environment) -> IndexSet<PathBuf> {
    let candidates =
        environment.list_path_directories().into_iter().map(|directory| directory.join(name));
    candidates.filter(|path| path.exists()).collect()
}

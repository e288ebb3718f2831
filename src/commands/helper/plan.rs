//! The changes that turn the helper host's files into the desired ones.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::desired::ClusterSetup;
use crate::store::helper::{
    ConfigLine, FILE_PREFIX, HelperHost, HelperRecord, HostCommand, Layout, Service,
};

pub(crate) struct HelperPlan {
    pub root: PathBuf,
    pub changes: Vec<FileChange>,
    /// Run while the units that `changes` removes still exist.
    pub stop_commands: Vec<HostCommand>,
    pub start_commands: Vec<HostCommand>,
    /// Run after the files are restored, if one of the commands has failed.
    pub(super) recovery_commands: Vec<HostCommand>,
    /// The services whose configuration is validated, and then loaded.
    pub(super) changed_services: BTreeSet<Service>,
    pub(super) next_record: HelperRecord,
}

impl HelperPlan {
    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.stop_commands.is_empty() && self.start_commands.is_empty()
    }

    pub(super) fn changes_file(&self, path: &Path) -> bool {
        self.changes.iter().any(|change| change.path == path)
    }
}

/// A content of `None` is a missing file.
pub(crate) struct FileChange {
    pub path: PathBuf,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    /// Whether it adds lines to a file of the user's, or removes those.
    pub is_edit: bool,
}

/// Replaces what is installed from `install_directory` with `setup`, or with nothing.
pub(super) fn plan_file_changes(
    host: &HelperHost,
    record: &HelperRecord,
    install_directory: &Path,
    setup: Option<&ClusterSetup>,
) -> Result<HelperPlan> {
    let mut next_record = record.clone();
    next_record.clusters.retain(|_, cluster| cluster.install_directory != install_directory);
    next_record.clusters.extend(setup.map(|setup| (setup.domain.clone(), setup.record.clone())));
    next_record.owned_files =
        next_record.clusters.values().flat_map(|cluster| cluster.files.clone()).collect();
    next_record.stale_services.clear();

    let mut changes = Vec::new();
    for (path, bytes) in setup.iter().flat_map(|setup| &setup.files) {
        let before = host.read_file(path)?;
        if let Some(users_bytes) = before.as_ref().filter(|_| !record.owned_files.contains(path)) {
            next_record.replaced_files.insert(path.clone(), BASE64_STANDARD.encode(users_bytes));
        }
        changes.push(FileChange {
            path: path.clone(),
            before,
            after: Some(bytes.clone()),
            is_edit: false,
        });
    }
    for path in record.owned_files.difference(&next_record.owned_files) {
        let restored =
            next_record.replaced_files.remove(path).map(|encoded| BASE64_STANDARD.decode(encoded));
        let after = restored
            .transpose()
            .with_context(|| format!("decoding the backup of {}", path.display()))?;
        changes.push(FileChange {
            path: path.clone(),
            before: host.read_file(path)?,
            after,
            is_edit: false,
        });
    }
    for service in [Service::Dnsmasq, Service::Chrony] {
        changes.push(plan_include_edit(host, service, next_record.uses_service(service))?);
    }
    changes.retain(|change| change.before != change.after);

    let affects_service = |change: &FileChange, service| {
        change.path.starts_with(host.layout.get_fragment_directory(service))
            || change.path == host.layout.get_main_config_path(service)
            || change.path == host.layout.get_drop_in_path(service)
    };
    let changed_services = Service::ALL.into_iter().filter(|&service| {
        record.stale_services.contains(&service)
            || changes.iter().any(|change| affects_service(change, service))
    });
    Ok(HelperPlan {
        root: host.root().to_owned(),
        changed_services: changed_services.collect(),
        changes,
        stop_commands: Vec::new(),
        start_commands: Vec::new(),
        recovery_commands: Vec::new(),
        next_record,
    })
}

/// Makes the main file of dnsmasq or chrony load the fragments while `is_used`, unless it does.
fn plan_include_edit(host: &HelperHost, service: Service, is_used: bool) -> Result<FileChange> {
    let path = host.layout.get_main_config_path(service);
    let directory = host.layout.get_fragment_directory(service);
    let directive = match service {
        Service::Dnsmasq => format!("conf-dir={directory},*.conf"),
        Service::Chrony | Service::Haproxy => format!("include {directory}/{FILE_PREFIX}*.conf"),
    };
    let block =
        format!("\n# Added by `oc-upi helper install`, and removed by `uninstall`.\n{directive}\n");
    let before = host.read_file(path)?;
    let mut content = before.clone().unwrap_or_default();
    let block_start = content.windows(block.len()).position(|window| window == block.as_bytes());
    if let Some(start) = block_start {
        content.drain(start..start + block.len());
    }
    let is_loaded = match (host.layout, service, &before) {
        // Its unit passes the directory.
        (Layout::Debian, Service::Dnsmasq, _) => true,
        // The packaged files, which a staging directory lacks, load it.
        (Layout::Debian, _, None) | (_, Service::Dnsmasq, None) => true,
        _ => ConfigLine::parse_all(path, &String::from_utf8_lossy(&content)).iter().any(|line| {
            matches!(line.keyword.as_str(), "conf-dir" | "confdir" | "include")
                && line.value.contains(directory)
        }),
    };
    let after = match (is_used && !is_loaded, block_start) {
        (true, None) => Some([content, block.into_bytes()].concat()),
        (false, Some(_)) => Some(content).filter(|content| !content.is_empty()),
        _ => before.clone(),
    };
    Ok(FileChange { path: path.to_owned(), before, after, is_edit: true })
}

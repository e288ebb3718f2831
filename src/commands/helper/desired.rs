//! The files that one cluster needs on the helper host.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use time::OffsetDateTime;

use super::host_dnsmasq::UserDnsmasqConfig;
use super::{BootstrapBackend, SkippedParts, conflicts};
use crate::base::environment::Environment;
use crate::commands::build::stored::load_stored_build;
use crate::model::boot_paths::{BOOT_DIRECTORY, BootLoader, TFTP_DIRECTORY};
use crate::model::cluster::Cluster;
use crate::model::topology::records::FrontendAddresses;
use crate::model::topology::servers::list_external_servers;
use crate::model::topology::subnets::MachineSubnets;
use crate::render::helper::{self as templates, ServeProcess};
use crate::render::infra::network::{
    ADDITIONS_DIRECTORY, NetworkInputs, list_listen_addresses, render_dnsmasq_fragment,
    render_haproxy_fragment,
};
use crate::store::helper::{
    ClusterRecord, ConfigLine, HelperHost, HelperRecord, Layout, Service, read_dnsmasq_lines,
    read_haproxy_lines,
};
use crate::store::install_dir::read_directory_files;

/// Without these, `serve` uses the home directory of the install directory's owner.
const SERVE_VARIABLES: [&str; 3] = ["OC_UPI_CACHE", "XDG_CACHE_HOME", "XDG_STATE_HOME"];

pub(super) struct SetupInputs<'a> {
    pub host: &'a HelperHost,
    pub record: &'a HelperRecord,
    pub install_directory: &'a Path,
    pub environment: &'a Environment,
    pub skipped: &'a SkippedParts,
    /// `None` keeps what is installed for this cluster ID.
    pub bootstrap: Option<BootstrapBackend>,
    /// The `oc-upi` for the unit. `None` in a sync, which keeps the unit and the shared files.
    pub program: Option<&'a Path>,
}

pub(super) struct ClusterSetup {
    pub domain: String,
    pub record: ClusterRecord,
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Whether stopped or disabled services are started too.
    pub starts_services: bool,
    pub warnings: Vec<String>,
}

struct SetupBuilder<'a> {
    inputs: &'a SetupInputs<'a>,
    network: NetworkInputs<'a>,
    local_addresses: Vec<IpAddr>,
    /// The domains whose files this setup replaces: its own, and the directory's previous one.
    replaced_domains: Vec<String>,
    files: BTreeMap<PathBuf, Vec<u8>>,
    services: BTreeSet<Service>,
    warnings: Vec<String>,
}

pub(super) fn build_cluster_setup(inputs: &SetupInputs) -> Result<ClusterSetup> {
    let (context, config) = load_stored_build(inputs.install_directory, inputs.environment)?;
    let cluster = &context.cluster;
    ensure!(
        cluster.spec.platform.is_on_premises(),
        "platform {} needs no helper, as the cloud provides DNS and the load balancers",
        cluster.spec.platform.name()
    );
    let domain = cluster.domain();
    let cluster_id = &context.identity.cluster_id;
    let installed = inputs.record.clusters.get(&domain);
    let is_bootstrapped = match inputs.bootstrap {
        Some(backend) => backend == BootstrapBackend::Removed,
        None => installed.is_some_and(|installed| {
            installed.bootstrapped_cluster_id.as_ref() == Some(cluster_id)
        }),
    };
    let previous_domains = (inputs.record.clusters.iter())
        .filter(|(_, installed)| installed.install_directory == inputs.install_directory)
        .map(|(domain, _)| domain.clone());
    let interfaces = if_addrs::get_if_addrs().context("listing this host's addresses")?;
    let mut builder = SetupBuilder {
        inputs,
        network: NetworkInputs {
            cluster,
            config: &context.resolved,
            servers: &list_external_servers(cluster, &config),
            masters_schedulable: context.identity.masters_schedulable,
            existing_files: &read_directory_files(
                inputs.install_directory,
                ADDITIONS_DIRECTORY,
                1,
            )?,
            now: OffsetDateTime::now_utc(),
        },
        local_addresses: interfaces.iter().map(if_addrs::Interface::ip).collect(),
        replaced_domains: previous_domains.chain([domain.clone()]).collect(),
        files: BTreeMap::new(),
        services: BTreeSet::new(),
        warnings: Vec::new(),
    };
    for service in
        Service::ALL.into_iter().filter(|service| !inputs.skipped.services.contains(service))
    {
        match service {
            Service::Dnsmasq => builder.add_dnsmasq_files()?,
            Service::Haproxy => builder.add_haproxy_files(is_bootstrapped)?,
            Service::Chrony => builder.add_chrony_fragment()?,
        }
    }
    if !inputs.skipped.serve_unit {
        builder.add_serve_unit()?;
    }
    let record = ClusterRecord {
        install_directory: inputs.install_directory.to_owned(),
        boot_server: cluster.spec.boot_server.clone().filter(|_| !inputs.skipped.serve_unit),
        services: builder.services,
        skipped_services: inputs.skipped.services.clone(),
        skips_serve_unit: inputs.skipped.serve_unit,
        bootstrapped_cluster_id: is_bootstrapped.then(|| cluster_id.clone()),
        files: builder.files.keys().cloned().collect(),
    };
    Ok(ClusterSetup {
        domain,
        record,
        files: builder.files,
        starts_services: inputs.program.is_some(),
        warnings: builder.warnings,
    })
}

impl<'a> SetupBuilder<'a> {
    fn cluster(&self) -> &'a Cluster {
        self.network.cluster
    }

    fn layout(&self) -> Layout {
        self.inputs.host.layout
    }

    fn add_fragment(&mut self, service: Service, text: String) {
        self.files.insert(
            self.layout().get_fragment_path(service, &self.cluster().domain()),
            text.into(),
        );
        self.services.insert(service);
    }

    /// `lines` without those of the fragments that this setup replaces.
    fn omit_own_lines(&self, service: Service, mut lines: Vec<ConfigLine>) -> Vec<ConfigLine> {
        let own_paths: Vec<_> = self
            .replaced_domains
            .iter()
            .map(|domain| self.layout().get_fragment_path(service, domain))
            .collect();
        lines.retain(|line| !own_paths.contains(&line.path));
        lines
    }

    fn add_dnsmasq_files(&mut self) -> Result<()> {
        let other_lines =
            self.omit_own_lines(Service::Dnsmasq, read_dnsmasq_lines(self.inputs.host)?);
        let user_config = UserDnsmasqConfig::new(&other_lines);
        let network = &self.cluster().spec.network;
        let subnets = MachineSubnets::new(self.cluster(), self.network.config);
        let addresses = list_listen_addresses(network, self.network.servers, &subnets);
        let options =
            user_config.fit_fragment(addresses.into_iter().collect(), &self.local_addresses);
        let fragment = render_dnsmasq_fragment(&self.network, &options)?;
        conflicts::ensure_unique_reservations(&fragment, &other_lines)?;
        self.add_fragment(Service::Dnsmasq, fragment);
        if self.layout() == Layout::Rhel {
            self.files.insert(
                Layout::Rhel.get_drop_in_path(Service::Dnsmasq),
                templates::render_rhel_dnsmasq_drop_in()?.into(),
            );
        }
        self.warn_unless_local("network.dns", &network.dns, Service::Dnsmasq);
        self.add_tftp_files(user_config.get_tftp_root())
    }

    fn add_tftp_files(&mut self, tftp_root: &Path) -> Result<()> {
        let boot_files = read_directory_files(
            &self.inputs.install_directory.join(BOOT_DIRECTORY),
            TFTP_DIRECTORY,
            1,
        )?;
        let mut has_entries = false;
        for (path, file) in boot_files.iter() {
            let destination = tftp_root.join(Path::new(path).strip_prefix(TFTP_DIRECTORY)?);
            match BootLoader::parse_entry_path(path) {
                Some(_) => {
                    has_entries = true;
                    self.files.insert(destination, file.bytes.to_vec());
                }
                None => _ = self.add_shared_file(destination, Some(&file.bytes))?,
            }
        }
        for loader in self
            .layout()
            .list_loader_files(self.cluster().spec.architecture)
            .iter()
            .filter(|_| has_entries)
        {
            let bytes = self.inputs.host.read_provided_file(loader.source_paths);
            if !self.add_shared_file(tftp_root.join(loader.tftp_path), bytes.as_deref())? {
                self.warnings.push(format!(
                    "network boot needs {}, which is not on this host; run `{}`, then this command again",
                    loader.tftp_path,
                    self.layout().format_install_command(loader.package)
                ));
            }
        }
        Ok(())
    }

    /// Adds a file that all clusters use, unless the user has one. Returns whether it will exist.
    fn add_shared_file(&mut self, path: PathBuf, bytes: Option<&[u8]>) -> Result<bool> {
        let existing = self.inputs.host.read_file(&path)?;
        if existing.is_some() && !self.inputs.record.owned_files.contains(&path) {
            if bytes.is_some_and(|bytes| existing.as_deref() != Some(bytes)) {
                self.warnings.push(format!("{} differs from the file that oc-upi would install, and is kept; remove it if nodes don't load their boot entries", path.display()));
            }
            return Ok(true);
        }
        let content = match self.inputs.program {
            Some(_) => bytes.map(<[u8]>::to_vec).or(existing),
            None => existing.or(bytes.map(<[u8]>::to_vec)),
        };
        Ok(content.map(|content| self.files.insert(path, content)).is_some())
    }

    fn add_haproxy_files(&mut self, is_bootstrapped: bool) -> Result<()> {
        let bootstrap_node = self.cluster().inventory.bootstrap_node().filter(|_| is_bootstrapped);
        let Some(fragment) =
            render_haproxy_fragment(&self.network, bootstrap_node.map(|node| node.name.as_str()))?
        else {
            return Ok(());
        };
        let other_lines =
            self.omit_own_lines(Service::Haproxy, read_haproxy_lines(self.inputs.host)?);
        conflicts::ensure_unique_listeners(&fragment, &other_lines)?;
        self.add_fragment(Service::Haproxy, fragment);
        if self.layout() == Layout::Debian {
            let drop_in = templates::render_debian_haproxy_drop_in(
                Layout::Debian.get_fragment_directory(Service::Haproxy),
            )?;
            self.files.insert(Layout::Debian.get_drop_in_path(Service::Haproxy), drop_in.into());
        }
        let frontends = FrontendAddresses::from_cluster(self.cluster());
        self.warn_unless_local("network.loadBalancer", frontends.api, Service::Haproxy);
        if frontends.ingress != frontends.api {
            self.warn_unless_local(
                "network.ingressLoadBalancer",
                frontends.ingress,
                Service::Haproxy,
            );
        }
        Ok(())
    }

    fn add_chrony_fragment(&mut self) -> Result<()> {
        let main_path = self.layout().get_main_config_path(Service::Chrony);
        let main_text = self.inputs.host.read_file(main_path)?.unwrap_or_default();
        let has_local_directive =
            ConfigLine::parse_all(main_path, &String::from_utf8_lossy(&main_text))
                .iter()
                .any(|line| line.keyword == "local");
        let subnets = MachineSubnets::new(self.cluster(), self.network.config);
        let fragment =
            templates::render_chrony_fragment(self.cluster(), &subnets, !has_local_directive)?;
        self.add_fragment(Service::Chrony, fragment);
        Ok(())
    }

    fn add_serve_unit(&mut self) -> Result<()> {
        let Some(url) = &self.cluster().spec.boot_server else { return Ok(()) };
        ensure!(
            url.scheme() == "http",
            "`bootServer` is {url}, but the unit for `serve` has no TLS certificate; use http, or \
             pass `--skip serve` and run `oc-upi serve --tls-cert FILE --tls-key FILE`"
        );
        let other_clusters = self
            .inputs
            .record
            .clusters
            .iter()
            .filter(|(domain, _)| !self.replaced_domains.contains(domain));
        conflicts::ensure_unique_boot_server(url, other_clusters)?;
        let path = Layout::get_serve_unit_path(&self.cluster().domain());
        let unit = match self.inputs.program {
            Some(program) => Some(self.render_serve_unit(program)?.into()),
            None => self.inputs.host.read_file(&path)?,
        };
        self.files.extend(unit.map(|unit| (path, unit)));
        Ok(())
    }

    /// `serve` runs as the directory's owner, who reads the state that it writes there.
    fn render_serve_unit(&self, program: &Path) -> Result<String> {
        let SetupInputs { install_directory, environment, .. } = *self.inputs;
        let owner = install_directory
            .metadata()
            .with_context(|| format!("reading {}", install_directory.display()))?;
        let read_variable = |name| {
            let path = std::path::absolute(environment.get_path(name)?).ok()?;
            Some((name, path.to_string_lossy().into_owned()))
        };
        let process = ServeProcess {
            program: program.to_owned(),
            user_id: owner.uid(),
            group_id: owner.gid(),
            environment: SERVE_VARIABLES.into_iter().filter_map(read_variable).collect(),
        };
        templates::render_serve_unit(self.cluster(), install_directory, &process)
    }

    fn warn_unless_local(&mut self, field: &str, addresses: &[IpAddr], service: Service) {
        if let Some(first) = addresses.first()
            && self.inputs.host.is_running_system()
            && !addresses.iter().any(|address| self.local_addresses.contains(address))
        {
            self.warnings.push(format!(
                "`{field}` is {first}, which is not an address of this host, so nodes won't reach \
                 {service} here; assign it to the interface on the nodes' network, or pass `--skip {service}`"
            ));
        }
    }
}

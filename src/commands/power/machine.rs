//! A node's machine, controlled through Redfish or through power commands.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use indexmap::IndexSet;
use tokio::sync::OnceCell;

use super::command::CommandDriver;
use super::error::{MacError, MachineError};
use crate::base::diagnostics::Report;
use crate::base::format::format_host_port;
use crate::base::pki;
use crate::base::secret::Secret;
use crate::model::cluster::bmc::{BmcAddress, BmcProtocol, BmcSpec, BootMethod, CommandVariables};
use crate::model::cluster::{Cluster, MacAddress, Node, TextInput};
use crate::net::redfish::{BmcTrust, BootTarget, Credentials, PowerState, RedfishSystem};

/// Where a machine loads the installer from.
pub(crate) enum BootSource {
    Network,
    /// The ISO's URL.
    Iso(String),
}

enum Driver {
    Redfish { system: Box<RedfishSystem>, protocol: BmcProtocol },
    Commands(Box<CommandDriver>),
}

/// Every method is idempotent, and fails with a [`MachineError`].
pub(crate) struct Machine {
    /// The node and its BMC, for errors.
    subject: String,
    driver: Driver,
    boot_method: BootMethod,
    mac: Option<MacAddress>,
    verifies_mac: bool,
    mac_confirmation: OnceCell<()>,
}

impl Machine {
    /// `None` if the node has neither a BMC address nor power commands. Reads the credentials, but
    /// contacts nothing.
    pub(crate) fn from_node(cluster: &Cluster, node: &Node) -> Result<Option<Self>> {
        let Some(bmc) =
            node.settings.bmc.as_ref().filter(|_| cluster.spec.platform.is_on_premises())
        else {
            return Ok(None);
        };
        let Some(boot_method) = bmc.find_boot_method() else { return Ok(None) };
        let address = bmc.parse_address().map_err(Error::msg)?;
        let mut report = Report::default();
        let mut read_text = |input: &Option<TextInput>, key| {
            cluster.read_text(
                input.as_ref()?,
                &cluster.get_node_field(node, key).path.to_string(),
                &mut report,
            )
        };
        let username = read_text(&bmc.username, "bmc.username").map(|text| text.trim().to_owned());
        let ca = read_text(&bmc.ca, "bmc.ca");
        let password = read_text(&bmc.password.clone().map(TextInput::External), "bmc.password")
            .map(Secret::new);
        report.fail_on_errors()?;

        let (subject, driver) = match (&bmc.commands, address) {
            (Some(commands), address) => {
                let driver = CommandDriver {
                    commands: commands.clone(),
                    variables: CommandVariables::new(&node.name, node.mac, address.as_ref()),
                    directory: cluster.directory.clone(),
                    username,
                    password,
                };
                (format!("node {}", node.name), Driver::Commands(Box::new(driver)))
            }
            (None, Some(address)) => {
                let endpoint = format_host_port(address.get_host(), address.get_port());
                let subject = format!("BMC {endpoint} of node {}", node.name);
                let trust = select_trust(bmc, &address, ca).context(subject.clone())?;
                if matches!(trust, BmcTrust::Unverified) {
                    log::warn!(
                        "the certificate of {subject} is not verified; set `bmc.fingerprint` or `bmc.ca`"
                    );
                }
                let credentials = pair_credentials(username, password).context(subject.clone())?;
                let system = Box::new(RedfishSystem::new(address.url, trust, credentials));
                (subject, Driver::Redfish { system, protocol: address.protocol })
            }
            (None, None) => return Ok(None),
        };
        let verifies_mac = bmc.verify_mac != Some(false) && bmc.commands.is_none();
        Ok(Some(Self {
            subject,
            driver,
            boot_method,
            mac: node.mac,
            verifies_mac,
            mac_confirmation: OnceCell::new(),
        }))
    }

    pub(crate) fn boot_method(&self) -> BootMethod {
        self.boot_method
    }

    /// Whether [`Self::confirm_mac`] checks anything.
    pub(crate) fn verifies_mac(&self) -> bool {
        self.verifies_mac
    }

    pub(crate) async fn get_power_state(&self) -> Result<PowerState> {
        self.add_subject(match &self.driver {
            Driver::Redfish { system, .. } => system.get_power_state().await,
            Driver::Commands(driver) => driver.get_power_state().await,
        })
    }

    /// Returns once the machine is in `state`.
    pub(crate) async fn set_power_state(&self, state: PowerState) -> Result<()> {
        self.add_subject(match &self.driver {
            Driver::Redfish { system, .. } => system.set_power_state(state).await,
            Driver::Commands(driver) => driver.set_power_state(state).await,
        })
    }

    /// Fails with a [`MacError`] as the cause unless the BMC lists the node's MAC address.
    pub(crate) async fn confirm_mac(&self) -> Result<()> {
        match &self.driver {
            Driver::Redfish { system, .. } if self.verifies_mac => {
                let result =
                    self.mac_confirmation.get_or_try_init(|| find_mac(system, self.mac)).await;
                self.add_subject(result.copied())
            }
            _ => Ok(()),
        }
    }

    /// Fails if the machine boots from virtual media, and its BMC has no drive for that.
    pub(crate) async fn confirm_virtual_drive(&self) -> Result<()> {
        let Driver::Redfish { system, protocol: BmcProtocol::RedfishVirtualMedia } = &self.driver
        else {
            return Ok(());
        };
        self.add_subject(system.ensure_virtual_drive().await)
    }

    /// Confirms the MAC address, then restarts the machine from `source`, which may erase its disk.
    pub(crate) async fn boot_once(&self, source: &BootSource) -> Result<()> {
        self.confirm_mac().await?;
        self.set_power_state(PowerState::Off).await?;
        self.add_subject(self.select_installer(source).await)?;
        self.set_power_state(PowerState::On).await
    }

    async fn select_installer(&self, source: &BootSource) -> Result<()> {
        match (&self.driver, source) {
            (Driver::Commands(driver), BootSource::Network) => driver.select_installer(None).await,
            (Driver::Commands(driver), BootSource::Iso(url)) => {
                driver.select_installer(Some(url)).await
            }
            (Driver::Redfish { system, .. }, BootSource::Network) => {
                system.set_next_boot(BootTarget::Network).await
            }
            (
                Driver::Redfish { system, protocol: BmcProtocol::RedfishUefiHttp },
                BootSource::Iso(url),
            ) => system.set_next_boot(BootTarget::UefiHttp(url)).await,
            (Driver::Redfish { system, .. }, BootSource::Iso(url)) => {
                system.insert_media(url).await.context("inserting the node's ISO, which the BMC must be able to fetch from `bootServer`")?;
                system.set_next_boot(BootTarget::VirtualCd).await
            }
        }
    }

    /// Undoes [`Self::boot_once`] without a restart, also on a BMC that ignores one-time boot.
    pub(crate) async fn boot_from_disk(&self) -> Result<()> {
        self.add_subject(match &self.driver {
            Driver::Commands(driver) => driver.select_disk().await,
            // Either step prevents another boot of the ISO, so the second runs even if the first fails.
            Driver::Redfish { system, protocol: BmcProtocol::RedfishVirtualMedia } => {
                system.eject_media().await.and(system.cancel_installer_boot().await)
            }
            Driver::Redfish { system, .. } => system.cancel_installer_boot().await,
        })
    }

    /// Whether the BMC has mounted an image whose URL starts with `url_prefix`.
    pub(super) async fn has_inserted_image(&self, url_prefix: &str) -> Result<bool> {
        let Driver::Redfish { system, protocol: BmcProtocol::RedfishVirtualMedia } = &self.driver
        else {
            return Ok(false);
        };
        let urls = self.add_subject(system.list_inserted_images().await)?;
        Ok(urls.iter().any(|url| url.starts_with(url_prefix)))
    }

    /// BMCs allow few sessions, so call this when done.
    pub(crate) async fn close_session(&self) {
        if let Driver::Redfish { system, .. } = &self.driver {
            system.close_session().await;
        }
    }

    fn add_subject<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|cause| MachineError { subject: self.subject.clone(), cause }.into())
    }
}

fn select_trust(bmc: &BmcSpec, address: &BmcAddress, ca: Option<String>) -> Result<BmcTrust> {
    let fingerprint = bmc
        .parse_fingerprint()
        .map_err(|cause| anyhow!("`bmc.fingerprint` is invalid: {cause}"))?;
    Ok(match (fingerprint, ca) {
        (Some(fingerprint), _) => BmcTrust::Fingerprint(fingerprint),
        (None, Some(pem)) => {
            let certificates = pki::parse_certificates(&pem).context("parsing `bmc.ca`")?;
            ensure!(
                !certificates.is_empty(),
                "`bmc.ca` contains no PEM certificate; write a path as {{file: PATH}}"
            );
            BmcTrust::Ca(pem)
        }
        _ if bmc.verify_certificate == Some(false) && address.url.scheme() == "https" => {
            BmcTrust::Unverified
        }
        _ => BmcTrust::SystemCas,
    })
}

fn pair_credentials(
    username: Option<String>,
    password: Option<Secret>,
) -> Result<Option<Credentials>> {
    match (username, password) {
        (Some(username), Some(password)) => Ok(Some(Credentials { username, password })),
        (None, None) => Ok(None),
        _ => bail!("`bmc.username` and `bmc.password` must be set together"),
    }
}

async fn find_mac(system: &RedfishSystem, expected: Option<MacAddress>) -> Result<()> {
    let expected = expected.ok_or(MacError::NotConfigured)?;
    let mut actual: IndexSet<_> = parse_macs(system.list_interface_macs().await?).collect();
    if !actual.contains(&expected) {
        actual.extend(parse_macs(system.list_adapter_macs().await?));
    }
    if actual.is_empty() {
        bail!(MacError::NotReported { expected });
    }
    ensure!(
        actual.contains(&expected),
        MacError::Mismatch { expected, actual: actual.into_iter().collect() }
    );
    Ok(())
}

/// Omits the zeros that a BMC reports for a card that it has not discovered yet.
fn parse_macs(texts: Vec<String>) -> impl Iterator<Item = MacAddress> {
    texts.into_iter().filter_map(|text| text.parse().ok()).filter(|mac| *mac != MacAddress([0; 6]))
}

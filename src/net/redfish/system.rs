//! A computer system and its power state.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::json;
use tokio::sync::OnceCell;
use url::Url;

use super::client::{Credentials, RedfishClient};
use super::error::has_status;
use super::poll::wait_until;
use super::resource::Resource;
use super::tls::BmcTrust;
use crate::base::format::{format_truncated_list, sanitize_text};

/// How long a machine may take to reach a power state.
pub(crate) const POWER_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PowerState {
    On,
    Off,
}

impl fmt::Display for PowerState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::On => "on",
            Self::Off => "off",
        })
    }
}

/// Connects and logs in on first use.
pub(crate) struct RedfishSystem {
    url: Url,
    trust: BmcTrust,
    credentials: Option<Credentials>,
    client: OnceCell<RedfishClient>,
    path: OnceCell<String>,
}

impl RedfishSystem {
    /// If the path of `url` is `/`, the BMC must have exactly one system.
    pub(crate) fn new(url: Url, trust: BmcTrust, credentials: Option<Credentials>) -> Self {
        Self { url, trust, credentials, client: OnceCell::new(), path: OnceCell::new() }
    }

    pub(super) async fn get_client(&self) -> Result<&RedfishClient> {
        let connect = || RedfishClient::connect(&self.url, &self.trust, self.credentials.clone());
        self.client.get_or_try_init(connect).await
    }

    /// The system's current properties.
    pub(super) async fn read_system(&self) -> Result<Resource> {
        let client = self.get_client().await?;
        let path = self.path.get_or_try_init(|| self.find_system_path(client)).await?;
        match client.get_resource(path).await {
            Err(error) if has_status(&error, &[404]) => {
                let paths = client.list_member_paths(&client.systems_path).await?;
                bail!(
                    "it has no system {path}; end the address with one of: {}",
                    format_paths(&paths)
                )
            }
            result => result,
        }
    }

    async fn find_system_path(&self, client: &RedfishClient) -> Result<String> {
        if self.url.path() != "/" {
            return Ok(self.url.path().to_owned());
        }
        match client.list_member_paths(&client.systems_path).await?.as_slice() {
            [] => bail!("it has no systems"),
            [path] => Ok(path.clone()),
            paths => bail!(
                "it has {} systems; end the address with one of: {}",
                paths.len(),
                format_paths(paths)
            ),
        }
    }

    /// A system that is powering on or off, or is paused, counts as on.
    pub(crate) async fn get_power_state(&self) -> Result<PowerState> {
        match self.read_system().await?.get_text("PowerState") {
            "" => bail!("the system has no PowerState"),
            "Off" => Ok(PowerState::Off),
            _ => Ok(PowerState::On),
        }
    }

    /// Returns once the system is in `state`. Powering off does not shut the operating system down.
    pub(crate) async fn set_power_state(&self, state: PowerState) -> Result<()> {
        let (expected, reset_type) = match state {
            PowerState::On => ("On", "On"),
            PowerState::Off => ("Off", "ForceOff"),
        };
        let system = self.read_system().await?;
        if system.get_text("PowerState") == expected {
            return Ok(());
        }
        let target = system
            .get_action_target("#ComputerSystem.Reset")
            .context("the system has no reset action")?;
        let is_reached =
            || async { Ok(self.read_system().await?.get_text("PowerState") == expected) };
        match self.get_client().await?.post_action(target, &json!({"ResetType": reset_type})).await
        {
            // The system may have reached the state since it was read.
            Err(error) if has_status(&error, &[400, 409]) && is_reached().await? => Ok(()),
            Err(error) => Err(error),
            Ok(()) => wait_until(POWER_TIMEOUT, &format!("power state {state}"), is_reached).await,
        }
    }

    /// The next request logs in again.
    pub(crate) async fn close_session(&self) {
        if let Some(client) = self.client.get() {
            client.log_out().await;
        }
    }
}

pub(super) fn is_made_by(system: &Resource, vendor: &str) -> bool {
    system.get_text("Manufacturer").to_lowercase().contains(vendor)
}

fn format_paths(paths: &[String]) -> String {
    format_truncated_list(paths.iter().map(|path| sanitize_text(path)))
}

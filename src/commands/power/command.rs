//! Controls a machine through the programs in `bmc.commands`.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use tokio::process::Command;
use tokio::time::timeout;

use crate::base::format::sanitize_text;
use crate::base::secret::Secret;
use crate::model::cluster::bmc::{CommandVariables, PowerCommands};
use crate::net::redfish::{POWER_TIMEOUT, PowerState, wait_until};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(300);

/// The words in which programs such as ipmitool, virsh, govc and qm report a power state.
const STATE_WORDS: [(PowerState, &[&str]); 2] = [
    (PowerState::On, &["on", "poweredon", "running", "paused"]),
    (PowerState::Off, &["off", "poweredoff", "poweroff", "shutoff", "stopped"]),
];

pub(super) struct CommandDriver {
    pub commands: PowerCommands,
    pub variables: CommandVariables,
    /// The cluster file's directory, in which the programs run.
    pub directory: PathBuf,
    pub username: Option<String>,
    pub password: Option<Secret>,
}

impl CommandDriver {
    pub(super) async fn get_power_state(&self) -> Result<PowerState> {
        let output = self.run_command("status", &self.commands.status, None).await?;
        parse_power_state(&output).with_context(|| {
            format!(
                "`bmc.commands.status` printed `{}`; expected exactly one power state, such as on, off, running or stopped",
                summarize_output(&output)
            )
        })
    }

    pub(super) async fn set_power_state(&self, state: PowerState) -> Result<()> {
        // Programs such as virsh fail for a machine that is in the state already.
        if self.get_power_state().await? == state {
            return Ok(());
        }
        match state {
            PowerState::On => self.run_command("powerOn", &self.commands.power_on, None).await?,
            PowerState::Off => self.run_command("powerOff", &self.commands.power_off, None).await?,
        };
        let is_reached = || async { Ok(self.get_power_state().await? == state) };
        wait_until(POWER_TIMEOUT, &format!("power state {state}"), is_reached).await
    }

    /// Selects the ISO at `iso_url` for the next boot, or else the network.
    pub(super) async fn select_installer(&self, iso_url: Option<&str>) -> Result<()> {
        match (iso_url, &self.commands.boot_iso, &self.commands.boot_network) {
            (Some(_), Some(arguments), _) => {
                self.run_command("bootIso", arguments, iso_url).await.map(drop)
            }
            (Some(_), None, _) => Err(anyhow!("`bmc.commands` has no `bootIso`")),
            (None, _, Some(arguments)) => {
                self.run_command("bootNetwork", arguments, None).await.map(drop)
            }
            (None, _, None) => Ok(()),
        }
    }

    pub(super) async fn select_disk(&self) -> Result<()> {
        match &self.commands.boot_disk {
            Some(arguments) => self.run_command("bootDisk", arguments, None).await.map(drop),
            None => Ok(()),
        }
    }

    /// Returns the standard output. `key` names the command in errors.
    async fn run_command(
        &self,
        key: &str,
        arguments: &[String],
        iso_url: Option<&str>,
    ) -> Result<String> {
        let expanded =
            arguments.iter().map(|argument| self.variables.expand_argument(argument, iso_url));
        let arguments: Vec<_> = expanded.collect::<Result<_, _>>().map_err(Error::msg)?;
        let (program, arguments) =
            arguments.split_first().with_context(|| format!("`bmc.commands.{key}` is empty"))?;
        let subject = format!("`bmc.commands.{key}` ({program})");
        let program_path =
            if program.contains('/') { self.directory.join(program) } else { program.into() };
        let mut command = Command::new(program_path);
        command
            .args(arguments)
            .current_dir(&self.directory)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        if let Some(username) = &self.username {
            command.env("OC_UPI_BMC_USERNAME", username);
        }
        if let Some(password) = &self.password {
            // `ipmitool -E` reads the second.
            command.envs(
                ["OC_UPI_BMC_PASSWORD", "IPMI_PASSWORD"].map(|name| (name, password.expose())),
            );
        }
        let output = (timeout(COMMAND_TIMEOUT, command.output()).await)
            .map_err(|_| anyhow!("{subject} did not exit within {} s", COMMAND_TIMEOUT.as_secs()))?
            .with_context(|| format!("running {subject}"))?;
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{subject} failed with {}: {}",
            output.status,
            summarize_output(if stderr.trim().is_empty() { &stdout } else { &stderr })
        );
        Ok(stdout)
    }
}

/// `None` if `output` has words of both states, or of neither.
fn parse_power_state(output: &str) -> Option<PowerState> {
    let output = output.to_lowercase();
    // Hyphens and dots are kept, so that a name such as `add-on` is no state.
    let tokens =
        output.split(|character: char| !character.is_alphanumeric() && !"-_.".contains(character));
    let words: Vec<_> = tokens.map(|token| token.trim_end_matches('.')).collect();
    let mut matching =
        STATE_WORDS.iter().filter(|(_, known)| known.iter().any(|word| words.contains(word)));
    match (matching.next(), matching.next()) {
        (Some((state, _)), None) if !words.contains(&"not") => Some(*state),
        _ => None,
    }
}

/// The start of `output` on one line.
fn summarize_output(output: &str) -> String {
    sanitize_text(&output.trim().replace('\n', " "))
}

//! OpenStack's Redfish emulator, sushy-tools, with its fake systems.

use std::process::Command;

use serde_json::{Value, json};

use crate::preflight::servers::Daemon;
use crate::sandbox::{CommandResult, Sandbox};

/// Needs no credentials. A change of power takes up to 11 seconds, and `Once` is ignored.
pub(crate) struct SushyEmulator {
    address: String,
    _daemon: Daemon,
    _state_directory: Sandbox,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct SushySystem {
    pub is_powered_on: bool,
    /// `Hdd`, `Cd` or `Pxe`.
    pub boot_target: String,
    pub image_url: Option<String>,
}

impl SushyEmulator {
    /// Listens at `address` (`IP:PORT`), with a powered-off system for each of `macs`.
    pub(crate) fn start(address: &str, macs: &[&str]) -> Self {
        let directory = Sandbox::new();
        let systems = macs.iter().enumerate().map(|(index, mac)| {
            json!({"uuid": format_uuid(index), "name": mac, "power_state": "Off", "nics": [{"mac": mac}]})
        });
        let config = format!(
            "SUSHY_EMULATOR_FAKE_SYSTEMS = {}\nSUSHY_EMULATOR_STATE_DIR = {}\n",
            Value::from_iter(systems),
            json!(directory.get_path("state"))
        );
        directory.write_file("sushy.conf", config);
        let (host, port) = address.rsplit_once(':').unwrap();
        let root = directory.get_path("").display().to_string();
        let command_line = format!(
            "env TMPDIR={root} sushy-emulator --fake --config {root}/sushy.conf -i {host} -p {port}"
        );
        let daemon = Daemon::start_listening(&directory, &command_line, address);
        Self { address: address.to_owned(), _daemon: daemon, _state_directory: directory }
    }

    /// The `bmc.address` of the system with `index`, with a scheme such as `redfish-virtualmedia`.
    pub(crate) fn format_address(&self, index: usize, scheme: &str) -> String {
        format!("{scheme}+{}", self.format_system_url(index))
    }

    pub(crate) fn get_system(&self, index: usize) -> SushySystem {
        let url = self.format_system_url(index);
        let system = fetch_json(&url);
        let slot = fetch_json(&format!("{url}/VirtualMedia/Cd"));
        SushySystem {
            is_powered_on: system["PowerState"] == "On",
            boot_target: system["Boot"]["BootSourceOverrideTarget"].as_str().unwrap().to_owned(),
            image_url: slot["Image"]
                .as_str()
                .filter(|_| slot["Inserted"] == true)
                .map(str::to_owned),
        }
    }

    fn format_system_url(&self, index: usize) -> String {
        format!("http://{}/redfish/v1/Systems/{}", self.address, format_uuid(index))
    }
}

fn format_uuid(index: usize) -> String {
    format!("00000000-0000-4000-8000-{index:012}")
}

fn fetch_json(url: &str) -> Value {
    CommandResult::from_command(Command::new("curl").args(["-fsS", "--noproxy", "*", url]))
        .assert_success()
        .parse_json()
}

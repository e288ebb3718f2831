//! The commands that control the site: the nodes' power and the helper host.

mod helper;
mod power;

use anyhow::Result;

use super::Outcome;

#[derive(clap::Subcommand)]
pub(super) enum SiteCommand {
    /// Set up DNS, DHCP, TFTP, NTP, the load balancer and the boot server on this host
    #[command(subcommand)]
    #[command(after_help = "Example:\n  oc-upi helper install --dir lab")]
    Helper(helper::HelperCommand),
    /// Control the nodes' power through Redfish or power commands
    #[command(subcommand)]
    #[command(after_help = "Example:\n  oc-upi power status --dir lab")]
    Power(power::PowerCommand),
}

pub(super) fn run_site_command(command: SiteCommand) -> Result<Outcome> {
    match command {
        SiteCommand::Helper(command) => helper::run_helper(command),
        SiteCommand::Power(command) => power::run_power(command),
    }
}

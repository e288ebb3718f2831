//! `oc-upi mirror`.

mod options;
mod prune;
mod serve;
mod transfer;
mod verify;

use anyhow::{Error, Result, anyhow};

use super::Outcome;
use crate::net::http::{RequestError, TransportFailure};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum MirrorCommand {
    Configure(super::configure::MirrorArgs),
    Copy(transfer::CopyArgs),
    Save(transfer::SaveArgs),
    Load(transfer::LoadArgs),
    Verify(verify::VerifyArgs),
    Prune(prune::PruneArgs),
    Serve(serve::ServeArgs),
}

pub(crate) fn run_mirror(command: MirrorCommand) -> Result<Outcome> {
    let result = match command {
        MirrorCommand::Configure(args) => return super::configure::run_mirror_configure(args),
        MirrorCommand::Copy(args) => transfer::run_copy(args),
        MirrorCommand::Save(args) => transfer::run_save(args),
        MirrorCommand::Load(args) => transfer::run_load(args),
        MirrorCommand::Verify(args) => verify::run_verify(args),
        MirrorCommand::Prune(args) => prune::run_prune(args),
        MirrorCommand::Serve(args) => serve::run_serve(args),
    };
    result.map(|()| Outcome::Success).map_err(add_connection_help)
}

fn add_connection_help(error: Error) -> Error {
    match RequestError::find_in(&error).and_then(|error| error.transport) {
        None | Some(TransportFailure::Tls | TransportFailure::NotTls) => error,
        Some(_) => anyhow!(
            "{error:#}\nhelp: check the host name and port (HOST:80 for plain HTTP on port 80); \
             behind a proxy, set HTTPS_PROXY"
        ),
    }
}

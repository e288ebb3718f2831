//! What `deploy` reports while it runs. The names are part of the JSON output.

use serde::Serialize;

use crate::commands::wait::WaitEvent;
use crate::model::cluster::Role;

pub(super) type DeployEventSink<'a> = &'a dyn Fn(DeployEvent);

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub(crate) enum DeployEvent {
    Step {
        step: DeployStep,
    },
    /// DNS, DHCP or the load balancer's backends were changed.
    HelperUpdated,
    /// The request is repeated until the timeout.
    BmcUnreachable {
        node: String,
        message: String,
    },
    /// The node has no BMC, so the user has to boot it.
    PowerOnRequired {
        node: String,
    },
    PowerOffRequired {
        node: String,
    },
    ObjectApplied {
        object: String,
    },
    #[serde(untagged)]
    Wait(WaitEvent),
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum DeployStep {
    CheckMachines,
    PowerOff,
    Preflight,
    Boot,
    RemoveBootstrap,
    PostInstall,
}

#[derive(Serialize)]
pub(crate) struct ErasedNode {
    pub name: String,
    pub role: Role,
    pub mac: Option<String>,
    /// A description of every disk that the install overwrites.
    pub disks: String,
}

//! The steps of each node's install that `serve` has seen, for commands in other processes.
//!
//! An event's time is the modification time of its file.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use time::OffsetDateTime;

use super::{InstallState, remove_file_if_present};
use crate::model::cluster::Node;

/// A BMC sends thousands of range requests, of which one in each interval is recorded.
const MEDIA_READ_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NodeEvent {
    MediaRead,
    ConfigFetched,
    InstallReported,
    RequestRejected,
}

impl NodeEvent {
    const ALL: [Self; 4] =
        [Self::MediaRead, Self::ConfigFetched, Self::InstallReported, Self::RequestRejected];

    fn format_file_name(self, node: &Node) -> String {
        let kind = match self {
            Self::MediaRead => "media",
            Self::ConfigFetched => "config",
            Self::InstallReported => "report",
            Self::RequestRejected => "rejection",
        };
        format!("event-{kind}-{}", node.name)
    }
}

/// The latest time of each event.
#[derive(Clone, Default)]
pub(crate) struct NodeEvents {
    /// A part of the node's ISO, or the kernel of its boot entry, was downloaded.
    pub media_read: Option<OffsetDateTime>,
    /// The node downloaded a config. A node whose ISO contains its config may never do so.
    pub config_fetched: Option<OffsetDateTime>,
    /// The live system wrote the disk, or found this cluster's install on it.
    pub install_reported: Option<OffsetDateTime>,
    /// A request for a file that the node needs failed, with the status and the reason.
    pub last_rejection: Option<(OffsetDateTime, String)>,
}

impl InstallState {
    pub(crate) fn get_events(&self, node: &Node) -> NodeEvents {
        let find_event = |event: NodeEvent| self.find_newest_file(&event.format_file_name(node));
        let get_time = |event| find_event(event).map(|(time, _)| time.into());
        NodeEvents {
            media_read: get_time(NodeEvent::MediaRead),
            config_fetched: get_time(NodeEvent::ConfigFetched),
            install_reported: get_time(NodeEvent::InstallReported),
            last_rejection: find_event(NodeEvent::RequestRejected)
                .and_then(|(time, path)| Some((time.into(), fs::read_to_string(path).ok()?))),
        }
    }

    /// Records that `event` happened now. `description` is kept for a rejected request.
    pub(crate) fn record_event(
        &self,
        node: &Node,
        event: NodeEvent,
        description: &str,
    ) -> Result<()> {
        let file_name = event.format_file_name(node);
        let age = self.find_newest_file(&file_name).and_then(|(time, _)| time.elapsed().ok());
        if event == NodeEvent::MediaRead && age.is_some_and(|age| age < MEDIA_READ_INTERVAL) {
            return Ok(());
        }
        let path = self.prepare_writable_directory()?.join(file_name);
        fs::write(&path, description).with_context(|| format!("writing {}", path.display()))
    }

    /// Removes the events of an earlier boot. An installed node stays installed.
    pub(crate) fn clear_events(&self, node: &Node) -> Result<()> {
        let directory = self.prepare_writable_directory()?;
        (NodeEvent::ALL.iter()).try_for_each(|event| {
            remove_file_if_present(&directory.join(event.format_file_name(node)))
        })
    }
}

//! The nodes' ISOs. A request with the node's token gets them from any address.
//!
//! An installed node's ISO stays available, because its live system reads from it until it reboots.
//! The disk guard in the ISO prevents a second install.

use anyhow::Result;

use super::{OCTET_STREAM, RequestContext};
use crate::commands::serve::node_iso::NodeIsoBuilder;
use crate::commands::serve::progress::record_event;
use crate::commands::serve::served_build::NodeKey;
use crate::model::boot_paths::IsoResource;
use crate::model::cluster::Node;
use crate::net::http::server::{FileBody, ResponseBody, ServerResponse, StatusCode};
use crate::store::install_state::NodeEvent;

impl RequestContext<'_> {
    pub(super) fn serve_iso_resource(
        &self,
        resource: IsoResource,
        token: &str,
        node_name: &str,
    ) -> ServerResponse {
        let key = match self.build.get_url_key() {
            Ok(key) => key,
            Err(error) => {
                return self.reject_request(StatusCode::NOT_FOUND, format_args!("{error:#}"));
            }
        };
        let node = self.build.find_node(&NodeKey::Name(node_name.to_owned()));
        let Some(node) = node.filter(|node| key.is_node_token(node, token)) else {
            let reason = "no ISO has this URL; `oc-upi iso --print-urls` lists the current ones";
            return self.reject_request(StatusCode::NOT_FOUND, reason);
        };
        if self.build.has_expired_config(node) {
            return self.reject_with_reason(
                node,
                StatusCode::GONE,
                &self.build.format_expiry_message(),
            );
        }
        let result = match resource {
            IsoResource::Image => self.send_iso(node),
            IsoResource::LiveConfig => self.send_iso_live_config(node),
        };
        result.unwrap_or_else(|error| {
            self.reject_with_reason(node, StatusCode::NOT_FOUND, &format!("{error:#}"))
        })
    }

    /// The live ISO without a node's config, from which an install script can be run.
    pub(super) fn serve_base_iso(&self) -> ServerResponse {
        match self.state.isos.get_base_iso(self.build, &self.state.images) {
            Ok(base) => {
                let body = ResponseBody::File(FileBody::new(base.file.clone(), base.length));
                self.send_download(OCTET_STREAM, body, None)
            }
            Err(error) => self.reject_request(StatusCode::NOT_FOUND, format_args!("{error:#}")),
        }
    }

    fn send_iso(&self, node: &Node) -> Result<ServerResponse> {
        let iso = self.state.isos.get_node_iso(self.build, &self.state.images, node)?;
        if self.is_node_download() {
            self.state.progress.record_iso_read(self.build, self.request.peer, node);
        }
        let body = FileBody::new(iso.base.file.clone(), iso.base.length)
            .with_overlay(move |offset, chunk| iso.apply_patches(offset, chunk));
        Ok(ServerResponse::from_download(self.request, OCTET_STREAM, ResponseBody::File(body)))
    }

    fn send_iso_live_config(&self, node: &Node) -> Result<ServerResponse> {
        let config = NodeIsoBuilder::new(self.build)?.render_live_config(node)?;
        if self.is_node_download() {
            record_event(self.build, node, NodeEvent::ConfigFetched, "");
        }
        Ok(self.send_config(config.into_bytes(), None))
    }

    /// A client that has the token may know the reason, which `deploy` shows to the user.
    fn reject_with_reason(&self, node: &Node, status: StatusCode, reason: &str) -> ServerResponse {
        self.reject_node_request(Some(node), status, reason);
        ServerResponse::from_text(status, reason)
    }
}

//! A node's network as NetworkManager profiles, which replace the kernel arguments after the
//! initramfs.

use anyhow::Result;
use serde::Serialize;

use super::model::{Connection, NodeNetwork};
use crate::base::template::{CompiledTemplate, Template, template};
use crate::model::cluster::interfaces::Route;
use crate::model::ignition::config::IgnitionConfig;

pub(crate) struct ProfileFormat {
    pub template: Template,
    pub path_prefix: &'static str,
    pub path_suffix: &'static str,
}

pub(crate) const KEYFILE_FORMAT: ProfileFormat = ProfileFormat {
    template: template!("nodes/device.nmconnection"),
    path_prefix: "/etc/NetworkManager/system-connections/",
    path_suffix: ".nmconnection",
};

#[derive(Serialize)]
struct ProfileVariables {
    #[serde(flatten)]
    connection: Connection,
    ipv4_routes: Vec<String>,
    ipv6_routes: Vec<String>,
}

pub(crate) struct NetworkProfileRenderer {
    format: ProfileFormat,
    template: CompiledTemplate,
}

impl NetworkProfileRenderer {
    pub(crate) fn new(format: ProfileFormat) -> Result<Self> {
        Ok(Self { template: CompiledTemplate::new(format.template)?, format })
    }

    /// Adds a profile for each device, unless `network` is NetworkManager's default.
    pub(crate) fn add_profiles(
        &self,
        config: &mut IgnitionConfig,
        network: NodeNetwork,
    ) -> Result<()> {
        if network.is_default() {
            return Ok(());
        }
        for connection in network.connections {
            let (file_name, profile) = self.render_profile(connection)?;
            // NetworkManager ignores a keyfile that other users can read.
            config.add_file(&format!("{}{file_name}", self.format.path_prefix), 0o600, profile);
        }
        Ok(())
    }

    /// The file name and text of each profile that the initramfs needs. Empty if `network` is
    /// NetworkManager's default.
    pub(crate) fn render_profiles(&self, network: NodeNetwork) -> Result<Vec<(String, String)>> {
        if network.is_default() {
            return Ok(Vec::new());
        }
        (network.connections.into_iter())
            .filter(|connection| connection.is_needed_at_boot)
            .map(|connection| self.render_profile(connection))
            .collect()
    }

    fn render_profile(&self, connection: Connection) -> Result<(String, String)> {
        let file_name = format!("{}{}", connection.id, self.format.path_suffix);
        let [ipv4_routes, ipv6_routes] = [false, true].map(|is_ipv6| {
            let routes = connection.routes.iter();
            let routes = routes.filter(|route| route.destination.addr().is_ipv6() == is_ipv6);
            routes.map(format_keyfile_route).collect()
        });
        let variables = ProfileVariables { connection, ipv4_routes, ipv6_routes };
        Ok((file_name, self.template.render(&variables)?))
    }
}

/// `DESTINATION[,GATEWAY[,METRIC]]`, where the unspecified address stands for no gateway.
fn format_keyfile_route(route: &Route) -> String {
    let destination = route.destination;
    match (route.gateway, route.metric) {
        (None, None) => destination.to_string(),
        (Some(gateway), None) => format!("{destination},{gateway}"),
        (Some(gateway), Some(metric)) => format!("{destination},{gateway},{metric}"),
        (None, Some(metric)) if destination.addr().is_ipv4() => {
            format!("{destination},0.0.0.0,{metric}")
        }
        (None, Some(metric)) => format!("{destination},::,{metric}"),
    }
}

//! The MAC addresses of a system's network interfaces.

use anyhow::Result;
use serde_json::Value;

use super::error::has_status;
use super::resource::{Resource, iter_array};
use super::system::RedfishSystem;

/// The collections of a network adapter, each with the JSON pointer to its members' addresses.
const ADAPTER_COLLECTIONS: [(&str, &str); 3] = [
    ("NetworkDeviceFunctions", "/Ethernet/MACAddress"),
    ("Ports", "/Ethernet/AssociatedMACAddresses"),
    ("NetworkPorts", "/AssociatedNetworkAddresses"),
];

impl RedfishSystem {
    /// The addresses in `EthernetInterfaces`, in the BMC's notation.
    pub(crate) async fn list_interface_macs(&self) -> Result<Vec<String>> {
        let interfaces =
            self.list_optional_members(&self.read_system().await?, "EthernetInterfaces").await?;
        let values = interfaces.iter().flat_map(|interface| {
            ["MACAddress", "PermanentMACAddress"].map(|key| &interface.body[key])
        });
        Ok(values.flat_map(iter_strings).collect())
    }

    /// The addresses of the chassis's network adapters, which is where some BMCs list add-in cards.
    pub(crate) async fn list_adapter_macs(&self) -> Result<Vec<String>> {
        let system = self.read_system().await?;
        let mut macs = Vec::new();
        for path in system.iter_related_paths("Chassis") {
            let chassis = self.get_client().await?.get_resource(path).await?;
            // An enclosure's adapter may belong to another of its systems.
            if chassis.iter_related_paths("ComputerSystems").count() > 1 {
                continue;
            }
            for adapter in self.list_optional_members(&chassis, "NetworkAdapters").await? {
                for (key, pointer) in ADAPTER_COLLECTIONS {
                    let members = self.list_optional_members(&adapter, key).await?;
                    macs.extend(
                        members
                            .iter()
                            .filter_map(|member| member.body.pointer(pointer))
                            .flat_map(iter_strings),
                    );
                }
            }
        }
        Ok(macs)
    }

    /// BMCs link to collections that they don't implement.
    pub(super) async fn list_optional_members(
        &self,
        parent: &Resource,
        key: &str,
    ) -> Result<Vec<Resource>> {
        match self.get_client().await?.list_linked_members(parent, key).await {
            Err(error) if has_status(&error, &[404, 501]) => Ok(Vec::new()),
            result => result,
        }
    }
}

/// `value` is a string or an array of them.
fn iter_strings(value: &Value) -> impl Iterator<Item = String> {
    iter_array(value).chain([value]).filter_map(Value::as_str).map(str::to_owned)
}

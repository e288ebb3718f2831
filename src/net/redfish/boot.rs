//! The one-time boot override.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::client::RedfishClient;
use super::dell::Idrac;
use super::resource::{Resource, get_link_path, iter_array};
use super::system::{RedfishSystem, is_made_by};

const TARGET: &str = "BootSourceOverrideTarget";
const ENABLED: &str = "BootSourceOverrideEnabled";
const MODE: &str = "BootSourceOverrideMode";
/// The values of [`TARGET`] that can start an installer.
const INSTALLER_TARGETS: [&str; 4] = ["Cd", "UsbCd", "Pxe", "UefiHttp"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BootTarget<'a> {
    Disk,
    Network,
    VirtualCd,
    /// The firmware downloads the image at this URL.
    UefiHttp(&'a str),
}

impl RedfishSystem {
    pub(crate) async fn set_next_boot(&self, target: BootTarget<'_>) -> Result<()> {
        let client = self.get_client().await?;
        let system = self.read_system().await?;
        if target == BootTarget::VirtualCd
            && let Some(idrac) = Idrac::find_for_system(client, &system).await?
            && let Some(import_target) = idrac.find_import_target()
        {
            return idrac.import_boot_settings(client, import_target).await;
        }
        let mut properties = build_override(&system, target);
        patch_boot_properties(client, &system, properties.clone()).await?;

        // Supermicro may switch between UEFI and legacy boot when the override is set.
        let mode = &system.body["Boot"][MODE];
        if is_made_by(&system, "supermicro") && mode.is_string() {
            let updated = self.read_system().await?;
            if updated.body["Boot"][MODE] != *mode {
                properties.insert(MODE.to_owned(), mode.clone());
                patch_boot_properties(client, &updated, properties).await?;
            }
        }
        Ok(())
    }

    /// Selects the disk if an override would start an installer, as one remains active on a BMC
    /// that ignores `Once`. Such a BMC then keeps booting from the disk.
    pub(crate) async fn cancel_installer_boot(&self) -> Result<()> {
        let system = self.read_system().await?;
        let boot = &system.body["Boot"];
        if boot[ENABLED] != "Disabled"
            && INSTALLER_TARGETS.iter().any(|target| boot[TARGET] == *target)
        {
            self.set_next_boot(BootTarget::Disk).await?;
        }
        Ok(())
    }
}

fn build_override(system: &Resource, target: BootTarget) -> Map<String, Value> {
    let boot = &system.body["Boot"];
    let is_supermicro = is_made_by(system, "supermicro");
    let allows_usb_cd = iter_array(&boot[format!("{TARGET}@Redfish.AllowableValues")])
        .any(|value| value == "UsbCd");
    let mut properties = Map::new();
    let target_name = match target {
        BootTarget::Disk => "Hdd",
        BootTarget::Network => "Pxe",
        // Supermicro X11 and X12 also allow `Cd`, which is the physical drive.
        BootTarget::VirtualCd if is_supermicro && allows_usb_cd => "UsbCd",
        BootTarget::VirtualCd => "Cd",
        BootTarget::UefiHttp(url) => {
            properties.insert("HttpBootUri".to_owned(), url.into());
            "UefiHttp"
        }
    };
    properties.insert(TARGET.to_owned(), target_name.into());
    // Some BMCs reject an unchanged frequency, and Supermicro's resets an omitted one.
    if is_supermicro || boot[ENABLED] != "Once" {
        properties.insert(ENABLED.to_owned(), "Once".into());
    }
    properties
}

/// Writes each property to the system's settings resource if that has it, else to the system.
async fn patch_boot_properties(
    client: &RedfishClient,
    system: &Resource,
    mut properties: Map<String, Value>,
) -> Result<()> {
    if let Some(path) = get_link_path(&system.body["@Redfish.Settings"]["SettingsObject"]) {
        let settings = client.get_resource(path).await?;
        let (pending, immediate): (Map<_, _>, _) =
            properties.into_iter().partition(|(name, _)| settings.body["Boot"].get(name).is_some());
        if !pending.is_empty() {
            client.patch_resource(&settings, &json!({"Boot": pending})).await?;
        }
        properties = immediate;
    }
    if !properties.is_empty() {
        client.patch_resource(system, &json!({"Boot": properties})).await?;
    }
    Ok(())
}

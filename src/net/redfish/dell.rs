//! What Dell's iDRAC needs to boot from virtual media.

use anyhow::Result;
use serde_json::json;

use super::client::RedfishClient;
use super::resource::Resource;
use super::system::is_made_by;

const IMPORT_ACTION_SUFFIX: &str = "#OemManager.ImportSystemConfiguration";
/// Server generations: iDRAC 9 starts with the 14th, and iDRAC 10 with the 17th.
const FIRST_IDRAC_9_GENERATION: u8 = 14;
const FIRST_IDRAC_10_GENERATION: u8 = 17;

/// The manager of a Dell system.
pub(super) struct Idrac(Resource);

impl Idrac {
    /// `None` for another vendor's system.
    pub(super) async fn find_for_system(
        client: &RedfishClient,
        system: &Resource,
    ) -> Result<Option<Self>> {
        match system.iter_related_paths("ManagedBy").next() {
            Some(path) if is_made_by(system, "dell") => {
                Ok(Some(Self(client.get_resource(path).await?)))
            }
            _ => Ok(None),
        }
    }

    /// From a model such as `14G Monolithic`.
    fn get_generation(&self) -> Option<u8> {
        self.0.get_text("Model").get(..2)?.parse().ok()
    }

    fn is_idrac_10(&self) -> bool {
        self.get_generation() >= Some(FIRST_IDRAC_10_GENERATION)
    }

    /// iDRAC 10 boots only from its first slot.
    pub(super) fn can_boot_from_slot(&self, slot: &Resource) -> bool {
        !self.is_idrac_10() || slot.get_text("Id") == "1"
    }

    /// The OEM action, for firmware on which the standard override selects the physical drive.
    pub(super) fn find_import_target(&self) -> Option<&str> {
        let major_version = self.0.get_text("FirmwareVersion").split('.').next();
        if self.is_idrac_10() || matches!(major_version, Some("6" | "7")) {
            return None;
        }
        let mut actions = self.0.body["Actions"]["Oem"].as_object()?.iter();
        actions.find(|(name, _)| name.ends_with(IMPORT_ACTION_SUFFIX))?.1["target"].as_str()
    }

    /// Selects the virtual CD for the next boot through the action at `target`.
    pub(super) async fn import_boot_settings(
        &self,
        client: &RedfishClient,
        target: &str,
    ) -> Result<()> {
        // The import fails on whitespace between elements.
        let profile = format!(
            "<SystemConfiguration><Component FQDD=\"{}\">\
             <Attribute Name=\"ServerBoot.1#BootOnce\">Enabled</Attribute>\
             <Attribute Name=\"ServerBoot.1#FirstBootDevice\">VCD-DVD</Attribute>\
             </Component></SystemConfiguration>",
            self.0.get_text("Id")
        );
        let is_idrac_8 =
            self.get_generation().is_some_and(|generation| generation < FIRST_IDRAC_9_GENERATION);
        let components = if is_idrac_8 { json!("ALL") } else { json!(["IDRAC"]) };
        client
            .post_action(
                target,
                &json!({"ShareParameters": {"Target": components}, "ImportBuffer": profile}),
            )
            .await
    }
}

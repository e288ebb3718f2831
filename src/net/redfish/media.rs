//! Virtual CD and DVD drives.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::client::RedfishClient;
use super::dell::Idrac;
use super::error::{ErrorResponse, RedfishError, has_status};
use super::poll::wait_until;
use super::resource::{Resource, iter_array};
use super::system::RedfishSystem;

const INSERT_ACTION: &str = "#VirtualMedia.InsertMedia";
const EJECT_ACTION: &str = "#VirtualMedia.EjectMedia";
const MOUNT_TIMEOUT: Duration = Duration::from_secs(60);

impl RedfishSystem {
    /// The optical slots of the system or, if it has none, of its managers.
    async fn list_slots(&self, system: &Resource) -> Result<Vec<Resource>> {
        let mut slots = self.list_optional_members(system, "VirtualMedia").await?;
        slots.retain(is_optical);
        if slots.is_empty() {
            for path in system.iter_related_paths("ManagedBy") {
                let manager = self.get_client().await?.get_resource(path).await?;
                slots.extend(self.list_optional_members(&manager, "VirtualMedia").await?);
            }
            slots.retain(is_optical);
        }
        Ok(slots)
    }

    pub(crate) async fn ensure_virtual_drive(&self) -> Result<()> {
        let slots = self.list_slots(&self.read_system().await?).await?;
        ensure!(!slots.is_empty(), RedfishError::NoVirtualDrive);
        Ok(())
    }

    /// The URLs of the inserted images.
    pub(crate) async fn list_inserted_images(&self) -> Result<Vec<String>> {
        let slots = self.list_slots(&self.read_system().await?).await?;
        Ok(slots
            .iter()
            .filter(|slot| is_occupied(slot))
            .map(|slot| slot.get_text("Image").to_owned())
            .collect())
    }

    /// Empties every optical slot.
    pub(crate) async fn eject_media(&self) -> Result<()> {
        let mut slots = self.list_slots(&self.read_system().await?).await?;
        eject_slots(self.get_client().await?, &mut slots).await
    }

    /// Empties every optical slot, inserts `image_url` into the first that accepts it, and waits
    /// until it is mounted.
    pub(crate) async fn insert_media(&self, image_url: &str) -> Result<()> {
        let client = self.get_client().await?;
        let system = self.read_system().await?;
        let mut slots = self.list_slots(&system).await?;
        eject_slots(client, &mut slots).await?;
        if let Some(idrac) = Idrac::find_for_system(client, &system).await? {
            slots.retain(|slot| idrac.can_boot_from_slot(slot));
        }
        slots.sort_by_key(|slot| slot.get_action_target(INSERT_ACTION).is_none());
        let mut first_error = None;
        for slot in &slots {
            match insert_into_slot(client, slot, image_url).await {
                Ok(()) => return wait_for_mount(client, slot).await,
                // Cisco reserves some slots for its remote console.
                Err(error) if has_status(&error, &[400, 405]) => {
                    _ = first_error.get_or_insert(error)
                }
                Err(error) => return Err(error),
            }
        }
        Err(first_error.unwrap_or_else(|| RedfishError::NoVirtualDrive.into()))
    }
}

fn is_optical(slot: &Resource) -> bool {
    iter_array(&slot.body["MediaTypes"]).any(|media_type| media_type == "CD" || media_type == "DVD")
}

fn is_occupied(slot: &Resource) -> bool {
    slot.body["Inserted"].as_bool().unwrap_or(!slot.get_text("Image").is_empty())
}

/// Reloads each slot that it changes, as its ETag changes too.
async fn eject_slots(client: &RedfishClient, slots: &mut [Resource]) -> Result<()> {
    // A failed mount leaves an `Image` that is not `Inserted`, and blocks the slot.
    for slot in
        slots.iter_mut().filter(|slot| is_occupied(slot) || !slot.get_text("Image").is_empty())
    {
        let result = match slot.get_action_target(EJECT_ACTION) {
            // iLO requires the empty object.
            Some(target) => client.post_action(target, &json!({})).await,
            None => client.patch_resource(slot, &json!({"Image": null, "Inserted": false})).await,
        };
        *slot = client.get_resource(&slot.path).await?;
        if is_occupied(slot) {
            result.context("ejecting the virtual media")?;
        }
    }
    Ok(())
}

async fn insert_into_slot(client: &RedfishClient, slot: &Resource, image_url: &str) -> Result<()> {
    let Some(target) = slot.get_action_target(INSERT_ACTION) else {
        // Some of Lenovo's BMCs have no action, and mount nothing without `Inserted`.
        let changes = json!({"Image": image_url, "Inserted": true, "WriteProtected": true});
        return client.patch_resource(slot, &changes).await;
    };
    // Supermicro rejects the optional parameters, so each is sent only to a BMC that asks for it.
    let mut parameters = json!({"Image": image_url});
    loop {
        match client.post_action(target, &parameters).await {
            Err(error) if add_required_parameter(&mut parameters, &error, image_url) => {}
            result => return result,
        }
    }
}

/// Returns whether `error` refers to an optional parameter that `parameters` did not have.
fn add_required_parameter(parameters: &mut Value, error: &anyhow::Error, image_url: &str) -> bool {
    let Some(response) = ErrorResponse::find_in(error) else { return false };
    let protocol = if image_url.starts_with("https:") { "HTTPS" } else { "HTTP" };
    let optional_parameters = [
        ("TransferProtocolType", protocol),
        ("TransferMethod", "Stream"),
        ("UserName", "none"),
        ("Password", "none"),
    ];
    let required = optional_parameters
        .into_iter()
        .find(|(name, _)| parameters.get(name).is_none() && response.refers_to_parameter(name));
    required.map(|(name, value)| parameters[name] = value.into()).is_some()
}

/// A BMC that can't reach the image may accept the request nonetheless.
async fn wait_for_mount(client: &RedfishClient, slot: &Resource) -> Result<()> {
    wait_until(MOUNT_TIMEOUT, "the image to be mounted", || async {
        Ok(is_occupied(&client.get_resource(&slot.path).await?))
    })
    .await
}

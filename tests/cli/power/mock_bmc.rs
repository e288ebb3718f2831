//! A Redfish service with one system, which enforces a vendor's deviations from the standard.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::servers::{Reply, Request, Server};

pub(crate) const USERNAME: &str = "installer";
pub(crate) const PASSWORD: &str = "planted-bmc-password";

pub(crate) const SYSTEM_PATH: &str = "/redfish/v1/Systems/1";
const MANAGER_PATH: &str = "/redfish/v1/Managers/iDRAC.Embedded.1";
const ADAPTER_PATH: &str = "/redfish/v1/Chassis/1/NetworkAdapters/1";
pub(crate) const SESSIONS_PATH: &str = "/redfish/v1/SessionService/Sessions";
pub(crate) const TASK_PATH: &str = "/redfish/v1/TaskService/Tasks/1";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Vendor {
    #[default]
    Standard,
    /// `Cd` is the physical drive, unless the firmware is 6.x or 7.x or the generation is 17.
    Dell { generation: u8, firmware: &'static str },
    /// Media is under the manager, and ejecting needs the body `{}`.
    Hpe,
    /// Needs `UsbCd` and the frequency, rejects optional parameters, and changes the boot mode.
    Supermicro,
    /// Has no media actions, and boot properties are in a settings resource.
    Lenovo,
    /// Has DVD slots, of which only the last accepts a URL.
    Cisco,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum BootDevice {
    Disk,
    Network,
    /// The URL of the virtual media or of UEFI HTTP boot.
    Iso(String),
}

#[derive(Default)]
pub(crate) struct BmcState {
    pub vendor: Vendor,
    pub interface_macs: Vec<String>,
    /// Listed only under the chassis's network adapter.
    pub adapter_macs: Vec<String>,
    pub is_powered_on: bool,
    pub ignores_one_time_boot: bool,
    pub lacks_sessions: bool,
    pub lacks_virtual_media: bool,
    pub required_insert_parameters: Vec<&'static str>,
    /// By slot ID.
    pub images: BTreeMap<String, String>,
    pub boot: Value,
    pub session_tokens: BTreeSet<String>,
    /// What the system has booted from, oldest first.
    pub boot_history: Vec<BootDevice>,
    is_oem_boot_pending: bool,
    revision: u32,
    boot_callback: Option<Box<dyn FnMut(BootDevice) + Send>>,
}

pub(crate) struct MockBmc {
    pub server: Server,
    state: Arc<Mutex<BmcState>>,
}

impl MockBmc {
    /// A powered-off system on loopback, for the account [`USERNAME`] with [`PASSWORD`].
    pub(crate) fn start(mac: &str) -> Self {
        let state = Arc::new(Mutex::new(BmcState {
            interface_macs: vec![mac.to_uppercase()],
            boot: json!({
                "BootSourceOverrideEnabled": "Disabled",
                "BootSourceOverrideTarget": "None",
                "BootSourceOverrideMode": "UEFI",
                "BootSourceOverrideTarget@Redfish.AllowableValues": ["Pxe", "Cd", "UsbCd", "Hdd", "UefiHttp"],
            }),
            ..BmcState::default()
        }));
        let shared_state = state.clone();
        let server =
            Server::start(move |request| shared_state.lock().unwrap().handle_request(request));
        Self { server, state }
    }

    /// A `bmc.address` with a scheme such as `redfish-virtualmedia`.
    pub(crate) fn format_address(&self, scheme: &str) -> String {
        format!("{scheme}+http://{}", self.server.address)
    }

    pub(crate) fn lock_state(&self) -> MutexGuard<'_, BmcState> {
        self.state.lock().unwrap()
    }

    /// Calls `callback` at each boot, with the state locked: it must not block or call this BMC.
    pub(crate) fn on_boot(&self, callback: impl FnMut(BootDevice) + Send + 'static) {
        self.lock_state().boot_callback = Some(Box::new(callback));
    }
}

/// A Redfish error with this message ID, which refers to `parameter`.
pub(crate) fn build_error_reply(status: u16, message_id: &str, parameter: &str) -> Reply {
    let message = json!({"MessageId": message_id, "MessageArgs": [parameter]});
    let body =
        json!({"error": {"code": "Base.1.8.GeneralError", "@Message.ExtendedInfo": [message]}});
    Reply { status, ..Reply::from_body(body.to_string()) }
}

fn build_link(path: impl AsRef<str>) -> Value {
    json!({"@odata.id": path.as_ref()})
}

fn build_collection(path: &str, ids: impl IntoIterator<Item = impl ToString>) -> Value {
    let members = ids.into_iter().map(|id| build_link(format!("{path}/{}", id.to_string())));
    json!({"Members": members.collect::<Vec<_>>()})
}

impl BmcState {
    /// Boots as a power-on or the operating system's reboot does.
    pub(crate) fn start_boot(&mut self) {
        let device = self.select_boot_device();
        if !self.ignores_one_time_boot {
            self.boot["BootSourceOverrideEnabled"] = "Disabled".into();
            self.is_oem_boot_pending = false;
        }
        self.is_powered_on = true;
        self.boot_history.push(device.clone());
        if let Some(callback) = &mut self.boot_callback {
            callback(device);
        }
    }

    fn select_boot_device(&self) -> BootDevice {
        let (bootable_slot, cd_target) = match self.vendor {
            Vendor::Dell { generation: 17, .. } => ("1", Some("Cd")),
            Vendor::Dell { firmware, .. } => {
                ("CD", firmware.starts_with(['6', '7']).then_some("Cd"))
            }
            Vendor::Supermicro => ("CD", Some("UsbCd")),
            Vendor::Cisco => ("remote", Some("Cd")),
            Vendor::Standard | Vendor::Hpe | Vendor::Lenovo => ("CD", Some("Cd")),
        };
        let is_active = self.boot["BootSourceOverrideEnabled"] != "Disabled"
            && self.boot["BootSourceOverrideMode"] == "UEFI";
        let target = self.boot["BootSourceOverrideTarget"].as_str().filter(|_| is_active);
        match (target, self.images.get(bootable_slot)) {
            (Some("Pxe"), _) => BootDevice::Network,
            (Some("UefiHttp"), _) => {
                BootDevice::Iso(self.boot["HttpBootUri"].as_str().unwrap().to_owned())
            }
            (_, Some(url))
                if self.is_oem_boot_pending || (target.is_some() && target == cd_target) =>
            {
                BootDevice::Iso(url.clone())
            }
            _ => BootDevice::Disk,
        }
    }

    fn get_media_path(&self) -> String {
        let parent = if self.vendor == Vendor::Hpe { MANAGER_PATH } else { SYSTEM_PATH };
        format!("{parent}/VirtualMedia")
    }

    fn list_slot_ids(&self) -> &'static [&'static str] {
        match self.vendor {
            _ if self.lacks_virtual_media => &["Floppy"],
            Vendor::Dell { generation: 17, .. } => &["2", "1"],
            Vendor::Cisco => &["no-action", "rejects-400", "rejects-405", "remote"],
            _ => &["Floppy", "CD"],
        }
    }

    fn format_etag(&self) -> String {
        format!("W/\"{}\"", self.revision)
    }

    fn handle_request(&mut self, request: &Request) -> Reply {
        let body = serde_json::from_slice(&request.body).unwrap_or(Value::Null);
        let path = request.path.as_str();
        match request.method.as_str() {
            "POST" if path == SESSIONS_PATH => self.create_session(&body),
            _ if path != "/redfish/v1/" && !self.is_authorized(request) => Reply::from_status(401),
            "GET" => match self.build_resource(path) {
                Some(resource) => {
                    Reply::from_body(resource.to_string()).with_header("ETag", self.format_etag())
                }
                None => Reply::from_status(404),
            },
            "DELETE" => {
                self.session_tokens.remove(path.rsplit('/').next().unwrap());
                Reply::from_status(204)
            }
            "PATCH"
                if self.vendor == Vendor::Lenovo
                    && request.headers.get("if-match") != Some(&self.format_etag()) =>
            {
                Reply::from_status(412)
            }
            method => {
                self.revision += 1;
                self.apply_change(method, path, &body)
            }
        }
    }

    fn create_session(&mut self, body: &Value) -> Reply {
        if self.lacks_sessions {
            return Reply::from_status(405);
        }
        if *body != json!({"UserName": USERNAME, "Password": PASSWORD}) {
            return Reply::from_status(401);
        }
        let token = rand::random::<u64>().to_string();
        self.session_tokens.insert(token.clone());
        // The host name is one that the client can't resolve, as behind NAT.
        let location = format!("https://bmc.invalid{SESSIONS_PATH}/{token}");
        Reply::from_status(201).with_header("X-Auth-Token", token).with_header("Location", location)
    }

    fn is_authorized(&self, request: &Request) -> bool {
        if self.lacks_sessions {
            let expected =
                format!("Basic {}", BASE64_STANDARD.encode(format!("{USERNAME}:{PASSWORD}")));
            return request.headers.get("authorization") == Some(&expected);
        }
        request.headers.get("x-auth-token").is_some_and(|token| self.session_tokens.contains(token))
    }

    fn build_resource(&self, path: &str) -> Option<Value> {
        let (parent, id) = path.rsplit_once('/')?;
        Some(match (path, id) {
            ("/redfish/v1/", _) => {
                json!({"Systems": build_link("/redfish/v1/Systems"), "Links": {"Sessions": build_link(SESSIONS_PATH)}})
            }
            ("/redfish/v1/Systems" | "/redfish/v1/Chassis/1/NetworkAdapters", _) => {
                build_collection(path, [1])
            }
            (SYSTEM_PATH, _) => self.build_system(),
            (MANAGER_PATH, _) => self.build_manager(),
            ("/redfish/v1/Chassis/1", _) => {
                json!({"NetworkAdapters": build_link(format!("{path}/NetworkAdapters"))})
            }
            (ADAPTER_PATH, _) => json!({"Ports": build_link(format!("{path}/Ports"))}),
            (TASK_PATH, _) => json!({"TaskState": "Completed", "TaskStatus": "OK"}),
            (_, "Ports") => build_collection(path, [1]),
            (_, "Settings") => json!({"Boot": self.boot}),
            (_, "EthernetInterfaces") => build_collection(path, 0..self.interface_macs.len()),
            _ if parent.ends_with("/Ports") => {
                json!({"Ethernet": {"AssociatedMACAddresses": self.adapter_macs}})
            }
            _ if parent.ends_with("/EthernetInterfaces") => {
                json!({"MACAddress": self.interface_macs[id.parse::<usize>().ok()?]})
            }
            _ if path == self.get_media_path() => build_collection(path, self.list_slot_ids()),
            _ if parent == self.get_media_path() => self.build_slot(path, id),
            _ => return None,
        })
    }

    fn build_system(&self) -> Value {
        let mut system = json!({
            "PowerState": if self.is_powered_on { "On" } else { "Off" },
            "Boot": self.boot,
            "EthernetInterfaces": build_link(format!("{SYSTEM_PATH}/EthernetInterfaces")),
            "Links": {"ManagedBy": [build_link(MANAGER_PATH)], "Chassis": [build_link("/redfish/v1/Chassis/1")]},
            "Actions": {"#ComputerSystem.Reset": {"target": format!("{SYSTEM_PATH}/Reset")}},
        });
        if self.vendor != Vendor::Hpe {
            system["VirtualMedia"] = build_link(self.get_media_path());
        }
        match self.vendor {
            Vendor::Dell { .. } => system["Manufacturer"] = "Dell Inc.".into(),
            Vendor::Supermicro => system["Manufacturer"] = "Supermicro".into(),
            Vendor::Lenovo => {
                system["@Redfish.Settings"] =
                    json!({"SettingsObject": build_link(format!("{SYSTEM_PATH}/Settings"))})
            }
            Vendor::Standard | Vendor::Hpe | Vendor::Cisco => {}
        }
        system
    }

    fn build_manager(&self) -> Value {
        match self.vendor {
            Vendor::Dell { generation, firmware } => json!({
                "Id": "iDRAC.Embedded.1",
                "Model": format!("{generation}G Monolithic"),
                "FirmwareVersion": firmware,
                "Actions": {"Oem": {"OemManager.v1_0_0#OemManager.ImportSystemConfiguration": {"target": format!("{MANAGER_PATH}/Import")}}},
            }),
            Vendor::Hpe => json!({"VirtualMedia": build_link(self.get_media_path())}),
            _ => json!({}),
        }
    }

    fn build_slot(&self, path: &str, id: &str) -> Value {
        let media_type = match (id, self.vendor) {
            ("Floppy", _) => "Floppy",
            (_, Vendor::Cisco) => "DVD",
            _ => "CD",
        };
        let image = self.images.get(id);
        let mut slot = json!({"Id": id, "MediaTypes": [media_type], "Image": image, "Inserted": image.is_some()});
        if self.vendor != Vendor::Lenovo && id != "no-action" {
            slot["Actions"] = json!({
                "#VirtualMedia.InsertMedia": {"target": format!("{path}/InsertMedia")},
                "#VirtualMedia.EjectMedia": {"target": format!("{path}/EjectMedia")},
            });
        }
        slot
    }

    fn apply_change(&mut self, method: &str, path: &str, body: &Value) -> Reply {
        let segments: Vec<_> = path.rsplit('/').collect();
        let is_lenovo = self.vendor == Vendor::Lenovo;
        match (method, segments[1], segments[0]) {
            ("POST", _, "Reset") => match (body["ResetType"].as_str(), self.is_powered_on) {
                (Some("On"), false) => self.start_boot(),
                (Some("ForceOff"), true) => self.is_powered_on = false,
                _ => return Reply::from_status(409),
            },
            ("POST", _, "Import") => return self.import_configuration(body),
            ("POST", slot, "InsertMedia") => return self.insert_media(slot, body),
            ("POST", _, "EjectMedia") if self.vendor == Vendor::Hpe && *body != json!({}) => {
                return Reply::from_status(415);
            }
            ("POST", slot, "EjectMedia") => _ = self.images.remove(slot),
            ("PATCH", "VirtualMedia", slot) if is_lenovo && body["Inserted"] == true => {
                return self.insert_media(slot, body);
            }
            ("PATCH", "VirtualMedia", slot) if is_lenovo => _ = self.images.remove(slot),
            ("PATCH", _, "Settings") => return self.patch_boot(&body["Boot"]),
            ("PATCH", "Systems", _) if !is_lenovo => return self.patch_boot(&body["Boot"]),
            _ => return Reply::from_status(405),
        }
        Reply::from_status(204)
    }

    fn insert_media(&mut self, slot: &str, body: &Value) -> Reply {
        if let Some(status) = slot.strip_prefix("rejects-") {
            return Reply::from_status(status.parse().unwrap());
        }
        if let Some(missing) =
            self.required_insert_parameters.iter().find(|name| body.get(name).is_none())
        {
            return build_error_reply(400, "Base.1.8.ActionParameterMissing", missing);
        }
        if self.vendor == Vendor::Supermicro && body.as_object().unwrap().len() > 1 {
            return build_error_reply(400, "Base.1.8.ActionParameterUnknown", "Inserted");
        }
        if self.images.contains_key(slot) {
            return build_error_reply(400, "Base.1.8.ResourceInUse", "");
        }
        self.images.insert(slot.to_owned(), body["Image"].as_str().unwrap().to_owned());
        Reply::from_status(204)
    }

    fn patch_boot(&mut self, properties: &Value) -> Reply {
        const ENABLED: &str = "BootSourceOverrideEnabled";
        match self.vendor {
            Vendor::Supermicro => {
                self.boot[ENABLED] = "Disabled".into();
                self.boot["BootSourceOverrideMode"] = "Legacy".into();
            }
            _ if properties[ENABLED] == self.boot[ENABLED] => return Reply::from_status(400),
            _ => {}
        }
        self.boot.as_object_mut().unwrap().extend(properties.as_object().unwrap().clone());
        Reply::from_status(204)
    }

    fn import_configuration(&mut self, body: &Value) -> Reply {
        let is_idrac_8 = matches!(self.vendor, Vendor::Dell { generation: ..14, .. });
        if body["ShareParameters"]["Target"].is_string() != is_idrac_8 {
            return build_error_reply(400, "Base.1.8.ActionParameterValueTypeError", "Target");
        }
        let profile = body["ImportBuffer"].as_str().unwrap();
        let expected_parts =
            ["FQDD=\"iDRAC.Embedded.1\"", "#BootOnce\">Enabled<", "#FirstBootDevice\">VCD-DVD<"];
        self.is_oem_boot_pending =
            expected_parts.iter().all(|part| profile.contains(part)) && !profile.contains("> ");
        Reply::from_status(202).with_header("Location", TASK_PATH)
    }
}

//! The configs of the live system, which checks the machine and then runs coreos-installer.
//!
//! The files and hooks follow coreos/coreos-installer e043c4e, `systemd/` and
//! `src/live/customize.rs`, and openshift/installer 81c370994e,
//! `data/data/bootstrap/bootstrap-in-place/`.

use anyhow::Result;
use serde_json::{Value, json};

use super::disk_guard::{
    REINSTALL_FLAG_PATH, format_plan_variables, format_reinstall_url_prefix, render_guard_functions,
};
use crate::base::template::template;
use crate::base::yaml;
use crate::model::build_context::BuildContext;
use crate::model::ignition::config::IgnitionConfig;
use crate::model::install_plan::InstallPlan;

/// The kernel argument that gives the shared live config the node's name.
pub(crate) const NODE_KERNEL_ARGUMENT: &str = "oc-upi.node";

const SCRIPT_PATH: &str = "/usr/local/bin/oc-upi-disk-guard";
const UNIT_NAME: &str = "oc-upi-disk-guard.service";
/// Where the shared live config finds what the kernel arguments cannot express.
const PLAN_PATH: &str = "/etc/oc-upi-install-plan";
const INSTALLER_CONFIG_PATH: &str = "/etc/coreos/installer.d/0000-oc-upi.yaml";
const NODE_CONFIG_PATH: &str = "/etc/coreos/dest.ign";
const TRUST_ANCHOR_PATH: &str = "/etc/pki/ca-trust/source/anchors/oc-upi-boot-server.crt";

pub(crate) struct LiveSystemRenderer<'a> {
    context: &'a BuildContext,
    guard_functions: String,
}

impl<'a> LiveSystemRenderer<'a> {
    pub(crate) fn new(context: &'a BuildContext) -> Result<Self> {
        Ok(Self { context, guard_functions: render_guard_functions(context)? })
    }

    /// The config that all nodes share on a network boot.
    pub(crate) fn render_shared_config(&self) -> Result<Value> {
        Ok(self.build_guarded_config(None)?.into_value())
    }

    /// A config for one node's network boot, which adds `plan` to the config at `shared_url`.
    pub(crate) fn render_network_boot_config(
        &self,
        plan: &InstallPlan,
        shared_url: &str,
        node_config_url: &str,
        node_config_hash: &str,
    ) -> Value {
        let mut config = IgnitionConfig::new(&self.context.resolved.release);
        config.add_merge_source(shared_url, None);
        config.add_file(PLAN_PATH, 0o644, format_plan_variables(plan));
        let options = json!({"ignition-url": node_config_url, "ignition-hash": node_config_hash});
        add_installer_config(&mut config, plan, options);
        config.into_value()
    }

    /// The config of one node's ISO, which installs without the boot server.
    pub(crate) fn render_iso_config(
        &self,
        plan: &InstallPlan,
        node_config: &[u8],
        has_keyfiles: bool,
    ) -> Result<Value> {
        let mut config = self.build_guarded_config(Some(plan))?;
        config.add_compressed_file(NODE_CONFIG_PATH, 0o600, node_config);
        let options = json!({"ignition-file": NODE_CONFIG_PATH, "copy-network": has_keyfiles});
        add_installer_config(&mut config, plan, options);
        self.add_boot_server_trust(&mut config);
        Ok(config.into_value())
    }

    /// Guards the live system of a single node that bootstraps in place.
    pub(crate) fn add_in_place_guard(
        &self,
        config: &mut IgnitionConfig,
        plan: &InstallPlan,
    ) -> Result<()> {
        self.add_guard_service(config, Some(plan), true)?;
        // A second bootstrap must not start either: it would have the running cluster's keys.
        add_guard_dependency(config, "bootkube.service", None);
        // This unit is Type=simple, and exits a minute before the reboot that it schedules.
        let hook = format!("ExecStopPost=-{SCRIPT_PATH} mark");
        add_guard_dependency(config, "install-to-disk.service", Some(&hook));
        Ok(())
    }

    fn build_guarded_config(&self, plan: Option<&InstallPlan>) -> Result<IgnitionConfig> {
        let mut config = IgnitionConfig::new(&self.context.resolved.release);
        self.add_guard_service(&mut config, plan, false)?;
        let hook = format!("ExecStartPost=-{SCRIPT_PATH} mark");
        add_guard_dependency(&mut config, "coreos-installer.service", Some(&hook));
        Ok(config)
    }

    fn add_guard_service(
        &self,
        config: &mut IgnitionConfig,
        plan: Option<&InstallPlan>,
        is_in_place: bool,
    ) -> Result<()> {
        let script = template!("boot/live-guard.sh").render(json!({
            "plan_variables": plan.map(format_plan_variables),
            "plan_path": PLAN_PATH,
            "is_in_place": is_in_place,
            "node_kernel_argument": NODE_KERNEL_ARGUMENT,
            "reinstall_flag_path": REINSTALL_FLAG_PATH,
            "reinstall_url_prefix": format_reinstall_url_prefix(self.context),
            "guard_functions": self.guard_functions,
        }))?;
        let unit =
            template!("boot/live-guard.service").render(json!({"script_path": SCRIPT_PATH}))?;
        config
            .add_file(SCRIPT_PATH, 0o755, script)
            .add_unit(json!({"name": UNIT_NAME, "contents": unit}));
        Ok(())
    }

    /// Lets the guard reach a boot server that has a private CA.
    fn add_boot_server_trust(&self, config: &mut IgnitionConfig) {
        let boot_server = self.context.cluster.spec.boot_server.as_ref();
        if boot_server.is_some_and(|url| url.scheme() == "https")
            && let Some(bundle) = &self.context.resolved.additional_trust_bundle
        {
            config.add_compressed_file(TRUST_ANCHOR_PATH, 0o644, bundle.as_bytes());
        }
    }
}

/// Makes the live system install `plan`. `options` specifies the source of the node's config.
fn add_installer_config(config: &mut IgnitionConfig, plan: &InstallPlan, mut options: Value) {
    options["dest-device"] = plan.node.settings.storage.get_installer_device().into();
    if !plan.persistent_arguments.is_empty() {
        options["append-karg"] = json!(plan.persistent_arguments);
    }
    config.add_file(INSTALLER_CONFIG_PATH, 0o600, yaml::to_string(&options));
}

/// Makes `unit` start only after the check has passed. `service_line` joins its `[Service]`.
fn add_guard_dependency(config: &mut IgnitionConfig, unit: &str, service_line: Option<&str>) {
    let mut contents = format!("[Unit]\nRequires={UNIT_NAME}\nAfter={UNIT_NAME}\n");
    if let Some(line) = service_line {
        contents += &format!("\n[Service]\n{line}\n");
    }
    let dropin = json!({"name": "50-oc-upi-disk-guard.conf", "contents": contents});
    config.add_unit(json!({"name": unit, "dropins": [dropin]}));
}

//! The commands that make the running system's services follow their changed files.

use std::path::Path;

use anyhow::{Result, ensure};

use super::desired::ClusterSetup;
use super::plan::HelperPlan;
use crate::store::helper::{HelperHost, HelperRecord, HostCommand, HostPrograms, Layout, Service};

/// SELinux lets HAProxy use ports 6443 and 22623 only with this boolean.
const SELINUX_BOOLEAN: &str = "haproxy_connect_any";
const SELINUX_BOOLEAN_DIRECTORY: &str = "/sys/fs/selinux/booleans";

fn build_systemctl_command(arguments: &[&str]) -> HostCommand {
    HostCommand::new("systemctl", arguments)
}

struct ServicePlanner<'a> {
    host: &'a HelperHost,
    programs: &'a HostPrograms,
    record: &'a HelperRecord,
    plan: &'a mut HelperPlan,
    /// They come last, so that a failed start leaves nothing enabled.
    enable_commands: Vec<HostCommand>,
}

/// Adds the commands to `plan`. `record` is the state before it.
pub(super) fn plan_service_commands(
    host: &HelperHost,
    programs: &HostPrograms,
    record: &HelperRecord,
    setup: Option<&ClusterSetup>,
    plan: &mut HelperPlan,
) -> Result<()> {
    if !host.is_running_system() {
        return Ok(());
    }
    let mut planner = ServicePlanner { host, programs, record, plan, enable_commands: Vec::new() };
    planner.plan_daemon_reload();
    planner.plan_selinux_boolean()?;
    for service in Service::ALL {
        let must_run = setup
            .is_some_and(|setup| setup.starts_services && setup.record.services.contains(&service));
        if must_run || planner.plan.changed_services.contains(&service) {
            planner.plan_service(service)?;
        }
    }
    planner.plan_serve_units(setup)?;
    planner.plan.start_commands.append(&mut planner.enable_commands);
    Ok(())
}

impl ServicePlanner<'_> {
    fn query_unit(&self, verb: &str, unit: &str) -> Result<bool> {
        self.programs.test_command(&build_systemctl_command(&[verb, unit]))
    }

    fn plan_daemon_reload(&mut self) {
        let changes_units =
            self.plan.changes.iter().any(|change| Layout::is_unit_path(&change.path));
        if changes_units || !self.record.stale_services.is_empty() {
            self.plan.start_commands.push(build_systemctl_command(&["daemon-reload"]));
            self.plan.recovery_commands.push(build_systemctl_command(&["daemon-reload"]));
        }
    }

    fn plan_selinux_boolean(&mut self) -> Result<()> {
        let state =
            self.host.read_file(&Path::new(SELINUX_BOOLEAN_DIRECTORY).join(SELINUX_BOOLEAN))?;
        let is_needed = self.plan.next_record.uses_service(Service::Haproxy);
        let value = match state {
            Some(state) if is_needed && state.starts_with(b"0") => "1",
            Some(_) if !is_needed && self.record.has_set_selinux_boolean => "0",
            _ => return Ok(()),
        };
        self.plan.next_record.has_set_selinux_boolean = is_needed;
        self.plan
            .start_commands
            .push(HostCommand::new("setsebool", &["-P", SELINUX_BOOLEAN, value]));
        Ok(())
    }

    fn plan_service(&mut self, service: Service) -> Result<()> {
        let layout = self.host.layout;
        let unit = layout.get_unit_name(service);
        let is_used = self.plan.next_record.uses_service(service);
        let is_installed = self.programs.has_checker(service) && self.query_unit("cat", &unit)?;
        ensure!(
            is_installed || !is_used,
            "{service} is not installed; run `{}`, or pass `--skip {service}` if another host provides it",
            layout.format_install_command(service)
        );
        let is_active = is_installed && self.query_unit("is-active", &unit)?;
        if !is_used && self.plan.next_record.enabled_services.remove(&service) && is_installed {
            self.plan.stop_commands.push(build_systemctl_command(&["disable", "--now", &unit]));
            return Ok(());
        }
        // A reload keeps HAProxy's connections, but also its command line. dnsmasq and chrony read
        // their configuration only when they start.
        let can_reload = service == Service::Haproxy
            && !self.plan.changes_file(&layout.get_drop_in_path(service))
            && !self.record.stale_services.contains(&service);
        let verb = if can_reload { "reload-or-restart" } else { "restart" };
        if is_active && self.plan.changed_services.contains(&service) {
            self.plan.start_commands.push(build_systemctl_command(&[verb, &unit]));
            self.plan.recovery_commands.push(build_systemctl_command(&[verb, &unit]));
        } else if !is_active && is_used {
            self.plan.changed_services.insert(service);
            self.plan.start_commands.push(build_systemctl_command(&["start", &unit]));
            self.plan.recovery_commands.push(build_systemctl_command(&["stop", &unit]));
        }
        if is_used && !self.query_unit("is-enabled", &unit)? {
            self.enable_commands.push(build_systemctl_command(&["enable", &unit]));
            // One that ran without being enabled is the user's, and must not be stopped later.
            self.plan.next_record.enabled_services.extend((!is_active).then_some(service));
        }
        Ok(())
    }

    fn plan_serve_units(&mut self, setup: Option<&ClusterSetup>) -> Result<()> {
        for domain in self.record.clusters.keys() {
            let path = Layout::get_serve_unit_path(domain);
            if self.plan.changes_file(&path) && !self.plan.next_record.owned_files.contains(&path) {
                let unit = Layout::get_serve_unit_name(domain);
                self.plan.stop_commands.push(build_systemctl_command(&["disable", "--now", &unit]));
                self.plan
                    .recovery_commands
                    .push(build_systemctl_command(&["enable", "--now", &unit]));
            }
        }
        let Some(setup) = setup else { return Ok(()) };
        let path = Layout::get_serve_unit_path(&setup.domain);
        let unit = Layout::get_serve_unit_name(&setup.domain);
        if !setup.files.contains_key(&path) {
            return Ok(());
        }
        // `serve` reloads each build by itself, but keeps its socket.
        let installed_boot_server = self
            .record
            .clusters
            .get(&setup.domain)
            .and_then(|cluster| cluster.boot_server.as_ref());
        let has_changed = self.plan.changes_file(&path)
            || installed_boot_server != setup.record.boot_server.as_ref();
        if has_changed || (setup.starts_services && !self.query_unit("is-active", &unit)?) {
            self.plan.start_commands.push(build_systemctl_command(&["restart", &unit]));
        }
        if setup.starts_services && !self.query_unit("is-enabled", &unit)? {
            self.enable_commands.push(build_systemctl_command(&["enable", &unit]));
        }
        Ok(())
    }
}

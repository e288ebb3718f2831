//! Applies a plan, or restores the previous files and services if any step fails.

use anyhow::Result;

use super::plan::{FileChange, HelperPlan};
use crate::store::helper::{HelperHost, HelperRecord, HostPrograms, Layout};

struct Transaction<'a> {
    host: &'a HelperHost,
    programs: &'a HostPrograms,
    plan: &'a HelperPlan,
    has_run_commands: bool,
}

/// `record` is the state that `plan` was made for.
pub(super) fn apply_plan(
    host: &HelperHost,
    programs: &HostPrograms,
    record: &HelperRecord,
    plan: HelperPlan,
) -> Result<()> {
    if plan.is_empty() && plan.next_record == *record {
        return Ok(());
    }
    let mut pending_record = build_pending_record(host, record, &plan);
    pending_record.write(host)?;
    let mut transaction = Transaction { host, programs, plan: &plan, has_run_commands: false };
    let result = transaction.run_steps();
    if let Err(error) = &result {
        // The pending record stays if this fails, so that the next run cleans up.
        transaction.roll_back().map_err(|rollback_error| {
            rollback_error
                .context(format!("restoring the helper's files after the error \"{error:#}\""))
        })?;
    }
    let mut final_record = if result.is_ok() { plan.next_record } else { record.clone() };
    final_record.created_directories = pending_record.created_directories;
    final_record.remove_empty_directories(host);
    final_record.write(host)?;
    result.map_err(|error| error.context("the helper is unchanged"))
}

/// Covers both the previous and the next state, as the process may be killed between them.
fn build_pending_record(
    host: &HelperHost,
    record: &HelperRecord,
    plan: &HelperPlan,
) -> HelperRecord {
    let next = plan.next_record.clone();
    let mut pending = record.clone();
    pending.clusters.extend(next.clusters);
    pending.owned_files.extend(next.owned_files);
    pending.replaced_files.extend(next.replaced_files);
    pending.enabled_services.extend(next.enabled_services);
    pending.has_set_selinux_boolean |= next.has_set_selinux_boolean;
    pending.stale_services.extend(&plan.changed_services);
    let created_files = plan.changes.iter().filter(|change| change.before.is_none());
    pending
        .created_directories
        .extend(created_files.flat_map(|change| host.list_missing_directories(&change.path)));
    pending
}

impl Transaction<'_> {
    fn run_steps(&mut self) -> Result<()> {
        // `systemctl disable` needs the unit's file.
        let (unit_removals, other_changes): (Vec<_>, Vec<_>) = self
            .plan
            .changes
            .iter()
            .partition(|change| change.after.is_none() && Layout::is_unit_path(&change.path));
        other_changes
            .iter()
            .try_for_each(|change| self.write_content(change, change.after.as_deref()))?;
        for &service in &self.plan.changed_services {
            if self.programs.has_checker(service) {
                self.programs.validate_config(self.host, service)?;
            } else if self.plan.next_record.uses_service(service) {
                log::warn!(
                    "the configuration of {service} is not validated, as this host does not have that program"
                );
            }
        }
        self.has_run_commands = true;
        self.plan
            .stop_commands
            .iter()
            .try_for_each(|command| self.programs.run_command(command))?;
        unit_removals.iter().try_for_each(|change| self.write_content(change, None))?;
        self.plan.start_commands.iter().try_for_each(|command| self.programs.run_command(command))
    }

    fn roll_back(&self) -> Result<()> {
        for change in &self.plan.changes {
            if self.host.read_file(&change.path)? != change.before {
                self.write_content(change, change.before.as_deref())?;
            }
        }
        for command in self.plan.recovery_commands.iter().filter(|_| self.has_run_commands) {
            if let Err(error) = self.programs.run_command(command) {
                log::warn!("{error:#}");
            }
        }
        Ok(())
    }

    fn write_content(&self, change: &FileChange, content: Option<&[u8]>) -> Result<()> {
        match content {
            Some(bytes) if change.is_edit && change.before.is_some() => {
                self.host.edit_file(&change.path, bytes)
            }
            _ => self.host.write_file(&change.path, content),
        }
    }
}

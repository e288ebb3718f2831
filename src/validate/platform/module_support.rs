//! Rejects the install-config settings that the platform's Terraform module would ignore.
//!
//! The tables in `module_support_tables` are closed: a key that they don't list is an error, so a
//! key that a new release adds can't be dropped silently.

use serde_json::Value;

use super::common::{check_control_characters, has_finding_at};
use super::module_support_tables::{ModuleSettings, SettingTable};
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::{Field, KeyPath};
use crate::model::cluster::{Cluster, Role, SecretSource};
use crate::model::install_config::InstallConfig;
use crate::model::install_config::platform::get_pool_field;

rules! {
    UNSUPPORTED_BY_MODULE = "unsupported-by-module": "The platform's Terraform module can't apply an install-config setting, so the machines or the network would not match it.";
    SECRET_IN_PLAN = "secret-in-terraform-plan": "A value from `{env:}` or `{file:}` is a name, ID or tag of a cloud resource, which the provider shows in plans.";
}

const DEFAULT_POOL_KEY: &str = "defaultMachinePlatform";

pub(super) fn check_module_support(
    cluster: &Cluster,
    config: &InstallConfig,
    settings: &ModuleSettings,
    report: &mut Report,
) {
    let platform_name = cluster.spec.platform.name();
    let platform = config.get_field("platform").get_child(platform_name);
    check_control_characters(&cluster.get_field(platform_name), report);
    check_control_characters(&platform, report);
    let mut pools = vec![platform.get_child(DEFAULT_POOL_KEY)];
    // Without nodes of a role, only MachineSets use its pool.
    for role in [Role::Master, Role::Worker] {
        if cluster.inventory.iter_role(role).next().is_some() {
            let pool = get_pool_field(config, role);
            check_pool_architecture(cluster, &pool, settings.module, report);
            pools.push(pool.get_child("platform").get_child(platform_name));
        }
    }
    let mut checker = SettingChecker {
        module: settings.module,
        table: &settings.platform,
        secret_fields: list_secret_fields(cluster, config),
        report,
    };
    for (key, field) in platform.iter_entries().filter(|(key, _)| *key != DEFAULT_POOL_KEY) {
        checker.check_setting(&field, key);
    }
    checker.table = &settings.pool;
    for pool in &pools {
        check_control_characters(pool, checker.report);
        for (key, field) in pool.iter_entries() {
            checker.check_setting(&field, key);
        }
    }
}

fn list_secret_fields<'a>(cluster: &'a Cluster, config: &InstallConfig) -> Vec<Field<'a>> {
    let sources = SecretSource::find_all(&cluster.get_field("installConfig")).into_iter();
    // A map of tags such as `{env: prod}` looks like a source, but is not replaced by text.
    let is_replaced = |field: &Field| {
        let path = KeyPath(field.path.0[1..].to_vec());
        !config.raw.get_field(&path.to_string()).value.is_object()
    };
    sources.map(|(field, _)| field).filter(is_replaced).collect()
}

pub(super) fn report_unsupported(field: &Field, module: &str, help: &str, report: &mut Report) {
    // The pools inherit the fields of `defaultMachinePlatform`.
    if !has_finding_at(report, field) {
        let message = format!("the {module} Terraform module can't apply `{}`", field.path);
        report.add_error(&UNSUPPORTED_BY_MODULE, field.location().with_key_focus(), message, help);
    }
}

fn check_pool_architecture(cluster: &Cluster, pool: &Field, module: &str, report: &mut Report) {
    let field = pool.get_child("architecture");
    let expected = cluster.spec.architecture.go_name();
    if field.as_str().is_some_and(|architecture| architecture != expected) {
        let help = format!(
            "it creates only {expected} machines; set the top-level `architecture`, or create \
             such workers with `keepMachineSets`"
        );
        report_unsupported(&field, module, &help, report);
    }
}

struct SettingChecker<'a> {
    module: &'static str,
    table: &'a SettingTable,
    /// The fields under `installConfig` that are read from a source, and not yet reported.
    secret_fields: Vec<Field<'a>>,
    report: &'a mut Report,
}

impl SettingChecker<'_> {
    /// Terraform can't hide these: providers copy them into computed attributes such as `tags_all`.
    fn warn_about_secret_sources(&mut self, field: &Field) {
        let origin = field.location().path;
        for source in self.secret_fields.extract_if(.., |source| source.path.starts_with(&origin)) {
            let message = format!("Terraform's plan will show the value of `{}`", source.path);
            let help = "if the value is not secret, write it literally or allow this rule";
            self.report.add_warning(&SECRET_IN_PLAN, source, message, help);
        }
    }

    /// `table_path` is the path of `field` as the table has it: relative, and without indexes.
    fn check_setting(&mut self, field: &Field, table_path: &str) {
        if self.table.is_applied(table_path) {
            self.warn_about_secret_sources(field);
        }
        if is_empty(field.value) || self.table.accepts(table_path, field.as_text()) {
            return;
        }
        if let Some(help) = self.table.find_unsupported(table_path) {
            report_unsupported(field, self.module, help, self.report);
        } else if field.value.is_array() {
            field.iter_items().for_each(|item| self.check_setting(&item, table_path));
        } else if field.value.is_object() {
            for (key, child) in field.iter_entries() {
                self.check_setting(&child, &format!("{table_path}.{key}"));
            }
        } else {
            let help = "remove it; this version of oc-upi has no support for the setting";
            report_unsupported(field, self.module, help, self.report);
        }
    }
}

/// Go's zero values, which the installer treats as unset.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(is_true) => !is_true,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.values().all(is_empty),
    }
}

#[cfg(test)]
mod tests {
    use super::super::module_support_tables::AWS_SETTINGS;
    use super::*;
    use crate::base::yaml::SourceFile;

    #[test]
    fn key_missing_from_the_table_is_rejected() {
        let yaml = "{size: 200, futureSetting: enabled, futureFlag: false}";
        let source = SourceFile::new("pool.yaml", yaml.to_owned());
        let document = source.parse_first_document().unwrap();
        let mut report = Report::default();
        SettingChecker {
            module: "AWS",
            table: &AWS_SETTINGS.pool,
            secret_fields: Vec::new(),
            report: &mut report,
        }
        .check_setting(&document.root_field(), "rootVolume");
        let paths: Vec<_> =
            report.iter_errors().map(|finding| finding.location.path.to_string()).collect();
        assert_eq!(paths, ["futureSetting"]);
    }
}

//! Writes values into install-config, each with the field of cluster.yaml that it came from.

use serde_json::Value;

use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::{Document, KeyPath, PathSegment};
use crate::model::cluster::Cluster;
use crate::model::release::Release;

rules! {
    SECTION = "platform-section": "The platform's section of cluster.yaml is missing, incomplete or for another platform.";
    TOO_NEW = "platform-setting-too-new": "A platform setting requires a later release than the cluster's.";
}

pub(crate) fn report_missing_section(cluster: &Cluster, report: &mut Report) {
    let name = cluster.spec.platform.name();
    let message = format!("`platform: {name}` needs the section `{name}`");
    let help = format!("add `{name}:`; `oc-upi init --platform {name}` shows its fields");
    report.add_error(&SECTION, cluster.get_field("platform"), message, help);
}

pub(super) struct PlatformLowering<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a mut Document,
    pub report: &'a mut Report,
}

impl PlatformLowering<'_> {
    /// A section may be missing if `installConfig` has the platform's settings instead.
    pub(crate) fn lower_section<T>(
        &mut self,
        section: Option<&T>,
        lower: fn(&T, &mut PlatformLowering),
    ) {
        let name = self.cluster.spec.platform.name();
        match section {
            Some(section) => lower(section, self),
            None if self.cluster.get_field("installConfig.platform").get_child(name).is_set() => {}
            None => report_missing_section(self.cluster, self.report),
        }
    }

    /// Sets `path` to `value`, unless that is null. `origin` is its path in cluster.yaml.
    pub(crate) fn set_value(&mut self, path: &str, value: impl Into<Value>, origin: &str) {
        // Also for null, so that a finding on the missing value points at the field to add.
        self.config.record_origin(path, origin);
        let value = value.into();
        if value.is_null() {
            return;
        }
        let mut target = &mut self.config.value;
        for segment in &KeyPath::from(path).0 {
            target = match segment {
                PathSegment::Key(key) => &mut target[key],
                PathSegment::Index(index) => {
                    let mut items = match target.take() {
                        Value::Array(items) => items,
                        _ => Vec::new(),
                    };
                    items.resize(items.len().max(index + 1), Value::Null);
                    *target = Value::Array(items);
                    &mut target[index]
                }
            };
        }
        *target = value;
    }

    /// Sets `path` to the value at `origin` in cluster.yaml, if there is one.
    pub(crate) fn copy_value(&mut self, path: &str, origin: &str) {
        self.set_value(path, self.cluster.get_field(origin).value.clone(), origin);
    }

    /// Reports the field at `origin`, if it is set, as requiring a release with `is_supported`.
    pub(crate) fn reject_as_too_new(&mut self, origin: &str, is_supported: fn(&Release) -> bool) {
        let field = self.cluster.get_field(origin);
        if field.is_set() && field.value != false {
            let release = &self.cluster.spec.release;
            let message = format!("release {release} does not support `{origin}`");
            let first_version = Release::find_first_version(is_supported);
            let help = format!("remove it, or install {first_version} or later");
            self.report.add_error(&TOO_NEW, field, message, help);
        }
    }
}

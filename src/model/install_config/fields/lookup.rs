//! Queries on the key table.

use super::table::{FieldType, INSTALL_CONFIG};
use crate::base::yaml::{KeyPath, PathSegment};
use crate::model::release::ReleaseRange;

#[derive(Clone)]
pub(crate) struct InstallConfigField {
    /// Such as `compute[].replicas`.
    pub path: String,
    pub type_name: &'static str,
    pub releases: ReleaseRange,
}

/// Every field that any release has, each followed by its descendants.
pub(crate) fn list_install_config_fields() -> Vec<InstallConfigField> {
    let mut fields = Vec::new();
    collect_fields(&INSTALL_CONFIG, "", ReleaseRange::ALL, &mut fields);
    fields
}

fn collect_fields(
    field_type: &FieldType,
    path: &str,
    parent_releases: ReleaseRange,
    fields: &mut Vec<InstallConfigField>,
) {
    match field_type {
        FieldType::List(item_type) => {
            collect_fields(item_type, &format!("{path}[]"), parent_releases, fields);
        }
        FieldType::Mapping(keys) => {
            for key in *keys {
                let separator = if path.is_empty() { "" } else { "." };
                let path = format!("{path}{separator}{}", key.name);
                let releases = ReleaseRange {
                    first: key.releases.first.max(parent_releases.first),
                    last: key.releases.last.into_iter().chain(parent_releases.last).min(),
                };
                let type_name = key.field_type.display_name();
                fields.push(InstallConfigField { path: path.clone(), type_name, releases });
                collect_fields(key.field_type, &path, releases, fields);
            }
        }
        _ => {}
    }
}

/// Whether any release has a field at `path`, in exactly this letter case.
pub(crate) fn is_known_path(path: &KeyPath) -> bool {
    path.0.iter().try_fold(&INSTALL_CONFIG, get_child_type).is_some()
}

fn get_child_type(parent: &'static FieldType, segment: &PathSegment) -> Option<&'static FieldType> {
    match (parent, segment) {
        (FieldType::List(item_type), PathSegment::Index(_)) => Some(item_type),
        (FieldType::Mapping(keys), PathSegment::Key(name)) => {
            keys.iter().find(|key| key.name == name).map(|key| key.field_type)
        }
        (FieldType::StringMap | FieldType::Opaque | FieldType::Any, _) => Some(&FieldType::Any),
        _ => None,
    }
}

//! The fields of Ignition specs 2.2 to 3.6, and their decoding as Go's `encoding/json` does it.
//!
//! Source: `config/v3_*/types/schema.go` in coreos/ignition 7086719b7, and the spec 2.2 schema
//! vendored in openshift/machine-config-operator 797edb937.

use serde_json::{Map, Value};

use self::FieldType::{Boolean, Integer, List, Object, Text};
use crate::base::diagnostics::Report;
use crate::base::format::find_closest_match;
use crate::base::yaml::Field;
use crate::validate::manifests::bootstrap::machine_config::rule::{
    MACHINE_CONFIG_REJECTED, MACHINE_CONFIG_UNUSED, is_nonzero,
};

/// The major and minor version of an Ignition spec.
pub(crate) type SpecVersion = (u32, u32);
pub(crate) const SPEC_3: SpecVersion = (3, 0);

#[derive(Clone, Copy)]
enum FieldType {
    Text,
    Integer,
    Boolean,
    List(&'static FieldType),
    Object(&'static [Property]),
}

struct Property {
    name: &'static str,
    field_type: FieldType,
    specs: std::ops::Range<SpecVersion>,
}

const fn in_all_specs(name: &'static str, field_type: FieldType) -> Property {
    Property { name, field_type, specs: (0, 0)..(u32::MAX, 0) }
}

const fn in_spec_2(name: &'static str, field_type: FieldType) -> Property {
    Property { name, field_type, specs: (0, 0)..SPEC_3 }
}

const fn from_spec_3(first_minor: u32, name: &'static str, field_type: FieldType) -> Property {
    Property { name, field_type, specs: (3, first_minor)..(u32::MAX, 0) }
}

const TEXT_LIST: FieldType = List(&Text);

const CONFIG: FieldType = Object(&[
    in_all_specs("ignition", IGNITION),
    from_spec_3(3, "kernelArguments", KERNEL_ARGUMENTS),
    in_spec_2("networkd", Object(&[in_spec_2("units", List(&UNIT))])),
    in_all_specs("passwd", PASSWD),
    in_all_specs("storage", STORAGE),
    in_all_specs("systemd", Object(&[in_all_specs("units", List(&UNIT))])),
]);
const IGNITION: FieldType = Object(&[
    in_all_specs("config", CONFIG_REFERENCES),
    from_spec_3(1, "proxy", PROXY),
    in_all_specs("security", Object(&[in_all_specs("tls", TLS)])),
    in_all_specs("timeouts", TIMEOUTS),
    in_all_specs("version", Text),
]);
const CONFIG_REFERENCES: FieldType = Object(&[
    in_spec_2("append", List(&REFERENCE)),
    from_spec_3(0, "merge", List(&REFERENCE)),
    in_all_specs("replace", REFERENCE),
]);
const PROXY: FieldType = Object(&[
    in_all_specs("httpProxy", Text),
    in_all_specs("httpsProxy", Text),
    in_all_specs("noProxy", TEXT_LIST),
]);
const TLS: FieldType = Object(&[in_all_specs("certificateAuthorities", List(&REFERENCE))]);
const TIMEOUTS: FieldType =
    Object(&[in_all_specs("httpResponseHeaders", Integer), in_all_specs("httpTotal", Integer)]);
const KERNEL_ARGUMENTS: FieldType =
    Object(&[in_all_specs("shouldExist", TEXT_LIST), in_all_specs("shouldNotExist", TEXT_LIST)]);
const REFERENCE: FieldType = Object(&[
    from_spec_3(1, "compression", Text),
    from_spec_3(1, "httpHeaders", List(&HTTP_HEADER)),
    in_all_specs("source", Text),
    in_all_specs("verification", VERIFICATION),
]);
const CONTENTS: FieldType = Object(&[
    in_all_specs("compression", Text),
    from_spec_3(1, "httpHeaders", List(&HTTP_HEADER)),
    in_all_specs("source", Text),
    in_all_specs("verification", VERIFICATION),
]);
const HTTP_HEADER: FieldType = Object(&[in_all_specs("name", Text), in_all_specs("value", Text)]);
const VERIFICATION: FieldType = Object(&[in_all_specs("hash", Text)]);

const PASSWD: FieldType =
    Object(&[in_all_specs("groups", List(&GROUP)), in_all_specs("users", List(&USER))]);
const GROUP: FieldType = Object(&[
    in_all_specs("gid", Integer),
    in_all_specs("name", Text),
    in_all_specs("passwordHash", Text),
    from_spec_3(2, "shouldExist", Boolean),
    in_all_specs("system", Boolean),
]);
const USER: FieldType = Object(&[
    in_all_specs("gecos", Text),
    in_all_specs("groups", TEXT_LIST),
    in_all_specs("homeDir", Text),
    in_all_specs("name", Text),
    in_all_specs("noCreateHome", Boolean),
    in_all_specs("noLogInit", Boolean),
    in_all_specs("noUserGroup", Boolean),
    in_all_specs("passwordHash", Text),
    in_all_specs("primaryGroup", Text),
    in_all_specs("shell", Text),
    from_spec_3(2, "shouldExist", Boolean),
    in_all_specs("sshAuthorizedKeys", TEXT_LIST),
    in_all_specs("system", Boolean),
    in_all_specs("uid", Integer),
]);

const UNIT: FieldType = Object(&[
    in_all_specs("contents", Text),
    in_all_specs("dropins", List(&DROPIN)),
    in_spec_2("enable", Boolean),
    in_all_specs("enabled", Boolean),
    in_all_specs("mask", Boolean),
    in_all_specs("name", Text),
]);
const DROPIN: FieldType = Object(&[in_all_specs("contents", Text), in_all_specs("name", Text)]);

const STORAGE: FieldType = Object(&[
    in_all_specs("directories", List(&DIRECTORY)),
    in_all_specs("disks", List(&DISK)),
    in_all_specs("files", List(&FILE)),
    in_all_specs("filesystems", List(&FILESYSTEM)),
    in_all_specs("links", List(&LINK)),
    from_spec_3(2, "luks", List(&LUKS)),
    in_all_specs("raid", List(&RAID)),
]);
const OWNER: FieldType = Object(&[in_all_specs("id", Integer), in_all_specs("name", Text)]);
const DIRECTORY: FieldType = Object(&[
    in_spec_2("filesystem", Text),
    in_all_specs("group", OWNER),
    in_all_specs("mode", Integer),
    in_all_specs("overwrite", Boolean),
    in_all_specs("path", Text),
    in_all_specs("user", OWNER),
]);
const FILE: FieldType = Object(&[
    in_spec_2("append", Boolean),
    from_spec_3(0, "append", List(&CONTENTS)),
    in_all_specs("contents", CONTENTS),
    in_spec_2("filesystem", Text),
    in_all_specs("group", OWNER),
    in_all_specs("mode", Integer),
    in_all_specs("overwrite", Boolean),
    in_all_specs("path", Text),
    in_all_specs("user", OWNER),
]);
const LINK: FieldType = Object(&[
    in_spec_2("filesystem", Text),
    in_all_specs("group", OWNER),
    in_all_specs("hard", Boolean),
    in_all_specs("overwrite", Boolean),
    in_all_specs("path", Text),
    in_all_specs("target", Text),
    in_all_specs("user", OWNER),
]);
const DISK: FieldType = Object(&[
    in_all_specs("device", Text),
    in_all_specs("partitions", List(&PARTITION)),
    in_all_specs("wipeTable", Boolean),
]);
const PARTITION: FieldType = Object(&[
    in_all_specs("guid", Text),
    in_all_specs("label", Text),
    in_all_specs("number", Integer),
    from_spec_3(2, "resize", Boolean),
    from_spec_3(0, "shouldExist", Boolean),
    in_spec_2("size", Integer),
    from_spec_3(0, "sizeMiB", Integer),
    in_spec_2("start", Integer),
    from_spec_3(0, "startMiB", Integer),
    in_all_specs("typeGuid", Text),
    from_spec_3(0, "wipePartitionEntry", Boolean),
]);
const FILESYSTEM: FieldType = Object(&[
    from_spec_3(0, "device", Text),
    from_spec_3(0, "format", Text),
    from_spec_3(0, "label", Text),
    in_spec_2("mount", SPEC_2_MOUNT),
    from_spec_3(1, "mountOptions", TEXT_LIST),
    in_spec_2("name", Text),
    from_spec_3(0, "options", TEXT_LIST),
    in_all_specs("path", Text),
    from_spec_3(0, "uuid", Text),
    from_spec_3(0, "wipeFilesystem", Boolean),
]);
const SPEC_2_MOUNT: FieldType = Object(&[
    in_spec_2("device", Text),
    in_spec_2("format", Text),
    in_spec_2("label", Text),
    in_spec_2("options", TEXT_LIST),
    in_spec_2("uuid", Text),
    in_spec_2("wipeFilesystem", Boolean),
]);
const RAID: FieldType = Object(&[
    in_all_specs("devices", TEXT_LIST),
    in_all_specs("level", Text),
    in_all_specs("name", Text),
    in_all_specs("options", TEXT_LIST),
    in_all_specs("spares", Integer),
]);
const LUKS: FieldType = Object(&[
    from_spec_3(5, "cex", Object(&[in_all_specs("enabled", Boolean)])),
    in_all_specs("clevis", CLEVIS),
    in_all_specs("device", Text),
    from_spec_3(4, "discard", Boolean),
    in_all_specs("keyFile", CONTENTS),
    in_all_specs("label", Text),
    in_all_specs("name", Text),
    from_spec_3(4, "openOptions", TEXT_LIST),
    in_all_specs("options", TEXT_LIST),
    in_all_specs("uuid", Text),
    in_all_specs("wipeVolume", Boolean),
]);
const CLEVIS: FieldType = Object(&[
    in_all_specs("custom", CLEVIS_CUSTOM),
    in_all_specs("tang", List(&TANG)),
    in_all_specs("threshold", Integer),
    in_all_specs("tpm2", Boolean),
]);
const CLEVIS_CUSTOM: FieldType = Object(&[
    in_all_specs("config", Text),
    in_all_specs("needsNetwork", Boolean),
    in_all_specs("pin", Text),
]);
const TANG: FieldType = Object(&[
    from_spec_3(4, "advertisement", Text),
    in_all_specs("thumbprint", Text),
    in_all_specs("url", Text),
]);

/// Returns `config` as Ignition sees it: keys in their canonical case, without unknown keys.
/// Values of the wrong type are reported and become `null`.
pub(crate) fn decode_config(config: &Field, spec: SpecVersion, report: &mut Report) -> Value {
    decode_value(config, CONFIG, spec, report)
}

fn decode_value(
    field: &Field,
    field_type: FieldType,
    spec: SpecVersion,
    report: &mut Report,
) -> Value {
    match (field_type, field.value) {
        (_, Value::Null) | (Text, Value::String(_)) | (Boolean, Value::Bool(_)) => {
            field.value.clone()
        }
        (Integer, Value::Number(number)) if let Some(integer) = convert_to_integer(number) => {
            integer.into()
        }
        (List(item_type), Value::Array(_)) => {
            field.iter_items().map(|item| decode_value(&item, *item_type, spec, report)).collect()
        }
        (Object(properties), Value::Object(_)) => decode_object(field, properties, spec, report),
        _ => {
            report_wrong_type(field, field_type, report);
            Value::Null
        }
    }
}

/// Kubernetes converts the YAML float `1.0` to the JSON integer `1`.
fn convert_to_integer(number: &serde_json::Number) -> Option<i64> {
    let float = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e18);
    number.as_i64().or(float.map(|float| float as i64))
}

fn decode_object(
    field: &Field,
    properties: &[Property],
    spec: SpecVersion,
    report: &mut Report,
) -> Value {
    let mut decoded = Map::new();
    for (key, entry) in field.iter_entries() {
        let property = properties.iter().find(|property| {
            property.name.eq_ignore_ascii_case(key) && property.specs.contains(&spec)
        });
        match property {
            Some(property) => {
                let value = decode_value(&entry, property.field_type, spec, report);
                decoded.insert(property.name.to_owned(), value);
            }
            None => report_unknown_key(key, &entry, properties, spec, report),
        }
    }
    Value::Object(decoded)
}

fn report_wrong_type(field: &Field, expected_type: FieldType, report: &mut Report) {
    let (type_name, help) = match expected_type {
        Text => ("a string", "put the value in quotes"),
        Integer => ("an integer", "write the number without quotes; a mode needs a leading zero"),
        Boolean => ("a boolean", "write true or false without quotes"),
        List(_) => ("a list", "start each item with `- `"),
        Object(_) => ("a mapping", "write `key: value` entries under it"),
    };
    let message = format!("`{}` must be {type_name}", field.path);
    report.add_error(&MACHINE_CONFIG_REJECTED, field.location().with_key_focus(), message, help);
}

fn report_unknown_key(
    key: &str,
    field: &Field,
    properties: &[Property],
    spec: SpecVersion,
    report: &mut Report,
) {
    // Configs converted from spec 2 often keep `networkd: {}` and `filesystem: root`, harmlessly.
    if !is_nonzero(field) || (key == "filesystem" && field.value == "root") {
        return;
    }
    let supported = properties.iter().filter(|property| property.specs.contains(&spec));
    let later_property =
        properties.iter().find(|property| property.name == key && property.specs.start > spec);
    let help = if let Some(Property { specs, .. }) = later_property {
        format!("set ignition.version to {}.{}.0 or later", specs.start.0, specs.start.1)
    } else if ["inline", "local"].contains(&key) {
        "this is Butane syntax; use a `.bu` file, or a data: URL in `source`".to_owned()
    } else if let Some(name) = find_closest_match(key, supported.map(|property| property.name)) {
        format!("did you mean `{name}`?")
    } else {
        "remove it".to_owned()
    };
    let message = format!("Ignition spec {}.{}.0 ignores `{}`", spec.0, spec.1, field.path);
    report.add_warning(&MACHINE_CONFIG_UNUSED, field.location().with_key_focus(), message, help);
}

//! The `Name=true` entries of `featureGates`.

/// The feature set that enables only the listed gates.
pub(crate) const CUSTOM_FEATURE_SET: &str = "CustomNoUpgrade";

/// A gate's name and whether it is enabled. Accepts the values of Go's `strconv.ParseBool`.
pub(crate) fn parse_feature_gate(entry: &str) -> Option<(&str, bool)> {
    match entry.split_once('=')? {
        (name, "1" | "t" | "T" | "true" | "True" | "TRUE") => Some((name, true)),
        (name, "0" | "f" | "F" | "false" | "False" | "FALSE") => Some((name, false)),
        _ => None,
    }
}

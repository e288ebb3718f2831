//! Whether the release's nodes support the spec version of each Ignition config.

use super::context::DirectoryContext;
use crate::base::diagnostics::{Report, Severity, rules};
use crate::model::ignition::config::{IgnitionConfig, parse_spec_version};
use crate::model::release::Release;

rules! {
    IGNITION_SPEC = "ignition-spec": "An Ignition config uses a spec version that the release's nodes do not support.";
}

pub(super) fn check_ignition_specs(directory: &DirectoryContext, report: &mut Report) {
    let files = directory.files.iter();
    for (path, file) in files.filter(|(path, _)| path.ends_with(".ign") && !path.contains('/')) {
        let Ok(config) = IgnitionConfig::parse(&file.bytes) else {
            let format = "an Ignition config in UTF-8 without a byte order mark";
            directory.report_corrupt_file(path, format, report);
            continue;
        };
        let version = config.spec_version();
        if let Some(release) = &directory.release
            && let Some(severity) = rate_unsupported_spec(version, release)
        {
            let message = format!(
                "{path} uses Ignition spec {version:?}, which release {} does not support",
                release.minor_version()
            );
            let help = format!(
                "use spec {}, or generate the file with that release's installer",
                release.ignition_spec()
            );
            report.add_finding(
                severity,
                &IGNITION_SPEC,
                directory.locate_file(path),
                message,
                help,
            );
        }
    }
}

/// The severity of using spec `version` on `release`; `None` if it is supported.
fn rate_unsupported_spec(version: &str, release: &Release) -> Option<Severity> {
    let Some(actual) = parse_spec_version(version) else { return Some(Severity::Error) };
    let default = parse_spec_version(release.ignition_spec())?;
    if actual.0 != default.0 {
        return Some(Severity::Error);
    }
    // A boot image may support a newer spec than its release's machine-config operator.
    (actual > release.newest_ignition_spec().max(default)).then_some(Severity::Warning)
}

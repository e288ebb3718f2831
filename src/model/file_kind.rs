//! Recognizes the files that administrators already have, so that a command that is given the wrong
//! one can say what it is and what to run.

use std::path::Path;

use crate::base::diagnostics::{Report, rules};
use crate::base::template::quote_shell_argument;
use crate::base::yaml::{Document, Location, is_same_identifier};

rules! {
    WRONG_FILE_KIND = "wrong-file-kind": "A command was given another kind of file than it reads, such as an agent-config.yaml in place of a cluster file.";
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Cluster,
    InstallConfig,
    AgentConfig,
    HelperNodeVars,
    ImageSetConfiguration,
    NodeCsv,
}

impl FileKind {
    /// The kind of a YAML document, even of an invalid one.
    pub(crate) fn from_document(document: &Document) -> Option<Self> {
        let root = &document.value;
        let keys = || root.as_object().into_iter().flat_map(|entries| entries.keys());
        let has_key = |name: &str| keys().any(|key| is_same_identifier(key, name));
        let api_version = root["apiVersion"].as_str().unwrap_or_default();
        if api_version.contains("oc-upi") {
            return Some(Self::Cluster);
        }
        match root["kind"].as_str() {
            Some("AgentConfig") => return Some(Self::AgentConfig),
            Some("ImageSetConfiguration") => return Some(Self::ImageSetConfiguration),
            _ => {}
        }
        if has_key("rendezvousIP") {
            Some(Self::AgentConfig)
        } else if has_key("metadata") {
            (api_version == "v1" && !has_key("kind")).then_some(Self::InstallConfig)
        } else if root["helper"].is_object() || !root["dns"]["clusterid"].is_null() {
            Some(Self::HelperNodeVars)
        } else {
            let cluster_keys = ["release", "extends", "nodes", "nodeDefaults"];
            let is_cluster = root["platform"].is_string()
                || (!has_key("kind") && cluster_keys.into_iter().any(has_key));
            is_cluster.then_some(Self::Cluster)
        }
    }

    /// The kind with its article, for messages.
    pub(crate) fn describe_kind(self) -> &'static str {
        match self {
            Self::Cluster => "a cluster file",
            Self::InstallConfig => "an install-config.yaml",
            Self::AgentConfig => "an agent-config.yaml of the agent-based installer",
            Self::HelperNodeVars => "a vars.yaml of ocp4-helpernode",
            Self::ImageSetConfiguration => "an ImageSetConfiguration of oc-mirror",
            Self::NodeCsv => "a CSV file",
        }
    }

    /// What to do with a file of this kind.
    pub(crate) fn format_usage(self, file_name: &str) -> String {
        let file = quote_shell_argument(file_name);
        match self {
            Self::Cluster => format!(
                "validate it with `oc-upi check {file}`, or build it with `oc-upi build -f {file} \
                 --dir DIR`"
            ),
            Self::InstallConfig => format!("import it with `oc-upi init --from {file}`"),
            Self::AgentConfig | Self::HelperNodeVars => format!(
                "import it with `oc-upi init --from {file}`; add `--from install-config.yaml` if \
                 you have one"
            ),
            Self::ImageSetConfiguration => format!(
                "run `oc-upi mirror copy --config {file}`, or `mirror save` or `mirror verify` \
                 with that option; or set `mirror.imageSet` in the cluster file to its path"
            ),
            Self::NodeCsv => "list it in the cluster file as `nodes: [{file: PATH}]`; `oc-upi \
                              init` creates a cluster file"
                .to_owned(),
        }
    }

    /// The error for a file of this kind where `expected`, such as "a cluster file", is required.
    pub(crate) fn to_report(self, file_name: &str, expected: &str) -> Report {
        let mut report = Report::default();
        let message = format!("{file_name} is {}, not {expected}", self.describe_kind());
        let location = Location::from_file(file_name);
        report.add_error(&WRONG_FILE_KIND, location, message, self.format_usage(file_name));
        report
    }
}

/// Fails if `document` is of a known kind that is not in `accepted`.
pub(crate) fn ensure_file_kind(
    document: &Document,
    accepted: &[FileKind],
    expected: &str,
) -> Result<(), Report> {
    match FileKind::from_document(document) {
        Some(kind) if !accepted.contains(&kind) => {
            Err(kind.to_report(&document.source.name, expected))
        }
        _ => Ok(()),
    }
}

/// Fails if `file_name` is that of a CSV file, which would otherwise get a YAML syntax error.
pub(crate) fn ensure_not_csv(file_name: &str, expected: &str) -> Result<(), Report> {
    let extension = Path::new(file_name).extension().unwrap_or_default();
    if ["csv", "tsv"].iter().any(|name| extension.eq_ignore_ascii_case(name)) {
        return Err(FileKind::NodeCsv.to_report(file_name, expected));
    }
    Ok(())
}

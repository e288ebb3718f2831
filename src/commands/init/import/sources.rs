//! Reads the files of `init --from`, and recognizes the kind of each.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::helper_node;
use crate::base::diagnostics::Report;
use crate::base::secret::register_secrets_in_tree;
use crate::base::yaml::{Document, SourceFile};
use crate::model::file_kind::{FileKind, ensure_not_csv};
use crate::model::release::Release;

const EXPECTED_FILES: &str =
    "an install-config.yaml, an agent-config.yaml or a helpernode vars.yaml";

#[derive(Default)]
pub(crate) struct ImportSources {
    pub(super) install_config: Option<Document>,
    pub(super) agent_config: Option<Document>,
    pub(super) helper_node_vars: Option<Document>,
    /// The cluster file only refers to an ImageSetConfiguration.
    pub(super) image_set_path: Option<String>,
}

impl ImportSources {
    pub(crate) fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut sources = Self::default();
        let mut image_set = None;
        for path in paths {
            ensure_not_csv(&path.to_string_lossy(), EXPECTED_FILES)?;
            let source = SourceFile::from_path(path)?;
            let document = source.parse_first_document_with_spans().map_err(Report::from)?;
            register_secrets_in_tree(&document.value);
            // The rules of install-config say best what is wrong with an unrecognized file.
            let kind = FileKind::from_document(&document).unwrap_or(FileKind::InstallConfig);
            let slot = match kind {
                FileKind::InstallConfig => &mut sources.install_config,
                FileKind::AgentConfig => &mut sources.agent_config,
                FileKind::HelperNodeVars => &mut sources.helper_node_vars,
                FileKind::ImageSetConfiguration if paths.len() > 1 => &mut image_set,
                FileKind::ImageSetConfiguration | FileKind::Cluster | FileKind::NodeCsv => {
                    bail!(kind.to_report(&source.name, EXPECTED_FILES))
                }
            };
            // The installer ignores further documents of an install-config, too.
            ensure!(
                kind == FileKind::InstallConfig
                    || source.parse_documents_with_spans().map_err(Report::from)?.len() == 1,
                "{} has several YAML documents; put each in its own file, and repeat --from",
                source.name
            );
            if let Some(first) = slot.replace(document) {
                bail!(
                    "{} and {} are each read as {}; pass --from once for each kind of file",
                    first.source.name,
                    source.name,
                    kind.describe_kind()
                );
            }
        }
        if let Some((agent, helper)) =
            sources.agent_config.as_ref().zip(sources.helper_node_vars.as_ref())
        {
            bail!(
                "{} and {} both list the hosts; pass only one of them to --from",
                agent.source.name,
                helper.source.name
            );
        }
        sources.image_set_path = image_set.map(|document| document.source.name.clone());
        Ok(sources)
    }

    pub(crate) fn has_install_config(&self) -> bool {
        self.install_config.is_some()
    }

    pub(super) fn require_install_config(&self) -> Result<&Document> {
        self.install_config.as_ref().context("no --from file is an install-config.yaml")
    }

    pub(crate) fn find_cluster_name(&self) -> Option<&str> {
        find_text(&self.agent_config, "metadata.name")
            .or(find_text(&self.helper_node_vars, "dns.clusterid"))
    }

    pub(crate) fn find_base_domain(&self) -> Option<&str> {
        find_text(&self.helper_node_vars, "dns.domain")
    }

    pub(crate) fn find_release(&self) -> Option<Release> {
        helper_node::find_release(&self.helper_node_vars.as_ref()?.get_field("ocp_installer"))
    }
}

fn find_text<'a>(document: &'a Option<Document>, path: &str) -> Option<&'a str> {
    document.as_ref()?.get_field(path).as_str()
}

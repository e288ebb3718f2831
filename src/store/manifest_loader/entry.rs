//! Reads the file or directory that one field of cluster.yaml names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::discovery::{
    InputKind, ManifestInput, find_manifest_inputs, get_file_name, get_parent_directory,
    has_extension,
};
use super::template::render_template;
use super::tools::{collect_referenced_paths, run_butane, run_kustomize};
use super::variables::TemplateVariables;
use crate::base::diagnostics::{Report, SYNTAX, rules};
use crate::base::parallel::map_in_parallel;
use crate::base::paths::MANIFEST_EXTENSIONS;
use crate::base::text_file;
use crate::base::yaml::{Field, SourceFile};
use crate::model::cluster::Cluster;
use crate::model::cluster::content::ManifestOptions;
use crate::model::file_kind::FileKind;
use crate::model::kubernetes::addons::Addon;
use crate::model::kubernetes::object::{KubernetesObject, ObjectOrigin};
use crate::model::kubernetes::parse::parse_objects;

rules! {
    UNREADABLE_MANIFESTS = "unreadable-manifests": "A file or directory of manifests is missing, is not text or contains no manifests.";
}

const BUTANE_EXTENSIONS: [&str; 2] = ["bu", "butane"];
const JINJA_EXTENSIONS: [&str; 3] = ["j2", "jinja", "jinja2"];

pub(super) struct EntryReader<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) field: &'a Field<'a>,
    pub(super) options: Option<&'a ManifestOptions>,
    /// `None` if no file of the entry is a template.
    pub(super) variables: Option<&'a TemplateVariables>,
}

#[derive(Default)]
struct LoadedInput {
    objects: Vec<KubernetesObject>,

    /// Included templates, Kustomize bases and Butane's local files.
    referenced_paths: BTreeSet<PathBuf>,
    report: Report,
}

impl EntryReader<'_> {
    pub(super) fn read_addons(&self, path: &Path, report: &mut Report) -> Vec<Addon> {
        let root = self.cluster.inputs.register_path(path);
        let inputs = self.list_inputs(&root).unwrap_or_else(|error| {
            self.report_unreadable(&error, report);
            Vec::new()
        });
        let mut addons = Vec::new();
        for result in map_in_parallel(&inputs, |input| self.load_input(input)) {
            let loaded = result.unwrap_or_else(|error| {
                self.report_unreadable(&error, report);
                LoadedInput::default()
            });
            for path in &loaded.referenced_paths {
                self.cluster.inputs.register_path(path);
            }
            report.append_report(loaded.report);

            addons.extend(loaded.objects.into_iter().map(Addon::new));
        }
        addons
    }

    fn report_unreadable(&self, error: &anyhow::Error, report: &mut Report) {
        let help = "list YAML, JSON, .j2 or .bu files, directories of them or Kustomize \
                    directories; relative paths start at the directory of the file that has them";
        report.add_error(&UNREADABLE_MANIFESTS, self.field, format!("{error:#}"), help);
    }

    fn list_inputs(&self, root: &Path) -> Result<Vec<ManifestInput>> {
        let mut inputs = find_manifest_inputs(root)?;
        inputs.retain(|input| {
            input.kind != InputKind::File || input.path == root || has_manifest_name(&input.path)
        });
        ensure!(!inputs.is_empty(), "{} contains no manifests", self.format_path(root));
        Ok(inputs)
    }

    /// Formats `path` relative to the working directory, like the name of the cluster file.
    fn format_path(&self, path: &Path) -> String {
        let cluster_directory = get_parent_directory(Path::new(&self.cluster.document.source.name));
        match path.strip_prefix(self.cluster.inputs.directory()) {
            Ok(relative_path) => cluster_directory.join(relative_path).display().to_string(),
            Err(_) => path.display().to_string(),
        }
    }

    fn load_input(&self, input: &ManifestInput) -> Result<LoadedInput> {
        match input.kind {
            InputKind::File => self.load_file(&input.path),
            InputKind::Kustomization => self.load_kustomization(&input.path),
            InputKind::Chart => bail!(
                "{} is a Helm chart; save the output of `helm template`, and list that file",
                self.format_path(&input.path)
            ),
        }
    }

    fn load_kustomization(&self, path: &Path) -> Result<LoadedInput> {
        let mut loaded = LoadedInput::default();
        let config = text_file::read_text_file(path)?;
        collect_referenced_paths(&config, get_parent_directory(path), &mut loaded.referenced_paths);
        let arguments = self.options.map_or(&[][..], |options| &options.kustomize_arguments);
        loaded.objects =
            run_kustomize(path, &self.format_path(path), arguments, &mut loaded.report);
        Ok(loaded)
    }

    fn load_file(&self, path: &Path) -> Result<LoadedInput> {
        let mut loaded = LoadedInput::default();
        let directory = get_parent_directory(path);
        let mut source = SourceFile::new(self.format_path(path), text_file::read_text_file(path)?);
        let mut origin = ObjectOrigin::UserFile;
        let mut has_secret = false;
        if let Some(variables) = self.variables.filter(|_| self.is_template(path)) {
            if !variables.is_complete {
                return Ok(loaded);
            }
            let Some(rendered) =
                render_template(&source, directory, variables, &mut loaded.report)?
            else {
                return Ok(loaded);
            };
            source = rendered.source;
            origin = rendered.origin;
            has_secret = rendered.has_secret;
            loaded.referenced_paths = rendered.included_paths;
        }
        if has_extension(strip_jinja_extension(path), &BUTANE_EXTENSIONS) {
            collect_referenced_paths(&source.text, directory, &mut loaded.referenced_paths);
            loaded.objects = run_butane(&source, directory, &mut loaded.report);
            ensure!(
                loaded.objects.iter().all(KubernetesObject::has_type),
                "Butane did not generate a MachineConfig from {}; set `variant: openshift`",
                source.name
            );
        } else {
            loaded.objects = parse_objects(&source, &origin, &mut loaded.report);
        }
        if let Some(kind) =
            loaded.objects.first().and_then(|object| FileKind::from_document(&object.document))
            && matches!(kind, FileKind::AgentConfig | FileKind::ImageSetConfiguration)
        {
            loaded.objects.clear();
            loaded.report.append_report(kind.to_report(&source.name, "a manifest"));
        }
        if has_secret {
            redact_syntax_errors(&mut loaded.report);
        }
        Ok(loaded)
    }

    fn is_template(&self, path: &Path) -> bool {
        has_extension(path, &JINJA_EXTENSIONS)
            || self.options.is_some_and(|options| options.variables.is_some())
    }
}

/// The parser may quote part of a secret, such as a key or a tag that it contains.
fn redact_syntax_errors(report: &mut Report) {
    for finding in report.findings.iter_mut().filter(|finding| finding.rule == &SYNTAX) {
        "the template's output is not valid YAML".clone_into(&mut finding.message);
        finding.help.push_str("; quote the value of a variable with `| to_json`");
    }
}

fn strip_jinja_extension(path: &Path) -> &Path {
    path.file_stem().filter(|_| has_extension(path, &JINJA_EXTENSIONS)).map_or(path, Path::new)
}

/// An Ansible role's `templates/` also has files such as `nginx.conf.j2`, and `_partial.j2`.
fn has_manifest_name(path: &Path) -> bool {
    let output_name = strip_jinja_extension(path);
    let has_known_extension = has_extension(output_name, &MANIFEST_EXTENSIONS)
        || has_extension(output_name, &BUTANE_EXTENSIONS);
    if !has_extension(path, &JINJA_EXTENSIONS) {
        return has_known_extension;
    }
    !get_file_name(path).starts_with('_')
        && (has_known_extension || output_name.extension().is_none())
}

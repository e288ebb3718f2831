//! Creates a cluster file: a commented starter, or one imported from another installer's files.

mod host_network;
mod import;
mod lab;
mod settings;
mod starter;

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use time::OffsetDateTime;

pub(crate) use self::host_network::{HostNetwork, detect_host_networks};
use self::import::OmittedField;
pub(crate) use self::import::{ImportBase, ImportSources};
pub(crate) use self::lab::{LabLayout, LabNetwork, LabNode, Topology};
pub(crate) use self::settings::{BasicSettings, get_default_release};
pub(crate) use self::starter::{StarterMachines, StarterOptions};
use crate::base::diagnostics::Report;
use crate::base::environment::Environment;
use crate::base::file_set::{FileEntry, FileMode, FileSet};
use crate::base::text_file;
use crate::base::yaml::SourceFile;
use crate::model::cluster::examples::report_example_values;
use crate::model::cluster::schema;
use crate::store::cluster_file::parse_cluster;

/// The JSON Schema, which the first line of a new cluster file points editors at.
const SCHEMA_FILE_NAME: &str = "cluster.schema.json";

/// What a new cluster file is generated from.
pub(crate) enum InitSource {
    Starter(StarterOptions),
    Import(Box<ImportSources>, ImportBase),
}

pub(crate) struct InitResult {
    pub created_paths: Vec<PathBuf>,
    /// Warnings about example values in the new file.
    pub report: Report,
    pub omitted_fields: Vec<OmittedField>,
    /// What the user must still provide or decide, as instructions.
    pub next_steps: Vec<String>,
}

struct GeneratedFiles {
    files: FileSet,
    omitted_fields: Vec<OmittedField>,
    next_steps: Vec<String>,
}

/// Writes the cluster file, the files that it refers to and the schema, or none of them.
pub(crate) fn create_cluster_file(
    destination: &InitDestination,
    source: &InitSource,
    environment: &Environment,
    now: OffsetDateTime,
) -> Result<InitResult> {
    let GeneratedFiles { mut files, omitted_fields, next_steps } = match source {
        InitSource::Starter(options) => starter::render_starter(options, destination, environment)?,
        InitSource::Import(sources, base) => {
            import::import_sources(sources, base, destination, environment, now)?
        }
    };
    let name = destination.directory.join(&destination.name).display().to_string();
    let text = text_file::decode_text(files.get(&destination.name).unwrap_or_default())?;
    let cluster =
        parse_cluster(&SourceFile::new(name, text), destination.directory.clone(), environment)?;
    let mut report = Report::default();
    report_example_values(&cluster, &mut report);
    // Cluster files in one directory share the schema.
    if destination.directory.join(SCHEMA_FILE_NAME).symlink_metadata().is_err() {
        files.add_json(SCHEMA_FILE_NAME, FileMode::Public, &schema::generate_editor_schema());
    }
    let created_paths = create_files(&destination.directory, &files)?;
    Ok(InitResult { created_paths, report, omitted_fields, next_steps })
}

/// The path of a cluster file that does not exist yet.
pub(crate) struct InitDestination {
    pub directory: PathBuf,
    name: String,
}

impl InitDestination {
    pub(crate) fn new(path: &Path) -> Result<Self> {
        let name = path.file_name().and_then(|name| name.to_str());
        let name = name
            .with_context(|| format!("-f {} does not end in a UTF-8 file name", path.display()))?;
        ensure!(path.symlink_metadata().is_err(), describe_existing_file(path));
        Ok(Self { directory: path.parent().unwrap_or(path).to_owned(), name: name.to_owned() })
    }

    /// The name of a related file, such as `lab.ca.pem` for `lab.yaml`.
    fn get_sibling_name(&self, suffix: &str) -> String {
        let stem = self.name.rsplit_once('.').map_or(self.name.as_str(), |(stem, _)| stem);
        format!("{stem}.{suffix}")
    }
}

fn describe_existing_file(path: &Path) -> String {
    format!("{} exists and is never overwritten; move it, or choose a name with -f", path.display())
}

fn create_files(directory: &Path, files: &FileSet) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(directory).with_context(|| format!("creating {}", directory.display()))?;
    let mut created_paths = Vec::new();
    for (name, file) in files.iter() {
        let path = directory.join(name);
        if let Err(error) = create_file(&path, file, &mut created_paths) {
            // A failure to clean up must not replace the original error.
            created_paths.iter().for_each(|created| drop(fs::remove_file(created)));
            return Err(match error.kind() {
                ErrorKind::AlreadyExists => anyhow!(describe_existing_file(&path)),
                _ => anyhow!(error).context(format!("writing {}", path.display())),
            });
        }
    }
    Ok(created_paths)
}

fn create_file(path: &Path, file: &FileEntry, created_paths: &mut Vec<PathBuf>) -> io::Result<()> {
    // The only subdirectory is that of the secrets.
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    let mode = file.mode.permission_bits();
    let mut created = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    created_paths.push(path.to_owned());
    created.write_all(&file.bytes)
}

//! Values that cluster.yaml takes from other files or from the environment.
//!
//! Every `{file:}` and `{env:}` goes through [`ClusterInputs`], which registers the value as a
//! secret whatever field it is for. Only certificates and public keys are exempt.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::node_csv;
use crate::base::diagnostics::{Report, UNREADABLE};
use crate::base::secret::{has_credential_shape, remove_public_material};
use crate::base::text_file;
use crate::base::yaml::Field;

/// Where a value is read from.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum SecretSource {
    /// A file, relative to the cluster file that specifies it.
    File(#[schemars(with = "super::schema::format::Path")] PathBuf),
    /// An environment variable.
    Env(String),
    /// What the parser puts in place of a password in a node CSV.
    #[schemars(skip)]
    CsvCell(CsvCell),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CsvCell {
    pub file: PathBuf,
    /// The `name` cell of the row.
    pub node: String,
    pub column: String,
}

impl CsvCell {
    fn describe_cell(&self) -> String {
        format!("`{}` of node {} in {}", self.column, self.node, self.file.display())
    }
}

impl SecretSource {
    /// The source that `value` specifies, if it is exactly `{file: PATH}` or `{env: NAME}`.
    pub(crate) fn from_value(value: &Value) -> Option<Self> {
        value.is_object().then(|| Self::deserialize(value).ok()).flatten()
    }

    /// As [`Self::from_value`], and also for a name that YAML reads as a boolean or a number.
    pub(crate) fn from_field(field: &Field) -> Option<Self> {
        let (key, value) = field.iter_entries().next()?;
        if field.iter_entries().count() == 1
            && (value.value.is_boolean() || value.value.is_number())
        {
            return Self::from_value(&serde_json::json!({key: value.location().get_raw_scalar()?}));
        }
        Self::from_value(field.value)
    }

    /// Every source in `field` and below it, with the field that specifies it.
    pub(crate) fn find_all<'a>(field: &Field<'a>) -> Vec<(Field<'a>, Self)> {
        if let Some(source) = Self::from_field(field) {
            return vec![(field.clone(), source)];
        }
        let children = field.iter_items().chain(field.iter_entries().map(|(_, child)| child));
        children.flat_map(|child| Self::find_all(&child)).collect()
    }

    pub(crate) fn is_environment_variable(&self) -> bool {
        matches!(self, Self::Env(_))
    }

    /// The path or name, if it looks like the secret itself, pasted or expanded by mistake.
    fn find_pasted_secret(&self) -> Option<&str> {
        match self {
            Self::File(path) => path.to_str().filter(|path| {
                // The directory of a base file may precede it.
                path.contains(['\n', '{'])
                    || has_credential_shape(path)
                    || path.split('/').any(has_credential_shape)
            }),
            Self::CsvCell(_) => None,
            Self::Env(name) => {
                let bare_name = name.trim_start_matches(['$', '{']).trim_end_matches('}');
                let is_name =
                    bare_name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_');
                (!is_name).then_some(name)
            }
        }
    }
}

/// Text that is written inline or read from a source.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum TextInput {
    Inline(String),
    External(SecretSource),
}

/// Access to the files and environment variables that a cluster file refers to.
pub(crate) trait InputReader: Send + Sync {
    fn read_file(&self, path: &Path) -> Result<Vec<u8>>;
    fn read_variable(&self, name: &str) -> Result<String>;
    fn get_home_directory(&self) -> Option<PathBuf>;

    /// A path that is the same for every spelling of one file.
    fn canonicalize_path(&self, path: PathBuf) -> PathBuf {
        path
    }
}

/// The error is kept as text, since each field that uses the source reports it.
type CachedInput = Result<Arc<[u8]>, String>;

/// The inputs of one cluster file. Each is read at most once, so that a run sees one value and a
/// pipe works as a file.
pub(crate) struct ClusterInputs {
    directory: PathBuf,
    reader: Box<dyn InputReader>,
    cache: Mutex<BTreeMap<SecretSource, CachedInput>>,
    registered_paths: Mutex<BTreeSet<PathBuf>>,
}

impl ClusterInputs {
    /// `directory` is the base of relative paths.
    pub(crate) fn new(directory: PathBuf, reader: impl InputReader + 'static) -> Arc<Self> {
        Arc::new(Self {
            directory,
            reader: Box::new(reader),
            cache: Mutex::default(),
            registered_paths: Mutex::default(),
        })
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    /// Resolves `path` against the cluster file's directory, or `~/` against the home directory.
    pub(crate) fn resolve_path(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.reader.get_home_directory()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.directory.join(path),
        }
    }

    /// As [`Self::resolve_path`], and resolves symbolic links and `..`.
    pub(super) fn canonicalize_path(&self, path: &Path) -> PathBuf {
        self.reader.canonicalize_path(self.resolve_path(path))
    }

    /// The bytes of a file that is no secret, such as a base file or a node CSV.
    pub(crate) fn read_included_file(&self, path: &Path) -> Result<Arc<[u8]>> {
        self.read_cached(&SecretSource::File(path.to_owned())).map_err(|message| anyhow!(message))
    }

    /// Records an input that is read by other means, such as an included template, and returns
    /// its resolved path.
    pub(crate) fn register_path(&self, path: &Path) -> PathBuf {
        let resolved = self.resolve_path(path);
        let mut paths = self.registered_paths.lock().unwrap_or_else(PoisonError::into_inner);
        paths.insert(resolved.clone());
        resolved
    }

    pub(super) fn list_registered_paths(&self) -> BTreeSet<PathBuf> {
        self.registered_paths.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The exact bytes of `source`, which `field` specifies. They may be empty.
    pub(crate) fn read_bytes(&self, source: &SecretSource, field: &Field) -> Result<Arc<[u8]>> {
        let read = self.read_cached(source);
        if read.is_err()
            && let Some(pasted) = source.find_pasted_secret()
        {
            field.location().register_substituted_secret(pasted);
            bail!("`{}` must specify a file or a variable name, not the value itself", field.path);
        }
        let bytes = read.map_err(|message| anyhow!(message))?;
        if let Ok(text) = text_file::decode_text(&bytes) {
            let secret = remove_public_material(&text);
            if !secret.trim().is_empty() {
                field.location().register_substituted_secret(&secret);
            }
        }
        Ok(bytes)
    }

    /// The text of `source`, with `\n` line endings and without final newlines. If it is
    /// unreadable or empty, reports an error at `field`.
    pub(crate) fn read_source(
        &self,
        source: &SecretSource,
        field: &Field,
        report: &mut Report,
    ) -> Option<String> {
        let help = match source {
            SecretSource::File(_) => {
                "check the path, which starts at the directory of the file that has it"
            }
            SecretSource::CsvCell(_) => "restore the cell, or run `oc-upi build` to apply the edit",
            SecretSource::Env(_) => "export the variable, or use `{file: PATH}`",
        };
        let text = self.try_read_source(source, field);
        text.map_err(|error| report.add_error(&UNREADABLE, field, format!("{error:#}"), help)).ok()
    }

    fn try_read_source(&self, source: &SecretSource, field: &Field) -> Result<String> {
        let bytes = self.read_bytes(source, field)?;
        let subject = match source {
            SecretSource::File(path) => path.display().to_string(),
            SecretSource::Env(name) => format!("environment variable {name}"),
            SecretSource::CsvCell(cell) => cell.describe_cell(),
        };
        let text =
            text_file::read_text_stream(&*bytes).with_context(|| format!("reading {subject}"))?;
        ensure!(!text.trim().is_empty(), "{subject} is empty");
        // Editors and `echo` end a file with a newline that is not part of a password.
        Ok(text.trim_end_matches('\n').to_owned())
    }

    fn read_cached(&self, source: &SecretSource) -> CachedInput {
        match source {
            SecretSource::File(path) => {
                let path = self.register_path(path);
                self.read_once(SecretSource::File(path.clone()), || self.reader.read_file(&path))
            }
            SecretSource::Env(name) => self.read_once(source.clone(), || {
                self.reader.read_variable(name).map(String::into_bytes)
            }),
            SecretSource::CsvCell(cell) => {
                if !self.lock_cache().contains_key(source) {
                    self.cache_secret_cells(&cell.file).map_err(|error| format!("{error:#}"))?;
                }
                self.read_once(source.clone(), || bail!("{} does not exist", cell.describe_cell()))
            }
        }
    }

    fn read_once(&self, key: SecretSource, read: impl FnOnce() -> Result<Vec<u8>>) -> CachedInput {
        let read_shared = || read().map(Arc::from).map_err(|error| format!("{error:#}"));
        self.lock_cache().entry(key).or_insert_with(read_shared).clone()
    }

    /// Caches all secrets of a node CSV, so that it is parsed once and not for each node.
    fn cache_secret_cells(&self, path: &Path) -> Result<()> {
        let cells = node_csv::read_secret_cells(path, &self.read_included_file(path)?)?;
        let entries = cells
            .into_iter()
            .map(|(cell, text)| (SecretSource::CsvCell(cell), Ok(text.into_bytes().into())));
        self.lock_cache().extend(entries);
        Ok(())
    }

    fn lock_cache(&self) -> MutexGuard<'_, BTreeMap<SecretSource, CachedInput>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An [`InputReader`] over fixed values, for clusters that are not on disk.
#[derive(Default)]
pub(crate) struct MemoryReader {
    pub files: BTreeMap<PathBuf, Vec<u8>>,
}

impl InputReader for MemoryReader {
    fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        self.files.get(path).cloned().with_context(|| format!("{} does not exist", path.display()))
    }

    fn read_variable(&self, name: &str) -> Result<String> {
        bail!("environment variable {name} is not set")
    }

    fn get_home_directory(&self) -> Option<PathBuf> {
        None
    }
}

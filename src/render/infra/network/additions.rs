//! The user-owned files whose content is merged into the generated configs.
//!
//! They are merged at build time, not included by the servers, so that each config stays one file
//! to deploy and a zone's serial covers its additions.

use anyhow::{Context, Result};

use crate::base::file_set::{FileMode, FileSet};

pub(crate) const ADDITIONS_DIRECTORY: &str = "infra/additions";

pub(super) struct AdditionsFile {
    pub name: &'static str,
    /// Comments that explain the format.
    pub initial_text: &'static str,
}

impl AdditionsFile {
    pub(crate) fn format_path(&self) -> String {
        format!("{ADDITIONS_DIRECTORY}/{}", self.name)
    }
}

/// Declares the additions file whose initial text is `templates/network/additions/NAME`.
macro_rules! additions_file {
    ($name:literal) => {
        super::additions::AdditionsFile {
            name: $name,
            initial_text: include_str!(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/templates/network/additions/",
                $name
            )),
        }
    };
}
pub(super) use additions_file;

pub(super) struct Additions<'a> {
    existing_files: &'a FileSet,
    used_files: FileSet,
}

impl<'a> Additions<'a> {
    pub(crate) fn new(existing_files: &'a FileSet) -> Self {
        Self { existing_files, used_files: FileSet::default() }
    }

    /// The user's lines in `file`, each with its line number. Registers the file as an output.
    pub(crate) fn read_lines(&mut self, file: &AdditionsFile) -> Result<Vec<(usize, &'a str)>> {
        let lines = (1..).zip(self.read_text(file)?.lines());
        let is_user_line = |line: &str| {
            !line.trim().is_empty() && !file.initial_text.lines().any(|initial| initial == line)
        };
        Ok(lines.filter(|(_, line)| is_user_line(line)).collect())
    }

    /// The text of `file`. Registers the file as an output.
    pub(crate) fn read_text(&mut self, file: &AdditionsFile) -> Result<&'a str> {
        let path = file.format_path();
        let text = match self.existing_files.get(&path) {
            Some(bytes) => str::from_utf8(bytes).with_context(|| format!("{path} is not UTF-8"))?,
            None => file.initial_text,
        };
        self.used_files.add(path, FileMode::UserOwned, text);
        Ok(text)
    }

    pub(crate) fn into_files(self) -> FileSet {
        self.used_files
    }
}

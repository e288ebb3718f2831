//! `blockedImages`: regular expressions for the images that are not mirrored.

use anyhow::{Context, Result};
use regex::{Regex, RegexSet};

use super::checks::IMAGE_SET;
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::cluster::mirror::BlockedImage;

#[derive(Clone, Default)]
pub(crate) struct BlockedImages(RegexSet);

impl BlockedImages {
    pub(crate) fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        RegexSet::new(patterns).map(Self).context("compiling `blockedImages`")
    }

    /// Whether a pattern matches any part of `name`.
    pub(crate) fn matches_name(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

/// The line under `blockedImages:` that blocks exactly the image `name`.
pub(crate) fn format_blocked_entry(name: &str) -> String {
    format!("- name: '^{}$'", regex::escape(name).replace("\\-", "-").replace('\'', "''"))
}

/// `field` is the list that `entries` were read from.
pub(crate) fn check_blocked_images(entries: &[BlockedImage], field: &Field, report: &mut Report) {
    for (entry, field) in entries.iter().zip(field.iter_items()) {
        let cause = match Regex::new(entry.as_pattern()) {
            Ok(pattern) if pattern.is_match("") => "matches every image",
            Ok(_) => continue,
            Err(_) => "is not a regular expression",
        };
        let message = format!("`{}` {cause}", field.path);
        let help = "write a part of the image's name, such as `quay.io/team/.*`";
        report.add_error(&IMAGE_SET, field, message, help);
    }
}

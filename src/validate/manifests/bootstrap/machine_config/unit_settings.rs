//! The settings of a unit and its drop-ins, as systemd reads them.

use crate::base::yaml::Field;

#[derive(Default)]
pub(super) struct UnitSettings {
    assignments: Vec<Assignment>,
    pub(super) has_invalid_header: bool,
}

struct Assignment {
    section: String,
    key: String,
    value: String,
}

impl UnitSettings {
    /// Reads an entry of `systemd.units`: its contents, then its drop-ins in order of name.
    pub(super) fn from_unit(unit: &Field) -> Self {
        let mut dropins: Vec<_> = unit.get_child("dropins").iter_items().collect();
        dropins.sort_by_key(|dropin| dropin.get_child("name").as_text());
        let mut settings = Self::default();
        for unit_file in std::iter::once(unit).chain(&dropins) {
            settings.parse_file(unit_file.get_child("contents").as_text());
        }
        settings
    }

    fn parse_file(&mut self, contents: &str) {
        let mut section = String::new();
        for line in join_continued_lines(contents) {
            if let Some(header) = line.trim().strip_prefix('[') {
                self.has_invalid_header |= !header.ends_with(']');
                header.trim_end_matches(']').clone_into(&mut section);
            } else if let Some((key, value)) = line.split_once('=') {
                self.assignments.push(Assignment {
                    section: section.clone(),
                    key: key.trim().to_owned(),
                    value: value.trim().to_owned(),
                });
            }
        }
    }

    pub(super) fn iter_values(&self, section: &str, key: &str) -> impl Iterator<Item = &str> {
        self.assignments
            .iter()
            .filter(move |assignment| assignment.section == section && assignment.key == key)
            .map(|assignment| assignment.value.as_str())
    }

    /// The value of a scalar setting. An empty assignment unsets it.
    pub(super) fn get_last(&self, section: &str, key: &str) -> Option<&str> {
        self.iter_values(section, key).last().filter(|value| !value.is_empty())
    }

    pub(super) fn is_enabled(&self, section: &str, key: &str) -> bool {
        let value = self.get_last(section, key).unwrap_or_default().to_lowercase();
        ["1", "yes", "y", "true", "t", "on"].contains(&value.as_str())
    }

    /// Counts the items of the list that `keys` append to. An empty assignment clears the list.
    pub(super) fn count_list_items(&self, section: &str, keys: &[&str]) -> usize {
        self.assignments
            .iter()
            .rev()
            .filter(|assignment| assignment.section == section)
            .filter(|assignment| keys.contains(&assignment.key.as_str()))
            .take_while(|assignment| !assignment.value.is_empty())
            .count()
    }
}

/// Drops comments, and joins each line that ends with an unescaped backslash to the next.
fn join_continued_lines(contents: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut pending = String::new();
    let contents = contents.trim_start_matches('\u{feff}');
    for line in contents.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        pending.push_str(line);
        let backslash_count = line.len() - line.trim_end_matches('\\').len();
        if backslash_count % 2 == 1 {
            pending.pop();
            pending.push(' ');
        } else {
            lines.push(std::mem::take(&mut pending));
        }
    }
    lines.push(pending);
    lines
}

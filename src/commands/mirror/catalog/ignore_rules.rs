//! `.indexignore` files, which exclude files from a catalog with the patterns of `.gitignore`.

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

pub(crate) const IGNORE_FILE: &str = ".indexignore";

/// As in opm (joelanford/ignore 4eb9d534), the last pattern that matches a file or one of its directories decides. Unlike in
/// git, a file in an excluded directory can be included again, so each pattern is matched alone.
#[derive(Default)]
pub(crate) struct IgnoreRules(Vec<IgnorePattern>);

struct IgnorePattern {
    /// Empty, or ends in `/`.
    directory: String,
    matcher: Gitignore,
}

impl IgnoreRules {
    /// Adds the patterns of the file in `directory`. Parent directories must be added first.
    pub(crate) fn add_patterns(&mut self, directory: &str, text: &str) -> Result<()> {
        for line in text.lines().map(str::trim) {
            let matcher = GitignoreBuilder::new(".")
                .add_line(None, line)
                .and_then(|builder| builder.build())
                .with_context(|| format!("parsing the pattern {line:?}"))?;
            self.0.push(IgnorePattern { directory: directory.to_owned(), matcher });
        }
        Ok(())
    }

    pub(crate) fn is_ignored(&self, path: &str) -> bool {
        let last_match = self.0.iter().rev().find_map(|pattern| {
            let relative_path = path.strip_prefix(&pattern.directory)?;
            let result = pattern.matcher.matched_path_or_any_parents(relative_path, false);
            (!result.is_none()).then_some(result.is_ignore())
        });
        last_match.unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_matching_pattern_decides() {
        let mut rules = IgnoreRules::default();
        rules.add_patterns("", "# only data\n**/*\n!*.json\n!*.y?ml\n**/objects/*.json\n").unwrap();
        rules.add_patterns("a/", "/draft-[0-9].json\nold/\n").unwrap();
        for path in
            ["README.md", "a/OWNERS", "a/objects/x.json", "a/draft-1.json", "a/b/old/c.json"]
        {
            assert!(rules.is_ignored(path), "{path}");
        }
        for path in
            ["index.json", "a/catalog.yaml", "b/draft-1.json", "a/b/draft-1.json", "old/c.json"]
        {
            assert!(!rules.is_ignored(path), "{path}");
        }
    }

    #[test]
    fn supports_negated_classes_and_escapes() {
        let mut rules = IgnoreRules::default();
        rules.add_patterns("", "v[!a].json\n\\#notes\n").unwrap();
        for (path, expected) in [("vb.json", true), ("va.json", false), ("#notes", true)] {
            assert_eq!(rules.is_ignored(path), expected, "{path}");
        }
    }
}

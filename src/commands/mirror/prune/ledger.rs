//! The list of the tags that `copy` and `load` wrote, which are the only ones that `prune` deletes.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::commands::mirror::files::write_if_changed;
use crate::commands::mirror::target::MirrorTarget;
use crate::net::registry::{Digest, ImageReference};
use crate::store::bundle::ImageRole;

/// JSON Lines, so that concurrent runs can append and `oc apply -f DIR` skips the file.
const LEDGER_FILE: &str = "pushed-images.jsonl";

#[derive(Serialize, Deserialize)]
pub(crate) struct PushedImage {
    pub role: ImageRole,
    /// The repository and tag in the mirror.
    pub image: ImageReference,
    pub digest: Digest,
}

#[derive(Serialize, Deserialize)]
struct LedgerEntry {
    /// The mirror's release repository, which tells apart mirrors that share a registry.
    mirror: String,
    #[serde(flatten)]
    pushed: PushedImage,
}

pub(super) struct Ledger {
    path: PathBuf,
    entries: Vec<LedgerEntry>,
}

/// Appends the tags that were written to `target` to the ledger in `directory`.
pub(crate) fn record_pushed_tags(directory: &Path, target: &MirrorTarget) -> Result<()> {
    let images = target.take_pushed_images();
    if images.is_empty() {
        return Ok(());
    }
    let mirror = get_mirror_name(target);
    let entries = images.into_iter().map(|pushed| LedgerEntry { mirror: mirror.clone(), pushed });
    let lines = render_lines(entries)?;
    let path = directory.join(LEDGER_FILE);
    fs::create_dir_all(directory)
        .and_then(|()| File::options().create(true).append(true).open(&path))
        .and_then(|mut file| file.write_all(lines.as_bytes()))
        .with_context(|| format!("writing {}", path.display()))
}

pub(super) fn get_mirror_name(target: &MirrorTarget) -> String {
    target.layout.get_release_repository().map(|name| name.to_string()).unwrap_or_default()
}

impl Ledger {
    pub(super) fn read(directory: &Path) -> Result<Self> {
        let path = directory.join(LEDGER_FILE);
        ensure!(
            path.exists(),
            "{} does not exist, and only the images that it lists are pruned; pass the --resources \
             directory that `oc-upi mirror copy` or `load` wrote",
            path.display()
        );
        Ok(Self { entries: read_entries(&path)?, path })
    }

    /// The images that were pushed to `target`.
    pub(super) fn list_images(&self, target: &MirrorTarget) -> Result<Vec<&PushedImage>> {
        let mirror = get_mirror_name(target);
        let entries = self.entries.iter().filter(|entry| entry.mirror == mirror);
        let images: Vec<_> = entries.map(|entry| &entry.pushed).collect();
        ensure!(
            !images.is_empty() || self.entries.is_empty(),
            "{} lists no image in the mirror of {mirror}; pass the --to and --resources that \
             `oc-upi mirror copy` or `load` had",
            self.path.display()
        );
        Ok(images)
    }

    pub(super) fn remove_images(&self, is_deleted: impl Fn(&PushedImage) -> bool) -> Result<()> {
        // Another run may have appended since the file was read.
        let mut entries = read_entries(&self.path)?;
        entries.retain(|entry| !is_deleted(&entry.pushed));
        write_if_changed(&self.path, render_lines(entries)?.as_bytes())
    }
}

fn read_entries(path: &Path) -> Result<Vec<LedgerEntry>> {
    let name = path.display();
    let text = fs::read_to_string(path).with_context(|| format!("reading {name}"))?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let entries = lines.map(|(line, number)| {
        serde_json::from_str(line)
            .with_context(|| format!("{name}:{number} is corrupt; delete that line"))
    });
    entries.collect()
}

fn render_lines(entries: impl IntoIterator<Item = LedgerEntry>) -> Result<String> {
    entries.into_iter().map(|entry| Ok(serde_json::to_string(&entry)? + "\n")).collect()
}

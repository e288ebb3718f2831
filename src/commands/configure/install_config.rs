//! Applies a setting to a directory's install-config.yaml, with the matching defaults as lowering.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::{
    ALL_PERMISSIONS, MirrorSetting, ProxySetting, Setting, VARIABLE_PREFIX, mirror_output,
};
use crate::base::diagnostics::Report;
use crate::base::environment::Environment;
use crate::base::file_set::FileMode;
use crate::base::secret::{Secret, register_secret, register_secrets_in_tree};
use crate::base::yaml::{self, SourceFile};
use crate::base::{paths, text_file};
use crate::commands::build;
use crate::model::cluster::mirror::{MirrorRule, build_release_rules};
use crate::model::cluster::schema::format;
use crate::model::install_config::{InstallConfig, platform, settings};
use crate::model::release::Release;
use crate::store::install_dir::{DirectoryContents, LockedDirectory, RetentionPolicy, Stage};

const LEGACY_MIRROR_KEY: &str = "imageContentSources";
const OWNER_PERMISSIONS: u32 = 0o700;

pub(super) struct InstallConfigEdit<'a> {
    pub(super) directory: &'a Path,
    pub(super) release: Option<&'a Release>,
    pub(super) setting: &'a Setting,
    pub(super) environment: &'a Environment,
    pub(super) now: OffsetDateTime,
}

impl InstallConfigEdit<'_> {
    /// Returns whether the file changed.
    pub(super) fn apply_to_directory(&self, report: &mut Report) -> Result<bool> {
        build::require_install_directory(self.directory, "install-config")?;
        let is_managed =
            [paths::RECORD, paths::JOURNAL].iter().any(|path| self.directory.join(path).exists());
        if is_managed {
            return self.apply_to_managed_directory(report);
        }
        // The directory is the user's own, so nothing in it changes but this one file.
        let Some(edited) = self.edit_contents(&DirectoryContents::read(self.directory)?, report)?
        else {
            return Ok(false);
        };
        let mode_mask = if self.adds_credentials() { OWNER_PERMISSIONS } else { ALL_PERMISSIONS };
        super::replace_file(&self.directory.join(paths::INSTALL_CONFIG), &edited, mode_mask)?;
        Ok(true)
    }

    fn apply_to_managed_directory(&self, report: &mut Report) -> Result<bool> {
        let locked = LockedDirectory::lock(self.directory)?;
        let before = DirectoryContents::read(self.directory)?;
        let Some(edited) = self.edit_contents(&before, report)? else { return Ok(false) };
        let mut after = before.clone();
        after.record.stage = Stage::Configured;
        for path in
            [paths::INSTALL_CONFIG.to_owned(), paths::to_rendered_path(paths::INSTALL_CONFIG)]
        {
            // The setting is in no cluster file, so a build that replaces this file must archive it.
            after.files.add(path.as_str(), FileMode::Private, edited.as_slice());
            after.set_retention(path, RetentionPolicy::UserEdit);
        }
        locked.commit(&before, &after)?;
        if let Some(cluster_file) = &after.record.cluster_file {
            report.add_note(format!(
                "updated install-config.yaml only. Next, run `oc-upi manifests`. `oc-upi build` \
                 regenerates it from {}; use -f to store the setting there",
                cluster_file.display()
            ));
        }
        Ok(true)
    }

    fn adds_credentials(&self) -> bool {
        match self.setting {
            Setting::Proxy(proxy) => [&proxy.http, &proxy.https]
                .into_iter()
                .flatten()
                .any(|url| url.contains('@') || url.starts_with(VARIABLE_PREFIX)),
            Setting::Mirror(mirror) => mirror.auth.is_some(),
        }
    }

    /// The new bytes of install-config.yaml, validated, or `None` if it already has the setting.
    fn edit_contents(
        &self,
        contents: &DirectoryContents,
        report: &mut Report,
    ) -> Result<Option<Vec<u8>>> {
        let name = self.directory.join(paths::INSTALL_CONFIG).display().to_string();
        let original = self.get_editable_config(contents)?;
        let text =
            text_file::read_text_stream(original).with_context(|| format!("reading {name}"))?;
        let source = SourceFile::new(&name, text);
        let raw = source.parse_first_document().map_err(Report::from)?;
        ensure!(raw.value.is_object(), "{name} is not an install-config: expected a YAML mapping");
        register_secrets_in_tree(&raw.value);
        let known_release = self.release.or(contents.record.release.as_ref());
        let release =
            known_release.cloned().unwrap_or_else(|| build::assume_newest_release(report));
        let config = InstallConfig::from_document(raw, &release, &mut Report::default());

        // The installer accepts keys in any letter case, so the normalized tree is what changes.
        let changed = self.apply_setting(&config, known_release.is_some())?;
        let domain = config.cluster_domain();
        ensure!(
            !changed["proxy"].is_object()
                || format::normalize_text("dns-name", &domain) == Ok(domain),
            "noProxy needs the cluster's domain; set metadata.name and baseDomain in {name} first"
        );
        let mut desired = config.raw.value.clone();
        apply_changes(&mut desired, &config.normalized.value, &changed);
        let renamed = rename_mirror_key(&source.text, &config.raw.value, &desired);
        let edited =
            SourceFile::new(&name, yaml::edit_text(&name, &renamed, &desired)?.unwrap_or(renamed));
        if edited.text == source.text {
            return Ok(None);
        }
        build::check_install_config_document(
            edited.parse_first_document()?,
            &release,
            self.now,
            report,
        );
        let mut affected_keys =
            vec!["proxy", "additionalTrustBundle", "additionalTrustBundlePolicy"];
        if matches!(self.setting, Setting::Mirror(_)) {
            affected_keys.extend(settings::MIRROR_KEYS);
        }
        super::retain_findings_under(report, &affected_keys);
        report.fail_on_errors()?;
        text_file::encode_like_original(original, &edited.text).map(Some)
    }

    fn get_editable_config<'a>(&self, contents: &'a DirectoryContents) -> Result<&'a [u8]> {
        let directory = self.directory.display();
        match (contents.detect_stage(), contents.files.get(paths::INSTALL_CONFIG)) {
            (Stage::Configured, Some(bytes)) => Ok(bytes),
            (Stage::Empty, _) => bail!(
                "{directory} has no install-config.yaml; run `oc-upi install-config --dir {directory}` first"
            ),
            _ => bail!(
                "{directory} is already rendered, and the bootstrap node reads the proxy and mirror \
                 from install-config.yaml, not from the manifests; nothing was changed\n\
                 help: set it in the cluster file with -f and build again, or copy \
                 {directory}/rendered/install-config.yaml to a new directory and set it there"
            ),
        }
    }

    /// The normalized tree of `config` with the setting applied.
    fn apply_setting(&self, config: &InstallConfig, is_release_known: bool) -> Result<Value> {
        let mut changed = config.normalized.value.clone();
        match self.setting {
            Setting::Proxy(proxy) => set_proxy(&mut changed, config, proxy, self.environment)?,
            Setting::Mirror(mirror) => {
                // Every release reads the legacy key, and old ones silently ignore the new key.
                let keeps_legacy_key = !is_release_known && !changed[LEGACY_MIRROR_KEY].is_null();
                let key =
                    if keeps_legacy_key { LEGACY_MIRROR_KEY } else { config.release.mirror_key() };
                set_mirror(&mut changed, config, mirror, key)?;
            }
        }
        Ok(changed)
    }
}

/// Renames the key in the text, so that the comments of the rules under it are preserved.
fn rename_mirror_key(text: &str, raw: &Value, desired: &Value) -> String {
    let find_exclusive_key = |one: &Value, other: &Value| {
        let mut keys = settings::MIRROR_KEYS.into_iter();
        keys.find(|key| one.get(key).is_some() && other.get(key).is_none())
    };
    match find_exclusive_key(raw, desired).zip(find_exclusive_key(desired, raw)) {
        Some((old, new)) => text.replacen(&format!("\n{old}:"), &format!("\n{new}:"), 1),
        None => text.to_owned(),
    }
}

/// Applies to `raw` the changes from `normalized` to `changed`, preserving its key case and unknown
/// keys.
fn apply_changes(raw: &mut Value, normalized: &Value, changed: &Value) {
    match (raw, normalized, changed) {
        _ if normalized == changed => {}
        (raw @ Value::Object(_), Value::Object(old), Value::Object(new)) => {
            for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(*key))) {
                let raw_key = yaml::find_key_ignoring_case(raw, key);
                match new.get(key) {
                    Some(value) => apply_changes(&mut raw[raw_key], &normalized[key], value),
                    None => yaml::apply_merge_patch(raw, &json!({raw_key: null})),
                }
            }
        }
        (Value::Array(items), Value::Array(old), Value::Array(new))
            if items.len() == old.len() && old.len() <= new.len() =>
        {
            for (item, (old, new)) in items.iter_mut().zip(old.iter().zip(new)) {
                apply_changes(item, old, new);
            }
            items.extend_from_slice(&new[old.len()..]);
        }
        (raw, ..) => *raw = changed.clone(),
    }
}

fn set_proxy(
    value: &mut Value,
    config: &InstallConfig,
    proxy: &ProxySetting,
    environment: &Environment,
) -> Result<()> {
    for (key, argument) in [("httpProxy", &proxy.http), ("httpsProxy", &proxy.https)] {
        let Some(argument) = argument else { continue };
        let url = match argument.strip_prefix(VARIABLE_PREFIX) {
            Some(name) => {
                let url = environment.get_variable(name).filter(|url| !url.trim().is_empty());
                let url = url.with_context(|| {
                    format!("environment variable {name} is not set or is empty")
                })?;
                register_secret(url);
                url
            }
            None => argument,
        };
        value["proxy"][key] = url.trim().into();
    }
    add_trusted_ca(value, config, proxy.ca.as_deref())?;
    let direct_hosts =
        [settings::list_mirror_registries(value), platform::list_vcenter_hosts(&config.normalized)]
            .concat();
    match &proxy.no_proxy {
        Some(entries) => {
            settings::set_no_proxy(value, entries.iter().map(String::as_str), &direct_hosts)
        }
        None if value["proxy"].is_object() => {
            settings::set_no_proxy(value, config.no_proxy_entries(), &direct_hosts)
        }
        None => {}
    }
    Ok(())
}

fn set_mirror(
    value: &mut Value,
    config: &InstallConfig,
    mirror: &MirrorSetting,
    key: &str,
) -> Result<()> {
    // Rules for other repositories are preserved, as is each rule's `sourcePolicy`.
    let mut all_rules: Vec<_> = config.mirror_rules().map(|rule| rule.value.clone()).collect();
    let rules = match (&mirror.registry, &mirror.from) {
        (Some(registry), _) => build_release_rules(registry, &config.release),
        (_, Some(from)) => mirror_output::read_mirror_rules(from)?,
        _ => Vec::new(),
    };
    for rule in &rules {
        let mut matching =
            all_rules.iter_mut().filter(|old| old["source"] == rule.source).peekable();
        match matching.peek() {
            Some(_) => matching.for_each(|old| old["mirrors"] = json!(rule.mirrors)),
            None => all_rules.push(json!(rule)),
        }
    }
    ensure!(
        !all_rules.is_empty(),
        "install-config.yaml has no mirror rules yet; pass --registry or --from"
    );
    let existing_rules = all_rules.iter().filter_map(|rule| MirrorRule::deserialize(rule).ok());
    let rules: Vec<_> = rules.into_iter().chain(existing_rules).collect();
    settings::set_mirrors(value, key, all_rules.into());
    add_trusted_ca(value, config, mirror.ca.as_deref())?;
    if let Some(auth) = &mirror.auth {
        let credentials = Secret::new(text_file::read_text_file(auth)?);
        settings::add_mirror_credentials(value, &rules, &credentials)
            .with_context(|| format!("adding the credentials in {}", auth.display()))?;
    }
    if value["proxy"].is_object() {
        let direct_hosts = settings::list_mirror_registries(value);
        settings::set_no_proxy(value, config.no_proxy_entries(), &direct_hosts);
    }
    Ok(())
}

fn add_trusted_ca(value: &mut Value, config: &InstallConfig, ca: Option<&Path>) -> Result<()> {
    let Some(ca) = ca else { return Ok(()) };
    settings::add_trusted_certificates(value, &config.release, &text_file::read_text_file(ca)?)
        .with_context(|| format!("adding the CA in {}", ca.display()))
}

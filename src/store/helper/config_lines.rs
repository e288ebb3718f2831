//! Reads the configuration that dnsmasq and HAProxy already have on the helper host.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexSet;

use super::host::HelperHost;
use super::layout::Service;

/// What Debian's and RHEL's units and package managers exclude from dnsmasq's directory.
pub(super) const IGNORED_DNSMASQ_SUFFIXES: &str =
    ".dpkg-dist,.dpkg-old,.dpkg-new,.rpmnew,.rpmsave,.rpmorig";

/// A setting such as `dhcp-host=VALUE` or `bind VALUE`.
pub(crate) struct ConfigLine {
    pub path: PathBuf,
    pub line_number: usize,
    pub keyword: String,
    pub value: String,
}

impl ConfigLine {
    /// The lines of `text`, without comments.
    pub(crate) fn parse_all(path: &Path, text: &str) -> Vec<Self> {
        let parse_line = |(line_number, line): (usize, &str)| {
            let setting = line.split('#').next()?.trim();
            let (keyword, value) = setting.split_once(['=', ' ', '\t']).unwrap_or((setting, ""));
            let value = value.trim_start_matches(['=', ' ', '\t']).trim_matches('"').to_owned();
            (!setting.is_empty()).then(|| Self {
                path: path.to_owned(),
                line_number,
                keyword: keyword.to_owned(),
                value,
            })
        };
        (1..).zip(text.lines()).filter_map(parse_line).collect()
    }
}

pub(super) fn read_lines(host: &HelperHost, path: &Path) -> Result<Vec<ConfigLine>> {
    let bytes = host.read_file(path)?.unwrap_or_default();
    Ok(ConfigLine::parse_all(path, &String::from_utf8_lossy(&bytes)))
}

/// The main file, the fragment directory, and what they include.
pub(crate) fn read_dnsmasq_lines(host: &HelperHost) -> Result<Vec<ConfigLine>> {
    let mut paths = IndexSet::from([host.layout.get_main_config_path(Service::Dnsmasq).to_owned()]);
    let directory = host.layout.get_fragment_directory(Service::Dnsmasq);
    paths.extend(list_dnsmasq_files(host, &format!("{directory},{IGNORED_DNSMASQ_SUFFIXES}"))?);
    let mut lines = Vec::new();
    let mut index = 0;
    while let Some(path) = paths.get_index(index) {
        for line in read_lines(host, path)? {
            match line.keyword.as_str() {
                "conf-file" => _ = paths.insert(line.value.as_str().into()),
                "conf-dir" => paths.extend(list_dnsmasq_files(host, &line.value)?),
                _ => {}
            }
            lines.push(line);
        }
        index += 1;
    }
    Ok(lines)
}

/// `conf_dir` is a directory, then suffixes to skip or, with `*`, the only ones to load.
fn list_dnsmasq_files(host: &HelperHost, conf_dir: &str) -> Result<Vec<PathBuf>> {
    let mut fields = conf_dir.split(',').map(str::trim).filter(|field| !field.is_empty());
    let mut paths = host.list_files(Path::new(fields.next().unwrap_or_default()))?;
    let (required, skipped): (Vec<_>, Vec<_>) = fields.partition(|suffix| suffix.starts_with('*'));
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with(['.', '#'])
            && !skipped.iter().chain(&["~"]).any(|suffix| name.ends_with(suffix))
            && (required.is_empty() || required.iter().any(|pattern| name.ends_with(&pattern[1..])))
    });
    Ok(paths)
}

/// The main file and the fragment directory.
pub(crate) fn read_haproxy_lines(host: &HelperHost) -> Result<Vec<ConfigLine>> {
    let mut lines = read_lines(host, host.layout.get_main_config_path(Service::Haproxy))?;
    for path in host.list_files(Path::new(host.layout.get_fragment_directory(Service::Haproxy)))? {
        if path.extension().is_some_and(|extension| extension == "cfg") {
            lines.extend(read_lines(host, &path)?);
        }
    }
    Ok(lines)
}

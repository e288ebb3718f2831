//! The files that cluster.yaml writes on nodes, with their contents read.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::base::diagnostics::{Report, UNREADABLE, rules};
use crate::base::file_set::{FileMode, FileSet};
use crate::base::secret::remove_public_material;
use crate::base::text_file::read_text_stream;
use crate::base::yaml::Field;
use crate::model::cluster::content::{NODE_FILE, NodeFile};
use crate::model::cluster::{Cluster, Node, SecretSource, TextInput};
use crate::model::kubernetes::addons::NodeContents;

rules! {
    SCRIPT_ENCODING = "node-script-encoding": "A script under `machineConfigs:` or a node's `files` has CRLF line endings or a byte order mark, so a node cannot execute it.";
}

pub(crate) const PUBLIC_FILE_MODE: u32 = 0o644;
const SECRET_FILE_MODE: u32 = 0o600;
const PERMISSION_BITS: u32 = 0o777;

/// With its base64 encoding, this fits vSphere's guestinfo and a MachineConfig.
const MAX_NODE_FILES_BYTES: usize = 512 << 10;

/// For the commands that read none of the files that cluster.yaml names.
const STORED_PATH: &str = ".oc-upi/node-files-v1.json";
/// Upper case keeps it distinct from every node name.
const DEFAULTS_KEY: &str = "nodeDefaults";

#[derive(Serialize, Deserialize)]
pub(crate) struct ResolvedFile {
    pub path: String,
    pub mode: u32,
    pub contents: Vec<u8>,
}

impl ResolvedFile {
    /// Applies the options of `file`, which `field` specifies, to its raw `bytes`.
    pub(crate) fn new(
        file: &NodeFile,
        field: &Field,
        bytes: Vec<u8>,
        is_secret: bool,
        report: &mut Report,
    ) -> Self {
        let contents_field = field.get_child("contents");
        if !file.normalize_text && is_misencoded_script(&bytes) {
            let message = format!(
                "{} is a script with CRLF line endings or a byte order mark, which Linux cannot run",
                file.path
            );
            let help = "set `normalizeText: true`, or save it as UTF-8 with LF line endings";
            report.add_warning(&SCRIPT_ENCODING, &contents_field, message, help);
        }
        let contents = if file.normalize_text {
            normalize_text(&bytes, &contents_field, report).into_bytes()
        } else {
            bytes
        };
        let mode = resolve_mode(file, field, is_secret, report);
        Self { path: file.path.trim().to_owned(), mode, contents }
    }
}

/// The `files` of `nodeDefaults` and of each node that has its own, by the node's name.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct NodeFiles(BTreeMap<String, Vec<ResolvedFile>>);

impl NodeFiles {
    pub(crate) fn read_inputs(cluster: &Cluster, report: &mut Report) -> Self {
        let mut lists = BTreeMap::new();
        for node in &cluster.inventory.nodes {
            let files = node.settings.storage.files();
            if !files.is_empty() {
                lists.entry(get_list_key(cluster, node).to_owned()).or_insert_with(|| {
                    read_file_list(cluster, files, &cluster.get_node_field(node, "files"), report)
                });
            }
        }
        Self(lists)
    }

    pub(crate) fn from_stored_files(files: &FileSet) -> Result<Self> {
        let Some(bytes) = files.get(STORED_PATH) else { return Ok(Self::default()) };
        serde_json::from_slice(bytes)
            .with_context(|| format!("parsing {STORED_PATH}; `oc-upi build` writes it again"))
    }

    pub(crate) fn store_in_files(&self, files: &mut FileSet) -> Result<()> {
        files.remove(STORED_PATH);
        if !self.0.is_empty() {
            files.add(STORED_PATH, FileMode::Private, serde_json::to_vec(self)?);
        }
        Ok(())
    }

    pub(crate) fn get_files(&self, cluster: &Cluster, node: &Node) -> Result<&[ResolvedFile]> {
        if node.settings.storage.files().is_empty() {
            return Ok(&[]);
        }
        self.0.get(get_list_key(cluster, node)).map(Vec::as_slice).with_context(|| {
            format!("{STORED_PATH} lacks the files of node {}; run `oc-upi build`", node.name)
        })
    }
}

fn get_list_key<'a>(cluster: &Cluster, node: &'a Node) -> &'a str {
    let spec = node.index.and_then(|index| cluster.spec.nodes.get(index));
    let has_own_files = spec.is_some_and(|spec| spec.settings.storage.files.is_some());
    if has_own_files { &node.name } else { DEFAULTS_KEY }
}

fn read_file_list(
    cluster: &Cluster,
    files: &[NodeFile],
    list_field: &Field,
    report: &mut Report,
) -> Vec<ResolvedFile> {
    let mut resolved_files = Vec::new();
    for (file, field) in files.iter().zip(list_field.iter_items()) {
        let (bytes, is_secret) = match &file.contents {
            TextInput::Inline(text) => (text.clone().into_bytes(), false),
            TextInput::External(source) => {
                read_node_contents(cluster, source, &field.get_child("contents"), report)
                    .map(|contents| (contents.bytes.to_vec(), contents.is_secret))
                    .unwrap_or_default()
            }
        };
        let resolved = ResolvedFile::new(file, &field, bytes, is_secret, report);
        if resolved.mode > PERMISSION_BITS {
            let message = format!(
                "the mode of {} is 0{:o}, but Ignition sets only 0777",
                file.path, resolved.mode
            );
            let help = "remove the setuid, setgid and sticky bits";
            report.add_error(&NODE_FILE, field.get_child("mode"), message, help);
        }
        resolved_files.push(resolved);
    }
    let byte_count: usize = resolved_files.iter().map(|file| file.contents.len()).sum();
    if byte_count > MAX_NODE_FILES_BYTES {
        let message = format!(
            "`{}` totals {byte_count} bytes, over the limit of {MAX_NODE_FILES_BYTES} for a node",
            list_field.path
        );
        let help = "download large files with a systemd unit instead of embedding them";
        report.add_error(&NODE_FILE, list_field, message, help);
    }
    resolved_files
}

/// Reads `source`, which `field` specifies, or reports why it is unreadable.
pub(crate) fn read_node_contents(
    cluster: &Cluster,
    source: &SecretSource,
    field: &Field,
    report: &mut Report,
) -> Option<NodeContents> {
    let (rule, help) = if source.is_environment_variable() {
        (&UNREADABLE, "export the variable, or use `{file: PATH}`")
    } else {
        (&NODE_FILE, "check the path, which starts at the directory of the file that has it")
    };
    match cluster.inputs.read_bytes(source, field) {
        Ok(bytes) => Some(NodeContents { is_secret: !is_public(&bytes), bytes }),
        Err(error) => {
            report.add_error(rule, field, format!("{error:#}"), help);
            None
        }
    }
}

/// Whether `bytes` contains nothing but certificates and public keys.
fn is_public(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| remove_public_material(text).trim().is_empty())
}

fn resolve_mode(file: &NodeFile, field: &Field, is_secret: bool, report: &mut Report) -> u32 {
    let Some(raw_mode) = &file.mode else {
        return if is_secret { SECRET_FILE_MODE } else { PUBLIC_FILE_MODE };
    };
    // The leading zero is required, because 420 could be 0420 or Ignition's decimal for 0644.
    let digits = raw_mode.trim().strip_prefix('0').map(|digits| digits.trim_start_matches('o'));
    digits.and_then(|digits| u32::from_str_radix(digits, 8).ok()).unwrap_or_else(|| {
        let message = format!("the mode of {} is not an octal number: {raw_mode}", file.path);
        let help = "write it with a leading zero, such as 0644";
        report.add_error(&NODE_FILE, field.get_child("mode"), message, help);
        SECRET_FILE_MODE
    })
}

/// Converts `bytes` to UTF-8 with LF line endings and no byte order mark.
pub(crate) fn normalize_text(bytes: &[u8], field: &Field, report: &mut Report) -> String {
    read_text_stream(bytes).unwrap_or_else(|error| {
        let message = format!("reading `{}` as text: {error:#}", field.path);
        report.add_error(&NODE_FILE, field, message, "check that this is the right file");
        String::new()
    })
}

/// Whether `bytes` starts with `#!` in a form that the kernel does not accept.
fn is_misencoded_script(bytes: &[u8]) -> bool {
    let first_line = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    if first_line.starts_with(b"#!") {
        return first_line.contains(&b'\r');
    }
    let marked_prefixes: [&[u8]; 3] = [b"\xef\xbb\xbf#!", b"\xff\xfe#\0!\0", b"\xfe\xff\0#\0!"];
    marked_prefixes.iter().any(|prefix| bytes.starts_with(prefix))
}

//! Kernel arguments that a boot loader would misread, or that interfere with the install.

use super::describe_field;
use crate::base::diagnostics::{Report, rules};
use crate::model::cluster::{Cluster, Node, Platform};

rules! {
    KERNEL_ARGUMENT = "node-kernel-argument": "An entry of a node's `kernelArguments` is not one argument, has a character that boot loaders interpret, or controls the install.";
}

/// Half of the x86 kernel's limit; CoreOS and the network need the rest.
const MAX_TOTAL_BYTES: usize = 1024;
const ALLOWED_PUNCTUATION: &str = "_-./:=@,+%[]!~^*";
const RESERVED_PREFIXES: [&str; 5] =
    ["coreos.inst", "coreos.live", "ignition.", "oc-upi.", "ostree="];

pub(super) fn check_kernel_arguments(cluster: &Cluster, node: &Node, report: &mut Report) {
    let arguments = node.settings.storage.kernel_arguments();
    if arguments.is_empty() {
        return;
    }
    let list_field = cluster.get_node_field(node, "kernelArguments");
    let byte_count: usize = arguments.iter().map(|argument| argument.len() + 1).sum();
    if byte_count > MAX_TOTAL_BYTES {
        let message = format!("{} totals {byte_count} bytes", describe_field(node, &list_field));
        let help =
            format!("use at most {MAX_TOTAL_BYTES}, or the kernel truncates its command line");
        return report.add_error(&KERNEL_ARGUMENT, list_field, message, help);
    }
    for (index, (argument, field)) in arguments.iter().zip(list_field.iter_items()).enumerate() {
        let is_dropped =
            cluster.spec.platform == Platform::Vsphere && arguments[..index].contains(argument);
        let repetition = is_dropped.then(|| {
            let help = "remove it, or set these arguments under `machineConfigs`";
            ("is repeated, which Ignition cannot express on `platform: vsphere`", help.to_owned())
        });
        if let Some((problem, help)) = find_problem(argument).or(repetition) {
            let message = format!("{} {problem}", describe_field(node, &field));
            report.add_error(&KERNEL_ARGUMENT, field, message, help);
        }
    }
}

fn find_problem(argument: &str) -> Option<(&'static str, String)> {
    let is_allowed =
        |next: char| next.is_ascii_alphanumeric() || ALLOWED_PUNCTUATION.contains(next);
    if argument.contains(char::is_whitespace) {
        Some(("contains whitespace", "write each argument as its own list item".to_owned()))
    } else if !argument.starts_with(|first: char| first.is_ascii_alphanumeric())
        || !argument.chars().all(is_allowed)
    {
        let help = format!(
            "start with a letter or digit, and use only letters, digits and `{ALLOWED_PUNCTUATION}`"
        );
        Some(("is not an argument that every boot loader passes unchanged", help))
    } else if RESERVED_PREFIXES.iter().any(|prefix| argument.starts_with(prefix)) {
        Some(("controls the install, and must not persist after it", "remove it".to_owned()))
    } else {
        None
    }
}

//! Releases up to 4.5, whose installer is a dracut module and not a live system.

use crate::base::template::{Template, template};

/// The kernel line to type at the installer ISO's prompt.
pub(super) const INSTRUCTIONS_TEMPLATE: Template = template!("boot/install.txt");

pub(super) const IMAGE_URL_ARGUMENT: &str = "coreos.inst.image_url";

pub(super) fn build_install_arguments(disk: &str, config_url: &str) -> Vec<String> {
    vec![
        "coreos.inst=yes".to_owned(),
        format!("coreos.inst.install_dev={}", disk.trim_start_matches("/dev/")),
        format!("coreos.inst.ignition_url={config_url}"),
    ]
}

//! What only releases up to 4.5 need in a node's config.

use crate::base::template::template;
use crate::render::node_network::ProfileFormat;

/// These releases write an ifcfg file from the kernel arguments, which this one overwrites.
pub(super) const IFCFG_FORMAT: ProfileFormat = ProfileFormat {
    template: template!("nodes/ifcfg"),
    path_prefix: "/etc/sysconfig/network-scripts/ifcfg-",
    path_suffix: "",
};

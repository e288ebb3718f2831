//! Warns about example addresses, which no probe can reach.

use crate::base::diagnostics::Report;
use crate::model::cluster::Cluster;

pub(crate) fn check_example_addresses(cluster: &Cluster, report: &mut Report) {
    crate::model::cluster::examples::report_example_values(cluster, report);
}

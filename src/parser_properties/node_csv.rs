//! Node CSV files.

use std::path::PathBuf;

use proptest::prelude::*;

use super::{create_config, generate_ambiguous_text, generate_mutation};
use crate::base::diagnostics::Report;
use crate::base::yaml::SourceFile;
use crate::model::cluster::{Cluster, ClusterInputs, MemoryReader};

const CLUSTER: &str = "{name: a, baseDomain: a.test, release: '4.20', platform: bare-metal, \
                       nodes: [{file: nodes.csv}]}";
const SAMPLES: [&str; 2] = [
    "name,role,ip,disk.wwn,labels,mtu,#\na,master,10.0.0.1,0x50,k=v,9000,\"x,\ny\"\nb,worker,,,,,\n",
    "title\n;Name;Role;bmc.password;partitions\n0;a;master;{env: A};[{mountPath: /var, sizeGiB: 1}]\n",
];

fn parse_cluster(text: &str, csv: String) -> Result<Cluster, Report> {
    let reader = MemoryReader { files: [("nodes.csv".into(), csv.into_bytes())].into() };
    let inputs = ClusterInputs::new(PathBuf::new(), reader);
    Cluster::from_source(&SourceFile::new("cluster.yaml", text.to_owned()), inputs)
}

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn mutated_csv_gives_findings_or_nodes_that_can_be_stored(csv in generate_mutation(&SAMPLES)) {
        match parse_cluster(CLUSTER, csv) {
            Ok(cluster) => {
                let stored = parse_cluster(&cluster.to_standalone_text(), String::new()).unwrap();
                prop_assert_eq!(stored.document.value, cluster.document.value);
            }
            Err(report) => {
                let rendered = format!("{report:?}");
                prop_assert!(report.has_errors() && rendered.contains("error["));
            }
        }
    }

    #[test]
    fn quoted_comment_does_not_change_the_nodes(comment in generate_ambiguous_text()) {
        let comment = comment.replace('\0', "").replace('"', "\"\"");
        let csv = format!("name,notes,role\na,\"{comment}\",master\nb,,worker\n");
        let nodes = parse_cluster(CLUSTER, csv).unwrap().spec.nodes;
        let nodes: Vec<_> = nodes.iter().map(|node| (node.name.as_str(), node.role.name())).collect();
        prop_assert_eq!(nodes, [("a", "master"), ("b", "worker")]);
    }
}

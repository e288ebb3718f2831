//! Secrets in messages and in quoted lines.

use proptest::prelude::*;

use super::{create_config, generate_ambiguous_text};
use crate::base::diagnostics::Report;
use crate::base::secret::{MASK, mask_fragments, mask_secrets};
use crate::base::yaml::SourceFile;
use crate::model::cluster::{Cluster, ClusterInputs, MemoryReader};

proptest! {
    #![proptest_config(create_config())]

    #[test]
    fn password_in_a_url_is_masked(
        user in "[a-z@.\\\\]{1,6}",
        prefix in "[!-.0-~]{0,4}",
        suffix in "[!-.0-~]{0,4}",
    ) {
        let masked = mask_secrets(&format!("see http://{user}:{prefix}PLANTED{suffix}@proxy.test:3128."));
        prop_assert!(!masked.contains("PLANTED") && masked.contains("proxy.test"), "{}", masked);
    }

    #[test]
    fn secret_of_any_length_is_masked_in_a_message_about_it(secret in generate_ambiguous_text()) {
        prop_assume!(!secret.trim().is_empty());
        let masked = mask_fragments(&format!(" {} ", secret.trim()), &secret);
        prop_assert_eq!(masked, format!(" {MASK} "));
    }

    #[test]
    fn unquoted_password_is_not_echoed_whatever_yaml_makes_of_it(
        prefix in "[!-~]{0,3}",
        suffix in "[!-~]{0,3}",
        is_flow_style: bool,
    ) {
        // In flow style, `a,b:` is indistinguishable from a misspelled key.
        prop_assume!(!(is_flow_style && prefix.contains(',') && suffix.contains(':')));
        let entry = format!("password: {prefix}PLANTED{suffix}");
        let text = if is_flow_style {
            format!("vsphere: {{server: [a], {entry}}}\n")
        } else {
            format!("vsphere:\n  {entry}\n")
        };
        let inputs = ClusterInputs::new("/".into(), MemoryReader::default());
        let parsed = Cluster::from_source(&SourceFile::new("cluster.yaml", text), inputs);
        let report: Report = parsed.err().unwrap();
        let output = format!("{report:?}\n{}", report.to_json());
        prop_assert!(!output.contains("PLANTED"), "{}", output);
    }
}

//! The values that `oc-upi output` prints. Terraform's `external` data source accepts only strings.

use std::collections::BTreeMap;

pub(crate) type Outputs = BTreeMap<String, String>;

pub(crate) fn build_outputs<'a>(values: impl IntoIterator<Item = (&'a str, &'a str)>) -> Outputs {
    values.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

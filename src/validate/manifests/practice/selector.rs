//! Label selectors, and an index that evaluates them without scanning every object.

use std::collections::HashMap;

use serde_json::Value;

use crate::base::yaml::{as_list, as_text};
use crate::model::kubernetes::names::{is_label_key, is_label_value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SelectorOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Requirement<'a> {
    key: &'a str,
    operator: SelectorOperator,
    values: Vec<&'a str>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct LabelSelector<'a>(Vec<Requirement<'a>>);

impl<'a> LabelSelector<'a> {
    /// From `matchLabels` and `matchExpressions`. `None` if it is malformed.
    pub(super) fn new(selector: &'a Value) -> Option<Self> {
        let mut requirements = Self::from_labels(&selector["matchLabels"])?.0;
        for expression in as_list(&selector["matchExpressions"]) {
            let values: Vec<_> = as_list(&expression["values"]).iter().map(as_text).collect();
            let operator = match (as_text(&expression["operator"]), values.is_empty()) {
                ("In", false) => SelectorOperator::In,
                ("NotIn", false) => SelectorOperator::NotIn,
                ("Exists", true) => SelectorOperator::Exists,
                ("DoesNotExist", true) => SelectorOperator::DoesNotExist,
                _ => return None,
            };
            requirements.push(Requirement::new(as_text(&expression["key"]), operator, values)?);
        }
        Some(Self(requirements))
    }

    /// From a plain mapping, as a Service has it.
    pub(super) fn from_labels(labels: &'a Value) -> Option<Self> {
        iter_labels(labels)
            .map(|(key, value)| Requirement::new(key, SelectorOperator::In, vec![value]))
            .collect::<Option<_>>()
            .map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn matches(&self, labels: &Value) -> bool {
        self.0.iter().all(|requirement| {
            let value = labels.get(requirement.key).map(as_text);
            let is_listed = value.is_some_and(|value| requirement.values.contains(&value));
            match requirement.operator {
                SelectorOperator::In => is_listed,
                SelectorOperator::NotIn => !is_listed,
                SelectorOperator::Exists => value.is_some(),
                SelectorOperator::DoesNotExist => value.is_none(),
            }
        })
    }
}

impl<'a> Requirement<'a> {
    fn new(key: &'a str, operator: SelectorOperator, values: Vec<&'a str>) -> Option<Self> {
        let is_valid = is_label_key(key) && values.iter().all(|value| is_label_value(value));
        is_valid.then_some(Self { key, operator, values })
    }
}

fn iter_labels(labels: &Value) -> impl Iterator<Item = (&str, &str)> {
    labels.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), as_text(value)))
}

/// The items of one namespace, indexed by their labels.
pub(super) struct LabelIndex<'a, T> {
    entries: Vec<(&'a Value, T)>,
    /// Indexes into `entries` by key and value, and by key alone.
    by_label: HashMap<(&'a str, Option<&'a str>), Vec<usize>>,
}

impl<T> Default for LabelIndex<'_, T> {
    fn default() -> Self {
        Self { entries: Vec::new(), by_label: HashMap::new() }
    }
}

impl<'a, T> LabelIndex<'a, T> {
    pub(super) fn insert(&mut self, labels: &'a Value, item: T) {
        for (key, value) in iter_labels(labels) {
            for label in [(key, Some(value)), (key, None)] {
                self.by_label.entry(label).or_default().push(self.entries.len());
            }
        }
        self.entries.push((labels, item));
    }

    /// Tests only the entries that satisfy the most selective requirement of `selector`.
    pub(super) fn find_matches<'s>(
        &'s self,
        selector: &'s LabelSelector<'a>,
    ) -> impl Iterator<Item = &'s T> {
        let candidate_lists = selector
            .0
            .iter()
            .filter_map(|requirement| self.list_candidates(requirement))
            .min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>());
        let scan_range = if candidate_lists.is_some() { 0..0 } else { 0..self.entries.len() };
        let indexes = candidate_lists.into_iter().flatten().flatten().copied().chain(scan_range);
        let entries = indexes.map(|index| &self.entries[index]);
        entries.filter(|(labels, _)| selector.matches(labels)).map(|(_, item)| item)
    }

    /// The indexes of the entries that satisfy `requirement`, or `None` if it is a negation.
    fn list_candidates(&self, requirement: &Requirement<'a>) -> Option<Vec<&[usize]>> {
        let mut values: Vec<_> = match requirement.operator {
            SelectorOperator::In => requirement.values.iter().copied().map(Some).collect(),
            SelectorOperator::Exists => vec![None],
            SelectorOperator::NotIn | SelectorOperator::DoesNotExist => return None,
        };
        values.sort_unstable();
        values.dedup();
        let lists =
            values.into_iter().filter_map(|value| self.by_label.get(&(requirement.key, value)));
        Some(lists.map(Vec::as_slice).collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn generate_labels() -> impl Strategy<Value = Value> {
        prop::collection::btree_map("[abc]", "[xy]", 0..3).prop_map(|labels| json!(labels))
    }

    fn generate_expression() -> impl Strategy<Value = Value> {
        let parts = ("[abc]", "In|NotIn|Exists|DoesNotExist", prop::collection::vec("[xy]", 1..3));
        parts.prop_map(|(key, operator, values)| {
            let values = if operator.ends_with("In") { values } else { Vec::new() };
            json!({"key": key, "operator": operator, "values": values})
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn index_lookup_equals_linear_scan(
            label_sets in prop::collection::vec(generate_labels(), 0..12),
            match_labels in generate_labels(),
            expressions in prop::collection::vec(generate_expression(), 0..3),
        ) {
            let selector = json!({"matchLabels": match_labels, "matchExpressions": expressions});
            let selector = LabelSelector::new(&selector).unwrap();
            let mut index = LabelIndex::default();
            label_sets.iter().enumerate().for_each(|(position, labels)| index.insert(labels, position));
            let mut found: Vec<_> = index.find_matches(&selector).copied().collect();
            found.sort_unstable();
            let scanned: Vec<_> = (0..label_sets.len()).filter(|index| selector.matches(&label_sets[*index])).collect();
            prop_assert_eq!(found, scanned);
        }
    }
}

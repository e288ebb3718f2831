//! A parsed document with the byte range of each key and value.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::{KeyPath, PathSegment};

pub(super) enum Outline {
    Scalar(Value),
    List(Vec<Spanned<Outline>>),
    Mapping(Vec<(Spanned<String>, Spanned<Outline>)>),
}

impl Outline {
    pub(super) fn to_value(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::List(items) => items.iter().map(|item| item.value.to_value()).collect(),
            Self::Mapping(entries) => entries
                .iter()
                .map(|(key, node)| (key.value.as_str(), node.value.to_value()))
                .collect(),
        }
    }
}

pub(super) struct NodeSpans {
    pub(super) key: Option<Range<usize>>,
    pub(super) value: Range<usize>,
    pub(super) is_scalar: bool,
    /// False if the path does not exist and this is its nearest ancestor.
    pub(super) is_exact: bool,
}

pub(super) fn get_byte_range<T>(node: &Spanned<T>) -> Range<usize> {
    let span = node.defined.span();
    let start = span.byte_offset().unwrap_or(0) as usize;
    start..start + span.byte_len().unwrap_or(0) as usize
}

pub(super) fn find_node_spans(root: &Spanned<Outline>, path: &KeyPath) -> NodeSpans {
    let mut key = None;
    let mut node = root;
    let mut is_exact = true;
    for segment in &path.0 {
        let child = match (&node.value, segment) {
            (Outline::List(items), PathSegment::Index(index)) => {
                items.get(*index).map(|item| (None, item))
            }
            (Outline::Mapping(entries), PathSegment::Key(name)) => {
                find_entry(entries, name).map(|(key, value)| (Some(get_byte_range(key)), value))
            }
            // A single value is shorthand for a list of one.
            (Outline::Scalar(_) | Outline::Mapping(_), PathSegment::Index(0)) => continue,
            _ => None,
        };
        let Some(child) = child else {
            is_exact = false;
            break;
        };
        (key, node) = child;
    }
    let is_scalar = matches!(node.value, Outline::Scalar(_));
    NodeSpans { key, value: get_byte_range(node), is_scalar, is_exact }
}

/// Readers accept keys in any letter case and with separators. Of two equal keys the last wins.
fn find_entry<'a, T>(
    entries: &'a [(Spanned<String>, T)],
    name: &str,
) -> Option<&'a (Spanned<String>, T)> {
    let exact = entries.iter().rfind(|(key, _)| key.value == name);
    exact.or_else(|| entries.iter().rfind(|(key, _)| super::is_same_identifier(&key.value, name)))
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OutlineVisitor)
    }
}

struct OutlineVisitor;

macro_rules! visit_scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Outline, E> {
            Ok(Outline::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for OutlineVisitor {
    type Value = Outline;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));
    visit_scalars!(visit_str(&str), visit_string(String));

    // Spans are also needed for documents with integers that JSON values cannot hold.
    fn visit_i128<E>(self, value: i128) -> Result<Outline, E> {
        Ok(Outline::Scalar(value.to_string().into()))
    }

    fn visit_u128<E>(self, value: u128) -> Result<Outline, E> {
        Ok(Outline::Scalar(value.to_string().into()))
    }

    fn visit_unit<E>(self) -> Result<Outline, E> {
        Ok(Outline::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Outline, E> {
        Ok(Outline::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Outline, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Outline::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Outline, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Outline::Mapping)
    }
}

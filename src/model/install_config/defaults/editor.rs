//! Infallible edits to a document: an edit below a value of the wrong type is skipped.

use serde_json::{Map, Value};

use crate::base::yaml::{Document, Field, KeyPath, PathSegment};

pub(super) struct ConfigEditor(pub Document);

impl ConfigEditor {
    pub(crate) fn get_field(&self, path: &str) -> Field<'_> {
        self.0.get_field(path)
    }

    /// Whether Go reads the value as its type's zero. Numbers are pointers where that matters.
    pub(crate) fn is_unset(&self, path: &str) -> bool {
        match self.get_field(path).value {
            Value::Null => true,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            _ => false,
        }
    }

    pub(crate) fn set_value(&mut self, path: &str, value: impl Into<Value>) {
        let steps = KeyPath::from(path).0;
        let slot = steps.iter().try_fold(&mut self.0.value, |parent, step| match step {
            PathSegment::Index(index) => parent.get_mut(index),
            PathSegment::Key(key) => {
                if parent.is_null() {
                    *parent = Map::new().into();
                }
                Some(parent.as_object_mut()?.entry(key).or_insert(Value::Null))
            }
        });
        if let Some(slot) = slot {
            *slot = value.into();
        }
    }

    /// Sets a value that is unset.
    pub(crate) fn set_default(&mut self, path: &str, value: impl Into<Value>) {
        if self.is_unset(path) {
            self.set_value(path, value);
        }
    }

    /// Sets a value that was derived from the one at `origin`, where findings then point.
    pub(crate) fn set_derived(&mut self, path: &str, value: impl Into<Value>, origin: &str) {
        self.set_value(path, value);
        self.record_origin(path, origin);
    }

    pub(crate) fn record_origin(&mut self, path: &str, origin: &str) {
        let origin = self.get_field(origin).location().path;
        self.0.record_origin(path, origin);
    }

    /// Fills an unset value with the one at `origin`, if there is one.
    pub(crate) fn inherit_value(&mut self, path: &str, origin: &str) {
        if self.is_unset(path) && !self.is_unset(origin) {
            self.set_derived(path, self.get_field(origin).value.clone(), origin);
        }
    }

    /// Fills an unset list with the one value at `origin`, if there is one.
    pub(crate) fn inherit_as_list(&mut self, path: &str, origin: &str) {
        if self.is_unset(path) && !self.is_unset(origin) {
            self.set_derived(path, vec![self.get_field(origin).value.clone()], origin);
            self.record_origin(&format!("{path}[0]"), origin);
        }
    }

    /// The paths of a list's items.
    pub(crate) fn list_item_paths(&self, path: &str) -> Vec<String> {
        self.get_field(path).iter_items().map(|item| item.path.to_string()).collect()
    }

    /// The paths of all machine pools.
    pub(crate) fn list_pool_paths(&self) -> Vec<String> {
        let single = ["controlPlane", "arbiter"].into_iter().filter(|pool| !self.is_unset(pool));
        single.map(str::to_owned).chain(self.list_item_paths("compute")).collect()
    }
}

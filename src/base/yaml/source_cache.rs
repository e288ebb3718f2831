//! Lets the steps of one run share a parsed file.

use std::sync::{Arc, Mutex, PoisonError};

use super::SourceFile;

/// Keeps the most recent source, with its parse. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct SourceCache(Arc<Mutex<Option<Arc<SourceFile>>>>);

impl SourceCache {
    pub(crate) fn get_or_insert(&self, name: String, text: String) -> Arc<SourceFile> {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match &*cached {
            Some(source) if source.name == name && source.text == text => source.clone(),
            _ => cached.insert(SourceFile::new(name, text)).clone(),
        }
    }
}

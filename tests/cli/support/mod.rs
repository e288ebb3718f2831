//! Test helpers that are independent of the library under test.

pub(crate) mod certificates;
pub(crate) mod encoding;
pub(crate) mod yaml;

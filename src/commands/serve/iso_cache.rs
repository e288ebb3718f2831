//! Keeps the base ISO open and each node's patches in memory, for a BMC's many range requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use anyhow::Result;

use super::images::BootImageLocator;
use super::node_iso::{NodeIsoBuilder, open_base_iso, require_base_iso};
use super::served_build::{FileVersion, ServedBuild};
use crate::model::cluster::Node;
use crate::store::live_iso::{BaseIso, CustomizedIso};

#[derive(Default)]
pub(super) struct IsoCache {
    base: Mutex<Option<VerifiedBase>>,
    /// By node name.
    node_isos: Mutex<HashMap<String, CachedIso>>,
}

struct VerifiedBase {
    iso: Arc<BaseIso>,
    version: Option<FileVersion>,
}

struct CachedIso {
    image: Arc<CustomizedIso>,
    build: Weak<ServedBuild>,
}

impl IsoCache {
    /// Opens and verifies the base ISO, unless the file is the one that is already open.
    pub(super) fn get_base_iso(
        &self,
        build: &ServedBuild,
        images: &BootImageLocator,
    ) -> Result<Arc<BaseIso>> {
        let file = require_base_iso(images, &build.context)?;
        let version = FileVersion::read_from_path(&file.path);
        let mut cached = self.base.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(base) =
            cached.as_ref().filter(|base| base.iso.path == file.path && base.version == version)
        {
            return Ok(base.iso.clone());
        }
        images.verify_base_iso(&file)?;
        let iso = open_base_iso(&file, &build.context)?;
        *cached = Some(VerifiedBase { iso: iso.clone(), version });
        Ok(iso)
    }

    pub(super) fn get_node_iso(
        &self,
        build: &Arc<ServedBuild>,
        images: &BootImageLocator,
        node: &Node,
    ) -> Result<Arc<CustomizedIso>> {
        let base = self.get_base_iso(build, images)?;
        if let Some(cached) = self.lock_node_isos().get(&node.name)
            && cached.build.as_ptr() == Arc::as_ptr(build)
            && Arc::ptr_eq(&cached.image.base, &base)
        {
            return Ok(cached.image.clone());
        }
        let iso = NodeIsoBuilder::new(build)?.build_iso(&base, node)?;
        Ok(self.insert_node_iso(build, node, iso.image))
    }

    pub(super) fn insert_node_iso(
        &self,
        build: &Arc<ServedBuild>,
        node: &Node,
        image: CustomizedIso,
    ) -> Arc<CustomizedIso> {
        let image = Arc::new(image);
        let cached = CachedIso { image: image.clone(), build: Arc::downgrade(build) };
        self.lock_node_isos().insert(node.name.clone(), cached);
        image
    }

    fn lock_node_isos(&self) -> MutexGuard<'_, HashMap<String, CachedIso>> {
        self.node_isos.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

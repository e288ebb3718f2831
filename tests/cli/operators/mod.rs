//! Mirroring operators: the selected bundles and the filtered catalog image.

mod catalog;
mod companions;
mod image;
mod mirrored;
mod monthly;
mod selection;
mod unavailable;

pub(crate) use catalog::{CATALOG, CatalogBuilder};
pub(crate) use mirrored::MirroredCatalog;

use crate::sandbox::{CommandResult, Sandbox};
use crate::servers::{FakeRegistry, RegistryContent, SyntheticRelease};

/// The tag of the example cluster's copy of the catalog.
const CLUSTER_TAG: &str = "v4.20-demo.example.com";

/// A registry with a release and a catalog, an empty mirror, and a cluster that joins the two.
struct OperatorLab {
    source: FakeRegistry,
    mirror: FakeRegistry,
    sandbox: Sandbox,
}

impl OperatorLab {
    fn new(fill: impl FnOnce(&mut CatalogBuilder)) -> Self {
        let source = FakeRegistry::start();
        let mirror = FakeRegistry::start();
        let sandbox = create_cluster(&mut source.images(), &source.address, &mirror.address, fill);
        Self { source, mirror, sandbox }
    }

    /// Runs `mirror copy` for these operators, each a YAML mapping without its braces.
    fn run_copy(&self, operators: &[&str]) -> CommandResult {
        set_operators(&self.sandbox, &self.source.address, operators);
        self.run_mirror("copy --move-tags --drop-old-versions")
    }

    fn run_mirror(&self, arguments: &str) -> CommandResult {
        self.sandbox
            .run_command(&format!("mirror {arguments} --plain-http --allow-unsigned --retries 0"))
    }

    /// Replaces the source's catalog.
    fn publish_catalog(&self, fill: impl FnOnce(&mut CatalogBuilder)) {
        let mut images = self.source.images();
        let mut catalog = CatalogBuilder::new(&mut images, &self.source.address);
        fill(&mut catalog);
        catalog.publish_image();
    }

    fn read_catalog(&self) -> MirroredCatalog {
        MirroredCatalog::read(&self.mirror.images(), CLUSTER_TAG)
    }

    /// The catalog that those operators give, which must be valid and have all its images.
    fn mirror_catalog(&self, operators: &[&str]) -> MirroredCatalog {
        self.run_copy(operators).assert_success();
        self.read_catalog()
    }
}

/// Adds a release and a catalog to `images`, and writes a cluster that mirrors them.
fn create_cluster(
    images: &mut RegistryContent,
    source: &str,
    mirror: &str,
    fill: impl FnOnce(&mut CatalogBuilder),
) -> Sandbox {
    let release = SyntheticRelease { components: Vec::new(), ..SyntheticRelease::default() };
    let release = release.add_to(images, source);
    let mut catalog = CatalogBuilder::new(images, source);
    fill(&mut catalog);
    catalog.publish_image();
    let sandbox = Sandbox::from_example("bare-metal");
    sandbox.patch_cluster_file(&format!("mirror: {{registry: '{mirror}/ocp', from: '{release}'}}"));
    sandbox
}

fn set_operators(sandbox: &Sandbox, source: &str, operators: &[&str]) {
    let entry = |fields: &&str| {
        if fields.contains("source:") {
            format!("{{{fields}}}")
        } else {
            format!("{{{fields}, catalog: '{source}/{CATALOG}:v4.20'}}")
        }
    };
    let entries: Vec<_> = operators.iter().map(entry).collect();
    sandbox.patch_cluster_file(&format!("operators: [{}]", entries.join(", ")));
}

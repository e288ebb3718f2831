//! Selects the packages that an operator subscribes to at run time, which it doesn't declare.

use anyhow::Result;
use semver::Version;

use super::{BundleRef, BundleResolver, Purpose};
use crate::commands::mirror::catalog::graph::InstallReason;

/// A package that an operator subscribes to.
struct Companion {
    package: &'static str,
    channel: String,
    /// `None` for the channel's head.
    version: Option<Version>,
}

/// The companion of one version of `package`, which is in `channel`.
fn find_companion(package: &str, channel: &str, version: &Version) -> Option<Companion> {
    let (package, channel, version) = match (package, version.major, version.minor) {
        // red-hat-storage/odf-operator: through 4.17 (5a3e09d7), the bundle declares the storage
        // operators. From 4.18 (b70e68e3) to 5.1 (2899f4aa), `odf-dependencies` does, and
        // controllers/subscriptions.go subscribes to its bundle of the same version.
        ("odf-operator", 4, ..=17) => return None,
        ("odf-operator", ..) => ("odf-dependencies", channel.to_owned(), Some(version.clone())),
        // stolostron/multiclusterhub-operator, pkg/multiclusterengine/multiclusterengine.go on each
        // release branch: from 2.5 (a7e2edc2f) to 2.16 (1fe8e3841), 2.17 (ef7698ec8),
        // 2.18 (235049a51), and from 5.0 (f361c5390) to 5.2 (49f7ba96a).
        ("advanced-cluster-management", major, minor) => {
            let engine_minor = match (major, minor) {
                (2, ..=4) => return None,
                (2, ..=16) => minor - 5,
                (2, _) => 17,
                _ => minor,
            };
            ("multicluster-engine", format!("stable-{major}.{engine_minor}"), None)
        }
        _ => return None,
    };
    Some(Companion { package, channel, version })
}

impl<'a> BundleResolver<'a> {
    pub(super) fn select_companion(
        &mut self,
        parent: BundleRef<'a>,
        purpose: Purpose,
    ) -> Result<()> {
        let version = self.index.packages[parent.package].find_version(parent.bundle);
        let companion =
            version.and_then(|version| find_companion(parent.package, parent.channel, version));
        let Some(companion) = companion else { return Ok(()) };
        if self.request.external_packages.iter().any(|name| name == companion.package) {
            return Ok(());
        }
        let subject = format!("{} subscribes to {} at run time", parent.bundle, companion.package);
        let objects = self.index.packages.get(companion.package);
        let channel = objects.and_then(|objects| {
            let mut names = [&companion.channel, &objects.default_channel].into_iter();
            names.find_map(|name| objects.channels.get_key_value(name))
        });
        let Some((channel, _)) = channel else {
            self.warnings.insert(format!(
                "{subject}, which this catalog lacks; mirror it from another catalog"
            ));
            return Ok(());
        };
        if *channel != companion.channel {
            self.warnings.insert(format!(
                "{subject}, but the catalog lacks its channel {}; mirroring {channel} instead",
                companion.channel
            ));
        }
        let bundle = self.find_companion_bundle(&companion, channel)?;
        let target = BundleRef { package: companion.package, channel, bundle };
        self.require_bundle(target, InstallReason::Dependency, purpose)
    }

    /// The bundle with the companion's version, or else the newest selected one, or else the head.
    fn find_companion_bundle(&self, companion: &Companion, channel: &str) -> Result<&'a str> {
        let package = &self.index.packages[companion.package];
        let graph = self.build_graph(companion.package, channel)?;
        let selection = self.selected.get(companion.package).and_then(|all| all.get(channel));
        let best = graph.iter_names().min_by_key(|name| {
            let has_version = companion.version.is_some()
                && package.find_version(name) == companion.version.as_ref();
            let is_selected = selection.is_some_and(|selection| selection.bundles.contains(name));
            (!has_version, !is_selected)
        });
        Ok(best.unwrap_or_default())
    }
}

//! Selects the releases of an ImageSetConfiguration's channels, as openshift/oc-mirror 2f880fbc2c
//! does (`internal/pkg/release/cincinnati.go` and `core-cincinnati.go`).

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use semver::Version;

use crate::model::image_set::{PlatformSpec, PlatformType, ReleaseArchitecture, ReleaseChannel};
use crate::net::http::HttpClient;
use crate::net::registry::ImageReference;
use crate::net::update_graph::{
    OCP_UPDATE_SERVICE_URL, OKD_UPDATE_SERVICE_URL, UpdateGraph, fetch_update_graph,
};

pub(crate) struct ChannelRelease {
    pub version: Version,
    pub architecture: ReleaseArchitecture,
    pub image: ImageReference,
}

/// The oldest or the newest selected version of a channel.
#[derive(Clone)]
struct Endpoint<'a> {
    channel: &'a str,
    version: Version,
}

/// Selects the releases of one architecture.
struct ReleaseSelection<'a> {
    client: &'a HttpClient,
    /// `None` for the publisher's.
    update_service: Option<&'a str>,
    architecture: ReleaseArchitecture,
    /// The versions that earlier bundles had.
    earlier_versions: BTreeSet<Version>,
    /// By channel.
    graphs: HashMap<String, UpdateGraph>,
    /// The release image of each selected version.
    images: BTreeMap<Version, String>,
}

/// The releases that `platform.channels` selects, for each of its architectures, and those that
/// the releases with `earlier_tags` need to update to them.
pub(crate) async fn select_channel_releases(
    client: &HttpClient,
    update_service: Option<&str>,
    platform: &PlatformSpec,
    earlier_tags: &BTreeSet<String>,
) -> Result<Vec<ChannelRelease>> {
    let mut releases = Vec::new();
    for &architecture in platform.list_architectures() {
        let earlier_versions = earlier_tags.iter().filter_map(|tag| parse_tag(tag, architecture));
        let mut selection = ReleaseSelection {
            client,
            update_service,
            architecture,
            earlier_versions: earlier_versions.collect(),
            graphs: HashMap::new(),
            images: BTreeMap::new(),
        };
        selection.select_channels(&platform.channels).await.with_context(|| {
            format!("selecting the {} releases of `platform.channels`", architecture.go_name())
        })?;
        for (version, name) in selection.images {
            let image = name.parse().with_context(|| {
                format!("parsing the image {name:?} of release {version} in the update graph")
            })?;
            releases.push(ChannelRelease { version, architecture, image });
        }
    }
    Ok(releases)
}

/// Of the `tags` of a mirror's releases, those that `platform.channels` may select. Without the
/// update graph, this can only check that each channel has a release, and has its bounds.
pub(crate) fn match_channel_tags(platform: &PlatformSpec, tags: &[String]) -> Result<Vec<String>> {
    let mut matching_tags = Vec::new();
    for &architecture in platform.list_architectures() {
        for channel in &platform.channels {
            let mut versions: Vec<_> =
                tags.iter().filter_map(|tag| parse_tag(tag, architecture)).collect();
            versions.retain(|version| may_select_version(channel, version));
            let name = format!("channel {} ({})", channel.name, architecture.go_name());
            ensure!(!versions.is_empty(), "no release of {name} is mirrored");
            let bounds = [channel.bounds.parse_min(), channel.bounds.parse_max()];
            for bound in bounds.iter().flatten().filter(|bound| !versions.contains(bound)) {
                ensure!(!channel.shortest_path, "release {bound} of {name} is not mirrored");
                log::warn!(
                    "{bound} is not mirrored; pass --update-service to see if {name} has it"
                );
            }
            matching_tags.extend(versions.iter().map(|version| format_tag(version, architecture)));
        }
    }
    Ok(matching_tags)
}

/// The tag of a release in a mirror.
pub(crate) fn format_tag(version: &Version, architecture: ReleaseArchitecture) -> String {
    format!("{version}-{}", architecture.linux_name())
}

fn parse_tag(tag: &str, architecture: ReleaseArchitecture) -> Option<Version> {
    tag.strip_suffix(architecture.linux_name())?.strip_suffix('-')?.parse().ok()
}

fn may_select_version(channel: &ReleaseChannel, version: &Version) -> bool {
    let is_head_only = !channel.bounds.is_set() && !channel.full;
    let minor_version = (version.major, version.minor);
    let fits_name = split_channel_name(&channel.name)
        .is_none_or(|(_, own)| minor_version == own || (minor_version < own && !is_head_only));
    fits_name && channel.bounds.contains(version)
}

/// `stable` and (4, 20) for `stable-4.20`.
fn split_channel_name(name: &str) -> Option<(&str, (u64, u64))> {
    let (prefix, version) = name.rsplit_once('-')?;
    let (major, minor) = version.split_once('.')?;
    Some((prefix, (major.parse::<u8>().ok()?.into(), minor.parse::<u8>().ok()?.into())))
}

impl ReleaseSelection<'_> {
    async fn select_channels(&mut self, channels: &[ReleaseChannel]) -> Result<()> {
        let mut ranges = Vec::new();
        for channel in channels {
            let range = self.select_channel(channel).await?;
            ranges.extend((channel.platform_type == PlatformType::Ocp).then_some(range));
        }
        let start = ranges.iter().map(|(start, _)| start).min_by_key(|start| &start.version);
        let end = ranges.iter().map(|(_, end)| end).max_by_key(|end| &end.version);
        match (start, end) {
            (Some(start), Some(end)) if ranges.len() > 1 => self.connect_channels(start, end).await,
            _ => Ok(()),
        }
    }

    /// Returns the oldest and the newest selected version.
    async fn select_channel<'c>(
        &mut self,
        channel: &'c ReleaseChannel,
    ) -> Result<(Endpoint<'c>, Endpoint<'c>)> {
        let ReleaseChannel { name, bounds, .. } = channel;
        let graph = self.read_graph(name, channel.platform_type).await?;
        let mut all_versions = graph.iter_versions();
        let oldest = all_versions.next().with_context(|| {
            format!("the update service lists no release in channel {name}; check its `name`")
        })?;
        let newest = all_versions.next_back().unwrap_or(oldest);
        let available = format!("its releases are from {oldest} to {newest}");
        let mut versions: Vec<_> = graph.iter_versions().filter(|v| bounds.contains(v)).collect();
        if !bounds.is_set() && !channel.full {
            versions = vec![newest];
        }
        let (&start, &end) = versions.first().zip(versions.last()).with_context(|| {
            format!("channel {name} has no release within {bounds}; {available}")
        })?;
        if channel.shortest_path {
            for bound in [bounds.parse_min(), bounds.parse_max()].iter().flatten() {
                ensure!(
                    versions.contains(&bound),
                    "`shortestPath` needs release {bound}, which channel {name} lacks; {available}"
                );
            }
            self.select_path(&graph, name, start, end);
        } else {
            self.select_versions(&graph, versions);
        }
        self.connect_earlier_releases(&graph, name, end);
        let [start, end] =
            [start, end].map(|version| Endpoint { channel: name, version: version.clone() });
        Ok((start, end))
    }

    /// Selects a path to `end` for each earlier release in `graph` that would have none.
    fn connect_earlier_releases(&mut self, graph: &UpdateGraph, channel: &str, end: &Version) {
        let earlier_versions = self.earlier_versions.clone();
        let starts = earlier_versions.range(..end).rev();
        for start in starts.filter(|version| graph.find_image(version).is_some()) {
            let mut mirrored = graph.clone();
            mirrored.retain_releases(|version| {
                earlier_versions.contains(version) || self.images.contains_key(version)
            });
            if mirrored.find_shortest_path(start, end).is_none() {
                let path = find_path_or_ends(graph, channel, start, end);
                let missing = path.iter().filter(|version| !earlier_versions.contains(version));
                self.select_versions(graph, missing);
            }
        }
    }

    /// Selects an update path from the oldest release of all channels to the newest. Between minor
    /// versions, it passes through the newest release of each.
    async fn connect_channels(&mut self, start: &Endpoint<'_>, end: &Endpoint<'_>) -> Result<()> {
        let mut last_graph = self.read_graph(end.channel, PlatformType::Ocp).await?;
        let mut current = start.version.clone();
        match (split_channel_name(start.channel), split_channel_name(end.channel)) {
            (Some((prefix, (major, first))), Some((_, (end_major, last))))
                if major == end_major =>
            {
                for minor in first..last {
                    let channel = format!("{prefix}-{major}.{minor}");
                    let graph = self.read_graph(&channel, PlatformType::Ocp).await?;
                    // An odd minor version has no EUS channel.
                    let Some(newest) = graph.iter_versions().next_back() else { continue };
                    self.select_path(&graph, &channel, &current, newest);
                    current = newest.clone();
                }
            }
            _ => {
                if start.version.pre.is_empty() && end.version.pre.is_empty() {
                    last_graph.retain_releases(|version| version.pre.is_empty());
                }
                if last_graph.find_shortest_path(&current, &end.version).is_none() {
                    last_graph
                        .merge_graph(&self.read_graph(start.channel, PlatformType::Ocp).await?);
                }
            }
        }
        self.select_path(&last_graph, end.channel, &current, &end.version);
        Ok(())
    }

    fn select_path(&mut self, graph: &UpdateGraph, channel: &str, start: &Version, end: &Version) {
        self.select_versions(graph, &find_path_or_ends(graph, channel, start, end));
    }

    fn select_versions<'v>(
        &mut self,
        graph: &UpdateGraph,
        versions: impl IntoIterator<Item = &'v Version>,
    ) {
        for version in versions {
            self.images
                .extend(graph.find_image(version).map(|image| (version.clone(), image.into())));
        }
    }

    async fn read_graph(
        &mut self,
        channel: &str,
        platform_type: PlatformType,
    ) -> Result<UpdateGraph> {
        if let Some(graph) = self.graphs.get(channel) {
            return Ok(graph.clone());
        }
        let url = self.update_service.unwrap_or(match platform_type {
            PlatformType::Ocp => OCP_UPDATE_SERVICE_URL,
            PlatformType::Okd => OKD_UPDATE_SERVICE_URL,
        });
        let graph = fetch_update_graph(self.client, url, channel, self.architecture.go_name())
            .await
            .with_context(|| {
                format!("reading the update graph of {channel} (see --update-service)")
            })?;
        self.graphs.insert(channel.to_owned(), graph.clone());
        Ok(graph)
    }
}

/// The shortest path or, if there is none, its ends.
fn find_path_or_ends(
    graph: &UpdateGraph,
    channel: &str,
    start: &Version,
    end: &Version,
) -> Vec<Version> {
    graph.find_shortest_path(start, end).unwrap_or_else(|| {
        log::warn!(
            "channel {channel} has no recommended update path from {start} to {end}; to mirror a \
             conditional update, add its releases with --from"
        );
        vec![start.clone(), end.clone()]
    })
}

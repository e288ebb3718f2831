//! Resolves an update channel to its newest version.

use anyhow::{Context, Result, bail};

use super::download_site::DownloadSite;
use super::progress::start_spinner;
use crate::model::release::{Architecture, Release};
use crate::net::http::HttpClient;
use crate::net::update_graph::{OCP_UPDATE_SERVICE_URL, fetch_update_graph};

pub(crate) struct ChannelResolver<'a> {
    pub client: &'a HttpClient,
    pub site: &'a DownloadSite,
    /// `None` for Red Hat's.
    pub update_service: Option<&'a str>,
}

impl ChannelResolver<'_> {
    pub(crate) async fn query_version(
        &self,
        release: &Release,
        channel: &str,
        architecture: Architecture,
    ) -> Result<Release> {
        let is_eus = release.is_eus_channel();
        // A user with a copy of the download site may have no route to Red Hat's update service.
        let has_update_service = self.update_service.is_some() || !self.site.is_custom();
        if is_eus && has_update_service {
            return self.query_update_service(release, channel, architecture).await;
        }
        if let Some(version) = self.site.read_channel(release, channel, architecture).await? {
            return Ok(version);
        }
        let url = self.site.format_channel_url(channel, architecture, false);
        if is_eus {
            bail!("{url} was not found; pass --update-service URL to resolve an EUS channel");
        }
        bail!("the download site has no channel {channel}: {url} was not found")
    }

    /// The download site's channel directories are generated from this graph, but none for EUS
    /// (openshift-eng/aos-cd-jobs 565e098fc2, set_cincinnati_links and set_client_latest).
    async fn query_update_service(
        &self,
        release: &Release,
        channel: &str,
        architecture: Architecture,
    ) -> Result<Release> {
        let url = self.update_service.unwrap_or(OCP_UPDATE_SERVICE_URL);
        let _spinner = start_spinner(&format!("the update graph of {channel}"));
        let graph = fetch_update_graph(self.client, url, channel, architecture.go_name()).await?;
        // A channel also lists the older minor versions that can update into it.
        let versions =
            graph.iter_versions().filter_map(|version| version.to_string().parse::<Release>().ok());
        versions
            .filter(|version| {
                version.exact_version().is_some() && release.includes_version(version)
            })
            .max_by_key(Release::to_sort_key)
            .with_context(|| {
                format!("{url} lists no version of {} in {channel}", release.minor_version())
            })
    }
}

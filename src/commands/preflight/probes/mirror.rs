//! The mirror registry: its certificate, the pull secret, and the release with its signatures.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::StatusCode;

use super::server::{describe_server, find_route, report_request_error, verify_tls};
use crate::base::diagnostics::rules;
use crate::base::format::{format_count, format_truncated_list};
use crate::commands::fetch::list_release_tags;
use crate::commands::preflight::context::ProbeContext;
use crate::commands::preflight::report::{Check, ProbeReport};
use crate::model::bootstrap_ign::BootstrapIgn;
use crate::model::build_context::BuildContext;
use crate::model::install_config::ResolvedConfig;
use crate::model::release::{Architecture, Release};
use crate::model::topology::servers::{ExternalServer, ExternalService, parse_host_and_port};
use crate::net::http::RequestError;
use crate::net::registry::{
    CredentialStore, Digest, ImageReference, ManifestHead, RegistryAccess, RegistryPool, Repository,
};
use crate::store::image_store::ImageSource;
use crate::store::release_image::ReleaseImage;

rules! {
    LOGIN = "mirror-login": "The mirror rejects the cluster's pull secret for the release.";
    INCOMPLETE = "mirror-release": "The mirror is missing the release image or some component images, or no mirror rule covers them.";
    UNSIGNED = "mirror-signatures": "The mirror is missing sigstore signatures, without which the nodes of this release reject its images.";
}

/// A registry that has completed a handshake may still be slow.
const TIMEOUT_SECONDS: u32 = 10;
const MAX_CONCURRENT_REQUESTS: usize = 16;
const COPY_HELP: &str = "copy the release with `oc-upi mirror copy`, or correct the mirror's path";
const SIGNATURE_HELP: &str =
    "copy the release with `oc-upi mirror copy`; `oc adm release mirror` omits the signatures";

/// A mirror whose certificate nodes trust.
struct MirrorRegistry<'a> {
    server: &'a ExternalServer<'a>,
    pool: RegistryPool,
}

struct MirrorRepository<'a> {
    registry: &'a MirrorRegistry<'a>,
    repository: Repository,
}

/// A failed request, which ends the probe.
struct MirrorError<'a> {
    server: &'a ExternalServer<'a>,
    error: anyhow::Error,
    /// Whether it was for part of an image whose manifest exists, so that HTTP 404 means data loss.
    is_for_content: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ComponentState {
    Missing,
    Unsigned,
    /// No mirror rule covers its repository.
    NotRedirected,
    MirrorUnusable,
    Present,
}

struct ReleaseChecker<'a> {
    context: &'a ProbeContext<'a>,
    registries: Vec<MirrorRegistry<'a>>,
}

pub(crate) async fn probe_mirrors(
    context: &ProbeContext<'_>,
    pinned_version: Option<Release>,
) -> ProbeReport {
    let connections = context
        .iter_servers(ExternalService::Mirror)
        .map(|server| connect_registry(context, server));
    let (registries, reports): (Vec<_>, Vec<_>) = join_all(connections).await.into_iter().unzip();
    let mut report: ProbeReport = reports.into_iter().collect();
    if registries.is_empty() {
        return report;
    }
    let configured = &context.cluster.spec.release;
    let build = context.build.filter(|build| configured.includes_version(&build.resolved.release));
    let built_version = build.map(|build| &build.resolved.release);
    let release = built_version
        .filter(|version| version.exact_version().is_some())
        .or(pinned_version.as_ref())
        .unwrap_or(configured);

    let checker =
        ReleaseChecker { context, registries: registries.into_iter().flatten().collect() };
    let digest = build.and_then(find_release_digest);
    if let Err(error) = checker.check_release(release, digest, &mut report).await {
        report_mirror_error(error, &mut report);
    }
    report
}

async fn connect_registry<'a>(
    context: &'a ProbeContext<'a>,
    server: &'a ExternalServer<'a>,
) -> (Option<MirrorRegistry<'a>>, ProbeReport) {
    let mut report = ProbeReport::default();
    let Some(route) = find_route(context, server, Check::MirrorConnection, &mut report).await
    else {
        return (None, report);
    };
    if !verify_tls(context, server, &route, "mirror.ca", &mut report).await {
        return (None, report);
    }
    let name = describe_server(server);
    report.add_passed(Check::MirrorConnection, format!("nodes trust the certificate of {name}"));
    // Nodes have only the pull secret, so this user's auth files are not read.
    let mut credentials = CredentialStore::empty_with_hint("set `mirror.auth`");
    if let Err(error) = credentials.prepend_auth_file(&context.config.pull_secret) {
        report.add_untested(Check::MirrorLogin, format!("the login to {name}"), error);
    }
    let access = RegistryAccess::new(route.to_http_settings(TIMEOUT_SECONDS), credentials);
    (Some(MirrorRegistry { server, pool: RegistryPool::new(access) }), report)
}

fn report_mirror_error(failure: MirrorError, report: &mut ProbeReport) {
    let MirrorError { server, error, is_for_content } = failure;
    let name = describe_server(server);
    let field = server.field.clone();
    match RequestError::find_in(&error).and_then(|error| error.status) {
        Some(status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)) => {
            let message =
                format!("{name} rejected the cluster's pull secret (HTTP {})", status.as_u16());
            let help = "set mirror.auth to credentials that may pull the release; Quay also \
                        responds this way if the repository does not exist";
            report.diagnostics.add_error(&LOGIN, field, message, help);
        }
        Some(StatusCode::NOT_FOUND) if is_for_content => {
            let message = format!("{name} has an incomplete image: {error:#}");
            let help = "restore the missing blobs with `oc-upi mirror copy --repair`";
            report.diagnostics.add_error(&INCOMPLETE, field, message, help);
        }
        _ => report_request_error(server, &error, Check::MirrorRelease, report),
    }
}

impl<'a> MirrorRepository<'a> {
    async fn head_manifest(
        &self,
        image: &ImageReference,
    ) -> Result<Option<ManifestHead>, MirrorError<'a>> {
        let request =
            async { self.registry.pool.get(&self.repository.host)?.head_manifest(image).await };
        let server = self.registry.server;
        request.await.map_err(|error| MirrorError { server, error, is_for_content: false })
    }

    /// Whether the manifest that a node would run is signed. Of a manifest list, that is one child.
    async fn has_signature(
        &self,
        image: &ManifestHead,
        architecture: Architecture,
    ) -> Result<bool, MirrorError<'a>> {
        let mut digest = image.digest;
        if image.is_list {
            let child = self.find_child_digest(digest, architecture).await;
            digest = child.map_err(|error| self.to_content_error(error))?;
        }
        let signature = self.repository.with_tag(digest.to_signature_tag());
        Ok(self.head_manifest(&signature).await?.is_some())
    }

    async fn find_child_digest(&self, list: Digest, architecture: Architecture) -> Result<Digest> {
        let source = self.to_image_source();
        let list = source.get_manifest(&self.repository.with_digest(list)).await?;
        Ok(source.select_architecture(&self.repository, list, architecture).await?.digest)
    }

    fn to_image_source(&self) -> ImageSource {
        ImageSource::Registries(self.registry.pool.clone())
    }

    fn to_content_error(&self, error: anyhow::Error) -> MirrorError<'a> {
        MirrorError { server: self.registry.server, error, is_for_content: true }
    }
}

impl<'a> ReleaseChecker<'a> {
    /// The usable mirrors of `source`, in the order in which nodes try them.
    fn list_repositories(&'a self, source: &str) -> Vec<MirrorRepository<'a>> {
        let locations = list_mirror_locations(self.context.config, source).into_iter();
        locations
            .filter_map(|location| {
                let (host, port) = parse_host_and_port(&format!("https://{location}"))?;
                let registry = self.registries.iter().find(|registry| {
                    registry.server.host == host && registry.server.port == port
                })?;
                Some(MirrorRepository { registry, repository: location.parse().ok()? })
            })
            .collect()
    }

    /// `digest` is the one by which the built bootstrap.ign pulls the release.
    async fn check_release(
        &'a self,
        release: &Release,
        digest: Option<Digest>,
        report: &mut ProbeReport,
    ) -> Result<(), MirrorError<'a>> {
        let mirrors = self.list_repositories(release.release_repository());
        let Some(first_mirror) = mirrors.first() else {
            let subject = "the pull secret and the mirrored release";
            report.add_untested(Check::MirrorRelease, subject, "the release has no usable mirror");
            return Ok(());
        };
        let Some(version) = release.exact_version() else {
            let repository = &first_mirror.repository;
            first_mirror.head_manifest(&repository.with_tag(release.to_string())).await?;
            report.add_passed(Check::MirrorLogin, format!("the pull secret can read {repository}"));
            let reason =
                format!("{release} is not an exact version; run `oc-upi fetch`, or pass --dir");
            report.add_untested(Check::MirrorRelease, "the mirrored release", reason);
            return Ok(());
        };
        let tags = list_release_tags(version, self.context.cluster.spec.architecture);
        for mirror in &mirrors {
            for image in list_references(&mirror.repository, digest, &tags) {
                if let Some(head) = mirror.head_manifest(&image).await? {
                    report.add_passed(
                        Check::MirrorLogin,
                        format!("the pull secret can read {image}"),
                    );
                    self.check_release_signature(mirror, &head, report).await?;
                    return self.check_components(mirror, head.digest, report).await;
                }
            }
        }
        let expected = &list_references(&first_mirror.repository, digest, &tags)[0];
        let message = format!("the release image {expected} is missing from the mirror");
        let field = first_mirror.registry.server.field.clone();
        report.diagnostics.add_error(&INCOMPLETE, field, message, COPY_HELP);
        Ok(())
    }

    async fn check_release_signature(
        &self,
        mirror: &MirrorRepository<'a>,
        head: &ManifestHead,
        report: &mut ProbeReport,
    ) -> Result<(), MirrorError<'a>> {
        if !self.context.config.release.needs_release_sigstore() {
            return Ok(());
        }
        if mirror.has_signature(head, self.context.cluster.spec.architecture).await? {
            report.add_passed(Check::MirrorRelease, "the mirror has the release image's signature");
        } else {
            let image = mirror.repository.with_digest(head.digest);
            let message = format!("the mirror is missing the sigstore signature of {image}");
            let field = mirror.registry.server.field.clone();
            report.diagnostics.add_error(&UNSIGNED, field, message, SIGNATURE_HELP);
        }
        Ok(())
    }

    /// Follows each component's own repository through the mirror rules, as 5.x has two.
    async fn check_components(
        &'a self,
        mirror: &MirrorRepository<'a>,
        release_digest: Digest,
        report: &mut ProbeReport,
    ) -> Result<(), MirrorError<'a>> {
        let reference = mirror.repository.with_digest(release_digest);
        let architecture = self.context.cluster.spec.architecture;
        let release = ReleaseImage::read(&mirror.to_image_source(), &reference, architecture)
            .await
            .map_err(|error| mirror.to_content_error(error))?;
        let mut mirrors_by_source = HashMap::new();
        for source in release.components.values().map(|image| &image.repository) {
            mirrors_by_source
                .entry(source)
                .or_insert_with(|| self.list_repositories(&source.to_string()));
        }
        let states: Vec<_> = stream::iter(release.components.values())
            .map(|image| self.get_component_state(&mirrors_by_source[&image.repository], image))
            .buffered(MAX_CONCURRENT_REQUESTS)
            .try_collect()
            .await?;
        let mut components_by_state = BTreeMap::<_, Vec<_>>::new();
        for (component, state) in release.components.iter().zip(states) {
            components_by_state.entry(state).or_default().push(component);
        }
        for (state, components) in components_by_state {
            self.report_components(state, &components, mirror.registry.server, report);
        }
        let reason = "reading them is slow; `oc-upi mirror verify` does it";
        report.add_untested(Check::MirrorLayers, "the images' layers", reason);
        Ok(())
    }

    async fn get_component_state(
        &self,
        mirrors: &[MirrorRepository<'a>],
        image: &ImageReference,
    ) -> Result<ComponentState, MirrorError<'a>> {
        let config = self.context.config;
        for mirror in mirrors {
            let copy = ImageReference { repository: mirror.repository.clone(), ..image.clone() };
            let Some(head) = mirror.head_manifest(&copy).await? else { continue };
            let is_complete = !config.release.needs_component_sigstore()
                || mirror.has_signature(&head, self.context.cluster.spec.architecture).await?;
            return Ok(if is_complete {
                ComponentState::Present
            } else {
                ComponentState::Unsigned
            });
        }
        Ok(if !mirrors.is_empty() {
            ComponentState::Missing
        } else if list_mirror_locations(config, &image.repository.to_string()).is_empty() {
            ComponentState::NotRedirected
        } else {
            ComponentState::MirrorUnusable
        })
    }

    fn report_components(
        &self,
        state: ComponentState,
        components: &[(&String, &ImageReference)],
        server: &ExternalServer,
        report: &mut ProbeReport,
    ) {
        let names = format_truncated_list(components.iter().map(|(name, _)| name));
        let field = server.field.clone();
        match state {
            ComponentState::Missing => {
                let message = format!("the mirror is missing the component images {names}");
                report.diagnostics.add_error(&INCOMPLETE, field, message, COPY_HELP);
            }
            ComponentState::Unsigned => {
                let message = format!("the mirror is missing the sigstore signatures of {names}");
                report.diagnostics.add_error(&UNSIGNED, field, message, SIGNATURE_HELP);
            }
            ComponentState::NotRedirected => {
                let sources: BTreeSet<_> =
                    components.iter().map(|(_, image)| image.repository.to_string()).collect();
                let sources = format_truncated_list(sources);
                let message = format!(
                    "no mirror rule covers {sources}, so nodes pull {names} from the internet"
                );
                let help = "add that repository to mirror.sources; a disconnected install needs it";
                report.diagnostics.add_warning(&INCOMPLETE, field, message, help);
            }
            ComponentState::MirrorUnusable => {
                let subject = format!("the component images {names}");
                report.add_untested(Check::MirrorComponents, subject, "they have no usable mirror");
            }
            ComponentState::Present => {
                let count = format_count(components.len(), "component image");
                let is_signed = self.context.config.release.needs_component_sigstore();
                let suffix = if is_signed { ", with signatures" } else { "" };
                report
                    .add_passed(Check::MirrorComponents, format!("the mirror has {count}{suffix}"));
            }
        }
    }
}

/// Where the most specific mirror rules redirect the repository `source`.
fn list_mirror_locations(config: &ResolvedConfig, source: &str) -> Vec<String> {
    let matching_rules: Vec<_> = config
        .mirror_rules()
        .filter_map(|rule| Some((rule, source.strip_prefix(&rule.source)?)))
        .filter(|(_, suffix)| suffix.is_empty() || suffix.starts_with('/'))
        .collect();
    let min_suffix_length = matching_rules.iter().map(|(_, suffix)| suffix.len()).min();
    matching_rules
        .iter()
        .filter(|(_, suffix)| Some(suffix.len()) == min_suffix_length)
        .flat_map(|(rule, suffix)| {
            rule.mirrors.iter().map(move |mirror| format!("{mirror}{suffix}"))
        })
        .collect()
}

fn list_references(
    repository: &Repository,
    digest: Option<Digest>,
    tags: &[String],
) -> Vec<ImageReference> {
    match digest {
        Some(digest) => vec![repository.with_digest(digest)],
        None => tags.iter().map(|tag| repository.with_tag(tag)).collect(),
    }
}

fn find_release_digest(build: &BuildContext) -> Option<Digest> {
    let bootstrap = BootstrapIgn::parse(&build.identity.bootstrap.as_ref()?.bytes).ok()?;
    bootstrap.release_image()?.parse::<ImageReference>().ok()?.digest
}

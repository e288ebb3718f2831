//! Registry settings that are invalid, or that stop nodes from pulling their release.
//!
//! Source: `pkg/controller/container-runtime-config/helpers.go` and the vendored
//! `runtime-utils/pkg/registries` in openshift/machine-config-operator 797edb937.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::kubernetes::mirror_set::{
    SOURCE_POLICY_KEY, is_in_scope, is_source_blocked, iter_digest_rules, iter_mirror_rules,
};
use crate::model::kubernetes::object::KubernetesObject;
use crate::model::kubernetes::target::TargetCluster;

rules! {
    RELEASE_BLOCKED = "release-registry-blocked": "A registry setting stops nodes from pulling the release or its mirror, so the install cannot finish.";
    INVALID_REGISTRY_CONFIG = "registry-config-invalid": "The machine-config operator rejects the registry lists of the Image config, or a rule of a mirror set.";
}

const PULL_SECRET_PATH: &str = "/var/lib/kubelet/config.json";
const REGISTRIES_PATH: &str = "/etc/containers/registries.conf";

/// A repository that nodes pull the release from.
struct ReleaseRepository {
    /// As images refer to it.
    source: String,
    /// Empty without a cluster file, or without a mirror.
    mirrors: Vec<String>,
    /// Whether it has the release image, and not its components.
    is_payload: bool,
}

/// Empty if the release is unknown, because OpenShift and OKD use different repositories.
fn list_release_repositories(target: TargetCluster) -> Vec<ReleaseRepository> {
    let Some(release) = target.release else { return Vec::new() };
    let rules =
        target.cluster.map(|cluster| cluster.spec.release_mirror_rules()).unwrap_or_default();
    let payload = release.release_repository();
    let components = release.list_component_repositories().into_iter();
    let mut sources: Vec<_> = components.map(|source| source.to_string()).collect();
    sources.retain(|source| source != payload);
    sources.insert(0, payload.to_owned());
    let repositories = sources.into_iter().map(|source| {
        let covering_rules = rules.iter().filter(|rule| is_in_scope(&source, &rule.source));
        let mirrors = covering_rules.max_by_key(|rule| rule.source.len()).map(|rule| {
            let suffix = source.strip_prefix(&rule.source).unwrap_or_default();
            rule.mirrors.iter().map(|mirror| format!("{mirror}{suffix}")).collect()
        });
        ReleaseRepository {
            is_payload: source == payload,
            mirrors: mirrors.unwrap_or_default(),
            source,
        }
    });
    repositories.collect()
}

/// Checks `spec.registrySources` of the cluster's Image config.
pub(super) fn check_image_config(
    object: &KubernetesObject,
    target: TargetCluster,
    report: &mut Report,
) {
    let lists = object.get_field("spec.registrySources");
    let allowed = lists.get_child("allowedRegistries");
    let blocked = lists.get_child("blockedRegistries");
    let insecure = lists.get_child("insecureRegistries");
    for scope in [&allowed, &blocked, &insecure].into_iter().flat_map(Field::iter_items) {
        if !is_valid_list_scope(scope.as_text()) {
            let message = format!("{:?} is not a valid registry scope", scope.as_text());
            let help = "use HOST[:PORT][/PATH], or *.DOMAIN";
            report.add_error(&INVALID_REGISTRY_CONFIG, scope, message, help);
        }
    }
    let has_allow_list = allowed.iter_items().next().is_some();
    if has_allow_list && blocked.iter_items().next().is_some() {
        let message = "allowedRegistries and blockedRegistries are mutually exclusive";
        report.add_error(&INVALID_REGISTRY_CONFIG, &blocked, message, "keep one of the lists");
    }
    let repositories = list_release_repositories(target);
    if has_allow_list {
        check_allowed_registries(&allowed, &repositories, report);
    }
    for scope in blocked.iter_items() {
        check_blocked_registry(&scope, &repositories, target, report);
    }
}

fn is_valid_list_scope(scope: &str) -> bool {
    match scope.strip_prefix("*.") {
        Some(domain) => !domain.contains(['/', '@', ':', '*']),
        None => !scope.is_empty() && !scope.contains('*'),
    }
}

/// The signature policy applies to an image's own name, so listing only the mirror is not enough.
fn check_allowed_registries(
    allowed: &Field,
    repositories: &[ReleaseRepository],
    report: &mut Report,
) {
    let missing: Vec<_> = repositories
        .iter()
        .map(|repository| repository.source.as_str())
        .filter(|source| !allowed.iter_items().any(|scope| is_in_scope(source, scope.as_text())))
        .collect();
    if !missing.is_empty() {
        let names = missing.join(", ");
        let message = format!("allowedRegistries omits {names}, so nodes cannot pull the release");
        let help = "add these repositories or their registry, even if a mirror serves them";
        report.add_error(&RELEASE_BLOCKED, allowed, message, help);
    }
}

fn check_blocked_registry(
    scope: &Field,
    repositories: &[ReleaseRepository],
    target: TargetCluster,
    report: &mut Report,
) {
    let blocked_repository = repositories.iter().find_map(|repository| {
        // The operator exempts the release image from the block if it has a mirror.
        let may_have_mirror = !repository.mirrors.is_empty() || target.cluster.is_none();
        let is_exempt = repository.is_payload && may_have_mirror;
        if is_in_scope(&repository.source, scope.as_text()) && !is_exempt {
            return Some(&repository.source);
        }
        find_blocked_mirror(repository, scope.as_text())
    });
    if let Some(name) = blocked_repository {
        let message = format!("blockedRegistries covers {name}, which nodes pull the release from");
        let help = "remove the entry, or block only other repositories of that registry";
        report.add_error(&RELEASE_BLOCKED, scope, message, help);
    }
}

/// Returns a mirror of `repository` if `scope` covers all of them.
fn find_blocked_mirror<'a>(repository: &'a ReleaseRepository, scope: &str) -> Option<&'a String> {
    let mirrors = &repository.mirrors;
    mirrors.first().filter(|_| mirrors.iter().all(|mirror| is_in_scope(mirror, scope)))
}

pub(super) fn check_mirror_set(
    object: &KubernetesObject,
    target: TargetCluster,
    report: &mut Report,
) {
    for rule in iter_mirror_rules(object) {
        check_mirror_rule(&rule, report);
    }
    let repositories = list_release_repositories(target);
    for rule in iter_digest_rules(object).filter(is_source_blocked) {
        let scope = rule.get_child("source").as_text();
        let has_mirrors = rule.get_child("mirrors").iter_items().next().is_some();
        let blocked_repository = repositories.iter().find_map(|repository| {
            let has_no_mirror = !has_mirrors && repository.mirrors.is_empty();
            if target.cluster.is_some() && has_no_mirror && is_in_scope(&repository.source, scope) {
                return Some(&repository.source);
            }
            find_blocked_mirror(repository, scope)
        });
        if let Some(name) = blocked_repository {
            let message = format!("NeverContactSource blocks {name}, which has the release");
            let help = format!("remove `{SOURCE_POLICY_KEY}` from the rule for {scope}");
            report.add_error(&RELEASE_BLOCKED, rule.get_child(SOURCE_POLICY_KEY), message, help);
        }
    }
}

fn check_mirror_rule(rule: &Field, report: &mut Report) {
    let help = "use HOST[:PORT][/PATH] without a scheme, tag or digest";
    let source = rule.get_child("source");
    let wildcard_domain = source.as_text().strip_prefix("*.");
    let is_valid_source = match wildcard_domain {
        Some(domain) => is_repository_scope(domain) && !domain.contains([':', '/']),
        None => is_repository_scope(source.as_text()),
    };
    if !is_valid_source {
        let message = format!("{:?} is not a valid mirror source", source.as_text());
        report.add_error(&INVALID_REGISTRY_CONFIG, &source, message, help);
    }
    for mirror in rule.get_child("mirrors").iter_items() {
        if !is_repository_scope(mirror.as_text()) {
            let message = format!("{:?} is not a valid mirror", mirror.as_text());
            report.add_error(&INVALID_REGISTRY_CONFIG, mirror, message, help);
        } else if is_source_blocked(rule) && mirror.value == source.value {
            let message = format!("{} is both blocked and its own mirror", source.as_text());
            let help = format!("remove the mirror, or `{SOURCE_POLICY_KEY}`");
            report.add_error(&INVALID_REGISTRY_CONFIG, mirror, message, help);
        }
    }
}

fn is_repository_scope(scope: &str) -> bool {
    static SCOPE: LazyLock<Regex> = LazyLock::new(|| {
        let label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
        let segment = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
        Regex::new(&format!(r"^{label}(?:\.{label})*(?::[0-9]+)?(?:/{segment})*$"))
            .expect("the pattern is valid")
    });
    SCOPE.is_match(scope)
}

/// Warns about a MachineConfig that replaces a file which nodes need to pull the release.
pub(super) fn check_replaced_files(
    object: &KubernetesObject,
    target: TargetCluster,
    report: &mut Report,
) {
    let has_mirror = target.cluster.is_some_and(|cluster| cluster.spec.mirror.is_some());
    for file in object.get_field("spec.config.storage.files").iter_items() {
        let path = file.get_child("path");
        let (content, help) = match path.as_text() {
            PULL_SECRET_PATH => ("the pull secret", "add the credentials to `pullSecret` instead"),
            REGISTRIES_PATH if has_mirror => {
                ("the mirror rules", "write a file in /etc/containers/registries.conf.d instead")
            }
            _ => continue,
        };
        let message =
            format!("{} has {content} that nodes need to pull the release", path.as_text());
        report.add_warning(&RELEASE_BLOCKED, path, message, help);
    }
}

/// For each mirror source, whether its first rule blocks it.
pub(super) struct MirrorPolicies(HashMap<String, bool>);

impl MirrorPolicies {
    pub(super) fn new(objects: &[&KubernetesObject], target: TargetCluster) -> Self {
        let mut is_blocked_by_source = HashMap::new();
        // The installer generates these without a policy.
        for rule in target.cluster.iter().flat_map(|cluster| cluster.spec.release_mirror_rules()) {
            is_blocked_by_source.insert(rule.source, false);
        }
        for rule in objects.iter().flat_map(|object| iter_mirror_rules(object)) {
            let source = rule.get_child("source").as_text().to_owned();
            is_blocked_by_source.entry(source).or_insert(is_source_blocked(&rule));
        }
        Self(is_blocked_by_source)
    }

    pub(super) fn check_conflicts(&self, object: &KubernetesObject, report: &mut Report) {
        for rule in iter_mirror_rules(object) {
            let source = rule.get_child("source");
            if self.0.get(source.as_text()) == Some(&!is_source_blocked(&rule)) {
                let name = source.as_text();
                let message =
                    format!("another rule for {name} has a different {SOURCE_POLICY_KEY}");
                let help = "use the same policy in every rule for one source";
                report.add_error(&INVALID_REGISTRY_CONFIG, source, message, help);
            }
        }
    }
}

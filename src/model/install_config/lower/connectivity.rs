//! Lowers the trust bundle, the mirror and the proxy.

use serde_json::{Value, json};

use super::{INCOMPLETE, UNUSABLE};
use crate::base::diagnostics::Report;
use crate::base::yaml::{self, Document, KeyPath};
use crate::model::cluster::{Cluster, ProxiedHost, ProxySpec};
use crate::model::install_config::{platform, settings};

pub(super) fn lower_trust_bundle(cluster: &Cluster, config: &mut Document, report: &mut Report) {
    let spec = &cluster.spec;
    let inputs = [
        ("trustBundle", spec.trust_bundle.as_ref()),
        ("proxy.ca", spec.proxy.as_ref().and_then(|proxy| proxy.ca.as_ref())),
        ("mirror.ca", spec.mirror.as_ref().and_then(|mirror| mirror.ca.as_ref())),
    ];
    for (path, input) in inputs {
        let Some(certificates) = input.and_then(|text| cluster.read_text(text, path, report))
        else {
            continue;
        };
        config.record_origin("additionalTrustBundle", path);
        let added =
            settings::add_trusted_certificates(&mut config.value, &spec.release, &certificates);
        if let Err(error) = added {
            let message = format!("`{path}` is not a usable CA bundle: {error}");
            let help = "specify the CA's certificate with `{file: PATH}`; \
                        `openssl x509 -inform der -in FILE` converts DER to PEM";
            report.add_error(&UNUSABLE, cluster.get_field(path), message, help);
        }
    }
}

pub(super) fn lower_mirror(cluster: &Cluster, config: &mut Document, report: &mut Report) {
    let Some(mirror) = &cluster.spec.mirror else { return };
    let release = &cluster.spec.release;
    let rules = mirror.get_mirror_rules(release);
    if rules.is_empty() {
        let message = "`mirror` specifies no registry";
        let help = "add `registry: HOST:PORT/PATH`, or list the rules under `sources`";
        return report.add_error(&INCOMPLETE, cluster.get_field("mirror"), message, help);
    }
    let key = release.mirror_key();
    settings::set_mirrors(&mut config.value, key, json!(rules));
    if mirror.sources.is_empty() {
        config.record_origin(key, "mirror.registry");
        for index in 0..rules.len() {
            config.record_origin(format!("{key}[{index}].mirrors[0]").as_str(), "mirror.registry");
        }
    } else {
        config.record_origin(key, "mirror.sources");
    }
    if let Some(source) = &mirror.auth
        && let Some(credentials) = cluster.read_secret(source, "mirror.auth", report)
        && let Err(error) =
            settings::add_mirror_credentials(&mut config.value, &rules, &credentials)
    {
        let message = format!("`mirror.auth` has no usable credentials: {error}");
        let help = "specify an auth file as `podman login --authfile` writes it, or a file with `user:password`";
        report.add_error(&UNUSABLE, cluster.get_field("mirror.auth"), message, help);
    }
}

/// `overrides` is the resolved `installConfig`, whose mirrors and vCenters also bypass the proxy.
pub(super) fn lower_proxy(
    cluster: &Cluster,
    overrides: &Value,
    config: &mut Document,
    report: &mut Report,
) {
    let Some(proxy) = &cluster.spec.proxy else { return };
    let urls =
        [("httpProxy", "proxy.http", &proxy.http), ("httpsProxy", "proxy.https", &proxy.https)];
    for (key, origin, input) in urls {
        if let Some(url) = input.as_ref().and_then(|url| cluster.read_text(url, origin, report)) {
            config.value["proxy"][key] = url.trim().into();
            config.record_origin(KeyPath::from("proxy").with_key(key), origin);
        }
    }
    let is_transparent = proxy.http.is_none() && proxy.https.is_none() && proxy.ca.is_some();
    if is_transparent {
        return;
    }
    let mut merged = config.clone();
    if overrides.is_object() {
        yaml::apply_merge_patch(&mut merged.value, overrides);
    }
    let direct_hosts = list_direct_hosts(cluster, proxy, &merged);
    settings::set_no_proxy(
        &mut config.value,
        proxy.no_proxy.iter().map(String::as_str),
        &direct_hosts,
    );
}

/// The hosts that are added to noProxy unless `proxy.through` lists them.
fn list_direct_hosts(cluster: &Cluster, proxy: &ProxySpec, config: &Document) -> Vec<String> {
    let boot_server = cluster.spec.boot_server.as_ref().and_then(|url| url.host_str());
    let candidates = [
        (ProxiedHost::Mirror, settings::list_mirror_registries(&config.value)),
        (ProxiedHost::Vcenter, platform::list_vcenter_hosts(config)),
        (ProxiedHost::BootServer, boot_server.map(str::to_owned).into_iter().collect()),
    ];
    let direct = candidates.into_iter().filter(|(kind, _)| !proxy.through.contains(kind));
    direct.flat_map(|(_, hosts)| hosts).collect()
}

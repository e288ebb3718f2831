//! Resources: the `source`, `compression`, `verification` and `httpHeaders` of a download.

use super::constraints::{require_nonempty, require_unique_by_key};
use super::schema::{SPEC_3, SpecVersion};
use super::url::{decode_data_url, parse_url_scheme};
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::validate::manifests::bootstrap::machine_config::rule::{reject_field, require_one_of};

pub(super) fn check_resource(resource: &Field, spec: SpecVersion, report: &mut Report) {
    let source = resource.get_child("source");
    require_one_of(&resource.get_child("compression"), &["", "gzip"], report);
    check_source(&source, spec, report);
    let hash = resource.get_field("verification.hash");
    if hash.is_set() && !source.is_set() && spec >= SPEC_3 {
        reject_field(&hash, "is set without `source`", "add `source`, or remove the hash", report);
    } else if hash.is_set() {
        check_hash_format(&hash, spec, report);
    }
    check_http_headers(&resource.get_child("httpHeaders"), source.as_text(), spec, report);
}

/// Whether `url` is a well-formed `http` or `https` URL.
pub(super) fn is_http_url(url: &str) -> bool {
    matches!(parse_url_scheme(url).as_deref(), Some("http" | "https"))
}

fn check_source(source: &Field, spec: SpecVersion, report: &mut Report) {
    let Some(url) = source.as_str() else { return };
    let defect = match parse_url_scheme(url).as_deref() {
        _ if url.starts_with("data:") => decode_data_url(url).err(),
        Some("http" | "https" | "tftp") => None,
        Some("oem") if spec < SPEC_3 => None,
        Some("gs") if spec >= (3, 2) => None,
        Some("s3") => find_s3_version_defect(url),
        Some("arn") if spec >= (3, 4) => find_arn_defect(url).or(find_s3_version_defect(url)),
        Some(_) => Some("this Ignition spec does not support its scheme"),
        None => Some("it is malformed or has no scheme"),
    };
    if let Some(defect) = defect {
        let help = "use `data:;base64,` followed by the output of `base64 -w0 FILE`, or let \
                    `machineConfigs:` in cluster.yaml encode the file";
        reject_field(source, &format!("is not a valid URL: {defect}"), help, report);
    }
}

fn find_s3_version_defect(url: &str) -> Option<&'static str> {
    let (_, query) = url.split_once('?')?;
    let mut parameters = url::form_urlencoded::parse(query.as_bytes());
    let (_, version) = parameters.find(|(name, _)| name == "versionId")?;
    version.is_empty().then_some("its versionId is empty")
}

fn find_arn_defect(url: &str) -> Option<&'static str> {
    let arn = url.split(['?', '#']).next().unwrap_or_default();
    let sections: Vec<_> = arn.splitn(6, ':').collect();
    let is_s3_object = match sections[..] {
        [_, _, "s3", _, _, resource] => {
            let min_slash_count = if resource.starts_with("accesspoint/") { 2 } else { 1 };
            arn.matches('/').count() >= min_slash_count
        }
        _ => false,
    };
    (!is_s3_object).then_some("it is not the ARN of an S3 object")
}

fn check_hash_format(hash: &Field, spec: SpecVersion, report: &mut Report) {
    let is_valid = match hash.as_text().split_once('-') {
        Some(("sha512", digest)) => digest.len() == 128,
        Some(("sha256", digest)) => digest.len() == 64 && spec >= (3, 1),
        _ => false,
    };
    if !is_valid {
        let help = "write `sha512-` and 128 hexadecimal digits or, from spec 3.1, `sha256-` and 64";
        reject_field(hash, "is not a supported hash", help, report);
    }
}

fn check_http_headers(headers: &Field, url: &str, spec: SpecVersion, report: &mut Report) {
    if headers.iter_items().next().is_some() && !is_http_url(url) {
        reject_field(headers, "needs an http or https `source`", "remove the headers", report);
    }
    require_unique_by_key(headers, "name", spec, report);
    for header in headers.iter_items() {
        require_nonempty(&header.get_child("name"), "set the header's name", report);
        let value = header.get_child("value");
        if value.value == "" {
            reject_field(&value, "is empty", "set a value, or remove the header", report);
        }
    }
}

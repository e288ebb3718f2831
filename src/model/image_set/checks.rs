//! Rejects what an ImageSetConfiguration's schema can't: unsupported fields and invalid values.

use std::collections::HashSet;

use semver::Version;

use super::spec::{ImageSetSpec, UnsupportedFields};
use super::version_bounds::parse_bound;
use super::{
    CatalogEntry, ChartEntry, HelmSpec, JsonPath, PackageEntry, PlatformSpec, VersionBounds,
    check_blocked_images,
};
use crate::base::diagnostics::{Report, rules};
use crate::base::image_ref::{ImageReference, Repository};
use crate::base::yaml::{Document, Field, Location};
use crate::model::file_kind::{FileKind, ensure_file_kind};

rules! {
    IMAGE_SET = "image-set": "An ImageSetConfiguration is unreadable or has an invalid value, or an entry of `blockedImages` is not a usable regular expression.";
    UNSUPPORTED_FIELD = "image-set-unsupported": "An ImageSetConfiguration uses a feature of oc-mirror that oc-upi does not implement.";
}

const KIND: &str = "ImageSetConfiguration";
const API_VERSIONS: [&str; 2] = ["mirror.openshift.io/v2alpha1", "mirror.openshift.io/v1alpha2"];

struct ImageSetChecker {
    report: Report,
}

/// The file's only document, if it is an ImageSetConfiguration.
pub(super) fn select_document(documents: &[Document], file: Location) -> Result<&Document, Report> {
    let (location, message, help) = match documents {
        [] => (file, "the file is empty".to_owned(), "start it with `kind: ImageSetConfiguration`"),
        [document] => {
            let expected = FileKind::ImageSetConfiguration;
            ensure_file_kind(document, &[expected], expected.describe_kind())?;
            let kind = document.get_field("kind");
            let help = match kind.as_text() {
                KIND => return Ok(document),
                "DeleteImageSetConfiguration" => "`oc-upi mirror prune` deletes images",
                _ => "add `kind: ImageSetConfiguration`",
            };
            (kind.location(), format!("`kind` is not {KIND}"), help)
        }
        [_, second, ..] => (
            second.root_field().location(),
            "the file has a second YAML document".to_owned(),
            "put each ImageSetConfiguration in a separate file",
        ),
    };
    let mut report = Report::default();
    report.add_error(&IMAGE_SET, location, message, help);
    Err(report)
}

/// `document` has the values of `spec`.
pub(super) fn check_image_set(spec: &ImageSetSpec, document: &Document) -> Report {
    let mut checker = ImageSetChecker { report: Report::default() };
    if spec.api_version.as_ref().is_some_and(|version| !API_VERSIONS.contains(&version.as_str())) {
        let help = format!("use {}", API_VERSIONS.join(" or "));
        checker.reject_unsupported(&document.get_field("apiVersion"), "has another version", &help);
    }
    checker.check_unsupported(spec.list_unsupported(), &document.root_field());
    let (mirror, field) = (&spec.mirror, document.get_field("mirror"));
    checker.check_unsupported(mirror.list_unsupported(), &field);
    checker.check_platform(&mirror.platform, &field.get_child("platform"));

    let mut targets = HashSet::new();
    for (entry, field) in mirror.operators.iter().zip(field.get_child("operators").iter_items()) {
        checker.check_catalog(entry, &field);
        let target = entry.parse_image().map(|image| image.to_target_reference());
        if target.is_some_and(|target| {
            !targets.insert((target.repository.path.clone(), target.get_digest_or_tag()))
        }) {
            let help = "merge the two entries, or give one a `targetCatalog` or `targetTag`";
            let cause = "has the same path and tag in the mirror as an earlier catalog";
            checker.reject_value(&field.get_child("catalog"), cause, help);
        }
    }
    let image_fields = field.get_child("additionalImages").iter_items();
    for (image, field) in mirror.additional_images.iter().zip(image_fields) {
        checker.check_unsupported(image.list_unsupported(), &field);
        checker.check_image(&field.get_child("name"));
        checker.check_target(&field, "targetRepo");
    }
    checker.check_helm(&mirror.helm, &field.get_child("helm"));
    let blocked_field = field.get_child("blockedImages");
    check_blocked_images(&mirror.blocked_images, &blocked_field, &mut checker.report);
    checker.report
}

impl ImageSetChecker {
    fn reject_value(&mut self, field: &Field, cause: &str, help: &str) {
        self.report.add_error(&IMAGE_SET, field, format!("`{}` {cause}", field.path), help);
    }

    fn reject_unsupported(&mut self, field: &Field, cause: &str, help: &str) {
        let message = format!("`{}` {cause}, which is not supported", field.path);
        self.report.add_error(&UNSUPPORTED_FIELD, field, message, help);
    }

    fn check_unsupported(&mut self, candidates: UnsupportedFields<'_>, parent: &Field) {
        for (key, _, help) in candidates.into_iter().filter(|(_, value, _)| value.is_some()) {
            let field = parent.get_child(key);
            let message = format!("`{}` is not supported", field.path);
            let location = field.location().with_key_focus();
            self.report.add_error(&UNSUPPORTED_FIELD, location, message, help);
        }
    }

    fn check_unique_names(&mut self, list: &Field) {
        let mut names = HashSet::new();
        for name in list.iter_items().map(|item| item.get_child("name")) {
            if !names.insert(name.as_text()) {
                self.reject_value(&name, "repeats an earlier entry", "merge the two entries");
            }
        }
    }

    fn check_image(&mut self, field: &Field) {
        let name = field.as_text();
        if name.starts_with("oci:") {
            let help = "push it to a registry, as with `skopeo copy --all`, and name that image";
            self.reject_unsupported(field, "is an OCI layout on disk", help);
        } else if let Err(error) = name.parse::<ImageReference>() {
            self.reject_value(field, "is not an image reference", &format!("{error:#}"));
        }
    }

    /// Checks `targetTag`, and the path under `path_key`.
    fn check_target(&mut self, parent: &Field, path_key: &str) {
        let path = parent.get_child(path_key);
        let repository = format!("localhost/{}", path.as_text()).parse::<Repository>();
        let is_path =
            repository.is_ok_and(|parsed| !parsed.path.is_empty() && parsed.path == path.as_text());
        if path.is_set() && !is_path {
            let help = "write a path such as `team/name`, without a host, tag or digest";
            self.reject_value(&path, "is not a repository path", help);
        }
        let tag = parent.get_child("targetTag");
        let image = format!("localhost/image:{}", tag.as_text()).parse::<ImageReference>();
        if tag.is_set() && !image.is_ok_and(|image| image.tag.as_deref() == Some(tag.as_text())) {
            let help = "use up to 128 letters, digits, `.`, `_` and `-`";
            self.reject_value(&tag, "is not an image tag", help);
        }
    }

    /// `is_valid` decides whether the text of a bound is a version.
    fn check_bounds(&mut self, bounds: &VersionBounds, parent: &Field, is_valid: fn(&str) -> bool) {
        for field in ["minVersion", "maxVersion"].map(|key| parent.get_child(key)) {
            if field.is_set() && !is_valid(field.as_text()) {
                self.reject_value(&field, "is not a version", "write it as in 4.20.2");
            }
        }
        if let (Some(min), Some(max)) = (bounds.parse_min(), bounds.parse_max())
            && min.cmp_precedence(&max).is_gt()
        {
            let field = parent.get_child("minVersion");
            self.reject_value(&field, "is greater than `maxVersion`", "swap the two values");
        }
    }

    fn check_platform(&mut self, platform: &PlatformSpec, field: &Field) {
        self.check_unsupported(platform.list_unsupported(), field);
        let channel_fields = field.get_child("channels");
        self.check_unique_names(&channel_fields);
        for (channel, field) in platform.channels.iter().zip(channel_fields.iter_items()) {
            self.check_bounds(&channel.bounds, &field, |text| Version::parse(text).is_ok());
        }
        let release = field.get_child("release");
        if release.is_set() {
            self.check_image(&release);
            if !platform.channels.is_empty() {
                let help = "remove one of them; pass further release images with --from";
                self.reject_value(&release, "can't be combined with `channels`", help);
            }
        }
    }

    fn check_catalog(&mut self, entry: &CatalogEntry, field: &Field) {
        self.check_unsupported(entry.list_unsupported(), field);
        self.check_image(&field.get_child("catalog"));
        self.check_target(field, "targetCatalog");
        let package_fields = field.get_child("packages");
        self.check_unique_names(&package_fields);
        for (package, field) in entry.packages.iter().zip(package_fields.iter_items()) {
            self.check_package(package, &field);
            let mut channels = package.channels.iter();
            if entry.full && (package.bounds.is_set() || channels.any(|c| c.bounds.is_set())) {
                let cause = "has `minVersion` or `maxVersion`, but its catalog has `full: true`";
                self.reject_value(&field, cause, "remove `full`, or the versions");
            }
        }
    }

    fn check_package(&mut self, package: &PackageEntry, field: &Field) {
        let is_version = |text: &str| parse_bound(text, 0).is_some();
        self.check_unsupported(package.list_unsupported(), field);
        self.check_bounds(&package.bounds, field, is_version);
        let channel_fields = field.get_child("channels");
        self.check_unique_names(&channel_fields);
        for (channel, field) in package.channels.iter().zip(channel_fields.iter_items()) {
            self.check_unsupported(channel.list_unsupported(), &field);
            self.check_bounds(&channel.bounds, &field, is_version);
            if channel.bounds.is_set() && package.bounds.is_set() {
                let cause = "has `minVersion` or `maxVersion`, and so has its package";
                self.reject_value(&field, cause, "set the versions on only one of them");
            }
        }
        if let Some(default) = &package.default_channel
            && !package.channels.is_empty()
            && package.channels.iter().all(|channel| channel.name != *default)
        {
            let field = field.get_child("defaultChannel");
            self.reject_value(&field, "is not among `channels`", "add it to `channels`");
        }
    }

    fn check_helm(&mut self, helm: &HelmSpec, field: &Field) {
        let repository_fields = field.get_child("repositories").iter_items();
        for (repository, field) in helm.repositories.iter().zip(repository_fields) {
            if !["https://", "http://"].iter().any(|scheme| repository.url.starts_with(scheme)) {
                let help = "download the chart with `helm pull`, and list it under `helm.local`";
                self.reject_unsupported(&field.get_child("url"), "is no HTTP URL", help);
            }
            let chart_fields = field.get_child("charts").iter_items();
            for (chart, field) in repository.charts.iter().zip(chart_fields) {
                self.check_chart(chart, &field);
                if chart.path.is_some() {
                    let help = "remove it, or move the chart to `helm.local`";
                    self.reject_value(&field.get_child("path"), "is only for a local chart", help);
                }
            }
        }
        for (chart, field) in helm.local.iter().zip(field.get_child("local").iter_items()) {
            self.check_chart(chart, &field);
            if chart.path.is_none() {
                self.reject_value(&field, "has no `path`", "add the chart's directory or archive");
            }
        }
    }

    fn check_chart(&mut self, chart: &ChartEntry, field: &Field) {
        self.check_unsupported(chart.list_unsupported(), field);
        for path in field.get_child("imagePaths").iter_items() {
            if JsonPath::parse(path.as_text()).is_none() {
                let help = "write it as in `{.spec.images[*].name}`, with keys, indexes, `*`, `..` \
                            and `[?(@.key==\"text\")]`";
                self.reject_unsupported(&path, "has other JSONPath syntax", help);
            }
        }
    }
}

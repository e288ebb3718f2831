//! Files, directories and links, which Ignition calls nodes.

use super::constraints::{require_absolute_path, require_nonempty, require_unique};
use super::resource::check_resource;
use super::schema::{SPEC_3, SpecVersion};
use crate::base::diagnostics::Report;
use crate::base::yaml::Field;
use crate::model::ignition::paths::normalize_path;
use crate::validate::manifests::bootstrap::machine_config::rule::reject_field;

/// Iterates over the files, directories and links of `storage`.
pub(crate) fn iter_nodes<'a>(storage: &Field<'a>) -> impl Iterator<Item = Field<'a>> + use<'a> {
    let lists = ["directories", "files", "links"].map(|key| storage.get_child(key));
    lists.into_iter().flat_map(|list| list.iter_items())
}

pub(super) fn check_nodes(storage: &Field, spec: SpecVersion, report: &mut Report) {
    let links: Vec<_> = storage.get_child("links").iter_items().collect();
    require_unique(iter_nodes(storage).map(|node| node.get_child("path")), spec, report);
    for node in iter_nodes(storage) {
        check_node(&node, spec, report);
        check_path_avoids_links(&node.get_child("path"), &links, report);
    }
    for file in storage.get_child("files").iter_items() {
        check_file(&file, spec, report);
    }
    for link in &links {
        check_link(link, storage, spec, report);
    }
}

fn check_node(node: &Field, spec: SpecVersion, report: &mut Report) {
    require_absolute_path(&node.get_child("path"), spec, report);
    if spec < SPEC_3 {
        require_nonempty(&node.get_child("filesystem"), "add `filesystem: root`", report);
    }
    let mode = node.get_child("mode");
    if let Some(bits) = mode.as_i64().filter(|bits| !(0..=0o7777).contains(bits)) {
        let help = "write octal with a leading zero and no quotes, such as 0644";
        reject_field(&mode, &format!("is {bits}, which is outside 0 to 07777"), help, report);
    }
    for owner in [node.get_child("user"), node.get_child("group")] {
        if owner.get_child("id").is_set() && owner.get_child("name").as_str().is_some() {
            reject_field(&owner, "has both `id` and `name`", "keep one of them", report);
        }
    }
}

fn check_path_avoids_links(path: &Field, links: &[Field], report: &mut Report) {
    let mut link_paths = links.iter().map(|link| link.get_child("path").as_text());
    let parent_link = link_paths.find(|link_path| {
        path.as_text().strip_prefix(link_path).is_some_and(|suffix| suffix.starts_with('/'))
    });
    if let Some(link_path) = parent_link {
        let problem = format!("is under the link {link_path} that this config creates");
        reject_field(path, &problem, "use the path under the link's target", report);
    }
}

fn check_file(file: &Field, spec: SpecVersion, report: &mut Report) {
    check_resource(&file.get_child("contents"), spec, report);
    for fragment in file.get_child("append").iter_items() {
        check_resource(&fragment, spec, report);
    }
    let overwrite = file.get_child("overwrite");
    if spec >= SPEC_3 && overwrite.is_true() && !file.get_field("contents.source").is_set() {
        let help = "set `contents.source` to a data: URL; `data:,` is an empty file";
        reject_field(&overwrite, "is true, but `contents.source` is not set", help, report);
    }
}

fn check_link(link: &Field, storage: &Field, spec: SpecVersion, report: &mut Report) {
    let target = link.get_child("target");
    if spec >= (3, 3) {
        require_nonempty(&target, "set the path that the link points to", report);
    }
    if spec < SPEC_3 || !link.get_child("hard").is_true() {
        return;
    }
    let target_path = if target.as_text().starts_with('/') {
        normalize_path(target.as_text())
    } else {
        normalize_path(&format!("{}/{}", link.get_child("path").as_text(), target.as_text()))
    };
    let mut directories = storage.get_child("directories").iter_items();
    if directories.any(|directory| directory.value["path"] == target_path) {
        let problem = format!("is the directory {target_path}, which cannot have a hard link");
        reject_field(&target, &problem, "remove `hard`", report);
    }
}

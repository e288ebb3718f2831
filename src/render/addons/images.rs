//! Finds the images that an object refers to.

use serde_json::Value;

use crate::base::image_ref::ImageReference;
use crate::base::yaml::{Field, PathSegment, as_text};
use crate::model::cluster::Cluster;
use crate::model::kubernetes::object::KubernetesObject;

const INTERNAL_REGISTRY: &str = "image-registry.openshift-image-registry.svc";

/// Each image of `object` that a mirror must contain, with the field that refers to it.
pub(super) fn find_referenced_images<'a>(
    object: &'a KubernetesObject,
    cluster: &Cluster,
) -> Vec<(ImageReference, Field<'a>)> {
    let mut references = Vec::new();
    if object.kind() != "CustomResourceDefinition" {
        collect_image_fields(&object.get_field("spec"), &mut references);
    }
    // With image triggers, a short name refers to an image stream.
    let has_triggers = object.kind() == "DeploymentConfig"
        || object.value()["metadata"]["annotations"].get("image.openshift.io/triggers").is_some();
    let mirror_host =
        cluster.spec.mirror_registry().and_then(|registry| registry.split('/').next());
    references.retain(|(image, field)| {
        let host = image.repository.host.as_str();
        // Outside a container, an `image` without a host may be a disk image.
        let has_explicit_host = field.as_text().to_lowercase().contains(&format!("{host}/"));
        (has_explicit_host || (is_container_field(field) && !has_triggers))
            && !host.starts_with(INTERNAL_REGISTRY)
            && Some(host) != mirror_host
    });
    references
}

fn is_container_field(field: &Field) -> bool {
    matches!(
        &field.path.0[..],
        [.., PathSegment::Key(list), _, _] if list == "containers" || list.ends_with("Containers")
    )
}

fn collect_image_fields<'a>(field: &Field<'a>, references: &mut Vec<(ImageReference, Field<'a>)>) {
    for item in field.iter_items() {
        collect_image_fields(&item, references);
    }
    for (key, value) in field.value.as_object().into_iter().flatten() {
        match value {
            Value::String(name) if is_image_key(key, field.value) => {
                let image = ImageReference::parse_with_default_tag(name);
                references.extend(image.map(|image| (image, field.get_child(key))));
            }
            Value::Array(_) | Value::Object(_) => {
                collect_image_fields(&field.get_child(key), references);
            }
            _ => {}
        }
    }
}

fn is_image_key(key: &str, mapping: &Value) -> bool {
    match key {
        "image" | "osImageURL" => true,
        // Operators get the images of their operands through these environment variables.
        "value" => as_text(&mapping["name"]).starts_with("RELATED_IMAGE_"),
        "name" => mapping["kind"] == "DockerImage",
        _ => false,
    }
}

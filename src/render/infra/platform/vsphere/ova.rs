//! The RHCOS OVA that becomes the machines' template.

use url::Url;

use crate::model::install_config::resolved::VspherePlatform;
use crate::render::infra::platform::inputs::ModuleInputs;

#[derive(Default)]
pub(crate) struct Ova {
    pub url: String,
    /// Empty if it is not known.
    pub sha256: String,
}

/// install-config's `clusterOSImage`, or else the release's OVA.
pub(crate) fn find_ova(inputs: &ModuleInputs, vsphere: &VspherePlatform) -> Option<Ova> {
    if let Some(image) = &vsphere.cluster_os_image {
        return Some(parse_cluster_os_image(image));
    }
    let stream = inputs.context.stream.as_ref()?;
    let artifact = stream.find_artifact(inputs.config.architecture(), ["vmware", "ova", "disk"])?;
    Some(Ova { url: artifact.location, sha256: artifact.sha256 })
}

/// The URL may have the hash in its query. Its credentials are dropped, since it gets printed.
fn parse_cluster_os_image(image: &str) -> Ova {
    let Ok(mut url) = Url::parse(image) else {
        return Ova { url: image.to_owned(), sha256: String::new() };
    };
    let sha256 = url.query_pairs().find(|(key, _)| key == "sha256");
    let sha256 = sha256.map(|(_, hash)| hash.to_lowercase()).unwrap_or_default();
    // These fail only for URLs that can't have credentials.
    url.set_username("").and_then(|()| url.set_password(None)).ok();
    Ova { url: url.into(), sha256 }
}

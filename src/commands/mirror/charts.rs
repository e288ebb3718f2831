//! Adds the images that the Helm charts of an ImageSetConfiguration reference.

use anyhow::{Context, Result};
use serde_json::Value;

use super::content::MirrorContent;
use crate::model::image_set::{ChartRepository, ImageSet, JsonPath};
use crate::net::registry::ImageReference;
use crate::store::bundle::ImageRole;
use crate::store::helm::Helm;

/// The pod specs of a Pod, of a workload such as a Deployment, and of a CronJob.
const POD_SPEC_PATHS: [&str; 3] =
    [".spec", ".spec.template.spec", ".spec.jobTemplate.spec.template.spec"];

impl MirrorContent {
    pub(crate) fn add_chart_images(&mut self, image_set: &ImageSet) -> Result<()> {
        let spec = &image_set.mirror.helm;
        if spec.local.is_empty() && spec.repositories.is_empty() {
            return Ok(());
        }
        let helm = Helm::new()?;
        for chart in &spec.local {
            let path = image_set.directory.join(chart.path.clone().unwrap_or_default());
            let objects = helm
                .render_local_chart(&path)
                .with_context(|| format!("rendering the chart {} of `helm.local`", chart.name))?;
            self.add_rendered_images(&chart.name, &objects, &chart.image_paths);
        }
        for repository in &spec.repositories {
            self.add_repository_images(&helm, repository)
                .with_context(|| format!("reading {} of `helm.repositories`", repository.name))?;
        }
        Ok(())
    }

    fn add_repository_images(&mut self, helm: &Helm, repository: &ChartRepository) -> Result<()> {
        helm.select_repository(&repository.url)?;
        let mut charts: Vec<_> = repository
            .charts
            .iter()
            .map(|chart| (chart.name.clone(), chart.version.clone(), &chart.image_paths[..]))
            .collect();
        if charts.is_empty() {
            let all_charts = helm.list_charts()?.into_iter();
            charts.extend(all_charts.map(|(name, version)| (name, Some(version), &[][..])));
        }
        for (name, version, image_paths) in charts {
            let objects = helm
                .render_chart(&name, version.as_deref())
                .with_context(|| format!("rendering the chart {name}"))?;
            self.add_rendered_images(&name, &objects, image_paths);
        }
        Ok(())
    }

    /// Adds the images of the containers in `objects`, and those at `image_paths`.
    fn add_rendered_images(&mut self, chart: &str, objects: &[Value], image_paths: &[String]) {
        let container_paths = POD_SPEC_PATHS.iter().flat_map(|pod| {
            ["containers", "initContainers"].map(|key| format!("{{{pod}.{key}[*].image}}"))
        });
        for template in container_paths.chain(image_paths.iter().cloned()) {
            let Some(path) = JsonPath::parse(&template) else { continue };
            let values = objects.iter().flat_map(|object| path.select_values(object));
            let names: Vec<_> = values.filter_map(Value::as_str).collect();
            if names.is_empty() && image_paths.contains(&template) {
                log::warn!("{template} in `imagePaths` selects no image of the chart {chart}");
            }
            for name in names {
                match ImageReference::parse_with_default_tag(name) {
                    Some(image) => {
                        self.add_image(ImageRole::Extra, image, Some(format!("chart {chart}")));
                    }
                    None => {
                        log::warn!("skipped {name:?} of the chart {chart}: not an image reference")
                    }
                }
            }
        }
    }
}

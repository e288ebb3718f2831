//! `helm`: the images of local charts and of chart repositories.

use serde_json::json;

use super::ImageSetLab;
use crate::sandbox::CommandResult;
use crate::servers::{Server, build_layer};

const TEMPLATE: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  template:
    spec:
      initContainers: [{name: init, image: '{{ .Values.registry }}/chart/init:1'}]
      containers:
        - name: app
          image: '{{ .Values.registry }}/chart/v{{ .Chart.Version }}:1'
          env: [{name: AGENT, value: '{{ .Values.registry }}/chart/agent:1'}, {name: MODE, value: fast}]
";

/// The files of the chart `app`, whose images it publishes.
fn build_chart(lab: &ImageSetLab, version: &str) -> [(&'static str, String); 3] {
    for name in ["init", "agent", &format!("v{version}")] {
        lab.publish_image(&format!("chart/{name}"));
    }
    [
        (
            "app/Chart.yaml",
            json!({"apiVersion": "v2", "name": "app", "version": version}).to_string(),
        ),
        ("app/values.yaml", json!({"registry": lab.source.address}).to_string()),
        ("app/templates/app.yaml", TEMPLATE.to_owned()),
    ]
}

fn copy_with_helm(lab: &ImageSetLab, config: &str) -> Vec<String> {
    lab.mirror.images().manifests.clear();
    let mut command = lab.build_command(&format!("copy --config {config} --to MIRROR"));
    CommandResult::from_command(command.env("PATH", std::env::var_os("PATH").unwrap()))
        .assert_success();
    lab.list_tags()
}

#[test]
#[ignore = "needs helm"]
fn local_chart_is_relative_to_the_file_and_follows_image_paths() {
    let lab = ImageSetLab::new();
    for (path, content) in build_chart(&lab, "1.0.0") {
        lab.sandbox.write_file(&format!("site/{path}"), content);
    }
    let image_path = r#"{..env[?(@.name=="AGENT")].value}"#;
    lab.write_image_set(&format!(
        "helm: {{local: [{{name: app, path: app, imagePaths: ['{image_path}']}}]}}"
    ));
    lab.sandbox.write_file("site/set.yaml", lab.sandbox.read_file("set.yaml"));
    assert_eq!(
        copy_with_helm(&lab, "site/set.yaml"),
        ["chart/agent:1", "chart/init:1", "chart/v1.0.0:1"]
    );
}

#[test]
#[ignore = "needs helm"]
fn repository_gives_one_version_the_newest_or_all() {
    let lab = ImageSetLab::new();
    let mut files = Vec::new();
    let mut entries = Vec::new();
    for version in ["1.0.0", "2.0.0"] {
        let chart = build_chart(&lab, version);
        let archive = build_layer(&chart.each_ref().map(|(path, text)| (*path, text.as_bytes())));
        let name = format!("app-{version}.tgz");
        files.push((format!("/{name}"), archive));
        entries
            .push(json!({"apiVersion": "v2", "name": "app", "version": version, "urls": [name]}));
    }
    let library = json!({"apiVersion": "v2", "name": "lib", "version": "1.0.0", "type": "library"});
    let index = json!({"apiVersion": "v1", "entries": {"app": entries, "lib": [library]}});
    files.push(("/index.yaml".to_owned(), index.to_string().into()));
    let site = Server::serve_files(files.into_iter().collect());
    for (charts, expected) in [
        ("{name: app, version: 1.0.0}", &["chart/init:1", "chart/v1.0.0:1"][..]),
        ("{name: app}", &["chart/init:1", "chart/v2.0.0:1"]),
        ("", &["chart/init:1", "chart/v1.0.0:1", "chart/v2.0.0:1"]),
    ] {
        let url = site.url();
        lab.write_image_set(&format!(
            "helm: {{repositories: [{{name: team, url: '{url}', charts: [{charts}]}}]}}"
        ));
        assert_eq!(copy_with_helm(&lab, "set.yaml"), expected);
    }
}

#[test]
fn charts_without_helm_stop_the_copy() {
    let lab = ImageSetLab::new();
    for (path, content) in build_chart(&lab, "1.0.0") {
        lab.sandbox.write_file(path, content);
    }
    lab.write_image_set("helm: {local: [{name: app, path: app}]}");
    lab.run_copy("").assert_failure().assert_output_contains("PATH");
    assert!(lab.mirror.images().manifests.is_empty());
}
